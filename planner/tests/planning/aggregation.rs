//! Macro offers keep their promises.

use flexoffer::{Grid, Offer, Prices};
use vme_planner::{Aggregation, Error, Split, aggregate};

use crate::{random::Random, support::*};

fn devices(random: &mut Random, count: usize) -> Vec<Offer> {
    (0..count).map(|_| random.device()).collect()
}

/// As they arrive at the market and at the disaggregator.
fn through_json(aggregation: &Aggregation) -> (Vec<Offer>, Split) {
    let macro_offers = serde_json::to_string(&aggregation.macro_offers).unwrap();
    let split = serde_json::to_string(&aggregation.split).unwrap();
    (serde_json::from_str(&macro_offers).unwrap(), serde_json::from_str(&split).unwrap())
}

/// Plans the macro offers and splits the result. Checks that each group's schedules are valid and add up.
#[track_caller]
fn round_trip(offers: &[Offer], aggregation: &Aggregation, prices: &Prices, grid: &Grid) -> Verdict {
    let (macro_offers, split) = through_json(aggregation);
    let macro_schedules = checked_plan(&macro_offers, prices, grid).schedules;
    let schedules = split.disaggregate(&macro_schedules).unwrap();
    for (index, (offer, schedule)) in macro_offers.iter().zip(&macro_schedules).enumerate() {
        let mut difference: std::collections::BTreeMap<_, _> = offer.spread(schedule).collect();
        for (slot, energy) in split.members(index).flat_map(|member| offers[member].spread(&schedules[member])) {
            *difference.entry(slot).or_default() -= energy;
        }
        assert!(difference.values().all(|energy| energy.0.abs() < 1e-6), "{offer:?}\n{difference:?}");
    }
    judge(offers, &schedules, prices, grid)
}

#[test]
fn any_schedule_of_a_macro_offer_splits() {
    for_seeds(24, |seed| {
        let mut random = Random::new(seed);
        let mut offers = devices(&mut random, 150);
        offers.extend((0..15).map(|_| random.any_offer(6, 3)).map(|offer| at("", offer)));
        let (prices, limited) = (random.prices(96), grid(&format!(",,0,{},", random.pick(&[100, 150, 1000]))));
        let aggregation = aggregate(&offers, &prices, &limited, Some(random.pick(&[1, 5, 12, 25, 60]))).unwrap();
        // Random prices drive macro offers into the corners of what they allow, and a limit to points between them.
        for _ in 0..15 {
            round_trip(&offers, &aggregation, &random.prices(96), &Grid::default());
        }
        round_trip(&offers, &aggregation, &random.prices(96), &limited);
    });
}

#[test]
fn chargers_keep_their_promise_at_any_prices() {
    for_seeds(20, |seed| {
        let mut random = Random::new(seed);
        let cars: Vec<_> = (0..80).map(|_| random.car()).collect();
        let prices = quarter_hourly((0..96).map(|slot| 50.0 + f64::from(slot - 38).abs()));
        let aggregation = aggregate(&cars, &prices, &grid(",,0,100,"), Some(random.pick(&[1, 3, 8]))).unwrap();
        assert!(serde_json::to_string(&aggregation.split).unwrap().contains("envelope"), "no pool was made");
        for _ in 0..20 {
            round_trip(&cars, &aggregation, &random.prices(96), &Grid::default());
        }
    });
}

#[test]
fn a_fleet_that_fits_the_grid_still_fits_and_costs_no_more_than_promised() {
    for_seeds(12, |seed| {
        let mut random = Random::new(seed);
        let mut offers: Vec<_> = devices(&mut random, 200).into_iter().map(|offer| random.located(offer)).collect();
        offers.extend((0..5).map(|_| random.any_offer(6, 3)));
        let (prices, grid) = (random.prices(96), random.grid(300.0));
        let aggregation = aggregate(&offers, &prices, &grid, random.pick(&[None, Some(5), Some(40)])).unwrap();
        let (verdict, Aggregation { report, kept, .. }) =
            (round_trip(&offers, &aggregation, &prices, &grid), aggregation);
        assert!(verdict.overload <= report.overloads.iter().map(|overload| overload.kwh.0).sum::<f64>() + 1e-3);
        if report.overloads.is_empty() {
            let saving = report.unmanaged_cost - report.lower_bound;
            assert!(verdict.cost <= report.cost + (1.0 - kept.at_these_prices) * saving + 1e-6);
            assert!(kept.at_these_prices >= 0.985);
        }
    });
}

