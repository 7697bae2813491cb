//! Small cases with known answers.

use flexoffer::{DependencyRow, Efficiency, Energy, Grid, Offer, Price, PriceTerm, Prices, Schedule, Slice};
use vme_planner::{Error, Plan, plan};

use crate::support::*;

/// The energy of all offers in each hour.
fn by_hour(offers: &[Offer], plan: &Plan, hours: usize) -> Vec<f64> {
    let mut sums = vec![0.0; hours];
    for ((_, slot), energy) in loads(offers, &plan.schedules, &Grid::default()) {
        sums[(slot - FIRST) as usize / 4] += energy;
    }
    sums.into_iter().map(|sum| (sum * 1e4).round() / 1e4).collect()
}

#[test]
fn two_cars_share_a_limit() {
    let cars = [car(0..12, 11.0, 11.0), car(0..12, 11.0, 11.0)];
    let plan = checked_plan(&cars, &hourly(&[10.0, 20.0, 100.0]), &grid(",,0,11,"));
    assert_eq!(by_hour(&cars, &plan, 3), [11.0, 11.0, 0.0]);
    assert_near(plan.report.cost, 0.33, 1e-6);
    assert_near(plan.report.lower_bound, 0.33, 1e-6);
    assert_near(plan.report.peak_kw.0, 11.0, 1e-4);
    assert_near(plan.report.unmanaged_peak_kw.0, 22.0, 1e-9);
    assert_eq!(plan.report.overloads, []);
}

#[test]
fn a_limit_that_cannot_be_kept_is_passed_as_little_as_possible() {
    let cars = [at("street", car(0..12, 11.0, 11.0)), at("street", car(0..12, 11.0, 11.0))];
    let plan = checked_plan(&cars, &hourly(&[10.0, 20.0, 100.0]), &grid("street,,0,5,"));
    assert_near(overload(&plan), 7.0, 1e-5);
    assert!(plan.report.overloads.iter().all(|overload| overload.location == "street"));
    assert!(plan.report.peak_kw.0 < 7.5, "the overload is spread: {:?}", plan.report);
    assert!(plan.report.missed_saving < 1e-3);
}

#[test]
fn a_battery_holds_back_production_at_a_negative_price() {
    let offers = [appliance(0, 0, &[-1.25; 8]), battery(8, 5.0, 5.0, 0.0)];
    let plan = checked_plan(&offers, &hourly(&[-60.0, 100.0]), &Grid::default());
    assert_eq!(by_hour(&offers, &plan, 2), [0.0, -10.0]);
    assert_near(plan.report.cost, -1.0, 1e-9);
}

#[test]
fn a_full_battery_never_charges_and_discharges_at_once() {
    for slot in [0, 1] {
        let (efficiency, start) = (Efficiency { charge: 0.9, discharge: 0.9 }, time(slot));
        let full = Offer { efficiency, earliest_start: start, latest_start: start, ..battery(1, 5.0, 5.0, 5.0) };
        let plan = checked_plan(&[full], &hourly(&[-100.0]), &Grid::default());
        assert_near(plan.schedules[0].energy[0].0, 0.0, 1e-9);
    }
}

#[test]
fn a_battery_rests_while_prices_are_equal() {
    let mut battery = battery(8, 5.0, 10.0, 5.0);
    battery.slices[7].total = between(0.0, 0.0);
    let plan = checked_plan(&[battery], &hourly(&[50.0, 50.0]), &Grid::default());
    assert!(plan.schedules[0].energy.iter().all(|energy| energy.0.abs() < 1e-9), "{:?}", plan.schedules);
}

#[test]
fn known_cheap_hours_beat_prices_that_are_not_out() {
    let today: Vec<_> = (0..24).map(|hour| if (11..14).contains(&hour) { 0.0 } else { 80.0 }).collect();
    let cars = [car(8 * 4..29 * 4, 30.0, 10.0)];
    let plan = checked_plan(&cars, &hourly(&today), &Grid::default());
    assert_eq!(by_hour(&cars, &plan, 29)[11..14], [10.0; 3]);
    assert_eq!(plan.report.estimated_from, Some(FIRST + 96));
}

#[test]
fn congestion_prices_are_what_each_location_adds() {
    let cars = [at("home", car(0..8, 6.0, 11.0)), car(0..8, 11.0, 11.0)];
    let plan = checked_plan(&cars, &hourly(&[10.0, 50.0]), &grid(",,0,100,\nstreet,,0,,\nhome,street,1,5,"));
    assert_eq!(by_hour(&cars, &plan, 2), [15.0, 2.0]);
    let prices = plan.report.congestion_prices.iter().filter(|at| at.price.0.abs() > 0.01);
    let found: Vec<_> = prices.map(|at| (at.location.as_str(), at.start - FIRST, at.price.0.round())).collect();
    assert_eq!(found, [0, 1, 2, 3].map(|slot| ("home", slot, 40.0)));
}

