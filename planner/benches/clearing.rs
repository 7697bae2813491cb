//! Times clearing, fees and the objectives, and prints Markdown tables: `cargo bench -p vme-planner [-- PART]`.

#[allow(dead_code)]
#[path = "../tests/planning"]
mod tests {
    pub mod books;
    pub mod random;
    pub mod support;
}

use std::{fmt::Write, time::Instant};

use flexoffer::{Grid, Offer, Power, Prices, Target};
use tests::{
    books::bid,
    random::{self, Random},
    support::{self, FIRST, at, grid_with_fees, judge, quarter_hourly},
};
use vme_planner::{Objective, Report, Rules, aggregate, aggregate_for, clear, plan, plan_for};

const SLOTS: i64 = 96;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let parts: [(&str, fn()); 4] =
        [("book", || books(1)), ("tenfold", || books(10)), ("homes", homes), ("objectives", objectives)];
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            part();
        }
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, String) {
    let began = Instant::now();
    (work(), format!("{:.2} s", began.elapsed().as_secs_f64()))
}

fn heading(columns: &str) {
    println!("\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}

fn quality(report: &Report) -> String {
    let overload = report.overloads.iter().fold(0.0, |sum, overload| sum + overload.kwh.0);
    format!("{:.3}% | {overload:.1} kWh", report.missed_saving * 100.0)
}

fn bump(slot: i64, centre: f64, width: f64) -> f64 {
    (-((slot as f64 - centre) / width).powi(2)).exp()
}

fn day(random: &mut Random) -> Prices {
    let price =
        |slot| 70.0 + 90.0 * bump(slot, 16.0, 8.0) - 40.0 * bump(slot, 48.0, 12.0) + 50.0 * bump(slot, 72.0, 6.0);
    quarter_hourly((0..SLOTS).map(|slot| price(slot) + random.real(-8.0, 8.0)))
}

fn feeder(index: i64) -> String {
    format!("feeder-{index}")
}

/// Feeders of 2,000 devices and as many bids. Every `islands`th is an island.
fn feeders(count: i64, fees: &str, islands: Option<i64>) -> Grid {
    let row = |index: i64| match islands {
        Some(every) if index % every == 0 => format!("{},,0,0,0,,\n", feeder(index)),
        _ => format!("{},,300,{},600,{fees}\n", feeder(index), 2000 + 200 * (index % 4)),
    };
    grid_with_fees(&(format!(",,{},{},,,\n", 300 * count, 1900 * count) + &(0..count).map(row).collect::<String>()))
}

/// 10,000 macro offers of 100,000 devices, with 100,000 bids; and so many `times` that, on more feeders.
fn books(times: i64) {
    let mut random = Random::new(101);
    let devices: Vec<_> = (0..100_000).map(|index| at(&feeder(index % 50), random.device())).collect();
    let prices = day(&mut random);
    let macro_offers = aggregate(&devices, &prices, &feeders(50, ",", None), Some(10_000)).unwrap().macro_offers;
    let copy = |copy: i64| macro_offers.iter().map(move |offer| (copy, offer));
    let moved = |(copy, offer): (i64, &Offer)| {
        at(&feeder(50 * copy + offer.location["feeder-".len()..].parse::<i64>().unwrap()), offer.clone())
    };
    let (offers, count): (Vec<_>, _) = ((0..times).flat_map(copy).map(moved).collect(), 50 * times);
    let any_bid = |_| {
        let (location, slot) = (feeder(random.whole(0, count - 1)), random.whole(0, SLOTS - 1));
        bid(&location, slot, random.real(-150.0, 100.0), random.real(0.0, 250.0).round())
    };
    let bids: Vec<_> = (0..100_000 * times).map(any_bid).collect();
    heading("Macro offers | Bids | Grid | Time | Missed welfare | Missed saving | Overload");
    let grids = [("limits", ",", None), ("limits and fees", "25,5", None), ("a tenth are islands", "25,5", Some(10))];
    for (name, fees, islands) in grids {
        let grid = feeders(count, fees, islands);
        let (cleared, time) = timed(|| clear(&offers, &bids, &prices, &grid, &Rules::default()).unwrap());
        let report = &cleared.report;
        let missed = (report.cost - report.lower_bound) / report.lower_bound.abs() * 100.0;
        println!(
            "| {} | {} | {count} feeders, {name} | {time} | {missed:.3}% | {} |",
            offers.len(),
            bids.len(),
            quality(report)
        );
    }
}

/// Each home has three devices and fees of its own, and every other one has solar panels. A feeder has 100 homes.
fn homes() {
    heading("Homes with fees | `plan` | Missed saving | Overload | `aggregate` | Macro offers | Saving kept");
    for homes in [500, 5000, 50_000] {
        let mut random = Random::new(101);
        let mut rows = "start,location,parent,base_kw,import_limit_kw,import_fee,export_fee\n".to_owned();
        (0..homes / 100).for_each(|index| writeln!(rows, ",{},,0,350,,", feeder(index)).unwrap());
        for home in 0..homes {
            writeln!(rows, ",home-{home},{},0.3,,80,10", feeder(home / 100)).unwrap();
            let peak_kw = random.real(2.0, 8.0);
            for slot in (16..64).step_by(4).filter(|_| home % 2 == 0) {
                writeln!(rows, "{},home-{home},,{:.2},,,", FIRST + slot, 0.3 - peak_kw * bump(slot, 38.0, 12.0))
                    .unwrap();
            }
        }
        let offers: Vec<_> = (0..3 * homes).map(|index| at(&format!("home-{}", index / 3), random.device())).collect();
        let (prices, grid) = (day(&mut random), Grid::read(rows.as_bytes()).unwrap());
        let (planned, planning) = timed(|| plan(&offers, &prices, &grid).unwrap());
        let (merged, merging) = timed(|| aggregate(&offers, &prices, &grid, None).unwrap());
        let schedules =
            merged.split.disaggregate(&plan(&merged.macro_offers, &prices, &grid).unwrap().schedules).unwrap();
        let Report { cost, unmanaged_cost, .. } = planned.report;
        let kept = (unmanaged_cost - judge(&offers, &schedules, &prices, &grid).cost) / (unmanaged_cost - cost) * 100.0;
        let (quality, count) = (quality(&planned.report), merged.macro_offers.len());
        println!("| {homes} | {planning} | {quality} | {merging} | {count} | {kept:.1}% |");
    }
}

/// 10,000 devices on five feeders. The target is a wave that they can nearly follow.
fn objectives() {
    let mut random = Random::new(101);
    let offers: Vec<_> = (0..10_000).map(|index| at(&feeder(index % 5), random.device())).collect();
    let (prices, grid) = (day(&mut random), feeders(5, ",", None));
    let wave: Target = (8..64).map(|slot| (FIRST + slot, Power(5000.0 + 1500.0 * (slot as f64 / 5.0).sin()))).collect();
    heading("Objective | `plan` | Distance | Bound | Unmanaged | `aggregate` | Macro offers | Their distance");
    for (name, objective) in [("flat", Objective::Flat), ("target", Objective::Target(wave))] {
        let shape =
            |offers: &[Offer]| plan_for(&objective, offers, &prices, &grid, &|_| {}).unwrap().report.shape.unwrap();
        let (own, planning) = timed(|| shape(&offers));
        let (merged, merging) = timed(|| aggregate_for(&objective, &offers, &prices, &grid, None, &|_| {}).unwrap());
        let (count, theirs) = (merged.macro_offers.len(), shape(&merged.macro_offers).distance_kw.0);
        let kw = [own.distance_kw, own.lower_bound_kw.unwrap(), own.unmanaged_distance_kw]
            .map(|kw| format!("{:.1} kW", kw.0));
        println!("| {name} | {planning} | {} | {merging} | {count} | {theirs:.1} kW |", kw.join(" | "));
    }
}
