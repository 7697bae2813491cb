use flexoffer::{Prices, Table, Time, Tz, parse_time};

use crate::{assert_says, at};

#[test]
fn spellings_of_one_time() {
    for text in [
        "2027-01-05 13:00 +0100",
        "2027/1/5 12:00:00.000 UTC",
        "20270105T120000Z",
        "5.1.27 13.00 (CET)",
        "05-Jan-2027 14:00 GMT+2",
        "5. Januar 2027, 13:00 MEZ",
        "Tue, 05 Jan 2027 12:00:00 GMT",
        "January 5, 2027 12:00 PM Z",
        "Jan 5, 2027 12:00 am -12:00",
        "2027-01-04T24:00-12",
    ] {
        assert_eq!(parse_time(text), Ok(at("12:00")), "{text}");
    }
    for (text, part) in [
        ("01/05/2027 12:00Z", "may be on 2027-05-01 or on 2027-01-05"),
        ("2027-07-05 12:00 CET", "a zone of the other season"),
        ("2027-01-05", "has no time zone"),
        ("27-01-05 12:00Z", "is not a time"),
        ("2027-02-30 12:00Z", "is not a time"),
        ("2027-01-05 13:00 PM Z", "is not a time"),
        ("2027-01-05 12:00 EST", "is not a time"),
        ("1969-01-05 12:00Z", "is not in the years"),
    ] {
        assert_says(parse_time(text).unwrap_err(), part);
    }
}

fn times(table: &Table, column: &str) -> Result<Vec<String>, String> {
    let mut times: Vec<Time> = Vec::new();
    table.for_each_row(|row| row.time(column).map(|time| times.extend(time))).map_err(|error| error.to_string())?;
    Ok(times.iter().map(|time| time.format("%m-%d %R").to_string()).collect())
}

#[test]
fn other_rows_tell_day_from_month() {
    let starts = |text| times(&Table::with_columns(text, &["start"]).unwrap().in_zone(Some(Tz::UTC)), "start");
    assert_eq!(starts("start\n03/04/2027\n13/04/2027").unwrap(), ["04-03 00:00", "04-13 00:00"]);
    assert_eq!(starts("start\n03/04/2027\n03/14/2027").unwrap(), ["03-04 00:00", "03-14 00:00"]);
    assert_says(
        starts("start\n03/04/2027\n13/04/2027\n03/14/2027").unwrap_err(),
        "line 2: start: \"03/04/2027\" may be",
    );
}

#[test]
fn only_the_order_of_a_series_tells_the_repeated_hour() {
    let text = "start,end,location\n@02:00,@02:00,a\n@02:00,@03:00,b\n@02:00,@03:00,a\n@02:00,@03:00,b\n";
    let text = text.replace('@', "2026-10-25 ");
    let table = || Table::with_columns(&text, &["start"]).unwrap().in_zone(Some(Tz::Europe__Paris));
    let series = table().series_by(&["location"]);
    assert_eq!(times(&series, "start").unwrap(), ["10-25 00:00", "10-25 00:00", "10-25 01:00", "10-25 01:00"]);
    assert_eq!(times(&series, "end").unwrap(), ["10-25 01:00", "10-25 01:00", "10-25 02:00", "10-25 02:00"]);
    assert_says(
        times(&table(), "start").unwrap_err(),
        "comes twice in Europe/Paris, as the clocks go back; add the offset +02:00",
    );
}

#[test]
fn utf_16_needs_its_mark() {
    let text = "start\tprice\r\n2027-01-05T12:00Z\t1,5 €\r\n";
    let wide = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(Prices::read(&wide).unwrap(), Prices::read(text.as_bytes()).unwrap());
    assert_says(Prices::read(&wide[2..]).unwrap_err(), "line 2: this is not UTF-8");
}
