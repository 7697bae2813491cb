//! Prices for the limits, found by the method of multipliers (an augmented Lagrangian).
//!
//! At each place and slot an offer pays a toll, which rises with the load by a stiffness. After a sweep, the toll that
//! the last offer saw becomes the new toll. When the tolls stop moving, the limits are kept and the plan is the best.

use rayon::prelude::*;

use crate::{
    charge::Charge,
    fleet::{Draft, Fleet, Sweep, Turn},
    network::{Network, Room, Rooms, Table, cells, dot},
};

/// By how many price scales a toll first rises when the load passes the limit by the place's whole size.
const FIRST_STIFFNESS: f64 = 1.6;
/// The growth of the stiffness where a sweep has hardly reduced the overload.
const STIFFENING: f64 = 1.15;

/// A fee's toll starts this many times stiffer. While it keeps moving one way, that grows, up to so many price scales.
const FEE_STIFFNESS: f64 = 3.0;
const FEE_STIFFENING: f64 = 1.5;
const MOST_FEE_STIFFNESS: f64 = 30.0;
const PLACES_PER_THREAD: usize = 256;

pub(crate) struct Tolls<'a> {
    fleet: &'a Fleet<'a>,
    rooms: &'a Rooms,
    /// Per kWh: positive at an import limit, negative at an export limit.
    pub tolls: Table,
    stiffness: Table,
    /// After the last sweep: the overload at a limit, or the flow that moved the toll of a fee.
    excess: Table,
    /// The sum of the tolls after each of so many sweeps.
    history: (Table, usize),
}

impl<'a> Tolls<'a> {
    pub fn new(fleet: &'a Fleet<'a>, rooms: &'a Rooms) -> Self {
        let mut tolls = fleet.network.zeros();
        for (place, tolls) in fleet.network.places.iter().zip(&mut tolls) {
            if let Some(Charge::Fees(fees)) = &place.charge {
                *tolls = fees.iter().map(|fee| if fee.balance > 0.0 { -fee.export } else { fee.import }).collect();
            }
        }
        Self::starting_at(fleet, rooms, tolls)
    }

    pub fn starting_at(fleet: &'a Fleet<'a>, rooms: &'a Rooms, tolls: Table) -> Self {
        let zeros = || fleet.network.zeros();
        let mut tolls = Self { fleet, rooms, tolls, stiffness: zeros(), excess: zeros(), history: (zeros(), 0) };
        tolls.restiffen(1.0);
        tolls
    }

    /// Sets the stiffness to `times` the first one, everywhere.
    pub fn restiffen(&mut self, times: f64) {
        for ((stiffness, size), place) in
            self.stiffness.iter_mut().zip(&self.fleet.sizes).zip(&self.fleet.network.places)
        {
            let times = times * if matches!(place.charge, Some(Charge::Fees(_))) { FEE_STIFFNESS } else { 1.0 };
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
        let Self { fleet, rooms, tolls, stiffness, excess, history } = self;
        let places = &fleet.network.places;
        let cell = |place: usize, slot: usize| {
            let (room, toll, stiffness) = (rooms[place][slot], tolls[place][slot], stiffness[place][slot]);
            match &places[place].charge {
                Some(charge) => charge.cell(slot, toll, stiffness),
                None => (Room { least: room.least - toll / stiffness, most: room.most - toll / stiffness }, stiffness),
            }
        };
        let toll_at = |place: usize, slot: usize, load: f64, old: f64, stiffness: f64| match &places[place].charge {
            Some(charge) => charge.toll(slot, load, old, stiffness),
            None => stiffness * rooms[place][slot].excess(load + old / stiffness),
        };
        fleet.sweep(draft, &Sweep { cell: &cell, fine: 0.0, smoothing, turn });
        let toll = |place, slot, load| toll_at(place, slot, load, tolls[place][slot], stiffness[place][slot]);
        fleet.book.respond(&fleet.network, draft, &toll, &cell);

        history.1 += 1;
        let rows = (tolls, stiffness, excess, &mut history.0).into_par_iter().with_min_len(PLACES_PER_THREAD);
        let unrest = rows.enumerate().map(|(place, (tolls, stiffness, excess, sums))| {
            let (fine, size, mut unrest) = (fleet.fine, fleet.sizes[place], 0.0);
            for (slot, (toll, stiffness)) in tolls.iter_mut().zip(stiffness).enumerate() {
                let (load, old, before) = (draft.load[place][slot], *toll, excess[slot]);
                let seen = toll_at(place, slot, load, old, *stiffness);
                let missed_by = (seen - old) / *stiffness;
                match &places[place].charge {
                    None => {
                        unrest += missed_by.abs() * seen.abs().max(old.abs());
                        (*toll, excess[slot]) = (seen.clamp(-fine, fine), rooms[place][slot].overload(load));
                        if before > 0.0 && excess[slot] > 0.7 * before && toll.abs() < fine {
                            *stiffness = (*stiffness * STIFFENING).min(100.0 * fine / size);
                        }
                    }
                    Some(Charge::Fees(fees)) => {
                        unrest += missed_by.abs() * (fees[slot].import + fees[slot].export) / 2.0;
                        (*toll, excess[slot]) = (seen, missed_by);
                        // A home's flow is often small but steady, and its toll would creep towards the fee.
                        if before != 0.0 && missed_by / before > 0.7 {
                            *stiffness = (*stiffness * FEE_STIFFENING)
                                .min(MOST_FEE_STIFFNESS * fleet.network.price_scale / size);
                        }
                    }
                    Some(Charge::Distance { .. }) => {
                        unrest += missed_by * (seen - old);
                        *toll = seen;
                    }
                }
                sums[slot] += *toll;
            }
            unrest
        });
        unrest.collect::<Vec<_>>().iter().sum()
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
