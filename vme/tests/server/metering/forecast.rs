use super::*;

/// The tests' day is a Tuesday.
fn is_weekend(days_ago: i64) -> bool {
    matches!(days_ago % 7, 2 | 3)
}

async fn forecast(caller: &Caller, location: &str, from: Time) -> (Value, Vec<String>) {
    let mut forecast = caller.get(&format!("/market/load/forecast?location={location}&{}", period(from, 2))).await;
    let slots = fields(&forecast["slots"].take(), &["baseKw", "used"]);
    (forecast, slots)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_base_load_is_forecast_from_like_days_and_its_error_is_stated() {
    let server = Server::start("06:00");
    let [anna, bo, _] = neighbourhood(&server).await;
    let grid = server.enroll("dso", "grid", "");
    let (nothing, slots) = forecast(&grid, "feeder", at("08:00")).await;
    assert_eq!((&nothing["homes"], &nothing["error"], slots.len()), (&json!(0), &Value::Null, 0));

    for days in 1..=21 {
        // One kW on working days and two at weekends, besides a car that charges at another time each day.
        let mut main = [if is_weekend(days) { 0.5 } else { 0.25 }; 96];
        main[25 + days as usize] += 2.0;
        let car = quarters("car", days_ago(days, "06:15") + TimeDelta::minutes(15 * days), &[2.0]);
        send(&anna, [quarters("main", days_ago(days, "00:00"), &main), car].concat()).await;
        // Four kW, with days that are missing, and five yesterday.
        if days % 7 != 4 {
            send(&bo, quarters("main", days_ago(days, "00:00"), &[if days == 1 { 1.25 } else { 1.0 }; 96])).await;
        }
    }
    let (street, slots) = forecast(&grid, "street", at("08:00")).await;
    assert_eq!((&street["error"]["meanAbsoluteKw"], slots), (&json!(0.0), vec!["1.0 true".into(); 2]));
    assert_eq!(forecast(&grid, "street", days_ago(-3, "23:45")).await.1, ["1.0 true", "2.0 true"]);

    let (feeder, slots) = forecast(&grid, "feeder", at("08:00")).await;
    // Bo has eight working days in the last two weeks. One day of the seven was wrong, by 1 kW of 34 in all.
    assert_eq!((&feeder["homes"], &*slots[0]), (&json!(2), "5.125 true"));
    let error = json!({"slots": 672, "meanAbsoluteKw": 0.143, "rootMeanSquareKw": 0.378, "biasKw": -0.143,
        "largestKw": 1.0, "percent": 2.9});
    assert_eq!(feeder["error"], error);

    send(&anna, quarters("main", days_ago(4, "08:00"), &[250.0])).await;
    let (street, slots) = forecast(&grid, "street", at("08:00")).await;
    assert_eq!((&street["implausibleSlots"], &*slots[0]), (&json!(1), "1.0 true"));

    // The weekend begins by the homes' clock.
    server.operator().put(SETTINGS, json!({"timezone": "Etc/GMT-2"})).await;
    assert_eq!(forecast(&grid, "street", days_ago(-3, "21:45")).await.1, ["1.0 true", "1.5 true"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_plans_around_the_forecast_where_the_grid_file_gives_no_base_load() {
    let mut server = Server::start("06:00");
    let [anna, ..] = neighbourhood(&server).await;
    server.set_grid(",feeder,,100,,\n,street,,,,feeder\n2030-03-05T08:15Z,street,0,,,\n,,7,,,").await;
    send(&anna, quarters("main", days_ago(1, "00:00"), &[0.75; 96])).await;
    server.advance("06:01").await;
    server.restart("06:01");

    let outlook: vme_service::messages::Outlook =
        serde_json::from_value(server.operator().get("/market/outlook").await).unwrap();
    let base = |location: &str, time: &str| {
        outlook.grid.locations()[outlook.grid.index_of(location).unwrap()].at(at(time).into()).base.0
    };
    assert_eq!(["street", "feeder", ""].map(|location| base(location, "08:00")), [3.0, 3.0, 7.0]);
    assert_eq!(["street", "feeder", ""].map(|location| base(location, "08:15")), [0.0, 3.0, 7.0]);
    assert_eq!(forecast(&server.operator(), "street", at("08:00")).await.1, ["3.0 true", "3.0 false"]);
}
