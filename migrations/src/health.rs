//! Whether a database works, as its writer last found.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::{Error, Result, error::Kind};

#[derive(Clone)]
pub(crate) struct Health {
    name: Arc<str>,
    failure: Arc<Mutex<Option<Error>>>,
    losses: Arc<AtomicU64>,
}

impl Health {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), failure: Arc::default(), losses: Arc::default() }
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    /// Spares callers the wait for a server that is known to be away.
    pub fn check_connected(&self) -> Result<()> {
        self.failure().filter(|error| error.kind == Kind::Lost).map_or(Ok(()), Err)
    }

    /// Grows whenever the connection is found lost.
    pub fn losses(&self) -> u64 {
        self.losses.load(Relaxed)
    }

    pub fn fail(&self, error: Error) {
        self.losses.fetch_add(u64::from(error.kind == Kind::Lost), Relaxed);
        if self.failure.lock().replace(error.clone()).is_none() {
            tracing::error!("the database {} has failed: {error}", self.name);
        }
    }

    pub fn recover(&self) {
        if self.failure.lock().take().is_some() {
            tracing::warn!("the database {} works again", self.name);
        }
    }
}
