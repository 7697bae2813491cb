//! `vme agent`, which is a process of its own with a clock of its own.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::json;

use super::watch::Watch;
use crate::harness::{Caller, Process, Server, assert_fails, at, eventually, hourly, shiftable, stamp};

const CAR: &str = r#"
timezone = "Europe/Berlin"

[devices.it]
kind = "ev"
powerKw = 10
energyKwh = 20
rules = [{ from = "10:00", until = "14:00" }]
"#;

fn start(server: &Server, time: &str) -> (Process, Watch) {
    let flags = ["--credentials", "home-1", "--config", "home.toml", "--http", "127.0.0.1:0", "--simulated-time"];
    let mut command = server.command(&["agent"]);
    let mut process =
        Process(command.args(flags).arg(stamp(time)).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let line = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let base = line.split(' ').find_map(|word| word.strip_suffix("/agent")).unwrap();
    let home = server.http_as("home-1").at(base);
    (process, Watch { clock: home.clone(), home, now: at(time), runs: Vec::new() })
}

/// Lets a little time pass at the agent again and again, since its link comes up by the real clock.
async fn until_it_holds(car: &mut Watch, what: &str, holds: impl AsyncFn(&Watch) -> bool) {
    eventually(what, async || {
        car.until_time(car.now + chrono::TimeDelta::seconds(2)).await;
        holds(car).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_charges_by_its_schedule_while_the_server_is_away_and_then_catches_up() {
    let mut server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 100.0, 20.0, 100.0]).await;
    server.enroll("home-1", "home", "");
    std::fs::write(server.path("home.toml"), CAR).unwrap();
    let (agent, mut car) = start(&server, "08:00");
    until_it_holds(&mut car, "it is accepted", async |car| {
        car.home.get("/agent/flexoffers/it-1").await["state"] == "accepted"
    })
    .await;
    server.advance("08:01").await;
    assert_eq!(car.home.get("/agent/ders/it").await["offer"]["nextStart"], stamp("09:00"));
    assert_eq!(server.operator().get("/aggregator/flexoffers/it-1/state").await["state"], "assigned");
    let stranger = server.enroll("home-2", "home", "");
    let (neighbour, _) = server.xmpp_as("home-2", "box").await;
    let Caller::Xmpp(neighbour) = neighbour else { unreachable!() };
    let request = axum::http::Request::get("/ders").body(axum::body::Body::empty()).unwrap();
    assert_eq!(neighbour.send(&"home-1@vme.localhost/vme-agent".parse().unwrap(), request).await.status(), 401);
    let Caller::Http { base, .. } = &car.home else { unreachable!() };
    stranger.at(base).assert_refused("GET", "/agent/ders", "", 401, "token").await;

    // Both are killed at minute 90, and only the agent comes back.
    for (time, kwh) in [("09:00", 100.0), ("10:00", 110.0), ("10:30", 110.0)] {
        server.advance(time).await;
        car.until(time).await;
        car.report(json!({"meterKwh": kwh})).await;
    }
    server.kill();
    drop(agent);
    let (_agent, again) = start(&server, "10:30");
    let mut car = Watch { runs: car.runs, ..again };
    for (time, kwh) in [("11:00", 110.0), ("12:00", 120.0), ("13:00", 120.0)] {
        car.until(time).await;
        car.report(json!({"meterKwh": kwh})).await;
    }
    assert_eq!(car.told(), ["09:00-10:00 10 kW", "11:00-12:00 10 kW"]);
    assert_eq!(car.home.get("/agent/flexoffers/it-1/state").await["consumedKwh"], 20.0);

    server.restart_in_place("13:30");
    let home = server.http_as("home-1");
    until_it_holds(&mut car, "it has caught up", async |_| {
        home.get("/aggregator/flexoffers/it-1").await["state"] == "executed"
    })
    .await;
    assert_eq!(hourly(&home.get("/aggregator/flexoffers/it-1").await), [10.0, 0.0, 10.0, 0.0]);
    let metered = format!("/market/readings?device=it&from={}&to={}", stamp("09:00"), stamp("13:00"));
    until_it_holds(&mut car, "the market has its readings", async |_| {
        let slots = home.get(&metered).await["slots"].take();
        slots.as_array().unwrap().iter().map(|slot| slot["energy"].as_f64()).sum::<Option<f64>>() == Some(20.0)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_runs_the_default_if_it_never_reaches_the_server() {
    let mut server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    server.kill();
    std::fs::write(server.path("home.toml"), CAR).unwrap();
    let (_agent, mut car) = start(&server, "08:50");
    car.until("13:00").await;
    assert_eq!(car.told(), ["09:00-11:00 10 kW"]);
    assert!(car.reason().await.contains("no schedule came"));
}

#[test]
fn a_wrong_setting_is_named() {
    let server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    for (from, to, words) in [
        ("powerKw", "power", "line 4"),
        ("= 20", "= -20", "devices.it: energyKwh"),
        ("Europe/Berlin", "Berlin", "Berlin"),
        ("timezone = ", "# ", "needs a timezone"),
    ] {
        std::fs::write(server.path("home.toml"), CAR.replace(from, to)).unwrap();
        let flags = ["agent", "--credentials", "home-1", "--config", "home.toml"];
        assert_fails(server.command(&flags).output().unwrap(), 2, words);
    }
    assert_fails(server.command(&["agent", "--credentials", "nobody"]).output().unwrap(), 2, "credentials.toml");
    assert_fails(
        server.command(&["agent", "--credentials", "home-1", "--http", "0.0.0.0:0"]).output().unwrap(),
        2,
        "loopback",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_that_acts_as_an_agent_speaks_only_for_itself_and_only_of_what_it_offered() {
    let server = Server::start("08:00");
    let (by_http, _) = (server.enroll("home-1", "home", ""), server.enroll("home-2", "home", ""));
    let (agent, _) = server.xmpp_as("home-1", "vme-agent").await;
    let news = |owner: &str, kwh: f64| {
        let run = json!({"schedule": {"start": at("09:00"), "energy": [kwh]}, "executed": false});
        json!([{"owner": owner, "id": "a", "terms": shiftable("a", "09:00", "10:00", &[1.0]), "run": run}])
    };
    by_http.assert_refused("POST", "/aggregator/hosted", news("home-1", 1.0), 400, "vme agent").await;
    agent.assert_refused("POST", "/aggregator/hosted", news("home-2", 1.0), 400, "its own").await;
    let answer =
        async |kwh| agent.post("/aggregator/hosted", news("home-1", kwh)).await["flexOffer"][0]["state"].take();
    assert_eq!([answer(1e6).await, answer(1.0).await], ["rejected", "accepted"]);
}
