//! Takes a new connection through its login.
//!
//! tokio-xmpp's `accept_stream` does not serve here: it reads without a size limit, and always sends stream features,
//! which XEP-0114 has none of.

use std::sync::Arc;
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio::net::TcpStream;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use xmpp_parsers::bind::{BindFeature, BindQuery, BindResponse};
use xmpp_parsers::component::Handshake;
use xmpp_parsers::jid::{BareJid, Jid, NodePart};
use xmpp_parsers::{minidom, ns, sasl, starttls};
use xmpp_wire::{Condition, Connection, Ending, Envelope, Stanza, StreamCondition, stream_header, to_xml};

use crate::Shared;
use crate::directory::Entry;
use crate::scram::{self, Greeting, ScramKeys};
use crate::session::Session;

const LOGIN_TIME: Duration = Duration::from_secs(30);
/// Slows guessing. It holds up only the connection that failed, so it cannot lock anybody out.
const FAILURE_DELAY: Duration = Duration::from_millis(500);
/// How long a component's earlier connection has to turn out closed.
const HANDOVER_TIME: Duration = Duration::from_secs(1);

const TOO_SLOW: Ending = Ending::Violation(StreamCondition::ConnectionTimeout, "the login took too long");
const WRONG_CREDENTIALS: Ending = Ending::Violation(StreamCondition::NotAuthorized, "wrong name or secret");

/// Returns why the session ended, or as an error why there was none.
pub(crate) async fn serve_component(hub: Arc<Shared>, socket: TcpStream) -> Result<Ending, Ending> {
    let mut login = Login { hub: &hub, connection: Connection::new(socket) };
    let admitted = timeout(LOGIN_TIME, login.admit_component()).await;
    let entry = login.conclude(admitted).await?;
    Ok(Session::new(&hub, entry).run(login.connection).await)
}

/// Returns why the session ended, or as an error why there was none.
pub(crate) async fn serve_client(hub: Arc<Shared>, socket: TcpStream) -> Result<Ending, Ending> {
    // Boxed, so that the login's large state is freed once it is over.
    let (connection, entry) = Box::pin(log_in_client(&hub, socket)).await?;
    Ok(Session::new(&hub, entry).run(connection).await)
}

async fn log_in_client(hub: &Shared, socket: TcpStream) -> Result<(Connection, Entry<'_>), Ending> {
    let deadline = Instant::now() + LOGIN_TIME;
    let mut login = Login { hub, connection: Connection::new(socket) };
    let agreed = timeout_at(deadline, login.agree_on_tls()).await;
    login.conclude(agreed).await?;
    let socket = timeout_at(deadline, hub.tls.accept(login.connection.into_socket())).await.map_err(|_| TOO_SLOW)??;
    let mut login = Login { hub, connection: Connection::new(socket) };
    let admitted = timeout_at(deadline, login.admit_client()).await;
    let entry = login.conclude(admitted).await?;
    Ok((login.connection, entry))
}

fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

struct Login<'a> {
    hub: &'a Shared,
    connection: Connection,
}

impl<'a> Login<'a> {
    /// Tells the peer if a step failed or ran out of time.
    async fn conclude<T>(&mut self, step: Result<Result<T, Ending>, Elapsed>) -> Result<T, Ending> {
        let outcome = step.unwrap_or(Err(TOO_SLOW));
        if let Err(ending) = &outcome {
            // The peer may be gone, and `ending` is the cause worth reporting.
            let _ = self.connection.send(&ending.farewell()).await;
        }
        outcome
    }

    async fn read<T: TryFrom<minidom::Element>>(&mut self, namespace: &str) -> Result<Option<T>, Ending> {
        Ok(Stanza::parse_root(&self.connection.read_element().await?)?.root().to(namespace))
    }

    /// Exchanges stream headers, and returns the stream's id and the domain that the peer named.
    async fn open(&mut self, namespace: &str) -> Result<(String, BareJid), Ending> {
        let requested = self.connection.read_header().await.and_then(|xml| {
            let header = Stanza::parse_start_tag(&xml)?;
            if header.root().attribute("xmlns").as_deref() != Some(namespace) {
                let text = "clients and components each have their own port";
                return Err(Ending::Violation(StreamCondition::InvalidNamespace, text));
            }
            let to = header.root().attribute("to").and_then(|to| BareJid::new(&to).ok());
            to.filter(|to| to.node().is_none()).ok_or(Ending::Violation(StreamCondition::HostUnknown, "name a domain"))
        });
        // Even an error has to come inside a stream.
        let id = random_id();
        let mut attributes =
            vec![("id", id.as_str()), ("from", requested.as_ref().unwrap_or(&self.hub.domain).as_str())];
        attributes.extend((namespace == ns::JABBER_CLIENT).then_some(("version", "1.0")));
        self.connection.send(&stream_header(namespace, &attributes)).await?;
        Ok((id, requested?))
    }

