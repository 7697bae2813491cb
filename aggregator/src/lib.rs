//! The aggregator: it collects flex-offers, bids them as a few macro offers, and delivers a schedule for each.

mod agenda;
mod delivery;
mod macro_offers;
mod offers;
mod round;
mod summary;
mod triggers;

use std::sync::Arc;

use axum::{
    extract::FromRef,
    routing::{get, post},
};
use vme_migrations::Database;
use vme_offer_book::pages;
use vme_service::{Api, Context, ErrorForm, Result, Routes, Service};

pub use summary::{Summaries, Summary};

#[derive(Clone)]
struct Aggregator {
    context: Context,
    database: Database,
    intake: vme_offer_book::Intake,
    /// Held for a whole round.
    planning: Arc<tokio::sync::Mutex<()>>,
}

impl FromRef<Aggregator> for Database {
    fn from_ref(aggregator: &Aggregator) -> Self {
        aggregator.database.clone()
    }
}

/// Also takes up the round and the deliveries that a stop left unfinished.
pub async fn start(context: Context, database: Database) -> Result<Service> {
    let aggregator =
        Aggregator { context: context.clone(), database, intake: Default::default(), planning: Arc::default() };
    aggregator.plan_by(context.now());
    aggregator.deliver_all().await?;
    Ok(Routes::new(&context)
        .add(Api::OFFERS, "/flexoffers", get(pages::list).post(offers::submit))
        .add(Api::OFFERS, "/flexoffers/{id}", get(pages::show).delete(offers::withdraw))
        .add(Api::OFFERS, "/flexoffers/{id}/elapsed", get(pages::elapsed))
        .add(Api::HOSTED_OFFERS, "/hosted", post(offers::hear_from_agent))
        .add(Api::MARKET_NEWS, "/news", post(triggers::hear_from_market))
        .add(Api::ROUNDS, "/aggregate", post(round::aggregate_now))
        .add(Api::ROUNDS, "/aggfos", get(macro_offers::list).delete(macro_offers::clear))
        .add(Api::ROUNDS, "/aggfos/{id}", get(macro_offers::show))
        .add(Api::ROUNDS, "/schedule", post(round::schedule_now))
        .add(Api::ROUNDS, "/rounds", get(summary::list))
        .finish(aggregator, ErrorForm::ProblemDocument))
}
