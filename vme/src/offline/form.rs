//! What `disaggregate` must remember of an offer to answer it in its own intervals, sign and unit.

use flexoffer::{Answer, Bounds, Notation, Offer, Schedule, Sign, Slice, Unit};
use serde::{Deserialize, Serialize};

use super::output;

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
enum UnitName {
    WattHour,
    KilowattHour,
    MegawattHour,
}

impl AnswerForm {
    pub fn of(offer: &Offer) -> Self {
        let listed = offer.slices.iter().rposition(|slice| slice.intervals != 1).map_or(0, |last| last + 1);
        let intervals = offer.slices[..listed].iter().map(|slice| slice.intervals).collect();
        let Notation { sign, unit } = offer.notation;
        Self { id: offer.id.clone(), sign, unit, interval_seconds: offer.interval_seconds, intervals }
    }

    pub fn assigned(&self, schedule: &Schedule) -> Answer {
        let slice = |k| Slice { intervals: self.intervals.get(k).copied().unwrap_or(1), ..Slice::new(Bounds::FREE) };
        let slices = (0..schedule.energy.len()).map(slice).collect();
        let outline = Offer {
            interval_seconds: self.interval_seconds,
            notation: Notation { sign: self.sign, unit: self.unit },
            ..Offer::new(self.id.clone(), schedule.start, schedule.start, slices)
        };
        output::assigned(&outline, schedule)
    }
}
