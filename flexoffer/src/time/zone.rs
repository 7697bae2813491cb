//! Local times. A zone's clock skips an hour in spring, and shows one twice in autumn.

use std::collections::HashMap;

use chrono::{MappedLocalTime, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

use crate::{Choice, Needs, Time};

const USUAL_ZONES: [Tz; 4] = [Tz::UTC, Tz::Europe__London, Tz::Europe__Berlin, Tz::Europe__Helsinki];

pub(crate) fn needs_zone() -> Choice {
    Choice { needs: Needs::Timezone, choices: USUAL_ZONES.map(|zone| zone.name().to_owned()).into() }
}

pub(crate) fn offset_at(zone: Tz, time: Time) -> TimeDelta {
    TimeDelta::seconds(zone.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc().into())
}

/// `is_second` is asked only for a time that the clock shows twice.
pub(crate) fn local_start(
    zone: Tz,
    wall: NaiveDateTime,
    is_second: impl FnOnce() -> Option<bool>,
) -> Result<Time, String> {
    match zone.from_local_datetime(&wall) {
        MappedLocalTime::Single(time) => Ok(time.to_utc()),
        MappedLocalTime::Ambiguous(first, second) => match is_second() {
            Some(is_second) => Ok(if is_second { second } else { first }.to_utc()),
            None => Err(format!(
                "{wall} comes twice in {zone}, as the clocks go back; add the offset {} or {}",
                first.offset().fix(),
                second.offset().fix()
            )),
        },
        MappedLocalTime::None => Err(format!("{wall} does not exist in {zone}, as the clocks go forward")),
    }
}

/// The first time after `start` that the clock shows `wall`, or would if it were not changed at that very moment.
pub(crate) fn local_end(zone: Tz, wall: NaiveDateTime, start: Time) -> Result<Time, String> {
    let offset = offset_at(zone, start);
    let unchanged = wall.and_utc() - offset;
    if unchanged > start && offset_at(zone, unchanged - TimeDelta::seconds(1)) == offset {
        return Ok(unchanged);
    }
    local_start(zone, wall, || Some(true))
}

/// Tells the two passes of the repeated hour apart, by the order of one series' rows.
#[derive(Default)]
pub(crate) struct Repeats {
    /// The rows of each time that the clock shows twice.
    rows: HashMap<NaiveDateTime, Vec<u64>>,
    last: Option<NaiveDateTime>,
    /// Steps forward less steps back, outside the repeated hours.
    direction: i64,
}

impl Repeats {
    /// Takes the rows in the file's order.
    pub fn add(&mut self, zone: Tz, row: u64, wall: NaiveDateTime) {
        if matches!(zone.offset_from_local_datetime(&wall), MappedLocalTime::Ambiguous(..)) {
            self.rows.entry(wall).or_default().push(row);
        } else if let Some(last) = self.last.replace(wall) {
            self.direction += wall.cmp(&last) as i64;
        }
    }

    /// `None` unless the series has that time exactly twice.
    pub fn is_second(&self, row: u64, wall: NaiveDateTime) -> Option<bool> {
        let &[_, lower] = &self.rows.get(&wall)?[..] else { return None };
        Some((row == lower) == (self.direction >= 0))
    }
}
