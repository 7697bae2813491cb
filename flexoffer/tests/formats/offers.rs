use flexoffer::{Bounds, DependencyRow, Energy, Offer, Parsed, Price, PriceTerm};
use serde_json::{Value, json};

use crate::{assert_says, at, offer, slice, written};

const PROFILE: &str = "flexOfferProfileConstraints";
const ROWS: &str = "DependencyEnergyConstraintList";

fn between(lower: f64, upper: f64) -> Bounds {
    Bounds::new(Energy(lower), Energy(upper))
}

#[track_caller]
fn reason(changes: Value) -> String {
    match Offer::parse(&written(changes).to_string()) {
        Parsed::Rejected { id, reason } if id == "7" => reason.to_string(),
        other => panic!("{other:?}"),
    }
}

fn default_schedule(amounts: &[f64]) -> Value {
    let slices: Vec<_> = amounts.iter().map(|amount| json!({"energyAmount": amount})).collect();
    json!({"startTime": at("12:15"), "scheduleSlices": slices})
}

#[test]
fn other_spellings_mean_the_same() {
    let intervals = at("12:00").timestamp() / 900;
    for changes in [
        json!({"id": 7, "state": "Offered", "creationTime": "whenever", "note": {"any": ["thing"]}}),
        json!({"startAfterTime": "2027-01-05T13:00:00.000+0100", "startBeforeTime": "2027-01-05 13:00Z"}),
        json!({"startAfterTime": null, "creationTime": at("12:00")}),
        json!({"startAfterTime": null, "startAfterInterval": intervals.to_string()}),
        json!({"startBeforeTime": null, "startBeforeInterval": intervals + 4}),
        json!({"startBeforeTime": at("20:00"), "endBeforeTime": at("13:45")}),
        json!({"startAfterTime": at("08:00"), "endAfterTime": at("12:45")}),
        json!({"unit": "Wh", "multiplier": "k", "numSecondsPerInterval": "900", "flexOfferProfilType": "activeEnergy"}),
        json!({"totalCostConstraint": null, "powerFactorConstraint": {"lower": 0.9, "upper": 1}}),
        json!({PROFILE: vec![json!({"EnergyConstraintsList": {"lower": "0", "upper": "2.75"}, "minDuration": 1.0}); 3]}),
        json!({PROFILE: vec![json!({ROWS: [[0, 2, 5.5], [0, -1, 0], [0, 0, 1]]}); 3]}),
        json!({"defaultSchedule": default_schedule(&[1.0])}),
    ] {
        assert_eq!(offer(changes.clone()), offer(json!({})), "{changes}");
    }
}

#[test]
fn totals_follow_the_sign_and_unit_of_the_slices() {
    let producing = offer(json!({
        "multiplier": "1",
        PROFILE: vec![json!({"energyConstraintList": [{"lowerBound": -500, "upperBound": 2000}]}); 2],
        "totalEnergyConstraint": [{"lower": [1000], "upper": [3500]}],
        "subTotalEnergyConstraint": {"upper": 3000},
    }));
    assert_eq!(producing.slices[0].energy, between(-2.0, 0.5));
    assert_eq!(producing.slices[0].total, between(-3.0, f64::INFINITY));
    assert_eq!(producing.slices[1].total, between(-3.0, -1.0));
}

#[test]
fn a_total_may_stand_among_the_slices() {
    let offer = offer(json!({PROFILE: [slice(0.0, 5.0), {"totalEnergyConstraint": {"lower": 1, "upper": 2}}]}));
    assert_eq!(offer.slices.iter().map(|slice| slice.total).collect::<Vec<_>>(), [between(1.0, 2.0)]);
}

#[test]
fn plain_rows_become_bounds_and_general_rows_bound_their_slice() {
    let offer = offer(json!({PROFILE: [
        {ROWS: [[0, 1, 4], [0, -1, 0], [2, 2, 6]]},
        {ROWS: [[-1, 0, -1], [0.5, 1, 4], [0, -1, 0]]},
    ]}));
    assert_eq!((offer.slices[0].energy, offer.slices[0].total), (between(0.0, 4.0), between(1.0, 3.0)));
    assert_eq!(offer.rows, [DependencyRow { slice: 1, before: 0.5, during: 1.0, limit: Energy(4.0) }]);
    assert!((offer.slices[1].energy.upper.0 - 3.5).abs() < 1e-12);
}

