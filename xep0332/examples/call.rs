//! Calls as a client:
//! `XMPP_PASSWORD=... cargo run --example call 127.0.0.1:5222 ca.pem home@example.org httpx://hello.example.org/`

use http_body_util::BodyExt;
use tower::ServiceExt;
use xep0332::{Body, Login};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let usage = "give HOST:PORT, a CA file, an account and a URL";
    let [_, server, ca, jid, url] = std::env::args().collect::<Vec<_>>().try_into().or(Err(usage))?;
    let (password, tls) = (std::env::var("XMPP_PASSWORD")?, xep0332::trusting(&std::fs::read(ca)?)?);
    let (client, _) = xep0332::connect(Login::Client { server, jid: jid.parse()?, password, tls }).await?;
    let response = client.oneshot(http::Request::get(url).body(Body::empty())?).await?;
    println!("{} {:?}", response.status(), response.into_body().collect().await?.to_bytes());
    Ok(())
}
