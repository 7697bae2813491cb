//! Fees on a location's net flow.

use flexoffer::{Grid, Schedule};
use vme_planner::{aggregate, plan};

use crate::{random::Random, reference, support::*};

/// Homes that each export 4 kW of solar power in the second of three hours.
fn sunny_homes(count: usize, import_fee: f64) -> Grid {
    let rows = |home| format!(",,home-{home},0,{import_fee},10\n{},{},home-{home},-4,,\n", FIRST + 4, FIRST + 8);
    let rows: String = (0..count).map(rows).collect();
    Grid::read(format!("start,end,location,base_kw,import_fee,export_fee\n{rows}").as_bytes()).unwrap()
}

fn in_the_sun(schedule: &Schedule) -> f64 {
    schedule.energy[4..8].iter().map(|energy| energy.0).sum()
}

#[test]
fn a_home_uses_its_own_power_first_where_that_is_cheaper() {
    let (cars, prices) = ([at("home-0", car(0..12, 6.0, 11.0))], hourly(&[40.0, 100.0, 90.0]));
    // Its own 4 kWh would have sold for 90, and the cheap hour costs 40 and the fee.
    let plan = checked_plan(&cars, &prices, &sunny_homes(1, 80.0));
    assert_near(in_the_sun(&plan.schedules[0]), 4.0, 1e-4);
    assert_near(plan.report.cost, 4.0 * 0.09 + 2.0 * 0.12, 1e-5);
    assert_near(plan.report.fees, 2.0 * 0.08 - 4.0 * 0.01, 1e-5);
    assert_near(plan.report.unmanaged_cost, 6.0 * 0.12, 1e-9);
    assert_near(plan.report.lower_bound, plan.report.cost, 1e-5);
    assert_eq!(plan.report.congestion_prices, []);

    assert_near(in_the_sun(&checked_plan(&cars, &prices, &sunny_homes(1, 30.0)).schedules[0]), 0.0, 1e-4);
}

#[test]
fn it_does_so_through_aggregation_too() {
    let cars: Vec<_> = (0..120).map(|index| at(&format!("home-{}", index / 2), car(0..12, 3.0, 11.0))).collect();
    let (prices, grid) = (hourly(&[40.0, 100.0, 90.0]), sunny_homes(60, 80.0));
    let aggregation = aggregate(&cars, &prices, &grid, None).unwrap();
    let macro_schedules = plan(&aggregation.macro_offers, &prices, &grid).unwrap().schedules;
    let schedules = aggregation.split.disaggregate(&macro_schedules).unwrap();
    assert_near(judge(&cars, &schedules, &prices, &grid).cost, 60.0 * 0.6, 0.01);
    schedules.chunks(2).for_each(|home| assert_near(in_the_sun(&home[0]) + in_the_sun(&home[1]), 4.0, 0.01));
}

#[test]
fn the_best_plan_with_fees_lies_between_the_bound_and_the_cost() {
    for_seeds(60, |seed| {
        let mut random = Random::new(seed);
        let offers: Vec<_> = (0..5).map(|_| random.any_offer(4, if seed % 2 == 0 { 2 } else { 0 })).collect();
        let offers: Vec<_> = offers.into_iter().filter(|offer| seed % 2 == 0 || is_divisible(offer)).collect();
        let (prices, grid) = (random.prices(40), random.grid_with_fees(20.0, 0.6));
        if let Some(best) = reference::least_cost(&offers, &prices, &grid) {
            let report = checked_plan(&offers, &prices, &grid).report;
            assert!(report.overloads.is_empty(), "{report:?}");
            assert!(report.lower_bound <= best + 1e-5 && best <= report.cost + 1e-5, "{best} {report:?}");
            if offers.iter().all(is_divisible) {
                assert_near(report.cost, best, 1e-3 * (report.unmanaged_cost - best).abs().max(0.1));
            }
        }
    });
}
