//! Offering what is left of a task, when the device has drifted from its schedule or the schedule should change.
//!
//! The new offer begins with the slot that is under way. Its slices are fixed for as long as no schedule could arrive,
//! and it comes with a schedule near the old one. So the device never waits for the aggregator.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use flexoffer::{Bounds, Energy, Offer, Schedule, Slot, Time};
use vme_offer_book::{Entry, NOTICE, open_until};
use vme_service::{Problem, Result};

use super::{Care, Proposal, Task};

/// The time to send an offer, run a round and deliver its schedule.
const ROUND_TRIP: TimeDelta = TimeDelta::seconds(3 * NOTICE.num_seconds());
/// A noisy sensor must not keep the aggregator busy.
const BETWEEN_OFFERS: TimeDelta = TimeDelta::minutes(5);

/// What an offer has its device draw in each slot, and whether that is just what it would do by itself.
type Course = BTreeMap<Slot, (Energy, bool)>;

impl Care {
    /// Does what is due before the offers run: begins a task, corrects its offer, and follows the rules.
    pub fn plan(&mut self) {
        let (now, physics) = (self.now, self.physics());
        let live: Vec<_> =
            self.offers.iter().filter(|entry| self.task(entry).is_some()).map(|entry| entry.id.clone()).collect();
        self.memory.tasks.retain(|id, _| live.contains(id));
        self.check_clock();
        if self.is_clock_behind() {
            return;
        }
        self.gauge().forget_the_old(now, &physics);
        if self.changes.proposals.is_empty()
            && let Err(problem) = self.review()
        {
            tracing::warn!("{:?} of {} keeps its schedule: {problem}", self.device.id, self.owner);
        }
        self.follow_rules();
    }

    /// Offers the rest of the current task, whether or not the device has drifted.
    pub fn offer_again(&mut self) -> Result<()> {
        let Some((entry, task)) = self.adjustable() else { return Ok(()) };
        self.propose(Some(&entry), task)
    }

    /// The aggregator would like to plan the current offer again.
    pub fn reopen(&mut self) -> Result<()> {
        let Some((entry, task)) = self.adjustable() else { return Ok(()) };
        let offer = entry.offer()?;
        let closes = open_until(&offer).unwrap_or(offer.first_start());
        let is_open = !entry.firm && closes >= self.open_from().start();
        let is_decided = offer.is_rigid() || task.window.end <= self.open_from().start();
        if is_open || is_decided || task.offered_at + NOTICE > self.now {
            Ok(())
        } else {
            self.propose(Some(&entry), task)
        }
    }

    fn review(&mut self) -> Result<()> {
        let Some((entry, task)) = self.adjustable() else { return Ok(()) };
        // How warm or full it is now says little of how it will be hours later.
        if task.energy.is_none() && self.now + Slot::LENGTH * 2 < task.window.start {
            return Ok(());
        }
        let course = course(&entry)?;
        let offer = self.fresh_offer(&mut task.clone())?.0;
        let first = Slot::containing(offer.first_start());
        let (needed, tolerance) = (offer.closest_to(wishes(&offer, &course)), self.device.kind.tolerance());
        let mut drift = Energy(0.0);
        let has_drifted = needed.energy.iter().zip(0..).any(|(&energy, k)| {
            drift += energy - course.get(&(first + k)).map_or(Energy(0.0), |(energy, _)| *energy);
            tolerance.clamp(drift) != drift
        });
        let earliest = task.offered_at + BETWEEN_OFFERS;
        match has_drifted {
            true if (task.offered_at..earliest).contains(&self.now) => self.look_again_by(earliest),
            true => self.propose(Some(&entry), task)?,
            false => {}
        }
        Ok(())
    }

    /// The current offer, if it is ours to change and its device can change its power.
    fn adjustable(&mut self) -> Option<(Entry, Task)> {
        let entry = self.current().filter(|_| !self.is_appliance() && !self.is_clock_behind())?.clone();
        let mut task = self.task(&entry)?.clone();
        self.begin_if_due(&mut task);
        self.memory.tasks.insert(entry.id.clone(), task.clone());
        Some((entry, task))
    }

    fn begin_if_due(&mut self, task: &mut Task) {
        if !task.has_begun && Slot::containing(task.window.start).start() <= self.now {
            task.has_begun = true;
            if task.energy.is_some() {
                // What a car said earlier holds if it cannot have been driven since.
                let is_fresh =
                    |said| self.memory.status.plugged_in == Some(true) || self.now - said <= TimeDelta::hours(1);
                let needs = self.memory.needs.filter(|(said, _)| is_fresh(*said) && task.hurry_until.is_none());
                task.energy = needs.map(|(_, energy)| energy).or(task.energy);
                (self.memory.gauge, self.memory.needs) = (None, None);
            }
        }
    }

    /// The first slot for which a new schedule can arrive in time.
    fn open_from(&self) -> Slot {
        Slot::at_or_after(self.now + ROUND_TRIP)
    }

