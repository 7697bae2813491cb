//! The certificate authority.

use chrono::{Datelike, TimeDelta, Utc};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, Error, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};

/// Arrowhead names a certificate `system.cloud.operator.arrowhead.eu`.
const CLOUD: &str = "vme.local.arrowhead.eu";
const AUTHORITY_DAYS: i64 = 30 * 365;
/// The longest that every common TLS client accepts from a private authority.
const CERTIFICATE_DAYS: i64 = 825;

/// A certificate and its private key, both in PEM.
#[derive(Serialize, Deserialize)]
pub struct Certified {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn generate() -> Result<Certified, Error> {
        let key = KeyPair::generate()?;
        let mut params = params(CLOUD, Vec::new(), AUTHORITY_DAYS)?;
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
        vme_service::token_hash(&self.issuer.key().serialize_pem())
    }

    pub fn certify_server(&self, host: &str) -> Result<Certified, Error> {
        self.certify("hub", vec![host.to_owned()], ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// Good only for calling, so that no enrolled system can pose as the server.
    pub(crate) fn certify_system(&self, name: &str) -> Result<Certified, Error> {
        self.certify(name, Vec::new(), ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn certify(&self, name: &str, hosts: Vec<String>, purpose: ExtendedKeyUsagePurpose) -> Result<Certified, Error> {
        let key = KeyPair::generate()?;
        let mut params = params(&format!("{name}.{CLOUD}"), hosts, CERTIFICATE_DAYS)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        Ok(Certified { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn params(common_name: &str, hosts: Vec<String>, days: i64) -> Result<CertificateParams, Error> {
    // TLS peers check against the real time, also when ours is simulated. Their clocks may lag, so begin yesterday.
    let day = |offset| {
        let date = Utc::now() + TimeDelta::days(offset - 1);
        rcgen::date_time_ymd(date.year(), date.month() as u8, date.day() as u8)
    };
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (day(0), day(days));
    Ok(params)
}
