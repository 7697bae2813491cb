use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::motor::tests::{Trace, assert_safe, seeded, traced_motor};

/// 4 W for a minute, in kWh.
const MINUTE: f64 = 4.0 / 60_000.0;

fn at(minutes: f64) -> Time {
    "2030-03-05T08:00:00Z".parse::<Time>().unwrap() + TimeDelta::milliseconds((minutes * 60_000.0) as i64)
}

fn run(offer: &str, periods: &[(f64, f64, f64)]) -> Value {
    let period = |&(start, end, kw): &(f64, f64, f64)| json!({"start": at(start), "end": at(end), "powerKw": kw});
    json!({"offer": offer, "periods": periods.iter().map(period).collect::<Vec<_>>()})
}

fn wash(offer: &str, start: f64, end: f64) -> Value {
    run(offer, &[(start, end, 0.004)])
}

/// A washer whose times are minutes after eight.
struct Rig {
    folder: TempDir,
    clock: SimulatedClock,
    motor: Motor,
    trace: Trace,
    washer: Washer,
}

impl Rig {
    fn new() -> Self {
        let (folder, clock) = (TempDir::new().unwrap(), SimulatedClock::new(at(0.0)));
        let (motor, trace) = traced_motor(&clock, [false; 2]);
        let washer = Self::open(&folder, "agent", &clock, &motor).unwrap();
        Self { folder, clock, motor, trace, washer }
    }

    fn open(folder: &TempDir, agent: &str, clock: &SimulatedClock, motor: &Motor) -> Result<Washer> {
        Washer::open(
            folder.path().into(),
            agent,
            Clock::Simulated(clock.clone()),
            motor.clone(),
            Meter::new(4.0, None)?,
        )
    }

    fn send(&mut self, runs: &[Value]) -> Vec<(String, Time)> {
        let begun = self.washer.follow(schedule::parse(json!({"runs": runs}).to_string().as_bytes()).unwrap());
        begun.unwrap().into_iter().map(|begun| (begun.offer, begun.start)).collect()
    }

    fn until(&mut self, minutes: f64) {
        self.washer.step_until(&self.clock, at(minutes)).unwrap();
    }

    /// The power fails, and comes back with the clock at `time`.
    fn crash(&mut self, time: Time) {
        self.motor.drive(None);
        self.clock.jump(time);
        self.washer = Self::open(&self.folder, "agent", &self.clock, &self.motor).unwrap();
    }

    /// The stretches of uptime in which the motor turned, with the cycle's pauses, in minutes.
    fn washes(&self) -> Vec<(f64, f64)> {
        let mut washes: Vec<(f64, f64)> = Vec::new();
        let trace = self.trace.lock();
        assert!(trace.len().is_multiple_of(2), "the motor still turns");
        for turn in trace.chunks(2) {
            let [start, end] = [0, 1].map(|index| turn[index].0.as_secs_f64() / 60.0);
            match washes.last_mut() {
                Some(last) if start - last.1 < 0.02 => last.1 = end,
                _ => washes.push((start, end)),
            }
        }
        washes
    }

    fn collect_readings(&mut self) -> Vec<Reading> {
        let next = || {
            let batch = self.washer.unsent_readings();
            self.washer.delivered(&batch);
            (!batch.is_empty()).then_some(batch)
        };
        std::iter::from_fn(next).flatten().collect()
    }

    /// Each reading's start and end, its energy in minutes at the rated power, and whether it is an estimate.
    fn readings(&mut self) -> Vec<(f64, f64, f64, bool)> {
        let minutes = |time: Time| (time - at(0.0)).as_seconds_f64() / 60.0;
        let row =
            |it: Reading| (minutes(it.start), minutes(it.end), (it.energy / MINUTE * 1e3).round() / 1e3, it.estimated);
        self.collect_readings().into_iter().map(row).collect()
    }
}

#[test]
fn the_cycle_repeats_through_the_periods_that_draw_energy() {
    let mut rig = Rig::new();
    assert_eq!(rig.send(&[run("1", &[(15.0, 30.0, 1.0), (30.0, 45.0, 0.0), (60.0, 75.0, 1.0)])]), []);
    rig.until(200.0);
    assert_eq!(rig.washes(), [(15.0, 30.0), (60.0, 75.0)]);
    let (right, left, stop) = ([true, false], [false, true], [false; 2]);
    let expected = [
        (0, right),
        (5000, stop),
        (6000, left),
        (11_000, stop),
        (12_000, right),
        (15_000, stop),
        (15_100, left),
        (18_000, stop),
        (18_100, right),
        (23_000, stop),
    ];
    assert_eq!(rig.trace.lock()[..10], expected.map(|(ms, levels)| (Duration::from_millis(900_000 + ms), levels)));
    assert_eq!(rig.trace.lock().len(), 100 * 8, "a write to the journal adds no stop");
    let energy = [(15.0, 15.0), (30.0, 0.0), (45.0, 0.0), (60.0, 15.0)];
    assert_eq!(rig.readings(), energy.map(|(start, energy)| (start, start + 15.0, energy, true)));
}

