//! Price tables: which layout a header is in, and its rows.

use chrono_tz::Tz;

use super::{
    areas::BiddingZone,
    layouts::{Layout, Quoted, Start},
    read::Published,
    rows::{Record, Rows, Value},
};
use crate::{
    ReadError, ReadOptions,
    table::{Row, Table},
    text::quoted,
    time::DateOrder,
};

/// A heading such as `Day-ahead Price [EUR/MWh]`: a name, and perhaps a unit or a zone in brackets.
struct Heading<'a> {
    name: &'a str,
    remark: Option<&'a str>,
}

impl<'a> Heading<'a> {
    fn new(text: &'a str) -> Self {
        let within =
            |open, close| text.split_once(open).and_then(|(name, rest)| Some((name, rest.split_once(close)?.0)));
        let (name, remark) = within('[', ']').or_else(|| within('(', ')')).unzip();
        Self { name: name.unwrap_or(text).trim(), remark: remark.map(str::trim) }
    }

    fn is(&self, name: &str) -> bool {
        let letters = |name: &'_ str| {
            name.chars()
                .filter(|letter| !" _-\u{a0}".contains(*letter))
                .flat_map(char::to_lowercase)
                .collect::<String>()
        };
        letters(self.name) == letters(name)
    }

    fn has_unit(&self, unit: &str) -> bool {
        self.remark.is_some_and(|remark| remark.eq_ignore_ascii_case(unit))
    }

    /// `CET/CEST` is the zone that the database calls `CET`.
    fn zone(&self) -> Option<Tz> {
        let remark = self.remark?;
        remark.parse().ok().or_else(|| remark.split('/').next()?.to_uppercase().parse().ok())
    }
}

fn fit(headings: &[Heading], layouts: &'static [Layout]) -> Option<(&'static Layout, Start, Quoted)> {
    let has = |name| headings.iter().any(|heading| heading.is(name));
    layouts.iter().find_map(|layout| {
        let start = layout.starts.iter().find(|start| match start {
            Start::DateAndClock(date, clock, _) => has(date) && has(clock),
            other => has(other.name()),
        })?;
        let price = layout.prices.iter().find(|price| match price {
            Quoted::Field(name, _) => has(name),
            Quoted::ByArea(..) => false,
            // Somebody's own table of dates and prices must not be taken for this layout, with its zone.
            Quoted::AreaColumns(unit) => {
                headings.iter().any(|heading| heading.has_unit(unit) && BiddingZone::named(heading.name).is_some())
            }
        })?;
        Some((layout, *start, *price))
    })
}

/// `None` if no header is in one of the layouts.
pub(super) fn read(
    text: &str,
    layouts: &'static [Layout],
    options: &ReadOptions,
) -> Result<Option<Published>, ReadError> {
    let found = Table::find(text, |table| fit(&Vec::from_iter(table.headings().map(Heading::new)), layouts))?;
    let Some((table, (layout, start, price))) = found else { return Ok(None) };
    let headings = Vec::from_iter(table.headings().map(Heading::new));
    let in_header = |problem| ReadError::at(table.header_line(), problem);

    let start_heading = headings.iter().find(|heading| heading.is(start.name()));
    let mut rows = Rows::new(layout, start, start_heading.and_then(Heading::zone), options);
    let (price_field, unit) = match price {
        Quoted::Field(name, unit) | Quoted::ByArea(name, unit) => {
            (name, headings.iter().find(|heading| heading.is(name)).and_then(|heading| heading.remark).unwrap_or(unit))
        }
        Quoted::AreaColumns(unit) => {
            let mut picked = None;
            for heading in headings.iter().filter(|heading| heading.has_unit(unit)) {
                picked = picked.or(rows.picker.takes(heading.name).map_err(in_header)?.then_some(heading.name));
            }
            let Some(area) = picked else { return rows.finish().map(Some) };
            (area, unit)
        }
    };
    let clock = if let Start::DateAndClock(_, clock, _) = start { Some(clock) } else { None };
    let optional = [clock, layout.end, layout.step_seconds, layout.area, layout.currency, layout.unit, layout.auction];
    let mut columns = Vec::new();
    for field in [start.name(), price_field].into_iter().chain(optional.into_iter().flatten()) {
        let mut places = (0..headings.len()).filter(|&place| headings[place].is(field));
        columns.extend(places.next().map(|place| (field, place)));
        if places.next().is_some() {
            return Err(in_header(format!("the column {} is there twice", quoted(field))));
        }
    }
    let names_area =
        |heading: &&str| layout.area_heading.is_some_and(|start| heading.to_uppercase().starts_with(start));
    let area_in_header = table.headings().find(names_area).unwrap_or_default();

    table.for_each_row(|row| {
        let record = Cells { row, columns: &columns };
        let area = Some(record.text(layout.area)?).filter(|area| !area.is_empty()).unwrap_or(area_in_header);
        if matches!(price, Quoted::AreaColumns(_)) || rows.picker.takes(area)? {
            rows.add(&record, price_field, unit)
        } else {
            Ok(())
        }
    })?;
    rows.finish().map(Some)
}

struct Cells<'a> {
    row: &'a Row<'a>,
    columns: &'a [(&'a str, usize)],
}

impl Record for Cells<'_> {
    fn get(&self, field: &str) -> Result<Value<'_>, String> {
        let column = self.columns.iter().find(|(name, _)| *name == field);
        column.map_or(Ok(""), |&(_, place)| self.row.cell(place)).map(Value::Text)
    }

    fn parse_number(&self, text: &str) -> Result<f64, String> {
        self.row.parse_number(text)
    }

    fn date_order(&self) -> Option<DateOrder> {
        self.row.date_order()
    }

    fn line(&self) -> Option<u64> {
        Some(self.row.line)
    }
}
