//! The search for a plan: sweep, repair, prove, and know when to stop.
//!
//! A descent sweeps while the tolls settle, and now and then checks: it repairs the draft and proves a bound. One
//! descent of about eight sweeps is usually enough. More follow where indivisible offers meet tight limits.

use flexoffer::{Energy, Schedule};

use crate::{
    Progress,
    book::{self, Pricing},
    branch,
    fleet::{Draft, Fleet, Sweep, Turn, scramble},
    network::{Rooms, Table, overload, widened},
    report::Unmanaged,
    tolls::{Tolls, lower_bound},
};

/// The share of the saving that a plan may miss.
const GOOD_ENOUGH: f64 = 8e-4;
/// With so few offers for each location with fees, every appliance leaves a gap that no tolls close. A large fleet then
/// stops at this share, rather than spend most of its time on the proof.
const FEW_OFFERS: usize = 20;
const GOOD_ENOUGH_FOR_HOMES: f64 = 2.5e-3;
/// While the search has cost next to nothing, it goes on to this share.
const EXACT: f64 = 1e-7;
/// Effort is counted in slices visited. A core visits about ten million a second.
const NEXT_TO_NOTHING: usize = 200_000;
/// There is always a second descent, and up to this many while each one gains.
const ALWAYS_WORTH_IT: u64 = 4;
/// Otherwise no new one begins beyond this effort, which is greater while a limit is passed.
const EFFORT_FOR_COST: usize = 3_000_000;
const EFFORT_FOR_LIMITS: usize = 10_000_000;
const EFFORT_FOR_A_BRANCH: usize = 2_000_000;
/// So many descents in a row that find nothing better end the search.
const PATIENCE_FOR_COST: u64 = 12;
const PATIENCE_FOR_LIMITS: u64 = 40;
/// The first sweeps move the tolls twice.
const STRIDES: usize = 8;
const MAX_SWEEPS_PER_DESCENT: usize = 80;
const SWEEPS_BETWEEN_CHECKS: usize = 8;
/// At this many times the usual stiffness, a fee's ramp is as good as a jump.
const SHARP: f64 = 1e7;

pub(crate) struct Solution {
    pub draft: Draft,
    /// The tolls that prove `lower_bound`.
    pub tolls: Table,
    pub lower_bound: f64,
}

