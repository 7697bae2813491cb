//! What energy costs at each location: the published local prices, which are also those of the bills.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

use flexoffer::{Conditions, Energy, Grid, Price, Slot};
use serde::{Deserialize, Serialize};
use vme_migrations::{Read, Row};
use vme_service::Result;

use crate::Market;

/// The prices of one slot.
pub(crate) struct Tariff {
    pub slot: Slot,
    /// The grid that held in this slot, with its tree and its fees.
    pub grid: Arc<Grid>,
    pub outside: Price,
    /// The outside price is not known yet. Once it is, it changes the local prices that no limit cuts off from it.
    pub estimated: bool,
    /// For each of the grid's locations, with fees and congestion in it.
    pub local: Vec<Price>,
}

/// A bid as far as it was accepted.
pub(crate) struct Trade {
    pub owner: String,
    pub id: String,
    pub slot: Slot,
    pub location: String,
    /// Positive if bought, negative if sold.
    pub energy: Energy,
    /// The local price when the gate closed. It stays, also if the outside price is corrected later.
    pub price: Price,
}

/// How a clearing has priced a location, where that is not its parent's price plus the usual fee.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Departure {
    /// Its parent's price plus this.
    Step(f64),
    /// A limit cuts it off from its parent's price.
    Own(Price),
}

pub(crate) type Departures = BTreeMap<String, Departure>;

/// The fee on one more kWh, if nothing flows but the base load.
fn usual_step(at: Conditions) -> f64 {
    if at.base.0 < 0.0 { -at.export_fee.0 } else { at.import_fee.0 }
}

impl Tariff {
    fn new(slot: Slot, grid: Arc<Grid>, outside: Price, estimated: bool, departures: &Departures) -> Self {
        let mut local: Vec<Price> = Vec::with_capacity(grid.locations().len());
        for location in grid.locations() {
            let above = location.parent.map_or(outside, |parent| local[parent]);
            local.push(match departures.get(&location.name) {
                Some(&Departure::Own(price)) => price,
                Some(&Departure::Step(step)) => Price(above.0 + step),
                None => Price(above.0 + usual_step(location.at(slot))),
            });
        }
        Self { slot, grid, outside, estimated, local }
    }

    /// An unknown location counts at the whole grid.
    pub fn at(&self, location: &str) -> Price {
        self.local[self.grid.index_of(location).unwrap_or(0)]
    }

    /// The part of a location's price that is fees. What else sets it apart from the outside price is congestion.
    pub fn fees_at(&self, location: &str) -> Price {
        let fee = |index: usize| {
            let location = &self.grid.locations()[index];
            let (at, above) = (location.at(self.slot), location.parent.map_or(self.outside, |above| self.local[above]));
            (self.local[index].0 - above.0).max(-at.export_fee.0).min(at.import_fee.0)
        };
        Price(self.grid.path(self.grid.index_of(location).unwrap_or(0)).map(fee).sum())
    }
}

impl Market {
    /// One for each slot, whether or not a clearing covered it, or none at all if the market has no prices.
    pub(crate) async fn tariffs(&self, slots: Range<Slot>) -> Result<Vec<Tariff>> {
        let prices = self.prices_for(slots.clone()).await?;
        let sql = "SELECT slot, body FROM local_prices WHERE slot >= $1 AND slot < $2";
        let mut cleared = HashMap::new();
        for row in self.database.rows(sql, vec![slots.start.0.into(), slots.end.0.into()]).await? {
            cleared.insert(Slot(row.try_get(0)?), serde_json::from_str::<Departures>(row.try_get(1)?)?);
        }
        let grids = self.grids(slots.clone()).await?;
        let tariff = |(slot, outside): (Slot, Price)| {
            let (_, grid) = &grids[grids.partition_point(|(ends, _)| *ends <= slot)];
            let departures = cleared.remove(&slot).unwrap_or_default();
            Tariff::new(slot, grid.clone(), outside, prices.known(slot).is_none(), &departures)
        };
        Ok(Slot::each(slots.clone()).zip(prices.series(slots).unwrap_or_default()).map(tariff).collect())
    }

    /// The accepted bids, in the order of their slots. They are final once their slot has begun.
    pub(crate) async fn trades(&self, slots: Range<Slot>) -> Result<Vec<Trade>> {
        let sql = "SELECT owner, id, slot, location, buys, accepted, local_price FROM bids
                   WHERE slot >= $1 AND slot < $2 AND accepted > 0 ORDER BY slot, number";
        let rows = self.database.rows(sql, vec![slots.start.0.into(), slots.end.0.into()]).await?;
        let trade = |row: &vme_migrations::AnyRow| {
            let accepted = Energy(row.try_get(5)?);
            Ok(Trade {
                owner: row.try_get(0)?,
                id: row.try_get(1)?,
                slot: Slot(row.try_get(2)?),
                location: row.try_get(3)?,
                energy: if row.try_get(4)? { accepted } else { -accepted },
                price: Price(row.try_get(6)?),
            })
        };
        rows.iter().map(trade).collect()
    }
}
