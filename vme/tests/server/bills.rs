//! Settlement and statements.

mod callers;
mod corrections;
mod offers;
mod positions;
mod worked_day;

use chrono::TimeDelta;
use flexoffer::{Slot, Time};
use serde_json::{Value, json};

use crate::harness::{Caller, Server, at};

const DAY: &str = "2030-03-05";

fn tomorrow(time: &str) -> Time {
    at(time) + TimeDelta::days(1)
}

async fn advance_to(server: &Server, time: Time) {
    server.operator().put("/clock/time", json!({"now": time})).await;
}

/// Sends the kWh of successive slots.
async fn meter(home: &Caller, device: &str, from: Time, kwh: &[f64]) {
    let reading = |(index, kwh)| {
        let start = from + Slot::LENGTH * index;
        json!({"device": device, "start": start, "end": start + Slot::LENGTH, "energy": kwh})
    };
    home.post("/market/readings", Value::from_iter((0..).zip(kwh).map(reading))).await;
}

/// The caller's own, for a period such as `day=2030-03-05`.
async fn statement_for(caller: &Caller, period: &str) -> Value {
    let page = caller.get(&format!("/market/statements?{period}")).await;
    let [statement] = &page["statements"].as_array().unwrap()[..] else { panic!("one is due: {page}") };
    statement.clone()
}

async fn statement(caller: &Caller) -> Value {
    statement_for(caller, &format!("day={DAY}")).await
}

/// Some amounts of a statement, in cents.
fn cents<const COUNT: usize>(statement: &Value, names: [&str; COUNT]) -> [f64; COUNT] {
    names.map(|name| statement[name].as_i64().unwrap_or_else(|| panic!("no {name}: {statement}")) as f64 / 1e4)
}

/// Also checks that each sums to zero, and that the balances are their sums.
async fn entries(server: &Server) -> Vec<Value> {
    let entries = server.operator().get("/market/ledger").await["entries"].as_array().unwrap().clone();
    let mut sums = std::collections::BTreeMap::<&str, i64>::new();
    for postings in entries.iter().map(|entry| entry["postings"].as_array().unwrap()) {
        let amount = |posting: &Value| posting["amount"].as_i64().unwrap();
        assert_eq!(postings.iter().map(amount).sum::<i64>(), 0, "{postings:?}");
        postings.iter().for_each(|one| *sums.entry(one["account"].as_str().unwrap()).or_default() += amount(one));
    }
    assert_eq!(server.operator().get("/market/balances").await["balances"], json!(sums));
    entries
}

/// One kWh that was put off from one slot to another.
fn nomination(owner: &str, offer: &str, unmanaged: Time, scheduled: Time) -> Value {
    json!({
        "owner": owner, "offer": offer, "device": offer, "since": unmanaged, "asOf": unmanaged,
        "window": {"start": unmanaged, "end": scheduled + Slot::LENGTH},
        "unmanaged": {"start": unmanaged, "energy": [1]}, "scheduled": {"start": scheduled, "energy": [1]},
    })
}
