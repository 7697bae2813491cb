//! The limits on input. They keep one offer or file from taking unbounded time or memory.

use std::ops::Range;

/// The length of an id or of a location's name.
pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_SLICES: usize = 10_000;
/// Dependency rows that are no plain bound.
pub const MAX_ROWS_PER_SLICE: usize = 32;
/// The length of an offer's window, and that of its profile.
pub const MAX_DAYS: i64 = 100;
/// An offer's starts times its slices or slots: the work of trying every start.
pub const MAX_PLACEMENTS: i64 = 2_000_000;
/// An offer's starts times its slices and general rows, if it has such rows. Each takes far more work than a bound.
pub const MAX_ROW_PLACEMENTS: i64 = 10_000;
/// The energy of one slice. Up to here, floating point resolves the tolerances.
pub const MAX_KWH: f64 = 1e9;
/// A base load or a grid limit.
pub const MAX_KW: f64 = 1e12;
/// A price or a fee, per MWh.
pub const MAX_PRICE: f64 = 1e12;
/// The slots that one price file may cover: more than 28 years.
pub const MAX_PRICE_SLOTS: usize = 1_000_000;
/// The areas that one price file may name.
pub const MAX_PRICE_AREAS: usize = 1000;
/// The columns of a table.
pub const MAX_COLUMNS: usize = 1000;
/// Every time lies in these years.
pub const YEARS: Range<i32> = 1970..2200;
