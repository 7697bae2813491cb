//! Where days begin and end, and which rules they have.

use chrono::NaiveDate;
use flexoffer::Slot;
use vme_settlement::{Calendar, Contract, Rules};

fn zoned(zone: &str) -> Rules {
    Rules { timezone: zone.parse().unwrap(), ..Rules::default() }
}

fn date(text: &str) -> NaiveDate {
    text.parse().unwrap()
}

#[test]
fn days_follow_the_clocks() {
    for (zone, day, start, slots) in [
        ("Europe/Copenhagen", "2030-03-31", "2030-03-30T23:00:00Z", 92),
        ("Europe/Copenhagen", "2030-10-27", "2030-10-26T22:00:00Z", 100),
        ("Asia/Kathmandu", "2030-03-31", "2030-03-30T18:15:00Z", 96),
        // It has no midnight.
        ("America/Sao_Paulo", "2018-11-04", "2018-11-04T03:00:00Z", 92),
        // It never happened.
        ("Pacific/Apia", "2011-12-30", "2011-12-30T10:00:00Z", 0),
    ] {
        let day = Calendar::new(zoned(zone)).day(date(day));
        assert_eq!((day.slots.start.to_string(), day.slots.end - day.slots.start), (start.into(), slots), "{zone}");
    }
}

#[test]
fn each_slot_is_in_one_day_whatever_the_zone_is_changed_to() {
    let zones = ["Pacific/Kiritimati", "Pacific/Pago_Pago", "UTC", "Europe/Copenhagen"];
    for (from, to) in zones.iter().flat_map(|from| zones.map(|to| (from, to))) {
        for now in (0..96).step_by(7).map(crate::slot) {
            let mut calendar = Calendar::new(zoned(from));
            let today = calendar.day_of(now);
            if calendar.change(zoned(to), now.start()).is_err() {
                assert_eq!([*from, to], [zones[1], zones[0]]);
            }
            assert_eq!(calendar.day_of(now).slots.start, today.slots.start, "days that are over stay as they were");
            let days = calendar.dates(now + -300..now + 300).map(|date| calendar.day(date));
            let slots = Vec::from_iter(days.flat_map(|day| Slot::each(day.slots)));
            assert!(slots.is_sorted_by(|a, b| *a + 1 == *b) && slots.len() >= 600, "{from} to {to} at {now}");
        }
    }
}

#[test]
fn a_day_keeps_the_contract_that_it_ended_with() {
    let mut calendar = Calendar::default();
    for (share, now) in [(0.1, "2030-03-05T08:00:00Z"), (0.2, "2030-03-05T09:00:00Z"), (0.3, "2030-03-07T00:00:00Z")] {
        calendar
            .change(Rules { contract: Contract::ShareOfSaving(share), ..Rules::default() }, now.parse().unwrap())
            .unwrap();
    }
    let contracts = date("2030-03-04").iter_days().take(4).map(|date| calendar.day(date).rules.contract);
    assert_eq!(Vec::from_iter(contracts), [0.5, 0.2, 0.2, 0.3].map(Contract::ShareOfSaving));
}
