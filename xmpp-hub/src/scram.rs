//! The server's side of SCRAM-SHA-256 (RFC 5802, RFC 7677). That of the `sasl` crate rejects the usual `n,,` header.

use std::fmt;
use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

pub(crate) const MECHANISM: &str = "SCRAM-SHA-256";
/// RFC 7677's minimum. Thousands of devices pay this at every login, and their passwords are random.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// What a server keeps to check a password. The password cannot be read from it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScramKeys {
    #[serde(with = "hex")]
    salt: [u8; 16],
    iterations: NonZeroU32,
    #[serde(with = "hex")]
    stored_key: [u8; 32],
    #[serde(with = "hex")]
    server_key: [u8; 32],
}

impl fmt::Debug for ScramKeys {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("ScramKeys").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

fn sign(key: &[u8], message: &str) -> [u8; 32] {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message.as_bytes());
    std::array::from_fn(|at| tag.as_ref()[at])
}

fn hash(data: &[u8]) -> [u8; 32] {
    let digest = digest::digest(&digest::SHA256, data);
    std::array::from_fn(|at| digest.as_ref()[at])
}

impl ScramKeys {
    /// The keys for `password`, with a fresh salt.
    pub fn derive(password: &str) -> Self {
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let salt: [u8; 16] = rand::random();
        let mut salted = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &salt, password.as_bytes(), &mut salted);
        let (stored_key, server_key) = (hash(&sign(&salted, "Client Key")), sign(&salted, "Server Key"));
        Self { salt, iterations: ITERATIONS, stored_key, server_key }
    }

    /// Keys that no password fits, with the same salt whenever `name` is tried.
    pub(crate) fn decoy(key: &hmac::Key, name: &str) -> Self {
        let tag = hmac::sign(key, name.as_bytes());
        let salt = std::array::from_fn(|at| tag.as_ref()[at]);
        Self { salt, iterations: ITERATIONS, stored_key: rand::random(), server_key: rand::random() }
    }
}

/// The client's first message.
pub(crate) struct Greeting<'a> {
    pub username: String,
    /// Whom the client wants to act as, if it says.
    pub acting_as: Option<String>,
    header: &'a str,
    bare: &'a str,
    nonce: &'a str,
}

impl<'a> Greeting<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let unescape = |name: &str| name.replace("=2C", ",").replace("=3D", "=");
        let message = str::from_utf8(message).ok()?;
        // "y" says that the client could bind to the channel but saw no such offer, which is true here.
        let (acting_as, bare) = message.strip_prefix(['n', 'y'])?.strip_prefix(',')?.split_once(',')?;
        let acting_as = if acting_as.is_empty() { None } else { Some(unescape(acting_as.strip_prefix("a=")?)) };
        let mut fields = bare.split(',');
        let username = unescape(fields.next()?.strip_prefix("n=")?);
        let nonce = fields.next()?.strip_prefix("r=")?;
        Some(Self { username, acting_as, header: message.strip_suffix(bare)?, bare, nonce })
    }

    pub fn challenge(self, keys: ScramKeys, server_nonce: &str) -> Challenge<'a> {
        let nonce = format!("{}{server_nonce}", self.nonce);
        let message = format!("r={nonce},s={},i={}", BASE64.encode(keys.salt), keys.iterations);
        Challenge { message, nonce, keys, greeting: self }
    }
}

/// The server's first message, and what it takes to check the answer.
pub(crate) struct Challenge<'a> {
    pub message: String,
    nonce: String,
    keys: ScramKeys,
    greeting: Greeting<'a>,
}

impl Challenge<'_> {
    /// The server's last message, if `response` proves the password.
    pub fn verify(&self, response: &[u8]) -> Option<String> {
        let (unproven, proof) = str::from_utf8(response).ok()?.rsplit_once(",p=")?;
        let mut fields = unproven.split(',');
        let header = BASE64.decode(fields.next()?.strip_prefix("c=")?).ok()?;
        let nonce = fields.next()?.strip_prefix("r=")?;
        let proof: [u8; 32] = BASE64.decode(proof).ok()?.try_into().ok()?;

        let transcript = format!("{},{},{unproven}", self.greeting.bare, self.message);
        let signature = sign(&self.keys.stored_key, &transcript);
        let client_key: [u8; 32] = std::array::from_fn(|at| proof[at] ^ signature[at]);
        let proven = bool::from(hash(&client_key).ct_eq(&self.keys.stored_key));
        (proven && nonce == self.nonce && header == self.greeting.header.as_bytes())
            .then(|| format!("v={}", BASE64.encode(sign(&self.keys.server_key, &transcript))))
    }
}
