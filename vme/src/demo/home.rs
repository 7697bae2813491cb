//! One simulated home. It talks to its agent by HTTP, with its own token, as a real one would.

use anyhow::Result;
use flexoffer::{Energy, Slot};
use flexoffer_agent::{Reading, Setpoint};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;
use serde::{Serialize, de::IgnoredAny};
use serde_json::json;
use vme_core_services::{Enrolled, Enrolment};
use vme_service::{Problem, Role};

use super::{
    devices::Thing,
    world::{self, HOUR},
};
use crate::client::Http;

/// How often the devices hand in their readings.
const SLOTS_PER_REPORT: i64 = 2 * HOUR;

pub struct Home {
    pub name: String,
    /// Each with the readings that it has yet to hand in.
    pub things: Vec<(Thing, Vec<Reading>)>,
    http: Http,
    random: StdRng,
    washer_free_from: Slot,
}

impl Home {
    pub async fn enroll(operator: &Http, index: usize, now: Slot) -> Result<Self> {
        let (name, location) = (format!("home-{}", index + 1), Some(world::feeder(index)));
        let form = Enrolment { name: name.clone(), role: Role::Home, location, jid: None, hosts: Vec::new() };
        let enrolled: Enrolled = operator.json(Method::POST, "/authorization/mgmt/identities", &form).await?;
        let mut random = StdRng::seed_from_u64(index as u64);
        let things = Thing::of_a_home(&mut random).into_iter().map(|thing| (thing, Vec::new())).collect();
        let home = Self { name, things, http: operator.with_token(enrolled.token), random, washer_free_from: Slot(0) };
        let _: IgnoredAny = home.http.json(Method::PUT, "/agent/home", &json!({"timezone": "UTC"})).await?;
        for (thing, _) in &home.things {
            tell(&home.http, Method::PUT, thing, "", &thing.description(now)).await?;
        }
        Ok(home)
    }

    /// Does what its people and its sensors do at the start of this slot.
    pub async fn live(&mut self, now: Slot) -> Result<()> {
        let hour = world::hour(now);
        for (thing, readings) in &mut self.things {
            if now.0 % SLOTS_PER_REPORT == 0 && !readings.is_empty() {
                tell(&self.http, Method::POST, thing, "/readings", &std::mem::take(readings)).await?;
            }
            if let Some(status) = thing.sense(now, &mut self.random) {
                tell(&self.http, Method::PUT, thing, "/status", &status).await?;
            }
            if hour == 12.0 && matches!(thing, Thing::Solar(_)) {
                tell(&self.http, Method::PUT, thing, "", &thing.description(now)).await?;
            }
        }
        let laundry_time = (7.0..=23.0).contains(&hour) && hour.fract() == 0.0;
        if laundry_time && self.washer_free_from <= now && self.random.random_bool(0.035) {
            let hours = self.random.random_range(9..15);
            let program = if self.random.random_bool(0.7) { "cotton" } else { "quick" };
            tell(
                &self.http,
                Method::POST,
                &Thing::Washer,
                &format!("/flexoffer/{}?program={program}", hours * 60),
                &(),
            )
            .await?;
            self.washer_free_from = now + hours * HOUR;
        }
        Ok(())
    }

    /// Has each device follow its setpoint through a slot, and gives what each drew.
    pub fn draw(&mut self, slot: Slot, setpoint: impl Fn(&str, &str) -> Setpoint) -> Vec<Energy> {
        let draw = |(thing, readings): &mut (Thing, Vec<Reading>)| {
            let setpoint = setpoint(&self.name, thing.id());
            let energy = thing.draw(slot, setpoint);
            // A washer that waits is metered too, or its bill would lack those readings.
            if setpoint.until.is_some() || matches!(thing, Thing::Washer) && slot < self.washer_free_from {
                readings.push(Reading { start: slot.start(), end: (slot + 1).start(), energy, estimated: false });
            }
            energy
        };
        self.things.iter_mut().map(draw).collect()
    }
}

/// A visitor of the dashboard may have booked the washer first, or removed the device or the home.
async fn tell(agent: &Http, method: Method, thing: &Thing, path: &str, body: &impl Serialize) -> Result<()> {
    match agent.json(method, &format!("/agent/ders/{}{path}", thing.id()), body).await {
        Err(error) if error.downcast_ref().is_some_and(Problem::is_final) => {
            tracing::warn!("a simulated {} was refused: {error}", thing.id());
            Ok(())
        }
        answer => answer.map(|_: IgnoredAny| ()),
    }
}
