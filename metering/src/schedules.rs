//! What the devices should draw, as far as the market has been told.

use std::collections::{BTreeMap, HashMap};

use flexoffer::{Energy, Slot, limits::MAX_KWH};
use vme_migrations::Transaction;
use vme_service::{Result, compute};

use crate::{
    Day, Meters, Series,
    day::SLOT,
    sheet::{Channel, Direction, Entry, Sheet, UNITS_PER_KWH},
    store::{Shelf, Stored, unpack},
};

/// What one device should draw in slots that follow each other. `None` says that it has no schedule in that slot.
#[derive(Debug, Clone)]
pub struct Scheduled {
    pub owner: String,
    pub device: String,
    pub start: Slot,
    pub energy: Vec<Option<Energy>>,
}

impl Scheduled {
    fn slots(&self) -> std::ops::Range<Slot> {
        self.start..self.start + self.energy.len() as i64
    }

    fn write(&self, sheet: &mut Sheet, day: Day) -> bool {
        let channel = Channel { device: self.device.clone(), direction: Direction::Net, is_counter: false };
        let slots = self.slots();
        let is_kept = |entry: &&Entry| !slots.contains(&Slot(entry.start / SLOT));
        let mut track = Vec::from_iter(sheet.track(&channel).iter().filter(is_kept).copied());
        track.extend(day.places(&slots).filter_map(|(_, slot)| {
            let value =
                (self.energy[(slot - self.start) as usize]?.0.clamp(-MAX_KWH, MAX_KWH) * UNITS_PER_KWH).round() as i64;
            Some(Entry { start: slot.0 * SLOT, end: (slot.0 + 1) * SLOT, value, estimated: false })
        }));
        track.sort_by_key(|entry| entry.start);
        sheet.set_track(&channel, track)
    }
}

impl Meters {
    /// Replaces what was noted for the same devices and slots, in order. Alerts and the forecast use it.
    pub async fn note_schedules(&self, transaction: &mut Transaction, schedules: Vec<Scheduled>) -> Result<()> {
        let mut by_sheet = BTreeMap::<(Day, &str), Vec<usize>>::new();
        for (index, one) in schedules.iter().enumerate().filter(|(_, one)| !one.energy.is_empty()) {
            Day::covering(&one.slots()).for_each(|day| by_sheet.entry((day, &one.owner)).or_default().push(index));
        }
        let bodies = Shelf::Scheduled.look_up(transaction, &Vec::from_iter(by_sheet.keys().copied())).await?;
        let work = Vec::from_iter(by_sheet.into_iter().map(|((day, _), indices)| (day, indices)).zip(bodies));
        let rows = compute(move || {
            let mut rows = Vec::new();
            for ((day, indices), body) in work {
                let mut sheet = unpack(body)?;
                if indices.iter().filter(|&&index| schedules[index].write(&mut sheet, day)).count() > 0 {
                    rows.push([day.0.into(), schedules[indices[0]].owner.as_str().into(), sheet.pack()?.into()]);
                }
            }
            Ok(rows)
        })
        .await?;
        let sql = "INSERT INTO scheduled {rows} ON CONFLICT (day, owner) DO UPDATE SET body = excluded.body";
        transaction.for_rows(sql, rows).await?;
        Ok(())
    }

    pub(crate) async fn schedules(&self, day: Day, owners: Option<&[String]>) -> Result<Schedules> {
        let sheets = self.sheets(Shelf::Scheduled, day, owners).await?;
        Ok(Schedules { day, by_owner: sheets.into_iter().map(|stored| (stored.owner.clone(), stored)).collect() })
    }
}

/// One day's schedules.
pub(crate) struct Schedules {
    day: Day,
    by_owner: HashMap<String, Stored>,
}

impl Schedules {
    pub fn owners(&self) -> impl Iterator<Item = &String> {
        self.by_owner.keys()
    }

    /// By device, in the order of their names.
    pub fn of(&self, owner: &str) -> Result<Vec<(String, Series)>> {
        self.by_owner.get(owner).map_or(Ok(Vec::new()), |stored| Ok(stored.unpack()?.devices(self.day)))
    }
}
