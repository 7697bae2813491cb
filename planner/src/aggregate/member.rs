//! An offer with its base schedule, and the way in which it can move together with others.

use std::ops::Range;

use flexoffer::{Efficiency, Energy, Slot, Time};

use super::scenarios::Gains;
use crate::task::{Choice, Task};

pub(super) struct Member<'a> {
    pub task: &'a Task<'a>,
    pub base: &'a Choice,
    pub kind: Kind,
    /// How much of a group's change it takes, relative to the other members.
    pub weight: f64,
    /// The sum of its base schedule.
    pub energy: f64,
    /// What it could gain on its own.
    pub gains: Gains,
}

/// Only offers of the same kind can move together.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Kind {
    /// It needs an amount of energy by its end, and any of its quarter-hours may draw less.
    Charges,
    /// Its slices change in some other way, and its start does not.
    Modulates(Beat),
    /// Its start changes, and its slices do not.
    Shifts,
    /// It moves only as a macro offer of its own, because of general rows, price terms or uneven slices.
    Loner,
    Fixed,
}

impl Kind {
    /// `None` if it takes no share of changes to slices.
    pub fn beat(self) -> Option<Beat> {
        match self {
            Self::Charges => Some(Beat::SLOTS),
            Self::Modulates(beat) => Some(beat),
            Self::Shifts | Self::Loner | Self::Fixed => None,
        }
    }
}

/// What offers must have in common to share a change slice by slice.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Beat {
    /// The length of every slice.
    pub seconds: i64,
    /// When slices begin, in seconds past a multiple of their length.
    pub phase: i64,
    /// Both are 1 unless the offer can both charge and discharge.
    pub charge: f64,
    pub discharge: f64,
}

impl Beat {
    pub const SLOTS: Self = Self { seconds: Slot::SECONDS, phase: 0, charge: 1.0, discharge: 1.0 };

    pub fn efficiency(self) -> Efficiency {
        Efficiency { charge: self.charge, discharge: self.discharge }
    }
}

impl<'a> Member<'a> {
    pub fn new(task: &'a Task<'a>, base: &'a Choice, gains: Gains) -> Self {
        let kind = kind(task, base);
        let (mut below, mut above) = (0.0, 0.0);
        for (slice, &energy) in task.offer.slices.iter().zip(&base.energy) {
            below += (energy - slice.energy.lower.0).max(0.0);
            above += (slice.energy.upper.0 - energy).max(0.0);
        }
        let weight = if kind.beat().is_some_and(|beat| beat.efficiency() != Efficiency::LOSSLESS) {
            // Batteries must all change direction at once, which they do if they run at equal shares of their power.
            below + above
        } else {
            // The energy that it can move to other slices.
            f64::min(below, above).max(0.01 * (below + above))
        };
        Self { task, base, kind, weight: weight.max(1e-12), energy: base.energy.iter().sum(), gains }
    }

    pub fn start(&self) -> Time {
        self.task.start(self.base)
    }

    /// The slots that its base schedule covers.
    pub fn slots(&self) -> Range<usize> {
        let first = self.task.first + self.base.delay;
        first..first + self.task.length()
    }

    /// By how many slots it can start earlier, and later.
    pub fn slack(&self) -> (usize, usize) {
        (self.base.delay, self.task.starts - 1 - self.base.delay)
    }
}

fn kind(task: &Task, base: &Choice) -> Kind {
    let (offer, start) = (task.offer, task.start(base));
    let intervals = offer.slices[0].intervals;
    if task.rigid {
        return if task.starts > 1 { Kind::Shifts } else { Kind::Fixed };
    }
    let is_even = offer.slices.iter().all(|slice| slice.intervals == intervals) && start.timestamp_subsec_nanos() == 0;
    let seconds = i64::from(intervals) * i64::from(offer.interval_seconds);
    let is_interval = Slot::SECONDS % seconds == 0 || seconds % Slot::SECONDS == 0;
    // With more starts than slices, the start is the greater part of an offer's freedom.
    if task.starts > task.length() {
        Kind::Shifts
    } else if !is_even || !is_interval || !offer.rows.is_empty() || task.has_price_terms {
        Kind::Loner
    } else if task.overlaps.is_empty() && is_charger(task, base) {
        Kind::Charges
    } else {
        let Efficiency { charge, discharge } = if task.is_two_way() { offer.efficiency } else { Efficiency::LOSSLESS };
        Kind::Modulates(Beat { seconds, phase: start.timestamp().rem_euclid(seconds), charge, discharge })
    }
}

/// Whether the base schedule's energy could be drawn in any order.
fn is_charger(task: &Task, base: &Choice) -> bool {
    let (slices, stored) = (&task.offer.slices, task.offer.efficiency.stored(Energy(base.energy.iter().sum())));
    let mut before_the_last = slices[..slices.len() - 1].iter().map(|slice| slice.total);
    slices.iter().all(|slice| slice.energy.lower.0 == 0.0)
        && before_the_last.all(|total| total.lower.0 <= 0.0 && total.upper.0 >= stored.0 - 1e-9)
}

pub(super) fn hull(ranges: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

/// Rounds as schedule files do, which keeps the JSON of macro offers short.
pub(super) fn tidy(kwh: f64) -> Energy {
    Energy((kwh * 1e9).round() / 1e9 + 0.0)
}
