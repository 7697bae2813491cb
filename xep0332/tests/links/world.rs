//! A hub with a service behind it, and ways to talk to both.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::{Path, Request};
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Full};
use sasl::client::Mechanism;
use sasl::client::mechanisms::Scram;
use sasl::common::ChannelBinding;
use sasl::common::scram::Sha256;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ClientConfig, ServerConfig};
use xep0332::{BareJid, Body, Client, ConnectError, Incoming, Jid, Login, Sender};
use xmpp_hub::{Authenticator, Hub, Limits, ScramKeys};
use xmpp_parsers::bind::BindQuery;
use xmpp_parsers::component::Handshake;
use xmpp_parsers::sasl::Auth;
use xmpp_parsers::{ns, starttls};
use xmpp_wire::{Connection, Socket, Stanza, stream_header, to_xml};

pub const DOMAIN: &str = "hub.localhost";
pub const SERVICE: &str = "service.hub.localhost";
pub const PASSWORD: &str = "correct horse";
pub const SECRET: &str = "battery staple";

/// Every account whose name starts with "home", and every subdomain.
pub struct Accounts;

impl Authenticator for Accounts {
    fn client(&self, jid: &BareJid) -> Option<ScramKeys> {
        // Through JSON, as a database would keep them.
        static KEYS: LazyLock<String> = LazyLock::new(|| serde_json::to_string(&ScramKeys::derive(PASSWORD)).unwrap());
        jid.as_str().starts_with("home").then(|| serde_json::from_str(&KEYS).unwrap())
    }

    fn component_secret(&self, jid: &BareJid) -> Option<String> {
        jid.as_str().ends_with(DOMAIN).then(|| SECRET.to_owned())
    }
}

pub fn certificate(domain: &str) -> (Arc<ServerConfig>, Arc<ClientConfig>) {
    let made = rcgen::generate_simple_self_signed([domain.to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let client = xep0332::trusting(made.cert.pem().as_bytes()).unwrap();
    let server = ServerConfig::builder_with_provider(client.crypto_provider().clone());
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (server.with_single_cert(vec![made.cert.der().clone()], key).unwrap().into(), client)
}

pub fn jid(address: &str) -> Jid {
    address.parse().unwrap()
}

pub fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|at| (at % 251) as u8).collect()
}

pub fn router() -> Router {
    let echo = async |request: Request| {
        let (head, body) = request.into_parts();
        let mut response = Response::new(body);
        *response.headers_mut() = head.headers;
        response.headers_mut().insert("x-line", format!("{} {}", head.method, head.uri).parse().unwrap());
        response
    };
    Router::new()
        .route("/echo", any(echo))
        .route("/who", get(async |Extension(Sender(sender))| sender.to_string()))
        .route("/bytes/{size}", get(async |Path(size)| pattern(size)))
        .route("/text/{size}", get(async |Path(size)| "x".repeat(size)))
        .route("/count", post(async |body: Bytes| body.len().to_string()))
        .route("/never", get(std::future::pending::<()>))
}

pub struct World {
    pub clients: SocketAddr,
    pub components: SocketAddr,
    pub tls: Arc<ClientConfig>,
    pub server_tls: Arc<ServerConfig>,
    pub hub: Hub,
    pub listeners: JoinSet<()>,
    services: JoinSet<()>,
}

impl World {
    /// A hub with [`router`] at [`SERVICE`].
    pub async fn new() -> Self {
        Self::with_limits(Limits::default()).await
    }

    pub async fn with_limits(limits: Limits) -> Self {
        let (server_tls, tls) = certificate(DOMAIN);
        let hub = Hub::new(DOMAIN.parse().unwrap(), server_tls.clone(), Arc::new(Accounts)).with_limits(limits);
        let any_port = "127.0.0.1:0".parse().unwrap();
        let (listeners, services) = (JoinSet::new(), JoinSet::new());
        let mut world = Self { clients: any_port, components: any_port, tls, server_tls, hub, listeners, services };
        world.listen().await;
        world.serve("service", router()).await;
        world
    }

