//! The one TLS back end.

pub use vme_credentials::tls::provider;
