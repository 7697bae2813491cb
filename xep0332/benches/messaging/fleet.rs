//! Many clients on the hub: their memory, a call to each, and their return after a restart.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use xep0332::{Client, Login};

use crate::hub::{HubProcess, SECRET};
use crate::{call, component, cpu_time, json, router};

const HOMES: usize = 10_000;
/// Long enough for the back-off to reach its longest pause.
const DOWNTIME: Duration = Duration::from_secs(30);

/// A figure of a process's status, in kB.
fn memory(process: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1.024
}

async fn time_until_up(clients: &[Client], since: Instant) -> Duration {
    while clients.iter().any(|client| client.jid().is_none()) {
        assert!(since.elapsed() < Duration::from_secs(180), "not all came back");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    since.elapsed()
}

async fn call_each(caller: &Client, homes: &[Client], body: Bytes) {
    let calls = homes.iter().map(|home| tokio::spawn(call(caller.clone(), home.jid().unwrap(), body.clone())));
    futures::future::try_join_all(calls).await.unwrap();
}

pub async fn measure() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let mut hub = HubProcess::start();
    let caller = component(hub.components, "aggregator", SECRET).await;
    let empty = memory(hub.process.id(), "VmRSS");
    let report_memory = |hub: &HubProcess, label: &str, field| {
        let used = memory(hub.process.id(), field);
        println!("| The hub's memory {label} | {:.0} MB, {:.1} kB a home |", used / 1e3, (used - empty) / HOMES as f64);
    };
    let join = async |number| {
        let (server, jid) = (hub.clients.to_string(), format!("home{number}@vme.localhost").parse().unwrap());
        let login = Login::Client { server, jid, password: SECRET.into(), tls: hub.tls.clone() };
        let (client, incoming) = xep0332::connect(login).await.unwrap();
        tokio::spawn(incoming.serve(router()));
        client
    };
    let homes: Vec<_> = stream::iter(0..HOMES).map(join).buffer_unordered(64).collect().await;
    println!("\n| {HOMES} homes connected by TLS | |\n|---|---|");
    println!("| The hub's CPU for a login | {:.1?} |", cpu_time(hub.process.id()) / HOMES as u32);
    report_memory(&hub, "while they are idle", "VmRSS");

    let started = Instant::now();
    call_each(&caller, &homes, json()).await;
    println!("| A 2.5 kB POST to each | {:.2?} |", started.elapsed());
    report_memory(&hub, "after that", "VmRSS");

    for downtime in [Duration::from_secs(1), DOWNTIME] {
        hub.kill();
        tokio::time::sleep(downtime).await;
        hub.start_again();
        let started = Instant::now();
        let (first, all) =
            tokio::join!(time_until_up(std::slice::from_ref(&caller), started), time_until_up(&homes, started));
        call_each(&caller, &homes, Bytes::new()).await;
        println!(
            "| Back after the hub was down for {downtime:?} | a component in {first:.1?}, all homes in {all:.1?} |"
        );
        report_memory(&hub, "at its peak meanwhile", "VmHWM");
    }
}
