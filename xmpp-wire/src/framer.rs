//! Cuts a byte stream into stanzas, in bounded memory and without parsing them.

use bytes::{Buf, Bytes, BytesMut};
use memchr::{memchr, memchr3, memmem};
use tokio_util::codec::Decoder;

use crate::text::is_space;
use crate::{Ending, Fault, StreamCondition};

/// How deep elements may nest, counting the stanza itself.
const MAX_DEPTH: usize = 64;

/// The read buffer of a connection that has no large stanza under way.
pub(crate) const SMALL_BUFFER: usize = 4 << 10;
const LARGE_READ: usize = 64 << 10;
const CDATA: &[u8] = b"<![CDATA[";

/// One top-level piece of a stream.
#[derive(Debug, PartialEq)]
pub enum Frame {
    /// The start tag that opens or restarts the stream.
    Header(Bytes),
    /// A whole element, not yet checked.
    Stanza(Bytes),
    /// An element past a limit, which is being skipped. Its start tag is empty if that alone was too long.
    Refused { start_tag: Bytes, fault: Fault },
}

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Start,
    End,
    Declaration,
}

#[derive(Clone, Copy)]
enum State {
    Text,
    Tag(Tag),
    Quoted(Tag, u8),
    CData,
}

enum Step {
    NeedInput,
    Advanced,
    Finished(Tag),
}

/// The decoder of [`Frame`]s. It resumes where it stopped, so its time is linear however the input is split.
pub struct Framer {
    max_size: usize,
    state: State,
    scanned: usize,
    depth: usize,
    start_tag_length: usize,
    skipping: bool,
    buffer_grew: bool,
    /// The bytes that have been taken out of the buffer.
    consumed: u64,
}

impl Framer {
    /// A framer that refuses stanzas of more than `max_size` bytes.
    pub fn new(max_size: usize) -> Self {
        let state = State::Text;
        Self {
            max_size,
            state,
            scanned: 0,
            depth: 0,
            start_tag_length: 0,
            skipping: false,
            buffer_grew: false,
            consumed: 0,
        }
    }

    /// Changes the limit for the stanzas to come.
    pub fn set_max_size(&mut self, max_size: usize) {
        self.max_size = max_size;
    }

    /// How many bytes have arrived in all, given the buffer that is being decoded.
    pub(crate) fn arrived(&self, buffer: &BytesMut) -> u64 {
        self.consumed + buffer.len() as u64
    }

    fn advance(&mut self, length: usize, state: State) -> Step {
        self.scanned += length;
        self.state = state;
        Step::Advanced
    }

    /// Passes over `rest`, but for the `kept` bytes that may be the start of a delimiter.
    fn need_input(&mut self, rest: &[u8], kept: usize) -> Step {
        self.scanned += rest.len().saturating_sub(kept);
        Step::NeedInput
    }

    fn step(&mut self, rest: &[u8]) -> Result<Step, Ending> {
        Ok(match self.state {
            State::Text => match memchr(b'<', rest) {
                Some(at) => {
                    self.scanned += at;
                    self.enter_markup(&rest[at..])?
                }
                None => self.need_input(rest, 0),
            },
            State::Tag(tag) => match memchr3(b'>', b'\'', b'"', rest) {
                Some(at) if rest[at] == b'>' => {
                    match tag {
                        Tag::Start if !rest[..at].ends_with(b"/") => self.depth += 1,
                        Tag::End => self.depth -= 1,
                        _ => {}
                    }
                    self.advance(at + 1, State::Text);
                    Step::Finished(tag)
                }
                Some(at) => self.advance(at + 1, State::Quoted(tag, rest[at])),
                None => self.need_input(rest, 1),
            },
            State::Quoted(tag, quote) => match memchr(quote, rest) {
                Some(at) => self.advance(at + 1, State::Tag(tag)),
                None => self.need_input(rest, 0),
            },
            State::CData => match memmem::find(rest, b"]]>") {
                Some(at) => self.advance(at + 3, State::Text),
                None => self.need_input(rest, 2),
            },
        })
    }

