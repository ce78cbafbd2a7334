//! Why a wrapper waits or has failed, and what can be done: the answer of `muster why`.

use maud::{Markup, html};
use muster_api::{Quantity, Span, State, Time};

use super::amounts::{amounts, exact};
use super::parts::{ago, count};
use crate::app::report::listing::EXACT_PLACES;
use crate::app::report::text::age;
use crate::app::report::why::{Explanation, FailedPod, OtherWork, Waiting};
use crate::app::web::detail::Detail;
use crate::app::web::filter::Filter;
use crate::app::web::stage::Stage;

/// An explanation that is older than this shows its age.
const FRESH: Span = Span::seconds(10);

fn other(who: &OtherWork) -> Markup {
    let address = Filter {
        search: who.name.clone(),
        namespace: who.namespace.clone(),
        ..Filter::default()
    }
    .address();
    html! {
        @if who.kind.is_empty() { (who.title()) } @else { a href=(address) { (who.title()) } }
        span.soft { " · " (amounts(&(&who.resources).into())) }
    }
}

fn list(id: &str, title: &str, all: usize, entries: Vec<Markup>) -> Markup {
    html! {
        @if !entries.is_empty() {
            div #{ "why-" (id) } {
                h3 { (title) }
                ul {
                    @for entry in &entries { li { (entry) } }
                    @if all > entries.len() { li.soft { "and " (count(all - entries.len())) " more" } }
                }
            }
        }
    }
}

/// Asked, free and short, so that they add up. Where more is in use than the limit allows, what is free is negative.
pub fn shortfall(
    resource: &str,
    asked: Quantity,
    free: Option<Quantity>,
    short: Quantity,
) -> Markup {
    let (text, over) = (
        exact(resource, &[asked, free.unwrap_or_default(), short]),
        short.minus(asked),
    );
    html! {
        td.number { (text(asked)) }
        td.number {
            @if over.is_zero() { (free.map(&text).unwrap_or_default()) } @else { "−" (text(over)) small { "over its limit" } }
        }
        td.number { @if short.is_zero() { "–" } @else { (text(short)) } }
    }
}

/// Unless the whole cluster was read, the place is the record's, which may be rounded up.
pub fn place_in_line(place: u32, is_whole: bool) -> Markup {
    html! { "It is number " b { (place) } @if !is_whole && place > EXACT_PLACES { " or earlier" } " in its queue. " }
}

fn waiting(waiting: &Waiting, is_whole: bool, now: Time) -> Markup {
    let holders = waiting.holders.iter().map(|holder| {
        html! { (other(&holder.who)) @if let Some(end) = holder.ends_by { span.soft { " · ends within " (age(end - now)) } } }
    });
    html! {
        p #why-when {
            @if let Some(place) = waiting.place_in_line { (place_in_line(place, is_whole)) }
            @if let Some(start) = waiting.estimated_start { "It is estimated to start in " b { (age(start - now)) } ". " }
            @else { "There is no estimate of its start. " }
            @if let Some(words) = &waiting.held_back { "It is held back: " (words) }
        }
        (list("never", "It would not fit even if nothing else ran", 0, waiting.never_fits.iter().map(|cause| html! { (cause) }).collect()))
        @if !waiting.limits.is_empty() {
            .scrolls #why-limits { table {
                thead { tr { th { "Limit" } th { "Resource" } @for name in ["Asked", "Free", "Short"] { th.number { (name) } } } }
                tbody {
                    @for check in &waiting.limits {
                        tr.short[!check.short.is_zero()] {
                            td { (check.title()) @if !check.note.is_empty() { small.words { (check.note) } } }
                            @if check.is_unstated_amount() { td colspan="4" {} } @else {
                                td { (check.resource) }
                                (shortfall(&check.resource, check.asked, check.free, check.short))
                            }
                        }
                    }
                }
            } }
        }
        (list("ahead", "Ahead of it", waiting.ahead_count, waiting.ahead.iter().map(|ahead| other(&ahead.who)).collect()))
        (list("holders", "Holding the room", waiting.holder_count, holders.collect()))
    }
}

fn cause(cause: &FailedPod) -> Markup {
    html! {
        p.words #why-cause {
            "Pod " b { (cause.pod) } " of " (cause.item) " failed first"
            @if let Some(code) = cause.exit_code { ", with exit code " b { (code) } }
            @if !cause.reason.is_empty() { " (" (cause.reason) ")" }
            ". " (cause.message)
        }
        @if !cause.log.is_empty() { .excerpt #why-log { @for line in &cause.log { div { (line) } } } }
    }
}

fn answer(answer: &Explanation, now: Time) -> Markup {
    let holdups = answer
        .holdups
        .iter()
        .map(|one| html! { @if !one.is_of_next_attempt() { (one.what) ": " b { (one.reason) } " " } (one.message) });
    let remedies = answer.remedies.iter().map(|remedy| {
        html! { (remedy.text) @if let Some(command) = &remedy.command { code.excerpt { (command) } } }
    });
    html! {
        @if let Some(own) = &answer.waiting { (waiting(own, answer.unseen.is_empty(), now)) }
        @if let Some(first) = answer.failures.first() { (cause(first)) }
        @if answer.waiting.is_none() && answer.failures.is_empty() && answer.holdups.is_empty() { p.words { (answer.message) } }
        (list("holdups", "It waits for", 0, holdups.collect()))
        (list("remedies", "What you can do", 0, remedies.collect()))
        (list("unseen", "What this leaves out", 0, answer.unseen.iter().map(|gap| html! { span.soft { (gap) } }).collect()))
    }
}

pub fn why(detail: &Detail, state: State, now: Time) -> Markup {
    let title = match state {
        State::Failed => "Why it failed",
        State::Starting => "Why it is not running yet",
        _ => "Why it waits",
    };
    let at = detail
        .answer
        .as_deref()
        .and_then(|known| Some(known.as_ref().ok()?.at))
        .filter(|at| now - *at > FRESH);
    html! {
        section.card.why.(Stage::of(state).word()) #why {
            header { h2 { (title) } @if let Some(at) = at { small { "Worked out " (ago(at, now)) } } }
            .body {
                @match detail.answer.as_deref() {
                    Some(Ok(known)) if known.state.is_none_or(|then| then == state) => (answer(known, now)),
                    Some(Err(cause)) => p.soft.words { "This cannot be worked out: " (cause) },
                    _ => p.soft { "Working it out…" },
                }
            }
        }
    }
}
