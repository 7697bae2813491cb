//! Tables as people and spreadsheets save them: any common separator, a title above the header, empty rows, and
//! columns in any order or letter case.

mod lengths;
mod number;
mod times;

use std::cell::OnceCell;

use csv::StringRecord;

pub use self::lengths::row_lengths;
use self::times::Times;
use crate::{
    ReadError,
    limits::MAX_COLUMNS,
    text::{quoted, shortened},
    time::needs_zone,
};

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 20;

/// Users' text for a table that we write. A spreadsheet would run a cell that starts like a formula.
pub fn text_cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

fn column_name(heading: &str) -> String {
    heading.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// A number with no table around it to tell its decimal mark.
pub(crate) fn parse_lone_number(text: &str) -> Result<f64, String> {
    number::parse(text, '.', || None)
}

pub struct Table<'a> {
    text: &'a str,
    separator: u8,
    header: StringRecord,
    /// In lower case, with `_` between words.
    columns: Vec<String>,
    header_line: u64,
    /// Looked for only once a number needs it.
    decimal_mark: OnceCell<Option<char>>,
    only_points: OnceCell<bool>,
    times: Times,
}

impl<'a> Table<'a> {
    /// Takes as the header the first row that has all these columns.
    pub fn with_columns(text: &'a str, required: &[&str]) -> Result<Self, ReadError> {
        let found = Self::find(text, |table| required.iter().all(|column| table.has(column)).then_some(()))?;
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
                let table = Self {
                    text,
                    separator,
                    header: records.cells.clone(),
                    columns: records.cells.iter().map(column_name).collect(),
                    header_line,
                    decimal_mark: OnceCell::new(),
                    only_points: OnceCell::new(),
                    times: Times::default(),
                };
                if let Some(found) = fit(&table) {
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
            let missing: Vec<_> = required.iter().copied().filter(|column| !table.has(column)).collect();
            if missing.len() < fewest {
                let (needed, header) = (missing.join(", "), quoted(&table.columns.join(",")));
                fewest = missing.len();
                error = ReadError::at(table.header_line, format!("the header needs {needed}, but it is {header}"));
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

    fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    fn has(&self, column: &str) -> bool {
        self.columns().any(|name| name == column)
    }

    /// Columns may be left out and others added, but not both where the one may be a misspelling of the other: an
    /// unknown name that holds `hint`.
    pub fn refuse_misspelling(&self, column: &str, hint: &str, known: &[&str]) -> Result<(), ReadError> {
        match self.columns().find(|name| !known.contains(name) && name.contains(hint)) {
            Some(other) if !self.has(column) => {
                let message = format!("there is no column {column}, but an unknown one, {}", quoted(other));
                Err(ReadError::at(self.header_line, message))
            }
            _ => Ok(()),
        }
    }

    /// Visits the rows below the header that are not empty. An error gets the row's line.
    pub fn for_each_row(&self, mut visit: impl FnMut(&Row) -> Result<(), String>) -> Result<(), ReadError> {
        let mut names: Vec<_> = self.columns().collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(ReadError::at(self.header_line, format!("the column {} is there twice", quoted(pair[0]))));
        }
        let mut records = Records::new(self.text, self.separator);
        while let Some(line) = records.advance()? {
            // Files that were joined have their header again.
            if line <= self.header_line || records.cells == self.header {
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

    /// The usual case, which needs no look at the other numbers: no cell of the table can hold a comma.
    fn has_only_points(&self) -> bool {
        *self.only_points.get_or_init(|| self.separator == b',' && !self.text.contains('"'))
    }

    /// The mark that the table's unambiguous numbers agree on.
    fn decimal_mark(&self) -> Option<char> {
        *self.decimal_mark.get_or_init(|| self.agreed(number::evident_mark))
    }

    /// What all the cells that show anything agree on.
    fn agreed<T: Copy + PartialEq>(&self, shown_by: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (mut first, mut all_agree) = (None, true);
        self.scan(|row| {
            for shown in row.cells.iter().filter_map(&shown_by) {
                all_agree &= *first.get_or_insert(shown) == shown;
            }
        });
        first.filter(|_| all_agree)
    }

    /// A look at all rows, which leaves their faults to the reading itself.
    fn scan(&self, mut visit: impl FnMut(&Row)) {
        let mut records = Records::new(self.text, self.separator);
        while let Ok(Some(line)) = records.advance() {
            if line > self.header_line {
                visit(&Row { table: self, cells: &records.cells, line });
            }
        }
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
        let Some(index) = self.table.columns.iter().position(|name| name == column) else { return Ok("") };
        self.cell(index)
    }

    pub(crate) fn cell(&self, index: usize) -> Result<&str, String> {
        let too_short = || format!("the row ends before the column {}", shortened(&self.table.columns[index]));
        self.cells.get(index).map(str::trim).ok_or_else(too_short)
    }

    pub fn number(&self, column: &str) -> Result<Option<f64>, String> {
        self.parse(column, |cell| self.parse_number(cell))
    }

    pub(crate) fn parse_number(&self, cell: &str) -> Result<f64, String> {
        let usual_mark = if self.table.separator == b';' { ',' } else { '.' };
        match number::plain(cell) {
            Some(number) if self.table.has_only_points() => Ok(number),
            _ => number::parse(cell, usual_mark, || self.table.decimal_mark()),
        }
    }

    pub fn required<T>(&self, column: &str, read: fn(&Self, &str) -> Result<Option<T>, String>) -> Result<T, String> {
        read(self, column)?.ok_or_else(|| format!("{column} is empty"))
    }

    fn parse<T>(&self, column: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        match self.text(column)? {
            "" => Ok(None),
            cell => parse(cell).map(Some).map_err(|problem| format!("{column}: {problem}")),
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
