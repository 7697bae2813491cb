//! This crate through Prosody and ejabberd, with Debian's limits and the settings of `deploy/`.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Extension;
use axum::routing::get;
use test_servers::{Ejabberd, Engine, Prosody, Proxy, XmppServer};
use xep0332::{Client, EmbedXml, Login};

use crate::slow::{Load, assert_overtaken};
use crate::world::*;

const MARKET: &str = "market.vme.localhost";
const HOME: &str = "home@vme.localhost/agent";
const FAR_HOME: &str = "home@elsewhere.localhost/agent";

fn component_login(server: &XmppServer, domain: &str, secret: &str) -> Login {
    let (server, jid) = (server.component_address().to_string(), domain.parse().unwrap());
    Login::Component { server, jid, secret: secret.into() }
}

fn client_login(server: &XmppServer, address: SocketAddr, account: &str, password: &str) -> Login {
    let tls = xep0332::trusting(server.ca_pem().as_bytes()).unwrap();
    Login::Client { server: address.to_string(), jid: jid(account), password: password.into(), tls }
}

async fn serving(login: Login) -> Client {
    let (client, incoming) = xep0332::connect(login).await.unwrap();
    let xml = get(async || (Extension(EmbedXml), "<a xmlns='urn:a'><b>c</b></a>"));
    tokio::spawn(incoming.serve(router().route("/xml", xml)));
    client
}

struct Town {
    server: XmppServer,
    /// In front of `far_home`.
    proxy: Proxy,
    market: Client,
    agent: Client,
    home: Client,
    far_home: Client,
}

impl Town {
    async fn new(engine: Engine) -> Self {
        let mut server = engine.start();
        server.add_account("home@vme.localhost", PASSWORD);
        server.add_account("home@elsewhere.localhost", PASSWORD);
        let proxy = Proxy::new(server.client_address());
        Self {
            market: serving(component_login(&server, MARKET, server.secret())).await,
            agent: serving(component_login(&server, "agent.vme.localhost", server.secret())).await,
            home: serving(client_login(&server, server.client_address(), HOME, PASSWORD)).await,
            far_home: serving(client_login(&server, proxy.address(), FAR_HOME, PASSWORD)).await,
            proxy,
            server,
        }
    }

    async fn all_reach_each_other(&self) {
        for (client, address) in [(&self.home, HOME), (&self.far_home, FAR_HOME), (&self.agent, "agent.vme.localhost")]
        {
            assert_eq!(call_until_up(client, MARKET, "/who").await, (200, address.into()));
            assert_eq!(call(&self.market, address, "/who").await, (200, MARKET.into()));
        }
    }

    async fn wrong_logins_are_not_worth_retrying(&self) {
        let (server, clients) = (&self.server, self.server.client_address());
        let tls = certificate(DOMAIN).1;
        for login in [
            component_login(server, "aggregator.vme.localhost", "wrong"),
            component_login(server, "unknown.vme.localhost", server.secret()),
            client_login(server, clients, HOME, "wrong"),
            client_login(server, clients, "nobody@vme.localhost", PASSWORD),
            client_login(server, clients, "home@unknown.localhost", PASSWORD),
            Login::Client { server: clients.to_string(), jid: jid(HOME), password: PASSWORD.into(), tls },
        ] {
            let error = failure(login).await;
            assert!(!error.is_transient(), "{error}");
        }
    }

    async fn bodies_of_each_kind_arrive(&self) {
        let short = [b"{\"a\": \"<b> & \xC3\xBC\"}\n".to_vec(), b"a\r\nb".to_vec(), pattern(1000)];
        for body in short {
            assert!(bytes(self.home.send(&jid(MARKET), post_request("/echo", body.clone())).await).await == body);
        }
        // Servers write a quote as six bytes.
        for body in [vec![b'"'; 48_000], pattern(2_000_000)] {
            assert!(bytes(self.agent.send(&jid(MARKET), post_request("/echo", body.clone())).await).await == body);
        }
        assert!(bytes(self.home.send(&jid(MARKET), get_request("/bytes/300000")).await).await == pattern(300_000));
        assert_eq!(call(&self.home, MARKET, "/xml").await, (200, "<a xmlns='urn:a'><b>c</b></a>".into()));
    }

