//! What a request passes on its way to a handler. The transport only establishes the caller.

use std::{
    net::IpAddr,
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::HttpBody,
    extract::{DefaultBodyLimit, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use chrono::Utc;
use tokio_util::task::TaskTracker;
use xep0332::Sender;

use crate::{
    Api, Caller, Directory, Member, Meter, OPERATOR, Problem, Result,
    exchange::CallsUnderWay,
    metrics::RouteMetrics,
    ration::{FailedLogins, Rations},
    session::{self, Pass},
    sha256,
};

/// The other end of an HTTP connection. The listener adds it to each request.
#[derive(Clone)]
pub struct Peer {
    pub ip: IpAddr,
    pub is_encrypted: bool,
    /// The hash of the certificate whose key it has proved to hold.
    pub certificate: Option<Arc<str>>,
}

/// One for all the services of a process.
pub struct Gate {
    pub directory: Directory,
    pub meter: Meter,
    /// Whether a caller with no identity counts as the operator.
    insecure: bool,
    rations: Rations,
    failed_logins: FailedLogins,
    requests: TaskTracker,
    pub(crate) calls: CallsUnderWay,
}

impl Gate {
    /// `rate` is how many requests a second each caller may make, if there is a limit.
    pub fn new(insecure: bool, rate: Option<NonZeroU32>) -> Self {
        let (directory, meter, failed_logins, requests, calls) = Default::default();
        Self { directory, meter, insecure, rations: Rations::new(rate), failed_logins, requests, calls }
    }

    /// Notes a failed login, and says how long to keep its answer back.
    pub fn failed_login(&self, from: IpAddr) -> Duration {
        self.failed_logins.note(from, Instant::now())
    }

    /// Turns new callers away, and resolves once the requests under way are answered.
    pub async fn drain(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    pub fn is_draining(&self) -> bool {
        self.requests.is_closed()
    }

    /// Only the XMPP transport can give a request a [`Sender`], and only the HTTP listener a [`Peer`].
    fn identify(&self, request: &Request) -> Result<Arc<Member>, Stranger> {
        if let Some(Sender(jid)) = request.extensions().get() {
            return self.directory.member_at(&jid.to_bare()).ok_or_else(|| Stranger::NotEnrolled(jid.to_bare()));
        }
        let peer: &Peer = request.extensions().get().ok_or(Stranger::Nameless)?;
        match (bearer_token(request), &peer.certificate) {
            (Some(token), _) => {
                self.directory.member_with_token(&sha256(token)).ok_or(Stranger::Wrong("token", peer.ip))
            }
            (None, Some(hash)) => {
                self.directory.member_with_certificate(hash).ok_or(Stranger::Wrong("certificate", peer.ip))
            }
            (None, None) => match self.signed_in(request.headers()) {
                Some((member, _)) if session::is_from_own_page(request.method(), request.headers()) => Ok(member),
                Some(_) => Err(Stranger::OtherPage),
                None if self.insecure && !may_come_from_a_web_page(request) => {
                    self.directory.member(OPERATOR).ok_or(Stranger::Nameless)
                }
                None => Err(Stranger::Nameless),
            },
        }
    }

    /// Whom a browser's cookie signs in, and that cookie's text.
    pub fn signed_in(&self, headers: &HeaderMap) -> Option<(Arc<Member>, String)> {
        session::cookies(headers).find_map(|text| {
            let (member, now) = (self.directory.member(Pass::holder(&text))?, Utc::now());
            member.sessions.iter().any(|pass| pass.admits(&text, now)).then_some((member, text))
        })
    }

    async fn turn_away(&self, stranger: Stranger) -> Response {
        let refusal = |detail: String| Problem::new(StatusCode::UNAUTHORIZED, detail).into_response();
        match stranger {
            Stranger::Nameless => {
                refusal("send the header Authorization: Bearer TOKEN, or a client certificate".into())
            }
            Stranger::OtherPage => {
                Problem::forbidden("a cookie counts only in requests that the dashboard's own page sends")
                    .into_response()
            }
            Stranger::NotEnrolled(jid) => refusal(format!("{jid} is not enrolled")),
            Stranger::Wrong(what, ip) => {
                tokio::time::sleep(self.failed_login(ip)).await;
                let mut response = refusal(format!("this {what} is not known, or no longer valid"));
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                response
            }
        }
    }
}

enum Stranger {
    Nameless,
    OtherPage,
    NotEnrolled(xep0332::BareJid),
    Wrong(&'static str, IpAddr),
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Any site that the operator visits can make a browser call loopback, also under a name of the site's own.
fn may_come_from_a_web_page(request: &Request) -> bool {
    let headers = request.headers();
    let site = headers.get("sec-fetch-site");
    headers.contains_key(header::ORIGIN)
        || site.is_some_and(|site| site != "none")
        || session::host(headers).is_some_and(|host| !is_loopback(host.host()))
}

/// Whether a URL's host is this machine, whatever a name server says.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Stands before the routes of one API.
pub(crate) struct Guard {
    pub gate: Arc<Gate>,
    pub provider: Arc<str>,
    pub api: Api,
    pub metrics: RouteMetrics,
}

pub(crate) async fn guard(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (began, mut received) = (Instant::now(), 0);
    let (member, response) = match guard.gate.identify(&request) {
        Ok(member) => {
            let response = guard.admit(&member, request, next, &mut received).await.into_response();
            (Some(member), response)
        }
        // A service that joins proves who it is in the request itself.
        Err(Stranger::NotEnrolled(jid)) if guard.api == Api::JOINING && jid.node().is_none() => {
            (None, next.run(request).await)
        }
        Err(stranger) => (None, guard.gate.turn_away(stranger).await),
    };
    guard.metrics.observe(response.status(), began.elapsed());
    let caller = member.as_ref().map_or("", |member| &member.identity.name);
    let bytes = (received, response.body().size_hint().lower());
    guard.gate.meter.count(caller, &guard.provider, guard.api, response.status(), bytes);
    response
}

impl Guard {
    fn lets_in(&self, member: &Member) -> bool {
        member.may_use(&self.provider, self.api) || self.api == Api::JOINING && member.identity.role.is_service()
    }

    async fn admit(&self, member: &Member, mut request: Request, next: Next, received: &mut u64) -> Result<Response> {
        let (gate, identity) = (&self.gate, member.identity.clone());
        let (name, role) = (&identity.name, identity.role);
        let ration = gate.rations.take(&identity)?;
        if !self.lets_in(member) {
            let api = self.api.name;
            return Err(Problem::forbidden(format!("{name} has the role {role}, and no rule grants it {api}")));
        }
        // The requests that are being finished may yet need another service.
        if gate.is_draining() && !role.is_service() {
            return Err(Problem::unavailable("the server is stopping"));
        }
        // Whoever follows the directory is always waiting for it.
        let under_way = (self.api != Api::DIRECTORY).then(|| gate.requests.token());
        let _call = role.is_service().then(|| gate.calls.note(&request));
        let held = ration.read_body(&mut request, received).await?;
        // A body can take long enough for its sender to lose its right.
        if !gate.identify(&request).is_ok_and(|now| self.lets_in(&now)) {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, format!("{name} may no longer do this")));
        }

        let address = request.extensions().get::<Sender>().map(|sender| sender.0.clone());
        let ip = request.extensions().get::<Peer>().map(|peer| peer.ip);
        request.extensions_mut().insert(Caller { identity, address, ip });
        request.extensions_mut().insert(gate.directory.clone());
        DefaultBodyLimit::disable().apply(&mut request);
        if request.method().is_safe() || self.api == Api::ORCHESTRATION {
            return Ok(next.run(request).await);
        }
        // A caller that hangs up must not stop a change between its commit and what follows from it.
        let change = async move {
            let _until_it_is_done = (under_way, held);
            next.run(request).await
        };
        tokio::spawn(change).await.map_err(Problem::internal)
    }
}

/// Answers a path that no route has. Only those who are known learn that.
pub(crate) async fn no_such_route(gate: Arc<Gate>, request: Request) -> Response {
    match gate.identify(&request) {
        Ok(_) => StatusCode::NOT_FOUND.into_response(),
        Err(stranger) => gate.turn_away(stranger).await,
    }
}
