//! Promising ways to cut a group in two.

use super::member::{Kind, Member, hull};
use crate::network::dot;

pub(super) type Halves<'a> = [Vec<&'a Member<'a>>; 2];

/// At least one way for a group of two or more. Neither half is empty.
pub(super) fn cuts<'a>(members: &[&'a Member<'a>]) -> Vec<Halves<'a>> {
    let mut kinds: Vec<_> = members.iter().map(|member| member.kind).collect();
    kinds.dedup();
    kinds.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    kinds.dedup();
    if kinds.len() > 1 {
        return vec![cut(members, |at| members[at].kind < kinds[kinds.len() / 2])];
    }
    // Members with more to gain count for more.
    let worth: Vec<_> = members.iter().map(|member| member.gains.other_days().max(1e-12)).collect();
    let at_mean = |values: Vec<f64>| {
        let mean = dot(&values, &worth) / worth.iter().sum::<f64>();
        cut(members, |at| values[at] < mean)
    };
    let all = traits(members, &worth).into_iter().map(at_mean);
    let mut cuts: Vec<_> = all.filter(|halves| halves.iter().all(|half| !half.is_empty())).collect();
    cuts.dedup_by(|a, b| a[0].len() == b[0].len() && a[0].iter().zip(&b[0]).all(|(a, b)| std::ptr::eq(*a, *b)));
    if cuts.is_empty() { vec![cut(members, |at| at < members.len() / 2)] } else { cuts }
}

fn cut<'a>(members: &[&'a Member<'a>], is_first: impl Fn(usize) -> bool) -> Halves<'a> {
    let mut halves = [Vec::new(), Vec::new()];
    members.iter().enumerate().for_each(|(at, member)| halves[usize::from(!is_first(at))].push(*member));
    halves
}

/// The ways in which members of one kind differ, each with a value for every member.
fn traits(members: &[&Member], worth: &[f64]) -> Vec<Vec<f64>> {
    let each = |value: fn(&Member) -> f64| members.iter().map(|member| value(member)).collect::<Vec<_>>();
    let start = each(|member| member.slots().start as f64);
    match members[0].kind {
        Kind::Shifts => vec![start, each(|member| member.slack().0 as f64), each(|member| member.slack().1 as f64)],
        Kind::Fixed | Kind::Loner => vec![each(|member| member.gains.other_days())],
        Kind::Charges | Kind::Modulates(_) => {
            let first = hull(members.iter().map(|member| member.slots())).start;
            let shapes = members.iter().map(|member| (member.slots().start - first, &member.base.energy[..]));
            let responses = members.iter().map(|member| (0, member.gains.each()));
            vec![
                start,
                each(|member| member.slots().end as f64),
                each(|member| (member.task.reach / member.task.length() as f64 / member.weight).ln()),
                main_difference(&shapes.collect::<Vec<_>>(), members, worth),
                main_difference(&responses.collect::<Vec<_>>(), members, worth),
            ]
        }
    }
}

/// Each member's position along the direction in which the rows, divided by their members' weights, differ most: their
/// first principal component. A row is a run of values from some position on, and zero elsewhere.
fn main_difference(rows: &[(usize, &[f64])], members: &[&Member], worth: &[f64]) -> Vec<f64> {
    const ROUNDS: usize = 4;
    let length = rows.iter().map(|(first, values)| first + values.len()).max().unwrap_or(0);
    let along = |direction: &[f64]| -> Vec<f64> {
        let rows = rows.iter().zip(members);
        rows.map(|(&(first, values), member)| dot(&direction[first..], values) / member.weight).collect()
    };
    let mut direction: Vec<_> = (0..length).map(|at| (at as f64 * 0.21 + 0.3).sin()).collect();
    for _ in 0..ROUNDS {
        let positions = along(&direction);
        let mean = dot(&positions, worth) / worth.iter().sum::<f64>();
        direction.fill(0.0);
        for (at, &(first, values)) in rows.iter().enumerate() {
            let pull = (positions[at] - mean) * worth[at] / members[at].weight;
            direction[first..].iter_mut().zip(values).for_each(|(sum, value)| *sum += pull * value);
        }
        let size = dot(&direction, &direction).sqrt().max(f64::MIN_POSITIVE);
        direction.iter_mut().for_each(|value| *value /= size);
    }
    along(&direction)
}
