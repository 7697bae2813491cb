use super::*;
use crate::day::time;

const INTERVAL: &str = "0.0.2.4.1.1.12.0.0.0.0.0.0.0.0.3.72.0";
const METER: &str = "<Meter><mRID>m1</mRID></Meter>";
const POINT: &str = "<UsagePoint><Names><name>anna</name></Names></UsagePoint>";

/// Each reading as a line of text, or why it is refused.
fn read_with(reader: &Reader, body: &str) -> Result<Vec<String>, String> {
    let mut lines = Vec::new();
    let line = |Reading { owner, channel, entry }| {
        let [start, end] = [entry.start, entry.end].map(|millis| time(millis).format("%R"));
        let (owner, kwh) = (owner.unwrap_or_default(), entry.value as f64 / UNITS_PER_KWH);
        let mark = if entry.estimated { " estimated" } else { "" };
        format!("{owner}/{} {start}-{end} {:?} {kwh}{mark}", channel.device, channel.direction)
    };
    reader.read(body.as_bytes(), |at, reading| lines.push(reading.map_or_else(|why| format!("{at}: {why}"), line)))?;
    Ok(lines)
}

fn read(body: &str) -> Result<Vec<String>, String> {
    read_with(&Reader { defaults: &Defaults::default(), meters: &BTreeMap::new(), speaks_for_others: true }, body)
}

#[track_caller]
fn assert_says(body: &str, words: &str) {
    let said = read(body).map_or_else(|fault| format!("all: {fault}"), |lines| lines.join("\n"));
    assert!(said.contains(words), "{said}");
}

fn xml(code: &str, inside: &str, whose: &str) -> String {
    format!(
        "<MeterReadings xmlns='http://iec.ch/TC57/2011/MeterReadings#'><MeterReading><IntervalBlocks><IntervalReadings>
         <timeStamp>2030-03-05T09:15:00+01:00</timeStamp><value>1.5</value>{inside}</IntervalReadings>
         <ReadingType ref='{code}'/></IntervalBlocks>{whose}</MeterReading></MeterReadings>"
    )
}

/// The usual type, with some of its fields changed. They count from 1, as in the standard.
fn code(changes: &[(usize, &str)]) -> String {
    let mut fields = Vec::from_iter(INTERVAL.split('.'));
    changes.iter().for_each(|&(field, value)| fields[field - 1] = value);
    fields.join(".")
}

