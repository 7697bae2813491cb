//! Keeps two washers apart.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use anyhow::{Context, Result, bail};

/// Keeps other washers from a file or a folder until this process ends.
pub fn claim(path: &Path, what: &str) -> Result<()> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => std::mem::forget(file),
        Err(TryLockError::WouldBlock) => {
            bail!("another der-washer is using {what} ({}): stop it first", path.display())
        }
        Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
    }
    Ok(())
}
