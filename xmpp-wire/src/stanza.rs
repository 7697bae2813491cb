//! A checked stanza, read in place.

use std::borrow::Cow;

use xmpp_parsers::{minidom, ns};

use crate::Fault;
use crate::parser::{Attribute, Extent, Node, Parser};
use crate::text::{unescape_attribute, unescape_text};

/// Well-formed XML, with the positions of its elements.
pub struct Stanza<'a> {
    xml: &'a str,
    nodes: Vec<Node<'a>>,
    attributes: Vec<Attribute<'a>>,
}

impl<'a> Stanza<'a> {
    /// Checks a stanza and finds all its elements.
    pub fn parse(xml: &'a [u8]) -> Result<Self, Fault> {
        Self::read(xml, Extent::Everything)
    }

    /// Checks a whole stanza but keeps only its root, which is all that routing needs.
    pub fn parse_root(xml: &'a [u8]) -> Result<Self, Fault> {
        Self::read(xml, Extent::Root)
    }

    /// Reads only the first tag: that of a stream header, or of a stanza that is being refused.
    pub fn parse_start_tag(xml: &'a [u8]) -> Result<Self, Fault> {
        Self::read(xml, Extent::StartTag)
    }

    fn read(xml: &'a [u8], extent: Extent) -> Result<Self, Fault> {
        let xml = str::from_utf8(xml).map_err(|_| Fault::Malformed("invalid UTF-8"))?;
        let (nodes, attributes) = Parser::parse(xml, extent)?;
        Ok(Self { xml, nodes, attributes })
    }

    /// The outermost element.
    pub fn root(&self) -> Element<'_> {
        Element { stanza: self, index: 0 }
    }
}

/// One element of a [`Stanza`].
#[derive(Clone, Copy)]
pub struct Element<'a> {
    stanza: &'a Stanza<'a>,
    index: usize,
}

impl<'a> Element<'a> {
    fn node(self) -> &'a Node<'a> {
        &self.stanza.nodes[self.index]
    }

    fn attributes(self) -> impl Iterator<Item = &'a Attribute<'a>> {
        self.stanza.attributes[self.node().attributes.clone()].iter()
    }

    /// The name, without a prefix.
    pub fn name(self) -> &'a str {
        self.node().name
    }

    /// The namespace; empty where it is inherited from the stream.
    pub fn namespace(self) -> &'a str {
        &self.node().namespace
    }

    /// Whether the element has this name and namespace.
    pub fn is(self, name: &str, namespace: &str) -> bool {
        self.name() == name && self.namespace() == namespace
    }

    /// The value of an attribute.
    pub fn attribute(self, name: &str) -> Option<Cow<'a, str>> {
        self.attributes().find(|attribute| attribute.name == name).map(|found| unescape_attribute(found.raw_value))
    }

    /// The elements directly inside.
    pub fn children(self) -> impl Iterator<Item = Element<'a>> {
        let inside = move |index| (index < self.node().after).then_some(Element { index, ..self });
        std::iter::successors(inside(self.index + 1), move |child| inside(child.node().after))
    }

    /// The first child with this name and namespace.
    pub fn child(self, name: &str, namespace: &str) -> Option<Element<'a>> {
        self.children().find(|child| child.is(name, namespace))
    }

    /// The text before the first child.
    pub fn text(self) -> Cow<'a, str> {
        unescape_text(self.inner_xml())
    }

    /// What stands between the tags, as it was sent.
    pub fn inner_xml(self) -> &'a str {
        &self.stanza.xml[self.node().inner.clone()]
    }

    /// The element as one of xmpp-parsers' types, if it is one. This builds a tree, so keep it off hot paths.
    pub fn to<T: TryFrom<minidom::Element>>(self, stream_namespace: &str) -> Option<T> {
        let xml = &self.stanza.xml.as_bytes()[self.node().outer.clone()];
        let prefixes = std::collections::BTreeMap::from([
            (None, stream_namespace.to_owned()),
            (Some("stream".to_owned()), ns::STREAM.to_owned()),
        ]);
        minidom::Element::from_reader_with_prefixes(xml, prefixes).ok()?.try_into().ok()
    }

    /// Whether this is an IQ, message or presence, written without a prefix.
    pub fn is_stanza(self) -> bool {
        matches!(self.name(), "iq" | "message" | "presence")
            && matches!(self.namespace(), "" | ns::JABBER_CLIENT | ns::COMPONENT)
            && !self.node().has_prefix
    }

    /// Whether a failure to handle this stanza is reported to its sender. An answer never gets an answer.
    pub fn expects_error(self) -> bool {
        let kind = self.attribute("type");
        matches!(self.name(), "iq" | "message") && !matches!(kind.as_deref(), Some("error" | "result" | "headline"))
    }

    /// A copy of this stanza with the given `from`, in the namespace of whichever stream it is written to.
    pub fn stamped(self, escaped_from: &str) -> String {
        let node = self.node();
        let mut copy = String::with_capacity(node.outer.len() + escaped_from.len() + " from=''".len());
        copy.extend(["<", node.name, " from='", escaped_from, "'"]);
        copy.extend(self.attributes().filter(|kept| !matches!(kept.name, "from" | "xmlns")).map(|kept| kept.source));
        copy.push_str(&self.stanza.xml[node.attributes_end..node.outer.end]);
        copy
    }
}
