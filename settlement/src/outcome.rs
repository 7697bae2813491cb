//! What a whole job has saved and earned. Amounts are in the currency, and not yet rounded.

use crate::{Contract, Job, Line};

/// Sums over the lines of one job.
#[derive(Default, Clone)]
pub(crate) struct Sums {
    scheduled: f64,
    /// Without regard to sign.
    scheduled_size: f64,
    unmanaged_size: f64,
    /// The schedule at local prices.
    scheduled_cost: f64,
    unmanaged_cost: f64,
    /// What was drawn beyond the schedule, and what short of it.
    more: Deviation,
    less: Deviation,
}

#[derive(Default, Clone, Copy)]
struct Deviation {
    kwh: f64,
    /// At the price that it is billed or refunded at.
    billed: f64,
    uncongested: f64,
}

pub(crate) struct Outcome {
    /// What the job would have cost unmanaged, less what its lines cost before any charge for deviations.
    pub advantage: f64,
    pub saving: f64,
    pub shortfall: f64,
    pub reward: f64,
}

/// The price per kWh of a line's deviation: of the local price and the uncongested one, the worse for its owner.
pub(crate) fn deviation_price(line: &Line) -> f64 {
    let worse = if line.metered > line.scheduled { f64::max } else { f64::min };
    worse(line.rate.local.per_kwh(), line.rate.uncongested())
}

impl Sums {
    pub fn add(&mut self, line: &Line) {
        self.scheduled += line.scheduled.0;
        self.scheduled_size += line.scheduled.0.abs();
        self.unmanaged_size += line.unmanaged.0.abs();
        self.scheduled_cost += line.scheduled.0 * line.rate.local.per_kwh();
        self.unmanaged_cost += line.unmanaged.0 * line.rate.uncongested();
        let kwh = (line.metered - line.scheduled).0;
        let side = if kwh > 0.0 { &mut self.more } else { &mut self.less };
        side.kwh += kwh.abs();
        side.billed += kwh.abs() * deviation_price(line);
        side.uncongested += kwh.abs() * line.rate.uncongested();
    }

    /// What the owner would gain by having moved energy to cheaper slots. It is charged back.
    pub fn gain_from_moving(&self) -> f64 {
        let (more, less) = (self.more, self.less);
        more.kwh.min(less.kwh) * (ratio(less.billed, less.kwh) - ratio(more.billed, more.kwh)).max(0.0)
    }

    pub fn outcome(&self, job: &Job, contract: Contract) -> Outcome {
        let (more, less) = (self.more, self.less);
        let net = more.kwh - less.kwh;
        // A job that fell short is compared with as much of its yardstick. Energy on top would have been drawn anyway.
        let (drawn, on_top) = if net * self.scheduled < 0.0 {
            (1.0 - ratio(net.abs(), self.scheduled_size).min(1.0), 0.0)
        } else {
            let side = if net > 0.0 { more } else { less };
            (1.0, net * ratio(side.uncongested, side.kwh))
        };
        let off = more.kwh + less.kwh;
        let size = if self.scheduled_size > 0.0 { self.scheduled_size } else { self.unmanaged_size };
        let kept = (1.0 - ratio(off, size.max(off))) * (1.0 - job.overridden);
        let saving = self.unmanaged_cost - self.scheduled_cost;
        Outcome {
            advantage: drawn * self.unmanaged_cost + on_top - self.scheduled_cost - more.uncongested + less.uncongested,
            saving: drawn * saving.max(0.0),
            shortfall: kept * (-saving).max(0.0),
            reward: kept * contract.reward(saving.max(0.0), job.flexibility),
        }
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
