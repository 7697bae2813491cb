//! Values on their way to and from PostgreSQL.

use sqlx::{
    Arguments, Row, TypeInfo, ValueRef,
    postgres::{PgArguments, PgRow},
};

use crate::{Error, Result, Value};

/// PostgreSQL's text cannot hold NUL. This way of writing it keeps the order of texts.
fn escape(text: String) -> String {
    match text.contains('\0') || text.contains('\x01') {
        true => text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02"),
        false => text,
    }
}

fn unescape(text: &str) -> String {
    match text.contains('\x01') {
        true => text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01"),
        false => text.into(),
    }
}

pub fn singles(values: Vec<Value>) -> Result<PgArguments> {
    let mut arguments = PgArguments::default();
    for value in values {
        match value {
            Value::Integer(integer) => arguments.add(integer),
            Value::Real(real) => arguments.add(real),
            Value::Text(text) => arguments.add(text.map(escape)),
            Value::Bytes(bytes) => arguments.add(bytes),
        }
        .map_err(Error::refused)?;
    }
    Ok(arguments)
}

/// Rows as one array for each column, and the query that makes rows of them again, with the names that `VALUES` gives.
pub fn arrays(values: impl Iterator<Item = Value>, columns: usize) -> Result<(String, PgArguments)> {
    let mut table = vec![Vec::new(); columns];
    for (index, value) in values.enumerate() {
        table[index % columns].push(value);
    }
    let (mut arguments, mut parameters, mut names) = (PgArguments::default(), Vec::new(), Vec::new());
    for (number, column) in (1..).zip(table) {
        macro_rules! array {
            ($variant:path, $convert:expr) => {{
                let element = |value| match value {
                    $variant(inner) => Ok(inner.map($convert)),
                    _ => Err(Error::refused(format!("column {number} of the rows has values of several types"))),
                };
                let array = column.into_iter().map(element).collect::<Result<Vec<_>>>()?;
                arguments.add(array).map_err(Error::refused)?;
            }};
        }
        let kind = match column[0] {
            Value::Integer(_) => {
                array!(Value::Integer, i64::from);
                "int8"
            }
            Value::Real(_) => {
                array!(Value::Real, f64::from);
                "float8"
            }
            Value::Text(_) => {
                array!(Value::Text, escape);
                "text"
            }
            Value::Bytes(_) => {
                array!(Value::Bytes, Vec::from);
                "bytea"
            }
        };
        parameters.push(format!("${number}::{kind}[]"));
        names.push(format!("column{number}"));
    }
    Ok((format!("SELECT * FROM unnest({}) AS given ({})", parameters.join(", "), names.join(", ")), arguments))
}

pub fn read(row: &PgRow, column: usize) -> Result<Value> {
    let raw = row.try_get_raw(column)?;
    Ok(match raw.type_info().name() {
        "INT8" => Value::Integer(row.try_get_unchecked(column)?),
        "FLOAT8" => Value::Real(row.try_get_unchecked(column)?),
        "TEXT" | "NAME" => row.try_get_unchecked::<Option<&str>, _>(column)?.map(unescape).into(),
        "BYTEA" => Value::Bytes(row.try_get_unchecked(column)?),
        // Literals and comparisons, which are plain integers in SQLite.
        "INT4" => row.try_get_unchecked::<Option<i32>, _>(column)?.map(i64::from).into(),
        "BOOL" => row.try_get_unchecked::<Option<bool>, _>(column)?.map(i64::from).into(),
        other => return Err(Error::refused(format!("a query gives {other}: CAST it to BIGINT or DOUBLE PRECISION"))),
    })
}
