//! SIGTERM.

use axum::{body::Body, http::Request};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tower::ServiceExt;

use super::{
    home::Home,
    rig::{Cluster, LOST_LINK, TOGETHER},
};
use crate::{
    harness::{Caller, eventually, shiftable},
    limits::Wire,
};

const OFFERS: &str = "/aggregator/flexoffers";
const TWO: &[&str] = &["core", "aggregator"];

fn wire(cluster: &Cluster) -> (String, String) {
    (cluster.url("aggregator"), cluster.site.credential("home", "token"))
}

async fn wait_until_stopping(cluster: &Cluster) {
    let home = cluster.site.http_as("home").at(&cluster.url("aggregator"));
    eventually("new callers are turned away", async || home.call("GET", "/aggregator/echo", "").await.0 == 503).await;
    home.assert_refused("GET", "/aggregator/echo", "", 503, "the server is stopping").await;
    assert_eq!(cluster.health("aggregator").await.unwrap().0, 503);
}

/// Stops the aggregator's process in the middle of an offer, which it must still take.
async fn stop_during_a_request(cluster: &mut Cluster) {
    let (name, (url, token)) = (cluster.process_of("aggregator"), wire(cluster));
    let offer = shiftable("slow", "12:00", "14:00", &[1.0]).to_string();
    let mut slow = Wire::begin_upload(&url, &token, OFFERS, offer.len()).await;
    cluster.terminate(name);
    wait_until_stopping(cluster).await;
    slow.0.write_all(offer.as_bytes()).await.unwrap();
    let (status, answer) = slow.answer().await;
    assert_eq!((status, &answer["flexOffer"][0]["state"]), (200, &json!("accepted")));
    assert_eq!(cluster.exit_status(name).await.code(), Some(0));
}

async fn calls(cluster: &Cluster) -> Value {
    cluster.site.operator().get("/authorization/mgmt/usage?caller=home&service=flex-offers").await["data"][0]["calls"]
        .clone()
}

async fn a_request_under_way_is_answered_and_counted(names: &[&'static str]) {
    let mut cluster = Cluster::start(names, None).await;
    cluster.enroll("home", &[]);
    // The clock moves only once the work of starting is done.
    cluster.advance_to(cluster.clock.now()).await;
    stop_during_a_request(&mut cluster).await;
    assert_eq!(cluster.site.log(), "");
    cluster.all_up().await;
    assert_eq!(calls(&cluster).await, 1);
    assert_eq!(cluster.book("aggregator").await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_drains_a_whole_server() {
    a_request_under_way_is_answered_and_counted(TOGETHER).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_drains_a_process_without_the_core() {
    // The offer may cause a round, which rightly complains if there is no market.
    a_request_under_way_is_answered_and_counted(&["core", "market", "aggregator"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_drains_a_process_whose_core_is_gone() {
    let mut cluster = Cluster::start(TWO, None).await;
    cluster.enroll("home", &[]);
    // The clock moves only once the work of starting is done.
    cluster.advance_to(cluster.clock.now()).await;
    cluster.terminate("core");
    assert_eq!(cluster.exit_status("core").await.code(), Some(0));
    stop_during_a_request(&mut cluster).await;
    let log = cluster.site.log();
    assert!(log.lines().count() == 1 && log.contains(LOST_LINK), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_of_the_core_counts_no_call_twice() {
    let mut cluster = Cluster::start(TWO, None).await;
    let home = cluster.site.enroll("home", "home", "").at(&cluster.url("aggregator"));
    home.get(OFFERS).await;
    eventually("the call is counted", async || calls(&cluster).await == 1).await;
    // The core stops while the aggregator waits for its news, and not with a receipt on the way.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    for name in ["core", "aggregator"] {
        cluster.terminate(name);
        cluster.exit_status(name).await;
        cluster.all_up().await;
    }
    assert_eq!(calls(&cluster).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_lets_slow_readers_finish_a_long_answer() {
    let mut cluster = Cluster::start(TWO, None).await;
    let home = Home::enroll(&mut cluster, "home", &[]).await.caller();
    // More than the sockets' buffers hold.
    for batch in 0..4 {
        let mut offer = shiftable("", "12:00", "14:00", &[1.0]);
        offer["note"] = format!("{batch}").repeat(40_000).into();
        cluster.site.http_as("home").at(&cluster.url("aggregator")).post(OFFERS, Value::from(vec![offer; 100])).await;
    }
    let ((url, token), Caller::Xmpp(link)) = (wire(&cluster), home) else { panic!("the home is online") };
    for by_xmpp in [false, true] {
        let stop = async |cluster: &mut Cluster| {
            cluster.terminate("aggregator");
            wait_until_stopping(cluster).await;
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        };
        let page: Value = if by_xmpp {
            let request = Request::get("httpx://aggregator.vme.localhost/flexoffers").body(Body::empty()).unwrap();
            let body = link.clone().oneshot(request).await.unwrap().into_body();
            stop(&mut cluster).await;
            serde_json::from_slice(&axum::body::to_bytes(Body::new(body), usize::MAX).await.unwrap()).unwrap()
        } else {
            let mut slow = Wire::begin(&url, &token, &format!("GET {OFFERS}"), "").await;
            slow.0.get_ref().readable().await.unwrap();
            stop(&mut cluster).await;
            slow.answer().await.1
        };
        assert_eq!(page["flexOffer"].as_array().unwrap().len(), 400);
        assert_eq!(cluster.exit_status("aggregator").await.code(), Some(0));
        cluster.all_up().await;
    }
}
