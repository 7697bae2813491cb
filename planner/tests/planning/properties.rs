//! What holds for any offers.

use flexoffer::{Efficiency, Grid, Offer};

use crate::{
    random::Random,
    reference,
    support::{assert_near, checked_plan, for_seeds, is_divisible, judge, overload},
};

fn some_offers(random: &mut Random, count: i64, most_slices: i64, most_delay: i64) -> Vec<Offer> {
    (0..count).map(|_| random.any_offer(most_slices, most_delay)).collect()
}

#[test]
fn every_schedule_keeps_its_offer() {
    for_seeds(20, |seed| {
        let mut random = Random::new(seed);
        let offers = some_offers(&mut random, 25, 20, 4);
        checked_plan(&offers, &random.prices(150), &random.grid(60.0));
    });
}

#[test]
fn one_offer_alone_gets_its_cheapest_schedule() {
    for_seeds(500, |seed| {
        let mut random = Random::new(seed);
        let (offers, prices) = (some_offers(&mut random, 1, 8, 2), random.prices(60));
        let report = checked_plan(&offers, &prices, &Grid::default()).report;
        let best = reference::least_cost(&offers, &prices, &Grid::default()).unwrap();
        assert!(report.lower_bound <= best + 1e-6 && best <= report.cost + 1e-6, "{best} {report:?}");
        // A battery with losses that is paid to draw energy has no convex cost.
        if offers[0].efficiency == Efficiency::LOSSLESS {
            assert_near(report.cost, best, 1e-6);
            assert_near(report.lower_bound, best, 1e-6);
        }
    });
}

#[test]
fn the_best_plan_lies_between_the_bound_and_the_cost() {
    for_seeds(100, |seed| {
        let mut random = Random::new(seed);
        let (offers, prices, grid) = (some_offers(&mut random, 5, 4, 2), random.prices(40), random.grid(20.0));
        if let Some(best) = reference::least_cost(&offers, &prices, &grid) {
            let report = checked_plan(&offers, &prices, &grid).report;
            assert!(report.overloads.is_empty(), "{report:?}");
            assert!(report.lower_bound <= best + 1e-5 && best <= report.cost + 1e-5, "{best} {report:?}");
        }
    });
}

#[test]
fn divisible_offers_reach_the_least_overload_and_the_least_cost() {
    for_seeds(60, |seed| {
        let mut random = Random::new(seed);
        let mut offers = some_offers(&mut random, 20, 6, 0);
        offers.retain(is_divisible);
        let (prices, grid) = (random.prices(50), random.grid(25.0));
        let plan = checked_plan(&offers, &prices, &grid);
        match reference::least_cost(&offers, &prices, &grid) {
            Some(best) => {
                assert_eq!(plan.report.overloads, []);
                assert_near(plan.report.cost, best, 1e-3 * (plan.report.unmanaged_cost - best).abs().max(0.1));
            }
            None => {
                let least = reference::least_overload(&offers, &prices, &grid);
                assert_near(overload(&plan), least, 0.01 * least + 1e-4);
            }
        }
    });
}

#[test]
fn a_plan_is_no_worse_than_the_default_schedules() {
    for_seeds(20, |seed| {
        let mut random = Random::new(seed);
        let (mut offers, prices, grid) = (some_offers(&mut random, 10, 5, 3), random.prices(50), random.grid(25.0));
        let defaults = checked_plan(&offers, &prices, &grid).schedules;
        for (offer, default) in offers.iter_mut().zip(&defaults) {
            offer.default_schedule = Some(default.clone());
        }
        let (before, plan) = (judge(&offers, &defaults, &prices, &grid), checked_plan(&offers, &prices, &grid));
        let same_overload = (overload(&plan) - before.overload).abs() < 1e-4;
        assert!(if same_overload { plan.report.cost <= before.cost + 1e-9 } else { overload(&plan) < before.overload });
    });
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let mut random = Random::new(1);
    let devices: Vec<_> = (0..2000).map(|_| random.device()).collect();
    let offers: Vec<_> = devices.into_iter().map(|device| random.located(device)).collect();
    let (prices, grid) = (random.prices(96), random.grid(3000.0));
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            (vme_planner::plan(&offers, &prices, &grid), vme_planner::aggregate(&offers, &prices, &grid, Some(30)))
        })
    };
    let alone = on(1);
    assert!(!alone.0.as_ref().unwrap().report.congestion_prices.is_empty());
    assert!(alone == on(5));
}
