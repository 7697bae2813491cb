use super::*;

/// Moves the clock on, and gives the alerts that hold then.
async fn holding_at(server: &Server, time: &str) -> Vec<String> {
    server.advance(time).await;
    fields(&server.operator().get("/market/alerts").await["alerts"], &["rule", "owner", "device", "location"])
}

async fn events(caller: &Caller, kind: &str, keys: &[&str]) -> Vec<String> {
    let events = caller.get(&format!("/eventhandler/events?event_type={kind}")).await;
    let payload = |event: &Value| serde_json::from_str::<Value>(event["payload"].as_str().unwrap()).unwrap();
    fields(&events["data"].as_array().unwrap().iter().map(payload).collect(), keys)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_threshold_holds_for_a_device_a_home_or_a_location() {
    let server = Server::start("08:30");
    let [anna, bo, _] = neighbourhood(&server).await;
    let grid = server.enroll("dso", "grid", "");
    let rules = json!({
        "feeder": {"kind": "threshold", "minutes": 30, "location": "feeder", "aboveKw": 9},
        "home": {"kind": "threshold", "minutes": 30, "aboveKw": 5},
        "sun": {"kind": "threshold", "minutes": 15, "owner": "bo", "device": "roof", "belowKw": -3},
    });
    server.operator().put(SETTINGS, json!({"alerts": rules})).await;
    send(&anna, quarters("main", at("08:00"), &[0.5, 2.5])).await;
    send(&bo, [quarters("main", at("08:00"), &[0.0, 2.0]), quarters("roof", at("08:15"), &[-1.0])].concat()).await;
    let all = ["feeder null null feeder", "home anna null null", "sun bo roof null"];
    assert_eq!(holding_at(&server, "08:31").await, all);
    assert_eq!(
        fields(&anna.get("/market/alerts").await["alerts"], &["detail"]),
        ["6 kW over 30 minutes is above 5 kW"]
    );
    assert_eq!(fields(&grid.get("/market/alerts").await["alerts"], &["rule"]), ["feeder"]);

    // Readings that have yet to come end no alert.
    send(&anna, quarters("main", at("08:30"), &[0.0, 0.0])).await;
    assert_eq!(holding_at(&server, "09:10").await, [all[0], all[2]]);
    send(&bo, quarters("main", at("08:30"), &[0.0, 0.0])).await;
    assert_eq!(holding_at(&server, "09:11").await, [all[2]]);
    assert_eq!(holding_at(&server, "11:00").await, [""; 0]);
    for kind in ["ALERT_BEGAN", "ALERT_ENDED"] {
        for (caller, own) in [(&grid, "1 feeder"), (&anna, "2 home"), (&bo, "3 sun")] {
            assert_eq!(events(caller, kind, &["id", "rule"]).await, [own]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_device_is_told_of_once_each_way_across_kills() {
    let mut server = Server::start("08:15");
    let anna = server.enroll("anna", "home", "");
    let rules = json!({"alerts": {"quiet": {"kind": "silent", "minutes": 60, "device": "main"}}});
    server.operator().put(SETTINGS, &rules).await;
    send(&anna, ["main", "washer"].map(|device| quarters(device, at("08:00"), &[1.0])).concat()).await;
    assert_eq!(holding_at(&server, "09:14").await, [""; 0]);
    assert_eq!(holding_at(&server, "09:15").await, ["quiet anna main null"]);
    server.restart("09:15");
    server.operator().put(SETTINGS, &rules).await;
    assert_eq!(holding_at(&server, "10:00").await, ["quiet anna main null"]);

    send(&server.http_as("anna"), quarters("main", at("09:45"), &[1.0])).await;
    server.restart("10:00");
    assert_eq!(holding_at(&server, "10:30").await, [""; 0]);
    assert_eq!(holding_at(&server, "11:00").await.len(), 1);
    server.operator().put(SETTINGS, json!({})).await;
    assert_eq!(holding_at(&server, "11:00").await, [""; 0]);
    let began = ["1 2030-03-05T09:15:00Z", "2 2030-03-05T11:00:00Z"];
    assert_eq!(events(&server.operator(), "ALERT_BEGAN", &["id", "began"]).await, began);
    let ended = ["1 2030-03-05T10:05:00Z", "2 2030-03-05T11:00:00Z"];
    assert_eq!(events(&server.operator(), "ALERT_ENDED", &["id", "ended"]).await, ended);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_is_late_without_readings_and_off_its_schedule_with_wrong_ones() {
    let server = Server::start("08:00");
    let anna = server.enroll("anna", "home", "");
    let rules = json!({
        "astray": {"kind": "offSchedule", "minutes": 30, "toleranceKw": 0.5},
        "late": {"kind": "late", "minutes": 20},
    });
    server.operator().put(SETTINGS, json!({"alerts": rules})).await;
    server.set_hourly_prices("08:00", &[50.0; 4]).await;
    // The dryer has no meter, so no readings are expected of it.
    let offers = ["pump", "dryer"].map(|id| crate::harness::shiftable(id, "09:00", "09:00", &[1.0; 4]));
    anna.post("/aggregator/flexoffers", json!(offers)).await;
    send(&anna, quarters("pump", at("07:45"), &[0.0])).await;
    assert_eq!(holding_at(&server, "09:30").await, [""; 0]);
    assert_eq!(holding_at(&server, "09:45").await, ["late anna pump null"]);

    send(&anna, quarters("pump", at("09:00"), &[1.1, 0.0])).await;
    assert_eq!(holding_at(&server, "09:46").await, [""; 0]);
    send(&anna, quarters("pump", at("09:30"), &[0.5])).await;
    assert_eq!(holding_at(&server, "10:00").await, ["astray anna pump null"]);
    send(&anna, quarters("pump", at("09:45"), &[1.0])).await;
    assert_eq!(holding_at(&server, "12:00").await, [""; 0]);
    let details = [
        "it was scheduled at 2030-03-05T09:00:00Z, and has sent no reading for that",
        "it drew 2.000 kW where 4.000 kW were scheduled",
    ];
    assert_eq!(events(&anna, "ALERT_ENDED", &["detail"]).await, details);

    // The base load leaves out what the dryer was scheduled to draw.
    send(&anna, quarters("main", at("09:00"), &[2.5])).await;
    let slot = period(at("09:00"), 1);
    assert_eq!(anna.get(&format!("/market/readings?{slot}")).await["slots"][0]["base"], 0.4);
    assert_eq!(anna.get(&format!("/market/readings?{slot}&device=dryer")).await["slots"][0]["scheduled"], 1.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trader_is_late_until_it_confirms_its_schedules() {
    let server = Server::start("08:00");
    let trader = server.enroll("slow", "trader", "");
    server.set_hourly_prices("08:00", &[50.0; 4]).await;
    server.operator().put(SETTINGS, json!({"alerts": {"answer": {"kind": "unconfirmed"}}})).await;
    let offer = crate::harness::shiftable("a", "11:00", "11:00", &[1.0]);
    let sold = trader.put("/market/position", json!({"macroOffers": [offer], "byInvitation": true})).await;
    assert_eq!(holding_at(&server, "08:00").await, [""; 0]);
    assert_eq!(holding_at(&server, "08:15").await, ["answer slow null null"]);
    trader.put("/market/position/confirmed", json!({"clearing": sold["clearing"]})).await;
    assert_eq!(holding_at(&server, "08:30").await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_that_makes_no_sense_is_refused() {
    let server = Server::start("08:00");
    let faults = [
        (json!({"kind": "threshold", "minutes": 15}), "has aboveKw or belowKw"),
        (json!({"kind": "threshold", "minutes": 20, "aboveKw": 1}), "multiple of 15"),
        (json!({"kind": "threshold", "minutes": 15, "aboveKw": 1, "belowKw": 2}), "always hold"),
        (json!({"kind": "threshold", "minutes": 15, "aboveKw": 1, "location": "", "owner": "a"}), "no owner"),
        (json!({"kind": "offSchedule", "minutes": 15}), "toleranceKw"),
        (json!({"kind": "late", "minutes": 0}), "from 1 to 1440"),
        (json!({"kind": "silent", "minutes": 15, "home": "a"}), "unknown field `home`"),
    ];
    for (rule, words) in faults {
        server.operator().assert_refused("PUT", SETTINGS, json!({"alerts": {"a": rule}}), 400, words).await;
    }
}
