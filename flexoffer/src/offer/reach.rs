//! Which running totals a slice can lead to, and from.
//!
//! In terms of stored energy, a slice allows a convex polygon of pairs (total before, stored during). So the totals
//! that can be reached are an interval, and one pass over the slices decides whether an offer can be met.

use super::validate::TOLERANCE;
use crate::{Bounds, Energy, Offer};

/// A quantity of a slice, in stored energy.
#[derive(Clone, Copy)]
pub(crate) enum Axis {
    Before,
    During,
    After,
}

impl Offer {
    /// The values that `axis` can take in a slice whose running total goes from within `before` to within `after`.
    /// The result's ends are crossed if there is none.
    pub(crate) fn project(&self, slice: usize, before: Bounds, after: Bounds, axis: Axis) -> Bounds {
        let during = self.storable(slice);
        let between = |a: f64, b: f64, bounds: Bounds| [[a, b, bounds.upper.0], [-a, -b, -bounds.lower.0]];
        let plain = [between(1.0, 0.0, before), between(0.0, 1.0, during), between(1.0, 1.0, after)];
        let general = self.rows_of(slice).iter().map(|row| [row.before, row.during, row.limit.0]);
        eliminate(plain.into_iter().flatten().chain(general).filter(|row| row[2] < f64::INFINITY).map(
            move |[a, b, c]| match axis {
                Axis::Before => [b, a, c],
                Axis::During => [a, b, c],
                Axis::After => [a - b, b, c],
            },
        ))
    }

    /// The totals that a slice can reach from `before`, leaving its own bound on the total aside.
    pub(crate) fn advance(&self, slice: usize, before: Bounds) -> Bounds {
        if self.rows_of(slice).is_empty() {
            let during = self.storable(slice);
            Bounds::new(before.lower + during.lower, before.upper + during.upper)
        } else {
            self.project(slice, before, Bounds::FREE, Axis::After)
        }
    }

    /// The totals from which a slice can reach `after`.
    fn retreat(&self, slice: usize, after: Bounds) -> Bounds {
        if self.rows_of(slice).is_empty() {
            let during = self.storable(slice);
            Bounds::new(after.lower - during.upper, after.upper - during.lower)
        } else {
            self.project(slice, Bounds::FREE, after, Axis::Before)
        }
    }

    /// For each slice, the running totals after it from which the rest of the offer can be met.
    pub fn viable_totals(&self) -> Vec<Bounds> {
        let mut viable: Vec<_> = self.slices.iter().map(|slice| slice.total).collect();
        for k in (1..viable.len()).rev() {
            let own = viable[k - 1];
            viable[k - 1] = self.retreat(k, viable[k]).map(|needed| own.clamp(needed));
        }
        viable
    }

    fn storable(&self, slice: usize) -> Bounds {
        self.slices[slice].energy.map(|energy| self.efficiency.stored(energy))
    }
}

/// Fourier-Motzkin elimination: the values of v for which some u keeps p·u + q·v ≤ c in every row [p, q, c].
fn eliminate(rows: impl Iterator<Item = [f64; 3]> + Clone) -> Bounds {
    const PARALLEL: f64 = 1e-12;
    let (mut range, mut contradicted) = (Bounds::FREE, false);
    let mut keep = |q: f64, c: f64| {
        if q > PARALLEL {
            range.upper.0 = range.upper.0.min(c / q);
        } else if q < -PARALLEL {
            range.lower.0 = range.lower.0.max(c / q);
        } else {
            contradicted |= c < -TOLERANCE;
        }
    };
    for [p, q, c] in rows.clone().map(normalised) {
        if p.abs() <= PARALLEL {
            keep(q, c);
        } else if p > 0.0 {
            for [r, s, d] in rows.clone().map(normalised).filter(|row| row[0] < -PARALLEL) {
                keep((p * s - r * q) / (p - r), (p * d - r * c) / (p - r));
            }
        }
    }
    if contradicted { Bounds::new(Energy(f64::INFINITY), Energy(f64::NEG_INFINITY)) } else { range }
}

/// Scales a row so that its limit is in kWh, as the tolerances are.
pub(super) fn normalised(row: [f64; 3]) -> [f64; 3] {
    let scale = row[0].abs().max(row[1].abs());
    if scale > 0.0 { row.map(|term| term / scale) } else { row }
}
