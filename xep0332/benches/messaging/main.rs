//! XEP-0332 through the hub, Prosody and ejabberd, beside slixmpp through Prosody; then 10,000 clients on the hub.
//!
//! It needs Linux, both servers, and a `python3` that has slixmpp. The argument `servers` or `fleet` runs one part.

mod fleet;
mod hub;

use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::{get, post};
use bytes::Bytes;
use futures::TryStreamExt;
use http::Request;
use http_body_util::{BodyExt, Full};
use test_servers::{DOMAIN, Ejabberd, Prosody, XmppServer};
use tokio::task::JoinSet;
use xep0332::{Client, Jid, Login};

use crate::hub::HubProcess;

const IN_FLIGHT: u32 = 128;
const RUN_TIME: Duration = Duration::from_secs(5);
const BULK_BYTES: usize = 64_000_000;

/// The CPU time of a process, in all its threads.
fn cpu_time(process: u32) -> Duration {
    let status = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = status.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    let ticks: u64 = user_and_system.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

fn json() -> Bytes {
    r#"{"from":1250,"to":17500},"#.repeat(100).into()
}

/// Answers with the length of the body.
fn router() -> Router {
    let count = async |body: axum::body::Body| {
        body.into_data_stream().try_fold(0, async |sum, bytes| Ok(sum + bytes.len())).await.unwrap().to_string()
    };
    Router::new().route("/", get(async || "0").merge(post(count)))
}

async fn component(server: SocketAddr, name: &str, secret: &str) -> Client {
    let jid = format!("{name}.{DOMAIN}").parse().unwrap();
    let login = Login::Component { server: server.to_string(), jid, secret: secret.into() };
    let (client, incoming) = xep0332::connect(login).await.unwrap();
    tokio::spawn(incoming.serve(router()));
    client
}

/// Makes one call, and checks that the service counted all of its body.
async fn call(client: Client, to: Jid, body: Bytes) {
    let expected = body.len().to_string();
    let request = Request::builder().method(if body.is_empty() { "GET" } else { "POST" });
    let response = client.send(&to, request.uri("/").body(Full::new(body)).unwrap()).await;
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), expected);
}

/// Calls for a while, and returns how often.
async fn repeat(client: Client, to: Jid, body: Bytes) -> u32 {
    let (started, mut count) = (Instant::now(), 0);
    while started.elapsed() < RUN_TIME {
        call(client.clone(), to.clone(), body.clone()).await;
        count += 1;
    }
    count
}

/// The outcome of one run of calls.
struct Run {
    per_second: f64,
    server_microseconds: f64,
}

impl Run {
    /// `calling` returns how many calls it made, and in how many seconds.
    async fn of(server: u32, calling: impl Future<Output = (f64, f64)>) -> Self {
        let before = cpu_time(server);
        let (calls, seconds) = calling.await;
        let run = Self {
            per_second: calls / seconds,
            server_microseconds: (cpu_time(server) - before).as_secs_f64() * 1e6 / calls,
        };
        print!(" {:.0} | {:.1} |", run.per_second, run.server_microseconds);
        run
    }
}

/// Prints this crate's row for a server, and returns the run of small GETs.
async fn measure(name: &str, address: SocketAddr, secret: &str, server: u32) -> Run {
    let client = component(address, "aggregator", secret).await;
    let to = component(address, "market", secret).await.jid().unwrap();
    let calling = async |body: Bytes| {
        let started = Instant::now();
        let callers: JoinSet<_> = (0..IN_FLIGHT).map(|_| repeat(client.clone(), to.clone(), body.clone())).collect();
        (callers.join_all().await.into_iter().sum::<u32>().into(), started.elapsed().as_secs_f64())
    };
    // ejabberd loads its code on first use.
    call(client.clone(), to.clone(), json()).await;
    print!("| xep0332 through {name} |");
    let small = Run::of(server, calling(Bytes::new())).await;
    Run::of(server, calling(json())).await;

    let bulk = Bytes::from(vec![7; BULK_BYTES]);
    let (started, mut waits) = (Instant::now(), Vec::new());
    let upload = tokio::spawn(call(client.clone(), to.clone(), bulk));
    while !upload.is_finished() {
        let asked = Instant::now();
        call(client.clone(), to.clone(), Bytes::new()).await;
        waits.push(asked.elapsed());
    }
    upload.await.unwrap();
    waits.sort();
    println!(" {:.0} | {:.1?} |", BULK_BYTES as f64 / 1e6 / started.elapsed().as_secs_f64(), waits[waits.len() / 2]);
    small
}

async fn measure_slixmpp(server: &XmppServer) -> Run {
    let calling = async |body: Bytes| {
        let mut command = Command::new("python3");
        command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/messaging.py")]);
        command.args(
            [server.component_address().port().into(), IN_FLIGHT.into(), RUN_TIME.as_secs()].map(|n| n.to_string()),
        );
        let output = command.arg(str::from_utf8(&body).unwrap()).env("XMPP_SECRET", server.secret()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    };
    print!("| slixmpp through Prosody |");
    let small = Run::of(server.process_id(), calling(Bytes::new())).await;
    Run::of(server.process_id(), calling(json())).await;
    println!(" | |");
    small
}

async fn compare_servers() {
    println!(
        "| | GETs a second | Server CPU, µs | 2.5 kB POSTs a second | Server CPU, µs | 64 MB POST, MB/s | Median GET meanwhile |"
    );
    println!("|---|---|---|---|---|---|---|");
    let through = async |name, server: &XmppServer| {
        measure(name, server.component_address(), server.secret(), server.process_id()).await
    };
    // They all run to the end, since their links would go on knocking at a closed port.
    let (hub, ejabberd, prosody) = (HubProcess::start(), Ejabberd.start(), Prosody.start());
    let ours = measure("the hub", hub.components, hub::SECRET, hub.process.id()).await;
    let on_ejabberd = through("ejabberd", &ejabberd).await;
    through("Prosody", &prosody).await;
    let slixmpp = measure_slixmpp(&prosody).await;
    println!("\nGETs through the hub: {:.1} times slixmpp's rate", ours.per_second / slixmpp.per_second);
    println!("The hub's CPU for each: {:.2} of ejabberd's", ours.server_microseconds / on_ejabberd.server_microseconds);
}

fn main() {
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    runtime().block_on(hub::serve_if_asked());
    let is_asked = |part| std::env::args().any(|argument| argument == part);
    if !is_asked("fleet") {
        runtime().block_on(compare_servers());
    }
    if !is_asked("servers") {
        runtime().block_on(fleet::measure());
    }
}
