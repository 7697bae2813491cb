//! Reads offers, prices, the grid and the objective.

use std::{
    fs::{self, File},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{anyhow, ensure};
use flexoffer::{Answer, Grid, Offer, Parsed, Prices, Slot, State, Target};
use vme_planner::Objective;

use super::prices::ReadFlags;
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Files {
    /// FlexOffer JSON (one offer, a list or JSON Lines), or a table of charging sessions
    #[arg(long, value_name = "FILE")]
    pub offers: PathBuf,
    /// Prices per MWh, in any form that `vme prices` reads
    #[arg(long, value_name = "FILE")]
    prices: PathBuf,
    /// Base load, limits and fees by location; without it nothing is limited
    #[arg(long, value_name = "FILE")]
    grid: Option<PathBuf>,
    /// What to plan for, within the limits [default: cost, or target with --target]
    #[arg(long, value_enum)]
    objective: Option<Aim>,
    /// The load for the whole grid to follow, base load included: a table `start,kw`
    #[arg(long, value_name = "FILE", required_if_eq("objective", "target"))]
    target: Option<PathBuf>,
    #[command(flatten)]
    pub flags: ReadFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Aim {
    /// The lowest cost
    Cost,
    /// The flattest load of the whole grid
    Flat,
    /// The load that is closest to --target
    Target,
}

pub struct Problem {
    pub offers: Vec<Offer>,
    pub left_out: Vec<LeftOut>,
    pub prices: Prices,
    pub grid: Grid,
    pub objective: Objective,
}

/// An entry of the offer file that gets no schedule.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct LeftOut {
    /// How many of the planned offers come before it.
    pub after: usize,
    /// Where it starts in the offer file.
    pub line: u64,
    pub answer: Answer,
}

impl Files {
    pub fn paths(&self) -> Vec<&Path> {
        [self.offers.as_path(), &self.prices]
            .into_iter()
            .chain(self.grid.as_deref())
            .chain(self.target.as_deref())
            .collect()
    }

    pub fn read(&self) -> Result<Problem, Failure> {
        let (prices, options) = (self.flags.read_prices(&self.prices)?, self.flags.options());
        let read_offers = || {
            let file = File::open(&self.offers).map_err(|error| unusable(&self.offers, error))?;
            flexoffer::read_offers_with(file, &options, |parsed, line| (require_price(parsed, &prices), line))
                .map_err(|error| unusable(&self.offers, error))
        };
        let read_grid = || self.grid.as_deref().map(|path| read(path, |file| Grid::read_with(file, &options)));
        let (grid, entries) = rayon::join(read_grid, read_offers);
        let grid = grid.transpose()?.unwrap_or_default();
        let (offers, left_out) = sort_out(entries?);
        Ok(Problem { objective: self.objective(&offers)?, offers, left_out, prices, grid })
    }

    fn objective(&self, offers: &[Offer]) -> Result<Objective, Failure> {
        match (self.objective, &self.target) {
            (None | Some(Aim::Target), Some(path)) => {
                let target = read(path, |file| Target::read_with(file, &self.flags.options()))?;
                require_target(&target, offers).map_err(|error| unusable(path, error))?;
                Ok(Objective::Target(target))
            }
            (_, Some(_)) => Err(Failure::Input(anyhow!("--target goes only with --objective target"))),
            (Some(Aim::Flat), None) => Ok(Objective::Flat),
            (_, None) => Ok(Objective::Cost),
        }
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

pub fn hull(a: Range<Slot>, b: Range<Slot>) -> Range<Slot> {
    a.start.min(b.start)..a.end.max(b.end)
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

/// A target that no offer can do anything about is most likely for another day.
fn require_target(target: &Target, offers: &[Offer]) -> anyhow::Result<()> {
    let covered = target.iter().map(|(slot, _)| slot..slot + 1).reduce(hull);
    if let Some((covered, planned)) = covered.zip(offers.iter().map(Offer::slots).reduce(hull)) {
        let meets = target.iter().any(|(slot, _)| planned.contains(&slot));
        ensure!(meets, "it has no target in the offers' time, {}; it covers {}", period(&planned), period(&covered));
    }
    Ok(())
}

/// An entry with no id gets its position in the file, counted from 1.
fn sort_out(entries: Vec<(Parsed, u64)>) -> (Vec<Offer>, Vec<LeftOut>) {
    let mut left_out = Vec::new();
    let offers = entries.into_iter().enumerate().filter_map(|(position, (entry, line))| {
        let named = |id: String| if id.is_empty() { (position + 1).to_string() } else { id };
        let (id, state, reason) = match entry {
            Parsed::Offer(offer) => return Some(Offer { id: named(offer.id), ..offer }),
            Parsed::Rejected { id, reason } => (id, State::Rejected, reason.0),
            Parsed::Withdrawal { id } => (id, State::Canceled, "an empty profile withdraws the offer".to_owned()),
        };
        let answer = Answer { id: named(id), state, state_reason: Some(reason), flex_offer_schedule: None };
        left_out.push(LeftOut { after: position - left_out.len(), line, answer });
        None
    });
    (offers.collect(), left_out)
}

pub fn rejections(left_out: &[LeftOut]) -> impl Iterator<Item = &LeftOut> {
    left_out.iter().filter(|entry| entry.answer.state == State::Rejected)
}
