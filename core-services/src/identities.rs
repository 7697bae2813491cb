//! Enrolling systems. Their secrets are handed out once, and only hashes are kept.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use vme_migrations::Read;
use vme_service::{Identity, JsonBody, Problem, Result, Role, compute, new_secret, token_hash};
use xep0332::BareJid;
use xmpp_hub::ScramKeys;

use crate::{
    Core,
    records::{List, System, name},
};

const KIND: &str = "identity";
const OPERATOR: &str = "operator";
const LONGEST_LOCATION: usize = 256;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Account {
    identity: Identity,
    token_hash: String,
    login: ScramKeys,
}

/// The body of `POST /authorization/mgmt/identities`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Enrolment {
    pub name: String,
    pub role: Role,
    pub location: Option<String>,
    pub jid: Option<BareJid>,
}

/// Its answer.
#[derive(Serialize, Deserialize)]
pub struct Enrolled {
    #[serde(flatten)]
    pub identity: Identity,
    pub token: String,
    pub password: String,
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Core {
    pub(crate) async fn load_identities(&self) -> Result<()> {
        self.database.documents(KIND).await?.into_iter().for_each(|account| self.admit(account));
        Ok(())
    }

    /// Makes `token` the operator's. Its file is the only record of it, so deleting that file replaces it.
    pub fn set_operator(&self, token: &str) -> Result<()> {
        let identity = Identity {
            name: OPERATOR.into(),
            role: Role::Operator,
            location: String::new(),
            jid: self.jid_for(OPERATOR)?,
        };
        self.directory.add(identity, Some(token_hash(token)));
        Ok(())
    }

    /// What the XMPP hub checks a login against.
    pub fn login(&self, jid: &BareJid) -> Option<ScramKeys> {
        self.logins.read().get(jid).cloned()
    }

    fn admit(&self, account: Account) {
        self.logins.write().insert(account.identity.jid.clone(), account.login);
        self.directory.add(account.identity, Some(account.token_hash));
    }

    fn jid_for(&self, name: &str) -> Result<BareJid> {
        BareJid::new(&format!("{name}@{}", self.domain)).map_err(Problem::invalid)
    }

    fn identity_for(&self, form: Enrolment) -> Result<Identity> {
        let name = name("name", &form.name)?;
        let location = form.location.unwrap_or_default().trim().to_owned();
        if form.role.is_service() {
            return Err(Problem::invalid("role must be operator, home, trader, grid or system"));
        }
        if location.len() > LONGEST_LOCATION {
            return Err(Problem::invalid(format!("location is longer than {LONGEST_LOCATION} bytes")));
        }
        let jid = form.jid.map_or_else(|| self.jid_for(&name), Ok)?;
        if jid.node().is_none() {
            return Err(Problem::invalid("jid must be an account, such as home@example.org"));
        }
        Ok(Identity { name, role: form.role, location, jid })
    }
}

pub async fn enroll(
    State(core): State<Arc<Core>>,
    JsonBody(form): JsonBody<Enrolment>,
) -> Result<(StatusCode, Json<Enrolled>)> {
    let identity = core.identity_for(form)?;
    let (token, password) = (new_secret(), new_secret());
    let login = compute({
        let password = password.clone();
        move || Ok(ScramKeys::derive(&password))
    });
    let account = Account { identity: identity.clone(), token_hash: token_hash(&token), login: login.await? };
    let certified = core.authority.certify_system(&identity.name).map_err(Problem::internal)?;

    let mut edit = core.edit().await?;
    if let Some(holder) = core.directory.by_name(&identity.name).or_else(|| core.directory.by_jid(&identity.jid)) {
        return Err(Problem::conflict(format!("The identity {} ({}) already exists.", holder.name, holder.jid)));
    }
    edit.transaction.put_document(KIND, &identity.name, &account).await?;
    // Rules name their consumer by the id of a system.
    edit.find_or_add(System::new(identity.name.clone(), identity.jid.to_string(), 0).normalised()?, System::is).await?;
    edit.commit_then(|| core.admit(account)).await?;

    let authority = core.authority.certificate().to_owned();
    let enrolled =
        Enrolled { identity, token, password, authority, certificate: certified.certificate, key: certified.key };
    Ok((StatusCode::CREATED, Json(enrolled)))
}

pub async fn list(State(core): State<Arc<Core>>) -> Result<Json<List<Identity>>> {
    let accounts: Vec<Account> = core.database.documents(KIND).await?;
    Ok(Json(accounts.into_iter().map(|account| account.identity).collect()))
}
