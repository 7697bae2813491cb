//! Requests and responses between two users of this crate.

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use http::{Method, Request};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tower::ServiceExt;
use xep0332::{Body, Error};

use crate::world::*;

#[tokio::test]
async fn components_and_clients_serve_and_call_each_other() {
    let world = World::new().await;
    let (home, incoming) = world.client("home@hub.localhost/agent").await;
    tokio::spawn(incoming.serve(router()));
    let (component, _) = world.component("caller").await;

    assert_eq!(call(&home, SERVICE, "/who").await, (200, "home@hub.localhost/agent".into()));
    assert_eq!(call(&component, "home@hub.localhost/agent", "/who").await, (200, "caller.hub.localhost".into()));
    assert_eq!(call(&home, "device@service.hub.localhost/1", "/who").await.0, 200);
    assert_eq!(call(&home, SERVICE, "/nothing").await.0, 404);
    for url in ["httpx://home@hub.localhost/bytes/500000", "httpx://Service.Hub.localhost/bytes/500000"] {
        let response = component.clone().oneshot(get_request(url)).await.unwrap();
        assert!(bytes(response).await == pattern(500_000));
    }
}

#[tokio::test]
async fn methods_queries_and_repeated_headers_arrive_as_sent() {
    let world = World::new().await;
    let (client, _) = world.component("caller").await;
    for method in ["OPTIONS", "GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "PATCH"] {
        let request = Request::builder().method(method).uri("httpx://service.hub.localhost/echo?a=1&b='%3C");
        let request =
            request.header("x-tag", "<a> & 'b'").header("x-tag", "ü".as_bytes()).body("text".to_owned()).unwrap();
        let response = client.clone().oneshot(request).await.unwrap();
        assert_eq!(response.headers()["x-line"], format!("{method} /echo?a=1&b='%3C"));
        assert_eq!(response.headers().get_all("x-tag").iter().collect::<Vec<_>>(), ["<a> & 'b'", "ü"]);
        assert_eq!(bytes(response).await, if method == Method::HEAD { "" } else { "text" });
    }
}

#[tokio::test]
async fn each_method_keeps_its_peculiarities() {
    let mut world = World::new().await;
    let line = world.serve("line", Router::new().fallback(async |uri: http::Uri| uri.to_string())).await;
    let (client, _) = world.component("caller").await;
    let request = |method: &str, uri: &str| Request::builder().method(method).uri(uri).body(Body::empty()).unwrap();

    let head = client.send(&jid(SERVICE), request("HEAD", "/bytes/500000")).await;
    assert_eq!(head.headers()["content-length"], "500000");
    assert_eq!(outcome(head).await, (200, String::new()));
    assert_eq!(outcome(client.send(&line, request("OPTIONS", "*")).await).await, (200, "*".into()));
    let (status, text) = outcome(client.send(&line, request("CONNECT", "/")).await).await;
    assert_eq!(status, 400);
    assert_has(&text, "no method CONNECT");
}

#[tokio::test]
async fn a_url_names_an_account_or_a_domain() {
    let world = World::new().await;
    let (_home, incoming) = world.client("homeü@hub.localhost").await;
    tokio::spawn(incoming.serve(router().route("/", get(async |uri: http::Uri| uri.to_string()))));
    let (client, _) = world.component("caller").await;
    let fetch = async |url| outcome(client.clone().oneshot(get_request(url)).await.unwrap()).await;
    assert_eq!(fetch("httpx://home%C3%BC@hub.localhost").await, (200, "/".into()));
    assert_eq!(fetch("httpx://home%C3%BC@hub.localhost?a=b#c").await, (200, "/?a=b".into()));
    for url in ["httpx://service.hub.localhost%2Fa@hub.localhost/who", "httpx://home:secret@hub.localhost/"] {
        assert_eq!(fetch(url).await.0, 400, "{url}");
    }
}

#[tokio::test]
async fn services_are_discovered() {
    let world = World::new().await;
    let (home, _) = world.client("home@hub.localhost").await;
    assert!(home.speaks_http(&jid(SERVICE)).await.unwrap());
    assert!(!home.speaks_http(&jid(DOMAIN)).await.unwrap());
    assert!(matches!(home.speaks_http(&jid("away.hub.localhost")).await, Err(Error::Stanza { .. })));

    let mut chat = world.raw("chat").await;
    let answering = async {
        let query = chat.read().await;
        let info =
            "<identity category='conference' type='text'/><feature var='http://jabber.org/protocol/disco#info'/>";
        chat.answer(&query, "result", &format!("<query xmlns='http://jabber.org/protocol/disco#info'>{info}</query>"))
            .await;
    };
    let domain = jid(DOMAIN);
    assert_eq!(tokio::join!(home.discover(&domain), answering).0.unwrap(), [jid(SERVICE)]);
}

