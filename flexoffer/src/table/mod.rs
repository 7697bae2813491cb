//! Tables as people and spreadsheets save them: any common separator, a title above the header, empty rows, and
//! columns in any order or letter case.

mod columns;
mod heading;
mod lengths;
mod number;
mod times;

use std::{cell::OnceCell, ops::ControlFlow};

use csv::StringRecord;

pub use self::lengths::row_lengths;
use self::{columns::Column, times::Times};
pub(crate) use self::{
    columns::twice,
    heading::{Heading, misspelled, resembles_end, stated_zone},
};
use crate::{
    ReadError,
    limits::MAX_COLUMNS,
    text::{shortened, without_mark},
    time::needs_zone,
};

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 20;

/// Users' text for a table that we write. A spreadsheet would run a cell that starts like a formula.
pub fn text_cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

/// A number with no table around it to tell its decimal mark.
pub(crate) fn parse_lone_number(text: &str) -> Result<f64, String> {
    number::parse(text, '.', || None)
}

pub struct Table<'a> {
    text: &'a str,
    separator: u8,
    header: StringRecord,
    columns: Vec<Column>,
    header_line: u64,
    /// The places of the numbers that are read, and of the times.
    kinds: [Vec<usize>; 2],
    only_points: OnceCell<bool>,
    times: Times,
}

impl<'a> Table<'a> {
    /// Takes as the header the first row that has all these columns.
    pub fn with_columns(text: &'a str, required: &[&str]) -> Result<Self, ReadError> {
        let found =
            Self::find(text, |table| required.iter().all(|column| table.place(column).is_some()).then_some(()))?;
        found.map(|(table, ())| table).ok_or_else(|| Self::lacking(text, required))
    }

    /// Takes as the header the first row of which `fit` makes something.
    pub(crate) fn find<T>(
        text: &'a str,
        mut fit: impl FnMut(&Self) -> Option<T>,
    ) -> Result<Option<(Self, T)>, ReadError> {
        for separator in *b",;\t" {
            let mut records = Records::new(text, separator);
            for _ in 0..=TITLE_ROWS {
                let Some(header_line) = records.advance()? else { break };
                if records.cells.len() > MAX_COLUMNS {
                    return Err(ReadError::at(header_line, format!("the row has more than {MAX_COLUMNS} columns")));
                }
                let mut table = Self {
                    text,
                    separator,
                    header: records.cells.clone(),
                    columns: records.cells.iter().map(Column::new).collect(),
                    header_line,
                    kinds: Default::default(),
                    only_points: OnceCell::new(),
                    times: Times::default(),
                };
                if let Some(found) = fit(&table) {
                    table.mark_twins();
                    return Ok(Some((table, found)));
                }
            }
        }
        Ok(None)
    }

    /// Says what the row that comes closest to a header lacks.
    pub(crate) fn lacking(text: &str, required: &[&str]) -> ReadError {
        let (mut fewest, mut error) = (usize::MAX, ReadError::new("the file is empty"));
        let searched = Table::find(text, |table| {
            let missing: Vec<_> = required.iter().copied().filter(|column| table.place(column).is_none()).collect();
            if missing.len() < fewest {
                let header = Vec::from_iter(table.headings()).join(&char::from(table.separator).to_string());
                let (needed, header) = (missing.join(", "), shortened(&header));
                fewest = missing.len();
                error = ReadError::at(table.header_line, format!("the header needs {needed}, but it is \"{header}\""));
            }
            None::<()>
        });
        searched.err().unwrap_or(error)
    }

    /// As they are written.
    pub(crate) fn headings(&self) -> impl Iterator<Item = &str> {
        self.header.iter().map(str::trim)
    }

    pub(crate) fn header_line(&self) -> u64 {
        self.header_line
    }

    /// Visits the rows below the header that are not empty. An error gets the row's line.
    pub fn for_each_row(&self, mut visit: impl FnMut(&Row) -> Result<(), String>) -> Result<(), ReadError> {
        let mut records = Records::new(self.text, self.separator);
        while let Some(line) = records.advance()? {
            if line <= self.header_line || self.is_header(&records.cells) {
                continue;
            }
            if records.cells.iter().skip(self.columns.len()).any(|cell| !cell.trim().is_empty()) {
                let message =
                    "the row has more cells than the header; with decimal commas, separate cells by semicolons";
                return Err(ReadError::at(line, message));
            }
            self.times.lacked_zone.set(false);
            visit(&Row { table: self, cells: &records.cells, line }).map_err(|problem| ReadError {
                choice: self.times.lacked_zone.get().then(needs_zone),
                ..ReadError::at(line, problem)
            })?;
        }
        Ok(())
    }

