//! What our own services ask of the core, whichever process they run in.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Extension, Json, extract::State};
use tokio::{sync::watch, time::timeout};
use vme_service::{
    Caller, Identity, JsonBody, Problem, Result, Role, XMPP_INTERFACE,
    membership::{Bookmark, CertificateRequest, Certificates, Joining, LONGEST_WAIT_FOR_NEWS, News, Question, proof},
    new_secret, sha256,
};
use xep0332::{Jid, Sender};

use super::identities::deed;
use crate::{
    Core, NAMES,
    catalogue::{
        edit::Edit,
        records::{Account, Definition, Entry, Interface, Row, Security, Subscription, System, name},
    },
};

/// How long a change waits for a process to confirm it. One that is slower gets it when it next asks.
const PATIENCE: Duration = Duration::from_secs(1);

/// The other processes that follow the directory.
pub struct Followers {
    epoch: String,
    /// The version that each has, and when it said so.
    versions: watch::Sender<HashMap<String, (u64, Instant)>>,
}

impl Default for Followers {
    fn default() -> Self {
        Self { epoch: new_secret(), versions: watch::Sender::default() }
    }
}

impl Followers {
    /// Resolves once all that are connected have this version.
    pub async fn wait_for(&self, version: u64) {
        let is_done = |&(has, since): &(u64, Instant)| has >= version || since.elapsed() > 2 * LONGEST_WAIT_FOR_NEWS;
        let mut versions = self.versions.subscribe();
        if timeout(PATIENCE, versions.wait_for(|all| all.values().all(is_done))).await.is_err() {
            self.versions.send_modify(|all| all.retain(|_, follower| is_done(follower)));
        }
    }
}

pub async fn news(State(core): State<Arc<Core>>, caller: Caller, JsonBody(question): JsonBody<Question>) -> Json<News> {
    let (Followers { epoch, versions }, gate) = (&core.followers, &core.parts.gate);
    let known = if question.known.epoch == *epoch { question.known.version } else { 0 };
    versions.send_modify(|all| _ = all.insert(caller.name.clone(), (known, Instant::now())));
    if question.usage.is_empty() {
        let _ = timeout(LONGEST_WAIT_FOR_NEWS, gate.directory.changed_after(known)).await;
    }
    gate.meter.put(question.usage);
    let (version, changes) = gate.directory.changes_after(known);
    Json(News { bookmark: Bookmark { epoch: epoch.clone(), version }, changes })
}

pub async fn certify(
    State(core): State<Arc<Core>>,
    caller: Caller,
    JsonBody(CertificateRequest { hosts, public_key }): JsonBody<CertificateRequest>,
) -> Result<Json<Certificates>> {
    let authority = &core.parts.authority;
    let certificate = authority.certify_server(&caller.name, hosts, &public_key).map_err(Problem::invalid)?;
    Ok(Json(Certificates { certificate, authority: authority.certificate().into() }))
}

