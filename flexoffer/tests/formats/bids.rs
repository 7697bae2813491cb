//! Plain bids.

use flexoffer::{Bid, Energy, Price, Side};
use serde_json::{Value, json};

use crate::{assert_says, at, slot};

fn read(changes: Value) -> Result<Bid, String> {
    let mut bid = json!({"id": 7, "start": at("12:00"), "side": "sell", "energy": 2.5, "price": -10});
    bid.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let bid: Bid = serde_json::from_value(bid).map_err(|error| error.to_string())?;
    bid.validate().map_err(|rejection| rejection.0)?;
    Ok(bid)
}

#[test]
fn a_bid_reads_back_as_it_was_written() {
    let bid = read(json!({})).unwrap();
    let (id, location) = ("7".to_owned(), String::new());
    assert_eq!(
        bid,
        Bid { id, start: slot("12:00"), side: Side::Sell, energy: Energy(2.5), price: Price(-10.0), location }
    );
    assert_eq!(read(json!({"side": "SELL", "energy": "2.5", "price": " -10"})).as_ref(), Ok(&bid));
    assert_eq!(read(serde_json::to_value(&bid).unwrap()), Ok(bid));
}

#[test]
fn a_bad_bid_is_refused_with_its_cause() {
    for (changes, cause) in [
        (json!({"start": at("12:05")}), "not on a quarter-hour"),
        (json!({"side": "both"}), "`buy` or `sell`"),
        (json!({"energy": -1}), "energy: -1"),
        (json!({"price": 1e13}), "price"),
        (json!({"locationID": "street"}), "locationID"),
        (json!({"id": "a\nb"}), "control character"),
    ] {
        assert_says(read(changes).unwrap_err(), cause);
    }
}
