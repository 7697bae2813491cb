//! The Orchestrator.

use serde_json::{Value, json};

use crate::{
    arrowhead::{each, registration, system, with},
    harness::{Server, stamp},
};

const PATH: &str = "/orchestrator/orchestration";

fn dynamic(consumer: Value, flags: Value) -> Value {
    json!({
        "requesterSystem": consumer, "requestedService": {"serviceDefinitionRequirement": "heat"},
        "orchestrationFlags": with(json!({"overrideStore": true}), flags),
    })
}

async fn offered(server: &Server, form: &Value) -> Vec<Value> {
    each(&server.operator().post(PATH, form).await["response"], "/provider/systemName")
}

/// Registers providers of `heat`, each with its metadata, and lets `buyer` use them all.
async fn market_with(providers: &[(&str, Value)]) -> Server {
    let server = Server::start("08:00");
    server.add_system(&system("buyer", 1)).await;
    for (name, metadata) in providers {
        server.register(with(registration(system(name, 9), "heat"), json!({"metadata": metadata}))).await;
        server.grant("buyer", name, "heat").await;
    }
    server
}

#[tokio::test(flavor = "multi_thread")]
async fn only_what_a_rule_grants_is_offered() {
    let server = market_with(&[("granted", json!({"fuel": "wood"}))]).await;
    let (operator, buyer) = (server.operator(), system("buyer", 1));
    let both = json!({"interfaces": ["HTTP-INSECURE-JSON", "HTTP-INSECURE-XML"], "endOfValidity": stamp("08:01")});
    server.register(with(registration(system("two-ways", 9), "heat"), both)).await;
    server.register(registration(system("other", 9), "heat")).await;
    server.grant("buyer", "two-ways", "heat").await;
    let response = &operator.post(PATH, dynamic(buyer.clone(), json!({}))).await["response"];
    assert_eq!(each(response, "/provider/systemName"), ["granted", "two-ways"]);
    assert_eq!(each(&response[1]["interfaces"], "/interfaceName"), ["HTTP-INSECURE-JSON"]);
    assert_eq!(each(response, "/warnings/0"), ["TTL_UNKNOWN", "TTL_EXPIRING"]);
    assert_eq!(offered(&server, &dynamic(system("other", 9), json!({}))).await, [""; 0]);
    operator.assert_refused("POST", PATH, dynamic(system("unknown", 9), json!({})), 400, "not registered").await;

    let preferred = json!({"preferredProviders": [{"providerSystem": system("two-ways", 9)}]});
    let wood =
        json!({"requestedService": {"serviceDefinitionRequirement": "heat", "metadataRequirements": {"fuel": "wood"}}});
    for (flags, more, expected) in [
        (json!({}), &wood, &["granted", "two-ways"][..]),
        (json!({"metadataSearch": true}), &wood, &["granted"]),
        (json!({"matchmaking": true}), &preferred, &["two-ways"]),
        (json!({"onlyPreferred": true}), &preferred, &["two-ways"]),
        (json!({"onlyIPv6AddressResponse": true}), &json!({}), &[]),
        (json!({"onlyIPAddressResponse": true, "matchmaking": null}), &preferred, &["two-ways", "granted"]),
    ] {
        assert_eq!(
            offered(&server, &with(dynamic(buyer.clone(), flags.clone()), more.clone())).await,
            expected,
            "{flags}"
        );
    }
    for (flag, words) in [("onlyPreferred", "preferredProviders"), ("triggerInterCloud", "no other clouds")] {
        operator.assert_refused("POST", PATH, dynamic(buyer.clone(), json!({flag: true})), 400, words).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn providers_are_ranked_by_location_kind_distance_and_load() {
    let at = |latitude: f64, more: Value| with(json!({"latitude": latitude.to_string(), "longitude": "10"}), more);
    let server = market_with(&[
        ("elsewhere", at(57.0, json!({"locations": "south"}))),
        ("cars-only", at(57.0, json!({"kinds": "ev"}))),
        ("nowhere", json!({})),
        ("far", at(50.0, json!({}))),
        ("busy", at(57.05, json!({"load": "0.9"}))),
        ("idle", at(57.06, json!({"load": "0.1"}))),
        ("pumps", at(40.0, json!({"kinds": "ev, heatPump"}))),
        ("local", at(30.0, json!({"locations": "north,west"}))),
    ])
    .await;
    let buyer =
        with(system("buyer", 1), json!({"metadata": at(57.0, json!({"location": "west", "kind": "heatPump"}))}));
    assert_eq!(
        offered(&server, &dynamic(buyer, json!({}))).await,
        ["local", "pumps", "idle", "busy", "far", "nowhere", "cars-only", "elsewhere"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_provider_that_was_down_comes_second_for_an_hour() {
    let server = market_with(&[]).await;
    let sockets = [(); 2].map(|()| tokio::net::TcpSocket::new_v4().unwrap());
    for (name, socket) in ["shaky", "steady"].into_iter().zip(&sockets) {
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let load = json!({"metadata": {"load": "0.5"}});
        server.register(with(registration(system(name, socket.local_addr().unwrap().port()), "heat"), load)).await;
        server.grant("buyer", name, "heat").await;
    }
    let [shaky, steady] = sockets;
    let (_steady, ping) = (steady.listen(16).unwrap(), dynamic(system("buyer", 1), json!({"pingProviders": true})));
    assert_eq!(offered(&server, &ping).await, ["steady"]);
    // A review must not send it to the one that did not answer.
    server.register(registration(system("unrelated", 9), "heat")).await;
    server.advance("08:01").await;
    assert_eq!(server.operator().get("/eventhandler/events?event_type=ORCHESTRATION_CHANGED").await["data"], json!([]));
    let _shaky = shaky.listen(16).unwrap();

    // Otherwise a newcomer goes to the one with the fewest consumers.
    for (time, newcomer, expected) in [("08:59", "early", ["steady", "shaky"]), ("09:00", "late", ["shaky", "steady"])]
    {
        server.advance(time).await;
        server.add_system(&system(newcomer, 1)).await;
        for provider in expected {
            server.grant(newcomer, provider, "heat").await;
        }
        assert_eq!(offered(&server, &dynamic(system(newcomer, 1), json!({"pingProviders": true}))).await, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_is_told_of_a_better_provider_also_after_a_restart() {
    let mut server = market_with(&[]).await;
    server.register(with(registration(system("busy", 9), "heat"), json!({"metadata": {"load": "0.9"}}))).await;
    assert_eq!(offered(&server, &dynamic(system("buyer", 1), json!({}))).await, [""; 0]);
    server.grant("buyer", "busy", "heat").await;
    server.advance("08:01").await;
    server.restart("08:02");
    server.register(registration(system("idle", 9), "heat")).await;
    server.grant("buyer", "idle", "heat").await;
    server.advance("08:03").await;
    let events = server.operator().get("/eventhandler/events?event_type=ORCHESTRATION_CHANGED").await;
    let payloads =
        each(&events["data"], "/payload").into_iter().map(|text| text.as_str().unwrap().parse::<Value>().unwrap());
    assert_eq!(each(&payloads.collect(), "/provider/systemName"), ["busy", "idle"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn store_mode_gives_the_best_rule_that_can_be_used() {
    let server = market_with(&[("first", json!({})), ("second", json!({}))]).await;
    let operator = server.operator();
    server.register(registration(system("forbidden", 9), "heat")).await;
    let buyer = operator.get("/authorization/mgmt/intracloud").await["data"][0]["consumerSystem"]["id"].clone();
    let rule = |provider: &str, priority: u32| {
        json!({"serviceDefinitionName": "Heat", "consumerSystemId": buyer, "providerSystem": system(provider, 9),
            "serviceInterfaceName": "http-insecure-json", "priority": priority})
    };
    let rules = json!([rule("second", 3), rule("first", 2), rule("forbidden", 1), rule("unknown", 1)]);
    let rules = operator.post("/orchestrator/mgmt/store", rules).await;
    assert_eq!(each(&rules["data"], "/providerSystem/systemName"), ["second", "first", "forbidden"]);

    let mut form =
        json!({"requesterSystem": system("buyer", 1), "requestedService": {"serviceDefinitionRequirement": "heat"}});
    operator.assert_refused("POST", PATH, &form, 400, "overrideStore").await;
    form["requestedService"]["interfaceRequirements"] = json!(["HTTP-INSECURE-JSON"]);
    assert_eq!(offered(&server, &form).await, ["first"]);
    operator
        .delete("/serviceregistry/unregister?service_definition=heat&system_name=first&address=127.0.0.1&port=9")
        .await;
    assert_eq!(offered(&server, &form).await, ["second"]);

    let by_id = async || each(&operator.get(&format!("{PATH}/{buyer}")).await["response"], "/provider/systemName");
    assert_eq!(by_id().await, [""; 0]);
    let [second, _, forbidden] = &each(&rules["data"], "/id")[..] else { panic!() };
    let priorities = json!({"priorityMap": {second.to_string(): 1, forbidden.to_string(): 3}});
    operator.post("/orchestrator/mgmt/store/modify_priorities", priorities).await;
    assert_eq!(by_id().await, ["second"]);
    assert_eq!(offered(&server, &json!({"requesterSystem": system("buyer", 1)})).await, ["second"]);
    let top = operator.get("/orchestrator/mgmt/store/all_top_priority").await;
    assert_eq!(each(&top["data"], "/id"), std::slice::from_ref(second));
    let own = json!({"consumerSystemId": buyer, "serviceDefinitionName": "heat"});
    assert_eq!(operator.post("/orchestrator/mgmt/store/all_by_consumer", own).await["count"], 3);
}
