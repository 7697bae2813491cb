//! Each publisher's layout, over a whole year with both changes of the clocks.

use chrono::{TimeDelta, Timelike};
use flexoffer::{Needs, Price, PriceFile, Prices, ReadError, ReadOptions, Slot, Time, Tz};
use serde_json::json;

use crate::assert_says;

const BERLIN: Tz = Tz::Europe__Berlin;

fn read(text: &str, area: &str) -> Result<PriceFile, ReadError> {
    PriceFile::read(text.as_bytes(), &ReadOptions { area: Some(area.to_owned()), timezone: None })
}

/// Each row's start, end and price. The last two days are not published yet.
fn year(minutes: i64) -> Vec<(Time, Time, Option<f64>)> {
    let (first, step) = ("2025-12-31T23:00:00Z".parse::<Time>().unwrap(), TimeDelta::minutes(minutes));
    let row = |index: i32| {
        let (start, price) = (first + step * index, f64::from(index * 797 % 6007 - 400) / 4.0);
        (start, start + step, (start < first + TimeDelta::days(363)).then_some(price))
    };
    (0..(365 * 24 * 60 / minutes) as i32).map(row).collect()
}

fn lines(header: &str, minutes: i64, row: impl Fn(Time, Time, Option<f64>) -> String) -> String {
    let rows = year(minutes).into_iter().map(|(start, end, price)| row(start, end, price) + "\n");
    format!("{header}\n{}", String::from_iter(rows))
}

/// The items of a JSON list.
fn items(minutes: i64, item: impl Fn(Time, Time, String) -> String) -> String {
    let written = |(start, end, price): (_, _, Option<f64>)| item(start, end, json!(price).to_string());
    Vec::from_iter(year(minutes).into_iter().map(written)).join(",\n")
}

fn local(time: Time, format: &str) -> String {
    time.with_timezone(&BERLIN).format(format).to_string()
}

/// With two decimals and a mark between thousands, or a dash.
fn grouped(price: Option<f64>, group: &str, decimal: &str) -> String {
    let text = price.map_or("-".to_owned(), |price| format!("{price:.2}").replace('.', decimal));
    if price >= Some(1000.0) { format!("{}{group}{}", &text[..1], &text[1..]) } else { text }
}

/// With VME_KEEP_YEARS naming a folder, the file stays there, to be timed.
#[track_caller]
fn assert_year(name: &str, text: &str, area: &str, minutes: i64, currency: Option<&str>) {
    if let Some(folder) = std::env::var_os("VME_KEEP_YEARS") {
        std::fs::write(std::path::Path::new(&folder).join(name), text).unwrap();
    }
    let slots = |(start, end, price): (Time, Time, Option<f64>)| {
        Slot::each(Slot::containing(start)..Slot::containing(end)).filter_map(move |slot| Some((slot, Price(price?))))
    };
    let right = Prices::new(currency.map(str::to_owned), year(minutes).into_iter().flat_map(slots));
    let file = read(text, area).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_eq!(file.prices.iter().zip(right.iter()).find(|(read, right)| read != right), None, "{name}");
    assert!(file.prices == right && file.steps.start().num_minutes() == minutes, "{name}: {file}");
}

