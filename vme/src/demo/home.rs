//! One simulated home. It talks to its agent by HTTP, with its own token, as a real one would.

use anyhow::Result;
use flexoffer::{Energy, Power, Slot};
use flexoffer_agent::{Device, Kind, Program};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;
use serde::de::IgnoredAny;
use vme_core_services::{Enrolled, Enrolment};
use vme_service::Role;

use super::world::{self, DAY};
use crate::client::Http;

const HOUR: i64 = 4;

pub struct Home {
    http: Http,
    random: StdRng,
    charger: Option<Power>,
    heat_demand: Option<Power>,
    battery: Option<Energy>,
    solar_peak: Option<Power>,
    washer_free_from: Slot,
}

impl Home {
    pub async fn enroll(operator: &Http, index: usize) -> Result<Self> {
        let (name, location) = (format!("home-{}", index + 1), Some(world::feeder(index)));
        let form = Enrolment { name, role: Role::Home, location, jid: None, hosts: Vec::new() };
        let enrolled: Enrolled = operator.json(Method::POST, "/authorization/mgmt/identities", &form).await?;
        let mut random = StdRng::seed_from_u64(index as u64);
        let mut some = |share, choices: [f64; 3]| random.random_bool(share).then(|| choices[random.random_range(0..3)]);
        let home = Self {
            http: operator.with_token(enrolled.token),
            charger: some(0.4, [3.7, 7.4, 11.0]).map(Power),
            heat_demand: some(0.3, [0.6, 0.8, 1.1]).map(Power),
            battery: some(0.15, [5.0, 10.0, 13.5]).map(Energy),
            solar_peak: some(0.35, [3.0, 5.0, 7.0]).map(Power),
            washer_free_from: Slot(0),
            random,
        };
        let program = |name: &str, kwh: &[f64]| Program {
            name: name.into(),
            energy_kwh: kwh.iter().copied().map(Energy).collect(),
        };
        let programs = vec![program("cotton", &[0.5, 0.45, 0.06, 0.05, 0.05, 0.12]), program("quick", &[0.4, 0.08])];
        home.describe("washer", Kind::Appliance { programs }).await?;
        Ok(home)
    }

    /// Does what its people do in this slot.
    pub async fn live(&mut self, now: Slot) -> Result<()> {
        let hour = world::hour(now);
        if hour == 12.0 {
            self.offer_the_day(now + HOUR).await?;
        }
        // Later in the evening the cars' schedules are firm, and may have filled the night up to the limit.
        let laundry_time = (7.0..=20.0).contains(&hour) && hour.fract() == 0.0;
        if laundry_time && self.washer_free_from <= now && self.random.random_bool(0.04) {
            let hours = self.random.random_range(9..15);
            let program = if self.random.random_bool(0.7) { "cotton" } else { "quick" };
            self.post(&format!("/agent/ders/washer/flexoffer/{}?program={program}", hours * 60)).await?;
            self.washer_free_from = now + hours * HOUR;
        }
        Ok(())
    }

    /// Offers the 24 hours from `start`, which is 13:00.
    async fn offer_the_day(&mut self, start: Slot) -> Result<()> {
        let day = start..start + DAY;
        let mut offers = Vec::new();
        if let Some(power_kw) = self.charger {
            let mut between = |from, to| start + self.random.random_range(from * HOUR..to * HOUR);
            let at_home = between(3, 8)..between(17, 20);
            offers.push((
                "car",
                Kind::Ev { power_kw, energy_kwh: Energy(self.random.random_range(5.0..24.0)) },
                at_home,
            ));
        }
        if let Some(usual) = self.heat_demand {
            let demand_kw = usual * self.random.random_range(0.8..1.2);
            offers.push((
                "heat-pump",
                Kind::HeatPump { power_kw: usual * 3.0, demand_kw, storage_kwh: Energy(2.5) },
                day.clone(),
            ));
        }
        if let Some(capacity_kwh) = self.battery {
            let power_kw = Power(capacity_kwh.0.min(10.0) / 2.0);
            let battery = Kind::Battery { power_kw, capacity_kwh, stored_kwh: capacity_kwh * 0.5, efficiency: 0.95 };
            offers.push(("battery", battery, day.clone()));
        }
        if let Some(peak) = self.solar_peak {
            let forecast_kw =
                Slot::each(day.clone()).map(|slot| (slot.start(), peak * world::sunshine(slot))).collect();
            offers.push(("solar", Kind::Solar { forecast_kw }, day));
        }
        for (id, kind, window) in offers {
            self.describe(id, kind).await?;
            self.post(&format!("/agent/flexoffers/{id}/{}/{}", window.start, window.end)).await?;
        }
        Ok(())
    }

    async fn describe(&self, id: &str, kind: Kind) -> Result<IgnoredAny> {
        self.http
            .json(Method::PUT, &format!("/agent/ders/{id}"), &Device { id: id.into(), controller: None, kind })
            .await
    }

    async fn post(&self, path: &str) -> Result<IgnoredAny> {
        self.http.send(Method::POST, path, "").await
    }
}
