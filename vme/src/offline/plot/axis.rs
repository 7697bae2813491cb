//! Where the ticks of an axis are, and what they say.

use std::ops::Range;

use chrono::{Datelike, NaiveDateTime, Timelike};

/// A time axis. Its positions count slots.
pub struct TimeAxis {
    /// Where each step of a series starts, and where the last one ends.
    pub edges: Vec<usize>,
    pub ticks: Vec<Tick>,
}

pub struct Tick {
    pub at: usize,
    pub label: String,
    /// The larger unit, such as the date under a time of day. It is empty until it changes.
    pub below: String,
}

#[derive(Clone, Copy)]
enum Every {
    Minutes(u32),
    Day,
    Monday,
    Months(u32),
    Years(i32),
}

impl Every {
    const ALL: [Self; 16] = {
        use Every::*;
        [
            Minutes(15),
            Minutes(30),
            Minutes(60),
            Minutes(120),
            Minutes(180),
            Minutes(360),
            Minutes(720),
            Day,
            Monday,
            Months(1),
            Months(3),
            Months(6),
            Years(1),
            Years(2),
            Years(5),
            Years(20),
        ]
    };

    /// It changes at each tick.
    fn count(self, clock: NaiveDateTime) -> i64 {
        let day = i64::from(clock.num_days_from_ce());
        match self {
            Self::Minutes(minutes) => day * 1440 + i64::from((clock.hour() * 60 + clock.minute()) / minutes),
            Self::Day => day,
            Self::Monday => day - i64::from(clock.weekday().num_days_from_monday()),
            Self::Months(months) => i64::from(clock.year()) * 12 + i64::from(clock.month0() / months),
            Self::Years(years) => (clock.year() / years).into(),
        }
    }

    fn layouts(self) -> [&'static str; 2] {
        match self {
            Self::Minutes(_) => ["%H:%M", "%a %-d %b"],
            Self::Day => ["%a %-d", "%b %Y"],
            Self::Monday => ["%-d %b", "%Y"],
            Self::Months(_) => ["%b", "%Y"],
            Self::Years(_) => ["%Y", ""],
        }
    }
}

/// At most so many ticks, at round times. `clocks` has the local time of the slot before the first, then of each edge.
pub fn time_ticks(clocks: &[NaiveDateTime], most: usize) -> Vec<Tick> {
    let positions = |every: Every| {
        let changes = clocks.windows(2).enumerate().filter(|(_, pair)| every.count(pair[0]) != every.count(pair[1]));
        Some((every, changes.map(|(at, _)| at).take(most + 1).collect::<Vec<_>>())).filter(|(_, at)| at.len() <= most)
    };
    let Some((every, positions)) = Every::ALL.into_iter().find_map(positions) else { return Vec::new() };
    let mut shown = String::new();
    let tick = |at: usize| {
        let [label, below] = every.layouts().map(|layout| clocks[at + 1].format(layout).to_string());
        let is_new = std::mem::replace(&mut shown, below.clone()) != below;
        Tick { at, label, below: if is_new { below } else { String::new() } }
    };
    positions.into_iter().map(tick).collect()
}

/// A value axis from one round number to another, which holds zero.
pub struct Scale {
    step: f64,
    /// In steps.
    ends: [i64; 2],
}

impl Scale {
    pub fn new(values: Range<f64>, about_steps: f64) -> Self {
        let (least, most) = (values.start.min(0.0), values.end.max(0.0));
        let most = if most - least < 1e-6 { 1.0 } else { most };
        let rough = (most - least) / about_steps;
        let unit = 10_f64.powf(rough.log10().floor());
        let step = unit * [1.0, 2.0, 5.0].into_iter().find(|times| unit * times >= 0.8 * rough).unwrap_or(10.0);
        // Rounding in a sum must not add a step.
        Self { step, ends: [(least / step + 1e-4).floor() as i64, (most / step - 1e-4).ceil() as i64] }
    }

    pub fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.ends[0]..=self.ends[1]).map(|steps| steps as f64 * self.step)
    }

    pub fn decimals(&self) -> usize {
        (-self.step.log10() - 1e-9).ceil().max(0.0) as usize
    }

    pub fn holds(&self, value: f64) -> bool {
        (-0.01..=1.01).contains(&self.share(value))
    }

    /// 0 at the bottom and 1 at the top.
    pub fn share(&self, value: f64) -> f64 {
        (value / self.step - self.ends[0] as f64) / (self.ends[1] - self.ends[0]) as f64
    }
}
