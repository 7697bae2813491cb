//! Telling the aggregators that prices or limits have changed.

use axum::http::Method;
use flexoffer::Time;
use futures::future::join_all;
use vme_migrations::{Read, Transaction};
use vme_service::{Api, Result};

use crate::Market;

const CHANGES: &str = "changes";
const ANNOUNCED: &str = "changes announced";

impl Market {
    /// Commits a change together with the duty to announce it.
    pub(crate) async fn commit_change(&self, mut transaction: Transaction) -> Result<()> {
        transaction.count(CHANGES, 1).await?;
        transaction.commit().await?;
        self.announce();
        Ok(())
    }

    pub(crate) fn announce(&self) {
        self.context.run_by(self.context.now(), "announcing changes", self.clone(), tell_listeners);
    }
}

async fn tell_listeners(Market { context, database, .. }: Market) -> Result<Option<Time>> {
    let changes = database.counter(CHANGES).await?;
    if changes > database.counter(ANNOUNCED).await? {
        let listeners = context.providers(Api::MARKET_NEWS).await?;
        let told = join_all(listeners.iter().map(|listener| context.send(Method::POST, listener, "/news", &()))).await;
        told.into_iter().collect::<Result<()>>()?;
        let mut transaction = database.write().await?;
        transaction.count_up_to(ANNOUNCED, changes).await?;
        transaction.commit().await?;
    }
    Ok(None)
}
