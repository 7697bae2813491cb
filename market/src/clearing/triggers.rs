//! When the market clears by itself.

use chrono::TimeDelta;
use flexoffer::{Slot, Time};
use serde::{Deserialize, Serialize};
use vme_migrations::{Read, Transaction};
use vme_service::{Notice, Result};

use super::archive::Cause;
use crate::{Market, conditions::KIND, settings::Gate};

const OWED: &str = "clearing owed";
/// Changes are gathered, so that a trickle of bids does not keep the planner busy.
const GATHER: TimeDelta = TimeDelta::seconds(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Bids,
    /// The aggregators hear of it, and bid again without being invited.
    Conditions,
}

/// Changes that no clearing has seen yet. It is stored with them, and so outlives a crash.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Owed {
    changes: i64,
    /// The first slot that was open at the first change. It is cleared once more, also if its gate has closed since.
    pub from: Slot,
}

impl Owed {
    pub async fn read(source: impl Read) -> Result<Option<Self>> {
        Ok(source.document(KIND, OWED).await?)
    }

    /// Notes that a clearing has seen these changes. Any that came while it ran were for `open` or later.
    pub async fn settle(seen: Option<Self>, open: Slot, transaction: &mut Transaction) -> Result<()> {
        match Self::read(&mut *transaction).await? {
            Some(owed) if Some(owed) != seen => {
                transaction.put_document(KIND, OWED, &Self { from: open, ..owed }).await?
            }
            _ => transaction.delete_document(KIND, OWED).await?,
        }
        Ok(())
    }
}

impl Market {
    /// Commits a change together with the duty to clear again.
    pub(crate) async fn commit_change(
        &self,
        mut transaction: Transaction,
        change: Change,
        notices: Vec<Notice>,
    ) -> Result<()> {
        let (now, gate) = (self.context.now(), Gate::read(&mut transaction).await?);
        let owed = Owed::read(&mut transaction).await?.unwrap_or(Owed { changes: 0, from: gate.first_open(now) });
        transaction.put_document(KIND, OWED, &Owed { changes: owed.changes + 1, ..owed }).await?;
        // A commit whose answer was lost may have happened, and the caller's next try would then change nothing.
        let committed = self.outbox.commit(transaction, notices).await;
        self.clear_by((now + GATHER).min(gate.closes(gate.first_open(now))));
        if change == Change::Bids {
            self.meet_soon();
        }
        committed
    }

    /// Takes up what a stop left undone.
    pub(crate) fn resume(&self) {
        self.clear_by(self.context.now());
        self.doubt_by(self.context.now());
        self.meet_soon();
    }

    fn clear_by(&self, time: Time) {
        self.context.run_by(time, "the clearing", self.clone(), |market| async move {
            if Owed::read(&market.database).await?.is_none() {
                return Ok(None);
            }
            once(market.clear(Cause::Change, Vec::new()).await)
        });
    }

    pub(super) fn meet_soon(&self) {
        self.context.run_by(self.context.now() + GATHER, "the meeting", self.clone(), |market| async move {
            once(market.meet().await)
        });
    }

    pub(super) fn doubt_by(&self, time: Time) {
        self.context
            .run_by(time, "confirmations", self.clone(), |market| async move { market.doubt_the_unconfirmed().await });
    }
}

/// What the planner has refused, it would refuse again. The next change brings another try.
fn once<T>(outcome: Result<T>) -> Result<Option<Time>> {
    match outcome {
        Err(problem) if problem.is_final() => tracing::warn!("the market cannot clear: {problem}"),
        outcome => drop(outcome?),
    }
    Ok(None)
}
