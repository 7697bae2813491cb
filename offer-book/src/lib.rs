//! Owners' flex-offers with their states and schedules. An agent and an aggregator each keep such a book.

mod entry;
mod intake;
pub mod pages;
mod store;
mod terms;
mod timing;

pub use entry::{Entry, Side};
pub use intake::{Receipt, Reply, Submission, read_submissions, submit};
pub use store::{find, find_many, mark_sent, save, select, withdraw};
pub use terms::Terms;
pub use timing::{NOTICE, lapse};
