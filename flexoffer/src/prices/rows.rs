//! Turns the rows of a table or of JSON into periods, as their layout says.

use std::cmp::Ordering;

use chrono::{NaiveTime, TimeDelta, Timelike};
use chrono_tz::Tz;

use super::{
    areas::Picker,
    layouts::{ASSUMED, Layout, Start},
    read::{Period, Published},
    unit::{Unit, is_code, keep_the_only},
};
use crate::{
    Price, ReadError, ReadOptions, Slot, Time,
    table::row_lengths,
    text::{outside_years, quoted, within_years},
    time::{DateOrder, Repeats, Written, lacks_zone, local_end, local_start, needs_zone},
};

/// What publishers write where they have no price.
const NO_PRICE: [&str; 8] = ["", "-", "–", "—", "n/e", "n/a", "#n/a", "nan"];
/// What Energy-Charts has written as the unit of its usual prices.
const NO_UNIT: [&str; 2] = ["", "No Unit"];

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    /// Empty where there is nothing.
    Text(&'a str),
    Number(f64),
}

/// One row of a file.
pub(super) trait Record {
    /// By its name in the layout.
    fn get(&self, field: &str) -> Result<Value<'_>, String>;
    fn parse_number(&self, text: &str) -> Result<f64, String>;
    fn date_order(&self) -> Option<DateOrder>;
    fn line(&self) -> Option<u64>;

    fn text(&self, field: Option<&str>) -> Result<&str, String> {
        let Some(field) = field else { return Ok("") };
        match self.get(field)? {
            Value::Text(text) => Ok(text),
            Value::Number(number) => Err(format!("{field}: {number} is a number, where text is needed")),
        }
    }

    fn number(&self, field: &str) -> Result<Option<f64>, String> {
        match self.get(field)? {
            Value::Number(number) => Ok(Some(number)),
            Value::Text(text) if NO_PRICE.iter().any(|mark| mark.eq_ignore_ascii_case(text)) => Ok(None),
            Value::Text(text) => self.parse_number(text).map(Some).map_err(|problem| format!("{field}: {problem}")),
        }
    }
}

struct Row {
    start: Written,
    end: Option<Written>,
    step: Option<TimeDelta>,
    /// A row with no price still shows the step.
    price: Option<f64>,
    line: Option<u64>,
}

/// A row whose times are known.
struct Placed {
    start: Time,
    end: Option<Time>,
    price: Option<f64>,
    line: Option<u64>,
}

pub(super) struct Rows<'a> {
    pub layout: &'static Layout,
    pub start: Start,
    pub picker: Picker<'a>,
    /// The unit that a table states for all its prices.
    pub heading_unit: Option<&'a str>,
    /// What is wrong with the zone matters only to a time that needs one.
    zone: Result<Option<Tz>, String>,
    /// The lowest number so far, which all of `rows` have.
    auction: u32,
    rows: Vec<Row>,
    unit: Option<Unit>,
    is_unit_assumed: bool,
    /// The unit, the currency and the sign beside the last price, which saves parsing them for each.
    last_unit: [String; 3],
    /// The error that is due if the area is settled and the zone is not.
    lacks_zone: Option<ReadError>,
}

impl<'a> Rows<'a> {
    /// `stated_zone` is the one that the file names for all its times.
    pub fn new(
        layout: &'static Layout,
        start: Start,
        stated_zone: Result<Option<Tz>, String>,
        options: &'a ReadOptions,
    ) -> Self {
        let implied_zone = match start {
            Start::Spelled(_, zone) => zone,
            Start::DateAndClock(.., zone) => Some(zone),
            Start::Range(_) | Start::Unix(..) => None,
        };
        Self {
            layout,
            start,
            picker: Picker::new(options.area.as_deref()),
            heading_unit: None,
            zone: stated_zone.map(|zone| zone.or(implied_zone).or(options.timezone)),
            auction: u32::MAX,
            rows: Vec::new(),
            unit: None,
            is_unit_assumed: false,
            last_unit: Default::default(),
            lacks_zone: None,
        }
    }

    /// Takes a row of the picked area. `unit` holds unless the file states one.
    pub fn add(&mut self, record: &impl Record, price_field: &str, unit: &str) -> Result<(), String> {
        let (layout, line) = (self.layout, record.line());
        let auction = record.text(layout.auction)?.rsplit(' ').next().and_then(|last| last.parse().ok()).unwrap_or(1);
        match auction.cmp(&self.auction) {
            Ordering::Greater => return Ok(()),
            Ordering::Less => (self.auction, self.rows) = (auction, Vec::new()),
            Ordering::Equal => {}
        }
        let (start, end) = self.times(record)?;
        let price =
            price(record, price_field)?.map(|(price, money)| self.per_mwh(price, money, record, unit)).transpose()?;
        let seconds = layout.step_seconds.map(|field| record.number(field)).transpose()?.flatten();
        let step = seconds.map(|seconds| TimeDelta::seconds((seconds as u32).into()));
        self.rows.push(Row { start, end, step, price, line });
        Ok(())
    }

