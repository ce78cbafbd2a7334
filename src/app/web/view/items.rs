//! A wrapper's items, their pods, and a pod's log.

use maud::{Markup, html};
use muster_api::{ItemState, ItemStatus, PODS, PodCounts, Time};
use muster_workload::view::Phase;

use super::amounts::amounts;
use super::parts::{address_of, card, count, empty};
use crate::app::report::text::age;
use crate::app::report::{Kind, Work};
use crate::app::web::detail::{Detail, LOG_LINES, PodRow};
use crate::app::web::store::WatchState;

/// The most pods that are shown for one item. Unhealthy pods come first.
const PODS_SHOWN: usize = 100;
/// An item with more pods than this is collapsed at first.
const PODS_OPEN: usize = 12;

fn pod(member: &PodRow, now: Time) -> Markup {
    let pod = &member.pod;
    let (tone, state) = match pod.phase {
        _ if pod.deleted.is_some() && pod.is_live() => ("suspended", "Terminating"),
        _ if pod.is_gated() => ("waiting", "Gated"),
        Phase::Pending => ("waiting", "Pending"),
        Phase::Running => ("running", "Running"),
        Phase::Succeeded => ("completed", "Succeeded"),
        Phase::Failed => ("failed", "Failed"),
    };
    let log = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(member.logs().take(1).map(|log| ("log", log)))
        .finish();
    html! {
        tr #{ "pod-" (pod.name) } {
            td {
                a.row href={ "?" (log) "#logs" } title="Show its log" { (pod.name) }
                @if let Some(failure) = &pod.failure {
                    small.words { (failure.reason) @if let Some(code) = failure.exit_code { ", exit code " (code) } }
                } @else if let Some((reason, message)) = &pod.trouble {
                    small.words { (reason) ": " (message) }
                }
            }
            td { span.badge.(tone) { (state) } }
            td.soft { (pod.node.as_deref().unwrap_or_default()) }
            td.soft { (amounts(&pod.info.requests().without(PODS))) }
            td.number.soft { (age(now - pod.created)) }
        }
    }
}

fn item(detail: &Detail, item: &ItemStatus, members: &[&PodRow], now: Time) -> Markup {
    let tone = match item.state {
        ItemState::Pending | ItemState::Stopped => "suspended",
        ItemState::Starting | ItemState::Running => "running",
        ItemState::Complete => "completed",
        ItemState::Failed | ItemState::Missing => "failed",
    };
    let is_its = |one: &&PodRow| {
        let its = detail
            .work()
            .and_then(|work| work.item_of(one.pod.member.as_ref()));
        its.is_some_and(|its| its.name == item.name)
    };
    let mut pods = Vec::from_iter(members.iter().copied().filter(is_its));
    if pods.len() > PODS_SHOWN {
        pods.sort_by_key(|one| one.pod.failure.is_none() && one.pod.trouble.is_none());
    }
    let PodCounts {
        pending,
        running,
        succeeded,
        failed,
    } = item.pods;
    let counts = [
        (pending, "pending"),
        (running, "running"),
        (succeeded, "succeeded"),
        (failed, "failed"),
    ];
    let counts = Vec::from_iter(
        counts
            .iter()
            .filter(|(n, _)| *n > 0)
            .map(|(n, word)| format!(" · {n} {word}")),
    );
    // The controller does not update the record of a wrapper that is being deleted.
    let is_current = detail
        .work()
        .is_some_and(|work| work.object.meta.deleted.is_none());
    let dialects = muster_dialects::known();
    let is_kind = |names: &&muster_api::crd::Names| {
        names.kind == item.kind && names.api_version() == item.api_version
    };
    let inner = dialects
        .iter()
        .map(|dialect| dialect.names())
        .find(is_kind)
        .filter(|_| !item.uid.is_empty());
    html! {
        details.item #{ "item-" (item.name) } open[pods.len() <= PODS_OPEN] {
            summary.row {
                b { (item.name) }
                @if is_current { span.badge.(tone) { (format!("{:?}", item.state)) } }
                small { (item.kind) " " (item.object_name) @if is_current { (counts.concat()) } }
            }
            @if is_current && !item.message.is_empty() { p.soft.words { (item.message) } }
            @for warning in &item.warnings { p.soft.words { "Warning: " (warning) } }
            @if let Some(names) = inner {
                p { a href=(address_of(Kind::of(names), &detail.target.namespace, &item.object_name)) { "Open this " (names.kind) } }
            }
            @if !pods.is_empty() {
                .scrolls #{ "pods-" (item.name) } { table {
                    thead { tr { @for name in ["Pod", "State", "Node", "Request"] { th { (name) } } th.number { "Age" } } }
                    tbody { @for member in pods.iter().take(PODS_SHOWN) { (pod(member, now)) } }
                } }
            }
            @if pods.len() > PODS_SHOWN { p.soft { "And " (count(pods.len() - PODS_SHOWN)) " more pods." } }
        }
    }
}

pub fn items(detail: &Detail, work: &Work, now: Time) -> Markup {
    let (members, all) = (
        detail.members(),
        work.record.as_ref().map_or(&[][..], |record| &record.items),
    );
    let body = html! {
        @if let WatchState::Forbidden(cause) | WatchState::Broken(cause) = &detail.pods.reading {
            .body #pods-unread { p.notice { strong { "Cannot read its pods. " } (cause) } }
        }
        @for one in all { (item(detail, one, &members, now)) }
        @if all.is_empty() { (empty("No items", html! { "Muster has recorded none for it." })) }
    };
    card("items", "Items and pods", html! {}, body)
}

pub fn logs(detail: &Detail) -> Markup {
    let Some(source) = detail.log_source() else {
        let note = match &detail.pods.reading {
            WatchState::Current | WatchState::Absent => {
                empty("No logs", html! { "It has no pods now." })
            }
            WatchState::Loading => empty("Reading its pods…", html! {}),
            WatchState::Forbidden(cause) => empty(
                "You may not list its pods, so their logs cannot be shown",
                html! { (cause) },
            ),
            WatchState::Broken(cause) => {
                empty("Cannot read its pods, or their logs", html! { (cause) })
            }
        };
        return card("logs", "Logs", html! {}, note);
    };
    let (log, members) = (&detail.log, detail.members());
    let choice = html! {
        form {
            select name="log" aria-label="Pod and container" {
                @for name in members.iter().flat_map(|member| member.logs()) {
                    option #{ "log-" (name) } selected[name == source] { (name) }
                }
            }
        }
    };
    let body = match &log.reading {
        _ if log.source == source && !log.lines.is_empty() => html! {
            .log #{ "lines-" (source) } tabindex="0" role="region" aria-label={ "The last " (LOG_LINES) " lines" } {
                @for (number, line) in &log.lines { div #{ "line-" (number) } { (line) } }
            }
            @if log.lines.len() >= LOG_LINES { small.footnote { "The last " (LOG_LINES) " lines. " code { "muster logs" } " has all." } }
            @if let WatchState::Broken(cause) = &log.reading { p.body.soft.words { "The log has broken off: " (cause) } }
        },
        WatchState::Broken(cause) => empty("Cannot read this log", html! { (cause) }),
        WatchState::Current => empty("This container has printed nothing", html! {}),
        _ => empty("Reading the log…", html! {}),
    };
    card("logs", "Logs", choice, body)
}
