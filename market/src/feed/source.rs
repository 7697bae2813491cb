//! Where prices are fetched from, and what to ask there.

use chrono::{Days, NaiveDate};
use flexoffer::{BiddingZone, ReadOptions, Time, Tz};
use reqwest::Url;
use vme_service::{is_loopback, path_segment, sha256};

use super::calendar::midnight;

struct Publisher {
    /// In the settings.
    key: &'static str,
    name: &'static str,
    /// Each with the bidding zone that it is for, if not for all.
    apis: &'static [(Option<&'static str>, &'static str)],
    /// See [`Source::urls`] for the placeholders.
    query: &'static str,
    /// How it writes `{start}` and `{end}`, in UTC.
    time_format: &'static str,
}

const PUBLISHERS: &[Publisher] = &[
    Publisher {
        key: "entsoe",
        name: "ENTSO-E",
        apis: &[(None, "https://web-api.tp.entsoe.eu/api")],
        query: "securityToken={token}&documentType=A44&contract_MarketAgreement.type=A01\
                &in_Domain={code}&out_Domain={code}&periodStart={start}&periodEnd={end}",
        time_format: "%Y%m%d%H%M",
    },
    Publisher {
        key: "energy-charts",
        name: "Energy-Charts",
        apis: &[(None, "https://api.energy-charts.info/price")],
        query: "bzn={area}&start={start}&end={end}",
        time_format: "%s",
    },
    Publisher {
        key: "awattar",
        name: "aWATTar",
        apis: &[
            (Some("DE-LU"), "https://api.awattar.de/v1/marketdata"),
            (Some("AT"), "https://api.awattar.at/v1/marketdata"),
        ],
        query: "start={start}&end={end}",
        time_format: "%s000",
    },
];

/// It has no `Debug`, as it holds the token.
#[derive(Clone)]
pub struct Source {
    /// The publisher, or the URL's host. Any other part of a URL may be secret.
    pub(super) name: String,
    template: String,
    time_format: &'static str,
    pub(super) options: ReadOptions,
    token: Option<String>,
}

impl Source {
    /// `source` is a publisher's key or a URL. `api` is another address for that publisher.
    pub fn new(
        source: &str,
        api: Option<&str>,
        area: Option<String>,
        timezone: Option<Tz>,
        token: Option<String>,
    ) -> Result<Self, String> {
        let (publisher, source) =
            (PUBLISHERS.iter().find(|one| one.key.eq_ignore_ascii_case(source.trim())), source.trim());
        let template = match (publisher, api) {
            (Some(publisher), _) => publisher.template(api, area.as_deref().unwrap_or_default())?,
            (None, None) => source.to_owned(),
            (None, Some(_)) => return Err("price-api goes only with a publisher's name as price-source".into()),
        };
        let url = Url::parse(&template).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or(match api {
            Some(_) => "price-api is not an http or https URL",
            None => "price-source is neither entsoe, energy-charts or awattar, nor an http or https URL",
        })?;
        // A publisher that needs no token is not shown one that was left over from another.
        let token = token.filter(|_| publisher.is_none() || template.contains("{token}"));
        if template.contains("{token}") && token.is_none() {
            return Err("this price-source needs a token in VME_PRICE_TOKEN".into());
        }
        if token.is_some() && url.scheme() == "http" && !url.host_str().is_some_and(is_loopback) {
            return Err("VME_PRICE_TOKEN would be sent in the clear: use an https URL".into());
        }
        Ok(Self {
            name: publisher.map_or(url.host_str().unwrap_or_default(), |one| one.name).to_owned(),
            time_format: publisher.map_or("%Y-%m-%dT%H:%MZ", |one| one.time_format),
            template,
            options: ReadOptions { area, timezone },
            token,
        })
    }

    /// Tells whether the settings have changed, and gives away none of them.
    pub(super) fn fingerprint(&self) -> String {
        sha256(format!("{} {:?}", self.template, self.options).as_bytes())
    }

    /// What to get for these days, which are in order. `{start}` and `{end}` span them, while a URL with `{date}` is
    /// asked for each.
    pub(super) fn urls(&self, days: &[NaiveDate]) -> Vec<String> {
        let (Some(&first), Some(&last)) = (days.first(), days.last()) else { return Vec::new() };
        let written = |time: Time| time.format(self.time_format).to_string();
        let url = (self.template.replace("{start}", &written(midnight(first))))
            .replace("{end}", &written(midnight(last + Days::new(1))))
            .replace("{token}", &path_segment(self.token.as_deref().unwrap_or_default()).to_string());
        let mut urls = Vec::from_iter(days.iter().map(|day| url.replace("{date}", &day.to_string())));
        urls.dedup();
        urls
    }

    /// The token, unless the URL has a place for it.
    pub(super) fn bearer(&self) -> Option<&str> {
        self.token.as_deref().filter(|_| !self.template.contains("{token}"))
    }

    /// Servers quote the request in their errors.
    pub(super) fn without_token(&self, text: &str) -> String {
        let Some(token) = &self.token else { return text.to_owned() };
        text.replace(&path_segment(token).to_string(), "[token]").replace(token, "[token]")
    }
}

impl Publisher {
    fn template(&self, api: Option<&str>, area: &str) -> Result<String, String> {
        let zone = BiddingZone::named(area);
        // A zone that is newer than our list can still be named by its code.
        let is_code = area.len() == 16 && area.starts_with("10Y") && self.query.contains("{code}");
        let (name, code) = zone.map_or(("", area), |zone| (zone.name, zone.code));
        let usual = self.apis.iter().find(|(only, _)| only.is_none_or(|only| only == name));
        let Some((_, usual)) = usual.filter(|_| zone.is_some() || is_code) else {
            let is_served = |name: &&str| self.apis.iter().any(|(only, _)| only.is_none_or(|only| only == *name));
            let names = Vec::from_iter(BiddingZone::names().filter(is_served)).join(", ");
            return Err(format!("price-source {} needs a price-area, one of: {names}", self.key));
        };
        let query = self.query.replace("{area}", name).replace("{code}", &path_segment(code).to_string());
        let api = api.unwrap_or(usual).trim();
        Ok(format!("{api}{}{query}", if api.contains('?') { '&' } else { '?' }))
    }
}
