//! The Event Handler, and the events of our own services.

use std::sync::{Arc, Mutex};

use axum::{
    Json,
    http::{StatusCode, Uri},
};
use serde_json::{Value, json};

use crate::{
    arrowhead::{each, registration, system, with},
    harness::{Caller, Server, car, eventually, stamp, stdout_of},
};

/// Takes events by HTTP. It answers with `status`, or never while that is None.
#[derive(Clone)]
struct Subscriber {
    system: Value,
    heard: Arc<Mutex<Vec<(String, Value)>>>,
    status: Arc<Mutex<Option<StatusCode>>>,
}

impl Subscriber {
    /// With a rule that lets it hear `sensor`.
    async fn of(server: &Server, name: &str, more: Value) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let system = system(name, listener.local_addr().unwrap().port());
        let subscriber = Self { system, heard: Arc::default(), status: Arc::new(Mutex::new(Some(StatusCode::OK))) };
        let Self { heard, status, .. } = subscriber.clone();
        let take = async move |uri: Uri, Json(event): Json<Value>| {
            let Some(status) = *status.lock().unwrap() else { return std::future::pending().await };
            if status.is_success() || uri.path() == "/elsewhere" {
                heard.lock().unwrap().push((uri.to_string(), event));
            }
            (status, [("Location", "/elsewhere")])
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
        server.add_system(&subscriber.system).await;
        server.grant(name, "sensor", "temperature").await;
        subscriber.subscribe(server, more).await;
        subscriber
    }

    async fn subscribe(&self, server: &Server, more: Value) {
        let form = json!({"eventType": "WARM", "subscriberSystem": self.system, "notifyUri": "notify?a=b"});
        server.operator().post("/eventhandler/subscribe", with(form, more)).await;
    }

    fn answer_with(&self, status: Option<u16>) {
        *self.status.lock().unwrap() = status.map(|status| status.try_into().unwrap());
    }

    fn payloads(&self) -> Vec<Value> {
        self.heard.lock().unwrap().iter().map(|(_, event)| event["payload"].clone()).collect()
    }
}

async fn with_sensor() -> Server {
    let server = Server::start("08:00");
    server.register(registration(system("sensor", 9), "temperature")).await;
    server
}

fn event(payload: &str) -> Value {
    json!({"eventType": "Warm", "source": system("sensor", 9), "payload": payload})
}

