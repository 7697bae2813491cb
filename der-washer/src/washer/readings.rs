//! Readings, and those that the agent does not have yet.

use std::collections::VecDeque;

use chrono::SubsecRound;
use serde::{Deserialize, Serialize};

use crate::clock::Time;

/// Enough for 500 hours of washing with no agent.
const MOST_UNSENT: usize = 2000;
/// In one request, which then takes under two seconds on a link of 3 kB/s.
const BATCH: usize = 40;
const SLOT_SECONDS: i64 = 900;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub start: Time,
    pub end: Time,
    /// In kWh.
    pub energy: f64,
    pub estimated: bool,
}

impl Reading {
    pub fn empty(at: Time) -> Self {
        Self { start: at, end: at, energy: 0.0, estimated: false }
    }

    pub fn extend(&mut self, next: Self) {
        (self.end, self.energy) = (next.end, self.energy + next.energy);
        self.estimated |= next.estimated;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Unsent {
    readings: VecDeque<Reading>,
    /// Whether the last reading has never been sent. Only then may it grow, or its parts would count twice.
    #[serde(skip)]
    last_may_grow: bool,
}

impl Unsent {
    /// Readings that wait are joined by the quarter-hour, which keeps the journal small.
    pub fn push(&mut self, reading: Reading) {
        let reading = Reading { start: reading.start.trunc_subsecs(0), end: reading.end.trunc_subsecs(0), ..reading };
        if reading.start == reading.end {
            return;
        }
        let kind = |reading: &Reading| (reading.start.timestamp().div_euclid(SLOT_SECONDS), reading.estimated);
        match self.readings.back_mut() {
            Some(last) if self.last_may_grow && last.end == reading.start && kind(last) == kind(&reading) => {
                last.extend(reading);
            }
            _ => self.readings.push_back(reading),
        }
        self.last_may_grow = true;
        if self.readings.len() > MOST_UNSENT {
            let reading = self.readings.pop_front();
            tracing::warn!(?reading, "too many readings wait, so the oldest is dropped");
        }
    }

    /// The oldest readings, to be sent. They stay until they are removed.
    pub fn batch(&mut self) -> Vec<Reading> {
        self.last_may_grow &= self.readings.len() > BATCH;
        self.readings.iter().take(BATCH).copied().collect()
    }

    pub fn remove(&mut self, batch: &[Reading]) {
        self.readings.retain(|reading| !batch.contains(reading));
    }

    pub fn is_empty(&self) -> bool {
        self.readings.is_empty()
    }
}