    /// All that the device can still do for the task, and what its owner should know.
    fn fresh_offer(&mut self, task: &mut Task) -> Result<(Offer, Option<String>)> {
        self.begin_if_due(task);
        let window = task.window.start.max(Slot::containing(self.now).start())..task.window.end;
        if window.end <= self.now {
            return Err(Problem::invalid("the window has passed"));
        }
        let (now, is_away) = (self.now, task.has_begun && self.memory.status.plugged_in == Some(false));
        let reckoned = self.level_at(if is_away { now } else { window.start });
        let kind = &self.device.kind;
        let Some(wanted) = task.energy else {
            // Each offer ends at the device's first level, so that is where a later one begins.
            let stored = self.memory.tasks.values().filter(|other| other.number != task.number);
            let mut others = stored.chain(self.changes.proposals.iter().map(|new| &new.task));
            let is_later = others.any(|other| now < other.window.end && other.window.end <= window.start);
            let level = if is_later { kind.first_level() } else { reckoned };
            return Ok((kind.offer(window, level, self.memory.status.outside_c).map_err(Problem::invalid)?, None));
        };
        let needed = wanted.0 - if task.has_begun { reckoned } else { 0.0 };
        let offer = kind.offer(window, if is_away { 0.0 } else { needed }, None).map_err(Problem::invalid)?;
        let missing = needed - offer.slices.last().map_or(0.0, |last| last.total.lower.0);
        let remark = match is_away {
            true => format!("the car is not plugged in: {missing:.2} kWh are missing"),
            false => format!("the window is too short: {missing:.2} kWh will be missing"),
        };
        Ok((offer, (missing >= 0.005).then_some(remark)))
    }

    pub(super) fn rest_of(&mut self, old: Option<&Entry>, mut task: Task) -> Result<Proposal> {
        let (mut offer, remark) = self.fresh_offer(&mut task)?;
        let first = Slot::containing(offer.first_start());
        let course = old.map(course).transpose()?.unwrap_or_default();
        let mut wishes: Vec<_> = (0..offer.slices.len()).map(wishes(&offer, &course)).collect();
        let mut fixed = (self.open_from() - first).clamp(0, wishes.len() as i64) as usize;
        if let Some(until) = task.hurry_until.filter(|until| *until > self.now) {
            let hurried =
                self.hurry(&offer, &mut wishes, task.window.start, (Slot::at_or_after(until) - first) as usize);
            // A car stays in a hurry, also if it takes longer than reckoned.
            let full_at = (first + hurried as i64).start();
            task.hurry_until = Some(if task.energy.is_some() { until } else { until.min(full_at) });
            fixed = fixed.max(hurried);
        }
        if task.energy.is_some() {
            top_up(&offer, &mut wishes, fixed);
        }
        let schedule = offer.closest_to(|k| wishes[k]);
        // A car that is full or away leaves nothing to plan.
        let is_idle = task.energy.is_some() && schedule.energy.iter().all(|energy| energy.0 == 0.0);
        fix(&mut offer, &schedule, if is_idle && fixed > 0 { wishes.len() } else { fixed });
        let is_firm = fixed > 0 && open_until(&offer).is_none();
        let schedule = (fixed > 0 || old.is_some_and(|old| old.schedule.is_some())).then_some(schedule);
        Ok(Proposal { offer, schedule, is_firm, remark, task: Task { offered_at: self.now, ..task } })
    }

    /// Has the device run flat out until it is full, in the first `most` slices. Gives how many that takes.
    fn hurry(&self, offer: &Offer, wishes: &mut [Energy], from: Time, most: usize) -> usize {
        let kind = &self.device.kind;
        let flat_out = |k: usize| {
            let slot = Slot::containing(offer.first_start()) + k as i64;
            let of_a_store =
                kind.most_of_a_store().map(|power| power.during((slot + 1).start() - slot.start().max(from)));
            kind.forecast(slot).or(of_a_store).unwrap_or(offer.slices[k].energy.upper)
        };
        let eager = offer.closest_to(flat_out).energy;
        let is_full = |&k: &usize| (eager[k] - flat_out(k)).0.abs() > 1e-9;
        let hurried = (0..eager.len()).find(is_full).map_or(eager.len(), |k| k + 1).min(most);
        wishes[..hurried].copy_from_slice(&eager[..hurried]);
        hurried
    }
}

fn course(entry: &Entry) -> Result<Course> {
    let offer = entry.offer()?;
    let schedule = entry.schedule.clone().unwrap_or_else(|| offer.unmanaged());
    let open = open_until(&offer).map_or(Slot(0), Slot::containing);
    let default = offer.default_schedule.as_ref().filter(|_| !offer.is_rigid());
    let is_default = |k: usize, energy: Energy| default.is_some_and(|own| (own.energy[k] - energy).0.abs() < 1e-6);
    let slots = offer.spread(&schedule).enumerate();
    Ok(slots.map(|(k, (slot, energy))| (slot, (energy, slot >= open && is_default(k, energy)))).collect())
}

/// What to draw in each slice of a new offer, so as to stay on the old course.
fn wishes(offer: &Offer, course: &Course) -> impl Fn(usize) -> Energy {
    let first = Slot::containing(offer.first_start());
    move |k| match course.get(&(first + k as i64)) {
        Some(&(energy, false)) => energy,
        _ => offer.default_schedule.as_ref().map_or(Energy(0.0), |default| default.energy[k]),
    }
}

/// A car makes up what it lacks as soon as it may, since there might be no schedule and no time later.
fn top_up(offer: &Offer, wishes: &mut [Energy], from: usize) {
    let needed = offer.slices.last().map_or(Energy(0.0), |last| last.total.lower);
    let mut lacking = needed - wishes.iter().copied().sum();
    for (wish, slice) in wishes.iter_mut().zip(&offer.slices).skip(from) {
        let more = Energy(lacking.0.min((slice.energy.upper - *wish).0).max(0.0));
        (*wish, lacking) = (*wish + more, lacking - more);
    }
}

/// Leaves no choice in the first slices.
fn fix(offer: &mut Offer, schedule: &Schedule, count: usize) {
    for (slice, &energy) in offer.slices.iter_mut().zip(&schedule.energy).take(count) {
        slice.energy = Bounds::exactly(energy);
    }
    if count > 0 {
        offer.assignment_deadline = Some(offer.first_start() + Slot::LENGTH * count as i32);
        offer.default_schedule = offer.default_schedule.take().map(|own| offer.closest_to(|k| own.energy[k]));
    }
}
