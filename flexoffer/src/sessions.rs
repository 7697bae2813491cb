//! The table of charging sessions: `id,arrival,departure,energy_kwh,power_kw[,location]`.

use std::ops::Range;

use chrono::{TimeDelta, TimeZone};
use rayon::prelude::*;

use crate::{
    Energy, Offer, Parsed, Power, ReadError, Rejection, Time, Tz,
    error::{figure, require},
    limits::{MAX_DAYS, MAX_KWH},
    offer::validate::TOLERANCE,
    table::{Row, Table},
    time::{DateOrder, Written},
};

struct Session {
    plugged_in: Range<Time>,
    energy: f64,
    power: f64,
    location: String,
}

/// A row's id, its session and its line.
type Entry = (String, Result<Session, String>, u64);

/// A bad row is one of the results. `convert` also gets the row's line.
pub(crate) fn read<T: Send>(
    text: &str,
    zone: Option<Tz>,
    convert: impl Fn(Parsed, u64) -> T + Sync,
) -> Result<Vec<T>, ReadError> {
    let table = Table::with_columns(text, &["arrival", "departure", "energy_kwh", "power_kw"]).map_err(|error| {
        ReadError { message: format!("neither JSON nor charging sessions: {}", error.message), ..error }
    })?;
    table.refuse_misspelling("location", "location", &[])?;
    let table = table.reading(&["energy_kwh", "power_kw"], &["arrival", "departure"], &["id", "location"])?;
    let mut rows = Vec::new();
    table.in_zone(zone).for_each_row(|row| {
        let session = Session::read(row, [time(row, "arrival")?, time(row, "departure")?]);
        rows.push((row.text("id").unwrap_or_default().to_owned(), session, row.line));
        Ok(())
    })?;
    reject_repeated_ids(&mut rows);
    let offer = |(id, session, line): Entry| {
        let parsed = match session.and_then(|session| session.into_offer(&id)) {
            Ok(offer) => Parsed::Offer(offer),
            Err(problem) => Parsed::rejected(id, Rejection(problem)),
        };
        convert(parsed, line)
    };
    Ok(rows.into_par_iter().map(offer).collect())
}

/// A row that is there twice would be charged twice, and nobody could tell the two schedules apart.
fn reject_repeated_ids(rows: &mut [Entry]) {
    let mut named = Vec::from_iter(rows.iter_mut().filter(|(id, ..)| !id.is_empty()));
    named.par_sort_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
    for same in named.chunk_by_mut(|a, b| a.0 == b.0) {
        let line = same[0].2;
        same[1..].iter_mut().for_each(|row| row.1 = Err(format!("id is that of line {line} too")));
    }
}

/// The inner error is the row's own: no time, or one that a change of the clocks skips or repeats. The outer one is the
/// whole file's, which leaves open its zone or the order of day and month.
fn time(row: &Row, column: &str) -> Result<Result<Time, String>, String> {
    let is_own_fault = |order| match Written::parse(row.text(column).unwrap_or_default(), || Some(order)) {
        Ok(Written::Exact(_)) => false,
        Ok(Written::Local(wall)) => {
            row.zone(column).ok().flatten().is_some_and(|zone| zone.from_local_datetime(&wall).single().is_none())
        }
        Err(_) => true,
    };
    match row.required(column, Row::time) {
        Err(problem) if !is_own_fault(DateOrder::DayFirst) && !is_own_fault(DateOrder::MonthFirst) => Err(problem),
        time => Ok(time),
    }
}

impl Session {
    fn read(row: &Row, [arrival, departure]: [Result<Time, String>; 2]) -> Result<Self, String> {
        Ok(Self {
            plugged_in: arrival?..departure?,
            energy: row.required("energy_kwh", Row::number)?,
            power: row.required("power_kw", Row::number)?,
            location: row.text("location").unwrap_or_default().to_owned(),
        })
    }

    fn into_offer(self, id: &str) -> Result<Offer, String> {
        let Self { plugged_in, energy, power, location } = self;
        require!(!plugged_in.is_empty(), String::from, "departure is not after arrival");
        let stay = plugged_in.end - plugged_in.start;
        require!(stay < TimeDelta::days(MAX_DAYS), String::from, "departure is {MAX_DAYS} days or more after arrival");
        for (column, value) in [("energy_kwh", energy), ("power_kw", power)] {
            require!((0.0..=MAX_KWH).contains(&value), String::from, "{column} is not from 0 to {MAX_KWH:e}");
        }
        let most = Power(power).during(stay).0;
        require!(
            energy <= most + TOLERANCE,
            String::from,
            "energy_kwh needs {} kWh, but power_kw allows {} kWh before departure",
            figure(energy),
            figure(most)
        );
        let offer = Offer { location, ..Offer::charging(id.to_owned(), plugged_in, Energy(energy), Power(power)) };
        offer.validate().map_err(|reason| reason.0)?;
        Ok(offer)
    }
}
