//! The most common claim: some number of any devices that match.

use muster_workload::devices::{
    ClaimSource, DeviceChoice, DeviceClass, MAX_DEVICES_IN_CLAIM, PodClaim,
};
use muster_workload::view::PodInfo;
use smallvec::SmallVec;

use super::node_table::{NodeInfo, Nodes};

/// A pod's only claim, if it is the pod's own, has no devices yet, and asks for a number of them with no constraint.
#[derive(Clone, Copy)]
pub struct PlainClaim<'a> {
    pub claim: &'a PodClaim,
    pub choice: &'a DeviceChoice,
    pub count: usize,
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
    pub fn matching(&self, class: &DeviceClass, node: &NodeInfo) -> Option<SmallVec<[u128; 2]>> {
        let mut found = SmallVec::new();
        for set in &node.device_sets {
            let matches = set.matches(class.spec.selectors.iter().chain(&self.choice.selectors));
            (matches.failing == 0 && matches.matching & set.special == 0).then_some(())?;
            found.push(matches.matching);
        }
        Some(found)
    }

    pub fn class<'n>(&self, nodes: &'n Nodes) -> Option<&'n DeviceClass> {
        nodes.devices().class(&self.choice.device_class_name)
    }
}
