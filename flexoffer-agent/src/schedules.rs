//! The routes that give an offer its schedule.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use flexoffer::WireSchedule;
use serde::Deserialize;
use serde_json::value::RawValue;
use vme_offer_book::{self as book, Entry, pages};
use vme_service::{Caller, JsonBody, Problem, Result, Role, Scope, messages::Assignment};

use crate::{Agent, controller, offers::check_free};

fn may_schedule(caller: &Caller, entry: &Entry) -> bool {
    caller.role == Role::Operator || entry.peer.as_ref().is_some_and(|peer| peer.to_bare() == caller.jid)
}

/// A schedule that is refused would be refused again, so it is dropped. Its offer keeps what it had.
pub async fn receive_many(
    State(agent): State<Agent>,
    caller: Caller,
    JsonBody(assignments): JsonBody<Vec<Assignment>>,
) -> Result<StatusCode> {
    let mut transaction = agent.database.write().await?;
    let keys = assignments.iter().map(|assignment| (&*assignment.owner, &*assignment.id)).collect();
    let mut entries = book::find_many(&mut transaction, keys).await?;
    let mut assigned = Vec::new();
    for Assignment { owner, id, schedule } in assignments {
        let Some(mut entry) = entries.remove(&(owner, id)).filter(|entry| may_schedule(&caller, entry)) else {
            continue;
        };
        match controller::receive(&mut entry, &schedule) {
            Ok(()) => assigned.push(entry),
            Err(problem) => tracing::debug!("refused a schedule for {:?} of {}: {problem}", entry.id, entry.owner),
        }
    }
    book::save(&mut transaction, &assigned).await?;
    agent.commit(transaction, &[]).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Owner {
    owner: Option<String>,
}

pub async fn receive_one(
    State(agent): State<Agent>,
    caller: Caller,
    Path(id): Path<String>,
    Query(Owner { owner }): Query<Owner>,
    JsonBody(schedule): JsonBody<WireSchedule>,
) -> Result<StatusCode> {
    let scope = Scope {
        everybody: owner.is_none() && caller.role == Role::Operator,
        owner: owner.unwrap_or_else(|| caller.name.clone()),
    };
    let mut transaction = agent.database.write().await?;
    let mut entry = book::find(&mut transaction, &scope, &id).await?;
    if !may_schedule(&caller, &entry) {
        return Err(Problem::not_found("offer", &id));
    }
    controller::receive(&mut entry, &schedule)?;
    book::save(&mut transaction, &[entry]).await?;
    agent.commit(transaction, &[]).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn execute(State(agent): State<Agent>, scope: Scope, Path(id): Path<String>) -> Result<Json<Box<RawValue>>> {
    let mut transaction = agent.database.write().await?;
    let mut entry = book::find(&mut transaction, &scope, &id).await?;
    controller::start_now(&mut entry, agent.context.now())?;
    check_free(&mut transaction, &entry).await?;
    let entry = [entry];
    book::save(&mut transaction, &entry).await?;
    agent.commit(transaction, &entry).await?;
    pages::shown(&entry[0]).map(Json)
}
