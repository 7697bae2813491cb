//! Lays out step charts and writes them as SVG. The viewer's own fonts set the text.

use std::{
    io::{self, Write},
    ops::Range,
};

use super::axis::{Scale, TimeAxis};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 28.0;
const LEFT: f64 = 92.0;
const RIGHT: f64 = WIDTH - 44.0;
/// Where the two charts of a row end and start.
const PARTING: [f64; 2] = [872.0, 920.0];
const HEADER: f64 = 104.0;
const ABOVE_CHART: f64 = 44.0;
const BELOW_CHART: f64 = 44.0;
const LEGEND_ENTRY: f64 = 128.0;
/// A limit beyond so many times all else would flatten the curves, so it is left off the scale.
const FAR: f64 = 3.0;

const STYLE: &str = "text{font:13px system-ui,'Segoe UI',Helvetica,Arial,sans-serif;fill:#59626e}\
    .headline{font-size:22px;font-weight:600;fill:#1c2430}.title{font-size:14px;font-weight:600;fill:#1c2430}\
    .tick{font-size:12px}.grid{stroke:#e6e9ed}.zero{stroke:#8b94a0}";

pub struct Page<'a> {
    headline: String,
    figures: String,
    pub period: String,
    /// Each has one chart or two, which share a scale.
    pub rows: Vec<Vec<Chart<'a>>>,
}

pub struct Chart<'a> {
    pub title: String,
    pub height: f64,
    pub axis: &'a TimeAxis,
    pub series: Vec<Series>,
}

pub struct Series {
    pub name: &'static str,
    pub colour: &'static str,
    pub mark: Mark,
    /// Each step's value, and where its fill ends. The value is not finite in a gap.
    pub steps: Vec<[f64; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Line,
    Dashed,
    /// Dashed too, and left off the scale if it is far away.
    Limit,
    Area,
    Band,
}

impl Page<'_> {
    pub fn new(headline: String, figures: String) -> Self {
        Self { headline, figures, period: String::new(), rows: Vec::new() }
    }

