//! The day-ahead auction's days, which go by Central European time in all its zones.

use chrono::{Days, NaiveDate, NaiveTime};
use flexoffer::{Time, Tz};

const ZONE: Tz = Tz::Europe__Brussels;
/// The auction's results come out shortly before this hour.
const RESULTS_HOUR: u32 = 13;

pub fn today(now: Time) -> NaiveDate {
    now.with_timezone(&ZONE).date_naive()
}

pub fn midnight(day: NaiveDate) -> Time {
    at(day, 0)
}

/// The last day whose prices should be out.
pub fn last_day_out(now: Time) -> NaiveDate {
    today(now) + Days::new((now >= at(today(now), RESULTS_HOUR)).into())
}

pub fn next_results(now: Time) -> Time {
    at(last_day_out(now), RESULTS_HOUR)
}

fn at(day: NaiveDate, hour: u32) -> Time {
    let wall = day.and_time(NaiveTime::MIN) + chrono::TimeDelta::hours(hour.into());
    wall.and_local_timezone(ZONE).earliest().map_or(wall.and_utc(), |time| time.to_utc())
}
