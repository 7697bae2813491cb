//! The energy of several homes in one slot.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use flexoffer::{Energy, Grid, Slot};
use vme_service::{Result, Role, compute};

use crate::{Day, HomeDay, Metered, Meters};

#[derive(Debug, Default, Clone, Copy)]
pub struct Sum {
    pub metered: Option<Metered>,
    /// How many homes have readings in the slot, and how many of those for all of it.
    pub reported: usize,
    pub whole: usize,
}

impl From<Option<Metered>> for Sum {
    fn from(one: Option<Metered>) -> Self {
        let mut sum = Self::default();
        sum.add(one);
        sum
    }
}

impl Sum {
    pub fn add(&mut self, home: Option<Metered>) {
        let Some(home) = home else { return };
        self.metered = Some(self.metered.map_or(home, |sum| sum + home));
        self.reported += 1;
        self.whole += usize::from(home.is_whole());
    }
}

/// The owners at and below a location, in one slot.
#[derive(Debug, Clone, Copy)]
pub struct AreaLoad {
    pub slot: Slot,
    /// It is partial unless each enrolled home has reported.
    pub metered: Option<Metered>,
    /// How many have.
    pub homes: usize,
}

/// What all owners have reported for one slot.
#[derive(Debug, Default, Clone, Copy)]
pub struct WholeLoad {
    /// What main meters show beyond the devices.
    pub base: Energy,
    pub devices: Energy,
}

impl Meters {
    /// For the slots that have any reading.
    pub async fn whole_grid(&self, slots: Range<Slot>) -> Result<BTreeMap<Slot, WholeLoad>> {
        let (mut load, kept) = (BTreeMap::new(), self.first_kept().await?);
        for day in Day::covering(&slots).filter(|day| *day >= kept && !slots.is_empty()) {
            let (sheets, schedules) = tokio::try_join!(self.kept_sheets(day, None), self.schedules(day, None))?;
            let sums = compute(move || {
                let mut sums = [None::<WholeLoad>; Day::SLOTS];
                for stored in &sheets {
                    let home = HomeDay::read(stored, day)?;
                    let scheduled = if home.main.is_some() { schedules.of(&home.owner)? } else { Vec::new() };
                    for ((place, base), sum) in home.base(&scheduled).into_iter().enumerate().zip(&mut sums) {
                        let Some(total) = home.total(place) else { continue };
                        let (sum, base) = (sum.get_or_insert_default(), base.unwrap_or_default());
                        (sum.base, sum.devices) = (sum.base + base, sum.devices + total.energy - base);
                    }
                }
                Ok(sums)
            })
            .await?;
            load.extend(day.places(&slots).filter_map(|(place, slot)| Some((slot, sums[place]?))));
        }
        Ok(load)
    }

    pub async fn load(&self, grid: Grid, area: &str, slots: Range<Slot>) -> Result<Vec<AreaLoad>> {
        let (enrolled, grid, mut load) = (self.homes_within(&grid, area), Arc::new(grid), Vec::new());
        for day in Day::covering(&slots) {
            let (sheets, grid, area) = (self.kept_sheets(day, None).await?, grid.clone(), area.to_owned());
            let sums = compute(move || {
                let mut sums = vec![Sum::default(); Day::SLOTS];
                for stored in sheets.iter().filter(|stored| grid.is_within(&stored.location, &area)) {
                    let home = HomeDay::read(stored, day)?;
                    sums.iter_mut().enumerate().for_each(|(place, sum)| sum.add(home.total(place)));
                }
                Ok(sums)
            })
            .await?;
            load.extend(day.places(&slots).map(|(place, slot)| {
                let Sum { metered, reported, .. } = sums[place];
                let metered = metered.map(|sum| if reported < enrolled { sum.partial() } else { sum });
                AreaLoad { slot, metered, homes: reported }
            }));
        }
        Ok(load)
    }

    /// The homes that are enrolled at or below a location.
    pub(crate) fn homes_within(&self, grid: &Grid, area: &str) -> usize {
        let directory = &self.context.directory;
        let homes = directory.names().into_iter().filter_map(|name| directory.by_name(&name));
        homes.filter(|home| home.role == Role::Home && grid.is_within(&home.location, area)).count()
    }
}
