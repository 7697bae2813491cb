//! Readings in batches, each batch on disk before its answer, and what is made of them.

use std::{
    fmt::Write,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use flexoffer::{Slot, Time};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::server::Server;

const HOMES: usize = 10_000;
const FEEDERS: usize = 50;
const DEVICES: [&str; 3] = ["main", "heat-pump", "car"];
const DAY: i64 = 96;
const BATCH: usize = 30_000;
const SENDERS: usize = 2;

#[derive(Clone, Copy)]
enum Form {
    Json,
    Counters,
    Table,
    Xml,
}

/// The readings of some homes' first few devices. Slots count from the midnight at which the server's clock stands.
struct Batch {
    homes: Range<usize>,
    devices: usize,
    slots: Range<i64>,
}

fn time(slot: i64) -> Slot {
    Slot::containing("2030-03-05T00:00:00Z".parse::<Time>().expect("a time")) + slot
}

impl Batch {
    fn len(&self) -> usize {
        self.homes.len() * self.devices * self.slots.clone().count()
    }

    fn write(&self, form: Form) -> Result<String> {
        let times = Vec::from_iter((self.slots.start..=self.slots.end).map(|slot| time(slot).to_string()));
        let mut body = String::new();
        for (home, device) in self.homes.clone().flat_map(|home| DEVICES[..self.devices].iter().map(move |d| (home, d)))
        {
            let names = format!(r#""owner":"home-{home}","device":"{device}""#);
            let mut values = String::new();
            for (slot, times) in self.slots.clone().zip(times.windows(2)) {
                let (start, end) = (&times[0], &times[1]);
                let wh = (slot * 7919 + (home * 104_729 + device.len()) as i64).rem_euclid(997);
                let (kwh, counter) = (wh as f64 / 1e3, (1000 * (50_000 + slot) + wh) as f64 / 1e3);
                match form {
                    Form::Json => write!(body, r#",{{{names},"start":"{start}","end":"{end}","energy":{kwh}}}"#),
                    Form::Counters => write!(body, r#",{{{names},"time":"{end}","counter":{counter}}}"#),
                    Form::Table => writeln!(body, "home-{home},{device},{start},{end},{kwh}"),
                    Form::Xml => {
                        write!(
                            values,
                            "<IntervalReadings><timeStamp>{end}</timeStamp><value>{wh}</value></IntervalReadings>"
                        )
                    }
                }?;
            }
            if let Form::Xml = form {
                let kind = r#"<ReadingType ref="0.0.2.4.1.1.12.0.0.0.0.0.0.0.0.0.72.0"/>"#;
                let point = format!("<UsagePoint><mRID>home-{home}</mRID></UsagePoint>");
                write!(body, "<MeterReading><IntervalBlocks>{values}{kind}</IntervalBlocks>{point}</MeterReading>")?;
            }
        }
        Ok(match form {
            Form::Json | Form::Counters => format!("[{}]", &body[1..]),
            Form::Table => format!("owner,device,start,end,energy\n{body}"),
            Form::Xml => format!("<MeterReadings>{body}</MeterReadings>"),
        })
    }
}

/// Each device gets one new slot in each batch, as when the meters report live.
fn slot_by_slot(devices: usize, slots: Range<i64>) -> Vec<Batch> {
    slots.map(|slot| Batch { homes: 0..HOMES, devices, slots: slot..slot + 1 }).collect()
}

/// Each batch has all these slots for a few homes, as when a history is loaded.
fn home_by_home(homes: usize, devices: usize, slots: Range<i64>) -> Vec<Batch> {
    let step = (BATCH / devices / slots.clone().count()).max(1);
    (0..homes)
        .step_by(step)
        .map(|home| Batch { homes: home..homes.min(home + step), devices, slots: slots.clone() })
        .collect()
}

/// Prints the rate. The bodies are written before the clock runs, some at a time.
async fn send(server: &Server, what: &str, form: Form, batches: Vec<Batch>) -> Result<()> {
    let mut took = Duration::ZERO;
    for some in batches.chunks(32) {
        let bodies = some.iter().map(|batch| Ok((batch.len(), batch.write(form)?))).collect::<Result<Vec<_>>>()?;
        let began = Instant::now();
        let sending = stream::iter(bodies).map(async |(count, body)| {
            let receipt = server.post("/market/readings", body).await?;
            ensure!(receipt["accepted"] == count, "{}", receipt["reasons"][0]);
            Ok(())
        });
        sending.buffer_unordered(SENDERS).try_collect::<()>().await?;
        took += began.elapsed();
    }
    let count: usize = batches.iter().map(Batch::len).sum();
    println!("| {what} | {count} readings, {:.0}/s |", count as f64 / took.as_secs_f64());
    Ok(())
}

async fn timed(what: &str, work: impl Future<Output = Result<String>>) -> Result<()> {
    let began = Instant::now();
    work.await?;
    println!("| {what} | {} ms |", began.elapsed().as_millis());
    Ok(())
}

pub async fn run() -> Result<()> {
    let mut server = Server::start()?;
    let feeders: String = (0..FEEDERS).map(|feeder| format!("feeder-{feeder},1000\n")).collect();
    server.call("PUT", "/market/grid", format!("location,import_limit_kw\n{feeders}")).await?;
    let enrolling = stream::iter(0..HOMES).map(async |home| {
        let form =
            json!({"name": format!("home-{home}"), "role": "home", "location": format!("feeder-{}", home % FEEDERS)});
        server.post("/authorization/mgmt/identities", form).await.map(drop)
    });
    enrolling.buffer_unordered(64).try_collect::<()>().await?;

    println!("| Readings of {HOMES} homes, from {SENDERS} senders | |\n|---|---|");
    let day = |ago: i64| -ago * DAY..(1 - ago) * DAY;
    send(&server, "A day slot by slot, 3 devices each, into an empty database", Form::Json, slot_by_slot(3, day(33)))
        .await?;
    send(&server, "A year each of 30 homes' 3 devices", Form::Json, home_by_home(30, 3, -399 * DAY..-34 * DAY)).await?;
    send(&server, "A month of 5,000 homes' 3 devices, as CSV", Form::Table, home_by_home(5000, 3, -32 * DAY..-4 * DAY))
        .await?;
    send(&server, "Then a day of main meters at once, as XML", Form::Xml, home_by_home(HOMES, 1, day(4))).await?;
    send(&server, "Then a day slot by slot, main meters only", Form::Json, slot_by_slot(1, day(3))).await?;
    send(&server, "Then a day slot by slot, 3 counters each", Form::Counters, slot_by_slot(3, day(2))).await?;
    send(&server, "Then a day slot by slot, 3 devices each", Form::Json, slot_by_slot(3, day(1))).await?;
    println!("| The server's peak memory | {} MB |", server.megabytes("VmHWM")?);

    let month = format!("/market/load/metered?from={}&to={}", time(-32 * DAY), time(-4 * DAY));
    timed("That month, summed for the whole grid", server.call("GET", &month, "")).await?;
    timed("A forecast and its back-test", server.call("GET", "/market/load/forecast", "")).await?;
    println!("| A restart | {} ms |", tokio::task::block_in_place(|| server.restart())?.as_millis());
    timed("The first look at the latest values", server.call("GET", "/market/readings/latest", "")).await?;
    let rules = json!({
        "home": {"kind": "threshold", "minutes": 60, "aboveKw": 20},
        "feeder": {"kind": "threshold", "minutes": 15, "location": "feeder-1", "aboveKw": 1000},
        "silent": {"kind": "silent", "minutes": 120},
        "astray": {"kind": "offSchedule", "minutes": 30, "toleranceKw": 1},
        "late": {"kind": "late", "minutes": 30},
    });
    let check = async {
        server.call("PUT", "/market/settings/metering", json!({"alerts": rules})).await?;
        server.call("PUT", "/clock/time", json!({"now": time(0)})).await
    };
    timed("A check of five alert rules", check).await?;
    println!();
    Ok(())
}
