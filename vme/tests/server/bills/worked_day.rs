//! The day that the docs work by hand.

use super::*;
use crate::harness::{shiftable, stamp};

const FIGURES: [&str; 9] =
    ["energy", "fees", "congestion", "deviation", "saving", "shortfall", "reward", "paid", "unmanaged"];

#[tokio::test(flavor = "multi_thread")]
async fn the_day_worked_by_hand_comes_out_to_the_cent() {
    let mut server = Server::start("16:00");
    let (operator, names) = (server.operator(), ["home-1", "home-2", "home-3"]);
    let homes = names.map(|name| server.enroll(name, "home", "feeder-1"));
    let generator = server.enroll("generator", "trader", "feeder-1");
    let prices =
        [("18:00", 300), ("18:15", 200), ("18:30", 100)].map(|(time, price)| format!("{},{price}\n", stamp(time)));
    operator.put("/market/prices", format!("start,price\n{}", prices.concat())).await;
    let grid = "start,location,base_kw,import_limit_kw,export_limit_kw,import_fee\n,,40,,,20\n,feeder-1,0,8,,\n";
    operator.put("/market/grid", grid).await;
    let bid =
        json!({"id": "1", "start": at("18:30"), "side": "sell", "energy": 3, "price": 160, "location": "feeder-1"});
    generator.post("/market/bids", json!([bid])).await;
    let offers = [("dryer", "18:00", 2.0), ("washer", "18:00", 1.0), ("oven", "18:30", 1.0)];
    for (home, (id, earliest, kwh)) in homes.iter().zip(offers) {
        home.post("/aggregator/flexoffers", shiftable(id, earliest, "18:30", &[kwh])).await;
    }

    server.advance("19:00").await;
    for (home, (id, ..)) in homes.iter().zip(offers) {
        let offer = home.get(&format!("/aggregator/flexoffers/{id}")).await;
        assert_eq!(offer["flexOfferSchedule"]["startTime"], stamp("18:30"), "{id}");
    }
    let bid = generator.get("/market/bids/1").await;
    assert_eq!([&bid["accepted"], &bid["localPrice"]], [2.0, 160.0]);

    meter(&homes[0], "dryer", at("18:00"), &[0.0, 0.0, 2.0]).await;
    meter(&homes[0], "main", at("18:00"), &[0.5, 0.0, 2.0]).await;
    meter(&homes[2], "oven", at("18:30"), &[1.0]).await;
    meter(&generator, "main", at("18:30"), &[-2.0]).await;
    advance_to(&server, tomorrow("00:30")).await;
    assert_eq!(cents(&statement(&homes[0]).await, FIGURES), [35., 5., 8., 0., 32., 0., 16., 64., 80.]);
    assert_eq!(cents(&statement(&homes[1]).await, FIGURES), [10., 2., 4., 0., 16., 0., 8., 24., 32.]);
    assert_eq!(cents(&statement(&homes[2]).await, FIGURES), [10., 2., 4., 0., 0., 4., 0., 12., 12.]);
    assert_eq!(cents(&statement(&generator).await, FIGURES), [-20., -4., -8., 0., 0., 0., 0., -32., -32.]);
    assert_eq!(statement(&homes[1]).await["missingReadings"], 2);

    server.restart("23:59");
    advance_to(&server, tomorrow("00:40")).await;
    let late = server.http_as("home-2");
    meter(&late, "washer", at("18:00"), &[0.0, 0.0, 1.5]).await;
    advance_to(&server, tomorrow("01:30")).await;
    assert_eq!(cents(&statement(&late).await, FIGURES), [15., 3., 4., 2., 16., 0., 4., 36., 38.]);

    let operator = server.operator();
    assert_eq!(operator.post(&format!("/market/settlement?day={DAY}"), "").await["entries"], 0);
    let entries = entries(&server).await;
    assert_eq!((entries.len(), &entries[4]["corrects"]), (5, &json!(true)));
    assert_eq!(cents(&entries[4]["figures"], FIGURES), [5., 1., 0., 2., 0., 0., -4., 12., 6.]);
    let balances = operator.get("/market/balances").await["balances"].clone();
    let owners = ["owner:home-1", "owner:home-2", "owner:home-3", "owner:generator"];
    assert_eq!(cents(&balances, owners), [-64., -36., -12., 32.]);
    let others = ["outside", "fees", "congestion", "deviations", "aggregator:aggregator"];
    assert_eq!(cents(&balances, others), [40., 6., -8., 2., 40.]);
}
