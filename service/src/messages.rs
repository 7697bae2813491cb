//! What the agent, the aggregator and the market say to each other.

use flexoffer::{Grid, Load, Offer, Prices, Schedule, WireSchedule};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// From an agent to the aggregator's `POST /hosted`: where one offer of one of its homes stands.
#[derive(Debug, Serialize, Deserialize)]
pub struct OfferNews {
    pub owner: String,
    pub id: String,
    /// None once it is withdrawn. Otherwise always there, since the aggregator may not have heard of it before.
    pub terms: Option<Box<RawValue>>,
    pub run: Option<Run>,
}

/// The device follows this schedule, whoever made it, and takes no other.
#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub schedule: Schedule,
    pub executed: bool,
}

/// From the aggregator to an agent's `PUT /schedules`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub owner: String,
    pub id: String,
    pub schedule: WireSchedule,
}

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
