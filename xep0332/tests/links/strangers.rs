//! This crate against XML written by hand, as other implementations send it.

use axum::routing::get;
use axum::{Extension, Router};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use http::Response;
use http_body_util::BodyExt;
use tokio::task::JoinHandle;
use xep0332::{Body, EmbedXml, Error};
use xmpp_wire::Stanza;

use crate::world::*;

const HTTP: &str = "xmlns='urn:xmpp:http'";
const CALLER: &str = "caller.hub.localhost";

fn request(name: &str, path: &str, attributes: &str, content: &str) -> String {
    let element =
        format!("<{name} {HTTP} method='GET' resource='{path}' version='1.1' {attributes}>{content}</{name}>");
    format!("<iq type='set' id='1' to='{SERVICE}'>{element}</iq>")
}

fn response(content: &str) -> String {
    format!("<resp {HTTP} version='1.1' statusCode='200'>{content}</resp>")
}

fn chunk(to: &str, attributes: &str, text: &str) -> String {
    format!("<message to='{to}'><chunk {HTTP} streamId='s' {attributes}>{}</chunk></message>", BASE64.encode(text))
}

const CHUNKED: &str = "<data><chunkedBase64 streamId='s'/></data>";

/// Starts a call from [`CALLER`] to a hand-driven service, and returns the request that it received.
async fn called(world: &World) -> (Raw, String, JoinHandle<Response<Body>>) {
    let mut service = world.raw("stranger").await;
    let (client, _) = world.component("caller").await;
    let call =
        tokio::spawn(async move { client.send(&jid("stranger.hub.localhost"), post_request("/", "a\r\nb")).await });
    let request = service.read().await;
    (service, request, call)
}

#[tokio::test]
async fn every_encoding_is_read() {
    let world = World::new().await;
    let mut raw = world.raw("stranger").await;
    for (data, text) in [
        ("<text>a &lt; <![CDATA[<b>]]></text>", "a &lt; &lt;b&gt;"),
        ("\n <xml>\n <a xmlns='urn:a'>b</a>\n </xml>\n", "&lt;a xmlns='urn:a'&gt;b&lt;/a&gt;"),
        ("<base64>aGVs\n bG8=</base64>", "hello"),
    ] {
        let answer = raw.ask(&request("req", "/echo", "", &format!("<data>{data}</data>"))).await;
        assert_has(&answer, &format!("</headers><data><text>{text}</text></data></resp>"));
    }
}

#[tokio::test]
async fn slixmpp_is_answered_in_its_own_spelling_and_in_text() {
    let world = World::new().await;
    let mut raw = world.raw("stranger").await;
    let answer = raw.ask(&request("request", "/text/200000", "", "")).await;
    assert_has(&answer, &format!("<text>{}</text></data></response>", "x".repeat(200_000)));
    let headers = "<headers xmlns='http://jabber.org/protocol/shim'>\
        <header name='A'>1</header><header name='a'>2</header></headers>";
    assert_has(&raw.ask(&request("request", "/echo", "", headers)).await, "<header name='a'>1, 2</header>");
}

#[tokio::test]
async fn a_call_falls_back_to_slixmpps_spelling() {
    let world = World::new().await;
    let (mut service, first, call) = called(&world).await;
    assert_has(&first, "<base64>YQ0KYg==</base64></data></req>");
    let error = "<error type='cancel'><feature-not-implemented xmlns='urn:ietf:params:xml:ns:xmpp-stanzas'/></error>";
    service.answer(&first, "error", error).await;
    let second = service.read().await;
    assert_has(&second, "<text>a&#13;\nb</text></data></request>");
    service
        .answer(
            &second,
            "result",
            &format!("<response {HTTP} statusCode='201'><data><text>ok</text></data></response>"),
        )
        .await;
    assert_eq!(outcome(call.await.unwrap()).await, (201, "ok".into()));
}

#[tokio::test]
async fn xml_is_embedded_on_request_if_it_is_safe() {
    let mut world = World::new().await;
    let router = Router::new()
        .route("/good", get(async || (Extension(EmbedXml), "<a xmlns='urn:a'/>")))
        .route("/bad", get(async || (Extension(EmbedXml), "</xml><xml>")));
    let service = world.serve("xml", router).await;
    let mut raw = world.raw("stranger").await;
    for (path, data) in [("/good", "<xml><a xmlns='urn:a'/></xml>"), ("/bad", "<text>&lt;/xml&gt;&lt;xml&gt;</text>")] {
        assert_has(&raw.ask(&request("req", path, "", "").replace(SERVICE, service.as_str())).await, data);
    }
}

