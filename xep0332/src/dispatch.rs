//! Takes each arriving stanza to whoever waits for it. No stanza, however bad, ends the connection.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::Response;
use xmpp_parsers::disco::{DiscoInfoResult, Identity};
use xmpp_parsers::ns;
use xmpp_parsers::stream_error::StreamError;
use xmpp_wire::{Condition, Element, Ending, Fault, Handler, Stanza, bare, to_xml};

use crate::download::ReadPing;
use crate::server::Admission;
use crate::session::{Answer, Peer, Reply, Session};
use crate::{Error, Jid, NS_HTTP, decode};

/// The stanza error to answer with.
pub(crate) type Refusal = (Condition, Cow<'static, str>);

pub(crate) struct Dispatcher<'a> {
    pub session: &'a Arc<Session>,
    pub admission: &'a Admission,
}

impl Dispatcher<'_> {
    /// Who sent a stanza. A server leaves out `from` when it speaks for our own account.
    fn sender<'a>(&'a self, stanza: Element<'a>) -> Cow<'a, str> {
        stanza.attribute("from").unwrap_or(bare(self.session.jid.as_str()).into())
    }

    fn peer(&self, stanza: Element) -> Result<Peer, Error> {
        let jid = Jid::new(&self.sender(stanza)).map_err(Error::invalid)?;
        Ok(self.session.peer(jid, stanza.attribute("to").as_deref()))
    }

    /// Hands a reply to whoever asked the stanza's sender about `id`.
    fn settle(&self, stanza: Element, id: &str, reply: impl FnOnce(Duration) -> Reply) {
        if let Some(waiter) = self.session.take_waiter(id, &self.sender(stanza)) {
            // A caller that has just given up drops the reply, which cancels its body.
            let _ = waiter.reply.send(reply(waiter.patience));
        }
    }

    fn result(&self, iq: Element, patience: Duration) -> Reply {
        let is_response = |child: &Element| child.is("resp", NS_HTTP) || child.is("response", NS_HTTP);
        let Some(element) = iq.children().find(is_response) else {
            return Ok(Answer::Other(iq.inner_xml().trim().to_owned()));
        };
        let (head, data) = decode::response(element)?.into_parts();
        Ok(Answer::Response(Response::from_parts(head, data.into_body(|| self.peer(iq), patience)?)))
    }

    /// Handles a chunk, or the closing of a stream by either end.
    fn stream_event(&self, stanza: Element, event: Element) {
        let Some(stream_id) = event.attribute("streamId").filter(|_| event.namespace() == NS_HTTP) else { return };
        let (sender, downloads) = (self.sender(stanza), &self.session.downloads);
        match event.name() {
            "chunk" => match decode::chunk(event) {
                Ok(chunk) => downloads.add(&sender, &stream_id, chunk),
                Err(error) => downloads.fail(&sender, &stream_id, error),
            },
            "close" => {
                downloads.fail(&sender, &stream_id, Error::Cancelled);
                self.settle(stanza, &stream_id, |_| Err(Error::Cancelled));
            }
            _ => {}
        }
    }

    fn question(&self, iq: Element, id: &str, peer: &Peer) -> Result<(), Refusal> {
        let query = iq.children().next().ok_or((Condition::BadRequest, "the iq is empty".into()))?;
        let payload = match (query.name(), query.namespace()) {
            ("req" | "request", NS_HTTP) => return self.admission.admit(iq, query, peer),
            ("close", NS_HTTP) => {
                self.stream_event(iq, query);
                String::new()
            }
            ("ping", ns::PING) => match self.session.downloads.ping(peer.jid.as_str(), id) {
                ReadPing::Answer => String::new(),
                ReadPing::Held => return Ok(()),
                ReadPing::UnknownStream => return Err((Condition::ItemNotFound, "the stream is closed".into())),
            },
            ("query", ns::DISCO_INFO) if query.attribute("node").is_some() => {
                return Err((Condition::ItemNotFound, "there are no nodes here".into()));
            }
            ("query", ns::DISCO_INFO) => self.describe(),
            _ => return Err((Condition::ServiceUnavailable, "only HTTP is spoken here".into())),
        };
        peer.tell(peer.lane(), peer.envelope.iq("result", id, &payload));
        Ok(())
    }

    fn describe(&self) -> String {
        let (category, kind) = if self.session.jid.is_bare() { ("component", "generic") } else { ("client", "bot") };
        to_xml(DiscoInfoResult {
            node: None,
            identities: vec![Identity::new(category, kind, "en", "HTTP over XMPP")],
            features: [ns::DISCO_INFO, ns::PING, NS_HTTP].map(String::from).into(),
            extensions: Vec::new(),
        })
    }

    fn dispatch(&self, stanza: Element) {
        let id = stanza.attribute("id").unwrap_or_default();
        match (stanza.name(), stanza.attribute("type").as_deref()) {
            ("iq" | "message", Some("error")) => self.settle(stanza, &id, |_| Err(decode::stanza_error(stanza))),
            ("iq", Some("result")) => self.settle(stanza, &id, |patience| self.result(stanza, patience)),
            ("iq", Some("get" | "set")) => {
                if let Ok(peer) = self.peer(stanza)
                    && let Err((condition, text)) = self.question(stanza, &id, &peer)
                {
                    peer.tell(peer.lane(), peer.envelope.error(stanza, condition, &text));
                }
            }
            ("message", _) => stanza.children().for_each(|event| self.stream_event(stanza, event)),
            _ => {}
        }
    }
}

impl Handler for Dispatcher<'_> {
    const IDLE: Duration = Duration::from_secs(30);
    /// Well above what servers accept, since they may escape more than the sender did.
    const MAX_STANZA: usize = 2 << 20;

    fn receive(&self, xml: &[u8]) -> Result<(), Ending> {
        match Stanza::parse(xml) {
            Ok(stanza) if stanza.root().is("error", ns::STREAM) => {
                let error = stanza.root().to::<StreamError>(ns::JABBER_CLIENT);
                return Err(Ending::Reported(error.map_or("a stream error".to_owned(), |error| error.to_string())));
            }
            Ok(stanza) => self.dispatch(stanza.root()),
            Err(fault) => self.refuse(xml, fault),
        }
        Ok(())
    }

    fn refuse(&self, xml: &[u8], fault: Fault) {
        tracing::debug!(%fault, "skipped a stanza");
        let Ok(start_tag) = Stanza::parse_start_tag(xml) else { return };
        let stanza = start_tag.root();
        if !stanza.expects_error() {
            self.settle(stanza, &stanza.attribute("id").unwrap_or_default(), |_| Err(Error::invalid(fault)));
        } else if let Ok(peer) = self.peer(stanza) {
            peer.tell(peer.lane(), peer.envelope.error(stanza, Condition::PolicyViolation, &fault.to_string()));
        }
    }

    fn ping(&self) {
        // A component does not know its server's name, but a ping to oneself passes through the server too.
        let own = self.session.peer(self.session.jid.clone(), None);
        own.tell(own.lane(), own.envelope.ping(&self.session.new_id()));
    }
}
