//! What can be wrong with an offer, a schedule or a file.

use std::fmt;

use chrono::SecondsFormat;

use crate::{Choice, Needs, Time};

/// Why an offer is not taken. It names the field.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(pub String);

/// How a schedule breaks its offer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

/// Why a file cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ReadError {
    /// Counted from 1.
    pub line: Option<u64>,
    pub message: String,
    /// What would make the file readable.
    pub choice: Option<Choice>,
}

impl ReadError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self::near(None, message)
    }

    pub(crate) fn at(line: u64, message: impl fmt::Display) -> Self {
        Self::near(Some(line), message)
    }

    pub(crate) fn near(line: Option<u64>, message: impl fmt::Display) -> Self {
        Self { line, message: message.to_string(), choice: None }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.message)?;
        let Some(Choice { needs, choices }) = &self.choice else { return Ok(()) };
        match needs {
            Needs::Area => write!(f, "; choose with --area or ?area= from: {}", choices.join(", ")),
            Needs::Timezone => write!(f, ", or name the zone with --timezone or ?timezone=: {}, …", choices.join(", ")),
        }
    }
}

/// Returns early with an error of the given kind unless the condition holds, which a comparison with NaN never does.
macro_rules! require {
    ($condition:expr, $kind:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($kind(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// A number for a message, without the noise of floating point.
pub(crate) fn figure(value: f64) -> String {
    if value.abs() < 1e15 { format!("{}", (value * 1e6).round() / 1e6 + 0.0) } else { format!("{value:e}") }
}

pub(crate) fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
