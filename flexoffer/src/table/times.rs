//! A table's times. What one cell leaves open, the others may settle.

use std::{
    cell::{Cell, OnceCell},
    collections::HashMap,
    ops::ControlFlow,
};

use chrono_tz::Tz;

use super::{Heading, Row, Table, stated_zone};
use crate::{
    Time,
    time::{DateOrder, Repeats, Written, lacks_zone, local_end, local_start},
};

#[derive(Default)]
pub(super) struct Times {
    zone: Option<Tz>,
    /// The columns that tell one series from another, if the rows form series.
    series_by: Option<&'static [&'static str]>,
    /// Looked for only once a time needs it.
    repeats: OnceCell<HashMap<Vec<String>, Repeats>>,
    /// Whether the row at hand has failed for want of a zone.
    pub lacked_zone: Cell<bool>,
}

impl Table<'_> {
    /// Reads times that name no zone in this one. Those in the repeated autumn hour are refused, except in a series.
    pub fn in_zone(mut self, zone: Option<Tz>) -> Self {
        self.times.zone = zone;
        self
    }

    /// Rows that agree in these columns form a series, whose order tells the two passes of the repeated hour apart.
    /// A row's place in it is its `start`, or else its `time`.
    pub fn series_by(mut self, columns: &'static [&'static str]) -> Self {
        self.times.series_by = Some(columns);
        self
    }

    fn repeats(&self, zone: Tz) -> &HashMap<Vec<String>, Repeats> {
        self.times.repeats.get_or_init(|| {
            let mut repeats = HashMap::<_, Repeats>::new();
            let _ = self.scan(|row| {
                if let Ok(Some(Written::Local(wall))) = row.written(row.place_column()) {
                    repeats.entry(row.series()).or_default().add(zone, row.line, wall);
                }
                ControlFlow::Continue(())
            });
            repeats
        })
    }
}

impl Row<'_> {
    pub fn time(&self, column: &str) -> Result<Option<Time>, String> {
        let times = &self.table.times;
        let wall = match self.written(column)? {
            None => return Ok(None),
            Some(Written::Exact(time)) => return Ok(Some(time)),
            Some(Written::Local(wall)) => wall,
        };
        let Some(zone) = self.zone(column).map_err(|problem| format!("{column}: {problem}"))? else {
            times.lacked_zone.set(true);
            return Err(format!("{column}: {}", lacks_zone(self.text(column)?)));
        };
        let in_series = times.series_by.is_some();
        let start = if in_series && column == "end" { self.time("start")? } else { None };
        let is_second = || {
            let repeats = (in_series && column == self.place_column()).then(|| self.table.repeats(zone))?;
            repeats.get(&self.series())?.is_second(self.line, wall)
        };
        let time = start.map_or_else(|| local_start(zone, wall, is_second), |start| local_end(zone, wall, start));
        time.map(Some).map_err(|problem| format!("{column}: {problem}"))
    }

    /// The zone of the column's times, by the headings or else as it was given.
    pub(crate) fn zone(&self, column: &str) -> Result<Option<Tz>, String> {
        let (table, given) = (self.table, self.table.times.zone);
        let Some(place) = table.place(column) else { return Ok(given) };
        let headings = || table.peers(place).into_iter().map(|place| Heading::new(&table.header[place]));
        table.columns[place].zone.get_or_init(|| Ok(stated_zone(headings(), given)?.or(given))).clone()
    }

    pub(crate) fn date_order(&self, place: usize) -> Option<DateOrder> {
        *self.table.columns[place].date_order.get_or_init(|| self.table.agreed(place, DateOrder::evident))
    }

    fn written(&self, column: &str) -> Result<Option<Written>, String> {
        self.parse(column, |place, cell| Written::parse(cell, || self.date_order(place)))
    }

    fn place_column(&self) -> &'static str {
        ["start", "time"].into_iter().find(|column| self.text(column) != Ok("")).unwrap_or("end")
    }

    fn series(&self) -> Vec<String> {
        let columns = self.table.times.series_by.unwrap_or_default();
        columns.iter().map(|column| self.text(column).unwrap_or_default().to_owned()).collect()
    }
}
