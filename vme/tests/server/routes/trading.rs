//! The routes for prices, the grid and clearing.

use super::*;

#[rustfmt::skip]
pub const TABLE: &[(&str, &str, Whose)] = &[
    ("GET /market/prices", "home trader grid", NobodysOwn),
    ("PUT /market/prices", NONE, NobodysOwn),
    ("GET /market/prices/source", NONE, NobodysOwn),
    ("GET /market/prices/local", "home trader grid", NobodysOwn),
    ("GET /market/grid", "trader grid", NobodysOwn),
    ("PUT /market/grid", "grid", NobodysOwn),
    ("GET /market/curtailments", "grid", NobodysOwn),
    ("GET /market/curtailments/{id}", "grid", NobodysOwn),
    ("PUT /market/curtailments/{id}", "grid", NobodysOwn),
    ("DELETE /market/curtailments/{id}", "grid", NobodysOwn),
    ("GET /market/outlook", "trader", NobodysOwn),
    ("GET /market/position", "trader", NobodysOwn),
    ("PUT /market/position", "trader", NobodysOwn),
    ("DELETE /market/position", "trader", NobodysOwn),
    ("PUT /market/position/hosted", "trader", NobodysOwn),
    ("PUT /market/position/confirmed", "trader", NobodysOwn),
    ("POST /market/moves", NONE, NobodysOwn),
    ("GET /market/gate", "trader", NobodysOwn),
    ("GET /market/bids", "trader", NobodysOwn),
    ("POST /market/bids", "trader", NobodysOwn),
    ("GET /market/bids/{id}", "trader", NobodysOwn),
    ("DELETE /market/bids/{id}", "trader", NobodysOwn),
    ("POST /market/clear", NONE, NobodysOwn),
    ("GET /market/curves", NONE, NobodysOwn),
    ("GET /market/clearings", NONE, NobodysOwn),
    ("GET /market/clearings/{id}", NONE, NobodysOwn),
    ("POST /market/clearings/{id}/replay", NONE, NobodysOwn),
    ("GET /market/settings/clearing", NONE, NobodysOwn),
    ("PUT /market/settings/clearing", NONE, NobodysOwn),
];
