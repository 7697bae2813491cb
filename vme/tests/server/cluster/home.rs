//! A home that is online by XMPP.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use xep0332::{Client, Login};

use super::rig::Cluster;
use crate::harness::{Caller, Inbox, eventually, stamp};

/// XMPP does not tell a caller that the service has died with its request in hand.
const TIMEOUT: Duration = Duration::from_secs(5);
const RESOURCE: &str = "box";

pub struct Home {
    pub name: String,
    pub inbox: Inbox,
    login: Login,
    link: Mutex<(Client, AbortOnDropHandle<()>)>,
}

impl Home {
    pub async fn enroll(cluster: &mut Cluster, name: &str, flags: &[&str]) -> Self {
        cluster.enroll(name, flags);
        Self::log_in(cluster, name, RESOURCE, &cluster.site.xmpp).await
    }

    pub async fn log_in(cluster: &Cluster, name: &str, resource: &str, server: &str) -> Self {
        let (login, inbox) = (cluster.site.login(name, resource, server), Inbox::default());
        let (client, incoming) = xep0332::connect(login.clone()).await.unwrap();
        let link = Mutex::new((client, AbortOnDropHandle::new(inbox.serve(incoming))));
        Self { name: name.into(), inbox, login, link }
    }

    /// A link whose server keeps going away waits ever longer. This does not.
    pub async fn hurry_back(&self) {
        if !self.is_online()
            && let Ok((client, incoming)) = xep0332::connect(self.login.clone()).await
        {
            *self.link.lock() = (client, AbortOnDropHandle::new(self.inbox.serve(incoming)));
        }
    }

    pub fn is_online(&self) -> bool {
        self.link.lock().0.jid().is_some()
    }

    pub fn caller(&self) -> Caller {
        Caller::Xmpp(self.link.lock().0.clone())
    }

    /// The answer, or None if it is one that asks for another try. Any other refusal fails the test.
    pub async fn attempt(&self, method: &str, path: &str, body: &Value) -> Option<Value> {
        let caller = Caller::Xmpp(self.link.lock().0.clone().with_timeout(TIMEOUT));
        let (status, answer) = caller.try_call(method, path, body).await.ok()?;
        assert!(matches!(status, 200..300 | 503 | 504), "{method} {path}: {status} {answer}");
        (status < 300).then_some(answer)
    }

    /// Repeats a request until it succeeds.
    pub async fn insist(&self, method: &str, path: &str, body: &Value) -> Value {
        let mut answer = None;
        eventually(&format!("{method} {path} succeeds"), async || {
            answer = self.attempt(method, path, body).await;
            answer.is_some()
        })
        .await;
        answer.unwrap()
    }

    /// Has the agent offer a device that draws `kw` for so many quarter-hours, between two times.
    pub async fn offer_device(&self, kw: f64, quarters: usize, from: &str, to: &str) -> String {
        let programs = json!([{"name": "only", "energyKwh": vec![kw / 4.0; quarters]}]);
        let device = json!({"kind": "appliance", "programs": programs, "controller": RESOURCE});
        self.caller().put("/agent/ders/washer", device).await;
        let offer = self.caller().post(&format!("/agent/flexoffers/washer/{}/{}", stamp(from), stamp(to)), "").await;
        offer["id"].as_str().unwrap().into()
    }

    /// The highest revision that was delivered for a direct offer.
    pub fn schedule(&self, id: &str) -> Option<Value> {
        let delivered = self.inbox.at(&format!("/flexoffers/{id}/schedule"));
        delivered.into_iter().max_by_key(|schedule| schedule["updateId"].as_i64())
    }

    /// Waits until each of these direct offers has been sent a schedule with this start.
    pub async fn expect_starts(&self, ids: &[impl AsRef<str>], start: &str) {
        let has_it = |id: &str| self.schedule(id).is_some_and(|schedule| schedule["startTime"] == stamp(start));
        eventually(&format!("{} is told to start at {start}", self.name), async || {
            ids.iter().all(|id| has_it(id.as_ref()))
        })
        .await;
    }

    /// The power and the end of each run that its device was told of. A command may be repeated.
    pub fn runs(&self) -> Vec<(f64, String)> {
        let run = |command: &Value| Some((command["powerKw"].as_f64()?, command["until"].as_str()?.to_owned()));
        let mut runs: Vec<_> = self.inbox.at("/power").iter().filter_map(run).collect();
        runs.dedup();
        runs
    }

    /// The last power that its device was told to draw.
    pub fn power(&self) -> f64 {
        self.inbox.at("/power").last().map_or(0.0, |command| command["powerKw"].as_f64().unwrap())
    }
}
