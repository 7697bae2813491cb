//! Arrowhead's tokens: a JWT that we sign with RS512, encrypted to its provider with RSA-OAEP-256 and A256CBC-HS512.

use aes::cipher::{BlockModeEncrypt, KeyIvInit, block_padding::Pkcs7};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL, Engine};
use chrono::{TimeDelta, Utc};
use ring::{hmac, rand::SystemRandom, signature};
use rsa::{
    PrivateKey, PublicKey,
    pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, LineEnding},
    sha2::Sha256,
    traits::PublicKeyParts,
};
use serde_json::json;
use vme_service::{Problem, Result, new_secret};

use super::authority::{CLOUD, OPERATOR};

const KEY_BITS: usize = 2048;
/// A provider cannot hear that a rule was deleted, so this is how long one may outlive that.
const LIFETIME: TimeDelta = TimeDelta::hours(24);

/// The key that signs tokens.
pub struct TokenKey {
    signing: signature::RsaKeyPair,
    public: String,
}

/// What a token allows.
pub(crate) struct Claims<'a> {
    pub consumer: &'a str,
    pub service: &'a str,
    pub interface: &'a str,
}

impl TokenKey {
    /// A new RSA key in PEM. This takes some tenths of a second.
    pub fn generate() -> Result<String> {
        let key = PrivateKey::new(&mut rand::rng(), KEY_BITS).map_err(Problem::internal)?;
        Ok(key.to_pkcs8_pem(LineEnding::LF).map_err(Problem::internal)?.to_string())
    }

    pub fn load(pem: &str) -> Result<Self> {
        let key = PrivateKey::from_pkcs8_pem(pem).map_err(Problem::invalid)?;
        let (private, public) = (key.to_pkcs8_der(), key.to_public_key().to_public_key_der());
        let signing = signature::RsaKeyPair::from_pkcs8(private.map_err(Problem::invalid)?.as_bytes());
        let public = BASE64_STANDARD.encode(public.map_err(Problem::invalid)?);
        Ok(Self { signing: signing.map_err(Problem::invalid)?, public })
    }

    pub(crate) fn public(&self) -> String {
        self.public.clone()
    }

    pub(crate) fn token(
        &self,
        Claims { consumer, service, interface }: Claims,
        provider: &PublicKey,
    ) -> Result<String> {
        // Providers check against the real time, and their clocks may lag.
        let issued = Utc::now() - TimeDelta::minutes(1);
        let claims = json!({
            "iss": "Authorization", "jti": new_secret(),
            "iat": issued.timestamp(), "nbf": issued.timestamp(), "exp": (issued + LIFETIME).timestamp(),
            "cid": format!("{consumer}.{CLOUD}.{OPERATOR}"), "sid": service, "iid": interface,
        });
        encrypt(&self.sign(&claims.to_string())?, provider)
    }

    /// RFC 7515's compact form.
    fn sign(&self, claims: &str) -> Result<String> {
        let signed = [r#"{"alg":"RS512","typ":"JWT"}"#, claims].map(|part| BASE64_URL.encode(part)).join(".");
        let mut signature = vec![0; self.signing.public().modulus_len()];
        self.signing
            .sign(&signature::RSA_PKCS1_SHA512, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(Problem::internal)?;
        Ok(format!("{signed}.{}", BASE64_URL.encode(signature)))
    }
}

/// Reads a system's `authenticationInfo`.
pub(crate) fn provider_key(base64: &str) -> Result<PublicKey> {
    let key = BASE64_STANDARD.decode(base64).ok().and_then(|der| PublicKey::from_public_key_der(&der).ok());
    key.filter(|key| key.size() * 8 >= KEY_BITS).ok_or_else(|| {
        Problem::invalid("a TOKEN service needs an RSA key of 2,048 to 8,192 bits as its provider's authenticationInfo, which the role system is enrolled with")
    })
}

/// RFC 7516's compact form, with the content encryption of RFC 7518, section 5.2.
fn encrypt(text: &str, recipient: &PublicKey) -> Result<String> {
    let header = BASE64_URL.encode(r#"{"alg":"RSA-OAEP-256","enc":"A256CBC-HS512","cty":"JWT"}"#);
    let (mac_key, cipher_key, iv): ([u8; 32], [u8; 32], [u8; 16]) = rand::random();
    let keys = recipient.oaep_encrypt::<Sha256>(&[mac_key, cipher_key].concat());
    let cipher = cbc::Encryptor::<aes::Aes256>::new(&cipher_key.into(), &iv.into());
    let encrypted = cipher.encrypt_padded_vec::<Pkcs7>(text.as_bytes());
    let header_bits = (header.len() as u64 * 8).to_be_bytes();
    let covered = [header.as_bytes(), &iv, &encrypted, &header_bits].concat();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, &mac_key), &covered);
    let parts = [&keys.map_err(Problem::internal)?[..], &iv, &encrypted, &tag.as_ref()[..32]];
    Ok(format!("{header}.{}", parts.map(|part| BASE64_URL.encode(part)).join(".")))
}
