//! The routes for readings and alerts.

use super::*;

#[rustfmt::skip]
pub const TABLE: &[(&str, &str, Whose)] = &[
];
