//! A part of the grid as a small problem of its own, with the rest of the fleet held still.
//!
//! Fitting indivisible offers under a tight limit takes luck. With many such places, no sweep is lucky at all of them
//! at once, so each gets its own search.

use std::ops::Range;

use crate::{
    book::settle,
    fleet::{Draft, Fleet},
    network::{Network, Place, Room, Rooms, add},
    task::Task,
};

/// A place and all that lies below it.
pub(crate) struct Branch {
    places: Range<usize>,
    tasks: Range<usize>,
}

/// The largest branches that are overloaded at their top and hold at most half of the offers.
pub(crate) fn overloaded(fleet: &Fleet, rooms: &Rooms, draft: &Draft) -> Vec<Branch> {
    let (places, mut branches, mut top) = (&fleet.network.places, Vec::new(), 1);
    while top < places.len() {
        if rooms[top].iter().zip(&draft.load[top]).any(|(room, &load)| room.overload(load) > 0.0) {
            let end = fleet.network.branch(top).end;
            let tasks = fleet.tasks_at(top..end);
            if (1..=fleet.tasks.len() / 2).contains(&tasks.len()) {
                branches.push(Branch { places: top..end, tasks });
                top = end - 1;
            }
        }
        top += 1;
    }
    branches
}

impl Branch {
    /// Lets `search` plan the branch's offers anew, starting from their part of the draft.
    pub fn replan(&self, fleet: &Fleet, rooms: &Rooms, draft: &mut Draft, search: impl FnOnce(&Fleet, Draft) -> Draft) {
        let top = self.places.start;
        let tasks =
            fleet.tasks[self.tasks.clone()].iter().map(|task| Task { place: task.place - top + 1, ..task.clone() });
        let book = fleet.book.part(|place| self.places.contains(&place).then(|| place - top + 1));
        let small = Fleet::of(tasks.collect(), book, self.network(&fleet.network, rooms, draft));
        let mut start = small.draft(draft.choices[self.tasks.clone()].to_vec());
        settle(&small, &small.network.rooms, &mut start);
        let found = search(&small, start);
        // One place stood in for several, so an overload there could be worse than it looks.
        if small.network.rooms[0].iter().zip(&found.load[0]).any(|(room, &load)| room.overload(load) > 0.0) {
            return;
        }
        let change: Vec<_> = found.load[0].iter().zip(&draft.load[top]).map(|(new, old)| new - old).collect();
        fleet.network.path(top).skip(1).for_each(|place| add(&mut draft.load[place], &change));
        draft.load[self.places.clone()].clone_from_slice(&found.load[1..]);
        draft.choices[self.tasks.clone()].clone_from_slice(&found.choices);
        fleet.book.copy_trades(&self.places, &found.trades, &mut draft.trades);
    }

    /// The branch under one new place, whose room is what all the places above it have left.
    fn network<'a>(&self, whole: &Network<'a>, rooms: &Rooms, draft: &Draft) -> Network<'a> {
        let top = self.places.start;
        let room_above = |(slot, &own): (usize, &f64)| {
            let left = whole.path(top).skip(1).map(|place| (rooms[place][slot], draft.load[place][slot]));
            let (less, more) = left.fold((f64::NEG_INFINITY, f64::INFINITY), |(less, more), (room, load)| {
                (less.max(room.least - load), more.min(room.most - load))
            });
            Room { least: own + less.min(0.0), most: own + more.max(0.0) }
        };
        let above = draft.load[top].iter().enumerate().map(room_above).collect();
        let mut network = whole.single_place(whole.prices.clone(), above);
        network.places.extend(whole.places[self.places.clone()].iter().map(|place| Place {
            parent: place.parent.map(|parent| (parent + 1).saturating_sub(top)),
            ..place.clone()
        }));
        network.price_scale = whole.price_scale;
        network.rooms.extend_from_slice(&rooms[self.places.clone()]);
        network
    }
}
