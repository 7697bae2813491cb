//! Who gets scarce room: the one to whom it is worth most, and never two at once.

use super::*;
use crate::harness::{Process, car, eventually, hourly, shiftable};

const OFFERS: &str = "/aggregator/flexoffers";

/// Room for one kiln at a time. One that can wait for 11:00 loses little, and one that cannot must pay 90 at 09:00.
async fn scarce_hour() -> (Server, [Value; 2]) {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 20.0]).await;
    server.set_grid(",,0,4,,\n").await;
    server.advance("08:01").await;
    (server, [shiftable("patient", "09:00", "11:00", &[1.0; 4]), shiftable("pressed", "09:00", "10:00", &[1.0; 4])])
}

async fn start_of(aggregator: &Caller, id: &str) -> String {
    let offer = aggregator.get(&format!("{OFFERS}/{id}")).await;
    offer["flexOfferSchedule"]["startTime"].as_str().map_or("none", |time| &time[11..16]).to_owned()
}

fn start_in(position: &Value) -> &str {
    &position["schedules"][0]["start"].as_str().unwrap()[11..16]
}

async fn rounds(aggregator: &Caller) -> usize {
    aggregator.get("/aggregator/rounds").await["rounds"].as_array().unwrap().len()
}

/// The patient kiln has the cheap hour at a second aggregator, which has a process of its own.
async fn with_second_aggregator() -> (Server, Process, Caller, Value) {
    let (server, [patient, pressed]) = scarce_hour().await;
    let (process, address) = server.add_aggregator("second", &["--simulated-time", &stamp("08:01")]);
    let second = server.operator().at(&address);
    second.post(OFFERS, patient).await;
    second.post("/aggregator/schedule", "").await;
    assert_eq!(start_of(&second, "patient").await, "10:00");
    (server, process, second, pressed)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_traders_standing_offer_makes_way_until_its_gate() {
    let (server, [patient, pressed]) = scarce_hour().await;
    let (operator, trader) = (server.operator(), server.enroll("trader", "trader", ""));
    assert_eq!(start_in(&trader.put("/market/position", json!({"macroOffers": [patient]})).await), "10:00");
    operator.post(OFFERS, pressed).await;
    server.advance("08:05").await;
    assert_eq!(
        (&*start_of(&operator, "pressed").await, start_in(&trader.get("/market/position").await)),
        ("10:00", "11:00")
    );
    let heard = trader.get("/eventhandler/events?event_type=MARKET_CLEARED").await;
    assert_eq!(heard["data"].as_array().unwrap().len(), 2, "it is told of each new schedule");

    server.advance("10:45").await;
    operator.post(BIDS, json!([bid("rich", "11:30", 1.0, 3000.0)])).await;
    assert_eq!(column(&clear(&server).await["bids"], "accepted"), [0.0]);
    let mut distant = shiftable("distant", "09:00", "09:00", &[1.0]);
    (distant["startAfterTime"], distant["startBeforeTime"]) =
        ("2031-01-01T00:00:00Z".into(), "2031-01-01T00:00:00Z".into());
    trader.assert_refused("PUT", "/market/position", json!({"macroOffers": [distant]}), 400, "62 days").await;
    let mut wide = shiftable("wide", "12:00", "12:00", &[1.0; 400]);
    wide["startBeforeTime"] = "2030-04-20T00:00:00Z".into();
    trader.assert_refused("PUT", "/market/position", json!({"macroOffers": vec![wide; 6]}), 400, "[5]: with it").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_aggregators_swap_room_in_one_meeting_and_then_rest() {
    let (server, _process, second, pressed) = with_second_aggregator().await;
    let operator = server.operator();
    operator.post(OFFERS, pressed).await;
    operator.post("/aggregator/schedule", "").await;
    assert_eq!(start_of(&operator, "pressed").await, "09:00", "the cheap hour is not its to take");

    clear(&server).await;
    eventually("both have their schedules", async || {
        start_of(&second, "patient").await == "11:00" && start_of(&operator, "pressed").await == "10:00"
    })
    .await;
    second.put("/clock/time", json!({"now": stamp("08:01")})).await;
    server.advance("08:40").await;
    assert_eq!(causes(&server).await, ["position", "position", "meeting"]);
    assert_eq!((rounds(&operator).await, rounds(&second).await), (2, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregator_that_is_away_keeps_its_room_and_holds_up_nobody() {
    let (server, process, _, pressed) = with_second_aggregator().await;
    drop(process);
    server.operator().post(OFFERS, pressed).await;
    server.advance("08:10").await;
    assert_eq!(clear(&server).await["overloads"], json!([]));
    assert_eq!((&*start_of(&server.operator(), "pressed").await, rounds(&server.operator()).await), ("09:00", 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_that_ignores_its_invitation_keeps_its_room_and_is_not_waited_for_again() {
    let (server, [patient, pressed]) = scarce_hour().await;
    let (operator, slow) = (server.operator(), server.enroll("slow", "trader", ""));
    let position = json!({"macroOffers": [patient], "byInvitation": true});
    let sold = slow.put("/market/position", &position).await;
    slow.put("/market/position/confirmed", json!({"clearing": sold["clearing"]})).await;
    operator.post(OFFERS, pressed).await;
    server.advance("08:05").await;
    assert_eq!(
        (&*start_of(&operator, "pressed").await, start_in(&slow.get("/market/position").await)),
        ("09:00", "10:00")
    );

    let invitations = async || {
        let heard = slow.get("/eventhandler/events?event_type=MARKET_CHANGED").await;
        heard["data"].as_array().unwrap().iter().filter(|event| event["metaData"]["what"] == "invitation").count()
    };
    slow.put("/market/position", &position).await;
    server.advance("08:10").await;
    assert_eq!(invitations().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn room_that_was_given_up_is_taken_back_until_the_new_schedules_are_confirmed() {
    let (server, [patient, _]) = scarce_hour().await;
    let (operator, shaky) = (server.operator(), server.enroll("shaky", "trader", ""));
    let hold = async |start: &str| {
        let firm = json!({"": [{"start": stamp(start), "energy": [1, 1, 1, 1]}]});
        let sold = shaky.put("/market/position", json!({"macroOffers": [], "firm": firm, "byInvitation": true})).await;
        json!({"clearing": sold["clearing"]})
    };
    let first = hold("10:00").await;
    shaky.put("/market/position/confirmed", &first).await;
    let second = hold("09:00").await;
    shaky.put("/market/position/confirmed", &first).await;
    operator.post(OFFERS, patient).await;
    operator.post("/aggregator/schedule", "").await;
    assert_eq!(start_of(&operator, "patient").await, "10:00");
    server.advance("08:02").await;
    assert_eq!(start_of(&operator, "patient").await, "11:00", "the other's devices may still run at 10:00");
    shaky.put("/market/position/confirmed", &second).await;
    server.advance("08:03").await;
    assert_eq!(start_of(&operator, "patient").await, "10:00");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_bid_and_a_homes_car_compete_for_a_limit() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 50.0]).await;
    server.set_grid(",,0,8,,\n").await;
    let (operator, trader) = (server.operator(), server.enroll("trader", "trader", ""));
    operator.post(OFFERS, car("car", "09:00", 2, 8.0, 8.0)).await;
    server.advance("08:01").await;
    let is_charged = async |right: [f64; 2]| {
        let hours = hourly(&operator.get(&format!("{OFFERS}/car")).await);
        assert!(hours.iter().zip(right).all(|(kwh, right)| (kwh - right).abs() < 0.01), "{hours:?}");
    };
    is_charged([8.0, 0.0]).await;

    let planned = rounds(&operator).await;
    trader.post(BIDS, json!([bid("low", "09:00", 1.0, 30.0)])).await;
    server.advance("08:02").await;
    assert_eq!(
        (result(&trader, "low").await.0, rounds(&operator).await),
        (0.0, planned),
        "it is worth less than the car"
    );
    trader.post(BIDS, json!([bid("high", "09:00", 1.0, 70.0)])).await;
    server.advance("08:03").await;
    is_charged([7.0, 1.0]).await;
    let (accepted, price) = result(&trader, "high").await;
    assert!(accepted == 1.0 && (price - 50.0).abs() < 1.0, "{accepted} at {price}");
    assert_eq!(operator.get("/aggregator/rounds").await["rounds"][planned]["overloads"], json!([]));

    trader.delete("/market/bids/high").await;
    server.advance("08:30").await;
    is_charged([8.0, 0.0]).await;
    assert_eq!(rounds(&operator).await, planned + 2);
}
