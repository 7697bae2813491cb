//! Calls services.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response, Uri, request};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use crate::encode::{CHUNK_SIZES, Dialect, Spelling};
use crate::link::Link;
use crate::session::{Peer, Reply};
use crate::shares::Shares;
use crate::upload::{Source, Upload};
use crate::{Body, EmbedXml, Error, Jid};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Calls to one account at once. Others wait their turn, which keeps a caller within its share at the other end.
const CALLS_PER_PEER: usize = 128;
/// The same for bulk calls, which must not take the others' turns.
const BULK_CALLS_PER_PEER: usize = 32;

const XEP: Dialect = Dialect { spelling: Spelling::Xep, max_chunk_size: Some(*CHUNK_SIZES.end()) };
const SLIXMPP: Dialect = Dialect { spelling: Spelling::Slixmpp, max_chunk_size: None };

/// An extension of a request that marks it as bulk, which other calls overtake.
#[derive(Clone, Copy, Debug)]
pub struct Bulk;

/// Sends requests. As a [`tower::Service`] it takes `httpx://` URLs.
///
/// A call never fails: an XMPP error, a link that is down or a time-out becomes a response with a fitting status, the
/// cause as plain text, and the [`Error`] as an extension.
#[derive(Clone)]
pub struct Client {
    link: Link,
    calls: Arc<Shares>,
    bulk_calls: Arc<Shares>,
    timeout: Duration,
}

impl Client {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            link,
            calls: Arc::new(Shares::per_peer(CALLS_PER_PEER)),
            bulk_calls: Arc::new(Shares::per_peer(BULK_CALLS_PER_PEER)),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Sets how long a call may make no progress: waiting for its turn, for the response, or in the middle of a
    /// chunked body. A large body that keeps moving is not cut off. The default is 30 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The address that others reach this link at, with the resource that the server bound. `None` while it is down.
    pub fn jid(&self) -> Option<Jid> {
        self.link.session().ok().map(|session| session.jid.clone())
    }

    /// Sends a request to any address. Of its URI, only the path and query are used.
    pub async fn send<B>(&self, to: &Jid, request: Request<B>) -> Response<Body>
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        self.exchange(to, request.map(Source::new)).await.unwrap_or_else(Error::into_response)
    }

    async fn exchange(&self, to: &Jid, request: Request<Source>) -> Result<Response<Body>, Error> {
        let (head, mut source) = request.into_parts();
        let turns = if head.extensions.get::<Bulk>().is_some() { &self.bulk_calls } else { &self.calls };
        let _turn = timeout(self.timeout, turns.take(to.as_str())).await?;
        let peer = self.link.session()?.peer(to.clone(), None);
        let reply = match source.inline_data(XEP, head.extensions.get::<EmbedXml>().is_some()).await? {
            None => Box::pin(self.ask_in_chunks(peer, &head, source)).await,
            Some(data) => match self.ask(&peer, &XEP.request(&head, &data)?).await {
                // This is how slixmpp answers the XEP's own spelling.
                Err(error) if error.is_condition("feature-not-implemented") => {
                    let data = source.inline_data(SLIXMPP, false).await?.ok_or(error)?;
                    self.ask(&peer, &SLIXMPP.request(&head, &data)?).await
                }
                reply => reply,
            },
        };
        let response = reply?.ok_or_else(|| Error::invalid("the result holds no response"))?;
        Ok(response.map(|body| body.keeping(self.link.clone())))
    }

    async fn ask(&self, peer: &Peer, request: &str) -> Reply {
        let mut expected = peer.expect(peer.session.new_id(), self.timeout)?;
        peer.send(peer.lane(), peer.envelope.iq("set", &expected.id, request))?;
        timeout(self.timeout, expected.reply()).await?
    }

    async fn ask_in_chunks(&self, peer: Peer, head: &request::Parts, source: Source) -> Reply {
        let mut expected = peer.expect(peer.session.new_id(), self.timeout)?;
        let mut upload = Upload::new(peer.clone(), self.timeout)?;
        upload.announce(|data| Ok(peer.envelope.iq("set", &expected.id, &XEP.request(head, data)?)))?;
        let mut uploading = AbortOnDropHandle::new(tokio::spawn(upload.run(source, XEP)));
        tokio::select! {
            biased;
            reply = expected.reply() => {
                // A service may answer while it is still reading. It closes the stream when it wants no more.
                if reply.is_ok() {
                    uploading.detach();
                }
                reply
            }
            uploaded = &mut uploading => match uploaded.map_err(Error::unsendable)? {
                Ok(()) | Err(Error::Cancelled) => timeout(self.timeout, expected.reply()).await?,
                Err(error) => Err(error),
            },
        }
    }
}

fn recipient(uri: &Uri) -> Result<Jid, Error> {
    let authority = uri.authority().filter(|authority| uri.scheme_str() == Some("httpx") && authority.port().is_none());
    let authority = authority.ok_or_else(|| Error::unsendable(format!("{uri} is not of the form httpx://JID/path")))?;
    Jid::new(authority.as_str()).map_err(|error| Error::unsendable(format!("{authority} is not a JID: {error}")))
}

impl<B> tower::Service<Request<B>> for Client
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (client, request) = (self.clone(), request.map(Source::new));
        Box::pin(async move {
            let outcome = match recipient(request.uri()) {
                Ok(to) => client.exchange(&to, request).await,
                Err(error) => Err(error),
            };
            Ok(outcome.unwrap_or_else(Error::into_response))
        })
    }
}
