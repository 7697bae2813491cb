//! The schema of vme's services, and a database that has it.

mod query;
mod writer;

use std::path::Path;

use sqlx::{AnyConnection, AnyPool, Connection, Executor, any::AnyPoolOptions};
use tokio::sync::mpsc;

pub use query::{Read, Value};
pub use sqlx::{AssertSqlSafe, Error, Row, any::AnyRow};
pub use writer::Transaction;

pub type Result<T> = std::result::Result<T, Error>;

/// `synchronous = FULL` is what makes a commit survive a power cut.
const SQLITE_SETTINGS: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864";
const READERS: u32 = 4;

/// One service's database: many readers and one writer.
#[derive(Clone)]
pub struct Database {
    readers: AnyPool,
    writer: mpsc::UnboundedSender<writer::Turn>,
}

impl Database {
    /// Opens or makes an SQLite file, and brings its schema up to date.
    pub async fn open(file: &Path) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let path =
            percent_encoding::percent_encode(file.as_os_str().as_encoded_bytes(), percent_encoding::NON_ALPHANUMERIC);
        let url = format!("sqlite:{path}?mode=rwc");
        let mut connection = AnyConnection::connect(&url).await?;
        connection.execute(SQLITE_SETTINGS).await?;
        sqlx::migrate!("./sql").run_direct(None, &mut connection, false).await?;
        let readers = AnyPoolOptions::new().max_connections(READERS).test_before_acquire(false).connect_lazy(&url)?;
        Ok(Self { readers, writer: writer::start(connection) })
    }

    /// Waits for the turn to write. Nobody else writes meanwhile, so do nothing slow before committing.
    pub async fn write(&self) -> Result<Transaction> {
        writer::turn(&self.writer).await
    }
}