    pub fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let row_height = |row: &Vec<Chart>| ABOVE_CHART + row[0].height + BELOW_CHART;
        let height = HEADER + self.rows.iter().map(row_height).sum::<f64>();
        let size = format!(r#"width="{WIDTH}" height="{height}""#);
        writeln!(to, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}" role="img">"#)?;
        writeln!(to, "<title>{}</title><style>{STYLE}</style>", escaped(&self.headline))?;
        writeln!(to, r#"<rect {size} fill="white"/>"#)?;
        text(to, "headline", [MARGIN, 42.0], "start", &self.headline)?;
        text(to, "period", [RIGHT, 42.0], "end", &self.period)?;
        text(to, "figures", [MARGIN, 66.0], "start", &self.figures)?;
        self.legend(to)?;
        let mut top = HEADER + ABOVE_CHART;
        for row in &self.rows {
            let scale = scale(row);
            let spans = if row.len() == 1 { vec![LEFT..RIGHT] } else { vec![LEFT..PARTING[0], PARTING[1]..RIGHT] };
            for (chart, across) in row.iter().zip(spans) {
                Frame { chart, scale: &scale, across, top }.write(to)?;
            }
            top += row_height(row);
        }
        writeln!(to, "</svg>")
    }

    fn legend(&self, to: &mut impl Write) -> io::Result<()> {
        let (mut x, y, mut named) = (MARGIN, HEADER - 10.0, Vec::new());
        for series in self.rows.iter().flatten().flat_map(|chart| &chart.series) {
            if series.mark != Mark::Band && series.values().next().is_some() && !named.contains(&series.name) {
                let sample =
                    if series.is_filled() { format!("M{x} {}h22v10h-22z", y - 5.0) } else { format!("M{x} {y}h22") };
                writeln!(to, r#"<path d="{sample}" {}/>"#, series.paint())?;
                text(to, "legend", [x + 28.0, y + 4.5], "start", series.name)?;
                x += LEGEND_ENTRY;
                named.push(series.name);
            }
        }
        Ok(())
    }
}

impl Series {
    fn values(&self) -> impl Iterator<Item = f64> {
        self.steps.iter().filter(|step| step[0].is_finite()).flatten().copied()
    }

    fn is_filled(&self) -> bool {
        matches!(self.mark, Mark::Area | Mark::Band)
    }

    fn paint(&self) -> String {
        let (colour, width) = (self.colour, if self.steps.len() > 300 { 1.2 } else { 1.7 });
        match self.mark {
            Mark::Line => format!(r#"fill="none" stroke="{colour}" stroke-width="{width}" stroke-linejoin="round""#),
            Mark::Dashed | Mark::Limit => {
                format!(r#"fill="none" stroke="{colour}" stroke-width="1.4" stroke-dasharray="6 4""#)
            }
            Mark::Area => format!(r#"fill="{colour}" fill-opacity="0.8""#),
            Mark::Band => format!(r#"fill="{colour}" fill-opacity="0.18""#),
        }
    }
}

fn scale(row: &[Chart]) -> Scale {
    let values = |limits| {
        let series = row.iter().flat_map(|chart| &chart.series);
        series.filter(move |series| (series.mark == Mark::Limit) == limits).flat_map(Series::values)
    };
    let size = values(false).map(f64::abs).fold(0.0, f64::max);
    let shown = values(false).chain(values(true).filter(|limit| limit.abs() <= FAR * size));
    let range = shown.fold(0.0..0.0, |range: Range<f64>, value| range.start.min(value)..range.end.max(value));
    Scale::new(range, row[0].height / 40.0)
}

/// A chart in its place on the page.
struct Frame<'a> {
    chart: &'a Chart<'a>,
    scale: &'a Scale,
    across: Range<f64>,
    top: f64,
}

impl Frame<'_> {
    fn x(&self, slots: usize) -> f64 {
        let length = self.chart.axis.edges.last().map_or(1.0, |&end| end as f64);
        self.across.start + (self.across.end - self.across.start) * slots as f64 / length
    }

    fn y(&self, value: f64) -> f64 {
        self.top + self.chart.height * (1.0 - self.scale.share(value))
    }

    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let (Range { start: left, end: right }, top) = (self.across.clone(), self.top);
        let (bottom, is_first) = (top + self.chart.height, left == LEFT);
        let shows = |series: &Series| series.values().all(|value| self.scale.holds(value));
        let note = if is_first && !self.chart.series.iter().all(shows) { " (a limit lies off the scale)" } else { "" };
        let title = format!("{}{note}", self.chart.title);
        text(to, "title", [if is_first { MARGIN } else { left }, top - 16.0], "start", &title)?;
        for tick in &self.chart.axis.ticks {
            let x = self.x(tick.at);
            writeln!(to, r#"<path class="grid" d="M{x:.1} {top}V{}"/>"#, bottom + 5.0)?;
            text(to, "tick", [x, bottom + 19.0], "middle", &tick.label)?;
            text(to, "tick", [x, bottom + 34.0], "middle", &tick.below)?;
        }
        for value in self.scale.ticks() {
            let (y, class) = (self.y(value), if value == 0.0 { "zero" } else { "grid" });
            writeln!(to, r#"<path class="{class}" d="M{left} {y:.1}H{right}"/>"#)?;
            if is_first {
                text(to, "tick", [left - 8.0, y + 4.0], "end", &grouped(value, self.scale.decimals()))?;
            }
        }
        for series in self.chart.series.iter().filter(|series| series.values().next().is_some()) {
            writeln!(
                to,
                r#"<path d="{}" {}><title>{}</title></path>"#,
                self.path(series),
                series.paint(),
                series.name
            )?;
        }
        Ok(())
    }

    fn path(&self, series: &Series) -> String {
        let is_shown = |value: f64| self.scale.holds(value);
        let steps: Vec<_> = series.steps.iter().zip(self.chart.axis.edges.windows(2)).collect();
        let mut path = String::new();
        for run in steps.chunk_by(|a, b| is_shown(a.0[0]) && is_shown(b.0[0])).filter(|run| is_shown(run[0].0[0])) {
            path += &format!("M{:.1} {:.1}", self.x(run[0].1[0]), self.y(run[0].0[0]));
            path += &self.stairs(run.iter().map(|(step, edges)| (step[0], edges[1])));
            if series.is_filled() {
                path += &self.stairs(run.iter().rev().map(|(step, edges)| (step[1], edges[0])));
                path.push('z');
            }
        }
        path
    }

    /// Goes up or down to each value, and along to its edge.
    fn stairs(&self, steps: impl Iterator<Item = (f64, usize)>) -> String {
        let points: Vec<_> = steps.map(|(value, edge)| (format!("{:.1}", self.y(value)), self.x(edge))).collect();
        let levels = points.chunk_by(|a, b| a.0 == b.0).filter_map(|level| level.last());
        levels.map(|(y, x)| format!("V{y}H{x:.1}")).collect()
    }
}

fn text(to: &mut impl Write, class: &str, [x, y]: [f64; 2], anchor: &str, words: &str) -> io::Result<()> {
    if words.is_empty() {
        return Ok(());
    }
    writeln!(to, r#"<text class="{class}" x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escaped(words))
}

fn escaped(words: &str) -> String {
    let fit = words.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ");
    fit.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A name, cut to fit a title.
pub fn shortened(name: &str) -> String {
    name.char_indices().nth(28).map_or(name.to_owned(), |(end, _)| format!("{}…", &name[..end]))
}

/// A number with commas between its thousands.
pub fn grouped(value: f64, decimals: usize) -> String {
    let mut digits = format!("{:.decimals$}", value.abs());
    let is_negative = value < 0.0 && digits.contains(|digit| ('1'..='9').contains(&digit));
    let whole = digits.find('.').unwrap_or(digits.len());
    (1..whole).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    if is_negative { format!("−{digits}") } else { digits }
}
