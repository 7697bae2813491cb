//! Bidding zones, which each publisher names in its own way, and picking one from a file.

use std::collections::HashMap;

use crate::{
    Choice, Needs, ReadError,
    error::require,
    limits::MAX_PRICE_AREAS,
    text::{check_name, quoted},
};

/// The usual name, the Energy Identification Code, and the names at SMARD and Nord Pool.
const ZONES: &[(&str, &str, &[&str])] = &[
    ("AT", "10YAT-APG------L", &["Österreich", "Austria"]),
    ("BE", "10YBE----------2", &["Belgien", "Belgium"]),
    ("BG", "10YCA-BULGARIA-R", &[]),
    ("CH", "10YCH-SWISSGRIDZ", &["Schweiz", "Switzerland"]),
    ("CZ", "10YCZ-CEPS-----N", &["Tschechien", "Czech Republic"]),
    ("DE-AT-LU", "10Y1001A1001A63L", &["Deutschland/Österreich/Luxemburg", "Germany/Austria/Luxembourg"]),
    ("DE-LU", "10Y1001A1001A82H", &["Deutschland/Luxemburg", "Germany/Luxembourg", "DE", "GER"]),
    ("DK1", "10YDK-1--------W", &["Dänemark 1", "Denmark 1"]),
    ("DK2", "10YDK-2--------M", &["Dänemark 2", "Denmark 2"]),
    ("EE", "10Y1001A1001A39I", &[]),
    ("ES", "10YES-REE------0", &[]),
    ("FI", "10YFI-1--------U", &[]),
    ("FR", "10YFR-RTE------C", &["Frankreich", "France"]),
    ("GB", "10YGB----------A", &[]),
    ("GR", "10YGR-HTSO-----Y", &[]),
    ("HR", "10YHR-HEP------M", &[]),
    ("HU", "10YHU-MAVIR----U", &["Ungarn", "Hungary"]),
    ("IE-SEM", "10Y1001A1001A59C", &[]),
    ("IT-Calabria", "10Y1001C--00096J", &[]),
    ("IT-Centre-North", "10Y1001A1001A70O", &[]),
    ("IT-Centre-South", "10Y1001A1001A71M", &[]),
    ("IT-North", "10Y1001A1001A73I", &["Italien (Nord)", "Northern Italy"]),
    ("IT-Sardinia", "10Y1001A1001A74G", &[]),
    ("IT-Sicily", "10Y1001A1001A75E", &[]),
    ("IT-South", "10Y1001A1001A788", &[]),
    ("LT", "10YLT-1001A0008Q", &[]),
    ("LV", "10YLV-1001A00074", &[]),
    ("ME", "10YCS-CG-TSO---S", &[]),
    ("MK", "10YMK-MEPSO----8", &[]),
    ("NL", "10YNL----------L", &["Niederlande", "Netherlands"]),
    ("NO1", "10YNO-1--------2", &[]),
    ("NO2", "10YNO-2--------T", &["Norwegen 2", "Norway 2"]),
    ("NO3", "10YNO-3--------J", &[]),
    ("NO4", "10YNO-4--------9", &[]),
    ("NO5", "10Y1001A1001A48H", &[]),
    ("PL", "10YPL-AREA-----S", &["Polen", "Poland"]),
    ("PT", "10YPT-REN------W", &[]),
    ("RO", "10YRO-TEL------P", &[]),
    ("RS", "10YCS-SERBIATSOV", &[]),
    ("SE1", "10Y1001A1001A44P", &[]),
    ("SE2", "10Y1001A1001A45N", &[]),
    ("SE3", "10Y1001A1001A46L", &[]),
    ("SE4", "10Y1001A1001A47J", &["Schweden 4", "Sweden 4"]),
    ("SI", "10YSI-ELES-----O", &["Slowenien", "Slovenia"]),
    ("SK", "10YSK-SEPS-----K", &[]),
];

/// A bidding zone for day-ahead prices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BiddingZone {
    pub name: &'static str,
    /// Its Energy Identification Code, by which ENTSO-E knows it.
    pub code: &'static str,
}

impl BiddingZone {
    /// By any of its names, in any letter case and with any punctuation.
    pub fn named(name: &str) -> Option<Self> {
        let name = essence(name);
        let is_it = |other: &&str| essence(other) == name;
        let found = ZONES.iter().find(|(usual, code, others)| [*usual, *code].iter().chain(*others).any(is_it));
        found.map(|&(name, code, _)| Self { name, code })
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        ZONES.iter().map(|zone| zone.0)
    }
}

fn essence(name: &str) -> String {
    let name = name.trim().to_lowercase();
    name.trim_start_matches("bzn|").chars().filter(|letter| letter.is_alphanumeric()).collect()
}

/// A code alone tells a person little.
fn label(name: &str) -> String {
    ZONES.iter().find(|zone| zone.1 == name).map_or(name.to_owned(), |(usual, code, _)| format!("{usual} ({code})"))
}

/// Lets the rows of one area through, and notes which others there are.
pub(super) struct Picker<'a> {
    wanted: Option<&'a str>,
    /// Each name, with its place in the file's order and whether it is the wanted one. Empty stands for no name.
    seen: HashMap<String, (usize, bool)>,
}

impl<'a> Picker<'a> {
    pub fn new(wanted: Option<&'a str>) -> Self {
        Self { wanted: wanted.filter(|name| !name.trim().is_empty()), seen: HashMap::new() }
    }

    pub fn takes(&mut self, area: &str) -> Result<bool, String> {
        if let Some(&(_, is_wanted)) = self.seen.get(area) {
            return Ok(is_wanted);
        }
        check_name("the area", area)?;
        require!(self.seen.len() < MAX_PRICE_AREAS, String::from, "the file has more than {MAX_PRICE_AREAS} areas");
        let is_wanted = area.is_empty()
            || self.wanted.map_or(self.seen.keys().all(String::is_empty), |wanted| {
                [area, &label(area)].iter().any(|name| essence(name) == essence(wanted))
                    || BiddingZone::named(wanted).is_some_and(|zone| BiddingZone::named(area) == Some(zone))
            });
        self.seen.insert(area.to_owned(), (self.seen.len(), is_wanted));
        Ok(is_wanted)
    }

    /// The area that was let through, if the file names any.
    pub fn finish(self) -> Result<Option<String>, ReadError> {
        let mut named: Vec<_> = self.seen.iter().filter(|(name, _)| !name.is_empty()).collect();
        named.sort_by_key(|(_, (place, _))| place);
        if named.len() > 1 && named.len() < self.seen.len() {
            return Err(ReadError::new("the file has several areas, and rows that name none"));
        }
        let taken = named.iter().find(|(_, (_, is_wanted))| *is_wanted).map(|(name, _)| label(name));
        let problem = match self.wanted {
            None if named.len() > 1 => format!("the file has prices for {} areas", named.len()),
            Some(wanted) if taken.is_none() && !named.is_empty() => format!("the file has no area {}", quoted(wanted)),
            _ => return Ok(taken),
        };
        let choice = Choice { needs: Needs::Area, choices: named.iter().map(|(name, _)| label(name)).collect() };
        Err(ReadError { choice: Some(choice), ..ReadError::new(problem) })
    }
}
