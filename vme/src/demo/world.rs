//! What the neighbourhood cannot change: prices, the weather, its other load, and its cables.

use std::{f64::consts::PI, fmt::Write, ops::Range};

use flexoffer::{Power, Price, Prices, Slot};
use rand::{RngExt, SeedableRng, rngs::StdRng};

pub const HOUR: i64 = 4;
pub const DAY: i64 = 24 * HOUR;
const HOMES_PER_FEEDER: usize = 50;
/// Real devices stray a little from their schedules, so the market is not given the whole of a cable.
const PLANNED_SHARE: f64 = 0.96;

/// The simulated homes live in UTC.
pub fn hour(slot: Slot) -> f64 {
    slot.0.rem_euclid(DAY) as f64 / 4.0
}

/// 1 at the hour `centre`, and near 0 from two widths away.
fn bump(slot: Slot, centre: f64, width: f64) -> f64 {
    let distance = (hour(slot) - centre).abs();
    (-(distance.min(24.0 - distance) / width).powi(2)).exp()
}

/// The share of its peak power that a solar panel gives.
pub fn sunshine(slot: Slot) -> f64 {
    let clearness = StdRng::seed_from_u64(slot.0.div_euclid(DAY) as u64).random_range(0.3..0.8);
    clearness * ((hour(slot) - 6.0) / 12.0 * PI).sin().max(0.0)
}

/// In °C. It is coldest before dawn, and each day is a little different.
pub fn outside(slot: Slot) -> f64 {
    8.0 + 3.0 * (slot.0 as f64 / DAY as f64).sin() - 4.0 * ((hour(slot) - 4.0) / 12.0 * PI).cos()
}

/// One home's lights, cooking and all else that cannot wait.
pub fn base_load(slot: Slot) -> Power {
    Power(0.25 + 0.45 * bump(slot, 18.5, 2.5) + 0.2 * bump(slot, 7.5, 1.5))
}

/// The prices of `slots`: a file's, repeated when they run out, or else made-up ones that follow the sun.
pub fn prices(file: Option<&Prices>, slots: Range<Slot>) -> Prices {
    if let Some((file, span)) = file.and_then(|file| Some((file, file.span()?))) {
        let period = (span.end - span.start + DAY - 1) / DAY * DAY;
        let series: Vec<Price> = file.series(span.start..span.start + period).unwrap_or_default();
        let price = |slot: Slot| Some((slot, *series.get((slot - span.start).rem_euclid(period) as usize)?));
        return Prices::new(file.currency().map(Into::into), Slot::each(slots).filter_map(price));
    }
    let price = |slot: Slot| {
        let demand = 85.0 + 100.0 * bump(slot, 18.5, 2.0) + 50.0 * bump(slot, 8.0, 1.5) - 35.0 * bump(slot, 3.0, 3.0);
        let noise = StdRng::seed_from_u64(slot.0 as u64).random_range(-6.0..6.0);
        (slot, Price((demand - 90.0 * sunshine(slot) + noise).round()))
    };
    Prices::new(Some("EUR".into()), Slot::each(slots).map(price))
}

pub fn feeder(home: usize) -> String {
    format!("feeder-{}", home / HOMES_PER_FEEDER + 1)
}

/// Few homes need more room each, since their peaks do not even out.
pub fn import_limit(homes: usize) -> Power {
    Power(1.4 * homes as f64 + 3.0 * (homes as f64).sqrt())
}

pub fn grid_file(homes: usize, slots: Range<Slot>) -> String {
    let feeders =
        (0..homes).step_by(HOMES_PER_FEEDER).map(|first| (feeder(first), HOMES_PER_FEEDER.min(homes - first)));
    let mut file = String::from("start,location,base_kw,import_limit_kw,export_limit_kw\n");
    for (location, homes) in feeders.chain([(String::new(), homes)]) {
        let limit = import_limit(homes).0 * PLANNED_SHARE;
        for slot in Slot::each(slots.clone()) {
            let _ = writeln!(
                file,
                "{slot},{location},{:.3},{limit:.1},{:.1}",
                base_load(slot).0 * homes as f64,
                limit / 2.0
            );
        }
    }
    file
}
