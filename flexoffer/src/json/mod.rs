//! The FlexOffer JSON of one offer.

pub(crate) mod lenient;
mod profile;
mod read;
mod terms;
mod write;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny},
};

use self::{
    lenient::{Name, Object, Open},
    read::WrittenOffer,
};
use crate::{Offer, ReadError, Rejection, text::shortened};

/// What one offer of a batch turned out to be.
#[derive(Debug, Clone, PartialEq)]
pub enum Parsed {
    Offer(Offer),
    /// The profile was empty or null.
    Withdrawal {
        id: String,
    },
    /// The id is empty if none could be read.
    Rejected {
        id: String,
        reason: Rejection,
    },
}

impl Parsed {
    pub fn id(&self) -> &str {
        match self {
            Self::Offer(Offer { id, .. }) | Self::Withdrawal { id } | Self::Rejected { id, .. } => id,
        }
    }

    pub(crate) fn rejected(mut id: String, reason: Rejection) -> Self {
        id.truncate(id.floor_char_boundary(crate::limits::MAX_NAME_BYTES));
        Self::Rejected { id, reason }
    }
}

impl Offer {
    /// Reads and validates one JSON object.
    pub fn parse(json: &str) -> Parsed {
        parse(json).unwrap_or_else(|error| Parsed::rejected(String::new(), Rejection(error.to_string())))
    }
}

/// Fails only if the text is not JSON at all.
pub(crate) fn parse(json: &str) -> Result<Parsed, ReadError> {
    #[derive(Deserialize)]
    struct Id {
        id: Name,
    }

    let error = match serde_json::from_str::<Object<WrittenOffer>>(json) {
        Ok(written) => return Ok(written.0.interpret()),
        Err(error) => error,
    };
    // Keeping track of the field costs time, so only a bad offer pays for it, by being read again.
    serde_json::from_str::<IgnoredAny>(json).map_err(syntax_error)?;
    let reason = read_naming_field::<Object<WrittenOffer>>(json).map_or_else(|error| error.message, |_| cause(&error));
    let id = serde_json::from_str::<Open<Id>>(json).map(|found| found.0.id.0).unwrap_or_default();
    Ok(Parsed::rejected(id, Rejection(reason)))
}

/// Reads a whole document. An error names the line and the path to the field.
pub(crate) fn read_naming_field<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ReadError> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let (path, cause) = (error.path().to_string(), cause(error.inner()));
        let path = path.trim_end_matches(['.', '?']);
        ReadError::near(
            Some(error.inner().line() as u64).filter(|&line| line > 0),
            if path.is_empty() { cause } else { format!("{}: {cause}", shortened(path)) },
        )
    })?;
    deserializer.end().map_err(syntax_error)?;
    Ok(value)
}

pub(crate) fn syntax_error(error: serde_json::Error) -> ReadError {
    let kind = if error.is_data() { "not offers" } else { "not valid JSON" };
    ReadError::at(error.line() as u64, format!("{kind} at column {}: {}", error.column(), cause(&error)))
}

/// The error's message without its position.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    shortened(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause))
}

impl<'de> Deserialize<'de> for Offer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Object::<WrittenOffer>::deserialize(deserializer)?.0.interpret() {
            Parsed::Offer(offer) => Ok(offer),
            Parsed::Withdrawal { .. } => Err(Error::custom("flexOfferProfileConstraints has no slices")),
            Parsed::Rejected { reason, .. } => Err(Error::custom(reason)),
        }
    }
}
