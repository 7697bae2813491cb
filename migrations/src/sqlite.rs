//! What is particular to SQLite.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use futures::TryStreamExt;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Either, Executor, Row, SqlSafeStr, SqlStr, Sqlite, SqliteConnection, TypeInfo,
    ValueRef,
    sqlite::{SqliteConnectOptions, SqliteRow},
};

use crate::{
    AnyRow, Error, Result, Value,
    connection::{Sink, Statement},
};

/// `synchronous = FULL` is what makes a commit survive a power cut. Savepoints stay in memory, and so need no disk.
pub const WRITER_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
                                   PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864";
/// Each statement costs a trip to the connection's thread, so rows go together: many, or any number up to few.
const MANY_ROWS: usize = 256;
const FEW_ROWS: usize = 64;
/// Each number of rows makes a statement of its own.
const STATEMENTS_KEPT: usize = 400;

/// Only a key that is spelt this way is the row's address. Any other costs an index.
pub fn dialect(sql: &str) -> String {
    sql.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY")
}

pub async fn connect(file: &Path, create: bool) -> Result<SqliteConnection> {
    let options = SqliteConnectOptions::new().filename(file).create_if_missing(create);
    Ok(options.statement_cache_capacity(STATEMENTS_KEPT).disable_statement_logging().connect().await?)
}

/// The lock lasts while the returned file is open. None if another process has it.
pub fn try_lock(database: &Path) -> std::io::Result<Option<File>> {
    let mut folder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(database.with_file_name(""))?;
    let lock = File::create(database.with_extension("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub async fn run(connection: &mut SqliteConnection, statement: Statement, sink: Sink<'_>) -> Result<u64> {
    let (sql, columns, mut values) = match statement {
        Statement::Single { sql, values } => return run_once(connection, sql, values.into_iter(), sink).await,
        Statement::Bulk { sql, columns, values } => (sql, columns, values.into_iter()),
    };
    let mut changed = 0;
    while let left @ 1.. = values.len() / columns {
        let rows = if left >= MANY_ROWS { MANY_ROWS } else { left.min(FEW_ROWS) };
        let sql = AssertSqlSafe(sql.replace("{rows}", &placeholders(rows, columns))).into_sql_str();
        while values.len() >= rows * columns {
            changed += run_once(connection, sql.clone(), values.by_ref().take(rows * columns), sink).await?;
        }
    }
    Ok(changed)
}

/// `VALUES (?, ?), (?, ?)`. They have no numbers, since SQLite takes quadratic time to look those up.
fn placeholders(rows: usize, columns: usize) -> String {
    let row = format!("({})", vec!["?"; columns].join(", "));
    format!("VALUES {}", vec![row.as_str(); rows].join(", "))
}

async fn run_once(
    connection: &mut SqliteConnection,
    sql: SqlStr,
    values: impl Iterator<Item = Value>,
    sink: Sink<'_>,
) -> Result<u64> {
    let mut query = sqlx::query::<Sqlite>(sql);
    for value in values {
        match value {
            Value::Integer(integer) => query.try_bind(integer),
            Value::Real(real) => query.try_bind(real),
            Value::Text(text) => query.try_bind(text),
            Value::Bytes(bytes) => query.try_bind(bytes),
        }
        .map_err(Error::refused)?;
    }
    let (mut results, mut changed) = (connection.fetch_many(query), 0);
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(done) => changed += done.rows_affected(),
            Either::Right(row) => sink(AnyRow::collect(row.len(), |column| read(&row, column))?)?,
        }
    }
    Ok(changed)
}

fn read(row: &SqliteRow, column: usize) -> Result<Value> {
    let raw = row.try_get_raw(column)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::NULL,
        "REAL" => Value::Real(row.try_get_unchecked(column)?),
        "TEXT" => Value::Text(row.try_get_unchecked(column)?),
        "BLOB" => Value::Bytes(row.try_get_unchecked(column)?),
        _ => Value::Integer(row.try_get_unchecked(column)?),
    })
}