    async fn admit_component(&mut self) -> Result<Entry<'a>, Ending> {
        let (id, jid) = self.open(ns::COMPONENT).await?;
        let given = self.read::<Handshake>(ns::COMPONENT).await?.and_then(|handshake| handshake.data);
        let secret = self.hub.authenticator.component_secret(&jid).filter(|_| jid != self.hub.domain);
        let expected = secret.and_then(|secret| Handshake::from_stream_id_and_password(id, &secret).data);
        if !given.zip(expected).is_some_and(|(given, expected)| given.ct_eq(&expected).into()) {
            sleep(FAILURE_DELAY).await;
            return Err(WRONG_CREDENTIALS);
        }
        let give_up = Instant::now() + HANDOVER_TIME;
        while Instant::now() < give_up {
            if let Some(entry) = self.hub.directory.add_component(&jid) {
                self.connection.send("<handshake/>").await?;
                return Ok(entry);
            }
            sleep(HANDOVER_TIME / 50).await;
        }
        Err(Ending::Violation(StreamCondition::Conflict, "this component is connected already"))
    }

    async fn offer(&mut self, feature: &str) -> Result<(), Ending> {
        if self.open(ns::JABBER_CLIENT).await?.1 != self.hub.domain {
            return Err(Ending::Violation(StreamCondition::HostUnknown, "this server has another domain"));
        }
        Ok(self.connection.send(&format!("<stream:features>{feature}</stream:features>")).await?)
    }

    async fn agree_on_tls(&mut self) -> Result<(), Ending> {
        self.offer(&to_xml(starttls::StartTls { required: true })).await?;
        let request = self.read::<starttls::Request>(ns::JABBER_CLIENT).await?;
        request.ok_or(Ending::Violation(StreamCondition::PolicyViolation, "STARTTLS is required"))?;
        Ok(self.connection.send(&to_xml(starttls::Proceed)).await?)
    }

    async fn authenticate(&mut self) -> Result<BareJid, Ending> {
        let mechanisms =
            format!("<mechanisms xmlns='{}'><mechanism>{}</mechanism></mechanisms>", ns::SASL, scram::MECHANISM);
        self.offer(&mechanisms).await?;
        let defined_condition = match self.read::<sasl::Auth>(ns::JABBER_CLIENT).await? {
            Some(sasl::Auth { mechanism: sasl::Mechanism::ScramSha256, data }) => match self.scram(&data).await? {
                Some(account) => return Ok(account),
                None => sasl::DefinedCondition::NotAuthorized,
            },
            _ => sasl::DefinedCondition::InvalidMechanism,
        };
        sleep(FAILURE_DELAY).await;
        self.connection.send(&to_xml(sasl::Failure { defined_condition, texts: Default::default() })).await?;
        Err(WRONG_CREDENTIALS)
    }

    /// The account whose password the client proves. An unknown one goes through the same steps as a known one.
    async fn scram(&mut self, greeting: &[u8]) -> Result<Option<BareJid>, Ending> {
        let Some(greeting) = Greeting::parse(greeting) else { return Ok(None) };
        let Ok(node) = NodePart::new(&greeting.username) else { return Ok(None) };
        let account = BareJid::from_parts(Some(&node), self.hub.domain.domain());
        if greeting.acting_as.as_ref().is_some_and(|other| BareJid::new(other).ok().as_ref() != Some(&account)) {
            return Ok(None);
        }
        let decoy = ScramKeys::decoy(&self.hub.decoy_key, account.as_str());
        let challenge = greeting.challenge(self.hub.authenticator.client(&account).unwrap_or(decoy), &random_id());
        self.connection.send(&to_xml(sasl::Challenge { data: challenge.message.clone().into() })).await?;
        let response = self.read::<sasl::Response>(ns::JABBER_CLIENT).await?;
        let Some(signature) = response.and_then(|response| challenge.verify(&response.data)) else { return Ok(None) };
        self.connection.send(&to_xml(sasl::Success { data: signature.into() })).await?;
        Ok(Some(account))
    }

    async fn admit_client(&mut self) -> Result<Entry<'a>, Ending> {
        let account = self.authenticate().await?;
        self.offer(&to_xml(BindFeature { required: false })).await?;
        loop {
            let xml = self.connection.read_element().await?;
            let stanza = Stanza::parse(&xml)?;
            let iq = stanza.root();
            let query = iq.child("bind", ns::BIND).and_then(|bind| bind.to::<BindQuery>(ns::JABBER_CLIENT));
            let query = query.ok_or(Ending::Violation(StreamCondition::NotAuthorized, "bind a resource first"))?;
            let resource = query.resource.filter(|resource| !resource.is_empty()).unwrap_or_else(random_id);
            let envelope = Envelope::new(None, account.as_str());
            let (condition, text) = match account.with_resource_str(&resource) {
                Err(_) => (Condition::BadRequest, "the resource is not valid"),
                Ok(jid) => match self.hub.directory.add_client(&jid) {
                    None => (Condition::ResourceConstraint, "the account has too many connections"),
                    Some(entry) => {
                        let envelope = Envelope::new(None, Jid::as_str(&jid));
                        let id = iq.attribute("id").unwrap_or_default();
                        self.connection.send(&envelope.iq("result", &id, &to_xml(BindResponse { jid }))).await?;
                        return Ok(entry);
                    }
                },
            };
            self.connection.send(&envelope.error(iq, condition, text)).await?;
        }
    }
}
