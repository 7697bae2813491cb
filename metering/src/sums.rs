//! The energy of several homes in one slot.

use flexoffer::Grid;
use vme_service::Role;

use crate::{Metered, Meters};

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

    /// As the load of so many homes.
    pub fn of(&self, homes: usize) -> Option<Metered> {
        self.metered.map(|sum| if self.reported < homes { sum.partial() } else { sum })
    }
}

impl Meters {
    /// The homes that are enrolled at or below a location.
    pub(crate) fn homes_within(&self, grid: &Grid, area: &str) -> usize {
        let directory = &self.context.directory;
        let homes = directory.names().into_iter().filter_map(|name| directory.by_name(&name));
        homes.filter(|home| home.role == Role::Home && grid.is_within(&home.location, area)).count()
    }
}
