//! A clock that has gone back, as a Pi's does at boot.

use chrono::TimeDelta;
use flexoffer::{Slot, Time};
use serde::{Deserialize, Serialize};
use vme_offer_book::NOTICE;

use super::Care;

/// A clock that is this far behind is not waited for.
const FAR: TimeDelta = TimeDelta::days(1);
/// If it has not been put right by then, it was the earlier time that was wrong.
const DOUBT: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Clock {
    /// The latest time at which the device was looked at, and at which it was seen to run.
    seen: Time,
    ran_until: Option<Time>,
    doubted_since: Option<Time>,
}

impl Care {
    /// Whether the clock shows a time that the device has been through.
    pub(super) fn is_clock_behind(&self) -> bool {
        let Clock { seen, ran_until, .. } = self.memory.clock;
        self.now + FAR < seen || ran_until.is_some_and(|ran_until| self.now + NOTICE < ran_until)
    }

    pub(super) fn check_clock(&mut self) {
        let (now, clock) = (self.now, &mut self.memory.clock);
        if now + FAR >= clock.seen {
            (clock.seen, clock.doubted_since) = (clock.seen.max(now), None);
            return;
        }
        let trusted_from = *clock.doubted_since.insert(clock.doubted_since.unwrap_or(now).min(now)) + DOUBT;
        if now < trusted_from {
            return self.look_again_by(trusted_from);
        }
        self.forget_rules();
        self.withdraw(|entry| entry.power.is_some());
        self.memory.ruled.clear();
        (self.memory.clock, self.memory.gauge) = (Clock { seen: now, ..Clock::default() }, None);
    }

    /// A device that runs is looked at each slot, or when the clock has caught up.
    pub(super) fn keep_time(&mut self, is_running: bool) {
        match (is_running, self.memory.clock.ran_until.filter(|_| self.is_clock_behind())) {
            (false, _) => self.memory.clock.ran_until = None,
            (true, Some(caught_up)) => self.look_again_by(caught_up),
            (true, None) => {
                self.memory.clock.ran_until = Some(self.now);
                self.look_again_by((Slot::containing(self.now) + 1).start());
            }
        }
    }
}
