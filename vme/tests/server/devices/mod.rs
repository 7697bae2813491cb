//! The agent's devices.

mod at_home;
mod cases;
mod drift;
mod habits;
mod routes;
mod watch;

use serde_json::{Value, json};

use crate::harness::{Caller, Inbox, Server, car, hourly, shiftable, stamp};

/// A home whose device `it` takes commands, and has offered the time from `from` to `to`.
async fn offered(server: &Server, mut device: Value, from: &str, to: &str) -> (Caller, Inbox, Value) {
    server.enroll("home-1", "home", "");
    let (home, inbox) = server.xmpp_as("home-1", "it").await;
    device["controller"] = "it".into();
    home.put("/agent/ders/it", device).await;
    server.advance("08:00").await;
    assert_eq!(inbox.commands(), [(0.0, String::new())], "a controller is told at once what holds");
    let offer = home.post(&format!("/agent/flexoffers/it/{}/{}", stamp(from), stamp(to)), "").await;
    (home, inbox, offer)
}

fn ev(kw: f64, kwh: f64) -> Value {
    json!({"kind": "ev", "powerKw": kw, "energyKwh": kwh})
}

/// It needs 1 kW to stay at 21 °C, and its offers let it be 0.5 kWh ahead or behind.
fn heat_pump() -> Value {
    json!({"kind": "heatPump", "powerKw": 3, "cop": 4, "capacityKwhPerK": 2.5, "lossKwPerK": 0.2, "outsideC": 1,
           "minC": 20, "maxC": 22})
}

fn with(mut device: Value, fields: Value) -> Value {
    device.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    device
}

