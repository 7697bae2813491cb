//! Reads any price file. A layout's reader only lists its periods; putting them on the slots happens here, once.

use std::{
    fmt,
    ops::{Range, RangeInclusive},
};

use chrono::TimeDelta;
use chrono_tz::Tz;

use super::{
    entsoe, json,
    layouts::{LAYOUTS, TARGET},
    table,
    unit::{Unit, mentions_per_kwh},
};
use crate::{
    Price, Prices, ReadError, ReadOptions, Slot, Table, Time,
    error::{figure, stamp},
    limits::{MAX_PRICE, MAX_PRICE_SLOTS},
    text::{decode, quoted},
};

/// A file's prices, and how it was understood. It displays as a line for people.
#[derive(Debug, Clone, PartialEq)]
pub struct PriceFile {
    pub prices: Prices,
    pub layout: &'static str,
    pub area: Option<String>,
    /// The area that was asked for, if the file names none to pick from.
    pub unchecked_area: Option<String>,
    /// As the file has it, such as `p/kWh`. The prices are per MWh.
    pub unit: String,
    /// The zone that its times were read in, if they name none.
    pub zone: Option<Tz>,
    /// The auction that was read, if the file lacks the coupled day-ahead one.
    pub side_auction: Option<String>,
    /// The shortest and the longest time that one of its prices lasts.
    pub steps: RangeInclusive<TimeDelta>,
}

/// What a file says.
pub(super) struct Published {
    pub layout: &'static str,
    pub area: Option<String>,
    /// `None` if there is no price.
    pub unit: Option<Unit>,
    /// Whether a price is per MWh only because nothing else was stated.
    pub is_unit_assumed: bool,
    pub zone: Option<Tz>,
    pub side_auction: Option<String>,
    /// In any order.
    pub periods: Vec<Period>,
}

pub(super) struct Period {
    pub time: Range<Time>,
    /// The length of the period, unless it stands for several with one price.
    pub step: TimeDelta,
    pub price: Price,
    pub line: Option<u64>,
}

impl Period {
    fn error(&self, what: &str, problem: &str) -> ReadError {
        let message = format!("the {what} {} from {} {problem}", figure(self.price.0), stamp(self.time.start));
        ReadError::near(self.line, message)
    }
}

impl Prices {
    /// Reads a file that needs no options.
    pub fn read(file: &[u8]) -> Result<Self, ReadError> {
        PriceFile::read(file, &ReadOptions::default()).map(|file| file.prices)
    }
}

impl PriceFile {
    /// Reads ENTSO-E's XML, or a table or JSON in any known layout.
    pub fn read(file: &[u8], options: &ReadOptions) -> Result<Self, ReadError> {
        let text = &*decode(file)?;
        let Published { layout, area, unit, is_unit_assumed, zone, side_auction, periods } =
            match text.trim_start().chars().next() {
                Some('<') => entsoe::read(text, options)?,
                Some('{' | '[') => json::read(text, options)?,
                _ => table::read(text, LAYOUTS, options)?.ok_or_else(|| no_layout(text))?,
            };
        if is_unit_assumed && mentions_per_kwh(text) {
            return Err(ReadError::new(
                "the file mentions a price per kWh, but its prices have no unit; state it in the heading, as in \
                 price (ct/kWh) or price (EUR/MWh), or in a column or key named unit",
            ));
        }
        let unchecked_area = options.area.clone().filter(|asked| area.is_none() && !asked.trim().is_empty());
        let lengths = || periods.iter().map(|period| period.step);
        let steps = lengths().min().unwrap_or_default()..=lengths().max().unwrap_or_default();
        let prices = per_slot(&in_order(periods, "price")?, "price")?;
        let (unit, currency) = unit.map(|unit| (unit.to_string(), unit.currency)).unwrap_or_default();
        Ok(Self {
            prices: Prices::new(currency, prices),
            layout,
            area,
            unchecked_area,
            unit,
            zone,
            side_auction,
            steps,
        })
    }

    /// Whether it has only exact times and prices per MWh, and so left nothing to be understood wrongly.
    pub fn is_bare(&self) -> bool {
        self.area.is_none() && self.unchecked_area.is_none() && self.zone.is_none() && self.unit == "per MWh"
    }
}

