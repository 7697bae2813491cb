//! A column's heading, such as `Day-ahead Price [EUR/MWh]`: a name, and perhaps a unit or a zone in brackets.

use chrono::TimeDelta;
use chrono_tz::Tz;

use crate::{Time, text::quoted, time::offset_at};

/// Abbreviations that stand for one clock all year.
const CLOCKS: &[(&[&str], Tz)] = &[
    (&["UTC", "GMT", "Z"], Tz::UTC),
    (&["GMT/BST"], Tz::Europe__London),
    (&["WET", "WET/WEST"], Tz::WET),
    (&["CET", "CET/CEST", "MEZ", "MEZ/MESZ"], Tz::CET),
    (&["EET", "EET/EEST"], Tz::EET),
    (&["EST/EDT"], Tz::America__New_York),
    (&["PST/PDT"], Tz::America__Los_Angeles),
];
const END_WORDS: [&str; 13] =
    ["end", "ends", "endtime", "enddate", "endutc", "stop", "until", "till", "to", "finish", "duration", "bis", "ende"];

#[derive(Clone, Copy)]
pub(crate) struct Heading<'a> {
    pub name: &'a str,
    pub remark: Option<&'a str>,
}

impl<'a> Heading<'a> {
    pub fn new(text: &'a str) -> Self {
        let within =
            |open, close| text.split_once(open).and_then(|(name, rest)| Some((name, rest.split_once(close)?.0)));
        let (name, remark) = within('[', ']').or_else(|| within('(', ')')).unzip();
        Self { name: name.unwrap_or(text).trim(), remark: remark.map(str::trim) }
    }

    pub fn is(&self, name: &str) -> bool {
        let letters = |name: &'_ str| {
            name.chars()
                .filter(|letter| !" _-\u{a0}".contains(*letter))
                .flat_map(char::to_lowercase)
                .collect::<String>()
        };
        letters(self.name) == letters(name)
    }

    pub fn has_unit(&self, unit: &str) -> bool {
        self.remark.is_some_and(|remark| remark.eq_ignore_ascii_case(unit))
    }

    /// In lower case, with `_` between words. A unit becomes part of it, so `Energy (Wh)` is not `energy_kwh`.
    pub(super) fn column(&self) -> String {
        let joined = |text: &str| text.to_lowercase().replace([' ', '-', '\u{a0}'], "_");
        let name = joined(self.name);
        let unit = self.remark.filter(|_| self.zone() == Ok(None)).map(|unit| format!("_{}", joined(unit)));
        match unit.filter(|unit| !name.ends_with(unit) && !unit.starts_with("_local")) {
            Some(unit) => name + &unit,
            None => name,
        }
    }

    /// Fails for what looks like a zone, but may mean several clocks, as `EST` does.
    fn zone(&self) -> Result<Option<Tz>, String> {
        let Some(remark) = self.remark else { return Ok(None) };
        let upper = remark.to_uppercase().replace(' ', "");
        if let Some((_, zone)) = CLOCKS.iter().find(|(names, _)| names.contains(&&*upper)) {
            return Ok(Some(*zone));
        }
        let offset = upper.trim_start_matches("UTC").trim_start_matches("GMT");
        let is_offset = offset.starts_with(['+', '-']) && offset.contains(|letter: char| letter.is_ascii_digit());
        let zone = if is_offset {
            // The database counts these hours westwards.
            let hours = offset.strip_suffix("00").map_or(offset, |hours| hours.trim_end_matches(':'));
            let hours = hours.parse::<i8>().ok().or((hours.len() == 1).then_some(0));
            hours.and_then(|hours| format!("Etc/GMT{:+}", -i16::from(hours)).parse().ok())
        } else {
            remark.parse().ok().filter(|_| remark.contains('/'))
        };
        let is_abbreviation = |word: &str| word.len() <= 4 && ["ST", "DT", "SZ"].iter().any(|end| word.ends_with(end));
        if zone.is_none() && (is_offset || upper.split('/').any(is_abbreviation)) {
            let remark = quoted(remark);
            return Err(format!("the heading's zone {remark} is not clear; write one such as Europe/London or UTC-5"));
        }
        Ok(zone)
    }
}

/// The one zone that these headings name, if any. It must keep the same clock as the one that the user has `given`.
pub(crate) fn stated_zone<'a>(
    headings: impl IntoIterator<Item = Heading<'a>>,
    given: Option<Tz>,
) -> Result<Option<Tz>, String> {
    let mut stated = None;
    for heading in headings {
        let Some(zone) = heading.zone()? else { continue };
        let first = *stated.get_or_insert(zone);
        if !is_same_clock(first, zone) {
            return Err(format!("the headings name two zones, {first} and {zone}; write all times in one"));
        }
        if let Some(given) = given.filter(|&given| !is_same_clock(given, zone)) {
            let remark = quoted(heading.remark.unwrap_or_default());
            return Err(format!("the heading names the zone {remark}, but --timezone or ?timezone= names {given}"));
        }
    }
    Ok(stated)
}

/// Whether they agree in each week of 2025.
fn is_same_clock(one: Tz, other: Tz) -> bool {
    let mut weeks = (0..52).map(|week| Time::UNIX_EPOCH + TimeDelta::weeks(2870 + week));
    weeks.all(|time| offset_at(one, time) == offset_at(other, time))
}

/// Whether a name such as `until`, `end_time` or `validTo` may stand for the end of a row.
pub(crate) fn resembles_end(name: &str) -> bool {
    let (mut words, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        words.extend((last.is_lowercase() && letter.is_uppercase()).then_some(' '));
        words.push(letter.to_ascii_lowercase());
        last = letter;
    }
    words.split(|letter: char| !letter.is_alphabetic()).any(|word| END_WORDS.contains(&word))
}

pub(crate) fn misspelled(column: &str, other: &str) -> String {
    format!("there is no column {column}, but an unknown one, {}", quoted(other))
}
