//! Changing records. Nobody sees a change, not even its maker, until it is on disk.

use std::{any::Any, collections::BTreeSet, sync::Arc};

use chrono::SubsecRound;
use tokio::sync::{Mutex, MutexGuard};
use vme_migrations::Transaction;
use vme_service::{Deed, Result};

use super::{
    Catalogue, Record,
    records::{Account, Entry, Grant, Row, StoreRule, Stored, Subscription, System, check_size},
};
use crate::{Core, authorization::accounting};

/// Held from reading the catalogue to changing it, across the wait for the disk. It is true while memory may lag
/// behind the disk: a commit can happen although its answer is lost.
pub type Editing = Mutex<bool>;

type Change = Box<dyn FnOnce(&mut Catalogue) + Send>;

pub struct Edit<'a> {
    core: &'a Arc<Core>,
    pub transaction: Transaction,
    changes: Vec<Change>,
    /// The names whose rights change, and the services for which the orchestrator may now choose otherwise.
    members: BTreeSet<String>,
    definitions: BTreeSet<i64>,
    in_doubt: MutexGuard<'a, bool>,
}

impl Core {
    pub(crate) async fn edit(self: &Arc<Self>) -> Result<Edit<'_>> {
        let mut in_doubt = self.editing.lock().await;
        let transaction = self.parts.database.write().await?;
        if *in_doubt {
            let catalogue = Catalogue::load(&self.parts.database).await?;
            *self.catalogue.write() = catalogue;
            self.fill_directory();
            self.resume();
            *in_doubt = false;
        }
        let (changes, members, definitions) = Default::default();
        Ok(Edit { core: self, transaction, changes, members, definitions, in_doubt })
    }

    /// Looks at the catalogue, which must never be held across a wait.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Catalogue) -> T) -> T {
        look(&self.catalogue.read())
    }
}

impl Edit<'_> {
    pub async fn add<T: Record>(&mut self, record: T) -> Result<Row<T>> {
        self.put(None, record).await
    }

    /// Adds a record, or puts it in the place of `old`.
    pub async fn put<T: Record>(&mut self, old: Option<&Row<T>>, record: T) -> Result<Row<T>> {
        check_size(T::KIND, &record)?;
        let now = self.core.now().trunc_subsecs(0);
        let row = Arc::new(match old {
            Some(old) => Stored { updated_at: now, ..old.with(record) },
            None => Stored { id: self.transaction.count(T::KIND, 1).await?, record, created_at: now, updated_at: now },
        });
        self.transaction.put_document(T::KIND, &row.id.to_string(), &row).await?;
        self.touch(&row, old.is_some());
        let copy = row.clone();
        self.changes.push(Box::new(|catalogue| T::table_mut(catalogue).insert(copy)));
        Ok(row)
    }

    /// The same, unless that would change nothing.
    pub async fn keep<T: Record + PartialEq>(&mut self, old: Option<Row<T>>, record: T) -> Result<Row<T>> {
        match old {
            Some(old) if old.record == record => Ok(old),
            old => self.put(old.as_ref(), record).await,
        }
    }

    /// Finds or adds a record that is nothing but its name.
    pub async fn named<T: Record<Group = String> + PartialEq>(&mut self, record: T) -> Result<Row<T>> {
        let old = self.core.read(|catalogue| T::table(catalogue).named(&record.key().0).cloned());
        self.keep(old, record).await
    }

    /// Finds or adds a system. A key or metadata that it is given replace those that it had.
    pub async fn system(&mut self, mut system: System) -> Result<Row<System>> {
        let old = self.core.read(|catalogue| catalogue.system(&system).cloned());
        if let Some(old) = &old {
            system.authentication_info = system.public_key().or(old.authentication_info.as_deref()).map(Into::into);
            system.metadata = system.metadata.or_else(|| old.metadata.clone());
        }
        self.keep(old, system).await
    }

    /// Removes records that no other needs.
    pub async fn remove<T: Record>(&mut self, rows: Vec<Row<T>>) -> Result<()> {
        for row in rows {
            self.transaction.delete_document(T::KIND, &row.id.to_string()).await?;
            if T::KIND == Subscription::KIND {
                crate::event_handler::delivery::forget_cursor(&mut self.transaction, row.id).await?;
            }
            self.touch(&row, false);
            self.changes.push(Box::new(move |catalogue| T::table_mut(catalogue).remove(row.id)));
        }
        Ok(())
    }

    /// Removes a record and all that need it. The audit trail names `actor` for the rules among them.
    pub async fn remove_with_dependents<T: Record>(&mut self, row: Row<T>, actor: &str) -> Result<()> {
        let (grants, store_rules) = (self.dependents::<Grant, T>(&row), self.dependents::<StoreRule, T>(&row));
        if !grants.is_empty() || !store_rules.is_empty() {
            let detail = serde_json::json!({"rules": grants.len(), "storeRules": store_rules.len(), "with": T::KIND, "id": row.id});
            self.audit(Deed::new(actor, "rule.remove", detail)).await?;
        }
        self.remove(grants).await?;
        self.remove(store_rules).await?;
        self.remove(self.dependents::<Entry, T>(&row)).await?;
        self.remove(self.dependents::<Subscription, T>(&row)).await?;
        self.remove(vec![row]).await
    }

    fn dependents<D: Record, T: Record>(&self, row: &Row<T>) -> Vec<Row<D>> {
        self.core.read(|catalogue| D::table(catalogue).needing(row).cloned().collect())
    }

    pub async fn audit(&mut self, deed: Deed) -> Result<()> {
        accounting::record(&mut self.transaction, self.core.now(), deed).await
    }

    /// Notes what must be looked at again once this record has changed.
    fn touch<T: Record>(&mut self, row: &Row<T>, replaces: bool) {
        let record: &dyn Any = &row.record;
        if let Some(account) = record.downcast_ref::<Account>() {
            self.members.insert(account.identity.name.clone());
        } else if let Some(grant) = record.downcast_ref::<Grant>() {
            self.members.insert(self.core.read(|catalogue| catalogue.system_name(grant.consumer).into()));
            self.definitions.insert(grant.definition);
        } else if let Some(Entry { definition, .. }) = record.downcast_ref() {
            self.definitions.insert(*definition);
        } else if let Some(StoreRule { definition, .. }) = record.downcast_ref() {
            self.definitions.insert(*definition);
        } else if replaces {
            self.definitions.extend(self.dependents::<Entry, T>(row).iter().map(|entry| entry.definition));
        }
    }

    /// Returns once the changes hold in every process that is connected.
    pub async fn commit(self) -> Result<()> {
        let Self { core, transaction, changes, members, definitions, mut in_doubt } = self;
        if let Err(error) = transaction.commit().await {
            *in_doubt = true;
            core.run_by(core.now(), "reloading", async |core| core.edit().await.map(|_| None));
            return Err(error.into());
        }
        {
            let mut catalogue = core.catalogue.write();
            changes.into_iter().for_each(|change| change(&mut catalogue));
        }
        members.iter().for_each(|name| core.update_directory(name));
        drop(in_doubt);
        core.review_choices(definitions);
        if !members.is_empty() {
            core.followers.wait_for(core.parts.gate.directory.version()).await;
        }
        Ok(())
    }
}
