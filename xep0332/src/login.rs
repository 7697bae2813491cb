//! Connects and logs in.
//!
//! A client negotiates over tokio-xmpp's XML stream. Its `Client` and `Component` are not used: they cannot share a
//! binary, and the former retries a wrong password for ever and never checks the server's SCRAM signature.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use sasl::client::Mechanism;
use sasl::client::mechanisms::Scram;
use sasl::common::scram::{ScramProvider, Sha1, Sha256};
use sasl::common::{ChannelBinding, parse_frame};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::{TlsConnector, rustls};
use tokio_util::io::StreamReader;
use tokio_xmpp::Stanza;
use tokio_xmpp::xmlstream::{
    PendingFeaturesRecv, ReadError, RecvFeaturesError, StreamHeader, Timeouts, XmlStream, XmppStreamElement,
    initiate_stream,
};
use xmpp_parsers::bind::{BindQuery, BindResponse};
use xmpp_parsers::component::Handshake;
use xmpp_parsers::iq::Iq;
use xmpp_parsers::sasl::{Auth, DefinedCondition, Nonza, Response};
use xmpp_parsers::stream_error::StreamError;
use xmpp_parsers::stream_features::StreamFeatures;
use xmpp_parsers::{ns, starttls};
use xmpp_wire::{Condition, Connection, Ending, Frame, StreamCondition, stream_header, to_xml};

use crate::{BareJid, ConnectError, Jid};

const LOGIN_TIME: Duration = Duration::from_secs(30);
/// The work that a server may ask for: from RFC 5802's minimum to about a second's worth.
const SCRAM_ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=1_000_000;

/// Where to log in, and as whom. `server` is `host:port`.
#[derive(Clone)]
pub enum Login {
    /// As a component (XEP-0114), which is not encrypted.
    Component { server: String, jid: BareJid, secret: String },
    /// As a client, by STARTTLS and SCRAM. The certificate is checked against the domain of `jid`, and its resource
    /// is requested if it has one.
    Client { server: String, jid: Jid, password: String, tls: Arc<rustls::ClientConfig> },
}

/// The `tls` for a client that trusts only the certificate authorities in `pem`.
pub fn trusting(pem: &[u8]) -> io::Result<Arc<rustls::ClientConfig>> {
    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        roots.add(certificate.map_err(io::Error::other)?).map_err(io::Error::other)?;
    }
    if roots.is_empty() {
        return Err(io::Error::other("no certificate was found"));
    }
    #[allow(deprecated, reason = "ring is the back end that builds without CMake")]
    let builder = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth().into())
}

fn failed(cause: impl ToString) -> ConnectError {
    ConnectError::Failed(cause.to_string())
}

fn interrupted(cause: impl ToString) -> ConnectError {
    ConnectError::Interrupted(cause.to_string())
}

fn refused(error: StreamError) -> ConnectError {
    use StreamCondition::*;
    match error.condition {
        NotAuthorized => ConnectError::Credentials,
        Conflict
        | ConnectionTimeout
        | InternalServerError
        | RemoteConnectionFailed
        | Reset
        | ResourceConstraint
        | SystemShutdown => interrupted(error),
        _ => failed(error),
    }
}

fn ended(ending: Ending) -> ConnectError {
    if matches!(ending, Ending::Violation(..)) { failed(ending) } else { interrupted(ending) }
}

/// Tells a server that does not speak XMPP from a connection that broke.
fn broken(error: io::Error) -> ConnectError {
    match error.downcast::<Ending>() {
        Ok(ending) => ended(ending),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => failed(error),
        Err(error) => interrupted(error),
    }
}

async fn features<'a>(
    opened: io::Result<PendingFeaturesRecv<Box<dyn Io + 'a>>>,
) -> Result<(StreamFeatures, Stream<'a>), ConnectError> {
    opened.map_err(broken)?.recv_features().await.map_err(|error| match error {
        RecvFeaturesError::Io(error) => broken(error),
        RecvFeaturesError::StreamError(error) => refused(error.0),
    })
}

