//! How versions of an offer become a job.

use chrono::TimeDelta;
use flexoffer::{Efficiency, Offer};
use vme_settlement::{Flexibility, Job, Nomination, Series};

use crate::*;

fn only(nominations: impl IntoIterator<Item = Nomination>) -> Job {
    let [job] = jobs_of(nominations.into_iter().map(|nomination| ("a", nomination))).try_into().unwrap();
    job
}

/// Each slot that has energy, with the scheduled and the unmanaged kWh.
fn plan(job: &Job) -> Vec<(i64, f64, f64)> {
    let round = |energy: Energy| (energy.0 * 1e6).round() / 1e6;
    job.planned.iter().map(|part| (part.slot - slot(0), round(part.scheduled), round(part.unmanaged))).collect()
}

/// 6 kWh in eight slots, of which the last three are used.
fn late_charge() -> Nomination {
    nominate(car(0, 8, 6.0), &schedule(0, &[0.0, 0.0, 0.0, 0.0, 0.0, 2.0, 2.0, 2.0]), 0)
}

#[test]
fn flexibility_is_what_the_planner_could_use() {
    let offered = |offer: Offer, since| nominate(offer.clone(), &offer.unmanaged(), since).flexibility;
    assert_eq!(offered(wash(0, 8, &[1.0, 0.5]), 0), Flexibility { time: 3.0, energy: 0.0 });
    assert_eq!(offered(car(0, 8, 6.0), 0), Flexibility { time: 0.0, energy: 16.0 });
    assert_eq!(offered(car(0, 4, 7.0), 0), Flexibility { time: 0.0, energy: 4.0 });
    assert_eq!(offered(car(0, 4, 8.0), 0), Flexibility::default());
}

#[test]
fn a_window_that_lay_in_the_past_counts_from_when_it_was_offered() {
    let job = only([nominate(wash(-40, 8, &[1.0]), &schedule(6, &[1.0]), 4)]);
    assert_eq!((plan(&job), job.flexibility.time), (vec![(4, 0.0, 1.0), (6, 1.0, 0.0)], 1.0));
}

#[test]
fn a_car_that_leaves_early_is_compared_for_what_it_drew() {
    let job = only([late_charge(), ended(late_charge(), at(6) + TimeDelta::seconds(450))]);
    assert_eq!(plan(&job), [(0, 0.0, 2.0), (1, 0.0, 1.0), (5, 2.0, 0.0), (6, 1.0, 0.0)]);
    assert_eq!((job.slots, job.flexibility.energy), (slot(0)..slot(7), 8.0));

    let job = only([ended(late_charge(), at(4))]);
    assert_eq!((plan(&job), job.flexibility), (vec![], Flexibility::default()));
}

#[test]
fn energy_that_is_asked_for_later_shows_no_saving() {
    let job = only([late_charge(), nominate(car(4, 8, 7.0), &schedule(4, &[1.0, 2.0, 2.0, 2.0]), 4)]);
    let expected =
        [(0, 0.0, 2.0), (1, 0.0, 2.0), (2, 0.0, 2.0), (4, 1.0, 0.0), (5, 2.0, 0.0), (6, 2.0, 0.0), (7, 2.0, 1.0)];
    assert_eq!(plan(&job), expected);
}

#[test]
fn a_battery_that_is_withdrawn_when_full_pays_for_what_it_holds() {
    let cycle = nominate(battery(0, 4, 0.0), &schedule(0, &[2.0, 0.0, 0.0, -2.0]), 0);
    let job = only([ended(cycle, at(2))]);
    assert_eq!(plan(&job), [(0, 2.0, 2.0)]);
}

