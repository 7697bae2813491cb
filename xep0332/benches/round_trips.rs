//! Round trips and bulk transfer between two components, with an axum router at the far end.
//!
//! It starts a hub on a thread of its own. To measure another server, set `XMPP_SERVER` to its component port, and
//! give it the components `caller.localhost` and `service.localhost` with the secret `benchmark`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::{get, post};
use bytes::Bytes;
use futures::TryStreamExt;
use http::Request;
use http_body_util::{BodyExt, Full};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinSet;
use tokio_rustls::rustls;
use tower::ServiceExt;
use xep0332::{BareJid, Client, Login};
use xmpp_hub::{Authenticator, Hub, ScramKeys};

const SECRET: &str = "benchmark";
const IN_FLIGHT: u32 = 128;
const RUN_TIME: Duration = Duration::from_secs(3);
const BULK_BYTES: usize = 256_000_000;

struct AnyComponent;

impl Authenticator for AnyComponent {
    fn client(&self, _: &BareJid) -> Option<ScramKeys> {
        None
    }

    fn component_secret(&self, _: &BareJid) -> Option<String> {
        Some(SECRET.to_owned())
    }
}

async fn start_hub() -> String {
    #[allow(deprecated, reason = "ring is the back end that builds without CMake")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = tls.with_cert_resolver(Arc::new(rustls::server::ResolvesServerCertUsingSni::new()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(Hub::new("localhost".parse().unwrap(), tls.into(), Arc::new(AnyComponent)).serve_components(listener));
    address
}

/// The CPU time of a runtime's only worker, where the system is Linux.
async fn cpu_time(runtime: &Handle) -> Option<Duration> {
    let statistics =
        runtime.spawn(async { std::fs::read_to_string("/proc/thread-self/schedstat") }).await.ok()?.ok()?;
    Some(Duration::from_nanos(statistics.split(' ').next()?.parse().ok()?))
}

/// Makes one call, and checks that the service counted all of its body.
async fn call(client: Client, body: Bytes) {
    let expected = body.len().to_string();
    let request = Request::builder().method(if body.is_empty() { "GET" } else { "POST" });
    let response = client.oneshot(request.uri("httpx://service.localhost/").body(Full::new(body)).unwrap()).await;
    assert_eq!(response.unwrap().into_body().collect().await.unwrap().to_bytes(), expected);
}

/// Calls for a while, and returns how often.
async fn repeat(client: Client, body: Bytes) -> u32 {
    let (started, mut count) = (Instant::now(), 0);
    while started.elapsed() < RUN_TIME {
        call(client.clone(), body.clone()).await;
        count += 1;
    }
    count
}

async fn measure(hub: &Handle) {
    let outside = std::env::var("XMPP_SERVER").ok();
    let server = match outside.clone() {
        Some(server) => server,
        None => hub.spawn(start_hub()).await.unwrap(),
    };
    let login =
        |jid: &str| Login::Component { server: server.clone(), jid: jid.parse().unwrap(), secret: SECRET.into() };
    let (client, _) = xep0332::connect(login("caller.localhost")).await.unwrap();
    let (_, incoming) = xep0332::connect(login("service.localhost")).await.unwrap();
    let count = async |body: axum::body::Body| {
        body.into_data_stream().try_fold(0, async |sum, bytes| Ok(sum + bytes.len())).await.unwrap().to_string()
    };
    tokio::spawn(incoming.serve(Router::new().route("/", get(async || "0").merge(post(count)))));

    let json = Bytes::from(r#"{"from":1250,"to":17500},"#.repeat(100));
    for (name, body) in [("small GET", Bytes::new()), ("2.5 kB POST", json)] {
        let (started, cpu_before) = (Instant::now(), cpu_time(hub).await);
        let callers: JoinSet<_> = (0..IN_FLIGHT).map(|_| repeat(client.clone(), body.clone())).collect();
        let calls: u32 = callers.join_all().await.into_iter().sum();
        println!("{name}: {:.0} a second", f64::from(calls) / started.elapsed().as_secs_f64());
        if let (Some(before), Some(after), None) = (cpu_before, cpu_time(hub).await, &outside) {
            println!("{name}: {:.1?} of the hub's CPU each", (after - before) / calls);
        }
    }

    let bulk = Bytes::from(vec![7; BULK_BYTES]);
    let (started, mut waits) = (Instant::now(), Vec::new());
    let upload = tokio::spawn(call(client.clone(), bulk));
    while !upload.is_finished() {
        let asked = Instant::now();
        call(client.clone(), Bytes::new()).await;
        waits.push(asked.elapsed());
    }
    upload.await.unwrap();
    waits.sort();
    println!("256 MB POST: {:.0} MB/s", BULK_BYTES as f64 / 1e6 / started.elapsed().as_secs_f64());
    println!("small GET meanwhile: median {:.1?}, longest {:.1?}", waits[waits.len() / 2], waits[waits.len() - 1]);
}

fn main() {
    let hub = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    Builder::new_multi_thread().enable_all().build().unwrap().block_on(measure(hub.handle()));
}
