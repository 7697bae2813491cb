//! Price tables: which layout a header is in, and its rows.

use std::ops::ControlFlow;

use super::{
    areas::BiddingZone,
    layouts::{Layout, Quoted, Start},
    read::Published,
    rows::{Record, Rows, Value},
};
use crate::{
    Choice, Needs, ReadError, ReadOptions,
    table::{Heading, Row, Table, stated_zone, twice},
    text::quoted,
    time::DateOrder,
};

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
    let (written, header_line) = (Vec::from_iter(table.headings().map(str::to_owned)), table.header_line());
    let headings = Vec::from_iter(written.iter().map(|text| Heading::new(text)));
    let in_header = |problem| ReadError::at(header_line, problem);
    let place = |field: &str| headings.iter().position(|heading| heading.is(field));

    let times = Vec::from_iter([start.name()].into_iter().chain(layout.end).filter_map(place));
    // Where the layout tells the zone, the option is there for the other files of a command.
    let given = options.timezone.filter(|_| matches!(start, Start::Spelled(_, None)));
    let mut rows = Rows::new(layout, start, stated_zone(times.iter().map(|&place| headings[place]), given), options);
    let (price_field, unit) = match price {
        Quoted::Field(name, unit) | Quoted::ByArea(name, unit) => {
            rows.heading_unit = place(name).and_then(|place| headings[place].remark);
            (name, unit)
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
            return Err(in_header(twice(field)));
        }
    }
    if let Some(end) = layout.end.filter(|_| times.len() == 1 && layout.step_seconds.and_then(place).is_none()) {
        table.refuse_other_end(end)?;
    }
    let table = table.reading_places(vec![columns[1].1], times)?;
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
    let published = rows.finish()?;
    if published.periods.is_empty() && matches!(price, Quoted::AreaColumns(_)) {
        let choices = priced_areas(&table, &headings, unit);
        if !choices.is_empty() {
            let error = ReadError::new(format!("the area {} has no prices", quoted(price_field)));
            return Err(ReadError { choice: Some(Choice { needs: Needs::Area, choices }), ..error });
        }
    }
    Ok(Some(published))
}

fn priced_areas(table: &Table, headings: &[Heading], unit: &str) -> Vec<String> {
    let mut priced = vec![false; headings.len()];
    let _ = table.scan(|row| {
        for (place, is_priced) in priced.iter_mut().enumerate() {
            let Ok(cell) = row.cell(place) else { break };
            *is_priced |= cell.contains(|letter: char| letter.is_ascii_digit());
        }
        ControlFlow::Continue(())
    });
    let areas = headings.iter().zip(priced).filter(|(heading, is_priced)| *is_priced && heading.has_unit(unit));
    areas.map(|(heading, _)| heading.name.to_owned()).collect()
}

struct Cells<'a> {
    row: &'a Row<'a>,
    /// The start, the price, and then the others.
    columns: &'a [(&'a str, usize)],
}

impl Record for Cells<'_> {
    fn get(&self, field: &str) -> Result<Value<'_>, String> {
        let column = self.columns.iter().find(|(name, _)| *name == field);
        column.map_or(Ok(""), |&(_, place)| self.row.cell(place)).map(Value::Text)
    }

    fn parse_number(&self, text: &str) -> Result<f64, String> {
        self.row.parse_number(self.columns[1].1, text)
    }

    fn date_order(&self) -> Option<DateOrder> {
        self.row.date_order(self.columns[0].1)
    }

    fn line(&self) -> Option<u64> {
        Some(self.row.line)
    }
}
