//! Authorization: who is who, what each may do, and what each has done.

pub mod accounting;
pub mod authority;
pub mod identities;
pub mod joining;
mod rules;
mod sessions;
pub mod tokens;

use std::sync::Arc;

use axum::{Json, extract::State};
use vme_service::{Api, Context, ErrorForm, Routes, Service};

use crate::{
    Core,
    catalogue::{
        management::{delete, list, show},
        records::Grant,
    },
};

pub fn service(core: Arc<Core>, context: &Context) -> Service {
    Routes::new(context)
        .get(Api::PUBLIC_KEY, "/publickey", async |State(core): State<Arc<Core>>| Json(core.parts.token_key.public()))
        .get(Api::MANAGEMENT, "/mgmt/intracloud", list::<Grant>)
        .post(Api::MANAGEMENT, "/mgmt/intracloud", rules::grant)
        .get(Api::MANAGEMENT, "/mgmt/intracloud/{id}", show::<Grant>)
        .delete(Api::MANAGEMENT, "/mgmt/intracloud/{id}", delete::<Grant>)
        .post(Api::MANAGEMENT, "/intracloud/check", rules::check)
        .get(Api::MANAGEMENT, "/mgmt/identities", identities::list)
        .post(Api::MANAGEMENT, "/mgmt/identities", identities::enroll)
        .post(Api::MANAGEMENT, "/mgmt/identities/{name}/rotate", identities::rotate)
        .delete(Api::MANAGEMENT, "/mgmt/identities/{name}", identities::revoke)
        .post(Api::SIGN_IN, "/links", sessions::invite)
        .delete(Api::SIGN_IN, "/sessions", sessions::end_all)
        .get(Api::ACCOUNTING, "/mgmt/usage", accounting::usage)
        .get(Api::ACCOUNTING, "/mgmt/audit", accounting::audit)
        .post(Api::JOINING, "/services", joining::join)
        .post(Api::DIRECTORY, "/directory", joining::news)
        .post(Api::SUPPORT, "/certificates", joining::certify)
        .finish(core, ErrorForm::Arrowhead)
}
