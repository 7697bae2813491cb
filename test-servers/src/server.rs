//! Runs a server as a child process, with a folder and ports of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{DOMAIN, OTHER_DOMAIN, ejabberd, prosody};

const PATIENCE: Duration = Duration::from_secs(120);

/// Which server to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    /// It limits each client to 10 kB/s.
    Prosody,
    /// It limits each client to 3 kB/s, after 20 kB.
    Ejabberd,
}

impl Engine {
    /// Starts the server, and returns once it accepts logins.
    pub fn start(self) -> XmppServer {
        XmppServer::new(self, true)
    }

    /// The same with no limit on clients' rates.
    pub fn start_unlimited(self) -> XmppServer {
        XmppServer::new(self, false)
    }
}

/// What a server's settings take from outside.
pub(crate) struct Site {
    pub folder: TempDir,
    pub clients: SocketAddr,
    pub components: SocketAddr,
    pub secret: String,
    pub limits_rate: bool,
}

impl Site {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// A running server. Dropping it kills it and removes its folder.
pub struct XmppServer {
    engine: Engine,
    site: Site,
    ca: String,
    process: Option<Child>,
}

impl XmppServer {
    fn new(engine: Engine, limits_rate: bool) -> Self {
        let (folder, secret) = (TempDir::new().unwrap(), format!("s{:032x}", rand::random::<u128>()));
        let [clients, components] = [free_port(), free_port()].map(|listener| listener.local_addr().unwrap());
        let site = Site { folder, clients, components, secret, limits_rate };
        let ca = write_certificates(&site.path("certs"));
        let mut server = Self { engine, site, ca, process: None };
        server.start_again();
        server
    }

    /// Where clients log in.
    pub fn client_address(&self) -> SocketAddr {
        self.site.clients
    }

    /// Where components log in.
    pub fn component_address(&self) -> SocketAddr {
        self.site.components
    }

    /// The secret of all components.
    pub fn secret(&self) -> &str {
        &self.site.secret
    }

    /// The authority that signed the certificates of both domains.
    pub fn ca_pem(&self) -> &str {
        &self.ca
    }

    /// The id of the server's process.
    pub fn process_id(&self) -> u32 {
        self.process.as_ref().expect("the server is stopped").id()
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.site.path("output.log")).unwrap_or_default()).into_owned()
    }

    /// Makes an account on either domain, or changes its password. It outlasts a restart.
    pub fn add_account(&mut self, jid: &str, password: &str) {
        let (name, domain) = jid.split_once('@').expect("an account has the form name@domain");
        let process = self.process.as_mut().expect("the server is stopped");
        match self.engine {
            Engine::Prosody => prosody::add_account(&self.site, name, domain, password),
            Engine::Ejabberd => ejabberd::add_account(&self.site, process, name, domain, password),
        }
    }

    /// Stops the server with SIGTERM, and waits for its end.
    pub fn stop(&mut self) {
        let mut process = self.process.take().expect("the server is stopped");
        kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
        // Waiting would close it, which ejabberd takes for the order to halt at once.
        let _input = process.stdin.take();
        process.wait().unwrap();
    }

    /// Starts a stopped server on the same ports.
    pub fn start_again(&mut self) {
        assert!(self.process.is_none(), "the server is running");
        let site = &self.site;
        let mut command = match self.engine {
            Engine::Prosody => prosody::prepare(site),
            Engine::Ejabberd => ejabberd::prepare(site),
        };
        let log = File::options().create(true).append(true).open(site.path("output.log")).unwrap();
        command.current_dir(&site.folder).stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        let spawned = command.spawn().unwrap_or_else(|error| panic!("is {:?} installed? {error}", self.engine));
        let process = self.process.insert(spawned);
        if self.engine == Engine::Ejabberd {
            ejabberd::evaluate(site, process, "{ok, _} = application:ensure_all_started(ejabberd)");
        }
        await_that(process, || [site.clients, site.components].iter().all(|at| TcpStream::connect(at).is_ok()));
    }

    /// [`stop`](Self::stop), then [`start_again`](Self::start_again).
    pub fn restart(&mut self) {
        self.stop();
        self.start_again();
    }
}

impl Drop for XmppServer {
    fn drop(&mut self) {
        let status = self.process.as_mut().and_then(|process| process.kill().and_then(|()| process.wait()).ok());
        if std::thread::panicking() {
            let status = status.map_or("stopped".to_owned(), |status| status.to_string());
            eprintln!("{}\n{:?} logged the above, and ended with {status}", self.log(), self.engine);
        }
    }
}

/// Waits until `is_done`, which `process` has to live to see.
pub(crate) fn await_that(process: &mut Child, is_done: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(process.try_wait().unwrap().is_none(), "the XMPP server has ended");
        assert!(started.elapsed() < PATIENCE, "the XMPP server does not respond");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A port below those that the system hands out, so that nobody takes it while the server is down.
pub fn free_port() -> TcpListener {
    let attempts = (0..100).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, rand::random_range(10_000..32_000))));
    attempts.flatten().next().expect("no port is free")
}

/// Writes `DOMAIN.crt` and `DOMAIN.key` for both domains, and returns their authority's certificate.
fn write_certificates(folder: &Path) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    fs::create_dir(folder).unwrap();
    for domain in [DOMAIN, OTHER_DOMAIN] {
        let key = KeyPair::generate().unwrap();
        let mut request = CertificateParams::new([domain.to_owned()]).unwrap();
        // ejabberd sets a timer for the expiry, and fails on rcgen's default, which is centuries away.
        request.not_after = rcgen::date_time_ymd(2100, 1, 1);
        let certificate = request.signed_by(&key, &authority).unwrap();
        fs::write(folder.join(format!("{domain}.crt")), certificate.pem()).unwrap();
        fs::write(folder.join(format!("{domain}.key")), key.serialize_pem()).unwrap();
    }
    authority.pem()
}
