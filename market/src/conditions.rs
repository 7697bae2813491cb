//! The prices and the grid.

use axum::{
    Json,
    body::Bytes,
    extract::{Query, State},
};
use flexoffer::{Grid, Price, Prices, Slot, Time};
use serde::Deserialize;
use serde_json::{Value, json};
use vme_migrations::{Read, Row};
use vme_service::{Problem, Result, compute};

use crate::Market;

const KIND: &str = "market";

impl Market {
    /// The prices from one slot up to another.
    pub(crate) async fn prices(&self, from: Slot, to: Slot) -> Result<Prices> {
        let sql = "SELECT slot, price FROM prices WHERE slot >= $1 AND slot < $2 ORDER BY slot";
        let rows = self.database.rows(sql, vec![from.0.into(), to.0.into()]).await?;
        let prices = rows.iter().map(|row| Ok((Slot(row.try_get(0)?), Price(row.try_get(1)?))));
        let prices = prices.collect::<Result<Vec<_>>>()?;
        Ok(Prices::new(self.database.document(KIND, "currency").await?, prices))
    }

    pub(crate) async fn grid(&self) -> Result<Grid> {
        Ok(self.database.document(KIND, "grid").await?.unwrap_or_default())
    }
}

#[derive(Deserialize)]
pub struct Period {
    from: Option<Time>,
    to: Option<Time>,
}

pub async fn show_prices(State(market): State<Market>, Query(period): Query<Period>) -> Result<Json<Prices>> {
    let from = period.from.map_or(Slot(i64::MIN), Slot::containing);
    market.prices(from, period.to.map_or(Slot(i64::MAX), Slot::at_or_after)).await.map(Json)
}

/// Adds to the known prices. Where a slot has one already, the new one holds.
pub async fn set_prices(State(market): State<Market>, file: Bytes) -> Result<Json<Value>> {
    let prices = compute(move || Prices::read(&file).map_err(Problem::invalid)).await?;
    let mut transaction = market.database.write().await?;
    match (transaction.document::<String>(KIND, "currency").await?, prices.currency()) {
        (Some(known), Some(new)) if known != new => {
            return Err(Problem::conflict(format!("these prices are in {new}, but the market's are in {known}")));
        }
        (None, Some(new)) => transaction.put_document(KIND, "currency", &new).await?,
        _ => {}
    }
    let rows = prices.iter().map(|(slot, price)| [slot.0.into(), price.0.into()]).collect();
    transaction
        .for_rows("INSERT INTO prices {rows} ON CONFLICT (slot) DO UPDATE SET price = excluded.price", rows)
        .await?;
    market.commit_change(transaction).await?;
    let (from, to) = prices.span().map(|span| (span.start, span.end)).unzip();
    Ok(Json(json!({"slots": prices.iter().count(), "from": from, "to": to, "currency": prices.currency()})))
}

pub async fn show_grid(State(market): State<Market>) -> Result<Json<Grid>> {
    market.grid().await.map(Json)
}

/// Replaces the whole grid.
pub async fn set_grid(State(market): State<Market>, file: Bytes) -> Result<Json<Value>> {
    let grid = compute(move || Grid::read(&file).map_err(Problem::invalid)).await?;
    vme_planner::check_grid(&grid).map_err(Problem::invalid)?;
    let mut transaction = market.database.write().await?;
    transaction.put_document(KIND, "grid", &grid).await?;
    market.commit_change(transaction).await?;
    Ok(Json(json!({"locations": grid.locations().len()})))
}