impl Login {
    /// Returns the connection and its address. A client asks for its `previous` address again, so peers can keep it.
    pub(crate) async fn perform(&self, previous: Option<&Jid>) -> Result<(Connection, Jid), ConnectError> {
        let steps = async {
            let (Self::Component { server, .. } | Self::Client { server, .. }) = self;
            let unreachable = |reason| ConnectError::Unreachable { server: server.clone(), reason };
            let socket = TcpStream::connect(server).await.map_err(unreachable)?;
            xmpp_wire::tune(&socket).map_err(unreachable)?;
            let mut connection = Connection::new(socket);
            match self {
                Self::Component { jid, secret, .. } => {
                    shake_hands(&mut connection, jid, secret).await?;
                    Ok((connection, jid.clone().into()))
                }
                Self::Client { jid, password, tls, .. } => {
                    let mut connection = start_tls(connection, jid, tls).await?;
                    let jid = log_in(&mut connection, previous.unwrap_or(jid), password).await?;
                    Ok((connection, jid))
                }
            }
        };
        tokio::time::timeout(LOGIN_TIME, Box::pin(steps)).await.map_err(|_| interrupted("it did not answer in time"))?
    }
}

/// XEP-0114, which tokio-xmpp's stream cannot speak without its `component` feature: the header has no version.
async fn shake_hands(connection: &mut Connection, jid: &BareJid, secret: &str) -> Result<(), ConnectError> {
    connection.send(&stream_header(ns::COMPONENT, &[("to", jid.as_str())])).await.map_err(interrupted)?;
    let header = connection.read_header().await.map_err(ended)?;
    let header = xmpp_wire::Stanza::parse_start_tag(&header).map_err(failed)?;
    let id = header.root().attribute("id").unwrap_or_default().into_owned();
    // A server that has refused already says why in what follows, which is worth more than a failed write.
    let _ = connection.send(&to_xml(Handshake::from_stream_id_and_password(id, secret))).await;

    let answer = connection.read_element().await.map_err(ended)?;
    let answer = xmpp_wire::Stanza::parse(&answer).map_err(failed)?;
    match answer.root().to::<StreamError>(ns::COMPONENT) {
        Some(error) => Err(refused(error)),
        None if answer.root().name() == "handshake" => Ok(()),
        None => Err(failed("it did not answer the handshake")),
    }
}

trait Io: AsyncBufRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncBufRead + AsyncWrite + Unpin + Send> Io for T {}

type Stream<'a> = XmlStream<Box<dyn Io + 'a>, XmppStreamElement>;

fn header(jid: &Jid) -> StreamHeader<'_> {
    StreamHeader { to: Some(jid.domain().as_str().into()), from: None, id: None }
}

/// Opens a stream on which tokio-xmpp sees only frames within the limits, and reads no further than it parses.
async fn open<'a>(connection: &'a mut Connection, jid: &Jid) -> Result<(StreamFeatures, Stream<'a>), ConnectError> {
    let frames = connection.frames.by_ref().chain(futures::stream::iter([Err(Ending::Closed)]));
    let frames = frames.map(|frame| match frame.map_err(io::Error::other)? {
        Frame::Header(xml) | Frame::Stanza(xml) => Ok(xml),
        Frame::Refused { fault, .. } => Err(io::Error::other(Ending::from(fault))),
    });
    let io: Box<dyn Io> = Box::new(tokio::io::join(StreamReader::new(frames), &mut connection.writer));
    features(initiate_stream(io, ns::JABBER_CLIENT, header(jid), Timeouts::default()).await).await
}

async fn ask(stream: &mut Stream<'_>, question: XmppStreamElement) -> Result<XmppStreamElement, ConnectError> {
    stream.send(&question).await.map_err(broken)?;
    match stream.next().await.ok_or_else(|| ended(Ending::Closed))? {
        Ok(XmppStreamElement::StreamError(error)) => Err(refused(error.0)),
        Ok(XmppStreamElement::Sasl(Nonza::Failure(failure))) => Err(match failure.defined_condition {
            DefinedCondition::NotAuthorized => ConnectError::Credentials,
            DefinedCondition::TemporaryAuthFailure => interrupted("it cannot check passwords at present"),
            other => failed(format!("authentication failed with {other:?}")),
        }),
        Ok(answer) => Ok(answer),
        Err(ReadError::HardError(error)) => Err(broken(error)),
        Err(error @ ReadError::ParseError(_)) => Err(failed(error)),
        Err(error) => Err(interrupted(error)),
    }
}

