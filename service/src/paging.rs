//! Lists, a page at a time.

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::{Deserialize, de::DeserializeOwned};
use vme_migrations::{AssertSqlSafe, Database, Read, Row, Value};

use crate::{Problem, Result, extract::query};

/// `?limit=&after=` over things that are numbered from 1.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default)]
pub struct Paging {
    pub limit: i64,
    pub after: i64,
    /// Only [`Self::clause`] and [`Self::json`] heed it.
    order: Order,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Oldest,
    Newest,
}

impl Default for Paging {
    fn default() -> Self {
        Self { limit: 1000, after: 0, order: Order::Oldest }
    }
}

impl Paging {
    const MOST: i64 = 10_000;

    /// How many to fetch: one more than fits shows whether another page follows.
    pub fn fetch(self) -> i64 {
        self.limit + 1
    }

    /// The end of a query that fetches a page of a table with a `number`, and the values of its `$1` and `$2`.
    pub fn clause(self) -> (&'static str, Vec<Value>) {
        let (clause, after) = match (self.order, self.after) {
            (Order::Oldest, after) => ("number > $1 ORDER BY number LIMIT $2", after),
            (Order::Newest, after) => {
                ("number < $1 ORDER BY number DESC LIMIT $2", if after == 0 { i64::MAX } else { after })
            }
        };
        (clause, vec![after.into(), self.fetch().into()])
    }

    /// Fetches a page, and the cursor for the next one. `select` is a query for a number and JSON, up to its last
    /// condition. Its own `values` are `$3` and on.
    pub async fn json<T: DeserializeOwned>(
        self,
        database: &Database,
        select: &'static str,
        values: Vec<Value>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let (clause, first) = self.clause();
        let mut rows = database.rows(AssertSqlSafe(format!("{select} {clause}")), [first, values].concat()).await?;
        let next = self.cut(&mut rows, |row| row.get(0));
        Ok((rows.iter().map(|row| Ok(serde_json::from_str(row.try_get(1)?)?)).collect::<Result<_>>()?, next))
    }

    /// A page of things that have no numbers but their places, and the cursor for the next one.
    pub fn of<T>(self, all: impl Iterator<Item = T>) -> (Vec<T>, Option<String>) {
        let mut page = Vec::from_iter(all.skip(self.after.max(0) as usize).take(self.fetch() as usize));
        let next = self.cut(&mut page, |_| self.after.max(0).saturating_add(self.limit));
        (page, next)
    }

    /// Cuts what was fetched to a page, and returns the cursor for the next one.
    pub fn cut<T>(self, fetched: &mut Vec<T>, number: impl Fn(&T) -> i64) -> Option<String> {
        (fetched.len() as i64 > self.limit).then(|| fetched.pop())?;
        fetched.last().map(|last| number(last).to_string())
    }
}

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let paging: Self = query(parts)?;
        let allowed = (1..=Self::MOST).contains(&paging.limit);
        allowed.then_some(paging).ok_or_else(|| Problem::invalid(format!("limit must be from 1 to {}", Self::MOST)))
    }
}
