//! `kill -9` at random moments, under load.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use chrono::TimeDelta;
use flexoffer::Slot;
use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{
    books::{AGGREGATORS, Book, scheduled},
    home::Home,
    rig::{APART, Cluster},
};
use crate::harness::{Caller, at, eventually, hourly_prices, shiftable};

const KILLS: u32 = 100;
const HOMES: usize = 4;
/// Each home's washer runs once in each of these, while the kills go on. A run spans several of the checks.
const WASHES: [(&str, &str); 2] = [("06:15", "07:30"), ("07:30", "08:45")];
/// The offers that make the load are for the evening, so their schedules keep changing.
const EVENING: (&str, &str) = ("18:00", "23:00");
const METER: &str = "freezer";

#[derive(Clone, Copy, PartialEq)]
enum Load {
    On,
    /// A simulated clock moves only when its process is idle, which on a slow machine it may otherwise never be.
    Paused,
    Over,
}

async fn goes_on(load: &watch::Sender<Load>) -> bool {
    *load.subscribe().wait_for(|load| *load != Load::Paused).await.unwrap() == Load::On
}

/// An offer that a service has acknowledged.
struct Taken<'a> {
    home: &'a Home,
    service: &'static str,
    id: String,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes"]
async fn nothing_is_lost_or_done_twice_in_a_hundred_kills() {
    let seed = std::env::var("VME_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut cluster = Cluster::start(APART, None).await;
    cluster.set_conditions("06:00", &[50.0; 18], 1000.0).await;
    let mut homes = Vec::new();
    for number in 0..HOMES {
        let home = Home::enroll(&mut cluster, &format!("home-{number}"), &[]).await;
        for (from, to) in WASHES {
            home.offer_device(2.0, 3, from, to).await;
        }
        homes.push(home);
    }

    let silence = json!({"alerts": {"silence": {"kind": "silent", "minutes": 30, "device": METER}}});
    cluster.operator("market").put("/market/settings/metering", silence).await;

    let load = watch::Sender::new(Load::On);
    let operators = ["market", AGGREGATORS[0], AGGREGATORS[1]].map(|service| cluster.operator(service));
    let (taken, readings, (prices, rounds), ()) = tokio::join!(
        join_all(homes.iter().enumerate().map(|(number, home)| keep_offering(home, AGGREGATORS[number % 2], &load))),
        join_all(homes.iter().map(|home| keep_metering(home, &load))),
        keep_operating(operators, seed, &load),
        keep_killing(&mut cluster, &homes, seed, &load),
    );
    let taken = Vec::from_iter(taken.into_iter().flatten());
    while cluster.clock.now() < at("09:30") {
        cluster.clock.skip_to(cluster.clock.now() + TimeDelta::minutes(15));
        devices_catch_up(&mut cluster, &homes).await;
    }
    let started = Instant::now();
    while let Err(fault) = compare_books(&cluster, &taken).await {
        assert!(started.elapsed() < Duration::from_secs(60), "{fault}");
        sleep(Duration::from_millis(500)).await;
    }
    for home in &homes {
        assert_eq!(home.runs().len(), WASHES.len(), "{}: {:?}", home.name, home.runs());
    }
    check_records(&cluster, &prices, &rounds).await;
    check_readings(&cluster, &homes, &readings).await;
    let moves = cluster.events("OFFERS_MOVED").await.len();
    eprintln!("{} offers, {} price files, {} rounds and {moves} moves", taken.len(), prices.len(), rounds.len());
    eprintln!("{readings:?} readings");
    assert!(taken.len() > 100 && !prices.is_empty() && !rounds.is_empty() && moves > 0, "too little has happened");
    assert!(!cluster.site.log().contains("ERROR"));
}

async fn keep_killing(cluster: &mut Cluster, homes: &[Home], seed: u64, load: &watch::Sender<Load>) {
    let mut random = StdRng::seed_from_u64(seed);
    for kill in 1..=KILLS {
        cluster.clock.skip_to(cluster.clock.now() + TimeDelta::minutes(1));
        sleep(Duration::from_millis(random.random_range(0..800))).await;
        let is_long = kill % 20 == 15;
        let victims = if is_long { &AGGREGATORS } else { APART };
        let victim = victims[random.random_range(0..victims.len())];
        cluster.kill(victim);
        if is_long {
            stay_down_until_its_homes_have_moved(cluster, victim).await;
        }
        cluster.spawn(victim);
        if kill % 10 == 0 {
            load.send_replace(Load::Paused);
            devices_catch_up(cluster, homes).await;
            load.send_replace(if kill < KILLS { Load::On } else { Load::Over });
        // Otherwise the next kill may strike a process that is starting, or one that it needs for that.
        } else if random.random_bool(0.6) {
            cluster.all_up().await;
        }
    }
}

async fn stay_down_until_its_homes_have_moved(cluster: &mut Cluster, victim: &str) {
    for name in APART.iter().filter(|name| **name != victim) {
        cluster.ready(name).await;
    }
    let other = AGGREGATORS.into_iter().find(|name| *name != victim).unwrap();
    let live = cluster.book("agent").await.into_iter().filter(|(_, offer)| offer["state"] != "executed");
    let live = Vec::from_iter(live.map(|(key, _)| key));
    eventually("its homes have moved", async || {
        let (there, at_agent) = (cluster.book(other).await, cluster.book("agent").await);
        live.iter().all(|key| there.contains_key(key) || at_agent[key]["state"] == "executed")
    })
    .await;
}

/// Waits until all is up, and each device draws what the agent says that it should.
async fn devices_catch_up(cluster: &mut Cluster, homes: &[Home]) {
    cluster.all_up().await;
    cluster.advance_to(cluster.clock.now()).await;
    for home in homes {
        eventually("the device has its command", async || {
            home.hurry_back().await;
            let device = cluster.operator("agent").get(&format!("/agent/ders/washer?owner={}", home.name)).await;
            device["setpoint"]["powerKw"].as_f64().unwrap_or(0.0) == home.power()
        })
        .await;
    }
}

/// Sends offers to an aggregator and to the agent in turn, each until it is acknowledged.
async fn keep_offering<'a>(home: &'a Home, aggregator: &'static str, load: &watch::Sender<Load>) -> Vec<Taken<'a>> {
    let mut taken = Vec::new();
    let mut is_unanswered = false;
    while is_unanswered || goes_on(load).await {
        let (id, service) = (taken.len().to_string(), [aggregator, "agent"][taken.len() % 2]);
        home.hurry_back().await;
        let offer = shiftable(&id, EVENING.0, "22:00", &[0.1, 0.2]);
        let answer = home.attempt("POST", &format!("/{service}/flexoffers"), &offer).await;
        is_unanswered = answer.is_none();
        if let Some(answer) = answer {
            assert_ne!(answer["flexOffer"][0]["state"], "rejected", "{answer}");
            taken.push(Taken { home, service, id });
        }
        sleep(Duration::from_millis(250)).await;
    }
    taken
}

/// The slot of a home's reading of this number, which is also its kWh. They go back in time, so the meter stays silent.
fn metered_slot(number: i64) -> Slot {
    Slot::containing(at("05:00")) + -number
}

/// Sends each reading until it is acknowledged, and never again. Returns how many were.
async fn keep_metering(home: &Home, load: &watch::Sender<Load>) -> i64 {
    let (mut taken, mut is_unanswered) = (0, false);
    while is_unanswered || goes_on(load).await {
        let slot = metered_slot(taken + 1);
        let reading = json!({"device": METER, "start": slot, "end": slot + 1, "energy": taken + 1});
        let receipt = home.attempt("POST", "/market/readings", &reading).await;
        is_unanswered = receipt.is_none();
        if let Some(receipt) = receipt {
            assert_eq!(receipt["accepted"], 1, "{receipt}");
            taken += 1;
        }
        sleep(Duration::from_millis(250)).await;
    }
    taken
}

async fn check_readings(cluster: &Cluster, homes: &[Home], taken: &[i64]) {
    for (home, &taken) in homes.iter().zip(taken) {
        assert!(taken > 50, "too little has happened");
        let (from, to) = (metered_slot(taken), metered_slot(0));
        let path = format!("/market/readings?owner={}&device={METER}&from={from}&to={to}", home.name);
        let history = cluster.operator("market").get(&path).await;
        let energy = Vec::from_iter(history["slots"].as_array().unwrap().iter().map(|slot| slot["energy"].as_f64()));
        assert_eq!(energy, Vec::from_iter((1..=taken).rev().map(|kwh| Some(kwh as f64))), "{}", home.name);
    }
    for (kind, expected) in [("ALERT_BEGAN", HOMES), ("ALERT_ENDED", 0)] {
        let events = cluster.events(kind).await;
        assert_eq!(events.iter().filter(|event| event["metaData"]["rule"] == "silence").count(), expected, "{kind}");
    }
}

/// Sets prices and asks for rounds, and repeats neither. Returns the files and the rounds that were acknowledged.
async fn keep_operating(
    [market, aggregators @ ..]: [Caller; 3],
    seed: u64,
    load: &watch::Sender<Load>,
) -> (Vec<String>, Vec<(usize, Value)>) {
    let (mut random, mut files, mut rounds) = (StdRng::seed_from_u64(seed), Vec::new(), Vec::new());
    let attempt = async |caller: &Caller, method: &str, path: &str, body: &str| {
        let (status, answer) = caller.try_call(method, path, body).await.ok()?;
        assert!([200, 503, 504].contains(&status), "{method} {path}: {status} {answer}");
        (status == 200).then_some(answer)
    };
    while goes_on(load).await {
        let file = hourly_prices("06:00", &[(); 18].map(|()| random.random_range(10..100).into()));
        files.extend(attempt(&market, "PUT", "/market/prices", &file).await.map(|_| file));
        sleep(Duration::from_secs(1)).await;
        let which = random.random_range(0..2);
        let summary = attempt(&aggregators[which], "POST", "/aggregator/schedule", "").await;
        rounds
            .extend(summary.filter(|summary| summary["offers"] != 0).map(|summary| (which, summary["round"].clone())));
        sleep(Duration::from_secs(1)).await;
    }
    (files, rounds)
}

/// Each offer is at one aggregator, its schedule has reached whoever runs it, and the market has sold just their sum.
async fn compare_books(cluster: &Cluster, taken: &[Taken<'_>]) -> anyhow::Result<()> {
    let (hosted, mut planned) = (cluster.book("agent").await, Book::new());
    for aggregator in AGGREGATORS {
        for (key, offer) in cluster.book(aggregator).await {
            anyhow::ensure!(planned.insert(key.clone(), offer).is_none(), "{key:?} is at both aggregators");
        }
    }
    for Taken { home, service, id } in taken {
        let key = (home.name.clone(), id.clone());
        let wanted = planned.get(&key).and_then(|offer| offer.get("flexOfferSchedule"));
        let held = match *service {
            "agent" => hosted.get(&key).and_then(|offer| offer.get("flexOfferSchedule")).cloned(),
            _ => home.schedule(id),
        };
        anyhow::ensure!(
            wanted.is_some() && held.as_ref() == wanted,
            "{key:?} has {held:?}, but should have {wanted:?}"
        );
    }
    for (key, wash) in hosted.iter().filter(|(_, offer)| offer["der"] == "washer") {
        let states = (&wash["state"], planned.get(key).map(|offer| &offer["state"]));
        anyhow::ensure!(states.0 == "executed" && states.1 == Some(states.0), "{key:?} has ended as {states:?}");
    }
    anyhow::ensure!(planned.len() == taken.len() + HOMES * WASHES.len(), "there are offers that nobody sent");
    // A wash that was reached late has started outside its window, and is over by the evening.
    let evening = planned.values().filter(|offer| offer["state"] != "executed");
    let (sold, scheduled) = (cluster.sold(EVENING.0, EVENING.1).await, scheduled(evening, EVENING.0, EVENING.1));
    anyhow::ensure!(sold == scheduled, "the market has sold {sold:?} for schedules of {scheduled:?}");
    Ok(())
}

async fn check_records(cluster: &Cluster, prices: &[String], rounds: &[(usize, Value)]) {
    let deeds = cluster.list("core", "/authorization/mgmt/audit", "data").await;
    let audited = assert_distinct(deeds.iter().map(|deed| format!("{} {}", deed["action"], deed["detail"])));
    for file in prices {
        let hash = vme_service::sha256(file);
        assert!(audited.iter().any(|deed| deed.contains(&hash)), "no audit entry has {file}");
    }
    let changes = cluster.events("MARKET_CHANGED").await;
    assert_eq!(
        changes.iter().filter(|event| event["metaData"]["what"] == "prices").count(),
        deeds.iter().filter(|deed| deed["action"] == "prices.set").count(),
    );
    let assignments = cluster.events("OFFER_ASSIGNED").await;
    assert_distinct(assignments.iter().map(|event| format!("{} {}", event["source"], event["payload"])));
    for (index, aggregator) in AGGREGATORS.into_iter().enumerate() {
        let kept = cluster.list(aggregator, "/aggregator/rounds", "rounds").await;
        for (_, round) in rounds.iter().filter(|(which, _)| *which == index) {
            assert!(kept.iter().any(|summary| summary["round"] == *round), "{aggregator} has lost the round {round}");
        }
    }
}

fn assert_distinct(records: impl Iterator<Item = String>) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    records.for_each(|record| assert!(seen.insert(record.clone()), "stored twice: {record}"));
    assert!(!seen.is_empty());
    seen
}
