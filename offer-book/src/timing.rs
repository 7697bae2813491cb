//! How long an offer can wait for its schedule. Agent and aggregator must agree on it.

use chrono::{SecondsFormat, TimeDelta};
use flexoffer::{Energy, Offer, Slot, Time};

/// The time that a schedule is given to be made and to reach its device.
pub const NOTICE: TimeDelta = TimeDelta::seconds(60);

/// The deadline of an offer that is the rest of a run. It has one start, and leaves no choice from there up to a later
/// deadline. So it can be planned although it has begun.
pub fn open_until(offer: &Offer) -> Option<Time> {
    let start = offer.last_start();
    let deadline = offer.assignment_deadline.filter(|deadline| *deadline > start && offer.first_start() == start)?;
    let mut begins = start;
    for slice in &offer.slices {
        if slice.energy.lower < slice.energy.upper {
            break;
        }
        begins += TimeDelta::seconds(offer.interval_seconds.into()) * slice.intervals as i32;
    }
    (deadline <= begins && !offer.is_rigid()).then_some(deadline)
}

/// The offer's own deadline, or else the first start for which there is still notice.
pub fn deadline(offer: &Offer, now: Time) -> Time {
    let first_with_notice = offer.first_start().max(Slot::at_or_after(now + NOTICE).start());
    offer.assignment_deadline.unwrap_or(first_with_notice).min(offer.last_start())
}

/// From when the offer can no longer be given a schedule, and the reason to give then.
pub fn lapse(offer: &Offer) -> (Time, String) {
    // A charging session starts with the slot in which the car arrives. Any other offer would miss its first minutes.
    let may_idle = offer.slices.first().is_some_and(|first| first.energy.clamp(Energy(0.0)) == Energy(0.0));
    let grace = if may_idle { Slot::LENGTH } else { NOTICE };
    let window_closes = offer.last_start() + grace;
    let stamp = |time: Time| time.to_rfc3339_opts(SecondsFormat::Secs, true);
    match open_until(offer).or(offer.assignment_deadline.filter(|deadline| *deadline < window_closes)) {
        Some(deadline) => (deadline, format!("assignmentBeforeTime {} has passed", stamp(deadline))),
        None => (window_closes, format!("startBeforeTime: the last start, {}, has passed", stamp(offer.last_start()))),
    }
}
