use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{Direction::*, Quality::*, *};
use crate::day::MINUTE;

type Reading = (Channel, Entry);

const DAY: i64 = 24 * 60;

fn interval(direction: Direction, minutes: std::ops::Range<i64>, kwh: f64) -> Reading {
    let (start, end, value) = (minutes.start * MINUTE, minutes.end * MINUTE, (kwh * UNITS_PER_KWH).round() as i64);
    let channel = Channel { device: "a".into(), direction, is_counter: start == end };
    (channel, Entry { start, end, value, estimated: false })
}

fn counter(minute: i64, kwh: f64) -> Reading {
    interval(Import, minute..minute, kwh)
}

/// Packed sheets, as the database has them.
#[derive(Debug, Default, PartialEq)]
struct Shelf(BTreeMap<Day, Vec<u8>>);

impl Shelf {
    fn with(readings: &[Reading]) -> Self {
        let mut shelf = Self::default();
        assert_eq!(shelf.add(readings, usize::MAX).refused, [0; 0]);
        shelf
    }

    fn sheet(&self, day: Day) -> Sheet {
        self.0.get(&day).map(|bytes| Sheet::unpack(bytes).unwrap()).unwrap_or_default()
    }

    fn add(&mut self, readings: &[Reading], room: usize) -> Added {
        let mut news = News::new();
        for (place, (channel, entry)) in (0..).zip(readings) {
            news.entry(channel.clone()).or_default().push(New { entry: *entry, place });
        }
        let mut folder = Folder::new(news);
        while let wanted @ [_, ..] = &folder.wanted(&(Day(0)..=Day(400)))[..] {
            folder.sheets.extend(wanted.iter().map(|&day| (day, self.sheet(day))));
        }
        let refused = folder.add(room);
        for day in &folder.changed {
            self.0.insert(*day, folder.sheets[day].pack().unwrap());
        }
        self.0.retain(|_, bytes| *bytes != Sheet::default().pack().unwrap());
        Added { refused, read: folder.sheets.len(), changed: folder.changed.len() }
    }

    fn series(&self, day: i64) -> Series {
        self.sheet(Day(day)).devices(Day(day)).pop().map_or([None; Day::SLOTS], |(_, series)| series)
    }

    fn slots(&self, day: i64, count: usize) -> Vec<Option<(f64, Quality)>> {
        self.series(day)[..count].iter().map(|slot| slot.map(|slot| (slot.energy.0, slot.quality))).collect()
    }

    fn total(&self) -> f64 {
        let slots = self.0.keys().flat_map(|day| self.series(day.0)).flatten();
        slots.map(|slot| (slot.energy.0 * UNITS_PER_KWH).round()).sum::<f64>() / UNITS_PER_KWH
    }
}

struct Added {
    refused: Vec<u64>,
    read: usize,
    changed: usize,
}

#[test]
fn an_interval_is_shared_among_its_slots_and_a_gap_stays_one() {
    let shelf = Shelf::with(&[interval(Net, 0..20, 2.0), interval(Net, 45..60, 0.0), interval(Net, 60..180, 8.0)]);
    let expected = [Some((1.5, Complete)), Some((0.5, Partial)), None, Some((0.0, Complete)), Some((1.0, Estimated))];
    assert_eq!(shelf.slots(0, 5), expected);
}

#[test]
fn where_intervals_overlap_the_finer_or_the_measured_one_counts() {
    let (channel, guess) = interval(Net, 30..45, 9.0);
    let guess = (channel, Entry { estimated: true, ..guess });
    let shelf = Shelf::with(&[interval(Net, 0..60, 4.0), interval(Net, 15..30, 2.0), guess]);
    assert_eq!(shelf.slots(0, 4), [1.0, 2.0, 1.0, 1.0].map(|kwh| Some((kwh, Complete))));
    // The same energy, told by a counter too.
    assert_eq!(Shelf::with(&[interval(Import, 0..15, 1.0), counter(0, 7.0), counter(15, 8.0)]).total(), 1.0);
}

#[test]
fn a_shorter_correction_leaves_the_days_that_it_no_longer_reaches() {
    let mut shelf = Shelf::with(&[interval(Net, DAY - 60..2 * DAY + 60, 26.0)]);
    assert_eq!((shelf.0.len(), shelf.total()), (3, 26.0));
    shelf.add(&[interval(Net, DAY - 60..DAY, 2.0)], usize::MAX);
    assert_eq!((shelf.0.len(), shelf.total()), (1, 2.0));
}

#[test]
fn import_and_export_are_netted_unless_the_meter_has_done_that() {
    let mut readings = vec![interval(Import, 0..30, 2.0), interval(Export, 0..15, 3.0)];
    assert_eq!(Shelf::with(&readings).slots(0, 2), [Some((-2.0, Complete)), Some((1.0, Partial))]);
    readings.push(interval(Net, 0..30, -4.0));
    assert_eq!(Shelf::with(&readings).slots(0, 2), [Some((-2.0, Complete)); 2]);
}

#[test]
fn a_counter_that_falls_has_been_reset_only_if_that_is_believable() {
    let rises = |values: &[f64]| {
        let readings = Vec::from_iter((0..).zip(values).map(|(slot, &kwh)| counter(15 * slot, kwh)));
        Shelf::with(&readings).slots(0, values.len() - 1)
    };
    let one = Some((1.0, Complete));
    assert_eq!(rises(&[100.0, 101.0, 0.5, 1.5]), [one, Some((0.5, Estimated)), one]);
    // Another meter, a slip of the last digit, and a zero from a meter that could not be read.
    assert_eq!(rises(&[9000.0, 3000.0, 3001.0]), [None, one]);
    assert_eq!(rises(&[10.0, 9.9, 10.9]), [None, one]);
    assert_eq!(rises(&[9000.0, 0.0, 9002.0, 9003.0]), [Some((0.0, Estimated)), None, one]);
    let net = Shelf::with(&[interval(Net, 0..0, 1.0), interval(Net, 15..15, -2.0)]);
    assert_eq!(net.slots(0, 1), [Some((-3.0, Complete))]);
}

