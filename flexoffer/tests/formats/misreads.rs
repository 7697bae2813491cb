//! Files that invite a wrong reading. Each gives the right result, or a refusal that names the cause.

use flexoffer::{Grid, Offer, Parsed, PriceFile, ReadError, ReadOptions, Tz, read_offers, read_offers_with};
use serde_json::json;

use crate::{assert_says, written};

const SMARD: &str = "Datum von;Datum bis;Polen [€/MWh]\n";
const SESSIONS: &str = "id,arrival,departure,energy_kwh,power_kw,location\n";

/// `@` stands for the date.
fn dated(text: &str) -> Vec<u8> {
    text.replace('@', "2027-01-05T").into_bytes()
}

fn read(text: &str, area: &str, zone: &str) -> Result<PriceFile, ReadError> {
    PriceFile::read(&dated(text), &ReadOptions { area: Some(area.to_owned()), timezone: zone.parse().ok() })
}

/// The first slot, its price with the currency, and the number of slots.
fn gist(text: &str, zone: &str) -> String {
    let prices = read(text, "", zone).unwrap_or_else(|error| panic!("{text}: {error}")).prices;
    let (slot, price) = prices.iter().next().unwrap();
    format!("{slot} {}{} x{}", price.0, prices.currency().unwrap_or_default(), prices.iter().count())
}

#[test]
fn prices_get_their_right_value() {
    for (text, right) in [
        ("start;price;version\n@12:00Z;41,234;1.0\n", "41.234 x1"),
        ("start,price,Note,note\n@12:00Z,1,a,b\n@12:15Z,#N/A,,\n@12:30Z,NaN,,\n", "1 x1"),
        ("start,price,hour,weekend\n@12:00Z,41,12,no\n", "41 x1"),
        ("start,price (snt/kWh)\n@12:00Z,7\n", "70EUR x1"),
        ("start,price (cts/kWh)\n@12:00Z,7\n", "70EUR x1"),
        ("start,price (GBp/kWh)\n@12:00Z,7\n", "70GBP x1"),
        ("start,price (GBP/kWh)\n@12:00Z,7\n", "7000GBP x1"),
        ("Fees per kWh are left out\nstart,price (EUR/MWh)\n@12:00Z,7\n", "7EUR x1"),
        ("start,end,price\n@12:00Z,@12:59:59Z,1\n@13:00Z,@13:59Z,2\n", "1 x8"),
        ("MTU (UTC),Day-ahead Price [EUR/MWh],Currency\n@12:00 - @13:00,250,RON\n", "250RON x4"),
        ("\"start\",price\n@12:00Z,1\n\u{feff}\"start\",price\n@12:15Z,2\n", "1 x2"),
        ("{\"start\":\"@12:00Z\",\"price\":1}\u{feff}{\"start\":\"@12:15Z\",\"price\":2}", "1 x2"),
    ] {
        assert_eq!(gist(text, ""), format!("2027-01-05T12:00:00Z {right}"), "{text}");
    }
    assert_eq!(gist("start,price\n27/01/26 00:00Z,1\n19/01/26 00:00Z,2\n", ""), "2026-01-19T00:00:00Z 2 x1536");
}