impl Solution {
    /// Other schedules for the same problem, with the bound that these tolls prove for them.
    pub fn for_schedules(&self, fleet: &Fleet, schedules: &[Schedule]) -> Self {
        let (draft, tolls) = (fleet.draft_of(schedules), self.tolls.clone());
        let rooms = widened(&fleet.network.rooms, &draft.load);
        Self { lower_bound: lower_bound(fleet, &rooms, &tolls), draft, tolls }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Score {
    pub overload: f64,
    pub cost: f64,
}

impl Score {
    pub const WORST: Self = Self { overload: f64::INFINITY, cost: f64::INFINITY };

    pub fn of(draft: &Draft, fleet: &Fleet, rooms: &Rooms) -> Self {
        Self { overload: overload(rooms, &draft.load), cost: fleet.cost(draft) }
    }

    pub fn fined(self, fleet: &Fleet) -> f64 {
        self.cost + fleet.fine * self.overload
    }

    /// Limits come first. Cost decides only between drafts that keep them, and by more than `margin`.
    pub fn beats(self, other: Self, margin: f64) -> bool {
        if other.overload > 0.0 {
            self.overload < other.overload * (1.0 - 1e-4)
        } else {
            self.overload == 0.0 && self.cost < other.cost - margin
        }
    }
}

/// The result is no worse than the default schedules, if all are valid, nor than those to `start` from.
pub(crate) fn search(
    fleet: &Fleet,
    unmanaged: &Unmanaged,
    start: Option<&[Schedule]>,
    progress: &dyn Fn(Progress),
) -> Solution {
    let rooms = &fleet.network.rooms;
    let mut draft = fleet.draft(fleet.tasks.iter().map(|task| task.default_choice().unwrap_or_default()).collect());
    book::settle(fleet, rooms, &mut draft);
    if fleet.tasks.is_empty() {
        return Solution { lower_bound: fleet.cost(&draft), draft, tolls: fleet.network.zeros() };
    }
    if let Some(start) = start.map(|schedules| fleet.draft_of(schedules))
        && (!draft.is_complete() || Score::of(&start, fleet, rooms).beats(Score::of(&draft, fleet, rooms), 0.0))
    {
        draft = start;
    }
    let solution = Search::new(fleet, rooms, unmanaged, progress).run(draft);
    if overload(rooms, &solution.draft.load) == 0.0 {
        return solution;
    }
    // The tolls now only say that the limits cannot be kept. Grant this overload, and find the cheapest way to use it.
    let rooms = widened(rooms, &solution.draft.load);
    Search::new(fleet, &rooms, unmanaged, progress).run(solution.draft)
}

/// A draft that is no worse.
pub(crate) fn search_from(fleet: &Fleet, rooms: &Rooms, unmanaged: &Unmanaged, draft: Draft) -> Draft {
    Search::new(fleet, rooms, unmanaged, &|_| {}).run(draft).draft
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Cheapest,
    /// Any draft within the limits will do. No new descent begins beyond this effort.
    WithinLimits {
        effort: usize,
    },
}

struct Search<'a> {
    fleet: &'a Fleet<'a>,
    rooms: &'a Rooms,
    unmanaged: &'a Unmanaged,
    progress: &'a dyn Fn(Progress),
    goal: Goal,
    sweeps: usize,
    effort: usize,
    /// The best draft is copied only when the search goes on past it.
    best: Score,
    best_draft: Option<Draft>,
    /// The best lower bound, and the tolls that prove it.
    bound: f64,
    proof: Table,
}

impl<'a> Search<'a> {
    fn new(fleet: &'a Fleet, rooms: &'a Rooms, unmanaged: &'a Unmanaged, progress: &'a dyn Fn(Progress)) -> Self {
        let (best, bound, proof) = (Score::WORST, f64::NEG_INFINITY, fleet.network.zeros());
        Self {
            fleet,
            rooms,
            unmanaged,
            progress,
            goal: Goal::Cheapest,
            sweeps: 0,
            effort: 0,
            best,
            best_draft: None,
            bound,
            proof,
        }
    }

    /// The result is no worse than `draft`, if that plans every offer.
    fn run(&mut self, mut draft: Draft) -> Solution {
        if draft.is_complete() {
            (self.best, self.best_draft) = (Score::of(&draft, self.fleet, self.rooms), Some(draft.clone()));
        }
        let (mut tolls, mut last_gain) = (Tolls::new(self.fleet, self.rooms), 0);
        if self.goal != Goal::Cheapest {
            tolls.restiffen(30.0);
        }
        for descent in 1.. {
            let before = (self.best, self.bound);
            self.descend(&mut draft, &mut tolls);
            let all_tried = descent == 1 && self.best.overload > 0.0 && !self.is_done() && self.replan_branches();
            if self.has_gained_on(before) {
                last_gain = descent;
            }
            let overloaded = self.best.overload > 0.0;
            if self.is_done() || (overloaded && all_tried) || self.is_spent(descent, descent - last_gain) {
                break;
            }
            let luck = scramble(descent) as f64 / u64::MAX as f64;
            if overloaded {
                // Indivisible offers can lock each other in. Start afresh elsewhere, with less regard for prices.
                draft = self.fleet.shuffled(draft.choices, descent);
                tolls = Tolls::new(self.fleet, self.rooms);
                tolls.restiffen(3.0 * 300_f64.powf(luck));
            } else {
                // Soft tolls give the better bound, and stiff ones the better plan. It takes very stiff ones to bring
                // down a toll that is too high while its limit is all but reached.
                let times = match descent {
                    _ if descent % 2 == 1 => 0.05,
                    _ if descent % 6 == 0 => 30.0,
                    _ => 0.5,
                };
                tolls.restiffen(times * 4_f64.powf(luck));
            }
        }
        let draft = self.best_draft.take().unwrap_or(draft);
        Solution { draft, tolls: std::mem::take(&mut self.proof), lower_bound: self.bound }
    }

