//! Fetching each day's prices, and noticing when they run out.

mod calendar;
mod download;
mod source;

use std::sync::Arc;

use axum::{Json, extract::State};
use chrono::{Days, TimeDelta};
use flexoffer::{PriceFile, Prices, Slot, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vme_metering::STALE_PRICES;
use vme_migrations::Read;
use vme_service::{Deed, Result, sha256};

use self::download::{Failure, download};
pub use self::source::Source;
use crate::{
    Market,
    conditions::{KIND, summary},
};

const PROGRESS: &str = "price source";
/// Longer than ENTSO-E's ban after too many requests, and fewer than 100 tries a day.
const RETRY: TimeDelta = TimeDelta::minutes(15);
/// Prices are stale once they end within this time: from 18:00, if tomorrow's have not come.
const STALE_WITHIN: TimeDelta = TimeDelta::hours(6);
/// Days that were missed are fetched so far back, as bills need their prices.
const CATCH_UP: Days = Days::new(7);
/// No more slots ahead are looked at.
const HORIZON: i64 = 3 * 96;

/// It is stored, so that a restart neither asks again for what it has nor breaks a rate limit.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    fingerprint: String,
    last_success: Option<Time>,
    /// Of the last try.
    last_error: Option<String>,
    next_try: Option<Time>,
    is_rate_limited: bool,
}

impl Market {
    pub(crate) async fn start_fetching(&self) -> Result<()> {
        let now = self.context.now();
        if let Some(source) = &self.source {
            // After any other error, the restart may have brought the cure, such as a new token.
            let progress = self.progress(source).await?;
            let next_try = progress.next_try.filter(|_| progress.is_rate_limited || progress.last_error.is_none());
            self.context.run_by(next_try.unwrap_or(now), "fetching prices", (self.clone(), source.clone()), fetch);
        }
        // Also with no source, to end the alert of one that was removed.
        self.judge_prices_soon();
        Ok(())
    }

    pub(crate) fn judge_prices_soon(&self) {
        self.context.run_by(self.context.now(), "checking for stale prices", self.clone(), judge);
    }

    async fn progress(&self, source: &Source) -> Result<Progress> {
        let (stored, fingerprint) = (self.database.document::<Progress>(KIND, PROGRESS).await?, source.fingerprint());
        let stored = stored.filter(|progress| progress.fingerprint == fingerprint);
        Ok(stored.unwrap_or(Progress { fingerprint, ..Progress::default() }))
    }

    /// When the first slot with no price begins, from now on.
    async fn priced_until(&self, now: Time) -> Result<Time> {
        let slots = Slot::containing(now)..Slot::containing(now) + HORIZON;
        Ok(self.prices(slots.clone()).await?.first_estimated(slots.clone()).unwrap_or(slots.end).start())
    }

    /// Stores what is new, so that a try that brings nothing has nobody plan again.
    async fn take(&self, source: &Source, file: PriceFile, body: &[u8]) -> Result<(), Failure> {
        if let Some(auction) = &file.side_auction {
            return Err(Failure::new(format!("only another auction ({auction}) is out, not the main day-ahead one")));
        }
        let store = async {
            let known = self.prices(file.prices.span().unwrap_or(Slot(0)..Slot(0))).await?;
            let new = file.prices.iter().filter(|&(slot, price)| known.known(slot) != Some(price));
            let new = Prices::new(file.prices.currency().map(str::to_owned), new);
            if new.span().is_none() {
                return Ok(());
            }
            let audited = json!({"bytes": body.len(), "sha256": sha256(body)});
            let detail = json!({"read": summary(&file), "file": audited, "source": source.name});
            self.store_prices(&new, Deed::new(&self.context.name, "prices.set", detail)).await
        };
        store.await.map_err(Failure::new)
    }

    /// Fails unless that brings all the prices that should be out.
    async fn try_source(&self, source: &Source, now: Time, last_success: Option<Time>) -> Result<(), Failure> {
        let (last_day, mut delivered) = (calendar::last_day_out(now), now);
        let (today, mut failure) = (calendar::today(now), None);
        let first_missed = last_success.map_or(today, |then| calendar::last_day_out(then) + Days::new(1));
        for url in source.urls(first_missed.clamp(today - CATCH_UP, today), last_day) {
            match download(source, &url, now).await {
                Ok((file, body)) => {
                    delivered = file.prices.span().map_or(delivered, |span| span.end.start().max(delivered));
                    self.take(source, file, &body).await?;
                }
                Err(refusal) if refusal.is_rate_limit || !refusal.wait.is_zero() => return Err(refusal),
                // A file for today that is gone must not keep tomorrow's out.
                Err(other) => failure = Some(other),
            }
        }
        let until = self.priced_until(now).await.map_err(Failure::new)?.min(delivered);
        if until >= calendar::midnight(last_day + Days::new(1)) {
            return Ok(());
        }
        let missing = Slot::containing(until);
        Err(failure.unwrap_or_else(|| Failure::new(format!("the prices from {missing} on are not out yet"))))
    }
}

async fn fetch((market, source): (Market, Arc<Source>)) -> Result<Option<Time>> {
    let (now, before) = (market.context.now(), market.progress(&source).await?);
    let progress = match market.try_source(&source, now, before.last_success).await {
        Ok(()) => Progress {
            fingerprint: before.fingerprint,
            last_success: Some(now),
            next_try: Some(calendar::next_results(now)),
            ..Progress::default()
        },
        Err(Failure { message, wait, is_rate_limit }) => {
            let message = source.without_token(&message);
            if before.last_error.as_ref() != Some(&message) {
                tracing::warn!("fetching prices from {} will be tried again: {message}", source.name);
            }
            let next_try = Some(market.context.now() + wait.max(RETRY));
            Progress { last_error: Some(message), next_try, is_rate_limited: is_rate_limit, ..before }
        }
    };
    let save = async {
        let mut transaction = market.database.write().await?;
        transaction.put_document(KIND, PROGRESS, &progress).await?;
        transaction.commit().await
    };
    // A job that fails is run again within seconds, which is too soon for the publisher.
    if let Err(error) = save.await {
        tracing::error!("the state of fetching prices was not stored: {error}");
    }
    Ok(progress.next_try)
}

/// Notes whether the prices are stale, which the alerts then go by. Prices from any sender count.
async fn judge(market: Market) -> Result<Option<Time>> {
    let now = market.context.now();
    let until = if market.source.is_some() { Some(market.priced_until(now).await?) } else { None };
    let stale_from = until.map(|until| until - STALE_WITHIN);
    let is_stale = stale_from.is_some_and(|from| from <= now);
    let detail = until.filter(|_| is_stale).map(|until| format!("there is no price for {}", Slot::containing(until)));
    if market.database.document::<Option<String>>(KIND, STALE_PRICES).await?.flatten().is_some() != is_stale {
        let mut transaction = market.database.write().await?;
        transaction.put_document(KIND, STALE_PRICES, &detail).await?;
        transaction.commit().await?;
        market.meters.check_alerts();
    }
    // Time alone can end a gap, so stale prices are looked at in each slot.
    Ok(if is_stale { Some((Slot::containing(now) + 1).start()) } else { stale_from })
}

pub async fn show(State(market): State<Market>) -> Result<Json<Value>> {
    let Some(source) = &market.source else { return Ok(Json(json!({"source": null}))) };
    let Progress { last_success, last_error, next_try, .. } = market.progress(source).await?;
    Ok(Json(json!({
        "source": source.name,
        "area": source.options.area,
        "lastSuccess": last_success,
        "lastError": last_error,
        "nextTry": next_try.unwrap_or(market.context.now()),
    })))
}
