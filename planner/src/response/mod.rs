//! One offer's best answer to prices and to the load of all the others.

mod chain;
mod curve;
mod polygon;
mod view;

use flexoffer::{Energy, Offer};

pub(crate) use self::view::{Cell, Level, Stair, Terms, View};
use self::{chain::Chain, curve::Curves, polygon::Polygon};
use crate::{
    fleet::scramble,
    network::dot,
    task::{Choice, Task},
};

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Settings {
    /// Whether a battery may charge and discharge at once, which makes a lower bound and not a schedule.
    relaxed: bool,
    /// A price per kWh drawn or given.
    wear: f64,
    /// A rise in price up to this much counts as none.
    flat: f64,
    /// How much a slice's price rises with each kWh that it draws, which spreads the energy over more slices.
    smoothing: f64,
}

impl Settings {
    pub fn new(price_scale: f64, smoothing: f64) -> Self {
        Self { relaxed: false, wear: 1e-9 * price_scale, flat: 1e-6 * price_scale, smoothing }
    }
}

/// Working memory, used again from offer to offer.
#[derive(Default)]
pub(crate) struct Responder {
    curves: Curves,
    chain: Chain,
    polygon: Polygon,
    /// The latest solution, per slice.
    answer: Vec<f64>,
    per_slot: Vec<f64>,
    prices: Vec<f64>,
    costs: Vec<f64>,
}

impl Responder {
    /// Replaces `choice`, which the view's load includes, by the cheapest one, and updates the load.
    pub fn improve(&mut self, task: &Task, choice: &mut Choice, view: &mut View, settings: &Settings) {
        if task.rigid {
            self.shift(task, choice, view);
        } else if task.starts == 1 {
            self.solve(task, task.first, &choice.energy, view, settings);
            self.add(task, choice, view, -1.0);
            choice.energy.clear();
            choice.energy.extend(drawn(task.offer, &self.answer));
            self.add(task, choice, view, 1.0);
        } else {
            self.shift_and_modulate(task, choice, view, settings);
        }
    }

    /// A lower bound on what the offer costs in a view with no limits. It is exact unless a battery would gain from
    /// charging and discharging at once.
    pub fn least_cost(&mut self, task: &Task, view: &View) -> f64 {
        if task.rigid {
            self.answer.clear();
            self.answer.extend(task.offer.slices.iter().map(|slice| slice.energy.lower.0));
            let profile = task.per_slot(&self.answer, &mut self.per_slot);
            costs_by_start(&view.prices[task.first..], profile, task.starts, &mut self.costs);
            return self.costs.iter().copied().fold(f64::MAX, f64::min)
                + task.deviation_cost(self.answer.iter().copied());
        }
        let settings = Settings { relaxed: true, ..Settings::default() };
        let from = |first| {
            let error = self.solve(task, first, &[], view, &settings);
            self.curves.cost(&self.answer) - error
        };
        (task.first..task.first + task.starts).map(from).fold(f64::MAX, f64::min)
    }

    fn shift(&mut self, task: &Task, choice: &mut Choice, view: &mut View) {
        if choice.energy.is_empty() {
            choice.energy.extend(task.offer.slices.iter().map(|slice| slice.energy.lower.0));
        } else {
            self.add(task, choice, view, -1.0);
        }
        let profile = task.per_slot(&choice.energy, &mut self.per_slot);
        // Marginal prices understate the cost, so they rule out most starts cheaply.
        view.marginal_prices(task.first, task.starts - 1 + profile.len(), &mut self.prices);
        costs_by_start(&self.prices, profile, task.starts, &mut self.costs);
        let mut best = view.cost(task.first + choice.delay, profile);
        for (delay, &at_least) in self.costs.iter().enumerate() {
            if at_least < best {
                let cost = view.cost(task.first + delay, profile);
                if is_cheaper(cost, best) {
                    (best, choice.delay) = (cost, delay);
                }
            }
        }
        view.add(task.first + choice.delay, profile, 1.0);
    }

    fn shift_and_modulate(&mut self, task: &Task, choice: &mut Choice, view: &mut View, settings: &Settings) {
        self.add(task, choice, view, -1.0);
        let mut best = (!choice.energy.is_empty()).then(|| self.cost(task, choice, view));
        let mut moved = choice.clone();
        let mut candidate = choice.clone();
        // The first answer tries every start. Later ones try the present start and, in a wide window, a sample of others.
        let step = if best.is_some() { task.start_step() } else { 1 };
        let (present, luck) = (choice.delay, scramble(best.unwrap_or(0.0).to_bits()) as usize % step);
        for delay in (0..task.starts).filter(|&delay| delay == present || delay % step == luck) {
            (moved.delay, candidate.delay) = (delay, delay);
            self.add(task, &moved, view, 1.0);
            self.solve(task, task.first + delay, &moved.energy, view, settings);
            self.add(task, &moved, view, -1.0);
            candidate.energy.clear();
            candidate.energy.extend(drawn(task.offer, &self.answer));
            let cost = self.cost(task, &candidate, view);
            if best.is_none_or(|best| is_cheaper(cost, best)) {
                best = Some(cost);
                std::mem::swap(choice, &mut candidate);
            }
        }
        self.add(task, choice, view, 1.0);
    }

    /// Leaves the energy that each slice stores in `answer`, and gives the most by which that may miss the least cost.
    fn solve(&mut self, task: &Task, first: usize, now: &[f64], view: &View, settings: &Settings) -> f64 {
        self.curves.build(task, first, now, view, settings);
        if task.offer.rows.is_empty() {
            self.chain.solve(&task.offer.slices, &self.curves, &mut self.answer);
            0.0
        } else {
            self.polygon.solve(task.offer, &self.curves, now, &mut self.answer)
        }
    }

    fn add(&mut self, task: &Task, choice: &Choice, view: &mut View, times: f64) {
        view.add(task.first + choice.delay, task.per_slot(&choice.energy, &mut self.per_slot), times);
    }

    fn cost(&mut self, task: &Task, choice: &Choice, view: &View) -> f64 {
        view.cost(task.first + choice.delay, task.per_slot(&choice.energy, &mut self.per_slot))
            + task.deviation_cost(choice.energy.iter().copied())
    }
}

fn drawn(offer: &Offer, stored: &[f64]) -> impl Iterator<Item = f64> {
    let slices = offer.slices.iter().zip(stored);
    slices.map(|(slice, &stored)| slice.energy.clamp(offer.efficiency.drawn(Energy(stored))).0)
}

/// Rounding alone is no reason to move.
fn is_cheaper(cost: f64, than: f64) -> bool {
    cost < than - 1e-12 * than.abs()
}

fn costs_by_start(prices: &[f64], profile: &[f64], starts: usize, costs: &mut Vec<f64>) {
    costs.clear();
    costs.extend(prices.windows(profile.len()).take(starts).map(|prices| dot(prices, profile)));
}
