//! All offers, and passes over them on every core.
//!
//! The offers are dealt into lanes, whose number depends on the fleet alone, so the result is the same on any number
//! of threads. Lanes do not see each other during a sweep. Where several meet at a place, each gets an equal share of
//! the room that is left there, so that together they cannot overshoot.

use flexoffer::{Offer, Schedule};
use rayon::prelude::*;

use crate::{
    network::{Network, Room, Table, add, dot},
    response::{Cell, Responder, Settings, View},
    task::{Choice, Task},
};

const OFFERS_PER_LANE: usize = 400;
const MAX_LANES: usize = 8;

pub(crate) struct Fleet<'a> {
    pub network: Network<'a>,
    /// In the order of their places.
    pub tasks: Vec<Task<'a>>,
    /// For each place, the kWh that the offers at and below it can draw in a typical slot.
    pub sizes: Vec<f64>,
    /// The price per kWh of overload. It outweighs any gain from prices.
    pub fine: f64,
    /// The work of one sweep, in slices visited.
    pub effort: usize,
    lane_length: usize,
    /// For each place, how many lanes have offers at or below it.
    lanes_at: Vec<f64>,
}

/// A choice for each task, and the load that they make.
#[derive(Clone)]
pub(crate) struct Draft {
    pub choices: Vec<Choice>,
    pub load: Table,
}

/// The terms of one sweep.
pub(crate) struct Sweep<'a> {
    /// For a place and a slot: the room, and the stiffness outside it.
    pub cell: &'a (dyn Fn(usize, usize) -> (Room, f64) + Sync),
    pub fine: f64,
    /// One for each task, or none.
    pub smoothing: &'a [f64],
    pub turn: Turn,
}

/// Whose turn it is to answer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Turn {
    All,
    /// Every offer sees all of the room, at the price of using one core.
    AllInOneLane,
    /// Every other offer, from the first or the second on.
    Half(usize),
}

impl<'a> Fleet<'a> {
    pub fn new(offers: &'a [Offer], network: Network<'a>) -> Self {
        let task = |(index, offer)| Task::new(index, offer, network.place_of(offer), &network);
        let mut tasks: Vec<_> = offers.par_iter().enumerate().map(task).collect();
        // Mixed within each place, so that a lane is a fair sample however the input was sorted.
        tasks.par_sort_unstable_by_key(|task| (task.place, scramble(task.index as u64)));
        Self::of(tasks, network)
    }

    /// The tasks must be in the order of their places.
    pub fn of(tasks: Vec<Task<'a>>, network: Network<'a>) -> Self {
        let lanes = 1 << (tasks.len() / OFFERS_PER_LANE).clamp(1, MAX_LANES).ilog2();
        let lane_length = tasks.len().div_ceil(lanes).max(1);
        let (mut lanes_at, mut last_lane) = (vec![0.0; network.places.len()], vec![None; network.places.len()]);
        for (position, task) in tasks.iter().enumerate() {
            let lane = Some(position / lane_length);
            for place in network.path(task.place) {
                if std::mem::replace(&mut last_lane[place], lane) == lane {
                    break;
                }
                lanes_at[place] += 1.0;
            }
        }
        let effort = tasks.iter().map(Task::effort).sum::<usize>() + network.places.len() * network.prices.len() / 4;
        let (sizes, fine) = (sizes(&tasks, &network), fine(&tasks, &network));
        Self { network, tasks, sizes, fine, effort, lane_length, lanes_at }
    }

    pub fn draft(&self, choices: Vec<Choice>) -> Draft {
        let (mut load, mut buffer) = (self.network.zeros(), Vec::new());
        for (task, choice) in self.tasks.iter().zip(&choices) {
            add(&mut load[task.place][task.first + choice.delay..], task.per_slot(&choice.energy, &mut buffer));
        }
        self.network.sum_upwards(&mut load);
        Draft { choices, load }
    }

    /// The same energies at starts that are drawn by lot.
    pub fn shuffled(&self, mut choices: Vec<Choice>, seed: u64) -> Draft {
        for (task, choice) in self.tasks.iter().zip(&mut choices) {
            choice.delay = (scramble(scramble(seed) ^ task.index as u64) % task.starts as u64) as usize;
        }
        self.draft(choices)
    }

    /// In the order of the input.
    pub fn schedules(&self, choices: Vec<Choice>) -> Vec<Schedule> {
        let mut schedules = vec![Schedule { start: Default::default(), energy: Vec::new() }; self.tasks.len()];
        self.tasks.iter().zip(choices).for_each(|(task, choice)| schedules[task.index] = task.schedule(choice));
        schedules
    }

