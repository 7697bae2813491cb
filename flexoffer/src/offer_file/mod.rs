//! Many offers at once: one object, an array, `{"flexOffer": [...]}`, JSON Lines or a table of charging sessions.

mod blocks;
mod split;

use std::io::Read;

use rayon::prelude::*;

use self::blocks::{Block, Blocks};
pub(crate) use self::split::locate_offers;
pub use self::split::split_offers;
use crate::{
    Parsed, ReadError, ReadOptions,
    json::{self, Position},
    sessions,
    text::decode,
};

/// Reads any form of offers, in parallel and in order. A bad offer is one of the results; broken JSON is an error.
pub fn read_offers(reader: impl Read + Send) -> Result<Vec<Parsed>, ReadError> {
    read_offers_with(reader, &ReadOptions::default(), |parsed, _| parsed)
}

/// As [`read_offers`], but keeps only what `convert` makes of each offer and the line on which it starts. JSON is read
/// in blocks, so the file is not in memory as a whole.
pub fn read_offers_with<T: Send>(
    reader: impl Read + Send,
    options: &ReadOptions,
    convert: impl Fn(Parsed, u64) -> T + Sync,
) -> Result<Vec<T>, ReadError> {
    let (mut blocks, mut offers) = (Blocks::new(reader).map_err(ReadError::new)?, Vec::new());
    let (is_list, mut block, mut next) = (blocks.is_list(), Block::default(), Block::default());
    blocks.fill(&mut block).map_err(ReadError::new)?;
    let is_whole_file = block.is_empty() && !is_list;
    while !block.is_empty() {
        let (parsed, filled) = rayon::join(|| read_block(&block, is_list, &convert), || blocks.fill(&mut next));
        for offer in parsed {
            offers.push(offer?);
        }
        filled.map_err(ReadError::new)?;
        std::mem::swap(&mut block, &mut next);
    }
    let (rest, origin) = blocks.into_rest().map_err(ReadError::new)?;
    let text = &*decode(&rest).map_err(|error| origin.shift(error))?;
    if is_whole_file && !is_json(text) {
        return sessions::read(text, options.timezone, convert);
    }
    offers.append(&mut read_text(text, origin, &convert)?);
    offers.shrink_to_fit();
    Ok(offers)
}

/// An empty file counts as JSON Lines.
pub(crate) fn is_json(text: &str) -> bool {
    matches!(text.trim_start().chars().next(), None | Some('{' | '['))
}

fn read_block<T: Send>(
    block: &Block,
    is_list: bool,
    convert: &(impl Fn(Parsed, u64) -> T + Sync),
) -> Vec<Result<T, ReadError>> {
    let read = |(piece, origin): (&[u8], Position)| {
        let text = &*decode(piece).map_err(|error| origin.shift(error))?;
        match json::parse_listed(text, origin) {
            Ok(offer @ Parsed::Offer(_)) => Ok(vec![convert(offer, origin.line)]),
            other if is_list => Ok(vec![convert(other?, origin.line)]),
            // It may be a whole batch.
            _ => read_text(text, origin, convert),
        }
    };
    let each = |read: Result<Vec<T>, ReadError>| {
        let (offers, error) = read.map_or_else(|error| (Vec::new(), Some(Err(error))), |offers| (offers, None));
        offers.into_iter().map(Ok).chain(error)
    };
    block.pieces().map(read).flat_map_iter(each).collect()
}

fn read_text<T: Send>(
    text: &str,
    origin: Position,
    convert: &(impl Fn(Parsed, u64) -> T + Sync),
) -> Result<Vec<T>, ReadError> {
    let parse = |json| json::parse_listed(json, Position::START).unwrap_or_else(Parsed::not_json);
    Ok(locate_offers(text, origin)?.into_par_iter().map(|(json, at)| convert(parse(json), at.line)).collect())
}
