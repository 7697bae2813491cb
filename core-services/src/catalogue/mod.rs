//! All records, in memory and indexed. They are changed on disk first.

pub mod edit;
pub mod lenient;
pub mod management;
pub mod records;
pub mod views;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Serialize, de::DeserializeOwned};
use vme_migrations::{Database, Read};
use vme_service::{Problem, Result};

use records::{Account, Definition, Entry, Grant, Interface, Row, StoreRule, Subscription, System};

pub trait Record: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &str;
    /// What its table is indexed by.
    type Group: Ord + Clone + Send + Sync;

    /// Its group, and its place within that.
    fn key(&self) -> (Self::Group, i64);
    /// The ids and kinds of the records that it cannot outlive.
    fn needs(&self) -> Vec<(i64, &'static str)>;
    fn table(catalogue: &Catalogue) -> &Table<Self>;
    fn table_mut(catalogue: &mut Catalogue) -> &mut Table<Self>;
}

macro_rules! catalogue {
    ($($table:ident: $record:ty = $kind:literal,
       by $group:ty: |$this:ident| $key:expr, needs [$($field:ident: $other:ty),*];)*) => {
        pub struct Catalogue {
            $(pub $table: Table<$record>,)*
        }

        impl Catalogue {
            pub async fn load(database: &Database) -> Result<Self> {
                Ok(Self { $($table: Table::load(database).await?,)* })
            }
        }

        $(impl Record for $record {
            const KIND: &str = $kind;
            type Group = $group;

            fn key(&self) -> ($group, i64) {
                let $this = self;
                $key
            }

            fn needs(&self) -> Vec<(i64, &'static str)> {
                vec![$((self.$field, <$other>::KIND)),*]
            }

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
    accounts: Account = "identity",
        by String: |account| (account.identity.name.clone(), 0), needs [];
    systems: System = "system",
        by String: |system| (system.system_name.clone(), system.port.into()), needs [];
    definitions: Definition = "service definition",
        by String: |definition| (definition.service_definition.clone(), 0), needs [];
    interfaces: Interface = "interface",
        by String: |interface| (interface.interface_name.clone(), 0), needs [];
    entries: Entry = "entry",
        by i64: |entry| (entry.definition, entry.provider), needs [provider: System, definition: Definition];
    grants: Grant = "rule",
        by i64: |grant| (grant.consumer, grant.definition),
        needs [consumer: System, provider: System, definition: Definition];
    store_rules: StoreRule = "store rule",
        by i64: |rule| (rule.consumer, rule.definition),
        needs [consumer: System, provider: System, definition: Definition, interface: Interface];
    subscriptions: Subscription = "subscription",
        by String: |subscription| (subscription.event_type.clone(), subscription.subscriber),
        needs [subscriber: System];
}

pub struct Table<T: Record> {
    by_id: HashMap<i64, Row<T>>,
    by_key: BTreeMap<(T::Group, i64, i64), Row<T>>,
    by_need: BTreeSet<((i64, &'static str), i64)>,
}

impl<T: Record> Table<T> {
    async fn load(database: &Database) -> Result<Self> {
        let mut table = Self { by_id: HashMap::new(), by_key: BTreeMap::new(), by_need: BTreeSet::new() };
        database.documents(T::KIND).await?.into_iter().for_each(|row| table.insert(row));
        Ok(table)
    }

    fn insert(&mut self, row: Row<T>) {
        self.remove(row.id);
        let (group, place) = row.key();
        self.by_key.insert((group, place, row.id), row.clone());
        self.by_need.extend(row.needs().into_iter().map(|need| (need, row.id)));
        self.by_id.insert(row.id, row);
    }

    fn remove(&mut self, id: i64) {
        let Some(row) = self.by_id.remove(&id) else { return };
        let (group, place) = row.key();
        self.by_key.remove(&(group, place, id));
        row.needs().into_iter().for_each(|need| _ = self.by_need.remove(&(need, id)));
    }

    /// Those that cannot outlive this record.
    pub fn needing<N: Record>(&self, needed: &Row<N>) -> impl Iterator<Item = &Row<T>> + use<'_, T, N> {
        let need = (needed.id, N::KIND);
        self.by_need.range((need, 0)..=(need, i64::MAX)).filter_map(|(_, id)| self.get(*id))
    }

    pub fn get(&self, id: i64) -> Option<&Row<T>> {
        self.by_id.get(&id)
    }

    /// The same, for an id that a caller has named.
    pub fn find(&self, id: i64) -> Result<Row<T>> {
        self.get(id).cloned().ok_or_else(|| Problem::conflict(format!("there is no {} with the id {id}", T::KIND)))
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Row<T>> {
        self.by_key.values()
    }

    pub fn group<G: Into<T::Group>>(&self, group: G) -> impl Iterator<Item = &Row<T>> + use<'_, T, G> {
        let group = group.into();
        self.by_key.range((group.clone(), i64::MIN, 0)..=(group, i64::MAX, i64::MAX)).map(|(_, row)| row)
    }

    pub fn at<G: Into<T::Group>>(&self, group: G, place: i64) -> impl Iterator<Item = &Row<T>> + use<'_, T, G> {
        let group = group.into();
        self.by_key.range((group.clone(), place, 0)..=(group, place, i64::MAX)).map(|(_, row)| row)
    }
}

impl<T: Record<Group = String>> Table<T> {
    /// In a table that has one record for each name.
    pub fn named(&self, name: &str) -> Option<&Row<T>> {
        self.group(name.to_owned()).next()
    }
}

impl Catalogue {
    pub fn system(&self, like: &System) -> Option<&Row<System>> {
        self.systems.at(like.system_name.clone(), like.port.into()).find(|system| system.is(like))
    }

    /// The same, for one that a caller has named.
    pub fn registered(&self, like: &System) -> Result<Row<System>> {
        let System { system_name, address, port, .. } = like;
        let unknown =
            || Problem::conflict(format!("the system {system_name} at {address}, port {port}, is not registered"));
        self.system(like).cloned().ok_or_else(unknown)
    }

    pub fn system_name(&self, id: i64) -> &str {
        self.systems.get(id).map_or("", |system| &system.system_name)
    }

    /// The records that belong to a system of this name.
    pub fn of_name<T: Record>(&self, name: &str) -> impl Iterator<Item = &Row<T>> {
        self.systems.group(name.to_owned()).flat_map(|system| T::table(self).needing(system))
    }

    /// A caller is known by its name alone, so it has the rules of every system of that name.
    pub fn grants_of(&self, consumer: &str) -> impl Iterator<Item = &Row<Grant>> {
        self.systems.group(consumer.to_owned()).flat_map(|system| self.grants.group(system.id))
    }

    pub fn grants_for(&self, consumer: &str, definition: i64) -> impl Iterator<Item = &Row<Grant>> {
        self.systems.group(consumer.to_owned()).flat_map(move |system| self.grants.at(system.id, definition))
    }
}
