//! Keeping a job that each reading asks for from running all the time.

use chrono::TimeDelta;
use flexoffer::Time;
use parking_lot::Mutex;

/// The time before which a job is not to be asked for again.
#[derive(Default)]
pub struct Pace(Mutex<Time>);

impl Pace {
    pub fn rest(&self, now: Time, minutes: i64) {
        *self.0.lock() = now + TimeDelta::minutes(minutes);
    }

    pub fn next(&self, earliest: Time) -> Time {
        earliest.max(*self.0.lock())
    }
}