#[test]
fn price_terms_count_only_with_a_default_schedule() {
    let mut priced = slice(0.0, 1.0);
    priced["tariffConstraint"] = json!({"minTariff": 0.03, "maxTariff": 0.15});
    let profile = json!([slice(0.0, 1.0), priced]);
    assert_eq!(offer(json!({PROFILE: profile})).price_terms, []);
    let with_default = offer(json!({PROFILE: profile, "defaultSchedule": default_schedule(&[1.0, 0.0])}));
    assert_eq!(with_default.price_terms, [PriceTerm::default(), PriceTerm { lower: Price(30.0), upper: Price(150.0) }]);
    assert_eq!(Some(with_default.unmanaged()), with_default.default_schedule);
    let short = json!({PROFILE: profile, "defaultSchedule": default_schedule(&[1.0])});
    assert_eq!(reason(short), "defaultSchedule.scheduleSlices has 1 slices, but the offer has 2");
}

#[test]
fn the_deadline_is_the_earlier_of_the_time_and_the_notice() {
    let deadline =
        |time| offer(json!({"assignmentBeforeTime": at(time), "assignmentBeforeStart": 300})).assignment_deadline;
    assert_eq!((deadline("11:00"), deadline("12:30")), (Some(at("11:00")), Some(at("11:55"))));
}

#[test]
fn an_impossible_offer_names_its_figures() {
    let total = |lower: f64, upper: f64| json!({"totalEnergyConstraint": {"lower": lower, "upper": upper}});
    assert_eq!(reason(total(26.0, 26.0)), "totalEnergyConstraint needs 26 kWh, but the slices allow 8.25 kWh");
    assert_eq!(reason(total(-2.0, -1.0)), "totalEnergyConstraint allows -1 kWh, but the slices need 0 kWh");
    assert_eq!(reason(total(3.0, 2.0)), "totalEnergyConstraint: the lower bound, 3 kWh, is above the upper, 2 kWh");
    assert_says(reason(total(8.250002, 9.0)), "needs 8.250002 kWh");
    offer(total(8.2500009, 9.0));

    let mut lossy = total(8.0, 9.0);
    lossy["efficiency"] = json!({"charge": 0.8, "discharge": 0.8});
    assert_says(reason(lossy), "the slices allow 6.6 kWh");
    let mut producing = total(3.0, 4.0);
    producing[PROFILE] = json!([{"energyConstraintList": [{"lowerBound": 0, "upperBound": 2}]}]);
    assert_says(reason(producing), "needs 3 kWh, but the slices allow 2 kWh");
}

#[test]
fn a_bad_field_is_named() {
    for (changes, part) in [
        (json!({"startBeforeTime": null}), "startBeforeTime is missing"),
        (json!({"startAfterTime": null}), "startAfterTime is missing"),
        (json!({"startAfterTime": 5}), "startAfterTime: invalid type"),
        (json!({"startAfterTime": "2027-01-05T12:00:00"}), "startAfterTime: \"2027-01-05T12:00:00\" has no time zone"),
        (json!({"startAfterTime": at("14:00")}), "startBeforeTime 2027-01-05T13:00:00Z is before"),
        (json!({"startBeforeTime": "2028-01-01T00:00:00Z"}), "startBeforeTime is more than 100 days"),
        (json!({"startBeforeTime": "9999-01-01T00:00:00Z"}), "years 1970 to 2199"),
        (json!({"startBeforeTime": null, "startBeforeInterval": 1e15}), "startBeforeInterval"),
        (json!({"endBeforeTime": at("12:30")}), "endBeforeTime is before the earliest end"),
        (json!({"endAfterTime": at("14:00")}), "endAfterTime is after the latest end"),
        (json!({"numSecondsPerInterval": 400}), "numSecondsPerInterval is 400"),
        (json!({"numSecondsPerInterval": 0}), "numSecondsPerInterval is 0"),
        (json!({"locationID": "x".repeat(257)}), "locationID is longer"),
        (json!({"efficiency": {"charge": 95}}), "efficiency.charge is 95"),
        (json!({"efficiency": {"roundTrip": 0.9}}), "unknown field `roundTrip`"),
        (json!({"subTotalEnergyConstraint": {"lower": 3}}), "subTotalEnergyConstraint, after slice 0, needs 3 kWh"),
        (json!({"totalEnergyConstraint": {"lower": 1, "uper": 2}}), "totalEnergyConstraint: unknown field `uper`"),
        (json!({"totalEnergyConstraints": {"lower": 1}}), "\"totalEnergyConstraints\" is a constraint"),
        (json!({"totalCostConstraint": {"lower": 0, "upper": 1}}), "totalCostConstraint"),
        (json!({"UncertainThreshold": 0.95}), "UncertainThreshold"),
        (json!({"powerFactorConstraint": {"lower": 0.8, "upper": 0.9}}), "powerFactorConstraint"),
        (json!({"flexOfferProfilType": "reactiveEnergy"}), "flexOfferProfilType"),
        (json!({"unit": "VAh"}), "unit is \"VAh\""),
        (json!({"multiplier": "m"}), "multiplier is \"m\""),
        (json!({"defaultSchedule": default_schedule(&[0.0; 3]), "flexOfferPriceConstraints": [1]}), "PriceConstraints"),
        (json!({PROFILE: "flat"}), "flexOfferProfileConstraints: invalid type"),
        (json!({PROFILE: vec![slice(0.0, 1.0); 10_001]}), "10000 slices"),
        (json!({PROFILE: vec![slice(0.0, 1.0); 5000], "startBeforeTime": "2027-02-05T00:00:00Z"}), "product may be"),
    ] {
        assert_says(reason(changes), part);
    }
}

