//! What the services have on record, as the operator reads it.

use std::collections::BTreeMap;

use flexoffer::{Offer, Parsed, Slot, WireSchedule};
use serde_json::Value;
use vme_service::messages::Outlook;

use super::rig::Cluster;
use crate::harness::at;

pub const AGGREGATORS: [&str; 2] = ["aggregator", "aggregator2"];

/// Offers by owner and id.
pub type Book = BTreeMap<(String, String), Value>;

impl Cluster {
    /// All pages of a list.
    pub async fn list(&self, service: &str, path: &str, field: &str) -> Vec<Value> {
        let (mut all, mut after) = (Vec::new(), "0".to_owned());
        loop {
            let separator = if path.contains('?') { '&' } else { '?' };
            let page = self.operator(service).get(&format!("{path}{separator}after={after}")).await;
            all.extend_from_slice(page[field].as_array().unwrap());
            let Some(next) = page["next"].as_str() else { return all };
            after = next.into();
        }
    }

    pub async fn events(&self, kind: &str) -> Vec<Value> {
        self.list("core", &format!("/eventhandler/events?event_type={kind}"), "data").await
    }

    /// The offers that a service has not let go of.
    pub async fn book(&self, service: &str) -> Book {
        let offers = self.list(service, &format!("/{service}/flexoffers"), "flexOffer").await;
        let key = |offer: &Value| ["owner", "id"].map(|key| offer[key].as_str().unwrap().to_owned()).into();
        offers.into_iter().filter(|offer| offer["state"] != "canceled").map(|offer| (key(&offer), offer)).collect()
    }

    /// The kW that the market has sold in each slot from `from` to `to`.
    pub async fn sold(&self, from: &str, to: &str) -> Vec<f64> {
        let outlook: Outlook = serde_json::from_value(self.operator("market").get("/market/outlook").await).unwrap();
        slots(from, to).map(|slot| to_the_watt(outlook.grid.locations()[0].at(slot).base.0)).collect()
    }
}

/// The kW of these offers' schedules in each slot from `from` to `to`.
pub fn scheduled<'a>(offers: impl IntoIterator<Item = &'a Value>, from: &str, to: &str) -> Vec<f64> {
    let mut load = BTreeMap::<Slot, f64>::new();
    for shown in offers {
        let Ok(wire) = serde_json::from_value::<WireSchedule>(shown["flexOfferSchedule"].clone()) else { continue };
        let Parsed::Offer(offer) = Offer::parse(&shown.to_string()) else { panic!("no offer: {shown}") };
        let schedule = offer.read_schedule(&wire).unwrap();
        offer.spread(&schedule).for_each(|(slot, kwh)| *load.entry(slot).or_default() += kwh.over(Slot::LENGTH).0);
    }
    slots(from, to).map(|slot| to_the_watt(load.get(&slot).copied().unwrap_or_default())).collect()
}

fn slots(from: &str, to: &str) -> impl Iterator<Item = Slot> {
    Slot::each(Slot::containing(at(from))..Slot::containing(at(to)))
}

fn to_the_watt(kw: f64) -> f64 {
    (kw * 1000.0).round() / 1000.0
}
