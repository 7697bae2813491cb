//! Routes the stanzas of one connection that has logged in.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::Instant;
use xmpp_parsers::disco::{DiscoInfoResult, DiscoItemsResult, Identity, Item};
use xmpp_parsers::jid::{BareJid, Jid};
use xmpp_parsers::ns;
use xmpp_wire::{
    Condition, Connection, Element, Ending, Envelope, Fault, Handler, PushError, Stanza, StreamCondition, bare,
    escape_attribute, to_xml,
};

use crate::directory::Entry;
use crate::standing::REVOKED;
use crate::{Hub, Limits, Shared};

/// Why a stanza goes no further.
type Bounce = (Condition, &'static str);

const OFFLINE: Bounce = (Condition::ServiceUnavailable, "the recipient is not connected");
const UNSUPPORTED: Bounce = (Condition::ServiceUnavailable, "this server only routes, pings and lists its components");

pub(crate) struct Session<'a> {
    hub: &'a Shared,
    limits: &'a Limits,
    entry: Entry<'a>,
}

impl<'a> Session<'a> {
    pub fn new(hub: &'a Hub, entry: Entry<'a>) -> Self {
        Self { hub: &hub.shared, limits: &hub.limits, entry }
    }

    pub async fn run(self, connection: Connection) {
        let reason = connection.run(&self, &self.entry.outbox).await;
        tracing::debug!(jid = %self.entry.jid, %reason, "XMPP connection ended");
    }

    /// The address to stamp on a stanza. A client has one; a component has all those of its domain.
    fn sender(&self, stanza: Element) -> Result<Cow<'_, str>, Ending> {
        let own = &self.entry.jid;
        let Some(claimed) = stanza.attribute("from").filter(|claimed| claimed != own.as_str()) else {
            return Ok(own.as_str().into());
        };
        match Jid::new(&claimed) {
            Ok(claimed) if own.is_bare() && claimed.domain() == own.domain() => Ok(claimed.into_inner().into()),
            Ok(claimed) if claimed == *own || claimed == own.to_bare() => Ok(own.as_str().into()),
            _ => Err(Ending::Violation(StreamCondition::InvalidFrom, "that address is not yours")),
        }
    }

    /// Sends this connection something from the hub. One that is too far behind to take it goes without.
    fn tell(&self, stanza: String) {
        let _ = self.entry.outbox.push(self.hub.domain.as_str(), stanza);
    }

    /// The envelope of an answer to `stanza`, in the name of its recipient.
    fn return_envelope(&self, stanza: Element, sender: &str) -> Envelope {
        let to = stanza.attribute("to").filter(|to| Jid::new(to).is_ok());
        let own = &self.entry.jid;
        let implied = if own.is_full() && stanza.attribute("to").is_none() { own } else { &self.hub.domain };
        Envelope::new(Some(to.as_deref().unwrap_or(bare(implied.as_str()))), sender)
    }

    fn bounce(&self, stanza: Element, sender: &str, (condition, text): (Condition, &str)) {
        if stanza.expects_error() {
            self.tell(self.return_envelope(stanza, sender).error(stanza, condition, text));
        }
    }

    fn route(&self, xml: &[u8], stanza: Element, sender: &str) -> Result<(), Bounce> {
        let Some(to) = stanza.attribute("to") else { return self.answer(xml, sender) };
        let directory = &self.hub.directory;
        // Nearly every address comes in its normal form, which spares normalising it.
        let outbox = match directory.find(&to) {
            Some(outbox) => outbox,
            None => {
                let to =
                    Jid::new(&to).map_err(|_| (Condition::JidMalformed, "the recipient's address is not valid"))?;
                if to == self.hub.domain {
                    return self.answer(xml, sender);
                }
                let found = directory.find(to.as_str()).or_else(|| directory.find(to.domain().as_str()));
                found.ok_or_else(|| self.absence(&to))?
            }
        };
        // The lane is the account's, so more resources or more addresses at a component gain a sender nothing.
        let lane = bare(self.entry.jid.as_str());
        outbox.push(lane, stanza.stamped(&escape_attribute(sender))).map_err(|error| match error {
            PushError::Full => (Condition::ResourceConstraint, "the recipient is too far behind with reading"),
            PushError::Closed => OFFLINE,
        })
    }

    fn absence(&self, to: &Jid) -> Bounce {
        let domain = BareJid::from_parts(None, to.domain());
        if domain == self.hub.domain || self.hub.authenticator.component_secret(&domain).is_some() {
            OFFLINE
        } else {
            (Condition::RemoteServerNotFound, "no such domain here, and this server does not federate")
        }
    }

    /// Handles a stanza that is meant for the hub itself.
    fn answer(&self, xml: &[u8], sender: &str) -> Result<(), Bounce> {
        let stanza = Stanza::parse(xml).map_err(|_| UNSUPPORTED)?;
        let iq = stanza.root();
        let is_get = iq.name() == "iq" && iq.attribute("type").as_deref() == Some("get");
        let query = iq.children().next().filter(|_| is_get).ok_or(UNSUPPORTED)?;
        let payload = match (query.name(), query.namespace()) {
            ("ping", ns::PING) => String::new(),
            ("query", ns::DISCO_INFO | ns::DISCO_ITEMS) if query.attribute("node").is_some() => {
                return Err((Condition::ItemNotFound, "this server has no nodes"));
            }
            ("query", ns::DISCO_INFO) => to_xml(DiscoInfoResult {
                node: None,
                identities: vec![Identity::new("server", "im", "en", "xmpp-hub")],
                features: [ns::DISCO_INFO, ns::DISCO_ITEMS, ns::PING].map(String::from).into(),
                extensions: Vec::new(),
            }),
            ("query", ns::DISCO_ITEMS) => {
                let items = self.hub.directory.components().into_iter().map(|jid| Item { jid, node: None, name: None });
                to_xml(DiscoItemsResult { node: None, items: items.collect(), rsm: None })
            }
            _ => return Err(UNSUPPORTED),
        };
        self.tell(self.return_envelope(iq, sender).iq("result", &iq.attribute("id").unwrap_or_default(), &payload));
        Ok(())
    }
}

