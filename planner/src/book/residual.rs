//! A sweep in which each offer sees what its energy truly costs, with all bids cleared anew around it.
//!
//! On an island no offer can move unless some bid moves too. So the offers at a place are shown the demand of the
//! whole rest of the grid as one curve for each slot. Halving the list of a place's branches builds all those curves
//! in about the time that it takes to sort the bids.

use std::ops::Range;

use super::settle;
use crate::{
    fleet::{Draft, Fleet},
    network::{Room, Rooms, add},
    response::{Cell, Level, Responder, Settings, Stair, Terms, View},
    task::Choice,
};

/// Each level of the tree takes memory for the bids below it, and room on the stack.
const MAX_DEPTH: usize = 64;

/// The load at the highest prices, and the steps by which it grows as the price falls.
#[derive(Default, Clone)]
struct Demand {
    least: f64,
    steps: Vec<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    price: f64,
    load: f64,
}

impl Demand {
    fn most(&self) -> f64 {
        self.steps.iter().fold(self.least, |sum, step| sum + step.load)
    }

    fn sum<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum.least += part.least;
            sum.steps.extend_from_slice(&part.steps);
        }
        sum.steps.sort_by(|a, b| b.price.total_cmp(&a.price));
        sum
    }

    /// The steps' parts that lie between two loads.
    fn between(&self, from: f64, to: f64) -> impl Iterator<Item = Step> {
        let mut end = self.least;
        self.steps.iter().filter_map(move |step| {
            let start = end;
            end += step.load;
            Some(Step { load: end.min(to) - start.max(from), ..*step }).filter(|part| part.load > 0.0)
        })
    }

    /// As seen across a link that makes load below `room` worth `gain` more, and load above it `loss` less.
    fn across(&self, room: Room, gain: f64, loss: f64) -> Self {
        let zones =
            [(f64::NEG_INFINITY, room.least, gain), (room.least, room.most, 0.0), (room.most, f64::INFINITY, -loss)];
        let shifted =
            |(from, to, by): (f64, f64, f64)| self.between(from, to).map(move |at| Step { price: at.price + by, ..at });
        Self { least: self.least, steps: zones.into_iter().flat_map(shifted).collect() }
    }

    /// The price of load that this demand must give way to.
    fn stairs(&self) -> Vec<Stair> {
        let mut load = self.least;
        let stair = |step: &Step| {
            let until = -load;
            load += step.load;
            Stair { until, price: step.price }
        };
        let mut stairs: Vec<_> = self.steps.iter().map(stair).collect();
        stairs.reverse();
        let price = stairs.pop().map_or(0.0, |last| last.price);
        stairs.push(Stair { until: f64::INFINITY, price });
        stairs
    }
}

/// The offers at a place, its bids, or one of the places below it with all that it holds.
struct Part {
    kind: Kind,
    /// One for each slot.
    demand: Vec<Demand>,
    /// The most by which its offers can change its load in a slot.
    swing: f64,
}

enum Kind {
    Offers(Range<usize>),
    Bids,
    Place(usize, Vec<Part>),
}

struct Walk<'a> {
    fleet: &'a Fleet<'a>,
    rooms: &'a Rooms,
    choices: &'a mut [Choice],
    held: Option<usize>,
    responder: Responder,
}

/// Lets each offer in turn, but for one that is `held`, take its truly cheapest schedule, and settles the bids. It does
/// nothing, and says so, if the grid is too deep.
pub(crate) fn trade(fleet: &Fleet, rooms: &Rooms, draft: &mut Draft, held: Option<usize>) -> bool {
    let network = &fleet.network;
    if (0..network.places.len()).any(|place| network.path(place).nth(MAX_DEPTH).is_some()) {
        return false;
    }
    let mut walk = Walk { fleet, rooms, choices: &mut draft.choices, held, responder: Responder::default() };
    let mut whole = walk.tree();
    let outside = |(demand, &price): (&Demand, &f64)| {
        let (least, most) = (demand.least - whole[0].swing, demand.most() + whole[0].swing);
        Demand { least: -most, steps: vec![Step { price, load: most - least }] }
    };
    let outside = whole[0].demand.iter().zip(&network.prices).map(outside).collect();
    walk.visit(&mut whole, outside);
    *draft = fleet.draft(std::mem::take(&mut draft.choices));
    settle(fleet, rooms, draft);
    true
}

