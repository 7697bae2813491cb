//! What every vme service needs: callers and their rights, errors, time, and calling another service.

mod access;
mod context;
mod directory;
mod extract;
mod gate;
mod jobs;
pub mod messages;
mod problem;
mod routes;

pub use access::{Api, Identity, Role};
pub use context::{Context, XMPP_INTERFACE, path_segment};
pub use directory::{Directory, Rule, new_secret, token_hash};
pub use extract::{Caller, JsonBody, Paging, Scope, read_json};
pub use jobs::Jobs;
pub use problem::{ErrorForm, Problem, Result, compute, explain_errors};
pub use routes::{Routes, Service};
