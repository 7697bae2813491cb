//! XMPP servers that restart, and networks that delay, stall and cut.

use std::time::Duration;

use chrono::TimeDelta;
use serde_json::{Value, json};
use test_servers::{Engine, Prosody, Proxy};
use tokio::time::sleep;

use super::{
    home::Home,
    rig::{Cluster, TOGETHER},
};
use crate::harness::{at, eventually, hourly_prices, shiftable, stamp};

const FOUR: &[&str] = &["core", "market", "aggregator", "agent"];
const OFFERS: &str = "/aggregator/flexoffers";

fn wash(id: &str) -> Value {
    shiftable(id, "12:00", "14:00", &[0.1; 4])
}

async fn expect_hosted_start(cluster: &Cluster, id: &str, start: &str) {
    eventually(&format!("the agent is to start at {start}"), async || {
        let offer = cluster.operator("agent").get(&format!("/agent/flexoffers/{id}")).await;
        offer["flexOfferSchedule"]["startTime"] == stamp(start)
    })
    .await;
}

async fn all_recovers_when_the_xmpp_server_restarts(engine: Option<Engine>) {
    let mut cluster = Cluster::start(FOUR, engine).await;
    let home = Home::enroll(&mut cluster, "home", &[]).await;
    cluster.set_conditions("12:00", &[30.0, 10.0, 20.0], 100.0).await;
    home.caller().post(OFFERS, wash("before")).await;
    home.expect_starts(&["before"], "13:00").await;

    match &mut cluster.engine {
        Some(engine) => engine.stop(),
        None => cluster.kill("core"),
    }
    for name in &FOUR[usize::from(engine.is_none())..] {
        eventually("/health says so", async || {
            let (status, text) = cluster.health(name).await.unwrap();
            status == 503 && text.contains("not connected to the XMPP server")
        })
        .await;
    }
    eventually("the home has noticed", async || !home.is_online()).await;
    assert_eq!(home.caller().call("GET", OFFERS, "").await.0, 503);
    let token = std::fs::read_to_string(cluster.site.path("vme-data/operator.token")).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let round = client.post(cluster.url("aggregator") + "/aggregator/schedule").bearer_auth(token.trim());
    let refusal = round.send().await.unwrap();
    assert_eq!((refusal.status().as_u16(), refusal.headers().contains_key("retry-after")), (503, true));
    assert!(refusal.text().await.unwrap().contains("the link to the XMPP server is down"));

    // What needs no other service is taken meanwhile, and followed up later.
    cluster.site.http_as("home").at(&cluster.url("agent")).post("/agent/flexoffers", wash("meanwhile")).await;
    cluster.operator("market").put("/market/prices", hourly_prices("12:00", &[30.0, 20.0, 10.0])).await;
    cluster.engine.iter_mut().for_each(|engine| engine.start_again());
    cluster.all_up().await;
    home.insist("POST", OFFERS, &wash("after")).await;
    home.expect_starts(&["before", "after"], "14:00").await;
    expect_hosted_start(&cluster, "meanwhile", "14:00").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn all_recovers_when_the_core_restarts_with_its_hub() {
    all_recovers_when_the_xmpp_server_restarts(None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prosody"]
async fn all_recovers_when_prosody_restarts() {
    all_recovers_when_the_xmpp_server_restarts(Some(Prosody)).await;
}

async fn every_schedule_arrives_through_a_poor_network(engine: Option<Engine>) {
    let mut cluster = Cluster::new(FOUR, engine);
    let [to_homes, to_services] =
        [&cluster.site.xmpp, &cluster.site.components].map(|to| Proxy::new(to.parse().unwrap()));
    for name in ["aggregator", "agent"] {
        cluster.member(name).xmpp_server = to_services.address().to_string();
    }
    cluster.start_all().await;
    cluster.set_conditions("12:00", &[30.0, 10.0, 20.0], 100.0).await;
    cluster.enroll("home", &[]);
    let home = Home::log_in(&cluster, "home", "box", &to_homes.address().to_string()).await;
    let device = home.offer_device(2.0, 4, "12:00", "15:00").await;
    let ids = Vec::from_iter((0..24).map(|number| number.to_string()));

    [&to_homes, &to_services].iter().for_each(|proxy| proxy.set_delay(Duration::from_millis(300)));
    home.insist("POST", OFFERS, &ids.iter().map(|id| wash(id)).collect()).await;
    home.expect_starts(&ids, "13:00").await;

    // Each fault strikes while a revision is on its way: after the first of its schedules, and before the last.
    for (proxy, cuts, cheapest) in
        [(&to_homes, false, 0), (&to_homes, true, 2), (&to_services, false, 0), (&to_services, true, 1)]
    {
        let (mut prices, start) = ([30.0; 3], format!("{}:00", 12 + cheapest));
        prices[cheapest] = 10.0;
        cluster.operator("market").put("/market/prices", hourly_prices("12:00", &prices)).await;
        home.expect_starts(&ids[..1], &start).await;
        proxy.stall();
        sleep(Duration::from_secs(2)).await;
        if cuts {
            proxy.cut();
        }
        proxy.resume();
        home.expect_starts(&ids, &start).await;
        expect_hosted_start(&cluster, &device, &start).await;
    }
    // Each process skips ahead by itself, so a round that is still owed would meet a market that is hours on.
    cluster.advance_to(cluster.clock.now() + TimeDelta::minutes(2)).await;
    to_homes.cut();
    cluster.advance_to(at("13:00")).await;
    eventually("the device is commanded", async || !home.runs().is_empty()).await;
    // If the home took over a minute to come back, its washer is then given the whole hour from that moment.
    let (runs, latest_end) = (home.runs(), cluster.clock.now() + TimeDelta::hours(1));
    let is_whole = |end: &str| (at("14:01")..=latest_end).contains(&end.parse::<flexoffer::Time>().unwrap());
    assert_eq!(runs[0], (2.0, stamp("14:00")));
    assert!(runs.len() <= 2 && runs[1..].iter().all(|(kw, end)| *kw == 2.0 && is_whole(end)), "{runs:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute"]
async fn every_schedule_arrives_through_a_poor_network_on_the_hub() {
    every_schedule_arrives_through_a_poor_network(None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prosody"]
async fn every_schedule_arrives_through_a_poor_network_on_prosody() {
    every_schedule_arrives_through_a_poor_network(Some(Prosody)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_that_never_lasts_for_all_schedules_still_gets_them_all() {
    let mut cluster = Cluster::start(TOGETHER, None).await;
    cluster.enroll("home", &[]);
    let proxy = Proxy::new(cluster.site.xmpp.parse().unwrap());
    let home = Home::log_in(&cluster, "home", "box", &proxy.address().to_string()).await;
    let ids = Vec::from_iter((0..96).map(|number| number.to_string()));
    home.caller().post(OFFERS, Value::from_iter(ids.iter().map(|id| wash(id)))).await;
    proxy.set_delay(Duration::from_millis(50));
    cluster.set_conditions("12:00", &[30.0, 10.0, 20.0], 100.0).await;

    let deliveries = || ids.iter().map(|id| home.inbox.at(&format!("/flexoffers/{id}/schedule")).len()).sum::<usize>();
    let mut next_cut = 40;
    eventually("all have arrived", async || {
        if deliveries() >= next_cut {
            proxy.cut();
            next_cut = deliveries() + 40;
        }
        home.hurry_back().await;
        ids.iter().all(|id| home.schedule(id).is_some())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn schedules_follow_a_home_to_its_new_resource() {
    let mut cluster = Cluster::start(TOGETHER, None).await;
    Home::enroll(&mut cluster, "home", &[]).await.caller().post(OFFERS, json!([wash("1"), wash("2")])).await;

    // Another device of the home does not know these offers, so they are still owed.
    let (other, incoming) = xep0332::connect(cluster.site.login("home", "other", &cluster.site.xmpp)).await.unwrap();
    tokio::spawn(incoming.serve(axum::Router::new()));
    crate::harness::Caller::Xmpp(other).post(OFFERS, wash("3")).await;
    cluster.set_conditions("12:00", &[30.0, 10.0, 20.0], 100.0).await;
    cluster.site.operator().post("/aggregator/schedule", "").await;
    cluster.advance_to(at("06:10")).await;

    let home = Home::log_in(&cluster, "home", "restarted", &cluster.site.xmpp).await;
    home.caller().post(OFFERS, wash("4")).await;
    home.expect_starts(&["1", "2", "4"], "13:00").await;
}
