//! A market whose processes can stop and come back on the same ports.

use std::{
    collections::BTreeMap,
    fs,
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{SubsecRound, TimeDelta};
use flexoffer::Time;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use parking_lot::Mutex;
use serde_json::json;
use test_servers::{Engine, XmppServer, free_port};
use tokio::task::JoinSet;

use crate::harness::{Caller, Process, SECRET, Server, at, eventually, hourly_prices, stdout_of};

/// The files of `deploy/cluster`.
pub const APART: &[&str] = &["core", "market", "aggregator", "aggregator2", "agent"];
/// One process with every service.
pub const TOGETHER: &[&str] = &["all"];

/// What a process logs when its link breaks.
pub const LOST_LINK: &str = "lost the link to the XMPP server";

/// Retries follow the simulated clock, so it has to run. At this speed their longest pause takes three seconds.
const SPEED: i32 = 10;
const TICK: Duration = Duration::from_millis(100);

/// A time, and when it was that. Each process is told what follows from it.
#[derive(Clone)]
pub struct Clock(Arc<Mutex<(Time, Instant)>>);

impl Clock {
    pub fn now(&self) -> Time {
        let (time, since) = *self.0.lock();
        (time + TimeDelta::from_std(since.elapsed()).unwrap() * SPEED).trunc_subsecs(3)
    }

    pub fn skip_to(&self, time: Time) {
        let time = time.max(self.now());
        *self.0.lock() = (time, Instant::now());
    }
}

pub struct Member {
    process: Option<Process>,
    pub http: String,
    /// Where its services log in.
    pub xmpp_server: String,
}

pub struct Cluster {
    pub members: BTreeMap<&'static str, Member>,
    /// The folder, the log and the core's addresses.
    pub site: Server,
    /// None for the embedded hub.
    pub engine: Option<XmppServer>,
    pub clock: Clock,
    tickers: JoinSet<()>,
}

impl Cluster {
    /// Starts only the outside XMPP server, if there is to be one. The day begins at 06:00.
    pub fn new(names: &[&'static str], engine: Option<Engine>) -> Self {
        let (engine, mut site) = (engine.map(Engine::start), Server::unstarted());
        let ports: Vec<_> = std::iter::repeat_with(free_port).take(names.len() + 2).collect();
        let mut addresses = ports.iter().map(|port| port.local_addr().unwrap());
        [site.xmpp, site.components] = match &engine {
            Some(engine) => [engine.client_address(), engine.component_address()],
            None => [(); 2].map(|()| addresses.next().unwrap()),
        }
        .map(|address| address.to_string());
        let member = |http: String| Member { process: None, http, xmpp_server: site.components.clone() };
        let members: BTreeMap<_, _> =
            names.iter().zip(addresses).map(|(&name, at)| (name, member(at.to_string()))).collect();
        site.http = format!("http://{}", members[names[0]].http);
        let clock = Clock(Arc::new(Mutex::new((at("06:00"), Instant::now()))));
        Self { members, site, engine, clock, tickers: JoinSet::new() }
    }

    pub async fn start(names: &[&'static str], engine: Option<Engine>) -> Self {
        let mut cluster = Self::new(names, engine);
        cluster.start_all().await;
        cluster
    }

    pub async fn start_all(&mut self) {
        // The first start of the core makes keys, which can outlast the others' patience on a busy machine.
        let core = self.process_of("core");
        self.spawn(core);
        self.ready(core).await;
        self.all_up().await;
        for &name in self.members.keys() {
            let (operator, clock) = (self.operator(name), self.clock.clone());
            self.tickers.spawn(async move {
                loop {
                    let _ = operator.try_call("PUT", "/clock/time", json!({"now": clock.now()})).await;
                    tokio::time::sleep(TICK).await;
                }
            });
        }
    }

    /// Of the settings in `deploy/cluster`, only ports and folders are overridden.
    pub fn command(&self, name: &str) -> Command {
        let (member, now) = (&self.members[name], self.clock.now().to_rfc3339());
        let flags = ["--data", "vme-data", "--http", &member.http, "--xmpp", &self.site.xmpp, "--simulated-time", &now];
        let mut command = self.site.serve_command(&flags);
        if APART.contains(&name) {
            command.arg("--config").arg(format!("{}/../deploy/cluster/{name}.toml", env!("CARGO_MANIFEST_DIR")));
        }
        let runs_hub = self.engine.is_none() && name == self.process_of("core");
        command.env(if runs_hub { "VME_COMPONENTS" } else { "VME_XMPP_SERVER" }, &member.xmpp_server);
        command.env("VME_COMPONENT_SECRET", self.engine.as_ref().map_or(SECRET, XmppServer::secret));
        command
    }

    /// Starts a process unless it runs, and does not wait for it.
    pub fn spawn(&mut self, name: &str) {
        if self.members[name].process.is_none() {
            let process = Process(self.command(name).stdout(Stdio::null()).spawn().unwrap());
            self.member(name).process = Some(process);
        }
    }

    /// Waits until `/health` gives 200. No process may end unless it is told to.
    pub async fn ready(&mut self, name: &str) {
        eventually(&format!("{name} is healthy"), async || {
            let status = self.process(name).0.try_wait().unwrap();
            assert!(status.is_none(), "{name} has ended by itself, with {status:?}");
            self.health(name).await.is_some_and(|(status, _)| status == 200)
        })
        .await;
    }

    pub async fn all_up(&mut self) {
        let names = Vec::from_iter(self.members.keys().copied());
        names.iter().for_each(|name| self.spawn(name));
        for name in names {
            self.ready(name).await;
        }
    }

    pub async fn health(&self, name: &str) -> Option<(u16, String)> {
        let anybody = self.site.with_token("").at(&self.url(name));
        anybody.try_call("GET", "/health", "").await.ok().map(|(status, body)| (status, body.to_string()))
    }

    /// The log may hold other things, since a busy machine can make PostgreSQL slow to connect.
    pub fn assert_no_link_broke(&self) {
        assert!(!self.site.log().contains(LOST_LINK));
    }

    /// `kill -9`.
    pub fn kill(&mut self, name: &str) {
        if let Some(mut process) = self.member(name).process.take() {
            assert_eq!(process.0.try_wait().unwrap(), None, "{name} had ended by itself");
        }
    }

    pub fn terminate(&mut self, name: &str) {
        kill(Pid::from_raw(self.process(name).0.id() as i32), Signal::SIGTERM).unwrap();
    }

    pub async fn exit_status(&mut self, name: &str) -> ExitStatus {
        eventually(&format!("{name} has ended"), async || self.process(name).0.try_wait().unwrap().is_some()).await;
        self.member(name).process.take().unwrap().0.wait().unwrap()
    }

    pub fn member(&mut self, name: &str) -> &mut Member {
        self.members.get_mut(name).unwrap()
    }

    fn process(&mut self, name: &str) -> &mut Process {
        self.member(name).process.as_mut().unwrap()
    }

    pub fn process_of(&self, service: &str) -> &'static str {
        self.members.get_key_value(service).map_or(TOGETHER[0], |(name, _)| name)
    }

    pub fn url(&self, service: &str) -> String {
        format!("http://{}", self.members[self.process_of(service)].http)
    }

    /// By HTTP, at the process that runs this service.
    pub fn operator(&self, service: &str) -> Caller {
        self.site.operator().at(&self.url(service))
    }

    /// Returns once every process has done all that was due by then.
    pub async fn advance_to(&self, time: Time) {
        self.clock.skip_to(time);
        for name in self.members.keys() {
            let reading = async || self.operator(name).get("/clock/time").await["now"].take();
            eventually(&format!("{name} has reached {time}"), async || {
                serde_json::from_value::<Time>(reading().await).unwrap() > time
            })
            .await;
        }
    }

    pub async fn set_conditions(&self, from: &str, prices: &[f64], limit_kw: f64) {
        let market = self.operator("market");
        market.put("/market/prices", hourly_prices(from, prices)).await;
        market
            .put("/market/grid", format!("start,location,base_kw,import_limit_kw,export_limit_kw\n,,0,{limit_kw},\n"))
            .await;
    }

    /// Enrolls a home, and does what the operator of an outside XMPP server has to.
    pub fn enroll(&mut self, name: &str, flags: &[&str]) {
        stdout_of(self.site.command(&["enroll", name, "--role", "home", "--out", name]).args(flags));
        if let Some(engine) = &mut self.engine {
            engine.add_account(&self.site.credential(name, "jid"), &self.site.credential(name, "password"));
            let file = self.site.path(name).join("ca.pem");
            fs::write(&file, fs::read_to_string(&file).unwrap() + engine.ca_pem()).unwrap();
        }
    }
}
