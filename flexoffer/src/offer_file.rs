//! Many offers at once: one object, an array, `{"flexOffer": [...]}`, JSON Lines or a table of charging sessions.

use std::{
    fmt,
    io::{BufRead, BufReader, Read},
};

use memchr::{memchr, memchr_iter};
use rayon::prelude::*;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    Offer, Parsed, ReadError, ReadOptions,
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
            Document::Batch(batch) => offers.extend(batch),
        }
        start = end;
    }
    Ok(offers)
}

/// Gives each piece of `text` the line on which it starts. The pieces are in order.
pub(crate) fn with_lines<'a>(text: &str, pieces: Vec<&'a str>) -> Vec<(&'a str, u64)> {
    let (mut counted, mut line) = (0, 1);
    let locate = |piece: &'a str| {
        let start = offset(text, piece);
        line += memchr_iter(b'\n', &text.as_bytes()[counted..start]).count() as u64;
        counted = start;
        (piece, line)
    };
    pieces.into_iter().map(locate).collect()
}

fn offset(text: &str, piece: &str) -> usize {
    piece.as_ptr().addr() - text.as_ptr().addr()
}

/// An empty file counts as JSON Lines.
pub(crate) fn is_json(text: &str) -> bool {
    matches!(text.trim_start().chars().next(), None | Some('{' | '['))
}

/// Reads any form of offers, in parallel and in order. A bad offer is one of the results; broken JSON is an error.
pub fn read_offers(reader: impl Read) -> Result<Vec<Parsed>, ReadError> {
    read_offers_with(reader, &ReadOptions::default(), |parsed, _| parsed)
}

/// As [`read_offers`], but keeps only what `convert` makes of each offer and the line on which it starts. Of JSON Lines,
/// no more than a block is in memory.
pub fn read_offers_with<T: Send>(
    reader: impl Read,
    options: &ReadOptions,
    convert: impl Fn(Parsed, u64) -> T + Sync,
) -> Result<Vec<T>, ReadError> {
    let (mut reader, mut block) = (BufReader::new(reader), Vec::new());
    next_block(&mut reader, &mut block)?;
    if !starts_json_lines(&block) {
        reader.read_to_end(&mut block).map_err(ReadError::new)?;
        let text = &*decode(&block)?;
        if !is_json(text) {
            return sessions::read(text, options.timezone, convert);
        }
        let offers = with_lines(text, split_offers(text)?).into_par_iter();
        return Ok(offers.map(|(json, line)| convert(Offer::parse(json), line)).collect());
    }
    let (mut offers, mut lines_before) = (Vec::new(), 0);
    while !block.is_empty() {
        let text = decode(&block).map_err(|error| below(lines_before, error))?;
        let lines: Vec<_> = text.lines().map(without_mark).zip(lines_before + 1..).collect();
        let parse = |&(json, line)| match json::parse(json) {
            Ok(parsed) => Ok(convert(parsed, line)),
            Err(error) => Err(below(line - 1, error)),
        };
        let parsed: Vec<_> = lines.par_iter().filter(|(json, _)| !json.trim().is_empty()).map(parse).collect();
        for offer in parsed {
            offers.push(offer?);
        }
        lines_before += lines.len() as u64;
        next_block(&mut reader, &mut block)?;
    }
    offers.shrink_to_fit();
    Ok(offers)
}

/// The error of a piece of text that has so many lines above it.
pub(crate) fn below(lines: u64, error: ReadError) -> ReadError {
    ReadError { line: error.line.map(|line| line + lines), ..error }
}

/// Replaces `block` by the next one, which ends with a whole line.
fn next_block(reader: &mut impl BufRead, block: &mut Vec<u8>) -> Result<(), ReadError> {
    block.clear();
    reader.take(BLOCK).read_to_end(block).map_err(ReadError::new)?;
    reader.read_until(b'\n', block).map_err(ReadError::new)?;
    Ok(())
}

/// Whether there are several lines, of which the first is an offer.
fn starts_json_lines(block: &[u8]) -> bool {
    let block = block.strip_prefix("\u{feff}".as_bytes()).unwrap_or(block).trim_ascii();
    let first = memchr(b'\n', block).and_then(|end| str::from_utf8(&block[..end]).ok());
    first.is_some_and(|first| split_offers(first).is_ok_and(|offers| offers == [first.trim()]))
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
            if key.eq_ignore_ascii_case("flexOffer") {
                let value: &RawValue = map.next_value()?;
                batch.get_or_insert_default().extend(
                    serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]).into_iter().map(RawValue::get),
                );
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(batch.map_or(self, Self::Batch))
    }
}
