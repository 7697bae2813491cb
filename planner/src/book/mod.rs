//! Plain bids, as a ladder of prices for each slot and place.
//!
//! A sale that is not accepted is as good as a purchase that is. So a ladder starts with all its sales accepted, and
//! each rung, of either side, adds load as the price falls past it.

mod merit;
mod pricing;
mod residual;

use std::ops::Range;

use flexoffer::{Bid, Energy, Side};
use rayon::prelude::*;

pub(crate) use self::{
    merit::{accepted, settle},
    pricing::Pricing,
    residual::trade,
};
use crate::{
    fleet::Draft,
    network::{Network, Room, Table},
};

/// Prices are compared as whole billionths per MWh, so that adding and taking off fees keeps equal prices equal.
const TICKS_PER_PRICE: f64 = 1e9;
const TICKS_PER_KWH_PRICE: f64 = 1000.0 * TICKS_PER_PRICE;

fn ticks(per_kwh: f64) -> f64 {
    (per_kwh * TICKS_PER_KWH_PRICE).round() + 0.0
}

/// For each slot its ladders, in the order of their places. Empty if there are no bids.
#[derive(Default, Clone)]
pub(crate) struct Book(Vec<Vec<Ladder>>);

/// The net load of each of a book's ladders.
pub(crate) type Trades = Vec<Vec<f64>>;

#[derive(Clone)]
struct Ladder {
    place: usize,
    /// The load with every sale and no purchase.
    least: f64,
    /// The dearest first, and at one price the purchase before the sale.
    rungs: Vec<Rung>,
}

/// All equal bids at one place.
#[derive(Clone, Copy)]
struct Rung {
    ticks: f64,
    side: Side,
    energy: f64,
    /// The ladder's load once it has climbed past this rung.
    until: f64,
}

impl Rung {
    fn price(self) -> f64 {
        self.ticks / TICKS_PER_KWH_PRICE
    }
}

impl Ladder {
    fn new(place: usize, bids: impl Iterator<Item = Rung>) -> Self {
        let mut rungs: Vec<Rung> = Vec::new();
        for bid in bids {
            match rungs.last_mut() {
                Some(rung) if (rung.ticks, rung.side) == (bid.ticks, bid.side) => rung.energy += bid.energy,
                _ => rungs.push(bid),
            }
        }
        let least = -rungs.iter().filter(|rung| rung.side == Side::Sell).map(|rung| rung.energy).sum::<f64>();
        let mut until = least;
        for rung in &mut rungs {
            until += rung.energy;
            rung.until = until;
        }
        Self { place, least, rungs }
    }

    /// What the sellers ask, less what the buyers bid, for the best way to make this load.
    fn cost(&self, load: f64) -> f64 {
        let cost = |rung: &Rung| {
            let left = (rung.until - load).clamp(0.0, rung.energy);
            rung.price() * if rung.side == Side::Sell { left } else { left - rung.energy }
        };
        self.rungs.iter().map(cost).sum()
    }

    /// What the bidders gain at one price.
    fn surplus(&self, price: f64) -> f64 {
        self.rungs.iter().map(|rung| rung.side.load(Energy(rung.energy * (rung.price() - price))).0.max(0.0)).sum()
    }

    /// The load at which the bids meet a price that rises with it, and is straight between its `bends`.
    fn meet(&self, price_at: impl Fn(f64) -> f64, bends: impl Iterator<Item = f64>) -> f64 {
        let passed = self.rungs.partition_point(|rung| rung.price() >= price_at(rung.until));
        let start = self.rungs[..passed].last().map_or(self.least, |rung| rung.until);
        let Some(rung) = self.rungs.get(passed) else { return start };
        let gain_at = |load: f64| (load, rung.price() - price_at(load));
        let mut low = gain_at(start);
        if low.1 <= 0.0 {
            return start;
        }
        let mut high = gain_at(rung.until);
        for bend in bends {
            if low.0 < bend && bend < high.0 {
                let at = gain_at(bend);
                *if at.1 > 0.0 { &mut low } else { &mut high } = at;
            }
        }
        low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1)
    }
}

impl Book {
    pub fn new(bids: &[Bid], network: &Network) -> Self {
        let mut slots = vec![Vec::new(); network.prices.len()];
        for bid in bids.iter().filter(|bid| bid.energy.0 > 0.0) {
            let rung = Rung { ticks: ticks(bid.price.per_kwh()), side: bid.side, energy: bid.energy.0, until: 0.0 };
            slots[network.index(bid.start)].push((network.place_at(&bid.location), rung));
        }
        let ladders = |mut bids: Vec<(usize, Rung)>| {
            bids.sort_by(|(a, x), (b, y)| a.cmp(b).then(y.ticks.total_cmp(&x.ticks)).then(x.side.cmp(&y.side)));
            let places = bids.chunk_by(|a, b| a.0 == b.0);
            places.map(|bids| Ladder::new(bids[0].0, bids.iter().map(|bid| bid.1))).collect()
        };
        Self::of(slots.into_par_iter().map(ladders).collect())
    }

