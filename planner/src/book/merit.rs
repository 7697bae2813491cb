//! Clears the bids exactly, by merit order over the tree of places, around schedules that are fixed.
//!
//! Going up, each place passes its demand on: a limit cuts off what it cannot carry, and fees shift the prices. Going
//! down from the outside price, each place then learns the mark up to which its own demand is met.

use flexoffer::{Bid, Energy, Side};
use rayon::prelude::*;

use super::{Ladder, Rung, column, ticks};
use crate::{
    fleet::{Draft, Fleet},
    network::{Network, Rooms},
};

/// A rung that is accepted or rejected but for this many kWh is so in full.
const DUST: f64 = 1e-7;

/// A point in the merit order. Later marks mean more load.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Mark {
    /// The price in ticks, negated.
    depth: f64,
    /// At that price, first all purchases grow in proportion, from 0 to 1. From 1 to 2, all sales shrink likewise.
    part: f64,
}

impl Mark {
    const FIRST: Self = Self { depth: f64::NEG_INFINITY, part: 0.0 };
    const LAST: Self = Self { depth: f64::INFINITY, part: 2.0 };

    /// Bids at exactly this price are accepted, on both sides.
    fn at(ticks: f64) -> Self {
        Self { depth: -ticks, part: 1.0 }
    }

    fn dearer(self, ticks: f64) -> Self {
        Self { depth: self.depth - ticks, ..self }
    }

    fn within(self, first: Self, last: Self) -> Self {
        let mark = if self < first { first } else { self };
        if mark > last { last } else { mark }
    }

    /// The share of a rung that is accepted.
    pub fn share(self, rung: Rung) -> f64 {
        let whole = Stretch::of(&rung);
        let passed = whole.part_at(self) - whole.from;
        let passed = if passed.min(1.0 - passed) * rung.energy < DUST { passed.round() } else { passed };
        if rung.side == Side::Buy { passed } else { 1.0 - passed }
    }
}

/// Some of a rung: from one part of its price to another.
#[derive(Clone, Copy)]
struct Stretch {
    depth: f64,
    from: f64,
    to: f64,
    /// Of the whole rung.
    energy: f64,
}

impl Stretch {
    fn of(rung: &Rung) -> Self {
        let from = if rung.side == Side::Buy { 0.0 } else { 1.0 };
        Self { depth: -rung.ticks, from, to: from + 1.0, energy: rung.energy }
    }

    fn part_at(self, mark: Mark) -> f64 {
        mark.within(Mark { depth: self.depth, part: self.from }, Mark { depth: self.depth, part: self.to }).part
    }

    fn between(self, first: Mark, last: Mark) -> Option<Self> {
        Some(Self { from: self.part_at(first), to: self.part_at(last), ..self }).filter(|cut| cut.from < cut.to)
    }

    fn load(self) -> f64 {
        self.energy * (self.to - self.from)
    }
}

/// The mark at which the stretches add up to `load`. It sorts them if need be.
fn mark_of(stretches: &mut [Stretch], mut load: f64) -> Mark {
    let sum = |stretches: &[Stretch]| stretches.iter().map(|stretch| stretch.load()).sum::<f64>();
    if load <= 0.0 {
        return Mark::FIRST;
    } else if load >= sum(stretches) {
        return Mark::LAST;
    }
    stretches.sort_by(|a, b| a.depth.total_cmp(&b.depth));
    for equal in stretches.chunk_by(|a, b| a.depth == b.depth) {
        if sum(equal) >= load {
            return Mark { depth: equal[0].depth, part: part_of(equal, load) };
        }
        load -= sum(equal);
    }
    Mark::LAST
}

/// The same within one price.
fn part_of(equal: &[Stretch], load: f64) -> f64 {
    let until = |part: f64| equal.iter().map(|at| at.energy * (part.clamp(at.from, at.to) - at.from)).sum::<f64>();
    let mut ends: Vec<_> = equal.iter().flat_map(|stretch| [stretch.from, stretch.to]).collect();
    ends.sort_by(f64::total_cmp);
    let next = ends.partition_point(|&end| until(end) < load).clamp(1, ends.len() - 1);
    let (from, to) = (ends[next - 1], ends[next]);
    (from + (to - from) * (load - until(from)) / (until(to) - until(from))).min(to)
}

