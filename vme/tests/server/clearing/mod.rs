//! Bids, local prices, and clearing several traders together.

mod bids;
mod curtailments;
mod joint;
mod prices;
mod records;

use serde_json::{Value, json};

use crate::harness::{Caller, Server, stamp};

const BIDS: &str = "/market/bids";
const SETTINGS: &str = "/market/settings/clearing";

/// A negative amount sells.
fn bid(id: &str, start: &str, kwh: f64, price: f64) -> Value {
    let side = if kwh < 0.0 { "sell" } else { "buy" };
    json!({"id": id, "start": stamp(start), "side": side, "energy": kwh.abs(), "price": price})
}

fn at_location(location: &str, mut bid: Value) -> Value {
    bid["location"] = location.into();
    bid
}

/// To six decimals.
fn number(value: &Value) -> f64 {
    (value.as_f64().unwrap_or_else(|| panic!("{value} is no number")) * 1e6).round() / 1e6
}

fn column(list: &Value, field: &str) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|item| number(&item[field])).collect()
}

/// In the answer of a clearing, or in the published prices.
fn price_in(answer: &Value, location: &str, start: &str) -> f64 {
    let is_it = |row: &&Value| row["location"] == location && row["start"] == stamp(start);
    number(&answer["prices"].as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("{answer}"))["price"])
}

async fn clear(server: &Server) -> Value {
    server.operator().post("/market/clear", "").await
}

async fn published(server: &Server, location: &str, start: &str) -> f64 {
    price_in(&server.operator().get(&format!("/market/prices/local?from={}", stamp("00:00"))).await, location, start)
}

/// What a bid has been given, and at which price.
async fn result(trader: &Caller, id: &str) -> (f64, f64) {
    let bid = trader.get(&format!("{BIDS}/{id}")).await;
    (number(&bid["accepted"]), number(&bid["localPrice"]))
}

async fn causes(server: &Server) -> Vec<String> {
    let all = server.operator().get("/market/clearings").await;
    all["clearings"].as_array().unwrap().iter().map(|one| one["cause"].as_str().unwrap().to_owned()).collect()
}
