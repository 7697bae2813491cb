//! How the drum turns.

use std::time::Duration;

use super::{
    Direction::{self, Left, Right},
    Motor,
};

/// Each phase, with the second at which it ends.
const PHASES: [(Option<Direction>, u64); 6] =
    [(Some(Right), 5), (None, 6), (Some(Left), 11), (None, 12), (Some(Right), 15), (Some(Left), 18)];
pub const SECONDS: u64 = PHASES[PHASES.len() - 1].1;

/// Drives the motor as it must be `elapsed` after the first cycle began, and says when to do so again.
pub fn follow(motor: &Motor, elapsed: Duration) -> Duration {
    let within = Duration::new(elapsed.as_secs() % SECONDS, elapsed.subsec_nanos());
    let (direction, end) = PHASES[PHASES.partition_point(|&(_, end)| end <= within.as_secs())];
    let left = Duration::from_secs(end) - within;
    motor.drive(direction).map_or(left, |wait| wait.min(left))
}
