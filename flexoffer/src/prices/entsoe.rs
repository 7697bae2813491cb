//! The XML of ENTSO-E's Transparency Platform: a `Publication_MarketDocument` of prices.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use quick_xml::events::Event;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    areas::Picker,
    read::{Period, Published},
    unit::{Unit, keep_the_only},
};
use crate::{
    Price, ReadError, ReadOptions, Time,
    error::{require, stamp},
    text::{quoted, shortened},
    time::parse_time,
};

/// The coupled day-ahead auction went from hours to quarter-hours on 1 October 2025, Central European time.
const QUARTER_HOURS_SINCE: i64 = 1_759_269_600;

#[derive(Deserialize)]
struct Publication {
    /// A44 is prices. Other documents have amounts of money too.
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(rename = "TimeSeries", default)]
    series: Vec<TimeSeries>,
}

#[derive(Deserialize)]
struct TimeSeries {
    #[serde(rename = "in_Domain.mRID", default)]
    area: String,
    /// A01 is day-ahead, and A07 intraday.
    #[serde(rename = "contract_MarketAgreement.type")]
    contract: Option<String>,
    /// Where an area has several auctions, the first is the coupled one.
    #[serde(rename = "classificationSequence_AttributeInstanceComponent.position")]
    sequence: Option<u32>,
    #[serde(rename = "currency_Unit.name")]
    currency: String,
    #[serde(rename = "price_Measure_Unit.name")]
    unit: String,
    #[serde(rename = "curveType")]
    curve: Option<String>,
    #[serde(rename = "Period", default)]
    periods: Vec<Curve>,
}

#[derive(Deserialize)]
struct Curve {
    #[serde(rename = "timeInterval")]
    interval: Interval,
    resolution: String,
    #[serde(rename = "Point", default)]
    points: Vec<Point>,
}

#[derive(Deserialize)]
struct Interval {
    start: String,
    end: String,
}

#[derive(Deserialize)]
struct Point {
    position: i32,
    #[serde(rename = "price.amount")]
    price: f64,
}

/// The platform's reply when it has no data.
#[derive(Deserialize)]
struct Acknowledgement {
    #[serde(rename = "Reason", default)]
    reasons: Vec<Reason>,
}

#[derive(Deserialize)]
struct Reason {
    #[serde(default)]
    text: String,
}

pub(super) fn read(xml: &str, options: &ReadOptions) -> Result<Published, ReadError> {
    match root_name(xml)?.as_str() {
        "Publication_MarketDocument" => prices(parse(xml)?, options),
        "Acknowledgement_MarketDocument" => {
            let reasons: Vec<_> =
                parse::<Acknowledgement>(xml)?.reasons.into_iter().map(|reason| reason.text).collect();
            Err(ReadError::new(format!("ENTSO-E sent no prices: {}", shortened(&reasons.join("; ")))))
        }
        other => Err(ReadError::new(format!("the XML's root is {}, not Publication_MarketDocument", quoted(other)))),
    }
}

fn root_name(xml: &str) -> Result<String, ReadError> {
    let mut reader = quick_xml::Reader::from_str(xml);
    loop {
        match reader.read_event().map_err(|error| ReadError::new(shortened(&format!("not valid XML: {error}"))))? {
            Event::Start(root) | Event::Empty(root) => return Ok(root.local_name().into_inner().to_owned()),
            Event::Eof => return Err(ReadError::new("the XML has no element")),
            _ => {}
        }
    }
}

fn parse<T: DeserializeOwned>(xml: &str) -> Result<T, ReadError> {
    let mut deserializer = quick_xml::de::Deserializer::from_str(xml);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let read = deserializer.get_ref().get_ref().buffer_position() as usize;
        let line = xml.bytes().take(read).filter(|&byte| byte == b'\n').count() + 1;
        ReadError::at(line as u64, shortened(&error.to_string()))
    })
}

