//! Authorization: the rules that grant more than a role does.

use std::{collections::BTreeSet, sync::Arc};

use axum::{Json, extract::State, http::StatusCode, routing::get};
use serde::Deserialize;
use vme_service::{Api, Context, ErrorForm, JsonBody, Problem, Result, Routes, Service};

use crate::{
    Core,
    catalogue::{Record, delete, list, show},
    identities,
    records::{Definition, Grant, Interface, List, Stored, System},
};

pub fn service(core: Arc<Core>, context: &Context) -> Service {
    Routes::new(context)
        .add(Api::MANAGEMENT, "/mgmt/identities", get(identities::list).post(identities::enroll))
        .add(Api::MANAGEMENT, "/mgmt/intracloud", get(list::<Grant>).post(grant))
        .add(Api::MANAGEMENT, "/mgmt/intracloud/{id}", get(show::<Grant>).delete(delete::<Grant>))
        .finish(core, ErrorForm::Arrowhead)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewGrants {
    consumer_id: i64,
    provider_ids: BTreeSet<i64>,
    service_definition_ids: BTreeSet<i64>,
    interface_ids: BTreeSet<i64>,
}

async fn grant(
    State(core): State<Arc<Core>>,
    JsonBody(form): JsonBody<NewGrants>,
) -> Result<(StatusCode, Json<List<Stored<Grant>>>)> {
    let mut edit = core.edit().await?;
    let consumer: Stored<System> = core.by_id(form.consumer_id)?;
    let providers = all::<System>(&core, "providerIds", &form.provider_ids)?;
    let definitions = all::<Definition>(&core, "serviceDefinitionIds", &form.service_definition_ids)?;
    let interfaces = all::<Interface>(&core, "interfaceIds", &form.interface_ids)?;
    let held = core.find(|grant: &Grant| grant.consumer_system.id == consumer.id);
    let mut added = Vec::new();
    for provider in &providers {
        for definition in &definitions {
            if held
                .iter()
                .any(|held| (held.provider_system.id, held.service_definition.id) == (provider.id, definition.id))
            {
                continue;
            }
            let grant = Grant {
                consumer_system: consumer.clone(),
                provider_system: provider.clone(),
                service_definition: definition.clone(),
                interfaces: interfaces.clone(),
            };
            added.push(edit.add(grant).await?);
        }
    }
    edit.commit().await?;
    Ok((StatusCode::CREATED, Json(added.into_iter().collect())))
}

fn all<T: Record>(core: &Core, field: &str, ids: &BTreeSet<i64>) -> Result<Vec<Stored<T>>> {
    if ids.is_empty() {
        return Err(Problem::invalid(format!("{field} is empty")));
    }
    ids.iter().map(|id| core.by_id(*id)).collect()
}
