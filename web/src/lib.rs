//! Serves the dashboard's files. They hold no data: the page gets that from the services, as the signed-in caller.

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};

/// Nothing from another host, nothing inline, and no text that a script could turn into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

pub fn router() -> Router {
    Router::new()
        .route("/", get(async |headers: HeaderMap| serve("index.html", &headers)))
        .route("/assets/{*name}", get(async |Path(name): Path<String>, headers: HeaderMap| serve(&name, &headers)))
}

fn serve(name: &str, request: &HeaderMap) -> Response {
    let Some(file) = Assets::get(name) else { return StatusCode::NOT_FOUND.into_response() };
    let version = format!("\"{}\"", hex::encode(&file.metadata.sha256_hash()[..12]));
    let headers = [
        (header::CONTENT_TYPE, &*format!("{}; charset=utf-8", file.metadata.mimetype())),
        (header::ETAG, &version),
        (header::CACHE_CONTROL, "no-cache"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    match request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == version) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, file.data).into_response(),
    }
}
