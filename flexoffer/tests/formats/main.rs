//! The crate as its callers use it: text in, values out.

mod bids;
mod dialects;
mod grid;
mod misreads;
mod offer_files;
mod offers;
mod prices;
mod properties;
mod publishers;
mod schedules;
mod targets;
mod times;

use flexoffer::{Offer, Parsed, Slot, Time};
use serde_json::{Value, json};

/// A time on the day that all tests use.
fn at(clock: &str) -> Time {
    format!("2027-01-05T{clock}:00Z").parse().unwrap()
}

fn slot(clock: &str) -> Slot {
    Slot::containing(at(clock))
}

fn slice(lower: f64, upper: f64) -> Value {
    json!({"energyConstraintList": [{"lower": lower, "upper": upper}]})
}

/// Three slices of up to 2.75 kWh that start from 12:00 to 13:00, with these fields added or replaced.
fn written(changes: Value) -> Value {
    let mut offer = json!({
        "id": "7",
        "startAfterTime": at("12:00"),
        "startBeforeTime": at("13:00"),
        "flexOfferProfileConstraints": vec![slice(0.0, 2.75); 3],
    });
    offer.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    offer
}

/// The offer of [`written`]. Every offer that a test reads must also survive being written.
#[track_caller]
fn offer(changes: Value) -> Offer {
    let parsed = Offer::parse(&written(changes).to_string());
    let Parsed::Offer(offer) = &parsed else { panic!("{parsed:?}") };
    assert_eq!(Offer::parse(&serde_json::to_string(offer).unwrap()), parsed);
    offer.clone()
}

#[track_caller]
fn assert_says(error: impl std::fmt::Display, part: &str) {
    assert!(error.to_string().contains(part), "`{error}` lacks `{part}`");
}
