//! The job that moves offers on when they fall due.

use flexoffer::Time;
use vme_migrations::Read;
use vme_offer_book as book;
use vme_service::Result;

use crate::{Agent, controller};

/// Bounds how long other writers wait.
const BATCH: i64 = 1000;

impl Agent {
    pub(crate) fn run_soon(&self) {
        self.context.run_by(self.context.now(), "running schedules", self.clone(), run_due);
    }
}

async fn run_due(agent: Agent) -> Result<Option<Time>> {
    let now = agent.context.now();
    let next = agent.database.integer("SELECT MIN(due) FROM offers WHERE due IS NOT NULL", vec![]).await?;
    let next = next.and_then(Time::from_timestamp_millis);
    if next.is_none_or(|next| next > now) {
        return Ok(next);
    }
    let mut transaction = agent.database.write().await?;
    let values = vec![now.timestamp_millis().into(), BATCH.into()];
    let mut entries = book::select(&mut transaction, "due <= $1 ORDER BY due LIMIT $2", values).await?;
    entries.iter_mut().for_each(|entry| controller::advance(entry, now));
    book::save(&mut transaction, &entries).await?;
    // This also has the job run again, which finds the next due time.
    agent.commit(transaction, &entries).await?;
    Ok(None)
}
