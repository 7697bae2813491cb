//! Whether it is worth inviting anybody: a clearing as if the guests were there, against one in which they stay put.

use std::collections::BTreeSet;

use flexoffer::{Bounds, Load, Offer, Schedule, Slice};
use vme_service::Result;

use super::{auction::Outcome, gather::Gathered};

/// A smaller gain is within what the planner misses anyway.
const LEAST_SHARE: f64 = 5e-4;
const LEAST_MONEY: f64 = 1e-4;
/// In kWh or kW.
const NOISE: f64 = 1e-3;

/// The offer with this schedule as its only one. Its price terms stay, so that both outcomes count them alike.
fn pinned(offer: &Offer, schedule: &Schedule) -> Offer {
    let slice =
        |(slice, &energy): (&Slice, _)| Slice { energy: Bounds::exactly(energy), total: Bounds::FREE, ..*slice };
    let slices = offer.slices.iter().zip(&schedule.energy).map(slice).collect();
    Offer { earliest_start: schedule.start, latest_start: schedule.start, slices, rows: Vec::new(), ..offer.clone() }
}

/// Limits come first, then the objective's shape, then welfare.
fn is_better(trial: &Outcome, present: &Outcome) -> bool {
    let gains = [
        (present.overload().0 - trial.overload().0, present.overload().0, NOISE),
        (present.distance_kw.0 - trial.distance_kw.0, present.distance_kw.0, NOISE),
        (trial.welfare - present.welfare, present.welfare, LEAST_MONEY),
    ];
    let deciding = gains.into_iter().find(|(gain, size, least)| gain.abs() > LEAST_SHARE * size.abs() + least);
    deciding.is_some_and(|(gain, ..)| gain > 0.0)
}

fn differ(one: &Load, other: &Load) -> bool {
    let mut difference = one.clone();
    other.iter().for_each(|(location, slot, energy)| difference.add_at(location, [(slot, -energy)]));
    difference.iter().any(|(.., energy)| energy.0.abs() > NOISE)
}

impl Gathered {
    /// The guests who would have to move for a better outcome, if there is one.
    pub fn worth_moving(mut self) -> Result<BTreeSet<String>> {
        let mut held = Vec::new();
        for (lot, book) in self.inputs.lots.iter().zip(&self.books) {
            match book.by_invitation {
                true => held.extend(lot.open.iter().map(|&at| pinned(&book.offers[at], &book.award.schedules[at]))),
                false => held.extend(lot.pick(&book.offers)),
            }
        }
        let (trial, present) = rayon::join(|| self.inputs.clear(&self.offers), || self.inputs.clear(&held));
        let (trial, mut movers) = (trial?, BTreeSet::new());
        if is_better(&trial, &present?) {
            let mut schedules = trial.schedules.into_iter();
            for (lot, book) in self.inputs.lots.iter().zip(&mut self.books) {
                let before = book.load();
                if lot.award(book, &mut schedules) && book.by_invitation && differ(&before, &book.load()) {
                    movers.insert(book.trader.clone());
                }
            }
        }
        Ok(movers)
    }
}
