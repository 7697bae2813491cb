//! The planner through its public functions. Random cases are seeded, and a failure names its seed.

mod aggregation;
mod awkward;
mod cases;
mod properties;
mod random;
mod reference;
mod support;
