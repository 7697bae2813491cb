//! Checks one stanza and notes where its elements are.
//!
//! The hub forwards the bytes it received, so whatever passes here must pass the recipient's parser too, be it
//! expat or rxml. quick-xml leaves most rules of well-formedness unchecked, and rxml allocates for every name and
//! accepts names that expat does not. Hence this parser, for the small subset of XML that XMPP allows.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr2, memchr3};
use xmpp_parsers::ns;

use crate::text::{is_space, is_xml_text, reference, unescape_attribute};

/// The longest name or attribute value, in bytes. tokio-xmpp loses its stream at 8,192.
pub const MAX_TOKEN: usize = 8000;
const MAX_ATTRIBUTES: usize = 64;
const MAX_NAMESPACES: usize = 128;
const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
const XMLNS_NAMESPACE: &str = "http://www.w3.org/2000/xmlns/";

/// Why a stanza was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// It is not XML.
    #[error("{0}")]
    Malformed(&'static str),
    /// It may be XML, but is past a limit.
    #[error("{0}")]
    Limit(&'static str),
}

/// How much to read, and how much of it to note.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    StartTag,
    Root,
    Everything,
}

pub(crate) struct Attribute<'a> {
    pub name: &'a str,
    pub raw_value: &'a str,
    /// The whole of `name='value'`, with the space before it.
    pub source: &'a str,
}

pub(crate) struct Node<'a> {
    pub name: &'a str,
    pub has_prefix: bool,
    pub namespace: Cow<'a, str>,
    pub attributes: Range<usize>,
    pub outer: Range<usize>,
    pub attributes_end: usize,
    pub inner: Range<usize>,
    /// The index of the first node that is not inside this one.
    pub after: usize,
}

struct Open<'a> {
    name: &'a str,
    node: Option<usize>,
    outer_namespaces: usize,
}

pub(crate) struct Parser<'a> {
    xml: &'a str,
    at: usize,
    extent: Extent,
    open: Vec<Open<'a>>,
    namespaces: Vec<(&'a str, Cow<'a, str>)>,
    nodes: Vec<Node<'a>>,
    attributes: Vec<Attribute<'a>>,
}

