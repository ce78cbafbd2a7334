//! Pages, as pure functions of what was read and the time. maud escapes all that they are given.
//!
//! `assets/live.js` matches old and new elements by `id`, so whatever can come, go or move among siblings has one.

mod amounts;
mod items;
mod notices;
mod overview;
mod parts;
mod plan;
#[cfg(test)]
mod tests;
mod usage;
mod why;
mod work;
mod wrapper;

use maud::{DOCTYPE, Markup, html};
pub use overview::overview;
pub use plan::plan;
pub use usage::usage;
pub use work::work;
pub use wrapper::wrapper;

pub fn not_found() -> Markup {
    html! { main { .card { (parts::empty("There is no such page", html! { a href="/work" { "See all work" } })) } } }
}

/// `path` is the page's own, and `main` its live part.
pub fn frame(title: &str, path: &str, cluster: &str, main: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Muster" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/style.css";
                script type="module" src="/live.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    div {
                        a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; span { "Muster" } }
                        nav aria-label="Pages" {
                            a href="/" aria-current=[(path == "/").then_some("page")] { "Overview" }
                            a href="/work" aria-current=[path.starts_with("/work").then_some("page")] { "Work" }
                            a href="/plan" aria-current=[(path == "/plan").then_some("page")] { "Plan" }
                            a href="/usage" aria-current=[(path == "/usage").then_some("page")] { "Usage" }
                        }
                        span.cluster title="The API server" { (cluster) }
                        span.link.live.badge.completed { "Live" }
                        span.link.behind.badge.waiting { "Not live" }
                        span.link.paused.badge title="Selected text stays as it is" { "Paused" }
                    }
                    p.stopped.notice.failed role="alert" {
                        strong { "The dashboard has stopped, or cannot be reached. " }
                        "This page catches up when " code { "muster ui" } " runs again."
                    }
                }
                (main)
                footer {
                    span { kbd { "/" } " search" }
                    span { kbd { "j" } " " kbd { "k" } " next and previous row" }
                    span { kbd { "Enter" } " open" }
                    span { kbd { "o" } " overview" }
                    span { kbd { "w" } " work" }
                    span { kbd { "p" } " plan" }
                    span { kbd { "u" } " usage" }
                }
            }
        }
    }
}
