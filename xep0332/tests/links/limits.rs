//! What the hub takes on, and whom it throws out.

use std::time::Duration;

use tokio::time::Instant;
use xmpp_hub::Limits;
use xmpp_parsers::ns;

use crate::world::*;

#[tokio::test]
async fn disconnecting_ends_an_accounts_connections_at_every_stage() {
    let world = World::new().await;
    let mut other = world.raw_client("home2", "a").await;
    let mut stages = vec![world.raw_client("home", "a").await, world.raw_client("home", "b").await];
    stages.extend([world.authenticated("home").await, world.challenged("home").await.0, world.raw("gone").await]);
    assert_eq!(world.hub.connected_clients(), 3);

    world.hub.disconnect(&"home@hub.localhost".parse().unwrap());
    world.hub.disconnect(&"gone.hub.localhost".parse().unwrap());
    assert_eq!(world.hub.connected_clients(), 1);
    for mut raw in stages {
        assert_has(&raw.read().await, "the login was revoked");
        assert!(raw.0.read_element().await.is_err());
    }
    other.sync().await;
    world.raw_client("home", "a").await.sync().await;
}

#[tokio::test]
async fn a_client_too_many_is_told_so() {
    let world = World::with_limits(Limits { clients: 2, ..Limits::default() }).await;
    let (mut first, _second) = (world.raw_client("home1", "a").await, world.raw_client("home2", "a").await);
    let error = failure(world.client_login("home3@hub.localhost", PASSWORD)).await;
    assert_has(&error.to_string(), "the server has too many connections");
    assert!(error.is_transient());

    // A client that replaces its own connection needs no more room, and neither does a component.
    world.raw_client("home2", "a").await.sync().await;
    world.raw("late").await.sync().await;
    first.sync().await;
}

#[tokio::test]
async fn connections_that_never_log_in_make_way() {
    let world = World::with_limits(Limits { logins: 2, ..Limits::default() }).await;
    let mut home = world.raw_client("home", "a").await;
    let mut idlers = [Raw::connect(world.clients).await, Raw::connect(world.clients).await];
    for idler in &mut idlers {
        idler.open(ns::JABBER_CLIENT, DOMAIN).await;
        idler.read().await;
    }
    world.client("home2@hub.localhost").await;
    assert_has(&idlers[0].read().await, "<resource-constraint");

    // Those that have had their TLS handshake get time to finish.
    let mut idlers = [world.secured().await, world.secured().await];
    let error = failure(world.client_login("home2@hub.localhost", PASSWORD)).await;
    assert!(error.is_transient(), "{error}");
    assert_has(&error.to_string(), "too many logins at once");
    home.sync().await;

    skip_seconds(21).await;
    world.client("home2@hub.localhost").await;
    assert_has(&idlers[0].read().await, "<resource-constraint");
}

#[tokio::test]
async fn an_account_past_its_rate_is_held_back_and_loses_nothing() {
    let rates = [(100, 1_000_000), (1_000_000, 100_000)];
    for (stanzas_per_second, bytes_per_second) in rates.map(|(a, b)| (a.try_into().unwrap(), b.try_into().unwrap())) {
        let world = World::with_limits(Limits { stanzas_per_second, bytes_per_second, ..Limits::default() }).await;
        let mut resources = [world.raw_client("home", "a").await, world.raw_client("home", "b").await];
        let mut receiver = world.raw("receiver").await;
        let started = Instant::now();
        let message = format!("<message to='receiver.hub.localhost'>{}</message>", "x".repeat(1000));
        for resource in &mut resources {
            resource.send(&message.repeat(80)).await;
        }
        for _ in 0..160 {
            assert_has(&receiver.read().await, "xxx");
        }
        // A second's worth passes at once, and the rest takes 0.6 s.
        assert!(started.elapsed() > Duration::from_millis(500));
    }
}