fn require(holds: bool, otherwise: Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn split_prefix(name: &str) -> (&str, &str) {
    name.bytes().position(|byte| byte == b':').map_or(("", name), |at| (&name[..at], &name[at + 1..]))
}

impl<'a> Parser<'a> {
    /// The elements in document order, and the attributes that they point into.
    pub fn parse(xml: &'a str, extent: Extent) -> Result<(Vec<Node<'a>>, Vec<Attribute<'a>>), Fault> {
        let (open, namespaces) = (Vec::with_capacity(6), Vec::with_capacity(4));
        let (nodes, attributes) = (Vec::with_capacity(8), Vec::with_capacity(16));
        let mut parser = Self { xml, at: 0, extent, open, namespaces, nodes, attributes };
        parser.start_tag()?;
        if extent != Extent::StartTag {
            while !parser.open.is_empty() {
                parser.content()?;
            }
            require(parser.rest().is_empty(), Fault::Malformed("text after the stanza"))?;
        }
        require(is_xml_text(&xml[..parser.at]), Fault::Malformed("a character that XML does not allow"))?;
        Ok((parser.nodes, parser.attributes))
    }

    fn rest(&self) -> &'a [u8] {
        &self.xml.as_bytes()[self.at..]
    }

    fn eat(&mut self, literal: &str) -> bool {
        let found = self.rest().starts_with(literal.as_bytes());
        self.at += if found { literal.len() } else { 0 };
        found
    }

    fn eat_while(&mut self, accept: impl Fn(u8) -> bool) -> usize {
        let length = self.rest().iter().take_while(|&&byte| accept(byte)).count();
        self.at += length;
        length
    }

    fn token(&self, start: usize) -> Result<&'a str, Fault> {
        // A start tag is read alone in order to refuse its stanza, perhaps for this very limit.
        let fits = self.at - start <= MAX_TOKEN || self.extent == Extent::StartTag;
        require(fits, Fault::Limit("a name or an attribute is too long"))?;
        Ok(&self.xml[start..self.at])
    }

    fn name_part(&mut self) -> Result<(), Fault> {
        let starts_well = self.rest().first().is_some_and(|&byte| byte.is_ascii_alphabetic() || byte == b'_');
        self.eat_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.'));
        // The editions of XML, and so the parsers, disagree on the other letters.
        require(self.rest().first().is_none_or(u8::is_ascii), Fault::Limit("names must be ASCII"))?;
        require(starts_well, Fault::Malformed("an invalid name"))
    }

    fn name(&mut self) -> Result<&'a str, Fault> {
        let start = self.at;
        self.name_part()?;
        if self.eat(":") {
            self.name_part()?;
        }
        self.token(start)
    }

    fn reference(&mut self) -> Result<(), Fault> {
        self.at += reference(&self.xml[self.at..]).ok_or(Fault::Malformed("an invalid reference"))?.1;
        Ok(())
    }

    fn attribute_value(&mut self) -> Result<&'a str, Fault> {
        const INVALID: Fault = Fault::Malformed("an invalid attribute");
        self.eat_while(is_space);
        require(self.eat("="), INVALID)?;
        self.eat_while(is_space);
        let quote = *self.rest().first().filter(|&&byte| byte == b'\'' || byte == b'"').ok_or(INVALID)?;
        self.at += 1;
        let start = self.at;
        loop {
            self.at += memchr3(quote, b'&', b'<', self.rest()).ok_or(INVALID)?;
            match self.rest()[0] {
                b'&' => self.reference()?,
                b'<' => return Err(INVALID),
                _ => break,
            }
        }
        let value = self.token(start)?;
        // This is valid XML, but it ends the stream of a recipient that reads with rxml.
        let has_lone_return = value.split('\r').skip(1).any(|after| !after.starts_with('\n'));
        require(!has_lone_return, Fault::Limit("a lone carriage return in an attribute"))?;
        self.at += 1;
        Ok(value)
    }

    fn declare(&mut self, prefix: &'a str, raw_uri: &'a str) -> Result<(), Fault> {
        let uri = unescape_attribute(raw_uri);
        let reserved = matches!(prefix, "xml" | "xmlns") || uri == XML_NAMESPACE || uri == XMLNS_NAMESPACE;
        // expat fails on a URI that holds the character with which its user joins namespace and name.
        let has_separator = uri.bytes().any(|byte| byte <= b' ' || matches!(byte, b'}' | b'|' | b'^'));
        let unbinds = uri.is_empty() && !prefix.is_empty();
        require(!(reserved || has_separator || unbinds), Fault::Limit("an unusable namespace declaration"))?;
        require(self.namespaces.len() < MAX_NAMESPACES, Fault::Limit("too many namespaces"))?;
        self.namespaces.push((prefix, uri));
        Ok(())
    }

    fn resolve(&self, prefix: &str) -> Result<Cow<'a, str>, Fault> {
        match (self.namespaces.iter().rfind(|(declared, _)| *declared == prefix), prefix) {
            (Some((_, uri)), _) => Ok(uri.clone()),
            (None, "") => Ok("".into()),
            (None, "xml") => Ok(XML_NAMESPACE.into()),
            (None, "stream") => Ok(ns::STREAM.into()),
            (None, _) => Err(Fault::Malformed("an undeclared prefix")),
        }
    }

    /// Reads a tag's attributes, and returns where the last one ends.
    fn attribute_list(&mut self) -> Result<usize, Fault> {
        const REPEATED: Fault = Fault::Malformed("a repeated attribute");
        let first = self.attributes.len();
        let mut prefixed = Vec::new();
        let mut end = self.at;
        while self.eat_while(is_space) > 0 && !matches!(self.rest().first(), Some(b'/' | b'>')) {
            let (name, raw_value) = (self.name()?, self.attribute_value()?);
            let earlier = &self.attributes[first..];
            require(earlier.len() < MAX_ATTRIBUTES, Fault::Limit("too many attributes"))?;
            require(earlier.iter().all(|other| other.name != name), REPEATED)?;
            match split_prefix(name) {
                ("", "xmlns") => self.declare("", raw_value)?,
                ("xmlns", prefix) => self.declare(prefix, raw_value)?,
                ("", _) => {}
                parts => prefixed.push(parts),
            }
            self.attributes.push(Attribute { name, raw_value, source: &self.xml[end..self.at] });
            end = self.at;
        }
        // Two prefixes may stand for one namespace.
        let mut expanded = Vec::with_capacity(prefixed.len());
        for (prefix, local) in prefixed {
            let name = (local, self.resolve(prefix)?);
            require(!expanded.contains(&name), REPEATED)?;
            expanded.push(name);
        }
        Ok(end)
    }

    fn start_tag(&mut self) -> Result<(), Fault> {
        const INVALID: Fault = Fault::Malformed("an invalid start tag");
        let (start, first_attribute, outer_namespaces) = (self.at, self.attributes.len(), self.namespaces.len());
        require(self.eat("<"), INVALID)?;
        let name = self.name()?;
        let attributes_end = self.attribute_list()?;
        let is_empty = self.eat("/");
        require(self.eat(">"), INVALID)?;

        let (prefix, local) = split_prefix(name);
        require(prefix != "xml", Fault::Limit("an element with the reserved prefix xml"))?;
        let namespace = self.resolve(prefix)?;
        let node = (self.extent == Extent::Everything || self.nodes.is_empty()).then_some(self.nodes.len());
        if let Some(index) = node {
            let attributes = first_attribute..self.attributes.len();
            let (outer, inner, after) = (start..self.at, self.at..self.at, index + 1);
            let (name, has_prefix) = (local, !prefix.is_empty());
            self.nodes.push(Node { name, has_prefix, namespace, attributes, outer, attributes_end, inner, after });
        } else {
            self.attributes.truncate(first_attribute);
        }
        if is_empty {
            self.namespaces.truncate(outer_namespaces);
        } else {
            self.open.push(Open { name, node, outer_namespaces });
        }
        Ok(())
    }

    fn end_tag(&mut self, start: usize) -> Result<(), Fault> {
        const MISMATCHED: Fault = Fault::Malformed("a mismatched end tag");
        let open = self.open.pop().ok_or(MISMATCHED)?;
        require(self.eat(open.name), MISMATCHED)?;
        self.eat_while(is_space);
        require(self.eat(">"), MISMATCHED)?;
        self.namespaces.truncate(open.outer_namespaces);
        let after = self.nodes.len();
        if let Some(node) = open.node.map(|index| &mut self.nodes[index]) {
            (node.inner.end, node.outer.end, node.after) = (start, self.at, after);
        }
        Ok(())
    }

    /// Reads some text and the markup that ends it.
    fn content(&mut self) -> Result<(), Fault> {
        const UNFINISHED: Fault = Fault::Malformed("an unfinished element");
        let length = memchr2(b'<', b'&', self.rest()).ok_or(UNFINISHED)?;
        let text = &self.xml[self.at..self.at + length];
        require(!text.contains("]]>"), Fault::Malformed("the end of a CDATA section in text"))?;
        self.at += length;
        let start = self.at;
        if self.rest()[0] == b'&' {
            self.reference()
        } else if self.eat("</") {
            self.end_tag(start)
        } else if self.eat("<![CDATA[") {
            self.at += self.xml[self.at..].find("]]>").ok_or(UNFINISHED)? + 3;
            Ok(())
        } else {
            self.start_tag()
        }
    }
}
