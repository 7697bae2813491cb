//! Faults that the users of similar systems have met.

use chrono::TimeDelta;
use flexoffer::Time;
use serde_json::{Value, json};

use super::{ev, washer, watch::Watch, with};
use crate::harness::{Server, at, hourly, stamp};

fn steady(minutes: u32, kw: f64) -> Value {
    json!({"kind": "appliance", "programs": [{"name": "steady", "minutes": minutes, "powerKw": kw}]})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_that_must_leave_in_45_minutes_charges_from_this_moment() {
    let server = Server::start("08:07");
    server.set_hourly_prices("08:00", &[500.0]).await;
    let mut car = Watch::of(&server, ev(11.0, 26.0)).await;
    let offer = car.home.post("/agent/ders/it/flexoffer/45", "").await;
    assert!((offer["totalEnergyConstraint"]["lower"].as_f64().unwrap() - 8.25).abs() < 1e-9, "{offer}");
    assert_eq!(offer["stateReason"], "the window is too short: 17.75 kWh will be missing");
    car.until("09:30").await;
    assert_eq!((car.told(), car.total_kwh()), (vec!["08:07-08:52 11 kW".into()], 8.25));
    assert!(car.reason().await.contains("17.75 kWh"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_battery_below_its_minimum_is_planned_and_lifted_above_it() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[300.0, 10.0, 200.0]).await;
    let battery =
        json!({"kind": "battery", "powerKw": 5, "capacityKwh": 10, "minKwh": 1.5, "storedKwh": 1.4, "efficiency": 1});
    let mut battery = Watch::of(&server, battery).await;
    battery.offer("09:00", "12:00").await;
    battery.until("12:00").await;
    let stored = |quarters: i64| 1.4 + battery.kwh(at("09:00")..at("09:00") + TimeDelta::minutes(15 * quarters));
    assert!((1..=12).all(|quarters| stored(quarters) >= 1.4995), "{:?}", battery.told());
    assert_eq!(hourly(&battery.home.get("/agent/flexoffers/it-1").await), [0.1, 5.0, -5.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_charger_is_on_in_each_lone_cheap_slot_and_only_then() {
    let server = Server::start("08:00");
    let prices = [100.0, 10.0, 100.0, 100.0, 20.0, 100.0];
    let rows = (0..).zip(prices).map(|(k, price)| format!("{:?},{price}\n", at("09:00") + TimeDelta::minutes(15 * k)));
    server.operator().put("/market/prices", format!("start,price\n{}", rows.collect::<String>())).await;
    let mut car = Watch::of(&server, ev(8.0, 4.0)).await;
    car.offer("09:00", "10:30").await;
    car.until("11:00").await;
    assert_eq!(car.told(), ["09:15-09:30 8 kW", "10:00-10:15 8 kW"]);
    assert_eq!(car.cost("09:00", 15, &prices), 0.06);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_between_two_cheap_hours_loses_neither() {
    let (mut server, prices) = (Server::start("08:00"), [10.0, 100.0, 20.0, 100.0]);
    server.set_hourly_prices("09:00", &prices).await;
    let mut car = Watch::of(&server, ev(10.0, 20.0)).await;
    car.offer("09:00", "13:00").await;
    car.until("10:30").await;
    car.restart(&mut server, "10:30");
    car.until("14:00").await;
    assert_eq!(car.told(), ["09:00-10:00 10 kW", "11:00-12:00 10 kW"]);
    assert_eq!((car.total_kwh(), car.cost("09:00", 60, &prices)), (20.0, 0.3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_every_quarter_hour_does_not_forget_what_has_run() {
    let (server, prices) = (Server::start("08:00"), [90.0, 10.0, 10.0, 10.0, 10.0, 80.0]);
    server.set_hourly_prices("09:00", &prices).await;
    let mut load = Watch::of(&server, steady(240, 1.0)).await;
    load.offer("09:00", "15:00").await;
    while load.now < at("15:30") {
        server.operator().post("/aggregator/schedule", "").await;
        load.until_time(load.now + TimeDelta::minutes(15)).await;
    }
    assert_eq!((load.told(), load.cost("09:00", 60, &prices)), (vec!["10:00-14:00 1 kW".into()], 0.04));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_at_midnight_breaks_no_run() {
    for device in [steady(420, 2.0), ev(2.0, 14.0)] {
        let server = Server::start("21:00");
        server.set_hourly_prices("22:00", &[50.0, 90.0, 10.0, 70.0, 20.0, 60.0, 30.0, 80.0]).await;
        let mut load = Watch::of(&server, device).await;
        load.home.post(&format!("/agent/flexoffers/it/{}/2030-03-06T05:30:00Z", stamp("22:30")), "").await;
        let midnight = at("00:00") + TimeDelta::days(1);
        load.until_time(midnight).await;
        server.operator().post("/aggregator/schedule", "").await;
        load.until_time(midnight + TimeDelta::hours(7)).await;
        assert_eq!(load.told(), ["22:30-05:30 2 kW"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daily_load_keeps_its_hour_when_the_clocks_change() {
    let server = Server::start_with(&["--simulated-time", "2022-10-29T10:00:00Z"]);
    let mut load = Watch::of(&server, steady(60, 1.0)).await;
    let daily = with(steady(60, 1.0), json!({"rules": [{"from": "23:00", "until": "24:00"}]}));
    load.home.assert_refused("PUT", "/agent/ders/it", &daily, 409, "time zone").await;
    load.home.assert_refused("PUT", "/agent/home", json!({"timezone": "Paris"}), 400, "Paris").await;
    load.home.put("/agent/home", json!({"timezone": "Europe/Paris"})).await;
    load.home.put("/agent/ders/it", daily).await;
    load.until_time("2022-10-31T12:00:00Z".parse().unwrap()).await;
    let starts: Vec<_> = load.runs.iter().map(|(run, _)| run.start).collect();
    assert_eq!(starts, ["2022-10-29T21:00:00Z", "2022-10-30T22:00:00Z"].map(|time| time.parse::<Time>().unwrap()));
    assert_eq!(load.total_kwh(), 2.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_program_of_50_minutes_ends_by_its_deadline() {
    for (from, until, run) in
        [("09:00", "12:00", "11:00-11:50"), ("09:00", "11:40", "10:45-11:35"), ("09:05", "09:57", "09:05-09:55")]
    {
        let server = Server::start("08:00");
        server.set_hourly_prices("09:00", &[90.0, 50.0, 10.0]).await;
        let mut washer = Watch::of(&server, steady(50, 1.2)).await;
        washer.offer(from, until).await;
        washer.until("09:05").await;
        washer.until("12:30").await;
        assert_eq!((washer.told(), washer.total_kwh()), (vec![format!("{run} 1.2 kW")], 1.0));
        assert_eq!(washer.home.get("/aggregator/flexoffers/it-1").await["state"], "executed");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_that_jumps_runs_nothing_twice() {
    let mut server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
    let mut load = Watch::of(&server, washer()).await;
    load.home.put("/agent/home", json!({"timezone": "UTC"})).await;
    load.home.put("/agent/ders/it", with(washer(), json!({"rules": [{"from": "09:00", "until": "12:00"}]}))).await;
    // Back in the middle of the wash, and again after it.
    for (until, back_to) in [("10:30", "08:00"), ("13:00", "09:30")] {
        load.until(until).await;
        load.restart(&mut server, back_to);
    }
    load.until("14:00").await;
    assert_eq!(load.told(), ["10:00-11:00 2 kW"]);
    assert_eq!(load.home.get("/agent/flexoffers").await["flexOffer"].as_array().unwrap().len(), 1);
}
