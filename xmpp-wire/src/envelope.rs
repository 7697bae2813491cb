//! Writes stanzas. They name no namespace, so the same text suits client and component streams.

pub use xmpp_parsers::stanza_error::DefinedCondition as Condition;
use xmpp_parsers::stanza_error::ErrorType;
use xmpp_parsers::{minidom, ns};

use crate::{Element, escape_attribute, escape_text};

/// One of xmpp-parsers' types as XML.
pub fn to_xml(payload: impl Into<minidom::Element>) -> String {
    String::from(&payload.into())
}

fn attribute_list<'a>(attributes: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut list = String::with_capacity(96);
    for (name, value) in attributes {
        list.extend([" ", name, "='", &escape_attribute(value), "'"]);
    }
    list
}

/// The text that opens a stream.
pub fn stream_header(namespace: &str, attributes: &[(&str, &str)]) -> String {
    let attributes = attribute_list(attributes.iter().copied());
    format!("<?xml version='1.0'?><stream:stream xmlns='{namespace}' xmlns:stream='{}'{attributes}>", ns::STREAM)
}

/// The `from` and `to` of stanzas, escaped once.
#[derive(Clone)]
pub struct Envelope(String);

impl Envelope {
    /// A client leaves out `from`, which its server sets.
    pub fn new(from: Option<&str>, to: &str) -> Self {
        Self(attribute_list(from.map(|from| ("from", from)).into_iter().chain([("to", to)])))
    }

    fn stanza(&self, name: &str, kind: &str, id: &str, payload: &str) -> String {
        let id = escape_attribute(id);
        ["<", name, " type='", kind, "' id='", &id, "'", &self.0, ">", payload, "</", name, ">"].concat()
    }

    /// An IQ of the given type around `payload`, which is XML.
    pub fn iq(&self, kind: &str, id: &str, payload: &str) -> String {
        self.stanza("iq", kind, id, payload)
    }

    /// A ping (XEP-0199).
    pub fn ping(&self, id: &str) -> String {
        self.iq("get", id, &format!("<ping xmlns='{}'/>", ns::PING))
    }

    /// A message around `payload`, which is XML.
    pub fn message(&self, id: &str, payload: &str) -> String {
        self.stanza("message", "normal", id, payload)
    }

    /// The error that answers `stanza`.
    pub fn error(&self, stanza: Element, condition: Condition, text: &str) -> String {
        let kind = match condition {
            Condition::ResourceConstraint => ErrorType::Wait,
            Condition::BadRequest | Condition::JidMalformed | Condition::PolicyViolation => ErrorType::Modify,
            _ => ErrorType::Cancel,
        };
        // xmpp-parsers would write <error> in the client namespace, also to a component.
        let (condition, text) = (to_xml(condition), escape_text(text));
        let error = format!("<error type='{kind}'>{condition}<text xmlns='{}'>{text}</text></error>", ns::XMPP_STANZAS);
        self.stanza(stanza.name(), "error", &stanza.attribute("id").unwrap_or_default(), &error)
    }
}
