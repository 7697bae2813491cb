//! A server with default settings on a clock that stands still, so that no round starts by itself.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use vme_core_services::Enrolled;
use xep0332::{Client, Incoming, Login};

pub struct Server {
    process: Child,
    folder: TempDir,
    pub http: String,
    xmpp: String,
    pub token: String,
    client: reqwest::Client,
}

impl Server {
    pub fn start() -> Result<Self> {
        // Not in /tmp, which may be in memory.
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let process = launch(&folder, "127.0.0.1:0", "127.0.0.1:0")?;
        let read = |name: &str| fs::read_to_string(folder.path().join(name));
        let addresses: toml::Table = read("server.toml")?.parse()?;
        let [http, xmpp] =
            ["http", "xmpp"].map(|key| addresses[key].as_str().unwrap_or_default().replace("http://", ""));
        let (token, client) = (read("operator.token")?.trim().into(), reqwest::Client::builder().no_proxy().build()?);
        Ok(Self { process, folder, http, xmpp, token, client })
    }

    /// Kills it, and returns the time from its new start until it serves.
    pub fn restart(&mut self) -> Result<Duration> {
        self.process.kill()?;
        self.process.wait()?;
        let began = Instant::now();
        self.process = launch(&self.folder, &self.http, &self.xmpp)?;
        self.client = reqwest::Client::builder().no_proxy().build()?;
        Ok(began.elapsed())
    }

    /// `VmRSS` for now, `VmHWM` for the peak.
    pub fn megabytes(&self, figure: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find(|line| line.starts_with(figure)).context("no such figure")?;
        Ok(line.split_whitespace().nth(1).context("no value")?.parse::<u64>()? * 1024 / 1_000_000)
    }

    /// As the operator.
    pub async fn call(&self, method: &str, path: &str, body: impl ToString) -> Result<String> {
        let request = self.client.request(method.parse()?, format!("http://{}{path}", self.http));
        let response = request.bearer_auth(&self.token).body(body.to_string()).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{method} {path}: {text}");
        Ok(text)
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Result<Value> {
        Ok(serde_json::from_str(&self.call("POST", path, body).await?)?)
    }

    pub async fn enroll(&self, name: &str, role: &str) -> Result<Enrolled> {
        let form = json!({"name": name, "role": role});
        Ok(serde_json::from_value(self.post("/authorization/mgmt/identities", form).await?)?)
    }

    pub async fn log_in(&self, enrolled: &Enrolled) -> Result<(Client, Incoming)> {
        let tls = xep0332::trusting(enrolled.authority.as_bytes())?;
        let (jid, password) = (format!("{}/bench", enrolled.identity.jid).parse()?, enrolled.password.clone());
        Ok(xep0332::connect(Login::Client { server: self.xmpp.clone(), jid, password, tls }).await?)
    }
}

fn launch(folder: &TempDir, http: &str, xmpp: &str) -> Result<Child> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vme"));
    command.args(["serve", "--http", http, "--xmpp", xmpp, "--simulated-time", "2030-03-05T00:00:00Z", "--data"]);
    let mut process = command.arg(folder.path()).stdout(Stdio::piped()).spawn()?;
    let lines = BufReader::new(process.stdout.as_mut().context("no output")?).lines();
    ensure!(lines.take(2).count() == 2, "the server did not start");
    Ok(process)
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
