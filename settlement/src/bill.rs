//! From an owner's lines to its bill for each day. Amounts are summed in floating point, and rounded at the end.

use std::collections::BTreeMap;

use flexoffer::Slot;

use crate::{
    Bill, Day, Figures, Item, Job, Kwh, Line, Mark, Money, Owner, Rates, Subject, aggregator_account,
    ledger::{CONGESTION, DEVIATIONS, FEES, OUTSIDE, owner_account},
    outcome::{Sums, deviation_price},
    units::millionths,
};

/// A bill for each of the days, which are in order, or the reason why a day can have none.
///
/// Energy is billed on the day on which it flows. A job's saving and reward are known only as a whole, and so come on
/// the day of its last slot. `rates` must cover the owner's [`reach`](Owner::reach).
pub fn bills(owner: &Owner, days: &[Day], rates: &Rates) -> Vec<Result<Bill, String>> {
    let day_of = |slot: Slot| {
        let index = days.partition_point(|day| day.slots.end <= slot);
        days.get(index).is_some_and(|day| day.slots.start <= slot).then_some(index)
    };
    let mut drafts = vec![Draft::default(); days.len()];
    let mut sums = vec![Sums::default(); owner.jobs.len()];
    for line in owner.lines(days, rates) {
        let mut aggregator = None;
        if let Subject::Job(index) = line.subject {
            sums[index].add(&line);
            aggregator = contractor(owner, &owner.jobs[index]);
        }
        if let Some(day) = day_of(line.slot) {
            drafts[day].add(&line, aggregator, owner.is_trader);
        }
    }
    for (job, sums) in owner.jobs.iter().zip(sums).filter(|(job, _)| !job.slots.is_empty()) {
        let Some(day) = day_of(job.slots.end + -1) else { continue };
        let draft = &mut drafts[day];
        draft.deviation += sums.gain_from_moving();
        if let Some(aggregator) = contractor(owner, job) {
            let outcome = sums.outcome(job, days[day].rules.contract_of(aggregator));
            draft.unsettled_advantage += outcome.advantage - outcome.saving + outcome.shortfall;
            let share = draft.shares.entry(aggregator).or_default();
            share.saving += outcome.saving;
            share.shortfall += outcome.shortfall;
            share.reward += outcome.reward;
        }
    }
    drafts.into_iter().map(|draft| draft.round(&owner.name)).collect()
}

/// A trader has no contract with itself, or it would be handed back the congestion price that it pays.
fn contractor<'a>(owner: &Owner, job: &'a Job) -> Option<&'a str> {
    (job.aggregator != owner.name).then_some(&job.aggregator)
}

#[derive(Default, Clone)]
struct Draft<'a> {
    scheduled_kwh: f64,
    metered_kwh: f64,
    deviation_kwh: f64,
    other_kwh: f64,
    energy: f64,
    fees: f64,
    /// That which no aggregator is credited with.
    congestion: f64,
    deviation: f64,
    /// The part of the jobs' advantage that is neither saving nor shortfall. Without deviations there is none.
    unsettled_advantage: f64,
    shares: BTreeMap<&'a str, Share>,
    /// Only its counts are used.
    marks: Figures,
}

/// What passes between the owner and one aggregator.
#[derive(Default, Clone)]
struct Share {
    congestion: f64,
    saving: f64,
    shortfall: f64,
    reward: f64,
}

impl<'a> Draft<'a> {
    fn add(&mut self, line: &Line, aggregator: Option<&'a str>, is_trader: bool) {
        let (scheduled, metered, rate) = (line.scheduled.0, line.metered.0, line.rate);
        self.metered_kwh += metered;
        self.energy += metered * rate.outside.per_kwh();
        self.fees += metered * rate.fees.per_kwh();
        self.marks.missing_readings += i64::from(matches!(line.mark, Mark::Missing | Mark::Partial));
        self.marks.estimated_readings += i64::from(line.mark == Mark::Estimated);
        let is_priced = scheduled != 0.0 || metered != 0.0 || line.unmanaged.0 != 0.0;
        self.marks.estimated_prices += i64::from(rate.estimated && is_priced);
        if let Subject::Meter(_) = line.subject {
            self.other_kwh += metered;
            if !is_trader {
                return;
            }
        }
        self.scheduled_kwh += scheduled;
        self.deviation_kwh += (metered - scheduled).abs();
        self.deviation += (metered - scheduled) * (deviation_price(line) - rate.uncongested());
        let congestion = match aggregator {
            Some(aggregator) => &mut self.shares.entry(aggregator).or_default().congestion,
            None => &mut self.congestion,
        };
        *congestion += scheduled * rate.congestion();
    }

    /// Totals are sums of rounded figures, so the guarantee and the ledger's balance hold to the last digit.
    fn round(self, owner: &str) -> Result<Bill, String> {
        let (money, kwh) = (|amount| millionths(amount).map(Money), |amount| millionths(amount).map(Kwh));
        let mut bill = Bill::default();
        let mut figures = Figures {
            scheduled_kwh: kwh(self.scheduled_kwh)?,
            metered_kwh: kwh(self.metered_kwh)?,
            deviation_kwh: kwh(self.deviation_kwh)?,
            other_kwh: kwh(self.other_kwh)?,
            energy: money(self.energy)?,
            fees: money(self.fees)?,
            congestion: money(self.congestion)?,
            deviation: money(self.deviation)?,
            ..self.marks
        };
        for (aggregator, share) in self.shares {
            let (congestion, saving) = (money(share.congestion)?, money(share.saving)?);
            let (shortfall, reward) = (money(share.shortfall)?, money(share.reward)?);
            figures += Figures { congestion, saving, shortfall, reward, ..Figures::default() };
            let account = aggregator_account(aggregator);
            bill.post(CONGESTION, Item::CongestionCredit, -congestion);
            bill.post(&account, Item::CongestionCredit, congestion);
            bill.post(&account, Item::Saving, saving);
            bill.post(&account, Item::Shortfall, -shortfall);
            bill.post(&account, Item::Reward, -reward);
        }
        let as_if_unmanaged = figures.energy + figures.fees + figures.congestion + figures.saving - figures.shortfall;
        figures.unmanaged = as_if_unmanaged + money(self.unsettled_advantage)?;
        figures.paid = as_if_unmanaged + figures.deviation - figures.reward;
        bill.post(&owner_account(owner), Item::Bill, -figures.paid);
        bill.post(OUTSIDE, Item::Energy, figures.energy);
        bill.post(FEES, Item::Fees, figures.fees);
        bill.post(CONGESTION, Item::Congestion, figures.congestion);
        bill.post(DEVIATIONS, Item::Deviation, figures.deviation);
        Ok(Bill { figures, ..bill })
    }
}
