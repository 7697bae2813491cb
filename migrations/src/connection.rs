//! One connection to either engine.

use sqlx::{SqlSafeStr, SqlStr, SqliteConnection};

use crate::{AnyRow, Result, Value, postgres, sqlite};

pub(crate) enum Connection {
    Sqlite(SqliteConnection),
    Postgres(postgres::Session),
}

#[derive(Clone)]
pub(crate) enum Statement {
    Single {
        sql: SqlStr,
        values: Vec<Value>,
    },
    /// `{rows}` in the SQL stands for the values, which are rows of so many columns, one after the other.
    Bulk {
        sql: String,
        columns: usize,
        values: Vec<Value>,
    },
}

impl Statement {
    pub fn new(sql: impl SqlSafeStr, values: Vec<Value>) -> Self {
        Self::Single { sql: sql.into_sql_str(), values }
    }
}

#[derive(Default)]
pub(crate) struct Output {
    pub rows: Vec<AnyRow>,
    pub changed: u64,
}

/// Takes each row as it comes.
pub(crate) type Sink<'a> = &'a mut (dyn FnMut(AnyRow) -> Result<()> + Send);

impl Connection {
    /// Runs statements that have no parameters, in one trip.
    pub async fn script(&mut self, sql: impl SqlSafeStr) -> Result<()> {
        let sql = sql.into_sql_str();
        match self {
            Self::Sqlite(connection) => Ok(sqlx::raw_sql(sql).execute(connection).await.map(drop)?),
            Self::Postgres(session) => session.script(sql).await,
        }
    }

    /// Returns how many rows changed.
    pub async fn stream(&mut self, statement: Statement, sink: Sink<'_>) -> Result<u64> {
        match self {
            Self::Sqlite(connection) => sqlite::run(connection, statement, sink).await,
            Self::Postgres(session) => session.run(statement, sink).await,
        }
    }

    pub async fn run(&mut self, statement: Statement) -> Result<Output> {
        let mut rows = Vec::new();
        let mut keep = |row| {
            rows.push(row);
            Ok(())
        };
        let changed = self.stream(statement, &mut keep).await?;
        Ok(Output { rows, changed })
    }

    pub async fn rows(&mut self, sql: impl SqlSafeStr, values: Vec<Value>) -> Result<Vec<AnyRow>> {
        Ok(self.run(Statement::new(sql, values)).await?.rows)
    }

    /// For a query that gives one row.
    pub async fn row(&mut self, sql: &'static str) -> Result<AnyRow> {
        Ok(self.rows(sql, vec![]).await?.pop().unwrap_or(AnyRow(Vec::new())))
    }
}
