use flexoffer::{
    Answer, Energy, Offer, ReadOptions, SCHEDULE_HEADER, Schedule, State, read_schedules, write_schedule_rows,
};
use serde_json::json;

use crate::{assert_says, at, offer, slice, slot};

fn schedule(start: &str, energy: &[f64]) -> Schedule {
    Schedule { start: at(start), energy: energy.iter().copied().map(Energy).collect() }
}

fn window(earliest: &str, latest: &str) -> Offer {
    offer(json!({"startAfterTime": at(earliest), "startBeforeTime": at(latest)}))
}

#[test]
fn starts_are_rounded_inward_unless_that_leaves_none() {
    let (wide, narrow) = (window("12:05", "12:40"), window("12:05", "12:10"));
    assert_eq!(wide.starts().collect::<Vec<_>>(), [at("12:15"), at("12:30")]);
    assert_eq!(wide.slots(), slot("12:15")..slot("13:15"));
    assert_eq!(narrow.starts().collect::<Vec<_>>(), [at("12:05")]);
    assert_eq!(narrow.slots(), slot("12:00")..slot("13:00"));
}

#[test]
fn passing_time_drops_starts_but_never_the_last() {
    for (mut offer, now, starts) in [
        (window("12:00", "12:40"), "11:00", vec!["12:00", "12:15", "12:30"]),
        (window("12:00", "12:40"), "12:01", vec!["12:15", "12:30"]),
        (window("12:00", "12:40"), "18:00", vec!["12:30"]),
        (window("12:05", "12:10"), "12:07", vec!["12:05"]),
    ] {
        offer.not_before(at(now));
        assert!(offer.starts().eq(starts.into_iter().map(at)), "{offer:?}");
    }
}

#[test]
fn energy_is_shared_among_the_slots_covered() {
    let spread =
        |offer: Offer, schedule| offer.spread(&schedule).map(|(slot, energy)| (slot, energy.0)).collect::<Vec<_>>();
    let off_grid = spread(window("12:05", "12:05"), schedule("12:05", &[3.0, 0.0, 1.5]));
    assert_eq!(off_grid, [(slot("12:00"), 2.0), (slot("12:15"), 1.0), (slot("12:30"), 1.0), (slot("12:45"), 0.5)]);
    let short = spread(offer(json!({"numSecondsPerInterval": 450})), schedule("12:00", &[1.0, 2.0, 0.5]));
    assert_eq!(short, [(slot("12:00"), 3.0), (slot("12:15"), 0.5)]);
}

#[test]
fn a_fault_is_named() {
    let offer = offer(json!({"totalEnergyConstraint": {"lower": 3, "upper": 4}}));
    assert_eq!(offer.check(&schedule("13:00", &[2.75009, 0.25, 0.0])), Ok(()));
    for (schedule, part) in [
        (schedule("13:15", &[1.0; 3]), "startTime"),
        (schedule("12:05", &[1.0; 3]), "startTime"),
        (schedule("12:00", &[1.5; 2]), "has 2 slices"),
        (schedule("12:00", &[0.0, 2.7502, 1.0]), "scheduleSlices[1]: energyAmount is 2.7502 kWh"),
        (schedule("12:00", &[f64::NAN, 1.0, 1.0]), "scheduleSlices[0]"),
        (schedule("12:00", &[2.0; 3]), "the running total is 6 kWh, beyond the bound of 4 kWh"),
    ] {
        assert_says(offer.check(&schedule).unwrap_err(), part);
    }
}

#[test]
fn an_unmanaged_charger_runs_flat_out_until_it_has_enough() {
    let charger = offer(json!({"totalEnergyConstraint": {"lower": 4, "upper": 8}}));
    assert_eq!(charger.unmanaged(), schedule("12:00", &[2.75, 1.25, 0.0]));
    assert_eq!(charger.baseline(), charger.unmanaged());
}

#[test]
fn an_unmanaged_heat_pump_starts_in_time_where_the_baseline_does_not() {
    let needs = |total: f64| json!({"DependencyEnergyConstraintList": [[0, 1, 1], [0, -1, 0], [-1, -1, -total]]});
    let pump = offer(json!({"flexOfferProfileConstraints": [needs(-1.0), needs(0.25), needs(2.5)]}));
    assert_eq!(pump.unmanaged(), schedule("12:00", &[0.5, 1.0, 1.0]));
    assert_eq!(pump.baseline(), schedule("12:00", &[0.0, 0.25, 1.0]));
}

