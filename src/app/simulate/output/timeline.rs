//! The SVG timeline: for each policy, usage by queue against capacity, and the jobs that wait. All share their scales.

use std::cmp::Reverse;

use maud::{Markup, html};
use muster_api::Span;

use super::chart::{ALARM, Band, Chart, INK, LEFT, MUTED, RIGHT, mark, marks, peak, time_labels};
use super::series::Axis;
use super::{brief, counted, percent, printable};
use crate::app::simulate::history::{Ending, History, JobHistory};
use crate::app::simulate::report::{Figures, Report, units};
use crate::app::simulate::scenario::Scenario;

const WIDTH: f64 = RIGHT + 32.0;
/// One for each queue that is named, and a grey for all the others.
const COLOURS: [&str; 8] = [
    "#3b7dc4", "#eda13a", "#3fa585", "#b074b8", "#7cc4e8", "#a9754f", "#c3c24f", "#a3aab5",
];
const MAX_RESOURCES: usize = 3;
const MAX_NAME: usize = 48;
const GIB: f64 = (1u64 << 30) as f64;

/// Rows of the picture, from the top down.
#[derive(Default)]
struct Page {
    rows: Vec<(f64, Markup)>,
    height: f64,
}

impl Page {
    fn push(&mut self, height: f64, row: Markup) {
        self.rows.push((self.height, row));
        self.height += height;
    }

    fn caption(&mut self, name: &str, note: &str) {
        let text = html! { text x=(LEFT) y="18" { tspan font-weight="600" { (name) } tspan dx="10" fill=(MUTED) { (note) } } };
        self.push(32.0, text);
    }
}

struct Timeline<'a> {
    scenario: &'a Scenario,
    axis: Axis,
    /// The queues that have a colour of their own.
    named: Vec<&'a str>,
}

/// Cuts the start of a long queue name, because sibling queues differ only at the end.
fn shortened(name: &str) -> String {
    let excess = name.chars().count().saturating_sub(MAX_NAME);
    let kept = printable(&String::from_iter(name.chars().skip(excess)));
    if excess > 0 {
        format!("…{kept}")
    } else {
        kept
    }
}

fn amount(resource: &str, value: f64) -> String {
    let is_bytes =
        resource == "memory" || resource.ends_with("storage") || resource.starts_with("hugepages-");
    let (value, unit) = match value / GIB {
        gib if is_bytes && gib >= 1024.0 => (gib / 1024.0, "Ti"),
        gib if is_bytes && gib > 0.0 => (gib, "Gi"),
        _ => (value, ""),
    };
    format!("{}{unit}", (value * 10.0).round() / 10.0)
}

/// An even number with few digits, so that half of it is a whole number of jobs too.
fn round_above(peak: f64) -> f64 {
    let step = 10f64.powf(peak.max(1.0).log10().floor());
    ((peak / step - 1e-9).ceil().max(1.0) * step / 2.0).ceil() * 2.0
}

