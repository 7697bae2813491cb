//! One offer on its way into the book.

use axum::{body::Bytes, http::StatusCode};
use flexoffer::{Offer, Parsed, Rejection};
use rayon::prelude::*;
use vme_service::{
    Caller, Problem, Result, Role, compute,
    messages::{OfferNews, Run},
};
use xep0332::Jid;

use crate::Terms;

/// Hardly any real offer is shorter, so the size of a body also bounds how many answers it can cause.
const SHORTEST_OFFER_BYTES: usize = 256;
/// A smaller body is read in less time than it takes to hand it to another thread and back.
const SMALL_BODY_BYTES: usize = 16 * 1024;

pub struct Submission {
    pub owner: String,
    pub device: Option<String>,
    pub parsed: Parsed,
    /// Where an aggregator delivers its schedule.
    pub sender: Option<Jid>,
    /// Whether it must fit into its owner's quota.
    pub(crate) is_rationed: bool,
    pub(crate) terms: Terms,
    pub(crate) run: Option<Run>,
}

impl Submission {
    pub fn new(owner: &str, json: &str) -> Self {
        let (parsed, terms) = (Offer::parse(json), Terms::new(json));
        Self { owner: owner.into(), device: None, parsed, sender: None, is_rationed: false, terms, run: None }
    }

    pub fn id(&self) -> &str {
        self.parsed.id()
    }

    fn set_id(&mut self, new: String) {
        let (Parsed::Offer(Offer { id, .. }) | Parsed::Withdrawal { id } | Parsed::Rejected { id, .. }) =
            &mut self.parsed;
        *id = new;
    }

    pub fn reject(&mut self, reason: String) {
        self.parsed = Parsed::Rejected { id: self.id().into(), reason: Rejection(reason) };
    }
}

impl From<OfferNews> for Submission {
    fn from(OfferNews { owner, id, terms, run }: OfferNews) -> Self {
        let json = terms.as_deref().map_or(r#"{"id": "any", "flexOfferProfileConstraints": []}"#, |terms| terms.get());
        let mut submission = Self { run, ..Self::new(&owner, json) };
        submission.set_id(id);
        submission
    }
}

/// Reads one offer or many, in any of the forms of an offer file.
pub async fn read_submissions(caller: &Caller, owner: String, body: Bytes) -> Result<Vec<Submission>> {
    let most = caller.role.largest_body() / SHORTEST_OFFER_BYTES;
    let (is_rationed, is_small) = (caller.role == Role::Home, body.len() < SMALL_BODY_BYTES);
    let read = move || {
        let text =
            str::from_utf8(&body).map_err(|error| Problem::invalid(format!("the body is not UTF-8: {error}")))?;
        let offers = flexoffer::split_offers(text).map_err(Problem::invalid)?;
        if offers.len() > most {
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("send at most {most} offers at once")));
        }
        let submission = |json| Submission { is_rationed, ..Submission::new(&owner, json) };
        Ok(offers.into_par_iter().with_min_len(256).map(submission).collect())
    };
    if is_small { read() } else { compute(read).await }
}
