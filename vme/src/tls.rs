//! TLS settings for those who call.

use anyhow::Result;
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider, pki_types::CertificateDer};
use rustls_platform_verifier::Verifier;

/// rustls advises against ring only for lacking post-quantum key exchange. It is small, and builds with any C compiler.
#[allow(deprecated)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Trusts these authorities, and with `public` also those that the system does.
pub fn client(authorities: Vec<CertificateDer<'static>>, public: bool) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let builder = if public {
        let verifier = Verifier::new_with_extra_roots(authorities, provider().into())?;
        builder.dangerous().with_custom_certificate_verifier(std::sync::Arc::new(verifier))
    } else {
        let mut roots = RootCertStore::empty();
        authorities.into_iter().try_for_each(|authority| roots.add(authority))?;
        builder.with_root_certificates(roots)
    };
    Ok(builder.with_no_client_auth())
}