    pub async fn listen(&mut self) {
        let clients = TcpListener::bind(self.clients).await.unwrap();
        let components = TcpListener::bind(self.components).await.unwrap();
        (self.clients, self.components) = (clients.local_addr().unwrap(), components.local_addr().unwrap());
        self.listeners.spawn(self.hub.clone().serve_clients(clients));
        self.listeners.spawn(self.hub.clone().serve_components(components));
    }

    pub async fn replace_hub(&mut self, hub: Hub) {
        self.listeners.shutdown().await;
        self.hub = hub;
        self.listen().await;
    }

    pub async fn serve(&mut self, name: &str, router: Router) -> Jid {
        let (client, incoming) = self.component(name).await;
        self.services.spawn(incoming.serve(router));
        client.jid().unwrap()
    }

    pub fn component_login(&self, domain: &str, secret: &str) -> Login {
        Login::Component { server: self.components.to_string(), jid: domain.parse().unwrap(), secret: secret.into() }
    }

    pub fn client_login(&self, address: &str, password: &str) -> Login {
        let (server, tls) = (self.clients.to_string(), self.tls.clone());
        Login::Client { server, jid: jid(address), password: password.into(), tls }
    }

    pub async fn component(&self, name: &str) -> (Client, Incoming) {
        xep0332::connect(self.component_login(&format!("{name}.{DOMAIN}"), SECRET)).await.unwrap()
    }

    pub async fn client(&self, address: &str) -> (Client, Incoming) {
        xep0332::connect(self.client_login(address, PASSWORD)).await.unwrap()
    }

    /// A component that writes and reads XML as it stands.
    pub async fn raw(&self, name: &str) -> Raw {
        Raw::component(self.components, &format!("{name}.{DOMAIN}"), SECRET).await
    }

    /// A client's connection, up to the offer of mechanisms.
    pub async fn secured(&self) -> Raw {
        let mut raw = Raw::connect(self.clients).await;
        raw.open(ns::JABBER_CLIENT, DOMAIN).await;
        raw.read().await;
        assert_has(&raw.ask(&to_xml(starttls::Request)).await, "<proceed");
        let socket = TlsConnector::from(self.tls.clone()).connect(DOMAIN.try_into().unwrap(), raw.0.into_socket());
        let mut raw = Raw::over(socket.await.unwrap());
        raw.open(ns::JABBER_CLIENT, DOMAIN).await;
        assert_has(&raw.read().await, "SCRAM-SHA-256");
        raw
    }

    /// A client's connection that has been challenged, and the right response.
    pub async fn challenged(&self, name: &str) -> (Raw, String) {
        let mut raw = self.secured().await;
        let mut scram = Scram::<Sha256>::new(name, PASSWORD, ChannelBinding::Unsupported).unwrap();
        let auth = Auth { mechanism: scram.name().parse().unwrap(), data: scram.initial() };
        let data = scram.response(sasl_text(&raw.ask(&to_xml(auth)).await).as_bytes()).unwrap();
        (raw, to_xml(xmpp_parsers::sasl::Response { data }))
    }

    /// A client's connection that has yet to bind a resource.
    pub async fn authenticated(&self, name: &str) -> Raw {
        let (mut raw, response) = self.challenged(name).await;
        assert_has(&raw.ask(&response).await, "<success");
        raw.open(ns::JABBER_CLIENT, DOMAIN).await;
        raw.read().await;
        raw
    }

    /// A client that writes and reads XML as it stands.
    pub async fn raw_client(&self, name: &str, resource: &str) -> Raw {
        let mut raw = self.authenticated(name).await;
        let bind = to_xml(BindQuery::new(Some(resource.to_owned())));
        assert_has(&raw.ask(&format!("<iq type='set' id='1'>{bind}</iq>")).await, "</jid>");
        raw
    }
}

/// The text that a SASL element carries.
pub fn sasl_text(xml: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(&*Stanza::parse(xml.as_bytes()).unwrap().root().text()).unwrap()).unwrap()
}

pub struct Raw(pub Connection);