#[test]
fn any_body_comes_back_unchanged() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let world = runtime.block_on(World::new());
    let (client, _) = runtime.block_on(world.component("caller"));
    let units = prop_oneof![
        any::<Vec<u8>>(),
        any::<String>().prop_map(String::into_bytes),
        "([<>&'\"\r\n\t a\u{FFFE}\u{85}]|]]>|&amp;){0,12}".prop_map(String::into_bytes),
    ];
    // Around the sizes of one chunk and of the first two batches.
    let sizes = prop_oneof![0..100usize, 49_150..49_155usize, 147_454..147_459usize, 0..300_000usize];
    let cases = (units, sizes, prop_oneof![Just(usize::MAX), 500..70_000usize]);
    let config = Config { cases: 150, rng_seed: RngSeed::Fixed(332), failure_persistence: None, ..Config::default() };
    let round_trip = |(unit, size, frame_size): (Vec<u8>, usize, usize)| {
        let sent: Vec<u8> = unit.iter().copied().cycle().take(size).collect();
        let frames: Vec<_> = sent.chunks(frame_size).map(|frame| Ok::<_, Error>(frame.to_vec())).collect();
        let request = Request::post("/echo").body(axum::body::Body::from_stream(futures::stream::iter(frames)));
        let received = runtime.block_on(async { bytes(client.send(&jid(SERVICE), request.unwrap()).await).await });
        prop_assert!(received == sent);
        Ok(())
    };
    TestRunner::new(config).run(&cases, round_trip).unwrap();
}

#[tokio::test]
async fn failures_become_statuses_that_name_the_cause() {
    let mut world = World::new().await;
    let (client, _) = world.component("caller").await;
    let (_deaf, _) = world.component("deaf").await;
    for (to, status, cause) in [
        ("offline.hub.localhost", 503, "not connected"),
        ("home@hub.localhost/away", 503, "not connected"),
        ("deaf.hub.localhost", 503, "serves no requests"),
        ("elsewhere.invalid", 502, "remote-server-not-found"),
    ] {
        for size in [0, 1 << 20] {
            let response = client.send(&jid(to), post_request("/echo", vec![0; size])).await;
            assert!(response.extensions().get::<Error>().is_some());
            let (actual, text) = outcome(response).await;
            assert_eq!(actual, status, "{to}: {text}");
            assert_has(&text, cause);
        }
    }
    assert_eq!(call(&client.clone().with_timeout(Duration::from_millis(20)), SERVICE, "/never").await.0, 504);
    assert_eq!(call(&client, SERVICE, &format!("/{}", "a".repeat(9000))).await.0, 400);
    for url in ["http://service.hub.localhost/who", "/who", "httpx://service.hub.localhost:80/who"] {
        assert_eq!(client.clone().oneshot(get_request(url)).await.unwrap().status(), 400);
    }
    let request = Request::get("/who").header("x-binary", &b"\xff"[..]).body(Body::empty()).unwrap();
    assert_has(&outcome(client.send(&jid(SERVICE), request).await).await.1, "x-binary");

    async fn panics() {
        panic!("as the test intends")
    }
    let huge_header = async || [("x-huge", "a".repeat(300_000))];
    let broken =
        world.serve("broken", Router::new().route("/panic", get(panics)).route("/huge", get(huge_header))).await;
    assert_eq!(call(&client, broken.as_str(), "/panic").await.0, 500);
    assert_eq!(call(&client, broken.as_str(), "/huge").await.0, 500);
}

#[tokio::test]
async fn a_burst_of_calls_waits_its_turn() {
    let world = World::new().await;
    let (client, _) = world.component("caller").await;
    let calls = (0..2000).map(|number| {
        let client = client.clone();
        tokio::spawn(async move {
            outcome(client.send(&jid(SERVICE), post_request("/echo", number.to_string())).await).await
        })
    });
    for (number, answer) in futures::future::join_all(calls).await.into_iter().enumerate() {
        assert_eq!(answer.unwrap(), (200, number.to_string()));
    }
}

#[tokio::test]
async fn links_come_back_after_the_hub_restarts() {
    let mut world = World::new().await;
    let (home, _) = world.client("home@hub.localhost").await;
    let address = home.jid().unwrap();
    let waiting = tokio::spawn({
        let home = home.clone();
        async move { call(&home, SERVICE, "/never").await }
    });
    assert_eq!(call(&home, SERVICE, "/who").await.0, 200);

    world.listeners.shutdown().await;
    for (status, text) in [waiting.await.unwrap(), call(&home, SERVICE, "/who").await] {
        assert_eq!(status, 503);
        assert_has(&text, "link to the XMPP server is down");
    }
    world.listen().await;
    assert_eq!(call_until_up(&home, SERVICE, "/who").await, (200, address.to_string()));
}

#[tokio::test]
async fn a_link_closes_with_its_last_user() {
    let world = World::new().await;
    let (client, _) = world.component("caller").await;
    let response = client.send(&jid(SERVICE), get_request("/bytes/1000000")).await;
    drop(client);
    assert!(bytes(response).await == pattern(1_000_000));
    // The hub would refuse the address if the first link still held it.
    world.component("caller").await;
}
