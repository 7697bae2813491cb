//! Many schedules at once: answers in any of the JSON forms of an offer file, or a table with a row for each slice.

use std::{collections::HashMap, io::Write, ops::Range};

use serde::Deserialize;

use crate::{
    Answer, Energy, Offer, ReadError, ReadOptions, Schedule, State, Time, WireSchedule,
    error::{require, stamp},
    json::{
        Position,
        lenient::{Name, Open},
        read_naming_field,
    },
    offer_file::{is_json, locate_offers},
    table::{Row, Table, text_cell},
    text::{decode, quoted},
};

/// Energy is in kWh with consumption positive, whatever the offer's notation, so that the rows add up.
pub const SCHEDULE_HEADER: &str = "id,state,start,end,energy_kwh,power_kw,reason\n";

/// Appends the rows of a schedule.
pub fn write_schedule_rows(table: &mut Vec<u8>, offer: &Offer, schedule: &Schedule) -> std::io::Result<()> {
    let rounded = |amount: f64| (amount * 1e9).round() / 1e9 + 0.0;
    let (id, state, mut start) = (cell(&offer.id), State::Assigned, stamp(schedule.start));
    for (period, energy) in offer.periods(schedule) {
        let (end, kwh, kw) = (stamp(period.end), rounded(energy.0), rounded(energy.over(period.end - period.start).0));
        writeln!(table, "{id},{state},{start},{end},{kwh},{kw},")?;
        start = end;
    }
    Ok(())
}

/// Appends the one row of an offer that has no schedule.
pub fn write_refusal_row(table: &mut Vec<u8>, answer: &Answer) -> std::io::Result<()> {
    let reason = answer.state_reason.as_deref().unwrap_or_default();
    writeln!(table, "{},{},,,,,{}", cell(&answer.id), answer.state, cell(reason))
}

/// Semicolons and tabs are quoted too, because many spreadsheets split at them.
fn cell(text: &str) -> String {
    let text = text_cell(text);
    if text.contains([',', ';', '\t', '"', '\r', '\n']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// A valid schedule for each of the offers, in their order. The file may have any order, and other offers too.
pub fn read_schedules(file: &[u8], options: &ReadOptions, offers: &[&Offer]) -> Result<Vec<Schedule>, ReadError> {
    let text = &*decode(file)?;
    if is_json(text) {
        let answers = read_answers(text)?;
        for_each(offers, |id| answers.get(id), from_answer)
    } else {
        let rows = read_rows(text, options)?;
        for_each(offers, |id| rows.get(&text_cell(id)).or_else(|| rows.get(id)), from_rows)
    }
}

/// Each entry comes with its line.
fn for_each<'a, T: 'a>(
    offers: &[&Offer],
    entry: impl Fn(&str) -> Option<&'a (T, u64)>,
    read: impl Fn(&Offer, &T) -> Result<Schedule, String>,
) -> Result<Vec<Schedule>, ReadError> {
    let schedule = |offer: &&Offer| {
        let id = &offer.id;
        let (entry, line) = entry(id).ok_or_else(|| ReadError::new(format!("offer {id} has no schedule")))?;
        read(offer, entry).map_err(|problem| ReadError::at(*line, format!("offer {id}: {problem}")))
    };
    offers.iter().map(schedule).collect()
}

/// What counts of an [`Answer`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenAnswer {
    id: Name,
    state_reason: Option<String>,
    #[serde(alias = "schedule")]
    flex_offer_schedule: Option<WireSchedule>,
}

fn read_answers(text: &str) -> Result<HashMap<String, (WrittenAnswer, u64)>, ReadError> {
    let mut answers = HashMap::new();
    for (json, origin @ Position { line, .. }) in locate_offers(text, Position::START)? {
        let answer = read_naming_field::<Open<WrittenAnswer>>(json).map_err(|error| origin.shift(error))?.0;
        if let Some((WrittenAnswer { id, .. }, first)) = answers.insert(answer.id.0.clone(), (answer, line)) {
            return Err(ReadError::at(line, format!("offer {} has two lines; the other is {first}", quoted(&id.0))));
        }
    }
    Ok(answers)
}

fn from_answer(offer: &Offer, answer: &WrittenAnswer) -> Result<Schedule, String> {
    let wire = answer.flex_offer_schedule.as_ref().ok_or_else(|| no_schedule(answer.state_reason.as_deref()))?;
    offer.read_schedule(wire).map_err(|fault| fault.0)
}

fn no_schedule(reason: Option<&str>) -> String {
    reason
        .filter(|reason| !reason.is_empty())
        .map_or("it has no schedule".to_owned(), |reason| format!("it has no schedule: {}", reason.escape_debug()))
}

/// What the table holds for one offer.
#[derive(Default)]
struct Rows {
    slices: Vec<(Time, Option<Time>, Energy)>,
    reason: String,
}

fn read_rows(text: &str, options: &ReadOptions) -> Result<HashMap<String, (Rows, u64)>, ReadError> {
    let table = Table::with_columns(text, &["id", "start", "energy_kwh"])?.in_zone(options.timezone).series_by(&["id"]);
    let table = table.reading(&["energy_kwh"], &["start", "end"], &["id"])?;
    let mut offers = HashMap::<_, (Rows, u64)>::new();
    table.for_each_row(|row| {
        let (rows, _) = offers.entry(row.text("id")?.to_owned()).or_insert((Rows::default(), row.line));
        match row.time("start")? {
            Some(start) => {
                rows.slices.push((start, row.time("end")?, Energy(row.required("energy_kwh", Row::number)?)))
            }
            None => {
                require!(row.text("energy_kwh")?.is_empty(), String::from, "start is empty");
                row.text("reason")?.clone_into(&mut rows.reason);
            }
        }
        Ok(())
    })?;
    offers.values_mut().for_each(|(rows, _)| rows.slices.sort_by_key(|&(start, ..)| start));
    Ok(offers)
}

fn from_rows(offer: &Offer, rows: &Rows) -> Result<Schedule, String> {
    let &(start, ..) = rows.slices.first().ok_or_else(|| no_schedule(Some(&rows.reason)))?;
    let (given, wanted) = (rows.slices.len(), offer.slices.len());
    require!(given == wanted, String::from, "it has {given} rows, but {wanted} slices");
    let schedule = Schedule { start, energy: rows.slices.iter().map(|&(.., energy)| energy).collect() };
    for ((Range { start, end }, _), row) in offer.periods(&schedule).zip(&rows.slices) {
        let fits = row.0 == start && row.1.is_none_or(|given| given == end);
        require!(fits, String::from, "it needs a row with start {} and end {}", stamp(start), stamp(end));
    }
    offer.check(&schedule).map_err(|fault| fault.0)?;
    Ok(schedule)
}
