//! What can go wrong, and the HTTP status that stands for it.

use std::io;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};

use crate::Body;

/// Why logging in failed.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// No TCP connection could be made.
    #[error("cannot reach the XMPP server at {server}: {reason}")]
    Unreachable { server: String, reason: io::Error },
    /// The TLS handshake failed, as it does with the wrong certificate authority.
    #[error("cannot secure the connection to the XMPP server: {0}")]
    Tls(io::Error),
    /// The server does not know this name with this password or secret.
    #[error("the XMPP server did not accept the name and password")]
    Credentials,
    /// The server is busy or going down, still holds an earlier connection, or cut this one.
    #[error("cannot log in to the XMPP server for now: {0}")]
    Interrupted(String),
    /// The server refused for another reason, or broke the protocol.
    #[error("cannot log in to the XMPP server: {0}")]
    Failed(String),
}

impl ConnectError {
    /// Whether the same login may succeed later. A wrong secret, name or certificate authority will not.
    pub fn is_transient(&self) -> bool {
        match self {
            // An address that is not `host:port` is invalid input.
            Self::Unreachable { reason, .. } => reason.kind() != io::ErrorKind::InvalidInput,
            Self::Interrupted(_) => true,
            Self::Tls(_) | Self::Credentials | Self::Failed(_) => false,
        }
    }
}

/// Why an exchange failed. It is the error of a [`Body`], and an extension of the responses that stand for one, which
/// tells them from those of the service.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no connection to the XMPP server.
    #[error("the link to the XMPP server is down: {0}")]
    LinkDown(String),
    /// The other side was silent for too long.
    #[error("no answer over XMPP in time")]
    Timeout,
    /// The other side, or a server on the way, answered with a stanza error.
    #[error("XMPP error {condition}: {text}")]
    Stanza { condition: String, text: String },
    /// The other side cancelled a chunked body.
    #[error("the other side cancelled the transfer")]
    Cancelled,
    /// A queue or a buffer is at its limit.
    #[error("too much data is waiting")]
    Overloaded,
    /// What arrived is not valid XEP-0332.
    #[error("invalid HTTP over XMPP: {0}")]
    Invalid(String),
    /// What was handed in cannot be sent.
    #[error("cannot send this over XMPP: {0}")]
    Unsendable(String),
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn unsendable(cause: impl ToString) -> Self {
        Self::Unsendable(cause.to_string())
    }

    pub(crate) fn is_condition(&self, name: &str) -> bool {
        matches!(self, Self::Stanza { condition, .. } if condition == name)
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::LinkDown(_) | Self::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            Self::Timeout => StatusCode::GATEWAY_TIMEOUT,
            Self::Cancelled | Self::Invalid(_) => StatusCode::BAD_GATEWAY,
            Self::Unsendable(_) => StatusCode::BAD_REQUEST,
            Self::Stanza { condition, text } => match condition.as_str() {
                // Prosody says remote-server-timeout, at once, for a component that is offline.
                "service-unavailable" | "recipient-unavailable" | "resource-constraint" | "remote-server-timeout" => {
                    StatusCode::SERVICE_UNAVAILABLE
                }
                // ejabberd's words for one that is offline. It has the same for a domain that it may not federate with.
                "forbidden" if text == "Access denied by service policy" => StatusCode::SERVICE_UNAVAILABLE,
                "bad-request" | "jid-malformed" => StatusCode::BAD_REQUEST,
                "feature-not-implemented" => StatusCode::NOT_IMPLEMENTED,
                _ => StatusCode::BAD_GATEWAY,
            },
        }
    }

    pub(crate) fn into_response(self) -> Response<Body> {
        let mut response = plain_response(self.status(), self.to_string());
        response.extensions_mut().insert(self);
        response
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}

pub(crate) fn plain_response(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(Body::whole(text.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
