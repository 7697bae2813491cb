//! What the agent, the aggregator and the market say to each other.

mod agents;
mod trading;

pub use self::{agents::*, trading::*};