#[test]
fn every_form_gives_the_same_reading() {
    let item = r#"{"device": "m1", "start": "2030-03-05T08:00Z", "end": "2030-03-05T08:15Z", "energy": 1.5, "direction": "import"}"#;
    let envelope =
        "<?xml version='1.0'?><s:Envelope xmlns:s='s'><s:Body><EventMessage><Header><Verb>created</Verb></Header>
        <Payload xmlns:m='http://iec.ch/TC57/2011/MeterReadings#'><m:MeterReadings><m:MeterReading>
        <m:Meter><m:mRID> m1 </m:mRID></m:Meter><m:Readings><m:value>1500</m:value><!-- Wh -->
        <m:ReadingType ref='0.0.0.4.1.1.12.0.0.0.0.0.0.0.0.0.72.0'/>
        <m:timePeriod><m:end>2030-03-05T08:15:00Z</m:end><m:start>2030-03-05T08:00:00Z</m:start></m:timePeriod>
        </m:Readings></m:MeterReading></m:MeterReadings></Payload></EventMessage></s:Body></s:Envelope>";
    let forms = [
        item.into(),
        format!("\u{feff}[{item}]"),
        format!(r#"{{"readings": [{item}], "next": "1"}}"#),
        "device,start,end,energy,direction\nm1,2030-03-05T08:00Z,2030-03-05T08:15Z,1.5,import".into(),
        "March\r\nStart;End;Energy kWh;Device;Direction\r\n2030-03-05 09:00+01;2030-03-05 09:15+01;1,5;m1;Import"
            .into(),
        "device,start,end,energy,unit,direction\nm1,2030-03-05T08:00Z,2030-03-05T08:15Z,1500,Wh,import".into(),
        xml(INTERVAL, "", METER),
        format!("\n{}", xml(&code(&[(16, "0")]), "", METER).replace("1.5", "1.5e3")),
        envelope.into(),
    ];
    for form in forms {
        assert_eq!(read(&form).unwrap(), ["/m1 08:00-08:15 Import 1.5"], "{form}");
    }
    assert_eq!(read(&format!("{item}\n{item}\n")).unwrap().len(), 2);
}

#[test]
fn the_request_can_say_what_the_readings_do_not() {
    let defaults =
        Defaults { owner: Some("anna".into()), device: Some("Main".into()), minutes: Some(30), timezone: None };
    let reader = Reader { defaults: &defaults, meters: &BTreeMap::new(), speaks_for_others: true };
    for table in ["start,energy\n2030-03-05T08:00Z,-2", "end,energy\n2030-03-05T08:30Z,-2"] {
        assert_eq!(read_with(&reader, table).unwrap(), ["anna/main 08:00-08:30 Net -2"]);
    }
    let counter = read_with(&reader, "time,counter,estimated\n2030-03-05T08:00Z,1234.5,yes").unwrap();
    assert_eq!(counter, ["anna/main 08:00-08:00 Import 1234.5 estimated"]);
}

#[test]
fn a_bad_reading_is_refused_alone_and_says_why() {
    let times = r#""device": "a", "start": "2030-03-05T08:00Z", "end": "2030-03-05T08:15Z""#;
    let faults = [
        ("7".to_owned(), "expected a reading"),
        (format!("{{{times}}}"), "neither energy nor a counter"),
        (format!(r#"{{{times}, "energy": 1, "unit": "Wh"}}"#), "unknown field `unit`"),
        (format!(r#"{{{times}, "energy": "1"}}"#), "energy: invalid type"),
        (format!(r#"{{{times}, "energy": 1e10}}"#), "more than"),
        (format!(r#"{{{times}, "energy": 1e999}}"#), "out of range"),
        (format!(r#"{{{times}, "energy": -1, "direction": "export"}}"#), "negative"),
        (format!(r#"{{{times}, "counter": 1}}"#), "needs its time"),
        (format!(r#"{{{}, "energy": 1}}"#, times.replace("08:15", "08:00")), "not after its start"),
        (format!(r#"{{{}, "energy": 1}}"#, times.replace("15Z", "15")), "end: \"2030-03-05T08:15\" has no time zone"),
        (format!(r#"{{{}, "energy": 1}}"#, times.replace("03-05T08:15", "05-05T08:15")), "more than 35 days"),
        (format!(r#"{{{}, "energy": 1}}"#, times.replace("\"a\"", "\"a\\n\"")), "control character"),
        (format!(r#"{{{}, "energy": 1}}"#, times.replace("\"a\"", "null")), "no device"),
        ("[".repeat(10_000) + &"]".repeat(10_000), "invalid"),
    ];
    for (fault, words) in faults {
        let lines = read(&format!(r#"[{fault}, {{{times}, "energy": 1}}]"#)).unwrap();
        assert!(lines[0].starts_with("1: ") && lines[0].contains(words), "{lines:?}");
        assert_eq!(lines[1], "/a 08:00-08:15 Net 1");
    }
    assert_says("device,start,energy\n\na,2030-03-05T08:00Z,1", "3: energy needs a start and an end");
    assert_says("device,time,counter,unit\na,2030-03-05T08:00Z,1,kW", "2: unit must be one of");
}

#[test]
fn a_body_that_cannot_be_read_is_refused_whole() {
    let faults = [
        (" ".to_owned(), "empty"),
        ("[{}, ".into(), "EOF"),
        ("start,power\n".into(), "needs energy"),
        ("start,energy,meter_id\n".into(), "no column device"),
        (format!("[{}0]", "0,".repeat(MOST_READINGS)), "may hold 1000000 readings"),
        (format!("<a><Verb>deleted</Verb>{}</a>", xml(INTERVAL, "", METER)), "takes readings back"),
        (xml(INTERVAL, "<MeterReadings/>", METER), "inside another"),
        (xml(INTERVAL, "", &"<Readings/>".repeat(200_000)), "may have 200000 values"),
        ("<feed/>".into(), "no MeterReadings"),
        (xml(INTERVAL, "", METER).replace("</MeterReadings>", ""), "cut short"),
        (xml(INTERVAL, &"<a>".repeat(100), METER), "nested deeper"),
        ("<!DOCTYPE a [<!ENTITY b 'c'>]><MeterReadings/>".into(), "DOCTYPE"),
    ];
    for (body, words) in faults {
        assert!(read(&body).is_err_and(|fault| fault.contains(words)), "{words}");
    }
}

#[test]
fn a_reading_type_gives_the_kind_the_direction_the_length_and_the_unit() {
    let types: [(&[_], _); 15] = [
        (&[(5, "19"), (3, "7")], "07:15-08:15 Export 1.5"),
        (&[(5, "4"), (16, "6"), (15, "224")], "08:00-08:15 Net 1500"),
        (&[(4, "1"), (3, "0")], "08:15-08:15 Import 1.5"),
        (&[(4, "9"), (6, "2")], "08:15-08:15 Import 1.5"),
        (&[(3, "0")], "needs a start and an end"),
        (&[(17, "73")], "not active electrical energy"),
        (&[(6, "7")], "not active electrical energy"),
        (&[(7, "8"), (17, "38")], "not active electrical energy"),
        (&[(2, "8")], "a statistic"),
        (&[(12, "1")], "one tariff's"),
        (&[(15, "128")], "phase's"),
        (&[(4, "12")], "neither a register's value"),
        (&[(5, "20")], "flow direction"),
        (&[(16, "400")], "multiplier"),
        (&[(18, "0.0")], "not 18 numbers"),
    ];
    types.into_iter().for_each(|(changes, words)| assert_says(&xml(&code(changes), "", METER), words));
    let pending = xml(INTERVAL, "", METER).replace("<ReadingType", "<PendingCalculation/><ReadingType");
    assert_says(&pending, "PendingCalculation");
}

#[test]
fn the_worst_quality_decides() {
    let with = |code: &str| {
        let quality = |code| format!("<ReadingQualities><ReadingQualityType ref='{code}'/></ReadingQualities>");
        xml(INTERVAL, &(quality(code) + &quality("1.0.0")), METER)
    };
    assert_eq!(read(&with("1.2.32")).unwrap(), ["/m1 08:00-08:15 Import 1.5"]);
    for (code, words) in
        [("3.8.0", "1.5 estimated"), ("2.5.259", "missing"), ("1.4.2", "not that of"), ("1.99.0", "not known")]
    {
        assert_says(&with(code), words);
    }
}

#[test]
fn a_meter_at_a_usage_point_is_its_main_meter_unless_the_settings_place_it() {
    let body = xml(INTERVAL, "", &format!("{METER}{POINT}"));
    assert_says(&body, "anna/main 08:00");
    let mut reader = Reader { defaults: &Defaults::default(), meters: &BTreeMap::new(), speaks_for_others: false };
    assert!(read_with(&reader, &body).unwrap()[0].starts_with("/main "));
    let meters = BTreeMap::from([("m1".into(), Placement { owner: "bo".into(), device: "pump".into() })]);
    reader.meters = &meters;
    assert!(read_with(&reader, &body).unwrap()[0].starts_with("bo/pump "));
    assert_says(&format!("<a>{body}{}</a>", body.replace("m1", "m2")), "all: line 3: the meters \"m1\" and \"m2\"");
}