#[tokio::test]
async fn chunks_keep_to_the_callers_size_even_if_it_knows_no_ping() {
    let world = World::new().await;
    let mut raw = world.raw("stranger").await;
    assert_has(&raw.ask(&request("req", "/bytes/200000", "maxChunkSize='1000'", "")).await, "<chunkedBase64");
    let (mut body, mut number) = (Vec::new(), 0);
    loop {
        let xml = raw.read().await;
        let stanza = Stanza::parse(xml.as_bytes()).unwrap();
        let Some(chunk) = stanza.root().child("chunk", "urn:xmpp:http") else {
            let error =
                "<error type='cancel'><service-unavailable xmlns='urn:ietf:params:xml:ns:xmpp-stanzas'/></error>";
            raw.answer(&xml, "error", error).await;
            continue;
        };
        assert!(chunk.text().len() <= 1000);
        assert_eq!(chunk.attribute("nr").unwrap(), number.to_string());
        number += 1;
        body.extend(BASE64.decode(&*chunk.text()).unwrap());
        if chunk.attribute("last").as_deref() == Some("true") {
            break;
        }
    }
    assert!(body == pattern(200_000));
}

#[tokio::test]
async fn chunks_may_come_in_any_order_but_only_from_who_was_asked() {
    let world = World::new().await;
    let (mut service, request, call) = called(&world).await;
    let mut intruder = world.raw("intruder").await;
    intruder.answer(&request, "result", &response("<data><text>forged</text></data>")).await;
    intruder.sync().await;

    service.send(&chunk(CALLER, "nr='1'", "b")).await;
    service.answer(&request, "result", &response(CHUNKED)).await;
    let response = call.await.unwrap();
    intruder.send(&chunk(CALLER, "nr='0'", "forged")).await;
    intruder.send(&format!("<message to='{CALLER}'><close {HTTP} streamId='s'/></message>")).await;
    intruder.sync().await;
    for (attributes, text) in [("nr='3' last='1'", "d"), ("nr='0'", "a"), ("nr='0'", "again"), ("nr='2'", "c")] {
        service.send(&chunk(CALLER, attributes, text)).await;
    }
    assert_eq!(bytes(response).await, "abcd");
}

#[tokio::test]
async fn a_broken_stream_fails_its_body_and_is_closed() {
    for broken in
        [chunk(CALLER, "nr='x'", "a"), chunk(CALLER, "nr='5'", "a") + &chunk(CALLER, "nr='1' last='true'", "")]
    {
        let world = World::new().await;
        let (mut service, request, call) = called(&world).await;
        service.answer(&request, "result", &response(CHUNKED)).await;
        service.send(&broken).await;
        let mut body = call.await.unwrap().into_body();
        assert!(matches!(body.frame().await, Some(Err(Error::Invalid(_)))));
        assert_has(&service.read().await, &format!("<close {HTTP} streamId='s'/>"));
    }
}

#[tokio::test]
async fn other_ways_to_stream_are_declined() {
    for (method, namespace) in
        [("ibb", "urn:xmpp:http"), ("sipub", "http://jabber.org/protocol/sipub"), ("jingle", "urn:xmpp:jingle:1")]
    {
        let world = World::new().await;
        let (mut service, received, call) = called(&world).await;
        assert_has(&received, &format!("{method}='false'"));
        let data = format!("<data><{method} xmlns='{namespace}' sid='1'/></data>");
        service.answer(&received, "result", &response(&data)).await;
        let cause = format!("invalid HTTP over XMPP: bodies sent as <{method}> are not supported");
        assert_eq!(outcome(call.await.unwrap()).await, (502, cause));

        assert_has(&service.ask(&request("req", "/echo", "", &data)).await, "not supported");
        let offer = request("req", "/bytes/100000", &format!("maxChunkSize='4096' {method}='true'"), "");
        assert_has(&service.ask(&offer).await, "<chunkedBase64");
    }
}

#[tokio::test]
async fn invalid_requests_and_responses_are_named() {
    let world = World::new().await;
    let (mut raw, received, call) = called(&world).await;
    raw.answer(&received, "result", &format!("<resp {HTTP} version='1.1'/>")).await;
    assert_eq!(outcome(call.await.unwrap()).await, (502, "invalid HTTP over XMPP: <resp> has no statusCode".into()));

    for (invalid, cause) in [
        (request("req", "http://other.invalid/who", "", ""), "must begin with /"),
        (request("req", "/a b", "", ""), "invalid uri"),
        (request("req", "/who", "maxChunkSize='0'", ""), "maxChunkSize"),
        (request("req", "/echo", "", "<data><base64>!</base64></data>"), "base64"),
        (request("req", "/echo", "", "").replace("GET", "CONNECT"), "CONNECT"),
        (request("req", "/echo", "", "<data><text>a<b/></text></data>"), "holds an element"),
    ] {
        let answer = raw.ask(&invalid).await;
        assert_has(&answer, "<bad-request");
        assert_has(&answer, cause);
    }
}
