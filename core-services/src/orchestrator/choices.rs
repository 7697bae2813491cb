//! Which provider each consumer was last given, so that it can be told when another becomes the best.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use chrono::TimeDelta;
use flexoffer::Time;
use serde::{Deserialize, Serialize};
use serde_json::json;
use vme_migrations::{Database, Read, Value};
use vme_service::{
    Result, compute,
    events::{Event, ORCHESTRATION_CHANGED},
};

use super::ranking::Wish;
use crate::{
    Core,
    catalogue::records::{Row, System, check_size},
    registry::query::Hit,
};

const KIND: &str = "choice";
/// Past this many requests of one consumer, those that find no provider are not remembered.
const MOST_UNMET: usize = 100;
/// A request does not wait for the disk. At worst a consumer misses news of a choice from just before a crash.
const SAVED_WITHIN: TimeDelta = TimeDelta::seconds(1);

/// The id of a service definition, and the name of a system.
type Key = (i64, String);

#[derive(Clone, Serialize, Deserialize)]
struct Choice {
    definition: i64,
    consumer: String,
    wish: Wish,
    /// The id and name of a system, unless none is left.
    provider: Option<(i64, String)>,
}

impl Choice {
    fn key(&self) -> Key {
        (self.definition, self.wish.asker(&self.consumer))
    }
}

#[derive(Default)]
pub struct Choices {
    services: HashMap<i64, OfService>,
    per_asker: HashMap<String, usize>,
    unsaved: BTreeSet<Key>,
    untold: Vec<Event>,
    /// The services whose providers or rules have changed since the last review.
    stale: BTreeSet<i64>,
}

/// The choices for one service.
#[derive(Default)]
pub(super) struct OfService {
    by_asker: HashMap<String, Arc<Choice>>,
    consumers: HashMap<String, usize>,
}

impl OfService {
    pub fn provider(&self, asker: &str) -> Option<&String> {
        Some(&self.by_asker.get(asker)?.provider.as_ref()?.1)
    }

    pub fn consumers(&self, provider: &str) -> usize {
        self.consumers.get(provider).copied().unwrap_or(0)
    }
}

impl Choices {
    pub async fn load(database: &Database) -> Result<Self> {
        let mut choices = Self::default();
        for choice in database.documents::<Arc<Choice>>(KIND).await? {
            choices.set(choice.key(), Some(choice));
        }
        Ok(choices)
    }

    pub(super) fn of(&self, definition: i64) -> Option<&OfService> {
        self.services.get(&definition)
    }

    fn get(&self, (definition, asker): &Key) -> Option<&Arc<Choice>> {
        self.of(*definition)?.by_asker.get(asker)
    }

    fn set(&mut self, (definition, asker): Key, new: Option<Arc<Choice>>) {
        let OfService { by_asker, consumers } = self.services.entry(definition).or_default();
        for (choice, step) in [(by_asker.remove(&asker), -1), (new.clone(), 1)] {
            let Some(choice) = choice else { continue };
            let of_provider = choice.provider.clone().map(|(_, name)| consumers.entry(name).or_default());
            for count in of_provider.into_iter().chain([self.per_asker.entry(asker.clone()).or_default()]) {
                *count = count.saturating_add_signed(step);
            }
        }
        by_asker.extend(new.map(|new| (asker, new)));
    }

    fn of_service(&self, definition: i64) -> impl Iterator<Item = &Arc<Choice>> {
        self.of(definition).into_iter().flat_map(|service| service.by_asker.values())
    }
}

fn named(provider: &Row<System>) -> (i64, String) {
    (provider.id, provider.system_name.clone())
}

impl Core {
    pub(super) fn note_choice(self: &Arc<Self>, consumer: &str, wish: Wish, best: Option<&Hit>) -> Result<()> {
        let (service, provider) = (wish.query.service()?, best.map(|best| named(&best.provider)));
        let Some(definition) = self.read(|all| Some(all.definitions.named(&service)?.id)) else { return Ok(()) };
        let key = (definition, wish.asker(consumer));
        let is_news = {
            let choices = self.choices.read();
            let has_room =
                || provider.is_some() || choices.per_asker.get(&key.1).is_none_or(|count| *count < MOST_UNMET);
            choices.get(&key).map_or_else(has_room, |old| old.provider != provider || old.wish != wish)
        };
        if !is_news {
            return Ok(());
        }
        check_size("request", &wish)?;
        let choice = Choice { definition: key.0, consumer: consumer.into(), wish, provider };
        let mut choices = self.choices.write();
        choices.set(key.clone(), Some(Arc::new(choice)));
        choices.unsaved.insert(key);
        drop(choices);
        self.run_by(self.now() + SAVED_WITHIN, "reviewing the orchestrator's choices", review);
        Ok(())
    }

