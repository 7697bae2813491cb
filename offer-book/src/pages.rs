//! The routes that read a book.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, Query, State},
};
use flexoffer::{Energy, Slot, WireSchedule};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use vme_migrations::{Database, Read, Row};
use vme_service::{Paging, Result, Scope, compute};

use crate::{Entry, find, select};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub flex_offer: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Deserialize)]
pub struct Filter {
    state: Option<String>,
}

pub async fn list(
    State(database): State<Database>,
    scope: Scope,
    paging: Paging,
    Query(filter): Query<Filter>,
) -> Result<Json<Page>> {
    let state = filter.state.filter(|state| !state.is_empty()).map(|state| state.parse::<flexoffer::State>());
    let state = state.transpose().map_err(vme_service::Problem::invalid)?;
    let mut values = vec![paging.after.into(), paging.fetch().into()];
    values.extend((!scope.everybody).then(|| scope.owner.into()));
    values.extend(state.map(|state| state.as_str().into()));
    let condition = match (scope.everybody, state) {
        (true, None) => "number > $1 ORDER BY number LIMIT $2",
        (true, Some(_)) => "state = $3 AND number > $1 ORDER BY number LIMIT $2",
        (false, None) => "owner = $3 AND number > $1 ORDER BY number LIMIT $2",
        // An owner has fewer offers than a state has, so `|| ''` keeps the index on states out of the plan.
        (false, Some(_)) => "owner = $3 AND state || '' = $4 AND number > $1 ORDER BY number LIMIT $2",
    };
    let mut entries = select(&database, condition, values).await?;
    let next = paging.cut(&mut entries, |entry| entry.number);
    let flex_offer = compute(move || entries.par_iter().with_min_len(256).map(shown).collect()).await?;
    Ok(Json(Page { flex_offer, next }))
}

pub async fn show(
    State(database): State<Database>,
    scope: Scope,
    Path(id): Path<String>,
) -> Result<Json<Box<RawValue>>> {
    shown(&find(&database, &scope, &id).await?).map(Json)
}

#[derive(Serialize)]
pub struct Elapsed {
    start: Slot,
    energy: Energy,
}

/// What earlier versions of an offer had scheduled for the slots that passed while they held.
pub async fn elapsed(
    State(database): State<Database>,
    scope: Scope,
    Path(id): Path<String>,
) -> Result<Json<Vec<Elapsed>>> {
    let entry = find(&database, &scope, &id).await?;
    let sql = "SELECT slot, energy FROM elapsed WHERE owner = $1 AND id = $2 ORDER BY slot";
    let rows = database.rows(sql, vec![entry.owner.into(), entry.id.into()]).await?;
    let slots = rows.iter().map(|row| Ok(Elapsed { start: Slot(row.try_get(0)?), energy: Energy(row.try_get(1)?) }));
    slots.collect::<Result<_>>().map(Json)
}

/// The offer as it was sent, with what has become of it.
pub fn shown(entry: &Entry) -> Result<Box<RawValue>> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Shown<'a> {
        id: &'a str,
        owner: &'a str,
        state: flexoffer::State,
        #[serde(skip_serializing_if = "Option::is_none")]
        state_reason: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        der: Option<&'a str>,
        #[serde(flatten)]
        terms: BTreeMap<String, &'a RawValue>,
        #[serde(skip_serializing_if = "Option::is_none")]
        flex_offer_schedule: Option<WireSchedule>,
    }
    let (json, location) = (entry.terms.json()?, to_raw_value(&entry.location)?);
    // A rejected offer may be anything.
    let mut terms: BTreeMap<String, &RawValue> = serde_json::from_str(&json).unwrap_or_default();
    for ours in ["id", "owner", "state", "stateReason", "der", "flexOfferSchedule"] {
        terms.remove(ours);
    }
    terms.retain(|_, value| is_shallow(value));
    if !entry.location.is_empty() {
        terms.insert("locationID".into(), &location);
    }
    Ok(to_raw_value(&Shown {
        id: &entry.id,
        owner: &entry.owner,
        state: entry.state,
        state_reason: entry.reason.as_deref(),
        der: entry.device.as_deref(),
        terms,
        flex_offer_schedule: entry.schedule.as_ref().and_then(|_| entry.wire_schedule(&entry.offer().ok()?)),
    })?)
}

/// Most JSON readers stop at some depth, so one owner's field could make a whole list unreadable.
fn is_shallow(value: &RawValue) -> bool {
    const DEEPEST: u32 = 64;
    let deeper = |depth: u32, byte| match byte {
        b'[' | b'{' => (depth < DEEPEST).then_some(depth + 1),
        b']' | b'}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    value.get().bytes().try_fold(0, deeper).is_some()
}