impl Timeline<'_> {
    fn bands(&self, history: &History, add: impl Fn(&mut Band, &JobHistory)) -> Vec<Band> {
        let mut bands = vec![Band::default(); self.named.len() + 1];
        for (job, job_history) in self.scenario.jobs.iter().zip(&history.jobs) {
            add(
                &mut bands[self
                    .named
                    .iter()
                    .position(|name| *name == job.queue)
                    .unwrap_or(self.named.len())],
                job_history,
            );
        }
        bands
    }

    fn usage(&self, history: &History, resource: &str) -> Vec<Band> {
        self.bands(history, |band, job_history| {
            for run in &job_history.runs {
                let series = if run.ending == Ending::Completed {
                    &mut band.useful
                } else {
                    &mut band.lost
                };
                run.usage.iter().for_each(|usage| {
                    series.add(
                        self.axis,
                        (usage.from, usage.until),
                        units(&usage.amount, resource),
                    )
                });
            }
        })
    }

    fn waiting(&self, history: &History) -> Vec<Band> {
        self.bands(history, |band, job_history| {
            let open = job_history
                .pending_since
                .map(|since| (since, self.axis.from + self.axis.length));
            job_history
                .waits
                .iter()
                .copied()
                .chain(open)
                .for_each(|wait| band.useful.add(self.axis, wait, 1.0));
        })
    }

    fn legend(&self, page: &mut Page, reports: &[Report]) {
        let swatch = |fill: &str| html! { rect y="4" width="12" height="12" rx="2" fill=(fill) {} };
        let others = reports[0].queues.len() - self.named.len();
        let names = self.named.iter().map(|name| shortened(name));
        let names = names.chain((others > 0).then(|| counted(others, "other queue")));
        let mut keys: Vec<_> = names
            .zip(COLOURS)
            .map(|(name, colour)| (swatch(colour), name))
            .collect();
        let any =
            |count: fn(&Figures) -> usize| reports.iter().any(|report| count(&report.total) > 0);
        keys.push((
            html! { path d="M-1 10h14" stroke=(INK) stroke-dasharray="5 3" {} },
            "capacity".into(),
        ));
        if any(|total| total.evictions + total.killed) {
            keys.push((
                html! { (swatch(MUTED)) (swatch("url(#lost)")) },
                "lost work".into(),
            ));
        }
        keys.extend(
            any(|total| total.evictions).then(|| (mark(6.0, 14.0, true), "eviction".into())),
        );
        keys.extend(
            any(|total| total.pods_taken_back)
                .then(|| (mark(6.0, 14.0, false), "pods taken back".into())),
        );
        let mut left = LEFT;
        for (symbol, name) in keys {
            // The viewer picks the font, so the width of a name can only be guessed.
            let width = 40.0
                + name
                    .chars()
                    .map(|c| if c.is_ascii() { 6.8 } else { 12.0 })
                    .sum::<f64>();
            if left + width > WIDTH {
                (left, page.height) = (LEFT, page.height + 20.0);
            }
            page.push(
                0.0,
                html! { g transform=(format!("translate({left:.0})")) { (symbol) text x="18" y="14" { (name) } } },
            );
            left += width;
        }
        page.height += 20.0;
    }

    fn usage_chart(&self, page: &mut Page, history: &History, resource: &str, is_first: bool) {
        let (bands, capacity) = (
            self.usage(history, resource),
            units(&self.scenario.capacity(), resource),
        );
        let levels = [0.0, capacity / 2.0, capacity]
            .map(|value| (value, amount(resource, value)))
            .into();
        let (axis, height, scale) = (
            self.axis,
            if is_first { 150.0 } else { 80.0 },
            peak(&bands).max(capacity),
        );
        let chart = Chart {
            axis,
            height,
            scale,
            levels,
            capacity: Some(capacity),
            bands: &bands,
            colours: &COLOURS,
        };
        let jobs = || history.jobs.iter().filter(|_| is_first);
        let evictions = jobs()
            .flat_map(|job_history| job_history.ended(Ending::Evicted))
            .map(|run| run.until);
        let shrinks = jobs().flat_map(|job_history| &job_history.shrinks).copied();
        let marks = html! { (marks(axis, shrinks, "pods taken back", false)) (marks(axis, evictions, "evictions", true)) };
        page.push(height + 4.0, html! { (chart.draw()) (marks) });
    }

    fn waiting_chart(&self, page: &mut Page, bands: &[Band], scale: f64) {
        let levels = [0.0, scale / 2.0, scale]
            .map(|value| (value, value.to_string()))
            .into();
        let chart = Chart {
            axis: self.axis,
            height: 80.0,
            scale,
            levels,
            capacity: None,
            bands,
            colours: &COLOURS,
        };
        page.push(chart.height, chart.draw());
        page.push(22.0, time_labels(self.axis));
    }
}

