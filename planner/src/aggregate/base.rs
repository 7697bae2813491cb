//! The plan around which macro offers are built.
//!
//! The cheapest plan runs each device flat out in a few slots, and similar devices in different ones. Such schedules
//! have no change in common. So a little of the saving is spent on smoothing, which gives similar offers similar ones.

use crate::{
    fleet::{Draft, Fleet},
    network::{Table, widened},
    search::repair,
    task::{Choice, Task},
    tolls::Tolls,
};

/// These find the strength of the smoothing. One more sweep lets the tolls settle.
const STRIDES: usize = 3;
const ATTEMPTS: usize = 3;

/// A smoother plan with no more overload at any place, which costs at most `allowance` more; or else `plan` itself.
pub(super) fn smoothed(fleet: &Fleet, plan: Draft, tolls: &Table, allowance: f64) -> Draft {
    let (rooms, cost) = (widened(&fleet.network.rooms, &plan.load), fleet.cost(&plan));
    let resistances: Vec<_> = fleet.tasks.iter().zip(&plan.choices).map(|(task, at)| resistance(task, at)).collect();
    let (mut draft, mut tolls) = (plan.clone(), Tolls::starting_at(fleet, &rooms, tolls.clone()));
    let mut strength = 0.1 * fleet.network.price_scale;
    for attempt in 0..ATTEMPTS {
        let smoothing = |strength: f64| resistances.iter().map(|resistance| strength * resistance).collect::<Vec<_>>();
        for _ in 0..STRIDES {
            tolls.stride(&mut draft, &smoothing(strength));
            if attempt == 0 {
                // The cost grows about with the square of the strength.
                let spent = (fleet.cost(&draft) + tolls.owed(&draft) - cost).max(0.1 * allowance);
                strength *= (0.75 * allowance / spent).sqrt().clamp(0.25, 1.5);
            }
        }
        tolls.step(&mut draft, &smoothing(strength));
        let score = repair(fleet, &rooms, &mut draft, &smoothing(strength), attempt > 0);
        if score.overload == 0.0 && score.cost <= cost + allowance {
            return draft;
        }
        strength /= 1.5;
    }
    plan
}

/// One over the size of the offer's typical slice, so that twice the offer gets twice the schedule.
fn resistance(task: &Task, choice: &Choice) -> f64 {
    if task.has_price_terms || !task.offer.rows.is_empty() {
        return 0.0;
    }
    let used: f64 = choice.energy.iter().map(|energy| energy.abs()).sum();
    // What a battery does depends on the prices, but it is typically busy half of the time.
    let size = if task.is_two_way() { task.reach / 4.0 } else { used.max(0.01 * task.reach) };
    choice.energy.len() as f64 / size.max(1e-6)
}
