use flexoffer::{Price, Prices, ReadError, Slot};

use crate::{assert_says, slot};

/// `@` stands for the date.
fn read(text: &str) -> Result<Prices, ReadError> {
    Prices::read(text.replace('@', "2027-01-05T").as_bytes())
}

/// The prices from the first known slot to the last, each followed by how many slots it lasts.
#[track_caller]
fn runs(text: &str) -> Vec<(Option<f64>, usize)> {
    let prices = read(text).unwrap();
    let each: Vec<_> = Slot::each(prices.span().unwrap()).map(|slot| prices.known(slot).map(|price| price.0)).collect();
    each.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
}

#[test]
fn tables_as_people_save_them_give_the_same() {
    let clean = read("start,price\n@12:00:00Z,1234.5\n@13:00:00Z,-0.125\n@14:00:00Z,2000\n").unwrap();
    assert_eq!(clean.span(), Some(slot("12:00")..slot("15:00")));
    for text in [
        "\u{feff}Start;Price\r\n@12:00Z;1234,5\r\n;\r\n@13:00Z;-0,125\r\n@14:00Z;2000\r\n\r\n",
        "Prices; exported today\n\nPRICE;note;START\n1.234,5;a;@13:00+01:00\n−0,125;;@14:00+0100\n2.000;c;@15:00+01\n",
        "start\tprice\r@14:00Z\t2.000\r@13:00Z\t-0,125\r@12:00Z\t1 234,5\r@12:00Z\t1234,5",
        "\"start\", price \n@12:00Z,\"1,234.5\"\n@13:00Z, -0.125\n@14:00Z,\"2,000\",\n",
        "start,end,price\n@12:00Z,@13:00Z,1234.5\n@13:00Z,@14:00Z,-0.125\n@14:00Z,@15:00Z,2e3",
        &serde_json::to_string(&clean).unwrap(),
    ] {
        assert_eq!(read(text).as_ref(), Ok(&clean), "{text}");
    }
}

#[test]
fn a_missing_price_is_not_zero() {
    let text = "start,price\n@12:00Z,0\n@13:00Z,\n@15:00Z,7\n";
    assert_eq!(runs(text), [(Some(0.0), 4), (None, 8), (Some(7.0), 4)]);
}

#[test]
fn the_step_may_be_short_or_change() {
    assert_eq!(runs("start,price\n@12:00Z,3\n@12:05Z,6\n@12:10Z,9\n@12:15Z,1\n"), [(Some(6.0), 1)]);
    let changing = "start,price\n@09:00Z,1\n@10:00Z,1\n@11:00Z,1\n@12:00Z,2\n@12:15Z,3\n";
    assert_eq!(runs(changing), [(Some(1.0), 12), (Some(2.0), 1), (Some(3.0), 1)]);
}

#[test]
fn a_bad_table_names_the_cause() {
    for (text, part) in [
        ("", "the file is empty"),
        ("start,price\n", "holds no price"),
        ("time;price\n", "line 1: the header needs start, but"),
        (&format!("start,price{}", ",".repeat(999)), "more than 1000 columns"),
        ("start,price,Price\n", "\"price\" is there twice"),
        ("start,price\r\n\r\n@12:00Z,1\r\n@13:00,2\r\n", "line 4: start: \"2027-01-05T13:00\" has no time zone"),
        (
            "start,price\n03/04/2027 12:00,1\n",
            "line 2: start: \"03/04/2027 12:00\" may be on 2027-04-03 or on 2027-03-04",
        ),
        ("start,price\n@12:00Z,inf\n", "line 2: price: \"inf\" is not a number"),
        ("start,price\n@12:00Z,12,5\n", "line 2: the row has more cells"),
        ("start,price\n@12:00Z\n", "line 2: the row ends before the column price"),
        ("start;price\n@12:00Z;1.234\n", "line 2: price: \"1.234\" may be 1.234 or 1234"),
        ("start,price\n@12:00Z,1\n@12:00Z,2\n", "line 3: the price 2 from 2027-01-05T12:00:00Z conflicts with 1"),
        ("start,price\n@12:00Z,1\n@13:00Z,2\n@14:30Z,3\n", "line 4: start 2027-01-05T14:30:00Z is off the step"),
        ("start,price\n@12:00Z,1\n2127-01-05T12:00Z,2\n", "past 1000000 quarter-hours"),
        (
            "{\"prices\": [{\"start\": \"@12:00Z\",\n\"price\": true}]}",
            "line 2: price: this is neither a number nor text",
        ),
    ] {
        assert_says(read(text).unwrap_err(), part);
    }
}

