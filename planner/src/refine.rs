//! A closer look at a clearing in which a few indivisible offers matter.
//!
//! An appliance on an island can only start elsewhere if the battery beside it follows, and no single offer gains by
//! going first. So this forces one offer to another start, lets all others answer, and keeps the result if it is better.

use crate::{
    book::{settle, trade},
    fleet::{Draft, Fleet, scramble},
    network::{Rooms, Table, widened},
    objective::Solved,
    response::{Responder, View},
    search::{Score, search_from},
    task::Task,
    tolls::Tolls,
};

/// The share of the welfare that a clearing may miss.
const GOOD_ENOUGH: f64 = 5e-4;
/// In slices visited, as for the search.
const EFFORT: usize = 12_000_000;
/// The usual round has only macro offers, and little to gain here.
const EFFORT_WITHOUT_BIDS: usize = 3_000_000;
/// In a book that allows fewer sweeps than this, no single offer matters.
const FEWEST_SWEEPS: usize = 200;
/// An exact sweep takes about as long as this many plain ones.
const SWEEPS_PER_TRADE: usize = 4;
/// How often the others may answer one move.
const ANSWERS: usize = 3;
const SWEEPS_TO_SETTLE: usize = 20;
/// So many random moves in a row that gain nothing end the search.
const PATIENCE: usize = 600;

/// Another start for one of the fleet's tasks.
#[derive(Clone, Copy)]
struct Move {
    task: usize,
    delay: usize,
    /// What it costs at the tolls, beyond the offer's best. Any plan with it costs at least the bound plus this.
    regret: f64,
}

struct Refinery<'a> {
    solved: &'a Solved<'a>,
    rooms: &'a Rooms,
    /// Those that go with the draft's starts.
    tolls: Table,
    draft: Draft,
    score: Score,
    sweeps_left: usize,
}

pub(crate) fn refine(solved: &mut Solved) {
    let (fleet, draft) = (&solved.fleet, &solved.solution.draft);
    let sweeps_left = if fleet.book.is_empty() { EFFORT_WITHOUT_BIDS } else { EFFORT } / fleet.effort.max(1);
    if sweeps_left < FEWEST_SWEEPS {
        return;
    }
    let rooms = widened(&fleet.network.rooms, &draft.load);
    let score = Score::of(draft, fleet, &rooms);
    let mut refinery = Refinery {
        solved,
        rooms: &rooms,
        tolls: solved.solution.tolls.clone(),
        draft: draft.clone(),
        score,
        sweeps_left,
    };
    if refinery.is_worth_it() {
        refinery.run();
        solved.solution.draft = refinery.draft;
    }
}