    fn enter_markup(&mut self, markup: &[u8]) -> Result<Step, Ending> {
        let inside = self.depth > 0;
        Ok(match markup.get(1) {
            None => Step::NeedInput,
            Some(b'/') if inside => self.advance(2, State::Tag(Tag::End)),
            Some(b'/') => return Err(Ending::Closed),
            Some(b'?') if !inside => self.advance(2, State::Tag(Tag::Declaration)),
            Some(b'!') if inside && markup.starts_with(CDATA) => self.advance(CDATA.len(), State::CData),
            Some(b'!') if inside && CDATA.starts_with(markup) => Step::NeedInput,
            Some(b'!' | b'?') => {
                let text = "comments, processing instructions and document types are not allowed";
                return Err(Ending::Violation(StreamCondition::RestrictedXml, text));
            }
            Some(_) => self.advance(1, State::Tag(Tag::Start)),
        })
    }

    fn passed_limit(&self) -> Option<Fault> {
        if self.skipping {
            None
        } else if self.scanned > self.max_size {
            Some(Fault::Limit("the stanza is too large"))
        } else {
            (self.depth > MAX_DEPTH).then_some(Fault::Limit("elements are nested too deeply"))
        }
    }

    /// Drops skipped bytes, and sizes the buffer for what is coming: thousands of idle connections stay small.
    fn prepare_read(&mut self, buffer: &mut BytesMut) {
        if self.skipping {
            buffer.advance(std::mem::take(&mut self.scanned));
        }
        if self.skipping || buffer.len() >= SMALL_BUFFER / 2 {
            self.buffer_grew = true;
            buffer.reserve(LARGE_READ);
        } else if buffer.is_empty() && std::mem::take(&mut self.buffer_grew) {
            *buffer = BytesMut::with_capacity(SMALL_BUFFER);
        } else {
            buffer.reserve(SMALL_BUFFER / 2);
        }
    }

    fn next_frame(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, Ending> {
        loop {
            if self.depth == 0 && matches!(self.state, State::Text) {
                buffer.advance(std::mem::take(&mut self.scanned));
                buffer.advance(buffer.iter().take_while(|&&byte| is_space(byte)).count());
                (self.start_tag_length, self.skipping) = (0, false);
                if buffer.first().is_some_and(|&byte| byte != b'<') {
                    return Err(Ending::Violation(StreamCondition::NotWellFormed, "text outside a stanza"));
                }
            }
            let step = self.step(&buffer[self.scanned..])?;
            if let Some(fault) = self.passed_limit() {
                self.skipping = true;
                let start_tag = Bytes::copy_from_slice(&buffer[..self.start_tag_length]);
                return Ok(Some(Frame::Refused { start_tag, fault }));
            }
            match step {
                Step::NeedInput => {
                    self.prepare_read(buffer);
                    return Ok(None);
                }
                Step::Finished(Tag::Start | Tag::End) if !self.skipping => {
                    let is_first = self.start_tag_length == 0;
                    if is_first {
                        self.start_tag_length = self.scanned;
                    }
                    let is_header = is_first && opens_stream(buffer);
                    if is_header || self.depth == 0 {
                        self.depth = 0;
                        let xml = buffer.split_to(std::mem::take(&mut self.scanned)).freeze();
                        return Ok(Some(if is_header { Frame::Header(xml) } else { Frame::Stanza(xml) }));
                    }
                }
                _ => {}
            }
        }
    }
}

impl Decoder for Framer {
    type Item = Frame;
    type Error = Ending;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, Ending> {
        let length = buffer.len();
        let frame = self.next_frame(buffer);
        self.consumed += (length - buffer.len()) as u64;
        frame
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, Ending> {
        self.decode(buffer)
    }
}

fn opens_stream(tag: &[u8]) -> bool {
    tag.split(|&byte| is_space(byte) || byte == b'>').next().is_some_and(|name| name.ends_with(b":stream"))
}