fn heading(report: &Report) -> Markup {
    let total = &report.total;
    let (done, evictions) = (
        brief(report.until_seconds),
        counted(total.evictions, "eviction"),
    );
    html! {
        text x=(LEFT) y="34" font-size="15" font-weight="600" { (report.policy) }
        text x=(RIGHT) y="34" text-anchor="end" fill=(MUTED) {
            (total.completed) " of " (total.jobs) " completed by " (done) " · " (evictions)
            @if !report.stuck.is_empty() { " · " tspan fill=(ALARM) { (report.stuck.len()) " stuck" } }
        }
    }
}

/// `reports` are those of `histories`, in the same order.
pub fn timeline(scenario: &Scenario, histories: &[History], reports: &[Report]) -> String {
    let Some((first, from)) = reports
        .first()
        .zip(histories.first().map(|history| history.from))
    else {
        return String::new();
    };
    let until = histories
        .iter()
        .map(|history| history.until)
        .max()
        .unwrap_or(from);
    let mut resources: Vec<_> = first.total.utilisation.iter().collect();
    resources.sort_by(|a, b| b.1.used.total_cmp(&a.1.used));
    resources.truncate(MAX_RESOURCES);
    let mut queues: Vec<_> = first.queues.iter().collect();
    if queues.len() > COLOURS.len() {
        let used = |figures: &Figures| {
            figures
                .utilisation
                .values()
                .map(|share| share.used)
                .sum::<f64>()
        };
        queues.sort_by_key(|(_, figures)| Reverse((used(figures) * 1e9) as u64));
        queues.truncate(COLOURS.len() - 1);
    }
    let axis = Axis {
        from,
        length: (until - from).max(Span::seconds(1)),
    };
    let timeline = Timeline {
        scenario,
        axis,
        named: queues.iter().map(|(name, _)| name.as_str()).collect(),
    };
    let waiting: Vec<_> = histories
        .iter()
        .map(|history| timeline.waiting(history))
        .collect();
    let most_waiting = round_above(waiting.iter().map(|bands| peak(bands)).fold(0.0, f64::max));

    let title = format!(
        "{} on {}",
        counted(scenario.jobs.len(), "job"),
        counted(scenario.nodes.len(), "node")
    );
    let mut page = Page::default();
    page.push(
        48.0,
        html! { text x=(LEFT) y="36" font-size="19" font-weight="600" { (title) } },
    );
    timeline.legend(&mut page, reports);
    for ((history, report), waiting) in histories.iter().zip(reports).zip(&waiting) {
        page.push(38.0, heading(report));
        for (index, (resource, _)) in resources.iter().enumerate() {
            let share = report.total.utilisation[*resource];
            let (used, lost) = (
                percent(share.used),
                percent(share.lost_to_eviction + share.lost_to_timeout),
            );
            page.caption(&shortened(resource), &format!("{used} used, {lost} lost"));
            timeline.usage_chart(&mut page, history, resource, index == 0);
        }
        let waits = report
            .total
            .wait_seconds
            .map(|w| format!("mean wait {}, longest {}", brief(w.mean), brief(w.longest)));
        page.caption("waiting jobs", &waits.unwrap_or_default());
        timeline.waiting_chart(&mut page, waiting, most_waiting);
    }
    let height = page.height + 16.0;
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height) viewBox=(format!("0 0 {WIDTH} {height}"))
            role="img" font-family="system-ui, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', sans-serif" font-size="12"
            fill=(INK) {
            title { "Usage and waiting jobs by queue: " (title) }
            pattern id="lost" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)" {
                rect width="2.5" height="5" fill="#fff" fill-opacity="0.7" {}
            }
            rect width="100%" height="100%" fill="#fff" {}
            @for (top, row) in &page.rows { g transform=(format!("translate(0 {top})")) { (row) } "\n" }
        }
    };
    svg.into_string() + "\n"
}
