//! The picture of a plan: price, limit, and load before and after, as SVG.

mod axis;
mod loads;
mod svg;
mod timeline;

use std::io::{self, Write};

use flexoffer::{Schedule, Slot, Tz};
use vme_planner::{Objective, Report};

use self::{
    loads::Loads,
    svg::{Chart, Mark, Page, Series, grouped},
    timeline::{Timeline, least, mean, most},
};
use super::input::Problem;

const PRICE: &str = "#5b4b9a";
const BASE: &str = "#d5dae1";
const UNMANAGED: &str = "#e8912d";
const PLANNED: &str = "#1769aa";
const LIMIT: &str = "#c62839";
const TARGET: &str = "#1f8a5b";

const PRICE_HEIGHT: f64 = 130.0;
const LOAD_HEIGHT: f64 = 240.0;

/// A curve with a value for each slot, which is not finite where it has none.
struct Curve {
    name: &'static str,
    colour: &'static str,
    mark: Mark,
    values: Vec<f64>,
    /// What stands for a whole day.
    by_day: Summary,
}

impl Curve {
    fn series(&self, values: &[f64]) -> Series {
        let Self { name, colour, mark, .. } = *self;
        Series { name, colour, mark, steps: values.iter().map(|&value| [value, 0.0]).collect() }
    }
}

#[derive(Clone, Copy)]
enum Summary {
    MeanAndRange,
    Most,
    Least,
    Extremes,
}

/// Curves that share a scale.
struct Panel {
    title: String,
    /// What the title adds where a day is one value.
    by_day: &'static str,
    height: f64,
    curves: Vec<Curve>,
}

pub fn draw(
    to: &mut impl Write,
    problem: &Problem,
    schedules: &[Schedule],
    report: &Report,
    zone: Tz,
) -> io::Result<()> {
    let loads = Loads::new(problem, schedules);
    let mut page = Page::new(headline(problem, report), figures(problem, report));
    if loads.slots.is_empty() {
        return page.write(to);
    }
    let timeline = Timeline::new(loads.slots.clone(), zone);
    page.period = timeline.caption();
    let mut panels = vec![price_panel(problem, &loads), load_panel(problem, &loads, 0)];
    panels.extend(loads.most_pressed(&problem.grid).map(|location| load_panel(problem, &loads, location)));
    page.rows = panels.iter().map(|panel| charts(panel, &timeline)).collect();
    page.write(to)
}

fn headline(problem: &Problem, report: &Report) -> String {
    let (saving, unmanaged) = (report.unmanaged_cost - report.cost, report.unmanaged_cost);
    let share = if unmanaged >= 0.005 { format!(" ({:.1}%)", 100.0 * saving.abs() / unmanaged) } else { String::new() };
    match report.offers - report.rejected {
        0 => "No offer was planned".to_owned(),
        _ if saving > -0.005 => format!("The plan saves {}{share}", money(problem, saving)),
        _ => format!("The plan costs {} more{share}", money(problem, -saving)),
    }
}

fn figures(problem: &Problem, report: &Report) -> String {
    let mut parts = vec![
        format!("Offers: {}", grouped(report.offers as f64, 0)),
        format!("Cost: {}, unmanaged {}", money(problem, report.cost), money(problem, report.unmanaged_cost)),
        format!("Peak: {} kW, unmanaged {} kW", grouped(report.peak_kw.0, 1), grouped(report.unmanaged_peak_kw.0, 1)),
    ];
    if report.rejected > 0 {
        parts[0] += &format!(", {} rejected", grouped(report.rejected as f64, 0));
    }
    if !report.overloads.is_empty() {
        let total = report.overloads.iter().map(|overload| overload.kwh.0).sum();
        parts.push(format!("Overload: {} kWh", grouped(total, 3)));
    }
    parts.join("\u{2002}·\u{2002}")
}

fn money(problem: &Problem, amount: f64) -> String {
    format!("{} {}", grouped(amount, 2), problem.prices.currency().unwrap_or("")).trim_end().to_owned()
}

