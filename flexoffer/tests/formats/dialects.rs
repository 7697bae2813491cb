//! Offers as the specification, GOFLEX and the original Arrowhead market write them.

use flexoffer::{Bounds, Energy, Offer, Parsed, Price, PriceTerm, Schedule};
use serde_json::{Value, json};

use crate::{assert_says, at, offer, slice, written};

const PROFILE: &str = "flexOfferProfileConstraints";

fn parse(mut offer: Value, changes: Value) -> Result<Offer, String> {
    offer.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    match Offer::parse(&offer.to_string()) {
        Parsed::Offer(offer) => Ok(offer),
        Parsed::Rejected { reason, .. } => Err(reason.0),
        withdrawal => panic!("{withdrawal:?}"),
    }
}

fn term(lower: f64, upper: f64) -> PriceTerm {
    PriceTerm { lower: Price(lower), upper: Price(upper) }
}

fn tariffs(start: &str, slices: &[(u32, f64)]) -> Value {
    let slice =
        |&(duration, max)| json!({"duration": duration, "tariffConstraint": {"minTariff": 0.25, "maxTariff": max}});
    json!({"flexOfferTariffConstraint": {"tariffSlices": slices.iter().map(slice).collect::<Value>(), "startTime": at(start)}})
}

/// A dryer of two slices, which starts from 12:00 to 13:00.
fn goflex() -> Value {
    let slice = |kwh: f64, max: f64| {
        let (bounds, tariff) = (json!([{"lower": kwh, "upper": kwh}]), json!({"minTariff": 0.25, "maxTariff": max}));
        json!({"energyConstraintList": bounds, "tariffConstraint": tariff, "minDuration": 1, "maxDuration": 1})
    };
    let (noon, default) = (
        at("12:00").timestamp() / 900,
        [0.6, 0.4].map(|kwh| json!({"duration": 1, "energyAmount": kwh, "tariff": 1.0})),
    );
    json!({
        "id": "6f1c2d3e-0000-4000-8000-00000000002a", "state": "Initial", "stateReason": null, "offeredById": "dryer",
        "locationId": {"userLocation": {"longitude": 8.5, "latitude": 47.4}},
        "startAfterInterval": noon, "startAfterTime": "2027-01-05T12:00:00.000+0000",
        "startBeforeInterval": noon + 4, "startBeforeTime": "2027-01-05T14:00:00.000+0100",
        "assignment": "obligatory", "numSecondsPerInterval": 900, "flexOfferSchedule": null, "correct": true,
        PROFILE: [slice(0.6, 0.5), slice(0.4, 0.75)],
        "flexOfferTariffConstraint": tariffs("13:00", &[(1, 0.5), (1, 0.75)])["flexOfferTariffConstraint"],
        "defaultSchedule": {"scheduleId": 0, "updateId": 0, "scheduleSlices": default, "startTime": "2027-01-05T12:00:00.000+0000"},
    })
}

/// A heater with slices of a quarter-hour and an hour.
fn arrowhead() -> Value {
    let slice = |seconds: u32, lower: f64, upper: f64| {
        json!({
            "durationSeconds": seconds, "costPerEnergyUnitLimit": 0.5,
            "energyConstraint": {"lower": lower, "upper": upper},
            "tariffConstraint": {"lower": lower / 2.0, "upper": upper / 2.0},
        })
    };
    json!({
        "id": 3, "state": "Initial", "offeredById": "", "creationTime": "2027-01-05T09:00:00+01:00",
        "acceptanceBeforeTime": "1970-01-01T01:00:00+01:00", "assignmentBeforeTime": "1970-01-01T01:00:00+01:00",
        "assignmentBeforeDurationSeconds": 0, "durationSeconds": 4500, "numSecondsPerInterval": 900,
        "startAfterTime": "2027-01-05T13:00:00+01:00", "startBeforeTime": "2027-01-05T14:00:00+01:00",
        "endAfterTime": "2027-01-05T14:15:00+01:00", "endBeforeTime": "2027-01-05T15:15:00+01:00",
        "slices": [slice(900, 0.0, 1.0), slice(3600, 2.0, 4.0)],
        "totalEnergyConstraint": {"lower": 3.0, "upper": 4.5}, "flexOfferSchedule": null, "defaultSchedule": null,
    })
}

#[test]
fn goflex_keeps_its_window_default_and_tariffs() {
    let offer = parse(goflex(), json!({})).unwrap();
    assert_eq!((offer.earliest_start, offer.latest_start, offer.location.as_str()), (at("12:00"), at("13:00"), ""));
    assert_eq!(offer.slices[1].energy, Bounds::exactly(Energy(0.4)));
    assert_eq!(offer.default_schedule, Some(Schedule { start: at("12:00"), energy: vec![Energy(0.6), Energy(0.4)] }));
    assert_eq!(offer.price_terms, [term(250.0, 500.0), term(250.0, 750.0)]);
    assert_says(parse(goflex(), json!({"locationId": {"feeder": "north"}})).unwrap_err(), "locationId");
    assert_says(parse(goflex(), tariffs("12:00", &[(8, 0.5)])).unwrap_err(), "differs from the price terms of slice 1");
}

