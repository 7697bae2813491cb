//! Reads any price file. A layout's reader only lists its periods; putting them on the slots happens here, once.

use std::ops::Range;

use super::{entsoe, plain};
use crate::{
    Price, Prices, ReadError, ReadOptions, Slot, Time, Tz,
    error::{figure, stamp},
    limits::{MAX_PRICE, MAX_PRICE_SLOTS},
    text::decode,
};

/// What a file says.
pub(super) struct Published {
    pub currency: Option<String>,
    /// In any order.
    pub periods: Vec<Period>,
}

pub(super) struct Period {
    pub time: Range<Time>,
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
    /// Reads the plain table `start,price`, ENTSO-E's XML, or the JSON that [`Prices`] is written as.
    pub fn read(file: &[u8]) -> Result<Self, ReadError> {
        Self::read_with(file, &ReadOptions::default())
    }

    pub fn read_with(file: &[u8], options: &ReadOptions) -> Result<Self, ReadError> {
        let text = &*decode(file)?;
        let published = match text.trim_start().chars().next() {
            Some('<') => entsoe::read(text.trim_start())?,
            Some('{' | '[') => plain::read_json(text)?,
            _ => plain::read_table(text, "price", options.timezone)?,
        };
        Ok(Self::new(published.currency, per_slot(&in_order(published.periods, "price")?, "price")?))
    }
}

/// Reads a table that has another `column` in place of the price. Messages call its values `what`.
pub(crate) fn read_column(
    text: &str,
    column: &str,
    what: &str,
    zone: Option<Tz>,
) -> Result<Vec<(Slot, f64)>, ReadError> {
    let values = per_slot(&in_order(plain::read_table(text, column, zone)?.periods, what)?, what)?;
    Ok(values.into_iter().map(|(slot, value)| (slot, value.0)).collect())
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
    let (mut current, mut covered, mut mean) = (None, chrono::TimeDelta::zero(), 0.0);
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
