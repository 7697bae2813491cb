//! `vme agent` with the files of examples/ as they are shipped, against Mosquitto.

mod mosquitto;

use std::process::Command;

use chrono::{TimeDelta, Utc};
use flexoffer::Time;
use serde_json::{Value, json};

use self::mosquitto::{Mosquitto, PASSWORD, Peer};
use crate::{
    harness::{Caller, Process, Server, assert_fails, eventually},
    washer::{await_plan, own_agent},
};

const AVAILABILITY: &str = "vme/home-1/status";

struct Home {
    server: Server,
    broker: Mosquitto,
    peer: Peer,
    /// Where the agent's clock starts. It is tomorrow, since timers are counted from the real time.
    noon: Time,
}

impl Home {
    async fn with_market() -> Self {
        let noon = (Utc::now() + TimeDelta::days(1)).date_naive().and_hms_opt(12, 0, 0).unwrap().and_utc();
        let (server, broker) =
            (Server::start_with(&["--simulated-time", &noon.to_rfc3339()]), Mosquitto::start().await);
        server.enroll("home-1", "home", "");
        Self { server, peer: broker.peer().await, broker, noon }
    }

    /// Its market is away, so its devices run by default or by their owner's wish.
    async fn new() -> Self {
        let mut home = Self::with_market().await;
        home.server.kill();
        home
    }

    fn command(&self, config: &str) -> Command {
        let mut command =
            self.server.command(&["agent", "--config", config, "--simulated-time", &self.noon.to_rfc3339()]);
        command.env("VME_MQTT_URL", format!("mqtt://127.0.0.1:{}", self.broker.port));
        command
    }

    async fn start(&self, example: &str) -> (Process, Caller) {
        let started = own_agent(
            &self.server,
            self.command(&format!("{}/../examples/{example}.toml", env!("CARGO_MANIFEST_DIR"))),
        );
        self.peer.until(AVAILABILITY, "online").await;
        started
    }

    async fn advance(&self, agent: &Caller, minutes: i64) {
        agent.put("/clock/time", json!({"now": self.noon + TimeDelta::minutes(minutes)})).await;
    }
}

async fn await_status(agent: &Caller, id: &str, status: Value) {
    let has_it = async || agent.get(&format!("/agent/ders/{id}")).await["status"] == status;
    eventually(&format!("{id} has the status {status}"), has_it).await;
}

fn time(json: &Value) -> Time {
    json.as_str().unwrap_or_else(|| panic!("{json} is no time")).parse().unwrap()
}

