//! Small pieces that pages share.

use std::collections::BTreeSet;

use maud::{Markup, html};
use muster_api::{Time, WrapperSpec};

use crate::app::report::Kind;
use crate::app::report::plain::wrappers_named;
use crate::app::report::text::age;
use crate::app::web::filter::Filter;
use crate::app::web::stage::Stage;
use crate::app::web::store::{Id, Row};

pub fn badge(stage: Stage, word: &str) -> Markup {
    html! { span.badge.(stage.word()) { (word) } }
}

pub fn card(id: &str, title: &str, aside: Markup, body: Markup) -> Markup {
    html! { section.card #(id) { header { h2 { (title) } (aside) } (body) } }
}

pub fn empty(title: &str, help: Markup) -> Markup {
    html! { .empty { strong { (title) } p { (help) } } }
}

pub fn ago(at: Time, now: Time) -> Markup {
    html! { time datetime=(at) title=(at.whole_seconds()) { (age(now - at)) " ago" } }
}

pub fn address_of(kind: Kind, namespace: &str, name: &str) -> String {
    format!("/work/{namespace}/{}/{name}", kind.resource())
}

pub fn choice(name: &str, chosen: &str, known: &BTreeSet<&str>) -> Markup {
    let values = BTreeSet::from_iter(
        known
            .iter()
            .copied()
            .chain([chosen])
            .filter(|value| !value.is_empty()),
    );
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "All " (name) "s" }
            @for value in values { option #{ "choice-" (name) "-" (value) } selected[value == chosen] { (value) } }
        }
    }
}

pub fn row_address(id: &Id, row: &Row) -> String {
    // A gang's name can be any text, if Kueue's annotation gives it.
    if row.kind == Kind::GANG && wrappers_named(&row.name).is_none() {
        address_of(Kind::of(&WrapperSpec::NAMES), &id.namespace, &id.name)
    } else {
        address_of(row.kind, &id.namespace, &row.name)
    }
}

pub fn queue_address(name: &str) -> String {
    Filter {
        queue: name.into(),
        ..Filter::default()
    }
    .address()
}

/// Such as `20,000`.
pub fn count(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", count(number / 1000), number % 1000)
    }
}

pub fn percent(part: f64, whole: f64) -> String {
    format!(
        "{:.1}%",
        if whole > 0.0 {
            100.0 * part / whole
        } else {
            0.0
        }
    )
}
