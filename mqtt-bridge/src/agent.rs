//! Calling the home's agent.

use anyhow::{Result, ensure};
use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    http::{Method, Request, header::CONTENT_TYPE},
};
use chrono::{DateTime, Utc};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use tower::ServiceExt;

pub type Time = DateTime<Utc>;

/// What the bridge needs to know of a device at the agent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Der {
    pub id: String,
    pub kind: String,
    pub name: Option<String>,
    pub power_kw: Option<f64>,
    pub min_power_kw: Option<f64>,
    pub capacity_kwh: Option<f64>,
    pub setpoint: Option<Setpoint>,
    pub offer: Option<Offer>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setpoint {
    pub power_kw: f64,
    pub until: Option<Time>,
    #[serde(default)]
    pub curtailed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    state: Option<String>,
    next_start: Option<Time>,
    deadline: Option<Time>,
}

pub struct Agent(pub Router);

impl Agent {
    pub async fn devices(&self) -> Result<Vec<Der>> {
        #[derive(Deserialize)]
        struct All {
            ders: Vec<Der>,
        }
        Ok(serde_json::from_slice::<All>(&self.call(Method::GET, "/ders", Body::empty()).await?)?.ders)
    }

    pub async fn report(&self, id: &str, status: &impl Serialize) -> Result<()> {
        self.call(Method::PUT, &path(id, "status"), serde_json::to_vec(status)?.into()).await.map(drop)
    }

    /// `start` or `cancel`.
    pub async fn act(&self, id: &str, action: &str) -> Result<()> {
        self.call(Method::POST, &path(id, action), Body::empty()).await.map(drop)
    }

    async fn call(&self, method: Method, path: &str, body: Body) -> Result<Bytes> {
        let request =
            Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json").body(body)?;
        let Ok(response) = self.0.clone().oneshot(request).await;
        let (status, body) = (response.status(), to_bytes(response.into_body(), usize::MAX).await?);
        ensure!(status.is_success(), "{status} {}", String::from_utf8_lossy(&body));
        Ok(body)
    }
}

fn path(id: &str, resource: &str) -> String {
    format!("/ders/{}/{resource}", utf8_percent_encode(id, NON_ALPHANUMERIC))
}
