//! What an offer sees of the rest of the world: prices, and how they rise with the load at the places above it.

use crate::{
    charge::Fee,
    network::{Room, dot},
};

#[derive(Default)]
pub(crate) struct View<'a> {
    /// Per kWh, for each slot.
    pub prices: Vec<f64>,
    /// The offer's place and those above it.
    pub levels: Vec<Level<'a>>,
}

pub(crate) struct Level<'a> {
    /// One for each slot.
    pub cells: Vec<Cell>,
    pub terms: Terms<'a>,
}

/// One place in one slot.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cell {
    pub load: f64,
    pub room: Room,
    pub stiffness: f64,
}

/// What a level adds to the price in each slot.
pub(crate) enum Terms<'a> {
    /// Load outside a cell's room costs `fine · excess + stiffness · excess² / 2`.
    Limit { fine: f64 },
    /// Below a cell's room, more load saves the export fee. Across it, the price rises by the stiffness.
    Ramp(&'a [Fee]),
    /// Prices that rise in steps. The last step has no end.
    Stairs(Vec<Vec<Stair>>),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Stair {
    pub until: f64,
    pub price: f64,
}

/// The stairs from the one that a little more than this load stands on.
pub(super) fn stairs_from(stairs: &[Stair], load: f64) -> &[Stair] {
    &stairs[stairs.partition_point(|stair| stair.until <= load)..]
}

impl Cell {
    /// How far along a ramp this load is.
    fn climbed(&self, load: f64) -> f64 {
        load.min(self.room.most).max(self.room.least) - self.room.least
    }
}

impl View<'_> {
    /// Adds a profile that starts in slot `first` to the load, `times` times.
    pub fn add(&mut self, first: usize, profile: &[f64], times: f64) {
        for level in &mut self.levels {
            level.cells[first..].iter_mut().zip(profile).for_each(|(cell, energy)| cell.load += times * energy);
        }
    }

    /// What it would cost to add a profile to the load.
    pub fn cost(&self, first: usize, profile: &[f64]) -> f64 {
        let mut cost = dot(&self.prices[first..], profile);
        for level in &self.levels {
            let added = level.cells[first..].iter().zip(profile);
            match &level.terms {
                Terms::Limit { fine } => added.for_each(|(cell, energy)| {
                    let [before, after] = [cell.load, cell.load + energy].map(|load| cell.room.excess(load).abs());
                    cost += (after - before) * (fine + cell.stiffness * (after + before) / 2.0);
                }),
                Terms::Ramp(fees) => added.zip(&fees[first..]).for_each(|((cell, energy), fee)| {
                    let [before, after] = [cell.load, cell.load + energy]
                        .map(|load| cell.climbed(load) * (cell.climbed(load) / 2.0 + (load - cell.room.most).max(0.0)));
                    cost += cell.stiffness * (after - before) - fee.export * energy;
                }),
                Terms::Stairs(stairs) => added.zip(&stairs[first..]).for_each(|((cell, energy), stairs)| {
                    let (mut at, end) = (cell.load + energy.min(0.0), cell.load + energy.max(0.0));
                    for stair in stairs_from(stairs, at) {
                        cost += stair.price * (stair.until.min(end) - at).copysign(*energy);
                        at = stair.until;
                        if at >= end {
                            break;
                        }
                    }
                }),
            }
        }
        cost
    }

    /// Fills `prices` with the price of one more kWh in `count` slots. No profile costs less than at these prices.
    pub fn marginal_prices(&self, first: usize, count: usize, prices: &mut Vec<f64>) {
        prices.clear();
        prices.extend_from_slice(&self.prices[first..first + count]);
        for level in &self.levels {
            let cells = prices.iter_mut().zip(&level.cells[first..]);
            match &level.terms {
                Terms::Limit { fine } => cells.for_each(|(price, cell)| {
                    let excess = cell.room.excess(cell.load);
                    let side = f64::from(i8::from(excess > 0.0) - i8::from(excess < 0.0));
                    *price += cell.stiffness * excess + fine * side;
                }),
                Terms::Ramp(fees) => cells.zip(&fees[first..]).for_each(|((price, cell), fee)| {
                    *price += cell.stiffness * cell.climbed(cell.load) - fee.export;
                }),
                Terms::Stairs(stairs) => cells.zip(&stairs[first..]).for_each(|((price, cell), stairs)| {
                    *price += stairs_from(stairs, cell.load)[0].price;
                }),
            }
        }
    }
}
