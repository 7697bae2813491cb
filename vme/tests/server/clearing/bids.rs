//! Sending, reading and withdrawing plain bids, and the gate.

use super::*;
use crate::harness::{car, hourly};

#[tokio::test(flavor = "multi_thread")]
async fn a_trader_has_its_own_bids_and_sees_no_others() {
    let server = Server::start("08:00");
    server.set_hourly_prices("12:00", &[50.0, 50.0]).await;
    let [one, other] = ["one", "other"].map(|name| server.enroll(name, "trader", ""));
    let sent = json!([bid("1", "12:00", 2.0, 60.0), bid("only-mine", "12:15", -3.0, 70.0)]);
    assert_eq!(one.post(BIDS, &sent).await["changed"], 2);
    other.post(BIDS, json!([bid("1", "12:00", 5.0, 40.0)])).await;
    assert_eq!(one.get("/market/bids/1").await["localPrice"], Value::Null);

    let cleared = clear(&server).await;
    assert_eq!(column(&cleared["bids"], "accepted"), [2.0, 0.0, 0.0]);
    assert_eq!(cleared["bids"][2], json!({"id": "1", "owner": "other", "accepted": 0.0, "localPrice": 50.0}));
    assert_eq!(one.post(BIDS, &sent).await["changed"], 0);
    assert_eq!([result(&one, "1").await, result(&other, "1").await], [(2.0, 50.0), (0.0, 50.0)]);
    let again = clear(&server).await;
    assert_eq!((&again["bids"], &again["prices"]), (&cleared["bids"], &cleared["prices"]));

    assert_eq!(column(&other.get(BIDS).await["bids"], "energy"), [5.0]);
    for method in ["GET", "DELETE"] {
        other.assert_refused(method, "/market/bids/only-mine", "", 404, "no bid").await;
        other.assert_refused(method, "/market/bids/1?owner=one", "", 404, "no owner").await;
    }
    server.operator().assert_refused("GET", "/market/bids/1", "", 409, "?owner=").await;
    let page = server.operator().get("/market/bids?limit=2").await;
    let rest = server.operator().get(&format!("{BIDS}?after={}", page["next"].as_str().unwrap())).await;
    assert_eq!((column(&page["bids"], "energy"), column(&rest["bids"], "energy")), (vec![2.0, 3.0], vec![5.0]));
    assert_eq!(column(&one.get(&format!("{BIDS}?from={}", stamp("12:15"))).await["bids"], "energy"), [3.0]);

    other.post(BIDS, json!([bid("1", "13:00", 4.0, 55.0)])).await;
    one.delete("/market/bids/1").await;
    assert_eq!(column(&clear(&server).await["bids"], "accepted"), [0.0, 4.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_with_a_bad_bid_is_refused_whole_and_by_field() {
    let server = Server::start("08:00");
    server.set_grid(",east,0,,,\n,east-1,0,,,east\n,west,0,,,\n").await;
    let trader = server.enroll("trader", "trader", "east");
    for (field, value, status, words) in [
        ("energy", json!(-1), 400, "[1]: energy"),
        ("price", json!("dear"), 400, "[1].price"),
        ("side", json!("hold"), 400, "[1].side"),
        ("start", json!("2030-03-05T12:05:00Z"), 400, "quarter-hour"),
        ("start", json!(stamp("08:15")), 409, "[1]: start: the gate for 2030-03-05T08:15:00Z has closed"),
        ("id", json!("good"), 400, "also that of [0]"),
        ("id", json!(""), 400, "id is empty"),
        ("location", json!("west"), 400, "outside \"east\""),
        ("locaton", json!("east"), 400, "locaton"),
    ] {
        let mut bad = bid("bad", "12:00", 1.0, 10.0);
        bad[field] = value;
        trader.assert_refused("POST", BIDS, json!([bid("good", "12:00", 1.0, 10.0), bad]), status, words).await;
    }
    let elsewhere = json!({"macroOffers": [], "firm": {"west": [{"start": stamp("12:00"), "energy": [1]}]}});
    trader.assert_refused("PUT", "/market/position", elsewhere, 400, "outside \"east\"").await;
    assert_eq!(trader.get(BIDS).await, json!({"bids": []}));

    server.operator().put(SETTINGS, json!({"bidsPerTrader": 2})).await;
    trader.post(BIDS, json!([bid("1", "12:00", 1.0, 10.0), at_location("east-1", bid("2", "12:00", 1.0, 10.0))])).await;
    trader.assert_refused("POST", BIDS, json!([bid("3", "12:00", 1.0, 10.0)]), 409, "at most 2 bids").await;
    trader.post(BIDS, json!([bid("1", "12:00", 7.0, 10.0)])).await;
    let kept = trader.get(BIDS).await;
    assert_eq!((column(&kept["bids"], "energy"), &kept["bids"][1]["location"]), (vec![1.0, 7.0], &json!("east")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bid_at_an_unknown_location_or_far_ahead_is_cleared_and_named_as_such() {
    let server = Server::start("08:00");
    server.set_grid(",east,0,1,,\n").await;
    let mut distant = bid("distant", "12:00", 1.0, 900.0);
    distant["start"] = "2190-01-01T12:00:00Z".into();
    let sent = json!([at_location("eats", bid("lost", "12:00", 9.0, 60.0)), distant]);
    assert_eq!(server.operator().post(BIDS, sent).await["unknownLocations"], json!(["eats"]));
    server.operator().assert_refused("POST", "/market/clear", "", 409, "no prices").await;
    server.operator().post("/aggregator/schedule", "").await;

    server.set_hourly_prices("12:00", &[50.0, 50.0]).await;
    let cleared = clear(&server).await;
    assert_eq!((column(&cleared["bids"], "accepted"), price_in(&cleared, "eats", "12:00")), (vec![9.0, 1.0], 50.0));
    assert_eq!(cleared["unknownLocations"], json!(["eats"]));
    assert_eq!(cleared["estimatedFrom"], "2190-01-01T12:00:00Z");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_has_passed_the_gate_stays_and_later_flex_gets_the_room_that_is_left() {
    let server = Server::start("08:00");
    let (operator, trader) = (server.operator(), server.enroll("trader", "trader", ""));
    operator.put(SETTINGS, json!({"gateMinutes": 60})).await;
    server.set_hourly_prices("10:00", &[10.0, 90.0]).await;
    server.set_grid(",,0,8,,\n").await;
    assert_eq!(trader.get("/market/gate").await, json!({"firstOpen": stamp("09:15"), "closes": stamp("08:15")}));

    // Nobody asks for a clearing, and the last bid comes a second before the gate.
    trader.post(BIDS, json!([bid("early", "10:00", 2.0, 30.0)])).await;
    operator.put("/clock/time", json!({"now": "2030-03-05T08:59:59Z"})).await;
    assert_eq!(result(&trader, "early").await, (2.0, 10.0));
    let last = json!([bid("last", "10:00", 1.5, 40.0)]);
    trader.post(BIDS, &last).await;
    server.advance("09:00").await;
    let firm = [(0.5, 30.0), (1.5, 30.0)];
    assert_eq!([result(&trader, "early").await, result(&trader, "last").await], firm);

    operator.put(SETTINGS, json!({"gateMinutes": 5})).await;
    assert_eq!(trader.post(BIDS, &last).await["changed"], 0);
    trader.assert_refused("DELETE", "/market/bids/last", "", 409, "has closed").await;
    trader.assert_refused("POST", BIDS, json!([bid("last", "11:00", 1.0, 1.0)]), 409, "is firm").await;
    trader.assert_refused("POST", BIDS, json!([bid("late", "10:00", 1.0, 99.0)]), 409, "has closed").await;

    server.advance("09:57").await;
    operator.post("/aggregator/flexoffers", car("car", "10:00", 2, 8.0, 8.0)).await;
    server.advance("09:59").await;
    assert_eq!(hourly(&operator.get("/aggregator/flexoffers/car").await), [6.0, 2.0]);
    clear(&server).await;
    assert_eq!([result(&trader, "early").await, result(&trader, "last").await], firm);
    assert_eq!(
        (published(&server, "", "10:00").await, &trader.get("/market/bids/last").await["firm"]),
        (30.0, &json!(true))
    );

    server.advance("10:15").await;
    trader.post(BIDS, json!([bid("last", "11:30", 1.0, 1.0)])).await;
    assert_eq!(trader.get("/market/bids/last").await["start"], stamp("11:30"), "the id is free again");
    assert_eq!(column(&trader.get(BIDS).await["bids"], "accepted"), [0.5, 1.5, 0.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn bids_that_a_crash_left_uncleared_are_cleared_also_past_their_gate() {
    let mut server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 10.0]).await;
    server.enroll("trader", "trader", "").post(BIDS, json!([bid("1", "09:00", 2.0, 30.0)])).await;
    server.restart("08:50");
    server.advance("08:50").await;
    assert_eq!(result(&server.http_as("trader"), "1").await, (2.0, 10.0));
}
