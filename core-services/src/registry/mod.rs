//! The Service Registry: who provides what.

mod entries;
pub mod presence;
pub mod query;
pub mod systems;

use std::sync::Arc;

use vme_service::{Api, Caller, Context, ErrorForm, Problem, Result, Role, Routes, Service};

use crate::{
    Core,
    catalogue::{
        management::{delete, list, show},
        records::{Definition, Entry, Interface, System},
    },
};

pub fn service(core: Arc<Core>, context: &Context) -> Service {
    Routes::new(context)
        .post(Api::DISCOVERY, "/query", query::query)
        .post(Api::DISCOVERY, "/register", entries::register)
        .delete(Api::DISCOVERY, "/unregister", entries::unregister)
        .post(Api::DISCOVERY, "/register-system", systems::register)
        .delete(Api::DISCOVERY, "/unregister-system", systems::unregister)
        .get(Api::MANAGEMENT, "/mgmt", list::<Entry>)
        .post(Api::MANAGEMENT, "/mgmt", entries::register)
        .get(Api::MANAGEMENT, "/mgmt/{id}", show::<Entry>)
        .delete(Api::MANAGEMENT, "/mgmt/{id}", delete::<Entry>)
        .get(Api::MANAGEMENT, "/mgmt/systems", list::<System>)
        .post(Api::MANAGEMENT, "/mgmt/systems", systems::register)
        .get(Api::MANAGEMENT, "/mgmt/systems/{id}", show::<System>)
        .delete(Api::MANAGEMENT, "/mgmt/systems/{id}", delete::<System>)
        .get(Api::MANAGEMENT, "/mgmt/services", list::<Definition>)
        .post(Api::MANAGEMENT, "/mgmt/services", systems::add_definition)
        .get(Api::MANAGEMENT, "/mgmt/services/{id}", show::<Definition>)
        .delete(Api::MANAGEMENT, "/mgmt/services/{id}", delete::<Definition>)
        .get(Api::MANAGEMENT, "/mgmt/interfaces", list::<Interface>)
        .post(Api::MANAGEMENT, "/mgmt/interfaces", systems::add_interface)
        .get(Api::MANAGEMENT, "/mgmt/interfaces/{id}", show::<Interface>)
        .delete(Api::MANAGEMENT, "/mgmt/interfaces/{id}", delete::<Interface>)
        .post(Api::MANAGEMENT, "/query/multi", query::query_many)
        .finish(core, ErrorForm::Arrowhead)
}

/// Only the operator may act under another's name.
pub fn check_name(caller: &Caller, name: &str) -> Result<()> {
    let allowed = caller.role == Role::Operator || caller.name == name;
    allowed.then_some(()).ok_or_else(|| Problem::forbidden(format!("{} is not {name}", caller.name)))
}

/// Bounds what one caller can have us hold. `held` is only counted for those who have a limit.
pub fn check_quota(caller: &Caller, what: &str, held: impl FnOnce() -> usize) -> Result<()> {
    let most = match caller.role {
        Role::Operator => return Ok(()),
        Role::Home => 100,
        _ => 10_000,
    };
    let refusal = || Problem::conflict(format!("{} has {most} {what}, which is as many as its role may", caller.name));
    (held() < most).then_some(()).ok_or_else(refusal)
}
