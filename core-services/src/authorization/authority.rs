//! The certificate authority.

use chrono::{Datelike, NaiveTime, TimeDelta, Utc};
use flexoffer::Time;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, Error,
    ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth},
    IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SubjectPublicKeyInfo,
};
use serde::{Deserialize, Serialize};
use vme_service::sha256;

/// Arrowhead names a certificate `system.cloud.operator.arrowhead.eu`.
pub const CLOUD: &str = "vme";
pub const OPERATOR: &str = "local";
const AUTHORITY_DAYS: i64 = 30 * 365;
/// The longest that every common TLS client accepts from a private authority.
const ENROLLED_DAYS: i64 = 825;
/// Ours are made anew each day. The rest is slack for a process that cannot reach the core.
const SERVER_DAYS: i64 = 90;

/// A certificate and its private key, both in PEM.
#[derive(Serialize, Deserialize)]
pub struct Certified {
    pub certificate: String,
    pub key: String,
}

/// A certificate that an account is known by.
pub(crate) struct Issued {
    pub pem: Certified,
    pub hash: String,
    pub expires: Time,
}

pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn generate() -> Result<Certified, Error> {
        let key = KeyPair::generate()?;
        let mut params = params(format!("{CLOUD}.{OPERATOR}.arrowhead.eu"), Vec::new(), AUTHORITY_DAYS)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Certified { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub fn load(own: Certified) -> Result<Self, Error> {
        let issuer = Issuer::from_ca_cert_pem(&own.certificate, KeyPair::from_pem(&own.key)?)?;
        Ok(Self { certificate: own.certificate, issuer })
    }

    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// A secret that lasts as long as the authority does, and says nothing of its key.
    pub fn lasting_secret(&self) -> String {
        sha256(self.issuer.key().serialize_pem())
    }

    pub(crate) fn certify_server(&self, name: &str, hosts: Vec<String>, public_key: &str) -> Result<String, Error> {
        let key = SubjectPublicKeyInfo::from_pem(public_key)?;
        Ok(self.sign(name, hosts, &key, vec![ServerAuth], SERVER_DAYS)?.pem())
    }

    /// With no hosts it is good only for calling.
    pub(crate) fn certify_system(&self, name: &str, hosts: Vec<String>, key: KeyPair) -> Result<Issued, Error> {
        let purposes = if hosts.is_empty() { vec![ClientAuth] } else { vec![ClientAuth, ServerAuth] };
        let certificate = self.sign(name, hosts, &key, purposes, ENROLLED_DAYS)?;
        let pem = Certified { certificate: certificate.pem(), key: key.serialize_pem() };
        Ok(Issued { pem, hash: sha256(certificate.der()), expires: day(ENROLLED_DAYS) })
    }

    fn sign(
        &self,
        name: &str,
        hosts: Vec<String>,
        key: &impl PublicKeyData,
        purposes: Vec<ExtendedKeyUsagePurpose>,
        days: i64,
    ) -> Result<rcgen::Certificate, Error> {
        let mut params = params(format!("{name}.{CLOUD}.{OPERATOR}.arrowhead.eu"), hosts, days)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = purposes;
        params.use_authority_key_identifier_extension = true;
        params.signed_by(key, &self.issuer)
    }
}

/// TLS peers check against the real time, also when ours is simulated. Their clocks may lag, so day 0 is yesterday.
fn day(number: i64) -> Time {
    (Utc::now() + TimeDelta::days(number - 1)).date_naive().and_time(NaiveTime::MIN).and_utc()
}

fn params(common_name: String, hosts: Vec<String>, days: i64) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    [params.not_before, params.not_after] =
        [0, days].map(day).map(|date| rcgen::date_time_ymd(date.year(), date.month() as u8, date.day() as u8));
    Ok(params)
}
