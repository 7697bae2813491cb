//! One price for each place and slot, at which every bid is content with what it got.
//!
//! Going up, the bids and the flows narrow each place's price to a range. Going down, each place picks from its range.

use flexoffer::Side;
use rayon::prelude::*;

use super::{TICKS_PER_KWH_PRICE, TICKS_PER_PRICE, merit::marks_of, ticks};
use crate::{
    fleet::{Draft, Fleet},
    network::{Rooms, TOLERANCE, Table},
};

/// The planner's tolls are not exact, so prices that come from them are rounded to so many ticks: a hundredth per MWh.
const TOLL_TICKS: f64 = TICKS_PER_PRICE / 100.0;

pub(crate) struct Pricing<'a> {
    pub fleet: &'a Fleet<'a>,
    pub rooms: &'a Rooms,
    /// Its bids are settled.
    pub draft: &'a Draft,
    /// They count only where an offer has a choice.
    pub tolls: Option<&'a Table>,
    /// The price per kWh behind a limit that is passed.
    pub cap: f64,
}

/// In ticks. An end may be infinite.
#[derive(Clone, Copy)]
struct Span(f64, f64);

impl Span {
    const ANY: Self = Self(f64::NEG_INFINITY, f64::INFINITY);

    fn narrow(&mut self, to: Self) {
        *self = Self(self.0.max(to.0), self.1.min(to.1));
    }

    fn nearest(self, price: f64) -> f64 {
        price.max(self.0).min(self.1)
    }

    /// With one end, that end.
    fn middle(self) -> Option<f64> {
        [((self.0 + self.1) / 2.0).round(), self.0, self.1].into_iter().find(|price| price.is_finite())
    }
}

impl Pricing<'_> {
    /// Per MWh, by slot and place. Without `outside` prices, only islands have one.
    pub fn prices(&self, outside: bool) -> Vec<Vec<Option<f64>>> {
        let choices = self.fleet.choices();
        let in_slot = |slot| {
            let prices = self.in_slot(slot, outside, &choices).into_iter();
            prices.map(|price| Some(price? / TICKS_PER_PRICE + 0.0)).collect()
        };
        (0..self.fleet.network.prices.len()).into_par_iter().map(in_slot).collect()
    }

    /// What each place adds to the price above it. These are often better tolls than the ones that they came from.
    pub fn tolls(&self) -> Table {
        let network = &self.fleet.network;
        let mut tolls = network.zeros();
        for (slot, prices) in self.prices(true).into_iter().enumerate() {
            let per_kwh = |place: usize| prices[place].unwrap_or(0.0) * TICKS_PER_PRICE / TICKS_PER_KWH_PRICE;
            for (place, at) in network.places.iter().enumerate() {
                let toll = per_kwh(place) - at.parent.map_or(network.prices[slot], per_kwh);
                let room = self.rooms[place][slot];
                let most_at = |limit: f64| if limit.is_finite() { self.fleet.fine } else { 0.0 };
                tolls[place][slot] = match &at.charge {
                    Some(charge) => charge.toll(slot, self.draft.load[place][slot], toll, 0.0),
                    None => toll.clamp(-most_at(room.least), most_at(room.most)),
                };
            }
        }
        tolls
    }

    fn in_slot(&self, slot: usize, outside: bool, choices: &Table) -> Vec<Option<f64>> {
        let (network, cap) = (&self.fleet.network, ticks(self.cap));
        let spans = self.spans(slot);
        let mut prices: Vec<Option<f64>> = Vec::with_capacity(spans.len());
        // What offers were asked at each place.
        let mut asked: Vec<f64> = Vec::with_capacity(spans.len());
        for (place, (at, span)) in network.places.iter().zip(spans).enumerate() {
            let (room, load) = (self.rooms[place][slot], self.draft.load[place][slot]);
            let toll = self.tolls.map_or(0.0, |tolls| tolls[place][slot]);
            asked.push(at.parent.map_or(network.prices[slot], |parent| asked[parent]) + toll);
            let above = at.parent.map_or(outside.then(|| ticks(network.prices[slot])), |parent| prices[parent]);
            let by_planner = Span(-cap, cap).nearest((ticks(asked[place]) / TOLL_TICKS).round() * TOLL_TICKS);
            let (has_choice, mut markup) =
                (self.tolls.is_some() && choices[place][slot] > 0.0, self.markup(place, slot));
            let wish = if room.overload(load) > 0.0 {
                Some(cap.copysign(room.excess(load)))
            } else if room.is_island() {
                if has_choice { Some(by_planner) } else { span.middle().or(above) }
            } else if has_choice && ticks(toll).abs() >= TOLL_TICKS / 2.0 {
                // Indivisible offers press on a limit without quite reaching it.
                if at.charge.is_none() {
                    markup = if toll > 0.0 { Span(markup.0, f64::INFINITY) } else { Span(f64::NEG_INFINITY, markup.1) };
                }
                above.and(Some(by_planner))
            } else {
                above
            };
            let allowed = above.map_or(Span::ANY, |above| Span(above + markup.0, above + markup.1));
            prices.push(wish.map(|wish| span.nearest(allowed.nearest(wish))));
        }
        prices
    }

    /// For each place, the prices at which all bids at and below it can be content.
    fn spans(&self, slot: usize) -> Vec<Span> {
        let marks = marks_of(self.fleet, self.rooms, self.draft, slot);
        let mut spans = vec![Span::ANY; marks.len()];
        for ladder in self.fleet.book.in_slot(slot) {
            for &rung in &ladder.rungs {
                let (share, span) = (marks[ladder.place].share(rung), &mut spans[ladder.place]);
                let load_share = if rung.side == Side::Buy { share } else { 1.0 - share };
                if load_share > 0.0 {
                    span.1 = span.1.min(rung.ticks);
                }
                if load_share < 1.0 {
                    span.0 = span.0.max(rung.ticks);
                }
            }
        }
        for (place, at) in self.fleet.network.places.iter().enumerate().rev() {
            if let Some(parent) = at.parent {
                let (span, markup) = (spans[place], self.markup(place, slot));
                spans[parent].narrow(Span(span.0 - markup.1, span.1 - markup.0));
            }
        }
        spans
    }

    /// What a place may add to the price above it, given what flows through it.
    fn markup(&self, place: usize, slot: usize) -> Span {
        let (room, load) = (self.rooms[place][slot], self.draft.load[place][slot]);
        let tolerance = TOLERANCE + 1e-12 * load.abs();
        match self.fleet.network.places[place].fee(slot) {
            Some(fee) => {
                let (export, import) = (-ticks(fee.export), ticks(fee.import));
                let flow = load - fee.balance;
                Span(if flow > tolerance { import } else { export }, if flow < -tolerance { export } else { import })
            }
            None => Span(
                if load <= room.least + tolerance { f64::NEG_INFINITY } else { 0.0 },
                if load >= room.most - tolerance { f64::INFINITY } else { 0.0 },
            ),
        }
    }
}
