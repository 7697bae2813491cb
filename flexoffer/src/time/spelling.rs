//! The ways in which programs, publishers and people spell a time.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use chrono_tz::Tz;

use super::zone::offset_at;
use crate::{
    Time,
    text::{outside_years, quoted, within_years},
};

/// How each month's name starts, in English and in German.
const MONTHS: [&[&str]; 12] = [
    &["jan"],
    &["feb"],
    &["mar", "mär", "mrz"],
    &["apr"],
    &["may", "mai"],
    &["jun"],
    &["jul"],
    &["aug"],
    &["sep"],
    &["oct", "okt"],
    &["nov"],
    &["dec", "dez"],
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// Each with its hours ahead of UTC, and a zone that shows when it is in force.
const ABBREVIATIONS: [(&str, i64, Tz); 10] = [
    ("UTC", 0, Tz::UTC),
    ("GMT", 0, Tz::UTC),
    ("WET", 0, Tz::Europe__Lisbon),
    ("WEST", 1, Tz::Europe__Lisbon),
    ("CET", 1, Tz::Europe__Brussels),
    ("CEST", 2, Tz::Europe__Brussels),
    ("MEZ", 1, Tz::Europe__Brussels),
    ("MESZ", 2, Tz::Europe__Brussels),
    ("EET", 2, Tz::Europe__Athens),
    ("EEST", 3, Tz::Europe__Athens),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Written {
    Exact(Time),
    /// It names no zone.
    Local(NaiveDateTime),
}

/// What `03/04/2027` means.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    /// The order of a date such as `13/04/2027`, which has only one.
    pub fn evident(text: &str) -> Option<Self> {
        match Letters(text.trim()).date()? {
            Date::Either { day_first: Some(_), month_first: None } => Some(Self::DayFirst),
            Date::Either { day_first: None, month_first: Some(_) } => Some(Self::MonthFirst),
            _ => None,
        }
    }
}

impl Written {
    /// `order` is asked only if day and month can be swapped.
    pub fn parse(text: &str, order: impl FnOnce() -> Option<DateOrder>) -> Result<Self, String> {
        let text = text.trim();
        let exact = |time: Time| {
            // Going through nanoseconds turns a leap second into an ordinary one.
            let time = time.timestamp_nanos_opt().map(Time::from_timestamp_nanos);
            time.filter(within_years).ok_or_else(|| outside_years(&quoted(text)))
        };
        if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            return exact(time.to_utc()).map(Self::Exact);
        }
        let unreadable = || format!("{} is not a time such as 2027-01-05T12:00:00Z", quoted(text));
        let (date, clock, zone) = Letters(text).time().ok_or_else(unreadable)?;
        let doubtful = |one: NaiveDate, other: NaiveDate| {
            format!("{} may be on {one} or on {other}; write dates as year-month-day", quoted(text))
        };
        let date = match date {
            Date::Sure(date) => date,
            Date::Either { day_first: Some(one), month_first: Some(other) } if one != other => match order() {
                Some(DateOrder::DayFirst) => one,
                Some(DateOrder::MonthFirst) => other,
                None => return Err(doubtful(one, other)),
            },
            Date::YearAtEitherEnd { year_last, year_first } => match order() {
                Some(DateOrder::DayFirst) => year_last,
                _ => return Err(doubtful(year_last, year_first)),
            },
            Date::Either { day_first, month_first } => day_first.or(month_first).ok_or_else(unreadable)?,
        };
        let wall = date.and_time(NaiveTime::MIN) + clock;
        let Some((offset, zone)) = zone else { return exact(wall.and_utc()).map(|_| Self::Local(wall)) };
        let time = exact(wall.and_utc() - offset)?;
        // Some write CET all year and mean the local clock. Others mean what it says.
        let in_force = |zone| [time, time - TimeDelta::seconds(1)].iter().any(|&at| offset_at(zone, at) == offset);
        if !zone.is_none_or(in_force) {
            return Err(format!("{} names a zone of the other season; write an offset such as +01:00", quoted(text)));
        }
        Ok(Self::Exact(time))
    }
}

enum Date {
    Sure(NaiveDate),
    Either { day_first: Option<NaiveDate>, month_first: Option<NaiveDate> },
    YearAtEitherEnd { year_last: NaiveDate, year_first: NaiveDate },
}

/// An offset from UTC, and the zone whose abbreviation stood for it.
type Offset = (TimeDelta, Option<Tz>);

/// What is left to read.
struct Letters<'a>(&'a str);

impl<'a> Letters<'a> {
    fn time(&mut self) -> Option<(Date, TimeDelta, Option<Offset>)> {
        let date = self.date()?;
        self.skip(&[' ', ',', 'T', 't', '\u{a0}']);
        if self.0.is_empty() {
            return Some((date, TimeDelta::zero(), None));
        }
        let clock = self.clock()?;
        self.skip(&[' ', '(']);
        let offset = if self.0.is_empty() { None } else { Some(self.offset()?) };
        self.skip(&[')']);
        self.0.is_empty().then_some((date, clock, offset))
    }

