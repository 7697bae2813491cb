//! The publishers' layouts, as data. Each serves both as a table's columns and as the keys of JSON objects.

use chrono_tz::Tz;

use self::{
    Quoted::{AreaColumns, ByArea, Field},
    Start::{DateAndClock, Range, Spelled, Unix},
};

pub(super) struct Layout {
    pub name: &'static str,
    /// A file has this layout if it has one of `starts` and one of `prices`. Of each, the first that it has is read.
    pub starts: &'static [Start],
    pub prices: &'static [Quoted],
    /// The other fields are optional.
    pub end: Option<&'static str>,
    /// In JSON, these four may also be in an object around the row.
    pub step_seconds: Option<&'static str>,
    pub area: Option<&'static str>,
    pub currency: Option<&'static str>,
    pub unit: Option<&'static str>,
    /// The number of the auction, of which the lowest is read.
    pub auction: Option<&'static str>,
    /// A table's heading that starts with this is the area.
    pub area_heading: Option<&'static str>,
    /// Each entry of the JSON list with this key is an area, also if it has no name.
    pub area_list: Option<&'static str>,
    /// The prices that JSON has under this key are not read.
    pub skipped: Option<&'static str>,
    /// The currency in a row counts over the one in the heading, which is the same for all areas.
    pub heading_has_any_currency: bool,
    /// Only the ends of rows of a day or more are read.
    pub long_ends_only: bool,
    /// An hour's price may stand in its first quarter alone.
    pub sparse_hours: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Start {
    /// With the zone that the layout implies. A heading may name one too, as in `start (UTC)`.
    Spelled(&'static str, Option<Tz>),
    DateAndClock(&'static str, &'static str, Tz),
    /// `START - END`, with the day before the month.
    Range(&'static str),
    /// With the ticks in a second.
    Unix(&'static str, u32),
}

/// The unit of a layout that has no usual one.
pub(super) const ASSUMED: &str = "/MWh";

/// Each with its unit, unless the file states another.
#[derive(Clone, Copy)]
pub(super) enum Quoted {
    Field(&'static str, &'static str),
    /// A JSON object with a price for each area.
    ByArea(&'static str, &'static str),
    /// A column for each area, as in `Belgien [€/MWh]`.
    AreaColumns(&'static str),
}

impl Start {
    pub fn name(self) -> &'static str {
        match self {
            Spelled(name, _) | DateAndClock(name, ..) | Range(name) | Unix(name, _) => name,
        }
    }
}

const BARE: Layout = Layout {
    name: "",
    starts: &[],
    prices: &[],
    end: None,
    step_seconds: None,
    area: None,
    currency: None,
    unit: None,
    auction: None,
    area_heading: None,
    area_list: None,
    skipped: None,
    heading_has_any_currency: false,
    long_ends_only: false,
    sparse_hours: false,
};

const OCTOPUS: Layout =
    Layout { starts: &[Spelled("valid_from", None)], end: Some("valid_to"), area: Some("payment_method"), ..BARE };

const SMARD: Layout = Layout {
    name: "SMARD",
    prices: &[AreaColumns("€/MWh"), AreaColumns("Euro/MWh")],
    // Of the shorter rows, the one at the change to summer time ends a day early.
    long_ends_only: true,
    sparse_hours: true,
    ..BARE
};

const TIBBER: Layout = Layout {
    starts: &[Spelled("startsAt", None)],
    currency: Some("currency"),
    area: Some("appNickname"),
    area_list: Some("homes"),
    // It repeats one of today's prices, perhaps at another resolution.
    skipped: Some("current"),
    ..BARE
};

pub(super) const LAYOUTS: &[Layout] = &[
    Layout {
        name: "start,price",
        starts: &[Spelled("start", None)],
        prices: &[Field("price", ASSUMED)],
        end: Some("end"),
        step_seconds: Some("stepSeconds"),
        area: Some("area"),
        currency: Some("currency"),
        unit: Some("unit"),
        ..BARE
    },
    Layout {
        name: "ENTSO-E CSV",
        starts: &[Range("MTU")],
        prices: &[Field("Day-ahead Price", "/MWh"), Field("Day-ahead", "/MWh")],
        area: Some("Area"),
        area_heading: Some("BZN|"),
        currency: Some("Currency"),
        heading_has_any_currency: true,
        auction: Some("Sequence"),
        ..BARE
    },
    Layout {
        name: "Energinet",
        starts: &[
            Spelled("TimeUTC", Some(Tz::UTC)),
            Spelled("HourUTC", Some(Tz::UTC)),
            Spelled("TimeDK", Some(Tz::Europe__Copenhagen)),
            Spelled("HourDK", Some(Tz::Europe__Copenhagen)),
        ],
        prices: &[
            Field("DayAheadPriceEUR", "EUR/MWh"),
            Field("SpotPriceEUR", "EUR/MWh"),
            Field("DayAheadPriceDKK", "DKK/MWh"),
            Field("SpotPriceDKK", "DKK/MWh"),
        ],
        area: Some("PriceArea"),
        ..BARE
    },
    Layout { starts: &[Spelled("Datum von", Some(Tz::Europe__Berlin))], end: Some("Datum bis"), ..SMARD },
    Layout { starts: &[Spelled("Start date", Some(Tz::Europe__Berlin))], end: Some("End date"), ..SMARD },
    Layout {
        starts: &[
            DateAndClock("Datum", "Anfang", Tz::Europe__Berlin),
            DateAndClock("Datum", "Uhrzeit", Tz::Europe__Berlin),
            DateAndClock("Date", "Start", Tz::Europe__Berlin),
            DateAndClock("Date", "Time of day", Tz::Europe__Berlin),
        ],
        ..SMARD
    },
    Layout {
        name: "Nord Pool",
        starts: &[Spelled("deliveryStart", None)],
        prices: &[ByArea("entryPerArea", "/MWh")],
        end: Some("deliveryEnd"),
        // Volumes have the same keys as prices.
        unit: Some("unit"),
        currency: Some("currency"),
        ..BARE
    },
    Layout {
        name: "aWATTar",
        starts: &[Unix("start_timestamp", 1000)],
        prices: &[Field("marketprice", "EUR/MWh")],
        end: Some("end_timestamp"),
        unit: Some("unit"),
        ..BARE
    },
    Layout {
        name: "Energy-Charts",
        starts: &[Unix("unix_seconds", 1)],
        prices: &[Field("price", "EUR/MWh")],
        unit: Some("unit"),
        ..BARE
    },
    Layout { name: "Octopus Energy, with VAT", prices: &[Field("value_inc_vat", "p/kWh")], ..OCTOPUS },
    Layout { name: "Octopus Energy, without VAT", prices: &[Field("value_exc_vat", "p/kWh")], ..OCTOPUS },
    Layout { name: "Tibber, with taxes", prices: &[Field("total", "/kWh")], ..TIBBER },
    Layout { name: "Tibber, without taxes", prices: &[Field("energy", "/kWh")], ..TIBBER },
];

/// A target curve's rows last as those of prices do. Its values are taken as they are.
pub(super) const TARGET: &[Layout] = &[Layout {
    name: "start,kw",
    starts: &[Spelled("start", None)],
    prices: &[Field("kw", "/MWh")],
    end: Some("end"),
    ..BARE
}];