/// The mark of each place in one slot. The places' `loads` include the ladders' `trades`.
fn marks(
    network: &Network,
    rooms: &Rooms,
    slot: usize,
    ladders: &[Ladder],
    trades: &[f64],
    loads: &[f64],
) -> Vec<Mark> {
    let count = network.places.len();
    // For each place, the demand that can still be met, and how its load would change if none of that were.
    let (mut demand, mut change) = (vec![Vec::new(); count], vec![0.0; count]);
    for (ladder, trade) in ladders.iter().zip(trades) {
        demand[ladder.place] = ladder.rungs.iter().map(Stretch::of).collect();
        change[ladder.place] = ladder.least - trade;
    }
    // At a limit, the first and the last mark that keep it. With fees, the mark at which nothing flows.
    let mut ends = vec![(Mark::FIRST, Mark::LAST); count];
    for (place, at) in network.places.iter().enumerate().rev() {
        let (mut own, least) = (std::mem::take(&mut demand[place]), loads[place] + change[place]);
        let mut passed_on = Vec::new();
        let above = at.parent.map_or(&mut passed_on, |parent| &mut demand[parent]);
        if let Some(fee) = at.fee(slot) {
            let balance = mark_of(&mut own, fee.balance - least);
            let sides = [(Mark::FIRST, balance, ticks(fee.export)), (balance, Mark::LAST, -ticks(fee.import))];
            for (first, last, dearer) in sides {
                let side = own.iter().filter_map(|stretch| stretch.between(first, last));
                above.extend(side.map(|stretch| Stretch { depth: stretch.depth - dearer + 0.0, ..stretch }));
            }
            ends[place] = (balance, balance);
        } else {
            let room = rooms[place][slot];
            let [first, last] = [room.least, room.most].map(|end| mark_of(&mut own, end - least));
            let forced = own.iter().filter_map(|stretch| stretch.between(Mark::FIRST, first));
            change[place] += forced.map(Stretch::load).sum::<f64>();
            above.extend(own.iter().filter_map(|stretch| stretch.between(first, last)));
            ends[place] = (first, last);
        }
        if let Some(parent) = at.parent {
            change[parent] += change[place];
        }
    }
    let mut marks: Vec<Mark> = Vec::with_capacity(count);
    for (at, (first, last)) in network.places.iter().zip(ends) {
        let above = at.parent.map_or(Mark::at(ticks(network.prices[slot])), |parent| marks[parent]);
        marks.push(match at.fee(slot) {
            Some(fee) => first.within(above.dearer(ticks(fee.import)), above.dearer(-ticks(fee.export))),
            None => above.within(first, last),
        });
    }
    marks
}

/// The mark of each place in one slot of a draft.
pub(super) fn marks_of(fleet: &Fleet, rooms: &Rooms, draft: &Draft, slot: usize) -> Vec<Mark> {
    let trades = draft.trades.get(slot).map_or(&[][..], Vec::as_slice);
    marks(&fleet.network, rooms, slot, fleet.book.in_slot(slot), trades, &column(&draft.load, slot))
}

/// Replaces the draft's trades by the best ones for its schedules.
pub(crate) fn settle(fleet: &Fleet, rooms: &Rooms, draft: &mut Draft) {
    fleet.book.retrade(draft, |slot, ladders, trades, loads| {
        let marks = marks(&fleet.network, rooms, slot, ladders, trades, loads);
        for (ladder, trade) in ladders.iter().zip(trades) {
            let load = |&rung: &Rung| rung.side.load(Energy(rung.energy * marks[ladder.place].share(rung))).0;
            let before = std::mem::replace(trade, ladder.rungs.iter().map(load).sum());
            fleet.network.path(ladder.place).for_each(|place| loads[place] += *trade - before);
        }
    });
}

/// How much of each of the fleet's bids is accepted around the draft's schedules.
pub(crate) fn accepted(fleet: &Fleet, draft: &Draft, bids: &[Bid]) -> Vec<Energy> {
    let network = &fleet.network;
    let slots = (0..fleet.book.0.len()).into_par_iter();
    let marks: Vec<_> = slots.map(|slot| marks_of(fleet, &network.rooms, draft, slot)).collect();
    let share = |bid: &Bid| {
        let (slot, place, ticks) =
            (network.index(bid.start), network.place_at(&bid.location), ticks(bid.price.per_kwh()));
        let ladders = fleet.book.in_slot(slot);
        let rungs = &ladders[ladders.partition_point(|ladder| ladder.place < place)].rungs;
        marks[slot][place].share(rungs[rungs.partition_point(|rung| (-rung.ticks, rung.side) < (-ticks, bid.side))])
    };
    let amount = |bid: &Bid| match if bid.energy.0 > 0.0 { share(bid) } else { 0.0 } {
        1.0 => bid.energy,
        // Three tenths of 100 should read 30.
        share => Energy(((bid.energy.0 * share * 1e12).round() / 1e12).min(bid.energy.0)),
    };
    bids.par_iter().map(amount).collect()
}
