//! The XML of ENTSO-E's Transparency Platform: a `Publication_MarketDocument` of prices.

use std::{collections::BTreeMap, ops::Range};

use chrono::TimeDelta;
use memchr::memmem;
use quick_xml::events::Event;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    areas::{BiddingZone, Picker},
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

impl TimeSeries {
    /// Older documents do not number their auctions. In the zones that EXAA serves, the quarter-hours were its own.
    fn sequence(&self) -> u32 {
        let is_early_quarters = |curve: &Curve| {
            let start = parse_time(&curve.interval.start);
            curve.resolution == "PT15M" && start.is_ok_and(|start| start.timestamp() < QUARTER_HOURS_SINCE)
        };
        let has_exaa =
            || BiddingZone::named(&self.area).is_some_and(|zone| ["AT", "DE-LU", "DE-AT-LU"].contains(&zone.name));
        self.sequence.unwrap_or_else(|| if self.periods.iter().all(is_early_quarters) && has_exaa() { 2 } else { 1 })
    }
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

/// Several documents may follow each other. One that only says that there is no data leaves a gap.
pub(super) fn read(xml: &str, options: &ReadOptions) -> Result<Published, ReadError> {
    let (mut series, mut excuse, mut passed) = (Vec::new(), None, 0);
    while let Some((root, document)) = next_document(xml, passed)? {
        passed = document.end;
        match root.as_str() {
            "Publication_MarketDocument" => {
                let publication: Publication = parse(xml, document)?;
                if let Some(kind) = publication.kind.filter(|kind| kind != "A44") {
                    let problem = format!("the document's type is {}, but that of energy prices is A44", quoted(&kind));
                    return Err(ReadError::new(problem));
                }
                series.extend(publication.series);
            }
            "Acknowledgement_MarketDocument" => excuse = Some(parse::<Acknowledgement>(xml, document)?.reasons),
            other => {
                return Err(ReadError::new(format!(
                    "the XML's root is {}, not Publication_MarketDocument",
                    quoted(other)
                )));
            }
        }
    }
    require!(passed > 0, ReadError::new, "the XML has no element");
    let Some(reasons) = excuse.filter(|_| series.is_empty()) else { return prices(series, options) };
    let reasons = Vec::from_iter(reasons.into_iter().map(|reason| reason.text));
    Err(ReadError::new(format!("ENTSO-E sent no prices: {}", shortened(&reasons.join("; ")))))
}

/// The name of the next root after `from`, and where its document lies.
fn next_document(xml: &str, from: usize) -> Result<Option<(String, Range<usize>)>, ReadError> {
    let from =
        xml.len() - xml[from..].trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}').len();
    let (rest, fault) = (&xml[from..], |problem: String| ReadError::at(line_at(xml, from), shortened(&problem)));
    let mut reader = quick_xml::Reader::from_str(rest);
    loop {
        let (root, length) = match reader.read_event().map_err(|error| fault(format!("not valid XML: {error}")))? {
            Event::Empty(root) => (root, reader.buffer_position() as usize),
            Event::Start(root) => {
                let closing = memmem::find(rest.as_bytes(), format!("</{}", root.name().into_inner()).as_bytes());
                (root, closing.and_then(|place| Some(place + rest[place..].find('>')? + 1)).unwrap_or(rest.len()))
            }
            Event::Text(text) if !text.trim().is_empty() => return Err(fault("there is text outside the XML".into())),
            Event::Eof => return Ok(None),
            _ => continue,
        };
        return Ok(Some((root.local_name().into_inner().to_owned(), from..from + length)));
    }
}

fn parse<T: DeserializeOwned>(xml: &str, document: Range<usize>) -> Result<T, ReadError> {
    let mut deserializer = quick_xml::de::Deserializer::from_str(&xml[document.clone()]);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let read = deserializer.get_ref().get_ref().buffer_position() as usize;
        ReadError::at(line_at(xml, document.start + read), shortened(&error.to_string()))
    })
}

fn line_at(xml: &str, place: usize) -> u64 {
    xml.bytes().take(place).filter(|&byte| byte == b'\n').count() as u64 + 1
}

fn prices(series: Vec<TimeSeries>, options: &ReadOptions) -> Result<Published, ReadError> {
    let (mut picker, mut picked) = (Picker::new(options.area.as_deref()), Vec::new());
    for one in series {
        if picker.takes(one.area.trim()).map_err(ReadError::new)? && !one.periods.is_empty() {
            picked.push(one);
        }
    }
    let area = picker.finish()?;
    let auction = |one: &TimeSeries| (one.contract.as_ref().is_some_and(|kind| kind != "A01"), one.sequence());
    let main_auction = picked.iter().map(auction).min();
    picked.retain(|one| Some(auction(one)) == main_auction);
    let side_auction = match main_auction {
        Some((true, _)) => Some("intraday".to_owned()),
        Some((false, sequence @ 2..)) => Some(format!("sequence {sequence}")),
        _ => None,
    };
    let mut unit = None;
    let periods = all_periods(&picked, &mut unit).map_err(ReadError::new)?;
    Ok(Published { layout: "ENTSO-E XML", area, unit, is_unit_assumed: false, zone: None, side_auction, periods })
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
