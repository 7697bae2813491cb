//! The job that keeps the aggregator up to date.

use axum::http::Method;
use flexoffer::{State, Time};
use serde_json::value::RawValue;
use vme_offer_book::{self as book, Entry, Reply};
use vme_service::{
    Api, Result,
    messages::{OfferNews, Run},
};

use crate::{Agent, controller};

const BATCH: i64 = 2000;
/// Leaves room below the largest body that the aggregator takes.
const BATCH_BYTES: usize = 32 << 20;

impl Agent {
    pub(crate) fn report_soon(&self) {
        self.context.run_by(self.context.now(), "reporting to the aggregator", self.clone(), report);
    }

    /// Notes where new offers go before they do, since a schedule is taken only from there and may come at once.
    async fn address_new_offers(&self) -> Result<()> {
        if book::select(&self.database, "unsent > 0 AND peer IS NULL LIMIT 1", vec![]).await?.is_empty() {
            return Ok(());
        }
        let aggregator = self.context.provider(Api::HOSTED_OFFERS).await?;
        let mut transaction = self.database.write().await?;
        let sql = "UPDATE offers SET peer = $1 WHERE unsent > 0 AND peer IS NULL";
        transaction.execute(sql, vec![aggregator.to_string().into()]).await?;
        Ok(transaction.commit().await?)
    }
}

async fn report(agent: Agent) -> Result<Option<Time>> {
    agent.address_new_offers().await?;
    let condition = "unsent > 0 AND peer = (SELECT MIN(peer) FROM offers WHERE unsent > 0) ORDER BY number LIMIT $1";
    let mut entries = book::select(&agent.database, condition, vec![BATCH.into()]).await?;
    let Some(aggregator) = entries.first().and_then(|entry| entry.peer.clone()) else { return Ok(None) };
    let (mut items, mut bytes) = (Vec::new(), 0);
    for entry in &entries {
        let item = news(entry)?;
        bytes += item.terms.as_ref().map_or(0, |terms| terms.get().len());
        items.push(item);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    entries.truncate(items.len());
    let reply: Reply = agent.context.call(Method::POST, &aggregator, "/hosted", &items).await?;

    let mut transaction = agent.database.write().await?;
    // Only an offer that is still `offered` waits for an answer, and none returns to that state.
    let waiting = entries.iter().filter(|entry| entry.state == State::Offered);
    let keys = waiting.map(|entry| (&*entry.owner, &*entry.id)).collect();
    let mut current = book::find_many(&mut transaction, keys).await?;
    let mut answered = Vec::new();
    for (sent, answer) in entries.iter().zip(reply.flex_offer) {
        // The answer is not for an offer that has replaced the one that was sent.
        let entry = current.remove(&(sent.owner.clone(), sent.id.clone())).filter(|entry| entry.number == sent.number);
        if let Some(mut entry) = entry {
            controller::answered(&mut entry, answer.state, answer.state_reason, agent.context.now())?;
            answered.push(entry);
        }
    }
    book::save(&mut transaction, &answered).await?;
    book::mark_sent(&mut transaction, &entries).await?;
    // This also has the job run again, for the next batch.
    agent.commit(transaction, &[]).await?;
    Ok(None)
}

/// Only where an offer stands now is told, so a long outage leaves no backlog of stale messages.
fn news(entry: &Entry) -> Result<OfferNews> {
    let executed = entry.state == State::Executed;
    let terms = if entry.is_live() || executed { Some(RawValue::from_string(entry.terms.json()?)?) } else { None };
    let run = entry.schedule.clone().filter(|_| entry.firm).map(|schedule| Run { schedule, executed });
    Ok(OfferNews { owner: entry.owner.clone(), id: entry.id.clone(), terms, run })
}
