//! From a device's payloads to its status at the agent.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::settings::Topic;

/// Named as in the body of the agent's `PUT /ders/{id}/status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Quantity {
    #[serde(rename = "powerKw")]
    Power,
    #[serde(rename = "meterKwh")]
    Meter,
    #[serde(rename = "temperatureC")]
    Temperature,
    #[serde(rename = "outsideC")]
    Outside,
    #[serde(rename = "storedKwh")]
    Stored,
    #[serde(rename = "neededKwh")]
    Needed,
    #[serde(rename = "pluggedIn")]
    PluggedIn,
    #[serde(rename = "online")]
    Online,
}

impl Quantity {
    /// The units that a device may use, each with its zero and how many of it make one of the agent's. None for a flag.
    fn units(self) -> &'static [(&'static str, f64, f64)] {
        match self {
            Self::Power => &[("W", 0.0, 1000.0), ("kW", 0.0, 1.0)],
            Self::Meter => &[("Wh", 0.0, 1000.0), ("kWh", 0.0, 1.0), ("Wmin", 0.0, 60_000.0)],
            Self::Temperature | Self::Outside => &[("C", 0.0, 1.0), ("F", 32.0, 1.8)],
            Self::Stored => &[("Wh", 0.0, 1000.0), ("kWh", 0.0, 1.0), ("%", 0.0, 100.0)],
            Self::Needed => &[("Wh", 0.0, 1000.0), ("kWh", 0.0, 1.0)],
            Self::PluggedIn | Self::Online => &[],
        }
    }

    /// Whether it becomes energy by the time at which it arrives, so that an old value would be booked wrongly.
    pub fn must_be_fresh(self) -> bool {
        matches!(self, Self::Power | Self::Meter)
    }
}

/// Where a value is, as the settings say it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Place {
    topic: Option<Topic>,
    path: Option<String>,
    unit: Option<String>,
    #[serde(default)]
    negate: bool,
    true_when: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measured {
    Number(f64),
    /// Of the device's capacity.
    Share(f64),
    Flag(bool),
}

#[derive(Clone)]
enum Form {
    Number { zero: f64, divisor: f64, is_share: bool },
    Flag { true_when: Option<Vec<String>> },
}

#[derive(Clone)]
pub struct Field {
    pub quantity: Quantity,
    pub topic: String,
    /// Keys and indices with dots between them. None for the whole payload.
    path: Option<String>,
    form: Form,
}

impl Field {
    pub fn new(quantity: Quantity, place: Place, state_topic: Option<&Topic>) -> Result<Self> {
        let Place { topic, path, unit, negate, true_when } = place;
        let topic = topic.or(state_topic.cloned()).context("it needs a topic, or the device a state-topic")?.0;
        let units = quantity.units();
        let form = if units.is_empty() {
            ensure!(unit.is_none() && !negate, "it is true or false, and takes neither unit nor negate");
            Form::Flag { true_when }
        } else {
            ensure!(true_when.is_none(), "it is a number, and takes no true-when");
            let Some(&(name, zero, divisor)) = units.iter().find(|known| Some(known.0) == unit.as_deref()) else {
                bail!("its unit must be one of {}", units.iter().map(|unit| unit.0).collect::<Vec<_>>().join(", "));
            };
            Form::Number { zero, divisor: if negate { -divisor } else { divisor }, is_share: name == "%" }
        };
        Ok(Self { quantity, topic, path, form })
    }

    pub fn read(&self, payload: &[u8]) -> Result<Measured> {
        let text = match &self.path {
            None => String::from_utf8_lossy(payload).into(),
            Some(path) => {
                let whole: Value = serde_json::from_slice(payload).context("it is not JSON")?;
                let found = path
                    .split('.')
                    .try_fold(&whole, |value, step| value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?)));
                let found = found.filter(|value| !value.is_null()).with_context(|| format!("it has no {path}"))?;
                found.as_str().map_or_else(|| found.to_string(), String::from)
            }
        };
        let text = text.trim();
        Ok(match &self.form {
            Form::Number { zero, divisor, is_share } => {
                let number = text.parse().ok().filter(|number: &f64| number.is_finite());
                let number = (number.with_context(|| format!("`{text:.40}` is no number"))? - zero) / divisor;
                if *is_share { Measured::Share(number) } else { Measured::Number(number) }
            }
            Form::Flag { true_when: Some(words) } => Measured::Flag(words.iter().any(|word| word == text)),
            Form::Flag { true_when: None } => match text.to_lowercase().as_str() {
                "true" | "on" | "online" | "1" => Measured::Flag(true),
                "false" | "off" | "offline" | "0" => Measured::Flag(false),
                _ => bail!("`{text:.40}` is neither true nor false: set true-when"),
            },
        })
    }
}
