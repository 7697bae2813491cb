//! Writes requests and responses as XEP-0332 elements.
//!
//! Smack needs the headers before the data, and no space between elements.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use http::{HeaderMap, Method, request, response};
use xmpp_wire::{Framer, MAX_TOKEN, Stanza, escape_attribute, escape_text, is_xml_text};

use crate::{Error, NS_HTTP, NS_SHIM};

/// The range that the XEP gives for `maxChunkSize`. It is applied to the base64 text, which suits either reading.
pub(crate) const CHUNK_SIZES: std::ops::RangeInclusive<usize> = 256..=65_536;
/// The most text in one stanza. With the headers it stays under the 256 KiB that servers commonly allow.
const MAX_TEXT: usize = 220 << 10;
const MAX_HEADER_BYTES: usize = 20 << 10;
pub(crate) const NO_CONNECT: &str = "XEP-0332 has no method CONNECT";

/// An extension of a request or response that asks for its body to travel as `<xml>`.
///
/// It is honoured if the body is one element that fits in a stanza. Servers may rewrite such a body's quotes and
/// prefixes, so without this even XML travels as text, byte for byte.
#[derive(Clone, Copy, Debug)]
pub struct EmbedXml;

/// The names of the two elements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// `req` and `resp`.
    Xep,
    /// `request` and `response`.
    Slixmpp,
}

/// What the other side can read.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub spelling: Spelling,
    /// Its `maxChunkSize`. One that states none may be slixmpp, which reads only text, so it gets text if possible.
    pub max_chunk_size: Option<usize>,
}

impl Dialect {
    /// The bytes of a body that one chunk holds.
    pub fn chunk_bytes(self) -> usize {
        self.max_chunk_size.unwrap_or(*CHUNK_SIZES.end()) / 4 * 3
    }

    /// The longest body that may go without chunks.
    pub fn inline_bytes(self) -> usize {
        if self.max_chunk_size.is_some() { self.chunk_bytes() } else { MAX_TEXT }
    }

    /// The `<data>` that holds all of `body`, if one can.
    pub fn inline_data(self, body: &[u8], embed_xml: bool) -> Option<String> {
        if body.is_empty() {
            return Some(String::new());
        }
        let room = self.max_chunk_size.unwrap_or(MAX_TEXT);
        if let Some(text) = str::from_utf8(body).ok().filter(|text| is_xml_text(text)) {
            if embed_xml && text.len() <= room && is_embeddable(text.trim()) {
                return Some(["<data><xml>", text.trim(), "</xml></data>"].concat());
            }
            // Servers relay an escaped CR as a raw one, which the reader's parser then turns into LF.
            let survives = self.spelling == Spelling::Slixmpp || !text.contains('\r');
            if let Some(text) = survives.then(|| escape_text(text)).filter(|text| text.len() <= room) {
                return Some(["<data><text>", &text, "</text></data>"].concat());
            }
        }
        (body.len() <= self.chunk_bytes())
            .then(|| ["<data><base64>", &BASE64.encode(body), "</base64></data>"].concat())
    }

    pub fn request(self, head: &request::Parts, data: &str) -> Result<String, Error> {
        if head.method == Method::CONNECT {
            return Err(Error::unsendable(NO_CONNECT));
        }
        let name = if self.spelling == Spelling::Xep { "req" } else { "request" };
        let method = escape_attribute(head.method.as_str());
        let query = head.uri.query().map_or(String::new(), |query| format!("?{query}"));
        let path = if head.uri.path().is_empty() { "/" } else { head.uri.path() };
        let resource = [escape_attribute(path), escape_attribute(&query)].concat();
        if resource.len() > MAX_TOKEN || !is_xml_text(&resource) {
            return Err(Error::unsendable(format!("the path and query must be text of at most {MAX_TOKEN} bytes")));
        }
        let (headers, max_chunk_size) = (self.headers(&head.headers)?, CHUNK_SIZES.end());
        Ok(format!(
            "<{name} xmlns='{NS_HTTP}' method='{method}' resource='{resource}' version='1.1' \
             maxChunkSize='{max_chunk_size}' sipub='false' ibb='false' jingle='false'>{headers}{data}</{name}>"
        ))
    }

    pub fn response(self, head: &response::Parts, data: &str) -> Result<String, Error> {
        let name = if self.spelling == Spelling::Xep { "resp" } else { "response" };
        let (code, message) = (head.status.as_str(), escape_attribute(head.status.canonical_reason().unwrap_or("")));
        let headers = self.headers(&head.headers)?;
        Ok(format!(
            "<{name} xmlns='{NS_HTTP}' version='1.1' statusCode='{code}' statusMessage='{message}'>\
             {headers}{data}</{name}>"
        ))
    }

    fn headers(self, headers: &HeaderMap) -> Result<String, Error> {
        if headers.is_empty() {
            return Ok(String::new());
        }
        let mut xml = String::with_capacity(256);
        xml.extend(["<headers xmlns='", NS_SHIM, "'>"]);
        let mut previous = None;
        for (name, value) in headers {
            let value = str::from_utf8(value.as_bytes()).ok().filter(|value| is_xml_text(value));
            let value = escape_text(value.ok_or_else(|| Error::unsendable(format!("the header {name} is not text")))?);
            // slixmpp fails on a repeated name, so it gets the values as one list.
            if previous.replace(name) == Some(name) && self.spelling == Spelling::Slixmpp {
                xml.truncate(xml.len() - "</header>".len());
                xml.extend([", ", &value, "</header>"]);
            } else {
                xml.extend(["<header name='", &escape_attribute(name.as_str()), "'>", &value, "</header>"]);
            }
        }
        xml.push_str("</headers>");
        if xml.len() > MAX_HEADER_BYTES {
            return Err(Error::unsendable(format!("the headers take more than {MAX_HEADER_BYTES} bytes")));
        }
        Ok(xml)
    }
}

/// Whether `text` is one element that stays within the limits at its place in a stanza.
fn is_embeddable(text: &str) -> bool {
    use tokio_util::codec::Decoder;
    let mut in_place = bytes::BytesMut::from(format!("<iq><req><data><xml>{text}</xml></data></req></iq>").as_str());
    Stanza::parse_root(text.as_bytes()).is_ok()
        && matches!(Framer::new(usize::MAX).decode(&mut in_place), Ok(Some(xmpp_wire::Frame::Stanza(_))))
}

pub(crate) fn chunked_data(stream_id: &str) -> String {
    format!("<data><chunkedBase64 streamId='{stream_id}'/></data>")
}

pub(crate) fn chunk(stream_id: &str, number: u64, is_last: bool, bytes: &[u8]) -> String {
    let mut xml = String::with_capacity(bytes.len() / 3 * 4 + 128);
    let last = if is_last { " last='true'" } else { "" };
    xml.push_str(&format!("<chunk xmlns='{NS_HTTP}' streamId='{stream_id}' nr='{number}'{last}>"));
    BASE64.encode_string(bytes, &mut xml);
    xml.push_str("</chunk>");
    xml
}
