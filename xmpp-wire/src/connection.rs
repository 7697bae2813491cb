//! One socket that carries an XMPP stream.

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::FramedRead;
use xmpp_parsers::ns;
pub use xmpp_parsers::stream_error::DefinedCondition as StreamCondition;

use crate::framer::SMALL_BUFFER;
use crate::outbox::write_patiently;
use crate::{Fault, Frame, Framer, Outbox, to_xml};

/// The size limit before login, when nobody has anything long to say.
const MAX_LOGIN_STANZA: usize = 10_000;
/// How long a silent peer has to answer a ping.
const PING_TIMEOUT: Duration = Duration::from_secs(60);
/// A ping follows this many bytes written to a silent peer. On a slow link, one that was sent only after the silence
/// would wait behind all that the sockets have buffered.
const BYTES_PER_PING: usize = 32 << 10;
/// How long the last stanzas and the closing tag may take.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a stream ends.
#[derive(Debug, thiserror::Error)]
pub enum Ending {
    /// One side closed it.
    #[error("the stream was closed")]
    Closed,
    /// The socket failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// This side ends it with a stream error.
    #[error("{0}: {1}")]
    Violation(StreamCondition, &'static str),
    /// The other side ended it with this stream error.
    #[error("{0}")]
    Reported(String),
}

impl Ending {
    /// The last text to write to the stream.
    pub fn farewell(&self) -> String {
        let Self::Violation(condition, text) = self else { return "</stream:stream>".to_owned() };
        let (condition, streams) = (to_xml(condition.clone()), ns::XMPP_STREAMS);
        format!("<stream:error>{condition}<text xmlns='{streams}'>{text}</text></stream:error></stream:stream>")
    }
}

impl From<Fault> for Ending {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Malformed(text) => Self::Violation(StreamCondition::NotWellFormed, text),
            Fault::Limit(text) => Self::Violation(StreamCondition::PolicyViolation, text),
        }
    }
}

/// Makes a socket send at once and buffer little, so that what waits does so in the [`Outbox`] and can be overtaken.
pub fn tune(socket: &TcpStream) -> io::Result<()> {
    // Only a matter of latency, and some sandboxes lack the option.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(32 << 10);
    socket.set_nodelay(true)
}

/// A TCP or TLS stream.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

/// What one end does with an established stream. No method waits, so only the peer's own rate can stop the reading.
pub trait Handler {
    /// How long the peer may be silent before it is pinged.
    const IDLE: Duration;
    /// The largest stanza to accept, in bytes.
    const MAX_STANZA: usize;

    /// Handles one top-level element, not yet checked.
    fn receive(&self, xml: &[u8]) -> Result<(), Ending>;
    /// Hears of a stanza that was skipped. `xml` begins with its start tag, if that was kept.
    fn refuse(&self, xml: &[u8], fault: Fault);
    /// Sends something that the peer must answer.
    fn ping(&self);
    /// Hears the size of what was just handled, and returns until when to read no more.
    fn pause(&self, _bytes: usize) -> Option<Instant> {
        None
    }
    /// Completes when the stream is to end at once.
    fn interruption(&self) -> impl Future<Output = Ending> + Send {
        std::future::pending()
    }
}

/// The two directions of a stream.
pub struct Connection {
    /// What arrives.
    pub frames: FramedRead<ReadHalf<Box<dyn Socket>>, Framer>,
    /// Where to write.
    pub writer: WriteHalf<Box<dyn Socket>>,
}

impl Connection {
    /// Starts reading frames, with the size limit for logging in.
    pub fn new(socket: impl Socket) -> Self {
        let (reader, writer) = tokio::io::split(Box::new(socket) as Box<dyn Socket>);
        Self { frames: FramedRead::with_capacity(reader, Framer::new(MAX_LOGIN_STANZA), SMALL_BUFFER), writer }
    }

    /// The socket, for STARTTLS. Bytes that were read ahead are dropped, as they must be.
    pub fn into_socket(self) -> Box<dyn Socket> {
        self.frames.into_inner().unsplit(self.writer)
    }

