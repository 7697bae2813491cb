//! What an offer sees of the rest of the world: prices, and how close the places above it are to their limits.

use crate::network::{Room, dot};

#[derive(Default)]
pub(crate) struct View {
    /// Per kWh, for each slot.
    pub prices: Vec<f64>,
    /// The offer's place and those above it, with a cell for each slot.
    pub levels: Vec<Vec<Cell>>,
    /// The fine for each kWh outside a cell's room, on top of what its stiffness costs.
    pub fine: f64,
}

/// One place in one slot. Load outside the room costs `fine · excess + stiffness · excess² / 2`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cell {
    pub load: f64,
    pub room: Room,
    pub stiffness: f64,
}

impl View {
    /// Adds a profile that starts in slot `first` to the load, `times` times.
    pub fn add(&mut self, first: usize, profile: &[f64], times: f64) {
        for level in &mut self.levels {
            level[first..].iter_mut().zip(profile).for_each(|(cell, energy)| cell.load += times * energy);
        }
    }

    /// What it would cost to add a profile to the load.
    pub fn cost(&self, first: usize, profile: &[f64]) -> f64 {
        let mut cost = dot(&self.prices[first..], profile);
        for level in &self.levels {
            for (cell, energy) in level[first..].iter().zip(profile) {
                let (before, after) = (cell.room.excess(cell.load).abs(), cell.room.excess(cell.load + energy).abs());
                cost += (after - before) * (self.fine + cell.stiffness * (after + before) / 2.0);
            }
        }
        cost
    }

    /// Fills `prices` with the price of one more kWh in `count` slots. No profile costs less than at these prices.
    pub fn marginal_prices(&self, first: usize, count: usize, prices: &mut Vec<f64>) {
        prices.clear();
        prices.extend_from_slice(&self.prices[first..first + count]);
        for level in &self.levels {
            for (price, cell) in prices.iter_mut().zip(&level[first..]) {
                let excess = cell.room.excess(cell.load);
                let side = f64::from(i8::from(excess > 0.0) - i8::from(excess < 0.0));
                *price += cell.stiffness * excess + self.fine * side;
            }
        }
    }
}
