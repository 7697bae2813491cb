//! The plan's slots by a local clock, and their days if there are too many slots to tell apart.

use std::ops::Range;

use chrono::{NaiveDateTime, Timelike};
use flexoffer::{Slot, Tz};

use super::axis::{Tick, TimeAxis, time_ticks};

const SLOTS_A_DAY: usize = 96;
/// Up to here, each slot has about a pixel.
const MOST_SLOTS: usize = 11 * SLOTS_A_DAY;
const MOST_TICKS: usize = 14;

pub struct Timeline {
    zone: Tz,
    ends: [NaiveDateTime; 2],
    pub axis: TimeAxis,
    pub days: Option<Days>,
}

pub struct Days {
    slots: Vec<Range<usize>>,
    /// For each slot, which of a day's it is.
    time_of_day: Vec<usize>,
    /// The axis of the average day.
    pub clock: TimeAxis,
}

impl Timeline {
    pub fn new(slots: Range<Slot>, zone: Tz) -> Self {
        let around = Slot::each(slots.start + -1..slots.end + 1);
        let clocks: Vec<_> = around.map(|slot| slot.start().with_timezone(&zone).naive_local()).collect();
        let (ticks, count) = (time_ticks(&clocks, MOST_TICKS), clocks.len() - 2);
        let days = (count > MOST_SLOTS).then(|| Days::new(&clocks[1..=count]));
        let edges = match &days {
            Some(days) => days.slots.iter().map(|day| day.start).chain([count]).collect(),
            None => (0..=count).collect(),
        };
        Self { zone, ends: [clocks[1], clocks[count + 1]], axis: TimeAxis { edges, ticks }, days }
    }

    pub fn caption(&self) -> String {
        let [start, end] = self.ends.map(|clock| clock.format("%-d %b %Y %H:%M"));
        format!("{start} to {end}, {}", self.zone)
    }
}

impl Days {
    fn new(clocks: &[NaiveDateTime]) -> Self {
        let days = clocks.chunk_by(|a, b| a.date() == b.date());
        let slots = days.scan(0, |end, day| Some(std::mem::replace(end, *end + day.len())..*end)).collect();
        let time_of_day = clocks.iter().map(|clock| (clock.hour() * 4 + clock.minute() / 15) as usize).collect();
        let tick = |hour: usize| Tick { at: hour * 4, label: format!("{hour:02}:00"), below: String::new() };
        let clock = TimeAxis { edges: (0..=SLOTS_A_DAY).collect(), ticks: (0..=24).step_by(6).map(tick).collect() };
        Self { slots, time_of_day, clock }
    }

    pub fn summarise(&self, values: &[f64], summary: fn(&[f64]) -> f64) -> Vec<f64> {
        self.slots.iter().map(|day| summary(&values[day.clone()])).collect()
    }

    /// The mean at each time of day.
    pub fn average(&self, values: &[f64]) -> Vec<f64> {
        let mut by_time = vec![Vec::new(); SLOTS_A_DAY];
        self.time_of_day.iter().zip(values).for_each(|(&at, &value)| by_time[at].push(value));
        by_time.iter().map(|values| mean(values)).collect()
    }
}

fn finite(values: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().copied().filter(|value| value.is_finite())
}

/// This and the next two leave out what is not finite, and are not finite themselves if that is all.
pub fn mean(values: &[f64]) -> f64 {
    finite(values).sum::<f64>() / finite(values).count() as f64
}

pub fn most(values: &[f64]) -> f64 {
    finite(values).fold(f64::NAN, f64::max)
}

pub fn least(values: &[f64]) -> f64 {
    finite(values).fold(f64::NAN, f64::min)
}
