//! Delivering schedules to those who sent their offers by XMPP. Those who used HTTP fetch them.

use axum::http::Method;
use flexoffer::Time;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
use vme_migrations::{Read, Row};
use vme_offer_book::{self as book, Entry};
use vme_service::{Problem, Result, compute, messages::Assignment, path_segment};
use xep0332::Jid;

use crate::Aggregator;

const BATCH: i64 = 2000;
const SINGLES_AT_ONCE: usize = 8;

impl Aggregator {
    pub(crate) async fn deliver_all(&self) -> Result<()> {
        for row in self.database.rows("SELECT DISTINCT peer FROM offers WHERE unsent > 0", vec![]).await? {
            self.deliver_to(row.try_get::<&str, _>(0)?.parse().map_err(Problem::internal)?);
        }
        Ok(())
    }

    /// Each peer has a job of its own, so that one that is away delays no other.
    pub(crate) fn deliver_to(&self, peer: Jid) {
        self.context.run_by(self.context.now(), format!("delivery to {peer}"), (self.clone(), peer), deliver);
    }
}

async fn deliver((Aggregator { context, database, .. }, peer): (Aggregator, Jid)) -> Result<Option<Time>> {
    let condition = "peer = $1 AND unsent > 0 ORDER BY number LIMIT $2";
    let entries = book::select(&database, condition, vec![peer.to_string().into(), BATCH.into()]).await?;
    if entries.is_empty() {
        return Ok(None);
    }
    let now = context.now();
    let (entries, assignments) = compute(move || {
        let assignments: Vec<_> =
            entries.par_iter().with_min_len(256).filter_map(|entry| assignment(entry, now)).collect();
        Ok((entries, assignments))
    })
    .await?;

    if book::is_agent(&peer) {
        context.send(Method::PUT, &peer, "/schedules", &assignments).await?;
    } else {
        let (context, peer) = (&context, &peer);
        let send = |Assignment { id, schedule, .. }| async move {
            match context
                .send(Method::PUT, peer, &format!("/flexoffers/{}/schedule", path_segment(&id)), &schedule)
                .await
            {
                // A peer that takes no deliveries can still fetch its schedule.
                Err(problem) if problem.is_final() => Ok(()),
                result => result,
            }
        };
        stream::iter(assignments).map(send).buffer_unordered(SINGLES_AT_ONCE).try_collect::<()>().await?;
    }

    let mut transaction = database.write().await?;
    book::mark_sent(&mut transaction, &entries).await?;
    transaction.commit().await?;
    Ok((entries.len() as i64 == BATCH).then_some(now))
}

/// None for a schedule that has ended, which ends the retries for a peer that never comes back.
fn assignment(entry: &Entry, now: Time) -> Option<Assignment> {
    let (offer, schedule) = (entry.offer().ok()?, entry.schedule.as_ref()?);
    let schedule = (schedule.start + offer.duration() > now).then(|| entry.wire_schedule(&offer))??;
    Some(Assignment { owner: entry.owner.clone(), id: entry.id.clone(), schedule })
}
