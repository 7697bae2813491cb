use chrono::TimeDelta;
use flexoffer::{
    Bounds, DependencyRow, Efficiency, Energy, Grid, Offer, Parsed, Prices, Schedule, Slice, Unit, read_offers,
};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use crate::{at, written};

/// How far a bound is from the schedule around which it is built. Tight bounds are the hard ones.
fn slack() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), 0.0..3.0]
}

prop_compose! {
    /// An offer built around a schedule, so that it can be met.
    fn offer_with_schedule()(
        slices in vec((
            (1..4u32, -5.0..5.0f64, slack(), slack()),
            (option::of(slack()), option::of(slack())),
            vec((-2.0..2.0f64, -2.0..2.0f64, slack()), 0..3),
        ), 1..10),
        interval_seconds in select(&[60, 300, 900, 3600][..]),
        (offset, window) in (0..900i64, 0..3600i64),
        share in select(&[1.0, 0.9, 0.5][..]),
        unit in select(&[Unit::WattHour, Unit::KilowattHour, Unit::MegawattHour][..]),
    ) -> (Offer, Schedule) {
        let earliest = at("12:00") + TimeDelta::seconds(offset);
        let mut offer = Offer::new("1".into(), earliest, earliest + TimeDelta::seconds(window), Vec::new());
        (offer.interval_seconds, offer.notation.unit) = (interval_seconds, unit);
        offer.efficiency = Efficiency { charge: share, discharge: share };
        let (mut energy, mut total) = (Vec::new(), 0.0);
        let around = |value: f64, below: f64, above: f64| Bounds::new(Energy(value - below), Energy(value + above));
        for (slice, ((intervals, drawn, below, above), (under, over), rows)) in slices.into_iter().enumerate() {
            let stored = offer.efficiency.stored(Energy(drawn)).0;
            offer.rows.extend(rows.into_iter().map(|(before, during, slack)| {
                DependencyRow { slice, before, during, limit: Energy(before * total + during * stored + slack) }
            }));
            total += stored;
            let total = around(total, under.unwrap_or(f64::INFINITY), over.unwrap_or(f64::INFINITY));
            offer.slices.push(Slice { intervals, energy: around(drawn, below, above), total });
            energy.push(Energy(drawn));
        }
        let schedule = Schedule { start: offer.last_start(), energy };
        (offer, schedule)
    }
}

fn written_and_read(offer: &Offer) -> Offer {
    serde_json::from_str(&serde_json::to_string(offer).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn an_offer_that_a_schedule_meets_is_valid((offer, schedule) in offer_with_schedule()) {
        prop_assert_eq!(offer.check(&schedule), Ok(()));
        prop_assert_eq!(offer.validate(), Ok(()));
        prop_assert_eq!(offer.check(&offer.unmanaged()), Ok(()));
    }

    #[test]
    fn a_valid_offer_has_a_schedule((mut offer, _) in offer_with_schedule(), cut in 0.0..1.0f64) {
        offer.rows.iter_mut().step_by(3).for_each(|row| row.limit.0 -= cut);
        if offer.validate().is_ok() {
            prop_assert_eq!(offer.check(&offer.unmanaged()), Ok(()));
        }
    }

    #[test]
    fn writing_loses_nothing((offer, schedule) in offer_with_schedule()) {
        let read = written_and_read(&offer);
        // Another unit costs a rounding, but only the first time.
        prop_assert!(read == offer || offer.notation.unit != Unit::KilowattHour);
        prop_assert_eq!(&written_and_read(&read), &read);
        prop_assert!(read.read_schedule(&offer.write_schedule(&schedule)).is_ok());
    }

    #[test]
    fn spreading_keeps_the_energy_within_the_offers_slots((offer, schedule) in offer_with_schedule()) {
        let spread: Vec<_> = offer.spread(&schedule).collect();
        let lost = spread.iter().map(|part| part.1).sum::<Energy>() - schedule.energy.iter().copied().sum();
        prop_assert!(lost.0.abs() < 1e-9);
        prop_assert!(spread.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0));
        prop_assert!(spread[0].0 >= offer.slots().start && spread[spread.len() - 1].0 + 1 == offer.slots().end);
    }

    #[test]
    fn a_damaged_file_is_refused_or_usable(
        edits in vec((any::<prop::sample::Index>(), select(&b"0199e-.,;\"\n[]{}<>\xff"[..])), 1..4),
    ) {
        let damaged = |text: &str| {
            let mut bytes = text.as_bytes().to_vec();
            edits.iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = *byte);
            bytes
        };
        let offer = written(json!({"totalEnergyConstraint": {"lower": 1.125, "upper": 4.125}})).to_string();
        let session = "arrival,departure,energy_kwh,power_kw\n2027-01-05T12:00Z,2027-01-05T13:00Z,1.125,11.25\n";
        for parsed in [&offer, session].into_iter().flat_map(|text| read_offers(&damaged(text)[..])).flatten() {
            if let Parsed::Offer(offer) = parsed {
                prop_assert_eq!(offer.check(&offer.unmanaged()), Ok(()));
            }
        }
        for file in [
            "start,price\n2027-01-05T12:00Z,10.25\n2027-01-05T13:00Z,-3.125\n",
            "MTU (CET/CEST),Day-ahead Price [€/MWh]\n25/10/2026 02:45 (CEST) - 25/10/2026 02:00,1.5 EUR\n",
            "Date;Start;Poland [€/MWh]\nOct 25, 2026;2:00 AM;1,022.5\nOct 25, 2026;2:00 AM;-3\n",
            r#"{"unix_seconds":[1799150400,1799154000],"price":[1.5,"2"],"unit":"ct/kWh"}"#,
            r#"[{"deliveryStart":"2027-01-05T12:00Z","entryPerArea":{"FI":1.5}},{}]"#,
        ] {
            if let Ok(prices) = Prices::read(&damaged(file)) {
                prop_assert!(prices.iter().all(|(_, price)| price.0.is_finite()));
            }
        }
        if let Ok(grid) = Grid::read(&damaged("start,location,base_kw\n2027-01-05T12:00Z,a,1.25\n2027-01-05T13:00Z,a,2\n")) {
            prop_assert_eq!(serde_json::from_value::<Grid>(json!(grid)).unwrap(), grid);
        }
    }
}
