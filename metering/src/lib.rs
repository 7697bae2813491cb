//! The market's meter readings.

use vme_migrations::Database;
use vme_service::{Context, Outbox, Result, Routes};

#[derive(Clone)]
pub struct Meters {
    context: Context,
}

impl Meters {
    pub async fn start(context: &Context, _: &Database, _: &Outbox) -> Result<Self> {
        Ok(Self { context: context.clone() })
    }

    pub fn routes(&self) -> Routes<Self> {
        Routes::part(&self.context)
    }
}
