//! What a round achieved.

use axum::{Json, extract::State};
use flexoffer::Time;
use serde::{Deserialize, Serialize};
use vme_migrations::{Database, Read, Transaction, Value};
use vme_planner::Report;
use vme_service::{Paging, Result};

use crate::round::Draft;

const ROUNDS_KEPT: i64 = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub round: i64,
    pub time: Time,
    pub macro_offers: usize,
    /// Offers that wait for prices.
    pub waiting: usize,
    pub saving: f64,
    /// Of the schedules that the devices get.
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Serialize, Deserialize)]
pub struct Summaries {
    pub rounds: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Summary {
    /// Cost, peak and overloads come from the market's clearing. The bound is the aggregator's own, which knows the
    /// offers whole, so that what aggregation loses shows as missed saving.
    pub(crate) fn new(draft: &Draft, cleared: Report) -> Self {
        let Report { cost, peak_kw, overloads, .. } = cleared;
        let mut report = Report { cost, peak_kw, overloads, ..draft.aggregation.report.clone() };
        report.missed_saving = (cost - report.lower_bound) / (report.unmanaged_cost - report.lower_bound);
        let (macro_offers, waiting) = (draft.aggregation.macro_offers.len(), draft.agenda.waiting);
        Self { round: 0, time: draft.now, macro_offers, waiting, saving: report.unmanaged_cost - cost, report }
    }

    /// Keeps a round that planned something, without its congestion prices, which can run to megabytes.
    pub(crate) async fn keep(&self, transaction: &mut Transaction) -> Result<()> {
        if self.report.offers > 0 {
            let mut brief = self.clone();
            brief.report.congestion_prices.clear();
            transaction
                .execute("INSERT INTO rounds VALUES ($1, $2)", vec![self.round.into(), Value::json(&brief)?])
                .await?;
            transaction
                .execute("DELETE FROM rounds WHERE number <= $1", vec![(self.round - ROUNDS_KEPT).into()])
                .await?;
        }
        Ok(())
    }
}

pub async fn list(State(database): State<Database>, paging: Paging) -> Result<Json<Summaries>> {
    let sql = "SELECT body FROM rounds WHERE number > $1 ORDER BY number LIMIT $2";
    let mut rounds: Vec<Summary> = database.json(sql, vec![paging.after.into(), paging.fetch().into()]).await?;
    let next = paging.cut(&mut rounds, |summary| summary.round);
    Ok(Json(Summaries { rounds, next }))
}