impl Walk<'_> {
    /// A list with the whole grid as its only part.
    fn tree(&self) -> Vec<Part> {
        let (network, book) = (&self.fleet.network, &self.fleet.book);
        let mut parts: Vec<Vec<Part>> = network.places.iter().map(|_| Vec::new()).collect();
        for (slot, ladder) in book.ladders() {
            let parts = &mut parts[ladder.place];
            if parts.is_empty() {
                parts.push(Part { kind: Kind::Bids, demand: vec![Demand::default(); book.0.len()], swing: 0.0 });
            }
            let steps = ladder.rungs.iter().map(|rung| Step { price: rung.price(), load: rung.energy }).collect();
            parts[0].demand[slot] = Demand { least: ladder.least, steps };
        }
        let mut whole = Vec::new();
        for (place, at) in network.places.iter().enumerate().rev() {
            let (mut own, tasks) = (std::mem::take(&mut parts[place]), self.fleet.tasks_at(place..place + 1));
            if !tasks.is_empty() {
                let swing = self.fleet.tasks[tasks.clone()].iter().map(|task| task.swing()).sum();
                own.push(Part { demand: self.load_of(tasks.clone()), kind: Kind::Offers(tasks), swing });
            }
            if !own.is_empty() {
                let (demand, swing) = (self.demand_of(place, &own), own.iter().map(|part| part.swing).sum());
                let above = at.parent.map_or(&mut whole, |parent| &mut parts[parent]);
                above.push(Part { kind: Kind::Place(place, own), demand, swing });
            }
        }
        whole
    }

    fn load_of(&self, tasks: Range<usize>) -> Vec<Demand> {
        let (mut load, mut buffer) = (vec![0.0; self.fleet.network.prices.len()], Vec::new());
        for (task, choice) in self.fleet.tasks[tasks.clone()].iter().zip(&self.choices[tasks]) {
            add(&mut load[task.first + choice.delay..], task.per_slot(&choice.energy, &mut buffer));
        }
        load.into_iter().map(|least| Demand { least, steps: Vec::new() }).collect()
    }

    /// A place's demand as the place above it sees it.
    fn demand_of(&self, place: usize, parts: &[Part]) -> Vec<Demand> {
        let in_slot = |slot: usize| {
            let (room, export, import) = self.link(place, slot);
            Demand::sum(parts.iter().map(|part| &part.demand[slot])).across(room, export, import)
        };
        (0..self.fleet.network.prices.len()).map(in_slot).collect()
    }

    /// The loads that pass a place for free, and the price per kWh below and above them.
    fn link(&self, place: usize, slot: usize) -> (Room, f64, f64) {
        match self.fleet.network.places[place].fee(slot) {
            Some(fee) => (Room { least: fee.balance, most: fee.balance }, fee.export, fee.import),
            None => (self.rooms[place][slot], self.fleet.fine, self.fleet.fine),
        }
    }

    /// `rest` is the demand of all but these parts, as they see it.
    fn visit(&mut self, parts: &mut [Part], rest: Vec<Demand>) {
        let [Part { kind, demand, .. }] = parts else {
            let (first, second) = parts.split_at_mut(parts.len() / 2);
            self.visit_beside(first, second, &rest);
            return self.visit_beside(second, first, &rest);
        };
        match kind {
            Kind::Bids => {}
            Kind::Offers(tasks) => {
                let cells =
                    demand.iter().map(|own| Cell { load: own.least, room: Room::ANY, stiffness: 0.0 }).collect();
                let level = Level { cells, terms: Terms::Stairs(rest.iter().map(Demand::stairs).collect()) };
                let mut view = View { prices: vec![0.0; rest.len()], levels: vec![level] };
                let settings = Settings::new(self.fleet.network.price_scale, 0.0);
                for at in tasks.clone().filter(|&at| Some(at) != self.held) {
                    self.responder.improve(&self.fleet.tasks[at], &mut self.choices[at], &mut view, &settings);
                }
                *demand = self.load_of(tasks.clone());
            }
            Kind::Place(place, inner) => {
                let inside = |(slot, rest): (usize, &Demand)| {
                    let (room, export, import) = self.link(*place, slot);
                    rest.across(Room { least: -room.most, most: -room.least }, import, export)
                };
                self.visit(inner, rest.iter().enumerate().map(inside).collect());
                *demand = self.demand_of(*place, inner);
            }
        }
    }

    fn visit_beside(&mut self, parts: &mut [Part], others: &[Part], rest: &[Demand]) {
        let swing: f64 = parts.iter().map(|part| part.swing).sum();
        if swing == 0.0 {
            return;
        }
        // Only the stretch that these parts can reach matters to them.
        let in_slot = |(slot, rest): (usize, &Demand)| {
            let own = parts.iter().map(|part| &part.demand[slot]);
            let (least, most) = own.fold((-swing, swing), |sum, own| (sum.0 + own.least, sum.1 + own.most()));
            let all = Demand::sum(others.iter().map(|part| &part.demand[slot]).chain([rest]));
            Demand { least: all.least.max(-most), steps: all.between(-most, -least).collect() }
        };
        self.visit(parts, rest.iter().enumerate().map(in_slot).collect());
    }
}
