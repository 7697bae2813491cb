//! The routes for readings and alerts.

use super::*;

#[rustfmt::skip]
pub const TABLE: &[(&str, &str, Whose)] = &[
    ("POST /market/readings", "home trader", NobodysOwn),
    ("GET /market/readings", "home trader", NobodysOwn),
    ("GET /market/readings/latest", "home trader", NobodysOwn),
    ("GET /market/load", "grid", NobodysOwn),
    ("GET /market/load/locations", "grid", NobodysOwn),
    ("PUT /market/position/upcoming", "trader", NobodysOwn),
    ("GET /market/load/metered", "grid", NobodysOwn),
    ("GET /market/load/forecast", "grid", NobodysOwn),
    ("GET /market/alerts", "home trader grid", NobodysOwn),
    ("GET /market/settings/metering", NONE, NobodysOwn),
    ("PUT /market/settings/metering", NONE, NobodysOwn),
];