impl Refinery<'_> {
    fn run(&mut self) {
        let moves = self.moves();
        self.polish();
        while self.try_each(&moves) {
            self.polish();
        }
        let (mut draws, mut failures) = ((0..).map(scramble), 0);
        let mut below = |count: usize| (draws.next().unwrap_or(0) % count.max(1) as u64) as usize;
        while self.is_worth_it() && failures < PATIENCE {
            let open: Vec<_> = moves.iter().copied().filter(|&at| self.is_promising(at)).collect();
            // The lower of two draws favours the moves with less regret.
            let count = if open.is_empty() { 0 } else { below(4) };
            let chosen: Vec<_> = (0..count).map(|_| open[below(open.len()).min(below(open.len()))]).collect();
            // Large bids make the first stiffness far too soft for the few offers among them.
            let stiffness = [1.0, 3.0, 10.0, 30.0, 100.0, 300.0][below(6)];
            // Small gains show only once the tolls have settled well.
            let sweeps = SWEEPS_TO_SETTLE * (1 + 8 * failures / PATIENCE);
            failures = if self.try_together(&chosen, stiffness, sweeps) { 0 } else { failures + 1 };
            if failures == 0 {
                self.polish();
            }
        }
        // Tolls that start afresh can find the last bit that the others have settled away from.
        if self.hope() > 0.0 {
            let search = |held: &Fleet, draft| search_from(held, self.rooms, &self.solved.unmanaged, draft);
            self.keep_if_better(self.with_starts_held(&[], search));
        }
    }

    fn polish(&mut self) {
        for stiffness in [1.0, 10.0, 200.0] {
            if self.is_worth_it() {
                self.try_together(&[], stiffness, 3 * SWEEPS_TO_SETTLE);
            }
        }
    }

    fn allowance(&self) -> f64 {
        (GOOD_ENOUGH * self.score.cost.abs()).max(1e-9)
    }

    /// How much more than the allowance there may be to gain.
    fn hope(&self) -> f64 {
        self.score.cost - self.solved.solution.lower_bound - self.allowance()
    }

    fn is_worth_it(&self) -> bool {
        self.sweeps_left > 0 && self.hope() > 0.0
    }

    fn is_promising(&self, at: Move) -> bool {
        at.regret < self.hope() && at.delay != self.draft.choices[at.task].delay
    }

    /// Every start of every offer that has several, with the least regret first.
    fn moves(&self) -> Vec<Move> {
        let Solved { fleet, solution, .. } = self.solved;
        let (mut moves, mut responder) = (Vec::new(), Responder::default());
        for (index, task) in fleet.tasks.iter().enumerate().filter(|(_, task)| task.starts > 1) {
            let view = View { prices: fleet.network.prices_at(task.place, &solution.tolls), ..View::default() };
            let mut cost = |task: &Task| responder.least_cost(task, &view);
            let least = cost(task);
            let to = |delay| Move { task: index, delay, regret: cost(&task.held_at(delay)) - least };
            moves.extend((0..task.starts).map(to));
        }
        moves.sort_by(|a, b| a.regret.total_cmp(&b.regret));
        moves
    }

    /// Tries the moves one at a time, with up to half of the effort that is left. Says whether any gained.
    fn try_each(&mut self, moves: &[Move]) -> bool {
        let (kept_back, mut gained) = (self.sweeps_left / 2, false);
        for &at in moves {
            if self.sweeps_left > kept_back && self.is_promising(at) {
                let mut choices = self.draft.choices.clone();
                choices[at.task].delay = at.delay;
                let draft = self.answered(self.solved.fleet.draft(choices), Some(at.task));
                gained |= self.keep_if_better(draft);
            }
        }
        gained
    }

    /// Makes the moves and holds all starts. The tolls then settle, and the divisible offers find their best together.
    fn try_together(&mut self, moves: &[Move], stiffness: f64, sweeps: usize) -> bool {
        let mut tolls = self.tolls.clone();
        let draft = self.with_starts_held(moves, |held, mut draft| {
            let mut moving = Tolls::starting_at(held, self.rooms, std::mem::take(&mut tolls));
            moving.restiffen(stiffness);
            (0..sweeps).for_each(|_| _ = moving.step(&mut draft, &[]));
            tolls = moving.tolls;
            draft
        });
        self.sweeps_left = self.sweeps_left.saturating_sub(sweeps);
        let draft = self.answered(draft, moves.first().map(|at| at.task));
        let before = self.score;
        let gained = self.keep_if_better(draft);
        if self.score.cost < before.cost {
            self.tolls = tolls;
        }
        gained
    }

    /// What `plan` makes of the draft after these moves, in a fleet whose offers have no other starts.
    fn with_starts_held(&self, moves: &[Move], plan: impl FnOnce(&Fleet, Draft) -> Draft) -> Draft {
        let (fleet, mut choices) = (&self.solved.fleet, self.draft.choices.clone());
        moves.iter().for_each(|at| choices[at.task].delay = at.delay);
        let delays: Vec<_> = choices.iter_mut().map(|choice| std::mem::take(&mut choice.delay)).collect();
        let tasks = fleet.tasks.iter().zip(&delays).map(|(task, &delay)| task.held_at(delay));
        let held = Fleet::of(tasks.collect(), fleet.book.clone(), fleet.network.clone());
        let mut draft = held.draft(choices);
        settle(&held, self.rooms, &mut draft);
        let mut draft = plan(&held, draft);
        draft.choices.iter_mut().zip(delays).for_each(|(choice, delay)| choice.delay = delay);
        draft
    }

    /// Lets the offers answer each other, the `held` one last.
    fn answered(&mut self, mut draft: Draft, mut held: Option<usize>) -> Draft {
        let (fleet, little, mut score) = (&self.solved.fleet, 0.05 * self.allowance(), Score::WORST);
        for _ in 0..ANSWERS {
            self.sweeps_left = self.sweeps_left.saturating_sub(SWEEPS_PER_TRADE);
            if !trade(fleet, self.rooms, &mut draft, held.take()) {
                settle(fleet, self.rooms, &mut draft);
            }
            let before = std::mem::replace(&mut score, Score::of(&draft, fleet, self.rooms));
            if before.fined(fleet) - score.fined(fleet) < little {
                break;
            }
        }
        draft
    }

    /// Says whether it gained enough to go on.
    fn keep_if_better(&mut self, draft: Draft) -> bool {
        let score = Score::of(&draft, &self.solved.fleet, self.rooms);
        let gained = score.beats(self.score, 0.05 * self.allowance());
        if score.beats(self.score, 0.0) {
            (self.draft, self.score) = (draft, score);
        }
        gained
    }
}
