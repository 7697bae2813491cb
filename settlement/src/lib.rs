//! Turns schedules, readings and prices into ledger entries and statements. No network, database or async.
//!
//! The [`Nomination`]s of one offer make a [`Job`]. An [`Owner`]'s jobs, trades and readings make a [`Line`] for each
//! device and slot, and the lines make a [`Bill`] for each day. The ledger holds the differences between such bills.

mod bill;
mod history;
mod job;
mod ledger;
mod lines;
mod nomination;
mod outcome;
mod rules;
mod statement;
mod table;
mod units;
mod upcoming;

pub use bill::bills;
pub use history::{History, PAUSE};
pub use job::{Job, Planned};
pub use ledger::{Bill, Item, Posting, aggregator_account};
pub use lines::{Line, Mark, Meter, Owner, Rate, Rates, Subject, Trade};
pub use nomination::{Flexibility, Nomination, Receipt, Refusal, Series};
pub use rules::{Calendar, Contract, Day, Rules};
pub use statement::{Figures, Settled, ShownLine, Statement, Statements};
pub use table::{lines_as_csv, statements_as_csv};
pub use units::{Kwh, Money};
pub use upcoming::Upcoming;
