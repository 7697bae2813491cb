//! Storing a batch of readings, in turns at writing that are short enough for others to get theirs.
//!
//! A batch that fails halfway can be sent again, since a repeated reading changes nothing.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use vme_migrations::{Read, Value};
use vme_service::{Identity, Result, Role, compute};

use crate::{
    Day, Meters,
    latest::Update,
    retention::FIRST_KEPT,
    sheet::{Channel, Entry, Folder, LONGEST_DAYS, News, Sheet},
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
    /// The sheets that it is known to need.
    wanted: Vec<Day>,
}

impl Part {
    pub fn new(period: i64, owner: Arc<Identity>, news: News) -> Self {
        let folder = Folder::new(news);
        Self { period, owner, wanted: folder.wanted(&(Day(i64::MIN)..=Day(i64::MAX))), folder }
    }
}

/// What a turn has to write, and to tell.
#[derive(Default)]
struct Turn {
    version: i64,
    first_kept: Day,
    today: Day,
    sheets: Vec<[Value; 5]>,
    days: BTreeSet<Day>,
    meters: Vec<[Value; 4]>,
    latest: Vec<Update>,
    refused: Vec<(u64, String)>,
}

impl Meters {
    /// Returns the places of the readings that were refused after all, and why.
    pub(crate) async fn store(&self, parts: Vec<Part>) -> Result<Vec<(u64, String)>> {
        let (mut parts, mut refused) = (VecDeque::from(parts), Vec::new());
        while let Some(period) = parts.front().map(|part| part.period) {
            // Two parts of one owner may need the same sheet, so a turn keeps to one period.
            let (mut some, mut sheets) = (Vec::new(), 0);
            while let Some(part) = parts.pop_front_if(|part| part.period == period && sheets < SHEETS_PER_TURN) {
                sheets += part.wanted.len();
                some.push(part);
            }
            let unfinished = self.take_turn(some, &mut refused).await?;
            unfinished.into_iter().rev().for_each(|part| parts.push_front(part));
        }
        Ok(refused)
    }

    /// Returns the parts that have turned out to need more sheets.
    async fn take_turn(&self, parts: Vec<Part>, refused: &mut Vec<(u64, String)>) -> Result<Vec<Part>> {
        let mut transaction = self.database.write().await?;
        let (today, version) = (self.today(), transaction.count("metered", 1).await?);
        let first_kept = Day(transaction.counter(FIRST_KEPT).await?);
        let keys = parts.iter().flat_map(|part| part.wanted.iter().map(|&day| (day, part.owner.name.as_str())));
        let keys = Vec::from_iter(keys);
        let bodies = Shelf::Metered.look_up(&mut transaction, &keys).await?;
        let mut turn = Turn { version, first_kept, today, ..Turn::default() };
        let (unfinished, turn) = compute(move || Ok((turn.work_on(parts, bodies)?, turn))).await?;
        let sql = "INSERT INTO metered {rows}
                   ON CONFLICT (day, owner) DO UPDATE SET version = excluded.version, body = excluded.body";
        transaction.for_rows(sql, turn.sheets).await?;
        let sql = "INSERT INTO metered_days {rows} ON CONFLICT (day) DO UPDATE SET version = excluded.version";
        transaction.for_rows(sql, turn.days.iter().map(|day| [day.0.into(), version.into()]).collect()).await?;
        let sql = "INSERT INTO meters {rows}
                   ON CONFLICT (owner, device, kind) DO UPDATE SET day = excluded.day WHERE meters.day < excluded.day";
        transaction.for_rows(sql, turn.meters).await?;
        transaction.commit().await?;
        self.latest.update(turn.latest);
        refused.extend(turn.refused);
        Ok(unfinished)
    }
}

impl Turn {
    /// Takes the sheets that the parts wanted, and returns the parts that need more. Each is done with before the next
    /// is unpacked, so that the work stays in the processor's cache.
    fn work_on(&mut self, parts: Vec<Part>, bodies: Vec<Option<Vec<u8>>>) -> Result<Vec<Part>> {
        let (mut bodies, mut unfinished) = (bodies.into_iter(), Vec::new());
        // No reading is further ahead than a day.
        let open = self.first_kept..=self.today + 1;
        for mut part in parts {
            for (day, body) in part.wanted.iter().zip(&mut bodies).filter(|(day, _)| open.contains(day)) {
                part.folder.sheets.insert(*day, unpack(body)?);
            }
            let more = part.folder.wanted(&open);
            if more.is_empty() {
                self.finish(part)?;
            } else {
                // Others may change them before its next turn.
                part.folder.sheets.clear();
                part.wanted.extend(more);
                unfinished.push(part);
            }
        }
        Ok(unfinished)
    }

    fn finish(&mut self, Part { owner, mut folder, .. }: Part) -> Result<()> {
        let newest = |sheets: &BTreeMap<Day, Sheet>, channel: &Channel| {
            sheets.iter().rev().find_map(|(&day, sheet)| sheet.last(channel, day))
        };
        let before = Vec::from_iter(folder.news.keys().map(|channel| newest(&folder.sheets, channel)));
        let room = if matches!(owner.role, Role::Trader | Role::Operator) { ROOM_FOR_OTHERS } else { ROOM_FOR_A_HOME };
        let full = || format!("{} has used its room for {room} readings on that day", owner.name);
        self.refused.extend(folder.add(room).into_iter().map(|place| (place, full())));

        let (name, location, version) = (owner.name.as_str(), owner.location.as_str(), self.version);
        for (day, sheet) in folder.sheets.iter().filter(|(day, _)| folder.changed.contains(day)) {
            self.sheets.push([day.0.into(), name.into(), location.into(), version.into(), sheet.pack()?.into()]);
            self.days.insert(*day);
        }
        let mut entries = Vec::with_capacity(before.len());
        for (channel, before) in folder.news.into_keys().zip(before) {
            // Or else a home could fill the memory with a year's worth of devices.
            let is_recent = |entry: &Entry| entry.day() + LONGEST_DAYS >= self.today;
            let Some(entry) = newest(&folder.sheets, &channel).filter(is_recent) else { continue };
            if before.is_none_or(|before| before.day() < entry.day()) {
                let kind = 2 * channel.direction as i64 + i64::from(channel.is_counter);
                self.meters.push([name.into(), channel.device.as_str().into(), kind.into(), entry.day().0.into()]);
            }
            entries.push((channel, entry));
        }
        self.latest.push(Update { owner: name.into(), version, entries });
        Ok(())
    }
}
