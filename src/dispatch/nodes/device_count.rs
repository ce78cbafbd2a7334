//! Counts a node's room for a pod with a claim, where it makes no difference which devices the pods get. That is so on
//! most nodes, and counting is much quicker than the search in `devices.rs`, which must give the same answer.

use muster_workload::devices::{
    ClaimSource, DeviceChoice, DeviceClass, DeviceId, MAX_DEVICES_IN_CLAIM, PodClaim,
};
use muster_workload::view::PodInfo;
use smallvec::SmallVec;

use super::node_table::Nodes;
use super::view::NodeView;

/// A pod's only claim, if it is the pod's own, has no devices yet, and asks for a number of them with no constraint.
#[derive(Clone, Copy)]
pub struct PlainClaim<'a> {
    claim: &'a PodClaim,
    choice: &'a DeviceChoice,
    count: usize,
}

impl<'a> PlainClaim<'a> {
    pub fn of(nodes: &Nodes, pod: &'a PodInfo) -> Option<Self> {
        let [claim] = &pod.devices.as_ref()?.claims[..] else {
            return None;
        };
        let spec = claim.spec.as_deref()?;
        let ([request], []) = (&spec.requests[..], &spec.constraints[..]) else {
            return None;
        };
        let [choice] = request.choices() else {
            return None;
        };
        let count = choice.count()?;
        let is_plain = claim.source != ClaimSource::Shared
            && !choice.admin_access
            && count <= MAX_DEVICES_IN_CLAIM
            && nodes.devices().allocation_of(pod, claim).is_none();
        is_plain.then_some(Self {
            claim,
            choice,
            count: count as usize,
        })
    }

    /// The devices that suit the claim, as one number for each set of the node. `None` if any of them is special.
    fn matching(&self, class: &DeviceClass, node: &NodeView) -> Option<SmallVec<[u128; 2]>> {
        let mut found = SmallVec::new();
        for set in &node.info.device_sets {
            let matches = set.matches(class.spec.selectors.iter().chain(&self.choice.selectors));
            (matches.failing == 0 && matches.matching & set.special == 0).then_some(())?;
            found.push(matches.matching);
        }
        Some(found)
    }

    /// How many such pods the node has devices for. `None` if that takes a search.
    pub fn room(&self, class: &DeviceClass, node: &NodeView) -> Option<usize> {
        let (nodes, table) = (node.nodes(), node.nodes().devices());
        node.info.needs_claim(self.claim).then_some(())?;
        let ours = self.matching(class, node)?;
        let wanted_by = |pod: &PodInfo| {
            let other = PlainClaim::of(nodes, pod).filter(|it| node.info.needs_claim(it.claim))?;
            let name = &other.choice.device_class_name;
            let is_alike = (*name == self.choice.device_class_name
                && other.choice.selectors == self.choice.selectors)
                || other.matching(table.class(name)?, node)? == ours;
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
                    bits >> bit & 1 == 1
                        && (allocated.contains(&device.id) || table.is_held(device.id))
                });
                free -= taken.count();
            }
        }
        let mut left = usize::checked_sub(free, wanted)?;
        for (pod, count) in node.kept_for_reservations(|pod| pod.devices.is_some()) {
            left = left.saturating_sub(count * wanted_by(pod)?);
        }
        Some(left / self.count)
    }

    pub fn class<'n>(&self, nodes: &'n Nodes) -> Option<&'n DeviceClass> {
        nodes.devices().class(&self.choice.device_class_name)
    }
}