fn prices(Publication { kind, series }: Publication, options: &ReadOptions) -> Result<Published, ReadError> {
    if let Some(kind) = kind.filter(|kind| kind != "A44") {
        return Err(ReadError::new(format!(
            "the document's type is {}, but that of energy prices is A44",
            quoted(&kind)
        )));
    }
    let (mut picker, mut picked) = (Picker::new(options.area.as_deref()), Vec::new());
    for one in series {
        if picker.takes(one.area.trim()).map_err(ReadError::new)? {
            picked.push(one);
        }
    }
    let area = picker.finish()?;
    let auction =
        |one: &TimeSeries| (one.contract.as_ref().is_some_and(|kind| kind != "A01"), one.sequence.unwrap_or(1));
    let main_auction = picked.iter().map(auction).min();
    picked.retain(|one| Some(auction(one)) == main_auction);
    let side_auction = match main_auction {
        Some((true, _)) => Some("intraday".to_owned()),
        Some((false, sequence @ 2..)) => Some(format!("sequence {sequence}")),
        _ => None,
    };
    let mut unit = None;
    let periods = all_periods(&picked, &mut unit).map_err(ReadError::new)?;
    Ok(Published { layout: "ENTSO-E XML", area, unit, zone: None, side_auction, periods })
}

fn all_periods(series: &[TimeSeries], unit: &mut Option<Unit>) -> Result<Vec<Period>, String> {
    // Older documents do not number their auctions. There the resolution tells the coupled one.
    let mut by_interval: BTreeMap<_, BTreeMap<_, Vec<Period>>> = BTreeMap::new();
    for one in series {
        let unit = keep_the_only(unit, Unit::parse(&format!("/{}", one.unit), &one.currency)?)?;
        for curve in &one.periods {
            let (start, end) = (parse_time(&curve.interval.start)?, parse_time(&curve.interval.end)?);
            let step = resolution(&curve.resolution)?;
            let rank = if start.timestamp() < QUARTER_HOURS_SINCE { -step } else { step };
            let mut periods = periods(&curve.points, start, end, step, one.curve.as_deref().unwrap_or("A01"))?;
            periods.iter_mut().for_each(|period| period.price.0 = unit.per_mwh(period.price.0));
            by_interval.entry((start, end)).or_default().entry(rank).or_default().extend(periods);
        }
    }
    Ok(by_interval.into_values().filter_map(|ranked| ranked.into_values().next()).flatten().collect())
}

fn resolution(text: &str) -> Result<TimeDelta, String> {
    let count = |prefix, suffix| text.strip_prefix(prefix)?.strip_suffix(suffix)?.parse::<u16>().ok().map(i64::from);
    let minutes = count("PT", 'M').or(count("PT", 'H').map(|hours| hours * 60)).filter(|&minutes| minutes > 0);
    minutes.map(TimeDelta::minutes).ok_or_else(|| format!("resolution {} is not minutes or hours", quoted(text)))
}

/// On a curve of type A01 a point lasts one step. On A03 it lasts until the next point, as repeats are left out.
fn periods(points: &[Point], start: Time, end: Time, step: TimeDelta, curve: &str) -> Result<Vec<Period>, String> {
    require!(matches!(curve, "A01" | "A03"), String::from, "curveType {} is neither A01 nor A03", quoted(curve));
    let steps = (end - start).num_seconds() / step.num_seconds();
    let mut periods = Vec::with_capacity(points.len());
    for Point { position, price } in points {
        let within = (1..=steps).contains(&i64::from(*position));
        require!(within, String::from, "position {position} is outside the Period from {}", stamp(start));
        let from = start + step * (position - 1);
        periods.push(Period { time: from..from + step, step, price: Price(*price), line: None });
    }
    if curve == "A03" {
        periods.sort_by_key(|period| period.time.start);
        let mut next = end;
        for period in periods.iter_mut().rev() {
            (period.time.end, next) = (next.max(period.time.end), period.time.start);
        }
    }
    Ok(periods)
}
