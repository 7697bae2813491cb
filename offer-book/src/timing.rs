//! How long an offer can wait for its schedule. Agent and aggregator must agree on it.

use chrono::{SecondsFormat, TimeDelta};
use flexoffer::{Offer, Slot, Time};

/// The time that a schedule is given to be made and to reach its device.
pub const NOTICE: TimeDelta = TimeDelta::seconds(60);

/// The offer's own deadline, or else the first start for which there is still notice.
pub(crate) fn deadline(offer: &Offer, now: Time) -> Time {
    let first_with_notice = offer.first_start().max(Slot::at_or_after(now + NOTICE).start());
    offer.assignment_deadline.unwrap_or(first_with_notice).min(offer.last_start())
}

/// From when the offer can no longer be given a schedule, and the reason to give then.
pub fn lapse(offer: &Offer) -> (Time, String) {
    // A charging session starts with the slot in which the car arrives, so a start holds to the end of its slot.
    let window_closes = (Slot::containing(offer.last_start()) + 1).start();
    let (time, field, stated) = match offer.assignment_deadline {
        Some(deadline) if deadline < window_closes => (deadline, "assignmentBeforeTime", deadline),
        _ => (window_closes, "startBeforeTime", offer.latest_start),
    };
    (time, format!("{field} {} has passed", stated.to_rfc3339_opts(SecondsFormat::Secs, true)))
}
