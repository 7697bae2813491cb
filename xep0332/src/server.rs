//! Serves requests with a tower service.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::{Method, Request, Response, StatusCode, response};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tower::{BoxError, Service, ServiceExt};
use xmpp_wire::{Condition, Element};

use crate::dispatch::Refusal;
use crate::encode::Dialect;
use crate::error::plain_response;
use crate::link::Link;
use crate::session::Peer;
use crate::shares::{Lease, Shares};
use crate::upload::{Source, Upload};
use crate::{BULK_HEADER, Body, EmbedXml, Error, Jid, decode};

/// Requests under way, of one account and of all.
const REQUESTS: (usize, usize) = (256, 16_384);
/// A request counts once more for each time that its stanza holds this many bytes.
const REQUEST_BYTES: usize = 128 << 10;
/// How long a caller may pause in sending or reading a chunked body.
const PATIENCE: Duration = Duration::from_secs(60);

/// An extension of each request: who sent it, as the XMPP server stamped it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sender(pub Jid);

/// A request that waits to be served.
pub(crate) struct Call {
    request: Request<Body>,
    caller: Caller,
}

struct Caller {
    peer: Peer,
    id: String,
    dialect: Dialect,
    is_bulk: bool,
    _lease: Lease,
}

/// The way in for requests. The queue behind it is bounded by the shares.
pub(crate) struct Admission {
    calls: mpsc::UnboundedSender<Call>,
    shares: Shares,
}

impl Admission {
    pub fn new(calls: mpsc::UnboundedSender<Call>) -> Self {
        Self { calls, shares: Shares::new(REQUESTS.0, REQUESTS.1) }
    }

    pub fn admit(&self, iq: Element, request: Element, peer: &Peer) -> Result<(), Refusal> {
        let bad_request = |error: Error| (Condition::BadRequest, error.to_string().into());
        let lease = self.shares.try_take(peer.jid.as_str(), 1 + iq.inner_xml().len() / REQUEST_BYTES);
        let lease = lease.ok_or((Condition::ResourceConstraint, "too many requests at once".into()))?;
        let (request, dialect) = decode::request(request).map_err(bad_request)?;
        let is_bulk = request.headers().get(BULK_HEADER.0).is_some_and(|value| value == BULK_HEADER.1);
        let (mut head, data) = request.into_parts();
        head.extensions.insert(Sender(peer.jid.clone()));
        let request = Request::from_parts(head, data.into_body(|| Ok(peer.clone()), PATIENCE).map_err(bad_request)?);
        let id = iq.attribute("id").unwrap_or_default().into_owned();
        let call = Call { request, caller: Caller { peer: peer.clone(), id, dialect, is_bulk, _lease: lease } };
        self.calls.send(call).map_err(|_| (Condition::ServiceUnavailable, "this address serves no requests".into()))
    }
}

/// The requests that others send. They wait until [`serve`](Self::serve) is called; once this is dropped, they are
/// refused with `service-unavailable`.
pub struct Incoming {
    link: Link,
    calls: mpsc::UnboundedReceiver<Call>,
}

impl Incoming {
    pub(crate) fn new(link: Link, calls: mpsc::UnboundedReceiver<Call>) -> Self {
        Self { link, calls }
    }

    /// Answers requests with `service`, concurrently and for ever. Dropping the future drops those under way.
    ///
    /// A request's URI is its path and query, and its extensions hold the [`Sender`].
    pub async fn serve<S, B>(mut self, service: S)
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        while let Some(Call { request, mut caller }) = self.calls.recv().await {
            while running.try_join_next().is_some() {}
            let (service, link) = (service.clone(), self.link.clone());
            let is_head = request.method() == Method::HEAD;
            let response = service.oneshot(request).map(move |outcome| {
                let response = outcome.map_err(|error| Into::<BoxError>::into(error).to_string())?;
                Ok(response.map(|body| if is_head { Source::new(Body::empty()) } else { Source::new(body) }))
            });
            running.spawn(async move {
                let outcome = AssertUnwindSafe(response).catch_unwind().await;
                // The link may have been made anew meanwhile, and the caller may still be waiting.
                if let Ok(session) = link.session() {
                    caller.peer.session = session;
                }
                caller.finish(outcome.unwrap_or_else(|_| Err("it panicked".to_owned()))).await;
            });
        }
    }
}

impl Caller {
    async fn finish(self, outcome: Result<Response<Source>, String>) {
        let cause = match outcome {
            Ok(response) => match self.respond(response).await {
                Err(Error::Unsendable(cause)) => cause,
                Err(error) => return tracing::debug!(caller = %self.peer.jid, %error, "a response was not sent"),
                Ok(()) => return,
            },
            Err(cause) => cause,
        };
        tracing::error!(caller = %self.peer.jid, cause, "the service failed to answer");
        let failure = plain_response(StatusCode::INTERNAL_SERVER_ERROR, "the service failed to answer".to_owned());
        let _ = self.respond(failure.map(Source::new)).await;
    }

    /// Sends a response. It fails only if nothing was sent.
    async fn respond(&self, response: Response<Source>) -> Result<(), Error> {
        let (head, mut source) = response.into_parts();
        let window = (self.is_bulk && self.dialect.max_chunk_size.is_some()).then(|| self.peer.window());
        let embed_xml = head.extensions.get::<EmbedXml>().is_some();
        if let Some(data) = source.inline_data(self.dialect, embed_xml, window.as_deref()).await? {
            return self.peer.send(self.peer.lane(), self.result(&head, &data)?);
        }
        let mut upload = Upload::new(self.peer.clone(), PATIENCE)?;
        upload.announce(|data| self.result(&head, data))?;
        // Boxed, so that the tasks of small responses stay small.
        if let Err(error) = Box::pin(upload.run(source, self.dialect)).await {
            tracing::debug!(caller = %self.peer.jid, %error, "a response was cut short");
        }
        Ok(())
    }

    fn result(&self, head: &response::Parts, data: &str) -> Result<String, Error> {
        Ok(self.peer.envelope.iq("result", &self.id, &self.dialect.response(head, data)?))
    }
}
