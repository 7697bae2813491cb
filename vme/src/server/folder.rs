//! The data folder.

use std::{
    fs::{File, TryLockError},
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use vme_core_services::Authority;
use xep0332::BareJid;

use crate::files::{make_private_folder, read, read_toml, write_private};

pub const CA: &str = "ca.pem";
pub const OPERATOR_TOKEN: &str = "operator.token";
const ADDRESSES: &str = "server.toml";
const AUTHORITY: &str = "authority.toml";
pub const DATABASES: &str = "db";
const LOCK: &str = "lock";
const SHORTEST_TOKEN: usize = 32;

/// Where the server last listened.
#[derive(Clone, Serialize, Deserialize)]
pub struct Addresses {
    pub domain: BareJid,
    pub http: String,
    pub xmpp: SocketAddr,
}

/// The folder, for as long as this server alone has it.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn claim(path: &Path) -> Result<Self> {
        let lock = make_private_folder(&path.join(DATABASES)).and_then(|()| File::create(path.join(LOCK)));
        let lock = lock.with_context(|| format!("cannot write to the data folder {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => bail!("another vme server is using the data folder {}", path.display()),
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {}", path.display())),
        }
    }

    pub fn authority(&self) -> Result<Authority> {
        let file = self.made_once(AUTHORITY, || Ok(toml::to_string(&Authority::generate()?)?))?;
        let authority = Authority::load(read_toml(&file)?).with_context(|| format!("cannot use {}", file.display()))?;
        write_private(&self.path, CA, authority.certificate())?;
        Ok(authority)
    }

    pub fn operator_token(&self) -> Result<String> {
        self.made_once(OPERATOR_TOKEN, || Ok(vme_service::new_secret() + "\n"))?;
        operator_token(&self.path)
    }

    pub fn earlier_domain(&self) -> Result<Option<BareJid>> {
        let file = self.path.join(ADDRESSES);
        file.exists().then(|| read_toml(&file).map(|addresses: Addresses| addresses.domain)).transpose()
    }

    pub fn publish(&self, addresses: &Addresses) -> Result<()> {
        write_private(&self.path, ADDRESSES, &toml::to_string(addresses)?)
    }

    fn made_once(&self, name: &str, make: impl FnOnce() -> Result<String>) -> Result<PathBuf> {
        let file = self.path.join(name);
        if !file.try_exists()? {
            write_private(&self.path, name, &make()?)?;
        }
        Ok(file)
    }
}

pub fn operator_token(folder: &Path) -> Result<String> {
    let file = folder.join(OPERATOR_TOKEN);
    let token = read(&file)?.trim().to_owned();
    ensure!(token.len() >= SHORTEST_TOKEN, "{} is too short to be safe: delete it to get a new one", file.display());
    Ok(token)
}

/// The addresses of the server that has the folder now. Once it has stopped, they may be somebody else's.
pub fn running_server(folder: &Path) -> Result<Addresses> {
    let locked =
        File::open(folder.join(LOCK)).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
    ensure!(
        locked,
        "no server is running on the data folder {}: start `vme serve`, or name its folder with --data",
        folder.display()
    );
    read_toml(&folder.join(ADDRESSES))
}
