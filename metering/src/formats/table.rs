//! Readings as a table, with the JSON's keys as its columns.

use flexoffer::{ReadError, Row, Table};

use super::{Defaults, Fields, Sink, shortened};
use crate::sheet::Direction;

const VALUES: [&str; 4] = ["energy", "energy_kwh", "counter", "counter_kwh"];
const OTHERS: [&str; 9] = ["owner", "device", "start", "end", "time", "direction", "estimated", "quality", "unit"];
/// Where one of these columns is missing, any unknown one may be meant as it.
const RESEMBLANCES: [(&str, &str); 7] = [
    ("owner", "own"),
    ("owner", "home"),
    ("device", "dev"),
    ("device", "meter"),
    ("direction", "dir"),
    ("estimated", "estim"),
    ("unit", "unit"),
];

pub fn read(text: &str, defaults: &Defaults, sink: Sink) -> Result<(), String> {
    let mut read = || -> Result<(), ReadError> {
        let found = VALUES.iter().find_map(|column| Table::with_columns(text, &[column]).ok());
        let table = found.map_or_else(|| Table::with_columns(text, &["energy"]), Ok)?;
        let table = table.in_zone(defaults.timezone).series_by(&["owner", "device", "direction"]);
        let known = [&VALUES[..], &OTHERS].concat();
        RESEMBLANCES.iter().try_for_each(|(column, hint)| table.refuse_misspelling(column, hint, &known))?;
        table.for_each_row(|row| sink(row.line, fields(row).and_then(|fields| fields.check(defaults))))
    };
    read().map_err(|error| error.to_string())
}

fn fields(row: &Row) -> Result<Fields, String> {
    let name = |column| row.text(column).map(|text| Some(text.to_owned()).filter(|text| !text.is_empty()));
    let kwh = |column, with_unit| row.number(column)?.map_or_else(|| row.number(with_unit), |kwh| Ok(Some(kwh)));
    let (energy, counter) = (kwh("energy", "energy_kwh")?, kwh("counter", "counter_kwh")?);
    let unit = choice(row, "unit", &[("kwh", 1.0), ("wh", 1e-3), ("mwh", 1e3)])?.unwrap_or(1.0);
    let directions = [("net", Direction::Net), ("import", Direction::Import), ("export", Direction::Export)];
    let flags = [("true", true), ("false", false), ("yes", true), ("no", false), ("1", true), ("0", false)];
    let qualities = [("complete", false), ("estimated", true)];
    Ok(Fields {
        owner: name("owner")?,
        device: name("device")?,
        start: row.time("start")?,
        end: row.time("end")?,
        energy: energy.map(|energy| energy * unit),
        time: row.time("time")?,
        counter: counter.map(|counter| counter * unit),
        direction: choice(row, "direction", &directions)?,
        estimated: choice(row, "estimated", &flags)?.max(choice(row, "quality", &qualities)?).unwrap_or_default(),
    })
}

fn choice<T: Copy>(row: &Row, column: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
    let cell = row.text(column)?;
    match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(cell)) {
        None if !cell.is_empty() => {
            let words = Vec::from_iter(choices.iter().map(|(word, _)| *word)).join(", ");
            Err(shortened(format!("{column} must be one of {words}, not {cell:?}")))
        }
        chosen => Ok(chosen.map(|(_, value)| *value)),
    }
}
