//! The fuzz target's way in: a link over any socket, without a login.

use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::{mpsc, watch};
use xmpp_wire::{Connection, Socket};

use crate::dispatch::Dispatcher;
use crate::link::Link;
use crate::server::Admission;
use crate::session::{Answer, Session};
use crate::{Body, EmbedXml, Incoming};

/// Runs the component `a` until its stream ends. It echoes requests, and reads what `b` answers to the id `1`.
pub async fn run(socket: impl Socket) {
    let [own, other] = ["a", "b"].map(|jid| jid.parse().expect("a letter is a domain"));
    let session = Session::new(own);
    let ((_state, link), (calls, incoming)) = (watch::channel(Ok(session.clone())), mpsc::unbounded_channel());
    let echo = tower::service_fn(async |request: Request<Body>| {
        let (head, body) = request.into_parts();
        let mut response = Response::new(body);
        *response.headers_mut() = head.headers;
        response.extensions_mut().insert(EmbedXml);
        Ok::<_, Infallible>(response)
    });
    let mut expected = session.peer(other, None).expect("1".to_owned(), Duration::from_secs(1)).expect("it is up");
    let calling = async {
        if let Ok(Answer::Response(response)) = expected.reply().await {
            let _ = response.into_body().collect().await;
        }
    };
    let dispatcher = Dispatcher { session: &session, admission: &Admission::new(calls) };
    tokio::select! {
        _ = Connection::new(socket).run(&dispatcher, &session.outbox) => {}
        _ = async { tokio::join!(calling, Incoming::new(Link(link), incoming).serve(echo)) } => {}
    }
}
