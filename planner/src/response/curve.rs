//! What each slice of an offer costs, as a rising marginal price over the energy that the slice stores.

use flexoffer::{Energy, Offer};

use super::{Settings, view::View};
use crate::task::{Overlap, Task};

/// A stretch of stored energy along which the price rises evenly. If it does not rise, the piece is flat.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub from: f64,
    pub to: f64,
    pub length: f64,
}

/// One slice's curve: it stores at least `least`, and then its pieces in order.
#[derive(Debug, Clone, Copy)]
pub(super) struct Curve<'a> {
    pub least: f64,
    pub pieces: &'a [Piece],
}

/// The curves of all slices. The memory is used again from offer to offer.
#[derive(Default)]
pub(super) struct Curves {
    pieces: Vec<Piece>,
    /// For each slice, the least that it stores and the range of its pieces.
    slices: Vec<(f64, usize, usize)>,
    /// The cost if every slice drew its lower bound, leaving limits aside.
    floor_cost: f64,
    marginal: Marginal,
}

/// The marginal price of one slice over the energy that it draws, as a sum of terms.
#[derive(Default)]
struct Marginal {
    low: f64,
    high: f64,
    /// At `low`.
    price: f64,
    slope: f64,
    kinks: Vec<Kink>,
}

#[derive(Debug, Clone, Copy)]
struct Kink {
    at: f64,
    step: f64,
    slope: f64,
}

impl Marginal {
    /// Above the kink, the price is higher by its step and slope.
    #[inline(always)]
    fn dearer_above(&mut self, kink: Kink) {
        if kink.at <= self.low {
            self.price += kink.step + kink.slope * (self.low - kink.at);
            self.slope += kink.slope;
        } else if kink.at < self.high {
            self.kinks.push(kink);
        }
    }

    /// Below the kink, the price is lower by its step and slope.
    #[inline(always)]
    fn cheaper_below(&mut self, kink: Kink) {
        if kink.at > self.low {
            self.price -= kink.step + kink.slope * (kink.at - self.low);
            self.slope += kink.slope;
            if kink.at < self.high {
                self.kinks.push(Kink { slope: -kink.slope, ..kink });
            }
        }
    }

    /// Adds the price and limits of a slot, for a slice that now draws `now`.
    ///
    /// Slices that share a slot share its remaining room by their time in it, so that they cannot all take the same.
    #[inline(always)]
    fn add_slot(&mut self, view: &View, slot: usize, overlap: Overlap, now: f64) {
        let reach = overlap.of_slot / overlap.of_slice;
        self.price += view.prices[slot] * overlap.of_slice;
        for level in &view.levels {
            let cell = level[slot];
            let (step, slope) = (view.fine * overlap.of_slice, cell.stiffness * overlap.of_slice / reach);
            self.dearer_above(Kink { at: now + (cell.room.most - cell.load) * reach, step, slope });
            self.cheaper_below(Kink { at: now + (cell.room.least - cell.load) * reach, step, slope });
        }
    }
}

