//! Which providers a consumer may use, and which of them suits it best. This is pure.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use vme_service::{Problem, Result};

use super::choices::Choices;
use crate::{
    catalogue::records::{Definition, Metadata, Row, StoreRule, System},
    registry::query::{Hit, ServiceQuery, Snapshot},
};

const EARTH_RADIUS_KM: f64 = 6371.0;
/// All within this distance are equally near, and each doubling beyond it is one step further.
const NEAR_KM: f64 = 1.0;

/// What a consumer asked for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wish {
    pub query: ServiceQuery,
    pub from_store: bool,
    pub preferred: Vec<System>,
    pub only_preferred: bool,
    /// The metadata that it sent with its request.
    pub traits: Option<Metadata>,
    /// The agent that asked for it, if one did.
    pub agent: Option<String>,
}

impl Wish {
    /// What a home is given through its agent is remembered apart from what it asks for itself.
    pub fn asker(&self, consumer: &str) -> String {
        self.agent.as_ref().map_or_else(|| consumer.into(), |agent| format!("{consumer} by {agent}"))
    }
}

/// Lower is better, and each field counts only where all before it are equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    preferred: usize,
    location: Fit,
    kind: Fit,
    distance: u32,
    load: u32,
    outages: usize,
    /// So that equal providers share new consumers, and nobody is moved for nothing.
    would_move: bool,
    consumers: usize,
    entry: i64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Listed,
    ServesAll,
    ServesOthers,
}

impl Fit {
    fn of(wanted: Option<&str>, listed: Option<&str>) -> Self {
        let is_listed = |list: &str| list.split(',').any(|item| Some(item.trim()) == wanted);
        listed.map_or(Self::ServesAll, |list| if is_listed(list) { Self::Listed } else { Self::ServesOthers })
    }
}

impl Snapshot<'_> {
    /// Best first.
    pub fn rank(&self, consumer: &str, wish: &Wish, choices: &Choices) -> Result<Vec<Hit>> {
        let Some(definition) = self.catalogue.definitions.named(&wish.query.service()?) else { return Ok(Vec::new()) };
        if self.catalogue.entries.group(&definition.id).next().is_some() {
            self.check_known(consumer)?;
        }
        let mut hits: Vec<_> =
            self.allowed(consumer, definition).into_iter().filter_map(|hit| wish.query.narrow(hit)).collect();
        let preference = |hit: &Hit| wish.preferred.iter().position(|system| system.is(&hit.provider));
        hits.retain(|hit| !wish.only_preferred || preference(hit).is_some());
        if wish.from_store {
            let rules = self.store_rules(consumer).into_iter().filter(|rule| rule.definition == definition.id);
            return Ok(rules.filter_map(|rule| take_for(rule, &mut hits)).collect());
        }
        if hits.len() < 2 {
            return Ok(hits);
        }

        let enrolled = self.catalogue.accounts.named(consumer).map(|account| account.identity.location.as_str());
        let own = |key: &str| {
            let registered = self.catalogue.systems.group(consumer).map(|system| &system.metadata);
            first_with(key, std::iter::once(&wish.traits).chain(registered))
        };
        let (location, kind, position) = (own("location").or(enrolled), own("kind"), position(own));
        let earlier = choices.of(definition.id);
        let current = earlier.and_then(|earlier| earlier.provider(&wish.asker(consumer)));
        hits.sort_by_cached_key(|hit| {
            let (name, its) =
                (&hit.provider.system_name, |key: &str| first_with(key, [&hit.entry.metadata, &hit.provider.metadata]));
            Rank {
                preferred: preference(hit).unwrap_or(usize::MAX),
                location: Fit::of(location, its("locations")),
                kind: Fit::of(kind, its("kinds")),
                distance: position
                    .zip(self::position(its))
                    .map_or(u32::MAX, |(here, there)| steps_between(here, there)),
                load: its("load").and_then(|load| load.parse().ok()).map_or(0, |load: f64| (load * 10.0) as u32),
                outages: self.presence.outages(name, self.now),
                would_move: current != Some(name),
                consumers: earlier.map_or(0, |earlier| earlier.consumers(name)),
                entry: hit.entry.id,
            }
        });
        Ok(hits)
    }

    /// What each of the consumer's best store rules gives.
    pub fn top_store_hits(&self, consumer: &str) -> Result<Vec<Hit>> {
        self.check_known(consumer)?;
        let hit = |rule: &Row<StoreRule>| {
            take_for(rule, &mut self.allowed(consumer, self.catalogue.definitions.get(rule.definition)?))
        };
        Ok(top(self.store_rules(consumer)).into_iter().filter_map(hit).collect())
    }

    fn check_known(&self, consumer: &str) -> Result<()> {
        let known =
            self.catalogue.systems.named(consumer).is_some() || self.catalogue.accounts.named(consumer).is_some();
        known.then_some(()).ok_or_else(|| Problem::conflict(format!("the requester {consumer} is not registered")))
    }

    /// Starts from the consumer's rules, so that other consumers and providers cost nothing.
    fn allowed(&self, consumer: &str, definition: &Row<Definition>) -> Vec<Hit> {
        let entries = &self.catalogue.entries;
        if self.catalogue.needs_no_rule(consumer, definition) {
            return entries.group(&definition.id).filter_map(|entry| self.hit(entry)).collect();
        }
        let mut grants: Vec<_> = self.catalogue.grants_for(consumer, definition.id).collect();
        grants.sort_by_key(|grant| grant.provider);
        // Systems of the same name may each have a rule for the same provider.
        let hits = grants.chunk_by(|a, b| a.provider == b.provider).flat_map(|grants| {
            entries.at(&definition.id, grants[0].provider).filter_map(|entry| {
                let mut hit = self.hit(entry)?;
                hit.interfaces.retain(|interface| grants.iter().any(|grant| grant.interfaces.contains(&interface.id)));
                Some(hit).filter(|hit| !hit.interfaces.is_empty())
            })
        });
        hits.collect()
    }

    fn store_rules(&self, consumer: &str) -> Vec<&Row<StoreRule>> {
        by_priority(
            self.catalogue.systems.group(consumer).flat_map(|system| self.catalogue.store_rules.group(&system.id)),
        )
    }
}