/// Gives a component its identity, its entries and its subscriptions.
pub async fn join(
    State(core): State<Arc<Core>>,
    sender: Option<Extension<Sender>>,
    JsonBody(form): JsonBody<Joining>,
) -> Result<()> {
    let identity = core.joiner(sender.map(|Extension(Sender(jid))| jid), &form)?;
    let name = &identity.name;
    // It is starting, so an earlier run of it follows nothing any more.
    core.followers.versions.send_modify(|all| _ = all.remove(name));

    let mut edit = core.edit().await?;
    match core.parts.gate.directory.by_name(name) {
        Some(holder) if holder.role == identity.role => {}
        Some(holder) => {
            return Err(Problem::conflict(format!("the name {name} is taken, by the role {}", holder.role)));
        }
        None => {
            edit.audit(deed(name, "join", &identity)?).await?;
            edit.add(Account::from(identity.clone())).await?;
        }
    }
    let by_xmpp = System { metadata: Some(form.metadata.clone()), ..System::new(name, identity.jid.as_str(), 0)? };
    let by_http = System { metadata: by_xmpp.metadata.clone(), ..System::new(name, &form.http.host, form.http.port)? };
    let http_interface = if form.http.tls { "HTTP-SECURE-JSON" } else { "HTTP-INSECURE-JSON" };
    let mut ways = [(by_xmpp, XMPP_INTERFACE), (by_http, http_interface)];
    // Arrowhead's clients take the first entry that they find for a core service.
    if identity.role == Role::Core {
        ways.reverse();
    }
    let mut definitions = Vec::new();
    for api in &form.apis {
        definitions.push(edit.named(Definition::parse(&api.name)?).await?.id);
    }
    for (system, interface) in ways {
        // The record stays when the host or port changes, since rules name it.
        let same_way = |old: &&Row<System>| (old.port == 0) == (system.port == 0);
        let old = core.read(|catalogue| catalogue.systems.group(name).find(same_way).cloned());
        let (system, interface) = (edit.keep(old, system).await?, edit.named(Interface::parse(interface)?).await?);
        list(&core, &mut edit, &form, &definitions, &system, interface.id).await?;
        if system.port == 0 {
            subscribe(&core, &mut edit, &form, &system).await?;
        }
    }
    edit.commit().await?;
    core.deliver_to_all(|subscriber| subscriber == name);
    core.note_answer(name, true).await
}

impl Core {
    fn joiner(&self, sender: Option<Jid>, form: &Joining) -> Result<Identity> {
        let jid = sender.filter(|jid| jid.node().is_none()).map(Jid::into_bare);
        let label =
            jid.as_ref().and_then(|jid| jid.as_str().strip_suffix(&format!(".{}", self.parts.addresses.domain)));
        let (Some(label), Some(jid)) = (label, &jid) else {
            return Err(Problem::invalid(format!("only a component NAME.{} can join", self.parts.addresses.domain)));
        };
        let name = name("the component", label)?;
        // Comparing hashes gives nothing away by its timing.
        if sha256(&form.proof) != sha256(proof(&self.parts.component_secret, &name)) {
            return Err(Problem::forbidden("VME_COMPONENT_SECRET must be the same in every process"));
        }
        if !form.role.is_service() || NAMES.contains(&name.as_str()) != (form.role == Role::Core) {
            return Err(Problem::invalid(format!("{name} cannot have the role {}", form.role)));
        }
        Ok(Identity::new(&name, form.role, jid.clone()))
    }
}

/// Makes the system's entries those that the form lists.
async fn list(
    core: &Core,
    edit: &mut Edit<'_>,
    form: &Joining,
    definitions: &[i64],
    system: &Row<System>,
    interface: i64,
) -> Result<()> {
    let mut old: HashMap<_, _> = core
        .read(|catalogue| catalogue.entries.needing(system).map(|entry| (entry.definition, entry.clone())).collect());
    let by_http = system.port != 0;
    for (api, &definition) in form.apis.iter().zip(definitions) {
        let entry = Entry {
            definition,
            provider: system.id,
            interfaces: vec![interface],
            service_uri: if by_http { format!("/{}{}", system.system_name, api.path) } else { api.path.clone() },
            end_of_validity: None,
            secure: if by_http && form.http.tls { Security::Certificate } else { Security::NotSecure },
            metadata: system.metadata.clone().filter(|metadata| !metadata.is_empty()),
            version: 1,
        };
        edit.keep(old.remove(&definition), entry).await?;
    }
    edit.remove(old.into_values().collect()).await
}

async fn subscribe(core: &Core, edit: &mut Edit<'_>, form: &Joining, system: &Row<System>) -> Result<()> {
    for wanted in &form.subscriptions {
        let subscription = Subscription {
            event_type: wanted.name.clone(),
            subscriber: system.id,
            jid: system.jid(),
            notify_uri: wanted.path.clone(),
            filter_meta_data: Default::default(),
            sources: Vec::new(),
            start_date: None,
            end_date: None,
        };
        core.subscribe(edit, subscription, None).await?;
    }
    Ok(())
}
