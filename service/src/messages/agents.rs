//! From an agent, and to one.

use flexoffer::{Energy, Schedule, Time, WireSchedule};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// From an agent to the aggregator's `POST /hosted`: where one offer of one of its homes stands.
#[derive(Debug, Serialize, Deserialize)]
pub struct OfferNews {
    pub owner: String,
    pub id: String,
    /// The device that runs it, under whose name its readings come.
    #[serde(default)]
    pub device: Option<String>,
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

/// From the aggregator to an agent's `POST /reopen`: it would like to plan the rest of this running offer again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reopening {
    pub owner: String,
    pub id: String,
}

/// From an agent to the market's `POST /readings`: what a device drew in a stretch of time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub owner: String,
    pub device: String,
    pub start: Time,
    pub end: Time,
    pub energy: Energy,
    /// No meter measured it.
    pub estimated: bool,
}
