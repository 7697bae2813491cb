//! The Service Registry.

use serde_json::{Value, json};

use crate::{
    arrowhead::{each, registration, system, with},
    harness::{Server, stamp},
};

const REGISTER: &str = "/serviceregistry/register";

async fn found(server: &Server, service: &str, filter: Value) -> Vec<Value> {
    let form = with(json!({"serviceDefinitionRequirement": service}), filter);
    each(&server.operator().post("/serviceregistry/query", form).await["serviceQueryData"], "/provider/systemName")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_system_registers_only_its_own_services() {
    let server = Server::start("08:00");
    let sensor = server.enroll("sensor", "trader", "");
    let form = |name: &str, service: &str| registration(system(name, 9), service);
    sensor.assert_refused("POST", REGISTER, form("market", "temperature"), 401, "is not market").await;
    sensor.assert_refused("POST", REGISTER, form("sensor", "hosted-flex-offers"), 401, "reserved").await;
    server
        .operator()
        .assert_refused("POST", "/serviceregistry/mgmt/systems", system("orchestrator", 9), 400, "own services")
        .await;
    for (wrong, words) in [
        (json!({"interfaces": ["HTTP"]}), "HTTP-SECURE-JSON"),
        (json!({"interfaces": []}), "1 to 16"),
        (json!({"secure": "CERTIFICATE"}), "authenticationInfo"),
        (
            json!({"secure": "TOKEN", "providerSystem": with(system("sensor", 9), json!({"authenticationInfo": "AAAA"}))}),
            "RSA",
        ),
        (json!({"providerSystem": with(system("sensor", 9), json!({"address": "http://host/"}))}), "no host name"),
        (json!({"endOfValidity": "tomorrow"}), "endOfValidity"),
        (json!({"metadata": {"long": "x".repeat(20_000)}}), "16 kB"),
    ] {
        sensor.assert_refused("POST", REGISTER, with(form("sensor", "temperature"), wrong), 400, words).await;
    }
    assert_eq!(server.operator().get("/serviceregistry/mgmt/systems").await.to_string().matches("sensor").count(), 2);

    let entry = sensor
        .post(REGISTER, with(form("Sensor", " Temperature"), json!({"serviceUri": "now", "version": null})))
        .await;
    assert_eq!(
        (&entry["serviceUri"], &entry["version"], &entry["secure"]),
        (&json!("now"), &json!(1), &json!("NOT_SECURE"))
    );
    assert!(!entry.to_string().contains("null") && entry["provider"]["authenticationInfo"] == "", "{entry}");
    let again = with(form("sensor", "temperature"), json!({"serviceUri": "now"}));
    sensor.assert_refused("POST", REGISTER, again, 400, "already exists.").await;
    let query = json!({"serviceDefinitionRequirement": "temperature"});
    sensor.assert_refused("POST", "/serviceregistry/query", query, 401, "only core services").await;

    let path = "/serviceregistry/unregister?service_definition=temperature&system_name=sensor&address=127.0.0.1&port=9";
    sensor.assert_refused("DELETE", &format!("{path}&service_uri=other"), "", 400, "has not registered").await;
    sensor.delete(path).await;
    assert_eq!(found(&server, "temperature", json!({})).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_filter_of_a_query_narrows_it() {
    let server = Server::start("08:00");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let old =
        json!({"interfaces": ["http-insecure-json", "COAP-INSECURE-JSON"], "metadata": {"unit": "C"}, "version": 2});
    server.register(with(registration(system("old", port), "temperature"), old)).await;
    // The listener is on 127.0.0.1 alone.
    let provider = json!({"systemName": "new", "address": "::1", "port": port, "authenticationInfo": "AAAA"});
    server.register(with(registration(provider, "temperature"), json!({"secure": "CERTIFICATE", "version": 5}))).await;
    for (filter, expected) in [
        (json!({"interfaceRequirements": [null], "securityRequirements": []}), &["old", "new"][..]),
        (json!({"interfaceRequirements": [null, "coap-insecure-json"]}), &["old"]),
        (json!({"securityRequirements": ["TOKEN", "CERTIFICATE"]}), &["new"]),
        (json!({"metadataRequirements": {"unit": "C"}}), &["old"]),
        (json!({"metadataRequirements": {"unit": "C", "room": "hall"}}), &[]),
        (json!({"minVersionRequirement": 3}), &["new"]),
        (json!({"maxVersionRequirement": 2}), &["old"]),
        (json!({"versionRequirement": 5, "maxVersionRequirement": 2}), &["new"]),
        (json!({"providerAddressTypeRequirements": ["IPV6", "HOSTNAME"]}), &["new"]),
        (json!({"pingProviders": true}), &["old"]),
    ] {
        assert_eq!(found(&server, "Temperature", filter.clone()).await, expected, "{filter}");
    }
    let form = json!({"serviceDefinitionRequirement": "temperature", "interfaceRequirements": ["COAP-INSECURE-JSON"]});
    let results = server.operator().post("/serviceregistry/query/multi", json!({"forms": [form]})).await;
    let hits = &results["results"][0];
    assert_eq!(hits["unfilteredHits"], 2);
    assert_eq!(each(&hits["serviceQueryData"][0]["interfaces"], "/interfaceName"), ["COAP-INSECURE-JSON"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_expires_also_across_a_restart() {
    let mut server = Server::start("08:00");
    for (name, end) in [("early", "2030-03-05 09:00:00".into()), ("late", stamp("10:00"))] {
        server.register(with(registration(system(name, 9), "temperature"), json!({"endOfValidity": end}))).await;
    }
    server.advance("09:00").await;
    assert_eq!(found(&server, "temperature", json!({})).await, ["late"]);
    server.restart("09:30");
    server.advance("10:00").await;
    assert!(!server.operator().get("/serviceregistry/mgmt").await.to_string().contains("temperature"));
}

#[tokio::test(flavor = "multi_thread")]
async fn anybody_finds_the_core_services_as_arrowheads_clients_do() {
    let server = Server::start("08:00");
    let system = server.enroll("client", "home", "");
    for (service, uri) in [
        ("orchestration-service", "/orchestrator/orchestration"),
        ("auth-public-key", "/authorization/publickey"),
        ("event-publish", "/eventhandler/publish"),
        ("event-subscribe", "/eventhandler/subscribe"),
        ("event-unsubscribe", "/eventhandler/unsubscribe"),
    ] {
        let hits = system.post("/serviceregistry/query", json!({"serviceDefinitionRequirement": service})).await;
        let (entry, provider) = (&hits["serviceQueryData"][0], &hits["serviceQueryData"][0]["provider"]);
        assert_eq!(
            (&entry["serviceUri"], &entry["interfaces"][0]["interfaceName"]),
            (&json!(uri), &json!("HTTP-SECURE-JSON"))
        );
        assert_eq!(format!("https://{}:{}", provider["address"].as_str().unwrap(), provider["port"]), server.https);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_are_paged_and_deleting_takes_what_depends_on_it() {
    let server = Server::start("08:00");
    let (operator, systems) = (server.operator(), "/serviceregistry/mgmt/systems");
    let before = operator.get(systems).await["count"].as_u64().unwrap();
    for name in ["a", "b", "c"] {
        server.add_system(&system(name, 9)).await;
    }
    let page = operator.get(&format!("{systems}?page=1&item_per_page=1&direction=desc&sort_field=id")).await;
    assert_eq!((each(&page["data"], "/systemName"), &page["count"]), (vec![json!("b")], &json!(before + 3)));
    operator.assert_refused("GET", &format!("{systems}?page=1"), "", 400, "item_per_page").await;
    operator.assert_refused("GET", &format!("{systems}/999"), "", 400, "no system").await;

    let entry = server.register(registration(system("a", 9), "temperature")).await;
    server.register(registration(system("a", 9), "humidity")).await;
    for (consumer, service) in [("b", "temperature"), ("b", "humidity"), ("c", "humidity")] {
        server.grant(consumer, "a", service).await;
    }
    let check = json!({
        "consumer": system("b", 9), "serviceDefinitionId": entry["serviceDefinition"]["id"],
        "providerIdsWithInterfaceIds": [{"id": entry["provider"]["id"], "idList": [entry["interfaces"][0]["id"], 999]}, {"id": 1, "idList": [1]}],
    });
    assert_eq!(
        operator.post("/authorization/intracloud/check", check).await["authorizedProviderIdsWithInterfaceIds"],
        json!([{"id": entry["provider"]["id"], "idList": [entry["interfaces"][0]["id"]]}])
    );
    let consumers =
        async || each(&operator.get("/authorization/mgmt/intracloud").await["data"], "/consumerSystem/systemName");
    operator.delete(&format!("/serviceregistry/mgmt/services/{}", entry["serviceDefinition"]["id"])).await;
    assert_eq!(consumers().await, ["b", "c"]);
    operator.delete("/serviceregistry/unregister-system?system_name=b&address=127.0.0.1&port=9").await;
    assert_eq!(consumers().await, ["c"]);
    operator.delete(&format!("{systems}/{}", entry["provider"]["id"])).await;
    assert_eq!((consumers().await.len(), found(&server, "humidity", json!({})).await.len()), (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_cannot_fill_the_registry() {
    let server = Server::start("08:00");
    let home = server.enroll("home-1", "home", "");
    let form =
        |uri: usize| with(registration(system("home-1", 9), "temperature"), json!({"serviceUri": uri.to_string()}));
    for uri in 0..100 {
        home.post(REGISTER, form(uri)).await;
    }
    home.assert_refused("POST", REGISTER, form(100), 400, "has 100 entries").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn loosely_written_forms_mean_the_same() {
    let server = Server::start("08:00");
    let entry = server
        .register(json!({
            "serviceDefinition": "echo", "interfaces": ["HTTP-INSECURE-JSON", null], "secure": "Not_Secure",
            "providerSystem": {"systemName": "sensor", "address": " Host.Example ", "port": "8080", "metadata": null},
            "metadata": {"load": 0.5, "room": null}, "endOfValidity": "2030-03-06T01:00:00.123+01:00",
        }))
        .await;
    assert_eq!(
        ["/provider/address", "/provider/port", "/metadata", "/endOfValidity"]
            .map(|field| entry.pointer(field).unwrap().clone()),
        [json!("host.example"), json!(8080), json!({"load": "0.5"}), json!("2030-03-06T00:00:00Z")]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_everything_spares_our_own_services() {
    let server = Server::start("08:00");
    let operator = server.operator();
    let before = operator.get("/serviceregistry/mgmt").await;
    let entry = server.register(registration(system("sensor", 9), "temperature")).await;
    let interface = format!("/serviceregistry/mgmt/interfaces/{}", entry["interfaces"][0]["id"]);
    operator.assert_refused("DELETE", &interface, "", 400, "an entry or a rule needs").await;
    let lists = ["", "/systems", "/services", "/interfaces"].map(|list| format!("/serviceregistry/mgmt{list}"));
    for list in lists.iter().map(String::as_str).chain(["/eventhandler/mgmt/subscriptions"]) {
        for id in each(&operator.get(list).await["data"], "/id") {
            operator.call("DELETE", &format!("{list}/{id}"), "").await;
        }
    }
    let market = "/serviceregistry/unregister-system?system_name=market&address=market.vme.localhost&port=0";
    operator.assert_refused("DELETE", market, "", 400, "own services").await;
    assert_eq!(operator.get("/serviceregistry/mgmt").await, before);
    assert_eq!(operator.get("/eventhandler/mgmt/subscriptions").await["count"], 4);
}