/// Checks that a timer which was set after `since` ends five seconds after the device's setpoint.
async fn assert_timer(agent: &Caller, id: &str, seconds: i64, since: Time) {
    let end = time(&agent.get(&format!("/agent/ders/{id}")).await["setpoint"]["until"]) + TimeDelta::seconds(5);
    assert!(
        ((end - Utc::now()).num_seconds()..=(end - since).num_seconds()).contains(&seconds),
        "{seconds} s until {end}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn a_tasmota_plug_follows_its_schedule_and_its_counter_becomes_readings() {
    let (commands, off) = ("cmnd/dishwasher/Backlog", "TimedPower1; Power1 OFF");
    let home = Home::new().await;
    let report = |watts: u32, kwh: f64| json!({"Time": "2030-03-05T13:00:00", "ENERGY": {"Total": kwh, "Today": 0.2, "Power": watts}});
    home.peer.retain("tele/dishwasher/SENSOR", &report(2000, 3.0).to_string()).await;
    home.peer.retain("tele/dishwasher/LWT", "Online").await;
    let (_process, agent) = home.start("tasmota").await;
    assert_eq!(home.peer.next(commands).await, off);
    await_status(&agent, "dishwasher", json!({"online": true})).await;

    // The rule's window opens at 22:00 in Berlin, and with no market the default starts it then.
    let (opens, since) = (time(&agent.get("/agent/flexoffers").await["flexOffer"][0]["startAfterTime"]), Utc::now());
    let opens = (opens - home.noon).num_minutes();
    home.advance(&agent, opens).await;
    let milliseconds: i64 = home.peer.next(commands).await.strip_prefix("TimedPower1 ").unwrap().parse().unwrap();
    assert_timer(&agent, "dishwasher", milliseconds / 1000, since).await;
    for (minutes, watts, kwh) in [(0, 1200, 41.5), (15, 200, 41.75)] {
        home.advance(&agent, opens + minutes).await;
        home.peer.publish("tele/dishwasher/SENSOR", "not JSON").await;
        home.peer.publish("tele/dishwasher/SENSOR", report(watts, kwh)).await;
        await_status(
            &agent,
            "dishwasher",
            json!({"powerKw": f64::from(watts) / 1000.0, "meterKwh": kwh, "online": true}),
        )
        .await;
    }
    assert_eq!(agent.get("/agent/ders/dishwasher/readings").await["readings"][0]["energy"], 0.25);
    home.advance(&agent, opens + 120).await;
    home.peer.until(commands, off).await;
    assert!(!home.broker.retained().await.contains_key(commands));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn a_shelly_plug_is_told_again_when_it_or_the_broker_returns() {
    let (commands, on) = ("shelly-heater/rpc", r#""on": true"#);
    let (mut home, since) = (Home::new().await, Utc::now());
    let (_process, agent) = home.start("shelly").await;
    // Until its first offer begins, it is left to its thermostat.
    let left_alone = json!({"id": 0, "on": true, "toggle_after": 604_800});
    let mut call: Value = home.peer.next(commands).await.parse().unwrap();
    assert_eq!(call["params"], left_alone);
    agent.post("/agent/ders/heater/start", "").await;
    while call["params"] == left_alone {
        call = home.peer.until(commands, on).await.parse().unwrap();
    }
    assert_eq!((&call["method"], &call["params"]["id"]), (&json!("Switch.Set"), &json!(0)));
    assert_timer(&agent, "heater", call["params"]["toggle_after"].as_i64().unwrap(), since).await;

    let status =
        json!({"id": 0, "output": true, "apower": 1950.0, "aenergy": {"total": 1500.0}, "temperature": {"tC": 41.0}});
    home.peer.publish("shelly-heater/status/switch:0", status).await;
    home.peer.publish("shelly-heater/online", false).await;
    await_status(&agent, "heater", json!({"powerKw": 1.95, "meterKwh": 1.5, "online": false})).await;
    // The second time it has restarted too quickly to be missed.
    for _ in 0..2 {
        let plug = home.broker.peer().await;
        plug.publish("shelly-heater/online", true).await;
        plug.until(commands, on).await;
    }

    // What was ordered while the broker was away is old, and only what holds now is sent.
    home.broker.kill();
    eventually("it counts as offline", async || agent.get("/agent/ders/heater").await["status"]["online"] == false)
        .await;
    for action in ["cancel", "start", "cancel"] {
        agent.post(&format!("/agent/ders/heater/{action}"), "").await;
    }
    home.broker.start_again().await;
    let plug = home.broker.peer().await;
    eventually("the agent is back", async || home.broker.retained().await.contains_key(AVAILABILITY)).await;
    plug.publish("shelly-heater/online", true).await;
    assert_eq!(plug.next(commands).await.parse::<Value>().unwrap()["params"], left_alone);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn evcc_gets_a_current_and_is_switched_off_when_the_agent_dies() {
    let (mode, current) = ("evcc/loadpoints/1/mode/set", "evcc/loadpoints/1/maxCurrent/set");
    let home = Home::new().await;
    home.peer.retain("evcc/status", "online").await;
    home.peer.retain("evcc/loadpoints/1/connected", "true").await;
    let (process, agent) = home.start("evcc").await;
    assert_eq!(home.peer.next(mode).await, "off");
    home.peer.publish("vme/home-1/car/start", "PRESS").await;
    home.peer.until(mode, "now").await;
    assert_eq!(home.peer.next(current).await, "16");
    home.peer.publish("evcc/loadpoints/1/chargePower", 10_500).await;
    await_status(&agent, "car", json!({"powerKw": 10.5, "pluggedIn": true, "online": true})).await;

    // A message past the limit breaks the link, and the command is repeated on the next.
    let charger = home.broker.peer().await;
    charger.publish("evcc/loadpoints/1/chargePower", "1".repeat(2 << 20)).await;
    charger.until(AVAILABILITY, "offline").await;
    assert_eq!(charger.next(mode).await, "now");
    charger.until(AVAILABILITY, "online").await;

    drop(process);
    charger.until(mode, "off").await;
    charger.until(AVAILABILITY, "offline").await;
    let _again = home.start("evcc").await;
    assert_eq!(charger.next(mode).await, "now");
    charger.publish("evcc/loadpoints/1/connected", false).await;
    charger.until(mode, "off").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn home_assistant_shows_each_device_and_its_buttons_work() {
    let home = Home::with_market().await;
    let cheap = home.noon + TimeDelta::hours(1);
    home.server.operator().put("/market/prices", format!("start,price\n{:?},90\n{cheap:?},10", home.noon)).await;
    let (left_over, foreign) =
        ("homeassistant/button/vme-home-1/old-start/config", "homeassistant/button/other/x/config");
    for (topic, payload) in [(left_over, "{}"), (foreign, "{}"), ("vme/home-1/dishwasher/start", "PRESS")] {
        home.peer.retain(topic, payload).await;
    }
    let (_process, agent) = home.start("tasmota").await;
    let programs = [json!({"name": "only", "minutes": 30, "powerKw": 1})];
    agent
        .put("/agent/ders/a%2F%2B%23", json!({"kind": "appliance", "name": "Dryer \"2\"", "programs": programs}))
        .await;
    let topic_of = |component: &str, key: &str| format!("homeassistant/{component}/vme-home-1/a_2F_2B_23-{key}/config");
    let config = async |component, key| home.peer.next(&topic_of(component, key)).await.parse::<Value>().unwrap();
    let (start, cancel) = (config("button", "start").await, config("button", "cancel").await);
    let sensors = [config("sensor", "nextStart").await, config("sensor", "deadline").await];
    assert_eq!(
        json!([start["name"], start["device"]["name"], start["availability_topic"]]),
        json!(["Start now", "Dryer \"2\"", AVAILABILITY])
    );

    let offer = agent.post("/agent/ders/a%2F%2B%23/flexoffer/90", "").await;
    await_plan(
        &home.server,
        &agent,
        home.noon,
        &format!("/agent/flexoffers/{}", vme_service::path_segment(offer["id"].as_str().unwrap())),
    )
    .await;
    let states = sensors[0]["state_topic"].as_str().unwrap();
    let state: Value = home.peer.until(states, r#""nextStart":""#).await.parse().unwrap();
    for (sensor, expected) in sensors.iter().zip([cheap, home.noon + TimeDelta::minutes(90)]) {
        let key =
            sensor["value_template"].as_str().unwrap().trim_start_matches("{{ value_json.").trim_end_matches(" }}");
        assert_eq!(
            (time(&state[key]), &sensor["device_class"], &sensor["device"]),
            (expected, &json!("timestamp"), &start["device"])
        );
    }
    let power = async |id: &str| agent.get(&format!("/agent/ders/{id}")).await["setpoint"]["powerKw"].clone();
    for (button, kw) in [(&start, 1.0), (&cancel, 0.0)] {
        home.peer.publish(button["command_topic"].as_str().unwrap(), "PRESS").await;
        eventually("the button has worked", async || power("a%2F%2B%23").await == kw).await;
    }
    assert_eq!(power("dishwasher").await, 0.0, "a retained press starts nothing");

    home.peer.publish("homeassistant/status", "online").await;
    assert_eq!(config("button", "start").await, start);
    agent.delete("/agent/ders/a%2F%2B%23").await;
    eventually("the device is gone", async || !home.broker.retained().await.keys().any(|topic| topic.contains("a_2F")))
        .await;
    let retained = home.broker.retained().await;
    assert!(retained.contains_key(foreign) && !retained.contains_key(left_over));
    assert_eq!(retained.keys().filter(|topic| topic.contains("/dishwasher-")).count(), 5);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn a_secure_broker_is_checked_and_the_password_stays_out_of_the_log() {
    let home = Home::new().await;
    let ca = format!("ca = {:?}", home.broker.folder.path().join("ca.pem"));
    for (ca, password, words) in
        [("", PASSWORD, "certificate"), (&ca, "a wrong secret", "NotAuthorized"), (&ca, PASSWORD, "broker is up")]
    {
        assert!(!home.broker.retained().await.contains_key(AVAILABILITY) && !home.server.log().contains(words));
        let url = format!("mqtts://127.0.0.1:{}", home.broker.secure_port);
        std::fs::write(home.server.path("agent.toml"), format!("[mqtt]\nurl = '{url}'\nusername = 'vme'\n{ca}"))
            .unwrap();
        let mut command = home.command("agent.toml");
        command.env_remove("VME_MQTT_URL").env("VME_MQTT_PASSWORD", password).env("VME_LOG", "trace");
        let _agent = own_agent(&home.server, command);
        eventually(words, async || home.server.log().contains(words)).await;
    }
    home.peer.until(AVAILABILITY, "offline").await;
    assert!(!home.server.log().contains(PASSWORD) && !home.server.log().contains("a wrong secret"));
}

#[test]
fn wrong_settings_stop_the_agent_before_it_starts() {
    let server = Server::unstarted();
    std::fs::write(server.path("agent.toml"), "[mqtt]\nurl = 'mqtt://127.0.0.1'\n[mqtt.devices.it]\non = 'ON'")
        .unwrap();
    let output = server.command(&["agent", "--credentials", "home-1", "--config", "agent.toml"]).output().unwrap();
    assert_fails(output, 2, "mqtt.devices.it: commands need all of command-topic, on and off");
}
