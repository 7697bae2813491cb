//! The market: it keeps the prices and the grid's limits, and clears macro offers and plain bids against them.

mod bids;
mod bills;
mod books;
mod clearing;
mod conditions;
mod curtailments;
mod feed;
mod load;
mod packed;
mod positions;
mod settings;
mod tariffs;
mod upload;

use std::sync::Arc;

use vme_metering::Meters;
use vme_migrations::Database;
use vme_service::{Api, Context, ErrorForm, Outbox, Result, Routes, Service, events::OFFERS_MOVED};

pub use self::feed::Source;

#[derive(Clone)]
struct Market {
    context: Context,
    database: Database,
    outbox: Outbox,
    meters: Meters,
    /// Held for a whole clearing, so that no room is sold twice.
    clearing: Arc<tokio::sync::Mutex<()>>,
    meetings: Arc<clearing::meeting::Meetings>,
    /// Where prices are fetched from.
    source: Option<Arc<Source>>,
}

pub async fn start(context: Context, database: Database, source: Option<Source>) -> Result<Service> {
    let outbox = Outbox::new(&context, &database);
    let market = Market {
        meters: Meters::start(&context, &database, &outbox).await?,
        outbox,
        context: context.clone(),
        database,
        clearing: Arc::default(),
        meetings: Arc::default(),
        source: source.map(Arc::new),
    };
    market.resume();
    market.start_fetching().await?;
    let (bills, book) = bills::start(&market).await?;
    Ok(Routes::new(&context)
        .merge(load::routes(&context), market.clone())
        .merge(market.meters.routes(), market.meters.clone())
        .merge(bills, book)
        .get(Api::PRICES, "/prices", conditions::show_prices)
        .put(Api::SET_PRICES, "/prices", conditions::set_prices)
        .get(Api::SET_PRICES, "/prices/source", feed::show)
        .get(Api::GRID, "/grid", conditions::show_grid)
        .put(Api::SET_GRID, "/grid", conditions::set_grid)
        .get(Api::SET_GRID, "/curtailments", curtailments::list)
        .get(Api::SET_GRID, "/curtailments/{id}", curtailments::show)
        .put(Api::SET_GRID, "/curtailments/{id}", curtailments::lower)
        .delete(Api::SET_GRID, "/curtailments/{id}", curtailments::lift)
        .get(Api::BIDDING, "/outlook", positions::outlook)
        .get(Api::BIDDING, "/position", positions::show)
        .put(Api::BIDDING, "/position", positions::bid)
        .delete(Api::BIDDING, "/position", positions::give_up)
        .put(Api::BIDDING, "/position/hosted", positions::note_hosted)
        .put(Api::BIDDING, "/position/confirmed", positions::confirm)
        .on_event(OFFERS_MOVED, "/moves", positions::release_hosted)
        .get(Api::BIDDING, "/gate", settings::show_gate)
        .get(Api::BIDDING, "/bids", bids::list)
        .post(Api::BIDDING, "/bids", bids::intake::submit)
        .get(Api::BIDDING, "/bids/{id}", bids::show)
        .delete(Api::BIDDING, "/bids/{id}", bids::withdraw)
        .get(Api::LOCAL_PRICES, "/prices/local", tariffs::show)
        .post(Api::CLEARING, "/clear", clearing::clear_now)
        .get(Api::CLEARING, "/curves", bids::curves::show)
        .get(Api::CLEARING, "/clearings", clearing::archive::list)
        .get(Api::CLEARING, "/clearings/{id}", clearing::archive::show)
        .post(Api::CLEARING, "/clearings/{id}/replay", clearing::archive::replay)
        .get(Api::MARKET_SETTINGS, "/settings/clearing", settings::show)
        .put(Api::MARKET_SETTINGS, "/settings/clearing", settings::set)
        .finish(market, ErrorForm::ProblemDocument))
}
