//! Taking a batch of offers in.

use std::collections::HashSet;

use flexoffer::{Answer, Parsed, Time};
use serde::{Deserialize, Serialize};
use vme_migrations::{Read, Transaction};
use vme_service::Result;
use xep0332::Jid;

use crate::{
    Entry, Side, Submission,
    desk::{Desk, Writes},
    store,
};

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

/// Enters the submissions as if one after the other. `sender` is where an aggregator delivers their schedules.
pub async fn submit(
    transaction: &mut Transaction,
    side: Side,
    mut submissions: Vec<Submission>,
    sender: Option<&Jid>,
    now: Time,
) -> Result<Receipt> {
    give_ids(transaction, side, &mut submissions).await?;
    let mut receipt = Receipt::default();
    let mut submissions = submissions.into_iter().peekable();
    while submissions.peek().is_some() {
        // Within a part no offer comes twice, so the part can be read and written in bulk.
        let mut seen = HashSet::new();
        let mut is_first =
            |next: &Submission| next.id().is_empty() || seen.insert((next.owner.clone(), next.id().to_owned()));
        let part: Vec<_> = std::iter::from_fn(|| submissions.next_if(&mut is_first)).collect();
        let mut book = store::find_many(transaction, part.iter().map(|one| (&*one.owner, one.id())).collect()).await?;
        let last_number = transaction.count("offers", part.len() as i64).await?;
        let mut desk = Desk { side, sender, now, receipt: &mut receipt, writes: Writes::default() };
        for (number, submission) in (last_number - part.len() as i64 + 1..).zip(part) {
            let old = book.remove(&(submission.owner.clone(), submission.id().to_owned()));
            desk.take(number, submission, old);
        }
        let Writes { removed, added, updated, withdrawn } = desk.writes;
        store::remove(transaction, &removed, now).await?;
        store::insert(transaction, added).await?;
        store::save(transaction, &updated).await?;
        receipt.ended.extend(store::withdraw(transaction, side, withdrawn, now).await?);
        receipt.ended.extend(removed);
    }
    Ok(receipt)
}

/// Gives each valid offer without an id its owner's next unused number. Such offers come from one owner at a time.
///
/// An agent puts a word first, so that its ids never meet those that the same home is given by the aggregator.
async fn give_ids(transaction: &mut Transaction, side: Side, submissions: &mut [Submission]) -> Result<()> {
    let is_nameless = |one: &Submission| matches!(&one.parsed, Parsed::Offer(offer) if offer.id.is_empty());
    let Some(first) = submissions.iter().find(|one| is_nameless(one)) else { return Ok(()) };
    let prefix = match side {
        Side::Agent => format!("{}-", first.device.as_deref().unwrap_or("offer")),
        Side::Aggregator => String::new(),
    };
    let (owner, counter) = (first.owner.clone(), format!("ids {}/{prefix}", first.owner));
    let named: HashSet<_> = submissions.iter().map(|one| one.id().to_owned()).collect();
    let mut nameless: Vec<_> = submissions.iter_mut().filter(|one| is_nameless(one)).rev().collect();
    let mut last = transaction.counter(&counter).await?;
    let mut at_once = nameless.len();
    while !nameless.is_empty() {
        let ids: Vec<_> = (last + 1..).take(at_once).map(|number| format!("{prefix}{number}")).collect();
        let stored = store::find_many(transaction, ids.iter().map(|id| (&*owner, &**id)).collect()).await?;
        for id in ids {
            let is_free = !named.contains(&id) && !stored.contains_key(&(owner.clone(), id.clone()));
            last += i64::from(!nameless.is_empty());
            if let Some(submission) = nameless.pop_if(|_| is_free) {
                submission.set_id(id);
            }
        }
        // The owner has used some of these numbers itself, and may have used many more.
        at_once = at_once.max(1000);
    }
    Ok(transaction.count_up_to(&counter, last).await?)
}
