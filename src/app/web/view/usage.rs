//! The resource-hours of the last days, as a plot and as tables.

use std::collections::BTreeSet;

use maud::{Markup, html};
use muster_api::Time;
use muster_api::usage::{DAY, Totals, UsageSpec, first_of_days};

use super::notices::{out_of_date, stale_banner, unread};
use super::parts::{card, choice, count, empty, percent};
use crate::app::report::queues::with_ancestors;
use crate::app::report::usage::{
    Dimension, Report, Row, Scope, date, hours_text, totals_until, unit,
};
use crate::app::web::filter::Filter;
use crate::app::web::store::Store;

const DAYS: u32 = 30;
/// The most rows in a table. The largest are shown.
const SHOWN: usize = 20;

fn totals(store: &Store, since: Time, now: Time) -> Totals {
    let recent = |spec: &UsageSpec| UsageSpec {
        at: spec.at,
        holdings: spec.holdings.clone(),
        pages: spec.pages.clone(),
        totals: Totals(
            spec.totals
                .0
                .range((since, Default::default())..)
                .map(|(key, used)| (key.clone(), used.clone()))
                .collect(),
        ),
        ..UsageSpec::default()
    };
    let records = store
        .usage
        .rows
        .iter()
        .map(|(id, spec)| (id.name.clone(), recent(spec)));
    totals_until(
        &UsageSpec::joined(records.collect()).unwrap_or_default(),
        now,
    )
}

fn plot(days: &[Row], first_day: Time) -> Markup {
    let most = days.iter().map(|row| row.hours).fold(0.0, f64::max);
    let dates = Vec::from_iter((0..DAYS).map(|day| date(first_day + DAY.times(day))));
    let column = |index: usize, class: &str, hours: f64| {
        let (x, width) = (
            percent(index as f64 + 0.1, DAYS.into()),
            percent(0.8, DAYS.into()),
        );
        html! { rect class=(class) x=(x) width=(width) y=(percent(most - hours, most)) height=(percent(hours, most)) {} }
    };
    html! {
        .body {
            small { "The highest day has " (hours_text(most)) " hours." }
            svg.days role="img" aria-label="Hours for each day" {
                @for (index, date) in dates.iter().enumerate() {
                    @if let Some(row) = days.iter().find(|row| row.keys[0] == *date) {
                        g #{ "day-" (date) } {
                            title { (date) ": " (hours_text(row.hours)) " hours, " (hours_text(row.lost)) " lost" }
                            (column(index, "running", row.hours)) (column(index, "failed", row.lost))
                        }
                    }
                }
            }
            small.ends { span { (dates[0]) } span { "today, in UTC" } }
        }
    }
}

fn table(by: Dimension, mut rows: Vec<Row>) -> Markup {
    rows.sort_by(|a, b| b.hours.total_cmp(&a.hours));
    let (all, name) = (rows.iter().map(|row| row.hours).sum(), by.name());
    let aside = html! { @if rows.len() > SHOWN { small { "The largest " (SHOWN) " of " (count(rows.len())) } } };
    let body = html! {
        table {
            thead { tr { th { "Name" } @for head in ["Hours", "Share", "Lost"] { th.number { (head) } } } }
            tbody {
                @for row in rows.iter().take(SHOWN) {
                    tr {
                        td.words { @if row.keys[0].is_empty() { span.soft { "None" } } (row.keys[0]) }
                        @for cell in [hours_text(row.hours), percent(row.hours, all), hours_text(row.lost)] { td.number { (cell) } }
                    }
                }
            }
        }
    };
    card(&format!("by-{name}"), &format!("By {name}"), aside, body)
}

/// Of the filter, the queue and the user count. With no `resource` chosen, a device goes before the CPU.
pub fn usage(store: &Store, filter: &Filter, resource: &str, now: Time) -> Markup {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let scope = Scope {
        first_day: first_of_days(DAYS.into(), now),
        last_day: now.whole_days(),
        queue: given(&filter.queue),
        user: given(&filter.user),
    };
    let totals = totals(store, scope.first_day, now);
    let accounts = || totals.0.keys().map(|(_, account)| account);
    let queues = BTreeSet::from_iter(accounts().flat_map(|account| with_ancestors(&account.queue)));
    let users = BTreeSet::from_iter(accounts().map(|account| account.user.as_str()));
    let used = totals.0.values().flat_map(|used| used.hours.iter());
    let resources = BTreeSet::from_iter(used.map(|(name, _)| name));
    let preferred = resources
        .iter()
        .min_by_key(|name| (**name != resource, !name.contains('/')));
    let resource = preferred.copied().unwrap_or_default();
    let rows = |by| {
        let mut rows = Report::new(&totals, scope.clone(), &[by]).rows;
        rows.retain(|row| row.resource == resource);
        rows
    };
    let (days, mut dimensions) = (
        rows(Dimension::Day),
        vec![Dimension::Queue, Dimension::User],
    );
    dimensions.extend(
        accounts()
            .any(|account| !account.flavor.is_empty())
            .then_some(Dimension::Flavor),
    );
    let title = match unit(resource) {
        "" => format!("Hours of {resource} for each day"),
        unit => format!("Hours of {resource} for each day, in {unit}"),
    };
    let legend = html! { p.legend { i.running {} "Used" i.failed {} "Lost to eviction" } };
    html! {
        main #main {
            (stale_banner(store, now))
            (out_of_date(store, "broken", "Usage", [&store.usage.reading]))
            h1 #title { "Usage in the last " (DAYS) " days" }
            @if let Some(note) = unread("usage", &store.usage.reading).filter(|_| store.usage.rows.is_empty()) {
                .card #unread { (note) }
            } @else {
                form.filters #filters autocomplete="off" {
                    select name="resource" aria-label="resource" {
                        @for name in &resources { option #{ "choice-resource-" (name) } selected[*name == resource] { (name) } }
                    }
                    (choice("queue", &filter.queue, &queues)) (choice("user", &filter.user, &users))
                }
                @if days.is_empty() {
                    .card #none { (empty("No usage", html! { "Work is counted from its admission." })) }
                } @else {
                    (card("days", &title, legend, plot(&days, scope.first_day)))
                    .shares #shares { @for by in dimensions { (table(by, rows(by))) } }
                }
            }
        }
    }
}