fn price_panel(problem: &Problem, loads: &Loads) -> Panel {
    let (prices, slots) = (&problem.prices, Slot::each(loads.slots.clone()));
    let used = prices.series(loads.slots.clone()).unwrap_or_default();
    let curve = |name, mark, is_known| {
        let value = |(slot, price): (Slot, &flexoffer::Price)| {
            if prices.known(slot).is_some() == is_known { price.0 } else { f64::NAN }
        };
        Curve {
            name,
            colour: PRICE,
            mark,
            values: slots.clone().zip(&used).map(value).collect(),
            by_day: Summary::MeanAndRange,
        }
    };
    Panel {
        title: format!("Price, {}per MWh", prices.currency().map_or(String::new(), |currency| format!("{currency} "))),
        by_day: "each day's mean and range",
        height: PRICE_HEIGHT,
        curves: vec![curve("Price", Mark::Line, true), curve("Estimated", Mark::Dashed, false)],
    }
}

fn load_panel(problem: &Problem, loads: &Loads, index: usize) -> Panel {
    let location = &problem.grid.locations()[index];
    let conditions: Vec<_> = location.over(loads.slots.clone()).collect();
    let base: Vec<_> = conditions.iter().map(|at| at.base.0).collect();
    let [unmanaged, planned] = loads.at(index, &base);
    let exports = unmanaged.iter().chain(&planned).any(|&kw| kw < -1e-6);

    let mut curves = Vec::new();
    let mut add = |name, colour, mark, by_day, values| curves.push(Curve { name, colour, mark, values, by_day });
    if base.iter().any(|&kw| kw != 0.0) {
        add("Base load", BASE, Mark::Area, Summary::Most, base);
    }
    // Each day's peak would hide what is fed into the grid.
    let peaks = if exports { Summary::Extremes } else { Summary::Most };
    add("Unmanaged", UNMANAGED, Mark::Line, peaks, unmanaged);
    add("Planned", PLANNED, Mark::Line, peaks, planned);
    add("Limit", LIMIT, Mark::Limit, Summary::Most, conditions.iter().map(|at| at.import_limit.0).collect());
    if exports {
        add("Limit", LIMIT, Mark::Limit, Summary::Least, conditions.iter().map(|at| -at.export_limit.0).collect());
    }
    if let (Objective::Target(target), 0) = (&problem.objective, index) {
        let values = Slot::each(loads.slots.clone()).map(|slot| target.at(slot).map_or(f64::NAN, |kw| kw.0));
        add("Target", TARGET, Mark::Dashed, peaks, values.collect());
    }
    let title = match index {
        0 => "Load of the whole grid, kW".to_owned(),
        _ => format!("Load at {}, the most pressed location, kW", svg::shortened(&location.name)),
    };
    let by_day = if exports { "each day's highest and lowest" } else { "each day's peak" };
    Panel { title, by_day, height: LOAD_HEIGHT, curves }
}

/// A short period is drawn slot by slot. A long one is drawn day by day, beside its average day.
fn charts<'a>(panel: &Panel, timeline: &'a Timeline) -> Vec<Chart<'a>> {
    let chart = |title, axis, series: &dyn Fn(&Curve) -> Vec<Series>| Chart {
        title,
        height: panel.height,
        axis,
        series: panel.curves.iter().flat_map(series).collect(),
    };
    let Some(days) = &timeline.days else {
        return vec![chart(panel.title.clone(), &timeline.axis, &|curve| vec![curve.series(&curve.values)])];
    };
    let by_day = |curve: &Curve| {
        let of = |summary: fn(&[f64]) -> f64| days.summarise(&curve.values, summary);
        let line = |summary| curve.series(&of(summary));
        match curve.by_day {
            Summary::Most => vec![line(most)],
            Summary::Least => vec![line(least)],
            Summary::Extremes => vec![line(most), line(least)],
            Summary::MeanAndRange => {
                let steps = of(most).into_iter().zip(of(least)).map(Into::into).collect();
                vec![Series { mark: Mark::Band, steps, ..curve.series(&[]) }, line(mean)]
            }
        }
    };
    vec![
        chart(format!("{}: {}", panel.title, panel.by_day), &timeline.axis, &by_day),
        chart("The average day".to_owned(), &days.clock, &|curve| vec![curve.series(&days.average(&curve.values))]),
    ]
}
