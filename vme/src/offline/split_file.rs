//! The file that passes from `aggregate` to `disaggregate`: JSON Lines, with a heading and a line per macro offer.

use anyhow::{Context, ensure};
use flexoffer::{Bounds, Notation, Offer, Schedule, Sign, Slice, Unit};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vme_planner::{Recipe, Split};

use super::{
    input::{LeftOut, Problem},
    output::{Output, Written},
};

pub struct SplitFile {
    pub split: Split,
    /// For each offer in the split.
    pub forms: Vec<AnswerForm>,
    pub left_out: Vec<LeftOut>,
}

/// It holds references for writing, and values for reading.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Line<R, L> {
    Heading {
        macro_offers: usize,
        left_out: L,
    },
    /// There is a form for each member, in their order.
    MacroOffer {
        recipe: R,
        forms: Vec<AnswerForm>,
    },
}

pub fn write(out: &Output, split: &Split, problem: &Problem) -> anyhow::Result<Written> {
    out.json_lines(1 + split.recipes.len(), |line| match line.checked_sub(1) {
        None => Line::Heading { macro_offers: split.recipes.len(), left_out: &problem.left_out },
        Some(index) => Line::MacroOffer {
            recipe: &split.recipes[index],
            forms: split.members(index).map(|member| AnswerForm::of(&problem.offers[member])).collect(),
        },
    })
}

pub fn read(file: &[u8]) -> anyhow::Result<SplitFile> {
    const FOREIGN: &str = "this is not a split file as `vme aggregate` wrote it";
    let text = flexoffer::decode(file).context(FOREIGN)?;
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let lines: Vec<_> = lines.into_par_iter().map(serde_json::from_str::<Line<Recipe, Vec<LeftOut>>>).collect();
    let (mut heading, mut split, mut forms) = (None, Split::default(), Vec::new());
    for line in lines {
        match line.context(FOREIGN)? {
            Line::Heading { macro_offers, left_out } => heading = Some((macro_offers, left_out)),
            Line::MacroOffer { recipe, forms: own } => {
                split.recipes.push(recipe);
                let members: Vec<_> = split.members(split.recipes.len() - 1).collect();
                ensure!(members.len() == own.len(), FOREIGN);
                forms.extend(members.into_iter().zip(own));
            }
        }
    }
    let (_, left_out) = heading.filter(|&(macro_offers, _)| macro_offers == split.recipes.len()).context(FOREIGN)?;
    forms.sort_unstable_by_key(|&(member, _)| member);
    Ok(SplitFile { split, forms: forms.into_iter().map(|(_, form)| form).collect(), left_out })
}

/// What it takes to answer an offer in its own intervals, sign and unit.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AnswerForm {
    id: String,
    #[serde(with = "SignName")]
    sign: Sign,
    #[serde(with = "UnitName")]
    unit: Unit,
    interval_seconds: u32,
    /// For each slice, up to the last that is not one interval long.
    intervals: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Sign")]
enum SignName {
    Consumption,
    Production,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Unit")]
#[expect(clippy::enum_variant_names, reason = "they must be those of the unit")]
enum UnitName {
    WattHour,
    KilowattHour,
    MegawattHour,
}

impl AnswerForm {
    fn of(offer: &Offer) -> Self {
        let listed = offer.slices.iter().rposition(|slice| slice.intervals != 1).map_or(0, |last| last + 1);
        let intervals = offer.slices[..listed].iter().map(|slice| slice.intervals).collect();
        let Notation { sign, unit } = offer.notation;
        Self { id: offer.id.clone(), sign, unit, interval_seconds: offer.interval_seconds, intervals }
    }

    /// An offer that has only what its answer depends on.
    pub fn outline(&self, schedule: &Schedule) -> Offer {
        let slice = |k| Slice { intervals: self.intervals.get(k).copied().unwrap_or(1), ..Slice::new(Bounds::FREE) };
        let slices = (0..schedule.energy.len()).map(slice).collect();
        Offer {
            interval_seconds: self.interval_seconds,
            notation: Notation { sign: self.sign, unit: self.unit },
            ..Offer::new(self.id.clone(), schedule.start, schedule.start, slices)
        }
    }
}
