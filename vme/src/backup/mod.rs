//! `vme backup` and `vme restore`.

mod format;
mod restore;
mod save;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use vme_migrations::Storage;

pub use restore::Restore;
pub use save::Backup;

use crate::{
    exit::Failure,
    server::{DEFAULT_DATA, folder::DATABASES},
};

/// Where a market keeps what it stores.
#[derive(clap::Args)]
struct Market {
    /// The server's data folder
    #[arg(long, env = "VME_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
    /// The server's PostgreSQL database [default: SQLite in the data folder]
    #[arg(long, env = "VME_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
}

impl Market {
    fn storage(&self) -> Result<Storage, Failure> {
        Storage::new(&self.data.join(DATABASES), self.database.as_deref()).map_err(|error| Failure::Input(error.into()))
    }

    /// The names of the files at the top of the data folder, but for locks and what is still being written.
    fn files(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in self.data.read_dir().with_context(|| format!("cannot read {}", self.data.display()))? {
            let entry = entry?;
            let name = entry.file_name().into_string().ok();
            let name = name.with_context(|| format!("the name of {} is not UTF-8", entry.path().display()))?;
            if entry.path().is_file() && name != "lock" && !name.ends_with(".lock") && !name.starts_with(".tmp") {
                names.push(name);
            }
        }
        names.sort();
        Ok(names)
    }
}

/// Makes the names in a folder survive a power cut, where the system has a way to.
fn sync_folder(folder: &Path) -> std::io::Result<()> {
    if cfg!(unix) { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
}
