//! Plans flex-offers under prices and grid limits, proves how good the plan is, and merges offers into macro offers.
//!
//! Everything here is pure: the same input gives the same result, on any number of threads. Offers must pass
//! [`Offer::validate`], as parsed ones do.

mod aggregate;
mod branch;
mod error;
mod fleet;
mod network;
mod report;
mod response;
mod search;
mod task;
mod tolls;

use flexoffer::{Energy, Grid, Offer, Prices, Schedule};

pub use self::{
    aggregate::{Aggregation, Kept, Recipe, Split, aggregate, aggregate_with_progress},
    error::Error,
    network::check_grid,
    report::{CongestionPrice, Overload, Report},
};
use self::{fleet::Fleet, network::Network, report::Unmanaged};

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// One for each offer, in their order.
    pub schedules: Vec<Schedule>,
    pub report: Report,
}

/// How far a long run has come.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    Sweep { done: usize, overload: Energy },
    Grouping { macro_offers: usize },
}

/// The cheapest schedules that keep the grid's limits or, if none are found, those with the least overload.
///
/// Slots with no known price are planned on an estimate. If every offer has a valid default schedule, the plan has no
/// more overload than those, and costs no more unless it has less.
pub fn plan(offers: &[Offer], prices: &Prices, grid: &Grid) -> Result<Plan, Error> {
    plan_with_progress(offers, prices, grid, &|_| {})
}

pub fn plan_with_progress(
    offers: &[Offer],
    prices: &Prices,
    grid: &Grid,
    progress: &dyn Fn(Progress),
) -> Result<Plan, Error> {
    let fleet = Fleet::new(offers, Network::new(offers, prices, grid)?);
    let unmanaged = Unmanaged::new(&fleet);
    let solution = search::search(&fleet, &unmanaged, progress);
    let report = Report::new(offers, prices, &fleet, &solution, &unmanaged);
    Ok(Plan { schedules: fleet.schedules(solution.draft.choices), report })
}
