//! Which providers are really there. Asking them works alike on every XMPP server, and also finds one that hangs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::TimeDelta;
use flexoffer::Time;
use futures::{
    StreamExt,
    stream::{self, FuturesUnordered},
};
use serde_json::json;
use tokio::{
    net::TcpStream,
    time::{MissedTickBehavior, timeout},
};
use vme_migrations::{Database, Read};
use vme_service::{
    Api, Result, Role,
    events::{Event, PROVIDER_BACK, PROVIDER_GONE},
    metrics::GONE_SERVICES,
};
use xep0332::Jid;

use super::query::Hit;
use crate::{Core, catalogue::records::System};

/// The kind of the documents that name the services that are gone, so that a restart sends nobody back to one.
pub const GONE: &str = "gone";

const BETWEEN_ROLL_CALLS: Duration = Duration::from_millis(500);
/// A service that has not answered for so long is gone. A restart takes less, and so moves no home.
const GRACE: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const PINGS_AT_ONCE: usize = 64;
/// How long an outage counts against a provider.
const GRUDGE: TimeDelta = TimeDelta::hours(1);

#[derive(Default)]
pub struct Presence {
    /// Those of our own services that are not connected.
    gone: HashSet<String>,
    last_answers: HashMap<String, Instant>,
    /// The systems that missed their last ping.
    silent: HashSet<i64>,
    /// When each provider was lately found to be down.
    outages: HashMap<String, Vec<Time>>,
}

impl Presence {
    pub async fn load(database: &Database) -> Result<Self> {
        Ok(Self { gone: database.documents(GONE).await?.into_iter().collect(), ..Self::default() })
    }

    pub fn forget(&mut self, name: &str) {
        self.gone.remove(name);
        self.last_answers.remove(name);
    }

    pub fn is_silent(&self, system: i64) -> bool {
        self.silent.contains(&system)
    }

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

    /// Each service is called by itself, so that one that hangs holds up no other's call.
    pub(crate) async fn watch_services(self: &Arc<Self>) {
        let (mut calls, mut called) = (FuturesUnordered::new(), HashSet::new());
        let mut ticks = tokio::time::interval(BETWEEN_ROLL_CALLS);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    let due = self.services_to_watch().into_iter().filter(|(name, _)| called.insert(name.clone()));
                    calls.extend(due.map(|(name, jid)| self.call_roll(name, jid)));
                    GONE_SERVICES.set(self.presence.read().gone.len() as i64);
                }
                Some(name) = calls.next() => { called.remove(&name); }
            }
        }
    }

    fn services_to_watch(&self) -> Vec<(String, Jid)> {
        self.read(|catalogue| {
            let echo = catalogue.definitions.named(Api::ECHO.name);
            let entries = echo.into_iter().flat_map(|echo| catalogue.entries.group(&echo.id));
            let accounts = entries.filter_map(|entry| catalogue.accounts.named(catalogue.system_name(entry.provider)));
            let others = accounts.map(|account| &account.identity).filter(|identity| identity.role != Role::Core);
            others.map(|identity| (identity.name.clone(), identity.jid.clone().into())).collect()
        })
    }

    async fn call_roll(self: &Arc<Self>, name: String, jid: Jid) -> String {
        let answered = self.echoes(&jid).await;
        // Without a link of our own, silence says nothing of the others, and their time begins anew.
        if !self.context("serviceregistry").is_ok_and(|context| context.link.jid().is_some()) {
            self.presence.write().last_answers.remove(&name);
        } else if let Err(problem) = self.note_answer(&name, answered).await {
            tracing::debug!("cannot say yet whether {name} is connected: {problem}");
        }
        name
    }

    /// If this fails, nobody has been told, and the next roll call tries again.
    pub(crate) async fn note_answer(self: &Arc<Self>, name: &str, answered: bool) -> Result<()> {
        let is_overdue = {
            let answers = &mut self.presence.write().last_answers;
            let last = answers.entry(name.into()).or_insert_with(Instant::now);
            if answered {
                *last = Instant::now();
            }
            last.elapsed() >= GRACE
        };
        match (self.presence.read().is_gone(name), answered) {
            (true, true) => {}
            (false, false) if is_overdue && self.is_service(name) => {}
            _ => return Ok(()),
        }
        self.set_gone(name, !answered).await
    }

    async fn set_gone(self: &Arc<Self>, name: &str, gone: bool) -> Result<()> {
        let event = Event::new(if gone { PROVIDER_GONE } else { PROVIDER_BACK }, &json!({"provider": name}))?;
        let event = event.with("provider", name).for_roles(&[Role::Agent]);
        let mut transaction = self.parts.database.write().await?;
        match gone {
            true => transaction.put_document(GONE, name, &name).await?,
            false => transaction.delete_document(GONE, name).await?,
        }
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
