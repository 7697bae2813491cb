//! Plans, bounds, aggregates and splits flex-offers under prices and grid limits.
