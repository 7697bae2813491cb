//! The macro offer of chargers that are plugged in at different times.
//!
//! The core is the time in which all are there. In each slot at the edges, those present may take up to an envelope
//! of their own. In the core, each takes a share in proportion to what it still needs. If all need at most `duration`
//! slots at full power, none is overtaxed as long as the least that can be left for the core takes that long too.

use std::ops::Range;

use flexoffer::{Bounds, Energy, Offer, Schedule, Slice};

use super::{
    member::{Kind, Member, hull, tidy},
    split::{PoolPart, Rule},
};
use crate::network::{Network, add};

/// The pool is this much slower than its typical member. Members that are slower still join with a part only.
const SLOWER: f64 = 1.2;

pub(super) struct Pool<'a> {
    members: &'a [&'a Member<'a>],
    slots: Range<usize>,
    core: Range<usize>,
    stakes: Vec<Stake>,
    /// The share of the members' spare room at the edges that is offered.
    openness: f64,
    /// The most that the pool draws in a slot of the core.
    speed: f64,
}

struct Stake {
    /// The share of the member's base schedule that may move.
    pooled: f64,
    /// The share of its spare room at the edges that its energy in the core could fill.
    spare: f64,
}

impl<'a> Pool<'a> {
    /// `None` unless all are chargers, and their base schedules together are slow enough to be one of the pool's.
    pub fn new(members: &'a [&'a Member<'a>]) -> Option<Self> {
        if members.len() < 2 || members.iter().any(|member| member.kind != Kind::Charges) {
            return None;
        }
        let core =
            members.iter().map(|member| full_power(member)).reduce(|a, b| a.start.max(b.start)..a.end.min(b.end));
        let (core, duration) = (core.filter(|core| !core.is_empty())?, duration(members)?);
        let (mut in_core, mut all_spare) = (vec![0.0; core.len()], 0.0);
        let stake = |member: &&Member| {
            let within = core.start - member.slots().start..core.end - member.slots().start;
            let (slices, base) = (&member.task.offer.slices[within.clone()], &member.base.energy[within]);
            let (pace, mut pooled, mut room) = (member.energy / duration, 1.0_f64, member.task.reach - member.energy);
            for (slice, &base) in slices.iter().zip(base) {
                let free = slice.energy.upper.0 - base;
                room -= free;
                if pace > slice.energy.upper.0 * (1.0 + 1e-12) {
                    pooled = pooled.min(free.max(0.0) / (pace - base));
                }
            }
            in_core.iter_mut().zip(base).for_each(|(sum, base)| *sum += pooled * base);
            let spare = if room > 1e-9 { (pooled * base.iter().sum::<f64>() / room).min(1.0) } else { 0.0 };
            all_spare += spare * room;
            Stake { pooled, spare }
        };
        let stakes = members.iter().map(stake).collect();
        let (energy, peak) = (in_core.iter().sum::<f64>(), in_core.iter().copied().fold(0.0, f64::max));
        // Whatever the edges may take lowers the speed, which must still allow the base schedules' peak.
        let for_edges = (energy - peak * duration).min(all_spare);
        let (openness, speed) = (for_edges / all_spare.max(1e-9), (energy - for_edges) / duration);
        let slots = hull(members.iter().map(|member| member.slots()));
        (for_edges >= 0.0).then_some(Self { members, slots, core, stakes, openness, speed })
    }

    pub fn offer(&self, network: &Network) -> Offer {
        let [mut base, mut fixed, mut free] = std::array::from_fn(|_| vec![0.0; self.slots.len()]);
        for (member, stake) in self.members.iter().zip(&self.stakes) {
            let first = member.slots().start - self.slots.start;
            add(&mut base[first..], &member.base.energy);
            for ((fixed, free), own) in fixed[first..].iter_mut().zip(&mut free[first..]).zip(self.terms(member, stake))
            {
                (*fixed, *free) = (*fixed + own.0, *free + own.1);
            }
        }
        free[self.core_slices()].fill(self.speed);
        let slice = |(&fixed, &free): (&f64, &f64)| Slice::new(Bounds::new(tidy(fixed), tidy(fixed + free)));
        let mut slices: Vec<_> = fixed.iter().zip(&free).map(slice).collect();
        let energy: Vec<_> = base.into_iter().map(tidy).collect();
        slices[self.slots.len() - 1].total = Bounds::exactly(tidy(energy.iter().map(|energy| energy.0).sum()));
        let start = network.slot(self.slots.start).start();
        Offer { default_schedule: Some(Schedule { start, energy }), ..Offer::new(String::new(), start, start, slices) }
    }

    pub fn rule(&self) -> Rule {
        let part = |(member, stake): (&&Member, &Stake)| {
            let (energy, envelope) = self.terms(member, stake).map(|(fixed, free)| (Energy(fixed), free)).unzip();
            PoolPart {
                index: member.task.index,
                first_slice: member.slots().start - self.slots.start,
                fixed: Schedule { start: member.start(), energy },
                pooled: stake.pooled * member.energy,
                envelope,
            }
        };
        Rule::Pool { core: self.core_slices(), parts: self.members.iter().zip(&self.stakes).map(part).collect() }
    }

    fn core_slices(&self) -> Range<usize> {
        self.core.start - self.slots.start..self.core.end - self.slots.start
    }

    /// For each of a member's slices: the energy that stays there, and its envelope.
    fn terms(&self, member: &Member, stake: &Stake) -> impl Iterator<Item = (f64, f64)> {
        member.slots().zip(&member.task.offer.slices).zip(&member.base.energy).map(|((slot, slice), &base)| {
            let envelope = stake.pooled * base + self.openness * stake.spare * (slice.energy.upper.0 - base);
            ((1.0 - stake.pooled) * base, if self.core.contains(&slot) { 0.0 } else { envelope })
        })
    }
}

/// A member's slots, without a first and a last one in which it is plugged in for a part only.
fn full_power(member: &Member) -> Range<usize> {
    let (slots, slices) = (member.slots(), &member.task.offer.slices);
    let is_partial = |end: Option<&Slice>| usize::from(end.is_some_and(|end| end.energy.upper.0 < power(member)));
    slots.start + is_partial(slices.first())..slots.end - is_partial(slices.last())
}

fn power(member: &Member) -> f64 {
    let slices = &member.task.offer.slices;
    slices[slices.len() / 2].energy.upper.0
}

/// In slots. The typical member is the geometric mean, weighted by energy.
fn duration(members: &[&Member]) -> Option<f64> {
    let (mut logs, mut energy, mut longest) = (0.0, 0.0, 0.0_f64);
    for member in members.iter().filter(|member| member.energy > 0.0 && power(member) > 0.0) {
        let duration = member.energy / power(member);
        (logs, energy, longest) = (logs + member.energy * duration.ln(), energy + member.energy, longest.max(duration));
    }
    (energy > 0.0).then(|| (SLOWER * (logs / energy).exp()).min(longest))
}
