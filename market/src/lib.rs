//! The market: it keeps the prices and the grid's limits, and clears traders' macro offers against them.

mod bills;
mod clearing;
mod conditions;
mod tariffs;

use std::sync::Arc;

use vme_metering::Meters;
use vme_migrations::Database;
use vme_service::{Api, Context, ErrorForm, Outbox, Result, Routes, Service, events::OFFERS_MOVED};

#[derive(Clone)]
struct Market {
    context: Context,
    database: Database,
    outbox: Outbox,
    meters: Meters,
    /// Held for a whole clearing, so that no room is sold twice.
    clearing: Arc<tokio::sync::Mutex<()>>,
}

pub async fn start(context: Context, database: Database) -> Result<Service> {
    let outbox = Outbox::new(&context, &database);
    let market = Market {
        meters: Meters::start(&context, &database, &outbox).await?,
        outbox,
        context: context.clone(),
        database,
        clearing: Arc::default(),
    };
    let (bills, book) = bills::start(&market).await?;
    Ok(Routes::new(&context)
        .merge(market.meters.routes(), market.meters.clone())
        .merge(bills, book)
        .get(Api::PRICES, "/prices", conditions::show_prices)
        .put(Api::SET_PRICES, "/prices", conditions::set_prices)
        .get(Api::GRID, "/grid", conditions::show_grid)
        .put(Api::SET_GRID, "/grid", conditions::set_grid)
        .get(Api::BIDDING, "/outlook", clearing::outlook)
        .put(Api::BIDDING, "/position", clearing::clear)
        .delete(Api::BIDDING, "/position", clearing::give_up)
        .put(Api::BIDDING, "/position/hosted", clearing::note_hosted)
        .on_event(OFFERS_MOVED, "/moves", clearing::release_hosted)
        .finish(market, ErrorForm::ProblemDocument))
}