/// Of two with the same priority, the newer is first.
pub fn by_priority<'a>(rules: impl Iterator<Item = &'a Row<StoreRule>>) -> Vec<&'a Row<StoreRule>> {
    let mut rules: Vec<_> = rules.collect();
    rules.sort_unstable_by_key(|rule| (rule.priority, -rule.id));
    rules
}

/// The first for each consumer, service and interface.
pub fn top(mut by_priority: Vec<&Row<StoreRule>>) -> Vec<&Row<StoreRule>> {
    let mut seen = BTreeSet::new();
    by_priority.retain(|rule| seen.insert((rule.consumer, rule.definition, rule.interface)));
    by_priority
}

/// Takes out the hit that a store rule names.
fn take_for(rule: &StoreRule, hits: &mut Vec<Hit>) -> Option<Hit> {
    let is_named =
        |hit: &Hit| hit.provider.id == rule.provider && hit.interfaces.iter().any(|one| one.id == rule.interface);
    let mut hit = hits.remove(hits.iter().position(is_named)?);
    hit.interfaces.retain(|interface| interface.id == rule.interface);
    Some(hit)
}

fn first_with<'a>(key: &str, all: impl IntoIterator<Item = &'a Option<Metadata>>) -> Option<&'a str> {
    all.into_iter().flatten().find_map(|metadata| Some(metadata.get(key)?.trim()))
}

/// Latitude and longitude, in radians.
fn position<'a>(metadata: impl Fn(&str) -> Option<&'a str>) -> Option<(f64, f64)> {
    let angle = |key| metadata(key)?.parse().ok().filter(|degrees: &f64| degrees.is_finite()).map(f64::to_radians);
    angle("latitude").zip(angle("longitude"))
}

fn steps_between((latitude, longitude): (f64, f64), (other_latitude, other_longitude): (f64, f64)) -> u32 {
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let arc = haversine(latitude - other_latitude)
        + latitude.cos() * other_latitude.cos() * haversine(longitude - other_longitude);
    let km = 2.0 * EARTH_RADIUS_KM * arc.clamp(0.0, 1.0).sqrt().asin();
    (km / NEAR_KM).log2().ceil() as u32
}
