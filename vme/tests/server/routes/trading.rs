//! The routes for prices, the grid and clearing.

use super::*;

#[rustfmt::skip]
pub const TABLE: &[(&str, &str, Whose)] = &[
    ("GET /market/prices", "home trader grid", NobodysOwn),
    ("PUT /market/prices", NONE, NobodysOwn),
    ("GET /market/grid", "trader grid", NobodysOwn),
    ("PUT /market/grid", "grid", NobodysOwn),
    ("GET /market/outlook", "trader", NobodysOwn),
    ("PUT /market/position", "trader", NobodysOwn),
    ("DELETE /market/position", "trader", NobodysOwn),
    ("PUT /market/position/hosted", "trader", NobodysOwn),
    ("POST /market/moves", NONE, NobodysOwn),
];
