//! Settling what has been delivered.

use vme_service::{Result, Routes};

use crate::Market;

/// Gives the routes, and their state.
pub async fn start(market: &Market) -> Result<(Routes<Market>, Market)> {
    Ok((Routes::part(&market.context), market.clone()))
}
