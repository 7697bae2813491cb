//! Storing a batch of readings, in turns at writing that are short enough for others to get theirs.
//!
//! A batch that fails halfway can be sent again, since a repeated reading changes nothing.

use std::{collections::BTreeSet, sync::Arc};

use vme_migrations::{Read, Transaction, Value};
use vme_service::{Identity, Result, Role, compute};

use crate::{
    Day, Meters,
    latest::Update,
    retention::FIRST_KEPT,
    sheet::{Channel, Folder, LONGEST_DAYS, New, News},
    store::{Shelf, unpack},
};

const SHEETS_PER_TURN: usize = 2500;
/// How many readings an owner may have on one day.
const ROOM_FOR_A_HOME: usize = 20_000;
const ROOM_FOR_OTHERS: usize = 2_000_000;

/// One owner's new readings that start in one period of some weeks.
pub struct Part {
    pub period: i64,
    pub owner: Arc<Identity>,
    folder: Folder,
}

impl Part {
    pub fn new(period: i64, owner: Arc<Identity>, news: News) -> Self {
        Self { period, owner, folder: Folder::new(news) }
    }

    fn days(&self) -> usize {
        let days = |list: &Vec<New>| list.chunk_by(|a, b| a.entry.day() == b.entry.day()).count();
        self.folder.news.values().map(days).max().unwrap_or_default()
    }
}

/// What a turn has to write, and to tell.
#[derive(Default)]
struct Outcome {
    sheets: Vec<[Value; 5]>,
    days: BTreeSet<Day>,
    meters: Vec<[Value; 4]>,
    latest: Vec<Update>,
    refused: Vec<(u64, String)>,
}

impl Meters {
    /// Returns the places of the readings that were refused after all, and why.
    pub(crate) async fn store(&self, parts: Vec<Part>) -> Result<Vec<(u64, String)>> {
        let (mut parts, mut refused) = (parts.into_iter().peekable(), Vec::new());
        while let Some(period) = parts.peek().map(|part| part.period) {
            // Two parts of one owner may need the same sheet, so a turn keeps to one period.
            let (mut turn, mut sheets) = (Vec::new(), 0);
            while let Some(part) = parts.next_if(|part| part.period == period && sheets < SHEETS_PER_TURN) {
                sheets += part.days();
                turn.push(part);
            }
            refused.extend(self.take_turn(turn).await?);
        }
        Ok(refused)
    }

    async fn take_turn(&self, parts: Vec<Part>) -> Result<Vec<(u64, String)>> {
        let mut transaction = self.database.write().await?;
        let first_day = Day(transaction.counter(FIRST_KEPT).await?);
        // No reading is further ahead than a day.
        let parts = gather_sheets(&mut transaction, parts, first_day, self.today() + 1).await?;
        let version = transaction.counter("metered").await? + 1;
        let first_in_use = self.today() + -LONGEST_DAYS;
        let outcome = compute(move || {
            let mut outcome = Outcome::default();
            parts.into_iter().try_for_each(|part| outcome.add(part, version, first_in_use)).map(|()| outcome)
        })
        .await?;
        let sql = "INSERT INTO metered {rows}
                   ON CONFLICT (day, owner) DO UPDATE SET version = excluded.version, body = excluded.body";
        transaction.for_rows(sql, outcome.sheets).await?;
        let sql = "INSERT INTO metered_days {rows} ON CONFLICT (day) DO UPDATE SET version = excluded.version";
        transaction.for_rows(sql, outcome.days.iter().map(|day| [day.0.into(), version.into()]).collect()).await?;
        let sql = "INSERT INTO meters {rows}
                   ON CONFLICT (owner, device, kind) DO UPDATE SET day = excluded.day WHERE meters.day < excluded.day";
        transaction.for_rows(sql, outcome.meters).await?;
        transaction.count("metered", 1).await?;
        transaction.commit().await?;
        self.latest.update(outcome.latest);
        Ok(outcome.refused)
    }
}

async fn gather_sheets(
    transaction: &mut Transaction,
    mut parts: Vec<Part>,
    first: Day,
    last: Day,
) -> Result<Vec<Part>> {
    let (mut wanted, mut bodies) = (Vec::<(usize, Day)>::new(), Vec::new());
    loop {
        (parts, wanted) = compute(move || {
            for ((index, day), body) in wanted.into_iter().zip(bodies) {
                parts[index].folder.sheets.insert(day, unpack(body)?);
            }
            let mut wanted = Vec::new();
            for (index, part) in parts.iter().enumerate() {
                wanted.extend(part.folder.wanted(&(first..=last)).into_iter().map(|day| (index, day)));
            }
            Ok((parts, wanted))
        })
        .await?;
        if wanted.is_empty() {
            return Ok(parts);
        }
        let keys = Vec::from_iter(wanted.iter().map(|&(index, day)| (day, parts[index].owner.name.as_str())));
        bodies = Shelf::Metered.look_up(transaction, &keys).await?;
    }
}

impl Outcome {
    fn add(&mut self, Part { owner, mut folder, .. }: Part, version: i64, first_in_use: Day) -> Result<()> {
        let newest = |folder: &Folder, channel: &Channel| {
            folder.sheets.iter().rev().find_map(|(&day, sheet)| sheet.last(channel, day))
        };
        let before = Vec::from_iter(folder.news.keys().map(|channel| newest(&folder, channel)));
        let room = if matches!(owner.role, Role::Trader | Role::Operator) { ROOM_FOR_OTHERS } else { ROOM_FOR_A_HOME };
        let full = || format!("{} has used its room for {room} readings on that day", owner.name);
        self.refused.extend(folder.add(room).into_iter().map(|place| (place, full())));

        let (name, location) = (owner.name.as_str(), owner.location.as_str());
        for (day, sheet) in folder.sheets.iter().filter(|(day, _)| folder.changed.contains(day)) {
            self.sheets.push([day.0.into(), name.into(), location.into(), version.into(), sheet.pack()?.into()]);
            self.days.insert(*day);
        }
        let mut entries = Vec::new();
        for (channel, before) in folder.news.keys().zip(before) {
            // Or else a home could fill the memory with a year's worth of devices.
            let Some(entry) = newest(&folder, channel).filter(|entry| entry.day() >= first_in_use) else { continue };
            if before.is_none_or(|before| before.day() < entry.day()) {
                let kind = 2 * channel.direction as i64 + i64::from(channel.is_counter);
                self.meters.push([name.into(), channel.device.as_str().into(), kind.into(), entry.day().0.into()]);
            }
            entries.push((channel.clone(), entry));
        }
        self.latest.push(Update { owner: name.into(), version, entries });
        Ok(())
    }
}
