//! Calls services.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Request, Response, Uri, request};
use percent_encoding::percent_decode_str;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use crate::encode::{CHUNK_SIZES, Dialect, Spelling};
use crate::link::Link;
use crate::session::{Answer, Peer, Reply};
use crate::shares::Shares;
use crate::upload::{Source, Upload};
use crate::window::Window;
use crate::{BULK_HEADER, BareJid, Body, EmbedXml, Error, Jid};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Calls to one account at once. Others wait their turn, which keeps a caller within its share at the other end.
const CALLS_PER_PEER: usize = 128;
/// The same for bulk calls, which must not take the others' turns.
const BULK_CALLS_PER_PEER: usize = 16;
/// When to ask whether a bulk call that has no response yet is held up by the link or by the service.
const PROBE_AFTER: Duration = Duration::from_millis(500);

const XEP: Dialect = Dialect { spelling: Spelling::Xep, max_chunk_size: Some(*CHUNK_SIZES.end()) };
const SLIXMPP: Dialect = Dialect { spelling: Spelling::Slixmpp, max_chunk_size: None };

/// An extension of a request that marks it as bulk, which other calls overtake.
///
/// Bulk calls are sent only as fast as the link carries them, and wait for as long as those ahead make progress. Their
/// bodies are chunked sooner than others, from 2 KiB on a slow link. They carry the header `Priority: u=7`, by which a
/// service of this crate treats the response alike.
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

    pub(crate) fn peer(&self, jid: &Jid) -> Result<Peer, Error> {
        Ok(self.link.session()?.peer(jid.clone(), None))
    }

    async fn exchange(&self, to: &Jid, request: Request<Source>) -> Result<Response<Body>, Error> {
        let (mut head, mut source) = request.into_parts();
        let (_turn, window) = if head.extensions.get::<Bulk>().is_some() {
            head.headers
                .try_insert(BULK_HEADER.0, HeaderValue::from_static(BULK_HEADER.1))
                .map_err(Error::unsendable)?;
            let window = self.peer(to)?.window();
            (window.patiently(self.timeout, self.bulk_calls.take(to.as_str())).await?, Some(window))
        } else {
            (timeout(self.timeout, self.calls.take(to.as_str())).await?, None)
        };
        let (peer, window) = (self.peer(to)?, window.as_deref());
        let answer = match source.inline_data(XEP, head.extensions.get::<EmbedXml>().is_some(), window).await? {
            None => Box::pin(self.ask_in_chunks(peer, &head, source)).await,
            Some(data) => match self.request(&peer, &XEP.request(&head, &data)?, window).await {
                // This is how slixmpp answers the XEP's own spelling.
                Err(error) if error.is_condition("feature-not-implemented") => {
                    let data = source.inline_data(SLIXMPP, false, None).await?.ok_or(error)?;
                    self.request(&peer, &SLIXMPP.request(&head, &data)?, window).await
                }
                reply => reply,
            },
        };
        let Answer::Response(response) = answer? else { return Err(Error::invalid("the result holds no response")) };
        Ok(response.map(|body| body.keeping(self.link.clone())))
    }

    async fn request(&self, peer: &Peer, request: &str, window: Option<&Window>) -> Reply {
        match window {
            Some(window) => Box::pin(self.ask_within(window, peer, request)).await,
            None => self.ask(peer, "set", request).await,
        }
    }

    pub(crate) async fn ask(&self, peer: &Peer, kind: &str, payload: &str) -> Reply {
        let mut expected = peer.expect(peer.session.new_id(), self.timeout)?;
        peer.send(peer.lane(), peer.envelope.iq(kind, &expected.id, payload))?;
        timeout(self.timeout, expected.reply()).await?
    }

    /// Sends a bulk request once there is room. It keeps that room until it is known to have left the link.
    async fn ask_within(&self, window: &Window, peer: &Peer, request: &str) -> Reply {
        let mut expected = peer.expect(peer.session.new_id(), self.timeout)?;
        let (lane, iq) = (format!("{}/bulk", peer.lane()), peer.envelope.iq("set", &expected.id, request));
        let flight = window.reserve(iq.len(), self.timeout).await?;
        peer.send(&lane, iq)?;
        let probe = async {
            sleep(PROBE_AFTER).await;
            peer.ping(&lane, peer.session.new_id())?.reply().await
        };
        let replying = async {
            let early_reply = tokio::select! {
                biased;
                reply = expected.reply() => Some(reply),
                _ = probe => None,
            };
            flight.arrive();
            match early_reply {
                Some(reply) => reply,
                None => expected.reply().await,
            }
        };
        timeout(self.timeout, replying).await?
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
    let jid = BareJid::new(&percent_decode_str(authority.as_str()).decode_utf8().map_err(Error::unsendable)?);
    Ok(jid.map_err(|error| Error::unsendable(format!("{authority} is not a JID: {error}")))?.into())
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
