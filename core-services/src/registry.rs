//! The Service Registry: who provides what.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
    routing::{delete, get, post},
};
use flexoffer::Time;
use serde::{Deserialize, Serialize};
use vme_service::{Api, Caller, Context, ErrorForm, JsonBody, Problem, Result, Role, Routes, Service};

use crate::{
    Core,
    catalogue::{self, list, show},
    records::{Definition, Entry, Grant, Interface, Metadata, Security, Stored, System, name},
};

pub fn service(core: Arc<Core>, context: &Context) -> Service {
    Routes::new(context)
        .add(Api::DISCOVERY, "/register", post(register))
        .add(Api::DISCOVERY, "/unregister", delete(unregister))
        .add(Api::DISCOVERY, "/query", post(query))
        .add(Api::MANAGEMENT, "/mgmt", get(list::<Entry>))
        .add(Api::MANAGEMENT, "/mgmt/{id}", get(show::<Entry>).delete(catalogue::delete::<Entry>))
        .add(Api::MANAGEMENT, "/mgmt/systems", get(list::<System>).post(add_system))
        .add(Api::MANAGEMENT, "/mgmt/systems/{id}", get(show::<System>).delete(delete_system))
        .add(Api::MANAGEMENT, "/mgmt/services", get(list::<Definition>))
        .add(Api::MANAGEMENT, "/mgmt/interfaces", get(list::<Interface>))
        .finish(core, ErrorForm::Arrowhead)
}