#[test]
fn doubtful_prices_are_refused() {
    for (text, part) in [
        ("start,price,saved\n03/04/2027 12:00Z,1,13/04/2027\n", "may be on 2027-04-03 or on 2027-03-04"),
        ("start,price\n27/01/05 12:00Z,1\n", "may be on 2005-01-27 or on 2027-01-05"),
        ("start,stop,price\n@12:00Z,@13:00Z,1\n", "no column end, but an unknown one, \"stop\""),
        (r#"[{"start":"@12:00Z","validTo":"@13:00Z","price":1}]"#, "no key end, but an unknown one, \"validTo\""),
        ("start,price (abc/kWh)\n@12:00Z,1\n", "\"abc/kWh\" is not money"),
        ("Prices in ct/kWh\nstart,price\n@12:00Z,1\n", "state it in the heading"),
        (r#"{"meta":{"unit":"ct per kWh"},"data":[{"start":"@12:00Z","price":1}]}"#, "key named unit"),
        ("start,price (EUR/MWh),currency\n@12:00Z,1,SEK\n", "mixes currencies"),
        ("start,price (EUR/MWh)\n@12:00Z,£1\n", "mixes currencies"),
        ("start,price,currency\n@12:00Z,£1,EUR\n", "mixes currencies"),
        ("start,price (ct/kWh),unit\n@12:00Z,1,EUR/MWh\n", "mixes units"),
        ("start,price,note\n@12:00Z,41,23\n", "line 2: the digits in \"note\" may be decimals"),
        ("start,price,source\n@12:00Z,41\n@13:00Z,41,5\n", "line 3: the digits in \"source\""),
        (r#"{"unit":"MW","rows":[{"deliveryStart":"@12:00Z","entryPerArea":{"FI":9}}]}"#, "\"MW\" is not money"),
        ("Von;Preis (EUR)\n", "it is \"Von;Preis (EUR)\"; the other known layouts, some only as JSON, are ENTSO-E"),
    ] {
        assert_says(read(text, "", "").unwrap_err(), part);
    }
}

#[test]
fn a_headings_zone_is_known_and_agrees_with_the_option() {
    let table = |zone| format!("start ({zone}),price\n2027-07-05 12:00,1\n");
    for (zone, given, hour) in [
        ("GMT/BST", "Europe/London", 11),
        ("UTC+1", "", 11),
        ("GMT-05:00", "", 17),
        ("CET", "Europe/Oslo", 10),
        ("local time", "Europe/Helsinki", 9),
    ] {
        assert_eq!(gist(&table(zone), given), format!("2027-07-05T{hour:02}:00:00Z 1 x1"), "{zone}");
    }
    for (text, given, part) in [
        (&*table("UTC+1"), "Europe/Berlin", "names the zone \"UTC+1\", but --timezone"),
        (&table("EST"), "America/New_York", "zone \"EST\" is not clear"),
        (&table("UTC+05:30"), "UTC", "is not clear"),
        ("start (UTC),end (CET),price\n@12:00,@14:00,1\n", "", "two zones"),
    ] {
        assert_says(read(text, "", given).unwrap_err(), part);
    }
    let entsoe = "MTU (UTC),Day-ahead (EUR/MWh)\n@12:00 - @13:00,1\n";
    assert_eq!(gist(entsoe, "Europe/Berlin"), "2027-01-05T12:00:00Z 1EUR x4");
}

#[test]
fn smard_rows_last_as_long_as_they_say() {
    for (rows, slots) in [
        ("@00:45;@01:00;1\n@01:00;@01:15;2\n", 2),
        ("@00:45;@01:00;1\n@01:00;@01:15;2\n@01:15;@01:30;-\n", 2),
        ("05.01.2027;06.01.2027;1\n", 96),
        ("01.01.2027;01.02.2027;1\n01.02.2027;01.03.2027;2\n", 59 * 96),
        ("27.03.2027;28.03.2027;1\n28.03.2027;29.03.2027;2\n29.03.2027;30.03.2027;3\n", 3 * 96 - 4),
    ] {
        assert_eq!(read(&format!("{SMARD}{rows}"), "", "").unwrap().prices.iter().count(), slots, "{rows}");
    }
}

#[test]
fn an_area_that_picks_nothing_is_mentioned() {
    let columns = "Datum von;Polen [€/MWh];Belgien [€/MWh]\n@12:00;-;1\n";
    assert_says(
        read(columns, "PL", "").unwrap_err(),
        "\"Polen\" has no prices; choose with --area or ?area= from: Belgien",
    );
    let file = read("start,price\n@12:00Z,1\n", "DK2", "").unwrap();
    assert!(!file.is_bare());
    assert_says(file, "all rows were read, not only \"DK2\"");
}

#[test]
fn every_xml_document_is_read_and_an_unnumbered_side_auction_is_told() {
    let day = |area: &str, day: u32, minutes: u32| {
        format!(
            "\u{feff}<?xml version=\"1.0\"?><Publication_MarketDocument><TimeSeries><in_Domain.mRID>{area}\
             </in_Domain.mRID><currency_Unit.name>EUR</currency_Unit.name><price_Measure_Unit.name>MWH\
             </price_Measure_Unit.name><Period><timeInterval><start>2024-05-0{day}T12:00Z</start><end>\
             2024-05-0{day}T13:00Z</end></timeInterval><resolution>PT{minutes}M</resolution><Point><position>1\
             </position><price.amount>{day}</price.amount></Point></Period></TimeSeries></Publication_MarketDocument>\n"
        )
    };
    let no_data = "<Acknowledgement_MarketDocument/>";
    for (area, slots) in [("ES", 5), ("AT", 4), ("10Y1001A1001A82H", 4)] {
        let joined = day(area, 1, 60) + no_data + &day(area, 3, 15);
        assert_eq!(gist(&joined, ""), format!("2024-05-01T12:00:00Z 1EUR x{slots}"));
    }
    assert_says(read(&day("AT", 1, 15), "", "").unwrap(), "not the main day-ahead auction");
    assert_says(read(&(day("AT", 1, 60) + "start,price"), "", "").unwrap_err(), "line 2: there is text outside");
    assert_says(read(&(day("AT", 1, 60) + &day("AT", 2, 60)[..150]), "", "").unwrap_err(), "line 2");
}

#[test]
fn sessions_as_people_save_them() {
    let sessions = |text: &str| read_offers(&dated(text)[..]);
    let clean = sessions(&format!("{SESSIONS}a,@12:00Z,@18:00Z,24.512,7.4,\n")).unwrap();
    assert!(matches!(clean[..], [Parsed::Offer(_)]));
    for text in [
        "id;arrival;departure;energy_kwh;power_kw;lat\na;@12:00Z;@18:00Z;24,512;7,400;52.5201\n",
        "ID,Arrival (UTC+1),Departure,Energy (kWh),power_kw [kW],x,x\na,@13:00,@19:00,24.512,7.4,,\n",
        &format!("{SESSIONS}a,@12:00Z,@18:00Z,24.512,7.4\n"),
    ] {
        assert_eq!(sessions(text).as_ref(), Ok(&clean), "{text}");
    }
    let row = "a,@12:00Z,@18:00Z,24,11,7\n";
    let twice = sessions(&format!("{SESSIONS}{row}{row}")).unwrap();
    let [Parsed::Offer(first), Parsed::Rejected { reason, .. }] = &twice[..] else { panic!("{twice:?}") };
    assert_eq!((&*first.location, &*reason.0), ("7", "id is that of line 2 too"));

    let split = format!("{SESSIONS}a,@12:00Z,@18:00Z,24,5,11\nb,@12:00Z,@18:00Z,24,11\n");
    assert_says(sessions(&split).unwrap_err(), "line 2: the digits in \"location\" may be decimals");
    assert_says(sessions("arrival,departure,Energy (Wh),Power (kW)\n").unwrap_err(), "needs energy_kwh");
    let in_utc = dated("arrival (UTC),departure,energy_kwh,power_kw\n@12:00,@18:00,1,1\n");
    let options = ReadOptions { area: None, timezone: Some(Tz::Europe__Berlin) };
    assert_says(read_offers_with(&in_utc[..], &options, |_, _| ()).unwrap_err(), "but --timezone");
}

#[test]
fn grids_as_people_save_them() {
    let grid = |text: &str| Grid::read(&dated(text)).map(|grid| json!(grid));
    let clean = grid("start,end,location,import_limit_kw,import_fee\n@12:00Z,@18:00Z,a,1.5,20\n").unwrap();
    for text in [
        "start;end;location;import_limit_kw;import_fee;lat;comment\n@12:00Z;@18:00Z;a;1,500;20;52.5201;x\n",
        "Start (CET),End (CET),Location,Import limit (kW),Import fee (EUR/MWh)\n@13:00,@19:00,a,1.5,20\n",
    ] {
        assert_eq!(grid(text).as_ref(), Ok(&clean), "{text}");
    }
    for other in ["until", "end_time", "EndUTC", "End (excl.)", "strat", "Import limit (MW)", "Import fee (ct/kWh)"] {
        assert_says(grid(&format!("location,base_kw,{other}\n")).unwrap_err(), &format!("unknown one, {other:?}"));
    }
}

#[test]
fn an_offer_that_was_called_off_is_left_out_of_a_file_only() {
    for (state, is_planned) in [("canceled", false), ("Rejected", false), ("invalid", false), ("executed", true)] {
        let offer = written(json!({"state": state, "unit": "kwh"}));
        assert!(matches!(Offer::parse(&offer.to_string()), Parsed::Offer(_)));
        for file in [&offer, &json!([offer]), &json!({"flexOffer": [offer]})] {
            match &read_offers(file.to_string().as_bytes()).unwrap()[0] {
                Parsed::Rejected { reason, .. } if !is_planned => assert_says(reason, "so it was called off"),
                other => assert!(is_planned && matches!(other, Parsed::Offer(_)), "{other:?}"),
            }
        }
    }
    let plural = json!({"flexOffers": [written(json!({}))]}).to_string();
    assert_says(read_offers(plural.as_bytes()).unwrap_err(), "flexOffer, not flexOffers");
}
