//! Local prices, and the rules that they keep.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::harness::{car, hourly};

const WITH_FEES: &str = "location,parent,base_kw,import_limit_kw,export_limit_kw,import_fee,export_fee\n";

#[tokio::test(flavor = "multi_thread")]
async fn an_island_is_priced_by_its_own_bids_and_equal_ones_share() {
    let server = Server::start("08:00");
    server.set_grid(",island,0,0,0,\n").await;
    let [seller, buyer] = ["seller", "buyer"].map(|name| server.enroll(name, "trader", "island"));
    let sold = [("sun", -4.0, 5.0), ("small", -2.0, 80.0), ("large", -6.0, 80.0)];
    seller.post(BIDS, json!(sold.map(|(id, kwh, price)| bid(id, "12:00", kwh, price)))).await;
    buyer.post(BIDS, json!([bid("keen", "12:00", 6.0, 120.0), bid("thrifty", "12:00", 3.0, 60.0)])).await;
    server.advance("08:01").await;
    assert_eq!(result(&buyer, "keen").await, (6.0, 80.0), "it needs no outside price");

    server.set_hourly_prices("12:00", &[30.0, 30.0]).await;
    let cleared = clear(&server).await;
    assert_eq!(column(&cleared["bids"], "accepted"), [4.0, 0.5, 1.5, 6.0, 0.0]);
    assert_eq!([price_in(&cleared, "island", "12:00"), price_in(&cleared, "", "12:00")], [80.0, 30.0]);
    assert_eq!(number(&cleared["welfare"]), 0.54);

    let curves = server.operator().get(&format!("/market/curves?start={}&location=island", stamp("12:00"))).await;
    let step = |price: f64, energy: f64, accepted: f64, total: f64| json!({"price": price, "energy": energy, "accepted": accepted, "total": total});
    assert_eq!(curves["supply"], json!([step(5.0, 4.0, 4.0, 4.0), step(80.0, 8.0, 2.0, 12.0)]));
    assert_eq!(curves["demand"], json!([step(120.0, 6.0, 6.0, 6.0), step(60.0, 3.0, 0.0, 9.0)]));
    assert_eq!(["price", "outsidePrice", "importLimit"].map(|field| number(&curves[field])), [80.0, 30.0, 0.0]);

    let own =
        server.enroll("home", "home", "island").get(&format!("/market/prices/local?from={}", stamp("12:00"))).await;
    assert_eq!((own["prices"].as_array().unwrap().len(), price_in(&own, "island", "12:00")), (96, 80.0));
}

