//! Finds the offers in a text, and checks its syntax.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    ReadError,
    json::{
        Position,
        lenient::{Text, spells},
    },
    text::without_mark,
};

/// The text of each offer, from one object, an array, `{"flexOffer": [...]}` or JSON Lines.
pub fn split_offers(text: &str) -> Result<Vec<&str>, ReadError> {
    split(text, Position::START)
}

/// Each offer of a text that starts at `origin`, and where that offer starts.
pub(crate) fn locate_offers(text: &str, mut origin: Position) -> Result<Vec<(&str, Position)>, ReadError> {
    let (offers, mut passed) = (split(text, origin)?, 0);
    let located = offers.into_iter().map(|offer| {
        let start = offer.as_ptr().addr() - text.as_ptr().addr();
        (origin, passed) = (origin.after(&text.as_bytes()[passed..start]), start);
        (offer, origin)
    });
    Ok(located.collect())
}

fn split(text: &str, origin: Position) -> Result<Vec<&str>, ReadError> {
    let text = without_mark(text);
    let mut documents = serde_json::Deserializer::from_str(text).into_iter();
    let (mut offers, mut start) = (Vec::new(), 0);
    while let Some(document) = documents.next() {
        let end = documents.byte_offset();
        match document.map_err(|error| origin.syntax_error(error))? {
            Document::Offer => offers.push(text[start..end].trim_start()),
            Document::Batch(batch) => offers.extend(batch),
        }
        start = end;
    }
    Ok(offers)
}

/// A top-level JSON value.
enum Document<'a> {
    Offer,
    Batch(Vec<&'a str>),
}

impl<'de> Deserialize<'de> for Document<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Offer)
    }
}

impl<'de> Visitor<'de> for Document<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an offer or a list of offers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        let offers = std::iter::from_fn(|| list.next_element().transpose());
        offers.map(|offer| offer.map(RawValue::get)).collect::<Result<_, _>>().map(Self::Batch)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut batch: Option<Vec<_>> = None;
        while let Some(Text(key)) = map.next_key()? {
            if spells(&key, "flexOffer") {
                let value: &RawValue = map.next_value()?;
                batch.get_or_insert_default().extend(
                    serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]).into_iter().map(RawValue::get),
                );
            } else if spells(&key, "flexOffers") {
                return Err(Error::custom("the key of a list of offers is flexOffer, not flexOffers"));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(batch.map_or(self, Self::Batch))
    }
}