    /// Files that were joined have their header again, perhaps after a byte-order mark, which hides a quote.
    fn is_header(&self, cells: &StringRecord) -> bool {
        if !cells.as_slice().starts_with('\u{feff}') {
            return *cells == self.header;
        }
        cells.iter().map(|cell| without_mark(cell).trim_matches('"')).eq(&self.header)
    }

    /// The usual case, which needs no look at the other numbers: no cell of the table can hold a comma.
    fn has_only_points(&self) -> bool {
        *self.only_points.get_or_init(|| self.separator == b',' && !self.text.contains('"'))
    }

    /// A look at the rows, which leaves their faults to the reading itself.
    pub(crate) fn scan(&self, mut visit: impl FnMut(&Row) -> ControlFlow<()>) -> ControlFlow<()> {
        let mut records = Records::new(self.text, self.separator);
        while let Ok(Some(line)) = records.advance() {
            if line > self.header_line && !self.is_header(&records.cells) {
                visit(&Row { table: self, cells: &records.cells, line })?;
            }
        }
        ControlFlow::Continue(())
    }
}

pub struct Row<'a> {
    table: &'a Table<'a>,
    cells: &'a StringRecord,
    pub line: u64,
}

impl Row<'_> {
    /// Empty if the table has no such column.
    pub fn text(&self, column: &str) -> Result<&str, String> {
        self.place(column)?.map_or(Ok(""), |place| self.cell(place))
    }

    fn place(&self, column: &str) -> Result<Option<usize>, String> {
        match self.table.place(column) {
            Some(place) if self.table.columns[place].is_there_twice => Err(twice(column)),
            place => Ok(place),
        }
    }

    pub(crate) fn cell(&self, index: usize) -> Result<&str, String> {
        let too_short = || format!("the row ends before the column {}", shortened(&self.table.columns[index].name));
        self.cells.get(index).map(str::trim).ok_or_else(too_short)
    }

    pub fn number(&self, column: &str) -> Result<Option<f64>, String> {
        self.parse(column, |place, cell| self.parse_number(place, cell))
    }

    pub(crate) fn parse_number(&self, place: usize, cell: &str) -> Result<f64, String> {
        let usual_mark = if self.table.separator == b';' { ',' } else { '.' };
        match number::plain(cell) {
            Some(number) if self.table.has_only_points() => Ok(number),
            _ => number::parse(cell, usual_mark, || self.table.decimal_mark(place)),
        }
    }

    pub fn required<T>(&self, column: &str, read: fn(&Self, &str) -> Result<Option<T>, String>) -> Result<T, String> {
        read(self, column)?.ok_or_else(|| format!("{column} is empty"))
    }

    fn parse<T>(&self, column: &str, parse: impl Fn(usize, &str) -> Result<T, String>) -> Result<Option<T>, String> {
        let Some(place) = self.place(column)? else { return Ok(None) };
        match self.cell(place)? {
            "" => Ok(None),
            cell => parse(place, cell).map(Some).map_err(|problem| format!("{column}: {problem}")),
        }
    }
}

/// The rows that are not empty, with their true line numbers. Those of the `csv` crate lag after CRLF or an empty line.
struct Records<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    cells: StringRecord,
    /// A byte's offset, and its line.
    counted: (usize, u64),
}

impl<'a> Records<'a> {
    fn new(text: &'a str, separator: u8) -> Self {
        let text = text.as_bytes();
        let reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
        Self { text, reader, cells: StringRecord::new(), counted: (0, 1) }
    }

    /// Reads the next row into `cells`, and gives its line.
    fn advance(&mut self) -> Result<Option<u64>, ReadError> {
        loop {
            let mut start = self.reader.position().byte() as usize;
            if !self.reader.read_record(&mut self.cells).map_err(ReadError::new)? {
                return Ok(None);
            }
            start += self.text[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            let (from, line) = self.counted;
            let ends_line = |pair: &&[u8]| pair[0] == b'\n' || (pair[0] == b'\r' && pair[1] != b'\n');
            let passed = &self.text[from..self.text.len().min(start + 1)];
            self.counted = (start, line + passed.windows(2).filter(ends_line).count() as u64);
            if !self.cells.as_slice().trim().is_empty() {
                return Ok(Some(self.counted.1));
            }
        }
    }
}
