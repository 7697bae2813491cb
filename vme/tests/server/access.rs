//! Who may do what.

use serde_json::json;

use crate::harness::{Server, shiftable};

const ROLES: [&str; 4] = ["home", "trader", "grid", "system"];

#[tokio::test(flavor = "multi_thread")]
async fn every_service_needs_a_caller() {
    let server = Server::start("08:00");
    let (nobody, impostor) = (server.with_token(""), server.with_token("guess"));
    for service in ["serviceregistry", "authorization", "orchestrator", "aggregator", "market", "agent", "clock"] {
        for path in ["echo", "no-such-route"] {
            nobody.assert_refused("GET", &format!("/{service}/{path}"), "", 401, "Bearer").await;
        }
        assert_eq!(server.operator().get(&format!("/{service}/echo")).await, "Got it!");
    }
    impostor.assert_refused("GET", "/market/prices", "", 401, "not known").await;
    assert_eq!(nobody.get("/health").await, "ok");
    nobody.assert_refused("GET", "/no-such-service", "", 404, "/aggregator").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_role_has_its_own_routes_on_both_transports() {
    let server = Server::start("08:00");
    let routes = [
        ("POST", "/aggregator/flexoffers", &["home"][..]),
        ("POST", "/aggregator/hosted", &[]),
        ("POST", "/aggregator/news", &[]),
        ("POST", "/aggregator/schedule", &[]),
        ("GET", "/aggregator/aggfos", &[]),
        ("GET", "/market/prices", &["home", "trader", "grid"]),
        ("PUT", "/market/prices", &[]),
        ("GET", "/market/grid", &["trader", "grid"]),
        ("PUT", "/market/grid", &["grid"]),
        ("PUT", "/market/position", &["trader"]),
        ("GET", "/agent/ders", &["home"]),
        ("PUT", "/agent/schedules", &["trader"]),
        ("PUT", "/clock/time", &[]),
        ("POST", "/authorization/mgmt/identities", &[]),
        ("GET", "/serviceregistry/mgmt", &[]),
        ("POST", "/orchestrator/orchestration", &ROLES),
    ];
    for role in ROLES {
        for caller in [server.enroll(role, role, ""), server.xmpp_as(role, "test").await.0] {
            for (method, path, allowed) in routes {
                let (status, body) = caller.call(method, path, "").await;
                assert_eq!(![401, 403].contains(&status), allowed.contains(&role), "{role}: {method} {path}: {body}");
                assert!(status < 500 && status != 404, "{role}: {method} {path}: {body}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_lets_a_system_find_and_use_one_service_until_it_is_deleted() {
    let mut server = Server::start("08:00");
    let display = server.enroll("display", "system", "");
    let form = json!({
        "requesterSystem": {"systemName": "display", "address": "display@vme.localhost", "port": 0},
        "requestedService": {"serviceDefinitionRequirement": "prices"},
    });
    assert_eq!(display.post("/orchestrator/orchestration", &form).await["response"], json!([]));

    let operator = server.operator();
    let entry = &operator.post("/serviceregistry/query", &form["requestedService"]).await["serviceQueryData"][0];
    let systems = operator.get("/serviceregistry/mgmt/systems").await;
    let consumer = systems["data"].as_array().unwrap().iter().find(|system| system["systemName"] == "display").unwrap();
    let rule = json!({
        "consumerId": consumer["id"], "providerIds": [entry["provider"]["id"]],
        "serviceDefinitionIds": [entry["serviceDefinition"]["id"]], "interfaceIds": [entry["interfaces"][0]["id"]],
    });
    let rule = operator.post("/authorization/mgmt/intracloud", rule).await["data"][0]["id"].clone();
    display.get("/market/prices").await;
    let entries = operator.get("/serviceregistry/mgmt").await;

    server.restart("08:00");
    assert_eq!(server.operator().get("/serviceregistry/mgmt").await, entries);
    let display = server.http_as("display");
    assert_eq!(
        display.post("/orchestrator/orchestration", &form).await["response"][0]["provider"]["systemName"],
        "market"
    );
    display.get("/market/prices").await;
    display.assert_refused("GET", "/market/grid", "", 403, "no rule").await;
    server.operator().delete(&format!("/authorization/mgmt/intracloud/{rule}")).await;
    display.assert_refused("GET", "/market/prices", "", 403, "no rule").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_system_registers_only_its_own_services() {
    let server = Server::start("08:00");
    let (sensor, operator) = (server.enroll("sensor", "trader", ""), server.operator());
    let form = |system: &str, service: &str| {
        json!({
            "providerSystem": {"systemName": system, "address": "127.0.0.1", "port": 9}, "serviceDefinition": service,
            "interfaces": ["http-insecure-json", "COAP-INSECURE-JSON"], "metadata": {"unit": "C"}, "version": 2,
        })
    };
    let path = "/serviceregistry/register";
    sensor.assert_refused("POST", path, form("market", "temperature"), 401, "is not market").await;
    sensor.assert_refused("POST", path, form("sensor", "hosted-flex-offers"), 401, "reserved").await;
    sensor.post(path, form("Sensor", " Temperature")).await;
    sensor.assert_refused("POST", path, form("sensor", "temperature"), 400, "already exists.").await;

    let hits = async |key: &str, value| {
        let found = operator
            .post("/serviceregistry/query", json!({"serviceDefinitionRequirement": "temperature", key: value}))
            .await;
        found["serviceQueryData"].as_array().unwrap().len()
    };
    for (key, matching, other) in [
        ("interfaceRequirements", json!([null, "HTTP-INSECURE-JSON"]), json!(["HTTP-SECURE-JSON"])),
        ("securityRequirements", json!([null]), json!(["TOKEN"])),
        ("metadataRequirements", json!({"unit": "C"}), json!({"unit": "F"})),
        ("minVersionRequirement", json!(2), json!(3)),
    ] {
        assert_eq!((hits(key, matching).await, hits(key, other).await), (1, 0), "{key}");
    }
    sensor
        .delete(
            "/serviceregistry/unregister?service_definition=temperature&system_name=sensor&address=127.0.0.1&port=9",
        )
        .await;
    assert_eq!(hits("versionRequirement", json!(2)).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_cannot_send_without_limit() {
    let server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    let (home, _) = server.xmpp_as("home-1", "test").await;
    let path = "/aggregator/flexoffers";
    assert_eq!(home.call("POST", path, " ".repeat(9 << 20)).await.0, 413);
    home.assert_refused("POST", path, "{}\n".repeat(40_000), 413, "at most 32768 offers").await;
    home.post(path, shiftable("1", "09:00", "10:00", &[1.0])).await;
}
