//! The folder of credentials that `vme enroll` writes.

use std::path::Path;

use anyhow::{Context, Result};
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
struct Credentials {
    name: String,
    token: String,
    jid: BareJid,
    password: String,
    http: String,
    xmpp: String,
}

pub fn write(out: &Path, enrolled: Enrolled, server: Addresses) -> Result<()> {
    let Enrolled { identity, token, password, authority, certificate, key } = enrolled;
    let (http, xmpp) = (server.http, server.xmpp.to_string());
    let credentials = Credentials { name: identity.name, token, jid: identity.jid, password, http, xmpp };
    let files = [(FILE, toml::to_string(&credentials)?), (CA, authority), ("cert.pem", certificate), ("key.pem", key)];
    files.iter().try_for_each(|(name, text)| write_private(out, name, text))
}

/// A data folder serves as the operator's credentials.
pub fn token(folder: &Path) -> Result<String> {
    if folder.join(folder::OPERATOR_TOKEN).exists() {
        return folder::operator_token(folder);
    }
    Ok(read_toml::<Credentials>(&folder.join(FILE))?.token)
}

pub fn login(folder: &Path) -> Result<Login> {
    let Credentials { jid, password, xmpp, .. } =
        read_toml(&folder.join(FILE)).context("httpx:// needs the credentials that `vme enroll` writes")?;
    let tls = crate::tls::client(authority(folder)?)?;
    Ok(Login::Client { server: xmpp, jid: jid.into(), password, tls })
}

pub fn authority(folder: &Path) -> Result<CertificateDer<'static>> {
    let file = folder.join(CA);
    CertificateDer::from_pem_slice(read(&file)?.as_bytes())
        .with_context(|| format!("{} is no certificate", file.display()))
}
