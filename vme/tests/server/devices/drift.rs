//! Devices that do not do what was planned, and owners who change their minds.

use chrono::TimeDelta;
use serde_json::json;

use super::{ev, heat_pump, washer, watch::Watch, with};
use crate::harness::{Server, at, hourly, stamp};

/// A car of 10 kW that needs 20 kWh from 09:00 to 14:00, when the first and the third hour are the cheapest.
async fn charging(server: &Server) -> Watch {
    server.set_hourly_prices("09:00", &[10.0, 100.0, 20.0, 90.0, 30.0]).await;
    let car = Watch::of(server, ev(10.0, 20.0)).await;
    car.offer("09:00", "14:00").await;
    car
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_that_charges_slowly_makes_up_for_it_in_the_next_cheapest_hour() {
    let server = Server::start("08:00");
    let mut car = charging(&server).await;
    car.until("10:00").await;
    let reading = json!([{"start": at("09:00"), "end": at("10:00"), "energy": 7.5}]);
    for _repeat in 0..2 {
        car.home.post("/agent/ders/it/readings", &reading).await;
    }
    car.until("14:30").await;
    let kwh =
        ["09:00", "10:00", "11:00", "12:00", "13:00"].map(|hour| car.kwh(at(hour)..at(hour) + TimeDelta::hours(1)));
    assert_eq!(kwh, [10.0, 0.0, 10.0, 0.0, 2.5]);
    let progress = server.operator().get("/aggregator/flexoffers/it-1/state").await;
    assert_eq!((&progress["state"], &progress["consumedKwh"]), (&json!("executed"), &json!(7.5)));
    assert!((progress["scheduledKwh"].as_f64().unwrap() - 22.5).abs() < 1e-6, "{progress}");
    assert_eq!(car.home.get("/aggregator/flexoffers/it-1/elapsed").await.as_array().unwrap().len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_that_leaves_frees_its_room_and_goes_on_when_it_is_back() {
    let server = Server::start("08:00");
    let mut car = charging(&server).await;
    car.until("09:36").await;
    assert_eq!(car.report(json!({"pluggedIn": false})).await["powerKw"], 0.0);
    car.until("11:20").await;
    assert!(car.reason().await.contains("not plugged in: 14.00 kWh are missing"), "{}", car.reason().await);
    assert!(hourly(&car.home.get("/aggregator/flexoffers/it-1").await).iter().all(|kwh| *kwh == 0.0));
    car.report(json!({"pluggedIn": true, "neededKwh": 15})).await;
    car.until("14:30").await;
    assert_eq!(car.told(), ["09:00-09:36 10 kW", "11:30-12:00 10 kW", "13:00-14:00 10 kW"]);
    assert_eq!(car.reason().await, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_that_must_leave_earlier_is_ready_by_then() {
    let server = Server::start("08:00");
    let mut car = charging(&server).await;
    car.until("09:40").await;
    car.home.post(&format!("/agent/flexoffers/it-1/{}/{}", stamp("09:00"), stamp("11:30")), "").await;
    car.until("14:30").await;
    assert_eq!((car.kwh(at("09:00")..at("11:30")), car.total_kwh()), (20.0, 20.0));
    assert_eq!(car.kwh(at("11:00")..at("11:30")), 5.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_makes_up_for_the_time_in_which_nobody_told_it_to_charge() {
    let mut server = Server::start("08:00");
    let mut car = charging(&server).await;
    car.until("10:30").await;
    car.restart(&mut server, "11:30");
    car.until("14:30").await;
    assert_eq!((car.total_kwh(), car.kwh(at("13:00")..at("14:00"))), (20.0, 5.0), "{:?}", car.told());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_that_waits_for_cheap_hours_can_be_started_now() {
    let server = Server::start("08:00");
    let mut car = charging(&server).await;
    car.until("10:10").await;
    assert_eq!(car.home.get("/agent/ders/it").await["offer"]["nextStart"], stamp("11:00"));
    car.home.post("/agent/ders/it/start", "").await;
    car.until("12:00").await;
    car.home.post("/agent/ders/it/start?energyKwh=5", "").await;
    car.until("14:30").await;
    assert_eq!(car.told(), ["09:00-10:00 10 kW", "10:10-11:10 10 kW", "12:00-12:30 10 kW"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_with_no_offer_can_be_started_and_cancelled() {
    for (device, expected) in [(washer(), "08:07-09:07 2 kW"), (ev(10.0, 5.0), "08:07-08:37 10 kW")] {
        let server = Server::start("08:07");
        let mut load = Watch::of(&server, device).await;
        load.home.post("/agent/ders/it/start", "").await;
        load.until("10:00").await;
        load.home.post("/agent/ders/it/start", "").await;
        load.until("10:05").await;
        load.home.post("/agent/ders/it/cancel", "").await;
        load.until("12:00").await;
        assert_eq!(load.told(), [expected.to_owned(), format!("10:00-10:05 {}", &expected[12..])]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plug_gives_a_part_of_a_slot_as_a_pulse() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[50.0, 10.0]).await;
    let mut car = Watch::of(&server, with(ev(3.0, 3.5), json!({"minPowerKw": 3}))).await;
    car.offer("09:00", "11:00").await;
    car.until("11:30").await;
    assert!(car.runs.iter().all(|(_, kw)| *kw == 3.0), "{:?}", car.told());
    assert!((3.5..3.6).contains(&car.total_kwh()) && car.kwh(at("10:00")..at("11:00")) > 2.89, "{:?}", car.told());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_room_that_is_colder_than_reckoned_is_heated_at_once() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 200.0, 50.0]).await;
    let mut room = Watch::of(&server, heat_pump()).await;
    room.offer("09:00", "12:00").await;
    room.until("10:15").await;
    assert_eq!(room.report(json!({"temperatureC": 19.0})).await["powerKw"], 3.0);
    room.until("12:00").await;
    // The loss of 1 kW for 105 minutes, and two degrees of 0.625 kWh each.
    assert!((room.kwh(at("10:15")..at("12:00")) - 3.0).abs() < 0.1, "{:?}", room.told());
}

#[tokio::test(flavor = "multi_thread")]
async fn solar_is_held_back_only_at_negative_prices_and_follows_a_new_forecast() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[-20.0, 50.0]).await;
    let panel = |kw: f64| json!({"kind": "solar", "forecastKw": {stamp("09:00"): kw, stamp("10:00"): kw}});
    let mut solar = Watch::of(&server, panel(4.0)).await;
    solar.offer("09:00", "11:00").await;
    solar.until("09:20").await;
    solar.home.put("/agent/ders/it", panel(6.0)).await;
    assert_eq!(solar.home.get("/agent/ders/it").await["setpoint"]["curtailed"], true);
    solar.until("10:20").await;
    assert_eq!(solar.home.get("/agent/ders/it").await["setpoint"], json!({"powerKw": -6.0, "until": at("11:00")}));
    assert_eq!(solar.told(), ["10:00-10:20 -6 kW"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_gives_way_to_the_owner_and_is_not_offered_again_once_cancelled() {
    let server = Server::start("08:00");
    let mut car = Watch::of(&server, ev(10.0, 10.0)).await;
    car.offer("09:00", "10:30").await;
    car.home.put("/agent/home", json!({"timezone": "Europe/Berlin"})).await;
    let rules = |kwh: f64| json!({"rules": [{"from": "11:00", "until": "13:00", "energyKwh": kwh}, {"from": "15:00", "until": "16:00"}]});
    car.home.put("/agent/ders/it", with(ev(10.0, 10.0), rules(1.0))).await;
    car.home.put("/agent/ders/it", with(ev(10.0, 10.0), rules(5.0))).await;
    car.until("13:00").await;
    car.home.post("/agent/ders/it/cancel", "").await;
    car.until("16:00").await;
    assert_eq!(car.told(), ["09:00-10:00 10 kW", "10:30-11:00 10 kW"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_appliance_whose_controller_was_away_runs_whole_or_not_at_all() {
    for (back_at, state) in [("10:20", "executed"), ("11:30", "canceled")] {
        let server = Server::start("08:00");
        server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
        let load = Watch::of(&server, with(washer(), json!({"controller": "plug"}))).await;
        load.offer("09:00", "12:00").await;
        server.advance(back_at).await;
        assert_eq!(load.home.get("/agent/ders/it").await["status"]["online"], false);
        let (_link, plug) = server.xmpp_as("home-1", "plug").await;
        server.advance("12:00").await;
        assert_eq!(load.home.get("/agent/flexoffers/it-1").await["state"], state);
        let last_on = plug.commands().into_iter().rfind(|(kw, _)| *kw > 0.0);
        assert_eq!(last_on, (state == "executed").then(|| (2.0, "11:20".into())));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_room_that_is_started_now_heats_to_the_top_of_its_band_and_is_then_planned_again() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[200.0, 100.0, 10.0]).await;
    let mut room = Watch::of(&server, heat_pump()).await;
    room.offer("09:00", "12:00").await;
    room.until("09:00").await;
    room.home.post("/agent/ders/it/start", "").await;
    room.until("12:00").await;
    assert_eq!(room.told()[0], "09:00-09:15 3 kW");
    assert!(room.kwh(at("09:30")..at("10:00")) == 0.0 && room.kwh(at("11:00")..at("12:00")) > 1.3, "{:?}", room.told());
}

#[tokio::test(flavor = "multi_thread")]
async fn room_that_a_cancelled_car_frees_is_used_by_one_that_is_running() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[300.0, 300.0, 10.0, 50.0]).await;
    server.set_grid(",,0,10,,\n").await;
    let mut car = Watch::of(&server, ev(7.0, 7.0)).await;
    car.home.put("/agent/ders/other", ev(7.0, 7.0)).await;
    car.home.post(&format!("/agent/flexoffers/other/{}/{}", stamp("09:00"), stamp("13:00")), "").await;
    car.offer("09:00", "13:00").await;
    car.until("09:30").await;
    let later = format!("/agent/flexoffers/it-1/{}/{}", stamp("12:00"), stamp("13:00"));
    car.home.assert_refused("POST", &later, "", 409, "only its end").await;
    car.home.post("/agent/ders/other/cancel", "").await;
    car.until("13:00").await;
    assert_eq!(car.told(), ["11:00-12:00 7 kW"]);
}