#[test]
fn a_bad_slice_is_named_with_its_index() {
    let bounds = json!({"lower": 0, "upper": 1});
    for (second, part) in [
        (json!({"energyConstraintList": [{"lower": true}]}), ".energyConstraintList[0].lower: invalid type"),
        (json!({"energyConstraintList": [{"lower": "NaN"}]}), ".energyConstraintList[0].lower: \"NaN\" is not"),
        (json!({"energyConstraintList": [{"lower": 0}]}), ".energyConstraintList must bound"),
        (json!({"energyConstraintList": [bounds, bounds]}), ".energyConstraintList: several entries"),
        (json!({"energyConstraintList": [{"lowerBound": 0, "upperBound": 1}]}), ": lowerBound and upperBound count"),
        (json!({"energyConstraintList": [bounds], "minDuration": 1, "maxDuration": 2}), ": minDuration 1 differs"),
        (json!({"energyConstraintList": [bounds], "minDuration": 0}), ".minDuration must be"),
        (json!({"energyConstraintList": [bounds], "minDuration": 1.5}), ".minDuration: 1.5 is not a whole"),
        (json!({"energyConstraintList": [bounds], "rampConstraint": 1}), ": \"rampConstraint\" is a constraint"),
        (json!({"energyConstraintList": [bounds], ROWS: [[1, 2, -1]]}), ".DependencyEnergyConstraintList allows no"),
        (json!({"energyConstraintList": [bounds], ROWS: [[-1, -1, -3]]}), ".DependencyEnergyConstraintList needs 3"),
        (json!({ROWS: [[0, 1, 2, 3]]}), ".DependencyEnergyConstraintList[0]: a row must have three"),
        (json!({}), ": a slice needs"),
        (slice(2.0, 1.0), ": the lower bound, 2 kWh, is above the upper, 1 kWh"),
        (slice(0.0, 1e300), ".energyConstraintList must bound"),
    ] {
        assert_says(reason(json!({PROFILE: [slice(0.0, 1.0), second]})), &format!("{PROFILE}[1]{part}"));
    }
}

#[test]
fn an_empty_profile_withdraws_but_a_missing_one_does_not() {
    for profile in [json!([]), json!(null)] {
        assert_eq!(
            Offer::parse(&json!({"id": 7, PROFILE: profile}).to_string()),
            Parsed::Withdrawal { id: "7".into() }
        );
        assert!(matches!(Offer::parse(&json!({PROFILE: profile}).to_string()), Parsed::Rejected { .. }));
    }
    assert!(matches!(Offer::parse(r#"{"id": 7}"#), Parsed::Rejected { .. }));
}

#[test]
fn deserializing_validates() {
    assert_eq!(serde_json::from_value::<Offer>(written(json!({}))).unwrap(), offer(json!({})));
    let impossible = written(json!({"totalEnergyConstraint": {"lower": 26}}));
    assert_says(serde_json::from_value::<Offer>(impossible).unwrap_err(), "needs 26 kWh");
}
