//! Making secrets, and what is kept of them.

use ring::digest;

/// 256 random bits, as text.
pub fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// In hex. A fast hash is enough for a token, since that is too random to guess.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}
