//! What a device that follows its setpoint would draw.

use std::ops::Range;

use chrono::TimeDelta;
use flexoffer::Time;
use serde_json::{Value, json};

use crate::harness::{Caller, Server, at};

/// The device `it` of a home, at an agent whose clock the test moves.
pub struct Watch {
    pub home: Caller,
    pub clock: Caller,
    pub now: Time,
    /// When it was on, and at how many kW.
    pub runs: Vec<(Range<Time>, f64)>,
}

impl Watch {
    pub async fn of(server: &Server, device: Value) -> Self {
        let (home, clock) = (server.enroll("home-1", "home", ""), server.operator());
        home.put("/agent/ders/it", device).await;
        let now = serde_json::from_value(clock.get("/clock/time").await["now"].take()).unwrap();
        Self { home, clock, now, runs: Vec::new() }
    }

    pub async fn offer(&self, from: &str, to: &str) -> Value {
        self.home.post(&format!("/agent/flexoffers/it/{:?}/{:?}", at(from), at(to)), "").await
    }

    pub async fn report(&self, status: Value) -> Value {
        self.home.put("/agent/ders/it/status", status).await
    }

    pub async fn reason(&self) -> String {
        self.home.get("/agent/flexoffers/it-1").await["stateReason"].as_str().unwrap_or_default().into()
    }

    /// Kills the server, and starts it again with its clock at `time`.
    pub fn restart(&mut self, server: &mut Server, time: &str) {
        self.restart_at(server, at(time));
    }

    pub fn restart_at(&mut self, server: &mut Server, time: Time) {
        server.kill();
        server.launch(&["--simulated-time", &time.to_rfc3339()]);
        (self.home, self.clock, self.now) = (server.http_as("home-1"), server.operator(), time);
    }

    pub async fn until(&mut self, time: &str) {
        self.until_time(at(time)).await;
    }

    /// Moves the clock on, and looks at the setpoint each quarter-hour and whenever it runs out.
    pub async fn until_time(&mut self, end: Time) {
        loop {
            self.clock.put("/clock/time", json!({"now": self.now})).await;
            if self.now >= end {
                return;
            }
            let setpoint = self.home.get("/agent/ders/it").await["setpoint"].take();
            let until: Option<Time> = serde_json::from_value(setpoint["until"].clone()).unwrap();
            let next = (flexoffer::Slot::containing(self.now) + 1).start().min(end).min(until.unwrap_or(end));
            assert!(next > self.now, "{setpoint} is stale at {}", self.now);
            let kw = setpoint["powerKw"].as_f64().unwrap();
            match self.runs.last_mut() {
                Some((run, last)) if (run.end, *last) == (self.now, kw) => run.end = next,
                _ if kw != 0.0 => self.runs.push((self.now..next, kw)),
                _ => {}
            }
            self.now = next;
        }
    }

    /// Such as `09:00-10:00 2 kW`.
    pub fn told(&self) -> Vec<String> {
        let written = |(run, kw): &(Range<Time>, f64)| {
            format!("{}-{} {} kW", run.start.format("%R"), run.end.format("%R"), (kw * 100.0).round() / 100.0)
        };
        self.runs.iter().map(written).collect()
    }

    /// To the watt-hour.
    pub fn kwh(&self, within: Range<Time>) -> f64 {
        let time = |run: &Range<Time>| (run.end.min(within.end) - run.start.max(within.start)).max(TimeDelta::zero());
        (self.runs.iter().map(|(run, kw)| kw * time(run).as_seconds_f64() / 3.6).sum::<f64>()).round() / 1000.0
    }

    pub fn total_kwh(&self) -> f64 {
        self.kwh(Time::MIN_UTC..Time::MAX_UTC)
    }

    /// To a ten-thousandth, at prices that each hold for so many minutes.
    pub fn cost(&self, from: &str, minutes: i64, prices: &[f64]) -> f64 {
        let start = |step: i64| at(from) + TimeDelta::minutes(step * minutes);
        let each = (0..).zip(prices).map(|(step, price)| self.kwh(start(step)..start(step + 1)) * price);
        (each.sum::<f64>() * 10.0).round() / 10_000.0
    }
}
