//! The list of work.

use maud::{Markup, html};
use muster_api::{State, Time};
use strum::VariantArray;

use super::amounts::amounts;
use super::notices::{gaps, no_work, unknown_controller};
use super::parts::{badge, choice, count, empty, row_address};
use crate::app::report::text::age;
use crate::app::web::filter::{Filter, Found, PAGE};
use crate::app::web::stage::Stage;
use crate::app::web::store::{Id, Row, Store};

fn form(filter: &Filter, found: &Found) -> Markup {
    let kinds = Vec::from_iter(found.kinds.iter().map(|kind| kind.resource()));
    html! {
        form.filters #filters role="search" autocomplete="off" {
            input #search type="search" name="q" value=(filter.search) aria-label="Search" spellcheck="false"
                placeholder="Search names, queues and messages";
            input type="hidden" name="state" value=(filter.stage.map_or("", Stage::word));
            (choice("namespace", &filter.namespace, &found.namespaces))
            (choice("queue", &filter.queue, &found.queues))
            (choice("user", &filter.user, &found.users))
            (choice("kind", &filter.kind, &kinds.iter().map(String::as_str).collect()))
        }
    }
}

fn tabs(filter: &Filter, found: &Found) -> Markup {
    let tab = |stage: Option<Stage>, number| {
        html! {
            a #{ "tab-" (stage.map_or("all", Stage::word)) } href=(Filter { stage, page: 0, ..filter.clone() }.address()) aria-current=[(stage == filter.stage).then_some("true")] {
                (stage.map_or("All".into(), |stage| format!("{stage:?}"))) small { (count(number)) }
            }
        }
    };
    html! {
        nav.tabs aria-label="States" {
            (tab(None, found.counts.iter().sum()))
            @for (stage, number) in Stage::VARIANTS.iter().copied().zip(found.counts) {
                @if number > 0 || !stage.is_brief() || filter.stage == Some(stage) { (tab(Some(stage), number)) }
            }
        }
    }
}

fn row(id: &Id, one: &Row, now: Time) -> Markup {
    let Row {
        kind,
        name,
        created,
        summary,
        stage,
        request,
        flavor,
        ..
    } = one;
    let address = row_address(id, one);
    let word = if summary.state == State::RunningHoldCompletion {
        format!("{stage:?}")
    } else {
        summary.word()
    };
    html! {
        tr #(address) {
            td { a.row href=(address) { (name) } small title=(kind.group) { (id.namespace) " · " (kind.name) } }
            td { (badge(*stage, &word)) }
            td { (summary.queue) @if let Some(flavor) = flavor { small { "Flavor " (flavor) } } }
            td.soft { (amounts(request)) }
            td.soft { .clamped title=(summary.message) { (summary.message) } }
            td.number.soft { time datetime=(created) title=(created) { (age(now - *created)) } }
        }
    }
}

fn pager(filter: &Filter, found: &Found) -> Markup {
    let (first, last) = (found.page * PAGE + 1, found.page * PAGE + found.rows.len());
    let step = |label, page: Option<usize>| match page {
        Some(page) => {
            html! { a.button href=(Filter { page, ..filter.clone() }.address()) { (label) } }
        }
        None => html! { span.button { (label) } },
    };
    html! {
        nav.pager aria-label="Pages of work" {
            p.soft { (count(first)) "–" (count(last)) " of " (count(found.total)) }
            @if found.total > PAGE {
                (step("Newer", found.page.checked_sub(1)))
                (step("Older", (last < found.total).then_some(found.page + 1)))
            }
        }
    }
}

pub fn work(store: &Store, filter: &Filter, now: Time) -> Markup {
    let found = filter.find(store);
    html! {
        main #main {
            (gaps(store, now))
            h1 #title { "Work" }
            (form(filter, &found))
            section.card #list {
                (tabs(filter, &found))
                @if let Some(note) = no_work(store) {
                    (note)
                } @else if found.namespaces.is_empty() {
                    (empty("No work yet", html! { "What you start with " code { "muster submit" } " or kubectl appears here at once." }))
                } @else if found.rows.is_empty() {
                    (empty("No work matches", html! { a href="/work" { "Clear the search and the filters" } }))
                } @else {
                    table.work {
                        thead { tr { @for name in ["Name", "State", "Queue", "Request", "Message"] { th { (name) } } th.number { "Age" } } }
                        tbody { @for (id, one) in &found.rows { (row(id, one, now)) } }
                    }
                    (pager(filter, &found))
                }
            }
            (unknown_controller(store))
        }
    }
}
