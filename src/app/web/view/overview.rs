//! The overview: how much work there is, the tree of queues, and how full the nodes are.

use maud::{Markup, html};
use muster_api::{PODS, QueueState, Resources, Time, is_extended};
use muster_dialects::subtree::is_of_tree;
use strum::VariantArray;

use super::amounts::{Caveats, meter};
use super::notices::{gaps, no_work, out_of_date, unknown_controller, unread};
use super::parts::{card, count, empty, queue_address};
use crate::app::report::queues::{Origin, QueueNode, QueueTree, ResourceUsage};
use crate::app::report::text::age;
use crate::app::web::filter::Filter;
use crate::app::web::stage::Stage;
use crate::app::web::store::{DefaultQueue, NodeUse, Store, WatchState};

/// With more nodes than this, only the fullest are shown one by one.
const NODES: usize = 60;

/// What holds a queue's work back that its own meters do not show.
fn limits(branch: &QueueNode) -> Vec<String> {
    let closed = branch
        .closed_by
        .iter()
        .map(|by| format!("Admits nothing: {by} is {:?}", branch.state));
    // A row that has meters and no waiting work needs no repeat of its ancestors' rows.
    let is_told =
        branch.pending > 0 && branch.children.is_empty() || branch.gauges().next().is_none();
    let backend = branch
        .backend
        .map(|backend| format!("{backend} decides when its work starts"));
    closed
        .chain(
            branch
                .limits_above()
                .into_iter()
                .chain(backend)
                .filter(|_| is_told),
        )
        .collect()
}

fn usage(branch: &QueueNode, now: Time) -> Markup {
    let caveats = |gauge: &ResourceUsage, flavor: Option<&String>| Caveats {
        is_partial: branch.partial,
        has_max_above: branch.inherited_limits.iter().any(|limit| {
            limit.resource == gauge.resource
                && (limit.flavor.is_none() || limit.flavor.as_ref() == flavor)
        }),
    };
    let limits = limits(branch);
    let is_free = limits.is_empty() && branch.max_running.is_none() && branch.warnings.is_empty();
    html! {
        .meters { @for gauge in &branch.resources { (meter(gauge, caveats(gauge, None))) } }
        @for flavor in branch.notable_flavors() {
            .flavor {
                .branch {
                    span.soft { "Flavor" } b { (flavor.name) }
                    @if let Some(until) = flavor.out_of_stock_until.filter(|until| *until > now) {
                        span.badge.waiting { "Out of stock: tried last for " (age(until - now)) }
                    }
                }
                .meters { @for gauge in &flavor.resources { (meter(gauge, caveats(gauge, Some(&flavor.name)))) } }
            }
        }
        @if branch.gauges().next().is_none() && limits.is_empty() {
            small {
                @if branch.partial { "Nothing in use by the work shown" }
                @else if branch.running + branch.pending > 0 { "Nothing in use" }
                @else { "Idle" }
                @if is_free { ", with no max" }
            }
        }
        @for limit in &limits { small.words { (limit) } }
        @for warning in &branch.warnings { small.words { "Warning: " (warning) } }
    }
}

/// What the table of queues leaves out.
fn omissions(store: &Store, tree: &QueueTree) -> Vec<&'static str> {
    let all = tree.all();
    let is_assumed = store.default_queue == DefaultQueue::Assumed
        && all.iter().any(|one| one.origin == Origin::Default);
    let mut charged = store
        .rows()
        .flat_map(|(.., row)| &row.charge)
        .flat_map(|charge| &charge.queues);
    let lacks_trees = store
        .subtrees
        .values()
        .any(|table| matches!(table.reading, WatchState::Forbidden(_)))
        && charged.any(|name| is_of_tree(name));
    let notes = [
        (
            all.iter().any(|one| one.partial),
            "≥ marks a partial total: of work in a queue that has no status, only what this dashboard shows is counted.",
        ),
        (
            is_assumed,
            "root.default may be switched off: you may not list Deployments to read the controller's flags.",
        ),
        (
            lacks_trees,
            "MCAD's quota trees are left out: you may not list QuotaSubtrees.",
        ),
    ];
    notes
        .into_iter()
        .filter_map(|(applies, note)| applies.then_some(note))
        .collect()
}

fn queue(branch: &QueueNode, now: Time) -> Markup {
    let number = |number: u32| html! { @if branch.partial { "≥" } (count(number as usize)) };
    let (depth, last) = (
        branch.name.matches('.').count(),
        branch.name.rsplit('.').next().unwrap_or_default(),
    );
    html! {
        tr #{ "queue-" (branch.name) } {
            td {
                .branch {
                    @for _ in 0..depth { i {} }
                    a.row href=(queue_address(&branch.name)) title=(branch.name) { (last) }
                    @if branch.state != QueueState::Open { span.badge.waiting { (format!("{:?}", branch.state)) } }
                    @if branch.partial { span.badge { "Partial" } }
                }
            }
            td.number data-unit="running" {
                (number(branch.running))
                @if let Some(max) = branch.max_running { span.soft { " of " (max) } }
            }
            td.number data-unit="waiting" { (number(branch.pending)) }
            td { (usage(branch, now)) }
        }
    }
}

