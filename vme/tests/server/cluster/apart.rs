//! The core, the market, two aggregators and the agent, each in a process of its own.

use serde_json::{Value, json};
use test_servers::Prosody;

use super::{
    books::{AGGREGATORS, scheduled},
    home::Home,
    rig::{APART, Cluster, TOGETHER},
};
use crate::{
    harness::{at, eventually, shiftable, stamp},
    postgres,
};

async fn two_aggregators_share_the_homes_and_a_limit(mut cluster: Cluster) {
    cluster.start_all().await;
    // There is room for one device at a time, and the cheap hours hold four.
    cluster.set_conditions("09:00", &[10.0, 20.0, 30.0, 40.0, 900.0, 900.0], 10.0).await;
    let books = async |cluster: &Cluster| [cluster.book(AGGREGATORS[0]).await, cluster.book(AGGREGATORS[1]).await];
    let mut homes = Vec::new();
    for number in 1..=4 {
        let home = Home::enroll(&mut cluster, &format!("home-{number}"), &[]).await;
        home.offer_device(10.0, 4, "09:00", "15:00").await;
        homes.push(home);
        eventually("an aggregator has it", async || books(&cluster).await.iter().flatten().count() == number).await;
    }
    let wanted = [[10.0; 16].as_slice(), &[0.0; 8]].concat();
    eventually("the agent has schedules within the limit", async || {
        scheduled(cluster.book("agent").await.values(), "09:00", "15:00") == wanted
    })
    .await;
    assert_eq!(books(&cluster).await.map(|book| book.len()), [2, 2]);
    assert_eq!(cluster.sold("09:00", "15:00").await, wanted);

    for (time, busy) in [("09:00", 1), ("10:00", 2), ("11:00", 3), ("12:00", 4)] {
        cluster.advance_to(at(time)).await;
        eventually("the next device has taken over", async || {
            homes.iter().flat_map(Home::runs).count() == busy && homes.iter().map(Home::power).sum::<f64>() == 10.0
        })
        .await;
    }
    cluster.advance_to(at("13:00")).await;
    eventually("all have run", async || {
        books(&cluster).await.iter().flatten().all(|(_, offer)| offer["state"] == "executed")
    })
    .await;
    assert!(homes.iter().all(|home| home.runs().len() == 1));
    cluster.assert_no_link_broke();
}

#[tokio::test(flavor = "multi_thread")]
async fn five_processes_make_one_market_on_the_hub() {
    two_aggregators_share_the_homes_and_a_limit(Cluster::new(APART, None)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prosody and PostgreSQL"]
async fn five_processes_make_one_market_on_prosody_and_postgres() {
    let (database, mut cluster) = (postgres::Cluster::start(), Cluster::new(APART, Some(Prosody)));
    cluster.site.database = Some(database.url.clone());
    two_aggregators_share_the_homes_and_a_limit(cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_that_was_asked_for_is_finished_once_the_market_is_back() {
    let mut cluster = Cluster::start(&["core", "market", "aggregator"], None).await;
    let aggregator = cluster.operator("aggregator");
    aggregator.post("/aggregator/flexoffers", shiftable("1", "12:00", "14:00", &[1.0])).await;
    cluster.set_conditions("12:00", &[30.0, 10.0, 20.0], 10.0).await;
    eventually("it is planned", async || aggregator.get("/aggregator/flexoffers/1").await["state"] == "assigned").await;
    cluster.advance_to(at("07:00")).await;
    let rounds = async || aggregator.get("/aggregator/rounds").await["rounds"].as_array().unwrap().len();

    cluster.kill("market");
    aggregator.assert_refused("POST", "/aggregator/schedule", "", 503, "").await;
    let before = rounds().await;
    cluster.all_up().await;
    eventually("the round is done", async || rounds().await > before).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregator_that_has_lost_touch_rejects_no_offer_for_its_unknown_owner() {
    let mut cluster = Cluster::start(&["core", "aggregator"], None).await;
    let news = json!([{"owner": "newcomer", "id": "1", "terms": shiftable("1", "12:00", "14:00", &[1.0])}]);
    let aggregator = cluster.operator("aggregator");
    let answer = async || aggregator.call("POST", "/aggregator/hosted", &news).await;
    cluster.kill("core");
    eventually("the agent is to try again", async || answer().await.0 == 503).await;
    cluster.all_up().await;
    eventually("it is known for sure", async || answer().await.1["flexOffer"][0]["state"] == "rejected").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn room_is_freed_also_if_the_aggregator_died_between_its_bid_and_its_split() {
    let cluster = Cluster::start(TOGETHER, None).await;
    let (trader, operator) = (cluster.site.enroll("doomed", "trader", ""), cluster.site.operator());
    let load = |kwh: [f64; 2]| json!({"": [{"start": stamp("12:00"), "energy": kwh}]});
    let bid = async |firm: Value| trader.put("/market/position", json!({"macroOffers": [], "firm": firm})).await;
    let moved = json!({"eventType": "OFFERS_MOVED", "payload": json!({"from": "doomed", "offers": 1}).to_string()});

    bid(load([3.0, 0.0])).await;
    operator.post("/market/moves", &moved).await;
    assert_eq!(cluster.sold("12:00", "12:30").await, [0.0, 0.0], "its first round gave nobody a schedule");

    bid(load([3.0, 0.0])).await;
    trader.put("/market/position/hosted", load([2.0, 0.0])).await;
    bid(load([0.0, 3.0])).await;
    for _repeat in 0..2 {
        operator.post("/market/moves", &moved).await;
        assert_eq!(cluster.sold("12:00", "12:30").await, [4.0, 0.0], "its own homes keep the schedules that they have");
    }
}