#[test]
fn a_run_moves_until_it_begins_and_is_never_begun_again() {
    let mut rig = Rig::new();
    rig.send(&[wash("1", 15.0, 45.0)]);
    rig.send(&[wash("1", 30.0, 60.0)]);
    rig.until(36.0);
    let begun = [("1".to_owned(), at(30.0))];
    assert_eq!(rig.send(&[wash("1", 60.0, 120.0), wash("2", 150.0, 165.0)]), begun);
    rig.until(70.0);
    assert_eq!(rig.send(&[]), []);
    rig.crash(at(70.0));
    assert_eq!(rig.send(&[wash("1", 90.0, 120.0)]), begun);
    rig.until(200.0);
    assert_eq!(rig.washes(), [(30.0, 60.0)]);
}

#[test]
fn a_run_that_is_left_out_stops_at_once() {
    let mut rig = Rig::new();
    rig.send(&[wash("1", 0.0, 30.0)]);
    rig.until(2.0);
    rig.send(&[]);
    rig.crash(at(2.0));
    rig.until(60.0);
    assert_eq!(rig.readings(), [(0.0, 2.0, 2.0, true)]);
    assert!(matches!(rig.washes()[..], [(0.0, end)] if end <= 2.0));
}

#[test]
fn a_late_run_is_run_whole_and_one_that_is_over_is_not_run() {
    let mut rig = Rig::new();
    rig.until(60.0);
    let runs = [wash("missed", 15.0, 45.0), wash("late", 45.0, 75.0), wash("next", 75.0, 105.0)];
    assert_eq!(rig.send(&runs), [("late".into(), at(60.0))]);
    rig.until(200.0);
    assert_eq!(rig.send(&runs), [("late".into(), at(60.0)), ("next".into(), at(90.0))]);
    assert_eq!(rig.washes(), [(60.0, 120.0)]);
}

#[test]
fn a_clock_that_goes_back_neither_stretches_nor_repeats_a_run() {
    let mut rig = Rig::new();
    rig.send(&[wash("1", 15.0, 45.0)]);
    rig.until(30.0);
    rig.clock.jump(at(-60.0));
    rig.until(100.0);
    assert_eq!(rig.washes(), [(15.0, 45.0)]);
    assert_eq!(rig.readings(), [(15.0, 30.0, 15.0, true), (30.0, 45.0, 15.0, true)]);
}

#[test]
fn a_clock_that_goes_forward_skips_what_has_passed_and_loses_no_waiting_run() {
    let mut rig = Rig::new();
    rig.send(&[wash("1", 15.0, 45.0)]);
    rig.clock.jump(at(10_000.0));
    rig.until(10_000.0);
    rig.clock.jump(at(0.0));
    rig.until(18.0);
    rig.clock.jump(at(39.0));
    rig.until(100.0);
    assert_eq!(rig.washes(), [(15.0, 24.0)]);
    assert_eq!(rig.readings(), [(15.0, 18.0, 3.0, true), (39.0, 45.0, 6.0, true)]);
}

#[test]
fn a_crash_loses_at_most_one_claim_and_a_clean_stop_nothing() {
    for (is_clean, back_at, resumed) in [(true, 4.0, 4.0), (false, 4.0, 4.5), (false, -600.0, 4.5), (false, 9.0, 9.0)] {
        let mut rig = Rig::new();
        rig.send(&[wash("1", 0.0, 15.0)]);
        rig.until(4.0);
        if is_clean {
            rig.washer.close().unwrap();
        }
        rig.crash(at(back_at));
        rig.until(60.0);
        let kept = if is_clean { 4.0 } else { 3.0 };
        assert_eq!(rig.readings(), [(0.0, kept, kept, true), (resumed, 15.0, 15.0 - resumed, true)]);
    }
}

#[test]
fn a_reading_that_may_have_arrived_never_grows_and_one_that_has_is_forgotten() {
    let mut rig = Rig::new();
    rig.send(&[wash("1", 0.0, 15.0)]);
    rig.until(3.0);
    rig.washer.unsent_readings();
    rig.until(15.0);
    assert_eq!(rig.readings(), [(0.0, 3.0, 3.0, true), (3.0, 15.0, 12.0, true)]);
    rig.until(16.0);
    rig.crash(at(16.0));
    assert_eq!(rig.readings(), []);
}

