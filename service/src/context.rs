//! A service's surroundings, and its calls to others. They go over XMPP, also within one process.

use std::{fmt::Display, sync::Arc, time::Duration};

use axum::{
    body::{Body, to_bytes},
    http::{Method, Request, StatusCode, header},
};
use flexoffer::Time;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use xep0332::{BareJid, Client, Jid};

use crate::{Api, Directory, Jobs, Problem, Result, Role, read_json};

pub const XMPP_INTERFACE: &str = "XMPP-SECURE-JSON";
/// A service may have to clear a large book before it answers. A home or a device has no such excuse.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(300);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Context {
    /// Its component is `NAME.DOMAIN`, and its HTTP routes are under `/NAME`.
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub directory: Directory,
    pub jobs: Jobs,
    pub link: Client,
}

impl Context {
    pub fn now(&self) -> Time {
        self.jobs.now()
    }

    /// Has this service's job `name` run by `time`. See [`Jobs::run_by`].
    pub fn run_by<S, F>(&self, time: Time, name: impl Display, state: S, work: fn(S) -> F)
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Option<Time>>> + Send + 'static,
    {
        self.jobs.run_by(time, format!("{}: {name}", self.name), move || work(state.clone()));
    }

    /// The providers that the orchestrator offers this service, best first.
    pub async fn providers(&self, api: Api) -> Result<Vec<Jid>> {
        let form = json!({
            "requesterSystem": self.system(),
            "requestedService": {"serviceDefinitionRequirement": api.name, "interfaceRequirements": [XMPP_INTERFACE]},
            "orchestrationFlags": {"overrideStore": true},
        });
        let reply: Value = self.call(Method::POST, &self.core("orchestrator")?, "/orchestration", &form).await?;
        let found = reply["response"].as_array().into_iter().flatten();
        Ok(found.filter_map(|found| found["provider"]["address"].as_str()?.parse().ok()).collect())
    }

    pub async fn provider(&self, api: Api) -> Result<Jid> {
        let best = self.providers(api).await?.into_iter().next();
        best.ok_or_else(|| Problem::unavailable(format!("the orchestrator knows no provider of {}", api.name)))
    }

    /// Lists this service in the registry, unless an earlier start has.
    pub async fn register(&self, apis: &[Api]) -> Result<()> {
        let registry = self.core("serviceregistry")?;
        let registrations = apis.iter().map(async |api| {
            let form =
                json!({"serviceDefinition": api.name, "providerSystem": self.system(), "interfaces": [XMPP_INTERFACE]});
            match self.send(Method::POST, &registry, "/register", &form).await {
                Err(problem) if problem.detail.ends_with("already exists.") => Ok(()),
                result => result,
            }
        });
        futures::future::try_join_all(registrations).await.map(drop)
    }

    pub async fn get<T: DeserializeOwned + Send + 'static>(&self, to: &Jid, resource: &str) -> Result<T> {
        self.answer(to, self.exchange(Method::GET, to, resource, Vec::new()).await?).await
    }

    pub async fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        method: Method,
        to: &Jid,
        resource: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<T> {
        self.answer(to, self.exchange(method, to, resource, serde_json::to_vec(body)?).await?).await
    }

    /// A call of which only the success matters.
    pub async fn send(&self, method: Method, to: &Jid, resource: &str, body: &(impl Serialize + Sync)) -> Result<()> {
        self.exchange(method, to, resource, serde_json::to_vec(body)?).await.map(drop)
    }

    async fn exchange(&self, method: Method, to: &Jid, resource: &str, body: Vec<u8>) -> Result<axum::body::Bytes> {
        let role = self.directory.by_jid(&to.to_bare()).map_or(Role::System, |identity| identity.role);
        let link = self.link.clone().with_timeout(if role.is_service() { SERVICE_TIMEOUT } else { CLIENT_TIMEOUT });
        let request = Request::builder().method(method).uri(resource).header(header::CONTENT_TYPE, "application/json");
        let response = link.send(to, request.body(Body::from(body)).map_err(Problem::invalid)?).await;
        let status = response.status();
        let body = to_bytes(Body::new(response.into_body()), role.largest_body()).await;
        let body = body.map_err(|error| Problem::unavailable(format!("{to} broke off its answer: {error}")))?;
        if !status.is_success() {
            return Err(Problem::new(status, format!("{to}: {}", Problem::from_answer(status, &body))));
        }
        Ok(body)
    }

    async fn answer<T: DeserializeOwned + Send + 'static>(&self, from: &Jid, body: axum::body::Bytes) -> Result<T> {
        let unreadable = |problem| Problem::new(StatusCode::BAD_GATEWAY, format!("{from} answered wrongly: {problem}"));
        read_json(body).await.map_err(unreadable)
    }

    /// The core services have fixed addresses.
    fn core(&self, name: &str) -> Result<Jid> {
        BareJid::new(&format!("{name}.{}", self.domain)).map(Jid::from).map_err(Problem::internal)
    }

    /// How Arrowhead describes this service. An XMPP address has no port.
    fn system(&self) -> Value {
        json!({"systemName": self.name, "address": format!("{}.{}", self.name, self.domain), "port": 0})
    }
}

/// An id as it must stand in a path.
pub fn path_segment(id: &str) -> impl Display {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    percent_encoding::utf8_percent_encode(id, RESERVED)
}
