//! The search for a plan: sweep, repair, prove, and know when to stop.

use flexoffer::Energy;

use crate::{
    Progress,
    fleet::{Draft, Fleet, Penalty, scramble},
    network::{Rooms, Table, overload, widened},
    report::Unmanaged,
    tolls::Tolls,
};

/// The share of the saving that a plan may miss.
const GOOD_ENOUGH: f64 = 5e-4;
/// While the search has cost next to nothing, it goes on to this share.
const EXACT: f64 = 1e-7;
/// Effort is counted in slices visited. A core visits about ten million a second.
const NEXT_TO_NOTHING: usize = 200_000;
/// The effort spent on fresh starts while a plan misses too much, and while it passes a limit.
const EFFORT_FOR_COST: usize = 2_000_000;
const EFFORT_FOR_LIMITS: usize = 10_000_000;
const MAX_DESCENTS: u64 = 200;
const MAX_SWEEPS_PER_DESCENT: usize = 80;
const SWEEPS_BETWEEN_CHECKS: usize = 8;

pub(crate) struct Solution {
    pub draft: Draft,
    /// The tolls that prove `lower_bound`.
    pub tolls: Table,
    pub lower_bound: f64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Score {
    pub overload: f64,
    pub cost: f64,
}

impl Score {
    pub fn of(draft: &Draft, fleet: &Fleet, rooms: &Rooms) -> Self {
        Self { overload: overload(rooms, &draft.load), cost: fleet.cost(draft) }
    }

    /// Limits come first. Cost decides only between drafts that keep them.
    fn beats(self, other: Self, margin: f64) -> bool {
        if other.overload > 0.0 {
            self.overload < other.overload * (1.0 - 1e-4)
        } else {
            self.overload == 0.0 && self.cost < other.cost - margin
        }
    }
}

pub(crate) fn search(fleet: &Fleet, unmanaged: &Unmanaged, progress: &dyn Fn(Progress)) -> Solution {
    let rooms = &fleet.network.rooms;
    let mut search = Search::new(fleet, rooms, unmanaged, progress);
    let draft = fleet.draft(fleet.tasks.iter().map(|task| task.default_choice().unwrap_or_default()).collect());
    let solution = search.run(draft);
    if overload(rooms, &solution.draft.load) == 0.0 {
        return solution;
    }
    // The tolls now only say that the limits cannot be kept. Grant this overload, and find the cheapest way to use it.
    let rooms = widened(rooms, &solution.draft.load);
    Search { sweeps: search.sweeps, ..Search::new(fleet, &rooms, unmanaged, progress) }.run(solution.draft)
}

struct Search<'a> {
    fleet: &'a Fleet<'a>,
    rooms: &'a Rooms,
    unmanaged: &'a Unmanaged,
    progress: &'a dyn Fn(Progress),
    sweeps: usize,
    effort: usize,
    best: Option<(Score, Draft)>,
    /// The best lower bound, and its tolls.
    proof: (f64, Table),
}

impl<'a> Search<'a> {
    fn new(fleet: &'a Fleet, rooms: &'a Rooms, unmanaged: &'a Unmanaged, progress: &'a dyn Fn(Progress)) -> Self {
        let proof = (f64::NEG_INFINITY, Table::new());
        Self { fleet, rooms, unmanaged, progress, sweeps: 0, effort: 0, best: None, proof }
    }

