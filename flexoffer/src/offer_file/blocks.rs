//! Cuts a file into offers without parsing it, so that all cores can do that.
//!
//! Only the plain run of offers is cut here. The end of a list and anything odd are left as the rest, for the parser to
//! split. So it is always the parser that judges the syntax.

use std::{
    io::{self, Read},
    ops::Range,
};

use memchr::memchr;
use rayon::prelude::*;
use wide::u8x16;

use super::split_offers;
use crate::json::Position;

const BLOCK_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Lines,
    /// One after the other, each over any number of lines.
    Objects,
    /// It has what opens such a list.
    List(&'static str),
}

#[derive(Default)]
pub(super) struct Block {
    bytes: Vec<u8>,
    pieces: Vec<(Range<usize>, Position)>,
}

pub(super) struct Blocks<R> {
    reader: R,
    layout: Layout,
    /// What has been read, but is in no block yet, and where that starts.
    rest: Vec<u8>,
    origin: Position,
}

impl Block {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn pieces(&self) -> impl ParallelIterator<Item = (&[u8], Position)> {
        // Short runs keep both cores busy to the block's end, though one comes late from filling the next.
        self.pieces.par_iter().with_max_len(16).map(|(range, origin)| (&self.bytes[range.clone()], *origin))
    }
}

impl<R: Read> Blocks<R> {
    pub fn new(mut reader: R) -> io::Result<Self> {
        let mut rest = Vec::new();
        reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut rest)?;
        let mark = if rest.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let (layout, opening) = Layout::of(&rest[mark..]);
        let origin = Position::START.after(&rest[mark..mark + opening]);
        rest.drain(..mark + opening);
        Ok(Self { reader, layout, rest, origin })
    }

    pub fn is_list(&self) -> bool {
        matches!(self.layout, Layout::List(_))
    }

    /// Leaves the block empty if no more can be cut.
    pub fn fill(&mut self, Block { bytes, pieces }: &mut Block) -> io::Result<()> {
        bytes.clear();
        pieces.clear();
        bytes.append(&mut self.rest);
        self.reader.by_ref().take(BLOCK_BYTES.saturating_sub(bytes.len() as u64)).read_to_end(bytes)?;
        let mut cut = 0;
        while let Some((piece, next)) = self.layout.cut(bytes, cut) {
            pieces.push((piece.clone(), self.origin.after(&bytes[cut..piece.start])));
            (self.origin, cut) = (self.origin.after(&bytes[cut..next]), next);
        }
        self.rest.extend(&bytes[cut..]);
        Ok(())
    }

    /// All that is left, as a file of its own, and where that would start in the real one.
    pub fn into_rest(mut self) -> io::Result<(Vec<u8>, Position)> {
        let opening = if let Layout::List(opening) = self.layout { opening } else { "" };
        let mut rest = [opening.as_bytes(), &self.rest].concat();
        self.reader.read_to_end(&mut rest)?;
        Ok((rest, Position { column: self.origin.column - opening.len() as i64, ..self.origin }))
    }
}

impl Layout {
    /// The layout of a file that starts so, and the length of its opening.
    fn of(start: &[u8]) -> (Self, usize) {
        let count = |text: &[u8]| Some(split_offers(str::from_utf8(text).ok()?).ok()?.len());
        let opening = memchr(b'[', start).map_or(0, |at| at + 1);
        for (opens, closes) in [("[", "]"), ("{\"flexOffer\":[", "]}")] {
            if count(&[&start[..opening], closes.as_bytes()].concat()) == Some(0) {
                return (Self::List(opens), opening);
            }
        }
        let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
        (if count(first_line) == Some(1) { Self::Lines } else { Self::Objects }, 0)
    }

    /// The next offer after `from`, and where to go on.
    fn cut(self, bytes: &[u8], from: usize) -> Option<(Range<usize>, usize)> {
        let skip_space = |from: usize| Some(from + bytes[from..].iter().position(|byte| !b" \t\r\n".contains(byte))?);
        let start = skip_space(from)?;
        let end =
            start + if self == Self::Lines { memchr(b'\n', &bytes[start..]) } else { object_length(&bytes[start..]) }?;
        if let Self::List(_) = self {
            let comma = skip_space(end).filter(|&at| bytes[at] == b',')?;
            return skip_space(comma + 1).filter(|&at| bytes[at] == b'{').map(|next| (start..end, next));
        }
        Some((start..end, end))
    }
}

/// The length of the object that starts the text, if that is JSON. It looks at 64 bytes at a time, with a bit for each.
fn object_length(text: &[u8]) -> Option<usize> {
    let (chunks, remainder) = text.starts_with(b"{").then_some(text.as_chunks::<64>())?;
    let mut last = [0; 64];
    last[..remainder.len()].copy_from_slice(remainder);
    let (mut depth, mut in_string, mut escaped_next) = (0_usize, 0_u64, 0_u64);
    for (index, chunk) in chunks.iter().chain([&last]).enumerate() {
        let mut escaped = std::mem::take(&mut escaped_next);
        for at in ones(places(chunk, b'\\')) {
            if escaped >> at & 1 == 0 {
                (escaped, escaped_next) = (escaped | 2 << at, u64::from(at == 63));
            }
        }
        // A byte is in a string if the quotes up to it are odd in number.
        let quotes = places(chunk, b'"') & !escaped;
        let quoted = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |odd, shift| odd ^ odd << shift) ^ in_string;
        in_string = (quoted >> 63).wrapping_neg();
        let opening = places(chunk, b'{');
        for at in ones((opening | places(chunk, b'}')) & !quoted) {
            depth = depth + 2 * (opening >> at & 1) as usize - 1;
            if depth == 0 {
                return Some(index * 64 + at as usize + 1);
            }
        }
    }
    None
}

#[inline(always)]
fn places(chunk: &[u8; 64], byte: u8) -> u64 {
    let matches = |part: &[u8; 16]| u64::from(u8x16::from_array(*part).simd_eq(u8x16::splat(byte)).to_bitmask());
    chunk.as_chunks().0.iter().rev().fold(0, |bits, part| bits << 16 | matches(part))
}

fn ones(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros())?;
        bits &= bits - 1;
        Some(lowest)
    })
}
