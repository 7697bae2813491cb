//! Checks by programs that share no code with ours.

use std::{fs, path::Path, process::Command};

use serde_json::Value;

use crate::harness::{Server, shiftable, stamp, stdout_of};

fn python(script: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(script));
    command
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python 3.11"]
async fn a_fleet_on_ten_feeders_passes_the_independent_check() {
    let server = Server::start("08:00");
    let (operator, fleet) = (server.operator(), server.path("fleet"));
    stdout_of(python("../bench/fleet.py").arg(&fleet).args(["--offers=2000", "--feeder-size=200", "--day=2030-03-05"]));
    let file = |name| fs::read_to_string(fleet.join(name)).unwrap();
    operator.put("/market/prices", file("prices.csv")).await;
    operator.put("/market/grid", file("grid.csv")).await;
    operator.post("/aggregator/flexoffers", file("offers.jsonl")).await;
    let summary = operator.post("/aggregator/schedule", "").await;
    let offers = operator.get("/aggregator/flexoffers?limit=10000").await;

    let lines: String = offers["flexOffer"].as_array().unwrap().iter().map(|offer| format!("{offer}\n")).collect();
    fs::write(server.path("plan.jsonl"), lines).unwrap();
    fs::write(server.path("report.json"), summary.to_string()).unwrap();
    let mut check = python("../bench/check_plan.py");
    check.current_dir(&server.folder).args(["fleet", "plan.jsonl", "--report", "report.json"]);
    let verdict: Value = serde_json::from_str(&stdout_of(&mut check)).unwrap();
    assert_eq!((&verdict["offers"], verdict["overloadKwh"].as_f64()), (&2000.into(), Some(0.0)));
    assert!(verdict["missedSaving"].as_f64().unwrap() <= 0.015, "{verdict}");
    for figure in ["cost", "lowerBound"] {
        assert!(
            (verdict[figure].as_f64().unwrap() - summary[figure].as_f64().unwrap()).abs() < 0.01,
            "{figure}: {verdict}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with slixmpp"]
async fn slixmpp_sends_an_offer_and_reads_its_schedule() {
    let server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
    let call = |method: &str, resource: &str, body: String| {
        let mut command = python("tests/slixmpp_call.py");
        let output =
            stdout_of(command.arg(server.path("home-1")).args(["aggregator.vme.localhost", method, resource, &body]));
        serde_json::from_str::<Value>(&output).unwrap()
    };
    let reply = call("POST", "/flexoffers", shiftable("1", "09:00", "11:00", &[1.0; 4]).to_string());
    assert_eq!(reply["flexOffer"][0]["state"], "accepted");
    server.operator().post("/aggregator/schedule", "").await;
    assert_eq!(call("GET", "/flexoffers/1", String::new())["flexOfferSchedule"]["startTime"], stamp("10:00"));
}

fn trade_with_arrowheads_client(server: &Server, core: &str, policy: &str) {
    stdout_of(python("tests/arrowhead_roundtrip.py").args([core, policy]).arg(server.folder.path()));
}

#[test]
#[ignore = "needs Python with arrowhead-client"]
fn arrowheads_client_works_in_plain_mode() {
    let server = Server::start_with(&["--insecure"]);
    trade_with_arrowheads_client(&server, &server.http, "NOT_SECURE");
}

#[test]
#[ignore = "needs Python with arrowhead-client"]
fn arrowheads_client_works_with_certificates_and_tokens() {
    for policy in ["CERTIFICATE", "TOKEN"] {
        let server = Server::start_with(&[]);
        for (name, role) in [("admin", "operator"), ("seller", "system"), ("buyer", "system"), ("stranger", "home")] {
            server.enroll(name, role, "");
        }
        trade_with_arrowheads_client(&server, &server.https, policy);
    }
}
