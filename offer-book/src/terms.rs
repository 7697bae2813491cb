//! An offer's JSON, as it was sent.

use flexoffer::{Offer, Parsed};
use vme_service::{Problem, Result};

/// Held as an LZ4 block after its length. Offers repeat their keys in each slice, so this saves most of the disk
/// traffic of a batch and most of the memory of a round.
#[derive(Debug, Clone, PartialEq)]
pub struct Terms(pub(crate) Vec<u8>);

impl Terms {
    pub fn new(json: &str) -> Self {
        // The copy drops the room that the compressor reserved for the worst case.
        Self(lz4_flex::block::compress_prepend_size(json.as_bytes()).as_slice().into())
    }

    pub(crate) fn offer(&self, id: &str, location: &str) -> Result<Offer> {
        match Offer::parse(&self.json()?) {
            Parsed::Offer(offer) => Ok(Offer { id: id.into(), location: location.into(), ..offer }),
            _ => Err(Problem::conflict(format!("the stored offer {id:?} cannot be read"))),
        }
    }

    pub fn json(&self) -> Result<String> {
        let json = lz4_flex::block::decompress_size_prepended(&self.0).map_err(Problem::internal)?;
        String::from_utf8(json).map_err(Problem::internal)
    }
}