async fn start_tls(
    mut connection: Connection,
    jid: &Jid,
    tls: &Arc<rustls::ClientConfig>,
) -> Result<Connection, ConnectError> {
    let (features, mut stream) = open(&mut connection, jid).await?;
    if !features.can_starttls() {
        return Err(failed("it does not offer STARTTLS"));
    }
    let answer = ask(&mut stream, XmppStreamElement::Starttls(starttls::Nonza::Request(starttls::Request))).await?;
    if !matches!(answer, XmppStreamElement::Starttls(starttls::Nonza::Proceed(_))) {
        return Err(failed("it refused STARTTLS"));
    }
    drop(stream);
    let name = ServerName::try_from(jid.domain().to_string()).map_err(failed)?;
    let socket = TlsConnector::from(tls.clone()).connect(name, connection.into_socket()).await;
    // What rustls itself objects to is invalid data. Anything else is the socket's doing.
    let cause = |error: io::Error| match error.kind() {
        io::ErrorKind::InvalidData => ConnectError::Tls(error),
        _ => interrupted(error),
    };
    Ok(Connection::new(socket.map_err(cause)?))
}

async fn log_in(connection: &mut Connection, jid: &Jid, password: &str) -> Result<Jid, ConnectError> {
    let (offered, mut stream) = open(connection, jid).await?;
    if offered.sasl_mechanisms.contains("SCRAM-SHA-256") {
        authenticate::<Sha256>(&mut stream, jid, password).await?;
    } else if offered.sasl_mechanisms.contains("SCRAM-SHA-1") {
        authenticate::<Sha1>(&mut stream, jid, password).await?;
    } else {
        return Err(failed("it offers neither SCRAM-SHA-256 nor SCRAM-SHA-1"));
    }
    let (_, mut stream) = features(stream.initiate_reset().send_header(header(jid)).await).await?;

    let bind = Iq::from_set("bind", BindQuery::new(jid.resource().map(ToString::to_string)));
    match ask(&mut stream, XmppStreamElement::Stanza(bind.into())).await? {
        XmppStreamElement::Stanza(Stanza::Iq(Iq::Result { payload: Some(bound), .. })) => {
            Ok(BindResponse::try_from(bound).map_err(failed)?.into())
        }
        XmppStreamElement::Stanza(Stanza::Iq(Iq::Error { error, .. })) => {
            let cause = format!("binding a resource failed with {:?}", error.defined_condition);
            let may_pass = matches!(error.defined_condition, Condition::Conflict | Condition::ResourceConstraint);
            Err(if may_pass { interrupted(cause) } else { failed(cause) })
        }
        _ => Err(failed("it did not bind a resource")),
    }
}

async fn authenticate<H>(stream: &mut Stream<'_>, jid: &Jid, password: &str) -> Result<(), ConnectError>
where
    H: ScramProvider + Send + 'static,
{
    // The `sasl` crate leaves escaping, SASLprep and checking the challenge to its user.
    let name = jid.node().ok_or_else(|| failed("a client's address has the form name@domain"))?;
    let name = name.as_str().replace('=', "=3D").replace(',', "=2C");
    let password = stringprep::saslprep(password).unwrap_or(password.into());
    let mut scram = Scram::<H>::new(name, &*password, ChannelBinding::None).map_err(|_| failed("no random numbers"))?;

    let greeting = scram.initial();
    let auth = Auth { mechanism: scram.name().parse().map_err(failed)?, data: greeting.clone() };
    let challenge = match ask(stream, XmppStreamElement::Sasl(Nonza::Auth(auth))).await? {
        XmppStreamElement::Sasl(Nonza::Challenge(challenge)) if is_sound(&greeting, &challenge.data) => challenge.data,
        _ => return Err(failed("its SCRAM challenge is not acceptable")),
    };
    let derivation = tokio::task::spawn_blocking(move || scram.response(&challenge).map(|data| (scram, data)));
    let (mut scram, data) = derivation.await.map_err(failed)?.map_err(failed)?;
    match ask(stream, XmppStreamElement::Sasl(Nonza::Response(Response { data }))).await? {
        XmppStreamElement::Sasl(Nonza::Success(success)) if scram.success(&success.data).is_ok() => Ok(()),
        _ => Err(failed("its SCRAM signature is wrong, so it does not know the password")),
    }
}

/// Whether a challenge continues our nonce and asks for a reasonable amount of work.
fn is_sound(greeting: &[u8], challenge: &[u8]) -> bool {
    let (Ok(ours), Ok(theirs)) = (parse_frame(greeting), parse_frame(challenge)) else { return false };
    ours.get("r").zip(theirs.get("r")).is_some_and(|(ours, theirs)| theirs.starts_with(ours))
        && theirs.get("i").and_then(|count| count.parse().ok()).is_some_and(|count| SCRAM_ITERATIONS.contains(&count))
}