    /// The result is no worse than `draft`, if that plans every offer.
    fn run(&mut self, mut draft: Draft) -> Solution {
        if draft.choices.iter().all(|choice| !choice.energy.is_empty()) {
            self.best = Some((self.score(&draft), draft.clone()));
        }
        let mut tolls = Tolls::new(self.fleet, self.rooms);
        for descent in 1..=MAX_DESCENTS {
            if self.descend(&mut draft, &mut tolls) {
                break;
            }
            let overloaded = self.best.as_ref().is_some_and(|(score, _)| score.overload > 0.0);
            if self.effort > if overloaded { EFFORT_FOR_LIMITS } else { EFFORT_FOR_COST } {
                break;
            }
            // Indivisible offers can lock each other in. Another stiffness leads down another way.
            tolls.soften(0.25 * 16_f64.powf(scramble(descent) as f64 / u64::MAX as f64) / 4.0);
        }
        let score = self.score(&draft);
        let draft = self.best.take().filter(|(best, _)| !score.beats(*best, 0.0)).map_or(draft, |(_, best)| best);
        let (lower_bound, tolls) = std::mem::take(&mut self.proof);
        Solution { draft, tolls, lower_bound }
    }

    /// Sweeps with rising stiffness until the plan is good enough, which it reports, or gets no better.
    fn descend(&mut self, draft: &mut Draft, tolls: &mut Tolls) -> bool {
        let (mut last_check, mut last_score, mut stalls) = (0, None, 0);
        let mut calm = GOOD_ENOUGH;
        for sweep in 1..=MAX_SWEEPS_PER_DESCENT {
            let unrest = tolls.step(draft, &[]);
            let score = self.count_sweep(draft);
            let saving = self.unmanaged.possible_saving(score.cost);
            let is_calm = unrest <= calm * saving;
            if !is_calm && (sweep % SWEEPS_BETWEEN_CHECKS != 0 || sweep < 16 || sweep < last_check + 4) {
                continue;
            }
            (last_check, calm) = (sweep, if is_calm { unrest / saving / 4.0 } else { calm });
            let (bound, bound_before) = (tolls.lower_bound(), self.proof.0);
            if bound > bound_before {
                self.proof = (bound, tolls.tolls.clone());
            }
            let score = repair(self.fleet, self.rooms, draft, &[]);
            self.effort += 3 * self.fleet.effort;
            let best = self.best.as_ref().map(|best| best.0).filter(|&best| !score.beats(best, 0.0));
            if self.is_good_enough(best.unwrap_or(score)) {
                return true;
            }
            if best.is_none() {
                self.best = Some((score, draft.clone()));
            }
            let margin = 0.05 * GOOD_ENOUGH * saving;
            let gained = last_score.is_none_or(|last| score.beats(last, margin));
            if gained {
                last_score = Some(score);
            }
            stalls = if gained || (score.overload == 0.0 && bound > bound_before + margin) { 0 } else { stalls + 1 };
            if stalls == 2 {
                break;
            }
        }
        false
    }

    fn is_good_enough(&self, score: Score) -> bool {
        let missed = (score.cost - self.proof.0) / self.unmanaged.possible_saving(self.proof.0);
        score.overload == 0.0 && missed <= if self.effort < NEXT_TO_NOTHING { EXACT } else { GOOD_ENOUGH }
    }

    fn count_sweep(&mut self, draft: &Draft) -> Score {
        let score = self.score(draft);
        self.sweeps += 1;
        self.effort += self.fleet.effort;
        (self.progress)(Progress::Sweep { done: self.sweeps, overload: Energy(score.overload) });
        score
    }

    fn score(&self, draft: &Draft) -> Score {
        Score::of(draft, self.fleet, self.rooms)
    }
}

/// Sweeps with no tolls but a heavy fine for overload, so that offers leave full slots and take up unused room.
pub(crate) fn repair(fleet: &Fleet, rooms: &Rooms, draft: &mut Draft, smoothing: &[f64]) -> Score {
    // The fine rises a little with the overload, which spreads what cannot be avoided.
    let cell = |place: usize, slot: usize| (rooms[place][slot], 0.01 * fleet.fine / fleet.sizes[place]);
    let mut before = f64::INFINITY;
    loop {
        fleet.sweep(draft, &Penalty { cell, fine: fleet.fine }, smoothing);
        let score = Score::of(draft, fleet, rooms);
        if score.overload == 0.0 || score.overload > 0.9 * before {
            return score;
        }
        before = score.overload;
    }
}
