//! Turns devices' needs into flex-offers and runs their schedules.
