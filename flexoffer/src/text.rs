//! Text as every reader meets it: its encoding, its times, and how a message quotes it.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate};

use crate::{
    ReadError, Time,
    error::require,
    limits::{MAX_NAME_BYTES, YEARS},
};

/// A file's text, without its byte-order mark.
pub fn decode(file: &[u8]) -> Result<&str, ReadError> {
    std::str::from_utf8(file).map(without_mark).map_err(|error| {
        let line = file[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        ReadError::at(line as u64, "this is not UTF-8 text; save the file as UTF-8")
    })
}

pub(crate) fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Reads RFC 3339, also with no seconds, a space for the `T`, or an offset such as `+0100` or `+01`.
pub fn parse_time(text: &str) -> Result<Time, String> {
    const LOOSER: [&str; 4] = ["%FT%R%#z", "%F %R%#z", "%FT%T%.f%#z", "%F %T%.f%#z"];
    let text = text.trim();
    let parsed = (DateTime::parse_from_rfc3339(text).ok())
        .or_else(|| text.parse::<DateTime<FixedOffset>>().ok())
        .or_else(|| LOOSER.iter().find_map(|layout| DateTime::parse_from_str(text, layout).ok()));
    // Going through nanoseconds turns a leap second into an ordinary one.
    match parsed.map(|time| time.timestamp_nanos_opt().map(Time::from_timestamp_nanos)) {
        Some(Some(time)) if within_years(&time) => Ok(time),
        Some(_) => Err(outside_years(&quoted(text))),
        None if lacks_zone(text) => {
            Err(format!("{} has no time zone; add Z or an offset such as +01:00", quoted(text)))
        }
        None => Err(format!("{} is not a time such as 2027-01-05T12:00:00Z", quoted(text))),
    }
}

pub(crate) fn within_years(time: &Time) -> bool {
    YEARS.contains(&time.year())
}

pub(crate) fn outside_years(what: &str) -> String {
    format!("{what} is not in the years {} to {}", YEARS.start, YEARS.end - 1)
}

fn lacks_zone(text: &str) -> bool {
    NaiveDate::parse_and_remainder(text, "%F").is_ok_and(|(_, clock)| {
        clock.trim_start_matches(['T', ' ']).chars().all(|letter| letter.is_ascii_digit() || ":.".contains(letter))
    })
}

/// An id or a location's name must be fit for a stanza, a header and a database.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    require!(name.len() <= MAX_NAME_BYTES, String::from, "{what} is longer than {MAX_NAME_BYTES} bytes");
    let unfit = |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    require!(!name.contains(unfit), String::from, "{what} holds a control character");
    Ok(())
}

/// Users' text for a message: escaped, and cut if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A library's message, which may quote any amount of input, cut to a line.
pub(crate) fn shortened(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(240)];
    kept.replace(char::is_control, " ") + if kept.len() < message.len() { "…" } else { "" }
}