impl Raw {
    pub async fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self::over(socket)
    }

    pub async fn component(address: SocketAddr, domain: &str, secret: &str) -> Self {
        let mut raw = Self::connect(address).await;
        raw.send(&stream_header(ns::COMPONENT, &[("to", domain)])).await;
        let id = raw.stream_id().await;
        assert_eq!(raw.ask(&to_xml(Handshake::from_stream_id_and_password(id, secret))).await, "<handshake/>");
        raw
    }

    fn over(socket: impl Socket) -> Self {
        let mut connection = Connection::new(socket);
        connection.frames.decoder_mut().set_max_size(1 << 20);
        Self(connection)
    }

    /// Exchanges stream headers and returns the stream's id.
    pub async fn open(&mut self, namespace: &str, to: &str) -> String {
        self.send(&stream_header(namespace, &[("to", to), ("version", "1.0")])).await;
        self.stream_id().await
    }

    async fn stream_id(&mut self) -> String {
        attribute(str::from_utf8(&self.0.read_header().await.unwrap()).unwrap(), "id")
    }

    pub async fn send(&mut self, xml: &str) {
        self.0.send(xml).await.unwrap();
    }

    /// The next element, other than a ping from the hub.
    pub async fn read(&mut self) -> String {
        loop {
            let xml = self.read_any().await;
            if !xml.contains("id='keep-alive'") {
                return xml;
            }
        }
    }

    pub async fn read_any(&mut self) -> String {
        String::from_utf8(soon(self.0.read_element()).await.unwrap().into()).unwrap()
    }

    pub async fn ask(&mut self, xml: &str) -> String {
        self.send(xml).await;
        self.read().await
    }

    /// Answers `iq` with a stanza of the given type.
    pub async fn answer(&mut self, iq: &str, kind: &str, payload: &str) {
        let (id, to) = (attribute(iq, "id"), attribute(iq, "from"));
        self.send(&format!("<iq type='{kind}' id='{id}' to='{to}'>{payload}</iq>")).await;
    }

    /// Returns once the hub has handled all that was sent, and checks that nothing else came meanwhile.
    pub async fn sync(&mut self) {
        let answer = self.ask("<iq type='get' id='sync'><ping xmlns='urn:xmpp:ping'/></iq>").await;
        assert_eq!((attribute(&answer, "id"), attribute(&answer, "type")), ("sync".into(), "result".into()));
    }
}

/// Turns a hang into a failure.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(100), future).await.expect("it should have happened by now")
}

pub async fn failure(login: Login) -> ConnectError {
    soon(xep0332::connect(login)).await.err().expect("the login should fail")
}

pub fn attribute(xml: &str, name: &str) -> String {
    Stanza::parse_start_tag(xml.as_bytes()).unwrap().root().attribute(name).unwrap().into_owned()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:.2000}");
}

pub fn get_request(path: &str) -> http::Request<Body> {
    http::Request::get(path).body(Body::empty()).unwrap()
}

pub fn post_request(path: &str, body: impl Into<Bytes>) -> http::Request<Full<Bytes>> {
    http::Request::post(path).body(Full::new(body.into())).unwrap()
}

pub async fn bytes(response: Response<Body>) -> Bytes {
    soon(response.into_body().collect()).await.unwrap().to_bytes()
}

/// The status and the body.
pub async fn outcome(response: Response<Body>) -> (u16, String) {
    (response.status().as_u16(), String::from_utf8(bytes(response).await.into()).unwrap())
}

pub async fn call(client: &Client, to: &str, path: &str) -> (u16, String) {
    outcome(client.send(&jid(to), get_request(path)).await).await
}

/// The first outcome of a call that is not 503.
pub async fn call_until_up(client: &Client, to: &str, path: &str) -> (u16, String) {
    soon(async {
        loop {
            match call(client, to, path).await {
                (503, _) => tokio::time::sleep(Duration::from_millis(20)).await,
                outcome => return outcome,
            }
        }
    })
    .await
}

/// Moves the runtime's clock on, and lets it run again so that sockets have time to answer.
pub async fn skip_seconds(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}
