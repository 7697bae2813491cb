//! The commands that work on files alone. They never look at the clock, so they work on past days too.

mod aggregate;
pub mod input;
mod output;
mod plan;
mod plot;
pub mod prices;
mod split_file;
mod summary;

use crate::exit::{Failure, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give each offer its cheapest schedule within the grid's limits
    Plan(plan::Plan),
    /// Merge many offers into a few macro offers, which `plan` reads
    Aggregate(aggregate::Aggregate),
    /// Split the schedules of macro offers into one for each original offer
    Disaggregate(aggregate::Disaggregate),
    /// Print a price file as `start,price`, with a row for each quarter-hour
    Prices(prices::Show),
}

impl Command {
    pub fn run(self) -> Result<Outcome, Failure> {
        match self {
            Self::Plan(command) => command.run(),
            Self::Aggregate(command) => command.run(),
            Self::Disaggregate(command) => command.run(),
            Self::Prices(command) => command.run(),
        }
    }
}
