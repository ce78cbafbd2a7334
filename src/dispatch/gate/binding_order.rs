//! Holds a member at the gate while the scheduler could still refuse it its planned node.
//!
//! kube-scheduler judges each pod by the pods that are bound at that moment. A plan that is right as a whole can be wrong
//! for a pod that comes too early: its zone is ahead of the others, the pod that it wants to be near is not there yet, or it
//! takes the one device that another pod needs. The scheduler would move such a pod, and the rest might then not fit. So these
//! pods pass in waves, and within a wave any order works.

use std::collections::{BTreeMap, BTreeSet};

use muster_workload::view::{Pod, PodInfo};

use crate::ledger::{Booking, GroupIndex};
use crate::model::TaskGroupBooking;
use crate::nodes::{
    DomainRules, Loads, NodeId, NodeSnapshot, Nodes, PodToPlace, freedom, may_use_networked,
    needs_networked,
};

/// The pods of a gang that have a planned node and are not bound.
pub struct Unbound<'a> {
    /// Past the gate.
    released: Vec<(NodeId, &'a PodInfo)>,
    /// The assumed pods of the gang's other groups, with whether their real pods come without waiting for any other.
    assumed: Vec<(NodeId, &'a PodInfo, bool)>,
    /// The nodes of the group's own assumed pods.
    own: Vec<NodeId>,
    /// All of these pods.
    loads: Loads,
}

impl<'a> Unbound<'a> {
    pub fn new(nodes: &Nodes, booking: &'a Booking, at: GroupIndex) -> Self {
        let mut unbound = Self {
            released: Vec::new(),
            assumed: Vec::new(),
            own: Vec::new(),
            loads: Loads::default(),
        };
        let is_on_its_way = |pod: &Pod| !pod.is_bound && !pod.is_nomination_unschedulable;
        for (item, placements) in booking.request.gang.items.iter().zip(&booking.placements) {
            for (group, placement) in item.groups.iter().zip(placements) {
                for pod in group.active_pods().filter(|pod| is_on_its_way(pod)) {
                    let Some(id) = pod.node.as_ref().and_then(|name| nodes.id(name)) else {
                        continue;
                    };
                    unbound
                        .loads
                        .add(&pod.info, &nodes.request(&pod.info), [(id, 1)].into_iter());
                    unbound.released.push((id, &pod.info));
                }
                let (info, ids) = (
                    &group.requirements.info,
                    Vec::from_iter(placement.nodes.iter().flatten().map(|id| (*id, 1))),
                );
                unbound
                    .loads
                    .add(info, &nodes.request(info), ids.iter().copied());
                if std::ptr::eq(group, booking.group(at)) {
                    unbound.own.extend(ids.iter().map(|(id, _)| *id));
                } else {
                    let is_coming = item.may_start && is_coming(group);
                    unbound
                        .assumed
                        .extend(ids.iter().map(|(id, _)| (*id, &**info, is_coming)));
                }
            }
        }
        unbound
    }

    /// The other pods that the scheduler will see soon, or has seen.
    fn coming(&self) -> impl Iterator<Item = (NodeId, &'a PodInfo)> {
        let coming = self.assumed.iter().filter(|(.., is_coming)| *is_coming);
        coming
            .map(|(id, other, _)| (*id, *other))
            .chain(self.released.iter().copied())
    }

    /// The nodes whose own devices are too few for the pods that they are planned for.
    fn short_of_own_devices(
        &self,
        snapshot: &NodeSnapshot<'a>,
        pod: &'a PodInfo,
    ) -> BTreeSet<NodeId> {
        let mut by_node = BTreeMap::<NodeId, Vec<_>>::new();
        let all = self.coming().chain(self.own.iter().map(|id| (*id, pod)));
        all.for_each(|(id, pod)| by_node.entry(id).or_default().push((pod, 1)));
        by_node.retain(|id, pods| {
            snapshot
                .view(*id)
                .is_some_and(|node| needs_networked(pods, &node))
        });
        by_node.into_keys().collect()
    }

    /// The nodes as the scheduler sees them.
    pub fn without(&'a self, nodes: &'a Nodes) -> NodeSnapshot<'a> {
        NodeSnapshot {
            removed: Some(&self.loads),
            ..NodeSnapshot::for_members(nodes, &[])
        }
    }
}

/// A group with affinity or spread of its own may be waiting at the gate too. One whose pods have all passed may keep
/// assumed pods for which no pod will come.
fn is_coming(group: &TaskGroupBooking) -> bool {
    (group.pods.is_empty() || group.pods.iter().any(|pod| !pod.is_bound))
        && !group.requirements.comes_later
        && group.requirements.info.peer_rules.is_none()
}

/// One wave of one task group.
pub struct Wave<'a> {
    snapshot: NodeSnapshot<'a>,
    pod: &'a PodInfo,
    unbound: &'a Unbound<'a>,
    rules: DomainRules<'a>,
    /// The nodes whose pods need devices that several nodes can use. They go first, or other pods might take those.
    first: BTreeSet<NodeId>,
    /// How many pods are on their way to a node, with those of this wave.
    on_their_way: usize,
}

impl<'a> Wave<'a> {
    pub fn new(snapshot: NodeSnapshot<'a>, pod: &PodToPlace<'a>, unbound: &'a Unbound<'a>) -> Self {
        let mut rules = DomainRules::of_order(&snapshot, pod);
        for (node, other) in unbound
            .released
            .iter()
            .filter_map(|(id, other)| Some((snapshot.view(*id)?, other)))
        {
            rules.add_unbound(other, &node);
        }
        Self {
            snapshot,
            pod: pod.info,
            unbound,
            rules,
            first: if may_use_networked(snapshot.nodes, pod.info) {
                unbound.short_of_own_devices(&snapshot, pod.info)
            } else {
                BTreeSet::new()
            },
            on_their_way: unbound.released.len(),
        }
    }

    /// Whether a pod of the gang that can choose among fewer of this node's devices has yet to get its own.
    fn must_leave_devices(&self, id: NodeId) -> bool {
        let Some(node) = self
            .snapshot
            .view(id)
            .filter(|_| self.pod.devices.is_some())
        else {
            return false;
        };
        let mut others = self.unbound.coming();
        others.any(|(theirs, other)| {
            theirs == id
                && other.devices.is_some()
                && freedom(other, &node) < freedom(self.pod, &node)
        })
    }

    /// Whether the scheduler will accept a pod on this node, whenever it comes to it.
    pub fn allows(&self, id: NodeId) -> bool {
        self.snapshot.view(id).is_none_or(|node| {
            let waits_for_first = self.on_their_way > 0 && self.rules.tie(&node).is_some();
            !waits_for_first
                && (self.first.is_empty() || self.first.contains(&id))
                && self.rules.check_labels(&node).is_ok()
                && !self.must_leave_devices(id)
        })
    }

    pub fn add(&mut self, id: NodeId) {
        self.snapshot
            .view(id)
            .iter()
            .for_each(|node| self.rules.add_unbound(self.pod, node));
        self.on_their_way += 1;
    }

    /// Whether the binding of other pods of the gang may yet let a held pod pass. If not, holding it would be for ever.
    pub fn is_worth_waiting(&self) -> bool {
        let helps = |(_, other, is_coming): &(NodeId, &PodInfo, bool)| {
            *is_coming || self.rules.wants(self.snapshot.nodes, other)
        };
        self.on_their_way > 0 || self.unbound.assumed.iter().any(helps)
    }
}
