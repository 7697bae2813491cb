//! TLS settings for those who call. To trust only a market's own authority, see [`xep0332::trusting`].

use std::{path::Path, sync::Arc};

use anyhow::{Result, ensure};
use rustls::{
    ClientConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::Verifier;

use crate::files::read;

/// rustls advises against ring only for lacking post-quantum key exchange. It is small, and builds with any C compiler.
#[allow(deprecated)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Trusts the authorities that the system does, and also those in a PEM file.
pub fn public(also: Option<&Path>) -> Result<ClientConfig> {
    let authorities = also.map(authorities).transpose()?.unwrap_or_default();
    let verifier = Verifier::new_with_extra_roots(authorities, provider().into())?;
    let builder = ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

fn authorities(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect();
    let all = all.unwrap_or_default();
    ensure!(!all.is_empty(), "{} is no certificate", file.display());
    Ok(all)
}
