//! The cheapest way through slices with general dependency rows.
//!
//! The least cost of reaching each running total is convex and piecewise linear, so its corners describe it. A slice
//! allows a polygon of pairs (total before, stored during), in which the cost is linear between the lines through the
//! corners of either. So a new corner lies where such a line or another edge meets an edge of the polygon, or else on
//! the way that would be cheapest if there were no polygon.

use flexoffer::{Energy, Offer};

use super::curve::{Curve, Curves};

/// Totals closer than this many kWh are the same.
const SAME: f64 = 1e-11;
/// Corners pile up with the slices. Beyond this many, the least bent ones go, so that the work stays linear.
const MAX_CORNERS: usize = 128;

#[derive(Default)]
pub(super) struct Polygon {
    /// The corners of all stages, and where each stage begins.
    corners: Vec<Corner>,
    stages: Vec<usize>,
    candidates: Vec<Corner>,
    /// The amounts at which the present slice's cost bends.
    amounts: Vec<f64>,
    /// Rows [a, b, c] of a·before + b·during ≤ c.
    edges: Vec<[f64; 3]>,
    /// The totals before the slice at which to look for corners, those of the last stage first, and what each allows.
    totals: Vec<f64>,
    sections: Vec<Section>,
}

/// The amounts that a slice may store after some total. If there are none, the nearest one and its miss.
struct Section {
    least: f64,
    most: f64,
    miss: f64,
}

#[derive(Debug, Clone, Copy)]
struct Corner {
    total: f64,
    cost: f64,
    /// The total one slice earlier, on the cheapest way here.
    before: f64,
}

impl Polygon {
    /// Fills `stored` with the energy that each slice stores, and gives the most that dropping corners may have cost.
    ///
    /// Rising pieces become steps that are finest around `now`, the energy drawn at present, so that repeated calls
    /// close in on the best.
    pub fn solve(&mut self, offer: &Offer, curves: &Curves, now: &[f64], stored: &mut Vec<f64>) -> f64 {
        let mut error = 0.0;
        self.corners.clear();
        self.corners.push(Corner { total: 0.0, cost: 0.0, before: 0.0 });
        self.stages.clear();
        self.stages.push(0);
        for (k, curve) in curves.iter().enumerate() {
            self.find_amounts(curve, offer.efficiency.stored(Energy(now.get(k).copied().unwrap_or(0.0))).0);
            self.find_edges(offer, k, curve);
            self.find_totals();
            let allowed_miss = self.find_candidates_on_edges(curve);
            self.find_candidates_inside(curve, allowed_miss);
            self.keep_lower_hull();
            error += self.thin_out();
        }
        self.stages.push(self.corners.len());
        let stage = |k: usize| &self.corners[self.stages[k]..self.stages[k + 1]];
        let slices = offer.slices.len();
        let mut total = stage(slices).iter().min_by(|a, b| a.cost.total_cmp(&b.cost)).map_or(0.0, |best| best.total);
        stored.clear();
        stored.resize(slices, 0.0);
        for k in (0..slices).rev() {
            let before = interpolate(stage(k + 1), total).before;
            (stored[k], total) = (total - before, before);
        }
        error
    }

    fn find_amounts(&mut self, curve: Curve, now: f64) {
        self.amounts.clear();
        self.amounts.push(curve.least);
        let mut start = curve.least;
        for piece in curve.pieces {
            let end = start + piece.length;
            if piece.to > piece.from {
                let centre = now.max(start).min(end);
                let steps = [-0.25, -0.04, -0.005, 0.0, 0.005, 0.04, 0.25].map(|share| centre + share * piece.length);
                self.amounts.extend(steps.into_iter().filter(|&amount| start < amount && amount < end));
            }
            self.amounts.push(end);
            start = end;
        }
        self.amounts.dedup();
    }

    fn find_edges(&mut self, offer: &Offer, k: usize, curve: Curve) {
        let total = offer.slices[k].total;
        self.edges.clear();
        self.edges.extend([[0.0, 1.0, curve.most()], [0.0, -1.0, -curve.least]]);
        self.edges.extend([[1.0, 1.0, total.upper.0], [-1.0, -1.0, -total.lower.0]]);
        self.edges.extend(offer.rows_of(k).iter().map(|row| {
            let scale = row.before.abs().max(row.during.abs());
            [row.before, row.during, row.limit.0].map(|term| term / scale)
        }));
        self.edges.retain(|edge| edge[2].is_finite());
    }

    fn find_totals(&mut self) {
        let previous = &self.corners[self.stages[self.stages.len() - 1]..];
        let (least, most) = (previous[0].total, previous[previous.len() - 1].total);
        self.totals.clear();
        self.totals.extend(previous.iter().map(|corner| corner.total));
        for (index, &[a, b, c]) in self.edges.iter().enumerate().filter(|(_, edge)| edge[0] != 0.0) {
            let on_edges = self.edges[..index].iter().map(|&[p, q, r]| (c * q - b * r) / (a * q - b * p));
            let on_bends = self.amounts.iter().map(|amount| (c - b * amount) / a);
            self.totals.extend(on_edges.chain(on_bends).filter(|&total| least < total && total < most));
        }
    }

