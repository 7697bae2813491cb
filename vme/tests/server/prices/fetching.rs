use axum::http::StatusCode;
use chrono::TimeDelta;
use flexoffer::Time;
use serde_json::{Value, json};

use super::publisher::{Publisher, TOKEN, acknowledgement};
use crate::harness::{Server, assert_fails, at, hourly_prices, stamp};

/// The end of the auction's day, so many days after the tests' day.
fn end_of_day(days: i64) -> Time {
    at("23:00") + TimeDelta::days(days)
}

fn launch(server: &mut Server, time: &str, flags: &[&str]) {
    server.kill();
    server.variables = vec![("VME_PRICE_TOKEN", TOKEN)];
    server.launch(&[&["--simulated-time", &stamp(time)], flags].concat());
}

async fn source_at(server: &Server, time: &str) -> Value {
    server.advance(time).await;
    server.operator().get("/market/prices/source").await
}

async fn count(server: &Server, path: &str, key: &str) -> usize {
    server.operator().get(path).await[key].as_array().unwrap().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_source_is_asked_until_tomorrows_prices_are_out() {
    let sources = ["entsoe", "energy-charts", "awattar", "file"].map(async |name| {
        let (publisher, mut server) = (Publisher::start(end_of_day(0)).await, Server::unstarted());
        let (api, url) = (format!("{}/{name}", publisher.url), format!("{}/file?day={{date}}", publisher.url));
        let named = ["--price-source", name, "--price-area", "de", "--price-api", &api];
        let (flags, per_try) = if name == "file" { (&["--price-source", &url][..], 2) } else { (&named[..], 1) };
        launch(&mut server, "11:30", flags);
        let source = source_at(&server, "11:59").await;
        assert_eq!(
            (&source["lastSuccess"], &source["lastError"], &source["nextTry"], publisher.requests()),
            (&json!(stamp("11:30")), &Value::Null, &json!(stamp("12:00")), 1),
            "{name}"
        );

        let source = source_at(&server, "12:20").await;
        assert_eq!((&source["nextTry"], publisher.requests()), (&json!(stamp("12:30")), 2 * per_try), "{name}");
        let cause = if name == "file" { "204 No Content" } else { "from 2030-03-05T23:00:00Z on are not out yet" };
        assert!(source["lastError"].as_str().unwrap().contains(cause), "{source}");

        publisher.publish(end_of_day(1));
        let source = source_at(&server, "13:00").await;
        assert_eq!((&source["nextTry"], publisher.requests()), (&json!("2030-03-06T12:00:00Z"), per_try), "{name}");
        let prices = server.operator().get("/market/prices").await["prices"].take();
        assert_eq!(
            (&prices[191], &prices[192]),
            (&json!({"start": "2030-03-06T22:45:00Z", "price": 22.0}), &Value::Null)
        );
        // The tries that brought nothing new left no trace.
        let audit = server.operator().get("/authorization/mgmt/audit").await.to_string();
        assert_eq!(audit.matches("prices.set").count(), 2, "{audit}");
    });
    futures::future::join_all(sources).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn failures_keep_the_prices_and_the_token_and_raise_one_alert() {
    let (publisher, mut server) = (Publisher::start(end_of_day(0)).await, Server::unstarted());
    let api = format!("{}/entsoe", publisher.url);
    let flags = ["--price-source", "entsoe", "--price-area", "BE", "--price-api", &api];
    launch(&mut server, "11:45", &flags);
    server.advance("11:46").await;
    let prices = server.operator().get("/market/prices").await;
    let mut said = String::new();

    let quoting = format!("{} securityToken={TOKEN} is wrong", "x".repeat(212));
    publisher.fail_once((StatusCode::BAD_REQUEST, acknowledgement(&quoting)));
    publisher.fail_once((StatusCode::SERVICE_UNAVAILABLE, "down for maintenance"));
    publisher.fail_once("<Publication_MarketDocument><TimeSeries>");
    publisher.fail_once(" ".repeat(17 << 20));
    publisher.fail_once(hourly_prices("23:00", &[1.0; 24]).replace("price", "price (SEK/MWh)"));
    publisher.fail_once(StatusCode::UNAUTHORIZED);
    publisher.fail_once(StatusCode::TOO_MANY_REQUESTS);
    publisher.fail_once((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "Tue, 05 Mar 2030 15:00:00 GMT")]));
    publisher.fail_once((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "5400")]));
    for (time, cause, next) in [
        ("12:00", "400 Bad Request: ENTSO-E sent no prices: xxx", "12:15"),
        ("12:15", "503 Service Unavailable: down for maintenance", "12:30"),
        ("12:30", "line 1", "12:45"),
        ("12:45", "larger than 16 MB", "13:00"),
        ("13:00", "in SEK, but the market's are in EUR", "13:15"),
        ("13:15", "check VME_PRICE_TOKEN", "14:15"),
        ("14:15", "429", "14:30"),
        ("14:30", "429", "15:00"),
        ("15:00", "429", "16:30"),
    ] {
        let source = source_at(&server, time).await;
        assert!(source["lastError"].as_str().unwrap().contains(cause), "{time}: {source}");
        assert_eq!((&source["nextTry"], &source["lastSuccess"]), (&json!(stamp(next)), &json!(stamp("11:45"))));
        said += &source.to_string();
    }
    assert_eq!(publisher.requests(), 10);
    launch(&mut server, "16:00", &flags);
    server.advance("16:29").await;
    assert_eq!((publisher.requests(), server.operator().get("/market/prices").await), (0, prices));

    server.advance("16:59").await;
    assert_eq!(count(&server, "/market/alerts", "alerts").await, 0);
    server.advance("17:40").await;
    let alerts = server.operator().get("/market/alerts").await;
    let detail = "there is no price for 2030-03-05T23:00:00Z";
    assert_eq!(alerts["alerts"], json!([{"id": 1, "rule": "stale-prices", "began": stamp("17:00"), "detail": detail}]));
    publisher.publish(end_of_day(1));
    server.advance("18:00").await;
    assert_eq!(count(&server, "/market/alerts", "alerts").await, 0);
    for kind in ["ALERT_BEGAN", "ALERT_ENDED"] {
        assert_eq!(count(&server, &format!("/eventhandler/events?event_type={kind}"), "data").await, 1, "{kind}");
    }

    said += &(server.operator().get("/authorization/mgmt/audit").await.to_string() + &server.log());
    assert!(said.contains("securityToken=[token]") && !said.contains(&TOKEN[..8]), "{said}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_asks_only_for_days_that_were_missed() {
    let (publisher, mut server) = (Publisher::start(end_of_day(9)).await, Server::unstarted());
    let api = format!("{}/awattar", publisher.url);
    let flags = ["--price-source", "awattar", "--price-area", "AT", "--price-api", &api];
    for (time, requests) in [("08:00", 1), ("09:00", 0)] {
        launch(&mut server, time, &flags);
        server.advance(time).await;
        assert_eq!(publisher.requests(), requests);
    }
    server.kill();
    server.launch(&[&["--simulated-time", "2030-03-09T08:00:00Z"], &flags[..]].concat());
    server.operator().put("/clock/time", json!({"now": "2030-03-09T08:00:00Z"})).await;
    assert_eq!((publisher.requests(), count(&server, "/market/prices", "prices").await), (1, 5 * 96));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missed_day_that_fails_is_reported_and_asked_for_after_the_next_auction() {
    let (publisher, mut server) = (Publisher::start(end_of_day(9)).await, Server::unstarted());
    let url = format!("{}/file?day={{date}}", publisher.url);
    launch(&mut server, "08:00", &["--price-source", &url]);
    server.advance("08:00").await;
    assert_eq!(publisher.requests(), 1);
    server.kill();
    publisher.fail_once(StatusCode::INTERNAL_SERVER_ERROR);
    server.launch(&["--simulated-time", "2030-03-07T11:00:00Z", "--price-source", &url]);
    server.operator().put("/clock/time", json!({"now": "2030-03-07T11:59:00Z"})).await;
    let source = server.operator().get("/market/prices/source").await;
    assert!(source["lastError"].as_str().unwrap().starts_with("prices of 2030-03-06 are missing: "), "{source}");
    assert_eq!(publisher.requests(), 2);

    server.operator().put("/clock/time", json!({"now": "2030-03-07T12:00:00Z"})).await;
    assert_eq!(server.operator().get("/market/prices/source").await["lastError"], Value::Null);
    assert_eq!((publisher.requests(), count(&server, "/market/prices", "prices").await), (3, 4 * 96));
}

#[test]
fn a_source_that_cannot_work_is_refused_at_the_start() {
    let server = Server::unstarted();
    for (flags, words) in [
        ("entsoe --price-area BE --price-api http://127.0.0.1:0", "needs a token in VME_PRICE_TOKEN"),
        ("awattar --price-area FR --price-api http://127.0.0.1:0", "needs a price-area, one of: AT, DE-LU"),
        ("nordpool", "neither entsoe, energy-charts or awattar"),
    ] {
        let mut command = server.command(&["serve", "--price-source"]);
        assert_fails(command.args(flags.split(' ')).env_remove("VME_PRICE_TOKEN").output().unwrap(), 2, words);
    }
}
