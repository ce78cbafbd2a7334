//! Which flavors a waiting wrapper is tried in, and which flavor work is charged in that Muster did not admit in one.

use std::cmp::Reverse;
use std::sync::Arc;

use muster_api::{Time, WrapperSpec, WrapperStatus, has_labels};
use muster_dispatch::{
    Dispatcher, EffectiveFlavor, Flavors, Gang, GangItem, PodRequirements, TaskGroupBooking,
};
use muster_workload::view::Pod;
use smol_str::SmolStr;

/// The flavors that a wrapper accepts, or none if it accepts all in the queue's order. Those in which it got no nodes
/// come last, and of those the one that failed longest ago first.
pub fn accepted(spec: &WrapperSpec, record: &WrapperStatus, offered: &Flavors) -> Vec<SmolStr> {
    let mut names = Vec::from_iter(spec.flavors.iter().map(SmolStr::from));
    if names.is_empty() && !record.out_of_stock.is_empty() {
        names.extend(offered.iter().map(|flavor| flavor.name.clone()));
    }
    names.sort_by_key(|name| record.out_of_stock.get(name.as_str()));
    names
}

/// Tells the dispatcher of the flavors in which a wrapper got no nodes. It comes from the stored record, so a new leader
/// knows it too.
pub fn report_stock(stored: &WrapperStatus, dispatcher: &mut Dispatcher, now: Time) {
    for (flavor, until) in &stored.out_of_stock {
        if *until > now && dispatcher.queues().out_of_stock_until(flavor) < Some(*until) {
            dispatcher.set_out_of_stock(flavor, *until);
        }
    }
}

/// The flavor whose nodes have the most of these pods, of those that a flavor applies to. `None` if the pods need no
/// flavor, or run on no flavor's nodes.
pub fn of_nodes<'a>(
    pods: impl Iterator<Item = &'a Arc<Pod>>,
    queue: &str,
    dispatcher: &Dispatcher,
) -> Option<SmolStr> {
    let flavors = &dispatcher.queues().effective_spec(queue).flavors;
    let first = flavors.iter().next()?;
    let pods = Vec::from_iter(pods.filter(|pod| pod.is_ungated()));
    let groups = pods.iter().map(|pod| TaskGroupBooking {
        requirements: Arc::new(PodRequirements {
            info: pod.info.clone(),
            ..PodRequirements::default()
        }),
        count: 1,
        ..TaskGroupBooking::default()
    });
    let item = GangItem {
        groups: groups.collect(),
        ..GangItem::default()
    };
    let gang = Some(Gang { items: vec![item] }).filter(|gang| flavors.is_needed_by(gang, &[]))?;
    let applies = flavors.apply(&gang, &first.name)?.applies.concat();
    let counted = pods.iter().zip(applies).filter(|(_, applies)| *applies);
    let nodes = Vec::from_iter(counted.filter_map(|(pod, _)| dispatcher.node(pod.node.as_ref()?)));
    let pods_on = |flavor: &EffectiveFlavor| {
        let selected = nodes
            .iter()
            .filter(|node| has_labels(&node.labels, &flavor.node_selector));
        selected.count()
    };
    let best = flavors.iter().min_by_key(|it| Reverse(pods_on(it)))?;
    (pods_on(best) > 0).then(|| best.name.clone())
}

/// The flavor of pods that have no record: the one in their annotation if their queue has it, or else that of their nodes.
pub fn of_pods(pods: &[Arc<Pod>], queue: &str, dispatcher: &Dispatcher) -> Option<SmolStr> {
    let flavors = &dispatcher.queues().effective_spec(queue).flavors;
    let named = pods
        .iter()
        .find_map(|pod| flavors.get(&pod.member.as_ref()?.flavor));
    named
        .map(|flavor| flavor.name.clone())
        .or_else(|| of_nodes(pods.iter(), queue, dispatcher))
}
