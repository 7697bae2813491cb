//! The body of a request or response that arrived.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt};
use http_body::{Frame, SizeHint};

use crate::Error;

/// A body that came in its stanza, or is still coming in chunks. Dropping it cancels the rest.
pub struct Body(Content);

enum Content {
    Whole(Bytes),
    Chunks(BoxStream<'static, Result<Bytes, Error>>),
}

impl Body {
    /// A body with nothing in it.
    pub fn empty() -> Self {
        Self::whole(Bytes::new())
    }

    pub(crate) fn whole(bytes: Bytes) -> Self {
        Self(Content::Whole(bytes))
    }

    pub(crate) fn chunks(chunks: impl Stream<Item = Result<Bytes, Error>> + Send + 'static) -> Self {
        Self(Content::Chunks(chunks.fuse().boxed()))
    }

    /// Holds on to `guard` for as long as chunks may come.
    pub(crate) fn keeping(self, guard: impl Send + 'static) -> Self {
        match self.0 {
            Content::Whole(_) => self,
            Content::Chunks(chunks) => Self::chunks(chunks.inspect_ok(move |_| {
                let _held = &guard;
            })),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Body").finish_non_exhaustive()
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match &mut self.0 {
            Content::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
            Content::Chunks(chunks) => chunks.poll_next_unpin(context).map_ok(Frame::data),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Content::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Content::Chunks(_) => SizeHint::new(),
        }
    }
}
