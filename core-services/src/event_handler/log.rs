//! The stored events, and who may hear which.

use std::collections::{HashMap, HashSet};

use chrono::SubsecRound;
use flexoffer::Time;
use serde::{Deserialize, Serialize};
use serde_json::json;
use vme_migrations::{Read, Transaction, Value};
use vme_service::{Api, Member, Result, Role, events::Event};

use crate::{Core, catalogue::Catalogue};

/// Bounds the memory that reading takes, whatever the size of the events.
const MOST_AT_ONCE: i64 = 256;

#[derive(Serialize, Deserialize)]
pub struct Logged {
    pub id: i64,
    pub source: String,
    pub time: Time,
    pub event: Event,
}

impl Logged {
    /// Arrowhead's form, and the id by which a subscriber can tell a repeat.
    pub fn as_sent(&self) -> serde_json::Value {
        let Event { event_type, meta_data, payload, .. } = &self.event;
        json!({"id": self.id, "eventType": event_type, "metaData": meta_data, "payload": payload, "timeStamp": self.time})
    }

    pub fn with_source(&self) -> serde_json::Value {
        let mut shown = self.as_sent();
        shown["source"] = self.source.as_str().into();
        shown
    }
}

/// For each type of event that was published, whose they are. An empty name stands for those that are nobody's.
#[must_use]
pub struct Published(pub(super) HashMap<String, HashSet<String>>);

/// A run of the log.
pub struct Stretch {
    pub events: Vec<Logged>,
    /// The id of the last event that was looked at, whether it may be heard or not.
    pub end: i64,
    pub more: bool,
}

/// A home with no rules hears no other home's events, so it need not even look at them.
pub fn hears_only_its_own(member: &Member) -> bool {
    member.identity.role == Role::Home && member.permits.is_empty()
}

impl Core {
    /// Stores events. Each source keeps its own latest, so none can push out another's.
    pub(crate) async fn log(
        &self,
        transaction: &mut Transaction,
        source: &str,
        time: Time,
        events: Vec<Event>,
    ) -> Result<Published> {
        let mut published = Published(HashMap::new());
        if events.is_empty() {
            return Ok(published);
        }
        let first = transaction.count("events", events.len() as i64).await? - events.len() as i64 + 1;
        let counter = format!("event bytes of {source}");
        let (mut mark, mut rows) = (transaction.counter(&counter).await?, Vec::new());
        for (id, event) in (first..).zip(events) {
            let (kind, owner) = (super::kind(&event.event_type)?, event.owner.clone());
            let body =
                serde_json::to_string(&Logged { id, source: source.into(), time: time.trunc_subsecs(0), event })?;
            mark += body.len() as i64;
            published.0.entry(kind.clone()).or_default().insert(owner.clone());
            rows.push([id.into(), kind.into(), owner.into(), source.into(), mark.into(), body.into()]);
        }
        transaction.for_rows("INSERT INTO events {rows}", rows).await?;
        transaction.count_up_to(&counter, mark).await?;
        let is_home = self.parts.gate.directory.by_name(source).is_some_and(|identity| identity.role == Role::Home);
        let kept: i64 = if is_home { 4 << 20 } else { 256 << 20 };
        if mark > kept {
            let sql = "DELETE FROM events WHERE source = $1 AND mark <= $2";
            transaction.execute(sql, vec![source.into(), (mark - kept).into()]).await?;
        }
        Ok(published)
    }

    /// The next events of one type after the id `after`, as far as `listener` may hear them.
    pub(super) async fn heard_by(&self, listener: &str, kind: &str, after: i64, most: i64) -> Result<Stretch> {
        let (member, most) = (self.parts.gate.directory.member(listener), most.min(MOST_AT_ONCE));
        let mut values: Vec<Value> = vec![kind.into(), after.into(), most.into()];
        let sql = if member.as_deref().is_some_and(hears_only_its_own) {
            values.push(listener.into());
            "SELECT body FROM events WHERE number IN (
                 SELECT * FROM (SELECT number FROM events WHERE kind = $1 AND number > $2 AND owner = $4
                                ORDER BY number LIMIT $3) AS own
                 UNION ALL
                 SELECT * FROM (SELECT number FROM events WHERE kind = $1 AND number > $2 AND owner = ''
                                ORDER BY number LIMIT $3) AS common
             ) ORDER BY number LIMIT $3"
        } else {
            "SELECT body FROM events WHERE kind = $1 AND number > $2 ORDER BY number LIMIT $3"
        };
        let mut events: Vec<Logged> = self.parts.database.json(sql, values).await?;
        let (end, more) = (events.last().map_or(after, |last| last.id), events.len() as i64 == most);
        events.retain(|logged| self.may_hear(listener, logged));
        Ok(Stretch { events, end, more })
    }

    pub(super) fn may_hear(&self, listener: &str, Logged { source, event, .. }: &Logged) -> bool {
        // Arrowhead takes a rule for any service. For ours that would let a reader of prices hear of every home.
        let by_rule = |catalogue: &Catalogue| {
            let is_ours = !event.owner.is_empty() || !event.roles.is_empty();
            let events = catalogue.definitions.named(Api::EVENTS.name).map(|events| events.id);
            let mut grants = catalogue.grants_of(listener).filter(|grant| !is_ours || Some(grant.definition) == events);
            grants.any(|grant| catalogue.system_name(grant.provider) == source)
        };
        let by_role = |role| role == Role::Operator || event.roles.contains(&role);
        [source, &event.owner].iter().any(|name| *name == listener)
            || self.parts.gate.directory.by_name(listener).is_some_and(|identity| by_role(identity.role))
            || self.read(by_rule)
    }
}
