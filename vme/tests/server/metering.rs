//! Readings, their history, the forecast and the alerts.

mod alerts;
mod forecast;
mod readings;

use chrono::TimeDelta;
use flexoffer::Time;
use serde_json::{Value, json};

use crate::harness::{Caller, Server, at};

const SETTINGS: &str = "/market/settings/metering";

/// One reading for each quarter-hour from `start` on.
fn quarters(device: &str, start: Time, kwh: &[f64]) -> Vec<Value> {
    let time = |slot: i64| start + TimeDelta::minutes(15 * slot);
    let reading = |(slot, kwh)| json!({"device": device, "start": time(slot), "end": time(slot + 1), "energy": kwh});
    (0..).zip(kwh).map(reading).collect()
}

async fn send(home: &Caller, readings: Vec<Value>) {
    let receipt = home.post("/market/readings", json!(readings)).await;
    assert_eq!(receipt, json!({"accepted": readings.len(), "rejected": 0, "reasons": []}));
}

/// These fields of each item, with spaces between them.
fn fields(items: &Value, keys: &[&str]) -> Vec<String> {
    let line = |item: &Value| Vec::from_iter(keys.iter().map(|key| item[key].to_string().replace('"', ""))).join(" ");
    items.as_array().unwrap().iter().map(line).collect()
}

fn days_ago(days: i64, time: &str) -> Time {
    at(time) - TimeDelta::days(days)
}

fn period(from: Time, slots: i64) -> String {
    format!("from={}&to={}", from.format("%FT%TZ"), (from + TimeDelta::minutes(15 * slots)).format("%FT%TZ"))
}

/// Homes on a street that hangs on a feeder, and one elsewhere.
async fn neighbourhood(server: &Server) -> [Caller; 3] {
    server.set_grid(",feeder,,100,,\n,street,,,,feeder\n,=hill,,,,").await;
    [("anna", "street"), ("bo", "feeder"), ("cy", "=hill")].map(|(name, place)| server.enroll(name, "home", place))
}
