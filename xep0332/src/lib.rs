//! HTTP over XMPP (XEP-0332) for tower services and clients.
//!
//! [`connect`] logs in, as a component or as a client, and returns both directions of the link.
//!
//! Serving an axum router:
//!
//! ```no_run
//! use axum::{Extension, Router, routing::get};
//! use xep0332::{Login, Sender};
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let hello = async |Extension(Sender(jid))| format!("Hello, {jid}");
//! let (server, jid, secret) = ("127.0.0.1:5347".into(), "hello.example.org".parse()?, "secret".into());
//! let (_client, incoming) = xep0332::connect(Login::Component { server, jid, secret }).await?;
//! incoming.serve(Router::new().route("/", get(hello))).await;
//! # Ok(()) }
//! ```
//!
//! Calling it:
//!
//! ```no_run
//! use http_body_util::BodyExt;
//! use tower::ServiceExt;
//! use xep0332::{Body, Login};
//!
//! # async fn call(tls: std::sync::Arc<tokio_rustls::rustls::ClientConfig>) -> Result<(), Box<dyn std::error::Error>> {
//! let (server, jid, password) = ("127.0.0.1:5222".into(), "home@example.org".parse()?, "password".into());
//! let (client, _) = xep0332::connect(Login::Client { server, jid, password, tls }).await?;
//! let response = client.oneshot(http::Request::get("httpx://hello.example.org/").body(Body::empty())?).await?;
//! println!("{} {:?}", response.status(), response.into_body().collect().await?.to_bytes());
//! # Ok(()) }
//! ```

mod body;
mod client;
mod decode;
mod dispatch;
mod download;
mod encode;
mod error;
mod link;
mod login;
mod server;
mod session;
mod shares;
mod upload;

pub use xmpp_parsers::jid::{BareJid, Jid};
use xmpp_wire::lock;

pub use crate::body::Body;
pub use crate::client::{Bulk, Client};
pub use crate::encode::EmbedXml;
pub use crate::error::{ConnectError, Error};
pub use crate::link::connect;
pub use crate::login::Login;
pub use crate::server::{Incoming, Sender};

const NS_HTTP: &str = "urn:xmpp:http";
const NS_SHIM: &str = "http://jabber.org/protocol/shim";