    fn of(slots: Vec<Vec<Ladder>>) -> Self {
        if slots.iter().all(Vec::is_empty) { Self::default() } else { Self(slots) }
    }

    /// The bids at the places to which `renumber` gives a new number.
    pub fn part(&self, renumber: impl Fn(usize) -> Option<usize>) -> Self {
        let moved = |ladder: &Ladder| Some(Ladder { place: renumber(ladder.place)?, ..ladder.clone() });
        Self::of(self.0.iter().map(|ladders| ladders.iter().filter_map(moved).collect()).collect())
    }

    /// Puts the trades of the [`part`](Self::part) at these places among those of the whole.
    pub fn copy_trades(&self, places: &Range<usize>, part: &Trades, whole: &mut Trades) {
        for ((ladders, part), whole) in self.0.iter().zip(part).zip(whole) {
            let first = ladders.partition_point(|ladder| ladder.place < places.start);
            whole[first..first + part.len()].copy_from_slice(part);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn no_trades(&self) -> Trades {
        self.0.iter().map(|ladders| vec![0.0; ladders.len()]).collect()
    }

    /// Each rung's slot and price.
    pub fn prices(&self) -> impl Iterator<Item = (usize, f64)> {
        self.ladders().flat_map(|(slot, ladder)| ladder.rungs.iter().map(move |rung| (slot, rung.price())))
    }

    /// Adds each ladder's volume to a table, without the pull that one huge bid has on a sum.
    pub fn add_sizes(&self, sizes: &mut Table) {
        let typical = median(self.ladders().flat_map(|(_, ladder)| ladder.rungs.iter().map(|rung| rung.energy)));
        for (slot, ladder) in self.ladders() {
            sizes[ladder.place][slot] += ladder.rungs.iter().map(|rung| rung.energy.min(typical)).sum::<f64>();
        }
    }

    pub fn cost(&self, trades: &Trades) -> f64 {
        self.ladders().zip(trades.iter().flatten()).fold(0.0, |sum, ((_, ladder), &load)| sum + ladder.cost(load))
    }

    /// What all bidders would gain at the market price plus the tolls above them.
    pub fn surplus(&self, network: &Network, tolls: &Table) -> f64 {
        let price =
            |slot: usize, place| network.prices[slot] + network.path(place).map(|at| tolls[at][slot]).sum::<f64>();
        self.ladders().map(|(slot, ladder)| ladder.surplus(price(slot, ladder.place))).sum()
    }

    /// Lets each ladder in turn give its best answer to the load of all else. `toll` is what a place asks in a slot at
    /// a load, and it bends only at the ends of that `cell`'s room.
    pub fn respond(
        &self,
        network: &Network,
        draft: &mut Draft,
        toll: &(impl Fn(usize, usize, f64) -> f64 + Sync),
        cell: &(impl Fn(usize, usize) -> (Room, f64) + Sync),
    ) {
        self.retrade(draft, |slot, ladders, trades, loads| {
            for (ladder, trade) in ladders.iter().zip(trades) {
                let (path, now) = (|| network.path(ladder.place), *trade);
                let price_at = |load: f64| {
                    network.prices[slot] + path().map(|at| toll(at, slot, loads[at] + (load - now))).sum::<f64>()
                };
                let bends = path().flat_map(|at| {
                    let (room, others) = (cell(at, slot).0, loads[at] - now);
                    [room.least - others, room.most - others]
                });
                *trade = ladder.meet(price_at, bends);
                path().for_each(|at| loads[at] += *trade - now);
            }
        });
    }

    /// Slots do not affect each other, so all at once may `change` their trades and, with them, the places' loads.
    fn retrade(&self, draft: &mut Draft, change: impl Fn(usize, &[Ladder], &mut [f64], &mut [f64]) + Sync) {
        let slots =
            self.0.par_iter().zip(&mut draft.trades).enumerate().filter(|(_, (ladders, _))| !ladders.is_empty());
        let changed = slots.map(|(slot, (ladders, trades))| {
            let mut loads = column(&draft.load, slot);
            change(slot, ladders, trades, &mut loads);
            (slot, loads)
        });
        for (slot, loads) in changed.collect::<Vec<_>>() {
            draft.load.iter_mut().zip(loads).for_each(|(row, load)| row[slot] = load);
        }
    }

    fn ladders(&self) -> impl Iterator<Item = (usize, &Ladder)> {
        self.0.iter().enumerate().flat_map(|(slot, ladders)| ladders.iter().map(move |ladder| (slot, ladder)))
    }

    fn in_slot(&self, slot: usize) -> &[Ladder] {
        self.0.get(slot).map_or(&[], Vec::as_slice)
    }
}

fn column(table: &Table, slot: usize) -> Vec<f64> {
    table.iter().map(|row| row[slot]).collect()
}

/// Zero if there are no values.
pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    let middle = values.len() / 2;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(middle, f64::total_cmp).1 }
}
