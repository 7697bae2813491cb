use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
};

use chrono::{NaiveTime, TimeDelta};
use flexoffer::Time;
use serde_json::{Value, json};
use tempfile::TempDir;
use xep0332::Login;

pub use crate::caller::{Caller, Inbox};
use crate::tls;

pub const SECRET: &str = "the components' secret";

pub fn vme() -> Command {
    Command::new(env!("CARGO_BIN_EXE_vme"))
}

/// A time of day on the day that the tests play on.
pub fn at(time: &str) -> Time {
    let time = NaiveTime::parse_from_str(time, "%H:%M").unwrap();
    "2030-03-05".parse::<chrono::NaiveDate>().unwrap().and_time(time).and_utc()
}

pub fn stamp(time: &str) -> String {
    at(time).to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// A load that draws `kwh` in successive quarter-hours and may start from `earliest` to `latest`.
pub fn shiftable(id: &str, earliest: &str, latest: &str, kwh: &[f64]) -> Value {
    let slices: Vec<_> =
        kwh.iter().map(|kwh| json!({"energyConstraintList": [{"lower": kwh, "upper": kwh}]})).collect();
    json!({"id": id, "startAfterTime": at(earliest), "startBeforeTime": at(latest), "flexOfferProfileConstraints": slices})
}

pub fn car(id: &str, arrival: &str, hours: usize, kw: f64, kwh: f64) -> Value {
    json!({
        "id": id, "startAfterTime": at(arrival), "startBeforeTime": at(arrival),
        "flexOfferProfileConstraints": vec![json!({"energyConstraintList": [{"lower": 0, "upper": kw / 4.0}]}); hours * 4],
        "totalEnergyConstraint": {"lower": kwh, "upper": kwh},
    })
}

/// A price file.
pub fn hourly_prices(from: &str, prices: &[f64]) -> String {
    let row = |(hour, price)| format!("{},{price}\n", (at(from) + TimeDelta::hours(hour)).to_rfc3339());
    format!("start,price\n{}", (0..).zip(prices).map(row).collect::<String>())
}

/// The kWh of an offer's schedule in each hour, to the watt-hour.
pub fn hourly(offer: &Value) -> Vec<f64> {
    let slices =
        offer["flexOfferSchedule"]["scheduleSlices"].as_array().unwrap_or_else(|| panic!("unscheduled: {offer}"));
    let sum = |hour: &[Value]| hour.iter().map(|slice| slice["energyAmount"].as_f64().unwrap()).sum::<f64>();
    slices.chunks(4).map(|hour| (sum(hour) * 1000.0).round() / 1000.0).collect()
}

pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Asserts the exit status, and that standard error is one line that holds `words`.
#[track_caller]
pub fn assert_fails(output: Output, status: i32, words: &str) {
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), error.lines().count()), (Some(status), 1), "{error}");
    assert!(error.contains(words), "{error}");
}

/// The URL of a new, empty PostgreSQL database, if VME_TEST_POSTGRES names a server. `.ci/with-postgres` sets that.
pub fn fresh_database() -> Option<String> {
    let server = std::env::var("VME_TEST_POSTGRES").ok()?;
    let name = format!("test_{}", rand::random::<u64>());
    stdout_of(Command::new("psql").args([&server, "--command", &format!("CREATE DATABASE {name}")]));
    Some(format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' }))
}

/// A process that ends with the test, also one that fails.
pub struct Process(pub Child);

impl Process {
    /// Starts it, and waits for a line that holds `words`.
    pub fn until_it_prints(command: &mut Command, words: &str) -> Self {
        let mut process = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(words)), "{command:?} ended early");
        process
    }

    /// Ctrl-C.
    #[cfg(unix)]
    pub fn interrupt(&mut self) -> std::process::ExitStatus {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id() as i32), nix::sys::signal::SIGINT).unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    process: Option<Process>,
    pub folder: TempDir,
    /// None for SQLite.
    pub database: Option<String>,
    pub http: String,
    pub https: String,
    pub xmpp: String,
    /// Where other processes join it.
    pub components: String,
    /// Added to the environment of `serve`.
    pub variables: Vec<(&'static str, &'static str)>,
}

impl Server {
    pub fn start(time: &str) -> Self {
        Self::start_with(&["--simulated-time", &stamp(time)])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let mut server = Self::unstarted();
        server.launch(flags);
        server
    }

    /// Only its folder and its database.
    pub fn unstarted() -> Self {
        let _ = tls::provider().install_default();
        Self {
            process: None,
            folder: TempDir::new().unwrap(),
            database: fresh_database(),
            http: String::new(),
            https: String::new(),
            xmpp: String::new(),
            components: String::new(),
            variables: Vec::new(),
        }
    }

