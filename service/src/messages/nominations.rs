//! What an aggregator tells the market of its homes, for their bills.