    /// Writes one step of a login.
    pub async fn send(&mut self, xml: &str) -> io::Result<()> {
        write_patiently(&mut self.writer, xml).await
    }

    /// Reads the peer's stream header.
    pub async fn read_header(&mut self) -> Result<bytes::Bytes, Ending> {
        match self.frames.next().await.ok_or(Ending::Closed)?? {
            Frame::Header(xml) => Ok(xml),
            _ => Err(Ending::Violation(StreamCondition::BadFormat, "expected a stream header")),
        }
    }

    /// Reads one step of a login.
    pub async fn read_element(&mut self) -> Result<bytes::Bytes, Ending> {
        match self.frames.next().await.ok_or(Ending::Closed)?? {
            Frame::Stanza(xml) => Ok(xml),
            Frame::Refused { fault, .. } => Err(fault.into()),
            Frame::Header(_) => Err(RESTARTED),
        }
    }

    /// Hands stanzas to `handler` and writes those of `outbox`, until the stream ends or the outbox is closed.
    pub async fn run<H: Handler>(mut self, handler: &H, outbox: &Outbox) -> Ending {
        self.frames.decoder_mut().set_max_size(H::MAX_STANZA);
        let unanswered = AtomicUsize::new(0);
        let wrote = |bytes| {
            if unanswered.fetch_add(bytes, Ordering::Relaxed) + bytes >= BYTES_PER_PING {
                unanswered.store(0, Ordering::Relaxed);
                handler.ping();
            }
        };
        let mut writing = pin!(outbox.write_to(&mut self.writer, wrote));
        let ending = tokio::select! {
            written = &mut writing => {
                outbox.close(&Ending::Closed);
                return written.map_or_else(Ending::Io, |()| Ending::Closed);
            }
            ending = handler.interruption() => {
                outbox.abandon(&ending);
                ending
            }
            Err(ending) = read_all(&mut self.frames, handler, &unanswered) => {
                outbox.close(&ending);
                ending
            }
        };
        // The peer may be gone, and `ending` is the cause worth reporting.
        let _ = timeout(FAREWELL_TIMEOUT, writing).await;
        ending
    }
}

const RESTARTED: Ending = Ending::Violation(StreamCondition::BadFormat, "an unexpected stream header");

async fn read_all<H: Handler>(
    frames: &mut FramedRead<impl AsyncRead + Unpin, Framer>,
    handler: &H,
    unanswered: &AtomicUsize,
) -> Result<std::convert::Infallible, Ending> {
    let arrived = |frames: &FramedRead<_, Framer>| frames.decoder().arrived(frames.read_buffer());
    let (mut pinged, mut counted) = (false, arrived(frames));
    loop {
        let Ok(frame) = timeout(if pinged { PING_TIMEOUT } else { H::IDLE }, frames.next()).await else {
            // A part of a stanza is a sign of life too.
            let fresh = arrived(frames) - std::mem::replace(&mut counted, arrived(frames));
            if fresh == 0 && pinged {
                return Err(Ending::Violation(StreamCondition::ConnectionTimeout, "a ping went unanswered"));
            }
            pinged = fresh == 0;
            if pinged {
                handler.ping();
            }
            continue;
        };
        pinged = false;
        unanswered.store(0, Ordering::Relaxed);
        match frame.ok_or(Ending::Closed)?? {
            Frame::Stanza(xml) => handler.receive(&xml)?,
            Frame::Refused { start_tag, fault } => handler.refuse(&start_tag, fault),
            Frame::Header(_) => return Err(RESTARTED),
        }
        let fresh = arrived(frames) - std::mem::replace(&mut counted, arrived(frames));
        match handler.pause(fresh as usize) {
            Some(until) => sleep_until(until).await,
            // One read can hold hundreds of stanzas: let other connections have their turn.
            None => tokio::task::coop::consume_budget().await,
        }
    }
}