    async fn services_are_discovered(&self) {
        let mut found = self.home.discover(&jid("vme.localhost")).await.unwrap();
        found.sort();
        assert_eq!(found, ["agent.vme.localhost", MARKET].map(jid));
    }

    async fn bulk_is_overtaken_under_the_rate_limit(&self) {
        let market = jid(MARKET);
        tokio::join!(
            assert_overtaken(&self.home, &market, Load::OneUpload, 60_000),
            assert_overtaken(&self.far_home, &market, Load::SmallUploads, 40_000),
        );
    }

    async fn whoever_is_offline_gives_503(&self) {
        for offline in ["aggregator2.vme.localhost", "home@vme.localhost/away"] {
            for size in [0, 100_000] {
                let response = self.agent.send(&jid(offline), post_request("/echo", vec![0; size])).await;
                let (status, text) = outcome(response).await;
                assert_eq!(status, 503, "{offline}: {text}");
            }
        }
    }

    async fn a_stanza_past_a_limit_costs_only_itself(&self) {
        let mut raw =
            Raw::component(self.server.component_address(), "aggregator.vme.localhost", self.server.secret()).await;
        let connections = self.proxy.connections();
        for to in [MARKET, FAR_HOME] {
            let iq = |payload: &str| {
                format!("<iq type='get' id='1' from='aggregator.vme.localhost' to='{to}'>{payload}</iq>")
            };
            // A call that is under way would fail if its link were made anew.
            let (market, pending) = (self.market.clone(), jid(FAR_HOME));
            let pending = tokio::spawn(async move { market.send(&pending, get_request("/never")).await });
            for content in [format!("<a b='{}'/>", "x".repeat(9000)), "<a>".repeat(20_000) + &"</a>".repeat(20_000)] {
                assert_has(&raw.ask(&iq(&format!("<a xmlns='urn:a'>{content}</a>"))).await, "<policy-violation");
            }
            assert_eq!(attribute(&raw.ask(&iq("<ping xmlns='urn:xmpp:ping'/>")).await, "type"), "result");
            assert!(!pending.is_finished());
            pending.abort();
        }
        assert_eq!(self.proxy.connections(), connections);
    }

    async fn a_poor_network_loses_nothing(&self) {
        self.proxy.set_delay(Duration::from_millis(300));
        let (market, home) = (self.market.clone(), jid(FAR_HOME));
        self.proxy.stall();
        let held =
            tokio::spawn(async move { bytes(market.send(&home, post_request("/echo", pattern(3000))).await).await });
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(!held.is_finished());
        self.proxy.resume();
        assert!(held.await.unwrap() == pattern(3000));

        let connections = self.proxy.connections();
        self.proxy.cut();
        assert_eq!(call_until_up(&self.far_home, MARKET, "/who").await, (200, FAR_HOME.into()));
        assert_eq!(self.proxy.connections(), connections + 1);
        self.proxy.set_delay(Duration::ZERO);
    }
}

async fn everything_works_through(engine: Engine) {
    let mut town = Town::new(engine).await;
    town.all_reach_each_other().await;
    town.wrong_logins_are_not_worth_retrying().await;
    town.bodies_of_each_kind_arrive().await;
    town.services_are_discovered().await;
    town.whoever_is_offline_gives_503().await;
    town.a_stanza_past_a_limit_costs_only_itself().await;
    town.a_poor_network_loses_nothing().await;
    town.bulk_is_overtaken_under_the_rate_limit().await;

    town.server.restart();
    town.all_reach_each_other().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prosody"]
async fn everything_works_through_prosody() {
    everything_works_through(Prosody).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs ejabberd"]
async fn everything_works_through_ejabberd() {
    everything_works_through(Ejabberd).await;
}
