//! A back-up is a ZIP file with a manifest, the data folder's files, and each table as a CBOR array for each row.

use std::io::{self, BufRead, Write};

use anyhow::{Result, bail};
use ciborium::Value as Cbor;
use serde::{Deserialize, Serialize};
use vme_migrations::{Table, Value};

pub const MANIFEST: &str = "vme-backup.json";
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub files: Vec<String>,
    pub databases: Vec<Database>,
}

#[derive(Serialize, Deserialize)]
pub struct Database {
    pub name: String,
    pub schema: i64,
    pub tables: Vec<Table>,
}

pub fn file_entry(name: &str) -> String {
    format!("files/{name}")
}

pub fn table_entry(database: &str, table: &Table) -> String {
    format!("databases/{database}/{}.cbor", table.name)
}

pub fn write_row(row: Vec<Value>, out: impl Write) -> io::Result<()> {
    let cell = |value| match value {
        Value::Integer(integer) => integer.map(Cbor::from),
        Value::Real(real) => real.map(Cbor::Float),
        Value::Text(text) => text.map(Cbor::Text),
        Value::Bytes(bytes) => bytes.map(Cbor::Bytes),
    };
    ciborium::into_writer(&Vec::from_iter(row.into_iter().map(cell)), out).map_err(|error| match error {
        ciborium::ser::Error::Io(error) => error,
        ciborium::ser::Error::Value(message) => io::Error::other(message),
    })
}

/// About a megabyte of rows, or none at the end.
pub fn read_rows(input: &mut impl BufRead) -> Result<Vec<Vec<Value>>> {
    const BYTES_AT_ONCE: u64 = 1 << 20;
    let cell = |cell| {
        Ok(match cell {
            Cbor::Null => Value::Integer(None),
            Cbor::Integer(integer) => i64::try_from(integer)?.into(),
            Cbor::Float(real) => real.into(),
            Cbor::Text(text) => text.into(),
            Cbor::Bytes(bytes) => bytes.into(),
            _ => bail!("a row holds what no column can"),
        })
    };
    let (mut input, mut rows) = (io::Read::take(input, u64::MAX), Vec::new());
    while u64::MAX - input.limit() < BYTES_AT_ONCE && !input.fill_buf()?.is_empty() {
        let row: Vec<Cbor> = ciborium::from_reader(&mut input)?;
        rows.push(row.into_iter().map(cell).collect::<Result<_>>()?);
    }
    Ok(rows)
}
