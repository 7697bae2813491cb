//! Sends a body: in its stanza if it fits, or else in chunks.
//!
//! XEP-0332 has no flow control, and a receiver that stopped reading its socket would hold up every other exchange.
//! So chunks go in batches, each followed by two pings, which any XMPP entity must answer. The first answer says that
//! the batch has left the servers' queues, which frees its room in the window. This crate's receiver holds back the
//! second until the application has caught up; others answer at once.

use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use tokio::time::timeout;
use tower::BoxError;

use crate::Error;
use crate::download::READ_PING;
use crate::encode::{self, Dialect};
use crate::session::{Expected, Peer};
use crate::window::Window;

/// How long to wait for more of a body before sending what there is.
const LINGER: Duration = Duration::from_millis(5);
/// The same for a peer that may be unable to read chunks.
const LONG_LINGER: Duration = Duration::from_secs(5);

/// A body, read a bounded piece at a time.
pub(crate) struct Source {
    /// `None` once it has ended.
    body: Option<Pin<Box<dyn http_body::Body<Data = Bytes, Error = BoxError> + Send>>>,
    /// What was read, to be sent next.
    ready: Vec<u8>,
    /// The rest of a frame that did not fit.
    rest: Bytes,
}

impl Source {
    pub fn new<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let body = (!body.is_end_stream()).then(|| Box::pin(body.map_err(Into::into)) as _);
        Self { body, ready: Vec::new(), rest: Bytes::new() }
    }

    fn is_drained(&self) -> bool {
        self.body.is_none() && self.rest.is_empty()
    }

    /// Reads until `size` bytes are ready, the body ends, or `wait` has passed.
    async fn fill(&mut self, size: usize, wait: Duration) -> Result<(), Error> {
        let filling = async {
            loop {
                let taken = self.rest.len().min(size.saturating_sub(self.ready.len()));
                self.ready.extend_from_slice(&self.rest[..taken]);
                self.rest.advance(taken);
                let Some(body) = self.body.as_mut().filter(|_| self.ready.len() < size) else { return Ok(()) };
                match body.frame().await.transpose().map_err(|error| Error::unsendable(format!("the body: {error}")))? {
                    Some(frame) => {
                        // The XEP has no place for trailers.
                        self.rest = frame.into_data().unwrap_or_default();
                        if body.is_end_stream() {
                            self.body = None;
                        }
                    }
                    None => self.body = None,
                }
            }
        };
        timeout(wait, filling).await.unwrap_or(Ok(()))
    }

    /// The `<data>` that holds the whole body, if it is short and comes promptly. The body can still be chunked after.
    ///
    /// Bulk counts as short only up to its portion of the `window`.
    pub async fn inline_data(
        &mut self,
        dialect: Dialect,
        embed_xml: bool,
        window: Option<&Window>,
    ) -> Result<Option<String>, Error> {
        let wait = if dialect.max_chunk_size.is_some() { LINGER } else { LONG_LINGER };
        let longest = dialect.inline_bytes().min(window.map_or(usize::MAX, Window::portion));
        self.fill(longest + 1, wait).await?;
        Ok(self.is_drained().then(|| dialect.inline_data(&self.ready, embed_xml)).flatten())
    }
}

/// A chunked body on its way. Dropping it before the last chunk tells the receiver.
pub(crate) struct Upload {
    peer: Peer,
    /// Answered if the receiver closes the stream or a chunk bounces. Its id is the stream's, and names its lane.
    objection: Expected,
    patience: Duration,
    receiver_knows: bool,
}

impl Upload {
    pub fn new(peer: Peer, patience: Duration) -> Result<Self, Error> {
        let objection = peer.expect(peer.session.new_id(), patience)?;
        Ok(Self { peer, objection, patience, receiver_knows: true })
    }

    /// Sends the stanza that `wrap` makes of the stream's `<data>`, in the chunks' lane so that it precedes them.
    pub fn announce(&mut self, wrap: impl FnOnce(&str) -> Result<String, Error>) -> Result<(), Error> {
        let stream_id = &self.objection.id;
        self.peer.send(stream_id, wrap(&encode::chunked_data(stream_id))?)?;
        self.receiver_knows = false;
        Ok(())
    }

    pub async fn run(mut self, source: Source, dialect: Dialect) -> Result<(), Error> {
        let stream_id = self.objection.id.clone();
        let batches = Batches { peer: &self.peer, stream_id: &stream_id, patience: self.patience, knows_ping: false };
        let outcome = tokio::select! {
            outcome = batches.send_all(source, dialect.chunk_bytes()) => outcome,
            objection = self.objection.reply() => Err(objection.err().unwrap_or(Error::Cancelled)),
        };
        self.receiver_knows = matches!(outcome, Ok(()) | Err(Error::Cancelled));
        outcome
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.receiver_knows {
            self.peer.close_stream(&self.objection.id, &self.objection.id);
        }
    }
}

struct Batches<'a> {
    peer: &'a Peer,
    stream_id: &'a str,
    patience: Duration,
    knows_ping: bool,
}

impl Batches<'_> {
    async fn send_all(mut self, mut source: Source, chunk_bytes: usize) -> Result<(), Error> {
        let (peer, stream_id) = (self.peer, self.stream_id);
        let (mut number, window) = (0, peer.window());
        loop {
            source.fill(1, self.patience).await?;
            if source.ready.is_empty() && !source.is_drained() {
                return Err(Error::Timeout);
            }
            let portion = window.portion();
            source.fill(portion, LINGER).await?;
            let batch = &source.ready[..portion.min(source.ready.len())];
            let is_last = source.is_drained() && batch.len() == source.ready.len();

            let flight = window.reserve(batch.len(), self.patience).await?;
            // The last chunk is empty if the body's end came after its last bytes.
            let count = batch.len().div_ceil(chunk_bytes).max(1);
            for (index, bytes) in batch.chunks(chunk_bytes).chain([&[][..]]).take(count).enumerate() {
                let chunk = encode::chunk(stream_id, number, is_last && index + 1 == count, bytes);
                peer.send(stream_id, peer.envelope.message(stream_id, &chunk))?;
                number += 1;
            }
            source.ready.drain(..batch.len());

            let delivered = peer.ping(stream_id, peer.session.new_id())?;
            if is_last {
                // The body is sent, whatever becomes of this ping: the receiver may leave as soon as it has it all.
                if self.answer(delivered).await.is_ok() {
                    flight.arrive();
                }
                return Ok(());
            }
            let read = peer.ping(stream_id, format!("{READ_PING}{number}:{stream_id}"))?;
            self.answer(delivered).await?;
            flight.arrive();
            self.answer(read).await?;
        }
    }

    async fn answer(&mut self, mut ping: Expected) -> Result<(), Error> {
        match timeout(self.patience, ping.reply()).await? {
            Ok(_) => self.knows_ping = true,
            Err(error) if error.is_condition("item-not-found") => return Err(Error::Cancelled),
            // An error is an answer too. But from a peer that has answered pings, it means that the peer is gone.
            Err(Error::Stanza { .. }) if !self.knows_ping => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
