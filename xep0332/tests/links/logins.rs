//! Who gets in, and what the others are told.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use xep0332::{ConnectError, Login};
use xmpp_hub::{Authenticator, BareJid, Hub, ScramKeys};
use xmpp_parsers::{ns, sasl, starttls};
use xmpp_wire::{Connection, Ending, StreamCondition, stream_header, to_xml};

use crate::world::*;

#[tokio::test]
async fn wrong_credentials_are_reported_and_lock_nobody_out() {
    let world = World::new().await;
    let wrong = [
        world.client_login("home@hub.localhost", "wrong"),
        world.client_login("nobody@hub.localhost", PASSWORD),
        world.component_login("other.hub.localhost", "wrong"),
        world.component_login("unknown.invalid", SECRET),
        world.component_login(DOMAIN, SECRET),
    ];
    for error in futures::future::join_all(wrong.map(failure)).await {
        assert!(matches!(error, ConnectError::Credentials) && !error.is_transient(), "{error}");
    }
    world.client("home@hub.localhost").await;
    world.client("home=a,b@hub.localhost").await;
    world.component("other").await;
}

#[tokio::test]
async fn other_failures_name_their_cause_and_whether_it_may_pass() {
    let check = async |login, cause, is_transient| {
        let error = failure(login).await;
        assert_has(&error.to_string(), cause);
        assert_eq!(error.is_transient(), is_transient, "{error}");
    };
    let mut world = World::new().await;
    check(world.client_login("home@other.invalid", PASSWORD), "host-unknown", false).await;
    check(world.component_login(SERVICE, SECRET), "connected already", true).await;
    world.tls = certificate(DOMAIN).1;
    check(world.client_login("home@hub.localhost", PASSWORD), "certificate", false).await;
    world.components = world.clients;
    check(world.component_login(SERVICE, SECRET), "their own port", false).await;
    world.listeners.shutdown().await;
    check(world.component_login(SERVICE, SECRET), "cannot reach", true).await;

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    (world.clients, world.components) = (listener.local_addr().unwrap(), listener.local_addr().unwrap());
    let header = stream_header(ns::JABBER_CLIENT, &[("id", "1"), ("version", "1.0")]);
    let going_down = header.clone() + &Ending::Violation(StreamCondition::SystemShutdown, "good night").farewell();
    for (answer, cause, is_transient) in [
        ("", "for now", true),
        (&header, "for now", true),
        (&going_down, "system-shutdown", true),
        ("HTTP/1.1 400 Bad Request", "text outside a stanza", false),
    ] {
        for login in [world.client_login("home@hub.localhost", PASSWORD), world.component_login(SERVICE, SECRET)] {
            let server = async {
                let mut raw = Raw(Connection::new(listener.accept().await.unwrap().0));
                raw.0.read_header().await.unwrap();
                raw.send(answer).await;
            };
            tokio::join!(check(login, cause, is_transient), server);
        }
    }
}

#[tokio::test]
async fn an_unknown_account_looks_like_a_known_one() {
    let world = World::new().await;
    let attempt = async |name: &str| {
        let mut raw = world.secured().await;
        let auth = sasl::Auth { mechanism: sasl::Mechanism::ScramSha256, data: format!("n,,n={name},r=abc").into() };
        let challenge = sasl_text(&raw.ask(&to_xml(auth)).await);
        let (nonce, salt_and_count) = challenge.split_once(',').unwrap();
        let data = format!("c=biws,{nonce},p={}", BASE64.encode([0; 32])).into();
        (salt_and_count.to_owned(), raw.ask(&to_xml(sasl::Response { data })).await + &raw.read().await)
    };
    let (known, unknown, again, other) =
        tokio::join!(attempt("home"), attempt("nobody"), attempt("Nobody"), attempt("somebody"));
    assert_has(&known.1, "<not-authorized");
    assert_eq!((known.0.len(), &known.1), (unknown.0.len(), &unknown.1));
    assert_eq!(unknown.0, again.0);
    assert_ne!(unknown.0, other.0);
}

#[tokio::test]
async fn no_step_of_the_login_can_be_skipped() {
    let world = World::new().await;
    let plain = to_xml(sasl::Auth { mechanism: sasl::Mechanism::Plain, data: format!("\0home\0{PASSWORD}").into() });
    let stanza = format!("<message to='{SERVICE}'/>");
    for first in [&plain, &stanza] {
        let mut raw = Raw::connect(world.clients).await;
        raw.open(ns::JABBER_CLIENT, DOMAIN).await;
        assert_has(&raw.read().await, "<required");
        assert_has(&raw.ask(first).await, "STARTTLS is required");
        assert_has(&world.secured().await.ask(first).await, "<invalid-mechanism");
    }
    for (first, refusal) in [("<handshake/>".to_owned(), "<not-authorized"), ("<a>".repeat(100), "<policy-violation")] {
        let mut raw = Raw::connect(world.components).await;
        raw.open(ns::COMPONENT, "other.hub.localhost").await;
        assert_has(&raw.ask(&first).await, refusal);
    }
}

