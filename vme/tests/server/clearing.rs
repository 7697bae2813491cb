//! Bids, local prices and joint clearing.
