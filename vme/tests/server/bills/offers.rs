//! From offers to bills, through the aggregator's nominations.

use super::*;
use crate::harness::{car, shiftable};

/// The kWh that an offer's schedule has in each slot.
fn scheduled(offer: &Value) -> Vec<f64> {
    let slices = offer["flexOfferSchedule"]["scheduleSlices"].as_array().unwrap_or_else(|| panic!("{offer}"));
    slices.iter().map(|slice| slice["energyAmount"].as_f64().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hosted_wash_is_billed_by_itself_after_midnight_and_restarts() {
    let mut server = Server::start("08:50");
    let home = server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[300.0, 200.0, 100.0, 400.0]).await;
    let programs = json!([{"name": "cotton", "energyKwh": [0.5, 0.5]}]);
    home.post("/agent/ders", json!({"id": "washer", "kind": "appliance", "programs": programs})).await;
    home.post("/agent/ders/washer/flexoffer/190", "").await;
    server.advance("08:55").await;
    server.restart("08:59");
    server.advance("12:00").await;
    meter(&server.http_as("home-1"), "washer", at("09:00"), &[0., 0., 0., 0., 0., 0., 0., 0., 0.5, 0.5, 0., 0.]).await;
    server.restart("23:50");
    let home = server.http_as("home-1");
    assert_eq!(home.get("/market/statements").await["statements"], json!([]));

    advance_to(&server, tomorrow("00:30")).await;
    let bill = statement(&home).await;
    assert_eq!(cents(&bill, ["energy", "unmanaged", "saving", "reward", "paid"]), [10.0, 30.0, 20.0, 10.0, 20.0]);
    assert_eq!([&bill["scheduledKwh"], &bill["meteredKwh"], &bill["deviationKwh"]], [1.0, 1.0, 0.0]);
    assert_eq!(entries(&server).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_that_is_offered_again_each_slot_earns_what_one_offer_does() {
    let server = Server::start("08:50");
    let [once, often] = ["once", "often"].map(|name| server.enroll(name, "home", ""));
    let rates = json!({"contract": {"rates": {"time": 0, "energy": 5}}});
    server.operator().put("/market/settings/settlement", rates).await;
    server.set_hourly_prices("09:00", &[300.0, 100.0, 200.0]).await;
    for home in [&once, &often] {
        home.post("/aggregator/flexoffers", car("car", "09:00", 3, 4.0, 4.0)).await;
    }
    let mut left = 4.0;
    for slot in 1..12 {
        let now = at("09:00") + Slot::LENGTH * slot;
        advance_to(&server, now).await;
        let plan = scheduled(&often.get("/aggregator/flexoffers/car").await);
        left -= plan[0];
        let mut slices = vec![json!({"energyConstraintList": [{"lower": 0, "upper": 1}]}); plan.len() - 1];
        slices[0] = json!({"energyConstraintList": [{"lower": plan[1], "upper": plan[1]}]});
        let rest = json!({
            "id": "car", "startAfterTime": now, "startBeforeTime": now, "assignmentBeforeTime": now + Slot::LENGTH,
            "flexOfferProfileConstraints": slices, "totalEnergyConstraint": {"lower": left, "upper": left},
        });
        assert_eq!(often.post("/aggregator/flexoffers", rest).await["flexOffer"][0]["state"], "accepted");
    }
    advance_to(&server, tomorrow("00:30")).await;
    for home in [&once, &often] {
        // 12 slots with 1 kWh of leeway each, at half a cent.
        let figures = cents(&statement(home).await, ["energy", "unmanaged", "reward", "paid"]);
        assert_eq!(figures, [40.0, 120.0, 6.0, 114.0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_car_that_leaves_early_pays_and_saves_for_what_it_drew() {
    let mut server = Server::start("08:50");
    let [leaves, stays_away] = ["leaves", "stays-away"].map(|name| server.enroll(name, "home", ""));
    server.set_hourly_prices("09:00", &[300.0, 100.0, 200.0]).await;
    for home in [&leaves, &stays_away] {
        home.post("/aggregator/flexoffers", car("car", "09:00", 3, 4.0, 4.0)).await;
    }
    server.advance("10:30").await;
    leaves.delete("/aggregator/flexoffers/car").await;
    // The market has not yet heard of that.
    server.restart("12:00");
    let [leaves, stays_away] = ["leaves", "stays-away"].map(|name| server.http_as(name));
    meter(&leaves, "car", at("10:00"), &[1.0, 1.0, 0.0, 0.0]).await;
    meter(&stays_away, "car", at("09:00"), &[0.0; 12]).await;
    advance_to(&server, tomorrow("00:30")).await;
    let names = ["energy", "unmanaged", "reward", "paid"];
    assert_eq!(cents(&statement(&leaves).await, names), [20.0, 60.0, 20.0, 40.0]);
    assert_eq!(cents(&statement(&stays_away).await, names), [0.0; 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_offer_that_is_withdrawn_before_it_runs_or_is_replaced_is_not_billed_as_well() {
    let server = Server::start("08:00");
    let home = server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[300.0, 200.0, 100.0, 150.0]).await;
    let offers = ["early", "late", "changed"].map(|id| shiftable(id, "09:00", "12:00", &[1.0; 4]));
    home.post("/aggregator/flexoffers", json!(offers)).await;
    server.advance("08:30").await;
    home.delete("/aggregator/flexoffers/early").await;
    server.advance("10:00").await;
    home.delete("/aggregator/flexoffers/late").await;
    home.post("/aggregator/flexoffers", shiftable("changed", "12:00", "12:00", &[1.0; 4])).await;
    advance_to(&server, tomorrow("00:30")).await;
    let bill = statement(&home).await;
    // It was the owner who moved it to 12:00, so that is also where it would have run unmanaged.
    assert_eq!((cents(&bill, ["energy", "unmanaged"]), &bill["scheduledKwh"]), ([60.0, 60.0], &json!(4.0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_owner_who_will_not_wait_gets_no_reward() {
    let server = Server::start("08:50");
    let home = server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[300.0, 200.0, 100.0]).await;
    home.post("/agent/flexoffers", shiftable("wash", "09:00", "11:00", &[1.0])).await;
    server.advance("10:00").await;
    home.post("/agent/flexoffers/wash/execute", "").await;
    advance_to(&server, tomorrow("00:30")).await;
    assert_eq!(cents(&statement(&home).await, ["energy", "unmanaged", "reward", "paid"]), [20.0, 30.0, 0.0, 30.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn metering_knows_the_schedule_while_it_runs() {
    let server = Server::start("08:50");
    let [idle, busy] = ["idle", "busy"].map(|name| server.enroll(name, "home", ""));
    let rule = json!({"kind": "offSchedule", "minutes": 15, "toleranceKw": 0.5});
    server.operator().put("/market/settings/metering", json!({"alerts": {"astray": rule}})).await;
    server.set_hourly_prices("09:00", &[100.0, 100.0]).await;
    for home in [&idle, &busy] {
        home.post("/aggregator/flexoffers", shiftable("wash", "09:00", "09:00", &[1.0; 4])).await;
    }
    server.advance("09:15").await;
    meter(&idle, "wash", at("09:00"), &[0.0]).await;
    meter(&busy, "wash", at("09:00"), &[1.0]).await;
    server.advance("09:25").await;
    let alerts = server.operator().get("/market/alerts").await["alerts"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(alerts.iter().map(|alert| &alert["owner"])), ["idle"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_yardstick_is_what_the_device_would_have_done_and_no_owner_can_choose_it() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 300.0, 300.0, 5.0, 5.0, 500.0, 500.0]).await;
    let names = ["reports", "late", "puts-off", "buys"];
    let [reports, late, puts_off, buys] = names.map(|name| server.enroll(name, "home", ""));
    for home in [&reports, &late] {
        home.put("/agent/ders/car", json!({"kind": "ev", "powerKw": 10, "energyKwh": 10})).await;
        home.post(&format!("/agent/flexoffers/car/{:?}/{:?}", at("09:00"), at("16:00")), "").await;
    }
    late.put("/agent/ders/car/status", json!({"pluggedIn": false})).await;
    puts_off.post("/aggregator/flexoffers", car("x", "09:00", 7, 10.0, 10.0)).await;
    let slice =
        json!({"energyConstraintList": [{"lower": 0, "upper": 2}], "priceConstraint": {"minPrice": 1, "maxPrice": 1}});
    let keen = json!({
        "startAfterTime": at("14:00"), "startBeforeTime": at("14:00"), "flexOfferProfileConstraints": [slice],
        "defaultSchedule": {"startTime": at("14:00"), "scheduleSlices": [{"energyAmount": 0}]},
    });
    buys.post("/aggregator/flexoffers", keen).await;

    server.advance("09:06").await;
    reports.put("/agent/ders/car/status", json!({"neededKwh": 9.5})).await;
    server.advance("09:16").await;
    puts_off.post("/aggregator/flexoffers", shiftable("x", "14:00", "14:15", &[2.5; 4])).await;
    server.advance("10:15").await;
    late.put("/agent/ders/car/status", json!({"pluggedIn": true})).await;
    advance_to(&server, tomorrow("00:30")).await;
    for (home, expected) in [
        (&reports, [9.5, 7.125, 0.0]),
        (&late, [300.0, 152.5, 0.0]),
        (&puts_off, [500.0, 500.0, 0.0]),
        (&buys, [100.0, 100.0, 0.0]),
    ] {
        let bill = statement(home).await;
        assert_eq!(cents(&bill, ["unmanaged", "paid", "shortfall"]), expected, "{bill}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_island_is_billed_at_its_own_prices_and_a_trader_gains_nothing_by_not_bidding() {
    for outside_price in [None, Some(100.0)] {
        let server = Server::start("08:00");
        server.set_grid(",,0,0,0,\n").await;
        if let Some(price) = outside_price {
            server.set_hourly_prices("12:00", &[price]).await;
        }
        let [seller, buyer, silent] = ["seller", "buyer", "silent"].map(|name| server.enroll(name, "trader", ""));
        for (trader, side, energy, price) in [(&seller, "sell", 9, 20), (&buyer, "buy", 5, 90)] {
            let bid = json!([{"id": "1", "start": at("12:00"), "side": side, "energy": energy, "price": price}]);
            trader.post("/market/bids", bid).await;
        }
        server.advance("13:00").await;
        meter(&silent, "turbine", at("12:00"), &[-5.0]).await;
        advance_to(&server, tomorrow("00:30")).await;
        for (trader, paid) in [(&seller, -10.0), (&buyer, 10.0), (&silent, -10.0)] {
            assert_eq!(cents(&statement(trader).await, ["paid"]), [paid], "{outside_price:?}");
        }
    }
}
