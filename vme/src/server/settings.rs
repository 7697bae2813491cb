//! The server's settings: a TOML file, overridden by `VME_*` variables, overridden by flags.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use flexoffer::Time;
use serde::Deserialize;
use vme_migrations::Storage;
use xep0332::BareJid;

pub const DEFAULT_DATA: &str = "vme-data";
const DEFAULT_DOMAIN: &str = "vme.localhost";

/// What one source says.
#[derive(Default, clap::Args, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Choices {
    /// The folder that holds all that is stored [default: vme-data]
    #[arg(long, env = "VME_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Keep the databases in PostgreSQL, at postgres://USER@HOST/NAME [default: SQLite in the data folder]
    #[arg(long, env = "VME_DATABASE", hide_env_values = true, value_name = "URL")]
    pub database: Option<String>,
    /// Where to serve plain HTTP, which must be on loopback [default: 127.0.0.1:8080]
    #[arg(long, env = "VME_HTTP", value_name = "ADDR")]
    pub http: Option<SocketAddr>,
    /// Where homes log in by XMPP [default: 127.0.0.1:5222]
    #[arg(long, env = "VME_XMPP", value_name = "ADDR")]
    pub xmpp: Option<SocketAddr>,
    /// The XMPP domain, fixed at the first start [default: vme.localhost]
    #[arg(long, env = "VME_DOMAIN", value_name = "NAME")]
    pub domain: Option<BareJid>,
    /// Start the clock at this time, and move it only on PUT /clock/time
    #[arg(long, env = "VME_SIMULATED_TIME", value_name = "TIME")]
    #[serde(skip)]
    pub simulated_time: Option<Time>,
}

pub struct Settings {
    pub data: PathBuf,
    pub storage: Storage,
    pub http: SocketAddr,
    pub xmpp: SocketAddr,
    domain: Option<BareJid>,
    pub simulated_time: Option<Time>,
}

impl Choices {
    pub fn over(self, file: Self) -> Result<Settings> {
        let data = self.data.or(file.data).unwrap_or(DEFAULT_DATA.into());
        let settings = Settings {
            storage: Storage::new(&data.join(super::folder::DATABASES), self.database.or(file.database).as_deref())?,
            data,
            http: self.http.or(file.http).unwrap_or((Ipv4Addr::LOCALHOST, 8080).into()),
            xmpp: self.xmpp.or(file.xmpp).unwrap_or((Ipv4Addr::LOCALHOST, 5222).into()),
            domain: self.domain.or(file.domain),
            simulated_time: self.simulated_time,
        };
        ensure!(
            settings.http.ip().is_loopback(),
            "--http {} would send tokens in the clear: use a loopback address",
            settings.http
        );
        ensure!(settings.domain.as_ref().is_none_or(|domain| domain.node().is_none()), "--domain must not hold an @");
        settings.simulated_time.map(super::clock::check).transpose()?;
        Ok(settings)
    }
}

impl Settings {
    /// Every credential holds the domain, so a data folder keeps the one that it began with.
    pub fn domain(&self, earlier: Option<BareJid>) -> Result<BareJid> {
        if let (Some(earlier), Some(chosen)) = (&earlier, &self.domain) {
            ensure!(earlier == chosen, "{} belongs to the domain {earlier}, not {chosen}", self.data.display());
        }
        Ok(earlier.or(self.domain.clone()).map_or_else(|| BareJid::new(DEFAULT_DOMAIN), Ok)?)
    }
}
