//! The time zone and the contracts.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde_json::json;
use vme_migrations::Read;
use vme_service::{Caller, Deed, JsonBody, Problem, Result};
use vme_settlement::{Calendar, Rules};

use super::{Bills, due};

const KIND: &str = "settlement";

pub async fn calendar(source: impl Read) -> Result<Calendar> {
    Ok(source.document(KIND, "calendar").await?.unwrap_or_default())
}

pub async fn show(State(bills): State<Bills>) -> Result<Json<Arc<Rules>>> {
    Ok(Json(calendar(&bills.database).await?.current().clone()))
}

/// Replaces them all, from today on. While the ledger is empty they hold for past days too.
pub async fn set(State(bills): State<Bills>, caller: Caller, JsonBody(rules): JsonBody<Rules>) -> Result<Json<Rules>> {
    rules.check().map_err(Problem::invalid)?;
    let _no_settling_meanwhile = bills.settling.lock().await;
    let mut transaction = bills.database.write().await?;
    let mut calendar = calendar(&mut transaction).await?;
    if calendar.current().timezone != rules.timezone {
        due::widen(&mut transaction).await?;
    }
    match transaction.integer("SELECT MAX(number) FROM ledger", vec![]).await? {
        Some(_) => calendar.change(rules.clone(), bills.context.now()).map_err(Problem::conflict)?,
        None => calendar = Calendar::new(rules.clone()),
    }
    transaction.put_document(KIND, "calendar", &calendar).await?;
    bills.outbox.commit(transaction, vec![Deed::new(&caller.name, "settlement.set", json!(rules)).into()]).await?;
    Ok(Json(rules))
}
