//! Connections to the broker.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use axum::http::Uri;
use rumqttc::{AsyncClient, Event, EventLoop, LastWill, MqttOptions, Packet, QoS, TlsConfiguration, Transport};
use rustls::ClientConfig;
use tokio::time::{Instant, sleep};

/// A broker sends the last will of a client that has been silent for one and a half times this.
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const LARGEST_PACKET: usize = 1 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub struct Message {
    pub topic: String,
    pub payload: String,
}

#[derive(Clone)]
pub struct Broker {
    host: String,
    port: u16,
    login: Option<(String, String)>,
    tls: Option<Arc<ClientConfig>>,
}

impl fmt::Display for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

impl Broker {
    /// No error quotes the URL, in which somebody may have put a password.
    pub fn new(url: &str, login: Option<(String, String)>, ca: Option<&Path>) -> Result<Self> {
        const FORM: &str = "url must be mqtt://HOST[:PORT] or mqtts://HOST[:PORT]";
        ensure!(!url.contains('@'), "{FORM}; the username and the password are settings of their own");
        let url: Uri = url.parse().context(FORM)?;
        let authority =
            url.authority().filter(|_| url.path_and_query().is_some_and(|path| path == "/")).context(FORM)?;
        let (host, port) = (authority.host(), authority.port_u16());
        ensure!(!host.is_empty() && (port.is_some() || host == authority.as_str()), FORM);
        let (usual_port, tls) = match (url.scheme_str(), ca) {
            (Some("mqtt"), None) => (1883, None),
            (Some("mqtt"), Some(_)) => bail!("ca is set, but mqtt:// is not encrypted: use mqtts://"),
            (Some("mqtts"), _) => (8883, Some(vme_credentials::tls::public(ca)?.into())),
            _ => bail!(FORM),
        };
        Ok(Self { host: host.into(), port: port.unwrap_or(usual_port), login, tls })
    }

    /// One connection, made by polling. Each has a clean session and a queue of its own, so no old command survives it.
    pub fn connection(&self, client_id: &str, will: Option<LastWill>) -> (AsyncClient, EventLoop) {
        let mut options = MqttOptions::new(client_id, &self.host, self.port);
        options.set_keep_alive(KEEP_ALIVE).set_max_packet_size(LARGEST_PACKET, LARGEST_PACKET);
        if let Some((username, password)) = &self.login {
            options.set_credentials(username, password);
        }
        if let Some(tls) = &self.tls {
            options.set_transport(Transport::Tls(TlsConfiguration::Rustls(tls.clone())));
        }
        if let Some(will) = will {
            options.set_last_will(will);
        }
        AsyncClient::new(options, 16)
    }

    /// Keeps a connection for nothing but its last will, of which each can have only one.
    pub async fn hold_will(&self, client_id: String, will: Message, connected: impl Fn()) {
        let will = LastWill::new(will.topic, will.payload, QoS::AtMostOnce, false);
        let mut retry = Retry::new(self, &client_id);
        loop {
            let (_client, mut events) = self.connection(&client_id, Some(will.clone()));
            let error = loop {
                match events.poll().await {
                    Ok(Event::Incoming(Packet::ConnAck(_))) => connected(),
                    Ok(_) => {}
                    Err(error) => break error,
                }
            };
            retry.after(error.into()).await;
        }
    }
}

/// Pauses between connections, for longer while they keep failing, and logs each cause once.
pub struct Retry {
    name: String,
    pause: Duration,
    last_try: Instant,
    logged: String,
}

impl Retry {
    pub fn new(broker: &Broker, client_id: &str) -> Self {
        let name = format!("{client_id} at {broker}");
        Self { name, pause: FIRST_PAUSE, last_try: Instant::now(), logged: String::new() }
    }

    pub async fn after(&mut self, error: anyhow::Error) {
        if self.last_try.elapsed() > LONGEST_PAUSE {
            (self.pause, self.logged) = (FIRST_PAUSE, String::new());
        }
        if self.logged != error.to_string() {
            self.logged = error.to_string();
            tracing::warn!(client = self.name, cause = self.logged, "no link to the MQTT broker; trying again");
        }
        sleep(self.pause).await;
        (self.pause, self.last_try) = (LONGEST_PAUSE.min(self.pause * 2), Instant::now());
    }
}
