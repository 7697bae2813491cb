//! The Orchestrator: which of the registered providers a consumer may and should use.

use std::sync::Arc;

use axum::{Json, extract::State, routing::post};
use serde::{Deserialize, Serialize};
use vme_service::{Api, Caller, Context, ErrorForm, JsonBody, Result, Routes, Service};

use crate::{
    Core,
    records::{Definition, Entry, Interface, Metadata, Security, Stored, System},
    registry::{ServiceQuery, check_name},
};

pub fn service(core: Arc<Core>, context: &Context) -> Service {
    Routes::new(context).add(Api::ORCHESTRATION, "/orchestration", post(orchestrate)).finish(core, ErrorForm::Arrowhead)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Form {
    requester_system: System,
    requested_service: ServiceQuery,
    orchestration_flags: Option<Flags>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Flags {
    metadata_search: Option<bool>,
    matchmaking: Option<bool>,
}

#[derive(Serialize)]
struct Reply {
    response: Vec<Choice>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Choice {
    provider: Stored<System>,
    service: Stored<Definition>,
    service_uri: String,
    secure: Security,
    metadata: Metadata,
    interfaces: Vec<Stored<Interface>>,
    version: i32,
    authorization_tokens: Option<Metadata>,
    warnings: Vec<&'static str>,
}

async fn orchestrate(
    State(core): State<Arc<Core>>,
    caller: Caller,
    JsonBody(form): JsonBody<Form>,
) -> Result<Json<Reply>> {
    let consumer = form.requester_system.normalised()?;
    check_name(&caller, &consumer)?;
    let flags = form.orchestration_flags.unwrap_or_default();
    let mut query = form.requested_service;
    query.metadata_requirements.take_if(|_| flags.metadata_search != Some(true));
    let allowed = |entry: &Entry| {
        let service = &entry.service_definition.service_definition;
        core.directory.allows(&consumer.system_name, &entry.provider.system_name, service)
    };
    let most = if flags.matchmaking == Some(true) { 1 } else { usize::MAX };
    let entries = query.run(&core)?.service_query_data.into_iter().map(|stored| stored.record);
    Ok(Json(Reply { response: entries.filter(allowed).take(most).map(Choice::from).collect() }))
}

impl From<Entry> for Choice {
    fn from(entry: Entry) -> Self {
        Self {
            provider: entry.provider,
            service: entry.service_definition,
            service_uri: entry.service_uri,
            secure: entry.secure,
            metadata: entry.metadata.unwrap_or_default(),
            interfaces: entry.interfaces,
            version: entry.version,
            authorization_tokens: None,
            warnings: if entry.end_of_validity.is_some() { vec![] } else { vec!["TTL_UNKNOWN"] },
        }
    }
}
