//! Who is connected, and where their stanzas go.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use xmpp_parsers::jid::{BareJid, FullJid, Jid};
use xmpp_wire::{Ending, Outbox, StreamCondition, bare};

const MAX_RESOURCES: usize = 64;
/// Bytes that may wait for a client, from one sender and from all.
const CLIENT_QUEUE: (usize, usize) = (16 << 20, 64 << 20);
/// The same for a component.
const COMPONENT_QUEUE: (usize, usize) = (32 << 20, 256 << 20);

/// The connections of each bare address, oldest first. A component has one, with no resource.
type Accounts = HashMap<String, Vec<(Jid, Arc<Outbox>)>>;

#[derive(Default)]
pub(crate) struct Directory(RwLock<Accounts>);

/// A connection's place in the directory, given up when dropped.
pub(crate) struct Entry<'a> {
    directory: &'a Directory,
    pub jid: Jid,
    pub outbox: Arc<Outbox>,
}

impl Directory {
    fn read(&self) -> RwLockReadGuard<'_, Accounts> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Accounts> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a component, unless it is connected already.
    pub fn add_component(&self, jid: &BareJid) -> Option<Entry<'_>> {
        let mut accounts = self.write();
        (!accounts.contains_key(jid.as_str())).then(|| self.insert(&mut accounts, jid.clone().into(), COMPONENT_QUEUE))
    }

    /// Adds a client, unless its account has too many. It replaces one with the same resource, which is most likely
    /// its own broken connection.
    pub fn add_client(&self, jid: &FullJid) -> Option<Entry<'_>> {
        let mut accounts = self.write();
        let connections = accounts.entry(jid.to_bare().into_inner()).or_default();
        for (_, replaced) in connections.extract_if(.., |(other, _)| other == jid) {
            replaced.close(&Ending::Violation(StreamCondition::Conflict, "another connection took this resource"));
        }
        (connections.len() < MAX_RESOURCES).then(|| self.insert(&mut accounts, jid.clone().into(), CLIENT_QUEUE))
    }

    fn insert(&self, accounts: &mut Accounts, jid: Jid, (from_one, from_all): (usize, usize)) -> Entry<'_> {
        let outbox = Arc::new(Outbox::new(from_one, from_all));
        accounts.entry(bare(jid.as_str()).to_owned()).or_default().push((jid.clone(), outbox.clone()));
        Entry { directory: self, jid, outbox }
    }

    /// The connection with exactly this address. An account's bare address means its newest connection, because
    /// httpx URLs cannot name a resource.
    pub fn find(&self, address: &str) -> Option<Arc<Outbox>> {
        let account = bare(address);
        let accounts = self.read();
        let found = accounts.get(account)?.iter().rfind(|(jid, _)| account == address || jid.as_str() == address);
        found.map(|(_, outbox)| outbox.clone())
    }

    pub fn components(&self) -> Vec<Jid> {
        let accounts = self.read();
        let mut jids: Vec<_> = accounts.values().flatten().map(|(jid, _)| jid).filter(|jid| jid.is_bare()).collect();
        jids.sort();
        jids.into_iter().cloned().collect()
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let account = bare(self.jid.as_str());
        let mut accounts = self.directory.write();
        if let Some(connections) = accounts.get_mut(account) {
            connections.retain(|(_, outbox)| !Arc::ptr_eq(outbox, &self.outbox));
            if connections.is_empty() {
                accounts.remove(account);
            }
        }
    }
}