    /// Searches each small overloaded branch of the best draft on its own. Says whether all the overload was in those.
    fn replan_branches(&mut self) -> bool {
        let Some(draft) = &mut self.best_draft else { return false };
        let branches = branch::overloaded(self.fleet, self.rooms, draft);
        let mut effort_left = match self.goal {
            Goal::Cheapest => EFFORT_FOR_LIMITS.max(50 * self.fleet.effort),
            Goal::WithinLimits { effort } => effort,
        };
        let mut elsewhere = self.best.overload;
        for (done, branch) in branches.iter().enumerate() {
            branch.replan(self.fleet, self.rooms, draft, |fleet, draft| {
                elsewhere -= overload(&fleet.network.rooms, &draft.load);
                let mut search = Search::new(fleet, &fleet.network.rooms, self.unmanaged, &|_| {});
                // Most branches need much less than their share.
                search.goal =
                    Goal::WithinLimits { effort: EFFORT_FOR_A_BRANCH.min(2 * effort_left / (branches.len() - done)) };
                let found = search.run(draft).draft;
                effort_left = effort_left.saturating_sub(search.effort);
                found
            });
        }
        book::settle(self.fleet, self.rooms, draft);
        let was_local = elsewhere <= 1e-9 * self.best.overload;
        self.best = Score::of(draft, self.fleet, self.rooms);
        was_local
    }

    /// Sweeps until the plan is good enough or gets no better. It ends with a check.
    fn descend(&mut self, draft: &mut Draft, tolls: &mut Tolls) {
        let (mut calm, mut next_check, mut checks, mut stalls) = (GOOD_ENOUGH / 4.0, 2 * SWEEPS_BETWEEN_CHECKS, 0, 0);
        for sweep in 1..=MAX_SWEEPS_PER_DESCENT {
            let is_early = self.goal == Goal::Cheapest && (1..STRIDES).contains(&self.sweeps);
            let unrest = if is_early { tolls.stride(draft, &[]) } else { tolls.step(draft, &[]) };
            let score = Score::of(draft, self.fleet, self.rooms);
            (self.sweeps, self.effort) = (self.sweeps + 1, self.effort + self.fleet.effort);
            (self.progress)(Progress::Sweep { done: self.sweeps, overload: Energy(score.overload) });
            let unrest = unrest / self.unmanaged.yardstick(score.cost);
            let is_promising = if self.goal == Goal::Cheapest { unrest <= calm } else { score.overload == 0.0 };
            if !is_promising && sweep < next_check.min(MAX_SWEEPS_PER_DESCENT) {
                continue;
            }
            (calm, next_check, checks) = (calm.min(unrest / 4.0), sweep + SWEEPS_BETWEEN_CHECKS, checks + 1);
            let before = (self.best, self.bound);
            self.check(draft, tolls, checks > 1);
            stalls = if self.has_gained_on(before) { 0 } else { stalls + 1 };
            if self.is_done() || stalls == 2 {
                return;
            }
        }
    }

    /// Repairs the draft and proves a bound, and keeps each if it is the best so far.
    fn check(&mut self, draft: &mut Draft, tolls: &mut Tolls, thorough: bool) {
        self.prove(&tolls.tolls);
        let score = repair(self.fleet, self.rooms, draft, &[], thorough);
        let is_best = score.beats(self.best, 0.0);
        if is_best {
            (self.best, self.best_draft) = (score, None);
        }
        // A toll that misses a fee or the price of a large bid by a hair proves little, so let those correct it.
        if (!self.fleet.book.is_empty() || self.fleet.network.fee_places() > 0) && !self.is_done() {
            let (fleet, rooms) = (self.fleet, self.rooms);
            self.prove(&Pricing { fleet, rooms, draft, tolls: Some(&tolls.tolls), cap: fleet.fine }.tolls());
        }
        // Indivisible offers keep the tolls jumping, but about the right values.
        if let Some(mean) = tolls.take_mean().filter(|_| thorough && !self.is_done()) {
            self.prove(&mean);
        }
        self.effort += 3 * self.fleet.effort;
        if is_best && !self.is_done() {
            self.best_draft = Some(draft.clone());
        }
    }

