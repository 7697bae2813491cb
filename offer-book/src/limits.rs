//! What a server asks of an offer beyond its being valid. All offers share a round, so none may make it slow.

use chrono::TimeDelta;
use flexoffer::{Offer, Schedule, Time};

use crate::lapse;

/// A round's time and memory grow with the period that it covers.
pub const HORIZON: TimeDelta = TimeDelta::days(31);
/// An offer that can both shift and modulate is solved anew for each start.
const MOST_EFFORT: usize = 50_000;
const SLICES_PER_ROW: usize = 10;

pub(crate) fn check(offer: &Offer, now: Time) -> Result<(), String> {
    let (lapses, reason) = lapse(offer);
    if lapses <= now {
        return Err(reason);
    }
    if offer.last_start() + offer.duration() - offer.first_start().max(now) > HORIZON {
        let days = HORIZON.num_days();
        return Err(format!("startBeforeTime and flexOfferProfileConstraints span more than {days} days"));
    }
    let most_starts = (MOST_EFFORT / (offer.slices.len() + SLICES_PER_ROW * offer.rows.len())).max(1);
    if !offer.is_rigid() && offer.starts().nth(most_starts).is_some() {
        return Err(format!("startBeforeTime allows too many starts: with this profile, at most {most_starts}"));
    }
    Ok(())
}

/// An agent may start an offer at another time than it allows, but not draw anything else.
pub(crate) fn check_run(offer: &Offer, run: &Schedule, now: Time) -> Result<(), String> {
    if (run.start - now).abs() > HORIZON || offer.duration() > HORIZON {
        return Err(format!("run: it must start within {} days of now, and last no longer", HORIZON.num_days()));
    }
    offer.check(&Schedule { start: offer.first_start(), ..run.clone() }).map_err(|fault| format!("run: {fault}"))
}
