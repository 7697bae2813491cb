//! Who may do what.

use futures::future::join_all;
use serde_json::json;

use crate::harness::{Caller, Server, assert_fails, shiftable};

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
async fn a_rule_lets_a_system_find_and_use_one_service_until_it_is_deleted() {
    let mut server = Server::start("08:00");
    let display = server.enroll("display", "system", "");
    let form = json!({
        "requesterSystem": {"systemName": "display", "address": "display@vme.localhost", "port": 0},
        "requestedService": {"serviceDefinitionRequirement": "prices"},
        "orchestrationFlags": {"overrideStore": true},
    });
    assert_eq!(display.post("/orchestrator/orchestration", &form).await["response"], json!([]));

    let operator = server.operator();
    let rule = server.grant("display", "market", "prices").await;
    display.get("/market/prices").await;
    let port = |server: &Server| format!("\"port\":{},", server.https.rsplit(':').next().unwrap());
    let (entries, old_port) = (operator.get("/serviceregistry/mgmt").await.to_string(), port(&server));

    server.restart("08:00");
    // Its entries for HTTP follow it to its new port, and keep their ids.
    assert_eq!(
        server.operator().get("/serviceregistry/mgmt").await.to_string(),
        entries.replace(&old_port, &port(&server))
    );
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
async fn a_home_cannot_send_without_limit() {
    let server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    let (home, _) = server.xmpp_as("home-1", "test").await;
    let path = "/aggregator/flexoffers";
    assert_eq!(home.call("POST", path, " ".repeat(9 << 20)).await.0, 413);
    home.assert_refused("POST", path, "{}\n".repeat(40_000), 413, "at most 32768 offers").await;
    home.post(path, shiftable("1", "09:00", "10:00", &[1.0])).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_past_its_rate_is_refused_and_nobody_else() {
    let server = Server::start_with(&["--rate-limit", "1"]);
    let (hasty, calm) = (server.enroll("hasty", "home", ""), server.enroll("calm", "home", ""));
    let burst = async |caller: &Caller| join_all((0..200).map(|_| caller.call("GET", "/market/echo", ""))).await;
    let answers = burst(&hasty).await;
    assert!(answers.iter().filter(|(status, _)| *status == 200).count() >= 10);
    let (_, refusal) = answers.iter().find(|(status, _)| *status == 429).unwrap();
    assert!(refusal["detail"].as_str().unwrap().contains("1 requests a second"), "{refusal}");
    calm.get("/market/echo").await;
    assert!(burst(&server.operator()).await.iter().all(|(status, _)| *status == 200));
}

#[tokio::test(flavor = "multi_thread")]
async fn insecure_mode_trusts_programs_on_this_machine_but_no_web_page() {
    let server = Server::start_with(&["--insecure"]);
    server.with_token("").get("/serviceregistry/mgmt").await;
    server.with_token("guess").assert_refused("GET", "/serviceregistry/mgmt", "", 401, "not known").await;
    server.enroll("home-1", "home", "").assert_refused("GET", "/serviceregistry/mgmt", "", 401, "no rule").await;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (header, value) in
        [("Origin", "https://example.org"), ("Host", "example.org"), ("Sec-Fetch-Site", "cross-site")]
    {
        let request = client.get(format!("{}/serviceregistry/mgmt", server.http)).header(header, value);
        assert_eq!(request.send().await.unwrap().status(), 401, "{header}");
    }
    for open in [["--public-host", "vme.example.org"], ["--xmpp", "0.0.0.0:0"], ["--https", "0.0.0.0:0"]] {
        assert_fails(server.command(&["serve", "--insecure"]).args(open).output().unwrap(), 2, "loopback");
    }
}