impl Handler for Session<'_> {
    const IDLE: Duration = Duration::from_secs(60);
    const MAX_STANZA: usize = 256 << 10;

    fn receive(&self, xml: &[u8]) -> Result<(), Ending> {
        if self.entry.standing.revoked.is_cancelled() {
            return Err(REVOKED);
        }
        let parsed = match Stanza::parse_root(xml) {
            Ok(parsed) => parsed,
            // A service may pass a limit by echoing what a caller sent, which must not cost it its connection.
            Err(fault @ Fault::Limit(_)) => {
                self.refuse(xml, fault);
                return Ok(());
            }
            Err(fault) => return Err(fault.into()),
        };
        let stanza = parsed.root();
        if stanza.is("error", ns::STREAM) {
            return Err(Ending::Reported(stanza.inner_xml().to_owned()));
        }
        if !stanza.is_stanza() {
            return Err(Ending::Violation(StreamCondition::UnsupportedStanzaType, "expected iq, message or presence"));
        }
        let sender = self.sender(stanza)?;
        if let Err(bounce) = check_iq(stanza).and_then(|()| self.route(xml, stanza, &sender)) {
            self.bounce(stanza, &sender, bounce);
        }
        Ok(())
    }

    fn refuse(&self, xml: &[u8], fault: Fault) {
        if let Ok(stanza) = Stanza::parse_start_tag(xml)
            && let Ok(sender) = self.sender(stanza.root())
        {
            self.bounce(stanza.root(), &sender, (Condition::PolicyViolation, &fault.to_string()));
        }
    }

    fn ping(&self) {
        self.tell(Envelope::new(Some(self.hub.domain.as_str()), self.entry.jid.as_str()).ping("keep-alive"));
    }

    fn pause(&self, bytes: usize) -> Option<Instant> {
        self.entry.jid.is_full().then(|| self.entry.standing.charge(bytes, self.limits))?
    }

    async fn interruption(&self) -> Ending {
        self.entry.standing.revoked.cancelled().await;
        REVOKED
    }
}

fn check_iq(stanza: Element) -> Result<(), Bounce> {
    let is_valid = stanza.name() != "iq"
        || stanza.attribute("id").is_some()
            && matches!(stanza.attribute("type").as_deref(), Some("get" | "set" | "result" | "error"));
    if is_valid { Ok(()) } else { Err((Condition::BadRequest, "an iq needs an id and a valid type")) }
}