#[test]
fn a_counter_bridges_weeks_of_silence_but_not_months() {
    let mut shelf = Shelf::with(&[counter(0, 0.0)]);
    shelf.add(&[counter(30 * DAY, 288.0)], usize::MAX);
    assert_eq!((shelf.total(), shelf.slots(17, 1)), (288.0, vec![Some((0.1, Estimated))]));
    shelf.add(&[counter(70 * DAY, 900.0)], usize::MAX);
    assert_eq!((shelf.total(), shelf.slots(50, 1)), (288.0, vec![None]));
}

#[test]
fn a_new_slot_touches_one_sheet_and_a_repeat_changes_none() {
    for reading in [|minute| counter(minute, minute as f64), |minute| interval(Net, minute..minute + 15, 0.25)] {
        let mut shelf = Shelf::with(&Vec::from_iter((0..200).map(|slot| reading(15 * slot))));
        let [new, repeat] = [(); 2].map(|()| shelf.add(&[reading(15 * 200)], usize::MAX));
        assert_eq!((new.read, new.changed, repeat.changed), (1, 1, 0));
    }
}

#[test]
fn a_full_day_takes_corrections_but_nothing_new() {
    let (mut shelf, room) = (Shelf::default(), 103);
    let readings = Vec::from_iter((0..5).map(|slot| interval(Net, 15 * slot..15 * slot + 15, 1.0)));
    assert_eq!(shelf.add(&readings, room).refused, [3, 4]);
    let more = [interval(Net, 0..15, 5.0), interval(Export, 0..15, 1.0), interval(Net, DAY..DAY + 15, 1.0)];
    assert_eq!((shelf.add(&more, room).refused, shelf.total()), (vec![1], 8.0));
}

/// Readings of every kind, with starts that differ within each channel, over a few days or several months.
fn random_readings(random: &mut StdRng) -> Vec<Reading> {
    let minutes = [2 * DAY, 6 * DAY, 150 * DAY][random.random_range(0..3)];
    let mut readings = BTreeMap::new();
    for _ in 0..random.random_range(1..40) {
        let start = random.random_range(0..minutes) / [1, 15, DAY][random.random_range(0..3)];
        let start = start * [1, 15, DAY][random.random_range(0..3)] % minutes;
        let length = [0, 0, 0, 7, 15, 60, DAY, 9 * DAY][random.random_range(0..8)];
        let direction = [Net, Import, Import, Export][random.random_range(0..4)];
        let (channel, entry) = interval(direction, start..start + length, random.random_range(0.0..50.0));
        readings.insert((channel.clone(), start), (channel, Entry { estimated: random.random_bool(0.2), ..entry }));
    }
    readings.into_values().collect()
}

#[test]
fn the_sheets_do_not_depend_on_order_batches_repeats_or_what_was_corrected() {
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let readings = random_readings(&mut random);
        let wrong = |(channel, entry): &Reading| {
            let end = if channel.is_counter { entry.end } else { entry.start + (1 + entry.value % (4 * DAY)) * MINUTE };
            (channel.clone(), Entry { end, value: entry.value / 3, estimated: !entry.estimated, ..*entry })
        };
        let mut arrivals = Vec::from_iter(readings.iter().filter(|_| random.random_bool(0.3)).map(wrong));
        let corrected = arrivals.len();
        arrivals.extend(readings.iter().chain(&readings[..readings.len() / 2]).cloned());
        arrivals[corrected..].shuffle(&mut random);
        let mut shelf = Shelf::default();
        arrivals.chunks(random.random_range(1..6)).for_each(|batch| drop(shelf.add(batch, usize::MAX)));
        assert!(shelf == Shelf::with(&readings), "seed {seed}");
    }
}

#[test]
fn overlapping_readings_of_a_steady_load_count_each_minute_once() {
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut readings, mut covered, mut counted) = (Vec::new(), vec![false; 5 * DAY as usize], Vec::new());
        let mut starts = Vec::from_iter(0..3 * DAY);
        starts.shuffle(&mut random);
        // It draws a watt-hour a minute.
        for &start in &starts[..30] {
            let length = [0, 1, 10, 15, 100, 1500][random.random_range(0..6)];
            readings.push(interval(
                Import,
                start..start + length,
                if length == 0 { start } else { length } as f64 / 1e3,
            ));
            covered[start as usize..][..length as usize].fill(true);
            counted.extend((length == 0).then_some(start as usize));
        }
        if let Some((first, last)) = counted.iter().min().zip(counted.iter().max()) {
            covered[*first..*last].fill(true);
        }
        let shelf = Shelf::with(&readings);
        for (slot, minutes) in (0..5).flat_map(|day| shelf.series(day)).zip(covered.chunks(15)) {
            let minutes = minutes.iter().filter(|covered| **covered).count();
            let expected = (minutes > 0).then_some((minutes as f64 / 1e3, minutes == 15));
            assert_eq!(slot.map(|slot| (slot.energy.0, slot.is_whole())), expected, "seed {seed}");
        }
    }
}
