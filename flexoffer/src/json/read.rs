//! Turns an offer as written into the model.

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{
    Parsed,
    lenient::{Count, Name, Number, Text, is_empty},
    profile::{Profile, WrittenBounds, WrittenPrices},
};
use crate::{
    Bounds, DependencyRow, Efficiency, Energy, Notation, Offer, PriceTerm, Rejection, Slice, Time, Unit, WireSchedule,
    error::{require, stamp},
    offer::{
        reach::Axis,
        validate::{PROFILE, ROWS, Totals, is_open},
    },
    text::{check_name, outside_years, quoted, within_years},
    time::parse_time,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WrittenOffer {
    id: Option<Name>,
    /// Absent is not the same as null, which withdraws the offer.
    #[serde(default, deserialize_with = "present")]
    flex_offer_profile_constraints: Option<Profile>,
    #[serde(rename = "locationID")]
    location: Option<Name>,
    num_seconds_per_interval: Option<Count<u32>>,
    creation_time: Option<Stamp>,
    start_after_time: Option<Stamp>,
    start_before_time: Option<Stamp>,
    end_after_time: Option<Stamp>,
    end_before_time: Option<Stamp>,
    assignment_before_time: Option<Stamp>,
    creation_interval: Option<Count<i64>>,
    start_after_interval: Option<Count<i64>>,
    start_before_interval: Option<Count<i64>>,
    end_after_interval: Option<Count<i64>>,
    end_before_interval: Option<Count<i64>>,
    assignment_before_interval: Option<Count<i64>>,
    assignment_before_start: Option<Count<u32>>,
    total_energy_constraint: Option<WrittenBounds>,
    sub_total_energy_constraint: Option<WrittenBounds>,
    efficiency: Option<WrittenEfficiency>,
    default_schedule: Option<WireSchedule>,
    #[serde(alias = "flexOfferTariffConstraint")]
    flex_offer_price_constraints: Option<Value>,
    power_factor_constraint: Option<WrittenBounds>,
    #[serde(alias = "flexOfferProfileType")]
    flex_offer_profil_type: Option<String>,
    unit: Option<String>,
    multiplier: Option<Name>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Profile>, D::Error> {
    Profile::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with charge and discharge")]
struct WrittenEfficiency {
    charge: Option<Number>,
    discharge: Option<Number>,
}

/// A time, or what is wrong with it. That matters only if the time is used, which `creationTime` seldom is.
struct Stamp(Result<Time, String>);

impl<'de> Deserialize<'de> for Stamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer).map(|text| Self(parse_time(&text.0)))
    }
}

impl WrittenOffer {
    pub fn interpret(mut self) -> Parsed {
        let id = self.id.take().unwrap_or_default().0;
        let mut offer = Offer::new(id, Time::UNIX_EPOCH, Time::UNIX_EPOCH, Vec::new());
        let filled = match self.flex_offer_profile_constraints.take() {
            None => Err(Rejection(format!("{PROFILE} is missing"))),
            Some(profile) if !profile.slices.is_empty() => self.fill(&mut offer, &profile),
            Some(_) if offer.id.is_empty() => Err(Rejection(format!("{PROFILE} is empty, with no id to withdraw"))),
            Some(_) => match check_name("id", &offer.id) {
                Ok(()) => return Parsed::Withdrawal { id: offer.id },
                Err(problem) => Err(Rejection(problem)),
            },
        };
        match filled {
            Ok(()) => Parsed::Offer(offer),
            Err(reason) => Parsed::rejected(offer.id, reason),
        }
    }

