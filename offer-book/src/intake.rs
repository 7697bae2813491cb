//! Taking offers in: new ones, repeats, changes and withdrawals.

use std::collections::{HashMap, HashSet};

use axum::body::Bytes;
use chrono::TimeDelta;
use flexoffer::{Answer, Offer, Parsed, Rejection, State, Time};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vme_migrations::{Read, Transaction};
use vme_service::{Caller, Problem, Result, compute};
use xep0332::Jid;

use crate::{Entry, Side, Terms, lapse, store, timing::deadline};

/// A round's time and memory grow with its longest offer, so one offer must not stretch it for everybody.
const LONGEST_OFFER: TimeDelta = TimeDelta::days(31);
/// Hardly any real offer is shorter, so the size of a body also bounds how many answers it can cause.
const SHORTEST_OFFER_BYTES: usize = 256;

/// By owner and id.
pub(crate) type Entries = HashMap<(String, String), Entry>;

pub struct Submission {
    pub owner: String,
    pub device: Option<String>,
    pub parsed: Parsed,
    terms: Terms,
}

/// The body of the answer to `POST /flexoffers`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub flex_offer: Vec<Answer>,
}

#[derive(Default)]
pub struct Receipt {
    /// One for each submission, in order.
    pub answers: Vec<Answer>,
    /// How many offers were added, changed or withdrawn.
    pub changes: usize,
    pub earliest_deadline: Option<Time>,
    /// The entries that were replaced or withdrawn.
    pub ended: Vec<Entry>,
}

impl Submission {
    pub fn new(owner: &str, terms: &str) -> Self {
        Self { owner: owner.into(), device: None, parsed: Offer::parse(terms), terms: Terms::new(terms) }
    }

    pub fn id(&self) -> &str {
        match &self.parsed {
            Parsed::Offer(Offer { id, .. }) | Parsed::Withdrawal { id } | Parsed::Rejected { id, .. } => id,
        }
    }

    pub fn set_id(&mut self, new: String) {
        let (Parsed::Offer(Offer { id, .. }) | Parsed::Withdrawal { id } | Parsed::Rejected { id, .. }) =
            &mut self.parsed;
        *id = new;
    }

    pub fn reject(&mut self, reason: String) {
        self.parsed = Parsed::Rejected { id: self.id().into(), reason: Rejection(reason) };
    }
}

/// Reads one offer or many, in any of the forms of an offer file.
pub async fn read_submissions(caller: &Caller, owner: String, body: Bytes) -> Result<Vec<Submission>> {
    let most = caller.role.largest_body() / SHORTEST_OFFER_BYTES;
    compute(move || {
        let text =
            str::from_utf8(&body).map_err(|error| Problem::invalid(format!("the body is not UTF-8: {error}")))?;
        let offers = flexoffer::split_offers(text).map_err(Problem::invalid)?;
        if offers.len() > most {
            return Err(Problem::new(
                axum::http::StatusCode::PAYLOAD_TOO_LARGE,
                format!("send at most {most} offers at once"),
            ));
        }
        Ok(offers.into_par_iter().with_min_len(256).map(|terms| Submission::new(&owner, terms)).collect())
    })
    .await
}

/// Enters the submissions as if one after the other. `sender` is where an aggregator delivers their schedules.
pub async fn submit(
    transaction: &mut Transaction,
    side: Side,
    mut submissions: Vec<Submission>,
    sender: Option<&Jid>,
    now: Time,
) -> Result<Receipt> {
    give_ids(transaction, &mut submissions).await?;
    let mut receipt = Receipt::default();
    let mut submissions = submissions.into_iter().peekable();
    while submissions.peek().is_some() {
        // Within a run no offer comes twice, so the run can be read and written in bulk.
        let mut seen = HashSet::new();
        let mut is_first =
            |next: &Submission| next.id().is_empty() || seen.insert((next.owner.clone(), next.id().to_owned()));
        let run: Vec<_> = std::iter::from_fn(|| submissions.next_if(&mut is_first)).collect();
        let mut book = store::find_many(transaction, run.iter().map(|one| (&*one.owner, one.id())).collect()).await?;
        let last_number = transaction.count("offers", run.len() as i64).await?;
        let mut desk = Desk { side, sender, now, receipt: &mut receipt, writes: Writes::default() };
        for (number, submission) in (last_number - run.len() as i64 + 1..).zip(run) {
            let old = book.remove(&(submission.owner.clone(), submission.id().to_owned()));
            desk.take(number, submission, old);
        }
        let Writes { removed, added, readdressed, withdrawn } = desk.writes;
        store::remove(transaction, &removed, now).await?;
        store::insert(transaction, added).await?;
        store::save(transaction, &readdressed).await?;
        receipt.ended.extend(store::withdraw(transaction, side, withdrawn, now).await?);
        receipt.ended.extend(removed);
    }
    Ok(receipt)
}

