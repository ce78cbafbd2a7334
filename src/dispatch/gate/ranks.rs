//! Gives each pod of a group with a topology the planned node that belongs to its index.
//!
//! The planned nodes are sorted by their paths, and the pod with index `n` takes the `n`th. So neighbours by index are
//! neighbours in the network, and the pods of one slice share a domain. That order needs no storing, since the same nodes
//! give it again after a restart.

use std::collections::BTreeMap;

use muster_api::{Labels, has_labels};
use muster_workload::view::Pod;

use crate::model::{GroupTopology, TaskGroupBooking};
use crate::nodes::{NodeId, Nodes, Placement};

pub struct RankOrder<'a> {
    nodes: &'a Nodes,
    topology: &'a GroupTopology,
    /// How many pods the group had at its start.
    size: usize,
    /// The nodes of the group's real and assumed pods.
    by_rank: Vec<NodeId>,
    /// The labels of each slice's domain, by the slice's number, once one of its pods has a node.
    slices: BTreeMap<usize, Labels>,
}

/// Where one pod should go.
#[derive(Default)]
pub struct Target {
    /// One of the assumed pods' nodes, if any will do.
    pub node: Option<NodeId>,
    /// The labels of the domain of the pod's slice.
    pub slice: Option<Labels>,
    /// The pod's rules no longer allow `node`.
    pub is_outdated: bool,
}

impl<'a> RankOrder<'a> {
    pub fn new(
        nodes: &'a Nodes,
        group: &'a TaskGroupBooking,
        placement: &Placement,
    ) -> Option<Self> {
        let topology = group.requirements.topology.as_deref()?;
        let real = Vec::from_iter(
            group
                .active_pods()
                .filter_map(|pod| Some((pod, nodes.id(pod.node.as_ref()?)?))),
        );
        let mut by_rank = Vec::from_iter(
            real.iter()
                .map(|(_, id)| *id)
                .chain(placement.nodes.iter().flatten().copied()),
        );
        by_rank.sort_by_cached_key(|id| {
            let info = nodes.info(*id);
            let labels = info.node.as_ref().map(|node| &node.labels);
            (
                Vec::from_iter(topology.levels.iter().map(|key| labels?.get(key))),
                &info.name,
            )
        });
        let size = group.requirements.members.max(group.count) as usize;
        let mut order = Self {
            nodes,
            topology,
            size,
            by_rank,
            slices: BTreeMap::new(),
        };
        real.into_iter().for_each(|(pod, id)| order.record(pod, id));
        Some(order)
    }

    fn slice_of(&self, pod: &Pod) -> Option<usize> {
        Some(pod.rank?.place_among(self.size) / self.topology.slices?.size)
    }

    /// `None` if the group has no slices.
    pub fn slice_pins(&self, id: NodeId) -> Option<Labels> {
        let node = self
            .nodes
            .info(id)
            .node
            .as_ref()
            .filter(|_| self.topology.slices.is_some())?;
        Some(self.topology.slice_pins(&node.labels))
    }

    pub fn record(&mut self, pod: &Pod, id: NodeId) {
        if let Some(slice) = self
            .slice_of(pod)
            .filter(|slice| !self.slices.contains_key(slice))
        {
            self.slices
                .extend(self.slice_pins(id).map(|pins| (slice, pins)));
        }
    }

    /// Whether a node's domain has planned nodes for a slice that has none yet.
    fn has_open_slice(&self, id: NodeId) -> bool {
        let (Some(pins), Some(slices)) = (self.slice_pins(id), self.topology.slices) else {
            return true;
        };
        let is_inside = |id: &&NodeId| {
            self.nodes
                .info(**id)
                .node
                .as_ref()
                .is_some_and(|node| has_labels(&node.labels, &pins))
        };
        let taken = self.slices.values().filter(|other| **other == pins).count();
        taken
            < self
                .by_rank
                .iter()
                .filter(is_inside)
                .count()
                .div_ceil(slices.size)
    }

    /// `assumed` are the planned nodes that no pod has taken yet.
    pub fn target(&self, pod: &Pod, assumed: &[NodeId]) -> Target {
        let own = pod
            .rank
            .and_then(|rank| self.by_rank.get(rank.place_among(self.size)));
        let mut choices = own
            .filter(|id| assumed.contains(id))
            .into_iter()
            .chain(assumed)
            .copied();
        match self.slice_of(pod).map(|slice| self.slices.get(&slice)) {
            Some(Some(pins)) => Target {
                node: choices.find(|id| self.slice_pins(*id).as_ref() == Some(pins)),
                slice: Some(pins.clone()),
                is_outdated: false,
            },
            of_slice => {
                let node = choices.find(|id| of_slice.is_none() || self.has_open_slice(*id));
                Target {
                    node,
                    slice: node.and_then(|id| self.slice_pins(id)),
                    is_outdated: false,
                }
            }
        }
    }
}
