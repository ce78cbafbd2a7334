//! The page of one wrapper.

use maud::{Markup, html};
use muster_api::{Time, labels};

use super::amounts::amounts;
use super::items::{items, logs};
use super::notices::{out_of_date, stale, stale_banner, unknown_controller};
use super::parts::{ago, badge, card, empty, percent, queue_address};
use super::why::why;
use crate::app::report::Work;
use crate::app::report::text::age;
use crate::app::web::detail::{Detail, SparkUi};
use crate::app::web::filter::Filter;
use crate::app::web::stage::Stage;
use crate::app::web::store::{Store, WatchState};
use crate::app::web::timeline::{Step, timeline};

const EVENTS: usize = 50;

/// Only http and https URLs become links, since a `javascript:` URL in a status would run in the page.
pub fn link(address: &str) -> Markup {
    let is_web = ["http://", "https://"]
        .iter()
        .any(|scheme| address.to_ascii_lowercase().starts_with(scheme));
    html! { @if is_web { a href=(address) target="_blank" rel="noreferrer" { (address) } } @else { (address) } }
}

fn facts(detail: &Detail, work: &Work, now: Time) -> Markup {
    let fact = |name: &str, value: Markup| html! { div #{ "fact-" (name.replace(' ', "-")) } { dt { (name) } dd { (value) } } };
    html! {
        dl.card.facts #facts {
            (fact("Kind", html! { (work.kind().name) " " small { (work.kind().group) } }))
            @if work.plain.is_some() { (fact("Wrapper", html! { (work.object.meta.name) })) }
            @if let Some(record) = &work.record {
                @if !record.queue.is_empty() { (fact("Queue", html! { a href=(queue_address(&record.queue)) { (record.queue) } })) }
                @if let Some(user) = work.submitter() { (fact("User", html! { a href=(Filter { user: user.into(), ..Filter::default() }.address()) { (user) } })) }
                @if let Some(flavor) = work.flavor() { (fact("Flavor", html! { (flavor) })) }
                @if !record.request.is_empty() { (fact("Request", amounts(&(&record.request).into()))) }
                @if record.attempt > 0 { (fact("Attempt", html! { (record.attempt) })) }
                @if let Some(run) = record.expected_run.filter(|_| !record.state.is_final()) { (fact("Expected run", html! { (age(run)) })) }
                @if let Some(at) = record.checkpointed_at { (fact("Last checkpoint", ago(at, now))) }
                @if !record.tasks.is_empty() { (fact("Tasks complete", html! { (record.tasks) })) }
                @if let Some(at) = record.retry_at.filter(|_| work.object.meta.deleted.is_none()) { (fact("Next attempt", html! { "in " (age(at - now)) })) }
            }
            @if let Some(address) = work.history_url() { (fact("Spark history", link(&address))) }
            @if let Some(SparkUi { address, port_forward }) = detail.spark_ui() {
                (fact("Spark UI", html! { (link(&address)) @if let Some(command) = port_forward { div { code { (command) } } } }))
            }
        }
    }
}

fn history(work: &Work, now: Time) -> Markup {
    let mut steps = timeline(work.created().unwrap_or_default(), work.record.as_ref());
    let deletion = |at| Step {
        at,
        stage: Stage::Deleting,
        title: "Deleting".into(),
        detail: String::new(),
    };
    steps.extend(work.object.meta.deleted.map(deletion));
    let began = steps.first().map_or(now, |step| step.at);
    let end = steps
        .last()
        .filter(|_| work.summary().state.is_final())
        .map_or(now, |step| step.at);
    let part = |from: Time, to: Time| {
        percent(
            (to - from).as_millis() as f64,
            (end - began).as_millis() as f64,
        )
    };
    let ends = steps.iter().skip(1).map(|step| step.at).chain([end]);
    let body = html! {
        .body {
            svg.span aria-hidden="true" {
                rect.track width="100%" height="10" {}
                @for (step, to) in steps.iter().zip(ends) {
                    rect.(step.stage.word()) x=(part(began, step.at)) width=(part(step.at, to)) height="10" {}
                }
            }
            ol.steps {
                @for step in &steps {
                    li.(step.stage.word()) #{ "step-" (step.title.replace(' ', "-")) } {
                        b.words { (step.title) } small { (ago(step.at, now)) }
                        @if !step.detail.is_empty() { p { (step.detail) } }
                    }
                }
            }
        }
    };
    card(
        "timeline",
        "Timeline",
        html! { small { (age(end - began)) " in all" } },
        body,
    )
}

