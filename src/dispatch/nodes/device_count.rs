//! Counts a node's room for a pod with a claim, where it makes no difference which devices the pods get. That is so on
//! most nodes, and counting is much quicker than the search in `devices.rs`, which must give the same answer.

use muster_workload::devices::{DeviceClass, DeviceId};
use muster_workload::view::PodInfo;
use smallvec::SmallVec;

use super::plain_claim::PlainClaim;
use super::view::NodeView;

/// How many pods with this claim a node has devices for. `None` if that takes a search.
pub fn counted_room(own: &PlainClaim, class: &DeviceClass, node: &NodeView) -> Option<usize> {
    let (nodes, table) = (node.nodes(), node.nodes().devices());
    node.info.needs_claim(own.claim).then_some(())?;
    let ours = own.matching(class, node.info)?;
    let wanted_by = |pod: &PodInfo| {
        let other = PlainClaim::of(nodes, pod).filter(|it| node.info.needs_claim(it.claim))?;
        let name = &other.choice.device_class_name;
        let is_alike = (*name == own.choice.device_class_name
            && other.choice.selectors == own.choice.selectors)
            || other.matching(other.class(nodes)?, node.info)? == ours;
        is_alike.then_some(other.count)
    };

    let (mut allocated, mut wanted) = (SmallVec::<[DeviceId; 8]>::new(), 0);
    for (pod, count) in node.pods(|pod| pod.devices.is_some()) {
        if let Some(devices) = wanted_by(pod) {
            wanted += count * devices;
            continue;
        }
        for claim in node.info.claims_of(pod) {
            allocated.extend_from_slice(&table.allocation_of(pod, claim)?.devices);
        }
    }
    let mut free = ours.iter().map(|bits| bits.count_ones() as usize).sum();
    if !allocated.is_empty() || table.has_held() {
        for (indexed, bits) in node.info.device_sets.iter().zip(&ours) {
            let devices = indexed.set.devices.iter().enumerate();
            let taken = devices.filter(|(bit, device)| {
                bits >> bit & 1 == 1 && (allocated.contains(&device.id) || table.is_held(device.id))
            });
            free -= taken.count();
        }
    }
    let mut left = usize::checked_sub(free, wanted)?;
    for (pod, count) in node.kept_for_reservations(|pod| pod.devices.is_some()) {
        left = left.saturating_sub(count * wanted_by(pod)?);
    }
    Some(left / own.count)
}
