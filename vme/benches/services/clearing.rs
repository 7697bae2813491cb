//! One clearing of many macro offers and plain bids, on feeders whose limits they press on.

use std::{fmt::Write, time::Instant};

use anyhow::{Result, ensure};
use flexoffer::{Energy, Offer, Power, Slot, Time};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::server::Server;

const TRADERS: usize = 4;
const OFFERS_PER_FEEDER: usize = 100;
const BIDS_PER_OFFER: usize = 10;
const SLOTS: i64 = 96;

fn slot(index: i64) -> Result<Slot> {
    Ok(Slot::containing("2030-03-05T12:00:00Z".parse::<Time>()?) + index)
}

/// Two in three are a pool of cars, and the others a group of appliances that can be shifted.
fn macro_offer(id: usize, feeder: usize, random: &mut StdRng) -> Result<Offer> {
    let (id, first) = (id.to_string(), random.random_range(0..SLOTS / 2));
    let (start, end) = (slot(first)?.start(), slot(first + random.random_range(24..SLOTS / 2))?.start());
    let kw = random.random_range(20.0..100.0);
    let mut offer = Offer::charging(id, start..end, Energy(kw * random.random_range(1.0..4.0)), Power(kw));
    if random.random_bool(1.0 / 3.0) {
        let slice = |_| flexoffer::Slice::new(flexoffer::Bounds::exactly(Energy(random.random_range(1.0..10.0))));
        offer = Offer::new(offer.id, start, end - Slot::LENGTH * 8, (0..8).map(slice).collect());
    }
    Ok(Offer { location: format!("feeder-{feeder}"), ..offer })
}

fn bid(id: usize, feeders: usize, random: &mut StdRng) -> Result<Value> {
    Ok(json!({
        "id": id, "start": slot(random.random_range(0..SLOTS))?, "side": if random.random() { "buy" } else { "sell" },
        "energy": random.random_range(1.0..30.0), "price": f64::from(random.random_range(0..20_000)) / 100.0,
        "location": format!("feeder-{}", random.random_range(0..feeders)),
    }))
}

async fn set_conditions(server: &Server, feeders: usize) -> Result<()> {
    let (mut prices, mut grid) =
        (String::from("start,price\n"), String::from("location,base_kw,import_limit_kw,export_limit_kw\n"));
    for index in 0..SLOTS {
        writeln!(prices, "{},{:.2}", slot(index)?, 90.0 + 60.0 * (index as f64 / 9.0).sin())?;
    }
    writeln!(grid, ",{},{},", 100 * feeders, 1100 * feeders)?;
    for feeder in 0..feeders {
        writeln!(grid, "feeder-{feeder},100,{},200", 1000 + 100 * (feeder % 5))?;
    }
    server.call("PUT", "/market/prices", prices).await?;
    server.call("PUT", "/market/grid", grid).await.map(drop)
}

async fn row(offers: usize) -> Result<()> {
    let (server, mut random, feeders) = (Server::start()?, StdRng::seed_from_u64(1), offers / OFFERS_PER_FEEDER);
    set_conditions(&server, feeders).await?;
    let mut batches = Vec::new();
    for trader in 0..TRADERS {
        server.enroll(&format!("trader-{trader}"), "trader").await?;
        let own = (0..offers / TRADERS).map(|id| macro_offer(id, id % feeders, &mut random));
        let position = json!({"macroOffers": own.collect::<Result<Vec<_>>>()?});
        server.call("PUT", &format!("/market/position?owner=trader-{trader}"), position).await?;
        let bids = (0..offers * BIDS_PER_OFFER / TRADERS).map(|id| bid(id, feeders, &mut random));
        batches.push(bids.collect::<Result<Value>>()?.to_string());
    }
    let began = Instant::now();
    for (trader, batch) in batches.into_iter().enumerate() {
        server.call("POST", &format!("/market/bids?owner=trader-{trader}"), batch).await?;
    }
    let intake = (offers * BIDS_PER_OFFER) as f64 / began.elapsed().as_secs_f64();

    let began = Instant::now();
    let answer = server.call("POST", "/market/clear", "").await?;
    let (clearing, answer) = (began.elapsed().as_secs_f64(), serde_json::from_str::<Value>(&answer)?);
    ensure!(answer["macroOffers"] == offers && answer["plainBids"] == offers * BIDS_PER_OFFER, "some were left out");
    let began = Instant::now();
    let replay = server.call("POST", &format!("/market/clearings/{}/replay", answer["clearing"]), "").await?;
    let again = began.elapsed().as_secs_f64();
    ensure!(serde_json::from_str::<Value>(&replay)?["same"] == true, "the replay differs");
    let (bids, overload, peak) = (&answer["plainBids"], &answer["overload"], server.megabytes("VmHWM")?);
    println!(
        "| {offers} on {feeders} feeders | {bids} | {intake:.0}/s | {clearing:.2} s | {again:.2} s | {overload} kWh | {peak} MB |"
    );
    Ok(())
}

pub async fn run() -> Result<()> {
    println!("| Macro offers | Bids | Bids taken in | `POST /clear` | Replay | Overload | Peak memory |");
    println!("|---|---|---|---|---|---|---|");
    for offers in [1000, 10_000] {
        row(offers).await?;
    }
    println!();
    Ok(())
}
