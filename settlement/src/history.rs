//! The versions of one offer, from any aggregators and in any order, sorted into jobs.

use chrono::TimeDelta;
use flexoffer::{Slot, Time};
use serde::{Deserialize, Serialize};

use crate::{Job, Nomination};

/// An offer that was cut short is still the same job if it comes back within this time.
pub const PAUSE: TimeDelta = TimeDelta::hours(1);
/// Roughly. It is enough for the longest offer to be made again in every slot.
const MOST_NUMBERS: usize = 250_000;

/// Each nomination, with the name of the aggregator that made it.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<(String, Nomination)>);

/// A version for as long as it held, with those that restated it.
pub(crate) struct Term {
    versions: Vec<(String, Nomination)>,
    pub until: Option<Time>,
}

impl History {
    pub fn join(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// A repeat, or an older word on the same version, changes nothing.
    pub fn add(&mut self, aggregator: &str, new: Nomination) -> Result<(), String> {
        let size = |nomination: &Nomination| 50 + nomination.scheduled.energy.len() + nomination.unmanaged.energy.len();
        if self.0.iter().map(|(_, kept)| size(kept)).sum::<usize>() > MOST_NUMBERS {
            return Err("this offer has too many versions".into());
        }
        let same = |(by, old): &&mut (String, Nomination)| {
            (by.as_str(), old.since, old.version) == (aggregator, new.since, new.version)
        };
        match self.0.iter_mut().find(same) {
            Some((_, old)) if (old.as_of, old.until) > (new.as_of, new.until) => {}
            Some((_, old)) => *old = new,
            None => self.0.push((aggregator.into(), new)),
        }
        Ok(())
    }

    /// The jobs in order, each with the part of the history that must be kept for it.
    pub fn into_jobs(mut self) -> Vec<(Job, Self)> {
        self.0.sort_by(|(by_a, a), (by_b, b)| (a.since, a.version, by_a).cmp(&(b.since, b.version, by_b)));
        let mut jobs: Vec<Vec<Term>> = Vec::new();
        for term in terms(self.0) {
            match jobs.last_mut() {
                Some(job) if continues(job, term.nomination()) => job.push(term),
                _ => jobs.push(vec![term]),
            }
        }
        jobs.into_iter().map(|terms| (Job::new(&terms), Self::worth_keeping(terms))).collect()
    }

    /// Drops the plans that never came to pass, or a job that is offered again each slot would grow with the square.
    fn worth_keeping(mut terms: Vec<Term>) -> Self {
        for term in terms.iter_mut().skip(1).rev().skip(2) {
            if let ([(_, only)], Some(until)) = (&mut term.versions[..], term.until) {
                for series in [&mut only.scheduled, &mut only.unmanaged] {
                    // One more slot shows that it was cut short.
                    series.energy.truncate((Slot::at_or_after(until) - series.start).max(0) as usize + 1);
                }
            }
        }
        Self(terms.into_iter().flat_map(|term| term.versions).collect())
    }
}

impl Term {
    pub fn nomination(&self) -> &Nomination {
        &self.versions[0].1
    }

    pub fn aggregator(&self) -> &str {
        &self.versions[self.versions.len() - 1].0
    }

    /// When it ended, if that was before its schedule did.
    pub fn cut_short(&self) -> Option<Time> {
        self.until.filter(|until| *until < self.nomination().scheduled.end().start())
    }
}

/// Ends each version where the next takes over, so that no moment is counted twice.
fn terms(versions: Vec<(String, Nomination)>) -> Vec<Term> {
    let mut terms: Vec<Term> = Vec::new();
    for (aggregator, new) in versions {
        let (takeover, until) = (new.takeover(), new.until);
        if let Some(last) = terms.last_mut().filter(|last| new.restates(last.nomination())) {
            last.until = until;
            last.versions.push((aggregator, new));
            continue;
        }
        // One that had begun stays as the yardstick, also if the new one takes over from the start of its first slot.
        while terms.pop_if(|last| last.nomination().start().start() >= new.since).is_some() {}
        if let Some(last) = terms.last_mut() {
            last.until = Some(last.until.map_or(takeover, |until| until.min(takeover)));
        }
        terms.push(Term { versions: vec![(aggregator, new)], until });
    }
    terms
}

fn continues(job: &[Term], new: &Nomination) -> bool {
    let (first, last) = (job[0].nomination(), &job[job.len() - 1]);
    // An offer whose window keeps rolling on would otherwise never be settled.
    let is_in_time = new.takeover() < first.window.end.start() || new.window.end <= last.nomination().window.end;
    let has_begun = |until: Time| until.max(new.since) > first.start().start();
    // Such as a car that is away. Unmanaged, it would not have charged before it came either.
    let is_idle = !last.nomination().is_flexible() && last.nomination().scheduled.drawing().is_none();
    is_in_time
        && !is_idle
        && !is_put_off(first, new)
        && (&new.device, &new.location) == (&first.device, &first.location)
        && last.cut_short().is_some_and(|until| has_begun(until) && new.takeover() <= until + PAUSE)
}

/// Whether the owner has put the work off. What that costs is not the planner's doing, and no shortfall to make good.
fn is_put_off(first: &Nomination, new: &Nomination) -> bool {
    let (Some((was, needed)), Some((is, needs))) = (first.unmanaged.drawing(), new.unmanaged.drawing()) else {
        return false;
    };
    let slots_needed = (was.end - was.start) as f64 * (needs / needed).max(1.0);
    let is_a_load = first.unmanaged.energy.iter().all(|energy| energy.0 >= 0.0)
        && was.start.start() < first.start().start() + PAUSE;
    is_a_load && (is.end - Slot::at_or_after(new.takeover() + PAUSE)) as f64 > slots_needed
}