#[test]
fn more_macro_offers_keep_more_on_another_day() {
    let mut random = Random::new(1);
    let offers = devices(&mut random, 600);
    let day = |cheapest: i32| quarter_hourly((0..96).map(|slot| 30.0 + 2.0 * f64::from(slot - cheapest).abs()));
    let (today, other_day, grid) = (day(30), day(55), grid(",,0,600,"));
    let best = checked_plan(&offers, &other_day, &grid).report;
    let kept = |count| {
        let aggregation = aggregate(&offers, &today, &grid, Some(count)).unwrap();
        assert!(aggregation.macro_offers.len() <= count);
        (best.unmanaged_cost - round_trip(&offers, &aggregation, &other_day, &grid).cost)
            / (best.unmanaged_cost - best.cost)
    };
    let [one, some, all] = [1, 60, 600].map(kept);
    assert!(one < 0.7 && some > 0.85 && all > 0.999, "{one} {some} {all}");
}

#[test]
fn identical_offers_become_one_macro_offer_that_loses_nothing() {
    let (cars, prices) = (vec![car(0..12, 11.0, 11.0); 1000], hourly(&[10.0, 20.0, 100.0]));
    let aggregation = aggregate(&cars, &prices, &Grid::default(), None).unwrap();
    assert_eq!(aggregation.macro_offers.len(), 1);
    assert_near(round_trip(&cars, &aggregation, &hourly(&[100.0, 20.0, 5.0]), &Grid::default()).cost, 55.0, 1e-6);
}

#[test]
fn a_macro_offer_never_spans_two_limited_locations() {
    let offers = ["north", "south", "lane", "north", ""].map(|location| at(location, car(0..12, 4.0, 11.0)));
    let (prices, grid) = (hourly(&[10.0, 20.0, 100.0]), grid("north,,0,8,\nsouth,,0,8,\nlane,south,0,,"));
    assert_eq!(aggregate(&offers, &prices, &grid, Some(2)), Err(Error::TooFewMacroOffers { fewest: 3 }));
    let Aggregation { macro_offers, split, .. } = aggregate(&offers, &prices, &grid, Some(3)).unwrap();
    let members = |index| split.members(index).collect::<std::collections::BTreeSet<_>>();
    let found: Vec<_> = (0..3).map(|index| (macro_offers[index].location.as_str(), members(index))).collect();
    assert_eq!(found, [("", [4].into()), ("north", [0, 3].into()), ("south", [1, 2].into())]);
}

#[test]
fn offers_that_are_months_apart_get_macro_offers_of_their_own() {
    let cars = [0, 100, 20_000, 20_100].map(|arrival| car(arrival..arrival + 12, 4.0, 11.0));
    let prices = hourly(&[10.0, 20.0, 100.0]);
    let aggregation = aggregate(&cars, &prices, &Grid::default(), Some(2)).unwrap();
    round_trip(&cars, &aggregation, &prices, &Grid::default());
}

#[test]
fn a_macro_offer_keeps_the_earliest_deadline_and_a_known_price() {
    // The last known prices are high, so both start after them, in a macro offer that cannot shift.
    let mut washers = [appliance(4, 20, &[0.5]), Offer { latest_start: time(8), ..car(7..9, 1.0, 11.0) }];
    washers[1].assignment_deadline = Some(time(-4));
    let prices = hourly(&[10.0, 500.0]);
    let offer = aggregate(&washers, &prices, &Grid::default(), Some(1)).unwrap().macro_offers.remove(0);
    assert_eq!(offer.assignment_deadline, Some(time(-4)));
    assert!(prices.knows_any(offer.slots()));
}

#[test]
fn schedules_that_do_not_fit_are_refused() {
    let cars = [car(0..12, 4.0, 11.0), car(0..12, 5.0, 11.0)];
    let Aggregation { macro_offers, split, .. } =
        aggregate(&cars, &hourly(&[10.0, 20.0, 100.0]), &Grid::default(), Some(1)).unwrap();
    assert_eq!(split.disaggregate(&[]), Err(Error::ScheduleCount { given: 0, wanted: 1 }));
    let mut too_much = macro_offers[0].unmanaged();
    too_much.energy[0].0 += 1.0;
    assert!(matches!(split.disaggregate(&[too_much]), Err(Error::BadSchedule { .. })));
}

#[test]
fn no_offers_make_no_macro_offers() {
    let aggregation = aggregate(&[], &Prices::default(), &Grid::default(), None).unwrap();
    assert_eq!((aggregation.macro_offers, aggregation.split.disaggregate(&[])), (vec![], Ok(vec![])));
}
