//! The routes for devices.

use std::collections::HashMap;

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use serde::Serialize;
use vme_migrations::{AssertSqlSafe, Read, Row, Transaction, Value};
use vme_offer_book as book;
use vme_service::{JsonBody, Paging, Problem, Result, Role, Scope};

use crate::{
    Agent, Device,
    commands::{current_setpoint, live_offers},
    controller::Setpoint,
};

/// With these, what a home can have us hold and list stays small.
const MOST_DEVICES: i64 = 1000;
const LARGEST_DEVICE: usize = 64 << 10;

#[derive(Serialize)]
pub struct Owned {
    #[serde(skip)]
    number: i64,
    pub owner: String,
    #[serde(flatten)]
    pub device: Device,
    setpoint: Setpoint,
}

#[derive(Serialize)]
pub struct Page {
    ders: Vec<Owned>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

async fn select(source: impl Read, condition: &'static str, values: Vec<Value>) -> Result<Vec<Owned>> {
    let sql = format!("SELECT number, owner, body FROM devices WHERE {condition}");
    let rows = source.rows(AssertSqlSafe(sql), values).await?;
    let owned = rows.iter().map(|row| {
        let device = serde_json::from_str(row.try_get(2)?)?;
        Ok(Owned { number: row.try_get(0)?, owner: row.try_get(1)?, device, setpoint: Setpoint::default() })
    });
    owned.collect()
}

pub async fn stored(source: impl Read, owner: &str, id: &str) -> Result<Option<Device>> {
    Ok(select(source, "id = $1 AND owner = $2", vec![id.into(), owner.into()]).await?.pop().map(|owned| owned.device))
}

pub async fn find(source: impl Read, scope: &Scope, id: &str) -> Result<Owned> {
    let (condition, values) = scope.by_id(id);
    scope.pick("device", id, select(source, condition, values).await?, |owned| &owned.owner)
}

pub async fn list(State(agent): State<Agent>, scope: Scope, paging: Paging) -> Result<Json<Page>> {
    let owner = Vec::from_iter((!scope.everybody).then(|| Value::from(scope.owner)));
    let (devices, running) = match scope.everybody {
        true => ("number > $1 ORDER BY number LIMIT $2", "due IS NOT NULL AND power IS NOT NULL"),
        false => (
            "owner = $3 AND number > $1 ORDER BY number LIMIT $2",
            "owner = $1 AND device IS NOT NULL AND due IS NOT NULL",
        ),
    };
    let values = [paging.after.into(), paging.fetch().into()].into_iter().chain(owner.clone());
    let mut ders = select(&agent.database, devices, values.collect()).await?;
    let next = paging.cut(&mut ders, |owned| owned.number);
    let mut offers = HashMap::<_, Vec<_>>::new();
    for entry in book::select(&agent.database, running, owner).await? {
        offers.entry((entry.owner.clone(), entry.device.clone())).or_default().push(entry);
    }
    for owned in &mut ders {
        let offers = offers.get(&(owned.owner.clone(), Some(owned.device.id.clone())));
        owned.setpoint = current_setpoint(offers.into_iter().flatten());
    }
    Ok(Json(Page { ders, next }))
}

pub async fn show(State(agent): State<Agent>, scope: Scope, Path(id): Path<String>) -> Result<Json<Owned>> {
    let owned = find(&agent.database, &scope, &id).await?;
    let setpoint = current_setpoint(&live_offers(&agent.database, &owned.owner, &id).await?);
    Ok(Json(Owned { setpoint, ..owned }))
}

pub async fn add(
    State(agent): State<Agent>,
    scope: Scope,
    JsonBody(device): JsonBody<Device>,
) -> Result<(StatusCode, Json<Device>)> {
    let mut transaction = agent.database.write().await?;
    if stored(&mut transaction, &scope.owner, &device.id).await?.is_some() {
        return Err(Problem::conflict(format!("the device {:?} exists already: change it with PUT", device.id)));
    }
    store(&agent, transaction, &scope.owner, &device).await?;
    Ok((StatusCode::CREATED, Json(device)))
}

/// Adds or changes a device. The offers that it has made stay as they are.
pub async fn put(
    State(agent): State<Agent>,
    scope: Scope,
    Path(id): Path<String>,
    JsonBody(device): JsonBody<Device>,
) -> Result<Json<Device>> {
    let device = Device { id, ..device };
    store(&agent, agent.database.write().await?, &scope.owner, &device).await?;
    Ok(Json(device))
}

async fn store(agent: &Agent, mut transaction: Transaction, owner: &str, device: &Device) -> Result<()> {
    device.validate().map_err(Problem::invalid)?;
    agent.controller_address(owner, device)?;
    let body = serde_json::to_string(device)?;
    if body.len() > LARGEST_DEVICE {
        return Err(Problem::invalid(format!("a device may take {} kB as JSON", LARGEST_DEVICE >> 10)));
    }
    if agent.context.directory.by_name(owner).is_some_and(|owner| owner.role != Role::Operator) {
        let sql = "SELECT COUNT(*) FROM devices WHERE owner = $1 AND id <> $2";
        if transaction.integer(sql, vec![owner.into(), device.id.as_str().into()]).await? >= Some(MOST_DEVICES) {
            return Err(Problem::conflict(format!("{owner} has {MOST_DEVICES} devices, which is as many as it may")));
        }
    }
    let number = transaction.count("devices", 1).await?;
    let sql = "INSERT INTO devices VALUES ($1, $2, $3, $4) ON CONFLICT (id, owner) DO UPDATE SET body = excluded.body";
    transaction.execute(sql, vec![number.into(), owner.into(), device.id.as_str().into(), body.into()]).await?;
    // A new controller must learn what is running.
    let offers = live_offers(&mut transaction, owner, &device.id).await?;
    agent.commit(transaction, &offers).await
}

pub async fn delete(State(agent): State<Agent>, scope: Scope, Path(id): Path<String>) -> Result<StatusCode> {
    let mut transaction = agent.database.write().await?;
    let owned = find(&mut transaction, &scope, &id).await?;
    // Once the device is forgotten, nobody could tell it to stop.
    if let Some(live) = live_offers(&mut transaction, &owned.owner, &id).await?.first() {
        return Err(Problem::conflict(format!("the device has the offer {:?}: withdraw that first", live.id)));
    }
    transaction.execute("DELETE FROM devices WHERE number = $1", vec![owned.number.into()]).await?;
    transaction.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
