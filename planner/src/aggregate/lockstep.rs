//! The macro offer of a group in lockstep: the sum of the base schedules, and the changes that all can follow.

use std::ops::Range;

use flexoffer::{
    Bounds, Efficiency, Energy, Notation, Offer, Schedule, Slice, Slot, Time,
    limits::{MAX_DAYS, MAX_PLACEMENTS, MAX_SLICES},
};

use super::{
    member::{Beat, Kind, Member, hull, tidy},
    split::{LockstepPart, Rule},
};
use crate::network::{Network, add};

/// The most slots that a macro offer may cover.
pub(super) const MAX_SLOTS: usize = (MAX_DAYS * 86_400 / Slot::SECONDS) as usize;

/// How a group moves.
#[derive(Clone, Copy)]
enum Way {
    Alone,
    /// By up to so many slots earlier and later.
    Shift(usize, usize),
    /// Members on another beat keep their base schedules.
    Share(Beat),
}

pub(super) struct Lockstep<'a> {
    members: &'a [&'a Member<'a>],
    network: &'a Network<'a>,
    way: Way,
    slots: Range<usize>,
}

impl<'a> Lockstep<'a> {
    pub fn new(members: &'a [&'a Member<'a>], network: &'a Network<'a>) -> Self {
        let slots = hull(members.iter().map(|member| member.slots()));
        let common = members.iter().all(|member| member.kind == members[0].kind).then_some(members[0].kind);
        let way = match common {
            _ if members.len() == 1 => Way::Alone,
            Some(Kind::Shifts) => {
                let most = (MAX_PLACEMENTS as usize / slots.len() - 1) / 2;
                let slacks = members.iter().map(|member| member.slack());
                let (earlier, later) = slacks.fold((most, most), |a, b| (a.0.min(b.0), a.1.min(b.1)));
                Way::Shift(earlier, later)
            }
            Some(Kind::Modulates(beat)) if slots.len() as i64 * Slot::SECONDS / beat.seconds <= MAX_SLICES as i64 => {
                Way::Share(beat)
            }
            _ => Way::Share(Beat::SLOTS),
        };
        Self { members, network, way, slots }
    }

    /// Pads the profile with zeros, so that the macro offer's window covers those of all members.
    pub fn cover_windows(&mut self) {
        let (earlier, later) = self.slack();
        let windows = hull(self.members.iter().map(|member| member.task.slots()));
        let slots = windows.start + earlier..windows.end - later;
        if slots.len() <= MAX_SLOTS && (slots.len() * (earlier + later + 1)) as i64 <= MAX_PLACEMENTS {
            self.slots = slots;
        }
    }

    pub fn offer(&self) -> Offer {
        let (start, beat) = (self.start(), self.beat());
        if let (Way::Alone, [member]) = (self.way, self.members) {
            // Price terms that count from the base schedule never ask less than those from the owner's default would.
            let default_schedule = Some(member.task.schedule(member.base.clone()));
            return Offer { default_schedule, notation: Notation::default(), ..member.task.offer.clone() };
        }
        let base: Vec<_> = self.base().into_iter().map(tidy).collect();
        let changes = self.changes(base.len());
        let (earlier, later) = self.slack();
        let window = (start - Slot::LENGTH * earlier as i32, start + Slot::LENGTH * later as i32);
        Offer {
            interval_seconds: beat.seconds as u32,
            efficiency: beat.efficiency(),
            slices: slices(&base, &changes, beat.efficiency()),
            default_schedule: Some(Schedule { start, energy: base }),
            ..Offer::new(String::new(), window.0, window.1, Vec::new())
        }
    }

    pub fn rule(&self) -> Rule {
        let (start, total) = (self.start(), self.total_weight());
        let part = |member: &&Member| {
            let (share, first_slice) = match self.way {
                Way::Alone => (1.0, 0),
                _ if self.takes_share(member) => (member.weight / total, self.first_slice(member, start)),
                _ => (0.0, 0),
            };
            LockstepPart {
                index: member.task.index,
                first_slice,
                base: member.task.schedule(member.base.clone()),
                share,
            }
        };
        Rule::Lockstep(self.members.iter().map(part).collect())
    }

    fn slack(&self) -> (usize, usize) {
        if let Way::Shift(earlier, later) = self.way { (earlier, later) } else { (0, 0) }
    }

    fn beat(&self) -> Beat {
        if let Way::Share(beat) = self.way { beat } else { Beat::SLOTS }
    }

    fn start(&self) -> Time {
        let own = self.members.iter().filter(|_| self.beat() != Beat::SLOTS).map(|member| member.start()).min();
        own.unwrap_or(self.network.slot(self.slots.start).start())
    }

    fn first_slice(&self, member: &Member, start: Time) -> usize {
        if self.beat() == Beat::SLOTS {
            member.slots().start - self.slots.start
        } else {
            ((member.start() - start).num_seconds() / self.beat().seconds) as usize
        }
    }

    fn takes_share(&self, member: &Member) -> bool {
        member.kind.beat() == Some(self.beat())
    }

    fn total_weight(&self) -> f64 {
        self.members.iter().filter(|member| self.takes_share(member)).map(|member| member.weight).sum()
    }

