//! Between a trader and the market.

use flexoffer::{Grid, Load, Offer, Prices, Schedule};
use serde::{Deserialize, Serialize};

/// The market's `GET /outlook`: what a trader plans against.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outlook {
    pub prices: Prices,
    /// Its base load includes what other traders have been sold.
    pub grid: Grid,
}

/// From a trader to the market's `PUT /position`. It replaces the trader's last one.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Position {
    pub macro_offers: Vec<Offer>,
    /// Schedules that can no longer change.
    #[serde(default)]
    pub firm: Load,
}

/// The payload of [`crate::events::OFFERS_MOVED`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Move {
    /// The name of the aggregator that is gone.
    pub from: String,
    pub offers: u64,
}

/// The market's answer to a [`Position`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Clearing {
    /// One for each macro offer, in order.
    pub schedules: Vec<Schedule>,
    pub report: vme_planner::Report,
}
