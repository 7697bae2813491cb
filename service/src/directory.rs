//! The identities and rules, in memory so that no request waits on a check. Authorization keeps them current.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::RwLock;
use ring::digest;
use xep0332::BareJid;

use crate::{Api, Identity, Role};

/// Lets a consumer use one service of one provider. All three are names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Rule {
    pub consumer: String,
    pub provider: String,
    pub service: String,
}

#[derive(Clone, Default)]
pub struct Directory(Arc<RwLock<Indexes>>);

#[derive(Default)]
struct Indexes {
    by_name: HashMap<String, Arc<Identity>>,
    by_jid: HashMap<BareJid, Arc<Identity>>,
    by_token_hash: HashMap<String, Arc<Identity>>,
    rules: HashSet<Rule>,
}

impl Directory {
    pub fn add(&self, identity: Identity, token_hash: Option<String>) {
        let identity = Arc::new(identity);
        let mut indexes = self.0.write();
        indexes.by_name.insert(identity.name.clone(), identity.clone());
        indexes.by_jid.insert(identity.jid.clone(), identity.clone());
        indexes.by_token_hash.extend(token_hash.map(|hash| (hash, identity)));
    }

    pub fn set_rules(&self, rules: HashSet<Rule>) {
        self.0.write().rules = rules;
    }

    pub fn by_name(&self, name: &str) -> Option<Arc<Identity>> {
        self.0.read().by_name.get(name).cloned()
    }

    pub fn by_jid(&self, jid: &BareJid) -> Option<Arc<Identity>> {
        self.0.read().by_jid.get(jid).cloned()
    }

    pub fn by_token(&self, token: &str) -> Option<Arc<Identity>> {
        self.0.read().by_token_hash.get(&token_hash(token)).cloned()
    }

    /// The one decision behind both the orchestrator's answers and each route's guard.
    pub fn allows(&self, consumer: &str, provider: &str, service: &str) -> bool {
        let indexes = self.0.read();
        let by_role = |role| role == Role::Operator || Api::named(service).is_some_and(|api| api.admits(role));
        let rule = || Rule { consumer: consumer.into(), provider: provider.into(), service: service.into() };
        indexes.by_name.get(consumer).is_some_and(|identity| by_role(identity.role)) || indexes.rules.contains(&rule())
    }
}

/// 256 random bits, as text.
pub fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// A fast hash is enough, since a token is too random to guess.
pub fn token_hash(token: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, token.as_bytes()))
}
