//! Two aggregators, each in a process of its own.

use serde_json::{Value, json};

use crate::harness::{Caller, Server, eventually, hourly, stamp};

/// The owners of an aggregator's offers in this state.
async fn owners(aggregator: &Caller, state: &str) -> Vec<String> {
    let offers = aggregator.get(&format!("/aggregator/flexoffers?state={state}")).await;
    let mut owners: Vec<_> = offers["flexOffer"]
        .as_array()
        .unwrap()
        .iter()
        .map(|offer| offer["owner"].as_str().unwrap().to_owned())
        .collect();
    owners.sort();
    owners
}

async fn providers(server: &Server) -> Vec<Value> {
    let form = json!({"serviceDefinitionRequirement": "flex-offers", "interfaceRequirements": ["XMPP-SECURE-JSON"]});
    let found = server.operator().post("/serviceregistry/query", form).await;
    found["serviceQueryData"].as_array().unwrap().iter().map(|entry| entry["provider"]["systemName"].clone()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn when_an_aggregator_stops_its_homes_move_and_no_offer_runs_twice() {
    let (server, time) = (Server::start("08:00"), ["--simulated-time", &stamp("08:00")]);
    let (second, address) = server.add_aggregator("second", &time);
    let (operator, at_second) = (server.operator(), server.operator().at(&address));
    server.set_hourly_prices("09:00", &[10.0, 20.0, 30.0, 40.0, 900.0, 900.0, 900.0]).await;
    // There is room for one car at a time, and the cheap hours hold four.
    server.set_grid(",,0,10,,\n").await;
    let (names, mut homes) = (["home-1", "home-2", "home-3", "home-4"], Vec::new());
    for name in names {
        server.enroll(name, "home", "");
        let (home, inbox) = server.xmpp_as(name, "charger").await;
        home.put("/agent/ders/car", json!({"kind": "ev", "powerKw": 10, "energyKwh": 10, "controller": "charger"}))
            .await;
        home.post(&format!("/agent/flexoffers/car/{}/{}", stamp("09:00"), stamp("16:00")), "").await;
        server.advance("08:00").await;
        homes.push((home, inbox));
    }
    // In any state, since the news of the prices may have started a round just after an offer came.
    assert_eq!(owners(&operator, "").await, ["home-1", "home-3"]);
    assert_eq!(owners(&at_second, "").await, ["home-2", "home-4"]);
    at_second.post("/aggregator/schedule", "").await;
    operator.post("/aggregator/schedule", "").await;
    eventually("the second has delivered", async || {
        homes[3].0.get("/agent/flexoffers/car-1").await["state"] == "assigned"
    })
    .await;

    drop(second);
    eventually("the homes have moved", async || {
        owners(&operator, "accepted").await.len() + owners(&operator, "assigned").await.len() == 4
    })
    .await;
    assert_eq!(providers(&server).await, ["aggregator"]);
    server.advance("08:10").await;
    // Had the market kept the room that it sold to the second, two cars would be left with the dear hours.
    let mut load = [0.0; 7];
    for (home, _) in &homes {
        let hours = hourly(&home.get("/agent/flexoffers/car-1").await);
        load.iter_mut().zip(hours).for_each(|(sum, kwh)| *sum += kwh);
    }
    assert_eq!(load.map(f64::round), [10.0, 10.0, 10.0, 10.0, 0.0, 0.0, 0.0]);

    // Back again, it is told what it has lost, and whatever it plans meanwhile reaches no device.
    let (_second, address) = server.add_aggregator("second", &time);
    let at_second = operator.at(&address);
    eventually("it has let go", async || owners(&at_second, "canceled").await == ["home-2", "home-4"]).await;
    assert_eq!(providers(&server).await, ["aggregator", "second"]);
    let mut drawn = [0.0; 4];
    let mut power = [0.0; 4];
    for quarter in 0..32 {
        server.advance(&format!("{:02}:{:02}", 9 + quarter / 4, quarter % 4 * 15)).await;
        for (index, (_, inbox)) in homes.iter().enumerate() {
            power[index] = inbox.commands().last().map_or(power[index], |(kw, _)| *kw);
            drawn[index] += power[index] / 4.0;
        }
    }
    assert_eq!(drawn.map(|kwh| (kwh * 100.0).round()), [1000.0; 4]);
    assert_eq!(owners(&operator, "executed").await, names);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_is_given_the_aggregator_for_its_location_and_told_when_that_changes() {
    let server = Server::start_with(&[]);
    let (east, _) = server.add_aggregator("east", &["--metadata", "locations=east-1, east-2"]);
    server.enroll("home-1", "home", "east-2");
    let (home, inbox) = server.xmpp_as("home-1", "box").await;
    let system = json!({"systemName": "home-1", "address": "home-1@vme.localhost", "port": 0});
    let form = json!({
        "requesterSystem": system, "requestedService": {"serviceDefinitionRequirement": "flex-offers"},
        "orchestrationFlags": {"overrideStore": true, "matchmaking": true},
    });
    assert_eq!(
        home.post("/orchestrator/orchestration", form).await["response"][0]["provider"]["address"],
        "east.vme.localhost"
    );
    let subscription = json!({"eventType": "ORCHESTRATION_CHANGED", "subscriberSystem": system, "notifyUri": "moved"});
    home.post("/eventhandler/subscribe", subscription).await;

    let is_told = async |address: &str| {
        let mut told = Vec::new();
        eventually("the home is told", async || {
            told.extend(inbox.take());
            !told.is_empty()
        })
        .await;
        let payload: Value = serde_json::from_str(told[0].1["payload"].as_str().unwrap()).unwrap();
        assert_eq!((told.len(), &*told[0].0, &payload["provider"]["address"]), (1, "/moved", &json!(address)));
    };
    drop(east);
    is_told("aggregator.vme.localhost").await;
    let (east, _) = server.add_aggregator("east", &["--metadata", "locations=east-2"]);
    is_told("east.vme.localhost").await;

    // One that will not come back is revoked like anybody else.
    let revoke = || server.command(&["enroll", "east", "--revoke"]).output().unwrap();
    crate::harness::assert_fails(revoke(), 2, "once it is stopped");
    drop(east);
    eventually("it can be revoked", async || revoke().status.success()).await;
    assert!(!server.operator().get("/serviceregistry/mgmt").await.to_string().contains("east"));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_process_knows_of_identities_and_rules_at_once() {
    let server = Server::start_with(&[]);
    let (_second, address) = server.add_aggregator("second", &[]);
    let home = server.enroll("home-1", "home", "").at(&address);
    home.get("/second/flexoffers").await;
    home.assert_refused("GET", "/second/rounds", "", 403, "no rule").await;
    let rule = server.grant("home-1", "second", "rounds").await;
    home.get("/second/rounds").await;
    server.operator().delete(&format!("/authorization/mgmt/intracloud/{rule}")).await;
    home.assert_refused("GET", "/second/rounds", "", 403, "no rule").await;
    server.operator().delete("/authorization/mgmt/identities/home-1").await;
    home.assert_refused("GET", "/second/flexoffers", "", 401, "no longer valid").await;

    let usage = async || server.operator().get("/authorization/mgmt/usage?caller=home-1&service=rounds").await;
    eventually("its counts have reached the core", async || usage().await["data"][0]["calls"] == 3).await;
    assert_eq!(usage().await["data"][0]["failures"], 2);
}
