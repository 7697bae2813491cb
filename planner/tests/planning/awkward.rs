//! Fleets on which a method that works on average goes wrong.

use flexoffer::{Grid, Offer, Prices};

use crate::{random::Random, support::*};

fn daily_prices(slots: i32) -> Prices {
    quarter_hourly((0..slots).map(f64::from).map(|slot| 80.0 + 50.0 * (slot / 15.3).cos() + 7.0 * (slot * 2.1).sin()))
}

#[track_caller]
fn assert_good(offers: &[Offer], prices: &Prices, grid: &Grid) {
    let report = checked_plan(offers, prices, grid).report;
    assert_eq!(report.overloads, []);
    assert!(report.missed_saving <= 1e-3, "missed {}", report.missed_saving);
    assert!(!report.congestion_prices.is_empty() || report.peak_kw < report.unmanaged_peak_kw, "no limit binds");
}

#[test]
fn identical_cars_do_not_all_take_the_same_slot() {
    assert_good(&vec![car(0..60, 10.0, 11.0); 10_000], &daily_prices(96), &grid(",,0,9000,"));
}

#[test]
fn identical_appliances_do_not_all_take_the_same_start() {
    let washers = vec![appliance(0, 60, &[0.5, 0.45, 0.06, 0.05, 0.05, 0.12]); 10_000];
    assert_good(&washers, &daily_prices(96), &grid(",,0,1500,"));
}

#[test]
fn appliances_that_just_fit_are_packed() {
    let washers = vec![appliance(0, 18, &[0.5, 0.5]); 100];
    let plan = checked_plan(&washers, &daily_prices(96), &grid(",,0,20,"));
    assert_eq!(plan.report.overloads, []);
}

#[test]
fn flat_prices_still_keep_the_limit() {
    for price in [0.0, 50.0] {
        let mut random = Random::new(1);
        let cars: Vec<_> = (0..500).map(|_| random.car()).collect();
        assert_good(&cars, &hourly(&[price; 24]), &grid(",,0,500,"));
    }
}

#[test]
fn a_limit_of_zero_makes_an_island() {
    let mut random = Random::new(2);
    let mut offers: Vec<_> = (0..50).map(|_| random.car()).collect();
    offers.extend(vec![battery(96, 10.0, 40.0, 20.0); 50]);
    assert_good(&offers, &daily_prices(96), &grid(",,0,0,0"));
}

#[test]
fn a_limit_of_zero_with_nothing_to_draw_on_overloads_by_all_the_energy() {
    let plan = checked_plan(&vec![car(0..40, 10.0, 11.0); 100], &daily_prices(96), &grid(",,0,0,0"));
    assert_near(overload(&plan), 1000.0, 1e-3);
}

#[test]
fn one_huge_offer_leaves_room_for_tiny_ones() {
    let mut random = Random::new(3);
    let mut offers: Vec<_> = (0..1000).map(|_| random.device()).collect();
    offers.push(car(0..96, 1e6, 2e5));
    assert_good(&offers, &daily_prices(96), &grid(",,0,70000,"));
}

#[test]
fn a_week_is_planned_as_well_as_a_day() {
    let mut random = Random::new(4);
    let mut offers = vec![battery(672, 5.0, 10.0, 5.0); 20];
    for _ in 0..400 {
        let (arrival, start) = (random.whole(0, 500), random.whole(0, 300));
        offers.push(car(arrival..arrival + random.whole(40, 170), random.real(5.0, 40.0), 11.0));
        offers.push(appliance(start, start + 360, &[0.5, 0.3, 0.1]));
    }
    assert_good(&offers, &daily_prices(672), &grid(",,20,150,50"));
}

#[test]
fn each_home_has_its_own_fuse() {
    let mut random = Random::new(5);
    let (mut offers, mut rows) = (Vec::new(), ",,0,700,\n".to_owned());
    rows.extend((0..10).map(|street| format!("street-{street},,0,80,\n")));
    for home in 0..500 {
        let name = format!("home-{home}");
        rows += &format!("{name},street-{},0.5,5.75,5.75\n", home % 10);
        offers.extend([at(&name, random.car()), at(&name, appliance(0, 60, &[0.5, 0.3, 0.05, 0.4]))]);
    }
    assert_good(&offers, &daily_prices(96), &grid(&rows));
}

#[test]
fn one_hopeless_street_does_not_spoil_the_others() {
    let mut random = Random::new(6);
    let mut offers: Vec<_> = (0..1000).map(|index| at(["north", "south"][index % 2], random.device())).collect();
    offers.extend(vec![at("dead-end", car(0..8, 10.0, 11.0)); 3]);
    let plan =
        checked_plan(&offers, &daily_prices(96), &grid(",,0,700,\nnorth,,0,400,\nsouth,,0,400,\ndead-end,,0,10,"));
    assert_near(overload(&plan), 10.0, 1e-3);
    assert!(plan.report.overloads.iter().all(|overload| overload.location == "dead-end"));
    assert!(plan.report.missed_saving <= 1e-3, "missed {}", plan.report.missed_saving);
}

#[test]
fn the_currency_does_not_matter() {
    let mut random = Random::new(7);
    let offers: Vec<_> = (0..400).map(|_| random.device()).collect();
    for rate in [1e-3, 1e5] {
        let prices = quarter_hourly(daily_prices(96).iter().map(|(_, price)| price.0 * rate));
        assert_good(&offers, &prices, &grid(",,0,250,100"));
    }
}
