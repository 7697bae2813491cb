mod days;
mod jobs;
mod properties;

use flexoffer::{Bounds, Energy, Offer, Power, Schedule, Slice, Slot, Time};
use vme_settlement::{History, Job, Nomination};

/// The start of a slot, counted from 22:00 UTC, so that a few hours hold a midnight.
fn at(slot: i64) -> Time {
    "2030-03-05T22:00:00Z".parse::<Time>().unwrap() + Slot::LENGTH * slot as i32
}

fn slot(index: i64) -> Slot {
    Slot::containing(at(index))
}

fn schedule(start: i64, kwh: &[f64]) -> Schedule {
    Schedule { start: at(start), energy: kwh.iter().copied().map(Energy).collect() }
}

/// It can draw 2 kWh in a slot.
fn car(from: i64, to: i64, kwh: f64) -> Offer {
    Offer::charging("car".into(), at(from)..at(to), Energy(kwh), Power(8.0))
}

fn wash(earliest: i64, latest: i64, kwh: &[f64]) -> Offer {
    let slices = kwh.iter().map(|&kwh| Slice::new(Bounds::exactly(Energy(kwh)))).collect();
    Offer::new("wash".into(), at(earliest), at(latest), slices)
}

/// It has 2 kWh of room either way, and ends with `change` more in store.
fn battery(from: i64, to: i64, change: f64) -> Offer {
    let room = Bounds::new(Energy(-2.0), Energy(2.0));
    let total = |slot| if slot + 1 == to { Bounds::exactly(Energy(change)) } else { room };
    let slices = (from..to).map(|slot| Slice { total: total(slot), ..Slice::new(room) }).collect();
    Offer::new("battery".into(), at(from), at(from), slices)
}

fn solar(from: i64, forecast: &[f64]) -> Offer {
    let slices = forecast.iter().map(|&kwh| Slice::new(Bounds::new(Energy(kwh), Energy(0.0)))).collect();
    Offer { default_schedule: Some(schedule(from, forecast)), ..Offer::new("solar".into(), at(from), at(from), slices) }
}

fn nominate(offer: Offer, schedule: &Schedule, since: i64) -> Nomination {
    assert_eq!(offer.check(schedule), Ok(()));
    Nomination::new("home", offer, schedule, at(since))
}

fn ended(nomination: Nomination, until: Time) -> Nomination {
    Nomination { until: Some(until), as_of: until, ..nomination }
}

/// As the market does it: one at a time, keeping only what each leaves.
fn jobs_of(nominations: impl IntoIterator<Item = (&'static str, Nomination)>) -> Vec<Job> {
    let mut kept: Vec<(Job, History)> = Vec::new();
    for (aggregator, nomination) in nominations {
        assert_eq!(nomination.check(), Ok(()));
        let mut history = History::default();
        kept.into_iter().for_each(|(_, part)| history.join(part));
        history.add(aggregator, nomination).unwrap();
        kept = history.into_jobs();
    }
    kept.into_iter().map(|(job, _)| job).collect()
}