/// Only the operator may act under another's name.
pub fn check_name(caller: &Caller, system: &System) -> Result<()> {
    let allowed = caller.role == Role::Operator || caller.name == system.system_name;
    allowed.then_some(()).ok_or_else(|| Problem::forbidden(format!("{} is not {}", caller.name, system.system_name)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registration {
    service_definition: String,
    provider_system: System,
    service_uri: Option<String>,
    end_of_validity: Option<Time>,
    secure: Option<Security>,
    metadata: Option<Metadata>,
    version: Option<i32>,
    interfaces: Vec<String>,
}

async fn register(
    State(core): State<Arc<Core>>,
    caller: Caller,
    JsonBody(form): JsonBody<Registration>,
) -> Result<(StatusCode, Json<Stored<Entry>>)> {
    let provider = form.provider_system.normalised()?;
    check_name(&caller, &provider)?;
    let definition = Definition { service_definition: name("serviceDefinition", &form.service_definition)? };
    // Otherwise anybody could pose as an aggregator, and be sent every home's offers.
    if Api::named(&definition.service_definition).is_some() && !caller.role.is_service() {
        return Err(Problem::forbidden(format!(
            "{} is reserved for vme's own services",
            definition.service_definition
        )));
    }
    let interface_names = form.interfaces.iter().map(|text| Ok(Interface::parse(text)?.interface_name));
    let interface_names = interface_names.collect::<Result<BTreeSet<_>>>()?;
    if !(1..=16).contains(&interface_names.len()) {
        return Err(Problem::invalid("interfaces must name 1 to 16 interfaces"));
    }
    let service_uri = form.service_uri.unwrap_or_default();

    let mut edit = core.edit().await?;
    let twins = core.find(|entry: &Entry| {
        entry.provider.is(&provider) && *entry.service_definition == definition && entry.service_uri == service_uri
    });
    if !twins.iter().all(|twin| has_expired(twin, core.jobs.now())) {
        let (service, system) = (definition.service_definition, provider.system_name);
        return Err(Problem::conflict(format!("The service {service} of {system} already exists.")));
    }
    edit.remove(twins).await?;
    let mut interfaces = Vec::new();
    for interface_name in interface_names {
        interfaces.push(edit.find_or_add(Interface { interface_name }, Interface::eq).await?);
    }
    let entry = Entry {
        service_definition: edit.find_or_add(definition, Definition::eq).await?,
        provider: edit.find_or_add(provider, System::is).await?,
        service_uri,
        end_of_validity: form.end_of_validity,
        secure: form.secure.unwrap_or_default(),
        metadata: form.metadata,
        version: form.version.unwrap_or(1),
        interfaces,
    };
    let entry = edit.add(entry).await?;
    edit.commit().await?;
    Ok((StatusCode::CREATED, Json(entry)))
}

fn has_expired(entry: &Entry, now: Time) -> bool {
    entry.end_of_validity.is_some_and(|end| end <= now)
}

#[derive(Deserialize)]
struct Unregistration {
    service_definition: String,
    system_name: String,
    address: String,
    port: u16,
    service_uri: Option<String>,
}

async fn unregister(State(core): State<Arc<Core>>, caller: Caller, Query(form): Query<Unregistration>) -> Result<()> {
    let provider = System::new(form.system_name, form.address, form.port).normalised()?;
    check_name(&caller, &provider)?;
    let service = name("service_definition", &form.service_definition)?;
    let mut edit = core.edit().await?;
    let entries = core.find(|entry: &Entry| {
        entry.provider.is(&provider)
            && entry.service_definition.service_definition == service
            && form.service_uri.as_ref().is_none_or(|uri| *uri == entry.service_uri)
    });
    if entries.is_empty() {
        return Err(Problem::conflict(format!("{} has not registered {service}", provider.system_name)));
    }
    edit.remove(entries).await?;
    edit.commit().await
}

/// Lists mean "any of", and their nulls mean nothing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceQuery {
    service_definition_requirement: String,
    interface_requirements: Option<Vec<Option<String>>>,
    security_requirements: Option<Vec<Option<Security>>>,
    pub metadata_requirements: Option<Metadata>,
    version_requirement: Option<i32>,
    min_version_requirement: Option<i32>,
    max_version_requirement: Option<i32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hits {
    pub service_query_data: Vec<Stored<Entry>>,
    unfiltered_hits: usize,
}

impl ServiceQuery {
    pub fn run(&self, core: &Core) -> Result<Hits> {
        let service = name("serviceDefinitionRequirement", &self.service_definition_requirement)?;
        let now = core.jobs.now();
        let mut entries = core
            .find(|entry: &Entry| entry.service_definition.service_definition == service && !has_expired(entry, now));
        let unfiltered_hits = entries.len();
        entries.retain_mut(|entry| self.narrow(&mut entry.record));
        Ok(Hits { service_query_data: entries, unfiltered_hits })
    }

    /// Leaves the entry only the interfaces asked for, and says whether it matches.
    fn narrow(&self, entry: &mut Entry) -> bool {
        entry.interfaces.retain(|interface| {
            any_of(&self.interface_requirements, |name| name.trim().eq_ignore_ascii_case(&interface.interface_name))
        });
        let lowest = self.version_requirement.or(self.min_version_requirement).unwrap_or(i32::MIN);
        let highest = self.version_requirement.or(self.max_version_requirement).unwrap_or(i32::MAX);
        let has_pair = |(key, value)| entry.metadata.as_ref().and_then(|metadata| metadata.get(key)) == Some(value);
        !entry.interfaces.is_empty()
            && any_of(&self.security_requirements, |secure| *secure == entry.secure)
            && (lowest..=highest).contains(&entry.version)
            && self.metadata_requirements.iter().flatten().all(has_pair)
    }
}

fn any_of<T>(choices: &Option<Vec<Option<T>>>, matches: impl Fn(&T) -> bool) -> bool {
    let mut choices = choices.iter().flatten().flatten().peekable();
    choices.peek().is_none() || choices.any(matches)
}

async fn query(
    State(core): State<Arc<Core>>,
    caller: Caller,
    JsonBody(query): JsonBody<ServiceQuery>,
) -> Result<Json<Hits>> {
    let public = [Api::ORCHESTRATION, Api::DISCOVERY].map(|api| api.name);
    if caller.role != Role::Operator && !public.contains(&query.service_definition_requirement.trim()) {
        return Err(Problem::forbidden("only core services may be queried: ask the orchestrator for any other"));
    }
    query.run(&core).map(Json)
}

async fn add_system(
    State(core): State<Arc<Core>>,
    JsonBody(system): JsonBody<System>,
) -> Result<(StatusCode, Json<Stored<System>>)> {
    let system = system.normalised()?;
    let mut edit = core.edit().await?;
    if !core.find(|other| system.is(other)).is_empty() {
        return Err(Problem::conflict(format!("The system {} already exists.", system.system_name)));
    }
    let system = edit.add(system).await?;
    edit.commit().await?;
    Ok((StatusCode::CREATED, Json(system)))
}

async fn delete_system(State(core): State<Arc<Core>>, Path(id): Path<i64>) -> Result<()> {
    let mut edit = core.edit().await?;
    edit.remove(vec![core.by_id::<System>(id)?]).await?;
    edit.remove(core.find(|entry: &Entry| entry.provider.id == id)).await?;
    edit.remove(core.find(|grant: &Grant| grant.consumer_system.id == id || grant.provider_system.id == id)).await?;
    edit.commit().await
}
