//! Prices for the limits, found by the method of multipliers (an augmented Lagrangian).
//!
//! At each place and slot an offer pays a toll, which rises with the load by a stiffness. After a sweep, the toll that
//! the last offer saw becomes the new toll. When the tolls stop moving, the limits are kept and the plan is the best.

use crate::{
    fleet::{Draft, Fleet, Sweep, Turn},
    network::{Room, Rooms, Table, cells, dot},
};

/// By how many price scales a toll first rises when the load passes the limit by the place's whole size.
const FIRST_STIFFNESS: f64 = 1.6;
/// The growth of the stiffness where a sweep has hardly reduced the overload.
const STIFFENING: f64 = 1.15;

pub(crate) struct Tolls<'a> {
    fleet: &'a Fleet<'a>,
    rooms: &'a Rooms,
    /// Per kWh: positive at an import limit, negative at an export limit.
    pub tolls: Table,
    stiffness: Table,
    /// The overload after the last sweep.
    excess: Table,
    /// The sum of the tolls after each of so many sweeps.
    history: (Table, usize),
}

impl<'a> Tolls<'a> {
    pub fn new(fleet: &'a Fleet<'a>, rooms: &'a Rooms) -> Self {
        Self::starting_at(fleet, rooms, fleet.network.zeros())
    }

    pub fn starting_at(fleet: &'a Fleet<'a>, rooms: &'a Rooms, tolls: Table) -> Self {
        let zeros = || fleet.network.zeros();
        let mut tolls = Self { fleet, rooms, tolls, stiffness: zeros(), excess: zeros(), history: (zeros(), 0) };
        tolls.restiffen(1.0);
        tolls
    }

    /// Sets the stiffness to `times` the first one, everywhere.
    pub fn restiffen(&mut self, times: f64) {
        for (stiffness, size) in self.stiffness.iter_mut().zip(&self.fleet.sizes) {
            stiffness.fill(times * FIRST_STIFFNESS * self.fleet.network.price_scale / size);
        }
    }

    /// Sweeps once and moves the tolls. Gives the unrest: the tolls on all energy by which the load misses its limit,
    /// on either side. That is about what making the draft keep the limits would waste.
    pub fn step(&mut self, draft: &mut Draft, smoothing: &[f64]) -> f64 {
        self.advance(draft, smoothing, Turn::All)
    }

    /// As [`step`](Self::step), but moves the tolls after each half of the offers. While the tolls are far off, that
    /// needs a third fewer sweeps. Later it only adds noise.
    pub fn stride(&mut self, draft: &mut Draft, smoothing: &[f64]) -> f64 {
        self.advance(draft, smoothing, Turn::Half(0));
        self.advance(draft, smoothing, Turn::Half(1))
    }

    fn advance(&mut self, draft: &mut Draft, smoothing: &[f64], turn: Turn) -> f64 {
        let cell = |place: usize, slot: usize| {
            let (room, stiffness) = (self.rooms[place][slot], self.stiffness[place][slot]);
            let shift = self.tolls[place][slot] / stiffness;
            (Room { least: room.least - shift, most: room.most - shift }, stiffness)
        };
        self.fleet.sweep(draft, &Sweep { cell: &cell, fine: 0.0, smoothing, turn });
        let mut unrest = 0.0;
        let fine = self.fleet.fine;
        for (place, slot, room) in cells(self.rooms) {
            let (toll, stiffness) = (&mut self.tolls[place][slot], &mut self.stiffness[place][slot]);
            let (load, old) = (draft.load[place][slot], *toll);
            let seen = *stiffness * room.excess(load + old / *stiffness);
            unrest += (seen - old).abs() / *stiffness * seen.abs().max(old.abs());
            *toll = seen.clamp(-fine, fine);
            self.history.0[place][slot] += *toll;
            let excess = room.overload(load);
            let before = std::mem::replace(&mut self.excess[place][slot], excess);
            if before > 0.0 && excess > 0.7 * before && toll.abs() < fine {
                *stiffness = (*stiffness * STIFFENING).min(100.0 * fine / self.fleet.sizes[place]);
            }
        }
        self.history.1 += 1;
        unrest
    }

    /// The mean tolls since the last call, unless that was only a sweep or two ago.
    pub fn take_mean(&mut self) -> Option<Table> {
        let (mut sums, sweeps) = std::mem::replace(&mut self.history, (self.fleet.network.zeros(), 0));
        sums.iter_mut().flatten().for_each(|sum| *sum /= sweeps as f64);
        (sweeps > 2).then_some(sums)
    }

    /// The tolls on a draft's load beyond the limits, less those on the room that it leaves unused.
    pub fn owed(&self, draft: &Draft) -> f64 {
        let paid: f64 = self.tolls.iter().zip(&draft.load).map(|(tolls, load)| dot(tolls, load)).sum();
        paid - rent(self.rooms, &self.tolls)
    }
}

/// No plan within the rooms costs less. That holds for any tolls: such a plan pays at most the rent in tolls, and no
/// offer can do better than its cheapest schedule.
pub(crate) fn lower_bound(fleet: &Fleet, rooms: &Rooms, tolls: &Table) -> f64 {
    fleet.least_cost(tolls) - rent(rooms, tolls)
}

/// The tolls on a load that just reaches the limits.
fn rent(rooms: &Rooms, tolls: &Table) -> f64 {
    let rents = cells(rooms).map(|(place, slot, room)| match tolls[place][slot] {
        0.0 => 0.0,
        toll => toll * if toll > 0.0 { room.most } else { room.least },
    });
    rents.sum()
}