    pub(crate) fn review_all_choices(self: &Arc<Self>) {
        let definitions = self.choices.read().services.keys().copied().collect();
        self.review_choices(definitions);
    }

    pub(crate) fn review_choices(self: &Arc<Self>, mut definitions: BTreeSet<i64>) {
        definitions.retain(|definition| self.choices.read().of_service(*definition).next().is_some());
        if !definitions.is_empty() {
            self.choices.write().stale.extend(definitions);
            self.run_by(self.now(), "reviewing the orchestrator's choices", review);
        }
    }

    /// Chooses anew for one consumer, and returns what to tell it. The choice is forgotten if either of them is.
    fn choose_again(&self, old: &Arc<Choice>) -> Result<Option<Event>> {
        let Choice { definition, consumer, wish, .. } = &**old;
        let best = self.look(|registry| {
            registry.catalogue.definitions.get(*definition)?;
            let hits = registry.rank(consumer, wish, &self.choices.read()).ok()?;
            let is_out =
                |hit: &Hit| wish.query.ping_providers == Some(true) && registry.presence.is_silent(hit.provider.id);
            Some(hits.into_iter().find(|hit| !is_out(hit)).map(|hit| hit.provider))
        });
        let key = old.key();
        let mut choices = self.choices.write();
        let has_asked_again = choices.get(&key).is_none_or(|now| !Arc::ptr_eq(now, old));
        if has_asked_again || best.as_ref().is_some_and(|best| best.as_ref().map(named) == old.provider) {
            return Ok(None);
        }
        let new = best.as_ref().map(|best| Arc::new(Choice { provider: best.as_ref().map(named), ..(**old).clone() }));
        choices.set(key.clone(), new);
        choices.unsaved.insert(key);
        // An agent hears of providers itself, and moves its homes.
        let Some(provider) = best.filter(|_| wish.agent.is_none()) else { return Ok(None) };
        let service = wish.query.service()?;
        let payload = json!({"consumer": consumer, "service": service, "provider": provider});
        Ok(Some(Event::new(ORCHESTRATION_CHANGED, &payload)?.of(consumer).with("service", &service)))
    }
}

/// Stores the choices that have changed, together with the events that say so.
async fn review(core: Arc<Core>) -> Result<Option<Time>> {
    let reviewer = core.clone();
    compute(move || {
        let stale = std::mem::take(&mut reviewer.choices.write().stale);
        let old: Vec<_> =
            stale.iter().flat_map(|id| Vec::from_iter(reviewer.choices.read().of_service(*id).cloned())).collect();
        for choice in &old {
            let event = reviewer.choose_again(choice)?;
            reviewer.choices.write().untold.extend(event);
        }
        Ok(())
    })
    .await?;
    let (keys, events) = {
        let choices = &mut *core.choices.write();
        (std::mem::take(&mut choices.unsaved), std::mem::take(&mut choices.untold))
    };
    if keys.is_empty() {
        return Ok(None);
    }
    save(&core, &keys, events.clone()).await.map(|()| None).inspect_err(|_| {
        let mut choices = core.choices.write();
        choices.unsaved.extend(keys);
        choices.untold = events;
    })
}

async fn save(core: &Arc<Core>, keys: &BTreeSet<Key>, events: Vec<Event>) -> Result<()> {
    let (mut rows, mut forgotten) = (Vec::new(), Vec::new());
    for key in keys {
        let name = format!("{} {}", key.0, key.1);
        match core.choices.read().get(key) {
            Some(choice) => rows.push([KIND.into(), name.into(), Value::json(choice)?]),
            None => forgotten.push(name),
        }
    }
    let mut transaction = core.parts.database.write().await?;
    let sql = "INSERT INTO documents {rows} ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body";
    transaction.for_rows(sql, rows).await?;
    for name in forgotten {
        transaction.delete_document(KIND, &name).await?;
    }
    let published = core.log(&mut transaction, "orchestrator", core.now(), events).await?;
    transaction.commit().await?;
    core.deliver(published);
    Ok(())
}
