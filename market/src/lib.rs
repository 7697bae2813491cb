//! Clears macro offers against prices and grid limits.
