//! What is stored and what is refused, alike on both engines.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Caller, Server, shiftable};

pub const OFFERS: &str = "/aggregator/flexoffers";

pub fn wash(id: &str) -> Value {
    shiftable(id, "09:00", "11:00", &[1.0; 4])
}

/// The ids of all the offers that the caller sees at `path`.
pub async fn ids(caller: &Caller, path: &str) -> BTreeSet<String> {
    let page = caller.get(&format!("{path}?limit=10000")).await;
    page["flexOffer"].as_array().unwrap().iter().map(|offer| offer["id"].as_str().unwrap().into()).collect()
}

/// Waits for what happens in real time, whatever the server's clock says.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect(what);
}

#[tokio::test(flavor = "multi_thread")]
async fn offers_that_come_at_once_each_get_their_own_answer() {
    let server = Server::start("08:00");
    let homes = ["home-1", "home-2", "home-3"].map(|name| server.enroll(name, "home", ""));
    let send = async |home: &Caller, number: usize| {
        let (own, late) = (format!("own-{number}"), format!("late-{number}"));
        let body = json!([wash(&own), wash("shared"), shiftable(&late, "06:00", "07:00", &[1.0]), wash("")]);
        let answers = home.post(OFFERS, body).await["flexOffer"].take();
        let seen = [0, 1, 2].map(|place| ["id", "state"].map(|key| answers[place][key].as_str().unwrap()));
        assert_eq!(seen, [[&*own, "accepted"], ["shared", "accepted"], [&*late, "rejected"]]);
        answers[3]["id"].as_str().unwrap().parse::<usize>().unwrap()
    };
    let given = join_all(homes.iter().map(|home| join_all((0..20).map(|number| send(home, number))))).await;
    for (home, given) in homes.iter().zip(given) {
        assert_eq!(BTreeSet::from_iter(given), (1..=20).collect());
        assert_eq!(ids(home, OFFERS).await.len(), 3 * 20 + 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_and_long_ids_go_through_a_round() {
    let server = Server::start("08:00");
    let home = server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 50.0]).await;
    let noise = |length| (0..length).map(|_| rand::random_range('a'..='z')).collect::<String>();
    let good = ["'; --", "{rows} $1 ?", "a", "A", &noise(256)].map(String::from);
    let offers: Vec<_> = good.iter().chain([&noise(10_000), &"a\0b".into()]).map(|id| wash(id)).collect();
    let answers = home.post("/agent/flexoffers", json!(offers)).await;
    assert_eq!([5, 6].map(|place| &answers["flexOffer"][place]["state"]), ["rejected"; 2]);
    server.advance("08:01").await;
    assert_eq!(ids(&home, OFFERS).await, good.into());
    assert_eq!(home.get("/agent/flexoffers/a").await["state"], "assigned");
    let kept = home.get("/agent/flexoffers/a%00b").await;
    assert_eq!((&kept["id"], &kept["state"]), (&json!("a\0b"), &json!("rejected")));
    home.assert_refused("GET", "/aggregator/flexoffers/%00", "", 404, "no offer").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_has_a_quota_of_live_offers() {
    let server = Server::start("08:00");
    let (home, other) = (server.enroll("home-1", "home", ""), server.enroll("home-2", "home", ""));
    let small = |id: &str| shiftable(id, "09:00", "11:00", &[1.0]);
    let many = format!("{}\n", small("")).repeat(49_999);
    server.operator().post(&format!("{OFFERS}?owner=home-1"), many).await;
    let states = async |caller: &Caller, offers: Value| {
        let answers = caller.post(OFFERS, offers).await["flexOffer"].take();
        let state = |answer: &Value| answer.get("stateReason").unwrap_or(&answer["state"]).as_str().unwrap().to_owned();
        answers.as_array().unwrap().iter().map(state).collect::<Vec<_>>()
    };
    let full = "a home may have 50000 live offers: withdraw some, or wait until they end";
    let offers = json!([small("last"), small("extra"), small("last"), wash("last")]);
    assert_eq!(states(&home, offers).await, ["accepted", full, "accepted", "accepted"]);
    assert_eq!(states(&other, small("extra")).await, ["accepted"]);

    home.delete(&format!("{OFFERS}/1")).await;
    eventually("the room is free again", async || states(&home, small("extra")).await == ["accepted"]).await;
    assert_eq!(states(&home, small("one more")).await, [full]);
}

/// A limit on the size of its files is a full disk that any user can give a process, and take away again.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_loses_nothing_and_mends_by_itself() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let mut server = Server::start("08:00");
    server.kill();
    let script = r#"trap '' XFSZ; echo $$ >pid; exec "$0" serve --http 127.0.0.1:0 --xmpp 127.0.0.1:0 "$1""#;
    let mut serve = std::process::Command::new("sh");
    serve.args([
        "-c",
        script,
        env!("CARGO_BIN_EXE_vme"),
        &format!("--simulated-time={}", crate::harness::stamp("08:00")),
    ]);
    serve.current_dir(&server.folder).stderr(std::process::Stdio::null());
    let process = crate::harness::Process::until_it_prints(&mut serve, "token");
    let read = |name| std::fs::read_to_string(server.path(name)).unwrap();
    let pid = Pid::from_raw(read("pid").trim().parse().unwrap());
    server.http = read("vme-data/server.toml").parse::<toml::Table>().unwrap()["http"].as_str().unwrap().into();
    let (operator, unlimited) = (server.operator(), getrlimit(Resource::Fsize));

    prlimit(pid, Resource::Fsize, Rlimit { current: Some(1 << 20), ..unlimited }).unwrap();
    let fill = async |sender: usize| {
        let mut stored = Vec::new();
        loop {
            let id = format!("{sender}-{}", stored.len());
            match operator.call("POST", OFFERS, wash(&id)).await {
                (200, _) => stored.push(id),
                (status, body) => {
                    assert!(status == 503 && body["detail"].as_str().unwrap().contains("full"), "{status} {body}");
                    break stored;
                }
            }
        }
    };
    let mut stored: BTreeSet<_> = join_all((0..8).map(fill)).await.into_iter().flatten().collect();
    assert!(!stored.is_empty());
    assert_eq!(ids(&operator, OFFERS).await, stored, "reading goes on");

    prlimit(pid, Resource::Fsize, unlimited).unwrap();
    operator.post(OFFERS, wash("after")).await;
    stored.insert("after".into());
    drop(process);
    server.database = None;
    server.restart("08:00");
    assert_eq!(ids(&server.operator(), OFFERS).await, stored);
}