    fn fill(mut self, offer: &mut Offer, profile: &Profile) -> Result<(), Rejection> {
        self.require_active_energy()?;
        let notation = Notation { sign: profile.sign.unwrap_or_default(), unit: self.unit()? };
        let bounds = |written: Option<WrittenBounds>| written.map_or(Bounds::FREE, |written| written.bounds);
        let totals = Totals {
            running: notation.read_bounds(bounds(self.sub_total_energy_constraint)),
            last: notation.read_bounds(bounds(self.total_energy_constraint).intersection(profile.total)),
        };
        offer.notation = notation;
        offer.location = self.location.take().unwrap_or_default().0;
        offer.interval_seconds = self.num_seconds_per_interval.map_or(offer.interval_seconds, u32::from);
        offer.slices = slices(profile, notation, totals);
        offer.rows =
            profile.rows.iter().map(|row| DependencyRow { limit: notation.read(row.limit.0), ..*row }).collect();
        if let Some(WrittenEfficiency { charge, discharge }) = self.efficiency {
            offer.efficiency =
                Efficiency { charge: charge.map_or(1.0, f64::from), discharge: discharge.map_or(1.0, f64::from) };
        }
        offer.validate_lengths()?;
        offer.validate_rows()?;
        bound_open_slices(offer)?;
        self.fill_window(offer)?;
        self.fill_default(offer, &profile.prices)?;
        offer.validate_with(totals)
    }

    fn require_active_energy(&self) -> Result<(), Rejection> {
        if let Some(kind) =
            self.flex_offer_profil_type.as_ref().filter(|kind| !kind.eq_ignore_ascii_case("activeEnergy"))
        {
            return Err(Rejection(format!("flexOfferProfilType is {}; only activeEnergy is supported", quoted(kind))));
        }
        require!(
            self.power_factor_constraint
                .is_none_or(|factor| (factor.bounds.lower.0..=factor.bounds.upper.0).contains(&1.0)),
            Rejection,
            "powerFactorConstraint rules out a factor of 1, and reactive energy is not supported"
        );
        Ok(())
    }

    fn unit(&self) -> Result<Unit, Rejection> {
        let unit = self.unit.as_deref().unwrap_or("Wh");
        match (unit, self.multiplier.as_ref().map(|name| name.0.as_str())) {
            ("Wh", Some("1")) => Ok(Unit::WattHour),
            ("Wh", None | Some("k")) | ("kWh", None) => Ok(Unit::KilowattHour),
            ("Wh", Some("M")) | ("MWh", None) => Ok(Unit::MegawattHour),
            ("Wh", Some(other)) => Err(Rejection(format!("multiplier is {}, but must be 1, k or M", quoted(other)))),
            _ => Err(Rejection(format!("unit is {}, but must be Wh, with any prefix in multiplier", quoted(unit)))),
        }
    }

    fn fill_window(&self, offer: &mut Offer) -> Result<(), Rejection> {
        let seconds = i64::from(offer.interval_seconds);
        let time = |field: &str, time: &Option<Stamp>, interval: Option<Count<i64>>| match (time, interval) {
            (Some(Stamp(Ok(time))), _) => Ok(Some(*time)),
            (Some(Stamp(Err(problem))), _) => Err(Rejection(format!("{field}Time: {problem}"))),
            (None, Some(Count(intervals))) => (Time::from_timestamp(intervals.saturating_mul(seconds), 0))
                .filter(within_years)
                .map(Some)
                .ok_or_else(|| Rejection(outside_years(&format!("{field}Interval {intervals}")))),
            (None, None) => Ok(None),
        };
        let mut earliest = match time("startAfter", &self.start_after_time, self.start_after_interval)? {
            Some(time) => time,
            None => time("creation", &self.creation_time, self.creation_interval)?
                .ok_or_else(|| Rejection("startAfterTime is missing, and so is creationTime".to_owned()))?,
        };
        let mut latest = time("startBefore", &self.start_before_time, self.start_before_interval)?;
        if let Some(end) = time("endBefore", &self.end_before_time, self.end_before_interval)? {
            let soonest = earliest + offer.duration();
            require!(soonest <= end, Rejection, "endBeforeTime is before the earliest end, {}", stamp(soonest));
            latest = latest.into_iter().chain([end - offer.duration()]).min();
        }
        let latest = latest.ok_or_else(|| Rejection("startBeforeTime is missing".to_owned()))?;
        if let Some(end) = time("endAfter", &self.end_after_time, self.end_after_interval)? {
            let last = latest + offer.duration();
            require!(end <= last, Rejection, "endAfterTime is after the latest end, {}", stamp(last));
            earliest = earliest.max(end - offer.duration());
        }
        // Counted from the earliest start, the notice is long enough for any start.
        let notice = self.assignment_before_start.filter(|notice| notice.0 > 0);
        let by_notice = notice.map(|notice| earliest - TimeDelta::seconds(notice.0.into()));
        let by_time = time("assignmentBefore", &self.assignment_before_time, self.assignment_before_interval)?;
        offer.assignment_deadline = by_time.into_iter().chain(by_notice).min();
        (offer.earliest_start, offer.latest_start) = (earliest, latest);
        Ok(())
    }