    fn per_mwh(&mut self, price: f64, money: &str, record: &impl Record, usual_unit: &str) -> Result<f64, String> {
        let stated = [record.text(self.layout.unit)?, record.text(self.layout.currency)?, money];
        if let Some(known) = self.unit.as_ref().filter(|_| self.last_unit == stated) {
            return Ok(known.per_mwh(price));
        }
        self.last_unit = stated.map(str::to_owned);
        let [unit, currency, _] = stated;
        let unit = Some(unit).filter(|unit| !NO_UNIT.contains(unit));
        let mut units = Vec::from_iter(self.heading_unit.into_iter().chain(unit));
        if units.is_empty() {
            self.is_unit_assumed |= usual_unit == ASSUMED;
            units.push(usual_unit);
        }
        // All that is said of a price must agree.
        for mut unit in units {
            if self.layout.heading_has_any_currency && !currency.is_empty() {
                unit = unit.strip_prefix("EUR").unwrap_or(unit);
            }
            keep_the_only(&mut self.unit, Unit::parse(unit, currency)?)?;
            if !money.is_empty() {
                keep_the_only(&mut self.unit, Unit::parse(unit, money)?)?;
            }
        }
        Ok(self.unit.as_ref().map_or(price, |known| known.per_mwh(price)))
    }

    fn times(&mut self, record: &impl Record) -> Result<(Written, Option<Written>), String> {
        let (form, field) = (self.start, self.start.name());
        let mut spelled = |field: &str, text: &str| {
            if text.is_empty() {
                return Ok(None);
            }
            let order =
                || if matches!(form, Start::Range(_)) { Some(DateOrder::DayFirst) } else { record.date_order() };
            let time = Written::parse(text, order).map_err(|problem| format!("{field}: {problem}"))?;
            if matches!(time, Written::Local(_)) && self.zone.clone()?.is_none() && self.lacks_zone.is_none() {
                self.lacks_zone = Some(ReadError::near(record.line(), format!("{field}: {}", lacks_zone(text))));
            }
            Ok::<_, String>(Some(time))
        };
        let end_field = self.layout.end;
        let (start, end) = match form {
            Start::Spelled(..) => {
                let start = spelled(field, record.text(Some(field))?)?;
                let mut end = || spelled(end_field.unwrap_or_default(), record.text(end_field)?);
                match start {
                    _ if !self.layout.long_ends_only => (start, end()?),
                    Some(Written::Local(from)) if from.time() == NaiveTime::MIN => {
                        (start, end()?.filter(|end| matches!(end, Written::Local(to) if to.date() > from.date())))
                    }
                    _ => (start, None),
                }
            }
            Start::DateAndClock(date, clock, _) => {
                (spelled(field, format!("{} {}", record.text(Some(date))?, record.text(Some(clock))?).trim())?, None)
            }
            Start::Range(_) => {
                let text = record.text(Some(field))?;
                let both = text.split_once(" - ").or_else(|| text.split_once(" – "));
                let (start, end) = both.ok_or_else(|| format!("{field}: {} is not START - END", quoted(text)))?;
                (spelled(field, start)?, spelled(field, end)?)
            }
            Start::Unix(_, ticks) => {
                (unix(record, field, ticks)?, end_field.map(|field| unix(record, field, ticks)).transpose()?.flatten())
            }
        };
        Ok((start.ok_or_else(|| format!("{field} is empty"))?, end))
    }

    pub fn finish(self) -> Result<Published, ReadError> {
        let Self { layout, picker, zone, auction, rows, unit, is_unit_assumed, lacks_zone, .. } = self;
        let area = picker.finish()?;
        if let Some(error) = lacks_zone {
            return Err(ReadError { choice: Some(needs_zone()), ..error });
        }
        let is_local =
            |row: &Row| [Some(row.start), row.end].iter().any(|time| matches!(time, Some(Written::Local(_))));
        let zone = zone.unwrap_or_default().filter(|_| rows.iter().any(is_local));
        let mut placed = place(&rows, zone.unwrap_or(Tz::UTC))?;
        placed.sort_by_key(|row| row.start);
        let mut periods = periods(&placed)?;
        if let Some(last) = placed.last().filter(|_| layout.sparse_hours) {
            fill_hours(&mut periods, last.start);
        }
        let side_auction = (auction > 1).then(|| format!("sequence {auction}"));
        Ok(Published { layout: layout.name, area, unit, is_unit_assumed, zone, side_auction, periods })
    }
}

