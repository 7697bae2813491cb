//! The offers' load at each location, unmanaged and as planned.

use std::ops::Range;

use flexoffer::{Grid, Offer, Schedule, Slot};

use crate::offline::input::{Problem, hull};

pub struct Loads {
    pub slots: Range<Slot>,
    /// Unmanaged and planned: for each location, the kW at and below it in each slot. Empty where there is no offer.
    kw: [Vec<Vec<f64>>; 2],
}

impl Loads {
    pub fn new(problem: &Problem, schedules: &[Schedule]) -> Self {
        let slots = problem.offers.iter().map(Offer::slots).reduce(hull).unwrap_or(Slot(0)..Slot(0));
        let offers = problem.offers.iter();
        let (unmanaged, planned) = rayon::join(
            || sum(&problem.grid, &slots, offers.clone().map(|offer| (offer, left_alone(offer)))),
            || sum(&problem.grid, &slots, offers.clone().zip(schedules.iter().cloned())),
        );
        Self { slots, kw: [unmanaged, planned] }
    }

    /// The unmanaged and the planned load, on top of the base load.
    pub fn at(&self, location: usize, base: &[f64]) -> [Vec<f64>; 2] {
        let total =
            |own: &[f64]| base.iter().enumerate().map(|(at, base)| base + own.get(at).unwrap_or(&0.0)).collect();
        self.kw.each_ref().map(|kw| total(&kw[location]))
    }

    /// Of the locations with offers and a limit, the one whose load, before or after, takes most of that limit.
    pub fn most_pressed(&self, grid: &Grid) -> Option<usize> {
        let pressure = |index: usize| {
            let loads = self.kw[0][index].iter().zip(&self.kw[1][index]);
            let each = loads.zip(grid.locations()[index].over(self.slots.clone()));
            let shares = each.flat_map(|((unmanaged, planned), at)| {
                let (most, least) = (unmanaged.max(*planned) + at.base.0, unmanaged.min(*planned) + at.base.0);
                [most / at.import_limit.0, -least / at.export_limit.0]
            });
            (shares.fold(0.0, f64::max), index)
        };
        let pressed = (1..grid.locations().len()).map(pressure).filter(|&(share, _)| share > 0.0);
        pressed.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, index)| index)
    }
}

/// The schedule that the report's unmanaged figures are of.
fn left_alone(offer: &Offer) -> Schedule {
    offer.valid_default().cloned().unwrap_or_else(|| offer.baseline())
}

fn sum<'a>(grid: &Grid, slots: &Range<Slot>, schedules: impl Iterator<Item = (&'a Offer, Schedule)>) -> Vec<Vec<f64>> {
    let (mut kw, length) = (vec![Vec::new(); grid.locations().len()], (slots.end - slots.start) as usize);
    for (offer, schedule) in schedules {
        let own = &mut kw[grid.index_of(&offer.location).unwrap_or(0)];
        own.resize(length, 0.0);
        for (slot, energy) in offer.spread(&schedule) {
            own[(slot - slots.start) as usize] += energy.over(Slot::LENGTH).0;
        }
    }
    for (index, location) in grid.locations().iter().enumerate().rev() {
        if let Some(parent) = location.parent.filter(|_| !kw[index].is_empty()) {
            let (above, below) = kw.split_at_mut(index);
            above[parent].resize(length, 0.0);
            above[parent].iter_mut().zip(&below[0]).for_each(|(sum, own)| *sum += own);
        }
    }
    kw
}
