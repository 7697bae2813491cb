//! Prices for the limits, found by the method of multipliers (an augmented Lagrangian).
//!
//! At each place and slot an offer pays a toll, which rises with the load by a stiffness. After a sweep, the toll that
//! the last offer saw becomes the new toll. When the tolls stop moving, the limits are kept and the plan is the best.

use crate::{
    charge::Charge,
    fleet::{Draft, Fleet, Sweep, Turn},
    network::{Network, Room, Rooms, Table, cells, dot},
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
        let (network, rooms) = (&self.fleet.network, self.rooms);
        let toll_at =
            |place: usize, slot: usize, load: f64, old: f64, stiffness: f64| match &network.places[place].charge {
                Some(charge) => charge.toll(slot, load, old, stiffness),
                None => stiffness * rooms[place][slot].excess(load + old / stiffness),
            };
        let cell = |place: usize, slot: usize| {
            let (room, stiffness) = (self.rooms[place][slot], self.stiffness[place][slot]);
            if let Some(charge) = &network.places[place].charge {
                return charge.cell(slot, self.tolls[place][slot], stiffness);
            }
            let shift = self.tolls[place][slot] / stiffness;
            (Room { least: room.least - shift, most: room.most - shift }, stiffness)
        };
        self.fleet.sweep(draft, &Sweep { cell: &cell, fine: 0.0, smoothing, turn });
        let toll = |place: usize, slot: usize, load| {
            toll_at(place, slot, load, self.tolls[place][slot], self.stiffness[place][slot])
        };
        self.fleet.book.respond(network, draft, &toll, &cell);
        let mut unrest = 0.0;
        let fine = self.fleet.fine;
        for (place, slot, room) in cells(self.rooms) {
            let (toll, stiffness) = (&mut self.tolls[place][slot], &mut self.stiffness[place][slot]);
            let (load, old) = (draft.load[place][slot], *toll);
            let seen = toll_at(place, slot, load, old, *stiffness);
            let at_stake;
            (*toll, at_stake) = match &network.places[place].charge {
                None => (seen.clamp(-fine, fine), seen.abs().max(old.abs())),
                Some(Charge::Fees(fees)) => (seen, (fees[slot].import + fees[slot].export) / 2.0),
                Some(Charge::Distance { .. }) => (seen, (seen - old).abs()),
            };
            unrest += (seen - old).abs() / *stiffness * at_stake;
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
        let network = &self.fleet.network;
        let limits = (0..network.places.len()).filter(|&place| network.places[place].charge.is_none());
        let paid: f64 = limits.map(|place| dot(&self.tolls[place], &draft.load[place])).sum();
        paid - rent(network, self.rooms, &self.tolls)
    }
}

/// No plan within the rooms costs less. That holds for any tolls: such a plan pays at most the rent in tolls, and no
/// offer can do better than its cheapest schedule.
pub(crate) fn lower_bound(fleet: &Fleet, rooms: &Rooms, tolls: &Table) -> f64 {
    fleet.least_cost(tolls) - rent(&fleet.network, rooms, tolls) - fleet.network.sum_charges(tolls, Charge::rent)
}

/// The tolls on a load that just reaches the limits.
fn rent(network: &Network, rooms: &Rooms, tolls: &Table) -> f64 {
    let limits = cells(rooms).filter(|&(place, ..)| network.places[place].charge.is_none());
    let rents = limits.map(|(place, slot, room)| match tolls[place][slot] {
        0.0 => 0.0,
        toll => toll * if toll > 0.0 { room.most } else { room.least },
    });
    rents.sum()
}