fn queues(store: &Store, now: Time) -> Markup {
    if let Some(note) =
        unread("queues", &store.queues.reading).filter(|_| store.queues.rows.is_empty())
    {
        return card("queues", "Queues", html! {}, note);
    }
    let legend =
        html! { .legend { i.running {} "used" i.waiting {} "borrowed" i.mark {} "(guarantee)" } };
    let tree = store.tree();
    let table = html! {
        table.queues {
            thead { tr { th { "Queue" } th.number { "Running" } th.number { "Waiting" } th { "Usage" } } }
            tbody { @for branch in tree.all() { (queue(branch, now)) } }
        }
        @for note in omissions(store, &tree) { small.footnote { (note) } }
    };
    card("queues", "Queues", legend, table)
}

fn meters(used: &Resources, size: &Resources, with_pods: bool) -> Markup {
    let is_shown =
        |name| ["cpu", "memory"].contains(&name) || is_extended(name) || with_pods && name == PODS;
    let gauge = |name: &str, max| ResourceUsage {
        resource: name.into(),
        used: used.get(name),
        max: Some(max),
        ..ResourceUsage::default()
    };
    html! { @for (name, max) in size.iter().filter(|(name, _)| is_shown(name)) { (meter(&gauge(name, max), Caveats::default())) } }
}

fn nodes(store: &Store) -> Markup {
    let mut nodes = store.node_use();
    let none = nodes.is_empty().then(|| {
        empty(
            "The cluster has no nodes",
            html! { "Work waits until one joins." },
        )
    });
    let (of_nodes, of_pods) = (
        unread("nodes", &store.nodes.reading),
        unread("nodes' pods", &store.pods.reading),
    );
    let of_nodes = of_nodes.filter(|_| nodes.is_empty());
    if let Some(note) = of_nodes
        .or(of_pods.filter(|_| store.pods.rows.is_empty()))
        .or(none)
    {
        return card("nodes", "Nodes", html! {}, note);
    }
    let usable = || {
        nodes
            .iter()
            .filter(|one| one.node.ready && !one.node.cordoned)
    };
    let used: Resources = usable().map(|one| one.used.clone()).sum();
    let size: Resources = usable().map(|one| one.node.allocatable.clone()).sum();
    let all = nodes.len();
    let aside = html! { small { "Requested by pods · " (count(usable().count())) " of " (count(all)) " nodes usable" } };
    let fullness = |one: &NodeUse| one.used.fraction_of(&one.node.allocatable);
    nodes.sort_by(|a, b| fullness(b).total_cmp(&fullness(a)));
    nodes.truncate(NODES);
    nodes.sort_by_key(|one| one.name);
    let body = html! {
        .body.totals { .meters { (meters(&used, &size, true)) } }
        details.item #each-node open[all <= 12] {
            summary.row { @if all > NODES { "The " (NODES) " fullest nodes" } @else { "Each node" } }
            ul.nodes.body {
                @for NodeUse { name, node, used } in &nodes {
                    li #{ "node-" (name) } {
                        .branch {
                            b { (name) }
                            @if !node.ready { span.badge.failed { "Not ready" } }
                            @if node.cordoned { span.badge.waiting { "Cordoned" } }
                        }
                        (meters(used, &node.allocatable, false))
                    }
                }
            }
        }
    };
    card("nodes", "Nodes", aside, body)
}

pub fn overview(store: &Store, now: Time) -> Markup {
    let trees = store.subtrees.values().map(|table| &table.reading);
    let counts = Filter::default().find(store).counts;
    html! {
        main #main {
            (gaps(store, now))
            (out_of_date(store, "stale-queues", "Queues", [&store.queues.reading].into_iter().chain(trees)))
            (out_of_date(store, "stale-nodes", "Nodes", [&store.nodes.reading, &store.pods.reading]))
            h1 #title { "Overview" }
            @if let Some(note) = no_work(store) { .card #no-work { (note) } } @else {
                .tiles #tiles {
                    @for (stage, number) in Stage::VARIANTS.iter().copied().zip(counts).filter(|(stage, number)| *number > 0 || !stage.is_brief()) {
                        a.card.tile.(stage.word()) #{ "tile-" (stage.word()) } href=(Filter { stage: Some(stage), ..Filter::default() }.address()) {
                            span { (format!("{stage:?}")) } b { (count(number)) }
                        }
                    }
                }
            }
            (queues(store, now))
            (nodes(store))
            (unknown_controller(store))
        }
    }
}