#[tokio::test]
async fn a_login_has_a_time_limit() {
    let world = World::new().await;
    let mut raw = world.secured().await;
    skip_seconds(31).await;
    assert_has(&raw.read().await, "<connection-timeout");
}

#[tokio::test]
async fn a_new_connection_takes_over_its_resource() {
    let world = World::new().await;
    let (_old, _) = world.client("home@hub.localhost/agent").await;
    let (_new, incoming) = world.client("home@hub.localhost/agent").await;
    tokio::spawn(incoming.serve(router()));
    assert_eq!(call(&world.component("caller").await.0, "home@hub.localhost/agent", "/who").await.0, 200);
}

/// Every account has this password and every component this secret.
struct Only(&'static str, Mutex<Vec<IpAddr>>);

impl Authenticator for Only {
    fn client(&self, _: &BareJid) -> Option<ScramKeys> {
        Some(ScramKeys::derive(self.0))
    }

    fn component_secret(&self, _: &BareJid) -> Option<String> {
        Some(self.0.to_owned())
    }

    fn failure_delay(&self, peer: IpAddr) -> Duration {
        self.1.lock().unwrap().push(peer);
        Duration::ZERO
    }
}

#[tokio::test]
async fn a_refusal_on_reconnecting_is_the_cause_of_the_503_and_is_logged_once() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let _logging =
        tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish());
    let mut world = World::new().await;
    let (home, _) = world.client("home@hub.localhost").await;
    let await_cause = async |cause| {
        while !call(&home, SERVICE, "/who").await.1.contains(cause) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert_eq!(call(&home, SERVICE, "/who").await.0, 503);
    };
    let first_hub = world.hub.clone();
    let rotated = Arc::new(Only("rotated", Mutex::default()));
    world.replace_hub(Hub::new(DOMAIN.parse().unwrap(), world.server_tls.clone(), rotated.clone())).await;
    soon(await_cause("did not accept the name and password")).await;
    soon(async {
        while rotated.1.lock().unwrap().len() < 6 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
    assert_eq!(rotated.1.lock().unwrap()[0], Ipv4Addr::LOCALHOST);

    world.replace_hub(Hub::new(DOMAIN.parse().unwrap(), certificate(DOMAIN).0, Arc::new(Accounts))).await;
    soon(await_cause("certificate")).await;
    let log = std::fs::read_to_string(log).unwrap();
    assert_eq!(log.lines().filter(|line| line.contains("ERROR") && line.contains("home@")).count(), 2, "{log}");

    world.replace_hub(first_hub).await;
    assert_eq!(call_until_up(&home, SERVICE, "/who").await.0, 200);
}

/// Plays a server that has a valid certificate but does not know the password.
async fn impostor(listener: TcpListener, tls: TlsAcceptor, challenge_for: fn(&str) -> String) {
    let offer = async |raw: &mut Raw, feature: &str| {
        raw.0.read_header().await.unwrap();
        let header = stream_header(ns::JABBER_CLIENT, &[("id", "1"), ("version", "1.0")]);
        raw.ask(&format!("{header}<stream:features>{feature}</stream:features>")).await
    };
    let mut raw = Raw(Connection::new(listener.accept().await.unwrap().0));
    offer(&mut raw, &to_xml(starttls::StartTls { required: true })).await;
    raw.send(&to_xml(starttls::Proceed)).await;
    let mut raw = Raw(Connection::new(tls.accept(raw.0.into_socket()).await.unwrap()));
    let mechanisms = format!("<mechanisms xmlns='{}'><mechanism>SCRAM-SHA-1</mechanism></mechanisms>", ns::SASL);
    let greeting = sasl_text(&offer(&mut raw, &mechanisms).await);
    raw.send(&to_xml(sasl::Challenge { data: challenge_for(greeting.split_once(",r=").unwrap().1).into() })).await;
    if raw.0.read_element().await.is_ok() {
        raw.send(&to_xml(sasl::Success { data: format!("v={}", BASE64.encode([0; 20])).into() })).await;
    }
}

#[tokio::test]
async fn a_server_must_prove_that_it_knows_the_password() {
    let refusal = async |challenge_for: fn(&str) -> String| {
        let (server_tls, tls) = certificate(DOMAIN);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = listener.local_addr().unwrap().to_string();
        let login = Login::Client { server, jid: jid("home@hub.localhost"), password: PASSWORD.into(), tls };
        tokio::join!(failure(login), impostor(listener, server_tls.into(), challenge_for)).0.to_string()
    };
    assert_has(&refusal(|nonce| format!("r={nonce}x,s=c2FsdA==,i=4096")).await, "signature is wrong");
    assert_has(&refusal(|nonce| format!("r={nonce}x,s=c2FsdA==,i=4000000000")).await, "challenge");
    assert_has(&refusal(|_| "r=other,s=c2FsdA==,i=4096".to_owned()).await, "challenge");
}
