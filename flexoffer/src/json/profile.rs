//! Reads `flexOfferProfileConstraints`, or Arrowhead's `slices`. This is nearly all of an offer's text, so it allocates
//! nothing per slice.
//!
//! Amounts stay as written, because the unit may come later in the offer.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

use super::{
    lenient::{Closed, Count, Keyed, Number, Object},
    terms::{SliceTerms, WrittenPrices},
};
use crate::{
    Bounds, DependencyRow, Energy, Sign, Slice,
    error::require,
    limits::MAX_SLICES,
    offer::validate::{ROWS, TOLERANCE, is_open},
};

pub(super) struct Profile {
    pub slices: Vec<Slice>,
    pub rows: Vec<DependencyRow>,
    pub terms: Vec<SliceTerms>,
    /// The slices whose length is given in seconds, and that length.
    pub seconds: Vec<(usize, u32)>,
    pub sign: Option<Sign>,
    /// The specification's example puts `totalEnergyConstraint` among the slices.
    pub total: Bounds,
}

impl<'de> Deserialize<'de> for Profile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let empty = Self {
            slices: Vec::new(),
            rows: Vec::new(),
            terms: Vec::new(),
            seconds: Vec::new(),
            sign: None,
            total: Bounds::FREE,
        };
        deserializer.deserialize_any(empty)
    }
}

impl<'de> Visitor<'de> for Profile {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of slices")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        const A_DAY: usize = 96;
        self.slices.reserve(A_DAY);
        while list.next_element_seed(&mut self)?.is_some() {}
        if self.slices.is_empty() && self.total != Bounds::FREE {
            return Err(Error::custom("there is a total, but no slice"));
        }
        Ok(self)
    }
}

/// Reads one slice into the profile.
impl<'de> serde::de::DeserializeSeed<'de> for &mut Profile {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.push(Object::deserialize(deserializer)?.0).map_err(Error::custom)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenSlice {
    #[serde(alias = "energyConstraintsList", alias = "energyConstraint")]
    energy_constraint_list: Option<WrittenBounds>,
    #[serde(rename = "DependencyEnergyConstraintList", alias = "DependencyEnergyConstraintsList")]
    rows: Option<Rows>,
    duration: Option<Count<u32>>,
    min_duration: Option<Count<u32>>,
    max_duration: Option<Count<u32>>,
    duration_seconds: Option<Count<u32>>,
    #[serde(alias = "tariffConstraint")]
    price_constraint: Option<Closed<WrittenPrices>>,
    cost_per_energy_unit_limit: Option<Number>,
    total_energy_constraint: Option<WrittenBounds>,
}

impl Profile {
    fn push(&mut self, written: WrittenSlice) -> Result<(), String> {
        let (energy, k) = (written.energy_constraint_list.unwrap_or(WrittenBounds::NONE), self.slices.len());
        let rows = written.rows.filter(|rows| rows.any);
        if let Some(total) = written.total_energy_constraint {
            self.total = self.total.intersection(total.bounds);
        }
        if energy.sign.is_none() && rows.is_none() {
            let only_a_total = written.total_energy_constraint.is_some();
            require!(only_a_total, String::from, "a slice needs energyConstraintList or {ROWS}");
            return Ok(());
        }
        require!(k < MAX_SLICES, String::from, "an offer may have {MAX_SLICES} slices");
        for sign in [energy.sign, rows.is_some().then_some(Sign::Consumption)].into_iter().flatten() {
            require!(*self.sign.get_or_insert(sign) == sign, String::from, "{MIXED_SIGNS}");
        }
        let intervals = match (written.min_duration, written.max_duration) {
            (Some(Count(min)), Some(Count(max))) if min != max => {
                return Err(format!("minDuration {min} differs from maxDuration {max}, which is not supported"));
            }
            (min, max) => min.or(max).or(written.duration).map_or(1, u32::from),
        };
        let mut slice = Slice { intervals, ..Slice::new(energy.bounds) };
        if let Some(rows) = rows {
            self.take_rows(&mut slice, rows)?;
        }
        let (prices, cost) = (written.price_constraint.map(|prices| prices.0), written.cost_per_energy_unit_limit);
        if prices.is_some() || cost.is_some() {
            self.terms.push(SliceTerms { slice: k, prices: prices.unwrap_or_default(), cost });
        }
        self.seconds.extend(written.duration_seconds.map(|seconds| (k, seconds.0)));
        self.slices.push(slice);
        Ok(())
    }