    /// Kills the server without warning, and starts it again at `time`.
    pub fn restart(&mut self, time: &str) {
        self.kill();
        self.launch(&["--simulated-time", &stamp(time)]);
    }

    /// The same, where its XMPP clients find it again.
    pub fn restart_in_place(&mut self, time: &str) {
        self.kill();
        self.launch(&["--simulated-time", &stamp(time), "--xmpp", &self.xmpp.clone()]);
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn launch(&mut self, flags: &[&str]) {
        self.process = Some(self.serve(&[&["--components", "127.0.0.1:0"], flags].concat()));
        let addresses = read_toml(&self.path("vme-data/server.toml"));
        [self.http, self.https, self.xmpp, self.components] =
            ["http", "https", "xmpp", "components"].map(|key| addresses[key].as_str().unwrap().to_owned());
    }

    fn serve(&self, flags: &[&str]) -> Process {
        Process::until_it_prints(&mut self.serve_command(flags), "token")
    }

    /// What any process of this market logs goes to the file `log`.
    pub fn serve_command(&self, flags: &[&str]) -> Command {
        let mut serve = self.command(&["serve"]);
        for listener in ["--http", "--https", "--xmpp"].into_iter().filter(|listener| !flags.contains(listener)) {
            serve.args([listener, "127.0.0.1:0"]);
        }
        serve
            .args(flags)
            .env("VME_COMPONENT_SECRET", SECRET)
            .envs(self.variables.iter().copied())
            .envs(self.database.iter().map(|url| ("VME_DATABASE", url)));
        serve.stderr(File::options().create(true).append(true).open(self.path("log")).unwrap());
        serve
    }

    /// Starts an aggregator in a process of its own, and returns that with its HTTP address.
    pub fn add_aggregator(&self, name: &str, flags: &[&str]) -> (Process, String) {
        let own = ["--services", "aggregator", "--name", name, "--xmpp-server", &self.components];
        let process = self.serve(&[&own, flags].concat());
        let addresses = read_toml(&self.path(&format!("vme-data/server.{name}.toml")));
        (process, addresses["http"].as_str().unwrap().to_owned())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The program, run where the server was.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = vme();
        command.current_dir(&self.folder).args(arguments);
        command
    }

    pub fn operator(&self) -> Caller {
        self.with_token(std::fs::read_to_string(self.path("vme-data/operator.token")).unwrap().trim())
    }

    pub fn with_token(&self, token: &str) -> Caller {
        Caller::Http { base: self.http.clone(), token: token.into() }
    }

    pub fn enroll(&self, name: &str, role: &str, location: &str) -> Caller {
        stdout_of(&mut self.command(&["enroll", name, "--role", role, "--location", location, "--out", name]));
        self.http_as(name)
    }

    pub fn credential(&self, name: &str, key: &str) -> String {
        read_toml(&self.path(name).join("credentials.toml"))[key].as_str().unwrap().to_owned()
    }

    pub fn http_as(&self, name: &str) -> Caller {
        self.with_token(&self.credential(name, "token"))
    }

    /// How to log in with the files that `vme enroll` wrote, at the XMPP server or at a proxy before it.
    pub fn login(&self, name: &str, resource: &str, server: &str) -> Login {
        Login::Client {
            server: server.into(),
            jid: format!("{}/{resource}", self.credential(name, "jid")).parse().unwrap(),
            password: self.credential(name, "password"),
            tls: xep0332::trusting(&std::fs::read(self.path(name).join("ca.pem")).unwrap()).unwrap(),
        }
    }

    /// Logs in by XMPP. The inbox gets each request that is sent to this resource.
    pub async fn xmpp_as(&self, name: &str, resource: &str) -> (Caller, Inbox) {
        let (client, incoming) = xep0332::connect(self.login(name, resource, &self.xmpp)).await.unwrap();
        let inbox = Inbox::default();
        inbox.serve(incoming);
        (Caller::Xmpp(client), inbox)
    }

    pub async fn advance(&self, time: &str) {
        self.operator().put("/clock/time", json!({"now": at(time)})).await;
    }

    pub async fn set_hourly_prices(&self, from: &str, prices: &[f64]) {
        self.operator().put("/market/prices", hourly_prices(from, prices)).await;
    }

    pub async fn set_grid(&self, rows: &str) {
        self.operator()
            .put("/market/grid", format!("start,location,base_kw,import_limit_kw,export_limit_kw,parent\n{rows}"))
            .await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The server logged:\n{}", self.log());
        }
    }
}

/// Waits for what follows the real time, as connections do.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while !holds().await {
        assert!(std::time::Instant::now() < deadline, "still waiting until {what}");
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

fn read_toml(file: &Path) -> toml::Table {
    std::fs::read_to_string(file).unwrap().parse().unwrap()
}
