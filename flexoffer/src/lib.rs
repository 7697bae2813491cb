//! Flex-offers, schedules, prices, the grid, and their file formats.

mod units;

pub use units::{Energy, Power, Price, Slot, Time};
