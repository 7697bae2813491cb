//! Requests that come at the same time, entered as one batch. A statement costs much more than a row does.

use std::sync::Arc;

use flexoffer::{Answer, Time};
use tokio::sync::oneshot;
use vme_migrations::{Database, Transaction};
use vme_service::{Problem, Result};

use crate::{Receipt, Reply, Side, Submission, intake::enter, quota::Quotas};

/// The service whose book it is.
pub trait Keeper: Clone + Send + Sync + 'static {
    const SIDE: Side;

    fn database(&self) -> &Database;

    fn now(&self) -> Time;

    /// May refuse what was entered. If several requests were, each is then tried alone.
    fn check_intake(&self, _: &mut Transaction, _: &Receipt) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Commits, and does what follows from the changes.
    fn commit_intake(&self, transaction: Transaction, receipt: &Receipt) -> impl Future<Output = Result<()>> + Send;
}

/// The way into one book.
#[derive(Clone, Default)]
pub struct Intake {
    waiting: Arc<parking_lot::Mutex<Vec<Request>>>,
    /// Held for a whole batch, so that the next one grows meanwhile.
    quotas: Arc<tokio::sync::Mutex<Quotas>>,
}

struct Request {
    submissions: Vec<Submission>,
    answer: oneshot::Sender<Result<Vec<Answer>>>,
}

impl Intake {
    /// Returns once the submissions are on disk. They are entered also if the caller stops waiting.
    pub async fn submit(&self, keeper: &impl Keeper, submissions: Vec<Submission>) -> Result<Reply> {
        let (answer, answered) = oneshot::channel();
        let is_first = {
            let mut waiting = self.waiting.lock();
            waiting.push(Request { submissions, answer });
            waiting.len() == 1
        };
        if is_first {
            tokio::spawn(self.clone().serve_waiting(keeper.clone()));
        }
        Ok(Reply { flex_offer: answered.await.map_err(Problem::internal)?? })
    }

    async fn serve_waiting(self, keeper: impl Keeper) {
        let mut quotas = self.quotas.lock().await;
        let mut batches = vec![std::mem::take(&mut *self.waiting.lock())];
        let mut served = Vec::new();
        while let Some(mut requests) = batches.pop() {
            match prepare(&keeper, &requests, &mut quotas).await {
                // The fault may be one caller's. Halving finds out with few tries.
                Err(_) if requests.len() > 1 && keeper.database().failure().is_none() => {
                    batches.extend([requests.split_off(requests.len() / 2), requests]);
                }
                Err(problem) => served.push((requests, Err(problem))),
                // A failed commit is not tried again, since it may have happened.
                Ok((transaction, receipt)) => {
                    let committed = keeper.commit_intake(transaction, &receipt).await;
                    served.push((requests, committed.map(|()| receipt.answers.into_iter())));
                }
            }
        }
        drop(quotas);
        for (requests, mut answers) in served {
            for Request { submissions, answer } in requests {
                let own = answers.as_mut().map(|answers| answers.take(submissions.len()).collect());
                let _ = answer.send(own.map_err(|problem| problem.clone()));
            }
        }
    }
}

async fn prepare<K: Keeper>(keeper: &K, requests: &[Request], quotas: &mut Quotas) -> Result<(Transaction, Receipt)> {
    let submissions: Vec<_> = requests.iter().flat_map(|request| &request.submissions).collect();
    let mut transaction = keeper.database().write().await?;
    let receipt = enter(&mut transaction, K::SIDE, &submissions, quotas, keeper.now()).await?;
    keeper.check_intake(&mut transaction, &receipt).await?;
    Ok((transaction, receipt))
}
