//! Rules and sensors over whole days, as homes really use them.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{ev, washer, watch::Watch, with};
use crate::harness::{Server, at, shiftable, stamp};

fn daily(device: Value, from: &str, until: &str) -> Value {
    with(device, json!({"rules": [{"from": from, "until": until}]}))
}

async fn ruled(server: &Server, device: Value, from: &str, until: &str) -> Watch {
    let watch = Watch::of(server, device.clone()).await;
    watch.home.put("/agent/home", json!({"timezone": "UTC"})).await;
    watch.home.put("/agent/ders/it", daily(device, from, until)).await;
    watch
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_car_says_before_its_window_holds_only_if_it_was_not_driven_since() {
    let (full, plugged) = (json!({"neededKwh": 0}), json!({"neededKwh": 15, "pluggedIn": true}));
    for (reports, kwh) in [
        (vec![full.clone()], 10.0),
        (vec![with(full, json!({"pluggedIn": true})), json!({"pluggedIn": false}), json!({"pluggedIn": true})], 10.0),
        (vec![plugged], 15.0),
    ] {
        let server = Server::start("08:00");
        let mut car = ruled(&server, ev(10.0, 10.0), "12:00", "15:00").await;
        for status in reports {
            car.report(status).await;
        }
        car.until("15:00").await;
        assert_eq!(car.total_kwh(), kwh, "{:?}", car.told());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn starting_a_car_by_day_or_just_after_its_window_leaves_the_window_its_charge() {
    let server = Server::start("08:00");
    let mut car = ruled(&server, ev(10.0, 5.0), "12:00", "13:05").await;
    for time in ["08:00", "13:06"] {
        car.until(time).await;
        car.home.post("/agent/ders/it/start", "").await;
    }
    car.until("15:00").await;
    assert_eq!(car.told(), ["08:00-08:30 10 kW", "12:00-12:30 10 kW", "13:06-13:36 10 kW"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_that_is_changed_does_no_work_again_and_takes_the_longest_gap() {
    let server = Server::start("08:00");
    let mut load = Watch::of(&server, washer()).await;
    load.offer("11:30", "12:30").await;
    load.home.put("/agent/home", json!({"timezone": "UTC"})).await;
    load.home.put("/agent/ders/it", daily(washer(), "09:00", "13:00")).await;
    load.until("10:10").await;
    load.home.put("/agent/ders/it", daily(washer(), "09:00", "15:00")).await;
    load.until("16:00").await;
    assert_eq!(load.told(), ["09:00-10:00 2 kW", "11:30-12:30 2 kW"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_is_full_however_rarely_or_often_it_is_metered() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 90.0, 90.0, 90.0, 20.0]).await;
    let mut car = Watch::of(&server, ev(10.0, 20.0)).await;
    car.offer("09:00", "14:00").await;
    for (time, kwh) in [("09:00", 100.0), ("12:00", 110.0)] {
        car.until(time).await;
        car.report(json!({"meterKwh": kwh})).await;
    }
    car.until("14:00").await;
    assert_eq!(car.total_kwh(), 20.0, "{:?}", car.told());

    car.home.delete("/agent/ders/it").await;
    car.home.put("/agent/ders/it", with(ev(11.0, 1.9), json!({"minPowerKw": 11}))).await;
    car.offer("14:15", "14:45").await;
    car.until("14:15").await;
    while car.now < at("14:45") {
        let setpoint = car.home.get("/agent/ders/it").await["setpoint"].take();
        car.report(json!({"powerKw": setpoint["powerKw"]})).await;
        car.until_time(car.now + TimeDelta::seconds(6)).await;
    }
    assert!((21.85..22.3).contains(&car.total_kwh()), "{:?}", car.told());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_power_before_a_stop_is_not_taken_to_have_gone_on() {
    let mut server = Server::start("08:00");
    let mut car = Watch::of(&server, ev(10.0, 10.0)).await;
    car.offer("09:00", "12:00").await;
    for time in ["09:00", "09:06"] {
        car.until(time).await;
        car.report(json!({"powerKw": 10})).await;
    }
    car.restart(&mut server, "09:45");
    car.report(json!({"powerKw": 0})).await;
    car.until("12:00").await;
    assert_eq!(car.total_kwh(), 10.0, "{:?}", car.told());
    assert_eq!(car.home.get("/agent/flexoffers/it-1/state").await["consumedKwh"], 1.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_heater_that_is_started_in_the_middle_of_a_slot_is_on_at_once() {
    let server = Server::start("08:10");
    let boiler = json!({"kind": "waterHeater", "powerKw": 2, "minPowerKw": 2, "litres": 200, "dailyKwh": 6, "minC": 50, "maxC": 65});
    let boiler = Watch::of(&server, boiler).await;
    boiler.report(json!({"temperatureC": 62.5})).await;
    boiler.home.post("/agent/ders/it/start", "").await;
    assert_eq!(boiler.home.get("/agent/ders/it").await["setpoint"]["powerKw"], 2.0);
    // Another kind of device has no use for its offers.
    boiler.home.put("/agent/ders/it", washer()).await;
    assert_eq!(boiler.home.get("/agent/flexoffers/it-1").await["state"], "canceled");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plug_that_is_offline_runs_its_wash_when_it_is_back_or_is_not_said_to_have() {
    for (back_at, state, end) in [("09:20", "executed", "10:20"), ("10:30", "canceled", "10:00")] {
        let server = Server::start("08:00");
        let mut load = Watch::of(&server, washer()).await;
        load.report(json!({"online": false})).await;
        load.offer("09:00", "12:00").await;
        load.until(back_at).await;
        load.report(json!({"online": true})).await;
        load.until("12:00").await;
        assert_eq!(load.home.get("/agent/flexoffers/it-1").await["state"], state);
        assert_eq!(load.told(), [format!("09:00-{end} 2 kW")]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_that_is_far_behind_is_doubted_for_an_hour_and_then_trusted() {
    let mut server = Server::start("08:00");
    let mut load = ruled(&server, washer(), "09:00", "12:00").await;
    load.until("09:30").await;
    let earlier = at("09:00") - TimeDelta::days(100);
    load.restart_at(&mut server, earlier);
    load.until_time(earlier + TimeDelta::hours(4)).await;
    assert_eq!(load.told(), ["09:00-09:30 2 kW", "10:15-11:15 2 kW"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_offer_of_one_device_holds_up_the_others() {
    let server = Server::start("08:00");
    let mut load = Watch::of(&server, washer()).await;
    load.offer("10:00", "11:00").await;
    for (id, device) in [("gone", washer()), ("odd", with(ev(1.0, 1.0), json!({"minPowerKw": 1e-30})))] {
        load.home.put(&format!("/agent/ders/{id}"), device).await;
        load.home.post(&format!("/agent/ders/{id}/flexoffer/600"), "").await;
        load.home.post(&format!("/agent/ders/{id}/cancel"), "").await;
    }
    load.home.delete("/agent/ders/gone").await;
    load.home.post("/agent/flexoffers", shiftable("gone-1", "09:00", "09:00", &[1.0])).await;
    load.home
        .post(
            "/agent/flexoffers",
            with(shiftable("odd-1", "09:00", "09:00", &[0.001]), json!({"numSecondsPerInterval": 86400})),
        )
        .await;
    load.until("11:00").await;
    assert_eq!(load.told(), ["10:00-11:00 2 kW"]);
    assert_eq!(load.home.get("/agent/flexoffers/gone-1").await["state"], "executed");
    assert_eq!(load.home.get("/agent/flexoffers/odd-1").await["state"], "assigned");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wish_is_followed_or_refused() {
    let server = Server::start("08:00");
    let car = Watch::of(&server, ev(10.0, 10.0)).await;
    car.home.assert_refused("POST", "/agent/ders/it/flexoffer/600?energykwh=5", "", 400, "energykwh").await;
    car.offer("09:00", "12:00").await;
    let moved =
        car.home.post(&format!("/agent/flexoffers/it-1/{}/{}?energyKwh=25", stamp("09:00"), stamp("13:00")), "").await;
    assert_eq!(moved["totalEnergyConstraint"]["lower"], 25.0);
}
