//! One stacked chart of the timeline, and the marks and time axis that line up with it.

use std::collections::BTreeMap;

use maud::{Markup, html};
use muster_api::{Span, Time};

use super::brief;
use super::series::{Axis, COLUMNS, Series};

pub const LEFT: f64 = 72.0;
pub const COLUMN_WIDTH: f64 = 2.0;
pub const RIGHT: f64 = LEFT + COLUMNS as f64 * COLUMN_WIDTH;
pub const INK: &str = "#1f2937";
pub const MUTED: &str = "#6b7280";
pub const ALARM: &str = "#c81e1e";
const GRID: &str = "#e2e5ea";
/// The width of a mark, in columns. Those that are closer become one.
const MARK_COLUMNS: f64 = 4.0;

/// One queue's part of a chart.
#[derive(Clone, Default)]
pub struct Band {
    pub useful: Series,
    /// The usage of attempts that were evicted or killed.
    pub lost: Series,
}

pub fn peak(bands: &[Band]) -> f64 {
    bands
        .iter()
        .fold(Series::default(), |sum, band| {
            sum.plus(&band.useful).plus(&band.lost)
        })
        .peak()
}

pub struct Chart<'a> {
    pub axis: Axis,
    pub height: f64,
    /// The value at the top.
    pub scale: f64,
    /// Values that get a line, with their labels.
    pub levels: Vec<(f64, String)>,
    pub capacity: Option<f64>,
    pub bands: &'a [Band],
    pub colours: &'a [&'a str],
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

fn x(column: f64) -> f64 {
    tenths(LEFT + column * COLUMN_WIDTH)
}

/// Round times along the axis, as positions and labels.
fn ticks(axis: Axis) -> Vec<(f64, String)> {
    let (from, length) = (
        (axis.from - Time::default()).as_millis() / 1000,
        axis.length.as_millis() / 1000,
    );
    let short = [
        1, 5, 15, 30, 60, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200,
    ];
    let days = (0..12).flat_map(|power| [1, 2, 5].map(|digit| digit * 10i64.pow(power) * 86_400));
    // A label has two units, so late in a trace small steps would all read the same.
    let finest = if from + length >= 86_400 {
        3600
    } else if from + length >= 3600 {
        60
    } else {
        1
    };
    let step = short
        .into_iter()
        .chain(days)
        .find(|step| *step >= finest && length / step <= 10)
        .unwrap_or(i64::MAX);
    let times = (from / step..=(from + length) / step)
        .map(|index| index * step)
        .filter(|time| *time >= from);
    times
        .map(|time| {
            (
                x(axis.column(Time::default() + Span::seconds(time))),
                brief(time as f64),
            )
        })
        .collect()
}

pub fn time_labels(axis: Axis) -> Markup {
    html! { @for (x, label) in ticks(axis) { text x=(x) y="16" text-anchor="middle" fill=(MUTED) { (label) } } }
}

pub fn mark(x: f64, y: f64, is_filled: bool) -> Markup {
    html! {
        path d=(format!("M{x} {y}l-4 -7h8z")) fill=(if is_filled { ALARM } else { "#fff" }) stroke=(ALARM) {}
    }
}

/// Marks that point at the top of a chart.
pub fn marks(axis: Axis, times: impl Iterator<Item = Time>, what: &str, is_filled: bool) -> Markup {
    let mut near = BTreeMap::<usize, (Time, usize)>::new();
    times.for_each(|time| {
        near.entry((axis.column(time) / MARK_COLUMNS) as usize)
            .or_insert((time, 0))
            .1 += 1
    });
    html! {
        @for (time, count) in near.into_values() {
            g { title { (what) ": " (count) } (mark(x(axis.column(time)), -2.0, is_filled)) }
        }
    }
}

impl Chart<'_> {
    fn y(&self, value: f64) -> f64 {
        tenths(self.height * (1.0 - value / self.scale))
    }

    /// The area between two series, with a corner only where a height changes.
    fn area(&self, lower: &Series, upper: &Series) -> String {
        let forth = upper
            .0
            .iter()
            .enumerate()
            .map(|(column, value)| (column, self.y(*value)));
        let back = lower
            .0
            .iter()
            .enumerate()
            .rev()
            .map(|(column, value)| (column + 1, self.y(*value)));
        let edge = |points: Vec<(usize, f64)>| {
            let corners = points.chunk_by(|a, b| a.1 == b.1).map(|level| level[0]);
            String::from_iter(corners.map(|(column, y)| format!("H{}V{y}", x(column as f64))))
        };
        format!(
            "M{LEFT} {}{}{}H{LEFT}z",
            self.y(lower.0[0]),
            edge(forth.collect()),
            edge(back.collect())
        )
    }

    pub fn draw(&self) -> Markup {
        let (mut floor, mut areas) = (Series::default(), Vec::new());
        for (band, colour) in self.bands.iter().zip(self.colours) {
            for (series, is_lost) in [(&band.useful, false), (&band.lost, true)] {
                if series.peak() > 0.0 {
                    let ceiling = floor.plus(series);
                    areas.push((self.area(&floor, &ceiling), colour, is_lost));
                    floor = ceiling;
                }
            }
        }
        html! {
            rect x=(LEFT) width=(RIGHT - LEFT) height=(self.height) fill="#f8f9fb" {}
            @for (x, _) in ticks(self.axis) { line x1=(x) x2=(x) y2=(self.height) stroke=(GRID) {} }
            @for (value, label) in &self.levels {
                line x1=(LEFT) x2=(RIGHT) y1=(self.y(*value)) y2=(self.y(*value)) stroke=(GRID) {}
                text x=(LEFT - 8.0) y=(self.y(*value) + 4.0) text-anchor="end" fill=(MUTED) { (label) }
            }
            @for (path, colour, is_lost) in &areas {
                path d=(path) fill=(colour) {}
                @if *is_lost { path d=(path) fill="url(#lost)" {} }
            }
            @if let Some(y) = self.capacity.map(|capacity| self.y(capacity)) {
                line x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) stroke=(INK) stroke-dasharray="5 3" {}
            }
            line x1=(LEFT) x2=(RIGHT) y1=(self.height) y2=(self.height) stroke=(MUTED) {}
        }
    }
}
