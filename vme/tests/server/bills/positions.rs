//! Macro offers that hold room behind a full limit pay for it, whether or not they are nominated.

use super::*;
use crate::harness::shiftable;

/// The street takes 1 kWh a slot at 100. A trader holds 3 kWh there at ten, and sells the other 2 kWh itself, at 500.
async fn street_with_a_load() -> (Server, Caller) {
    let server = Server::start("08:00");
    server.set_hourly_prices("08:00", &[100.0; 6]).await;
    server.set_grid(",street,0,4,,\n").await;
    let trader = server.enroll("trader", "trader", "street");
    let bid = json!([{"id": "own", "start": at("10:00"), "side": "sell", "energy": 5, "price": 500}]);
    trader.post("/market/bids", bid).await;
    trader.put("/market/position", json!({"macroOffers": [shiftable("load", "10:00", "10:00", &[3.0])]})).await;
    (server, trader)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_that_never_comes_pays_the_congestion_that_it_caused() {
    let (server, trader) = street_with_a_load().await;
    server.advance("09:50").await;
    trader.delete("/market/position").await;
    advance_to(&server, tomorrow("00:30")).await;
    // Its bid earns 2 × (10 + 40) cents, and its 3 kWh of room cost 40 each.
    assert_eq!(cents(&statement(&trader).await, ["energy", "congestion", "paid"]), [-20.0, 40.0, 20.0]);

    // The load is nominated after all: its energy is billed now, and its congestion not twice.
    let mut load = nomination("trader", "load", at("10:00"), at("10:00"));
    load["scheduled"]["energy"] = json!([3]);
    trader.post("/market/nominations", json!([load])).await;
    advance_to(&server, tomorrow("01:30")).await;
    assert_eq!(cents(&statement(&trader).await, ["energy", "congestion", "paid"]), [10.0, 40.0, 50.0]);
    assert_eq!(entries(&server).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn room_that_is_given_up_before_the_gate_costs_nothing() {
    let (server, trader) = street_with_a_load().await;
    server.advance("09:30").await;
    trader.delete("/market/position").await;
    advance_to(&server, tomorrow("00:30")).await;
    assert_eq!(entries(&server).await, Vec::<Value>::new());
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_trader_nominates_for_its_homes_and_what_it_meters_count_against_its_room() {
    let (server, trader) = street_with_a_load().await;
    server.enroll("home", "home", "street");
    server.operator().put("/market/settings/settlement", json!({"homes": {"trader": ["home"]}})).await;
    advance_to(&server, tomorrow("00:30")).await;
    trader.post("/market/nominations", json!([nomination("home", "wash", at("10:00"), at("10:00"))])).await;
    advance_to(&server, tomorrow("01:30")).await;
    assert_eq!(cents(&statement(&trader).await, ["energy", "congestion", "paid"]), [-20.0, 0.0, -20.0]);

    // It has drawn the other 2 kWh itself, and generated as much.
    meter(&trader, "main", at("10:00"), &[0.0]).await;
    advance_to(&server, tomorrow("02:30")).await;
    assert_eq!(cents(&statement(&trader).await, ["energy", "congestion", "deviation", "paid"]), [0.0; 4]);
}
