//! Prices from publishers' files, sent to the market or fetched by it.

mod fetching;
mod publisher;

use serde_json::json;

use crate::harness::{Server, assert_fails, stamp};

const TWO_AREAS: &str = "HourUTC;HourDK;PriceArea;SpotPriceDKK;SpotPriceEUR
2030-03-05 12:00;2030-03-05 13:00;DK1;373,0;50,0
2030-03-05 12:00;2030-03-05 13:00;DK2;451,3;60,5
2030-03-05 11:00;2030-03-05 12:00;DK1;298,4;40,0
2030-03-05 11:00;2030-03-05 12:00;DK2;-7,5;-1,0
";

#[tokio::test(flavor = "multi_thread")]
async fn a_preview_stores_nothing_and_a_refusal_lists_the_choices() {
    let server = Server::start("08:00");
    let operator = server.operator();
    let (status, problem) = operator.call("PUT", "/market/prices?preview=true", TWO_AREAS).await;
    assert_eq!((status, &problem["needs"], &problem["choices"]), (400, &json!("area"), &json!(["DK1", "DK2"])));

    let read = json!({
        "layout": "Energinet", "area": "DK2", "unit": "EUR/MWh", "currency": "EUR", "stepSeconds": 3600, "slots": 8,
        "from": stamp("11:00"), "to": stamp("13:00"),
    });
    let mut preview = operator.put("/market/prices?preview=true&area=dk2&timezone=", TWO_AREAS).await;
    let prices = preview.as_object_mut().unwrap().remove("prices").unwrap();
    assert_eq!((&preview, &prices[4]), (&read, &json!({"start": stamp("12:00"), "price": 60.5})));
    operator.assert_refused("PUT", "/market/prices?area=DK2&previev=true", TWO_AREAS, 400, "previev").await;
    assert_eq!(operator.get("/market/prices").await["prices"], json!([]));
    assert_eq!(operator.put("/market/prices?area=DK2", TWO_AREAS).await, read);
    assert_eq!(operator.get("/market/prices").await["prices"], prices);

    let in_crowns = TWO_AREAS.replace("SpotPriceEUR", "Other");
    for path in ["/market/prices?area=DK2", "/market/prices?area=DK2&preview=true"] {
        operator.assert_refused("PUT", path, &in_crowns, 409, "in DKK, but the market's are in EUR").await;
    }

    let grid = "start;location;import_limit_kw\n05.03.2030 17:00;feeder;12,5\n";
    let (status, problem) = operator.call("PUT", "/market/grid", grid).await;
    assert_eq!((status, &problem["needs"], &problem["choices"][0]), (400, &json!("timezone"), &json!("UTC")));
    operator.assert_refused("PUT", "/market/grid?timezone=Mars", grid, 400, "time zone database").await;
    let before = operator.get("/market/grid").await;
    let preview = operator.put("/market/grid?timezone=Europe/Oslo&preview=true", grid).await;
    assert_eq!(operator.get("/market/grid").await, before);
    assert_eq!(operator.put("/market/grid?timezone=Europe/Oslo", grid).await, json!({"locations": 2}));
    assert_eq!(preview, json!({"locations": 2, "grid": operator.get("/market/grid").await}));
    assert_eq!(preview["grid"]["locations"][1]["importLimitKw"]["start"], stamp("16:00"));

    let readings = "owner;device;start;energy\nanna;main;05.03.2030 08:00;1,5\n";
    server.enroll("anna", "home", "");
    assert_eq!(operator.post("/market/readings?minutes=15&timezone=Europe/Oslo", readings).await["accepted"], 1);
    assert_eq!(operator.get("/market/prices/source").await, json!({"source": null}));
}

#[test]
fn the_command_asks_for_an_area_and_says_what_it_read() {
    let server = Server::unstarted();
    std::fs::write(server.path("two.csv"), TWO_AREAS).unwrap();
    assert_fails(server.command(&["prices", "two.csv"]).output().unwrap(), 2, "--area or ?area= from: DK1, DK2");
    let output = server.command(&["prices", "two.csv", "--area", "DK1"]).output().unwrap();
    assert!(output.stdout.starts_with(b"start,price\n2030-03-05T11:00:00Z,40\n"));
    assert_eq!(
        String::from_utf8(output.stderr).unwrap(),
        "Read prices: layout Energinet; area DK1; unit EUR/MWh; currency EUR; times in UTC; step 60 minutes; \
         8 quarter-hours from 2030-03-05T11:00:00Z to 2030-03-05T13:00:00Z.\n"
    );
}
