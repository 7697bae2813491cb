//! Links that are slow or that stall.
//!
//! Overtaking is judged by how many bytes of bulk get ahead of a call, which a busy machine does not change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use http::Request;
use http_body_util::BodyExt;
use test_servers::Proxy;
use xep0332::{Bulk, Client, Error, Jid};
use xmpp_parsers::ns;

use crate::world::*;

#[derive(Clone, Copy, Debug)]
pub enum Load {
    OneUpload,
    OneDownload,
    SmallUploads,
    SmallDownloads,
}

fn bulk<B>(mut request: Request<B>) -> Request<B> {
    request.extensions_mut().insert(Bulk);
    request
}

/// Moves `size` bytes, and counts them as they go.
async fn transfer(client: &Client, to: &Jid, load: Load, size: usize, moved: &Arc<AtomicUsize>) {
    let download = async |request: Request<_>, size| {
        let frames = client.send(to, request).await.into_body().into_data_stream();
        let frames = frames.inspect_ok(|bytes| _ = moved.fetch_add(bytes.len(), Ordering::Relaxed));
        assert!(frames.try_collect::<Vec<_>>().await.unwrap().concat() == pattern(size));
    };
    match load {
        Load::OneUpload => {
            let moved = moved.clone();
            let frames = stream::repeat(Bytes::from(pattern(500))).take(size / 500);
            let frames = frames.inspect(move |bytes| _ = moved.fetch_add(bytes.len(), Ordering::Relaxed));
            let request = Request::post("/count").body(axum::body::Body::from_stream(frames.map(Ok::<_, Error>)));
            assert_eq!(outcome(client.send(to, bulk(request.unwrap())).await).await, (200, size.to_string()));
        }
        Load::OneDownload => download(get_request(&format!("/bytes/{size}")), size).await,
        Load::SmallUploads => {
            let upload = async || {
                let response = client.send(to, bulk(post_request("/count", "x".repeat(1000)))).await;
                assert_eq!(outcome(response).await, (200, "1000".into()));
                moved.fetch_add(1000, Ordering::Relaxed);
            };
            future::join_all((0..size / 1000).map(|_| upload())).await;
        }
        Load::SmallDownloads => {
            future::join_all((0..size / 5000).map(|_| download(bulk(get_request("/bytes/5000")), 5000))).await;
        }
    }
}

/// Checks that the bulk arrives whole, and that no call meanwhile waits for much of it. Sent all at once, it would lie
/// ahead of the first call.
pub async fn assert_overtaken(client: &Client, to: &Jid, load: Load, size: usize) {
    let (moved, is_done) = (Arc::new(AtomicUsize::new(0)), AtomicBool::new(false));
    let moving = async {
        transfer(client, to, load, size, &moved).await;
        is_done.store(true, Ordering::Relaxed);
    };
    let calling = async {
        let (mut calls, mut most_ahead, mut longest) = (0, 0, Duration::ZERO);
        while !is_done.load(Ordering::Relaxed) {
            let (before, started) = (moved.load(Ordering::Relaxed), Instant::now());
            assert_eq!(call(client, to.as_str(), "/who").await.0, 200);
            most_ahead = most_ahead.max(moved.load(Ordering::Relaxed) - before);
            (calls, longest) = (calls + 1, longest.max(started.elapsed()));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let report = format!("{load:?}: {calls} calls, behind at most {most_ahead} bytes and {longest:.1?}");
        println!("{report}");
        assert!(calls >= 3 && most_ahead <= size / 2, "{report}");
    };
    tokio::join!(moving, calling);
}

async fn behind_proxy(world: &mut World) -> (Proxy, Client) {
    let proxy = Proxy::new(world.clients);
    let direct = std::mem::replace(&mut world.clients, proxy.address());
    let (client, _) = world.client("home@hub.localhost").await;
    world.clients = direct;
    (proxy, client)
}

#[tokio::test]
async fn calls_overtake_bulk_on_a_slow_link() {
    let check = async |load| {
        let mut world = World::new().await;
        let (proxy, client) = behind_proxy(&mut world).await;
        proxy.set_bandwidth(Some(20_000));
        assert_overtaken(&client, &jid(SERVICE), load, 100_000).await;
    };
    future::join_all([Load::OneUpload, Load::OneDownload, Load::SmallUploads, Load::SmallDownloads].map(check)).await;
}

#[tokio::test]
async fn bulk_waits_for_as_long_as_it_moves() {
    let mut world = World::new().await;
    let (proxy, client) = behind_proxy(&mut world).await;
    proxy.set_delay(Duration::from_millis(300));
    // The last of these calls waits for longer than its time-out.
    let client = client.with_timeout(Duration::from_secs(4));
    transfer(&client, &jid(SERVICE), Load::SmallUploads, 40_000, &Arc::default()).await;
}

#[tokio::test]
async fn bulk_that_a_service_sits_on_holds_up_no_other_call() {
    let world = World::new().await;
    let (client, _) = world.component("caller").await;
    let service = jid(SERVICE);
    let never = |size| {
        let request = Request::get("/never").body("x".repeat(size)).unwrap();
        client.send(&service, bulk(request))
    };
    let others = async |request| assert_eq!(client.send(&service, request).await.status(), 200);
    tokio::select! {
        biased;
        _ = future::join_all([2000, 2000].map(never)) => panic!("these have no answer"),
        () = others(bulk(get_request("/who"))) => {}
    }
    tokio::select! {
        biased;
        _ = future::join_all(std::iter::repeat_n(0, 500).map(never)) => panic!("these have no answer"),
        () = others(get_request("/who")) => {}
    }
}

#[tokio::test]
async fn a_link_that_stalls_for_good_is_made_anew() {
    let mut world = World::new().await;
    let (proxy, client) = behind_proxy(&mut world).await;
    let address = client.jid().unwrap();
    proxy.freeze();
    for _ in 0..10 {
        skip_seconds(10).await;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(call_until_up(&client, SERVICE, "/who").await, (200, address.to_string()));
    assert!(proxy.connections() > 1);
}

#[tokio::test]
async fn a_stanza_that_trickles_in_keeps_its_link_alive() {
    let world = World::new().await;
    let mut raw = world.raw("slow").await;
    raw.send("<message type='headline'>").await;
    for _ in 0..10 {
        raw.send("x").await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        skip_seconds(40).await;
    }
    raw.send("</message>").await;
    raw.sync().await;
}

#[tokio::test]
async fn a_slow_reader_finds_pings_along_the_way() {
    let world = World::new().await;
    let (mut sender, mut reader) = (world.raw("sender").await, world.raw("reader").await);
    sender.send(&format!("<message to='reader.hub.localhost'>{}</message>", "x".repeat(10_000)).repeat(100)).await;
    // The sockets may hold all of it, so a ping that came only after a silence would be too late.
    let (mut messages, mut since_ping) = (0, 0);
    while messages < 100 {
        let is_ping = reader.read_any().await.contains(ns::PING);
        (messages, since_ping) = if is_ping { (messages, 0) } else { (messages + 1, since_ping + 1) };
        assert!(since_ping <= 12);
    }
}
