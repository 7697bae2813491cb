//! The folder of credentials that `vme enroll` writes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};
use vme_core_services::Enrolled;
use xep0332::{BareJid, Login};

use crate::{
    files::{read, read_toml, write_private},
    server::folder::{self, Addresses, CA},
};

pub const FILE: &str = "credentials.toml";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Credentials {
    name: String,
    token: String,
    jid: BareJid,
    password: String,
    #[serde(default)]
    http: String,
    #[serde(default)]
    https: String,
    xmpp: String,
    /// Whether the XMPP server may have a certificate from a public authority, as an outside one would.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    outside_xmpp: bool,
}

pub fn write(out: &Path, enrolled: Enrolled, server: Addresses) -> Result<()> {
    let Enrolled { identity, token, password, authority, certificate, key } = enrolled;
    let Addresses { http, https, xmpp, public, components, .. } = server;
    let outside_xmpp = components.is_none();
    let (name, jid, http) = (identity.name, identity.jid, if public { https.clone() } else { http });
    let credentials = toml::to_string(&Credentials { name, token, jid, password, http, https, xmpp, outside_xmpp })?;
    // The owner may have added the authority of its XMPP server.
    let authorities = read(&out.join(CA)).ok().filter(|known| known.contains(&authority)).unwrap_or(authority);
    let files = [(FILE, credentials), (CA, authorities), ("cert.pem", certificate), ("key.pem", key)];
    files.iter().try_for_each(|(name, text)| write_private(out, name, text))
}

/// Whose credentials a folder holds.
pub fn name(folder: &Path) -> Result<String> {
    Ok(read_toml::<Credentials>(&folder.join(FILE))?.name)
}

/// A data folder serves as the operator's credentials.
pub fn token(folder: &Path) -> Result<String> {
    if folder.join(folder::OPERATOR_TOKEN).exists() {
        return folder::operator_token(folder);
    }
    Ok(read_toml::<Credentials>(&folder.join(FILE))?.token)
}

pub fn login(folder: &Path) -> Result<Login> {
    let Credentials { jid, password, xmpp, outside_xmpp, .. } =
        read_toml(&folder.join(FILE)).context("httpx:// needs the credentials that `vme enroll` writes")?;
    let tls = crate::tls::client(authorities(folder)?, outside_xmpp)?.into();
    Ok(Login::Client { server: xmpp, jid: jid.into(), password, tls })
}

pub fn authorities(folder: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let file = folder.join(CA);
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(&file)?.as_bytes()).collect();
    let all = all.unwrap_or_default();
    ensure!(!all.is_empty(), "{} is no certificate", file.display());
    Ok(all)
}
