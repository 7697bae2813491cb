//! Large bodies, slow readers and fair shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use xep0332::Error;

use crate::world::*;

const FRAME: usize = 1 << 16;

/// A body that counts the frames taken from it, and a receiver that fails once the body is dropped.
fn counted(frames: usize) -> (axum::body::Body, Arc<AtomicUsize>, oneshot::Receiver<()>) {
    let (taken, (alive, dropped)) = (Arc::new(AtomicUsize::new(0)), oneshot::channel());
    let counter = taken.clone();
    let frames = stream::iter(0..frames).map(move |number| {
        let _held = &alive;
        counter.fetch_add(1, Ordering::Relaxed);
        Ok::<_, Error>(Bytes::from(vec![number as u8; FRAME]))
    });
    (axum::body::Body::from_stream(frames), taken, dropped)
}

#[tokio::test]
async fn a_reader_that_pauses_holds_back_the_sender_and_nobody_else() {
    let world = World::new().await;
    let (client, _) = world.client("home@hub.localhost").await;
    let (body, taken, _) = counted(100);
    let response = client.send(&jid(SERVICE), Request::post("/echo").body(body).unwrap()).await;

    for _ in 0..300 {
        assert_eq!(call(&client, SERVICE, "/who").await.0, 200);
    }
    assert!(bytes(client.send(&jid(SERVICE), get_request("/bytes/2000000")).await).await == pattern(2_000_000));
    assert!(taken.load(Ordering::Relaxed) < 25, "the sender ran ahead");
    let expected: Vec<u8> = (0..100).flat_map(|number| [number; FRAME]).collect();
    assert!(bytes(response).await == expected);
}

#[tokio::test]
async fn unread_responses_do_not_block_each_other() {
    let world = World::new().await;
    let (client, _) = world.component("caller").await;
    let service = jid(SERVICE);
    let responses = futures::future::join_all((0..20).map(|_| client.send(&service, get_request("/bytes/400000"))));
    let expected = pattern(400_000);
    for response in responses.await.into_iter().rev() {
        assert!(bytes(response).await == expected);
    }
}

#[tokio::test]
async fn dropping_a_body_stops_its_sender() {
    let mut world = World::new().await;
    let picky =
        world.serve("picky", Router::new().route("/", post(async || http::StatusCode::PAYLOAD_TOO_LARGE))).await;
    let (client, _) = world.component("caller").await;
    let client = client.with_timeout(Duration::from_secs(1000));
    for (to, path, status) in [(picky, "/", 413), (jid(SERVICE), "/echo", 200)] {
        let (endless, _, dropped) = counted(usize::MAX);
        assert_eq!(client.send(&to, Request::post(path).body(endless).unwrap()).await.status(), status);
        assert!(soon(dropped).await.is_err());
    }
}

#[tokio::test]
async fn a_body_that_breaks_off_is_an_error_and_not_a_short_body() {
    let mut world = World::new().await;
    let breaking = async || {
        let frames = [Ok(Bytes::from(pattern(500_000))), Err(std::io::Error::other("the disk failed"))];
        axum::body::Body::from_stream(stream::iter(frames))
    };
    let service = world.serve("breaking", Router::new().route("/", get(breaking))).await;
    let (client, _) = world.component("caller").await;
    let response = client.send(&service, get_request("/")).await;
    assert!(matches!(response.into_body().collect().await, Err(Error::Cancelled)));

    let response = client.send(&jid(SERVICE), get_request("/bytes/2000000")).await;
    world.listeners.shutdown().await;
    assert!(matches!(response.into_body().collect().await, Err(Error::LinkDown(_))));
}

#[tokio::test]
async fn one_sender_cannot_use_up_a_service() {
    let world = World::new().await;
    let mut greedy = world.raw("greedy").await;
    for id in 0..=256 {
        let request = "<req xmlns='urn:xmpp:http' method='GET' resource='/never' version='1.1'/>";
        greedy.send(&format!("<iq type='set' id='{id}' to='{SERVICE}'>{request}</iq>")).await;
    }
    let refusal = greedy.read().await;
    assert_eq!(attribute(&refusal, "id"), "256");
    assert_has(&refusal, "<resource-constraint");
    assert_eq!(call(&world.component("modest").await.0, SERVICE, "/who").await.0, 200);
}