/// A price, and the currency that stands beside it, as in `56.56 EUR` or `€56.56`.
fn price<'r>(record: &'r impl Record, field: &str) -> Result<Option<(f64, &'r str)>, String> {
    let error = match record.number(field) {
        Ok(price) => return Ok(price.map(|price| (price, ""))),
        Err(error) => error,
    };
    let text = record.text(Some(field)).map_err(|_| error.clone())?;
    let sign = ["€", "£"].into_iter().find(|sign| text.contains(sign));
    let money = sign.or_else(|| Some(text.rsplit_once(' ')?.1).filter(|code| is_code(code)));
    let price = money.and_then(|money| Some((record.parse_number(text.replacen(money, "", 1).trim()).ok()?, money)));
    price.map(Some).ok_or(error)
}

fn unix(record: &impl Record, field: &str, ticks_per_second: u32) -> Result<Option<Written>, String> {
    let Some(ticks) = record.number(field)? else { return Ok(None) };
    let time = Time::from_timestamp_millis((ticks * f64::from(1000 / ticks_per_second)) as i64);
    // Seconds that are taken for milliseconds would land in January 1970.
    let time = time.filter(|time| within_years(time) && time.timestamp() > 366 * 86_400);
    let outside = || outside_years(&format!("{field}: {ticks}, at {ticks_per_second} to the second,"));
    time.map(|time| Some(Written::Exact(time))).ok_or_else(outside)
}

fn place(rows: &[Row], zone: Tz) -> Result<Vec<Placed>, ReadError> {
    let mut repeats = Repeats::default();
    for (index, row) in (0..).zip(rows) {
        if let Written::Local(wall) = row.start {
            repeats.add(zone, index, wall);
        }
    }
    let place = |(index, row): (u64, &Row)| {
        let start = match row.start {
            Written::Exact(time) => time,
            Written::Local(wall) => local_start(zone, wall, || repeats.is_second(index, wall))?,
        };
        let end = match row.end {
            Some(Written::Exact(time)) => Some(time),
            Some(Written::Local(wall)) => Some(local_end(zone, wall, start)?),
            None => row.step.map(|step| start + step),
        };
        Ok::<_, String>(Placed { start, end: end.map(|end| exclusive(start, end)), price: row.price, line: row.line })
    };
    // Some files have an empty row for the hour that spring skips.
    let kept =
        (0..).zip(rows).map(|row| (row.1, place(row))).filter(|(row, placed)| placed.is_ok() || row.price.is_some());
    kept.map(|(row, placed)| placed.map_err(|problem| ReadError::near(row.line, problem))).collect()
}

/// Some files give a row's last second or minute as its end, as in `00:00` to `00:59`.
fn exclusive(start: Time, end: Time) -> Time {
    let is_last_minute = end.minute() % 15 == 14 && Slot::containing(start).start() == start;
    let next_minute = || Time::from_timestamp((end.timestamp().div_euclid(60) + 1) * 60, 0).unwrap_or(end);
    if end.second() == 59 || is_last_minute { next_minute() } else { end }
}

/// The rows are in order. Those with no end get their length from the distances between them.
fn periods(rows: &[Placed]) -> Result<Vec<Period>, ReadError> {
    let (open, closed): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.end.is_none());
    let by_start: Vec<_> = open.chunk_by(|a, b| a.start == b.start).collect();
    let lengths = row_lengths(&by_start.iter().map(|rows| rows[0].start).collect::<Vec<_>>())
        .map_err(|(index, message)| ReadError::near(by_start[index][0].line, message))?;
    let open =
        by_start.iter().zip(lengths).flat_map(|(rows, length)| rows.iter().map(move |row| (row, row.start + length)));
    let closed = closed.iter().filter_map(|row| Some((row, row.end?)));
    let period = |(row, end): (&&Placed, Time)| {
        Some(Period { time: row.start..end, step: end - row.start, price: Price(row.price?), line: row.line })
    };
    Ok(open.chain(closed).filter_map(period).collect())
}

/// The periods are in order. A price that is alone in its hour, in the first quarter, holds for all of it, unless it
/// is in the last row or follows a quarter-hour's price.
fn fill_hours(periods: &mut [Period], last_row: Time) {
    let hour = |period: &Period| period.time.start.timestamp().div_euclid(3600);
    let mut quarters_until = None;
    for of_hour in periods.chunk_by_mut(|a, b| hour(a) == hour(b)) {
        if let [Period { time, step, .. }] = of_hour
            && time.start.minute() == 0
            && *step == Slot::LENGTH
            && time.start < last_row
            && quarters_until != Some(time.start)
        {
            *step = TimeDelta::hours(1);
            time.end = time.start + *step;
        }
        quarters_until = of_hour.last().filter(|last| last.step == Slot::LENGTH).map(|last| last.time.end);
    }
}
