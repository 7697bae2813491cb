//! The time of day, which may jump, and the time since the start, which does not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

pub type Time = DateTime<Utc>;

#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Time,
    pub uptime: Duration,
}

#[derive(Clone)]
pub enum Clock {
    Real(Instant),
    Simulated(SimulatedClock),
}

impl Clock {
    pub fn now(&self) -> Moment {
        match self {
            Self::Real(start) => Moment { time: Utc::now(), uptime: start.elapsed() },
            Self::Simulated(clock) => clock.now(),
        }
    }
}

#[derive(Clone)]
pub struct SimulatedClock(Arc<Mutex<Moment>>);

impl SimulatedClock {
    pub fn new(time: Time) -> Self {
        Self(Arc::new(Mutex::new(Moment { time, uptime: Duration::ZERO })))
    }

    pub fn now(&self) -> Moment {
        *self.0.lock()
    }

    pub fn pass(&self, duration: Duration) {
        let mut now = self.0.lock();
        *now = Moment { time: now.time + duration, uptime: now.uptime + duration };
    }

    /// Sets the time of day, with no time passing.
    pub fn jump(&self, time: Time) {
        self.0.lock().time = time;
    }
}

/// Zero if `to` is not later.
pub fn between(from: Time, to: Time) -> Duration {
    (to - from).to_std().unwrap_or_default()
}
