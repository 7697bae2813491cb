//! Calling the server's JSON routes by HTTP.

use anyhow::{Context, Result, bail};
use axum::body::Bytes;
use reqwest::{Body, Client, ClientBuilder, Method, redirect::Policy};
use serde::{Serialize, de::DeserializeOwned};

#[derive(Clone)]
pub struct Http {
    client: Client,
    base: String,
    token: String,
}

/// A token goes to the address that was named, never to a proxy or where a redirect points.
pub fn builder() -> ClientBuilder {
    Client::builder().no_proxy().redirect(Policy::none())
}

impl Http {
    pub fn new(base: &str, token: String) -> Result<Self> {
        Ok(Self { client: builder().tls_certs_only([]).build()?, base: base.into(), token })
    }

    pub fn with_token(&self, token: String) -> Self {
        Self { token, ..self.clone() }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, "").await
    }

    pub async fn json<T: DeserializeOwned>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<T> {
        self.send(method, path, serde_json::to_vec(body)?).await
    }

    pub async fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: impl Into<Body>) -> Result<T> {
        Ok(serde_json::from_slice(&self.bytes(method, path, body).await?)?)
    }

    /// A refusal is a [`vme_service::Problem`].
    pub async fn bytes(&self, method: Method, path: &str, body: impl Into<Body>) -> Result<Bytes> {
        let request = self.client.request(method, format!("{}{path}", self.base)).bearer_auth(&self.token).body(body);
        let response = request.send().await.with_context(|| format!("cannot reach the server at {}", self.base))?;
        let (status, body) = (response.status(), response.bytes().await?);
        if !status.is_success() {
            bail!(vme_service::Problem::from_answer(status, &body));
        }
        Ok(body)
    }
}
