//! The routes that make and withdraw offers.

use std::ops::Range;

use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query, State},
    http::StatusCode,
};
use chrono::TimeDelta;
use flexoffer::{Slot, Time};
use serde::Deserialize;
use serde_json::value::RawValue;
use vme_migrations::{Database, Transaction};
use vme_offer_book::{self as book, Entry, Keeper, NOTICE, Receipt, Reply, Side, Submission, pages};
use vme_service::{Caller, Problem, Result, Scope};

use crate::{Agent, commands::live_offers, devices};

type Made = Result<(StatusCode, Json<Box<RawValue>>)>;

/// Takes offers that the owner has written itself.
pub async fn submit(State(agent): State<Agent>, caller: Caller, scope: Scope, body: Bytes) -> Result<Json<Reply>> {
    let submissions = book::read_submissions(&caller, scope.owner, body).await?;
    agent.intake.submit(&agent, submissions).await.map(Json)
}

impl Keeper for Agent {
    const SIDE: Side = Side::Agent;

    fn database(&self) -> &Database {
        &self.database
    }

    fn now(&self) -> Time {
        self.context.now()
    }

    async fn check_intake(&self, transaction: &mut Transaction, receipt: &Receipt) -> Result<()> {
        for old in receipt.ended.iter().filter(|old| old.device.is_some()) {
            let new = book::find(&mut *transaction, &Scope::of(&old.owner), &old.id).await?;
            check_free(transaction, &new).await?;
        }
        Ok(())
    }

    async fn commit_intake(&self, transaction: Transaction, receipt: &Receipt) -> Result<()> {
        self.commit(transaction, &receipt.ended).await
    }
}

pub async fn withdraw(State(agent): State<Agent>, scope: Scope, Path(id): Path<String>) -> Result<StatusCode> {
    let mut transaction = agent.database.write().await?;
    let entry = book::find(&mut transaction, &scope, &id).await?;
    let withdrawn = book::withdraw(&mut transaction, Side::Agent, vec![entry], agent.context.now()).await?;
    agent.commit(transaction, &withdrawn).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Choice {
    program: Option<String>,
}

pub async fn make_within(
    State(agent): State<Agent>,
    scope: Scope,
    Path((device, minutes)): Path<(String, u32)>,
    Query(choice): Query<Choice>,
) -> Made {
    let now = agent.context.now();
    make(agent, scope, device, now..now + TimeDelta::minutes(minutes.into()), choice).await
}

pub async fn make_between(
    State(agent): State<Agent>,
    scope: Scope,
    Path((device, start, end)): Path<(String, Time, Time)>,
    Query(choice): Query<Choice>,
) -> Made {
    make(agent, scope, device, start..end, choice).await
}

/// Has a device offer to do its work within `window`.
async fn make(agent: Agent, scope: Scope, id: String, window: Range<Time>, choice: Choice) -> Made {
    let now = agent.context.now();
    let slots = Slot::at_or_after(window.start.max(now + NOTICE))..Slot::containing(window.end);
    let mut transaction = agent.database.write().await?;
    let devices::Owned { owner, device, .. } = devices::find(&mut transaction, &scope, &id).await?;
    let offer = device.offer(slots, choice.program.as_deref()).map_err(Problem::invalid)?;
    let mut submission = Submission::new(&owner, &serde_json::to_string(&offer)?);
    submission.device = Some(id);
    let answer = book::submit(&mut transaction, &[submission], now).await?.answers.remove(0);
    if answer.state == flexoffer::State::Rejected {
        return Err(Problem::invalid(answer.state_reason.unwrap_or_default()));
    }
    let entry =
        Entry { reason: device.remark(&offer), ..book::find(&mut transaction, &Scope::of(&owner), &answer.id).await? };
    check_free(&mut transaction, &entry).await?;
    book::save(&mut transaction, std::slice::from_ref(&entry)).await?;
    agent.commit(transaction, &[]).await?;
    Ok((StatusCode::CREATED, Json(pages::shown(&entry)?)))
}

/// A device does one thing at a time.
pub async fn check_free(transaction: &mut Transaction, entry: &Entry) -> Result<()> {
    let Some(device) = entry.device.as_ref().filter(|_| entry.is_live()) else { return Ok(()) };
    let wanted = busy_slots(entry)?;
    for other in live_offers(transaction, &entry.owner, device).await? {
        let busy = busy_slots(&other)?;
        if other.number != entry.number && busy.start < wanted.end && wanted.start < busy.end {
            return Err(Problem::conflict(format!(
                "the device has the offer {:?} then: withdraw that first",
                other.id
            )));
        }
    }
    Ok(())
}

/// When an offer may yet use its device.
fn busy_slots(entry: &Entry) -> Result<Range<Slot>> {
    let offer = entry.offer()?;
    Ok(match entry.schedule.as_ref().filter(|_| entry.firm) {
        Some(schedule) => Slot::containing(schedule.start)..Slot::at_or_after(schedule.start + offer.duration()),
        None => offer.slots(),
    })
}
