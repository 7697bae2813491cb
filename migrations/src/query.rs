//! Running SQL, with one set of values or with many.

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Any, AssertSqlSafe, Error, Row, SqlSafeStr,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::{Database, Result, Transaction};

/// Each statement costs a trip to the database's thread, so rows go together. Few sizes keep few statements prepared.
const ROWS_PER_STATEMENT: [usize; 3] = [64, 8, 1];

/// A parameter of a query.
#[derive(Debug, Clone, derive_more::From)]
pub enum Value {
    #[from(i64, Option<i64>)]
    Integer(Option<i64>),
    #[from(f64, Option<f64>)]
    Real(Option<f64>),
    #[from(String, Option<String>)]
    Text(Option<String>),
    #[from]
    Bytes(Vec<u8>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        i64::from(flag).into()
    }
}

impl Value {
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(serde_json::to_string(value).map_err(|error| Error::Encode(error.into()))?.into())
    }
}

fn bound(sql: impl SqlSafeStr, values: impl IntoIterator<Item = Value>) -> Query<'static, Any, AnyArguments> {
    values.into_iter().fold(sqlx::query(sql), |query, value| match value {
        Value::Integer(integer) => query.bind(integer),
        Value::Real(real) => query.bind(real),
        Value::Text(text) => query.bind(text),
        Value::Bytes(bytes) => query.bind(bytes),
    })
}

/// Reads what is committed (`&Database`), or that and a transaction's own changes (`&mut Transaction`).
pub trait Read: Sized + Send {
    fn rows(self, sql: impl SqlSafeStr + Send, values: Vec<Value>) -> impl Future<Output = Result<Vec<AnyRow>>> + Send;

    /// The first column of each row, read as JSON.
    fn json<T: DeserializeOwned>(
        self,
        sql: &'static str,
        values: Vec<Value>,
    ) -> impl Future<Output = Result<Vec<T>>> + Send {
        let decode = |row: &AnyRow| serde_json::from_str(row.try_get(0)?).map_err(|error| Error::Decode(error.into()));
        async move { self.rows(sql, values).await?.iter().map(decode).collect() }
    }

    /// The first column of the first row, unless there is none or it is null.
    fn integer(self, sql: &'static str, values: Vec<Value>) -> impl Future<Output = Result<Option<i64>>> + Send {
        async move { self.rows(sql, values).await?.first().map_or(Ok(None), |row| row.try_get(0)) }
    }

    fn counter(self, name: &str) -> impl Future<Output = Result<i64>> + Send {
        async move { Ok(self.integer("SELECT value FROM counters WHERE name = $1", vec![name.into()]).await?.unwrap_or(0)) }
    }

    fn document<T: DeserializeOwned>(self, kind: &str, name: &str) -> impl Future<Output = Result<Option<T>>> + Send {
        let key = vec![kind.into(), name.into()];
        async move { Ok(self.json("SELECT body FROM documents WHERE kind = $1 AND name = $2", key).await?.pop()) }
    }

    fn documents<T: DeserializeOwned>(self, kind: &str) -> impl Future<Output = Result<Vec<T>>> + Send {
        self.json("SELECT body FROM documents WHERE kind = $1", vec![kind.into()])
    }
}

impl Read for &Database {
    async fn rows(self, sql: impl SqlSafeStr + Send, values: Vec<Value>) -> Result<Vec<AnyRow>> {
        bound(sql, values).fetch_all(&self.readers).await
    }
}

impl Read for &mut Transaction {
    async fn rows(self, sql: impl SqlSafeStr + Send, values: Vec<Value>) -> Result<Vec<AnyRow>> {
        bound(sql, values).fetch_all(self.connection()).await
    }
}

impl Transaction {
    /// Returns how many rows changed.
    pub async fn execute(&mut self, sql: &'static str, values: Vec<Value>) -> Result<u64> {
        Ok(bound(sql, values).execute(self.connection()).await?.rows_affected())
    }

    /// Runs `sql` with `{rows}` standing for a `VALUES` list, as often as it takes to cover all rows.
    pub async fn for_rows<const COLUMNS: usize>(
        &mut self,
        sql: &str,
        rows: Vec<[Value; COLUMNS]>,
    ) -> Result<Vec<AnyRow>> {
        let mut rows = rows.into_iter();
        let mut results = Vec::new();
        for size in ROWS_PER_STATEMENT {
            if rows.len() < size {
                continue;
            }
            let statement = AssertSqlSafe(sql.replace("{rows}", &placeholders(size, COLUMNS))).into_sql_str();
            while rows.len() >= size {
                let query = bound(statement.clone(), rows.by_ref().take(size).flatten());
                results.extend(query.fetch_all(self.connection()).await?);
            }
        }
        Ok(results)
    }

    /// Adds to a counter, and returns its new value.
    pub async fn count(&mut self, name: &str, step: i64) -> Result<i64> {
        let sql = "INSERT INTO counters VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value RETURNING value";
        self.integer(sql, vec![name.into(), step.into()]).await?.ok_or(Error::RowNotFound)
    }

    /// Lifts a counter to `value`, unless it is there already.
    pub async fn count_up_to(&mut self, name: &str, value: i64) -> Result<()> {
        let now = self.counter(name).await?;
        self.count(name, (value - now).max(0)).await.map(drop)
    }

    pub async fn put_document(&mut self, kind: &str, name: &str, body: &impl Serialize) -> Result<()> {
        let sql =
            "INSERT INTO documents VALUES ($1, $2, $3) ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body";
        self.execute(sql, vec![kind.into(), name.into(), Value::json(body)?]).await.map(drop)
    }

    pub async fn delete_document(&mut self, kind: &str, name: &str) -> Result<()> {
        let sql = "DELETE FROM documents WHERE kind = $1 AND name = $2";
        self.execute(sql, vec![kind.into(), name.into()]).await.map(drop)
    }
}

/// `VALUES (?, ?), (?, ?)`. They have no numbers, since SQLite takes quadratic time to look those up.
fn placeholders(rows: usize, columns: usize) -> String {
    let row = format!("({})", vec!["?"; columns].join(", "));
    format!("VALUES {}", vec![row; rows].join(", "))
}