    /// Price terms count only with a default schedule, and a default schedule alone constrains nothing.
    fn fill_default(&self, offer: &mut Offer, prices: &[(usize, WrittenPrices)]) -> Result<(), Rejection> {
        let Some(default) = self.default_schedule.as_ref().filter(|wire| !wire.schedule_slices.is_empty()) else {
            return Ok(());
        };
        require!(
            self.flex_offer_price_constraints.as_ref().is_none_or(is_empty),
            Rejection,
            "flexOfferPriceConstraints (or flexOfferTariffConstraint) is not supported; give each slice a priceConstraint"
        );
        for &(k, written) in prices {
            let term = match [written.min_price, written.max_price]
                .map(|price| Some(offer.notation.unit.read_price(price?.0)))
            {
                [Some(lower), Some(upper)] => PriceTerm { lower, upper },
                [None, None] => PriceTerm::default(),
                _ => return Err(Rejection(format!("{PROFILE}[{k}].priceConstraint needs both minPrice and maxPrice"))),
            };
            if term != PriceTerm::default() {
                offer.price_terms.resize(offer.slices.len(), PriceTerm::default());
                offer.price_terms[k] = term;
            }
        }
        match offer.convert_schedule(default) {
            Ok(schedule) => offer.default_schedule = Some(schedule),
            Err(fault) => {
                require!(offer.price_terms.is_empty(), Rejection, "defaultSchedule.{fault}");
            }
        }
        Ok(())
    }
}

fn slices(profile: &Profile, notation: Notation, totals: Totals) -> Vec<Slice> {
    let convert = |(k, written): (usize, &Slice)| {
        let last = if k + 1 == profile.slices.len() { totals.last } else { Bounds::FREE };
        let total = notation.read_bounds(written.total).intersection(totals.running).intersection(last);
        Slice { energy: uncrossed(notation.read_bounds(written.energy)), total: uncrossed(total), ..*written }
    };
    profile.slices.iter().enumerate().map(convert).collect()
}

/// Joins ends that cross by no more than rounding.
fn uncrossed(bounds: Bounds) -> Bounds {
    if bounds.lower > bounds.upper && is_open(bounds) { Bounds::exactly(bounds.upper) } else { bounds }
}

/// Gives each slice that has no bound of its own the one that its rows and totals imply.
fn bound_open_slices(offer: &mut Offer) -> Result<(), Rejection> {
    let Some(last_open) = offer.slices.iter().rposition(|slice| !slice.energy.is_finite()) else { return Ok(()) };
    let mut reached = Bounds::exactly(Energy(0.0));
    for k in 0..=last_open {
        let Slice { energy, total, .. } = offer.slices[k];
        if !energy.is_finite() {
            let stored = offer.project(k, reached, total, Axis::During);
            require!(is_open(stored), Rejection, "{PROFILE}[{k}]: no energy keeps both {ROWS} and the totals");
            // Through the offer's own unit, so that the bound reads back the same.
            let as_written = |energy| offer.notation.read(offer.notation.write(offer.efficiency.drawn(energy)));
            offer.slices[k].energy = uncrossed(stored.map(as_written));
        }
        let reach = offer.advance(k, reached);
        reached = total.map(|bound| reach.clamp(bound));
    }
    Ok(())
}
