//! Numbers in a table, with a decimal point or a decimal comma, and perhaps the other between thousands.

use crate::text::quoted;

/// `usual_mark` is what goes with the table's separator. `table_mark` tells what its other numbers use, which decides
/// whether `1.234` is about one or about a thousand.
pub(super) fn parse(cell: &str, usual_mark: char, table_mark: impl FnOnce() -> Option<char>) -> Result<f64, String> {
    // Only three digits after a point can be a group of thousands.
    if let Some(number) = plain(cell).filter(|_| cell.bytes().rev().nth(3) != Some(b'.')) {
        return Ok(number);
    }
    match (with_mark(cell, '.'), with_mark(cell, ',')) {
        (Some(by_point), Some(by_comma)) if by_point != by_comma => {
            match table_mark().or(cell.contains(usual_mark).then_some(usual_mark)) {
                Some('.') => Ok(by_point),
                Some(_) => Ok(by_comma),
                None => Err(format!(
                    "{} may be {by_point} or {by_comma}; write it with more or fewer decimals",
                    quoted(cell)
                )),
            }
        }
        (by_point, by_comma) => by_point.or(by_comma).ok_or_else(|| format!("{} is not a number", quoted(cell))),
    }
}

/// The decimal mark of a cell that is a number under only one.
pub(super) fn evident_mark(cell: &str) -> Option<char> {
    if !cell.contains(['.', ',']) || cell.contains(':') {
        return None;
    }
    match (with_mark(cell.trim(), '.'), with_mark(cell.trim(), ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

fn with_mark(cell: &str, mark: char) -> Option<f64> {
    let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
    let whole = whole.replace('\u{2212}', "-");
    let mut groups = whole.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'']);
    let mut number = groups.next()?.to_owned();
    let leading = number.trim_start_matches(['-', '+']);
    let may_group = (1..=3).contains(&leading.len()) && !leading.starts_with('0');
    for group in groups {
        number.push_str(Some(group).filter(|group| may_group && group.len() == 3)?);
    }
    plain(&if cell.contains(mark) { format!("{number}.{fraction}") } else { number })
}

pub(super) fn plain(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
