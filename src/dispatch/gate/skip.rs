//! When a pod can do without the gate, which is a quarter of all that the pod costs the API server, or at least without
//! its nomination.
//!
//! The gate checks a pod's real size and steers it to its planned node. Neither matters where no queue has a `max` that
//! a webhook's sidecar could pass, and where any assumed pod that it displaces has an idle node to go to.

use muster_api::is_extended;
use smol_str::SmolStr;

use crate::ledger::{Booking, Ledger};
use crate::model::PodRequirements;
use crate::nodes::{NodeSnapshot, NodeView, PodToPlace, is_suitable, may_have_domain_rules, room};
use crate::reservations::Reservations;

const IDLE_NODES: usize = 2;
/// kube-scheduler scores only a sample of a larger cluster's nodes, which may lack the one that a pod prefers.
const NODES_ALWAYS_SCORED: usize = 100;

/// Whether nothing but room, selectors and taints decides where such a pod goes.
fn is_simple(nodes: &NodeSnapshot, requirements: &PodRequirements) -> bool {
    requirements.preferred_affinity.is_empty()
        && requirements.topology.is_none()
        && requirements.info.devices.is_none()
        && requirements.info.volumes.is_empty()
        && !may_have_domain_rules(nodes, &requirements.info)
}

fn has_idle_nodes(nodes: &NodeSnapshot, pod: &PodToPlace) -> bool {
    // DaemonSets take a little of every node, so three quarters free counts as idle.
    let is_idle = |view: &NodeView| {
        pod.request
            .iter()
            .all(|(column, _)| 4 * view.free(*column) >= 3 * view.allocatable(*column))
            && view
                .info
                .pods
                .iter()
                .all(|(_, assumed_for)| assumed_for.is_none())
            && room(pod, view) > 1
    };
    nodes.views().filter(is_idle).nth(IDLE_NODES - 1).is_some()
}

/// The node that is planned for an item of one pod, if it is enough for the pod to prefer that node.
pub fn node_to_skip_gate<'a>(
    ledger: &'a Ledger,
    reservations: &Reservations,
    booking: &Booking,
    item: usize,
) -> Option<&'a SmolStr> {
    let ([group], [placement]) = (
        &booking.request.gang.items.get(item)?.groups[..],
        &booking.placements[item][..],
    ) else {
        return None;
    };
    let (nodes, pod) = (
        NodeSnapshot::new(ledger.nodes(), &[]),
        PodToPlace::new(ledger.nodes(), &group.requirements),
    );
    let reserved = reservations
        .with_nodes()
        .flat_map(|(_, reservation)| reservation.plan.total.nodes.nodes());
    let can_skip = is_simple(&nodes, &group.requirements)
        && booking
            .path
            .iter()
            .all(|queue| ledger.queues().tree().max(queue).is_empty())
        && !reserved
            .filter_map(|id| nodes.view(id))
            .any(|view| is_suitable(&pod, &view))
        && has_idle_nodes(&nodes, &pod);
    placement
        .nodes
        .first()?
        .filter(|_| can_skip)
        .map(|id| &ledger.nodes().info(id).name)
}

/// Whether it is enough for a gang's pods to prefer their planned nodes. That is so if a pod can upset no plan by going
/// elsewhere: no node keeps capacity, or only for pods that could take its place.
pub fn may_skip_nomination(
    ledger: &Ledger,
    reservations: &Reservations,
    booking: &Booking,
    is_plain: bool,
) -> bool {
    let is_alone =
        is_plain && booking.request.pods().count() == 1 && !ledger.nodes().has_room_kept();
    reservations.with_nodes().next().is_none()
        && (is_alone || is_like_all_assumed_pods(ledger, booking))
}

fn is_like_all_assumed_pods(ledger: &Ledger, booking: &Booking) -> bool {
    let (table, mut groups) = (ledger.nodes(), booking.request.gang.groups());
    let (Some(group), None) = (groups.next(), groups.next()) else {
        return false;
    };
    let (nodes, own) = (NodeSnapshot::new(table, &[]), &*group.requirements);
    let is_alike = |other: &PodRequirements| {
        is_simple(&nodes, other)
            && other.info.repels.is_empty()
            && other.info.host_ports.is_empty()
            && other.info.requests() == own.info.requests()
            && (&other.node_name, &other.node_selector) == (&own.node_name, &own.node_selector)
            && other.required_affinity == own.required_affinity
            && other.tolerations == own.tolerations
    };
    let has_only_alike = |other: &Booking| {
        let mut groups = (other.request.gang.groups()).zip(other.placements.iter().flatten());
        groups.all(|(group, assumed)| assumed.nodes.is_empty() || is_alike(&group.requirements))
    };
    table.count() <= NODES_ALWAYS_SCORED
        && !table.has_node_reservations()
        && is_alike(own)
        // Pods that were spread over the nodes would leave none whole for a later pod that needs all of its GPUs.
        && !own.info.requests().iter().any(|(name, _)| is_extended(name))
        && has_idle_nodes(&nodes, &PodToPlace::new(table, own))
        && ledger.bookings().iter().all(has_only_alike)
}
