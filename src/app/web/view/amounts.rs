//! Amounts of resources. One that is rounded is marked, and those that a reader would add up are not rounded.

use maud::{Markup, html};
use muster_api::{PODS, Quantity, Resources};

use super::parts::percent;
use crate::app::report::queues::ResourceUsage;
use crate::app::report::text::is_bytes;

/// The units, with their sizes in thousandths of a byte.
const BINARY: [(&str, u128); 4] = [
    ("Ti", 1000 << 40),
    ("Gi", 1000 << 30),
    ("Mi", 1000 << 20),
    ("Ki", 1000 << 10),
];
const DECIMAL: [(&str, u128); 2] = [("G", 1_000_000_000_000), ("M", 1_000_000_000)];
const ROUNDED: char = '≈';

/// Such as `1.5` for 1500.
fn decimal(thousandths: u128) -> String {
    format!("{}.{:03}", thousandths / 1000, thousandths % 1000)
        .trim_end_matches('0')
        .trim_end_matches('.')
        .into()
}

/// Writes each of these amounts in full, in the largest unit that all are whole numbers of.
pub fn exact(resource: &str, all: &[Quantity]) -> impl Fn(Quantity) -> String + use<> {
    let fits = |(_, size): &(&str, u128)| {
        is_bytes(resource) && all.iter().all(|one| one.milli().is_multiple_of(*size))
    };
    let unit = BINARY
        .into_iter()
        .chain(DECIMAL)
        .filter(fits)
        .max_by_key(|(_, size)| *size);
    move |quantity| match unit {
        Some((unit, size)) if !quantity.is_zero() => format!("{}{unit}", quantity.milli() / size),
        _ => decimal(quantity.milli()),
    }
}

/// Short, for reading: `1.5` for 1500m, `5130Mi`, and `≈15.6Gi` for a node's odd number of bytes.
pub fn amount(resource: &str, quantity: Quantity) -> String {
    let (milli, full) = (quantity.milli(), exact(resource, &[quantity])(quantity));
    let Some((unit, size)) = BINARY
        .into_iter()
        .find(|(_, size)| is_bytes(resource) && milli >= *size)
    else {
        return full;
    };
    let tenths = (milli * 10 + size / 2) / size;
    let short = format!("{}{unit}", decimal(tenths * 100));
    match () {
        () if tenths * size == milli * 10 => short,
        () if full.len() <= "99999Mi".len() => full,
        () => format!("{ROUNDED}{short}"),
    }
}

/// Such as `4 cpu · 8Gi memory · 2 pods`.
pub fn amounts(request: &Resources) -> Markup {
    html! {
        @for (index, (name, quantity)) in request.iter().enumerate() {
            @if index > 0 { " · " }
            span.amount title=(name) {
                (amount(name, quantity)) " "
                @if name == PODS && quantity == Quantity::ONE { "pod" } @else { (name.rsplit('/').next().unwrap_or(name)) }
            }
        }
    }
}

/// Whether rounding would make different amounts look alike, keep a guarantee and a borrowed part from adding up, or
/// overstate a lower bound.
fn must_be_exact(gauge: &ResourceUsage, caveats: Caveats, all: &[Quantity]) -> bool {
    let short = |quantity: &Quantity| amount(&gauge.resource, *quantity);
    let look_alike = |a, b| {
        a != b && short(a).trim_start_matches(ROUNDED) == short(b).trim_start_matches(ROUNDED)
    };
    (gauge.borrowed.is_some() || caveats.is_partial)
        && all.iter().any(|one| short(one).starts_with(ROUNDED))
        || all.iter().any(|a| all.iter().any(|b| look_alike(a, b)))
}

/// What a meter says beside its numbers.
#[derive(Clone, Copy, Default)]
pub struct Caveats {
    /// More may be in use.
    pub is_partial: bool,
    pub has_max_above: bool,
}

/// A bar of what is used. It is SVG because the security policy allows no `style` attribute.
pub fn meter(gauge: &ResourceUsage, caveats: Caveats) -> Markup {
    let ResourceUsage {
        ref resource,
        used,
        guaranteed,
        max,
        borrowed,
        lending_limit,
        ..
    } = *gauge;
    let whole = used
        .max(max.or(guaranteed).unwrap_or_default())
        .max(guaranteed.unwrap_or_default());
    let part = |quantity: Quantity| percent(quantity.milli() as f64, whole.milli() as f64);
    let bar = |class, width: String| html! { rect class=(class) y="2" width=(width) height="6" rx="3" {} };
    let all = Vec::from_iter(
        [Some(used), guaranteed, max, borrowed, lending_limit]
            .into_iter()
            .flatten(),
    );
    let full = must_be_exact(gauge, caveats, &all).then(|| exact(resource, &all));
    let text = |quantity| {
        full.as_ref()
            .map_or_else(|| amount(resource, quantity), |full| full(quantity))
    };
    html! {
        .meter {
            span title=(resource) { (resource) }
            span.amount {
                @if caveats.is_partial { "≥" }
                (text(used))
                span.soft {
                    @if let Some(max) = max { " of " (text(max)) }
                    @else if caveats.has_max_above { ", no own max" }
                    @else { ", no max" }
                    @if let Some(own) = guaranteed { " (" (text(own)) span.unseen { " guaranteed" } ")" }
                }
            }
            svg aria-hidden="true" {
                (bar("track", "100%".into()))
                @if max.is_some_and(|max| used > max) {
                    (bar("failed", part(used)))
                } @else if max.or(guaranteed).is_some() {
                    @if borrowed.is_some() { (bar("waiting", part(used))) }
                    (bar("running", part(used.minus(borrowed.unwrap_or_default()))))
                }
                @if let Some(own) = guaranteed { line.mark x1=(part(own)) x2=(part(own)) y2="10" {} }
            }
            @if let Some(more) = borrowed { span.borrowed.waiting { (text(more)) " borrowed" } }
            @else if let Some(most) = lending_limit { span.lent.soft { "lends at most " (text(most)) } }
        }
    }
}
