//! Reads the default schedule, and the price terms for leaving it.

use std::fmt;

use chrono::TimeDelta;
use serde::{
    Deserialize, Deserializer,
    de::{
        MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

use super::{
    lenient::{self, Closed, Count, Keyed, Number, Object},
    profile::Profile,
};
use crate::{
    Bounds, Offer, PriceTerm, Rejection, Time, Unit, WireSchedule, WireSlice, error::require, offer::validate::PROFILE,
};

const SERIES: &str = "flexOfferPriceConstraints (or flexOfferTariffConstraint)";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WrittenDefault {
    #[serde(deserialize_with = "lenient::time")]
    start_time: Time,
    num_seconds_per_interval: Option<Count<u32>>,
    schedule_slices: Option<Vec<Object<WireSlice>>>,
    /// Arrowhead's form, with one for each slice of the offer.
    energy_amounts: Option<Vec<Number>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WrittenPrices {
    #[serde(alias = "minTariff")]
    min_price: Option<Number>,
    #[serde(alias = "maxTariff")]
    max_price: Option<Number>,
    /// Arrowhead's form. These are no prices, but the slice's bounds times its `costPerEnergyUnitLimit`.
    lower: Option<Number>,
    upper: Option<Number>,
}

/// All that one slice says about money.
#[derive(Clone, Copy)]
pub(super) struct SliceTerms {
    pub slice: usize,
    pub prices: WrittenPrices,
    /// Arrowhead's `costPerEnergyUnitLimit`: the price of each unit away from the default, either way.
    pub cost: Option<Number>,
}

/// Price terms for the offer as a whole: by the clock if there is a start, and otherwise slice by slice.
#[derive(Default)]
pub(super) struct PriceSeries(SeriesKeys);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SeriesKeys {
    start_time: Option<Start>,
    #[serde(alias = "tariffSlices")]
    price_slices: Option<Vec<Object<PriceSlice>>>,
}

#[derive(Deserialize)]
struct Start(#[serde(deserialize_with = "lenient::time")] Time);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PriceSlice {
    duration: Option<Count<u32>>,
    #[serde(alias = "tariffConstraint")]
    price_constraint: Closed<WrittenPrices>,
}

/// Price terms count only with a default schedule, and a default schedule alone constrains nothing.
pub(super) fn fill(
    offer: &mut Offer,
    default: WrittenDefault,
    profile: &Profile,
    series: Option<PriceSeries>,
) -> Result<(), Rejection> {
    let Some(default) = default.into_wire(offer) else { return Ok(()) };
    let mut terms = vec![None; offer.slices.len()];
    for written in &profile.terms {
        let k = written.slice;
        terms[k] = (written.read(offer.notation.unit, profile.slices[k].energy))
            .map_err(|problem| Rejection(format!("{PROFILE}[{k}]: {problem}")))?;
    }
    if let Some(PriceSeries(series)) = series {
        series.apply(offer, &mut terms).map_err(|problem| Rejection(format!("{SERIES} {problem}")))?;
    }
    if terms.iter().flatten().any(|&term| term != PriceTerm::default()) {
        offer.price_terms = terms.into_iter().map(Option::unwrap_or_default).collect();
    }
    match offer.convert_schedule(&default) {
        Ok(schedule) => offer.default_schedule = Some(schedule),
        Err(fault) => {
            require!(offer.price_terms.is_empty(), Rejection, "defaultSchedule.{fault}");
        }
    }
    Ok(())
}

impl WrittenDefault {
    /// `None` if its list is empty.
    fn into_wire(self, offer: &Offer) -> Option<WireSchedule> {
        let is_listed = self.schedule_slices.is_some() || self.energy_amounts.is_some();
        let schedule_slices: Vec<_> = match self.schedule_slices {
            Some(slices) => slices.into_iter().map(|slice| slice.0).collect(),
            None => (self.energy_amounts.unwrap_or_default().into_iter().enumerate())
                .map(|(k, amount)| WireSlice {
                    duration: offer.slices.get(k).map_or(1, |slice| slice.intervals),
                    energy_amount: amount.0,
                })
                .collect(),
        };
        (!is_listed || !schedule_slices.is_empty()).then(|| WireSchedule {
            start_time: self.start_time,
            update_id: None,
            num_seconds_per_interval: self.num_seconds_per_interval.map(Into::into),
            schedule_slices,
        })
    }
}

impl WrittenPrices {
    fn read(self, unit: Unit) -> Result<Option<PriceTerm>, &'static str> {
        match [self.min_price, self.max_price].map(|price| Some(unit.read_price(price?.0))) {
            [Some(lower), Some(upper)] => Ok(Some(PriceTerm { lower, upper })),
            [None, None] => Ok(None),
            _ => Err("priceConstraint needs both minPrice and maxPrice"),
        }
    }
}

impl SliceTerms {
    /// `energy` is as written.
    fn read(self, unit: Unit, energy: Bounds) -> Result<Option<PriceTerm>, &'static str> {
        let cost = self.cost.map_or(0.0, f64::from);
        for (amount, bound) in [(self.prices.lower, energy.lower), (self.prices.upper, energy.upper)] {
            if amount.is_some_and(|Number(amount)| (amount - cost * bound.0).abs() > 1e-6 * amount.abs().max(1.0)) {
                return Err("tariffConstraint with lower and upper is supported only as the bounds on energy times \
                    costPerEnergyUnitLimit; give minTariff and maxTariff");
            }
        }
        match self.prices.read(unit)? {
            term if cost == 0.0 => Ok(term),
            Some(_) => Err("give either costPerEnergyUnitLimit or priceConstraint"),
            None if cost < 0.0 => Err("costPerEnergyUnitLimit is negative"),
            None => Ok(Some(PriceTerm { lower: unit.read_price(-cost), upper: unit.read_price(cost) })),
        }
    }
}

impl SeriesKeys {
    /// The model has one term per slice. So the series must give each slice the same one at whatever time it runs, or
    /// merely repeat the slices' own, as GOFLEX's does.
    fn apply(self, offer: &Offer, terms: &mut [Option<PriceTerm>]) -> Result<(), String> {
        let mut listed = Vec::new();
        for Keyed(PriceSlice { duration, price_constraint }) in self.price_slices.unwrap_or_default() {
            let term = price_constraint.0.read(offer.notation.unit).ok().flatten();
            let term = term.ok_or("needs minPrice and maxPrice in each of its slices")?;
            listed.push((duration.map_or(1, u32::from), term));
        }
        let own = offer.slices.iter().zip(&*terms).map(|(slice, &term)| (slice.intervals, term));
        if listed.is_empty() || own.eq(listed.iter().map(|&(intervals, term)| (intervals, Some(term)))) {
            return Ok(());
        }
        // Times are in seconds from the start of the series. Runs are of one term each, and have their ends.
        let since = |start: Time| self.start_time.as_ref().map_or(TimeDelta::zero(), |series| start - series.0);
        let (mut from, mut until) = (since(offer.first_start()).num_seconds(), since(offer.last_start()).num_seconds());
        let (mut runs, mut end) = (Vec::new(), 0_i64);
        for run in listed.chunk_by(|a, b| a.1 == b.1) {
            let intervals: i64 = run.iter().map(|&(intervals, _)| i64::from(intervals)).sum();
            end = end.saturating_add(intervals.saturating_mul(offer.interval_seconds.into()));
            runs.push((end, run[0].1));
        }
        for (k, (slice, own)) in offer.slices.iter().zip(terms).enumerate() {
            until += offer.seconds(slice);
            if let Some(&(run_end, term)) = runs.get(runs.partition_point(|run| run.0 <= from)).filter(|_| until > 0) {
                require!(
                    until.min(end) <= run_end && (own.is_some() || (0 <= from && until <= end)),
                    String::from,
                    "changes within the time in which slice {k} may run, which is not supported; give each slice a \
                     priceConstraint"
                );
                require!(*own.get_or_insert(term) == term, String::from, "differs from the price terms of slice {k}");
            }
            from += offer.seconds(slice);
        }
        Ok(())
    }
}

/// The specification describes it both as an object and as the bare list.
impl<'de> Deserialize<'de> for PriceSeries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for PriceSeries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with startTime and priceSlices")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Closed::<SeriesKeys>::deserialize(MapAccessDeserializer::new(map)).map(|keys| Self(keys.0))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        let price_slices = Some(Deserialize::deserialize(SeqAccessDeserializer::new(list))?);
        Ok(Self(SeriesKeys { start_time: None, price_slices }))
    }
}
