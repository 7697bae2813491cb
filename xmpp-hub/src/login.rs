//! Takes a new connection through its login.
//!
//! tokio-xmpp's `accept_stream` does not serve here: it reads without a size limit, and always sends stream features,
//! which XEP-0114 has none of.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep, timeout, timeout_at};
use xmpp_parsers::bind::{BindFeature, BindQuery, BindResponse};
use xmpp_parsers::component::Handshake;
use xmpp_parsers::jid::{BareJid, Jid, NodePart};
use xmpp_parsers::{minidom, ns, sasl, starttls};
use xmpp_wire::{Condition, Connection, Ending, Envelope, Socket, Stanza, StreamCondition, stream_header, to_xml};

use crate::directory::Entry;
use crate::lobby::Seat;
use crate::scram::{self, Greeting, ScramKeys};
use crate::session::Session;
use crate::standing::Standing;
use crate::{Hub, Shared};

const LOGIN_TIME: Duration = Duration::from_secs(30);
/// How long telling the peer of a failure may take.
const FAREWELL_TIME: Duration = Duration::from_secs(1);
/// How long a component's earlier connection has to turn out closed.
const HANDOVER_TIME: Duration = Duration::from_secs(1);

const TOO_SLOW: Ending = Ending::Violation(StreamCondition::ConnectionTimeout, "the login took too long");
const WRONG_CREDENTIALS: Ending = Ending::Violation(StreamCondition::NotAuthorized, "wrong name or secret");
pub(crate) const CROWDED: Ending = Ending::Violation(StreamCondition::ResourceConstraint, "too many logins at once");

/// A connection's claim to log in.
pub(crate) struct Arrival {
    peer: SocketAddr,
    seat: Seat,
    deadline: Instant,
}

impl Arrival {
    pub fn new(peer: SocketAddr, seat: Seat) -> Self {
        Self { peer, seat, deadline: Instant::now() + LOGIN_TIME }
    }

    /// Does a step of the login, unless the time or the seat is lost first.
    async fn limit<T>(&self, step: impl Future<Output = Result<T, Ending>>) -> Result<T, Ending> {
        let limited = self.seat.evicted.run_until_cancelled(timeout_at(self.deadline, step));
        let outcome = limited.await.unwrap_or(Ok(Err(CROWDED))).unwrap_or(Err(TOO_SLOW));
        outcome.inspect_err(|reason| tracing::debug!(peer = %self.peer, %reason, "XMPP login failed"))
    }
}

pub(crate) async fn serve_component(hub: Hub, socket: TcpStream, arrival: Arrival) {
    let mut login = Login::new(&hub, &arrival, socket);
    let admitted = arrival.limit(login.admit_component()).await;
    if let Some(entry) = login.conclude(admitted).await {
        drop(arrival);
        Session::new(&hub, entry).run(login.connection).await;
    }
}

pub(crate) async fn serve_client(hub: Hub, socket: TcpStream, arrival: Arrival) {
    // Boxed, so that the login's large state is freed once it is over.
    let admitted = Box::pin(log_in_client(&hub, socket, arrival)).await;
    if let Some((connection, entry)) = admitted {
        Session::new(&hub, entry).run(connection).await;
    }
}

async fn log_in_client(hub: &Hub, socket: TcpStream, arrival: Arrival) -> Option<(Connection, Entry<'_>)> {
    let mut login = Login::new(hub, &arrival, socket);
    let agreed = arrival.limit(login.agree_on_tls()).await;
    login.conclude(agreed).await?;
    arrival.seat.invest();
    let socket =
        arrival.limit(async { Ok(hub.shared.tls.accept(login.connection.into_socket()).await?) }).await.ok()?;
    let mut login = Login::new(hub, &arrival, socket);
    let admitted = arrival.limit(login.admit_client(hub.limits.clients)).await;
    let entry = login.conclude(admitted).await?;
    Some((login.connection, entry))
}

fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

struct Login<'a> {
    hub: &'a Shared,
    peer: SocketAddr,
    connection: Connection,
}

impl<'a> Login<'a> {
    fn new(hub: &'a Hub, arrival: &Arrival, socket: impl Socket) -> Self {
        Self { hub: &hub.shared, peer: arrival.peer, connection: Connection::new(socket) }
    }

    /// Tells the peer if a step failed.
    async fn conclude<T>(&mut self, step: Result<T, Ending>) -> Option<T> {
        if let Err(ending) = &step {
            // The peer may be gone.
            let _ = timeout(FAREWELL_TIME, self.connection.send(&ending.farewell())).await;
        }
        step.ok()
    }