#[test]
fn a_price_series_counts_where_each_slice_meets_one_term() {
    let terms = |latest: &str, series: Value| {
        let plain = json!({PROFILE: vec![slice(0.0, 1.0); 2], "startBeforeTime": at(latest)});
        let mut changes = plain.as_object().unwrap().clone();
        changes.extend(series.as_object().unwrap().clone());
        parse(goflex(), changes.into()).map(|offer| offer.price_terms)
    };
    let (cheap, dear) = (term(250.0, 500.0), term(250.0, 750.0));
    assert_eq!(terms("12:00", tariffs("11:45", &[(2, 0.5), (1, 0.75)])).unwrap(), [cheap, dear]);
    assert_eq!(terms("12:00", tariffs("12:15", &[(1, 0.75)])).unwrap(), [PriceTerm::default(), dear]);
    assert_eq!(terms("13:00", tariffs("12:00", &[(2, 0.5), (4, 0.5)])).unwrap(), [cheap, cheap]);
    assert_eq!(terms("13:00", tariffs("13:30", &[(1, 0.5)])).unwrap(), []);
    for changing in
        [tariffs("12:00", &[(2, 0.5), (4, 0.75)]), tariffs("12:00", &[(5, 0.5)]), tariffs("12:15", &[(9, 0.5)])]
    {
        assert_says(terms("13:00", changing).unwrap_err(), "changes within the time in which slice");
    }
    let bare =
        json!({"flexOfferTariffConstraint": [{"duration": 2, "priceConstraint": {"minprice": 0.25, "maxprice": 0.5}}]});
    assert_eq!(terms("13:00", bare).unwrap(), [cheap, cheap]);
}

#[test]
fn arrowhead_means_the_same_as_the_specifications_form() {
    let mut long = slice(2.0, 4.0);
    long["minDuration"] = json!(4);
    let same = json!({"id": 3, PROFILE: [slice(0.0, 1.0), long], "totalEnergyConstraint": {"lower": 3, "upper": 4.5}});
    assert_eq!(parse(arrowhead(), json!({})).unwrap(), offer(same));
    let with_notice = parse(arrowhead(), json!({"assignmentBeforeDurationSeconds": 1800})).unwrap();
    assert_eq!(with_notice.assignment_deadline, Some(at("11:30")));
}

#[test]
fn arrowheads_cost_is_for_leaving_the_default_either_way() {
    let default = json!({"defaultSchedule": {"startTime": "2027-01-05T13:15:00+01:00", "energyAmounts": [1.0, 2.5]}});
    let offer = parse(arrowhead(), default.clone()).unwrap();
    assert_eq!(offer.default_schedule, Some(Schedule { start: at("12:15"), energy: vec![Energy(1.0), Energy(2.5)] }));
    assert_eq!(offer.price_terms, [term(-500.0, 500.0); 2]);

    let mut own_tariff = arrowhead();
    own_tariff["slices"][1]["tariffConstraint"]["upper"] = json!(80);
    assert_says(parse(own_tariff, default).unwrap_err(), "slices[1]: tariffConstraint with lower and upper");
}

#[test]
fn arrowheads_faults_are_named_in_its_own_words() {
    let with_slice =
        |slice: Value| parse(arrowhead(), json!({"slices": [slice], "totalEnergyConstraint": null})).unwrap_err();
    let bounds = json!({"lower": 0, "upper": 5});
    assert_says(
        with_slice(json!({"durationSeconds": 1000, "energyConstraint": bounds})),
        "slices[0].durationSeconds is 1000",
    );
    assert_says(with_slice(json!({"energyConstraint": {"lower": 0}})), "slices[0].energyConstraint must bound");
    let short = json!({"defaultSchedule": {"startTime": at("12:00"), "energyAmounts": [1.0]}});
    assert_says(parse(arrowhead(), short).unwrap_err(), "defaultSchedule.energyAmounts has 1 slices");
    assert_says(parse(arrowhead(), json!({PROFILE: [slice(0.0, 1.0)]})).unwrap_err(), "give either");
}

#[test]
fn keys_may_have_any_letter_case_and_underscores() {
    for offer in [goflex(), arrowhead(), written(json!({"locationID": "7", "efficiency": {"charge": 0.9}}))] {
        let (text, expected) = (offer.to_string(), Offer::parse(&offer.to_string()));
        assert!(matches!(expected, Parsed::Offer(_)));
        let with_underscores =
            |key: &str| key.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c])).collect();
        for spell in [str::to_uppercase, str::to_lowercase, with_underscores] {
            let parts: Vec<_> = text.split('"').collect();
            let is_key = |at: usize| parts.get(at + 1).is_some_and(|next| next.starts_with(':'));
            let respelled: Vec<_> =
                (0..parts.len()).map(|at| if is_key(at) { spell(parts[at]) } else { parts[at].into() }).collect();
            assert_eq!(Offer::parse(&respelled.join("\"")), expected, "{respelled:?}");
        }
    }
}
