//! The plan as a timeline: what runs, what is reserved, and when.

use std::collections::BTreeSet;

use maud::{Markup, html};
use muster_api::{Span, Time};

use super::amounts::amounts;
use super::notices::{gaps, no_work, unknown_controller};
use super::parts::{card, choice, count, empty, percent, row_address};
use crate::app::report::queues::{is_within, with_ancestors};
use crate::app::report::text::age;
use crate::app::web::filter::Filter;
use crate::app::web::slot::{Slot, Standing};
use crate::app::web::store::{Id, Row, Store};

/// The most rows of running work, and of waiting work. Those that end or start first are shown.
const SHOWN: usize = 50;
/// The minutes that the timeline may reach ahead. Each is a whole number of steps.
const REACHES: [i64; 8] = [3, 15, 60, 180, 720, 2160, 8640, 43_200];
/// The timeline has so many steps ahead of now, and one before it.
const STEPS: u32 = 3;

struct Axis {
    now: Time,
    step: Span,
}

impl Axis {
    fn reaching(last: Time, now: Time) -> Self {
        let reaches = REACHES.map(|minutes| Span::seconds(minutes * 60));
        let reach = reaches.into_iter().find(|reach| now + *reach >= last);
        let step = reach.unwrap_or(reaches[REACHES.len() - 1]);
        Self {
            now,
            step: step.divided_by(STEPS.into()),
        }
    }

    /// From 0 to 1.
    fn place(&self, time: Time) -> f64 {
        let steps = (time - self.now.before(self.step)).as_hours() / self.step.as_hours();
        (steps / f64::from(STEPS + 1)).min(1.0)
    }

    fn ticks(&self) -> impl Iterator<Item = (String, Span)> {
        (0..STEPS)
            .map(|steps| self.step.times(steps))
            .map(|ahead| (percent(self.place(self.now + ahead), 1.0), ahead))
    }
}

fn bar(slot: &Slot, axis: &Axis) -> Markup {
    let (now, end) = (
        axis.place(axis.now),
        slot.end(axis.now).map(|end| axis.place(end)),
    );
    let rect = |class: &str, from: f64, to: f64| {
        // Even a run of seconds must be seen.
        html! { rect class=(class) x=(percent(from.min(0.995), 1.0)) y="5" width=(percent((to - from).max(0.005), 1.0)) height="14" rx="2" {} }
    };
    let start = slot.start.map(|start| axis.place(start));
    let class = match slot.standing {
        Standing::Running => "running",
        Standing::Reserved => "waiting",
        Standing::Expected => "suspended",
    };
    let ahead = format!("{class} {}", if end.is_some() { "ahead" } else { "open" });
    html! {
        svg.lane aria-hidden="true" {
            @for (x, ahead) in axis.ticks() { line.tick.now[ahead == Span::ZERO] x1=(x) x2=(x) y2="100%" {} }
            @if slot.standing == Standing::Running { (rect(class, start.unwrap_or(now), now)) }
            (rect(&ahead, start.unwrap_or(now).max(now), end.unwrap_or(1.0)))
        }
    }
}

fn words(slot: &Slot, now: Time) -> String {
    let within = |time: Time| match time > now {
        true => format!("in {}", age(time - now)),
        false => "any moment now".into(),
    };
    let start = slot.start.map_or("start unknown".into(), |start| {
        format!("starts {}", within(start))
    });
    match slot.standing {
        Standing::Running => slot.end(now).map_or("Runs, end unknown".into(), |end| {
            format!("Runs, ends {}", within(end))
        }),
        Standing::Reserved => format!("Reserved, {start}"),
        Standing::Expected => format!("Waits, {start}"),
    }
}

fn table(rows: &[(&Id, &Row, Slot)], now: Time) -> Markup {
    let times = rows
        .iter()
        .filter_map(|(.., slot)| slot.end(now).or(slot.start));
    let axis = Axis::reaching(times.max().unwrap_or(now), now);
    html! {
        .scrolls { table.plan {
            thead { tr {
                th { "Work" } th { "When" }
                th { span.unseen { "Timeline" } svg.lane aria-hidden="true" {
                    @for (x, ahead) in axis.ticks() {
                        text x=(x) y="16" text-anchor="middle" { @if ahead == Span::ZERO { "now" } @else { "+" (age(ahead)) } }
                    }
                } }
            } }
            tbody {
                @for (id, row, slot) in rows {
                    @let address = row_address(id, row);
                    tr #(address) {
                        td.words { a.row href=(address) { (row.name) } small { (row.summary.queue) " · " (row.user) } }
                        td { (words(slot, now)) small { (amounts(&row.request)) } }
                        td { (bar(slot, &axis)) }
                    }
                }
            }
        } }
    }
}

/// Of the filter, the queue and the user count.
pub fn plan(store: &Store, filter: &Filter, now: Time) -> Markup {
    let all = store
        .rows()
        .filter_map(|(_, id, row)| Some((id, row, row.slot?)));
    let mut rows = Vec::from_iter(all);
    let queues = BTreeSet::from_iter(
        rows.iter()
            .flat_map(|(_, row, _)| with_ancestors(&row.summary.queue)),
    );
    let users = BTreeSet::from_iter(rows.iter().map(|(_, row, _)| row.user.as_str()));
    rows.retain(|(_, row, _)| {
        (filter.queue.is_empty() || is_within(&row.summary.queue, &filter.queue))
            && (filter.user.is_empty() || row.user == filter.user)
    });
    let total = rows.len();
    let (mut running, mut waiting): (Vec<_>, Vec<_>) = rows
        .into_iter()
        .partition(|(.., slot)| slot.standing == Standing::Running);
    running.sort_by_cached_key(|(id, _, slot)| (slot.end(now).is_none(), slot.end(now), *id));
    waiting.sort_by_key(|(id, _, slot)| (slot.standing, slot.start, *id));
    let shown = Vec::from_iter(
        [running, waiting]
            .into_iter()
            .flat_map(|rows| rows.into_iter().take(SHOWN)),
    );
    let legend = html! {
        p.legend { i.running {} "Running" i.waiting {} "Reserved" i.suspended {} "Expected" }
    };
    let body = html! {
        @if let Some(note) = no_work(store) {
            (note)
        } @else if shown.is_empty() {
            (empty("Nothing is planned", html! { "Work appears here while it runs, has a reservation or has an estimated start." }))
        } @else {
            (table(&shown, now))
            small.footnote {
                @if shown.len() < total { "The first " (count(shown.len())) " of " (count(total)) ". " }
                "Times ahead are estimates from earlier runs and run timeouts. A pale bar has no known end."
            }
        }
    };
    html! {
        main #main {
            (gaps(store, now))
            h1 #title { "Plan" }
            form.filters #filters autocomplete="off" { (choice("queue", &filter.queue, &queues)) (choice("user", &filter.user, &users)) }
            (card("plan", "Timeline", legend, body))
            (unknown_controller(store))
        }
    }
}
