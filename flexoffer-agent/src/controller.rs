//! The life of an offer at its device. This is pure: an entry, an event and the time in, a changed entry out.

use flexoffer::{Offer, Power, Schedule, State, Time, WireSchedule};
use serde::{Deserialize, Serialize};
use vme_offer_book::{Entry, NOTICE};
use vme_service::{Problem, Result};

/// What a device is to draw. It stops by itself at `until`, so that it is safe if no further command comes.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setpoint {
    pub power_kw: Power,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

/// Takes a schedule from the aggregator. A repeat or an older revision changes nothing.
pub fn receive(entry: &mut Entry, wire: &WireSchedule) -> Result<()> {
    if entry.schedule.is_some() && wire.update_id.is_some_and(|revision| revision <= entry.revision) {
        return Ok(());
    }
    if entry.firm || !entry.is_live() {
        return Err(Problem::conflict(format!("the offer {:?} takes no more schedules", entry.id)));
    }
    let schedule = entry.offer()?.read_schedule(wire).map_err(Problem::invalid)?;
    entry.revision = wire.update_id.unwrap_or(entry.revision);
    follow(entry, schedule, None);
    Ok(())
}

/// Takes the aggregator's answer to the offer.
pub fn answered(entry: &mut Entry, state: State, reason: Option<String>, now: Time) -> Result<()> {
    match (entry.state, state, &entry.device) {
        (State::Offered, State::Accepted, _) => entry.state = State::Accepted,
        (State::Offered, _, None) => entry.close(State::Rejected, reason),
        (State::Offered, _, Some(_)) => {
            let reason = format!("the default runs, since the aggregator refused: {}", reason.unwrap_or_default());
            fall_back(entry, entry.offer()?, reason, now);
        }
        _ => {}
    }
    Ok(())
}

/// The owner will not wait. An offer that is already running stays as it is, so that nothing runs twice.
pub fn start_now(entry: &mut Entry, now: Time) -> Result<()> {
    if entry.power.is_some() || !entry.is_live() {
        return Err(Problem::conflict(format!("the offer {:?} has begun or is over", entry.id)));
    }
    let offer = entry.offer()?;
    if offer.slices.iter().any(|slice| slice.energy.lower.0 < 0.0) {
        return Err(Problem::conflict(format!(
            "the offer {:?} can produce, and only a load can start early",
            entry.id
        )));
    }
    decide_alone(entry, Schedule { start: now, ..offer.unmanaged() }, "started by its owner".into());
    advance(entry, now);
    Ok(())
}

/// Does what is due at `now`, and sets when the entry is next due.
pub fn advance(entry: &mut Entry, now: Time) {
    let offer = match entry.offer() {
        Ok(offer) => offer,
        Err(problem) => return end(entry, State::Invalid, Some(problem.detail)),
    };
    let last_start = entry.schedule.as_ref().map_or(offer.last_start(), |schedule| schedule.start);
    if last_start + offer.duration() <= now {
        return match entry.power.is_some() {
            true => end(entry, State::Executed, entry.reason.clone()),
            false => end(entry, State::Canceled, Some("its time passed while the agent was stopped".into())),
        };
    }
    if entry.schedule.is_none() {
        fall_back(entry, offer.clone(), "the default runs, since no schedule came in time".into(), now);
    }
    let Some(schedule) = entry.schedule.as_mut().filter(|schedule| schedule.start <= now) else { return };
    if entry.power.is_none() {
        // What is missed cannot be made up by joining in the middle, and a washer cannot skip its first minutes.
        if now - schedule.start > NOTICE && offer.is_rigid() {
            schedule.start = now;
        }
        (entry.firm, entry.unsent) = (true, entry.unsent + 1);
    }
    let Setpoint { power_kw, until } = setpoint(&offer, schedule, now);
    (entry.power, entry.due) = (Some(power_kw), until);
}

/// The power at `now`, for as long as it stays the same.
fn setpoint(offer: &Offer, schedule: &Schedule, now: Time) -> Setpoint {
    let mut ahead = offer
        .periods(schedule)
        .skip_while(|(period, _)| period.end <= now)
        .map(|(period, energy)| Setpoint { power_kw: energy.over(period.end - period.start), until: Some(period.end) });
    let first = ahead.next().unwrap_or_default();
    ahead.take_while(|next| next.power_kw == first.power_kw).last().unwrap_or(first)
}

fn fall_back(entry: &mut Entry, mut offer: Offer, reason: String, now: Time) {
    offer.not_before(now - NOTICE);
    let mut schedule = offer.unmanaged();
    // A default does what is needed first, so one that is late is moved rather than cut short.
    if now - schedule.start > NOTICE && offer.default_schedule.is_none() {
        schedule.start = now;
    }
    decide_alone(entry, schedule, reason);
}

fn decide_alone(entry: &mut Entry, schedule: Schedule, reason: String) {
    follow(entry, schedule, Some(reason));
    (entry.firm, entry.unsent) = (true, entry.unsent + 1);
}

fn follow(entry: &mut Entry, schedule: Schedule, reason: Option<String>) {
    entry.reason = entry.reason.take().into_iter().chain(reason).reduce(|earlier, new| format!("{earlier}; {new}"));
    (entry.state, entry.due) = (State::Assigned, Some(schedule.start));
    entry.schedule = Some(schedule);
}

fn end(entry: &mut Entry, state: State, reason: Option<String>) {
    entry.close(state, reason);
    entry.unsent += 1;
}