    fn delay_failure(&self) -> Sleep {
        sleep(self.hub.authenticator.failure_delay(self.peer.ip()))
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
        let standing = self.hub.standings.of(&jid);
        let secret = self.hub.authenticator.component_secret(&jid).filter(|_| jid != self.hub.domain);
        let expected = secret.and_then(|secret| Handshake::from_stream_id_and_password(id, &secret).data);
        if !given.zip(expected).is_some_and(|(given, expected)| given.ct_eq(&expected).into()) {
            self.delay_failure().await;
            return Err(WRONG_CREDENTIALS);
        }
        standing.guard(self.take_over(&standing)).await
    }

    async fn take_over(&mut self, standing: &Arc<Standing>) -> Result<Entry<'a>, Ending> {
        let give_up = Instant::now() + HANDOVER_TIME;
        while Instant::now() < give_up {
            if let Some(entry) = self.hub.directory.add_component(standing) {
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

    async fn authenticate(&mut self) -> Result<Arc<Standing>, Ending> {
        let mechanisms =
            format!("<mechanisms xmlns='{}'><mechanism>{}</mechanism></mechanisms>", ns::SASL, scram::MECHANISM);
        self.offer(&mechanisms).await?;
        let defined_condition = match self.read::<sasl::Auth>(ns::JABBER_CLIENT).await? {
            Some(sasl::Auth { mechanism: sasl::Mechanism::ScramSha256, data }) => match self.scram(&data).await? {
                Some(standing) => return Ok(standing),
                None => sasl::DefinedCondition::NotAuthorized,
            },
            _ => sasl::DefinedCondition::InvalidMechanism,
        };
        self.delay_failure().await;
        self.connection.send(&to_xml(sasl::Failure { defined_condition, texts: Default::default() })).await?;
        Err(WRONG_CREDENTIALS)
    }

    /// The account whose password the client proves. An unknown one goes through the same steps as a known one.
    async fn scram(&mut self, greeting: &[u8]) -> Result<Option<Arc<Standing>>, Ending> {
        let Some(greeting) = Greeting::parse(greeting) else { return Ok(None) };
        let Ok(node) = NodePart::new(&greeting.username) else { return Ok(None) };
        let account = BareJid::from_parts(Some(&node), self.hub.domain.domain());
        if greeting.acting_as.as_ref().is_some_and(|other| BareJid::new(other).ok().as_ref() != Some(&account)) {
            return Ok(None);
        }
        let standing = self.hub.standings.of(&account);
        let decoy = ScramKeys::decoy(&self.hub.decoy_key, account.as_str());
        let challenge = greeting.challenge(self.hub.authenticator.client(&account).unwrap_or(decoy), &random_id());
        self.connection.send(&to_xml(sasl::Challenge { data: challenge.message.clone().into() })).await?;
        let response = standing.guard(self.read::<sasl::Response>(ns::JABBER_CLIENT)).await?;
        let Some(signature) = response.and_then(|response| challenge.verify(&response.data)) else { return Ok(None) };
        self.connection.send(&to_xml(sasl::Success { data: signature.into() })).await?;
        Ok(Some(standing))
    }

    async fn admit_client(&mut self, max_clients: usize) -> Result<Entry<'a>, Ending> {
        let standing = self.authenticate().await?;
        standing.guard(self.bind(&standing, max_clients)).await
    }

    async fn bind(&mut self, standing: &Arc<Standing>, max_clients: usize) -> Result<Entry<'a>, Ending> {
        self.offer(&to_xml(BindFeature { required: false })).await?;
        loop {
            let xml = self.connection.read_element().await?;
            let stanza = Stanza::parse(&xml)?;
            let iq = stanza.root();
            let query = iq.child("bind", ns::BIND).and_then(|bind| bind.to::<BindQuery>(ns::JABBER_CLIENT));
            let query = query.ok_or(Ending::Violation(StreamCondition::NotAuthorized, "bind a resource first"))?;
            let resource = query.resource.filter(|resource| !resource.is_empty()).unwrap_or_else(random_id);
            if let Ok(jid) = standing.account.with_resource_str(&resource) {
                let entry = self.hub.directory.add_client(&jid, standing, max_clients)?;
                let (envelope, id) = (Envelope::new(None, Jid::as_str(&jid)), iq.attribute("id").unwrap_or_default());
                self.connection.send(&envelope.iq("result", &id, &to_xml(BindResponse { jid }))).await?;
                return Ok(entry);
            }
            let envelope = Envelope::new(None, standing.account.as_str());
            self.connection.send(&envelope.error(iq, Condition::BadRequest, "the resource is not valid")).await?;
        }
    }
}