#[test]
fn only_the_newest_readings_are_kept_past_the_limit() {
    let mut rig = Rig::new();
    for start in (0..2100).map(|slot| f64::from(slot) * 15.0) {
        rig.washer.journal.unsent.push(Reading { end: at(start + 15.0), ..Reading::empty(at(start)) });
    }
    let readings = rig.readings();
    assert_eq!((readings.len(), readings[0].0), (2000, 1500.0));
}

#[test]
fn a_sensor_measures_and_its_failure_gives_an_estimate() {
    let mut rig = Rig::new();
    let (sensor, driver) = (rig.folder.path().join("1-0040"), rig.folder.path().join("1-0040/hwmon/hwmon3"));
    assert!(Meter::new(4.0, Some(sensor.clone())).is_err());
    fs::create_dir_all(&driver).unwrap();
    let show = |text| fs::write(driver.join("power1_input"), text).unwrap();
    show("2000000\n");
    rig.washer.meter = Meter::new(4.0, Some(sensor)).unwrap();
    rig.send(&[wash("1", 0.0, 6.0)]);
    for (until, next) in [(1.0, "6000000\n"), (3.0, ""), (4.5, "1000000\n"), (9.0, "")] {
        rig.until(until);
        show(next);
    }
    assert_eq!(rig.readings(), [(0.0, 3.0, 3.5, false), (3.0, 4.5, 1.5, true), (4.5, 6.0, 0.375, false)]);
}

#[test]
fn nothing_is_written_while_it_waits_and_nothing_turns_that_is_not_written() {
    let mut rig = Rig::new();
    let runs = [wash("1", 600.0, 630.0)];
    rig.send(&runs);
    let file = rig.folder.path().join(journal::FILE);
    fs::remove_file(&file).unwrap();
    rig.until(599.0);
    rig.send(&runs);
    assert!(!file.exists());
    rig.until(601.0);
    fs::remove_dir_all(&rig.folder).unwrap();
    assert!(rig.washer.step_until(&rig.clock, at(630.0)).unwrap_err().to_string().contains("cannot write"));
    assert_eq!(rig.washes(), [(600.0, 601.5)]);
}

#[test]
fn another_agent_starts_afresh_but_gets_the_unsent_readings() {
    let mut rig = Rig::new();
    rig.send(&[wash("1", 0.0, 3.0), wash("2", 15.0, 30.0)]);
    rig.until(6.0);
    rig.washer = Rig::open(&rig.folder, "another", &rig.clock, &rig.motor).unwrap();
    rig.until(30.0);
    rig.send(&[wash("1", 30.0, 33.0)]);
    rig.until(60.0);
    assert_eq!(rig.readings(), [(0.0, 3.0, 3.0, true), (30.0, 33.0, 3.0, true)]);
}

#[test]
fn a_schedule_that_makes_no_sense_is_refused() {
    for (periods, words) in [
        (&[][..], "needs periods"),
        (&[(5.0, 5.0, 1.0)], "end after"),
        (&[(0.0, 15.0, 1.0), (10.0, 20.0, 1.0)], "follow one another"),
        (&[(0.0, 1e6, 1.0)], "48 hours"),
    ] {
        let error = schedule::parse(json!({"runs": [run("1", periods)]}).to_string().as_bytes()).err().unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn no_jumps_crashes_or_new_schedules_make_a_run_longer(
        events in prop::collection::vec((0..5, -8.0..8.0f64, 0..150_000u64), 0..25),
    ) {
        let mut rig = Rig::new();
        rig.send(&[wash("1", 0.0, 6.0)]);
        for (event, minutes, milliseconds) in events {
            let target = rig.clock.now().time + Duration::from_millis(milliseconds);
            rig.washer.step_until(&rig.clock, target).unwrap();
            match event {
                0 => rig.clock.jump(at(minutes)),
                1 => rig.crash(at(minutes)),
                2 => {
                    rig.washer.close().unwrap();
                    rig.crash(at(minutes));
                }
                3 => _ = rig.send(&[wash("1", minutes, minutes + 6.0)]),
                _ => {}
            }
        }
        rig.until(100.0);
        assert_safe(&rig.trace);
        let turned: Duration = rig.trace.lock().chunks(2).map(|turn| turn[1].0 - turn[0].0).sum();
        prop_assert!(turned <= Duration::from_secs(20 * 16), "20 cycles turn for 16 s each, not {turned:?} in all");
        let readings = rig.collect_readings();
        prop_assert!(readings.windows(2).all(|two| two[0].end <= two[1].start));
        prop_assert!(readings.iter().all(|reading| at(0.0) <= reading.start && reading.end <= at(6.0)));
    }
}
