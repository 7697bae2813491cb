//! The clearings that are kept.

use super::*;
use crate::harness::{car, shiftable};

#[tokio::test(flavor = "multi_thread")]
async fn each_clearing_replays_to_its_result_whatever_has_changed_since() {
    let mut server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.3, 10.7, 40.1]).await;
    server.set_grid(",street,1.1,17,3,\n").await;
    let trader = server.enroll("trader", "trader", "street");
    let offers = [car("car", "09:00", 3, 7.0, 9.0), shiftable("kiln", "09:00", "11:00", &[1.3; 4])];
    trader.put("/market/position", json!({"macroOffers": offers})).await;
    let cars = Vec::from_iter((0..5).map(|id| car(&id.to_string(), "09:00", 3, 3.7, 2.0 + f64::from(id) / 3.0)));
    server.enroll("home", "home", "street").post("/aggregator/flexoffers", json!(cars)).await;
    server.advance("08:01").await;
    trader.post(BIDS, json!([bid("buy", "10:00", 1.0, 77.7), bid("sell", "10:15", -0.7, 20.0)])).await;
    server.advance("09:10").await;
    let last = clear(&server).await;

    server.set_hourly_prices("09:00", &[1.0, 2.0, 3.0]).await;
    server.set_grid(",,0,1,,\n").await;
    server.restart("13:00");
    let operator = server.operator();
    let kept = operator.get("/market/clearings").await;
    assert!(kept["clearings"].as_array().unwrap().len() >= 4, "{kept}");
    for summary in kept["clearings"].as_array().unwrap() {
        let path = format!("/market/clearings/{}", summary["clearing"]);
        let (record, replay) = (operator.get(&path).await, operator.post(&format!("{path}/replay"), "").await);
        assert_eq!((&replay["same"], &replay["result"]), (&json!(true), &record["result"]), "{summary}");
    }
    let record = operator.get(&format!("/market/clearings/{}", last["clearing"])).await;
    assert_eq!((&record["macroOffers"], &record["inputs"]["bids"][0]["id"]), (&json!([offers]), &json!("buy")));
    assert_eq!(record["result"]["accepted"][0], last["bids"][0]["accepted"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn old_clearings_and_rejected_bids_go_but_trades_stay() {
    let server = Server::start("08:00");
    let operator = server.operator();
    operator.put(SETTINGS, json!({"keepDays": 1, "keepMegabytes": 1})).await;
    server.set_hourly_prices("09:00", &[50.0, 50.0]).await;
    operator.post(BIDS, json!([bid("taken", "09:00", 1.0, 60.0), bid("left", "09:00", 2.0, 40.0)])).await;
    let first = format!("/market/clearings/{}", clear(&server).await["clearing"]);
    operator.put("/clock/time", json!({"now": "2030-03-06T07:00:00Z"})).await;
    clear(&server).await;
    operator.get(&first).await;
    operator.put("/clock/time", json!({"now": "2030-03-06T10:00:00Z"})).await;
    clear(&server).await;
    operator.assert_refused("GET", &first, "", 404, "no clearing").await;
    assert_eq!(column(&operator.get(BIDS).await["bids"], "accepted"), [1.0]);

    let noise = |id| json!({"id": id, "start": "2030-03-07T00:00:00Z", "side": "buy", "energy": rand::random::<f64>(), "price": 99});
    operator.post(BIDS, json!(Vec::from_iter((0..8000).map(noise)))).await;
    for _ in 0..5 {
        clear(&server).await;
    }
    assert!((1..4).contains(&causes(&server).await.len()), "each takes more than a quarter of the megabyte");
}
