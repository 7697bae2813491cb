//! Serves a router as a component: `XMPP_SECRET=... cargo run --example serve 127.0.0.1:5347 hello.example.org`

use axum::{Extension, Router, routing::get};
use xep0332::{Login, Sender};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, server, jid] = std::env::args().collect::<Vec<_>>().try_into().or(Err("give HOST:PORT and a domain"))?;
    let login = Login::Component { server, jid: jid.parse()?, secret: std::env::var("XMPP_SECRET")? };
    let (_client, incoming) = xep0332::connect(login).await?;
    let hello = async |Extension(Sender(jid))| format!("Hello, {jid}");
    incoming.serve(Router::new().route("/", get(hello))).await;
    Ok(())
}
