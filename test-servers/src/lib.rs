//! Prosody, ejabberd and a faulty network, on loopback, for tests. Everything here panics on failure.
//!
//! The servers are Debian's builds, with Debian's limits and the files of `deploy/` as they stand.
//!
//! ```ignore
//! let mut server = Prosody.start();
//! server.add_account("home@vme.localhost", "password");
//! let proxy = Proxy::new(server.client_address());
//! proxy.set_delay(Duration::from_millis(300));
//! ```

mod ejabberd;
mod prosody;
mod proxy;
mod server;

pub use crate::proxy::Proxy;
pub use crate::server::Engine::{self, Ejabberd, Prosody};
pub use crate::server::{XmppServer, free_port};

/// The domain that the files of `deploy/` declare.
pub const DOMAIN: &str = "vme.localhost";
/// A second virtual host, for homes on another domain.
pub const OTHER_DOMAIN: &str = "elsewhere.localhost";

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
