//! A local server that answers as ENTSO-E, Energy-Charts and aWATTar do, and serves a file a day.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::get,
};
use chrono::{NaiveDateTime, TimeDelta, Timelike};
use flexoffer::Time;
use serde_json::{Value, json};

pub const TOKEN: &str = "7f3a-secret/token+0c41";

type Keys = Query<HashMap<String, String>>;

#[derive(Clone)]
pub struct Publisher {
    pub url: String,
    state: Arc<Mutex<Published>>,
}

#[derive(Default)]
struct Published {
    until: Time,
    requests: usize,
    /// The next answers, whatever is asked.
    faults: VecDeque<Response>,
}

impl Publisher {
    pub async fn start(until: Time) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let publisher = Self { url, state: Arc::new(Mutex::new(Published { until, ..Published::default() })) };
        let routes = Router::new()
            .route("/entsoe", get(entsoe))
            .route("/energy-charts", get(energy_charts))
            .route("/awattar", get(awattar))
            .route("/file", get(file))
            .layer(from_fn_with_state(publisher.clone(), count_or_fail))
            .with_state(publisher.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        publisher
    }

    pub fn publish(&self, until: Time) {
        self.state.lock().unwrap().until = until;
    }

    pub fn fail_once(&self, answer: impl IntoResponse) {
        self.state.lock().unwrap().faults.push_back(answer.into_response());
    }

    /// Since the last look.
    pub fn requests(&self) -> usize {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// Each hour's price is its hour of the day in UTC.
    fn hours(&self, start: Time, end: Time) -> Vec<(Time, u32)> {
        let end = end.min(self.state.lock().unwrap().until);
        let hours = (0..).map(|hour| start + TimeDelta::hours(hour)).take_while(|time| *time < end);
        hours.map(|time| (time, time.hour())).collect()
    }
}

async fn count_or_fail(State(publisher): State<Publisher>, request: Request, next: Next) -> Response {
    let fault = {
        let mut state = publisher.state.lock().unwrap();
        state.requests += 1;
        state.faults.pop_front()
    };
    match fault {
        Some(fault) => fault,
        None => next.run(request).await,
    }
}

pub fn acknowledgement(text: &str) -> String {
    format!(
        "<Acknowledgement_MarketDocument><Reason><code>999</code><text>{text}</text></Reason>\
         </Acknowledgement_MarketDocument>"
    )
}

async fn entsoe(State(publisher): State<Publisher>, Query(keys): Keys) -> Response {
    if keys["securityToken"] != TOKEN {
        return (StatusCode::UNAUTHORIZED, "<html><body>Unauthorized</body></html>").into_response();
    }
    if keys["documentType"] != "A44" || keys["in_Domain"] != keys["out_Domain"] {
        return (StatusCode::BAD_REQUEST, acknowledgement("The parameters do not go together")).into_response();
    }
    let time = |key| NaiveDateTime::parse_from_str(&keys[key], "%Y%m%d%H%M").unwrap().and_utc();
    let hours = publisher.hours(time("periodStart"), time("periodEnd"));
    if hours.is_empty() {
        return acknowledgement("No matching data found").into_response();
    }
    let series = hours.chunks(24).map(|day| {
        let [start, end] = [day[0].0, day[0].0 + TimeDelta::days(1)].map(|time| time.format("%FT%RZ"));
        let point = |(position, (_, price)): (u32, &(Time, u32))| {
            format!("<Point><position>{position}</position><price.amount>{price}</price.amount></Point>")
        };
        format!(
            "<TimeSeries><in_Domain.mRID>{}</in_Domain.mRID><currency_Unit.name>EUR</currency_Unit.name>\
             <price_Measure_Unit.name>MWH</price_Measure_Unit.name><curveType>A03</curveType><Period><timeInterval>\
             <start>{start}</start><end>{end}</end></timeInterval><resolution>PT60M</resolution>\
             {}</Period></TimeSeries>",
            keys["in_Domain"],
            String::from_iter((1..).zip(day).map(point))
        )
    });
    format!("<Publication_MarketDocument><type>A44</type>{}</Publication_MarketDocument>", String::from_iter(series))
        .into_response()
}

async fn energy_charts(State(publisher): State<Publisher>, Query(keys): Keys) -> Response {
    let time = |key: &str| Time::from_timestamp(keys[key].parse().unwrap(), 0).unwrap();
    let hours = publisher.hours(time("start"), time("end"));
    if hours.is_empty() || keys["bzn"] != "DE-LU" {
        return (StatusCode::NOT_FOUND, "no content available").into_response();
    }
    let (seconds, prices): (Vec<_>, Vec<_>) = hours.iter().map(|&(time, price)| (time.timestamp(), price)).unzip();
    Json(json!({"unix_seconds": seconds, "price": prices, "unit": "EUR / MWh"})).into_response()
}

async fn awattar(State(publisher): State<Publisher>, Query(keys): Keys) -> Json<Value> {
    let time = |key: &str| Time::from_timestamp_millis(keys[key].parse().unwrap()).unwrap();
    let rows = publisher.hours(time("start"), time("end")).into_iter().map(|(time, price)| {
        let start = time.timestamp_millis();
        json!({"start_timestamp": start, "end_timestamp": start + 3_600_000, "marketprice": price, "unit": "Eur/MWh"})
    });
    Json(json!({"object": "list", "data": Value::from_iter(rows)}))
}

async fn file(State(publisher): State<Publisher>, Query(keys): Keys, headers: HeaderMap) -> Response {
    if headers.get("authorization").is_none_or(|header| *header != format!("Bearer {TOKEN}")) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let start = format!("{}T00:00:00+01:00", keys["day"]).parse().unwrap();
    let hours = publisher.hours(start, start + TimeDelta::days(1));
    if hours.is_empty() {
        return StatusCode::NO_CONTENT.into_response();
    }
    let rows = hours.iter().map(|(time, price)| format!("{},{price}\n", time.to_rfc3339()));
    format!("start,price\n{}", String::from_iter(rows)).into_response()
}
