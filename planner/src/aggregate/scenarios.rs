//! Made-up prices on which to measure how much freedom an offer or a macro offer has.

use std::f64::consts::TAU;

use rayon::prelude::*;

use crate::{
    book::Book,
    fleet::{Fleet, scramble},
    network::{Room, Table, dot},
    response::{Responder, View},
    task::{Choice, Task},
    tolls::Tolls,
};

const NEARBY: usize = 2;
const OTHER_DAYS: usize = 6;
/// A sample of at most this many offers finds each scenario's tolls, in this many sweeps.
const SAMPLE: usize = 200;
const SWEEPS: usize = 8;

pub(super) struct Scenarios(Vec<View<'static>>);

/// What re-planning gains over the base schedule in each scenario.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Gains([f64; NEARBY + OTHER_DAYS]);

impl Gains {
    /// The mean at prices that are near the day's own.
    pub fn nearby(&self) -> f64 {
        self.0[..NEARBY].iter().sum::<f64>() / NEARBY as f64
    }

    /// The mean at prices of other shapes.
    pub fn other_days(&self) -> f64 {
        self.0[NEARBY..].iter().sum::<f64>() / OTHER_DAYS as f64
    }

    pub fn each(&self) -> &[f64] {
        &self.0
    }
}

impl Scenarios {
    /// Each scenario includes its tolls, because freedom to crowd into one slot is worth nothing under a limit.
    pub fn new(fleet: &Fleet, tolls: &Table) -> Self {
        // Under a shape, the day's prices are those that keep the load near it.
        let network = &fleet.network;
        let own = if network.weight().is_some() { &tolls[1] } else { &network.prices };
        let step = fleet.tasks.len().div_ceil(SAMPLE).max(10);
        let sample: Vec<_> = fleet.tasks.iter().step_by(step).map(|task| Task { place: 0, ..task.clone() }).collect();
        let sampled: f64 = sample.iter().map(|task| task.reach).sum();
        let share = sampled.max(1e-9) / fleet.tasks.iter().map(|task| task.reach).sum::<f64>().max(1e-9);
        let room =
            overall_room(fleet).into_iter().map(|room| Room { least: room.least * share, most: room.most * share });
        let room: Vec<_> = room.collect();
        let scenario = |index: usize| {
            let fleet = Fleet::of(
                sample.clone(),
                Book::default(),
                fleet.network.single_place(prices(index, own, network.price_scale), room.clone()),
            );
            let mut tolls = Tolls::new(&fleet, &fleet.network.rooms);
            let mut draft = fleet.draft(vec![Choice::default(); sample.len()]);
            (0..SWEEPS).for_each(|_| _ = tolls.step(&mut draft, &[]));
            View { prices: fleet.network.prices_at(0, &tolls.tolls), ..View::default() }
        };
        Self((0..NEARBY + OTHER_DAYS).into_par_iter().map(scenario).collect())
    }

    pub fn gains(&self, task: &Task, base: &Choice, responder: &mut Responder) -> Gains {
        let mut buffer = Vec::new();
        let profile = task.per_slot(&base.energy, &mut buffer);
        let deviation = task.deviation_cost(base.energy.iter().copied());
        Gains(std::array::from_fn(|scenario| {
            let view = &self.0[scenario];
            dot(&view.prices[task.first + base.delay..], profile) + deviation - responder.least_cost(task, view)
        }))
    }

    /// What the second load gains over the first.
    pub fn compare(&self, from: &[f64], to: &[f64]) -> Gains {
        Gains(std::array::from_fn(|at| dot(&self.0[at].prices, from) - dot(&self.0[at].prices, to)))
    }
}

/// The day's prices plus waves of a day and of parts of it. Every other scenario is the mirror image of the one before.
fn prices(scenario: usize, own: &[f64], price_scale: f64) -> Vec<f64> {
    /// How many there are in a day, and their height.
    const WAVES: [(f64, f64); 5] = [(0.4, 0.7), (1.0, 1.0), (2.0, 1.0), (3.0, 0.5), (5.0, 0.3)];
    let (kept, height) = if scenario < NEARBY { (1.0, 0.3) } else { (0.5, 1.2) };
    let height = height * price_scale * if scenario.is_multiple_of(2) { 1.0 } else { -1.0 };
    let random = |draw: usize| scramble((scenario / 2 + 64 * draw) as u64) as f64 / u64::MAX as f64;
    let price = |(slot, price): (usize, &f64)| {
        let turns = |wave: usize| slot as f64 / 96.0 * WAVES[wave].0 + random(wave);
        let swing: f64 = (0..WAVES.len()).map(|wave| WAVES[wave].1 * (TAU * turns(wave)).sin()).sum();
        kept * price + height * (swing + 0.4 * (random(WAVES.len() + slot) - 0.5))
    };
    let mut prices: Vec<_> = own.iter().enumerate().map(price).collect();
    if scenario >= NEARBY {
        // Most days have no price below zero.
        let lowest = prices.iter().copied().fold(f64::MAX, f64::min);
        prices.iter_mut().for_each(|price| *price -= lowest);
    }
    prices
}

/// The room for the whole fleet: no more than that of the whole grid, nor than that of all the places below together.
fn overall_room(fleet: &Fleet) -> Vec<Room> {
    let network = &fleet.network;
    let mut below = vec![vec![Room { least: 0.0, most: 0.0 }; network.prices.len()]; network.places.len()];
    for neighbours in fleet.tasks.chunk_by(|a, b| a.place == b.place) {
        below[neighbours[0].place].fill(Room::ANY);
    }
    while let Some(mut rooms) = below.pop() {
        for (room, own) in rooms.iter_mut().zip(&network.rooms[below.len()]) {
            *room = Room { least: room.least.max(own.least).min(0.0), most: room.most.min(own.most).max(0.0) };
        }
        let Some(parent) = network.places[below.len()].parent else { return rooms };
        for (sum, room) in below[parent].iter_mut().zip(rooms) {
            *sum = Room { least: sum.least + room.least, most: sum.most + room.most };
        }
    }
    Vec::new()
}