fn washer() -> Value {
    json!({"kind": "appliance", "programs": [{"name": "cotton", "energyKwh": [0.5, 0.5, 0.5, 0.5]}]})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_is_charged_even_if_no_schedule_comes() {
    let server = Server::start("08:00");
    let (home, charger, _) = offered(&server, ev(10.0, 15.0), "09:00", "13:00").await;
    server.advance("13:00").await;
    assert_eq!(charger.commands(), [(10.0, "10:30".into()), (0.0, "13:00".into()), (0.0, String::new())]);
    for service in ["agent", "aggregator"] {
        let offer = home.get(&format!("/{service}/flexoffers/it-1")).await;
        assert_eq!((&offer["state"], hourly(&offer)), (&json!("executed"), vec![10.0, 5.0, 0.0, 0.0]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_target_out_of_reach_charges_flat_out_and_says_what_is_missing() {
    let server = Server::start("08:00");
    let (home, charger, offer) = offered(&server, ev(11.0, 26.0), "09:00", "09:45").await;
    let remark = "the window is too short: 17.75 kWh will be missing";
    assert_eq!(offer["stateReason"], remark);
    server.advance("09:00").await;
    assert!(home.get("/agent/flexoffers/it-1").await["stateReason"].as_str().unwrap().starts_with(remark));
    assert_eq!(charger.commands(), [(11.0, "09:45".into())]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_device_follows_the_prices() {
    let solar = json!({stamp("09:00"): 4, stamp("10:00"): 4});
    let cases = [
        (ev(10.0, 12.0), [10.0, 0.0, 2.0]),
        (heat_pump(), [1.5, 0.0, 1.5]),
        (
            json!({"kind": "waterHeater", "powerKw": 3, "litres": 86.0, "dailyKwh": 24, "minC": 50, "maxC": 62.5}),
            [1.5, 0.0, 1.5],
        ),
        (json!({"kind": "battery", "powerKw": 5, "capacityKwh": 4, "storedKwh": 1, "efficiency": 1}), [3.0, -4.0, 1.0]),
        (json!({"kind": "solar", "forecastKw": solar}), [0.0, -4.0, 0.0]),
    ];
    for (device, expected) in cases {
        let server = Server::start("08:00");
        server.set_hourly_prices("09:00", &[-20.0, 200.0, 50.0]).await;
        let (home, _, _) = offered(&server, device.clone(), "09:00", "12:00").await;
        server.advance("08:01").await;
        assert_eq!(hourly(&home.get("/agent/flexoffers/it-1").await), expected, "{device}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_owner_can_start_now_and_stop() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
    let (home, washer, _) = offered(&server, washer(), "09:00", "12:00").await;
    server.advance("08:07").await;
    home.post("/agent/flexoffers/it-1/execute", "").await;
    home.assert_refused("POST", "/agent/flexoffers/it-1/execute", "", 409, "has begun").await;
    server.advance("08:40").await;
    assert_eq!(washer.commands(), [(2.0, "09:07".into())]);
    assert_eq!(home.get("/aggregator/flexoffers/it-1").await["flexOfferSchedule"]["startTime"], stamp("08:07"));

    home.assert_refused("DELETE", "/agent/ders/it", "", 409, "withdraw").await;
    home.delete("/agent/flexoffers/it-1").await;
    server.advance("12:00").await;
    assert_eq!(washer.commands(), [(0.0, String::new())]);
    assert_eq!(home.get("/aggregator/flexoffers/it-1").await["state"], "canceled");
    home.delete("/agent/ders/it").await;
    assert_eq!(home.get("/agent/ders").await["ders"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wash_that_a_stop_delayed_runs_whole_or_is_not_called_executed() {
    for (back_at, state, start) in [("10:20", "executed", "10:20"), ("11:30", "canceled", "10:00")] {
        let mut server = Server::start("08:00");
        server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
        offered(&server, washer(), "09:00", "12:00").await;
        server.advance("08:01").await;
        server.restart(back_at);
        let _washer = server.xmpp_as("home-1", "it").await;
        server.advance("12:00").await;
        let offer = server.http_as("home-1").get("/agent/flexoffers/it-1").await;
        assert_eq!((&offer["state"], &offer["flexOfferSchedule"]["startTime"]), (&json!(state), &json!(stamp(start))));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schedule_is_checked_and_taken_only_from_the_offers_aggregator() {
    let server = Server::start("08:00");
    let (home, _, _) = offered(&server, washer(), "09:00", "12:00").await;
    server.advance("08:01").await;
    let schedule = |start, revision| json!({"startTime": stamp(start), "updateId": revision, "scheduleSlices": vec![json!({"energyAmount": 0.5}); 4]});
    let (path, operator) = ("/agent/flexoffers/it-1/schedule?owner=home-1", server.operator());
    server.enroll("stranger", "trader", "").assert_refused("PUT", path, schedule("10:00", 9), 404, "no offer").await;
    operator.assert_refused("PUT", path, schedule("11:15", 9), 400, "startTime").await;
    operator.put(path, schedule("10:30", 5)).await;
    operator.put(path, schedule("09:30", 4)).await;
    assert_eq!(home.get("/agent/flexoffers/it-1").await["flexOfferSchedule"]["startTime"], stamp("10:30"));
    server.advance("10:31").await;
    operator.assert_refused("PUT", path, schedule("11:00", 6), 409, "no more schedules").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn agent_and_aggregator_agree_on_what_holds() {
    let server = Server::start("08:00");
    server.set_hourly_prices("08:00", &[90.0, 10.0, 50.0]).await;
    let home = server.enroll("home-1", "home", "feeder-1");
    let states = async |id: &str| {
        let state = async |service| home.get(&format!("/{service}/flexoffers/{id}")).await["state"].clone();
        [state("agent").await, state("aggregator").await]
    };
    let mut offer = shiftable("1", "09:00", "10:00", &[1.0]);
    assert_eq!(home.post("/agent/flexoffers", &offer).await["flexOffer"][0]["state"], "offered");
    server.advance("08:05").await;
    home.assert_refused("DELETE", "/aggregator/flexoffers/1", "", 409, "agent").await;
    let reply = home.post("/aggregator/flexoffers", shiftable("1", "09:00", "09:00", &[2.0])).await;
    assert_eq!(reply["flexOffer"][0]["state"], "rejected");
    assert_eq!(states("1").await, ["assigned", "assigned"]);

    offer["locationID"] = "feeder-2".into();
    home.post("/agent/flexoffers", offer).await;
    home.post("/agent/flexoffers", car("late", "08:00", 1, 11.0, 5.0)).await;
    server.advance("08:06").await;
    assert_eq!(states("1").await, ["rejected", "rejected"]);
    assert!(home.get("/agent/flexoffers/1").await["stateReason"].as_str().unwrap().contains("locationID"));
    assert_eq!(states("late").await, ["assigned", "assigned"], "what runs before it is reported is still load");
}

#[tokio::test(flavor = "multi_thread")]
async fn impossible_devices_and_windows_are_refused() {
    let server = Server::start("08:00");
    let (home, _, _) = offered(&server, washer(), "09:00", "12:00").await;
    for (device, words) in [
        (ev(-1.0, 5.0), "powerKw"),
        (json!({"kind": "ev", "powerKw": 11}), "energyKwh"),
        (json!({"kind": "toaster"}), "toaster"),
        (json!({"kind": "ev", "powerKw": "11", "energyKwh": 5}), "powerKw"),
        (json!({"kind": "ev", "powerKw": 11, "energyKwh": 5, "controler": "pi"}), "controler"),
        (with(heat_pump(), json!({"minC": 22})), "minC must be below maxC"),
        (with(ev(3.0, 5.0), json!({"minPowerKw": 4})), "minPowerKw"),
        (json!({"kind": "appliance", "programs": [{"name": "a", "minutes": 50}]}), "minutes and powerKw"),
        (with(washer(), json!({"rules": [{"from": "23:30", "until": "24:00"}]})), "rules[0]: \"cotton\" takes 60"),
        (with(washer(), json!({"rules": [{"from": "7 pm", "until": "24:00"}]})), "no time like 07:30"),
    ] {
        home.assert_refused("PUT", "/agent/ders/new", device, 400, words).await;
    }
    for (path, status, words) in [
        ("it/flexoffer/45", 400, "takes 60 minutes"),
        ("it/flexoffer/600?program=wool", 400, "cotton"),
        ("it/flexoffer/4000000000", 400, "longer than"),
        ("it/flexoffer/600", 409, "withdraw"),
        ("none/flexoffer/600", 404, "none"),
    ] {
        home.assert_refused("POST", &format!("/agent/ders/{path}"), "", status, words).await;
    }
    home.put("/agent/ders/it", home.get("/agent/ders/it").await).await;
    home.post(&format!("/agent/flexoffers/it/{}/{}", stamp("13:00"), stamp("15:00")), "").await;
    home.assert_refused("POST", "/agent/flexoffers", shiftable("it-2", "09:00", "10:00", &[1.0]), 409, "it-1").await;
    home.delete("/agent/flexoffers/it-2").await;
    assert_eq!(home.get("/agent/flexoffers").await["flexOffer"].as_array().unwrap().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_cannot_fill_the_disk_with_devices() {
    let server = Server::start_with(&["--rate-limit", "0"]);
    let home = server.enroll("home-1", "home", "");
    let huge = json!({"kind": "appliance", "programs": [{"name": "x".repeat(70_000), "energyKwh": [1]}]});
    home.assert_refused("PUT", "/agent/ders/huge", huge, 400, "64 kB").await;
    let (home, _) = server.xmpp_as("home-1", "box").await;
    futures::future::join_all((0..1000).map(async |id| home.put(&format!("/agent/ders/{id}"), ev(1.0, 1.0)).await))
        .await;
    home.assert_refused("PUT", "/agent/ders/more", ev(1.0, 1.0), 409, "1000 devices").await;
    home.put("/agent/ders/7", ev(2.0, 2.0)).await;
}