#[test]
fn entsoe_tables() {
    let header = r#""MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|AT""#;
    let old = lines(header, 60, |start, _, price| {
        let from = start.with_timezone(&BERLIN).naive_local();
        let [from, to] = [from, from + TimeDelta::hours(1)].map(|wall| wall.format("%d.%m.%Y %R"));
        format!(r#""{from} - {to}","{}","EUR""#, grouped(price, "", "."))
    });
    let after_gap = "\"29.03.2026 03:00 - ";
    let old = old.replace(after_gap, &format!("\"29.03.2026 02:00 - 29.03.2026 03:00\",\"\",\"\"\n{after_gap}"));
    assert_year("entsoe-old.csv", &old, "AT", 60, Some("EUR"));

    let header = r#""MTU (CET/CEST)","Area","Sequence","Day-ahead Price (EUR/MWh)","Intraday Price (EUR/MWh)""#;
    let new = lines(header, 15, |start, end, price| {
        let near_a_change =
            |time: Time| local(time - TimeDelta::hours(1), "%Z") != local(time + TimeDelta::hours(1), "%Z");
        let [from, to] =
            [start, end].map(|time| local(time, if near_a_change(time) { "%d/%m/%Y %T (%Z)" } else { "%d/%m/%Y %T" }));
        let row = |number, price| format!(r#""{from} - {to}","BZN|DE-LU","Sequence Sequence {number}","{price}","""#);
        format!("{}\n{}", row(2, "7".to_owned()), row(1, grouped(price, "", ".")))
    });
    assert_year("entsoe-new.csv", &new, "", 15, Some("EUR"));
}

#[test]
fn entsoe_xml() {
    let year = year(15);
    let days = year.chunks(96).filter(|day| day[0].2.is_some()).map(|day| {
        let point = |(position, row): (u32, &(Time, Time, Option<f64>))| {
            format!("<Point><position>{position}</position><price.amount>{}</price.amount></Point>\n", row.2.unwrap())
        };
        format!(
            "<TimeSeries><in_Domain.mRID>10YNL----------L</in_Domain.mRID><currency_Unit.name>EUR</currency_Unit.name>\
             <price_Measure_Unit.name>MWH</price_Measure_Unit.name><Period><timeInterval><start>{}</start><end>{}</end>\
             </timeInterval><resolution>PT15M</resolution>{}</Period></TimeSeries>",
            day[0].0.format("%FT%RZ"),
            day[95].1.format("%FT%RZ"),
            String::from_iter((1..).zip(day).map(point))
        )
    });
    let xml = format!("<Publication_MarketDocument>{}</Publication_MarketDocument>", String::from_iter(days));
    assert_year("entsoe.xml", &xml, "NL", 15, Some("EUR"));
}

#[test]
fn smard_in_german_and_english() {
    let header = "Datum von;Datum bis;Belgien [€/MWh] Originalauflösungen;Dänemark 1 [€/MWh] Originalauflösungen";
    let german = lines(header, 15, |start, end, price| {
        format!("{};{};1,00;{}", local(start, "%d.%m.%Y %R"), local(end, "%d.%m.%Y %R"), grouped(price, ".", ","))
    });
    assert_year("smard-de.csv", &german, "DK1", 15, Some("EUR"));

    let header = "Start date;End date;Germany/Luxembourg [€/MWh] Original resolutions";
    let sparse = lines(header, 60, |start, _, price| {
        let row = |time: Time| {
            let price = grouped(price.filter(|_| time.minute() == 0), ",", ".");
            format!("{};;{price}", local(time, "%b %-d, %Y %-I:%M %p"))
        };
        [0, 15, 30, 45].map(|minutes| row(start + TimeDelta::minutes(minutes))).join("\n")
    });
    assert_year("smard-en.csv", &sparse, "", 60, Some("EUR"));

    let header = "Datum;Uhrzeit;Polen[€/MWh]";
    let old = lines(header, 60, |start, _, price| local(start, "%d.%m.%Y;%R;") + &grouped(price, ".", ","));
    assert_year("smard-old.csv", &old, "polen", 60, Some("EUR"));
}

#[test]
fn energinet() {
    let both = lines("TimeUTC;TimeDK;PriceArea;DayAheadPriceEUR;DayAheadPriceDKK", 15, |start, _, price| {
        let times = format!("{};{}", start.format("%F %T"), local(start, "%F %T"));
        format!("{times};DK1;1,5;11,2\n{times};DK2;{};0", grouped(price, "", ","))
    });
    assert_year("energinet.csv", &both, "DK2", 15, Some("EUR"));

    let local_only =
        lines("HourDK;SpotPriceDKK", 60, |start, _, price| local(start, "%F %R;") + &grouped(price, "", ","));
    let (header, rows) = local_only.split_once('\n').unwrap();
    let newest_first = format!("{header}\n{}", Vec::from_iter(rows.lines().rev()).join("\n"));
    assert_year("energinet-local.csv", &newest_first, "", 60, Some("DKK"));

    let records =
        items(60, |start, _, price| format!(r#"{{"HourUTC":"{}","SpotPriceEUR":{price}}}"#, start.format("%FT%T")));
    assert_year("energinet.json", &format!(r#"{{"total":1,"records":[{records}]}}"#), "", 60, Some("EUR"));
}

#[test]
fn json_by_the_mwh() {
    let entries = items(15, |start, end, price| {
        format!(r#"{{"deliveryStart":"{start:?}","deliveryEnd":"{end:?}","entryPerArea":{{"NO1":1,"SE3":{price}}}}}"#)
    });
    let blocks = r#"[{"deliveryStart":"2026-01-01T00:00:00Z","averagePricePerArea":{"SE3":{"average":1}}}]"#;
    let nord_pool = format!(r#"{{"multiAreaEntries":[{entries}],"blockPriceAggregates":{blocks},"currency":"SEK"}}"#);
    assert_year("nord-pool.json", &nord_pool, "se3", 15, Some("SEK"));

    let data = items(15, |start, end, price| {
        let [start, end] = [start, end].map(|time| time.timestamp_millis());
        format!(r#"{{"start_timestamp":{start},"end_timestamp":{end},"marketprice":{price},"unit":"Eur/MWh"}}"#)
    });
    assert_year("awattar.json", &format!(r#"{{"object":"list","data":[{data}]}}"#), "", 15, Some("EUR"));

    let (seconds, prices) = (items(15, |start, _, _| start.timestamp().to_string()), items(15, |_, _, price| price));
    let charts = format!(r#"{{"unix_seconds":[{seconds}],"price":[{prices}],"unit":"EUR / MWh"}}"#);
    assert_year("energy-charts.json", &charts, "", 15, Some("EUR"));
}

#[test]
fn json_by_the_kwh() {
    let scaled = |price: &str, by: f64| json!(price.parse::<f64>().ok().map(|price| price / by));
    let results = items(15, |start, end, price| {
        let price = scaled(&price, 10.0);
        format!(r#"{{"value_exc_vat":1,"value_inc_vat":{price},"valid_from":"{start:?}","valid_to":"{end:?}"}}"#)
    });
    let pages = format!(r#"{{"results":[{}]}}"#, results.replacen(",\n", "]}\n{\"results\":[", 3));
    assert_year("octopus.json", &pages, "", 15, Some("GBP"));

    let edges = items(15, |start, _, price| {
        let (start, price) = (local(start, "%FT%T%.3f%:z"), scaled(&price, 1000.0));
        format!(r#"{{"node":{{"startsAt":"{start}","total":{price},"energy":1}}}}"#)
    });
    let current = r#"{"startsAt":"2026-01-01T00:00:00Z","total":9,"currency":"NOK"}"#;
    let info = format!(r#"{{"range":{{"edges":[{edges}]}},"current":{current}}}"#);
    let home = format!(r#"{{"currentSubscription":{{"priceInfo":{info}}}}}"#);
    let tibber = format!(r#"{{"data":{{"viewer":{{"homes":[{{"currentSubscription":null}},{home}]}}}}}}"#);
    assert_year("tibber.json", &tibber, "", 15, Some("NOK"));
}

#[test]
fn plain_rows_in_a_zone_and_a_unit_that_the_header_names() {
    let plain = lines("start,price", 15, |start, _, price| format!("{start:?},{}", grouped(price, "", ".")));
    assert_year("plain.csv", &plain, "", 15, None);
    let named = lines("Start (Europe/Berlin),End,Price [ct/kWh]", 60, |start, end, price| {
        let price = price.map(|price| (price / 10.0).to_string()).unwrap_or_default();
        format!("{},{},{price}", local(start, "%-m/%-d/%y %R"), local(end, "%-m/%-d/%y %R"))
    });
    assert_year("named.csv", &named, "", 60, Some("EUR"));
}

#[test]
fn a_choice_is_asked_for_with_its_options() {
    let row = r#""today":[{"startsAt":"2027-01-05T12:00:00Z","total":1}]"#;
    let homes = format!(r#"{{"homes":[{{"appNickname":"Cabin",{row}}},{{{row}}}]}}"#);
    let columns = "Datum von;Belgien [€/MWh];Polen [€/MWh]\n05.01.2027 12:00;1;2\n";
    for (text, area, needs, first) in [
        (&*homes, "", Needs::Area, ["Cabin", "2"]),
        (columns, "", Needs::Area, ["Belgien", "Polen"]),
        (columns, "FR", Needs::Area, ["Belgien", "Polen"]),
        ("start,price\n05.01.2027 12:00,1\n", "", Needs::Timezone, ["UTC", "Europe/London"]),
    ] {
        let choice = read(text, area).unwrap_err().choice.unwrap();
        assert_eq!((choice.needs, &choice.choices[..2]), (needs, &first.map(String::from)[..]), "{text}");
    }
}

#[test]
fn a_doubtful_file_is_refused_or_marked() {
    let entry = json!({"deliveryStart": "2027-01-05T12:00Z", "entryPerArea": {"FI": 1}});
    let day = |currency| json!({"currency": currency, "multiAreaEntries": [entry]});
    for (text, part) in [
        (&*format!("[{},\n{}]", day("EUR"), day("NOK")), "line 2: the file mixes currencies: EUR/MWh and NOK/MWh"),
        ("start,price\n2027-01-05T12:00Z,1 EUR\n2027-01-05T13:00Z,£2\n", "line 3: the file mixes currencies"),
        ("start,price,unit\n2027-01-05T12:00Z,1,€/kWh\n2027-01-05T13:00Z,2,€/MWh\n", "line 3: the file mixes units"),
        ("start,price (EUR/MW)\n2027-01-05T12:00Z,1\n", "\"EUR/MW\" is not money per MWh or kWh"),
        ("start,price [EUR/MWh],price [DKK/MWh]\n", "\"price\" is there twice"),
        (
            "start,price,area\n2027-01-05T12:00Z,1,a\n2027-01-05T13:00Z,1,\n2027-01-05T14:00Z,1,b\n",
            "rows that name none",
        ),
        ("Start date;Mine [€/MWh]\n05.01.2027 12:00;1\n", "the header needs start, price"),
        ("HourDK;SpotPriceEUR\n2026-10-25 01:00;1\n2026-10-25 02:00;2\n", "line 3: 2026-10-25 02:00:00 comes twice"),
        ("HourDK;SpotPriceEUR\n2026-03-29 02:00;2\n", "line 2: 2026-03-29 02:00:00 does not exist"),
        (r#"{"unix_seconds": [1799150400], "price": [1, 2]}"#, "unix_seconds has 1 entries, but price has 2"),
        (
            r#"[{"start_timestamp": 1799150400, "marketprice": 1}]"#,
            "start_timestamp: 1799150400, at 1000 to the second",
        ),
        (
            "[{\"start\": \"2027-01-05T12:00Z\", \"price\": 1},\n{\"strat\": 1, \"price\": 2}]",
            "line 2: start is missing",
        ),
        (r#"{"errors": [{"message": "invalid token"}], "data": null}"#, "no prices, but says: invalid token"),
    ] {
        assert_says(read(text, "").unwrap_err(), part);
    }
    let second = "MTU (UTC),Sequence,Day-ahead (EUR/MWh)\n01/02/2027 00:00 - 01/02/2027 00:15,Sequence 2,5\n";
    assert_says(read(second, "").unwrap(), "(sequence 2, not the main day-ahead auction)");
    assert_says(read(second, "").unwrap(), "from 2027-02-01T00:00:00Z");
}
