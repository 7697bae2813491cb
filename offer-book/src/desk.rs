//! What one submission does to the book. This is pure: it only collects the writes.

use flexoffer::{Answer, Offer, Parsed, State, Time};
use vme_service::messages::Run;

use crate::{
    Entry, Receipt, Side, Submission,
    entry::is_agent,
    limits,
    quota::Quotas,
    timing::{deadline, open_until},
};

#[derive(Default)]
pub struct Writes {
    /// Each with the time up to which its schedule held.
    pub removed: Vec<(Entry, Time)>,
    pub added: Vec<Entry>,
    pub updated: Vec<Entry>,
    pub withdrawn: Vec<Entry>,
}

pub struct Desk<'a> {
    pub side: Side,
    pub now: Time,
    pub quotas: &'a mut Quotas,
    pub receipt: &'a mut Receipt,
    pub writes: Writes,
}

/// A remark on what was taken, or the reason for rejecting it.
type Verdict = Result<Option<String>, String>;

impl Desk<'_> {
    pub fn take(&mut self, number: i64, id: &str, submission: &Submission, old: Option<Entry>) {
        // At an agent, a changed offer stays with its device and its aggregator.
        let heir_to = old.as_ref().filter(|_| self.side == Side::Agent);
        let entry = Entry {
            number,
            id: id.into(),
            owner: submission.owner.clone(),
            location: String::new(),
            device: submission.device.clone().or_else(|| heir_to?.device.clone()),
            terms: submission.terms.clone(),
            state: if self.side == Side::Agent { State::Offered } else { State::Accepted },
            reason: None,
            schedule: None,
            revision: 0,
            firm: false,
            power: None,
            due: None,
            begins: None,
            peer: submission.sender.clone().or_else(|| heir_to?.peer.clone()),
            unsent: i64::from(self.side == Side::Agent),
        };
        let (id, taken) = (entry.id.clone(), entry.state);
        let allowed = old.as_ref().filter(|_| self.side == Side::Aggregator && !is_from_agent(submission));
        let verdict = allowed.map_or(Ok(()), Entry::check_not_hosted).and_then(|()| match &submission.parsed {
            Parsed::Offer(offer) => self.enter(submission, offer, entry, old),
            Parsed::Rejected { reason, .. } => self.reject(submission, entry, old, reason.0.clone()),
            Parsed::Withdrawal { .. } => self.withdraw(old),
        });
        let (state, state_reason) =
            verdict.map_or_else(|reason| (State::Rejected, Some(reason)), |remark| (taken, remark));
        self.receipt.answers.push(Answer { id, state, state_reason, flex_offer_schedule: None });
    }

    fn enter(&mut self, submission: &Submission, offer: &Offer, mut entry: Entry, old: Option<Entry>) -> Verdict {
        let run = submission.run.as_ref();
        entry.location.clone_from(&offer.location);
        run.map_or(Ok(()), |run| limits::check_run(offer, &run.schedule, self.now))?;
        if let Some(old) = old.as_ref().filter(|old| repeats(old, &entry, offer)) {
            // The sender may have a new address by now, or have lost the schedule.
            if let Some(sender) = &submission.sender {
                let unsent = old.unsent + i64::from(old.is_live() && old.schedule.is_some());
                let mut kept = Entry { peer: entry.peer, unsent, ..old.clone() };
                self.receipt.changes += usize::from(run.is_some_and(|run| note(&mut kept, run)));
                self.receipt.owed_again.extend((kept.unsent > 0).then(|| sender.clone()));
                self.writes.updated.push(kept);
            }
            return Ok(None);
        }
        // An agent must run the first slices meanwhile.
        let open_until = open_until(offer);
        entry.due = open_until.filter(|_| self.side == Side::Aggregator).or(Some(deadline(offer, self.now)));
        entry.begins = (self.side == Side::Aggregator).then(|| offer.first_start());
        // What already runs is load, however late it is heard of.
        if let Some(run) = run {
            note(&mut entry, run);
        } else if let Err(reason) = limits::check(offer, self.now) {
            return self.reject(submission, entry, old, reason);
        }
        if entry.is_live() && !old.as_ref().is_some_and(Entry::is_live) {
            self.quotas.admit(submission)?;
        }
        self.receipt.changes += 1;
        self.receipt.earliest_deadline = self.receipt.earliest_deadline.into_iter().chain(entry.due).min();
        // The rest of a run takes over at its own start, however late it is heard of.
        let takes_over = if open_until.is_some() || run.is_some() { offer.first_start() } else { self.now };
        self.writes.removed.extend(old.map(|old| (old, takes_over.min(self.now))));
        self.writes.added.push(entry);
        Ok(None)
    }

    fn withdraw(&mut self, old: Option<Entry>) -> Verdict {
        let old = old.ok_or("flexOfferProfileConstraints is empty, and no offer with this id is there to withdraw")?;
        self.receipt.changes += usize::from(old.is_live());
        self.writes.withdrawn.push(old);
        Ok(Some("withdrawn".into()))
    }

    /// Keeps a rejected offer for its owner to look up, but not in place of a good one that still holds.
    fn reject(&mut self, submission: &Submission, mut entry: Entry, old: Option<Entry>, reason: String) -> Verdict {
        // An agent has dropped the old offer by the time it sends the new one.
        let old_holds = old.as_ref().is_some_and(|old| old.state != State::Rejected) && !is_from_agent(submission);
        if !entry.id.is_empty() && !old_holds {
            entry.close(State::Rejected, Some(reason.clone()));
            self.receipt.changes += usize::from(old.as_ref().is_some_and(Entry::is_live));
            self.writes.removed.extend(old.map(|old| (old, self.now)));
            self.writes.added.push(Entry { unsent: 0, ..entry });
        }
        Err(reason)
    }
}

fn is_from_agent(submission: &Submission) -> bool {
    submission.sender.as_ref().is_some_and(is_agent)
}

fn repeats(old: &Entry, new: &Entry, offer: &Offer) -> bool {
    let same = || old.terms == new.terms || old.offer().is_ok_and(|old| old == *offer);
    !matches!(old.state, State::Rejected | State::Canceled) && same()
}

/// Notes what a device really does, and says whether that is news to the plan.
fn note(entry: &mut Entry, Run { schedule, executed }: &Run) -> bool {
    let is_news = !entry.has_schedule(schedule);
    (entry.state, entry.reason, entry.due) = (State::Assigned, None, Some(schedule.start));
    (entry.firm, entry.unsent) = (true, 0);
    if is_news {
        (entry.schedule, entry.revision) = (Some(schedule.clone()), entry.revision.min(0) - 1);
        entry.begins = entry.begins.map(|begins| begins.min(schedule.start));
    }
    if *executed {
        entry.close(State::Executed, None);
    }
    is_news && !executed
}
