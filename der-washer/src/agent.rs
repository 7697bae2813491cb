//! Talking with the home's agent, by HTTP over XMPP.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, Limited};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};
use xep0332::{Body, Client, Incoming, Jid, Sender};

use crate::washer::{Washer, schedule};

/// Their names and minutes.
const PROGRAMS: [(&str, u32); 2] = [("quick", 30), ("cotton", 90)];
const LARGEST_BODY: usize = 128 << 10;
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Agent {
    pub address: Jid,
    pub client: Client,
    /// The washer's id at the agent.
    pub device: String,
    /// The XMPP resource at which the washer takes schedules.
    pub resource: String,
    pub rated_watts: f64,
    pub washer: Arc<Mutex<Washer>>,
    /// Tells the washer's loop that it may have something to do.
    pub changed: Arc<Notify>,
}

impl Agent {
    /// Takes schedules and sends readings, for ever.
    pub async fn talk(self, incoming: Incoming) {
        let agent = Arc::new(self);
        let serving = agent.clone();
        let service = tower::service_fn(move |request| {
            let agent = serving.clone();
            async move { Ok::<_, Infallible>(respond(agent.take_schedule(request).await)) }
        });
        tokio::join!(incoming.serve(service), agent.keep_informed());
    }

    async fn take_schedule(&self, request: Request<Body>) -> Result<Value, (StatusCode, anyhow::Error)> {
        if request.extensions().get() != Some(&Sender(self.address.clone())) {
            return Err((StatusCode::FORBIDDEN, anyhow!("this washer listens only to its agent")));
        }
        if (request.method(), request.uri().path()) != (&Method::PUT, "/schedule") {
            return Err((StatusCode::NOT_FOUND, anyhow!("this washer serves only PUT /schedule")));
        }
        let runs = read(request.into_body()).await.and_then(|body| schedule::parse(&body));
        let runs = runs.map_err(|error| (StatusCode::BAD_REQUEST, error))?;
        tracing::info!(runs = runs.len(), next = ?runs.iter().map(|run| run.periods.start()).min(), "a schedule came");
        let begun = self.washer.lock().follow(runs);
        self.changed.notify_one();
        Ok(json!({"begun": begun.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error))?}))
    }

    /// Announces the washer after each login, since the agent then sends what holds now.
    async fn keep_informed(&self) {
        let (mut is_announced, mut pause) = (false, LOOK_EVERY);
        loop {
            if self.client.jid().is_none() {
                (is_announced, pause) = (false, LOOK_EVERY);
            } else if let Err(error) = self.inform(&mut is_announced).await {
                if pause == LOOK_EVERY {
                    tracing::warn!(agent = %self.address, "will keep trying: {error:#}");
                }
                pause = LONGEST_PAUSE.min(pause * 2);
            } else {
                pause = LOOK_EVERY;
            }
            sleep(pause).await;
        }
    }

    async fn inform(&self, is_announced: &mut bool) -> Result<()> {
        if !*is_announced {
            self.announce().await.context("cannot announce the washer")?;
            tracing::info!(agent = %self.address, device = self.device, "announced the washer");
            *is_announced = true;
        }
        loop {
            let readings = self.washer.lock().unsent_readings();
            if readings.is_empty() {
                return Ok(());
            }
            match self.call(Method::POST, "/readings", Some(json!(readings))).await? {
                (status, _) if status.is_success() => {}
                // They would be refused for ever, and hold up all later ones.
                (StatusCode::BAD_REQUEST, why) => tracing::error!(?readings, why, "the agent refused readings"),
                (status, why) => {
                    *is_announced = status != StatusCode::NOT_FOUND;
                    bail!("cannot send readings: {status} {why}");
                }
            }
            self.washer.lock().delivered(&readings);
            self.changed.notify_one();
        }
    }

    async fn announce(&self) -> Result<()> {
        let known = match self.call(Method::GET, "", None).await? {
            (StatusCode::OK, known) => serde_json::from_str(&known)?,
            (StatusCode::NOT_FOUND, _) => Value::Null,
            (status, why) => bail!("{status} {why}"),
        };
        match self.call(Method::PUT, "", Some(self.description(&known))).await? {
            (status, _) if status.is_success() => Ok(()),
            (status, why) => bail!("{status} {why}"),
        }
    }

    /// The owner's name for the washer, and the programs and rules that the owner has added, stay as they are `known`.
    fn description(&self, known: &Value) -> Value {
        let own = PROGRAMS
            .map(|(name, minutes)| json!({"name": name, "minutes": minutes, "powerKw": self.rated_watts / 1000.0}));
        let is_added = |program: &&Value| own.iter().all(|own| own["name"] != program["name"]);
        let programs: Vec<_> =
            own.iter().chain(known["programs"].as_array().into_iter().flatten().filter(is_added)).collect();
        json!({
            "kind": "appliance",
            "name": known["name"].as_str().unwrap_or("Washing machine"),
            "controller": self.resource,
            "runsSchedules": true,
            "programs": programs,
            "rules": known["rules"].as_array().cloned().unwrap_or_default(),
        })
    }

    /// Calls a resource below the washer's own at the agent.
    async fn call(&self, method: Method, below: &str, body: Option<Value>) -> Result<(StatusCode, String)> {
        let request = Request::builder()
            .method(method)
            .uri(format!("/ders/{}{below}", self.device))
            .header(CONTENT_TYPE, "application/json")
            .body(Full::<Bytes>::from(body.map(|body| body.to_string()).unwrap_or_default()))?;
        let (head, body) = self.client.send(&self.address, request).await.into_parts();
        if let Some(error) = head.extensions.get::<xep0332::Error>() {
            bail!(error.clone());
        }
        Ok((head.status, String::from_utf8_lossy(&read(body).await?).into()))
    }
}

async fn read(body: Body) -> Result<Bytes> {
    let whole = Limited::new(body, LARGEST_BODY).collect().await;
    Ok(whole.map_err(|error| anyhow!("cannot read a body of up to {LARGEST_BODY} bytes: {error}"))?.to_bytes())
}

fn respond(outcome: Result<Value, (StatusCode, anyhow::Error)>) -> Response<Full<Bytes>> {
    let (status, kind, body) = match outcome {
        Ok(body) => (StatusCode::OK, "application/json", body),
        Err((status, error)) => {
            let problem =
                json!({"status": status.as_u16(), "title": status.canonical_reason(), "detail": format!("{error:#}")});
            (status, "application/problem+json", problem)
        }
    };
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(kind));
    response
}