#[tokio::test(flavor = "multi_thread")]
async fn random_books_keep_the_limits_and_leave_no_bidder_wishing_otherwise() {
    let server = Server::start("08:00");
    let (operator, mut random) = (server.operator(), StdRng::seed_from_u64(7));
    server.set_hourly_prices("12:00", &[50.0, -20.0]).await;
    let tree = [("", ""), ("a", ""), ("a1", "a"), ("a2", "a"), ("b", "")];
    let (slots, mut congested) = (["12:00", "12:15", "13:00"], 0);
    for _book in 0..15 {
        let limits = tree.map(|_| [(); 2].map(|()| [0, 4, 12, 40][random.random_range(0..4)]));
        let rows = tree.iter().zip(limits).map(|((name, parent), [import, export])| {
            format!(
                "{name},{parent},0,{import},{export},{},{}\n",
                random.random_range(0..3) * 5,
                random.random_range(0..2)
            )
        });
        operator.put("/market/grid", WITH_FEES.to_owned() + &rows.collect::<String>()).await;
        let bids = Vec::from_iter((0..60).map(|id| {
            let (kwh, price) = (random.random_range(-4.0..4.0), f64::from(random.random_range(-4..12) * 10));
            at_location(tree[random.random_range(0..5)].0, bid(&id.to_string(), slots[id % 3], kwh, price))
        }));
        operator.post(BIDS, json!(bids)).await;
        let cleared = clear(&server).await;
        let published = operator.get(&format!("/market/prices/local?from={}", stamp("12:00"))).await;

        let mut flows = HashMap::<_, f64>::new();
        for (index, (bid, accepted)) in bids.iter().zip(column(&cleared["bids"], "accepted")).enumerate() {
            let (location, slot) = (bid["location"].as_str().unwrap(), slots[index % 3]);
            let (price, sign) = (price_in(&cleared, location, slot), if bid["side"] == "buy" { 1.0 } else { -1.0 });
            assert_eq!(price_in(&published, location, slot), price);
            let gain = sign * (number(&bid["price"]) - price);
            assert!(gain >= 0.0 || accepted == 0.0, "{bid} loses at {price}");
            assert!(gain <= 0.0 || (accepted - number(&bid["energy"])).abs() < 1e-5, "{bid} would gain at {price}");
            congested += usize::from(gain == 0.0);
            for area in (0..5).filter(|&area| location.starts_with(tree[area].0)) {
                *flows.entry((area, slot)).or_default() += sign * accepted * 4.0;
            }
        }
        for ((area, _), kw) in flows {
            assert!(kw < f64::from(limits[area][0]) + 1e-3 && -kw < f64::from(limits[area][1]) + 1e-3, "{kw}");
        }
    }
    assert!(congested > 50, "only {congested} bids set a price");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_that_flex_offers_fill_keeps_its_price_once_they_are_firm() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[90.0, 10.0, 40.0]).await;
    server.set_grid(",street,0,10,,\n,house,0,,,street\n,other,0,10,,\n").await;
    let home = server.enroll("home", "home", "house");
    home.post("/aggregator/flexoffers", json!(["1", "2"].map(|id| car(id, "09:00", 3, 10.0, 7.5)))).await;
    server.advance("08:10").await;
    let price = published(&server, "street", "10:00").await;
    assert!((price - 40.0).abs() < 1.0, "one more kWh would have to go to the hour at 40, not {price}");

    server.advance("09:05").await;
    server.operator().post("/aggregator/schedule", "").await;
    server.operator().post(BIDS, json!([at_location("other", bid("1", "10:00", 1.0, 20.0))])).await;
    server.advance("12:00").await;
    for (location, right) in [("street", price), ("house", price), ("other", 10.0)] {
        assert_eq!(published(&server, location, "10:00").await, right, "{location}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_that_cannot_be_kept_has_the_cap_for_as_long_as_that_lasts() {
    let server = Server::start("08:00");
    server.operator().put(SETTINGS, json!({"priceCap": 700})).await;
    server.set_hourly_prices("12:00", &[50.0, 50.0]).await;
    server.set_grid(",street,6,4,,\n").await;
    let cleared = clear(&server).await;
    assert_eq!((price_in(&cleared, "street", "12:00"), number(&cleared["overloads"][0]["kwh"])), (700.0, 0.5));
    server.operator().post(BIDS, json!([at_location("street", bid("diesel", "12:00", -2.0, 300.0))])).await;
    server.advance("08:01").await;
    assert_eq!(result(&server.operator(), "diesel").await, (0.5, 300.0));
    server.set_grid(",street,4,4,,\n").await;
    server.advance("08:02").await;
    assert_eq!(published(&server, "street", "12:15").await, 50.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn past_prices_keep_their_fees_and_follow_an_outside_price_that_comes_late() {
    let server = Server::start("08:00");
    let operator = server.operator();
    server.set_hourly_prices("06:00", &[50.0, 50.0]).await;
    operator.put("/market/grid", format!("{WITH_FEES}street,,0,,,20,5\nisland,,0,0,0,,\n")).await;
    let bids = [("street", "sun", -1.0, 0.0), ("island", "a", 1.0, 70.0), ("island", "b", -2.0, 65.0)];
    operator.post(BIDS, json!(bids.map(|(at, id, kwh, price)| at_location(at, bid(id, "09:00", kwh, price))))).await;
    let fed_in = json!({"street": [{"start": stamp("09:30"), "energy": [-1]}]});
    operator.put("/market/position", json!({"macroOffers": [], "firm": fed_in})).await;
    server.advance("09:35").await;
    assert_eq!(published(&server, "street", "09:30").await, 45.0, "what flows out pays the export fee");
    operator.put("/market/grid", format!("{WITH_FEES}street,,0,,,1,1\n")).await;
    let street = async || {
        let all = operator.get(&format!("/market/prices/local?from={}&location=street", stamp("09:00"))).await;
        let at = |slot: usize| all["prices"][slot].clone();
        ([0, 1, 4].map(|slot| [number(&at(slot)["price"]), number(&at(slot)["fees"])]), at(0)["estimated"] == true)
    };
    assert_eq!(street().await, ([[45.0, -5.0], [70.0, 20.0], [51.0, 1.0]], true));

    server.advance("10:00").await;
    server.set_hourly_prices("09:00", &[100.0, 100.0]).await;
    server.advance("10:01").await;
    assert_eq!(street().await, ([[95.0, -5.0], [120.0, 20.0], [101.0, 1.0]], false));
    assert_eq!((published(&server, "island", "09:00").await, result(&operator, "sun").await), (65.0, (1.0, 45.0)));
    operator.assert_refused("GET", "/market/prices/local?to=2031-01-01T00:00:00Z", "", 400, "shorter").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_fees_a_car_takes_its_own_homes_sun_first() {
    let server = Server::start("08:00");
    server.set_hourly_prices("09:00", &[40.0, 50.0]).await;
    let sun = format!("{},{},house,-4,,\n", stamp("10:00"), stamp("11:00"));
    let grid = format!("start,end,location,base_kw,import_fee,export_fee\n,,house,0,100,0\n{sun}");
    server.operator().put("/market/grid", grid).await;
    let home = server.enroll("home", "home", "house");
    home.post("/aggregator/flexoffers", car("car", "09:00", 2, 10.0, 6.0)).await;
    server.advance("08:01").await;
    assert_eq!(hourly(&home.get("/aggregator/flexoffers/car").await), [2.0, 4.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operators_objective_reaches_the_homes_schedules() {
    let server = Server::start("08:00");
    let operator = server.operator();
    server.set_hourly_prices("09:00", &[10.0, 90.0]).await;
    let cars = Vec::from_iter((0..30).map(|id| car(&id.to_string(), "09:00", 2, 8.0, 4.0)));
    operator.post("/aggregator/flexoffers", json!(cars)).await;
    let quarters = (0..8).map(|at| (format!("{:02}:{:02}", 9 + at / 4, at % 4 * 15), if at < 4 { 20 } else { 100 }));
    let target = Vec::from_iter(quarters.map(|(start, kw)| json!({"start": stamp(&start), "kw": kw})));
    let cases =
        [(json!("cost"), [120.0, 0.0]), (json!("flat"), [60.0, 60.0]), (json!({"target": target}), [20.0, 100.0])];
    for (minute, (objective, right)) in (1..).zip(cases) {
        operator.put(SETTINGS, json!({"objective": objective})).await;
        server.advance(&format!("08:0{minute}")).await;
        let offers = operator.get("/aggregator/flexoffers").await;
        let load = [0, 1].map(|hour| offers["flexOffer"].as_array().unwrap().iter().map(|car| hourly(car)[hour]).sum());
        assert!(
            load.iter().zip(right).all(|(load, right): (&f64, _)| (load - right).abs() < 0.6),
            "{objective}: {load:?}"
        );
    }
    for (bad, words) in
        [(json!({"gateMinutes": 0}), "gateMinutes"), (json!({"priceCap": 0}), "priceCap"), (json!({"gate": 5}), "gate")]
    {
        operator.assert_refused("PUT", SETTINGS, bad, 400, words).await;
    }
}
