//! The latest macro offers, kept for people to look at. No round depends on them.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use flexoffer::{Offer, Parsed, Schedule, WireSchedule};
use rayon::prelude::*;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use vme_migrations::{Database, Read, Row, Transaction, Value};
use vme_offer_book::{Outline, View, pages::Page};
use vme_service::{Paging, Problem, Result, compute};

use crate::round::Draft;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MacroOffer<'a> {
    #[serde(flatten)]
    offer: &'a Offer,
    members: Vec<Member<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flex_offer_schedule: Option<WireSchedule>,
}

#[derive(Serialize)]
struct Member<'a> {
    owner: &'a str,
    id: &'a str,
}

pub fn rows(draft: &Draft, schedules: Option<&[Schedule]>) -> Result<Vec<[Value; 3]>> {
    let row = |(index, offer): (usize, &Offer)| {
        let members = draft.aggregation.split.members(index).map(|member| &draft.agenda.entries[member]);
        let members = members.map(|entry| Member { owner: &entry.owner, id: &entry.id }).collect();
        let flex_offer_schedule =
            schedules.and_then(|all| all.get(index)).map(|schedule| offer.write_schedule(schedule));
        let body = Value::json(&MacroOffer { offer, members, flex_offer_schedule })?;
        Ok([(index as i64 + 1).into(), offer.id.as_str().into(), body])
    };
    draft.aggregation.macro_offers.par_iter().enumerate().map(row).collect()
}

pub async fn replace(transaction: &mut Transaction, rows: Vec<[Value; 3]>) -> Result<()> {
    transaction.execute("DELETE FROM macro_offers", vec![]).await?;
    transaction.for_rows("INSERT INTO macro_offers {rows}", rows).await?;
    Ok(())
}

/// An outline has the number of its members in place of their list.
fn shown(body: String, view: View) -> Result<Box<RawValue>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Added {
        members: Vec<IgnoredAny>,
        flex_offer_schedule: Option<WireSchedule>,
    }
    if !view.outline {
        return Ok(RawValue::from_string(body)?);
    }
    let Parsed::Offer(offer) = Offer::parse(&body) else { return Err(Problem::internal("a macro offer is broken")) };
    let Added { members, flex_offer_schedule } = serde_json::from_str(&body)?;
    let outline = Outline::new(&offer, flex_offer_schedule.and_then(|wire| offer.read_schedule(&wire).ok()));
    Ok(to_raw_value(
        &json!({"id": offer.id, "locationID": offer.location, "members": members.len(), "outline": outline}),
    )?)
}

pub async fn list(State(database): State<Database>, paging: Paging, Query(view): Query<View>) -> Result<Json<Page>> {
    let sql = "SELECT number, body FROM macro_offers WHERE number > $1 ORDER BY number LIMIT $2";
    let mut rows = database.rows(sql, vec![paging.after.into(), paging.fetch().into()]).await?;
    let next = paging.cut(&mut rows, |row| row.get(0));
    let flex_offer = compute(move || rows.par_iter().map(|row| shown(row.try_get(1)?, view)).collect()).await?;
    Ok(Json(Page { flex_offer, next }))
}

pub async fn show(
    State(database): State<Database>,
    Path(id): Path<String>,
    Query(view): Query<View>,
) -> Result<Json<Box<RawValue>>> {
    let found = database.rows("SELECT body FROM macro_offers WHERE id = $1", vec![id.as_str().into()]).await?.pop();
    let body = found.ok_or_else(|| Problem::not_found("macro offer", &id))?.try_get(0)?;
    compute(move || shown(body, view)).await.map(Json)
}

pub async fn clear(State(database): State<Database>) -> Result<StatusCode> {
    let mut transaction = database.write().await?;
    replace(&mut transaction, Vec::new()).await?;
    transaction.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
