//! Offers coming in, from their owners or from an agent that hosts them.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
    http::StatusCode,
};
use flexoffer::{Grid, Parsed, Time};
use rayon::{iter::Either, prelude::*};
use vme_migrations::Transaction;
use vme_offer_book::{self as book, Receipt, Reply, Side, Submission};
use vme_service::{
    Api, Caller, JsonBody, Result, Scope, compute,
    messages::{News, OfferNews},
};

use crate::{Aggregator, agenda::same};

pub async fn submit(
    State(aggregator): State<Aggregator>,
    caller: Caller,
    scope: Scope,
    body: Bytes,
) -> Result<Json<Reply>> {
    let submissions = book::read_submissions(&caller, scope.owner, body).await?;
    aggregator.take(&caller, submissions, Vec::new()).await
}

pub async fn withdraw(
    State(aggregator): State<Aggregator>,
    scope: Scope,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    let mut transaction = aggregator.database.write().await?;
    let entry = book::find(&mut transaction, &scope, &id).await?;
    let withdrawn = book::withdraw(&mut transaction, Side::Aggregator, vec![entry], aggregator.context.now()).await?;
    aggregator.commit_changes(transaction, withdrawn.len(), None).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Answers the items that are offers, in their order.
pub async fn hear_from_agent(
    State(aggregator): State<Aggregator>,
    agent: Caller,
    JsonBody(items): JsonBody<Vec<OfferNews>>,
) -> Result<Json<Reply>> {
    let (submissions, outcomes) = compute(|| {
        Ok(items.into_par_iter().with_min_len(256).partition_map(|item| match &item.news {
            News::Offered(terms) => {
                let mut submission = Submission::new(&item.owner, terms.get());
                submission.set_id(item.id);
                Either::Left(submission)
            }
            _ => Either::Right(item),
        }))
    })
    .await?;
    aggregator.take(&agent, submissions, outcomes).await
}

impl Aggregator {
    async fn take(
        &self,
        caller: &Caller,
        mut submissions: Vec<Submission>,
        outcomes: Vec<OfferNews>,
    ) -> Result<Json<Reply>> {
        self.locate(&mut submissions).await?;
        let (now, sender) = (self.context.now(), caller.address.as_ref());
        let mut transaction = self.database.write().await?;
        let Receipt { answers, changes, earliest_deadline, .. } =
            book::submit(&mut transaction, Side::Aggregator, submissions, sender, now).await?;
        let surprises = record(&mut transaction, outcomes, now).await?;
        self.commit_changes(transaction, changes + surprises, earliest_deadline).await?;
        if let Some(sender) = sender.filter(|_| changes < answers.len()) {
            self.deliver_to(sender.clone());
        }
        Ok(Json(Reply { flex_offer: answers }))
    }

    /// Puts each offer at its owner's enrolled location, unless it names one within that.
    async fn locate(&self, submissions: &mut [Submission]) -> Result<()> {
        let mut grid: Option<Grid> = None;
        for submission in submissions {
            let Parsed::Offer(offer) = &mut submission.parsed else { continue };
            let Some(owner) = self.context.directory.by_name(&submission.owner) else {
                submission.reject(format!("the owner {:?} is not enrolled", submission.owner));
                continue;
            };
            if offer.location.is_empty() {
                offer.location.clone_from(&owner.location);
            }
            if owner.location.is_empty() || offer.location == owner.location {
                continue;
            }
            if grid.is_none() {
                grid = Some(self.context.get(&self.context.provider(Api::GRID).await?, "/grid").await?);
            }
            if !grid.as_ref().is_some_and(|grid| grid.is_within(&offer.location, &owner.location)) {
                let reason =
                    format!("locationID {:?} is outside {:?}, where its owner is", offer.location, owner.location);
                submission.reject(reason);
            }
        }
        Ok(())
    }
}

/// Notes what devices really do, and returns how often that differs from the plan.
async fn record(transaction: &mut Transaction, outcomes: Vec<OfferNews>, now: Time) -> Result<usize> {
    let keys = outcomes.iter().map(|outcome| (&*outcome.owner, &*outcome.id)).collect();
    let mut entries = book::find_many(transaction, keys).await?;
    let (mut changed, mut withdrawn, mut surprises) = (Vec::new(), Vec::new(), 0);
    for OfferNews { owner, id, news } in outcomes {
        let Some(mut entry) = entries.remove(&(owner, id)) else { continue };
        let News::Running { schedule, executed } = news else {
            withdrawn.push(entry);
            continue;
        };
        if entry.schedule.as_ref().is_none_or(|planned| !same(planned, &schedule)) {
            surprises += usize::from(!executed);
            entry.schedule = Some(schedule);
        }
        (entry.state, entry.reason, entry.firm, entry.unsent) = (flexoffer::State::Assigned, None, true, 0);
        entry.due = Some(now);
        if executed {
            entry.close(flexoffer::State::Executed, None);
        }
        changed.push(entry);
    }
    book::save(transaction, &changed).await?;
    Ok(surprises + book::withdraw(transaction, Side::Aggregator, withdrawn, now).await?.len())
}
