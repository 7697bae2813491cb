//! All offers, and passes over them on every core.
//!
//! The offers are dealt into lanes, whose number depends on the fleet alone, so the result is the same on any number
//! of threads. Lanes do not see each other during a sweep. Where several meet at a place, each gets an equal share of
//! the room that is left there, so that together they cannot overshoot.

use std::ops::Range;

use flexoffer::{Offer, Schedule};
use rayon::prelude::*;

use crate::{
    book::{Book, Trades, median, settle},
    charge::Charge,
    network::{Network, Room, Table, add, dot},
    response::{Cell, Level, Responder, Settings, Terms, View},
    task::{Choice, Task},
};

const OFFERS_PER_LANE: usize = 400;
const MAX_LANES: usize = 8;

pub(crate) struct Fleet<'a> {
    pub network: Network<'a>,
    /// In the order of their places.
    pub tasks: Vec<Task<'a>>,
    pub book: Book,
    /// For each place, the kWh that the offers and bids at and below it can draw in a typical slot.
    pub sizes: Vec<f64>,
    /// The most that a kWh can cost or earn: in prices, price terms, bids and fees.
    pub dearest: f64,
    /// The price per kWh of overload. It outweighs any gain from prices.
    pub fine: f64,
    /// The work of one sweep, in slices visited.
    pub effort: usize,
    lane_length: usize,
    /// For each place, how many lanes have offers at or below it.
    lanes_at: Vec<f64>,
}

/// A choice for each task, what the bids trade, and the load that they make.
#[derive(Clone)]
pub(crate) struct Draft {
    pub choices: Vec<Choice>,
    pub trades: Trades,
    pub load: Table,
}

impl Draft {
    /// Whether every offer has been planned.
    pub fn is_complete(&self) -> bool {
        self.choices.iter().all(|choice| !choice.energy.is_empty())
    }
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
    pub fn new(offers: &'a [Offer], book: Book, mut network: Network<'a>) -> Self {
        // On an island, the bids are all that there is to go by.
        let distances = book.prices().map(|(slot, price)| (price - network.prices[slot]).abs());
        network.price_scale = network.price_scale.max(median(distances));
        let task = |(index, offer)| Task::new(index, offer, network.place_at(&offer.location), &network);
        let mut tasks: Vec<_> = offers.par_iter().enumerate().map(task).collect();
        // Mixed within each place, so that a lane is a fair sample however the input was sorted.
        tasks.par_sort_unstable_by_key(|task| (task.place, scramble(task.index as u64)));
        Self::of(tasks, book, network)
    }

    /// The tasks must be in the order of their places.
    pub fn of(tasks: Vec<Task<'a>>, book: Book, network: Network<'a>) -> Self {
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
        let effort = tasks.iter().map(Task::effort).sum::<usize>()
            + network.places.len() * network.prices.len() / 4
            + book.prices().count();
        let (sizes, dearest) = (sizes(&tasks, &book, &network), dearest(&tasks, &book, &network));
        let fine = 1000.0 * network.price_scale + 10.0 * dearest;
        Self { network, tasks, book, sizes, dearest, fine, effort, lane_length, lanes_at }
    }

    /// The positions of the tasks at these places.
    pub fn tasks_at(&self, places: Range<usize>) -> Range<usize> {
        let first_task = |place| self.tasks.partition_point(|task| task.place < place);
        first_task(places.start)..first_task(places.end)
    }

    /// For each place and slot, how many offers at and below it have a choice there.
    pub fn choices(&self) -> Table {
        let mut counts = self.network.zeros();
        for task in self.tasks.iter().filter(|task| !task.rigid || task.starts > 1) {
            counts[task.place][task.slots()].iter_mut().for_each(|count| *count += 1.0);
        }
        self.network.sum_upwards(&mut counts);
        counts
    }

    /// A schedule for each offer, in the order of the input, with the bids cleared around them.
    pub fn draft_of(&self, schedules: &[Schedule]) -> Draft {
        let mut draft = self.draft(self.tasks.iter().map(|task| task.choice(schedules[task.index].clone())).collect());
        settle(self, &self.network.rooms, &mut draft);
        draft
    }

