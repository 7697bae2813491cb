//! One wash or one charging session, however often it was offered.

use std::{collections::BTreeMap, ops::Range};

use flexoffer::{Energy, Slot, Time};
use serde::{Deserialize, Serialize};

use crate::{Flexibility, history::Term};

/// Less than this is the noise of floating point.
const NOTHING_KWH: f64 = 1e-9;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub offer: String,
    pub device: String,
    pub location: String,
    /// The last one to hold it.
    pub aggregator: String,
    /// The device's readings in these slots belong to it. Empty if it was withdrawn before it began.
    pub slots: Range<Slot>,
    /// In order, and only the slots that have energy.
    pub planned: Vec<Planned>,
    pub flexibility: Flexibility,
    /// The share of its scheduled energy that the device chose against the plan.
    pub overridden: f64,
}

/// It is stored as three numbers, since there are very many.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "(i64, Energy, Energy)", into = "(i64, Energy, Energy)")]
pub struct Planned {
    pub slot: Slot,
    pub scheduled: Energy,
    pub unmanaged: Energy,
}

impl From<(i64, Energy, Energy)> for Planned {
    fn from((slot, scheduled, unmanaged): (i64, Energy, Energy)) -> Self {
        Self { slot: Slot(slot), scheduled, unmanaged }
    }
}

impl From<Planned> for (i64, Energy, Energy) {
    fn from(planned: Planned) -> Self {
        (planned.slot.0, planned.scheduled, planned.unmanaged)
    }
}

impl Job {
    pub(crate) fn new(terms: &[Term]) -> Self {
        let (first, last) = (terms[0].nomination(), &terms[terms.len() - 1]);
        let window_end = last.nomination().window.end;
        let end = last.until.map_or(window_end, |until| Slot::at_or_after(until).min(window_end));
        let slots = first.start()..end.max(first.start());
        let mut planned = compose(terms, slots.end);
        if !first.sheddable {
            fit_yardstick(&mut planned, terms);
        }
        planned.retain(|slot| slot.scheduled.0.abs() > NOTHING_KWH || slot.unmanaged.0.abs() > NOTHING_KWH);
        let share = share_on_offer(terms, &planned);
        Self {
            offer: first.offer.clone(),
            device: first.device.clone(),
            location: first.location.clone(),
            aggregator: last.aggregator().into(),
            slots,
            planned,
            overridden: share_overridden(terms),
            flexibility: Flexibility { time: first.flexibility.time * share, energy: first.flexibility.energy * share },
        }
    }
}

/// The schedule is that of the version that held at the time. The yardstick is the first version's, as far as that
/// reaches: a later one starts from where the planner has left the device, which unmanaged it would not be.
fn compose(terms: &[Term], end: Slot) -> Vec<Planned> {
    let first = terms[0].nomination();
    let mut slots: BTreeMap<Slot, [Energy; 2]> = BTreeMap::new();
    let mut add = |side: usize, (slot, energy): (Slot, Energy)| {
        if slot < end && energy.0 != 0.0 {
            slots.entry(slot).or_default()[side] += energy;
        }
    };
    if !first.sheddable {
        first.unmanaged.before(None).for_each(|part| add(1, part));
    }
    for term in terms {
        term.nomination().scheduled.before(term.until).for_each(|part| add(0, part));
        let unmanaged = term.nomination().unmanaged.before(term.until);
        unmanaged.filter(|(slot, _)| first.sheddable || *slot >= first.window.end).for_each(|part| add(1, part));
    }
    slots.into_iter().map(|(slot, [scheduled, unmanaged])| Planned { slot, scheduled, unmanaged }).collect()
}

/// Where the job came to need less energy than at first, or more, moves the yardstick towards the schedule by that
/// much, last slots first. A car that leaves early is then compared with the start of its unmanaged charge, and
/// energy that was added later shows neither a saving nor a loss.
fn fit_yardstick(planned: &mut [Planned], terms: &[Term]) {
    let (losses, last) = (terms[0].nomination().losses(), &terms[terms.len() - 1]);
    let stored = |energy: Energy| losses.stored(energy).0;
    let total = |energy: &[Energy]| energy.iter().copied().map(stored).sum::<f64>();
    let mut gap: f64 = planned.iter().map(|slot| stored(slot.scheduled) - stored(slot.unmanaged)).sum();
    // What the planner chose to draw beyond the last version's need, or to shed, is its doing.
    if last.cut_short().is_none() {
        gap -= total(&last.nomination().scheduled.energy) - total(&last.nomination().unmanaged.energy);
    }
    for slot in planned.iter_mut().rev() {
        if gap.abs() <= NOTHING_KWH {
            break;
        }
        let step = (stored(slot.scheduled) - stored(slot.unmanaged)).clamp(gap.min(0.0), gap.max(0.0));
        slot.unmanaged = losses.drawn(Energy(stored(slot.unmanaged) + step));
        gap -= step;
    }
}

fn share_overridden(terms: &[Term]) -> f64 {
    let size = |term: &Term| term.nomination().scheduled.before(term.until).map(|(_, kwh)| kwh.0.abs()).sum::<f64>();
    let overridden = terms.iter().filter(|term| term.nomination().overridden).map(size).fold(0.0, |sum, kwh| sum + kwh);
    overridden / terms.iter().map(size).sum::<f64>().max(NOTHING_KWH)
}

/// How much of the first version's flexibility stayed on offer: by its energy, and by the length of its window.
fn share_on_offer(terms: &[Term], planned: &[Planned]) -> f64 {
    let (first, last) = (terms[0].nomination(), &terms[terms.len() - 1]);
    let at_first: f64 = first.unmanaged.energy.iter().map(|energy| energy.0.abs()).sum();
    let in_the_end: f64 = planned.iter().map(|slot| slot.unmanaged.0.abs()).sum();
    let needs_energy = at_first > NOTHING_KWH;
    let closes = match last.cut_short() {
        _ if !last.nomination().is_flexible() => last.nomination().takeover(),
        Some(until) if !needs_energy => until,
        _ => last.nomination().window.end.start(),
    };
    let open_until = |time: Time| (time - first.window.start.start()).as_seconds_f64();
    let by_time = open_until(closes) / open_until(first.window.end.start());
    by_time.min(if needs_energy { in_the_end / at_first } else { 1.0 }).clamp(0.0, 1.0)
}