    /// The sum of the base schedules, per slice of the macro offer.
    fn base(&self) -> Vec<f64> {
        let (start, in_slots) = (self.start(), self.beat() == Beat::SLOTS);
        let (mut sum, mut buffer) = (vec![0.0; if in_slots { self.slots.len() } else { 0 }], Vec::new());
        for member in self.members {
            let (first, energy) = (self.first_slice(member, start), &member.base.energy);
            let energy = if in_slots { member.task.per_slot(energy, &mut buffer) } else { energy };
            sum.resize(sum.len().max(first + energy.len()), 0.0);
            add(&mut sum[first..], energy);
        }
        sum
    }

    /// For each slice, the changes that all members can take their share of.
    fn changes(&self, count: usize) -> Vec<Change> {
        let (start, total, losses) = (self.start(), self.total_weight(), self.beat().efficiency());
        let mut changes = vec![Change::ANY; count];
        let mut common = if total > 0.0 { 0..count } else { 0..0 };
        for member in self.members.iter().filter(|member| self.takes_share(member)) {
            let (first, offer, scale) = (self.first_slice(member, start), member.task.offer, total / member.weight);
            common = common.start.max(first)..common.end.min(first + offer.slices.len());
            // An offer that only charges or only discharges is counted in the energy that it draws.
            let drawn_per_stored = match offer.efficiency {
                own if own == losses => 1.0,
                own if offer.slices.iter().all(|slice| slice.energy.lower.0 >= 0.0) => 1.0 / own.charge,
                own => own.discharge,
            };
            let (mut so_far, per_discharged) = (0.0, 1.0 / losses.discharge);
            let store = |drawn: f64| drawn * if drawn > 0.0 { losses.charge } else { per_discharged };
            for ((slice, &energy), change) in offer.slices.iter().zip(&member.base.energy).zip(&mut changes[first..]) {
                let stored = store(energy);
                so_far += stored;
                let own = Span(store(slice.energy.lower.0), store(slice.energy.upper.0));
                change.slice.narrow((own.0 - stored) * scale, (own.1 - stored) * scale);
                let own = Span(slice.total.lower.0 * drawn_per_stored, slice.total.upper.0 * drawn_per_stored);
                change.total.narrow((own.0 - so_far) * scale, (own.1 - so_far) * scale);
                change.idle.widen(-stored * scale);
            }
        }
        for (k, change) in changes.iter_mut().enumerate() {
            if !common.contains(&k) {
                change.slice = Span(0.0, 0.0);
            } else if losses != Efficiency::LOSSLESS {
                change.keep_directions();
            }
        }
        changes
    }
}

/// A lower and an upper end, in stored kWh.
#[derive(Clone, Copy)]
struct Span(f64, f64);

impl Span {
    fn narrow(&mut self, lower: f64, upper: f64) {
        *self = Self(if lower > self.0 { lower } else { self.0 }, if upper < self.1 { upper } else { self.1 });
    }

    fn widen(&mut self, to: f64) {
        *self = Self(if to < self.0 { to } else { self.0 }, if to > self.1 { to } else { self.1 });
    }
}

/// How a slice of the macro offer may differ from the base.
#[derive(Clone, Copy)]
struct Change {
    slice: Span,
    total: Span,
    /// The changes at which the first and the last member would be idle.
    idle: Span,
}

impl Change {
    const ANY: Self = Self {
        slice: Span(f64::NEG_INFINITY, f64::INFINITY),
        total: Span(f64::NEG_INFINITY, f64::INFINITY),
        idle: Span(f64::INFINITY, f64::NEG_INFINITY),
    };

    /// While one battery charges and another discharges, they lose more than one large battery would. So the group
    /// may change direction only where all members do so at once.
    fn keep_directions(&mut self) {
        const AT_ONCE: f64 = 1e-8;
        let Span(first, last) = self.idle;
        if last - first > AT_ONCE {
            let lower = if last <= AT_ONCE {
                last
            } else if first >= -AT_ONCE {
                f64::NEG_INFINITY
            } else {
                0.0
            };
            let upper = if last <= AT_ONCE { f64::INFINITY } else { first };
            self.slice.narrow(lower, upper);
        }
    }
}

/// Bounds around the base. A bound on a running total is left out where it cannot be reached.
fn slices(base: &[Energy], changes: &[Change], losses: Efficiency) -> Vec<Slice> {
    let (mut so_far, mut reach) = (0.0, Span(0.0, 0.0));
    let slice = |(&energy, change): (&Energy, &Change)| {
        // Rounding may have left a member's base a hair outside its bounds.
        let [own, total] = [change.slice, change.total].map(|span| Span(span.0.min(0.0), span.1.max(0.0)));
        let stored = losses.stored(energy).0;
        so_far += stored;
        reach = Span(reach.0 + own.0, reach.1 + own.1);
        let lower = if total.0 > reach.0 { tidy(so_far + total.0) } else { Bounds::FREE.lower };
        let upper = if total.1 < reach.1 { tidy(so_far + total.1) } else { Bounds::FREE.upper };
        reach.narrow(total.0, total.1);
        let [least, most] = [own.0, own.1].map(|change| tidy(losses.drawn(Energy(stored + change)).0));
        Slice { intervals: 1, energy: Bounds::new(least, most), total: Bounds::new(lower, upper) }
    };
    base.iter().zip(changes).map(slice).collect()
}
