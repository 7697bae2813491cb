//! What can be wrong with an offer, a schedule or a file.

use std::fmt;

use chrono::SecondsFormat;

use crate::Time;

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
}

impl ReadError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { line: None, message: message.to_string() }
    }

    pub(crate) fn at(line: u64, message: impl fmt::Display) -> Self {
        Self { line: Some(line), message: message.to_string() }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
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
