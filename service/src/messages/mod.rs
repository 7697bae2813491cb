//! What the agent, the aggregator and the market say to each other.

mod agents;
mod nominations;
mod trading;

#[allow(unused_imports)]
pub use self::{agents::*, nominations::*, trading::*};
