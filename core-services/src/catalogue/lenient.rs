//! Reading fields as Arrowhead's clients write them, which is more loosely than we do.

use chrono::{NaiveDateTime, SubsecRound};
use flexoffer::Time;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::records::Metadata;

/// Those before 4.4 put a space in it, and no zone.
pub fn date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
    let text = text.trim();
    let older = |_| NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S").map(|time| time.and_utc());
    let time = (!text.is_empty()).then(|| text.parse().or_else(older).map(|time| time.trunc_subsecs(0))).transpose();
    time.map_err(|_| D::Error::custom(format!("{text:?} is no time like 2027-03-19T10:31:17Z")))
}

/// A null is no value, and a number or a truth value is its text.
pub fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Metadata>, D::Error> {
    let pairs = Option::<serde_json::Map<String, Value>>::deserialize(deserializer)?;
    let text = |(key, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(Ok((key, text))),
        Value::Number(_) | Value::Bool(_) => Some(Ok((key, value.to_string()))),
        _ => Some(Err(D::Error::custom(format!("the value of {key:?} must be text")))),
    };
    pairs.map(|pairs| pairs.into_iter().filter_map(text).collect()).transpose()
}

/// The Python client holds the port of a provider that it has found as text.
pub fn port<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let number = value.as_u64().or_else(|| value.as_str()?.trim().parse().ok());
    number.and_then(|number| number.try_into().ok()).ok_or_else(|| D::Error::custom("must be from 0 to 65535"))
}
