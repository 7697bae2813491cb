//! Single offers, each on disk before its answer.

use anyhow::{Result, ensure};
use axum::{
    body::{Body, to_bytes},
    http::Request,
};
use tower::ServiceExt;
use xep0332::Client;

use crate::{
    load::{http_rate, rate},
    server::Server,
};

/// A two-hour wash, with a window that differs from one to the next.
pub fn wash(id: usize) -> String {
    let slice = |kwh| format!(r#"{{"energyConstraintList":[{{"lower":{kwh},"upper":{kwh}}}]}}"#);
    let (hour, slices) = (1 + id % 9, ["0.5", "0.45", "0.1", "0.1", "0.05", "0.05", "0.1", "0.2"].map(slice).join(","));
    let window =
        format!(r#""startAfterTime":"2030-03-05T0{hour}:00:00Z","startBeforeTime":"2030-03-05T1{hour}:00:00Z""#);
    format!(r#"{{"id":"{id}",{window},"flexOfferProfileConstraints":[{slices}]}}"#)
}

pub async fn send(link: Client, offer: String) -> Result<()> {
    let response =
        link.oneshot(Request::post("httpx://aggregator.vme.localhost/flexoffers").body(Body::from(offer))?).await?;
    let answer = to_bytes(Body::new(response.into_body()), usize::MAX).await?;
    ensure!(str::from_utf8(&answer)?.contains("\"accepted\""), "{answer:?}");
    Ok(())
}

pub async fn run() -> Result<()> {
    let server = Server::start()?;
    let health = http_rate(&server, "GET /health", |_| String::new(), "ok").await?;
    let by_http = http_rate(&server, "POST /aggregator/flexoffers", wash, "\"accepted\"").await?;

    let server = Server::start()?;
    let (link, _) = server.log_in(&server.enroll("sender", "operator").await?).await?;
    let by_xmpp = rate(|calls| {
        let link = link.clone();
        async move {
            for call in calls {
                send(link.clone(), wash(call)).await?;
            }
            Ok(())
        }
    })
    .await?;
    println!(
        "| `/health` | Single offers by HTTP | Against `/health` | By XMPP, with TLS | Against HTTP |\n|---|---|---|---|---|"
    );
    let (of_health, of_http) = (100.0 * by_http / health, 100.0 * by_xmpp / by_http);
    println!("| {health:.0}/s | {by_http:.0}/s | {of_health:.0}% | {by_xmpp:.0}/s | {of_http:.0}% |\n");
    Ok(())
}
