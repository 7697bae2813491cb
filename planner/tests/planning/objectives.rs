//! The flattest load, and following a target.

use flexoffer::{Energy, Grid, Offer, Power, Prices, Schedule, Slot};
use vme_planner::{Objective, Plan, Rules, aggregate_for, plan_for};

use crate::{
    books::{Book, bid},
    random::Random,
    support::*,
};

fn target(first: i64, kw: &[f64]) -> Objective {
    Objective::Target((first..).zip(kw).map(|(slot, &kw)| (FIRST + slot, Power(kw))).collect())
}

/// The root mean square of the whole grid's distance from the objective, in kW.
fn distance(objective: &Objective, offers: &[Offer], schedules: &[Schedule], grid: &Grid) -> f64 {
    let loads = loads(offers, schedules, grid);
    let miss = |(_, slot): (usize, Slot)| {
        let aim = if let Objective::Target(target) = objective { target.at(slot)?.0 } else { 0.0 };
        Some(4.0 * loads.get(&(0, slot)).unwrap_or(&0.0) + grid.locations()[0].at(slot).base.0 - aim)
    };
    let misses: Vec<_> = cells(offers, &Grid::default()).into_iter().filter_map(miss).collect();
    (misses.iter().map(|miss| miss * miss).sum::<f64>() / misses.len() as f64).sqrt()
}

#[track_caller]
fn checked(objective: &Objective, offers: &[Offer], prices: &Prices, grid: &Grid) -> Plan {
    let plan = plan_for(objective, offers, prices, grid, &|_| {}).unwrap();
    assert_near(plan.report.cost, judge(offers, &plan.schedules, prices, grid).cost, 1e-6);
    assert_near(plan.report.shape.unwrap().distance_kw.0, distance(objective, offers, &plan.schedules, grid), 1e-6);
    plan
}

#[track_caller]
fn assert_draws(schedule: &Schedule, kwh: &[f64]) {
    assert_eq!(schedule.energy.len(), kwh.len());
    schedule.energy.iter().zip(kwh).for_each(|(&Energy(found), &expected)| assert_near(found, expected, 1e-3));
}

#[test]
fn the_flattest_load_fills_the_valleys_whatever_they_cost() {
    let rows: String = [8, 2, 0, 4].iter().zip(0..).map(|(kw, slot)| format!("{},,{kw}\n", FIRST + slot)).collect();
    let grid = Grid::read(format!("start,location,base_kw\n{rows}").as_bytes()).unwrap();
    let plan = checked(
        &Objective::Flat,
        &[at("unknown", car(0..4, 3.0, 11.0))],
        &quarter_hourly([10.0, 90.0, 90.0, 20.0]),
        &grid,
    );
    assert_draws(&plan.schedules[0], &[0.0, 1.0, 1.5, 0.5]);
    let shape = plan.report.shape.unwrap();
    assert_near(shape.lower_bound_kw.unwrap().0, f64::sqrt((64.0 + 3.0 * 36.0) / 4.0), 0.01);
    assert_near(plan.report.lower_bound, 2.75 * 0.01 + 0.25 * 0.02, 1e-9);
}

#[test]
fn a_target_is_followed_within_the_limits_and_cost_decides_the_other_slots() {
    let (cars, prices) = ([car(0..4, 4.0, 11.0)], quarter_hourly([90.0, 90.0, 50.0, 20.0]));
    let plan = checked(&target(0, &[2.0, 10.0]), &cars, &prices, &grid(",,0,8,"));
    assert_draws(&plan.schedules[0], &[0.5, 2.0, 0.0, 1.5]);
    assert_eq!((plan.report.shape.unwrap().slots, plan.report.overloads.len()), (2, 0));

    let elsewhere = plan_for(&target(50, &[2.0]), &cars, &prices, &Grid::default(), &|_| {}).unwrap();
    assert_eq!(elsewhere, checked_plan(&cars, &prices, &Grid::default()));
}

#[test]
fn no_starts_come_closer_than_the_bound() {
    for_seeds(40, |seed| {
        let mut random = Random::new(seed);
        let offers: Vec<_> = (0..3).map(|_| appliance(0, 3, &[random.real(0.1, 2.0), random.real(0.1, 2.0)])).collect();
        let objective = target(0, &[(); 5].map(|()| random.real(0.0, 12.0)));
        let (prices, grid) = (random.prices(5), grid_with_fees(",,1,,,30,5"));
        let plan = checked(&objective, &offers, &prices, &grid);
        let with_starts = |code: i64| {
            let start =
                |(schedule, digit): (&Schedule, i64)| Schedule { start: time(code / digit % 4), ..schedule.clone() };
            distance(&objective, &offers, &plan.schedules.iter().zip([1, 4, 16]).map(start).collect::<Vec<_>>(), &grid)
        };
        let (best, shape) = ((0..64).map(with_starts).fold(f64::MAX, f64::min), plan.report.shape.unwrap());
        assert!(shape.lower_bound_kw.unwrap().0 <= best + 1e-9, "{best} {shape:?}");
        assert!(shape.distance_kw <= shape.unmanaged_distance_kw, "{shape:?}");
    });
}

#[test]
fn macro_offers_suit_the_objective() {
    let mut random = Random::new(5);
    let (offers, prices): (Vec<_>, _) = ((0..400).map(|_| random.device()).collect(), random.prices(96));
    let grid = grid(",,60,,");
    for objective in [Objective::Flat, target(8, &[[150.0; 16], [280.0; 16], [200.0; 16]].concat())] {
        let shape = checked(&objective, &offers, &prices, &grid).report.shape.unwrap();
        let near = 0.01 * shape.unmanaged_distance_kw.0;
        assert_near(shape.distance_kw.0, shape.lower_bound_kw.unwrap().0, near);
        let aggregation = aggregate_for(&objective, &offers, &prices, &grid, None, &|_| {}).unwrap();
        let macro_plan = checked(&objective, &aggregation.macro_offers, &prices, &grid);
        let schedules = aggregation.split.disaggregate(&macro_plan.schedules).unwrap();
        assert_near(distance(&objective, &offers, &schedules, &grid), shape.distance_kw.0, near);
    }
}

#[test]
fn offers_flatten_the_load_around_the_bids_that_are_accepted() {
    let bids = vec![bid("", 0, 2.0, 90.0), bid("", 1, 9.0, 10.0), bid("", 2, -1.0, 10.0)];
    let book = Book { offers: vec![car(0..3, 2.0, 11.0)], bids, prices: hourly(&[50.0]), grid: Grid::default() };
    let cleared = book.clear(&Rules { objective: Objective::Flat, ..Rules::default() });
    assert_eq!(cleared.accepted, [2.0, 0.0, 1.0].map(Energy));
    assert_draws(&cleared.schedules[0], &[0.0, 0.5, 1.5]);
    assert_eq!(cleared.report.shape.unwrap().lower_bound_kw, None);
}
