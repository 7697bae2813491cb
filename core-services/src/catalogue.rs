//! All records, read from memory and changed on disk first.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use axum::{
    Json,
    extract::{Path, State},
};
use chrono::SubsecRound;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::MutexGuard;
use vme_migrations::{Database, Read, Transaction};
use vme_service::{Problem, Result, Rule};

use crate::{
    Core,
    records::{Definition, Entry, Grant, Interface, List, Stored, System},
};

type Table<T> = BTreeMap<i64, Stored<T>>;

pub trait Record: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &str;
    fn table(catalogue: &Catalogue) -> &Table<Self>;
    fn table_mut(catalogue: &mut Catalogue) -> &mut Table<Self>;
}

macro_rules! catalogue {
    ($($table:ident: $record:ty = $kind:literal,)*) => {
        pub struct Catalogue {
            $($table: Table<$record>,)*
        }

        impl Catalogue {
            pub async fn load(database: &Database) -> Result<Self> {
                Ok(Self { $($table: load_table(database).await?,)* })
            }
        }

        $(impl Record for $record {
            const KIND: &str = $kind;

            fn table(catalogue: &Catalogue) -> &Table<Self> {
                &catalogue.$table
            }

            fn table_mut(catalogue: &mut Catalogue) -> &mut Table<Self> {
                &mut catalogue.$table
            }
        })*
    };
}

catalogue! {
    systems: System = "system",
    definitions: Definition = "service definition",
    interfaces: Interface = "interface",
    entries: Entry = "entry",
    grants: Grant = "rule",
}

async fn load_table<T: Record>(database: &Database) -> Result<Table<T>> {
    let records: Vec<Stored<T>> = database.documents(T::KIND).await?;
    Ok(records.into_iter().map(|stored| (stored.id, stored)).collect())
}

impl Catalogue {
    pub fn grants(&self) -> HashSet<Rule> {
        let rule = |grant: &Stored<Grant>| Rule {
            consumer: grant.consumer_system.system_name.clone(),
            provider: grant.provider_system.system_name.clone(),
            service: grant.service_definition.service_definition.clone(),
        };
        self.grants.values().map(rule).collect()
    }
}

impl Core {
    pub(crate) fn find<T: Record>(&self, wanted: impl Fn(&T) -> bool) -> Vec<Stored<T>> {
        T::table(&self.catalogue.read()).values().filter(|stored| wanted(stored)).cloned().collect()
    }

    pub(crate) fn by_id<T: Record>(&self, id: i64) -> Result<Stored<T>> {
        let stored = T::table(&self.catalogue.read()).get(&id).cloned();
        stored.ok_or_else(|| Problem::conflict(format!("there is no {} with the id {id}", T::KIND)))
    }

    pub(crate) async fn edit(&self) -> Result<Edit<'_>> {
        let _turn = self.editing.lock().await;
        Ok(Edit {
            core: self,
            transaction: self.database.write().await?,
            changes: Vec::new(),
            grants_changed: false,
            _turn,
        })
    }
}

type Change = Box<dyn FnOnce(&mut Catalogue) + Send>;

/// Changes that nobody sees, not even their maker, until they are on disk.
pub struct Edit<'a> {
    core: &'a Core,
    pub transaction: Transaction,
    changes: Vec<Change>,
    grants_changed: bool,
    _turn: MutexGuard<'a, ()>,
}

impl Edit<'_> {
    pub async fn add<T: Record>(&mut self, record: T) -> Result<Stored<T>> {
        let (id, now) = (self.transaction.count(T::KIND, 1).await?, self.core.jobs.now().trunc_subsecs(0));
        let stored = Stored { id, record, created_at: now, updated_at: now };
        self.transaction.put_document(T::KIND, &id.to_string(), &stored).await?;
        let copy = stored.clone();
        self.change(move |table| table.insert(id, copy));
        Ok(stored)
    }

    pub async fn find_or_add<T: Record>(&mut self, record: T, same: fn(&T, &T) -> bool) -> Result<Stored<T>> {
        match self.core.find(|other| same(&record, other)).pop() {
            Some(stored) => Ok(stored),
            None => self.add(record).await,
        }
    }

    pub async fn remove<T: Record>(&mut self, records: Vec<Stored<T>>) -> Result<()> {
        for Stored { id, .. } in records {
            self.transaction.delete_document(T::KIND, &id.to_string()).await?;
            self.change::<T>(move |table| table.remove(&id));
        }
        Ok(())
    }

    fn change<T: Record>(&mut self, change: impl FnOnce(&mut Table<T>) -> Option<Stored<T>> + Send + 'static) {
        self.grants_changed |= T::KIND == Grant::KIND;
        self.changes.push(Box::new(|catalogue| drop(change(T::table_mut(catalogue)))));
    }

    pub async fn commit(self) -> Result<()> {
        self.commit_then(|| ()).await
    }

    /// Commits, and lets `also` update other memory before the next edit can read it.
    pub async fn commit_then(self, also: impl FnOnce()) -> Result<()> {
        self.transaction.commit().await?;
        also();
        let mut catalogue = self.core.catalogue.write();
        self.changes.into_iter().for_each(|change| change(&mut catalogue));
        if self.grants_changed {
            self.core.directory.set_rules(catalogue.grants());
        }
        Ok(())
    }
}

// The management routes, which work alike for every kind of record.

pub async fn list<T: Record>(State(core): State<Arc<Core>>) -> Json<List<Stored<T>>> {
    Json(core.find(|_| true).into_iter().collect())
}

pub async fn show<T: Record>(State(core): State<Arc<Core>>, Path(id): Path<i64>) -> Result<Json<Stored<T>>> {
    core.by_id(id).map(Json)
}

pub async fn delete<T: Record>(State(core): State<Arc<Core>>, Path(id): Path<i64>) -> Result<()> {
    let mut edit = core.edit().await?;
    edit.remove(vec![core.by_id::<T>(id)?]).await?;
    edit.commit().await
}
