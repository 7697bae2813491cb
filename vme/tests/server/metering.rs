//! Readings, forecasts and alerts.