async fn publish(server: &Server, event: Value) {
    server.operator().post("/eventhandler/publish", event).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_reaches_those_who_want_it_and_may_hear_it() {
    let server = with_sensor().await;
    publish(&server, event("before")).await;
    let all = Subscriber::of(&server, "all", json!({"filterMetaData": {"room": "ignored"}})).await;
    let hall =
        Subscriber::of(&server, "hall", json!({"matchMetaData": true, "filterMetaData": {"room": "Hall"}})).await;
    let later = Subscriber::of(&server, "later", json!({"startDate": stamp("08:01"), "endDate": stamp("09:00")})).await;
    let picky = Subscriber::of(&server, "picky", json!({"sources": [system("all", 9)]})).await;
    server.add_system(&system("stranger", 9)).await;
    publish(&server, with(event("no rule"), json!({"source": system("stranger", 9)}))).await;
    publish(&server, with(event("other type"), json!({"eventType": "COLD"}))).await;
    publish(&server, with(event("one"), json!({"metaData": {"room": "hALL"}}))).await;
    publish(&server, with(event("two"), json!({"timeStamp": stamp("08:02")}))).await;
    server.advance("08:00").await;
    assert_eq!([&all, &hall, &later, &picky].map(Subscriber::payloads), [&["one", "two"][..], &["one"], &["two"], &[]]);
    let (uri, first) = all.heard.lock().unwrap()[0].clone();
    let expected = json!({"id": first["id"], "eventType": "Warm", "metaData": {"room": "hALL"}, "payload": "one", "timeStamp": stamp("08:00")});
    assert_eq!((&*uri, first), ("/notify?a=b", expected));

    let path = format!(
        "/eventhandler/unsubscribe?event_type=warm&system_name=all&address=127.0.0.1&port={}",
        all.system["port"]
    );
    for _ in 0..2 {
        server.operator().delete(&path).await;
    }
    publish(&server, event("three")).await;
    server.advance("08:00").await;
    assert_eq!(all.payloads().len(), 2);
    for (wrong, words) in [
        (json!({"payload": " "}), "blank"),
        (json!({"eventType": "overload"}), "reserved"),
        (json!({"timeStamp": stamp("08:03")}), "120 s"),
        (json!({"source": system("unknown", 9)}), "not registered"),
    ] {
        server.operator().assert_refused("POST", "/eventhandler/publish", with(event("x"), wrong), 400, words).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn events_wait_for_a_subscriber_in_order_and_can_be_replayed() {
    let mut server = with_sensor().await;
    let subscriber = Subscriber::of(&server, "display", json!({})).await;
    // A redirect is a failure like any other, and is not followed.
    for (status, payload) in [(200, "one"), (400, "refused"), (503, "two"), (307, "three")] {
        subscriber.answer_with(Some(status));
        publish(&server, event(payload)).await;
        server.advance("08:00").await;
    }
    assert_eq!(subscriber.payloads(), ["one"]);
    server.kill();
    subscriber.answer_with(Some(200));
    server.restart("08:10");
    server.advance("08:11").await;
    assert_eq!(subscriber.payloads(), ["one", "two", "three"]);

    subscriber.subscribe(&server, json!({})).await;
    server.advance("08:12").await;
    assert_eq!(subscriber.payloads().len(), 3);
    let second = subscriber.heard.lock().unwrap()[1].1["id"].clone();
    subscriber.subscribe(&server, json!({"replayAfter": second})).await;
    server.advance("08:13").await;
    assert_eq!(subscriber.payloads()[3..], ["three"]);
    let page = server.operator().get("/eventhandler/events?event_type=warm&limit=3").await;
    let rest = server
        .operator()
        .get(&format!("/eventhandler/events?event_type=warm&after={}", page["next"].as_str().unwrap()))
        .await;
    assert_eq!((each(&page["data"], "/payload").len(), each(&rest["data"], "/payload")), (3, vec![json!("three")]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_hangs_delays_nobody() {
    let server = with_sensor().await;
    let (stuck, quick) =
        (Subscriber::of(&server, "stuck", json!({})).await, Subscriber::of(&server, "quick", json!({})).await);
    stuck.answer_with(None);
    // Waiting out its time-out for each would take far longer than the test is given.
    for number in 0..20 {
        publish(&server, event(&number.to_string())).await;
    }
    eventually("the other has them all", async || quick.payloads().len() == 20).await;
    assert!(stuck.payloads().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_can_aim_events_at_an_address_that_is_not_its_own() {
    let server = with_sensor().await;
    server.enroll("home-1", "home", "");
    let (by_http, by_xmpp) = (server.http_as("home-1"), server.xmpp_as("home-1", "box").await.0);
    let subscribe = async |caller: &Caller, address: &str, port: u16, uri: &str| {
        let system = json!({"systemName": "home-1", "address": address, "port": port});
        caller.call("POST", "/serviceregistry/register-system", &system).await;
        let form = json!({"eventType": "NEVER", "subscriberSystem": system, "notifyUri": uri});
        caller.call("POST", "/eventhandler/subscribe", form).await.0
    };
    assert_eq!(subscribe(&by_http, "127.0.0.1", 9, "/").await, 200);
    assert_eq!(subscribe(&by_xmpp, "127.0.0.1", 9, "/").await, 401);
    assert_eq!(subscribe(&by_http, "192.0.2.1", 9, "/").await, 401);
    assert_eq!(subscribe(&by_xmpp, "market.vme.localhost", 0, "/moves").await, 401);
    assert_eq!(subscribe(&by_http, "127.0.0.1", 9, "http://192.0.2.1/").await, 400);
    assert_eq!(subscribe(&server.operator(), "127.0.0.1@192.0.2.1", 9, "/").await, 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_keeps_only_its_latest_events() {
    let server = with_sensor().await;
    publish(&server, event("kept")).await;
    let home = server.enroll("home-1", "home", "");
    let source = json!({"systemName": "home-1", "address": "home-1@vme.localhost", "port": 0});
    for _ in 0..20 {
        home.post("/eventhandler/publish", with(event(&"x".repeat(250_000)), json!({"source": source}))).await;
    }
    let (mut sources, mut after) = (Vec::new(), json!("0"));
    while let Some(cursor) = after.as_str() {
        let page = server.operator().get(&format!("/eventhandler/events?event_type=warm&after={cursor}")).await;
        assert!(page.to_string().len() < 2 << 20);
        sources.extend(each(&page["data"], "/source"));
        after = page["next"].clone();
    }
    assert_eq!((&sources[0], sources.len()), (&json!("sensor"), 1 + 17));
}

#[tokio::test(flavor = "multi_thread")]
async fn our_services_publish_to_those_whom_it_concerns() {
    let server = Server::start("08:00");
    let [home, other] = ["home-1", "home-2"].map(|name| server.enroll(name, "home", ""));
    let (grid, reader) = (server.enroll("grid", "grid", ""), server.enroll("reader", "trader", ""));
    server.set_hourly_prices("09:00", &[10.0, 20.0]).await;
    server.set_grid(",,0,1,,\n").await;
    server.advance("08:00").await;
    home.post("/aggregator/flexoffers", car("direct", "09:00", 2, 10.0, 10.0)).await;
    home.put("/agent/ders/car", json!({"kind": "ev", "powerKw": 4, "energyKwh": 8, "controller": "charger"})).await;
    home.post(&format!("/agent/flexoffers/car/{}/{}", stamp("09:00"), stamp("11:00")), "").await;
    server.advance("09:05").await;
    let _charger = server.xmpp_as("home-1", "charger").await;
    server.advance("09:10").await;

    let heard = async |caller: &Caller, kind: &str| {
        let events = caller.get(&format!("/eventhandler/events?event_type={kind}")).await;
        let payloads = each(&events["data"], "/payload").into_iter();
        payloads.map(|payload| serde_json::from_str(payload.as_str().unwrap()).unwrap()).collect::<Vec<Value>>()
    };
    assert_eq!(heard(&home, "OFFER_ASSIGNED").await[0]["ids"], json!(["direct", "car-1"]));
    for kind in ["DEVICE_OFFLINE", "DEVICE_ONLINE"] {
        assert_eq!(heard(&home, kind).await, [json!({"owner": "home-1", "device": "car"})]);
    }
    assert_eq!(heard(&grid, "MARKET_CLEARED").await[0]["trader"], "aggregator");
    assert!(heard(&grid, "OVERLOAD").await[0]["overloads"][0]["kwh"].as_f64().unwrap() > 0.0);
    assert_eq!(heard(&other, "MARKET_CHANGED").await, [json!({"what": "prices"}), json!({"what": "grid"})]);

    // A rule for another service of the same provider is not enough.
    server.grant("reader", "aggregator", "rounds").await;
    for kind in ["OFFER_ASSIGNED", "DEVICE_OFFLINE", "MARKET_CLEARED", "OVERLOAD"] {
        assert_eq!((heard(&other, kind).await.len(), heard(&reader, kind).await.len()), (0, 0), "{kind}");
    }
    server.grant("reader", "aggregator", "vme-events").await;
    home.post("/aggregator/flexoffers", car("later", "10:00", 1, 1.0, 1.0)).await;
    server.advance("09:11").await;
    assert_eq!(each(&heard(&reader, "OFFER_ASSIGNED").await.into(), "/ids"), [json!(["later"])]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_is_back_under_another_resource_still_hears() {
    let server = Server::start("08:00");
    server.enroll("home-1", "home", "");
    let system = json!({"systemName": "home-1", "address": "home-1@vme.localhost", "port": 0});
    let form = json!({"eventType": "MARKET_CHANGED", "subscriberSystem": system, "notifyUri": "/news"});
    std::fs::write(server.path("form"), form.to_string()).unwrap();
    let url = "httpx://eventhandler.vme.localhost/subscribe";
    stdout_of(&mut server.command(&["call", "POST", url, "--body", "form", "--credentials", "home-1"]));
    let (_home, inbox) = server.xmpp_as("home-1", "other").await;
    server.set_hourly_prices("09:00", &[10.0, 20.0]).await;
    server.advance("08:01").await;
    assert_eq!(inbox.take().len(), 1);
}
