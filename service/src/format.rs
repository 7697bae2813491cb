//! Answers that come as JSON or as a table.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use serde::Deserialize;

use crate::{Problem, Result};

/// The value of `?format=`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

pub fn csv_answer(table: Result<Vec<u8>, impl std::fmt::Display>) -> Result<Response> {
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], table.map_err(Problem::internal)?).into_response())
}
