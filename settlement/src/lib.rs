//! Turns schedules, readings and prices into ledger entries and statements.
