//! Writes an offer as ordinary FlexOffer JSON, which reads back as the same offer.

use serde::{Serialize, Serializer};

use crate::{Bounds, Efficiency, Notation, Offer, Sign, Slice, Time, Unit, WireSchedule, offer::validate::Totals};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OfferFields<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    id: &'a str,
    #[serde(rename = "locationID", skip_serializing_if = "str::is_empty")]
    location: &'a str,
    start_after_time: Time,
    start_before_time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    assignment_before_time: Option<Time>,
    num_seconds_per_interval: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    multiplier: Option<&'static str>,
    flex_offer_profile_constraints: Writer<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_energy_constraint: Option<BoundFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sub_total_energy_constraint: Option<BoundFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    efficiency: Option<Efficiency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_schedule: Option<WireSchedule>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SliceFields {
    energy_constraint_list: [BoundFields; 1],
    #[serde(rename = "DependencyEnergyConstraintList", skip_serializing_if = "Vec::is_empty")]
    rows: Vec<[f64; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_duration: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_duration: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    price_constraint: Option<PriceFields>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PriceFields {
    min_price: f64,
    max_price: f64,
}

/// Leaves out an infinite end.
struct BoundFields([(&'static str, f64); 2]);

impl Serialize for BoundFields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.into_iter().filter(|(_, bound)| bound.is_finite()))
    }
}

/// An offer, with the notation and the overall totals in which it is written. It serializes as the profile.
#[derive(Clone, Copy)]
struct Writer<'a> {
    offer: &'a Offer,
    notation: Notation,
    totals: Totals,
}

impl<'a> Writer<'a> {
    fn new(offer: &'a Offer) -> Self {
        let own = Self { offer, notation: offer.notation, totals: offer.totals() };
        if offer.notation.sign == Sign::Production && (0..offer.slices.len()).all(|k| own.rows(k).is_empty()) {
            return own;
        }
        // Rows exist only where consumption is positive. They also take the one-sided totals, which few readers expect.
        let two_sided = |bounds: Bounds| if bounds.is_finite() { bounds } else { Bounds::FREE };
        let totals = Totals { running: two_sided(own.totals.running), last: two_sided(own.totals.last) };
        Self { offer, notation: Notation { sign: Sign::Consumption, ..offer.notation }, totals }
    }

    fn bounds(self, bounds: Bounds, [lower, upper]: [&'static str; 2]) -> BoundFields {
        let written = self.notation.write_bounds(bounds);
        BoundFields([(lower, written.lower.0), (upper, written.upper.0)])
    }

    fn total(self, bounds: Bounds) -> Option<BoundFields> {
        (bounds != Bounds::FREE).then(|| self.bounds(bounds, ["lower", "upper"]))
    }

    /// The general rows, and those for a running total that the overall totals do not imply.
    fn rows(self, k: usize) -> Vec<[f64; 3]> {
        let last = if k + 1 == self.offer.slices.len() { self.totals.last } else { Bounds::FREE };
        let (own, implied) = (self.offer.slices[k].total, self.totals.running.intersection(last));
        let upper = (own.upper < implied.upper).then_some((1.0, 1.0, own.upper));
        let lower = (own.lower > implied.lower).then_some((-1.0, -1.0, -own.lower));
        let general = self.offer.rows_of(k).iter().map(|row| (row.before, row.during, row.limit));
        upper.into_iter().chain(lower).chain(general).map(|(a, b, c)| [a, b, self.notation.write(c)]).collect()
    }

    fn slice(self, k: usize, slice: &Slice) -> SliceFields {
        let keys = match self.notation.sign {
            Sign::Consumption => ["lower", "upper"],
            Sign::Production => ["lowerBound", "upperBound"],
        };
        let (duration, unit) = (Some(slice.intervals).filter(|&intervals| intervals != 1), self.notation.unit);
        SliceFields {
            energy_constraint_list: [self.bounds(slice.energy, keys)],
            rows: self.rows(k),
            min_duration: duration,
            max_duration: duration,
            price_constraint: (self.offer.price_terms.get(k)).map(|term| PriceFields {
                min_price: unit.write_price(term.lower),
                max_price: unit.write_price(term.upper),
            }),
        }
    }
}

impl Serialize for Writer<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.offer.slices.iter().enumerate().map(|(k, slice)| self.slice(k, slice)))
    }
}

impl Serialize for Offer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let writer = Writer::new(self);
        let Totals { running, last } = writer.totals;
        let fields = OfferFields {
            id: &self.id,
            location: &self.location,
            start_after_time: self.earliest_start,
            start_before_time: self.latest_start,
            assignment_before_time: self.assignment_deadline,
            num_seconds_per_interval: self.interval_seconds,
            multiplier: match self.notation.unit {
                Unit::WattHour => Some("1"),
                Unit::KilowattHour => None,
                Unit::MegawattHour => Some("M"),
            },
            flex_offer_profile_constraints: writer,
            total_energy_constraint: writer.total(last).filter(|_| last != running),
            sub_total_energy_constraint: writer.total(running),
            efficiency: Some(self.efficiency).filter(|&efficiency| efficiency != Efficiency::LOSSLESS),
            default_schedule: (self.default_schedule.as_ref())
                .map(|schedule| self.to_wire(schedule, |energy| writer.notation.write(energy))),
        };
        fields.serialize(serializer)
    }
}
