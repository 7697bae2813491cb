//! Arrowhead's core services, in its 4.x wire format: who is there, who may, and who is best.
//!
//! They share one database and live at fixed addresses.

mod authority;
mod authorization;
mod catalogue;
mod identities;
mod orchestrator;
mod records;
mod registry;

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;
use vme_migrations::Database;
use vme_service::{Context, Directory, Jobs, Result, Service};
use xep0332::BareJid;
use xmpp_hub::ScramKeys;

pub use authority::{Authority, Certified};
pub use identities::{Enrolled, Enrolment};

use catalogue::Catalogue;

pub struct Core {
    database: Database,
    directory: Directory,
    jobs: Jobs,
    domain: String,
    authority: Authority,
    catalogue: RwLock<Catalogue>,
    /// Held from reading the catalogue to changing it, across the wait for the disk.
    editing: tokio::sync::Mutex<()>,
    logins: RwLock<HashMap<BareJid, ScramKeys>>,
}

impl Core {
    /// Loads what is stored, and fills `directory`.
    pub async fn open(
        database: Database,
        directory: Directory,
        jobs: Jobs,
        domain: String,
        authority: Authority,
    ) -> Result<Arc<Self>> {
        let catalogue = Catalogue::load(&database).await?;
        directory.set_rules(catalogue.grants());
        let (catalogue, editing, logins) = (RwLock::new(catalogue), Default::default(), Default::default());
        let core = Self { database, directory, jobs, domain, authority, catalogue, editing, logins };
        core.load_identities().await?;
        Ok(Arc::new(core))
    }

    pub fn registry(self: &Arc<Self>, context: &Context) -> Service {
        registry::service(self.clone(), context)
    }

    pub fn authorization(self: &Arc<Self>, context: &Context) -> Service {
        authorization::service(self.clone(), context)
    }

    pub fn orchestrator(self: &Arc<Self>, context: &Context) -> Service {
        orchestrator::service(self.clone(), context)
    }
}
