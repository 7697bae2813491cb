//! Turns an offer as written into the model.

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer};

use super::{
    Parsed,
    lenient::{Closed, Count, Keyed, Name, Number, Object, Place, Text},
    profile::{Profile, WrittenBounds},
    terms::{self, PriceSeries, WrittenDefault},
};
use crate::{
    Bounds, DependencyRow, Efficiency, Energy, Notation, Offer, Rejection, Slice, Time, Unit,
    error::{require, stamp},
    offer::{
        reach::Axis,
        validate::{PROFILE, ROWS, Totals, is_open},
    },
    text::{check_name, outside_years, quoted, within_years},
    time::parse_time,
};

const CALLED_OFF: [&str; 4] = ["canceled", "cancelled", "rejected", "invalid"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WrittenOffer {
    id: Option<Name>,
    /// Absent is not the same as null, which withdraws the offer.
    #[serde(default, deserialize_with = "present")]
    flex_offer_profile_constraints: Option<Profile>,
    /// The profile, in the original Arrowhead market's form.
    slices: Option<Profile>,
    #[serde(rename = "locationID")]
    location: Option<Place>,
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
    #[serde(alias = "assignmentBeforeDurationSeconds")]
    assignment_before_start: Option<Count<u32>>,
    total_energy_constraint: Option<WrittenBounds>,
    sub_total_energy_constraint: Option<WrittenBounds>,
    efficiency: Option<Closed<WrittenEfficiency>>,
    default_schedule: Option<Object<WrittenDefault>>,
    #[serde(alias = "flexOfferTariffConstraint")]
    flex_offer_price_constraints: Option<PriceSeries>,
    power_factor_constraint: Option<WrittenBounds>,
    #[serde(alias = "flexOfferProfileType")]
    flex_offer_profil_type: Option<String>,
    unit: Option<String>,
    multiplier: Option<Name>,
    /// Any value is allowed, as only some matter, and only in a file.
    state: Option<serde_json::Value>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Profile>, D::Error> {
    Profile::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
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
    /// A file may be an export that holds offers which were called off. To send one to the market is to offer it anew.
    pub fn interpret_listed(self) -> Parsed {
        let state = self.state.as_ref().and_then(|state| state.as_str()).unwrap_or_default().trim();
        let called_off = CALLED_OFF.into_iter().find(|known| known.eq_ignore_ascii_case(state));
        match (self.interpret(), called_off) {
            (Parsed::Offer(offer), Some(state)) => {
                let reason = format!("state is {state}, so it was called off; remove the state to plan it");
                Parsed::rejected(offer.id, Rejection(reason))
            }
            (parsed, _) => parsed,
        }
    }

    pub fn interpret(mut self) -> Parsed {
        let id = self.id.take().unwrap_or_default().0;
        let mut offer = Offer::new(id, Time::UNIX_EPOCH, Time::UNIX_EPOCH, Vec::new());
        let is_arrowhead = self.slices.is_some();
        let filled = match (self.flex_offer_profile_constraints.take(), self.slices.take()) {
            (None, None) => Err(Rejection(format!("{PROFILE} is missing"))),
            (Some(_), Some(_)) => {
                return Parsed::rejected(offer.id, Rejection(format!("give either {PROFILE} or slices")));
            }
            (Some(profile), _) | (_, Some(profile)) if !profile.slices.is_empty() => self.fill(&mut offer, &profile),
            _ if offer.id.is_empty() => Err(Rejection(format!("{PROFILE} is empty, with no id to withdraw"))),
            _ => match check_name("id", &offer.id) {
                Ok(()) => return Parsed::Withdrawal { id: offer.id },
                Err(problem) => Err(Rejection(problem)),
            },
        };
        match filled {
            Ok(()) => Parsed::Offer(offer),
            Err(reason) if is_arrowhead => Parsed::rejected(offer.id, in_arrowheads_words(reason)),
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
        offer.location = self.location.take().map(|place| place.0).unwrap_or_default();
        offer.interval_seconds = self.num_seconds_per_interval.map_or(offer.interval_seconds, u32::from);
        offer.slices = slices(profile, notation, totals);
        count_intervals(offer, &profile.seconds)?;
        offer.rows =
            profile.rows.iter().map(|row| DependencyRow { limit: notation.read(row.limit.0), ..*row }).collect();
        if let Some(Keyed(WrittenEfficiency { charge, discharge })) = self.efficiency {
            offer.efficiency =
                Efficiency { charge: charge.map_or(1.0, f64::from), discharge: discharge.map_or(1.0, f64::from) };
        }
        offer.validate_lengths()?;
        offer.validate_rows()?;
        bound_open_slices(offer)?;
        self.fill_window(offer)?;
        if let Some(Keyed(default)) = self.default_schedule {
            terms::fill(offer, default, profile, self.flex_offer_price_constraints)?;
        }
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
        // In any letter case, but for the one that means a thousandth.
        let known = ["Wh", "kWh", "MWh"].into_iter().find(|known| known.eq_ignore_ascii_case(unit) && unit != "mWh");
        match (known.unwrap_or(unit), self.multiplier.as_ref().map(|name| name.0.as_str())) {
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
        // Arrowhead and GOFLEX write a deadline that was never set as the start of 1970.
        offer.assignment_deadline = by_time.filter(|&time| time != Time::UNIX_EPOCH).into_iter().chain(by_notice).min();
        (offer.earliest_start, offer.latest_start) = (earliest, latest);
        Ok(())
    }
}

fn in_arrowheads_words(reason: Rejection) -> Rejection {
    let names =
        [(PROFILE, "slices"), ("energyConstraintList", "energyConstraint"), ("scheduleSlices", "energyAmounts")];
    Rejection(names.into_iter().fold(reason.0, |reason, (ours, theirs)| reason.replace(ours, theirs)))
}

fn count_intervals(offer: &mut Offer, lengths: &[(usize, u32)]) -> Result<(), Rejection> {
    let interval = offer.interval_seconds;
    for &(k, seconds) in lengths {
        require!(
            seconds > 0 && seconds.checked_rem(interval) == Some(0),
            Rejection,
            "{PROFILE}[{k}].durationSeconds is {seconds}, but must be a multiple of numSecondsPerInterval, {interval}"
        );
        let (given, intervals) = (offer.slices[k].intervals, seconds / interval);
        require!(
            given == 1 || given == intervals,
            Rejection,
            "{PROFILE}[{k}].durationSeconds differs from minDuration"
        );
        offer.slices[k].intervals = intervals;
    }
    Ok(())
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
