use flexoffer::{Bounds, Energy, Offer, Parsed, ReadOptions, Tz, read_offers, read_offers_with, split_offers};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::json;

use crate::{assert_says, at, written};

#[test]
fn every_form_of_batch_gives_the_same_and_a_bad_offer_spoils_nothing() {
    let offers = [written(json!({"id": "a"})), written(json!({"id": "b", "unit": 5})), written(json!({"id": "c"}))];
    let expected = offers.clone().map(|offer| Offer::parse(&offer.to_string()));
    assert!(matches!(&expected, [Parsed::Offer(_), Parsed::Rejected { id, .. }, Parsed::Offer(_)] if id == "b"));
    let [a, b, c] = &offers;
    for text in [
        format!("{a}\n{b}\n{c}"),
        format!("\u{feff}\r\n{a}\r\n \r\n{b}\r\n{c}\r\n\r\n"),
        format!("{a:#}\n{b:#}{c:#}"),
        format!("{a}\n{}\n", json!({"Flex_Offer": [b, c]})),
        format!("{}\n", json!(offers)),
        format!("\u{feff}{:#}", json!({"sender": "x", "flexOffer": offers})),
        format!("{}\n{}", json!({"flexOffer": [a, b]}), json!({"flexOffer": c})),
    ] {
        assert_eq!(read_offers(text.as_bytes()).unwrap(), expected, "{text}");
        assert_eq!(split_offers(&text).unwrap().into_iter().map(Offer::parse).collect::<Vec<_>>(), expected);
    }
    assert_eq!(read_offers(format!("{a:#}").as_bytes()).unwrap(), expected[..1]);
    assert_eq!(read_offers(&b"[]"[..]).unwrap(), []);
}

#[test]
fn order_and_line_numbers_hold_across_blocks() {
    let line = |id| format!("{}\n", written(json!({"id": id, "note": "x".repeat(5000)})));
    let text: String = (0..2000).map(line).collect();
    let ids_and_lines = |text: &str| {
        read_offers_with(text.as_bytes(), &ReadOptions::default(), |parsed, line| (parsed.id().parse().unwrap(), line))
    };
    assert!(ids_and_lines(&text).unwrap().into_iter().eq((0..2000).zip(1..)));
    let list = format!("{{\"flexOffer\":\n[{}]}}", text.trim().replace('\n', ",\n"));
    assert!(ids_and_lines(&list).unwrap().into_iter().eq((0..2000).zip(2..)));
    let cut_short = &text[..text.len() - 20];
    assert_says(read_offers(cut_short.as_bytes()).unwrap_err(), "line 2000: not valid JSON");
    assert_says(split_offers(cut_short).unwrap_err(), "line 2000: not valid JSON");
    assert_says(
        read_offers([text.as_bytes(), b"\xff"].concat().as_slice()).unwrap_err(),
        "line 2001: this is not UTF-8",
    );
}

#[test]
fn deep_nesting_is_a_rejection() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    let parsed = read_offers(format!(r#"{{"id": 1, "totalEnergyConstraint": {nested}}}"#).as_bytes()).unwrap();
    assert!(matches!(&parsed[..], [Parsed::Rejected { reason, .. }] if reason.0.starts_with("totalEnergyConstraint")));
}

#[test]
fn a_charging_session_keeps_its_real_ends() {
    let table = "id,arrival,departure,energy_kwh,power_kw,location\n\
        a,2027-01-05T12:10:00Z,2027-01-05T12:40:00Z,5,12,north\n\
        b,2027-01-05T12:00:00Z,2027-01-05T12:45:00Z,26,11,\n\
        c,soon,2027-01-05T12:45:00Z,1,11,\n";
    let parsed = read_offers(table.as_bytes()).unwrap();
    let [Parsed::Offer(a), Parsed::Rejected { reason: b, .. }, Parsed::Rejected { reason: c, .. }] = &parsed[..] else {
        panic!("{parsed:?}")
    };
    assert_eq!((a.earliest_start, a.latest_start, a.location.as_str()), (at("12:00"), at("12:00"), "north"));
    assert_eq!(a.slices.iter().map(|slice| slice.energy.upper.0).collect::<Vec<_>>(), [1.0, 3.0, 2.0]);
    assert_eq!(a.slices[2].total, Bounds::exactly(Energy(5.0)));
    assert_says(b, "energy_kwh needs 26 kWh, but power_kw allows 8.25 kWh");
    assert_says(c, "arrival: \"soon\" is not a time");
    assert_says(read_offers(table.replace("location", "locationID").as_bytes()).unwrap_err(), "no column location");
    assert_says(read_offers(&b"start,price\n"[..]).unwrap_err(), "neither JSON nor charging sessions");
}

#[test]
fn a_change_of_the_clocks_costs_one_session_but_an_open_question_the_file() {
    let read = |rows: &str, timezone| {
        let (table, options) =
            (format!("arrival,departure,energy_kwh,power_kw\n{rows}"), ReadOptions { timezone, ..Default::default() });
        read_offers_with(table.as_bytes(), &options, |parsed, _| match parsed {
            Parsed::Offer(offer) => format!("{} slices", offer.slices.len()),
            other => format!("{other:?}"),
        })
    };
    let rows = "30/10/2027 22:00,31/10/2027 06:00,9,11\n31/10/2027 02:30,31/10/2027 06:00,9,11\n\
        28/03/2027 02:30,28/03/2027 06:00,9,11\n03/04/2027 10:00,,9,11\n03/04/2027 23:00,04/04/2027 01:00,9,11\n";
    let expected = ["36 slices", "comes twice", "does not exist", "departure is empty", "8 slices"];
    let found = read(rows, Some(Tz::Europe__Berlin)).unwrap();
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).for_each(|(found, part)| assert_says(found, part));
    assert_says(read(rows, None).unwrap_err(), "--timezone");
    assert_says(read("03/04/2027 10:00,03/04/2027 12:00,9,11\n", Some(Tz::UTC)).unwrap_err(), "line 2: arrival");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// Cutting a file into blocks must change nothing, not even the place of an error.
    #[test]
    fn a_file_reads_as_its_whole_text_does(
        form in 0..4_usize,
        note in r#"[{}\[\]",\\é ]{0,70}"#,
        damage in proptest::option::of((any::<Index>(), r#"[{}\[\]",\\\n1]?"#)),
    ) {
        let [a, b, c] = [1, 2, 3].map(|id| written(json!({"id": id, "note": note, "unit": (id == 2).then_some(5)})));
        let forms = [
            json!([a, b, c]).to_string(),
            format!("{:#}", json!({"a": note, "flexOffer": [a, b, c], "z": [a]})),
            format!("{a:#}\n{:#}{c:#}", json!({"flexOffer": [b, c]})),
            format!("{}\n{}", json!({"flexOffer": [a, b]}), json!([c, a])),
        ];
        let mut letters: Vec<_> = forms[form].chars().map(String::from).collect();
        if let Some((at, letter)) = damage {
            *at.get_mut(&mut letters[1..]) = letter;
        }
        let text = letters.concat();
        let whole = split_offers(&text).map(|offers| offers.into_iter().map(Offer::parse).collect::<Vec<_>>());
        prop_assert_eq!(read_offers(text.as_bytes()), whole, "{}", text);
    }
}
