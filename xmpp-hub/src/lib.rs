//! An embeddable XMPP server that authenticates and routes, and does nothing more.
//!
//! Components log in by XEP-0114; clients by STARTTLS, SCRAM-SHA-256 and resource binding. The hub sets or checks the
//! `from` of every stanza, and answers pings and service discovery. It has no federation, rosters or offline storage.

mod directory;
mod login;
mod scram;
mod session;

use std::sync::Arc;
use std::time::Duration;

use ring::hmac;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, rustls};
pub use xmpp_parsers::jid::BareJid;
use xmpp_wire::Ending;

use crate::directory::Directory;
pub use crate::scram::ScramKeys;

/// The pause after a failed `accept`, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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
}

/// The server of one domain. Clones share their connections.
#[derive(Clone)]
pub struct Hub(Arc<Shared>);

struct Shared {
    domain: BareJid,
    tls: TlsAcceptor,
    authenticator: Arc<dyn Authenticator>,
    decoy_key: hmac::Key,
    directory: Directory,
}

impl Hub {
    /// A hub whose clients have accounts at `domain`, for which `tls` holds a certificate.
    pub fn new(domain: BareJid, tls: Arc<rustls::ServerConfig>, authenticator: Arc<dyn Authenticator>) -> Self {
        let decoy_key = hmac::Key::new(hmac::HMAC_SHA256, &authenticator.decoy_secret());
        Self(Arc::new(Shared { domain, tls: tls.into(), authenticator, decoy_key, directory: Directory::default() }))
    }

    /// Serves clients for ever. Dropping the future ends their connections.
    pub async fn serve_clients(self, listener: TcpListener) {
        self.serve(listener, login::serve_client).await
    }

    /// Serves components for ever. Dropping the future ends their connections.
    ///
    /// XEP-0114 has no encryption, so listen on loopback or a trusted network.
    pub async fn serve_components(self, listener: TcpListener) {
        self.serve(listener, login::serve_component).await
    }

    async fn serve<F>(self, listener: TcpListener, serve_one: fn(Arc<Shared>, TcpStream) -> F)
    where
        F: Future<Output = Result<Ending, Ending>> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
            };
            match accepted.and_then(|(socket, address)| socket.set_nodelay(true).map(|()| (socket, address))) {
                Ok((socket, address)) => {
                    let serving = serve_one(self.0.clone(), socket);
                    connections.spawn(async move {
                        match serving.await {
                            Ok(reason) => tracing::debug!(%address, %reason, "XMPP connection ended"),
                            Err(reason) => tracing::debug!(%address, %reason, "XMPP login failed"),
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an XMPP connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}
