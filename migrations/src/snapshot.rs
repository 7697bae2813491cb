//! Reading all databases as they were at one moment, while their services run.
//!
//! To the services, going back to such a moment is the same as a power cut, which they are built to survive.

use std::time::Duration;

use sqlx::AssertSqlSafe;
use tokio::time::{Instant, sleep};

use crate::{
    Error, Result, Row, Storage, Table, Value,
    catalogue::quoted,
    connection::{Connection, Statement},
    error::Kind,
    storage::Engine,
};

/// Writers of some SQLite files are held up for no longer than this, while those of another are waited for.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// One database, which does not change however long it is read.
pub struct Snapshot {
    pub name: String,
    /// The number of its last migration.
    pub schema: i64,
    pub tables: Vec<Table>,
    connection: Connection,
}

impl Storage {
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let names = self.names().await?;
        let mut readers = self.connect_all(&names).await?;
        match self.0 {
            Engine::Sqlite(_) => begin_during_a_pause(&mut readers, self.connect_all(&names).await?).await?,
            Engine::Postgres(_) => begin_in_one_snapshot(&mut readers).await?,
        }
        let mut snapshots = Vec::new();
        for (name, mut connection) in names.into_iter().zip(readers) {
            let tables = connection.tables().await?;
            if !tables.is_empty() {
                let schema = connection.row("SELECT MAX(version) FROM _sqlx_migrations").await?.try_get(0)?;
                snapshots.push(Snapshot { name, schema, tables, connection });
            }
        }
        Ok(snapshots)
    }

    async fn connect_all(&self, names: &[String]) -> Result<Vec<Connection>> {
        futures::future::try_join_all(names.iter().map(async |name| {
            let place = self.place(name)?;
            place.connect().await.map_err(|error| error.after(format!("cannot open {place}")))
        }))
        .await
    }
}

impl Snapshot {
    /// Hands over one row at a time.
    pub async fn read(
        &mut self,
        table: &Table,
        mut take: impl FnMut(Vec<Value>) -> std::io::Result<()> + Send,
    ) -> Result<()> {
        let sql = AssertSqlSafe(format!("SELECT {} FROM {}", table.column_list(), quoted(&table.name)));
        let statement = Statement::new(sql, vec![]);
        self.connection.stream(statement, &mut |row| take(row.0).map_err(Error::refused)).await.map(drop)
    }
}

async fn begin_in_one_snapshot(readers: &mut [Connection]) -> Result<()> {
    const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
    let Some((first, others)) = readers.split_first_mut() else { return Ok(()) };
    first.script(BEGIN).await?;
    let id: String = first.row("SELECT quote_literal(pg_export_snapshot())").await?.try_get(0)?;
    for reader in others {
        reader.script(AssertSqlSafe(format!("{BEGIN}; SET TRANSACTION SNAPSHOT {id}"))).await?;
    }
    Ok(())
}

/// Takes every file's turn to write, just long enough for each reader to begin.
async fn begin_during_a_pause(readers: &mut [Connection], mut writers: Vec<Connection>) -> Result<()> {
    let give_up = Instant::now() + LONGEST_WAIT;
    let (mut paused, mut since) = (0, Instant::now());
    while let Some(writer) = writers.get_mut(paused) {
        // SQLite's own waiting looks too seldom to find the gaps that a busy writer leaves.
        match writer.script("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").await {
            Ok(()) => {
                since = if paused == 0 { Instant::now() } else { since };
                paused += 1;
            }
            Err(error) if error.kind != Kind::Refused || Instant::now() > give_up => return Err(error),
            Err(_) if paused > 0 && since.elapsed() > LONGEST_PAUSE => {
                for writer in &mut writers[..paused] {
                    writer.script("ROLLBACK").await?;
                }
                // Begin again with the one that is hard to get.
                writers.swap(0, std::mem::take(&mut paused));
            }
            Err(_) => sleep(Duration::from_millis(1)).await,
        }
    }
    for reader in readers {
        reader.script("BEGIN; SELECT COUNT(*) FROM sqlite_schema").await?;
    }
    for writer in &mut writers {
        writer.script("ROLLBACK").await?;
    }
    Ok(())
}