#[test]
fn a_schedule_answers_in_the_offers_own_intervals_sign_and_unit() {
    let producing = json!({"energyConstraintList": [{"lowerBound": 0, "upperBound": 900}], "minDuration": 2});
    let offer = offer(json!({
        "numSecondsPerInterval": 300, "multiplier": "1", "flexOfferProfileConstraints": [producing, producing],
    }));
    let schedule = schedule("12:15", &[-0.3, 0.0]);
    let mut wire = offer.write_schedule(&schedule);
    let slices = json!([{"duration": 2, "energyAmount": 300.0}, {"duration": 2, "energyAmount": 0.0}]);
    assert_eq!(json!(wire), json!({"startTime": at("12:15"), "numSecondsPerInterval": 300, "scheduleSlices": slices}));
    assert_eq!(offer.periods(&schedule).last(), Some((at("12:25")..at("12:35"), Energy(0.0))));
    assert_eq!(offer.read_schedule(&wire), Ok(schedule));
    wire.schedule_slices[1].duration = 1;
    assert_says(offer.read_schedule(&wire).unwrap_err(), "scheduleSlices[1].duration is 300 s");
}

#[test]
fn an_answer_is_one_line_and_reads_other_spellings() {
    let offer = offer(json!({"flexOfferProfileConstraints": [slice(0.0, 1.0)]}));
    let wire = offer.write_schedule(&schedule("12:15", &[0.1 + 0.2]));
    let answer = Answer { id: offer.id, state: State::Assigned, state_reason: None, flex_offer_schedule: Some(wire) };
    assert_eq!(
        serde_json::to_string(&answer).unwrap(),
        r#"{"id":"7","state":"assigned","flexOfferSchedule":{"startTime":"2027-01-05T12:15:00Z","scheduleSlices":[{"duration":1,"energyAmount":0.3}]}}"#
    );
    let loose = json!({"id": 7, "state": "Assigned", "flexOfferSchedule": {
        "scheduleId": 0, "startTime": "2027-01-05T12:15:00.000+0000", "scheduleSlices": [{"energyAmount": "0.3", "tariff": 1}],
    }});
    assert_eq!(serde_json::from_value::<Answer>(loose).unwrap(), answer);
    assert_says("done".parse::<State>().unwrap_err(), "\"done\" is none of initial");
}

#[test]
fn a_schedule_file_may_have_any_form_and_its_faults_have_lines() {
    let offer = offer(json!({"id": "-7"}));
    let read = |text: &str| read_schedules(text.as_bytes(), &ReadOptions::default(), &[&offer]);
    let schedule = Schedule { start: at("12:15"), energy: [0.5, 0.0, 2.75].map(Energy).into() };
    let wire = offer.write_schedule(&schedule);
    let answer =
        json!({"ID": -7, "State": "ASSIGNED", "flexOfferSchedule": wire, "totalEnergyConstraint": {"lower": 1}});
    let mut table = SCHEDULE_HEADER.as_bytes().to_vec();
    write_schedule_rows(&mut table, &offer, &schedule).unwrap();
    let table = String::from_utf8(table).unwrap();
    for text in [
        format!("\u{feff}{}\r\n\r\n{answer}\r\n", json!({"id": "8", "state": "rejected"})),
        format!("{:#}", json!({"flexOffer": [answer]})),
        table.clone(),
        "Start;ID;Energy kWh\n2027-01-05 12:45Z;-7;2,75\n2027-01-05 12:15Z;-7;0,5\n2027-01-05 12:30Z;-7;0\n".to_owned(),
    ] {
        assert_eq!(read(&text).unwrap(), std::slice::from_ref(&schedule), "{text}");
    }
    for (text, part) in [
        (
            format!("\n\n{answer}").replace("0.5", "\"half\""),
            "line 3: flexOfferSchedule.scheduleSlices[0].energyAmount",
        ),
        (format!("\n{answer}").replace("0.5", "5"), "line 2: offer -7: scheduleSlices[0]: energyAmount is 5 kWh"),
        (table.replace(",0.5,", ",half,"), "line 2: energy_kwh"),
        (table.replace(",0.5,", ",5,"), "beyond the bound"),
        (table.replace("T13:00", "T13:15"), "needs a row with start 2027-01-05T12:45:00Z and end 2027-01-05T13:00:00Z"),
        (table.rsplit_once("'-7").unwrap().0.to_owned(), "it has 2 rows, but 3 slices"),
        (format!("{SCHEDULE_HEADER}-7,rejected,,,,,too late\n"), "line 2: offer -7: it has no schedule: too late"),
    ] {
        assert_says(read(&text).unwrap_err(), part);
    }
}
