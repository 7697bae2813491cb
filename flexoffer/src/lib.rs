//! Flex-offers, schedules, prices, the grid, and their file formats.

mod answer;
mod error;
mod grid;
mod lenient;
pub mod limits;
mod offer;
mod prices;
mod text;
mod units;

pub use answer::{Answer, State, WireSchedule, WireSlice};
pub use error::{Fault, ReadError, Rejection};
pub use grid::{Conditions, Grid, Load, Location};
pub use offer::{Bounds, DependencyRow, Efficiency, Notation, Offer, PriceTerm, Schedule, Sign, Slice, Unit};
pub use prices::Prices;
pub use units::{Energy, Power, Price, Slot, Time};
