//! Many offers at once: one object, an array, `{"flexOffer": [...]}`, JSON Lines or a table of charging sessions.

use std::{
    fmt,
    io::{BufRead, BufReader, Read},
};

use rayon::prelude::*;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    Offer, Parsed, ReadError,
    json::{self, lenient::Text, syntax_error},
    sessions,
    text::{decode, without_mark},
};

/// JSON Lines are read in blocks of about this many bytes.
const BLOCK: u64 = 4 << 20;

/// The text of each offer, from one object, an array, `{"flexOffer": [...]}` or JSON Lines.
pub fn split_offers(text: &str) -> Result<Vec<&str>, ReadError> {
    let text = without_mark(text);
    let mut documents = serde_json::Deserializer::from_str(text).into_iter();
    let (mut offers, mut start) = (Vec::new(), 0);
    while let Some(document) = documents.next() {
        let end = documents.byte_offset();
        match document.map_err(syntax_error)? {
            Document::Offer => offers.push(text[start..end].trim_start()),
            Document::Batch(batch) => offers.extend(batch.into_iter().map(RawValue::get)),
        }
        start = end;
    }
    Ok(offers)
}

/// Reads any form of offers, in parallel and in order. A bad offer is one of the results; broken JSON is an error.
pub fn read_offers(reader: impl Read) -> Result<Vec<Parsed>, ReadError> {
    read_offers_with(reader, |parsed| parsed)
}

/// As [`read_offers`], but keeps only what `convert` makes of each. Of JSON Lines, no more than a block is in memory.
pub fn read_offers_with<T: Send>(reader: impl Read, convert: impl Fn(Parsed) -> T + Sync) -> Result<Vec<T>, ReadError> {
    let (mut reader, mut block) = (BufReader::new(reader), Vec::new());
    next_block(&mut reader, &mut block)?;
    if !std::str::from_utf8(&block).is_ok_and(|text| starts_json_lines(without_mark(text))) {
        reader.read_to_end(&mut block).map_err(ReadError::new)?;
        let text = &*decode(&block)?;
        return Ok(match text.trim_start().chars().next() {
            None | Some('{' | '[') => split_offers(text)?.into_par_iter().map(Offer::parse).map(&convert).collect(),
            Some(_) => sessions::read(text, convert)?,
        });
    }
    let (mut offers, mut lines_before) = (Vec::new(), 0);
    while !block.is_empty() {
        let after = |lines: usize, error: ReadError| ReadError { line: error.line.map(|n| n + lines as u64), ..error };
        let text = decode(&block).map_err(|error| after(lines_before, error))?;
        let lines: Vec<_> = text.lines().collect();
        let parsed: Vec<_> = (lines.par_iter().map(|line| without_mark(line)))
            .map(|line| (!line.trim().is_empty()).then(|| json::parse(line).map(&convert)))
            .collect();
        for (index, offer) in parsed.into_iter().enumerate() {
            offers.extend(offer.transpose().map_err(|error| after(lines_before + index, error))?);
        }
        lines_before += lines.len();
        next_block(&mut reader, &mut block)?;
    }
    offers.shrink_to_fit();
    Ok(offers)
}

/// Replaces `block` by the next one, which ends with a whole line.
fn next_block(reader: &mut impl BufRead, block: &mut Vec<u8>) -> Result<(), ReadError> {
    block.clear();
    reader.take(BLOCK).read_to_end(block).map_err(ReadError::new)?;
    reader.read_until(b'\n', block).map_err(ReadError::new)?;
    Ok(())
}

/// Whether there are several lines, of which the first is an offer.
fn starts_json_lines(text: &str) -> bool {
    text.trim().split_once('\n').is_some_and(|(first, _)| matches!(serde_json::from_str(first), Ok(Document::Offer)))
}

/// A top-level JSON value.
enum Document<'a> {
    Offer,
    Batch(Vec<&'a RawValue>),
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
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Self::Batch)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut batch: Option<Vec<_>> = None;
        while let Some(Text(key)) = map.next_key()? {
            if key.eq_ignore_ascii_case("flexOffer") {
                let value: &RawValue = map.next_value()?;
                batch.get_or_insert_default().extend(serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(batch.map_or(self, Self::Batch))
    }
}