#[test]
fn a_batterys_losses_are_no_part_of_its_yardstick() {
    let lossy = |offer| Offer { efficiency: Efficiency { charge: 0.5, discharge: 0.5 }, ..offer };
    let first = nominate(lossy(battery(0, 4, 0.0)), &schedule(0, &[2.0, 0.0, 0.0, -0.5]), 0);
    let rest = nominate(lossy(battery(2, 4, -1.0)), &schedule(2, &[-0.5, 0.0]), 2);
    assert_eq!(plan(&only([first, rest])), [(0, 2.0, 0.0), (2, -0.5, 0.0)]);
}

#[test]
fn curtailed_sun_is_compared_with_the_forecast_that_held() {
    let first = nominate(solar(0, &[-1.0, -1.0, -1.0]), &schedule(0, &[0.0, -1.0, -1.0]), 0);
    let rest = nominate(solar(1, &[-2.0, -3.0]), &schedule(1, &[-2.0, -1.0]), 1);
    assert_eq!(plan(&only([first, rest])), [(0, 0.0, -1.0), (1, -2.0, -2.0), (2, -1.0, -3.0)]);
}

#[test]
fn a_move_counts_nothing_twice_whenever_the_first_aggregator_is_heard_of() {
    let before = nominate(wash(0, 8, &[1.0]), &schedule(4, &[1.0]), 0);
    let after = nominate(wash(0, 8, &[1.0]), &schedule(7, &[1.0]), 2);
    let back = ended(before.clone(), at(6));
    let orders = [
        [("a", before.clone()), ("b", after.clone()), ("a", back.clone())],
        [("b", after), ("a", back), ("a", before)],
    ];
    for order in orders {
        let [job] = &jobs_of(order)[..] else { panic!("it is one wash") };
        assert_eq!((plan(job), &*job.aggregator, job.flexibility.time), (vec![(0, 0.0, 1.0), (7, 1.0, 0.0)], "b", 2.0));
    }
}

#[test]
fn a_job_that_moves_while_it_runs_stays_as_it_was() {
    let running = Nomination { since: at(3), ..late_charge() }.unplanned();
    let moved = jobs_of([("a", late_charge()), ("b", running), ("a", ended(late_charge(), at(6)))]);
    assert_eq!(moved, [Job { aggregator: "b".into(), ..only([late_charge()]) }]);
}

#[test]
fn flexibility_ends_when_the_owner_takes_over() {
    let at_once = nominate(car(2, 8, 6.0), &car(2, 8, 6.0).unmanaged(), 2).unplanned();
    assert_eq!(only([late_charge(), at_once]).flexibility.energy, 4.0);

    let its_own_way = nominate(car(6, 8, 4.0), &schedule(6, &[2.0, 2.0]), 6);
    let its_own_way = Nomination { scheduled: Series { start: slot(6), energy: vec![Energy(4.0)] }, ..its_own_way };
    assert_eq!(only([late_charge(), its_own_way.unplanned()]).overridden, 4.0 / 6.0);
}

#[test]
fn an_id_that_is_used_again_is_another_job() {
    let first = nominate(wash(0, 8, &[1.0]), &schedule(2, &[1.0]), 0);
    let second = nominate(wash(4, 8, &[0.5]), &schedule(6, &[0.5]), 4);
    let jobs = jobs_of([("a", first), ("a", second)]);
    assert_eq!(Vec::from_iter(jobs.iter().map(plan)), [[(0, 0.0, 1.0), (2, 1.0, 0.0)], [(4, 0.0, 0.5), (6, 0.5, 0.0)]]);
    assert_eq!((jobs[0].slots.end, jobs[0].flexibility.time), (slot(4), 2.0));
}

#[test]
fn a_window_that_keeps_rolling_on_is_settled_piece_by_piece() {
    let version = |from| ("a", nominate(solar(from, &[-1.0; 4]), &schedule(from, &[-0.5; 4]), from));
    let slots = Vec::from_iter(jobs_of((0..9).map(version)).into_iter().map(|job| job.slots));
    assert_eq!(slots, [slot(0)..slot(4), slot(4)..slot(8), slot(8)..slot(12)]);
}
