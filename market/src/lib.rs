//! The market: it keeps the prices and the grid's limits, and clears traders' macro offers against them.

mod clearing;
mod conditions;
mod news;

use std::sync::Arc;

use axum::routing::{get, put};
use vme_migrations::Database;
use vme_service::{Api, Context, ErrorForm, Routes, Service};

#[derive(Clone)]
struct Market {
    context: Context,
    database: Database,
    /// Held for a whole clearing, so that no room is sold twice.
    clearing: Arc<tokio::sync::Mutex<()>>,
}

pub fn start(context: Context, database: Database) -> Service {
    let market = Market { context: context.clone(), database, clearing: Arc::default() };
    market.announce();
    Routes::new(&context)
        .add(Api::PRICES, "/prices", get(conditions::show_prices))
        .add(Api::SET_PRICES, "/prices", put(conditions::set_prices))
        .add(Api::GRID, "/grid", get(conditions::show_grid))
        .add(Api::SET_GRID, "/grid", put(conditions::set_grid))
        .add(Api::BIDDING, "/outlook", get(clearing::outlook))
        .add(Api::BIDDING, "/position", put(clearing::clear))
        .finish(market, ErrorForm::ProblemDocument)
}
