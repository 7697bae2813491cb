//! Clearing one trader's macro offers in the room that the others leave.

use axum::{Json, extract::State};
use flexoffer::{Load, Power, Slot, limits::MAX_KW};
use vme_migrations::Read;
use vme_service::{
    JsonBody, Problem, Result, Scope, compute,
    messages::{Clearing, Outlook, Position},
};

use crate::Market;

/// Each trader's load, under its name.
const POSITION: &str = "position";
/// Estimates of unknown prices look back this far.
const PRICE_HISTORY_SLOTS: i64 = 2 * 96;

impl Market {
    async fn outlook(&self, trader: &str) -> Result<Outlook> {
        let now = Slot::containing(self.context.now());
        let last_known = self.database.integer("SELECT MAX(slot) FROM prices", vec![]).await?;
        let from = Slot(last_known.unwrap_or(now.0).min(now.0) - PRICE_HISTORY_SLOTS);
        let sql = "SELECT body FROM documents WHERE kind = $1 AND name <> $2 ORDER BY name";
        let positions: Vec<Load> = self.database.json(sql, vec![POSITION.into(), trader.into()]).await?;
        let mut others = Load::default();
        positions.iter().for_each(|load| others.merge(load));
        Ok(Outlook { prices: self.prices(from, Slot(i64::MAX)).await?, grid: self.grid().await?.with_load(&others) })
    }
}

pub async fn outlook(State(market): State<Market>, trader: Scope) -> Result<Json<Outlook>> {
    market.outlook(&trader.owner).await.map(Json)
}

pub async fn clear(
    State(market): State<Market>,
    trader: Scope,
    JsonBody(position): JsonBody<Position>,
) -> Result<Json<Clearing>> {
    let most = Power(MAX_KW).during(Slot::LENGTH).0;
    if let Some((location, slot, _)) = position.firm.iter().find(|(_, _, energy)| energy.0.abs() > most) {
        return Err(Problem::invalid(format!("firm has more than {most} kWh at {location:?} in the slot {slot}")));
    }
    let _one_at_a_time = market.clearing.lock().await;
    let Outlook { prices, grid } = market.outlook(&trader.owner).await?;
    let (plan, load) = compute(move || {
        let Position { macro_offers, firm: mut load } = position;
        let plan = vme_planner::plan(&macro_offers, &prices, &grid.with_load(&load)).map_err(Problem::conflict)?;
        macro_offers.iter().zip(&plan.schedules).for_each(|(offer, schedule)| load.add(offer, schedule));
        Ok((plan, load))
    })
    .await?;
    let mut transaction = market.database.write().await?;
    transaction.put_document(POSITION, &trader.owner, &load).await?;
    transaction.commit().await?;
    Ok(Json(Clearing { schedules: plan.schedules, report: plan.report }))
}
