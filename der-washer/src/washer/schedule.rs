//! What the agent asks for.

use anyhow::{Result, ensure};
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::clock::Time;

const LONGEST_RUN: TimeDelta = TimeDelta::hours(48);

#[derive(Deserialize)]
struct Schedule {
    runs: Vec<Run>,
}

/// Reads the body of `PUT /schedule`.
pub fn parse(json: &[u8]) -> Result<Vec<Run>> {
    Ok(serde_json::from_slice::<Schedule>(json)?.runs)
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub offer: String,
    pub periods: Periods,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Period {
    start: Time,
    end: Time,
    power_kw: f64,
}

/// At least one, in order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Period>")]
pub struct Periods(Vec<Period>);

impl TryFrom<Vec<Period>> for Periods {
    type Error = anyhow::Error;

    fn try_from(periods: Vec<Period>) -> Result<Self> {
        ensure!(!periods.is_empty(), "a run needs periods");
        ensure!(periods.iter().all(|period| period.start < period.end), "a period must end after its start");
        ensure!(periods.windows(2).all(|two| two[0].end <= two[1].start), "periods must follow one another");
        let periods = Self(periods);
        ensure!(periods.end() - periods.start() <= LONGEST_RUN, "a run may last {} hours", LONGEST_RUN.num_hours());
        Ok(periods)
    }
}

impl Periods {
    pub fn start(&self) -> Time {
        self.0[0].start
    }

    pub fn end(&self) -> Time {
        self.0[self.0.len() - 1].end
    }

    pub fn delay(&mut self, by: TimeDelta) {
        for period in &mut self.0 {
            (period.start, period.end) = (period.start + by, period.end + by);
        }
    }

    /// Whether energy is drawn at this time, and until when at least that stays so.
    pub fn draws_at(&self, time: Time) -> (bool, Time) {
        match self.0.get(self.0.partition_point(|period| period.end <= time)) {
            Some(period) if period.start <= time => (period.power_kw > 0.0, period.end),
            Some(next) => (false, next.start),
            None => (false, time),
        }
    }
}

/// A run that has begun, and when it really did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Begun {
    pub offer: String,
    pub start: Time,
}
