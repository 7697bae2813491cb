//! Our own layouts: the table `start,price[,end]`, and the same rows as JSON.

use chrono::TimeDelta;
use serde::Deserialize;

use super::read::{Period, Published};
use crate::{
    Price, ReadError, Time, Tz,
    json::{
        lenient::{self, Number},
        read_naming_field,
    },
    table::{Row, Table, row_lengths},
};

struct PriceRow {
    start: Time,
    end: Option<Time>,
    /// A row with no price still shows the step.
    price: Option<f64>,
    line: Option<u64>,
}

pub(super) fn read_table(text: &str, column: &str, zone: Option<Tz>) -> Result<Published, ReadError> {
    let mut rows = Vec::new();
    Table::with_columns(text, &["start", column])?.in_zone(zone).series_by(&[]).for_each_row(|row| {
        let start = row.required("start", Row::time)?;
        rows.push(PriceRow { start, end: row.time("end")?, price: row.number(column)?, line: Some(row.line) });
        Ok(())
    })?;
    Ok(Published { currency: None, periods: periods(rows)? })
}

pub(super) fn read_json(text: &str) -> Result<Published, ReadError> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with prices", rename_all = "camelCase")]
    struct File {
        currency: Option<String>,
        step_seconds: Option<u32>,
        prices: Vec<Entry>,
    }

    #[derive(Deserialize)]
    #[serde(expecting = "an object with start and price")]
    struct Entry {
        #[serde(deserialize_with = "lenient::time")]
        start: Time,
        price: Option<Number>,
    }

    let file: File = read_naming_field(text)?;
    let end = |start: Time| file.step_seconds.map(|step| start + TimeDelta::seconds(step.into()));
    let row = |entry: Entry| PriceRow {
        start: entry.start,
        end: end(entry.start),
        price: entry.price.map(f64::from),
        line: None,
    };
    Ok(Published { currency: file.currency, periods: periods(file.prices.into_iter().map(row).collect())? })
}

fn periods(mut rows: Vec<PriceRow>) -> Result<Vec<Period>, ReadError> {
    rows.sort_by_key(|row| row.start);
    let (open, closed): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.end.is_none());
    let by_start: Vec<_> = open.chunk_by(|a, b| a.start == b.start).collect();
    let lengths = row_lengths(&by_start.iter().map(|rows| rows[0].start).collect::<Vec<_>>())
        .map_err(|(index, message)| ReadError::near(by_start[index][0].line, message))?;
    let open =
        by_start.iter().zip(lengths).flat_map(|(rows, length)| rows.iter().map(move |row| (row, row.start + length)));
    let closed = closed.iter().filter_map(|row| Some((row, row.end?)));
    let period =
        |(row, end): (&PriceRow, Time)| Some(Period { time: row.start..end, price: Price(row.price?), line: row.line });
    Ok(open.chain(closed).filter_map(period).collect())
}
