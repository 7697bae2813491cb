//! The server's own certificates, which renew themselves.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context as _, Result};
use axum::http::Method;
use chrono::TimeDelta;
use flexoffer::Time;
use parking_lot::RwLock;
use rcgen::KeyPair;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::CertifiedKey,
};
use vme_service::{
    Context, Problem,
    membership::{CertificateRequest, Certificates},
};

use super::host::patiently;
use crate::{files::read, tls::provider};

const BETWEEN_RENEWALS: TimeDelta = TimeDelta::days(1);

/// The certificate that a listener shows to new connections.
#[derive(Debug, Default)]
pub struct Slot(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Slot {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

impl Slot {
    fn set(&self, chain: &str, key: &str) -> Result<()> {
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
        let certified = CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?, &provider())?;
        *self.0.write() = Some(certified.into());
        Ok(())
    }

    pub fn load(&self, (chain, key): &(PathBuf, PathBuf)) -> Result<()> {
        self.set(&read(chain)?, &read(key)?)
            .with_context(|| format!("cannot use {} with {}", chain.display(), key.display()))
    }

    pub fn config(self: &Arc<Self>, clients: Arc<dyn ClientCertVerifier>) -> Result<Arc<ServerConfig>> {
        let builder = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
        Ok(builder.with_client_cert_verifier(clients).with_cert_resolver(self.clone()).into())
    }
}

#[derive(Clone)]
pub struct Renewal {
    /// Of any service of this process.
    pub context: Context,
    pub hosts: Vec<String>,
    /// Gets a certificate from our authority.
    pub issued: Arc<Slot>,
    /// Holds the operator's own from these files, which another program renews.
    pub own: Option<(Arc<Slot>, (PathBuf, PathBuf))>,
}

impl Renewal {
    /// Gets the first certificate, has it renewed from then on, and returns the settings for HTTPS.
    pub async fn start(self) -> Result<Arc<ServerConfig>> {
        let mut roots = RootCertStore::empty();
        let may_pass =
            |error: &anyhow::Error| error.downcast_ref().is_some_and(|problem: &Problem| !problem.is_final());
        roots.add(CertificateDer::from_pem_slice(patiently(|| self.renew(), may_pass).await?.as_bytes())?)?;
        self.context.run_by(self.context.now() + BETWEEN_RENEWALS, "renewing certificates", self.clone(), renew);
        // A caller may show a token instead.
        let clients =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into()).allow_unauthenticated();
        self.own.as_ref().map_or(&self.issued, |(slot, _)| slot).config(clients.build()?)
    }

    /// Returns the authority's certificate.
    async fn renew(&self) -> Result<String> {
        let (context, key) = (&self.context, KeyPair::generate()?);
        let request = CertificateRequest { hosts: self.hosts.clone(), public_key: key.public_key_pem() };
        let Certificates { certificate, authority } =
            context.call(Method::POST, &context.core("authorization")?, "/certificates", &request).await?;
        self.issued.set(&certificate, &key.serialize_pem())?;
        self.own.iter().try_for_each(|(slot, files)| slot.load(files))?;
        Ok(authority)
    }
}

async fn renew(renewal: Renewal) -> vme_service::Result<Option<Time>> {
    renewal.renew().await.map_err(|error| Problem::unavailable(format!("{error:#}")))?;
    Ok(Some(renewal.context.now() + BETWEEN_RENEWALS))
}