    /// Lets each offer in turn give its best answer to the load of the others.
    pub fn sweep(&self, draft: &mut Draft, sweep: &Sweep) {
        let length = if sweep.turn == Turn::AllInOneLane { self.tasks.len().max(1) } else { self.lane_length };
        let (skipped, step) = if let Turn::Half(first) = sweep.turn { (first, 2) } else { (0, 1) };
        let run_lane = |(index, (tasks, choices)): (usize, (&[Task], &mut [Choice]))| {
            let view = View { prices: self.network.prices.clone(), levels: Vec::new(), fine: sweep.fine };
            let mut lane = Lane { view, path: Vec::new(), changes: Vec::new() };
            let mut responder = Responder::default();
            for at in (skipped..tasks.len()).step_by(step) {
                lane.move_to(tasks[at].place, &self.network, |place| self.share(place, &draft.load[place], sweep));
                let smoothing = sweep.smoothing.get(index * length + at).copied().unwrap_or(0.0);
                let settings = Settings::new(self.network.price_scale, smoothing);
                responder.improve(&tasks[at], &mut choices[at], &mut lane.view, &settings);
            }
            lane.climb_to(0);
            lane.changes
        };
        let lanes = self.tasks.par_chunks(length).zip(draft.choices.par_chunks_mut(length));
        let changes: Vec<_> = lanes.enumerate().map(run_lane).collect();
        changes.into_iter().flatten().for_each(|(place, change)| add(&mut draft.load[place], &change));
    }

    /// A place as one lane sees it. The cells' load counts from what it was before the sweep.
    fn share(&self, place: usize, load: &[f64], sweep: &Sweep) -> Vec<Cell> {
        let lanes = if sweep.turn == Turn::AllInOneLane { 1.0 } else { self.lanes_at[place] };
        let cell = |(slot, load): (usize, &f64)| {
            let (room, stiffness) = (sweep.cell)(place, slot);
            let room = Room { least: (room.least - load) / lanes, most: (room.most - load) / lanes };
            Cell { load: 0.0, room, stiffness: stiffness * lanes }
        };
        load.iter().enumerate().map(cell).collect()
    }

    /// What all offers would pay if each took its cheapest schedule at the market price plus the tolls above it.
    pub fn least_cost(&self, tolls: &Table) -> f64 {
        let lane = |tasks: &[Task]| {
            let (mut responder, mut sum) = (Responder::default(), 0.0);
            for neighbours in tasks.chunk_by(|a, b| a.place == b.place) {
                let view = View { prices: self.network.prices_at(neighbours[0].place, tolls), ..View::default() };
                sum += neighbours.iter().map(|task| responder.least_cost(task, &view)).sum::<f64>();
            }
            sum
        };
        self.each_lane(lane).iter().sum()
    }

    pub fn cost(&self, draft: &Draft) -> f64 {
        dot(&self.network.prices, &draft.load[0]) + self.deviation_cost(draft)
    }

    /// What owners charge for leaving their default schedules.
    pub fn deviation_cost(&self, draft: &Draft) -> f64 {
        let priced = self.tasks.iter().zip(&draft.choices).filter(|(task, _)| task.has_price_terms);
        priced.fold(0.0, |sum, (task, choice)| sum + task.deviation_cost(choice.energy.iter().copied()))
    }

    /// The results are in a fixed order, whichever lane ends first, so that their sum is always the same.
    pub fn each_lane<T: Send>(&self, lane: impl Fn(&[Task]) -> T + Sync + Send) -> Vec<T> {
        self.tasks.par_chunks(self.lane_length).map(lane).collect()
    }
}

fn sizes(tasks: &[Task], network: &Network) -> Vec<f64> {
    let mut per_slot = network.zeros();
    for task in tasks {
        let mean = task.reach / task.slots().len() as f64;
        per_slot[task.place][task.slots()].iter_mut().for_each(|size| *size += mean);
    }
    network.sum_upwards(&mut per_slot);
    let typical =
        |sizes: &Vec<f64>| sizes.iter().sum::<f64>() / sizes.iter().filter(|&&size| size > 0.0).count() as f64;
    per_slot.iter().map(|sizes| typical(sizes).max(1e-6)).collect()
}

fn fine(tasks: &[Task], network: &Network) -> f64 {
    let priced = tasks.iter().filter(|task| task.has_price_terms);
    let terms = priced.flat_map(|task| &task.offer.price_terms).flat_map(|term| [term.lower, term.upper]);
    let prices = terms.map(|price| price.per_kwh()).chain(network.prices.iter().copied());
    1000.0 * network.price_scale + 10.0 * prices.map(f64::abs).fold(0.0, f64::max)
}

/// A walk through the tree of places.
struct Lane {
    view: View,
    /// The places of the view's levels, from the whole grid down.
    path: Vec<usize>,
    /// How the load changed at the places that the walk has left.
    changes: Vec<(usize, Vec<f64>)>,
}

impl Lane {
    fn move_to(&mut self, place: usize, network: &Network, cells: impl Fn(usize) -> Vec<Cell>) {
        if self.path.last() == Some(&place) {
            return;
        }
        let mut target: Vec<_> = network.path(place).collect();
        target.reverse();
        let common = self.path.iter().zip(&target).take_while(|(here, there)| here == there).count();
        self.climb_to(common);
        self.view.levels.extend(target[common..].iter().map(|&place| cells(place)));
        self.path = target;
    }

    fn climb_to(&mut self, depth: usize) {
        let left = self.path.drain(depth..).zip(self.view.levels.drain(depth..));
        self.changes.extend(left.map(|(place, cells)| (place, cells.iter().map(|cell| cell.load).collect())));
    }
}

/// A fixed, well-mixed permutation of the integers (the output function of SplitMix64).
pub(crate) fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
