//! Reads XEP-0332 elements as requests and responses.

use std::borrow::Cow;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use xmpp_parsers::ns;
use xmpp_wire::Element;

use crate::download::{self, Chunk};
use crate::encode::{CHUNK_SIZES, Dialect, NO_CONNECT, Spelling};
use crate::session::Peer;
use crate::{Body, Error, NS_HTTP, NS_SHIM};

const MAX_HEADERS: usize = 1000;

/// A body as its stanza describes it.
pub(crate) enum Data {
    Whole(Bytes),
    Chunked { stream_id: String },
}

impl Data {
    /// The body to hand out. Chunks are accepted from here on, and only from `sender`.
    pub fn into_body(self, sender: impl FnOnce() -> Result<Peer, Error>, patience: Duration) -> Result<Body, Error> {
        match self {
            Self::Whole(bytes) => Ok(Body::whole(bytes)),
            Self::Chunked { stream_id } => download::start(sender()?, stream_id, patience),
        }
    }
}

fn required<'a>(element: Element<'a>, name: &str) -> Result<Cow<'a, str>, Error> {
    element.attribute(name).ok_or_else(|| Error::invalid(format!("<{}> has no {name}", element.name())))
}

pub(crate) fn request(element: Element) -> Result<(Request<Data>, Dialect), Error> {
    let resource = required(element, "resource")?;
    if !resource.starts_with('/') && resource != "*" {
        return Err(Error::invalid("the resource must begin with /"));
    }
    let (headers, data) = content(element)?;
    let mut request = Request::new(data);
    *request.method_mut() = required(element, "method")?.parse().map_err(Error::invalid)?;
    if request.method() == Method::CONNECT {
        return Err(Error::invalid(NO_CONNECT));
    }
    *request.uri_mut() = PathAndQuery::try_from(&*resource).map_err(Error::invalid)?.into();
    *request.headers_mut() = headers;

    let chunk_size = |size: Cow<str>| {
        let size = size.parse().ok().filter(|size| CHUNK_SIZES.contains(size));
        size.ok_or_else(|| Error::invalid("maxChunkSize must be from 256 to 65536"))
    };
    let max_chunk_size = element.attribute("maxChunkSize").map(chunk_size).transpose()?;
    let spelling = if element.name() == "req" { Spelling::Xep } else { Spelling::Slixmpp };
    Ok((request, Dialect { spelling, max_chunk_size }))
}

pub(crate) fn response(element: Element) -> Result<Response<Data>, Error> {
    let (headers, data) = content(element)?;
    let mut response = Response::new(data);
    *response.status_mut() = required(element, "statusCode")?.parse().map_err(Error::invalid)?;
    *response.headers_mut() = headers;
    Ok(response)
}

fn content(message: Element) -> Result<(HeaderMap, Data), Error> {
    let mut headers = HeaderMap::new();
    let listed = message.child("headers", NS_SHIM).into_iter().flat_map(Element::children);
    for header in listed.filter(|header| header.is("header", NS_SHIM)) {
        if headers.len() == MAX_HEADERS {
            return Err(Error::invalid(format!("more than {MAX_HEADERS} headers")));
        }
        let name = HeaderName::try_from(&*required(header, "name")?).map_err(Error::invalid)?;
        let value = HeaderValue::from_bytes(header.text().trim_ascii().as_bytes()).map_err(Error::invalid)?;
        headers.try_append(name, value).map_err(Error::invalid)?;
    }
    let data = message.child("data", NS_HTTP).map_or(Ok(Data::Whole(Bytes::new())), data)?;
    // Servers rewrite XML and line ends on the way. An answer to HEAD has a length but no body.
    if let (Data::Whole(bytes), Some(length)) = (&data, headers.get_mut(CONTENT_LENGTH))
        && !bytes.is_empty()
    {
        *length = bytes.len().into();
    }
    Ok((headers, data))
}

fn data(data: Element) -> Result<Data, Error> {
    let Some(encoding) = data.children().next() else {
        let is_empty = data.text().trim_ascii().is_empty();
        return if is_empty { Ok(Data::Whole(Bytes::new())) } else { Err(Error::invalid("<data> names no encoding")) };
    };
    Ok(match (encoding.name(), encoding.namespace()) {
        ("text" | "base64", NS_HTTP) if encoding.children().next().is_some() => {
            return Err(Error::invalid(format!("<{}> holds an element", encoding.name())));
        }
        ("text", NS_HTTP) => Data::Whole(encoding.text().into_owned().into()),
        ("xml", NS_HTTP) => Data::Whole(encoding.inner_xml().trim_ascii().to_owned().into()),
        ("base64", NS_HTTP) => Data::Whole(base64(encoding)?),
        ("chunkedBase64", NS_HTTP) => Data::Chunked { stream_id: required(encoding, "streamId")?.into_owned() },
        (other, _) => return Err(Error::invalid(format!("bodies sent as <{other}> are not supported"))),
    })
}

fn base64(element: Element) -> Result<Bytes, Error> {
    let text = element.text();
    // XML Schema allows white space anywhere in base64.
    let without_space = |_| BASE64.decode(text.split_ascii_whitespace().collect::<String>());
    Ok(BASE64.decode(&*text).or_else(without_space).map_err(|error| Error::invalid(format!("base64: {error}")))?.into())
}

pub(crate) fn chunk(element: Element) -> Result<Chunk, Error> {
    let number = required(element, "nr")?.parse().map_err(|_| Error::invalid("a chunk's nr is not a number"))?;
    let is_last = matches!(element.attribute("last").as_deref(), Some("true" | "1"));
    Ok(Chunk { number, is_last, bytes: base64(element)? })
}

/// The error that a stanza of type `error` reports.
pub(crate) fn stanza_error(stanza: Element) -> Error {
    let error = stanza.children().find(|child| child.name() == "error");
    let details =
        || error.into_iter().flat_map(Element::children).filter(|child| child.namespace() == ns::XMPP_STANZAS);
    let condition = details().map(Element::name).find(|&name| name != "text").unwrap_or("undefined-condition");
    let text = details().find(|child| child.name() == "text").map_or("no reason given".into(), Element::text);
    Error::Stanza { condition: condition.to_owned(), text: text.into_owned() }
}
