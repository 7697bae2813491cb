//! What outside traders' positions held when each gate closed.
//!
//! That has set the slot's prices. If it cost nothing unless it was nominated, a load that never comes could raise the
//! price of its trader's own bids.

use std::{collections::BTreeMap, ops::Range};

use flexoffer::{Energy, Load, Slot};
use vme_migrations::{Read, Row, Transaction, Value};
use vme_service::{Result, Role};
use vme_settlement::{Job, Trade};

use super::{Bills, settings::calendar};
use crate::{Market, tariffs::Tariff};

/// Less than this is left over from rounding a schedule.
const NOTHING: Energy = Energy(1e-3);

type ByLocation = BTreeMap<String, Energy>;

impl Market {
    pub(super) fn is_outside_trader(&self, name: &str) -> bool {
        self.context.directory.by_name(name).is_some_and(|one| one.role == Role::Trader)
    }

    /// Replaces what a trader holds in the slots whose prices can still change.
    pub(crate) async fn hold(
        &self,
        transaction: &mut Transaction,
        trader: &str,
        load: &Load,
        open: Slot,
    ) -> Result<()> {
        let mut by_slot = BTreeMap::<_, BTreeMap<_, _>>::new();
        if self.is_outside_trader(trader) {
            for (location, slot, energy) in load.iter().filter(|(_, slot, energy)| *slot >= open && energy.0 != 0.0) {
                by_slot.entry(slot).or_default().insert(location, energy);
            }
        }
        let rows = by_slot.iter().map(|(slot, held)| Ok([slot.0.into(), trader.into(), Value::json(held)?]));
        let rows = rows.collect::<Result<_>>()?;
        transaction
            .execute("DELETE FROM holdings WHERE slot >= $1 AND trader = $2", vec![open.0.into(), trader.into()])
            .await?;
        Ok(transaction.for_rows("INSERT INTO holdings {rows}", rows).await.map(drop)?)
    }
}

impl Bills {
    /// The traders that held anything in these slots, and where in time.
    pub(super) async fn holders(&self, slots: Range<Slot>) -> Result<Vec<(String, Slot)>> {
        let sql = "SELECT trader, slot FROM holdings WHERE slot >= $1 AND slot < $2";
        let rows = self.database.rows(sql, vec![slots.start.0.into(), slots.end.0.into()]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, Slot(row.try_get(1)?)))).collect()
    }

    /// By trader: what it held behind a full limit in the tariffs' slots, and has not nominated.
    pub(super) async fn unnominated(&self, tariffs: &[Tariff]) -> Result<BTreeMap<String, Vec<Trade>>> {
        let Some(start) = tariffs.first().map(|first| first.slot) else { return Ok(BTreeMap::new()) };
        let (end, tariff) = (start + tariffs.len() as i64, |slot: Slot| &tariffs[(slot - start) as usize]);
        let sql = "SELECT trader, slot, body FROM holdings WHERE slot >= $1 AND slot < $2";
        let mut all = BTreeMap::<String, BTreeMap<Slot, ByLocation>>::new();
        for row in self.database.rows(sql, vec![start.0.into(), end.0.into()]).await? {
            let held = serde_json::from_str(row.try_get(2)?)?;
            all.entry(row.try_get(0)?).or_default().insert(Slot(row.try_get(1)?), held);
        }
        let (calendar, mut trades) = (calendar(&self.database).await?, BTreeMap::new());
        for (trader, held) in all {
            let rules = calendar.dates(start..end).map(|date| calendar.day(date).rules);
            let mut owners = Vec::from_iter(rules.flat_map(|rules| rules.homes.get(&trader).cloned()).flatten());
            owners.push(trader.clone());
            owners.sort();
            owners.dedup();
            let jobs = self.jobs_of(&owners, start..end).await?;
            let jobs = owners.iter().filter_map(|owner| jobs.get(owner)).flatten();
            let mut left = held.clone();
            jobs.filter(|job| job.aggregator == trader).for_each(|job| take_off(&mut left, job, tariff));

            let cells = left.into_iter().flat_map(|(slot, left)| left.into_iter().map(move |cell| (slot, cell)));
            let trade = |(slot, (location, left)): (Slot, (String, Energy))| {
                // More than was held can be nominated, since offers are still planned after the gate.
                let (held, tariff) = (held[&slot][&location].0, tariff(slot));
                let energy = Energy(left.0.clamp(held.min(0.0), held.max(0.0)));
                let counts = energy.0.abs() > NOTHING.0 && tariff.congestion_at(&location).0 != 0.0;
                let price = tariff.at(&location);
                counts.then(|| Trade { id: "position".into(), slot, location, energy, price, is_only_room: true })
            };
            trades.insert(trader, cells.filter_map(trade).collect());
        }
        Ok(trades)
    }
}

/// Counts a job against the nearest location at or above its own where something is held.
fn take_off<'a>(held: &mut BTreeMap<Slot, ByLocation>, job: &Job, tariff: impl Fn(Slot) -> &'a Tariff) {
    for planned in &job.planned {
        let Some(held) = held.get_mut(&planned.slot) else { continue };
        let grid = &tariff(planned.slot).grid;
        let above = grid.path(grid.index_of(&job.location).unwrap_or(0)).map(|index| &grid.locations()[index].name);
        if let Some(nearest) = std::iter::once(&job.location).chain(above).find(|name| held.contains_key(*name)) {
            *held.entry(nearest.clone()).or_default() -= planned.scheduled;
        }
    }
}
