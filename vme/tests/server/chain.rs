//! From a device's offer to its execution.

use serde_json::json;

use crate::harness::{Server, hourly, shiftable, stamp};

#[tokio::test(flavor = "multi_thread")]
async fn a_wash_runs_in_the_cheapest_hour_and_survives_restarts() {
    let mut server = Server::start("08:50");
    let home = server.enroll("home-1", "home", "feeder-1");
    server.set_hourly_prices("09:00", &[90.0, 80.0, 10.0, 50.0, 60.0, 70.0]).await;
    let programs =
        json!([{"name": "quick", "energyKwh": [0.3]}, {"name": "cotton", "energyKwh": [0.5, 0.5, 0.1, 0.2]}]);
    home.post("/agent/ders", json!({"id": "washer", "kind": "appliance", "programs": programs, "controller": "pi"}))
        .await;
    let offer = home.post("/agent/ders/washer/flexoffer/370?program=cotton", "").await;
    assert_eq!((&offer["id"], &offer["state"]), (&json!("washer-1"), &json!("offered")));

    server.advance("08:52").await;
    let planned = home.get("/aggregator/flexoffers/washer-1").await;
    assert_eq!((&planned["state"], &planned["locationID"]), (&json!("assigned"), &json!("feeder-1")));
    assert_eq!(planned["flexOfferSchedule"]["startTime"], stamp("11:00"));
    assert_eq!(hourly(&planned), [1.3]);
    assert_eq!(home.get("/agent/flexoffers/washer-1").await["flexOfferSchedule"], planned["flexOfferSchedule"]);
    let macro_offers = server.operator().get("/aggregator/aggfos").await;
    assert_eq!(macro_offers["flexOffer"][0]["members"], json!([{"owner": "home-1", "id": "washer-1"}]));
    let saving = server.operator().get("/aggregator/rounds").await["rounds"][0]["saving"].as_f64().unwrap();
    assert!((saving - 1.3 * (0.090 - 0.010)).abs() < 1e-9, "{saving}");

    server.restart("10:00");
    assert_eq!(server.http_as("home-1").get("/aggregator/flexoffers/washer-1").await, planned);
    let (home, washer) = server.xmpp_as("home-1", "pi").await;
    server.advance("10:59").await;
    assert_eq!(washer.commands(), [(0.0, String::new())], "it is told what holds since it was added");
    server.advance("11:20").await;
    assert_eq!(washer.commands(), [(2.0, "11:30".into())]);
    assert_eq!(home.get("/agent/ders/washer").await["setpoint"]["powerKw"], 2.0);

    server.restart("11:35");
    let (_home, washer) = server.xmpp_as("home-1", "pi").await;
    server.advance("11:40").await;
    let mut commands = washer.commands();
    commands.dedup();
    assert_eq!(commands, [(0.4, "11:45".into())], "the wash goes on where it was");
    server.advance("12:30").await;
    assert_eq!(washer.commands(), [(0.8, "12:00".into()), (0.0, String::new())]);

    server.restart("13:00");
    let home = server.http_as("home-1");
    for service in ["agent", "aggregator"] {
        let offer = home.get(&format!("/{service}/flexoffers/washer-1")).await;
        assert_eq!((&offer["state"], &offer["flexOfferSchedule"]), (&json!("executed"), &planned["flexOfferSchedule"]));
    }
    assert_eq!(home.get("/agent/ders").await["ders"][0]["programs"], programs);
    assert_eq!(home.get("/market/prices").await["prices"].as_array().unwrap().len(), 24);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_finds_its_aggregator_and_is_sent_its_schedule_by_xmpp() {
    let server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
    let (home, inbox) = server.xmpp_as("home-1", "agent").await;
    let form = json!({
        "requesterSystem": {"systemName": "home-1", "address": "home-1@vme.localhost", "port": 0},
        "requestedService": {"serviceDefinitionRequirement": "flex-offers"},
        "orchestrationFlags": {"overrideStore": true},
    });
    let found = home.post("/orchestrator/orchestration", form).await;
    assert_eq!(found["response"][0]["provider"]["address"], "aggregator.vme.localhost");

    home.post("/aggregator/flexoffers", shiftable("wash/1 <&>", "09:00", "11:00", &[1.0; 4])).await;
    server.advance("08:01").await;
    let [(path, schedule)] = &inbox.take()[..] else { panic!("one delivery is due") };
    assert_eq!(path, "/flexoffers/wash%2F1%20%3C%26%3E/schedule");
    assert_eq!(schedule["startTime"], stamp("10:00"));

    server.set_hourly_prices("09:00", &[90.0, 70.0, 50.0]).await;
    server.advance("08:30").await;
    let [(_, revised)] = &inbox.take()[..] else { panic!("one revision is due") };
    assert_eq!(revised["startTime"], stamp("11:00"));
    assert!(revised["updateId"].as_i64() > schedule["updateId"].as_i64());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_and_a_delivery_that_a_crash_cut_off_still_happen() {
    let mut server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
    server.advance("08:01").await;
    let (home, _) = server.xmpp_as("home-1", "agent").await;
    home.post("/aggregator/flexoffers", shiftable("1", "09:00", "11:00", &[1.0; 4])).await;

    server.restart("08:02");
    server.advance("08:10").await;
    assert_eq!(server.http_as("home-1").get("/aggregator/flexoffers/1").await["state"], "assigned");

    server.restart("08:20");
    let (_home, inbox) = server.xmpp_as("home-1", "agent").await;
    server.advance("08:30").await;
    let starts: Vec<_> = inbox.take().into_iter().map(|(_, schedule)| schedule["startTime"].clone()).collect();
    assert_eq!(starts, [stamp("10:00")]);
}
