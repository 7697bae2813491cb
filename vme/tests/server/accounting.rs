//! Usage, the audit trail and the figures for Prometheus.

use serde_json::json;

use crate::{
    arrowhead::each,
    harness::{Server, at, shiftable},
};

#[tokio::test(flavor = "multi_thread")]
async fn calls_and_bytes_are_counted_by_caller_and_service_for_400_days() {
    let server = Server::start("08:00");
    let (operator, home) = (server.operator(), server.enroll("home-1", "home", ""));
    let offer = shiftable("1", "09:00", "10:00", &[1.0]).to_string();
    let reply = home.post("/aggregator/flexoffers", &offer).await;
    server.xmpp_as("home-1", "box").await.0.post("/aggregator/flexoffers", &offer).await;
    home.call("GET", "/market/grid", "").await;
    let usage = async |filter: &str| operator.get(&format!("/authorization/mgmt/usage?caller=home-1&{filter}")).await;
    let expected = json!([{
        "caller": "home-1", "provider": "aggregator", "service": "flex-offers", "calls": 2, "failures": 0,
        "bytesReceived": 2 * offer.len(), "bytesSent": 2 * reply.to_string().len(),
    }]);
    assert_eq!(usage("provider=aggregator&from=2030-03-05&to=2030-03-05").await["data"], expected);
    assert_eq!(usage("limit=1").await["next"], "1");
    assert_eq!(each(&usage("after=1").await["data"], "/failures"), [1]);
    assert_eq!(usage("from=2030-03-06").await["data"], json!([]));

    home.delete("/aggregator/flexoffers/1").await;
    for (days, rows) in [(399, 2), (400, 0)] {
        usage("").await;
        operator.put("/clock/time", json!({"now": at("08:00") + chrono::TimeDelta::days(days)})).await;
        operator.get("/market/echo").await;
        assert_eq!(usage("").await["data"].as_array().unwrap().len(), rows, "{days}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_change_to_identities_rules_prices_and_limits_is_audited() {
    let mut server = Server::start("08:00");
    let grid = server.enroll("grid", "grid", "");
    let rule = server.grant("grid", "aggregator", "rounds").await;
    server.operator().delete(&format!("/authorization/mgmt/intracloud/{rule}")).await;
    server.grant("grid", "market", "bidding").await;
    server.set_hourly_prices("09:00", &[10.0, 20.0]).await;
    let file = "start,location,base_kw,import_limit_kw,export_limit_kw\n,,0,7,\n";
    grid.put("/market/grid", file).await;
    grid.call("PUT", "/market/grid", "nonsense").await;
    server.restart("08:01");
    server.advance("08:02").await;
    server.operator().post("/authorization/mgmt/identities/grid/rotate", "").await;
    server.operator().delete("/authorization/mgmt/identities/grid").await;

    let audit = async |filter: &str| {
        server.operator().get(&format!("/authorization/mgmt/audit?{filter}")).await["data"].clone()
    };
    assert_eq!(
        each(&audit("actor=operator").await, "/action"),
        [
            "identity.enroll",
            "identity.enroll",
            "rule.add",
            "rule.remove",
            "rule.add",
            "prices.set",
            "identity.rotate",
            "identity.revoke",
            "rule.remove"
        ]
    );
    assert_eq!(each(&audit("actor=grid").await, "/detail/file/text"), [file]);
    assert_eq!(
        audit("action=rule.add&limit=1").await[0]["detail"],
        json!({"id": rule, "consumerSystem": "grid", "providerSystem": "aggregator", "serviceDefinition": "rounds", "interfaces": ["XMPP-SECURE-JSON"]})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn prometheus_needs_a_rule() {
    let server = Server::start("08:00");
    let scraper = server.enroll("prometheus", "home", "");
    scraper.assert_refused("GET", "/metrics", "", 401, "no rule").await;
    server.grant("prometheus", "serviceregistry", "vme-metrics").await;
    let (home, _) = server.xmpp_as("prometheus", "box").await;
    home.get("/market/prices").await;
    let text = scraper.get("/metrics").await;
    for line in ["vme_requests_total{provider=\"market\",service=\"prices\",status=\"2xx\"} 1", "vme_xmpp_clients 1"] {
        assert!(text.as_str().unwrap().lines().any(|other| other == line), "{line}: {text}");
    }
}
