//! Reads offers, prices and the grid.

use std::{
    fs::{self, File},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use flexoffer::{Answer, Grid, Offer, Parsed, Prices, Slot, State};

use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Files {
    /// FlexOffer JSON (one offer, a list or JSON Lines), or a table of charging sessions
    #[arg(long, value_name = "FILE")]
    offers: PathBuf,
    /// Prices per MWh, in any form that `vme prices` reads
    #[arg(long, value_name = "FILE")]
    prices: PathBuf,
    /// Base load and limits by location; without it nothing is limited
    #[arg(long, value_name = "FILE")]
    grid: Option<PathBuf>,
}

pub struct Problem {
    pub offers: Vec<Offer>,
    pub left_out: Vec<LeftOut>,
    pub prices: Prices,
    pub grid: Grid,
}

/// An entry of the offer file that gets no schedule.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct LeftOut {
    /// How many of the planned offers come before it.
    pub after: usize,
    pub answer: Answer,
}

impl Files {
    pub fn paths(&self) -> Vec<&Path> {
        [self.offers.as_path(), &self.prices].into_iter().chain(self.grid.as_deref()).collect()
    }

    pub fn read(&self) -> Result<Problem, Failure> {
        let prices = read(&self.prices, Prices::read)?;
        let read_offers = || {
            let file = File::open(&self.offers).map_err(|error| unusable(&self.offers, error))?;
            flexoffer::read_offers_with(file, |parsed| require_price(parsed, &prices))
                .map_err(|error| unusable(&self.offers, error))
        };
        let (grid, entries) = rayon::join(|| self.grid.as_deref().map(|path| read(path, Grid::read)), read_offers);
        let grid = grid.transpose()?.unwrap_or_default();
        let (offers, left_out) = sort_out(entries?);
        Ok(Problem { offers, left_out, prices, grid })
    }
}

pub fn read<T, E>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<T, Failure>
where
    E: Into<anyhow::Error>,
{
    parse(&fs::read(path).map_err(|error| unusable(path, error))?).map_err(|error| unusable(path, error))
}

/// A fault of the call or of the file that it names.
pub fn unusable(path: &Path, error: impl Into<anyhow::Error>) -> Failure {
    Failure::Input(error.into().context(path.display().to_string()))
}

/// The planner refuses only what it cannot take as input.
pub fn refused(error: vme_planner::Error) -> Failure {
    Failure::Input(anyhow!(error))
}

pub fn period(slots: &Range<Slot>) -> String {
    format!("{} to {}", slots.start, slots.end)
}

/// A plan on estimates alone most likely means the wrong price file.
fn require_price(parsed: Parsed, prices: &Prices) -> Parsed {
    match parsed {
        Parsed::Offer(offer) if !prices.knows_any(offer.slots()) => {
            let known = prices.span().map_or("nothing".to_owned(), |span| period(&span));
            let reason = format!(
                "startAfterTime: no price is known in the offer's window, {}; the prices cover {known}",
                period(&offer.slots())
            );
            Parsed::Rejected { id: offer.id, reason: flexoffer::Rejection(reason) }
        }
        other => other,
    }
}

/// An entry with no id gets its position in the file, counted from 1.
fn sort_out(entries: Vec<Parsed>) -> (Vec<Offer>, Vec<LeftOut>) {
    let mut left_out = Vec::new();
    let offers = entries.into_iter().enumerate().filter_map(|(position, entry)| {
        let named = |id: String| if id.is_empty() { (position + 1).to_string() } else { id };
        let (id, state, reason) = match entry {
            Parsed::Offer(offer) => return Some(Offer { id: named(offer.id), ..offer }),
            Parsed::Rejected { id, reason } => (id, State::Rejected, reason.0),
            Parsed::Withdrawal { id } => (id, State::Canceled, "an empty profile withdraws the offer".to_owned()),
        };
        let answer = Answer { id: named(id), state, state_reason: Some(reason), flex_offer_schedule: None };
        left_out.push(LeftOut { after: position - left_out.len(), answer });
        None
    });
    (offers.collect(), left_out)
}

pub fn rejections(left_out: &[LeftOut]) -> impl Iterator<Item = &Answer> {
    left_out.iter().map(|entry| &entry.answer).filter(|answer| answer.state == State::Rejected)
}
