//! What a price is quoted in, such as `EUR/MWh` or `p/kWh`.

use std::fmt;

use iso_currency::Currency;

use crate::text::quoted;

/// Each with its currency, if it tells one, and how many of it make a whole.
const MONEY: &[(&str, Option<&str>, f64)] = &[
    ("", None, 1.0),
    ("currency", None, 1.0),
    ("€", Some("EUR"), 1.0),
    ("euro", Some("EUR"), 1.0),
    ("£", Some("GBP"), 1.0),
    ("p", Some("GBP"), 100.0),
    ("pence", Some("GBP"), 100.0),
    ("gbx", Some("GBP"), 100.0),
    ("ct", Some("EUR"), 100.0),
    ("cts", Some("EUR"), 100.0),
    ("€ct", Some("EUR"), 100.0),
    ("snt", Some("EUR"), 100.0),
    ("c", None, 100.0),
    ("cent", None, 100.0),
    ("cents", None, 100.0),
    ("rp", Some("CHF"), 100.0),
    ("gr", Some("PLN"), 100.0),
    ("öre", Some("SEK"), 100.0),
    ("øre", None, 100.0),
    ("ore", None, 100.0),
];
/// Each with its usual spelling, and how many of it make a MWh.
const ENERGY: &[(&str, &str, f64)] = &[("mwh", "MWh", 1.0), ("megawatt_hour", "MWh", 1.0), ("kwh", "kWh", 1000.0)];

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Unit {
    pub currency: Option<String>,
    /// The name of a hundredth, if prices are in those.
    coin: Option<&'static str>,
    energy: &'static str,
    /// To whole money per MWh.
    factor: f64,
}

impl Unit {
    /// A `currency` that is stated apart must be the one in the unit, unless either is empty.
    pub fn parse(unit: &str, currency: &str) -> Result<Self, String> {
        let unknown = || format!("the unit {} is not money per MWh or kWh, such as EUR/MWh", quoted(unit));
        let lower = unit.to_ascii_lowercase();
        let (money, energy) = lower.split_once('/').or(lower.split_once(" per ")).ok_or_else(unknown)?;
        let &(_, energy, per_mwh) = ENERGY.iter().find(|known| known.0 == energy.trim()).ok_or_else(unknown)?;
        let money = &unit[..money.len()];
        let (implied, coin, per_whole) = parse_money(money).ok_or_else(unknown)?;
        let Some((stated, None, _)) = parse_money(currency) else {
            return Err(format!("the currency {} is not a code such as EUR", quoted(currency)));
        };
        if let Some((stated, _)) = stated.as_ref().zip(implied.as_ref()).filter(|(stated, implied)| stated != implied) {
            return Err(format!("the file mixes currencies: {stated} and the unit {}", quoted(unit)));
        }
        Ok(Self { currency: stated.or(implied), coin, energy, factor: per_mwh / per_whole })
    }

    pub fn per_mwh(&self, price: f64) -> f64 {
        // Rounding takes away the noise that the multiplication adds.
        if self.factor == 1.0 { price } else { (price * self.factor * 1e9).round() / 1e9 }
    }
}

pub(crate) fn is_money_per_mwh(unit: &str) -> bool {
    Unit::parse(unit, "").is_ok_and(|unit| unit.factor == 1.0)
}

/// Whether the text has `/kWh` or `per kWh` anywhere.
pub(super) fn mentions_per_kwh(text: &str) -> bool {
    let bytes = text.as_bytes();
    let is_kwh = |&place: &usize| bytes.get(place..place + 3).is_some_and(|word| word.eq_ignore_ascii_case(b"kwh"));
    memchr::memchr2_iter(b'k', b'K', bytes).filter(is_kwh).any(|place| {
        let before = text[..place].trim_end_matches([' ', '_', '-']).as_bytes();
        before.ends_with(b"/") || before.last_chunk::<3>().is_some_and(|word| word.eq_ignore_ascii_case(b"per"))
    })
}

/// By ISO 4217.
pub(super) fn is_code(text: &str) -> bool {
    Currency::from_code(text).is_some()
}

fn parse_money(name: &str) -> Option<(Option<String>, Option<&'static str>, f64)> {
    // Only its letter case tells these pence from pounds.
    let name = if name.trim() == "GBp" { "p".to_owned() } else { name.trim().to_lowercase() };
    let Some(&(name, currency, per_whole)) = MONEY.iter().find(|known| known.0 == name) else {
        return is_code(&name.to_uppercase()).then(|| (Some(name.to_uppercase()), None, 1.0));
    };
    Some((currency.map(str::to_owned), (per_whole != 1.0).then_some(name), per_whole))
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.coin.or(self.currency.as_deref()) {
            Some(money) => write!(f, "{money}/{}", self.energy),
            None => write!(f, "per {}", self.energy),
        }
    }
}

/// Keeps the unit of a file's first price, and refuses any other.
pub(super) fn keep_the_only(kept: &mut Option<Unit>, unit: Unit) -> Result<&Unit, String> {
    let kept = kept.get_or_insert_with(|| unit.clone());
    if kept.currency.is_none() {
        kept.currency.clone_from(&unit.currency);
    }
    if unit.currency.is_some() && kept.currency != unit.currency {
        return Err(format!("the file mixes currencies: {kept} and {unit}"));
    }
    if kept.factor != unit.factor {
        return Err(format!("the file mixes units: {kept} and {unit}"));
    }
    Ok(kept)
}