#[test]
fn known_free_hours_beat_every_estimate() {
    let (midnight, free) = (slot("00:00"), slot("11:00")..slot("14:00"));
    let day =
        Slot::each(midnight..midnight + 96).map(|slot| (slot, Price(if free.contains(&slot) { 0.0 } else { 80.0 })));
    let prices = Prices::new(None, day);
    let series = prices.series(midnight + 95..midnight + 400).unwrap();
    assert_eq!((series[0], series[1], series[1 + 48]), (Price(80.0), Price(80.0), Price(70.0)));
    assert!(series.iter().all(|price| price.0 >= 70.0));
    assert_eq!(prices.first_estimated(free.start..midnight + 200), Some(midnight + 96));
    assert!(prices.knows_any(midnight + 95..midnight + 200) && !prices.knows_any(midnight + 96..midnight + 200));

    let only_zero = Prices::new(None, [(midnight, Price(0.0))]);
    assert_eq!(only_zero.series(midnight + -1..midnight + 2), Some(vec![Price(1.0), Price(0.0), Price(1.0)]));
    assert_eq!(Prices::default().series(free), None);
}

/// A series from 12:00 to 14:00.
fn time_series(fields: &str, resolution: &str, points: &[(u32, f64)]) -> String {
    let point = |(position, price): &(u32, f64)| {
        format!("<Point><position>{position}</position><price.amount>{price}</price.amount></Point>\n")
    };
    format!(
        "<TimeSeries><currency_Unit.name>EUR</currency_Unit.name><price_Measure_Unit.name>MWH</price_Measure_Unit.name>\
        {fields}<Period><timeInterval><start>@12:00Z</start><end>@14:00Z</end></timeInterval>\
        <resolution>{resolution}</resolution>{}</Period></TimeSeries>",
        points.iter().map(point).collect::<String>()
    )
}

fn publication(series: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<Publication_MarketDocument xmlns=\"urn:x\">{series}</Publication_MarketDocument>"
    )
}

#[test]
fn entsoe_points_that_are_left_out_repeat_only_on_curve_a03() {
    let sparse = |curve| publication(&time_series(curve, "PT15M", &[(1, 5.0), (4, -2.5)]));
    assert_eq!(runs(&sparse("<curveType>A03</curveType>")), [(Some(5.0), 3), (Some(-2.5), 5)]);
    assert_eq!(runs(&sparse("<curveType>A01</curveType>")), [(Some(5.0), 1), (None, 2), (Some(-2.5), 1)]);
    assert_eq!(read(&sparse("")).unwrap().currency(), Some("EUR"));
}

#[test]
fn entsoe_takes_the_coupled_day_ahead_auction() {
    let tag = "classificationSequence_AttributeInstanceComponent.position";
    let quarters = |fields: &str| time_series(fields, "PT15M", &[(1, 9.0)]);
    let hours = |fields: &str| time_series(fields, "PT60M", &[(1, 1.0), (2, 2.0)]);
    for series in [
        quarters(&format!("<{tag}>2</{tag}>")) + &hours(&format!("<{tag}>1</{tag}>")),
        quarters("<contract_MarketAgreement.type>A07</contract_MarketAgreement.type>") + &hours(""),
        (quarters("") + &hours("")).replace('@', "2022-03-01T"),
    ] {
        assert_eq!(runs(&publication(&series)), [(Some(1.0), 4), (Some(2.0), 4)]);
    }
}

#[test]
fn a_bad_entsoe_document_names_the_cause() {
    let series = time_series("", "PT60M", &[(1, 1.0), (2, 2.0)]);
    let area =
        |name| time_series(&format!("<in_Domain.mRID codingScheme=\"A01\">{name}</in_Domain.mRID>"), "PT60M", &[]);
    let refusal =
        "<Acknowledgement_MarketDocument><Reason><text>No data</text></Reason></Acknowledgement_MarketDocument>";
    for (text, part) in [
        (refusal.to_owned(), "ENTSO-E sent no prices: No data"),
        ("<html></html>".to_owned(), "root is \"html\""),
        (publication(&(area("north") + &area("south"))), "2 areas; choose with --area or ?area= from: north, south"),
        (publication(&(series.replace("EUR", "PLN") + &series)), "mixes currencies"),
        (publication(&series.replace("MWH", "MAW")), "is not money per MWh"),
        (publication(&series.replace("PT60M", "PT0M")), "resolution \"PT0M\""),
        (publication(&time_series("", "PT60M", &[(3, 1.0)])), "position 3 is outside"),
        (
            publication(&series.replace("amount>2<", "amount>two<")),
            "line 3: TimeSeries[0].Period[0].Point[1].price.amount",
        ),
        (publication(&series).replace("</Publication_MarketDocument>", ""), "line 4"),
    ] {
        assert_says(read(&text).unwrap_err(), part);
    }
}

#[test]
fn written_prices_are_read_back_with_their_gaps() {
    for first in 1..8_u8 {
        let slots = (0..8).filter(|slot| slot % i64::from(first + 1) == 0 || *slot == i64::from(first));
        let prices = Prices::new(None, slots.map(|slot| (Slot(2_000_000 + slot * 5), Price(slot as f64))));
        assert_eq!(Prices::read(&serde_json::to_vec(&prices).unwrap()), Ok(prices));
    }
}
