//! Adding readings to an owner's sheets. What comes out depends on which readings there are, not on their order.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use super::{Channel, Entry, LONGEST_DAYS, Sheet};
use crate::Day;

/// A channel takes as much of a day's room as so many entries, which bounds an owner's devices too.
const ROOM_FOR_A_CHANNEL: usize = 100;

#[derive(Debug, Clone, Copy)]
pub struct New {
    pub entry: Entry,
    /// Where it stood in its batch.
    pub place: u64,
}

pub type News = BTreeMap<Channel, Vec<New>>;

/// One owner's new readings, with as many of its sheets as it takes to add them.
pub struct Folder {
    /// In the order of their starts, each start once.
    pub news: News,
    /// A day that has been looked up and has no readings is here too.
    pub sheets: BTreeMap<Day, Sheet>,
    pub changed: BTreeSet<Day>,
}

impl Folder {
    /// Of two readings with the same start, the later in the list holds.
    pub fn new(mut news: News) -> Self {
        for list in news.values_mut() {
            list.sort_by_key(|new| new.entry.start);
            list.dedup_by(|later, earlier| {
                let is_repeat = later.entry.start == earlier.entry.start;
                if is_repeat {
                    *earlier = *later;
                }
                is_repeat
            });
        }
        Self { news, sheets: BTreeMap::new(), changed: BTreeSet::new() }
    }

    /// The days among `open` whose sheets are still needed. Those may show that more are, so ask until none is left.
    pub fn wanted(&self, open: &RangeInclusive<Day>) -> Vec<Day> {
        let mut wanted = Vec::new();
        for (channel, list) in &self.news {
            for of_day in list.chunk_by(|a, b| a.entry.day() == b.entry.day()) {
                let (first, last) = (of_day[0].entry, of_day[of_day.len() - 1].entry);
                let days = if channel.is_counter {
                    self.reach(channel, first.start, -1)..=self.reach(channel, last.start, 1)
                } else {
                    // An interval that is replaced may have been longer.
                    let replaced = of_day.iter().filter_map(|new| self.replaced(channel, &new.entry));
                    let ends = replaced.chain(of_day.iter().map(|new| &new.entry)).map(|entry| *entry.days().end());
                    first.day()..=ends.fold(first.day(), Day::max)
                };
                wanted.extend(Day::each(days).filter(|day| open.contains(day) && !self.sheets.contains_key(day)));
            }
        }
        wanted.sort_unstable();
        wanted.dedup();
        wanted
    }

    /// The day of a counter's next value before (`way` is -1) or after (1) a time, or how far to look for it next.
    fn reach(&self, channel: &Channel, time: i64, way: i64) -> Day {
        let day = Day::at(time);
        for distance in 0..=LONGEST_DAYS {
            let Some(sheet) = self.sheets.get(&(day + way * distance)) else {
                // Mostly it is on the same day or the one beside it.
                return day + way * if distance <= 1 { distance } else { LONGEST_DAYS };
            };
            let track = sheet.track(channel);
            if !track.is_empty() {
                let neighbour = match way {
                    1 => track.iter().find(|entry| entry.start > time),
                    _ => track.iter().rfind(|entry| entry.start < time),
                };
                return neighbour.map_or(day, Entry::day);
            }
        }
        day
    }

    fn replaced(&self, channel: &Channel, entry: &Entry) -> Option<&Entry> {
        find(self.sheets.get(&entry.day())?.track(channel), entry.start)
    }

    /// Adds the news, and returns the places of those for which a day of so many entries has no room.
    pub fn add(&mut self, room: usize) -> Vec<u64> {
        let refused = self.drop_excess(room);
        let has_one_sheet = self.sheets.len() == 1;
        for (channel, list) in &self.news {
            // Most readings only lengthen today's track.
            if let Some((&day, sheet)) = self.sheets.iter_mut().next().filter(|_| has_one_sheet)
                && let Some((track, first)) = sheet.0.get_mut(channel).zip(list.first())
                && track.last().is_some_and(|last| last.start < first.entry.start)
                && list.iter().all(|new| new.entry.day() == day)
            {
                track.extend(list.iter().map(|new| new.entry));
                self.changed.insert(day);
                continue;
            }
            let is_kept = |old: &&Entry| list.binary_search_by_key(&old.start, |new| new.entry.start).is_err();
            let mut all: Vec<Entry> = Vec::new();
            self.sheets.values().for_each(|sheet| all.extend(sheet.track(channel).iter().filter(is_kept)));
            all.extend(list.iter().map(|new| new.entry));
            all.sort_by_key(|entry| entry.start);
            all.dedup_by_key(|entry| entry.start);
            let overnight = Vec::from_iter(all.iter().filter(|entry| entry.day() < *entry.days().end()));
            for (&day, sheet) in &mut self.sheets {
                let [from, to] = [day, day + 1].map(|day| all.partition_point(|entry| entry.day() < day));
                let track = if channel.is_counter {
                    with_neighbours(&all, from, to).to_vec()
                } else {
                    let reaching_in = overnight.iter().filter(|entry| entry.day() < day && entry.days().contains(&day));
                    reaching_in.map(|entry| **entry).chain(all[from..to].iter().copied()).collect()
                };
                if sheet.set_track(channel, track) {
                    self.changed.insert(day);
                }
            }
        }
        refused
    }

    fn drop_excess(&mut self, room: usize) -> Vec<u64> {
        let used = |sheet: &Sheet| sheet.0.values().map(|track| track.len() + ROOM_FOR_A_CHANNEL).sum::<usize>();
        let at_most: usize = self.news.values().map(|list| list.len() + ROOM_FOR_A_CHANNEL).sum();
        if self.sheets.values().all(|sheet| used(sheet) + at_most <= room) {
            return Vec::new();
        }
        let mut used: BTreeMap<Day, usize> = self.sheets.iter().map(|(&day, sheet)| (day, used(sheet))).collect();
        let mut refused = Vec::new();
        for (channel, list) in &mut self.news {
            let mut opened = BTreeSet::new();
            list.retain(|new| {
                let need = |day: Day| match self.sheets.get(&day).map_or(&[][..], |sheet| sheet.track(channel)) {
                    [] if !opened.contains(&day) => 1 + ROOM_FOR_A_CHANNEL,
                    track => usize::from(find(track, new.entry.start).is_none()),
                };
                let needs = Vec::from_iter(Day::each(new.entry.days()).map(|day| (day, need(day))));
                let fits = needs.iter().all(|(day, need)| *need == 0 || used.get(day).unwrap_or(&0) + need <= room);
                if !fits {
                    refused.push(new.place);
                    return false;
                }
                for (day, need) in needs {
                    *used.entry(day).or_default() += need;
                    opened.insert(day);
                }
                true
            });
        }
        refused
    }
}

fn find(track: &[Entry], start: i64) -> Option<&Entry> {
    track.binary_search_by_key(&start, |entry| entry.start).ok().map(|index| &track[index])
}

/// A day's values of a counter, which are `all[from..to]`, with those that it shares a stretch of time with.
fn with_neighbours(all: &[Entry], from: usize, to: usize) -> &[Entry] {
    let follows_closely =
        |index: usize| 0 < index && index < all.len() && all[index].day() <= all[index - 1].day() + LONGEST_DAYS;
    &all[from - usize::from(follows_closely(from))..to + usize::from(follows_closely(to))]
}
