//! Reads the grid file.

use std::collections::HashMap;

use super::{
    Grid, Series, Steps,
    tree::{Branch, QUANTITIES, check_range},
};
use crate::{
    ReadError, ReadOptions, Slot,
    error::{require, stamp},
    json::read_naming_field,
    prices::is_money_per_mwh,
    table::{Heading, Row, Table, row_lengths},
    text::{decode, quoted},
};

type Values = [Option<f64>; QUANTITIES.len()];

/// The rows of one location.
struct Rows {
    branch: Branch,
    always: Option<(Values, u64)>,
    timed: Vec<TimedRow>,
}

struct TimedRow {
    start: Slot,
    end: Option<Slot>,
    values: Values,
    line: u64,
}

impl Grid {
    /// Reads the table `start,location,base_kw,import_limit_kw,export_limit_kw`, or the JSON that a grid is written as.
    ///
    /// A timed row lasts until its `end`, or else for its location's step. Outside the timed rows, and in their empty
    /// cells, the location's row with no start holds.
    pub fn read(file: &[u8]) -> Result<Self, ReadError> {
        Self::read_with(file, &ReadOptions::default())
    }

    pub fn read_with(file: &[u8], options: &ReadOptions) -> Result<Self, ReadError> {
        let text = &*decode(file)?;
        if text.trim_start().starts_with('{') {
            return read_naming_field(text);
        }
        let table = Table::with_columns(text, &["location"])?.in_zone(options.timezone).series_by(&["location"]);
        let table = check_columns(table)?;
        let (mut locations, mut indices) = (Vec::new(), HashMap::new());
        table.for_each_row(|row| {
            let name = row.text("location")?;
            if !indices.contains_key(name) {
                indices.insert(name.to_owned(), locations.len());
                locations.push(Rows::new(name, row.line));
            }
            locations[indices[name]].add(row)
        })?;
        if locations.is_empty() {
            return Err(ReadError::new("the grid file has no rows; for no limits, write one with a base_kw of 0"));
        }
        locations.iter_mut().for_each(|rows| rows.timed.sort_by_key(|row| row.start));
        let distances =
            locations.iter().flat_map(|rows| rows.timed.windows(2).map(|pair| pair[1].start - pair[0].start));
        let file_step = distances.filter(|&slots| slots > 0).min().unwrap_or(1);
        let branches: Result<Vec<_>, _> = locations.into_iter().map(|rows| rows.into_branch(file_step)).collect();
        Self::from_branches(&branches?)
    }
}

/// A column may be left out, unless an unknown one resembles it: by a slip of the pen, or by a word.
fn check_columns(mut table: Table) -> Result<Table, ReadError> {
    const HINTS: [(&str, &[&str]); 7] = [
        ("import_fee", &["fee", "importfee"]),
        ("export_fee", &["fee", "exportfee"]),
        ("start", &["start", "time", "date", "from", "begin", "hour", "slot", "period"]),
        ("import_limit_kw", &["imp", "limit", "max", "capacity", "kw", "mw"]),
        ("export_limit_kw", &["exp", "limit", "kw", "mw"]),
        ("base_kw", &["base", "load", "demand", "kw", "mw"]),
        ("parent", &["parent"]),
    ];
    let (numbers, times, texts) = (QUANTITIES.map(|(column, ..)| column), ["start", "end"], ["location", "parent"]);
    let known = [&numbers[..], &times, &texts].concat();
    table.allow_unit("import_fee", is_money_per_mwh);
    table.allow_unit("export_fee", is_money_per_mwh);
    if !table.headings().any(|heading| Heading::new(heading).is("end")) {
        table.refuse_other_end("end")?;
    }
    table.refuse_resemblance("end", &known, |name| name.starts_with("end_"))?;
    for (column, hints) in HINTS {
        let is_hint = |word: &str| hints.iter().any(|hint| word.starts_with(hint));
        let resembles = |name: &str| name.split('_').any(is_hint) || strsim::osa_distance(name, column) <= 1;
        table.refuse_resemblance(column, &known, resembles)?;
    }
    table.reading(&numbers, &times, &texts)
}

impl Rows {
    fn new(name: &str, line: u64) -> Self {
        let branch =
            Branch { name: name.to_owned(), parent: String::new(), series: Series::default(), line: Some(line) };
        Self { branch, always: None, timed: Vec::new() }
    }

    fn add(&mut self, row: &Row) -> Result<(), String> {
        let (parent, known) = (row.text("parent")?, &self.branch.parent);
        if !parent.is_empty() && parent != known {
            require!(
                known.is_empty(),
                String::from,
                "parent is {}, but {} in an earlier row",
                quoted(parent),
                quoted(known)
            );
            (self.branch.parent, self.branch.line) = (parent.to_owned(), Some(row.line));
        }
        let mut values = Values::default();
        for (quantity, (column, ..)) in QUANTITIES.into_iter().enumerate() {
            values[quantity] = row.number(column)?.map(|value| check_range(quantity, value)).transpose()?;
        }
        match (slot(row, "start")?, slot(row, "end")?) {
            (Some(start), Some(end)) if end <= start => return Err("end is not after start".to_owned()),
            (Some(start), end) => self.timed.push(TimedRow { start, end, values, line: row.line }),
            (None, Some(_)) => return Err("there is an end, but no start".to_owned()),
            (None, None) => {
                let (first, line) = *self.always.get_or_insert((values, row.line));
                require!(first == values, String::from, "{}", self.conflict(line));
            }
        }
        Ok(())
    }

    fn conflict(&self, line: u64) -> String {
        format!("this conflicts with line {line}, for the same time at location {}", quoted(&self.branch.name))
    }

    /// A location with one timed row has no step of its own, and takes `file_step`.
    fn into_branch(mut self, file_step: i64) -> Result<Branch, ReadError> {
        self.timed.dedup_by(|a, b| (a.start, a.end, a.values) == (b.start, b.end, b.values));
        let mut open: Vec<_> = self.timed.iter().filter(|row| row.end.is_none()).collect();
        open.dedup_by_key(|row| row.start);
        let lengths = row_lengths(&open.iter().map(|row| row.start.start()).collect::<Vec<_>>())
            .map_err(|(index, problem)| ReadError::at(open[index].line, problem))?;
        let mut lengths = lengths.iter().map(|length| length.num_seconds() / Slot::SECONDS).filter(|_| open.len() > 1);

        let always = self.always.map(|(values, _)| values).unwrap_or_default();
        let mut series = always.map(Steps::constant);
        let mut previous: Option<(Slot, u64)> = None;
        for row in &self.timed {
            let end = row.end.unwrap_or_else(|| row.start + lengths.next().unwrap_or(file_step));
            if let Some((_, line)) = previous.replace((end, row.line)).filter(|&(end, _)| end > row.start) {
                return Err(ReadError::at(row.line, self.conflict(line)));
            }
            for ((steps, value), always) in series.iter_mut().zip(row.values).zip(always) {
                steps.set_from(row.start, value.or(always));
                steps.set_from(end, always);
            }
        }
        Ok(Branch { series, ..self.branch })
    }
}

fn slot(row: &Row, column: &str) -> Result<Option<Slot>, String> {
    let Some(time) = row.time(column)? else { return Ok(None) };
    let slot = Slot::containing(time);
    require!(slot.start() == time, String::from, "{column} {} is not on a quarter-hour", stamp(time));
    Ok(Some(slot))
}