    fn date(&mut self) -> Option<Date> {
        const BETWEEN: &[char] = &[' ', ',', '.', '-'];
        let sure = |year, month, day| NaiveDate::from_ymd_opt(year, month, day).map(Date::Sure);
        let mut word = self.word();
        if WEEKDAYS.iter().any(|day| starts_with(word, day)) {
            word = self.skip(BETWEEN).word();
        }
        if !word.is_empty() {
            let day = self.skip(BETWEEN).number(1, 2)?;
            return sure(self.skip(BETWEEN).year()?, month(word)?, day);
        }
        if self.count_digits() >= 8 {
            return sure(self.number(4, 4)? as i32, self.number(2, 2)?, self.number(2, 2)?);
        }
        if self.count_digits() == 4 {
            let (year, mark) = (self.year()?, self.one_of(&['-', '/', '.'])?);
            let month = self.number(1, 2)?;
            self.one_of(&[mark])?;
            return sure(year, month, self.number(1, 2)?);
        }
        let (first, mark) = (self.number(1, 2)?, self.one_of(&['.', '/', '-', ' '])?);
        let word = self.skip(&[' ']).word();
        if !word.is_empty() {
            return sure(self.skip(BETWEEN).year()?, month(word)?, first);
        }
        let second = self.number(1, 2)?;
        self.one_of(&[mark])?;
        let is_short = self.count_digits() == 2;
        // In 27-01-05, the year may as well be first.
        let year = (mark != '-' || self.count_digits() == 4).then(|| self.skip(&[' ']).year())??;
        let (day_first, month_first) =
            (NaiveDate::from_ymd_opt(year, second, first), NaiveDate::from_ymd_opt(year, first, second));
        // So it may in 27/01/05. Years before 2020 are not considered, so that the days before the 20th tell the order.
        if let Some(year_last) = day_first.filter(|_| mark == '/' && is_short && first >= 20)
            && let Some(year_first) = NaiveDate::from_ymd_opt(2000 + first as i32, second, year as u32 % 100)
            && year_first != year_last
        {
            return Some(Date::YearAtEitherEnd { year_last, year_first });
        }
        if mark == '.' { day_first.map(Date::Sure) } else { Some(Date::Either { day_first, month_first }) }
    }

    fn year(&mut self) -> Option<i32> {
        match self.count_digits() {
            2 => self.number(2, 2).map(|year| 2000 + year as i32),
            4 => self.number(4, 4).map(|year| year as i32),
            _ => None,
        }
    }

    /// The time since midnight. 24:00 is the day's end.
    fn clock(&mut self) -> Option<TimeDelta> {
        let compact = self.count_digits() >= 4;
        let mut hour = self.number(1, 2)?;
        let mark = if compact { None } else { Some(self.one_of(&[':', '.'])?) };
        let minute = self.number(2, 2)?;
        let has_seconds = mark.map_or(self.count_digits() > 0, |mark| self.one_of(&[mark]).is_some());
        let second = if has_seconds { self.number(2, 2)? } else { 0 };
        let mut nanos = 0;
        if has_seconds && self.one_of(&['.', ',']).is_some() {
            let digits = self.count_digits().min(9);
            nanos = self.number(1, 9)? * 10_u32.pow(9 - digits as u32);
            self.0 = &self.0[self.count_digits()..];
        }
        let mut ahead = Letters(self.0);
        let word = ahead.skip(&[' ', '\u{a0}', '\u{202f}']).word();
        if let Some(half) = ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?;
            *self = ahead;
        }
        let clock = TimeDelta::new((hour * 3600 + minute * 60 + second).into(), nanos)?;
        (minute < 60 && second < 60 && clock <= TimeDelta::days(1)).then_some(clock)
    }

    fn offset(&mut self) -> Option<Offset> {
        let word = self.word();
        if word.eq_ignore_ascii_case("z") {
            return Some((TimeDelta::zero(), None));
        }
        let named = ABBREVIATIONS.iter().find(|(name, ..)| word.eq_ignore_ascii_case(name));
        let Some(sign) = self.one_of(&['+', '-', '\u{2212}']) else {
            return named.map(|&(_, hours, zone)| (TimeDelta::hours(hours), Some(zone)));
        };
        if !word.is_empty() && named?.2 != Tz::UTC {
            return None;
        }
        let hours = (self.count_digits() != 3).then(|| self.number(1, 2))??;
        let minutes = if self.one_of(&[':']).is_some() || self.count_digits() > 0 { self.number(2, 2)? } else { 0 };
        let offset = (hours < 24 && minutes < 60).then(|| TimeDelta::minutes((hours * 60 + minutes).into()))?;
        Some((if sign == '+' { offset } else { -offset }, None))
    }

    fn count_digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let digits;
        (digits, self.0) = self.0.split_at(self.count_digits().min(most));
        (digits.len() >= fewest).then(|| digits.bytes().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    fn word(&mut self) -> &'a str {
        let word;
        (word, self.0) = self.0.split_at(self.0.find(|letter: char| !letter.is_alphabetic()).unwrap_or(self.0.len()));
        word
    }

    fn one_of(&mut self, marks: &[char]) -> Option<char> {
        let mark = self.0.chars().next().filter(|mark| marks.contains(mark))?;
        self.0 = &self.0[mark.len_utf8()..];
        Some(mark)
    }

    fn skip(&mut self, marks: &[char]) -> &mut Self {
        self.0 = self.0.trim_start_matches(marks);
        self
    }
}

fn month(word: &str) -> Option<u32> {
    (1..).zip(MONTHS).find(|(_, names)| names.iter().any(|name| starts_with(word, name))).map(|(month, _)| month)
}

fn starts_with(word: &str, start: &str) -> bool {
    word.get(..start.len()).is_some_and(|first| first.eq_ignore_ascii_case(start))
}
