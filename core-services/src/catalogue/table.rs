//! The records of one kind, with their indexes.

use std::{
    borrow::Borrow,
    collections::{BTreeSet, HashMap},
    hash::Hash,
};

use vme_migrations::{Database, Read};
use vme_service::{Problem, Result};

use super::{Record, records::Row};

pub struct Table<T: Record> {
    by_id: HashMap<i64, Row<T>>,
    /// Each group is in the order of its records' places, then ids.
    groups: HashMap<T::Group, Vec<(i64, Row<T>)>>,
    by_need: BTreeSet<((i64, &'static str), i64)>,
}

impl<T: Record> Table<T> {
    pub(super) async fn load(database: &Database) -> Result<Self> {
        let mut rows: Vec<Row<T>> = database.documents(T::KIND).await?;
        rows.sort_unstable_by_key(|row| row.id);
        let by_need = rows.iter().flat_map(|row| row.needs().into_iter().map(|need| (need, row.id))).collect();
        let mut table = Self { by_id: HashMap::with_capacity(rows.len()), groups: HashMap::new(), by_need };
        rows.into_iter().for_each(|row| table.index(row));
        Ok(table)
    }

    pub(super) fn insert(&mut self, row: Row<T>) {
        self.remove(row.id);
        self.by_need.extend(row.needs().into_iter().map(|need| (need, row.id)));
        self.index(row);
    }

    fn index(&mut self, row: Row<T>) {
        let (group, place) = row.key();
        let group = self.groups.entry(group).or_default();
        group.insert(group.partition_point(|(at, other)| (*at, other.id) < (place, row.id)), (place, row.clone()));
        self.by_id.insert(row.id, row);
    }

    pub(super) fn remove(&mut self, id: i64) {
        let Some(row) = self.by_id.remove(&id) else { return };
        row.needs().into_iter().for_each(|need| _ = self.by_need.remove(&(need, id)));
        let (key, place) = row.key();
        let Some(group) = self.groups.get_mut(&key) else { return };
        group.retain(|(at, other)| *at != place || other.id != id);
        if group.is_empty() {
            self.groups.remove(&key);
        }
    }

    pub fn get(&self, id: i64) -> Option<&Row<T>> {
        self.by_id.get(&id)
    }

    /// The same, for an id that a caller has named.
    pub fn find(&self, id: i64) -> Result<Row<T>> {
        self.get(id).cloned().ok_or_else(|| Problem::conflict(format!("there is no {} with the id {id}", T::KIND)))
    }

    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = &Row<T>> {
        self.by_id.values()
    }

    fn members<G: Hash + Eq + ?Sized>(&self, group: &G) -> &[(i64, Row<T>)]
    where
        T::Group: Borrow<G>,
    {
        self.groups.get(group).map_or(&[], Vec::as_slice)
    }

    pub fn group<G: Hash + Eq + ?Sized>(&self, group: &G) -> impl Iterator<Item = &Row<T>> + use<'_, T, G>
    where
        T::Group: Borrow<G>,
    {
        self.members(group).iter().map(|(_, row)| row)
    }

    pub fn at<G: Hash + Eq + ?Sized>(&self, group: &G, place: i64) -> impl Iterator<Item = &Row<T>> + use<'_, T, G>
    where
        T::Group: Borrow<G>,
    {
        let members = self.members(group);
        let from_there = &members[members.partition_point(|(at, _)| *at < place)..];
        from_there.iter().take_while(move |(at, _)| *at == place).map(|(_, row)| row)
    }

    /// Those that cannot outlive this record.
    pub fn needing<N: Record>(&self, needed: &Row<N>) -> impl Iterator<Item = &Row<T>> + use<'_, T, N> {
        let need = (needed.id, N::KIND);
        self.by_need.range((need, 0)..=(need, i64::MAX)).filter_map(|(_, id)| self.get(*id))
    }
}

impl<T: Record<Group = String>> Table<T> {
    /// In a table that has one record for each name.
    pub fn named(&self, name: &str) -> Option<&Row<T>> {
        self.group(name).next()
    }
}
