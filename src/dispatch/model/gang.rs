//! What a wrapper asks of the cluster: the pods and objects of each item, and the order in which the items run.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use muster_api::{GroupAssignment, PODS, Quantity, ResourceList, Resources, is_extended};
use muster_workload::item::ObjectCounts;
use muster_workload::view::Pod;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxBuildHasher;

use super::requirements::PodRequirements;

#[derive(Clone, Debug, Default)]
pub struct Gang {
    pub items: Vec<GangItem>,
}

#[derive(Clone, Debug, Default)]
pub struct GangItem {
    /// The indexes of the items that must end before this one starts.
    pub after: Vec<usize>,
    /// The item keeps running beside the items that come after it.
    pub outlives_completion: bool,
    pub groups: Vec<TaskGroupBooking>,
    /// What the item's object adds to ResourceQuotas, until their own status counts it.
    pub objects: ObjectCounts,
    /// The item needs its nodes now.
    pub due: bool,
    /// All that the item's pods need exists, so they may pass the gate.
    pub may_start: bool,
    /// The item is starting, and an autoscaler has agreed to a request for its nodes.
    pub has_requested_nodes: bool,
}

/// The room that is booked for one task group: `count` pods, which are called its members.
#[derive(Clone, Debug, Default)]
pub struct TaskGroupBooking {
    pub name: Arc<str>,
    pub requirements: Arc<PodRequirements>,
    pub count: u32,
    /// The most pods that an elastic group may have. Those beyond `count` are called extra pods.
    pub max: Option<u32>,
    /// The item has ended, so the pods that it still has occupy room that later items will take over.
    pub finished: bool,
    /// The group's live pods, oldest first.
    pub pods: Vec<Arc<Pod>>,
    /// How many more of its pods exist at the gate, as plain work's pods do before admission. ResourceQuotas count them
    /// already.
    pub unjoined: u32,
    /// What status stores of the group's assignment. After a restart the group takes these nodes again.
    pub stored_assignment: Option<Arc<GroupAssignment>>,
}

impl TaskGroupBooking {
    /// The request of one pod.
    pub fn request(&self) -> &Resources {
        self.requirements.info.requests()
    }

    pub fn booked(&self) -> Resources {
        let mut booked = self.request().times(self.count);
        if self.count > 0 && !self.requirements.shared_devices.is_empty() {
            booked.add(&self.requirements.shared_devices);
        }
        booked
    }

    /// The pods that are past the gate, stopping or not.
    pub fn ungated_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_ungated())
    }

    /// The pods that are past the gate and are not being deleted.
    pub fn active_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.ungated_pods().filter(|pod| pod.deleted.is_none())
    }

    /// How many members have no pod on a node. Each of them needs an assumed pod.
    pub fn members_without_node(&self) -> usize {
        (self.count as usize)
            .saturating_sub(self.active_pods().filter(|pod| pod.node.is_some()).count())
    }

    /// What a pod of this size takes beyond the booking, if `earlier` pods of the group are past the gate before it.
    pub fn excess_of(&self, size: &Resources, earlier: usize) -> Resources {
        if earlier < self.count as usize {
            size.beyond(self.request())
        } else {
            size.clone()
        }
    }

    /// What the group's pods take beyond the booking. A pod that is stopping counts until it has ended.
    pub fn excess(&self) -> Resources {
        let stopping = self.ungated_pods().filter(|pod| pod.deleted.is_some());
        let pods = self.active_pods().chain(stopping).enumerate();
        let is_as_booked =
            |index, pod: &Pod| index < self.count as usize && pod.info.requests() == self.request();
        let larger = pods.filter(|(index, pod)| !is_as_booked(*index, pod));
        larger
            .map(|(index, pod)| self.excess_of(pod.info.requests(), index))
            .sum()
    }
}

impl Gang {
    pub fn groups(&self) -> impl Iterator<Item = &TaskGroupBooking> {
        self.items.iter().flat_map(|item| &item.groups)
    }

    /// What is booked for one pod, as status shows it.
    pub fn pod_request(&self, item: usize, group: usize) -> ResourceList {
        self.items[item].groups[group]
            .request()
            .without(PODS)
            .to_list()
    }

    pub fn request(&self) -> Resources {
        self.peak(TaskGroupBooking::booked)
    }

    /// For each resource, the most that items which can run at once need together.
    pub fn peak(&self, need: impl Fn(&TaskGroupBooking) -> Resources) -> Resources {
        if self.items.iter().all(|item| item.after.is_empty()) {
            return self.groups().map(need).sum();
        }
        let needs: Vec<Resources> = self
            .items
            .iter()
            .map(|item| item.groups.iter().map(&need).sum())
            .collect();
        let total: Resources = needs.iter().cloned().sum();
        total
            .iter()
            .map(|(name, sum)| (name, sum.minus(self.reusable(|item| needs[item].get(name)))))
            .collect()
    }

    /// How much later items can take over from earlier ones, as a maximum flow. By Dilworth's theorem, the sum less
    /// this is the heaviest set of items of which none comes after another.
    fn reusable(&self, need: impl Fn(usize) -> Quantity) -> Quantity {
        const UNLIMITED: u128 = u128::MAX / 4;
        let (source, sink) = (0, 1);
        let (start, end) = (
            |item: usize| 2 + 2 * item as u32,
            |item: usize| 3 + 2 * item as u32,
        );
        let mut edges = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            edges.push((
                source,
                end(index),
                if item.outlives_completion {
                    0
                } else {
                    need(index).milli()
                },
            ));
            edges.push((start(index), sink, need(index).milli()));
            edges.push((start(index), end(index), UNLIMITED));
            edges.extend(
                item.after
                    .iter()
                    .map(|before| (end(*before), start(index), UNLIMITED)),
            );
        }
        let network = DiGraph::<(), u128>::from_edges(edges);
        Quantity::from_milli(
            petgraph::algo::dinics(&network, NodeIndex::from(source), NodeIndex::from(sink)).0,
        )
    }

    /// A hash that is equal for gangs that want the same kind of node: the same devices, selector and affinity.
    pub fn node_kind(&self) -> u64 {
        let kinds = self.groups().map(|group| {
            let PodRequirements {
                node_name,
                node_selector,
                required_affinity,
                ..
            } = &*group.requirements;
            let devices = group
                .request()
                .iter()
                .map(|(name, _)| name)
                .filter(|name| is_extended(name));
            FxBuildHasher.hash_one((
                Vec::from_iter(devices),
                node_name,
                node_selector,
                required_affinity,
            ))
        });
        FxBuildHasher.hash_one(BTreeSet::from_iter(kinds))
    }
}