    /// Gives the miss that still counts as within the polygon. An offer may be met only within a tolerance, so that is
    /// the miss of the closest point.
    fn find_candidates_on_edges(&mut self, curve: Curve) -> f64 {
        let previous = &self.corners[self.stages[self.stages.len() - 1]..];
        self.sections.clear();
        self.sections.extend(self.totals.iter().map(|&before| cross_section(&self.edges, before)));
        let closest = self.sections.iter().map(|section| section.miss).fold(f64::MAX, f64::min);
        self.candidates.clear();
        for (&before, section) in self.totals.iter().zip(&self.sections) {
            if section.miss <= closest + SAME * (1.0 + before.abs()) {
                let so_far = interpolate(previous, before).cost;
                let corner = |amount| Corner { total: before + amount, cost: so_far + curve.cost(amount), before };
                self.candidates.extend([section.least, section.most].map(corner));
            }
        }
        closest
    }

    /// Raises either the total before or the amount, whichever is cheaper.
    fn find_candidates_inside(&mut self, curve: Curve, allowed_miss: f64) {
        let previous = &self.corners[self.stages[self.stages.len() - 1]..];
        let (mut corner, mut bend) = (0, 0);
        loop {
            let (from, section, amount) = (previous[corner], &self.sections[corner], self.amounts[bend]);
            let cost = curve.cost(amount);
            if section.least < amount && amount < section.most && section.miss <= allowed_miss + SAME {
                self.candidates.push(Corner { total: from.total + amount, cost: from.cost + cost, before: from.total });
            }
            let earlier = previous.get(corner + 1).map(|next| (next.cost - from.cost) / (next.total - from.total));
            let now = self.amounts.get(bend + 1).map(|&next| (curve.cost(next) - cost) / (next - amount));
            match (earlier, now) {
                (None, None) => return,
                (Some(earlier), now) if now.is_none_or(|now| earlier <= now) => corner += 1,
                _ => bend += 1,
            }
        }
    }

    fn keep_lower_hull(&mut self) {
        self.candidates.sort_unstable_by(|a, b| a.total.total_cmp(&b.total));
        let start = self.corners.len();
        self.stages.push(start);
        for same in self.candidates.chunk_by(|a, b| b.total - a.total < SAME) {
            let next = same.iter().fold(same[0], |best, &corner| if corner.cost < best.cost { corner } else { best });
            while let [.., a, b] = self.corners[start..] {
                if sag(&[a, b, next]) > 1e-14 * b.cost.abs() {
                    break;
                }
                self.corners.pop();
            }
            self.corners.push(next);
        }
    }

    /// Gives the most by which that raises a cost.
    fn thin_out(&mut self) -> f64 {
        let (start, mut error) = (self.stages[self.stages.len() - 1], 0.0);
        while self.corners.len() - start > MAX_CORNERS {
            // Only every other corner may go, so that the errors do not add up.
            let sags: Vec<_> = self.corners[start..].windows(3).step_by(2).map(sag).collect();
            let most = *sags.clone().select_nth_unstable_by(sags.len() / 2, f64::total_cmp).1;
            let stays =
                |at: usize| at.is_multiple_of(2) || sags.get(at / 2).is_none_or(|sag| sag.total_cmp(&most).is_gt());
            let stage = self.corners.split_off(start);
            self.corners.extend(stage.into_iter().enumerate().filter(|&(at, _)| stays(at)).map(|(_, corner)| corner));
            error += most;
        }
        error
    }
}

/// How far the second of three corners lies below the line through the others.
fn sag(corners: &[Corner]) -> f64 {
    let (a, b, c) = (corners[0], corners[1], corners[2]);
    a.cost + (c.cost - a.cost) * (b.total - a.total) / (c.total - a.total) - b.cost
}

fn cross_section(edges: &[[f64; 3]], before: f64) -> Section {
    let (mut least, mut most) = (f64::NEG_INFINITY, f64::INFINITY);
    for &[a, b, c] in edges {
        if b > 1e-9 {
            most = most.min((c - a * before) / b);
        } else if b < -1e-9 {
            least = least.max((c - a * before) / b);
        }
    }
    let miss = |during: f64| edges.iter().map(|[a, b, c]| a * before + b * during - c).fold(0.0, f64::max);
    if least > most {
        least = if miss(least) < miss(most) { least } else { most };
        most = least;
    }
    Section { least, most, miss: miss(least) }
}

/// The point between two corners that has this total.
fn interpolate(corners: &[Corner], total: f64) -> Corner {
    let next = corners.partition_point(|corner| corner.total < total).min(corners.len() - 1);
    let (a, b) = (corners[next.saturating_sub(1)], corners[next]);
    let share = if b.total > a.total { ((total - a.total) / (b.total - a.total)).clamp(0.0, 1.0) } else { 0.0 };
    Corner { total, cost: a.cost + share * (b.cost - a.cost), before: a.before + share * (b.before - a.before) }
}
