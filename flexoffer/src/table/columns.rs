//! Which of a table's columns are read. The others have no say in how a cell is understood.

use std::{cell::OnceCell, ops::ControlFlow};

use chrono_tz::Tz;

use super::{Heading, Table, misspelled, number, resembles_end};
use crate::{ReadError, text::quoted, time::DateOrder};

/// Columns with these names hold words, so digits alone are out of place there.
const REMARKS: [&str; 4] = ["note", "comment", "remark", "description"];

pub(super) struct Column {
    /// In lower case, with `_` between words.
    pub name: String,
    pub is_there_twice: bool,
    /// These are looked for only once a cell needs them.
    decimal_mark: OnceCell<Option<char>>,
    pub date_order: OnceCell<Option<DateOrder>>,
    pub zone: OnceCell<Result<Option<Tz>, String>>,
}

impl Column {
    pub fn new(heading: &str) -> Self {
        Self {
            name: Heading::new(heading).column(),
            is_there_twice: false,
            decimal_mark: OnceCell::new(),
            date_order: OnceCell::new(),
            zone: OnceCell::new(),
        }
    }
}

pub(crate) fn twice(column: &str) -> String {
    format!("the column {} is there twice", quoted(column))
}

impl Table<'_> {
    /// Names the columns that are read, so that the numbers, and the times, settle each other's spelling. Without
    /// this, each column stands alone.
    pub(crate) fn reading(self, numbers: &[&str], times: &[&str], texts: &[&str]) -> Result<Self, ReadError> {
        let is_twice = |name: &&&str| self.place(name).is_some_and(|place| self.columns[place].is_there_twice);
        if let Some(name) = numbers.iter().chain(times).chain(texts).find(is_twice) {
            return Err(ReadError::at(self.header_line, twice(name)));
        }
        let [numbers, times] = [numbers, times].map(|names| names.iter().filter_map(|name| self.place(name)).collect());
        self.reading_places(numbers, times)
    }

    pub(crate) fn reading_places(mut self, numbers: Vec<usize>, times: Vec<usize>) -> Result<Self, ReadError> {
        self.refuse_split_numbers(&numbers)?;
        self.kinds = [numbers, times];
        Ok(self)
    }

    /// Gives the column its bare name if its heading has a unit that `is_right`.
    pub(crate) fn allow_unit(&mut self, column: &str, is_right: impl Fn(&str) -> bool) {
        let fits = |heading: Heading| heading.is(column) && heading.remark.is_some_and(&is_right);
        let place = self.headings().map(Heading::new).position(fits);
        if let Some(place) = place {
            column.clone_into(&mut self.columns[place].name);
            self.mark_twins();
        }
    }

    pub(super) fn mark_twins(&mut self) {
        let mut order = Vec::from_iter(0..self.columns.len());
        order.sort_by_key(|&place| &self.columns[place].name);
        // The sort is stable, so the first of each name is marked, which is the one that is looked up.
        for pair in order.windows(2) {
            self.columns[pair[0]].is_there_twice = self.columns[pair[0]].name == self.columns[pair[1]].name;
        }
    }

    pub(super) fn place(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| known.name == column)
    }

    /// Columns may be left out and others added, but not both where the one may be a misspelling of the other: an
    /// unknown name that holds `hint`.
    pub fn refuse_misspelling(&self, column: &str, hint: &str, known: &[&str]) -> Result<(), ReadError> {
        self.refuse_resemblance(column, known, |name| name.contains(hint))
    }

    pub(crate) fn refuse_resemblance(
        &self,
        column: &str,
        known: &[&str],
        resembles: impl Fn(&str) -> bool,
    ) -> Result<(), ReadError> {
        let mut names = self.columns.iter().map(|other| &*other.name).zip(self.headings());
        match names.find(|(name, _)| !known.contains(name) && resembles(name)) {
            Some((_, heading)) if self.place(column).is_none() => {
                Err(ReadError::at(self.header_line, misspelled(column, heading)))
            }
            _ => Ok(()),
        }
    }

    /// For a table in which no `column` for the end was found.
    pub(crate) fn refuse_other_end(&self, column: &str) -> Result<(), ReadError> {
        let other = self.headings().find(|heading| resembles_end(Heading::new(heading).name));
        other.map_or(Ok(()), |other| Err(ReadError::at(self.header_line, misspelled(column, other))))
    }

    /// An unquoted decimal comma moves digits into the column after the numbers. Digits may belong there, so it takes
    /// more: no number has a point, and that column is for remarks, or some rows end before it.
    fn refuse_split_numbers(&self, numbers: &[usize]) -> Result<(), ReadError> {
        let next = numbers.iter().max().map(|last| last + 1).filter(|&next| next < self.columns.len());
        let Some(next) = next.filter(|_| self.separator == b',') else { return Ok(()) };
        let mut is_suspect = REMARKS.iter().any(|word| self.columns[next].name.starts_with(word));
        let mut first_line = None;
        let scanned = self.scan(|row| {
            let after = row.cells.get(next).unwrap_or_default();
            let has_mark = |&place: &usize| row.cells.get(place).is_some_and(|cell| cell.contains(['.', ',']));
            if numbers.iter().any(has_mark) || !after.bytes().all(|byte| byte.is_ascii_digit()) {
                return ControlFlow::Break(());
            }
            is_suspect |= row.cells.len() == next;
            first_line = first_line.or((!after.is_empty()).then_some(row.line));
            ControlFlow::Continue(())
        });
        let Some(line) = first_line.filter(|_| is_suspect && scanned.is_continue()) else { return Ok(()) };
        let column = quoted(&self.columns[next].name);
        let problem =
            format!("the digits in {column} may be decimals; with decimal commas, separate cells by semicolons");
        Err(ReadError::at(line, problem))
    }

    /// The column at `place`, and the others of its kind.
    pub(super) fn peers(&self, place: usize) -> Vec<usize> {
        self.kinds.iter().find(|places| places.contains(&place)).cloned().unwrap_or_else(|| vec![place])
    }

    /// The mark that the unambiguous numbers agree on.
    pub(super) fn decimal_mark(&self, place: usize) -> Option<char> {
        *self.columns[place].decimal_mark.get_or_init(|| self.agreed(place, number::evident_mark))
    }

    /// What all the cells that show anything agree on, among the peers of a column.
    pub(super) fn agreed<T: Copy + PartialEq>(&self, place: usize, shown_by: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (peers, mut first) = (self.peers(place), None);
        let scanned = self.scan(|row| {
            let mut shown = peers.iter().filter_map(|&place| shown_by(row.cells.get(place)?));
            let agrees = shown.all(|shown| *first.get_or_insert(shown) == shown);
            if agrees { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        first.filter(|_| scanned.is_continue())
    }
}
