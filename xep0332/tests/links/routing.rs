//! What the hub does with stanzas, and that no sender can harm another.

use tokio::net::TcpListener;
use xep0332::Login;
use xmpp_parsers::ns;
use xmpp_wire::{Connection, stream_header};

use crate::world::*;

fn iq(to: &str, payload: &str) -> String {
    format!("<iq type='get' id='1' to='{to}'>{payload}</iq>")
}

fn past_the_limits() -> [String; 4] {
    [
        iq(SERVICE, &format!("<a b='{}'/>", "x".repeat(9000))),
        format!("<iq type='get' id='1' to='{SERVICE}' b='{}'/>", "x".repeat(9000)),
        iq(SERVICE, &("<a>".repeat(20_000) + &"</a>".repeat(20_000))),
        iq(SERVICE, &format!("<a>{}</a>", "x".repeat(3 << 20))),
    ]
}

#[tokio::test]
async fn from_is_set_or_checked() {
    let world = World::new().await;
    let (mut sender, mut receiver) = (world.raw("sender").await, world.raw("receiver").await);
    for (claim, stamped) in
        [("", "sender.hub.localhost"), (" from='A@Sender.hub.localhost/b'", "a@sender.hub.localhost/b")]
    {
        sender
            .send(&format!("<message xmlns='{}'{claim} to='receiver.hub.localhost'>hi</message>", ns::COMPONENT))
            .await;
        assert_eq!(
            receiver.read().await,
            format!("<message from='{stamped}' to='receiver.hub.localhost'>hi</message>")
        );
    }
    for (number, forged) in [SERVICE, DOMAIN, "home@hub.localhost/forger2.hub.localhost", ""].iter().enumerate() {
        let mut forger = world.raw(&format!("forger{number}")).await;
        assert_has(
            &forger.ask(&format!("<message from='{forged}' to='receiver.hub.localhost'/>")).await,
            "<invalid-from",
        );
    }
    receiver.sync().await;
}

#[tokio::test]
async fn a_client_speaks_only_for_itself() {
    let world = World::new().await;
    let mut receiver = world.raw("receiver").await;
    for forged in ["home2@hub.localhost/a", "home@hub.localhost/b", DOMAIN] {
        let mut home = world.raw_client("home", "a").await;
        home.send("<message from='home@hub.localhost' to='receiver.hub.localhost'/>").await;
        assert_eq!(attribute(&receiver.read().await, "from"), "home@hub.localhost/a");
        assert_has(
            &home.ask(&format!("<message from='{forged}' to='receiver.hub.localhost'/>")).await,
            "<invalid-from",
        );
    }
    receiver.sync().await;
}

#[tokio::test]
async fn the_hub_and_services_answer_pings_and_discovery() {
    let world = World::new().await;
    let mut raw = world.raw_client("home", "a").await;
    let query = |namespace| format!("<query xmlns='{namespace}'/>");
    for to in [DOMAIN, SERVICE] {
        assert_eq!(attribute(&raw.ask(&iq(to, "<ping xmlns='urn:xmpp:ping'/>")).await, "type"), "result");
        assert_has(&raw.ask(&iq(to, &query(ns::DISCO_INFO))).await, ns::PING);
        assert_has(&raw.ask(&iq(to, &query(ns::ROSTER))).await, "<service-unavailable");
    }
    assert_has(&raw.ask(&iq(SERVICE, &query(ns::DISCO_INFO))).await, "urn:xmpp:http");
    let items = raw.ask(&iq(DOMAIN, &query(ns::DISCO_ITEMS))).await;
    assert_has(&items, SERVICE);
    assert_eq!(items.matches("<item ").count(), 1);

    assert_has(&raw.ask(&iq("a@b@c", "<a/>")).await, "<jid-malformed");
    assert_has(&raw.ask(&format!("<iq to='{SERVICE}' id='1'/>")).await, "<bad-request");
    raw.send("<presence/><iq type='result' id='1' to='away.invalid'/><message type='error' to='away.invalid'/>").await;
    raw.sync().await;
}

#[tokio::test]
async fn a_stanza_past_a_limit_costs_only_itself() {
    let world = World::new().await;
    let mut raw = world.raw("sender").await;
    for stanza in past_the_limits() {
        assert_has(&raw.ask(&stanza).await, "<policy-violation");
    }
    assert_eq!(attribute(&raw.ask(&iq(SERVICE, "<ping xmlns='urn:xmpp:ping'/>")).await, "type"), "result");
}

#[tokio::test]
async fn a_service_survives_what_a_laxer_server_relays() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (server, jid) = (listener.local_addr().unwrap().to_string(), SERVICE.parse().unwrap());
    let lax_server = async {
        let mut raw = Raw(Connection::new(listener.accept().await.unwrap().0));
        raw.0.read_header().await.unwrap();
        raw.ask(&stream_header(ns::COMPONENT, &[("id", "1")])).await;
        raw.send("<handshake/>").await;
        raw
    };
    let (_link, mut raw) =
        tokio::join!(xep0332::connect(Login::Component { server, jid, secret: SECRET.into() }), lax_server);
    for stanza in past_the_limits().into_iter().chain([iq(SERVICE, "<p:a/>")]) {
        assert_has(&raw.ask(&stanza).await, "<policy-violation");
    }
    raw.send("<presence type='nonsense'/><unknown/>").await;
    raw.sync().await;

    skip_seconds(31).await;
    assert_has(&raw.read_any().await, ns::PING);
    skip_seconds(61).await;
    assert_has(&raw.read().await, "<connection-timeout");
}

#[tokio::test]
async fn malformed_xml_ends_only_its_senders_stream() {
    let world = World::new().await;
    let mut receiver = world.raw("receiver").await;
    for (number, payload) in ["<a></b>", "<p:a/>", "&nbsp;", "\u{1}", "<!-- -->", "<a b=c/>"].iter().enumerate() {
        let mut sender = world.raw(&format!("sender{number}")).await;
        assert_has(&sender.ask(&iq("receiver.hub.localhost", payload)).await, "<stream:error>");
    }
    receiver.sync().await;
}

#[tokio::test]
async fn a_reader_that_never_reads_holds_nobody_up() {
    let world = World::new().await;
    let mut deaf = world.raw_client("home", "deaf").await;
    let (mut flooder, mut other) = (world.raw("flooder").await, world.raw("other").await);
    let bulk = format!("<message to='home@hub.localhost/deaf'>{}</message>", "x".repeat(250_000));
    soon(async {
        loop {
            flooder.send(&bulk).await;
            if flooder.ask(&iq(SERVICE, "<ping xmlns='urn:xmpp:ping'/>")).await.contains("<resource-constraint") {
                break;
            }
        }
    })
    .await;
    assert_eq!(attribute(&flooder.read().await, "type"), "result");

    // Another sender still has room, and does not queue behind the flood.
    other.send("<message to='home@hub.localhost/deaf'>small</message>").await;
    other.sync().await;
    while !deaf.read().await.contains("small") {}
    assert_eq!(attribute(&deaf.read().await, "from"), "flooder.hub.localhost");
}

#[tokio::test]
async fn a_silent_connection_is_pinged_and_then_dropped() {
    let world = World::new().await;
    let mut raw = world.raw("silent").await;
    skip_seconds(61).await;
    assert_has(&raw.read_any().await, ns::PING);
    skip_seconds(61).await;
    assert_has(&raw.read().await, "<connection-timeout");
}
