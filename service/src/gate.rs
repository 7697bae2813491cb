//! What a request passes on its way to a handler. The transport only establishes the caller.

use std::time::Duration;

use axum::{
    extract::{DefaultBodyLimit, Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use xep0332::Sender;

use crate::{Api, Caller, Context, Directory, Problem, Result};

const WRONG_TOKEN_DELAY: Duration = Duration::from_millis(250);

/// Only the XMPP transport can give a request a [`Sender`].
pub(crate) async fn identify(State(directory): State<Directory>, mut request: Request, next: Next) -> Result<Response> {
    let stranger = |detail: String| Problem::new(StatusCode::UNAUTHORIZED, detail);
    let address = request.extensions().get::<Sender>().map(|sender| sender.0.clone());
    let identity = if let Some(jid) = &address {
        directory.by_jid(&jid.to_bare()).ok_or_else(|| stranger(format!("{} is not enrolled", jid.to_bare())))?
    } else {
        let token =
            bearer_token(&request).ok_or_else(|| stranger("send the header Authorization: Bearer TOKEN".into()))?;
        let Some(identity) = directory.by_token(token) else {
            tokio::time::sleep(WRONG_TOKEN_DELAY).await;
            return Err(stranger("this token is not known".into()));
        };
        identity
    };
    request.extensions_mut().insert(Caller { identity, address });
    request.extensions_mut().insert(directory);
    Ok(next.run(request).await)
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(crate) async fn admit(
    State((context, api)): State<(Context, Api)>,
    caller: Caller,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let (name, role) = (&caller.name, caller.role);
    if !context.directory.allows(name, &context.name, api.name) {
        return Err(Problem::forbidden(format!("{name} has the role {role}, and no rule grants it {}", api.name)));
    }
    let limit = role.largest_body();
    let length = request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if length.is_some_and(|length: usize| length > limit) {
        let detail = format!("the role {role} may send bodies of at most {} MB", limit >> 20);
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    DefaultBodyLimit::max(limit).apply(&mut request);
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    // A caller that hangs up must not stop a change between its commit and what follows from it.
    tokio::spawn(next.run(request)).await.map_err(Problem::internal)
}
