//! How warm or full a device is, reckoned from what it was told to draw and corrected by what was measured.

use std::ops::Range;

use chrono::TimeDelta;
use flexoffer::{Power, Slot, Time};
use serde::{Deserialize, Serialize};

/// A reading that comes later than this no longer corrects the level.
const MEMORY: TimeDelta = TimeDelta::hours(2);
const MOST_SPANS: usize = 64;

/// The level after drawing a steady power for some time.
pub trait Physics: Fn(f64, Power, TimeDelta) -> f64 {}
impl<T: Fn(f64, Power, TimeDelta) -> f64> Physics for T {}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Gauge {
    /// Before the first span.
    level: f64,
    /// In order, and without overlaps. Where there is none, the device looks after itself and its level stays.
    spans: Vec<Span>,
    /// The level was measured then, so nothing that is learnt of earlier times may move it.
    measured_at: Time,
    /// What was drawn before this is part of `level`.
    forgotten_until: Time,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Span {
    start: Time,
    end: Time,
    power: Power,
    metered: bool,
}

impl Span {
    /// Takes in the next span, if both are metered parts of one slot.
    fn absorb(&mut self, next: &Self) -> bool {
        let fits = self.metered
            && next.metered
            && self.end == next.start
            && next.end <= (Slot::containing(self.start) + 1).start();
        if fits {
            let energy = self.power.during(self.end - self.start) + next.power.during(next.end - next.start);
            (self.end, self.power) = (next.end, energy.over(next.end - self.start));
        }
        fits
    }
}

impl Gauge {
    pub fn new(level: f64) -> Self {
        Self { level, ..Self::default() }
    }

    pub fn level_at(&self, time: Time, physics: &impl Physics) -> f64 {
        let begun = self.spans.iter().take_while(|span| span.start < time);
        begun.fold(self.level, |level, span| physics(level, span.power, span.end.min(time) - span.start))
    }

    /// From `now` the device is told to draw this, until then. With `None` it is told nothing.
    pub fn tell(&mut self, now: Time, told: Option<(Power, Time)>) {
        self.clear(now..Time::MAX_UTC);
        if let Some((power, end)) = told {
            match self.spans.last_mut() {
                Some(last) if !last.metered && (last.end, last.power) == (now, power) => last.end = end,
                _ => self.spans.push(Span { start: now, end, power, metered: false }),
            }
        }
    }

    /// A meter says what it really drew. That counts only where the device was ours to command.
    pub fn meter(&mut self, time: Range<Time>, power: Power) {
        // Its average says nothing of the part that is still known.
        if time.start < self.forgotten_until {
            return;
        }
        let time = time.start.max(self.measured_at)..time.end;
        let overlap =
            |span: &Span| Span { start: span.start.max(time.start), end: span.end.min(time.end), power, metered: true };
        let metered: Vec<_> = self.spans.iter().map(overlap).filter(|span| span.start < span.end).collect();
        if !metered.is_empty() {
            self.clear(time);
            self.spans.extend(metered);
            self.spans.sort_by_key(|span| span.start);
        }
    }

    /// Takes a measured level. The slot so far is kept, since an offer for the rest begins with it.
    pub fn measure(&mut self, level: f64, now: Time, physics: &impl Physics) {
        self.fold_before(Slot::containing(now).start(), physics);
        // All our physics is linear in the level.
        let reckoned = self.level_at(now, physics);
        let slope = Self { level: self.level + 1.0, ..self.clone() }.level_at(now, physics) - reckoned;
        self.level += (level - reckoned) / slope.max(0.1);
        self.measured_at = now;
    }

    pub fn forget_the_old(&mut self, now: Time, physics: &impl Physics) {
        if self.spans.len() > MOST_SPANS {
            self.spans.dedup_by(|next, first| first.absorb(next));
        }
        let crowded = self.spans.len().checked_sub(MOST_SPANS).map(|first| self.spans[first].start);
        self.forgotten_until = crowded.unwrap_or_default().max(now - MEMORY);
        self.fold_before(self.forgotten_until, physics);
        // A clock that was ahead must not keep readings out for ever.
        self.measured_at = self.measured_at.min(now);
    }

    fn fold_before(&mut self, time: Time, physics: &impl Physics) {
        self.level = self.level_at(time, physics);
        self.clear(Time::MIN_UTC..time);
    }

    fn clear(&mut self, time: Range<Time>) {
        let rest = |span: &Span| {
            [Span { end: span.end.min(time.start), ..*span }, Span { start: span.start.max(time.end), ..*span }]
        };
        self.spans = self.spans.iter().flat_map(rest).filter(|span| span.start < span.end).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::days(1) + TimeDelta::minutes(minutes)
    }

    fn charging(level: f64, power: Power, time: TimeDelta) -> f64 {
        level + power.during(time).0
    }

    #[test]
    fn a_meter_corrects_what_was_told_and_a_measured_level_corrects_both() {
        let mut gauge = Gauge::new(1.0);
        gauge.tell(at(0), Some((Power(12.0), at(120))));
        assert_eq!(gauge.level_at(at(60), &charging), 13.0);
        for _repeat in 0..2 {
            gauge.meter(at(-30)..at(30), Power(6.0));
            assert_eq!(gauge.level_at(at(60), &charging), 10.0);
        }
        gauge.measure(5.0, at(65), &charging);
        gauge.meter(at(30)..at(75), Power(0.0));
        assert_eq!([60, 65, 75, 90].map(|minutes| gauge.level_at(at(minutes), &charging)), [4.0, 5.0, 5.0, 8.0]);
        gauge.tell(at(90), None);
        gauge.forget_the_old(at(600), &charging);
        assert_eq!((gauge.level_at(at(600), &charging), gauge.spans.len()), (8.0, 0));
    }
}