    /// No bid is accepted yet.
    pub fn draft(&self, choices: Vec<Choice>) -> Draft {
        let (mut load, mut buffer) = (self.network.zeros(), Vec::new());
        for (task, choice) in self.tasks.iter().zip(&choices) {
            add(&mut load[task.place][task.first + choice.delay..], task.per_slot(&choice.energy, &mut buffer));
        }
        self.network.sum_upwards(&mut load);
        Draft { choices, trades: self.book.no_trades(), load }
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
            let view = View { prices: self.network.prices.clone(), levels: Vec::new() };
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
    fn share(&self, place: usize, load: &[f64], sweep: &Sweep) -> Level<'_> {
        let lanes = if sweep.turn == Turn::AllInOneLane { 1.0 } else { self.lanes_at[place] };
        let cell = |(slot, load): (usize, &f64)| {
            let (room, stiffness) = (sweep.cell)(place, slot);
            let room = Room { least: (room.least - load) / lanes, most: (room.most - load) / lanes };
            Cell { load: 0.0, room, stiffness: stiffness * lanes }
        };
        let terms = match &self.network.places[place].charge {
            None => Terms::Limit { fine: sweep.fine },
            Some(Charge::Distance { .. }) => Terms::Limit { fine: 0.0 },
            Some(Charge::Fees(fees)) => Terms::Ramp(fees),
        };
        Level { cells: load.iter().enumerate().map(cell).collect(), terms }
    }

    /// What all offers and bids would cost if each did what is best for it at the market price plus the tolls above it.
    pub fn least_cost(&self, tolls: &Table) -> f64 {
        let lane = |tasks: &[Task]| {
            let (mut responder, mut sum) = (Responder::default(), 0.0);
            for neighbours in tasks.chunk_by(|a, b| a.place == b.place) {
                let view = View { prices: self.network.prices_at(neighbours[0].place, tolls), ..View::default() };
                sum += neighbours.iter().map(|task| responder.least_cost(task, &view)).sum::<f64>();
            }
            sum
        };
        self.each_lane(lane).iter().sum::<f64>() - self.book.surplus(&self.network, tolls)
    }

    pub fn cost(&self, draft: &Draft) -> f64 {
        self.load_cost(draft) + self.deviation_cost(draft)
    }

    /// All of the cost but price terms.
    pub fn load_cost(&self, draft: &Draft) -> f64 {
        let charges = self.network.sum_charges(&draft.load, Charge::cost);
        dot(&self.network.prices, &draft.load[0]) + charges + self.book.cost(&draft.trades)
    }

    /// No schedules cost more than this in prices, fees and price terms.
    pub fn most_money(&self) -> f64 {
        let most = |task: &Task| {
            let if_idle = task.deviation_cost(task.offer.slices.iter().map(|_| 0.0));
            if_idle + 2.0 * self.dearest * task.reach
        };
        self.tasks.iter().map(most).sum()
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

fn sizes(tasks: &[Task], book: &Book, network: &Network) -> Vec<f64> {
    let mut per_slot = network.zeros();
    for task in tasks {
        let mean = task.reach / task.slots().len() as f64;
        per_slot[task.place][task.slots()].iter_mut().for_each(|size| *size += mean);
    }
    book.add_sizes(&mut per_slot);
    network.sum_upwards(&mut per_slot);
    let typical =
        |sizes: &Vec<f64>| sizes.iter().sum::<f64>() / sizes.iter().filter(|&&size| size > 0.0).count() as f64;
    per_slot.iter().map(|sizes| typical(sizes).max(1e-6)).collect()
}

fn dearest(tasks: &[Task], book: &Book, network: &Network) -> f64 {
    let priced = tasks.iter().filter(|task| task.has_price_terms);
    let terms = priced.flat_map(|task| &task.offer.price_terms).flat_map(|term| [term.lower, term.upper]);
    let prices = terms.map(|price| price.per_kwh()).chain(network.prices.iter().copied());
    let mut fees: Vec<f64> = Vec::new();
    for place in &network.places {
        let own = (0..network.prices.len()).filter_map(|slot| place.fee(slot)).flat_map(|fee| [fee.import, fee.export]);
        fees.push(place.parent.map_or(0.0, |parent| fees[parent]) + largest(own));
    }
    largest(prices.chain(book.prices().map(|(_, price)| price))) + largest(fees.into_iter())
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).fold(0.0, f64::max)
}

/// A walk through the tree of places.
struct Lane<'a> {
    view: View<'a>,
    /// The places of the view's levels, from the whole grid down.
    path: Vec<usize>,
    /// How the load changed at the places that the walk has left.
    changes: Vec<(usize, Vec<f64>)>,
}

impl<'a> Lane<'a> {
    fn move_to(&mut self, place: usize, network: &Network, level: impl Fn(usize) -> Level<'a>) {
        if self.path.last() == Some(&place) {
            return;
        }
        let mut target: Vec<_> = network.path(place).collect();
        target.reverse();
        let common = self.path.iter().zip(&target).take_while(|(here, there)| here == there).count();
        self.climb_to(common);
        self.view.levels.extend(target[common..].iter().map(|&place| level(place)));
        self.path = target;
    }

    fn climb_to(&mut self, depth: usize) {
        let left = self.path.drain(depth..).zip(self.view.levels.drain(depth..));
        self.changes.extend(left.map(|(place, level)| (place, level.cells.iter().map(|cell| cell.load).collect())));
    }
}

/// A fixed, well-mixed permutation of the integers (the output function of SplitMix64).
pub(crate) fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