#[test]
fn an_export_limit_has_a_negative_congestion_price() {
    let solar = [Offer::new(String::new(), time(0), time(0), vec![Slice::new(between(-2.0, 0.0))])];
    let plan = checked_plan(&solar, &hourly(&[70.0]), &grid(",,0,,4"));
    assert_near(plan.schedules[0].energy[0].0, -1.0, 1e-5);
    assert_near(plan.report.congestion_prices[0].price.0, -70.0, 0.01);
}

#[test]
fn an_offer_leaves_its_default_only_where_the_price_makes_up_for_it() {
    let mut heater = Offer::new(String::new(), time(0), time(0), vec![Slice::new(between(0.0, 2.0)); 3]);
    heater.default_schedule = Some(Schedule { start: time(0), energy: vec![Energy(1.0); 3] });
    heater.price_terms = vec![PriceTerm { lower: Price(30.0), upper: Price(150.0) }; 3];
    let plan = checked_plan(&[heater], &quarter_hourly([20.0, 100.0, 200.0]), &Grid::default());
    assert_eq!(plan.schedules[0].energy, [2.0, 1.0, 0.0].map(Energy));
    assert_near(plan.report.deviation_cost, 0.15 - 0.03, 1e-12);
    assert_near(plan.report.unmanaged_cost, 0.32, 1e-12);
}

#[test]
fn a_charger_that_tapers_follows_its_general_rows() {
    // Each slice may add half of what is missing from 8 kWh.
    let mut tapering = car(0..3, 6.5, 16.0);
    tapering.rows = (0..3).map(|slice| DependencyRow { slice, before: 0.5, during: 1.0, limit: Energy(4.0) }).collect();
    let plan = checked_plan(&[tapering], &quarter_hourly([100.0, 10.0, 10.0]), &Grid::default());
    for (found, expected) in plan.schedules[0].energy.iter().zip([2.0, 3.0, 1.5]) {
        assert_near(found.0, expected, 1e-9);
    }
}

#[test]
fn the_bound_holds_where_general_rows_are_solved_approximately() {
    // The rows never bind, so the same battery without them gives the exact answer.
    let plain = battery(600, 4.0, 400.0, 200.0);
    let rows = (0..600).map(|slice| DependencyRow { slice, before: 0.5, during: 1.0, limit: Energy(500.0) }).collect();
    let prices = quarter_hourly((0..600).map(|slot| 80.0 + 50.0 * (f64::from(slot) * 2.1).sin()));
    let report = checked_plan(&[Offer { rows, ..plain.clone() }], &prices, &Grid::default()).report;
    let best = checked_plan(&[plain], &prices, &Grid::default()).report.cost;
    assert!(report.lower_bound < best && best <= report.cost + 1e-9, "{best} {report:?}");
    assert_near(report.cost, best, 1e-3 * best.abs());
}

#[test]
fn an_offer_with_too_many_general_rows_is_rejected() {
    let rows = (0..96).map(|slice| DependencyRow { slice, before: 0.5, during: 1.0, limit: Energy(50.0) }).collect();
    let offer = Offer { rows, latest_start: time(60), ..battery(96, 4.0, 10.0, 5.0) };
    assert!(offer.validate().unwrap_err().0.contains("96 general rows in 96 slices, with 61 starts"));
}

#[test]
fn bounds_that_can_only_be_met_within_the_tolerance_are_met_within_it() {
    let barely = car(0..4, 11.000_000_9, 11.0);
    let row = DependencyRow { slice: 2, before: 0.5, during: 1.0, limit: Energy(5.5) };
    let offers = [Offer { rows: vec![row], ..barely.clone() }, barely];
    assert_near(checked_plan(&offers, &hourly(&[10.0]), &Grid::default()).report.cost, 0.22, 1e-6);
}

#[test]
fn an_unknown_location_counts_at_the_whole_grid_and_is_reported() {
    let cars = [at("elsewhere", car(0..8, 8.0, 11.0))];
    let plan = checked_plan(&cars, &hourly(&[10.0, 20.0]), &grid(",,0,5,"));
    assert_eq!(by_hour(&cars, &plan, 2), [5.0, 3.0]);
    assert_eq!(plan.report.unknown_locations, ["elsewhere"]);
}

#[test]
fn no_offers_need_no_prices() {
    let plan = checked_plan(&[], &Prices::default(), &grid(",,0,5,"));
    assert_eq!((plan.report.cost, plan.report.missed_saving), (0.0, 0.0));
}

#[test]
fn what_cannot_be_planned_is_refused() {
    let (cars, prices) = ([car(0..4, 1.0, 11.0)], hourly(&[10.0]));
    assert_eq!(plan(&cars, &Prices::default(), &Grid::default()), Err(Error::NoPrices));

    let with_fee = Grid::read(b"start,location,import_fee\n,street,-25\n").unwrap();
    assert_eq!(plan(&cars, &prices, &with_fee), Err(Error::Fees { location: "street".to_owned() }));

    let years_apart = [car(0..4, 1.0, 11.0), car(3_000_000..3_000_004, 1.0, 11.0)];
    let streets: String = (0..100).map(|street| format!("street-{street},,0,5,\n")).collect();
    assert!(matches!(plan(&years_apart, &prices, &grid(&streets)), Err(Error::TooLarge { .. })));
}
