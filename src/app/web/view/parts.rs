//! Small pieces that pages share.

use maud::{Markup, html};
use muster_api::Time;

use crate::app::report::Kind;
use crate::app::report::text::age;
use crate::app::web::filter::Filter;
use crate::app::web::stage::Stage;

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
