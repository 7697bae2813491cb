//! Long JSON as it is stored: an LZ4 block after its length.

use serde::{Serialize, de::DeserializeOwned};
use vme_service::{Problem, Result};

pub fn compress(json: &[u8]) -> Vec<u8> {
    let mut packed = lz4_flex::block::compress_prepend_size(json);
    packed.shrink_to_fit();
    packed
}

pub fn expand(packed: &[u8]) -> Result<Vec<u8>> {
    lz4_flex::block::decompress_size_prepended(packed).map_err(Problem::internal)
}

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(compress(&serde_json::to_vec(value)?))
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(&expand(packed)?)?)
}
