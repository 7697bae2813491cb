//! A series of slots as JSON or as a table.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::Value;
use vme_service::{Format, Result, csv_answer};

pub struct Slots<Row> {
    /// What the slots are of. In a table these are the first columns.
    pub names: Vec<(&'static str, Option<String>)>,
    /// The fields of a row, in order.
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

impl<Row: Serialize> Slots<Row> {
    pub fn write(self, format: Format) -> Result<Response> {
        if let Format::Csv = format {
            return csv_answer(self.table());
        }
        let mut body = Value::from_iter(self.names);
        body["slots"] = serde_json::to_value(self.rows)?;
        Ok(Json(body).into_response())
    }

    fn table(&self) -> csv::Result<Vec<u8>> {
        let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        table.write_record(self.names.iter().map(|(column, _)| column).chain(self.columns))?;
        let names = Vec::from_iter(self.names.iter().map(|(_, name)| name.as_deref().map(flexoffer::text_cell)));
        self.rows.iter().try_for_each(|row| table.serialize((&names, row)))?;
        Ok(table.into_inner().map_err(|error| error.into_error())?)
    }
}
