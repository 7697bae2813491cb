//! `MeterReadings` of IEC 61968-9.

use std::collections::HashMap;

use chrono::TimeDelta;
use flexoffer::parse_time;
use serde::Deserialize;

use super::{
    Fields, Reader, Sink,
    cim_codes::{Kind, is_estimate, reading_type},
    cim_envelope::each_meter,
    shortened,
};
use crate::MAIN_METER;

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
