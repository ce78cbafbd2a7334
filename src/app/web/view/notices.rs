//! What a page cannot show, and why.

use maud::{Markup, html};
use muster_api::Time;

use super::parts::{ago, empty};
use crate::app::report::Kind;
use crate::app::report::controller_status::ControllerStatus;
use crate::app::web::store::{Outage, Store, WatchState};

/// A notice that something is out of date. The stylesheet hides "Live" on a page that has the class `stale`.
pub fn stale(id: &str, title: &str, body: Markup) -> Markup {
    html! { p.notice.waiting.stale #(id) role="alert" { strong { (title) ". " } (body) } }
}

fn outage(
    Outage {
        since,
        code,
        message,
    }: &Outage,
    now: Time,
) -> Markup {
    let (title, advice) = match code {
        None => (
            "The cluster does not answer",
            html! { "Check your network. Muster keeps trying." },
        ),
        Some(401) => (
            "The cluster refuses your credential",
            html! { "Log in again, and restart " code { "muster ui" } " if this notice stays." },
        ),
        Some(_) => (
            "The cluster's API server is unavailable",
            html! { "Muster keeps trying. If it lasts, tell the cluster's administrator." },
        ),
    };
    html! {
        p.notice.failed.stale #unreachable role="alert" {
            strong { (title) ". " } "This page is stale: it shows what was seen " (ago(*since, now)) ". " (advice) " "
            span.soft { @if let Some(code) = code { (code) ": " } (message) }
        }
    }
}

/// The banner for an outage or an absent controller, when no page is up to date.
pub fn stale_banner(store: &Store, now: Time) -> Markup {
    html! {
        @if let Some(one) = &store.outage {
            (outage(one, now))
        } @else if let Some(ControllerStatus::Absent(absence)) = store.controller_status() {
            p.notice.failed.stale #no-controller role="alert" {
                strong { (absence.headline(now)) ": " } (absence.evidence) ". "
                "States and queues are as it left them, and no work is admitted. Run " code { "muster doctor" } "."
            }
        }
    }
}

/// A footnote, if it cannot be determined whether a controller runs.
pub fn unknown_controller(store: &Store) -> Markup {
    html! {
        @if let Some(ControllerStatus::Unknown(cause)) = store.controller_status().filter(|_| store.outage.is_none()) {
            small.words #unknown-controller { "Whether a controller runs is not known: " (cause) }
        }
    }
}

/// A notice for the first of these parts whose watch has failed, unless the whole page is stale.
pub fn out_of_date<'a>(
    store: &Store,
    id: &str,
    what: &str,
    parts: impl IntoIterator<Item = &'a WatchState>,
) -> Markup {
    html! {
        @if let Some(cause) = parts.into_iter().find_map(WatchState::fault).filter(|_| store.outage.is_none()) {
            (stale(id, &format!("{what} may be stale"), html! { "Muster keeps trying. " span.soft { (cause) } }))
        }
    }
}

/// Stands in for a part that has no rows to show.
pub fn unread(what: &str, reading: &WatchState) -> Option<Markup> {
    match reading {
        WatchState::Current => None,
        WatchState::Loading => Some(empty(&format!("Reading {what}…"), html! {})),
        WatchState::Absent => {
            let help = html! { code { "muster install" } " adds Muster's CRDs, and " code { "muster doctor" } " checks them." };
            Some(empty(&format!("This cluster has no API for {what}"), help))
        }
        WatchState::Forbidden(cause) => Some(empty(
            &format!("Showing {what} needs a cluster-wide read"),
            html! { (cause) },
        )),
        WatchState::Broken(cause) => Some(empty(&format!("Cannot read {what}"), html! { (cause) })),
    }
}

/// Why no work at all can be read, if that is so.
pub fn no_work(store: &Store) -> Option<Markup> {
    let readings = || store.work.iter().map(|(_, table)| &table.reading);
    if store.rows().next().is_some()
        || !store.is_loading() && readings().any(|reading| *reading == WatchState::Current)
    {
        return None;
    }
    let telling =
        readings().find(|reading| !matches!(reading, WatchState::Absent | WatchState::Current));
    match telling.unwrap_or(&WatchState::Absent) {
        WatchState::Forbidden(cause) => {
            let help = html! { "If your rights are in another namespace, run " code { "muster ui -n NAME" } "." br; (cause) };
            Some(empty("You may not list work here", help))
        }
        reading => unread("work", reading),
    }
}

/// What the list of work leaves out.
pub fn gaps(store: &Store, now: Time) -> Markup {
    let read = || {
        store
            .work
            .iter()
            .filter(|(_, table)| table.reading == WatchState::Current || !table.rows.is_empty())
    };
    let confined = Vec::from_iter(read().filter(|(_, table)| !table.namespace.is_empty()));
    let forbidden = store
        .work
        .iter()
        .filter(|(_, table)| matches!(table.reading, WatchState::Forbidden(_)));
    let forbidden = Vec::from_iter(forbidden.map(|(names, _)| Kind::of(names).resource()));
    html! {
        (stale_banner(store, now))
        @if no_work(store).is_none() {
            (out_of_date(store, "broken", "Work", store.work.iter().map(|(_, table)| &table.reading)))
            @if let Some((_, table)) = confined.first() {
                p.notice #scope {
                    "Showing "
                    @if confined.len() == read().count() { "work" }
                    @else { (Vec::from_iter(confined.iter().map(|(names, _)| Kind::of(names).resource())).join(", ")) }
                    " in the namespace " b { (table.namespace) } " only."
                }
            }
            @if !forbidden.is_empty() { p.notice #forbidden { "You may not list " (forbidden.join(", ")) "." } }
            @if store.is_loading() { p.notice #loading { "Still reading some kinds of work…" } }
        }
    }
}
