//! When a single pod can do without the gate, which costs the API server a quarter of all that the pod does.
//!
//! The gate checks a pod's real size and steers it to its planned node. Neither matters where no queue has a `max` that
//! a webhook's sidecar could pass, and any holds that the pod displaces have an idle node to go to.

use muster_workload::view::Key;
use smol_str::SmolStr;

use super::ledger::Dispatcher;
use super::placement::{Outlook, Site};
use super::reservations::Tag;

const IDLE_NODES: usize = 2;

impl Dispatcher {
    /// The node that is planned for a stage of one pod, if it is enough for the pod to prefer it.
    pub fn shortcut(&self, key: &Key, stage: usize) -> Option<&SmolStr> {
        let booking = self.bookings.get(key)?;
        let ([slots], [housing]) = (&booking.claim.gang.stages.get(stage)?.groups[..], &booking.housing[stage][..])
        else {
            return None;
        };
        let (shape, request) = (&slots.shape, slots.request());
        // DaemonSets take a little of every node.
        let is_idle = |site: &Site| {
            let is_free = |(name, _)| site.free(name).times(4) >= site.node.allocatable.get(name).times(3);
            request.iter().all(is_free)
                && site.host.tenants.iter().all(|(_, holder)| holder.is_none())
                && site.room(shape) > 1
        };
        let outlook = Outlook::new(&self.nodes, &[], true);
        let reserved =
            self.reservations.with(&Tag::Front).flat_map(|(_, reservation)| reservation.gross.nodes.0.keys());
        let could_intrude =
            reserved.filter_map(|node| outlook.site(node)).any(|site| shape.suits(site.name, site.node).is_ok());
        let is_roomy = !could_intrude
            && self.queues.limits(&booking.claim.seat).all(|(_, spec)| spec.max.is_empty())
            && outlook.sites().filter(is_idle).nth(IDLE_NODES - 1).is_some();
        housing.spots.first()?.node().filter(|_| is_roomy && shape.preferred.is_empty() && shape.topology.is_none())
    }
}