    fn prove(&mut self, tolls: &Table) {
        let bound = lower_bound(self.fleet, self.rooms, tolls);
        if bound > self.bound {
            self.bound = bound;
            self.proof.clone_from(tolls);
        }
    }

    fn has_gained_on(&self, (best, bound): (Score, f64)) -> bool {
        let margin = 0.1 * self.allowance();
        self.best.beats(best, margin) || self.bound > bound + margin + 0.05 * (self.fined_cost() - self.bound).abs()
    }

    fn is_done(&self) -> bool {
        // No toll exceeds the fine, so the bound holds for the cost plus fines too. That can prove an overload needed.
        let allowed = match self.best.overload {
            0.0 if self.goal != Goal::Cheapest => f64::INFINITY,
            0.0 => self.allowance(),
            overload => 1e-3 * self.fleet.fine * overload,
        };
        self.fined_cost() - self.bound <= allowed
    }

    fn is_spent(&self, descents: u64, without_gain: u64) -> bool {
        match self.goal {
            Goal::WithinLimits { effort } => without_gain >= PATIENCE_FOR_LIMITS || self.effort > effort,
            Goal::Cheapest if descents == 1 || (descents < ALWAYS_WORTH_IT && without_gain == 0) => false,
            Goal::Cheapest if self.best.overload > 0.0 => {
                without_gain >= PATIENCE_FOR_LIMITS || self.effort > EFFORT_FOR_LIMITS
            }
            Goal::Cheapest => without_gain >= PATIENCE_FOR_COST || self.effort > EFFORT_FOR_COST,
        }
    }

    fn fined_cost(&self) -> f64 {
        self.best.fined(self.fleet)
    }

    /// How far above the bound a plan is good enough.
    fn allowance(&self) -> f64 {
        let yardstick = self.unmanaged.yardstick(self.bound);
        if self.effort < NEXT_TO_NOTHING {
            EXACT * yardstick
        } else if self.effort > EFFORT_FOR_COST && self.fleet.tasks.len() < FEW_OFFERS * self.fleet.network.fee_places()
        {
            GOOD_ENOUGH_FOR_HOMES * yardstick.max(0.2 * self.bound.abs())
        } else {
            GOOD_ENOUGH * yardstick
        }
    }
}

/// Sweeps with no tolls but a heavy fine for overload, so that offers leave full slots and take up unused room.
///
/// A lane's share of the room can be too small for an indivisible offer, so a thorough repair uses one lane.
pub(crate) fn repair(fleet: &Fleet, rooms: &Rooms, draft: &mut Draft, smoothing: &[f64], thorough: bool) -> Score {
    // The fine rises a little with the overload, which spreads what cannot be avoided.
    let cell = |place: usize, slot: usize| match &fleet.network.places[place].charge {
        Some(charge) => charge.cell(slot, 0.0, SHARP * fleet.network.price_scale / fleet.sizes[place]),
        None => (rooms[place][slot], 0.2 * fleet.fine / fleet.sizes[place]),
    };
    let (mut turn, mut before) = (if thorough { Turn::AllInOneLane } else { Turn::All }, f64::INFINITY);
    loop {
        if fleet.book.is_empty() || turn == Turn::All || !book::trade(fleet, rooms, draft, None) {
            book::settle(fleet, rooms, draft);
            fleet.sweep(draft, &Sweep { cell: &cell, fine: fleet.fine, smoothing, turn });
            book::settle(fleet, rooms, draft);
        }
        let score = Score::of(draft, fleet, rooms);
        if score.overload == 0.0 || score.overload > 0.9 * before {
            return score;
        }
        if before.is_finite() {
            turn = Turn::AllInOneLane;
        }
        before = score.overload;
    }
}