fn events(detail: &Detail, now: Time) -> Markup {
    let all = detail.all_events();
    let body = match &detail.events.reading {
        WatchState::Forbidden(cause) | WatchState::Broken(cause) if all.is_empty() => {
            empty("Cannot read events", html! { (cause) })
        }
        WatchState::Loading => empty("Reading events…", html! {}),
        _ if all.is_empty() => empty(
            "No events",
            html! { "A cluster usually keeps them for an hour." },
        ),
        _ => html! {
            .scrolls { table.events {
                thead { tr { th { "Reason" } th { "Message" } th.number { "Last seen" } } }
                tbody {
                    @for (at, name, event) in all.iter().take(EVENTS) {
                        tr #{ "event-" (name) } {
                            td { span.badge.waiting[event.r#type == "Warning"] { (event.reason) } }
                            td.words {
                                (event.message)
                                @if event.count > 1 { span.soft { " (" (event.count) " times)" } }
                                @if detail.work().is_some_and(|work| work.event_uid() != event.involved_object.uid) {
                                    small { (event.involved_object.kind) " " (event.involved_object.name) }
                                }
                            }
                            td.number.soft { (ago(*at, now)) }
                        }
                    }
                }
            } }
        },
    };
    card(
        "events",
        "Events",
        html! { @if all.len() > EVENTS { small { "The last " (EVENTS) " of " (all.len()) } } },
        body,
    )
}

fn absence(detail: &Detail) -> Markup {
    let (target, back) = (&detail.target, html! { a href="/work" { "See all work" } });
    let what = format!("{} {}", target.kind.name, target.name);
    match &detail.object.reading {
        WatchState::Loading => empty(&format!("Reading {what}…"), html! {}),
        WatchState::Forbidden(cause) => {
            empty(&format!("You may not read {what}"), html! { (cause) })
        }
        WatchState::Broken(cause) => empty(&format!("Cannot read {what}"), html! { (cause) }),
        _ if detail.was_seen => empty(&format!("{what} has been deleted"), back),
        _ if target.is_plain() => empty(
            &format!("There is no queued {what} in {}", target.namespace),
            html! { "It may have been deleted, or lack the label " code { (labels::QUEUE) } ". " (back) },
        ),
        _ => empty(
            &format!("There is no {what} in {}", target.namespace),
            html! { "It may have been deleted. " (back) },
        ),
    }
}

pub fn wrapper(store: &Store, detail: &Detail, now: Time) -> Markup {
    let (target, summary) = (&detail.target, detail.work().map(Work::summary));
    let neighbours = Filter {
        namespace: target.namespace.clone(),
        ..Filter::default()
    }
    .address();
    let readings = [
        &detail.object.reading,
        &detail.pods.reading,
        &detail.events.reading,
        &detail.warnings.reading,
    ];
    let is_edited = |work: &Work| {
        let (meta, open) = (
            &work.object.meta,
            work.record
                .as_ref()
                .filter(|record| !record.state.is_final()),
        );
        meta.deleted.is_none()
            && open.is_some_and(|record| record.observed_generation < meta.generation)
    };
    html! {
        main #main {
            (stale_banner(store, now))
            (out_of_date(store, "broken", "This page", readings))
            @if let Some((pod, at)) = detail.unnoticed_end(now) {
                (stale("unnoticed", "Its status is stale", html! {
                    "Pod " b { (pod) } " ended " (ago(at, now)) ", and the controller has not recorded that."
                }))
            }
            header.title #title {
                nav aria-label="Path" { a href="/work" { "Work" } " / " a href=(neighbours) { (target.namespace) } }
                h1 { (detail.title()) }
                @if let Some(summary) = &summary {
                    (badge(Stage::of_summary(summary), &summary.word()))
                    @if let Some(since) = summary.since { span.soft { @if summary.state.is_final() && !summary.is_deleting { (ago(since, now)) } @else { "for " (age(now - since)) } } }
                    @if detail.work().is_some_and(is_edited) { small #edited { "The status is from before its last edit." } }
                    @if !summary.message.is_empty() { p.words { (summary.message) } }
                }
            }
            @if let Some((work, summary)) = detail.work().zip(summary) {
                (facts(detail, work, now))
                @if let Some(notice) = work.record.as_ref().and_then(|record| record.eviction_notice.as_ref()) {
                    p.notice.waiting #notice { strong { "Eviction notice: " } (notice.describe()) }
                }
                @for warning in work.record.iter().flat_map(|record| &record.warnings) {
                    p.notice.waiting { strong { "Warning: " } (warning) }
                }
                .columns #columns {
                    .stack {
                        @if detail.needs_answer() { (why(detail, summary.state, now)) }
                        (items(detail, work, now))
                        (logs(detail))
                        (events(detail, now))
                    }
                    (history(work, now))
                }
            } @else {
                .card #gone { (absence(detail)) }
            }
            (unknown_controller(store))
        }
    }
}
