//! Which providers are really there. Asking them works alike on every XMPP server, and also finds one that hangs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use chrono::TimeDelta;
use flexoffer::Time;
use futures::{StreamExt, future::join_all, stream};
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};
use vme_service::{
    Identity, Result, Role,
    events::{Event, PROVIDER_BACK, PROVIDER_GONE},
    metrics::GONE_SERVICES,
};
use xep0332::Jid;

use super::query::Hit;
use crate::{Core, catalogue::records::System};

const BETWEEN_ROLL_CALLS: Duration = Duration::from_millis(500);
/// So many in a row make a service gone. A restart takes less, and so moves no home.
const MISSED_ROLL_CALLS: u32 = 6;
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const PINGS_AT_ONCE: usize = 64;
/// How long an outage counts against a provider.
const GRUDGE: TimeDelta = TimeDelta::hours(1);

#[derive(Default)]
pub struct Presence {
    /// Those of our own services that are not connected.
    gone: HashSet<String>,
    /// The systems that missed their last ping.
    silent: HashSet<i64>,
    /// When each provider was lately found to be down.
    outages: HashMap<String, Vec<Time>>,
}

impl Presence {
    pub fn is_gone(&self, name: &str) -> bool {
        self.gone.contains(name)
    }

    pub fn outages(&self, name: &str, now: Time) -> usize {
        self.outages.get(name).map_or(0, |times| times.iter().filter(|time| now - **time < GRUDGE).count())
    }

    fn note_outage(&mut self, name: &str, now: Time) {
        self.outages.retain(|_, times| {
            times.retain(|time| now - *time < GRUDGE);
            !times.is_empty()
        });
        self.outages.entry(name.into()).or_default().push(now);
    }
}

impl Core {
    pub(crate) fn is_service(&self, name: &str) -> bool {
        self.parts.gate.directory.by_name(name).is_some_and(|identity| identity.role.is_service())
    }

    pub(crate) async fn watch_services(self: &Arc<Self>) {
        let mut missed: HashMap<String, u32> = HashMap::new();
        loop {
            tokio::time::sleep(BETWEEN_ROLL_CALLS).await;
            // Without a link of our own, silence says nothing of the others.
            if !self.context("serviceregistry").is_ok_and(|context| context.link.jid().is_some()) {
                continue;
            }
            let services = self.services_to_watch();
            let answers = join_all(services.iter().map(async |service| self.echoes(&service.jid.clone().into()).await));
            for (Identity { name, .. }, answered) in services.iter().zip(answers.await) {
                let missed = missed.entry(name.clone()).or_default();
                *missed = if answered { 0 } else { missed.saturating_add(1) };
                if let Err(problem) = self.set_gone(name, *missed >= MISSED_ROLL_CALLS).await {
                    tracing::debug!("cannot say yet whether {name} is connected: {problem}");
                }
            }
            self.presence.write().gone.retain(|name| services.iter().any(|service| service.name == *name));
            GONE_SERVICES.set(self.presence.read().gone.len() as i64);
        }
    }

    fn services_to_watch(&self) -> Vec<Identity> {
        self.read(|catalogue| {
            let echo = catalogue.definitions.named(vme_service::Api::ECHO.name);
            let entries = echo.into_iter().flat_map(|echo| catalogue.entries.group(echo.id));
            let names: HashSet<_> = entries.map(|entry| catalogue.system_name(entry.provider)).collect();
            let identities =
                names.into_iter().filter_map(|name| Some(catalogue.accounts.named(name)?.identity.clone()));
            identities.filter(|identity| identity.role != Role::Core).collect()
        })
    }

    /// If this fails it has changed nothing, so the next roll call tries again.
    async fn set_gone(self: &Arc<Self>, name: &str, gone: bool) -> Result<()> {
        if self.presence.read().is_gone(name) == gone {
            return Ok(());
        }
        let event = Event::new(if gone { PROVIDER_GONE } else { PROVIDER_BACK }, &json!({"provider": name}))?;
        let event = event.with("provider", name).for_roles(&[Role::Agent]);
        let mut transaction = self.parts.database.write().await?;
        let published = self.log(&mut transaction, "serviceregistry", self.now(), vec![event]).await?;
        transaction.commit().await?;
        if gone {
            tracing::warn!("{name} is not connected");
            let mut presence = self.presence.write();
            presence.gone.insert(name.into());
            presence.note_outage(name, self.now());
        } else {
            self.presence.write().gone.remove(name);
            self.deliver_to_all(|subscriber| subscriber == name);
        }
        self.deliver(published);
        self.review_all_choices();
        Ok(())
    }

    async fn echoes(&self, jid: &Jid) -> bool {
        let Ok(context) = self.context("serviceregistry") else { return false };
        context.status_of(jid, "/echo").await.is_some()
    }

    /// Keeps the order.
    pub(crate) async fn those_that_answer(&self, hits: Vec<Hit>) -> Vec<Hit> {
        let pings = stream::iter(hits).map(|hit| async move {
            let answered = timeout(PING_TIMEOUT, self.ping(&hit.provider)).await.unwrap_or(false);
            let mut presence = self.presence.write();
            if answered {
                presence.silent.remove(&hit.provider.id);
            } else if presence.silent.insert(hit.provider.id) {
                presence.note_outage(&hit.provider.system_name, self.now());
            }
            answered.then_some(hit)
        });
        pings.buffered(PINGS_AT_ONCE).filter_map(std::future::ready).collect().await
    }

    async fn ping(&self, provider: &System) -> bool {
        match provider.jid() {
            // The roll call has asked already, and knows better than a port that may be another machine's loopback.
            _ if self.is_service(&provider.system_name) => true,
            Some(jid) => self.echoes(&jid).await,
            None => TcpStream::connect((provider.address.as_str(), provider.port)).await.is_ok(),
        }
    }
}
