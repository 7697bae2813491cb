//! Days, and what comes after they have been settled.

use super::*;
use crate::harness::hourly_prices;

async fn settle(server: &Server, query: &str) -> [i64; 2] {
    let settled = server.operator().post(&format!("/market/settlement{query}"), "").await;
    assert_eq!(settled["problems"], json!([]));
    ["statements", "entries"].map(|count| settled[count].as_i64().unwrap())
}

async fn nominate(server: &Server, nomination: &Value) {
    assert_eq!(server.operator().post("/market/nominations", json!([nomination])).await["refused"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn late_readings_prices_and_nominations_add_entries_and_change_none() {
    let mut server = Server::start("23:00");
    server.enroll("home-1", "home", "");
    server.set_hourly_prices("09:00", &[300.0, 300.0]).await;
    let wash = nomination("home-1", "wash", at("10:00"), at("11:00"));
    nominate(&server, &wash).await;
    advance_to(&server, tomorrow("00:30")).await;
    let bill = statement(&server.http_as("home-1")).await;
    assert_eq!(cents(&bill, ["energy", "paid"]), [30.0, 30.0], "neither the reading nor the price is taken as zero");
    assert_eq!([&bill["missingReadings"], &bill["estimatedPrices"], &bill["corrections"]], [2, 1, 0]);
    let first = entries(&server).await;

    // A later contract does not reach back.
    server.operator().put("/market/settings/settlement", json!({"contract": {"shareOfSaving": 1}})).await;
    server.set_hourly_prices("11:00", &[100.0, 100.0]).await;
    server.restart("23:59");
    let home = server.http_as("home-1");
    advance_to(&server, tomorrow("01:30")).await;
    let bill = statement(&home).await;
    assert_eq!((cents(&bill, ["energy", "paid"]), &bill["estimatedPrices"]), ([10.0, 20.0], &json!(0)));

    meter(&home, "heater", at("11:00"), &[2.0]).await;
    advance_to(&server, tomorrow("02:30")).await;
    let bill = statement(&home).await;
    assert_eq!((cents(&bill, ["unmanaged", "paid"]), &bill["otherKwh"]), ([50.0, 40.0], &json!(2.0)));

    meter(&home, "heater", at("11:00"), &[1.0]).await;
    nominate(&server, &nomination("home-1", "heater", at("10:00"), at("11:00"))).await;
    assert_eq!(settle(&server, "").await, [1, 1]);
    let bill = statement(&home).await;
    assert_eq!((cents(&bill, ["unmanaged", "paid"]), &bill["corrections"]), ([60.0, 40.0], &json!(3)));

    nominate(&server, &wash).await;
    assert_eq!(settle(&server, "").await, [0, 0]);
    assert_eq!(settle(&server, "?month=2030-03").await, [1, 0]);
    let all = entries(&server).await;
    assert_eq!((all.len(), &all[..1]), (4, &first[..]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_over_midnight_is_rewarded_when_it_ends_and_corrected_from_its_start() {
    let server = Server::start("22:00");
    let home = server.enroll("home-1", "home", "");
    server.set_hourly_prices("22:00", &[300.0, 300.0, 100.0, 100.0]).await;
    nominate(&server, &nomination("home-1", "car", at("23:00"), tomorrow("01:00"))).await;
    nominate(&server, &nomination("home-1", "next", tomorrow("23:00"), tomorrow("01:00") + TimeDelta::days(1))).await;
    advance_to(&server, tomorrow("00:30") + TimeDelta::days(2)).await;
    let by_day = async || {
        let page = home.get("/market/statements?from=2030-03-05&to=2030-03-06&by=day").await;
        Vec::from_iter(page["statements"].as_array().unwrap().iter().map(|day| cents(day, ["unmanaged", "paid"])))
    };
    assert_eq!(by_day().await, [[0.0, 0.0], [30.0, 20.0]]);

    server.operator().put("/market/prices", hourly_prices("22:00", &[300.0, 500.0])).await;
    assert_eq!(settle(&server, "").await, [2, 1], "the day after the job's last is left alone");
    assert_eq!(by_day().await, [[0.0, 0.0], [50.0, 30.0]]);
    assert_eq!(
        cents(&statement_for(&home, "from=2030-03-01&to=2030-03-06").await, ["unmanaged", "paid"]),
        [50.0, 30.0]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn days_of_23_and_25_hours_follow_the_time_zone() {
    for (day, starts, hours) in [("2030-03-31", "2030-03-30T23:00:00Z", 23), ("2030-10-27", "2030-10-26T22:00:00Z", 25)]
    {
        let starts: Time = starts.parse().unwrap();
        let ends = starts + TimeDelta::hours(hours);
        let server = Server::start_with(&["--simulated-time", &(ends - Slot::LENGTH).to_rfc3339()]);
        let home = server.enroll("home-1", "home", "");
        server.operator().put("/market/settings/settlement", json!({"timezone": "Europe/Copenhagen"})).await;
        server.set_hourly_prices("00:00", &[100.0, 100.0]).await;
        let request = format!("/market/settlement?day={day}");
        server.operator().assert_refused("POST", &request, "", 409, "not over yet").await;
        advance_to(&server, ends + Slot::LENGTH).await;
        meter(&home, "main", starts - Slot::LENGTH, &vec![0.25; 4 * hours as usize + 2]).await;
        settle(&server, &format!("?day={day}")).await;
        let bill = statement_for(&home, &format!("day={day}")).await;
        assert_eq!((&bill["meteredKwh"], &bill["missingReadings"]), (&json!(hours as f64), &json!(0)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_any_price_a_day_waits() {
    let server = Server::start("23:00");
    let home = server.enroll("home-1", "home", "");
    meter(&home, "main", at("10:00"), &[1.0]).await;
    advance_to(&server, tomorrow("00:30")).await;
    assert_eq!(server.operator().post("/market/settlement", "").await["problems"], json!(["the market has no prices"]));
    server.set_hourly_prices("10:00", &[100.0, 100.0]).await;
    advance_to(&server, tomorrow("01:30")).await;
    assert_eq!(cents(&statement(&home).await, ["paid"]), [10.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bill_beyond_all_reason_holds_up_no_other() {
    let server = Server::start("23:00");
    let [home, _] = ["home-1", "home-2"].map(|name| server.enroll(name, "home", ""));
    server.set_hourly_prices("10:00", &[1e6, 1e6]).await;
    let mut absurd = nomination("home-2", "wash", at("10:00"), at("11:00"));
    absurd["scheduled"]["energy"] = json!([1e9]);
    nominate(&server, &absurd).await;
    meter(&home, "main", at("10:00"), &[0.001]).await;
    advance_to(&server, tomorrow("00:00")).await;
    let settled = server.operator().post("/market/settlement", "").await;
    assert!(settled["problems"][0].as_str().unwrap().starts_with("home-2, 2030-03-05: a figure is"), "{settled}");
    assert_eq!(cents(&statement(&home).await, ["paid"]), [100.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_day_whose_readings_are_deleted_keeps_its_bill() {
    let server = Server::start("23:00");
    let home = server.enroll("home-1", "home", "");
    server.operator().put("/market/settings/metering", json!({"retentionDays": 35})).await;
    server.set_hourly_prices("10:00", &[100.0, 100.0]).await;
    meter(&home, "main", at("10:00"), &[1.0]).await;
    advance_to(&server, tomorrow("00:30")).await;
    let bill = statement(&home).await;

    let later = at("11:00") + TimeDelta::days(40);
    advance_to(&server, later).await;
    meter(&home, "main", later - Slot::LENGTH, &[1.0]).await;
    advance_to(&server, later + TimeDelta::hours(27)).await;
    server.set_hourly_prices("10:00", &[500.0, 500.0]).await;
    let settled = server.operator().post(&format!("/market/settlement?day={DAY}"), "").await;
    assert!(settled["problems"][0].as_str().unwrap().contains("have been deleted"), "{settled}");
    assert_eq!(statement(&home).await, bill);
    home.assert_refused("GET", &format!("/market/statements/lines?day={DAY}"), "", 410, "deleted").await;
}