impl Curves {
    /// The curves for a start in slot `first`. The view's load includes `now`, the present energy of each slice.
    pub fn build(&mut self, task: &Task, first: usize, now: &[f64], view: &View, settings: &Settings) {
        self.pieces.clear();
        self.slices.clear();
        self.floor_cost = task.deviation_cost(task.offer.slices.iter().map(|slice| slice.energy.lower.0));
        let offer = task.offer;
        let mut overlaps = task.overlaps.chunk_by(|a, b| a.slice == b.slice);
        for (k, slice) in offer.slices.iter().enumerate() {
            let (low, high, now) = (slice.energy.lower.0, slice.energy.upper.0, now.get(k).copied().unwrap_or(0.0));
            let marginal = &mut self.marginal;
            (marginal.low, marginal.high) = (low, high);
            (marginal.price, marginal.slope) = (settings.smoothing * low, settings.smoothing);
            marginal.kinks.clear();
            match overlaps.next() {
                None => {
                    let whole = Overlap { slice: k, slot: k, of_slice: 1.0, of_slot: 1.0 };
                    marginal.add_slot(view, first + k, whole, now);
                }
                Some(some) => some.iter().for_each(|&part| marginal.add_slot(view, first + part.slot, part, now)),
            }
            self.floor_cost += marginal.price * low;
            if let (Some(term), Some(default)) = (offer.price_terms.get(k), &offer.default_schedule) {
                let step = term.upper.per_kwh() - term.lower.per_kwh();
                marginal.price -= term.upper.per_kwh();
                marginal.dearer_above(Kink { at: default.energy[k].0, step, slope: 0.0 });
            }
            // A trace of wear keeps a battery from cycling between equal prices, and marks where its losses change.
            marginal.price -= settings.wear;
            marginal.dearer_above(Kink { at: 0.0, step: 2.0 * settings.wear, slope: 0.0 });
            let start = self.pieces.len();
            let discharging = self.cut_into_pieces(offer, settings.flat);
            let (discharge, charge) = self.pieces[start..].split_at_mut(discharging);
            if discharge.last().zip(charge.first()).is_some_and(|(out, back_in)| out.to > back_in.from) {
                if settings.relaxed {
                    self.pieces[start..].sort_by(|a, b| a.from.total_cmp(&b.from));
                } else {
                    // An idle battery tries the two directions in turn, which finds the gain in cycling.
                    make_convex(discharge, charge, if now.abs() < 1e-9 { (first + k).is_multiple_of(2) } else { now > 0.0 });
                }
            }
            self.slices.push((offer.efficiency.stored(Energy(low)).0, start, self.pieces.len()));
        }
    }

    /// Appends the marginal price as pieces of stored energy, and says how many of them discharge.
    #[inline(always)]
    fn cut_into_pieces(&mut self, offer: &Offer, flat: f64) -> usize {
        let Marginal { low: mut at, high, mut price, mut slope, ref mut kinks } = self.marginal;
        if kinks.len() > 1 {
            kinks.sort_unstable_by(|a, b| a.at.total_cmp(&b.at));
        }
        let (charge, discharge) = (offer.efficiency.charge, offer.efficiency.discharge);
        let mut discharging = 0;
        let mut advance = |kink: Kink| {
            if kink.at > at {
                let end = price + slope * (kink.at - at);
                let (stored, drawn) = if at < 0.0 { (1.0 / discharge, discharge) } else { (charge, 1.0 / charge) };
                // Next to no rise would mean dividing by next to nothing.
                let to = if end - price > flat + 1e-9 * price.abs() { end } else { price };
                self.pieces.push(Piece { from: price * drawn, to: to * drawn, length: (kink.at - at) * stored });
                discharging += usize::from(at < 0.0);
                (at, price) = (kink.at, end);
            }
            price += kink.step;
            slope += kink.slope;
        };
        kinks.iter().copied().for_each(&mut advance);
        advance(Kink { at: high, step: 0.0, slope: 0.0 });
        discharging
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Curve<'_>> + ExactSizeIterator {
        self.slices.iter().map(|&(least, start, end)| Curve { least, pieces: &self.pieces[start..end] })
    }

    /// The cost of storing these amounts, where the view had no limits.
    pub fn cost(&self, stored: &[f64]) -> f64 {
        self.floor_cost + self.iter().zip(stored).map(|(curve, &stored)| curve.cost(stored)).sum::<f64>()
    }
}

impl Curve<'_> {
    pub fn most(self) -> f64 {
        self.pieces.iter().fold(self.least, |sum, piece| sum + piece.length)
    }

    /// What it costs to store this much instead of the least.
    pub fn cost(self, stored: f64) -> f64 {
        let (mut left, mut cost) = (stored - self.least, 0.0);
        for piece in self.pieces {
            let taken = left.min(piece.length).max(0.0);
            let rise = if piece.to > piece.from { (piece.to - piece.from) * taken / piece.length } else { 0.0 };
            cost += taken * (piece.from + rise / 2.0);
            left -= taken;
        }
        cost
    }
}

/// At a negative price, losses make the marginal price drop where discharging turns into charging, and a solver would
/// do both at once. This keeps the true prices of one direction, and makes the other look worse until the drop is gone.
fn make_convex(discharge: &mut [Piece], charge: &mut [Piece], keep_charge: bool) {
    let drop = discharge[discharge.len() - 1].to - charge[0].from;
    let (pieces, shift) = if keep_charge { (discharge, -drop) } else { (charge, drop) };
    for piece in pieces {
        (piece.from, piece.to) = (piece.from + shift, piece.to + shift);
    }
}
