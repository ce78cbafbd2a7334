//! When a single pod can do without the gate, which is a quarter of all that the pod costs the API server, or at least
//! without its nomination.
//!
//! The gate checks a pod's real size and steers it to its planned node. Neither matters where no queue has a `max` that
//! a webhook's sidecar could pass, and where any assumed pod that it displaces has an idle node to go to.

use smol_str::SmolStr;

use crate::ledger::{Booking, Ledger};
use crate::nodes::{NodeSnapshot, NodeView, PodToPlace, is_suitable, may_have_domain_rules, room};
use crate::reservations::Reservations;

const IDLE_NODES: usize = 2;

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
            && room(&pod, view) > 1
    };
    let reserved = reservations
        .with_nodes()
        .flat_map(|(_, reservation)| reservation.plan.total.nodes.nodes());
    let can_skip = group.requirements.preferred_affinity.is_empty()
        && group.requirements.topology.is_none()
        && pod.info.devices.is_none()
        && pod.info.volumes.is_empty()
        && !may_have_domain_rules(&nodes, pod.info)
        && booking
            .path
            .iter()
            .all(|queue| ledger.queues().tree().max(queue).is_empty())
        && !reserved
            .filter_map(|id| nodes.view(id))
            .any(|view| is_suitable(&pod, &view))
        && nodes.views().filter(is_idle).nth(IDLE_NODES - 1).is_some();
    placement
        .nodes
        .first()?
        .filter(|_| can_skip)
        .map(|id| &ledger.nodes().info(id).name)
}

/// Whether it is enough for the only pod of a gang to prefer its planned node. That is so while no node keeps capacity
/// for anything else, since the pod can then upset no plan by going elsewhere.
pub fn may_skip_nomination(
    ledger: &Ledger,
    reservations: &Reservations,
    booking: &Booking,
) -> bool {
    booking.request.pods().count() == 1
        && !ledger.nodes().has_room_kept()
        && reservations.with_nodes().next().is_none()
}