    fn take_rows(&mut self, slice: &mut Slice, rows: Rows) -> Result<(), String> {
        (slice.energy, slice.total) = (slice.energy.intersection(rows.during), rows.after);
        match self.slices.last_mut() {
            Some(previous) => previous.total = previous.total.intersection(rows.before),
            None => {
                let holds = is_open(rows.before.intersection(Bounds::exactly(Energy(0.0))));
                require!(holds, String::from, "{ROWS} rules out a sum of 0 before the first slice");
            }
        }
        let slice = self.slices.len();
        let general = |[before, during, c]: [f64; 3]| DependencyRow { slice, before, during, limit: Energy(c) };
        self.rows.extend(rows.general.into_iter().map(general));
        Ok(())
    }
}

const MIXED_SIGNS: &str = "lowerBound and upperBound count production as positive, so they cannot be mixed with \
    lower, upper or dependency rows, which count consumption";

/// One pair of bounds, bare or alone in a list.
#[derive(Clone, Copy)]
pub(super) struct WrittenBounds {
    pub bounds: Bounds,
    /// What the keys imply. `None` if there are none.
    sign: Option<Sign>,
}

impl WrittenBounds {
    const NONE: Self = Self { bounds: Bounds::FREE, sign: None };
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct BoundKeys {
    lower: Option<Number>,
    upper: Option<Number>,
    lower_bound: Option<Number>,
    upper_bound: Option<Number>,
}

impl<'de> Deserialize<'de> for WrittenBounds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::NONE)
    }
}

impl<'de> Visitor<'de> for WrittenBounds {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with lower and upper")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        let Keyed(keys) = Closed::<BoundKeys>::deserialize(MapAccessDeserializer::new(map))?;
        let (lower, upper, sign) = match ((keys.lower, keys.upper), (keys.lower_bound, keys.upper_bound)) {
            ((None, None), (None, None)) => return Ok(self),
            ((lower, upper), (None, None)) => (lower, upper, Sign::Consumption),
            ((None, None), (lower, upper)) => (lower, upper, Sign::Production),
            _ => return Err(Error::custom(MIXED_SIGNS)),
        };
        let or = |bound: Option<Number>, free| bound.map_or(free, |number| Energy(number.0));
        Ok(Self { bounds: Bounds::new(or(lower, self.bounds.lower), or(upper, self.bounds.upper)), sign: Some(sign) })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        let Some(only) = list.next_element()? else { return Ok(self) };
        match list.next_element::<IgnoredAny>()? {
            Some(_) => Err(Error::custom("several entries are not supported; give one pair of bounds")),
            None => Ok(only),
        }
    }
}

/// A slice's dependency rows, with the plain ones folded into bounds.
struct Rows {
    any: bool,
    before: Bounds,
    during: Bounds,
    after: Bounds,
    general: Vec<[f64; 3]>,
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let free = Bounds::FREE;
        deserializer.deserialize_seq(Self { any: false, before: free, during: free, after: free, general: Vec::new() })
    }
}

impl<'de> Visitor<'de> for Rows {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of rows [a, b, c]")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Row([a, b, c])) = list.next_element()? {
            self.any = true;
            let (bounds, factor) = match (a, b) {
                (0.0, 0.0) if c >= -TOLERANCE => continue,
                (0.0, 0.0) => return Err(Error::custom(format_args!("the row [0, 0, {c:?}] never holds"))),
                (0.0, _) => (&mut self.during, b),
                (_, 0.0) => (&mut self.before, a),
                _ if a == b => (&mut self.after, a),
                _ => {
                    self.general.push([a, b, c]);
                    continue;
                }
            };
            let bound = c / factor + 0.0;
            if factor > 0.0 {
                bounds.upper.0 = bounds.upper.0.min(bound);
            } else {
                bounds.lower.0 = bounds.lower.0.max(bound);
            }
        }
        Ok(self)
    }
}

struct Row([f64; 3]);

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self([0.0; 3]))
    }
}

impl<'de> Visitor<'de> for Row {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a row of three numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        let wrong_length = || Error::custom("a row must have three numbers");
        for term in &mut self.0 {
            *term = list.next_element::<Number>()?.ok_or_else(wrong_length)?.0;
        }
        list.next_element::<IgnoredAny>()?.map_or(Ok(self), |_| Err(wrong_length()))
    }
}
