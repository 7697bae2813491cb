//! Collects flex-offers, bids them as macro offers and delivers schedules.
