//! What each slice of an offer costs, as a rising marginal price over the energy that the slice stores.

use flexoffer::Efficiency;

use super::{
    Settings,
    view::{Terms, View, stairs_from},
};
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
    kinks: Vec<Kink>,
}

/// The marginal price of one slice over the energy that it draws, as a sum of terms.
struct Marginal<'a> {
    low: f64,
    high: f64,
    /// At `low`.
    price: f64,
    slope: f64,
    kinks: &'a mut Vec<Kink>,
}

/// The kWh that are stored for each one drawn, and the reverse.
#[derive(Clone, Copy)]
struct Rate {
    stored: f64,
    drawn: f64,
}

#[derive(Debug, Clone, Copy)]
struct Kink {
    at: f64,
    step: f64,
    slope: f64,
}

impl Marginal<'_> {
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

    /// From one point to another, the price rises by a slope.
    fn ramp(&mut self, from: f64, to: f64, slope: f64) {
        self.price += slope * (self.low.min(to) - from).max(0.0);
        if to > self.low.max(from) {
            self.dearer_above(Kink { at: from.max(self.low), step: 0.0, slope });
            self.dearer_above(Kink { at: to, step: 0.0, slope: -slope });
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
            let cell = level.cells[slot];
            let slope = cell.stiffness * overlap.of_slice / reach;
            let drawing = |load: f64| now + (load - cell.load) * reach;
            match &level.terms {
                Terms::Limit { fine } => {
                    let step = fine * overlap.of_slice;
                    self.dearer_above(Kink { at: drawing(cell.room.most), step, slope });
                    self.cheaper_below(Kink { at: drawing(cell.room.least), step, slope });
                }
                Terms::Ramp(fees) => {
                    self.price -= fees[slot].export * overlap.of_slice;
                    self.ramp(drawing(cell.room.least), drawing(cell.room.most), slope);
                }
                Terms::Stairs(stairs) => {
                    let (stairs, high) = (stairs_from(&stairs[slot], cell.load + (self.low - now) / reach), self.high);
                    self.price += stairs[0].price * overlap.of_slice;
                    for pair in stairs.windows(2).take_while(|pair| drawing(pair[0].until) < high) {
                        let step = (pair[1].price - pair[0].price) * overlap.of_slice;
                        self.dearer_above(Kink { at: drawing(pair[0].until), step, slope: 0.0 });
                    }
                }
            }
        }
    }

    /// Appends the price as pieces of stored energy, and says how many of them discharge.
    #[inline(always)]
    fn cut(self, [discharge, charge]: [Rate; 2], flat: f64, pieces: &mut Vec<Piece>) -> usize {
        let Self { low: mut at, high, mut price, mut slope, kinks } = self;
        let piece = |at: f64, until: f64, price: f64, slope: f64| {
            let (rate, rise) = (if at < 0.0 { discharge } else { charge }, slope * (until - at));
            // Next to no rise would mean dividing by next to nothing.
            let to = if rise > flat + 1e-9 * price.abs() { price + rise } else { price };
            Piece { from: price * rate.drawn, to: to * rate.drawn, length: (until - at) * rate.stored }
        };
        if kinks.len() > 1 {
            kinks.sort_unstable_by(|a, b| a.at.total_cmp(&b.at));
        }
        let mut discharging = 0;
        for kink in kinks.iter() {
            if kink.at > at {
                pieces.push(piece(at, kink.at, price, slope));
                discharging += usize::from(at < 0.0);
            }
            (at, price, slope) = (kink.at, price + slope * (kink.at - at) + kink.step, slope + kink.slope);
        }
        if high > at {
            pieces.push(piece(at, high, price, slope));
        }
        discharging
    }
}

impl Curves {
    /// The curves for a start in slot `first`. The view's load includes `now`, the present energy of each slice.
    pub fn build(&mut self, task: &Task, first: usize, now: &[f64], view: &View, settings: &Settings) {
        let (Self { pieces, slices, kinks, .. }, offer) = (&mut *self, task.offer);
        pieces.clear();
        slices.clear();
        let Efficiency { charge, discharge } = offer.efficiency;
        let rates = [Rate { stored: 1.0 / discharge, drawn: discharge }, Rate { stored: charge, drawn: 1.0 / charge }];
        let mut floor_cost = task.deviation_cost(offer.slices.iter().map(|slice| slice.energy.lower.0));
        let mut overlaps = task.overlaps.chunk_by(|a, b| a.slice == b.slice);
        for (k, slice) in offer.slices.iter().enumerate() {
            let (low, high, now) = (slice.energy.lower.0, slice.energy.upper.0, now.get(k).copied().unwrap_or(0.0));
            kinks.clear();
            let mut marginal =
                Marginal { low, high, price: settings.smoothing * low, slope: settings.smoothing, kinks };
            if task.overlaps.is_empty() {
                marginal.add_slot(view, first + k, Overlap { slice: k, slot: k, of_slice: 1.0, of_slot: 1.0 }, now);
            } else {
                for &overlap in overlaps.next().unwrap_or_default() {
                    marginal.add_slot(view, first + overlap.slot, overlap, now);
                }
            }
            floor_cost += marginal.price * low;
            if let (Some(term), Some(default)) = (offer.price_terms.get(k), &offer.default_schedule) {
                let step = term.upper.per_kwh() - term.lower.per_kwh();
                marginal.price -= term.upper.per_kwh();
                marginal.dearer_above(Kink { at: default.energy[k].0, step, slope: 0.0 });
            }
            if low < 0.0 && high > 0.0 {
                // A trace of wear keeps a battery from cycling between equal prices, and marks where it turns round.
                marginal.price -= settings.wear;
                marginal.kinks.push(Kink { at: 0.0, step: 2.0 * settings.wear, slope: 0.0 });
            }
            let start = pieces.len();
            let turn = start + marginal.cut(rates, settings.flat, pieces);
            if start < turn && turn < pieces.len() && pieces[turn - 1].to > pieces[turn].from {
                if settings.relaxed {
                    pieces[start..].sort_by(|a, b| a.from.total_cmp(&b.from));
                } else {
                    // An idle battery tries the two directions in turn, which finds the gain in cycling.
                    let keep_charge = if now.abs() < 1e-9 { (first + k).is_multiple_of(2) } else { now > 0.0 };
                    let (discharge, charge) = pieces[start..].split_at_mut(turn - start);
                    make_convex(discharge, charge, keep_charge);
                }
            }
            slices.push((low * rates[usize::from(low >= 0.0)].stored, start, pieces.len()));
        }
        self.floor_cost = floor_cost;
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
