//! Limits that are lowered at short notice, and running devices that are planned again.

use super::*;
use crate::harness::car;

const STORM: &str = "/market/curtailments/storm";

/// It is 09:05, and a car of 8 kW has begun to charge 16 kWh in the two cheap hours of four, on a street of 10 kW.
async fn charging() -> (Server, Caller) {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 20.0, 80.0, 90.0]).await;
    server.set_grid(",street,0,10,,\n,other,0,10,,\n").await;
    let home = server.enroll("home", "home", "street");
    home.put("/agent/ders/car", json!({"kind": "ev", "powerKw": 8, "energyKwh": 16})).await;
    home.post(&format!("/agent/flexoffers/car/{}/{}", stamp("09:00"), stamp("13:00")), "").await;
    server.advance("09:05").await;
    assert_eq!(planned(&server, "10:30").await, 8.0);
    (server, home)
}

/// The street's kW, as the market has sold them.
async fn planned(server: &Server, start: &str) -> f64 {
    let slot = server.operator().get(&format!("/market/curves?start={}&location=street", stamp(start))).await;
    (number(&slot["fixed"]) * 40.0).round() / 10.0
}

async fn rounds(server: &Server) -> usize {
    server.operator().get("/aggregator/rounds").await["rounds"].as_array().unwrap().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_car_makes_way_for_a_lowered_limit_and_the_grid_operator_sees_that() {
    let (server, home) = charging().await;
    let grid = server.enroll("grid", "grid", "");
    let order = json!({"location": "street", "start": stamp("10:00"), "end": stamp("11:00"), "importLimitKw": 3});
    let (file, lowered) = (grid.get("/market/grid").await, grid.put(STORM, &order).await);
    server.advance("09:10").await;
    assert_eq!(grid.put(STORM, &order).await, lowered);
    assert_eq!(
        (grid.get("/market/grid").await, &grid.get("/market/curtailments").await["curtailments"]),
        (file, &json!([lowered]))
    );
    assert_eq!(planned(&server, "10:30").await, 3.0);

    server.advance("10:20").await;
    let reading = json!({"device": "main", "start": stamp("10:00"), "end": stamp("10:15"), "energy": 0.8});
    home.post("/market/readings", json!([reading])).await;
    grid.assert_refused("PUT", STORM, json!({"end": stamp("12:00"), "importLimitKw": 1}), 409, "has begun").await;
    grid.delete(STORM).await;
    server.advance("10:25").await;
    assert_eq!(planned(&server, "10:30").await, 8.0, "it makes use of the room that is back");

    server.advance("14:00").await;
    server.operator().post("/aggregator/schedule", "").await;
    let delivered = grid.get(STORM).await;
    assert_eq!((&delivered["end"], &delivered["importLimitKw"]), (&json!(stamp("10:30")), &json!(3.0)));
    let kw =
        |field| Vec::from_iter(column(&delivered["slots"], field).into_iter().map(|kw| (kw * 10.0).round() / 10.0));
    assert_eq!((kw("plannedBeforeKw"), kw("plannedAfterKw")), (vec![8.0; 2], vec![3.0; 2]));
    assert_eq!([0, 1].map(|slot| delivered["slots"][slot]["meteredKw"].as_f64()), [Some(3.2), None]);
    let audit = server.operator().get("/authorization/mgmt/audit").await.to_string();
    assert!(audit.contains("limits.lower") && audit.contains("limits.lift"), "{audit}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_offer_overloads_no_limit_that_a_running_car_has_filled() {
    let (server, _) = charging().await;
    server.enroll("late", "home", "street").post("/aggregator/flexoffers", car("1", "10:00", 1, 7.0, 7.0)).await;
    server.advance("09:10").await;
    assert_eq!((planned(&server, "10:30").await, &clear(&server).await["overloads"]), (10.0, &json!([])));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_car_also_makes_way_for_another_traders_load() {
    let (server, _) = charging().await;
    let position = json!({"macroOffers": [car("1", "10:00", 1, 7.0, 7.0)]});
    server.enroll("trader", "trader", "street").put("/market/position", position).await;
    server.advance("09:10").await;
    assert_eq!((planned(&server, "10:30").await, &clear(&server).await["overloads"]), (10.0, &json!([])));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_car_is_planned_again_only_for_a_reason_that_is_new() {
    let (server, _) = charging().await;
    let (operator, before) = (server.operator(), rounds(&server).await);
    server.set_hourly_prices("09:00", &[15.0, 25.0, 85.0, 95.0]).await;
    server.advance("09:07").await;
    server.set_grid(",street,0,12,,\n,other,0,10,,\n").await;
    operator
        .put("/market/curtailments/1", json!({"location": "other", "end": stamp("12:00"), "importLimitKw": 0}))
        .await;
    server.advance("09:10").await;
    assert_eq!(rounds(&server).await, before, "no round has had anything to plan");

    server.set_hourly_prices("09:00", &[15.0, 95.0, 25.0, 85.0]).await;
    server.advance("09:20").await;
    assert_eq!([planned(&server, "10:30").await, planned(&server, "11:30").await], [0.0, 8.0]);

    // The car cannot be filled within this limit, however often it is asked.
    operator.put(STORM, json!({"location": "street", "end": stamp("13:00"), "importLimitKw": 1})).await;
    server.advance("09:50").await;
    let before = rounds(&server).await;
    operator.post("/aggregator/schedule", "").await;
    server.advance("09:55").await;
    assert_eq!(rounds(&server).await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_curtailment_never_raises_a_limit_and_a_bad_one_is_refused() {
    let server = Server::start("08:00");
    let operator = server.operator();
    server.set_hourly_prices("09:00", &[10.0, 10.0]).await;
    server.set_grid(",street,0,4,8,\n").await;
    let order = json!({"location": "street", "start": stamp("09:00"), "end": stamp("09:20"), "importLimitKw": 40, "exportLimitKw": 2});
    for (field, value, words) in [
        ("location", json!("stret"), "no \"stret\""),
        ("end", json!(stamp("09:00")), "end must be after"),
        ("end", json!("2031-01-01T00:00:00Z"), "7 days"),
        ("exportLimitKw", json!(-2), "exportLimitKw"),
        ("limit", json!(2), "limit"),
    ] {
        let mut bad = order.clone();
        bad[field] = value;
        operator.assert_refused("PUT", STORM, bad, 400, words).await;
    }
    operator.put(STORM, order).await;
    let bids = [("09:00", 9.0, 99.0), ("09:15", -9.0, 1.0), ("09:30", -9.0, 1.0)];
    operator
        .post(BIDS, json!(bids.map(|(start, kwh, price)| at_location("street", bid(start, start, kwh, price)))))
        .await;
    assert_eq!(column(&clear(&server).await["bids"], "accepted"), [1.0, 0.5, 2.0]);
    operator.delete(STORM).await;
    assert_eq!(column(&clear(&server).await["bids"], "accepted"), [1.0, 2.0, 2.0]);
    operator.assert_refused("GET", STORM, "", 404, "no curtailment").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn where_the_grid_file_gives_no_base_load_the_forecast_takes_its_room() {
    let server = Server::start("08:00");
    let operator = server.operator();
    server.set_hourly_prices("12:00", &[10.0, 10.0]).await;
    server.set_grid(",street,,10,,\n").await;
    let week =
        json!({"device": "main", "start": "2030-02-26T00:00:00Z", "end": stamp("00:00"), "energy": 6.0 * 24.0 * 7.0});
    server.enroll("home", "home", "street").post("/market/readings", json!([week])).await;
    operator.get("/market/load/forecast").await;
    operator.post(BIDS, json!([at_location("street", bid("1", "12:00", 9.0, 99.0))])).await;
    assert_eq!(column(&clear(&server).await["bids"], "accepted"), [1.0]);
}
