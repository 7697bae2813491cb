//! The sockets that the server listens on, and the addresses by which others reach them.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket};
use vme_service::membership::Endpoint;
use xep0332::BareJid;

use super::{folder::Addresses, settings::Settings};

const HTTPS_PORT: u16 = 8443;
/// After a restart, all homes come back at once.
const BACKLOG: u32 = 4096;

pub struct Listeners {
    pub http: TcpListener,
    pub https: TcpListener,
    /// For clients and for components, unless the XMPP server is an outside one.
    pub hub: Option<(TcpListener, TcpListener)>,
}

impl Listeners {
    pub fn open(settings: &Settings) -> Result<Self> {
        // Each home takes a file descriptor, and the usual soft limit is 1,024.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
        let http = listen(settings.http, "HTTP (--http)")?;
        let hub = || {
            anyhow::Ok((
                listen(settings.xmpp, "XMPP (--xmpp)")?,
                listen(settings.components, "components (--components)")?,
            ))
        };
        let hub = settings.xmpp_server.is_none().then(hub).transpose()?;
        let listen = |address| listen(address, "HTTPS (--https)");
        let https = match settings.https {
            Some(address) => listen(address)?,
            // A second server on one machine should not fail over a listener that nobody asked it for.
            None => {
                listen((Ipv4Addr::LOCALHOST, HTTPS_PORT).into()).or_else(|_| listen((Ipv4Addr::LOCALHOST, 0).into()))?
            }
        };
        Ok(Self { http, https, hub })
    }

    pub fn addresses(&self, settings: &Settings, domain: &BareJid) -> Result<Addresses> {
        let xmpp = self.hub.as_ref().map_or(Ok(settings.xmpp), |(clients, _)| clients.local_addr())?;
        let reachable = |address: SocketAddr| match host(settings, address) {
            host if host.contains(':') => format!("[{host}]:{}", address.port()),
            host => format!("{host}:{}", address.port()),
        };
        Ok(Addresses {
            domain: domain.clone(),
            http: format!("http://{}", self.http.local_addr()?),
            https: format!("https://{}", reachable(self.https.local_addr()?)),
            xmpp: reachable(xmpp),
            components: self.components()?,
            public: settings.public_host.is_some(),
        })
    }

    fn components(&self) -> Result<Option<String>> {
        self.hub.as_ref().map(|(_, components)| Ok(components.local_addr()?.to_string())).transpose()
    }

    /// Where the registry sends those who speak HTTP.
    pub fn endpoint(&self, settings: &Settings) -> Result<Endpoint> {
        let address = if settings.insecure { &self.http } else { &self.https }.local_addr()?;
        Ok(Endpoint { host: host(settings, address), port: address.port(), tls: !settings.insecure })
    }
}

fn host(settings: &Settings, address: SocketAddr) -> String {
    let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
    settings.public_host.clone().unwrap_or_else(|| ip.to_string())
}

pub fn listen(address: SocketAddr, purpose: &str) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let another program take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address} for {purpose}"))
}
