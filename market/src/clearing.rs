//! Clearing one trader's macro offers in the room that the others leave.

use axum::{Json, extract::State, http::StatusCode};
use flexoffer::{Load, Power, Slot, limits::MAX_KW};
use serde_json::json;
use vme_migrations::Read;
use vme_planner::Report;
use vme_service::{
    JsonBody, Notice, Problem, Result, Role, Scope, compute,
    events::{Event, MARKET_CLEARED, OVERLOAD},
    messages::{Clearing, Move, Outlook, Position},
};

use crate::{Market, conditions::changed};

/// Each trader's load, under its name.
const POSITION: &str = "position";
/// What is left of it without the offers that an agent hosts, as of the trader's last round that came to its split.
const UNHOSTED: &str = "unhosted";
const OVERLOADS_PER_EVENT: usize = 1000;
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
    check("firm", &position.firm)?;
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
    market.outbox.commit(transaction, events(&trader.owner, &plan.report)?).await?;
    Ok(Json(Clearing { schedules: plan.schedules, report: plan.report }))
}

/// Gives all of a trader's room back, and has the aggregators make use of it.
pub async fn give_up(State(market): State<Market>, trader: Scope) -> Result<StatusCode> {
    let _one_at_a_time = market.clearing.lock().await;
    let mut transaction = market.database.write().await?;
    if transaction.document::<Load>(POSITION, &trader.owner).await?.is_none() {
        return Err(Problem::not_found("position of", &trader.owner));
    }
    for kind in [POSITION, UNHOSTED] {
        transaction.delete_document(kind, &trader.owner).await?;
    }
    market.outbox.commit(transaction, vec![changed("positions")?]).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn check(field: &str, load: &Load) -> Result<()> {
    let most = Power(MAX_KW).during(Slot::LENGTH).0;
    load.iter().find(|(_, _, energy)| energy.0.abs() > most).map_or(Ok(()), |(location, slot, _)| {
        Err(Problem::invalid(format!("{field} has more than {most} kWh at {location:?} in the slot {slot}")))
    })
}

fn events(trader: &str, report: &Report) -> Result<Vec<Notice>> {
    let mut events = Vec::new();
    if report.offers > 0 {
        let payload = json!({"trader": trader, "macroOffers": report.offers, "overloads": report.overloads.len()});
        events.push(Event::new(MARKET_CLEARED, &payload)?);
    }
    for overloads in report.overloads.chunks(OVERLOADS_PER_EVENT) {
        events.push(Event::new(OVERLOAD, &json!({"trader": trader, "overloads": overloads}))?);
    }
    Ok(events.into_iter().map(|event| event.of(trader).for_roles(&[Role::Grid]).into()).collect())
}

/// An aggregator knows this only once it has split the result.
pub async fn note_hosted(
    State(market): State<Market>,
    trader: Scope,
    JsonBody(load): JsonBody<Load>,
) -> Result<StatusCode> {
    check("the load", &load)?;
    let mut transaction = market.database.write().await?;
    let mut unhosted: Load = transaction.document(POSITION, &trader.owner).await?.unwrap_or_default();
    load.iter().for_each(|(location, slot, energy)| unhosted.add_at(location, [(slot, -energy)]));
    transaction.put_document(UNHOSTED, &trader.owner, &unhosted).await?;
    transaction.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Frees the room of offers that have left an aggregator that is gone, so that they are not counted twice.
pub async fn release_hosted(State(market): State<Market>, JsonBody(event): JsonBody<Event>) -> Result<StatusCode> {
    let Move { from, .. } = event.read()?;
    let _one_at_a_time = market.clearing.lock().await;
    let mut transaction = market.database.write().await?;
    // A bid that it did not live to split gave nobody a schedule, so that goes too.
    let unhosted: Load = transaction.document(UNHOSTED, &from).await?.unwrap_or_default();
    if transaction.document::<Load>(POSITION, &from).await?.is_some_and(|position| position != unhosted) {
        transaction.put_document(POSITION, &from, &unhosted).await?;
        market.outbox.commit(transaction, vec![changed("positions")?]).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
