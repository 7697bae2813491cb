//! `MeterReadings` of IEC 61968-9, alone or inside a message's or SOAP's envelope.

use std::collections::HashMap;

use chrono::TimeDelta;
use flexoffer::parse_time;
use quick_xml::events::Event;
use serde::Deserialize;

use super::{
    Fields, Reader, Sink,
    cim_codes::{Kind, is_estimate, reading_type},
    shortened,
};
use crate::MAIN_METER;

const DEEPEST: usize = 32;
/// One meter's element is held whole while it is read.
const LARGEST_METER_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MeterReading {
    #[serde(default)]
    interval_blocks: Vec<Block>,
    #[serde(default)]
    readings: Vec<Value>,
    meter: Option<Named>,
    usage_point: Option<Named>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Block {
    #[serde(default)]
    interval_readings: Vec<Value>,
    reading_type: Option<Reference>,
    /// Scalars that have yet to be applied to the values.
    pending_calculation: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Value {
    /// For an interval, its end.
    time_stamp: Option<String>,
    time_period: Option<Period>,
    value: Option<String>,
    #[serde(default, rename = "ReadingQualities")]
    qualities: Vec<Quality>,
    #[serde(rename = "ReadingType")]
    reading_type: Option<Reference>,
}

#[derive(Deserialize)]
struct Period {
    start: Option<String>,
    end: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Quality {
    reading_quality_type: Reference,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(default, rename = "@ref")]
    code: String,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = "mRID")]
    id: Option<String>,
    #[serde(default, rename = "Names")]
    names: Vec<Name>,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

impl Named {
    fn ids(&self) -> impl Iterator<Item = &str> {
        self.id.iter().chain(self.names.iter().map(|name| &name.name)).map(|id| id.trim()).filter(|id| !id.is_empty())
    }
}

pub fn read(xml: &str, reader: &Reader, sink: Sink) -> Result<(), String> {
    let (mut number, mut taken_by) = (0, HashMap::new());
    each_meter(xml, |element| {
        let meter: MeterReading = quick_xml::de::from_str(element).map_err(|error| error.to_string())?;
        let (owner, device) = placement(&meter, reader);
        let id = meter.meter.iter().chain(&meter.usage_point).flat_map(Named::ids).next().unwrap_or_default();
        let other = taken_by.entry((owner.clone(), device.clone())).or_insert_with(|| id.to_owned());
        if other != id {
            return Err(format!("the meters {other:?} and {id:?} would replace each other's readings as {device:?}"));
        }
        let mut take = |value: &Value, kind: &Result<Kind, String>| {
            number += 1;
            let fields = kind.as_ref().map_err(String::clone).and_then(|kind| fields(value, kind));
            let placed = fields.map(|fields| Fields { owner: owner.clone(), device: Some(device.clone()), ..fields });
            sink(number, placed.and_then(|fields| fields.check(reader.defaults)))
        };
        for block in &meter.interval_blocks {
            let kind = match block.pending_calculation {
                Some(_) => Err("its block has a PendingCalculation, so the value is not yet energy".into()),
                None => kind_of(&block.reading_type),
            };
            block.interval_readings.iter().try_for_each(|value| take(value, &kind))?;
        }
        meter.readings.iter().try_for_each(|value| take(value, &kind_of(&value.reading_type)))
    })
}

fn kind_of(reference: &Option<Reference>) -> Result<Kind, String> {
    reading_type(&reference.as_ref().ok_or("it has no ReadingType")?.code).map_err(shortened)
}

/// The owner and the device. A meter at a usage point measures all that is drawn there.
fn placement(meter: &MeterReading, reader: &Reader) -> (Option<String>, String) {
    let [meter, point] = [&meter.meter, &meter.usage_point].map(|named| named.iter().flat_map(Named::ids).collect());
    let [meter, point]: [Vec<&str>; 2] = [meter, point];
    if let Some(known) = meter.iter().chain(&point).find_map(|id| reader.meters.get(*id)) {
        return (Some(known.owner.clone()), known.device.clone());
    }
    let owner = reader.defaults.owner.as_deref().or(point.first().copied().filter(|_| reader.speaks_for_others));
    let device = reader.defaults.device.as_deref().or(meter.first().copied().filter(|_| point.is_empty()));
    (owner.map(Into::into), device.unwrap_or(MAIN_METER).into())
}

fn fields(value: &Value, kind: &Kind) -> Result<Fields, String> {
    let mut estimated = false;
    for quality in &value.qualities {
        estimated |= is_estimate(&quality.reading_quality_type.code).map_err(shortened)?;
    }
    let text = value.value.as_deref().unwrap_or_default().trim();
    let number: f64 = text.parse().map_err(|_| shortened(format!("its value {text:?} is not a number")))?;
    let kwh = Some(number * 10_f64.powi(kind.exponent));
    let time = |text: Option<&String>| text.map(|text| parse_time(text)).transpose();
    let period = value.time_period.as_ref();
    let start = time(period.and_then(|period| period.start.as_ref()))?;
    let [end, stamp] = [period.and_then(|period| period.end.as_ref()), value.time_stamp.as_ref()].map(time);
    let (end, stamp) = (end?, stamp?);
    let fields = Fields { direction: Some(kind.direction), estimated, ..Fields::default() };
    if kind.is_counter {
        return Ok(Fields { time: end.or(stamp), counter: kwh, ..fields });
    }
    let length = kind.minutes.map(TimeDelta::minutes);
    let end = end.or_else(|| Some(start? + length?)).or(stamp);
    Ok(Fields { start: start.or_else(|| Some(end? - length?)), end, energy: kwh, ..fields })
}

/// Visits the text of each `MeterReading` that is in a `MeterReadings`. An error gets the line where that begins.
fn each_meter(xml: &str, mut visit: impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
    let mut events = quick_xml::Reader::from_str(xml);
    events.config_mut().expand_empty_elements = true;
    let at = |offset: usize, fault: &str| {
        shortened(format!("line {}: {fault}", xml.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1))
    };
    // Where each open element begins, and whether it is a `MeterReadings`.
    let (mut open, mut has_list) = (Vec::<(usize, bool)>::new(), false);
    loop {
        let offset = events.buffer_position() as usize;
        match events.read_event().map_err(|error| at(offset, &format!("not valid XML: {error}")))? {
            Event::Start(_) if open.len() == DEEPEST => {
                return Err(at(offset, &format!("the XML is nested deeper than {DEEPEST} elements")));
            }
            Event::Start(element) => open.push((offset, element.local_name().into_inner() == "MeterReadings")),
            Event::End(element) => {
                let (start, is_list) = open.pop().unwrap_or_default();
                has_list |= is_list;
                if element.local_name().into_inner() == "MeterReading" && open.last().is_some_and(|parent| parent.1) {
                    let element = xml.get(start..events.buffer_position() as usize).unwrap_or_default();
                    if element.len() > LARGEST_METER_BYTES {
                        return Err(at(start, &format!("a MeterReading may have {} MB", LARGEST_METER_BYTES >> 20)));
                    }
                    visit(element).map_err(|fault| at(start, &fault))?;
                }
            }
            Event::DocType(_) => return Err(at(offset, "the XML may not have a DOCTYPE")),
            Event::Eof if !open.is_empty() => return Err(at(offset, "the XML is cut short")),
            Event::Eof if has_list => return Ok(()),
            Event::Eof => return Err("the XML has no MeterReadings of IEC 61968-9".into()),
            _ => {}
        }
    }
}
