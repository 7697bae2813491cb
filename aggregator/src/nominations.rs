//! Telling the market what each home's offers were scheduled to draw, for its bills and its alerts.

use axum::http::Method;
use chrono::TimeDelta;
use flexoffer::{Slot, Time};
use vme_offer_book::{self as book, Unnominated};
use vme_service::{Api, Result, compute};
use vme_settlement::{Nomination, Receipt};

use crate::Aggregator;

const BATCH: i64 = 500;
/// By then an offer that begins at once has its schedule, and others have come that can travel with it.
const AFTER_A_CHANGE: TimeDelta = TimeDelta::seconds(10);

impl Aggregator {
    pub(crate) fn nominate_soon(&self) {
        self.context.run_by(self.context.now() + AFTER_A_CHANGE, "nominating", self.clone(), nominate);
    }
}

async fn nominate(aggregator: Aggregator) -> Result<Option<Time>> {
    let Aggregator { context, database, planning, .. } = &aggregator;
    // Rounds come first, and one that is under way may change what is due.
    drop(planning.lock().await);
    let now = context.now();
    let due = book::unnominated(database, now, BATCH).await?;
    if due.is_empty() {
        return Ok(Some((Slot::containing(now) + 1).start() + AFTER_A_CHANGE));
    }
    let (due, nominations) = compute(move || {
        let nominations = Vec::from_iter(due.iter().filter_map(|version| nomination(version, now)));
        Ok((due, nominations))
    })
    .await?;
    let market = context.provider(Api::NOMINATIONS).await?;
    let receipt: Receipt = context.call(Method::POST, &market, "/nominations", &nominations).await?;
    if let Some(first) = receipt.refused.first() {
        let owner = nominations.get(first.index).map_or("", |nomination| &nomination.owner);
        tracing::warn!("the market refused {} nominations, one for {owner}: {}", receipt.refused.len(), first.reason);
    }
    let mut transaction = database.write().await?;
    book::mark_nominated(&mut transaction, &due).await?;
    transaction.commit().await?;
    Ok(Some(now))
}

fn nomination(version: &Unnominated, now: Time) -> Option<Nomination> {
    let schedule = version.schedule.as_ref()?;
    let nomination = Nomination {
        device: version.device.clone().unwrap_or_else(|| version.id.clone()),
        version: version.number,
        until: version.ended,
        as_of: now,
        ..Nomination::new(&version.owner, version.offer().ok()?, schedule, version.since)
    };
    Some(if version.is_planned() { nomination } else { nomination.unplanned() })
}
