//! What one submission does to the book. This is pure: it only collects the writes.

use flexoffer::{Answer, Offer, Parsed, State, Time};
use vme_service::messages::Run;
use xep0332::Jid;

use crate::{Entry, Receipt, Side, Submission, entry::is_agent, limits, timing::deadline};

#[derive(Default)]
pub struct Writes {
    pub removed: Vec<Entry>,
    pub added: Vec<Entry>,
    pub updated: Vec<Entry>,
    pub withdrawn: Vec<Entry>,
}

pub struct Desk<'a> {
    pub side: Side,
    pub sender: Option<&'a Jid>,
    pub now: Time,
    pub receipt: &'a mut Receipt,
    pub writes: Writes,
}

/// A remark on what was taken, or the reason for rejecting it.
type Verdict = Result<Option<String>, String>;

impl Desk<'_> {
    pub fn take(&mut self, number: i64, submission: Submission, old: Option<Entry>) {
        // At an agent, a changed offer stays with its device and its aggregator.
        let heir_to = old.as_ref().filter(|_| self.side == Side::Agent);
        let entry = Entry {
            number,
            id: submission.id().into(),
            owner: submission.owner,
            location: String::new(),
            device: submission.device.or_else(|| heir_to?.device.clone()),
            terms: submission.terms,
            state: if self.side == Side::Agent { State::Offered } else { State::Accepted },
            reason: None,
            schedule: None,
            revision: 0,
            firm: false,
            power: None,
            due: None,
            peer: self.sender.cloned().or_else(|| heir_to?.peer.clone()),
            unsent: i64::from(self.side == Side::Agent),
        };
        let (id, taken) = (entry.id.clone(), entry.state);
        let allowed = old.as_ref().filter(|_| self.side == Side::Aggregator && !self.sent_by_agent());
        let verdict = allowed.map_or(Ok(()), Entry::check_not_hosted).and_then(|()| match submission.parsed {
            Parsed::Offer(offer) => self.enter(&offer, submission.run, entry, old),
            Parsed::Rejected { reason, .. } => self.reject(entry, old, reason.0),
            Parsed::Withdrawal { .. } => self.withdraw(old),
        });
        let (state, state_reason) =
            verdict.map_or_else(|reason| (State::Rejected, Some(reason)), |remark| (taken, remark));
        self.receipt.answers.push(Answer { id, state, state_reason, flex_offer_schedule: None });
    }

    fn sent_by_agent(&self) -> bool {
        self.sender.is_some_and(is_agent)
    }

    fn enter(&mut self, offer: &Offer, run: Option<Run>, mut entry: Entry, old: Option<Entry>) -> Verdict {
        entry.location.clone_from(&offer.location);
        if let Some(old) = old.as_ref().filter(|old| repeats(old, &entry, offer)) {
            // The sender may have a new address by now, or have lost the schedule.
            if self.sender.is_some() {
                let unsent = old.unsent + i64::from(old.is_live() && old.schedule.is_some());
                let mut kept = Entry { peer: entry.peer, unsent, ..old.clone() };
                self.receipt.changes += usize::from(run.is_some_and(|run| note(&mut kept, run)));
                self.writes.updated.push(kept);
            }
            return Ok(None);
        }
        entry.due = Some(deadline(offer, self.now));
        // What already runs is load, however late it is heard of.
        if let Some(run) = run {
            note(&mut entry, run);
        } else if let Err(reason) = limits::check(offer, self.now) {
            return self.reject(entry, old, reason);
        }
        self.receipt.changes += 1;
        self.receipt.earliest_deadline = self.receipt.earliest_deadline.into_iter().chain(entry.due).min();
        self.writes.removed.extend(old);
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
    fn reject(&mut self, mut entry: Entry, old: Option<Entry>, reason: String) -> Verdict {
        // An agent has dropped the old offer by the time it sends the new one.
        let old_holds = old.as_ref().is_some_and(|old| old.state != State::Rejected) && !self.sent_by_agent();
        if !entry.id.is_empty() && !old_holds {
            entry.close(State::Rejected, Some(reason.clone()));
            self.receipt.changes += usize::from(old.as_ref().is_some_and(Entry::is_live));
            self.writes.removed.extend(old);
            self.writes.added.push(Entry { unsent: 0, ..entry });
        }
        Err(reason)
    }
}

fn repeats(old: &Entry, new: &Entry, offer: &Offer) -> bool {
    let same = || old.terms == new.terms || old.offer().is_ok_and(|old| old == *offer);
    !matches!(old.state, State::Rejected | State::Canceled) && same()
}

/// Notes what a device really does, and says whether that is news to the plan.
fn note(entry: &mut Entry, Run { schedule, executed }: Run) -> bool {
    let is_news = !entry.has_schedule(&schedule);
    (entry.state, entry.reason, entry.due) = (State::Assigned, None, Some(schedule.start));
    (entry.firm, entry.unsent) = (true, 0);
    if is_news {
        entry.schedule = Some(schedule);
    }
    if executed {
        entry.close(State::Executed, None);
    }
    is_news && !executed
}