impl fmt::Display for PriceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "layout {}", self.layout)?;
        self.side_auction.iter().try_for_each(|auction| write!(f, " ({auction}, not the main day-ahead auction)"))?;
        write!(f, "; area {}", self.area.as_deref().unwrap_or("not named"))?;
        self.unchecked_area
            .iter()
            .try_for_each(|area| write!(f, ", so all rows were read, not only {}", quoted(area)))?;
        write!(f, "; unit {}", self.unit)?;
        write!(f, "; currency {}", self.prices.currency().unwrap_or("not named"))?;
        self.zone.iter().try_for_each(|zone| write!(f, "; times in {zone}"))?;
        let [shortest, longest] =
            [self.steps.start(), self.steps.end()].map(|step| figure(step.as_seconds_f64() / 60.0));
        write!(
            f,
            "; step {shortest}{} minutes",
            if longest == shortest { String::new() } else { format!(" to {longest}") }
        )?;
        let (Some(span), count) = (self.prices.span(), self.prices.iter().count() as i64) else { return Ok(()) };
        write!(f, "; {count} quarter-hours from {} to {}", span.start, span.end)?;
        let missing = span.end - span.start - count;
        if missing > 0 { write!(f, ", and {missing} with no price") } else { Ok(()) }
    }
}

pub(crate) fn read_target(text: &str, options: &ReadOptions) -> Result<Vec<(Slot, f64)>, ReadError> {
    let table = table::read(text, TARGET, options)?.ok_or_else(|| Table::lacking(text, &["start", "kw"]))?;
    let values = per_slot(&in_order(table.periods, "target")?, "target")?;
    Ok(values.into_iter().map(|(slot, value)| (slot, value.0)).collect())
}

/// A table in none of the layouts is told what it lacks of the plain one.
fn no_layout(text: &str) -> ReadError {
    let mut error = Table::lacking(text, &["start", "price"]);
    let mut names = Vec::from_iter(LAYOUTS[1..].iter().filter_map(|layout| layout.name.split(", ").next()));
    names.dedup();
    if error.line.is_some() {
        error.message += &format!("; the other known layouts, some only as JSON, are {}", names.join(", "));
    }
    error
}

/// Sorts the periods and removes overlaps, which must agree on the price.
fn in_order(mut periods: Vec<Period>, what: &str) -> Result<Vec<Period>, ReadError> {
    periods.sort_by_key(|period| period.time.start);
    let mut distinct: Vec<Period> = Vec::with_capacity(periods.len());
    for period in periods {
        if !(-MAX_PRICE..=MAX_PRICE).contains(&period.price.0) {
            return Err(period.error(what, &format!("is not within ±{MAX_PRICE:e}")));
        }
        if period.time.is_empty() {
            return Err(period.error(what, "has an end that is not after its start"));
        }
        match distinct.last_mut().filter(|last| last.time.end > period.time.start) {
            Some(last) if last.price == period.price => last.time.end = last.time.end.max(period.time.end),
            Some(last) => {
                return Err(period.error(what, &format!("conflicts with {} for that time", figure(last.price.0))));
            }
            None => distinct.push(period),
        }
    }
    Ok(distinct)
}

/// A slot's price is the mean over its time. It has none unless all of that time has one.
fn per_slot(periods: &[Period], what: &str) -> Result<Vec<(Slot, Price)>, ReadError> {
    let mut prices = Vec::new();
    let (mut current, mut covered, mut mean) = (None, TimeDelta::zero(), 0.0);
    for period in periods {
        for slot in Slot::each(Slot::containing(period.time.start)..Slot::at_or_after(period.time.end)) {
            if current.replace(slot) != Some(slot) {
                (covered, mean) = Default::default();
            }
            let part = period.time.end.min((slot + 1).start()) - period.time.start.max(slot.start());
            covered += part;
            mean += period.price.0 * (part.as_seconds_f64() / Slot::SECONDS as f64);
            if covered == Slot::LENGTH {
                prices.push((slot, Price(mean)));
            }
            if prices.len() > MAX_PRICE_SLOTS {
                return Err(period.error(what, &format!("takes the file past {MAX_PRICE_SLOTS} quarter-hours")));
            }
        }
    }
    if prices.is_empty() {
        return Err(ReadError::new(format!("the file holds no {what} for any whole quarter-hour")));
    }
    Ok(prices)
}
