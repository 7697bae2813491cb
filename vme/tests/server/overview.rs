//! The routes that the dashboard draws from.

use serde_json::{Value, json};

use crate::harness::{Caller, Server, car, shiftable, stamp};

/// One field of `GET /market/load`, on the hour from 09:00 to 12:00.
async fn hourly_load(server: &Server, field: &str) -> Value {
    let load = server.operator().get(&format!("/market/load?from={}&to={}", stamp("09:00"), stamp("13:00"))).await;
    load["slots"].as_array().unwrap().iter().step_by(4).map(|slot| slot[field].clone()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_offer_counts_once_before_while_and_after_it_runs() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.0, 70.0, 10.0, 80.0]).await;
    server.set_grid(",,1,20,,\n").await;
    let home = server.enroll("home", "home", "");
    let offers = json!([shiftable("wash", "09:00", "12:00", &[0.5; 4]), car("car", "10:00", 3, 4.0, 4.0)]);
    home.post("/aggregator/flexoffers", offers).await;
    for time in ["08:05", "09:05", "10:05", "11:35", "14:00"] {
        server.advance(time).await;
        assert_eq!(hourly_load(&server, "unmanagedKw").await, json!([3.0, 5.0, 1.0, 1.0]), "at {time}");
        assert_eq!(hourly_load(&server, "plannedKw").await, json!([1.0, 1.0, 7.0, 1.0]), "at {time}");
    }
    assert_eq!(hourly_load(&server, "importLimitKw").await, json!([20.0, 20.0, 20.0, 20.0]));

    // The grid file's base load stands for what the main meter shows beyond the devices.
    let reading =
        |device, kwh| json!({"device": device, "start": stamp("11:00"), "end": stamp("12:00"), "energy": kwh});
    home.post("/market/readings", json!([reading("wash", 2.5), reading("car", 4.0), reading("main", 9.0)])).await;
    assert_eq!(hourly_load(&server, "meteredKw").await, json!([null, null, 7.5, null]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_withdrawn_offer_leaves_no_load_and_main_meters_stand_in_for_a_base_load() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.0, 70.0, 10.0, 80.0]).await;
    let home = server.enroll("home", "home", "");
    home.post("/aggregator/flexoffers", shiftable("wash", "09:00", "12:00", &[0.5; 4])).await;
    server.advance("09:05").await;
    home.delete("/aggregator/flexoffers/wash").await;
    server.advance("14:00").await;
    let main = json!([{"device": "main", "start": stamp("10:00"), "end": stamp("11:00"), "energy": 3}]);
    home.post("/market/readings", main).await;
    for field in ["baseKw", "plannedKw", "unmanagedKw"] {
        assert_eq!(hourly_load(&server, field).await, json!([0.0, 3.0, 0.0, 0.0]), "{field}");
    }
    assert_eq!(hourly_load(&server, "meteredKw").await, json!([null, 3.0, null, null]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tightest_locations_come_first_with_their_overloads_and_prices() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[10.0, 50.0]).await;
    server.set_grid(",,0,,,\n,idle,0,9,,\n,full,0,3,,\n,over,5,4,,\n").await;
    server.enroll("home", "home", "full").post("/aggregator/flexoffers", car("car", "09:00", 2, 4.0, 4.0)).await;
    server.advance("08:05").await;
    let page = server.operator().get("/market/load/locations?limit=3").await;
    let [whole, over, full] = &page["locations"].as_array().unwrap()[..] else { panic!("{page}") };
    assert_eq!([&whole["name"], &over["name"], &full["name"]], ["", "over", "full"]);
    assert_eq!([&page["count"], &page["overloaded"]], [4, 1]);
    let at_nine = [&whole["plannedKw"], &over["overloadKw"], &full["plannedKw"], &full["overloadKw"]];
    assert_eq!(at_nine.map(|values| values[4].as_f64().unwrap()), [3.0, 1.0, 3.0, 0.0]);
    assert!((full["congestionPrice"][4].as_f64().unwrap() - 40.0).abs() < 1.0, "{full}");
    for query in ["after=3", "search=IDL"] {
        let rest = server.operator().get(&format!("/market/load/locations?{query}")).await;
        assert_eq!((&rest["locations"][0]["name"], &rest["locations"][1]), (&json!("idle"), &Value::Null));
    }
}

async fn ids(caller: &Caller, query: &str) -> (String, Value) {
    let page = caller.get(&format!("/aggregator/flexoffers?{query}")).await;
    let ids = page["flexOffer"].as_array().unwrap().iter().map(|offer| offer["id"].as_str().unwrap());
    (Vec::from_iter(ids).join(" "), page["next"].clone())
}

#[tokio::test(flavor = "multi_thread")]
async fn offers_are_searched_and_listed_newest_first() {
    let server = Server::start("08:00");
    let (operator, home) = (server.operator(), server.enroll("home", "home", "north"));
    let offers = ["Car", "100%", "a_b", "axb"].map(|id| shiftable(id, "09:00", "10:00", &[1.0]));
    home.post("/aggregator/flexoffers", json!(offers)).await;
    operator.post("/aggregator/flexoffers", shiftable("scar", "01:00", "02:00", &[1.0])).await;
    for (query, found) in [
        ("search=cAR", "Car scar"),
        ("search=car&state=rejected", "scar"),
        ("search=%25", "100%"),
        ("search=a_b", "a_b"),
        ("search=!", ""),
        ("search=north&order=newest", "axb a_b 100% Car"),
    ] {
        assert_eq!(ids(&operator, query).await.0, found, "{query}");
    }
    assert_eq!(ids(&home, "search=car").await.0, "Car");
    let (first, next) = ids(&operator, "order=newest&limit=3").await;
    let rest = ids(&operator, &format!("order=newest&limit=3&after={}", next.as_str().unwrap())).await;
    assert_eq!((&*first, rest), ("scar axb a_b", ("100% Car".into(), Value::Null)));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outline_counts_consumption_in_kwh_whatever_the_offers_form() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.0, 10.0]).await;
    let offer = json!({
        "id": "1", "startAfterTime": stamp("09:00"), "startBeforeTime": stamp("10:00"), "multiplier": "1",
        "numSecondsPerInterval": 3600,
        "flexOfferProfileConstraints": [{"energyConstraintList": [{"lowerBound": -2000, "upperBound": -500}]}],
    });
    let operator = server.operator();
    operator.post("/aggregator/flexoffers", offer).await;
    operator.post("/aggregator/schedule", "").await;
    let shown = operator.get("/aggregator/flexoffers/1?outline=true").await;
    let outline = json!({
        "firstStart": stamp("09:00"), "lastStart": stamp("10:00"), "seconds": [3600], "lower": [0.5], "upper": [2.0],
        "unmanaged": {"start": stamp("09:00"), "energy": [0.5]}, "schedule": {"start": stamp("10:00"), "energy": [0.5]},
    });
    assert_eq!((&shown["outline"], &shown["received"]), (&outline, &json!(stamp("08:00"))));
    let merged = &operator.get("/aggregator/aggfos?outline=true").await["flexOffer"][0];
    assert_eq!((&merged["members"], &merged["outline"]["schedule"]["start"]), (&json!(1), &json!(stamp("10:00"))));
}
