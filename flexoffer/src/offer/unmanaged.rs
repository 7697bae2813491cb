//! What a device does when nobody plans it.

use super::reach::Axis;
use crate::{Bounds, Energy, Offer, Schedule};

impl Offer {
    /// The schedule to run when none arrives. It is always valid: the default schedule if that keeps the offer, and
    /// otherwise the [`baseline`](Self::baseline), corrected where that would miss a later bound.
    pub fn unmanaged(&self) -> Schedule {
        self.valid_default().cloned().unwrap_or_else(|| self.within_bounds(|_, eager| eager))
    }

    /// The default schedule, if there is one and it keeps the offer.
    pub fn valid_default(&self) -> Option<&Schedule> {
        self.default_schedule.as_ref().filter(|default| self.check(default).is_ok())
    }

    /// A valid schedule from the first start. Each slice draws what `wish` gives for its index, or as nearly as the
    /// rest of the offer allows.
    pub fn closest_to(&self, wish: impl Fn(usize) -> Energy) -> Schedule {
        self.within_bounds(|k, _| self.efficiency.stored(self.slices[k].energy.clamp(wish(k))))
    }

    /// `wish` turns a slice's index and what the device would store by itself into what it is to store.
    fn within_bounds(&self, wish: impl Fn(usize, Energy) -> Energy) -> Schedule {
        let viable = self.viable_totals();
        self.run_at_once(|k, total, eager| {
            let mut room = viable[k].map(|bound| bound - total);
            if !self.rows_of(k).is_empty() {
                let by_rows = self.project(k, Bounds::exactly(total), Bounds::FREE, Axis::During);
                room = if by_rows.is_finite() { room.map(|bound| by_rows.clamp(bound)) } else { room };
            }
            room.clamp(wish(k, eager))
        })
    }

    /// The yardstick for savings, a report's `unmanagedCost`: start at once; a charger runs flat out until it has
    /// enough; the rest draw as little as the present slice allows.
    ///
    /// It never looks ahead, so it may miss a bound that rises faster than the device can follow, such as a heat
    /// pump's last one. That understates savings. To run a device, use [`unmanaged`](Self::unmanaged).
    pub fn baseline(&self) -> Schedule {
        self.run_at_once(|_, _, wish| wish)
    }

    /// `correct` turns a slice's index, the total so far and the energy that the device wishes to store into the
    /// energy to store.
    fn run_at_once(&self, correct: impl Fn(usize, Energy, Energy) -> Energy) -> Schedule {
        let charger_target = self.slices.split_last().and_then(|(last, earlier)| {
            let only_at_the_end = earlier.iter().all(|slice| slice.total.lower == Bounds::FREE.lower);
            (last.total.lower.0 > 0.0 && only_at_the_end).then_some(last.total.lower)
        });
        let mut total = Energy(0.0);
        let energy = self.slices.iter().enumerate().map(|(k, slice)| {
            let missing = charger_target.unwrap_or(slice.total.lower) - total;
            let drawn = slice.energy.clamp(self.efficiency.drawn(correct(k, total, Energy(missing.0.max(0.0)))));
            total += self.efficiency.stored(drawn);
            drawn
        });
        Schedule { start: self.first_start(), energy: energy.collect() }
    }
}