/// Gives each valid offer without an id an integer above all that anybody has used.
async fn give_ids(transaction: &mut Transaction, submissions: &mut [Submission]) -> Result<()> {
    let used = submissions.iter().filter(|one| one.id().len() <= 15).filter_map(|one| one.id().parse::<i64>().ok());
    let stored = transaction.counter("ids").await?;
    let mut highest = used.fold(stored, i64::max);
    for submission in submissions {
        if matches!(&submission.parsed, Parsed::Offer(offer) if offer.id.is_empty()) {
            highest += 1;
            submission.set_id(highest.to_string());
        }
    }
    if highest > stored {
        transaction.count("ids", highest - stored).await?;
    }
    Ok(())
}

#[derive(Default)]
struct Writes {
    removed: Vec<Entry>,
    added: Vec<Entry>,
    readdressed: Vec<Entry>,
    withdrawn: Vec<Entry>,
}

/// Decides what a submission does to the book.
struct Desk<'a> {
    side: Side,
    sender: Option<&'a Jid>,
    now: Time,
    receipt: &'a mut Receipt,
    writes: Writes,
}

impl Desk<'_> {
    fn take(&mut self, number: i64, submission: Submission, old: Option<Entry>) {
        let entry = Entry {
            number,
            id: submission.id().into(),
            owner: submission.owner,
            location: String::new(),
            device: submission.device.or_else(|| old.as_ref()?.device.clone()),
            terms: submission.terms,
            state: if self.side == Side::Agent { State::Offered } else { State::Accepted },
            reason: None,
            schedule: None,
            revision: 0,
            firm: false,
            started: false,
            due: None,
            peer: self.sender.cloned().or_else(|| old.as_ref()?.peer.clone()),
            unsent: 0,
        };
        let (id, taken) = (entry.id.clone(), entry.state);
        let (state, state_reason) = match self.enter(submission.parsed, entry, old) {
            Ok(remark) => (taken, remark),
            Err(reason) => (State::Rejected, Some(reason)),
        };
        self.receipt.answers.push(Answer { id, state, state_reason, flex_offer_schedule: None });
    }

    /// Returns a remark on what was taken, or the reason for rejecting it.
    fn enter(&mut self, parsed: Parsed, mut entry: Entry, old: Option<Entry>) -> Result<Option<String>, String> {
        let offer = match parsed {
            Parsed::Offer(offer) => offer,
            Parsed::Rejected { reason, .. } => return Err(self.reject(entry, old, reason.0)),
            Parsed::Withdrawal { .. } => {
                let old =
                    old.ok_or("flexOfferProfileConstraints is empty, and no offer with this id is there to withdraw")?;
                self.receipt.changes += usize::from(old.is_live());
                self.writes.withdrawn.push(old);
                return Ok(Some("withdrawn".into()));
            }
        };
        entry.location.clone_from(&offer.location);
        if let Some(old) = old.as_ref().filter(|old| repeats(old, &entry, &offer)) {
            // The sender may have a new address by now, or have lost the schedule.
            if self.sender.is_some() {
                let unsent = old.unsent + i64::from(old.is_live() && old.schedule.is_some());
                self.writes.readdressed.push(Entry { peer: entry.peer, unsent, ..old.clone() });
            }
            return Ok(None);
        }
        if let Err(reason) = check_timing(&offer, self.now) {
            return Err(self.reject(entry, old, reason));
        }
        entry.due = Some(deadline(&offer, self.now));
        entry.unsent = i64::from(self.side == Side::Agent);
        self.receipt.changes += 1;
        self.receipt.earliest_deadline = self.receipt.earliest_deadline.into_iter().chain(entry.due).min();
        self.writes.removed.extend(old);
        self.writes.added.push(entry);
        Ok(None)
    }

    /// Keeps a rejected offer for its owner to look up, but never in place of a good one.
    fn reject(&mut self, mut entry: Entry, old: Option<Entry>, reason: String) -> String {
        if !entry.id.is_empty() && old.as_ref().is_none_or(|old| old.state == State::Rejected) {
            entry.close(State::Rejected, Some(reason.clone()));
            self.writes.removed.extend(old);
            self.writes.added.push(entry);
        }
        reason
    }
}

fn repeats(old: &Entry, new: &Entry, offer: &Offer) -> bool {
    let same = || old.terms == new.terms || old.offer().is_ok_and(|old| old == *offer);
    !matches!(old.state, State::Rejected | State::Canceled) && same()
}

fn check_timing(offer: &Offer, now: Time) -> Result<(), String> {
    let (lapses, reason) = lapse(offer);
    if lapses <= now {
        return Err(reason);
    }
    if offer.last_start() + offer.duration() - offer.first_start().max(now) > LONGEST_OFFER {
        let days = LONGEST_OFFER.num_days();
        return Err(format!("startBeforeTime and flexOfferProfileConstraints span more than {days} days"));
    }
    Ok(())
}
