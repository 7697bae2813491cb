//! Group commit: writers take turns on one connection and share one flush to disk.

use std::sync::Arc;

use sqlx::{AnyConnection, Error, Executor};
use tokio::sync::{mpsc, oneshot};

use crate::Result;

/// Bounds how long the first writer of a group waits for those behind it.
const MOST_IN_A_GROUP: usize = 256;

pub(crate) type Turn = oneshot::Sender<Result<Transaction>>;
type Committed = oneshot::Sender<Result<()>>;

/// A turn at writing. Dropping it undoes its changes and nobody else's.
pub struct Transaction(Option<Loan>);

struct Loan {
    connection: AnyConnection,
    give_back: oneshot::Sender<(AnyConnection, Option<Committed>)>,
}

impl Transaction {
    /// Returns once the changes are on disk.
    pub async fn commit(mut self) -> Result<()> {
        let (committed, outcome) = oneshot::channel();
        self.give_back(Some(committed));
        outcome.await.map_err(|_| Error::WorkerCrashed)?
    }

    pub(crate) fn connection(&mut self) -> &mut AnyConnection {
        &mut self.0.as_mut().expect("only commit and drop give the connection back").connection
    }

    fn give_back(&mut self, committed: Option<Committed>) {
        if let Some(loan) = self.0.take() {
            let _ = loan.give_back.send((loan.connection, committed));
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.give_back(None);
    }
}

pub(crate) async fn turn(writer: &mpsc::UnboundedSender<Turn>) -> Result<Transaction> {
    let (turn, granted) = oneshot::channel();
    writer.send(turn).map_err(|_| Error::WorkerCrashed)?;
    granted.await.map_err(|_| Error::WorkerCrashed)?
}

pub(crate) fn start(connection: AnyConnection) -> mpsc::UnboundedSender<Turn> {
    let (sender, turns) = mpsc::unbounded_channel();
    tokio::spawn(write_groups(connection, turns));
    sender
}

async fn write_groups(mut connection: AnyConnection, mut turns: mpsc::UnboundedReceiver<Turn>) -> Option<()> {
    loop {
        let mut next = Some(turns.recv().await?);
        let mut group = Vec::new();
        let mut health = connection.execute("BEGIN").await.map(drop);
        for served in 1.. {
            let Some(turn) = next.take_if(|_| health.is_ok()) else { break };
            let (give_back, returned) = oneshot::channel();
            // If the writer has stopped waiting, the dropped transaction comes straight back.
            drop(turn.send(Ok(Transaction(Some(Loan { connection, give_back })))));
            let committed;
            (connection, committed) = returned.await.ok()?;
            // A savepoint copies each page that is changed, so a writer has one only if it has others to protect.
            let end_of_turn = match (group.is_empty(), committed.is_some()) {
                (true, true) => "SAVEPOINT turn",
                (true, false) => "ROLLBACK; BEGIN",
                (false, true) => "RELEASE turn; SAVEPOINT turn",
                (false, false) => "ROLLBACK TO turn",
            };
            group.extend(committed);
            health = connection.execute(end_of_turn).await.map(drop);
            if health.is_ok() && served < MOST_IN_A_GROUP {
                next = turns.try_recv().ok();
            }
        }
        if health.is_ok() {
            health = connection.execute("COMMIT").await.map(drop);
        }
        let health = health.map_err(Arc::new);
        if health.is_err() {
            // This fails, harmlessly, where the database has rolled back by itself.
            let _ = connection.execute("ROLLBACK").await;
        }
        let outcome = || health.clone().map_err(|error| Error::AnyDriverError(Box::new(error)));
        for committed in group {
            let _ = committed.send(outcome());
        }
        if let (Some(unserved), Err(error)) = (next, outcome()) {
            let _ = unserved.send(Err(error));
        }
    }
}
