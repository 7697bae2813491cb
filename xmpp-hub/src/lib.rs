//! An embeddable XMPP server that authenticates and routes, and does nothing more.
//!
//! Components log in by XEP-0114; clients by STARTTLS, SCRAM-SHA-256 and resource binding. The hub sets or checks the
//! `from` of every stanza, and answers pings and service discovery. It has no federation, rosters or offline storage.

mod directory;
mod lobby;
mod login;
mod scram;
mod session;
mod standing;

use std::io::Write;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use ring::hmac;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, rustls};
pub use xmpp_parsers::jid::BareJid;
use xmpp_parsers::ns;
use xmpp_wire::stream_header;

use crate::directory::Directory;
use crate::lobby::Lobby;
use crate::login::{Arrival, CROWDED};
pub use crate::scram::ScramKeys;
use crate::standing::Standings;

/// The pause after a failed `accept`, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// After a restart all clients come at once, and those past tokio's 128 would wait seconds for TCP to try again.
const BACKLOG: i32 = 4096;

/// Who may log in. It is asked at each login, on the runtime's threads, so it should answer from memory.
pub trait Authenticator: Send + Sync + 'static {
    /// The keys of a client's account.
    fn client(&self, jid: &BareJid) -> Option<ScramKeys>;

    /// The secret of a component.
    fn component_secret(&self, jid: &BareJid) -> Option<String>;

    /// A secret from which the SCRAM salts of unknown accounts are made up. Return one that outlasts the process:
    /// otherwise these salts change at a restart, and real ones do not.
    fn decoy_secret(&self) -> Vec<u8> {
        rand::random::<[u8; 32]>().into()
    }

    /// How long to hold back the answer to a failed login from `peer`. It slows guessing, and holds up only the
    /// connection that failed, so it cannot lock anybody out.
    fn failure_delay(&self, _peer: IpAddr) -> Duration {
        Duration::from_millis(500)
    }
}

/// How much a hub takes on. Components that have logged in count towards none of these.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Clients that are logged in. One more gets the stream error `resource-constraint`.
    pub clients: usize,
    /// Connections to one listener that have yet to log in. Past it, the network that has the most of them loses one,
    /// with the stream error `resource-constraint`.
    pub logins: usize,
    /// What one account may send over all its connections. Past it, they are read more slowly.
    pub stanzas_per_second: NonZeroU32,
    /// The same in bytes.
    pub bytes_per_second: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            clients: 50_000,
            logins: 1024,
            stanzas_per_second: const { NonZeroU32::new(30_000).unwrap() },
            bytes_per_second: const { NonZeroU32::new(50_000_000).unwrap() },
        }
    }
}

/// The server of one domain. Clones share their connections.
#[derive(Clone)]
pub struct Hub {
    shared: Arc<Shared>,
    limits: Limits,
}

struct Shared {
    domain: BareJid,
    tls: TlsAcceptor,
    authenticator: Arc<dyn Authenticator>,
    decoy_key: hmac::Key,
    directory: Directory,
    standings: Standings,
}

impl Hub {
    /// A hub whose clients have accounts at `domain`, for which `tls` holds a certificate.
    pub fn new(domain: BareJid, tls: Arc<rustls::ServerConfig>, authenticator: Arc<dyn Authenticator>) -> Self {
        let decoy_key = hmac::Key::new(hmac::HMAC_SHA256, &authenticator.decoy_secret());
        let (directory, standings) = (Directory::default(), Standings::default());
        let shared = Shared { domain, tls: tls.into(), authenticator, decoy_key, directory, standings };
        Self { shared: Arc::new(shared), limits: Limits::default() }
    }

    /// Sets the limits for the listeners that are served from here on.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Ends every connection of an account or component with the stream error `not-authorized`, also those that are
    /// still logging in. Call it once the [`Authenticator`] has stopped giving out the old secret.
    pub fn disconnect(&self, jid: &BareJid) {
        self.shared.standings.revoke(jid);
        self.shared.directory.remove_revoked(jid);
    }

    /// Whether an account or a component has a connection that is logged in.
    pub fn is_connected(&self, jid: &BareJid) -> bool {
        self.shared.directory.find(jid.as_str()).is_some()
    }

    /// The number of client connections that are logged in.
    pub fn connected_clients(&self) -> usize {
        self.shared.directory.clients()
    }

    /// Serves clients for ever. Dropping the future ends their connections.
    pub async fn serve_clients(self, listener: TcpListener) {
        self.serve(listener, ns::JABBER_CLIENT, login::serve_client).await
    }

    /// Serves components for ever. Dropping the future ends their connections.
    ///
    /// XEP-0114 has no encryption, so listen on loopback or a trusted network.
    pub async fn serve_components(self, listener: TcpListener) {
        self.serve(listener, ns::COMPONENT, login::serve_component).await
    }

    async fn serve<F>(self, listener: TcpListener, namespace: &str, serve_one: fn(Self, TcpStream, Arrival) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if let Err(error) = socket2::SockRef::from(&listener).listen(BACKLOG) {
            tracing::warn!(%error, "cannot lengthen the queue of new XMPP connections");
        }
        let (lobby, mut connections) = (Lobby::default(), JoinSet::new());
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
            };
            match accepted.and_then(|(socket, peer)| xmpp_wire::tune(&socket).map(|()| (socket, peer))) {
                Ok((socket, peer)) => match lobby.enter(peer.ip(), self.limits.logins) {
                    Some(seat) => drop(connections.spawn(serve_one(self.clone(), socket, Arrival::new(peer, seat)))),
                    None => self.turn_away(socket, namespace),
                },
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an XMPP connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// Says why, if that takes no waiting: a connection without a seat must not hold anything.
    fn turn_away(&self, socket: TcpStream, namespace: &str) {
        let header = stream_header(namespace, &[("from", self.shared.domain.as_str()), ("version", "1.0")]);
        let _ = socket.into_std().and_then(|mut socket| socket.write((header + &CROWDED.farewell()).as_bytes()));
    }
}
