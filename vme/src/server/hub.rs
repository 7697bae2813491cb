//! The embedded XMPP server, with the core's accounts.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Result;
use rustls::server::WebPkiClientVerifier;
use vme_core_services::Core;
use vme_service::{Gate, metrics};
use xep0332::BareJid;
use xmpp_hub::{Authenticator, Hub, ScramKeys};

use super::certificates::Slot;

pub struct Accounts {
    pub core: Arc<Core>,
    pub gate: Arc<Gate>,
    pub domain: BareJid,
    pub component_secret: String,
}

impl Accounts {
    pub fn hub(self, certificate: &Arc<Slot>) -> Result<Hub> {
        let (core, tls) = (self.core.clone(), certificate.config(WebPkiClientVerifier::no_client_auth())?);
        let hub = Hub::new(self.domain.clone(), tls, Arc::new(self));
        core.set_hub(hub.clone());
        let counted = hub.clone();
        metrics::gauge("vme_xmpp_clients", "Clients connected to the hub", move || counted.connected_clients() as f64)?;
        Ok(hub)
    }
}

impl Authenticator for Accounts {
    fn client(&self, jid: &BareJid) -> Option<ScramKeys> {
        self.core.login(jid)
    }

    fn component_secret(&self, _: &BareJid) -> Option<String> {
        Some(self.component_secret.clone())
    }

    fn decoy_secret(&self) -> Vec<u8> {
        self.core.lasting_secret().into()
    }

    fn failure_delay(&self, peer: IpAddr) -> Duration {
        self.gate.failed_login(peer)
    }
}
