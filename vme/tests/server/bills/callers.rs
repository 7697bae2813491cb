//! Who may nominate and read what, and in which forms.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_trader_nominates_only_for_itself_and_its_homes() {
    let server = Server::start("12:00");
    let trader = server.enroll("trader", "trader", "");
    let [mine, other] = ["mine", "other"].map(|name| server.enroll(name, "home", "feeder-1"));
    let settings = json!({"homes": {"trader": ["mine"]}, "contracts": {"trader": {"shareOfSaving": 0.25}}});
    server.operator().put("/market/settings/settlement", settings).await;
    server.set_hourly_prices("10:00", &[300.0, 100.0]).await;
    let wash = |owner| nomination(owner, "wash", at("10:00"), at("11:00"));
    let with = |key: &str, value: Value| {
        let mut changed = wash("mine");
        changed[key] = value;
        changed
    };
    let batch = json!([
        wash("mine"),
        wash("trader"),
        wash("other"),
        with("location", json!("feeder-2")),
        with("scheduled", json!({"start": at("13:00"), "energy": [1]})),
        with("window", json!({"start": at("10:00"), "end": at("10:00") + TimeDelta::days(33)})),
        nomination("mine", "old", at("10:00") - TimeDelta::days(400), at("11:00") - TimeDelta::days(400)),
    ]);
    let refused = trader.post("/market/nominations", batch).await["refused"].as_array().unwrap().clone();
    let reasons = ["may not nominate", "outside \"feeder-1\"", "within window", "32 days", "must start from"];
    assert_eq!(refused.len(), reasons.len(), "{refused:?}");
    for ((index, refusal), words) in (2..).zip(&refused).zip(reasons) {
        assert!(refusal["index"] == index && refusal["reason"].as_str().unwrap().contains(words), "{refusal}");
    }
    trader.assert_refused("POST", "/market/nominations?owner=aggregator", "[]", 404, "owner").await;

    advance_to(&server, tomorrow("00:30")).await;
    assert_eq!(cents(&statement(&mine).await, ["unmanaged", "reward", "paid"]), [30.0, 5.0, 25.0]);
    let own = statement(&trader).await;
    assert_eq!(cents(&own, ["unmanaged", "reward", "paid"]), [10.0, 0.0, 10.0]);
    assert_eq!(cents(&own["asAggregator"], ["saving", "reward"]), [20.0, -5.0]);

    assert_eq!(other.get(&format!("/market/statements?day={DAY}")).await["statements"], json!([]));
    for path in ["/market/statements?owner=mine", "/market/statements/lines?owner=mine"] {
        other.assert_refused("GET", path, "", 404, "owner").await;
        trader.assert_refused("GET", path, "", 404, "owner").await;
    }
    let after = async |name| server.operator().get(&format!("/market/statements?day={DAY}&after={name}")).await;
    assert_eq!(after("").await["statements"], json!([statement(&mine).await, own]));
    assert_eq!(after("mine").await["statements"], json!([own]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_between_aggregators_counts_once() {
    let server = Server::start("12:00");
    let home = server.enroll("home-1", "home", "");
    let [first, second] = ["first", "second"].map(|name| server.enroll(name, "trader", ""));
    let settings = json!({"homes": {"first": ["home-1"], "second": ["home-1"]}});
    server.operator().put("/market/settings/settlement", settings).await;
    server.set_hourly_prices("08:00", &[500.0, 400.0, 200.0, 100.0]).await;
    second.post("/market/nominations", json!([nomination("home-1", "wash", at("09:00"), at("11:00"))])).await;
    advance_to(&server, tomorrow("00:30")).await;
    assert_eq!(cents(&statement(&home).await, ["energy", "unmanaged"]), [10.0, 40.0]);

    // It had planned the wash for 10:00, was away from before 9:00, and is heard of only now.
    first.post("/market/nominations", json!([nomination("home-1", "wash", at("08:00"), at("10:00"))])).await;
    advance_to(&server, tomorrow("01:30")).await;
    assert_eq!(cents(&statement(&home).await, ["energy", "unmanaged"]), [10.0, 50.0]);
    let balances = server.operator().get("/market/balances").await["balances"].clone();
    assert_eq!((cents(&balances, ["aggregator:second"]), &balances["aggregator:first"]), ([20.0], &Value::Null));
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_keep_text_as_text() {
    let server = Server::start("12:00");
    let home = server.enroll("home-1", "home", "");
    server.set_hourly_prices("10:00", &[-100.0, -300.0]).await;
    let wash = nomination("home-1", "=1+1,\"x\"", at("10:00"), at("11:00"));
    server.operator().post("/market/nominations", json!([wash])).await;
    advance_to(&server, tomorrow("00:30")).await;
    let rows = async |path: &str| {
        let table = home.get(&format!("/market/{path}?day={DAY}&format=csv")).await;
        let rows = csv::Reader::from_reader(table.as_str().unwrap().as_bytes()).into_deserialize();
        rows.collect::<Result<Vec<std::collections::HashMap<String, String>>, _>>().unwrap()
    };
    let bill = &rows("statements").await[0];
    let columns = ["owner", "to", "paid", "unmanaged", "saving", "metered_kwh", "missing_readings", "corrections"];
    assert_eq!(columns.map(|name| &bill[name]), ["home-1", DAY, "-0.200000", "-0.100000", "0.200000", "1.0", "2", "0"]);
    let line = &rows("statements/lines").await[1];
    let columns = ["start", "offer", "bid", "scheduled_kwh", "reading", "local_price"];
    assert_eq!(
        columns.map(|name| &line[name]),
        ["2030-03-05T11:00:00Z", "'=1+1,\"x\"", "", "1.0", "missing", "-300.0"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_settings_and_periods_are_refused() {
    let server = Server::start("12:00");
    let (operator, settings) = (server.operator(), "/market/settings/settlement");
    let defaults = operator.get(settings).await;
    for (body, words) in [
        (json!({"timezone": "Mars/Olympus"}), "timezone"),
        (json!({"contract": {"shareOfSaving": 1.5}}), "from 0 to 1"),
        (json!({"contracts": {"a": {"rates": {"time": -1, "energy": 0}}}}), "rates must be"),
        (json!({"contrakt": {}}), "unknown field"),
    ] {
        operator.assert_refused("PUT", settings, body, 400, words).await;
    }
    assert_eq!(operator.get(settings).await, defaults);
    for (query, words) in [
        ("?month=March", "like 2030-03"),
        ("?day=2030-03-05&month=2030-03", "one period"),
        ("?from=2030-03-05&to=2030-03-04", "1 to 366 days"),
        ("?from=2028-03-05&to=2030-03-04", "1 to 366 days"),
        ("?day=%2B262142-12-31", "years"),
        ("?format=xlsx", "unknown variant"),
        ("/lines?month=2030-03", "one day"),
    ] {
        operator.assert_refused("GET", &format!("/market/statements{query}"), "", 400, words).await;
    }
}
