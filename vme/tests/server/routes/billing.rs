//! The routes for settlement.

use super::*;

#[rustfmt::skip]
pub const TABLE: &[(&str, &str, Whose)] = &[
];
