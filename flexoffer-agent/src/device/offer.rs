//! What a device that can change its power is able to do from where it stands.

use std::ops::Range;

use flexoffer::{Bounds, Energy, Offer, Power, Schedule, Slice, Slot, Time};

use super::{HeatPump, Kind, require};

/// A smaller difference from the schedule is not worth a new offer.
const LEAST_DRIFT: Energy = Energy(0.05);

impl Kind {
    /// An offer for `window`, still without an id. `level` holds at its start; for a car, it is the kWh that it needs.
    ///
    /// It can always be met: a bound that is out of reach becomes the nearest that is not.
    pub(crate) fn offer(&self, window: Range<Time>, level: f64, outside_c: Option<f64>) -> Result<Offer, String> {
        if let Self::Ev { power_kw, .. } = *self {
            require(window.start < window.end, "the window has passed")?;
            let energy = Bounds::new(Energy(0.0), power_kw.during(window.end - window.start)).clamp(Energy(level));
            return Ok(Offer::charging(String::new(), window, energy, power_kw));
        }
        let slots = Slot::containing(window.start)..Slot::containing(window.end);
        require(
            window.start < window.end && !slots.is_empty(),
            "the window holds no whole quarter-hour that is at least a minute away",
        )?;
        let start = slots.start.start();
        let mut offer = Offer { efficiency: self.efficiency(), ..Offer::new(String::new(), start, start, Vec::new()) };
        let count = (slots.end - slots.start) as usize;
        if let Some(heat) = self.heat(outside_c) {
            keep_warm(&mut offer, count, heat, level);
        } else if let Self::Battery { power_kw, capacity_kwh, min_kwh, stored_kwh, .. } = *self {
            let (held, most) = (Energy(level), power_kw.during(Slot::LENGTH));
            let room = Bounds::new(min_kwh - held, capacity_kwh - held);
            fill(&mut offer, count, Bounds::new(-most, most), |_| room, room.clamp(stored_kwh - held));
        } else {
            let energy: Vec<_> = Slot::each(slots).filter_map(|slot| self.forecast(slot)).collect();
            offer.slices = energy.iter().map(|&forecast| Slice::new(Bounds::new(forecast, Energy(0.0)))).collect();
            offer.default_schedule = Some(Schedule { start, energy });
        }
        Ok(offer)
    }

    /// By how much the energy that it needs may differ from its schedule before that is worth a new offer.
    pub(crate) fn tolerance(&self) -> Bounds {
        let drift = self.heat(None).map_or(LEAST_DRIFT, |heat| heat.to_warm_by(heat.margin() / 2.0));
        // A pulse is rounded up, and what it gives too much is taken from the next.
        let (power, time) = self.least_pulse();
        Bounds::new(-drift - power.during(time), drift)
    }

    /// How long it takes flat out to draw this much.
    pub(crate) fn time_to_charge(&self, energy: Energy) -> Option<chrono::TimeDelta> {
        let Self::Ev { power_kw: Power(kw), .. } = *self else { return None };
        chrono::TimeDelta::try_seconds((3600.0 * energy.0 / kw).ceil() as i64)
    }
}

/// The loss is reckoned at the middle of the band, which makes the bounds linear. The margin covers the error.
fn keep_warm(offer: &mut Offer, count: usize, heat: HeatPump, temperature: f64) {
    let to_be_at = |degrees: f64, k: usize| heat.to_warm_by(degrees - temperature) + heat.to_hold() * (k + 1) as f64;
    let band = |k| Bounds::new(to_be_at(heat.min_c + heat.margin(), k), to_be_at(heat.max_c - heat.margin(), k));
    let each = Bounds::new(Energy(0.0), heat.power_kw.during(Slot::LENGTH));
    fill(offer, count, each, band, to_be_at(heat.middle(), count - 1));

    let mut total = Energy(0.0);
    let thermostat: Vec<_> = (0..count)
        .map(|k| {
            let energy = each.clamp(to_be_at(heat.middle(), k) - total);
            total += energy;
            energy
        })
        .collect();
    offer.default_schedule = Some(offer.closest_to(|k| thermostat[k]));
}

/// Adds slices that each draw within `each`, with running totals within `wanted` that end at `last`, or as near as can be.
fn fill(offer: &mut Offer, count: usize, each: Bounds, wanted: impl Fn(usize) -> Bounds, last: Energy) {
    let (least, most) = (offer.efficiency.stored(each.lower), offer.efficiency.stored(each.upper));
    let mut reached = Bounds::exactly(Energy(0.0));
    for k in 0..count {
        let wanted = if k + 1 == count { Bounds::exactly(last) } else { wanted(k) };
        let reachable = Bounds::new(reached.lower + least, reached.upper + most);
        reached = Bounds::new(reachable.clamp(wanted.lower), reachable.clamp(wanted.upper));
        // Plain bounds are kept where they can be, since offers that are alike aggregate better.
        let is_in_reach = wanted.clamp(reached.lower) == reached.lower;
        offer.slices.push(Slice { total: if is_in_reach { wanted } else { reached }, ..Slice::new(each) });
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use flexoffer::Parsed;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn an_offer_can_be_met_from_any_level_and_its_margin_holds_the_band() {
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..500 {
            let window = Time::UNIX_EPOCH..Time::UNIX_EPOCH + Slot::LENGTH * random.random_range(1..100);
            let mut between = |least: f64, most: f64| random.random_range(least..most);
            let (power_kw, capacity_kwh) = (Power(between(0.0, 5.0)), Energy(10.0));
            let (min_kwh, stored_kwh) = (Energy(between(0.0, 10.0)), Energy(between(0.0, 10.0)));
            let battery = Kind::Battery { power_kw, capacity_kwh, min_kwh, stored_kwh, efficiency: between(0.5, 1.0) };
            let room = HeatPump {
                power_kw,
                min_power_kw: Power(0.0),
                cop: 3.0,
                capacity_kwh_per_k: between(5.0, 20.0),
                loss_kw_per_k: between(0.05, 0.3),
                use_kw: Power(0.0),
                outside_c: between(-20.0, 35.0),
                min_c: 20.0,
                max_c: 22.0,
            };
            for (kind, level) in [(battery, between(-1.0, 11.0)), (Kind::HeatPump(room), between(10.0, 30.0))] {
                let offer = kind.offer(window.clone(), level, None).unwrap();
                let read = Offer::parse(&serde_json::to_string(&offer).unwrap());
                assert!(matches!(read, Parsed::Offer(_)), "{kind:?} at {level}: {read:?}");
            }

            // A plan is looked at again each slot, so the linear bounds need only hold for a while.
            let room = HeatPump { power_kw: Power(5.0), outside_c: between(-10.0, 15.0), ..room };
            let offer =
                Kind::HeatPump(room).offer(window.start..window.start + TimeDelta::hours(3), 21.0, None).unwrap();
            for wish in [0.0, 9.0] {
                let mut temperature = 21.0;
                for energy in offer.closest_to(|_| Energy(wish)).energy {
                    temperature = room.temperature_after(temperature, energy.over(Slot::LENGTH), Slot::LENGTH);
                    assert!((20.0..=22.0).contains(&temperature), "{room:?}: {temperature}");
                }
            }
        }
    }
}
