//! The nodes as one plan sees them: with some pods taken off, and some room set aside. Nothing here changes the table.

use std::sync::Arc;

use muster_api::{ElasticPool, PODS};
use muster_workload::view::{Node, PodInfo};

use super::loads::{Load, Loads, NodeId, Request};
use super::node_table::{NodeInfo, Nodes};
use crate::model::PodRequirements;

/// A pod that looks for a node.
#[derive(Clone)]
pub struct PodToPlace<'a> {
    pub requirements: &'a PodRequirements,
    /// The same as in `requirements`, unless the real pod has turned out different from its template.
    pub info: &'a Arc<PodInfo>,
    pub request: Request,
}

impl<'a> PodToPlace<'a> {
    pub fn new(nodes: &Nodes, requirements: &'a PodRequirements) -> Self {
        Self::real(nodes, requirements, &requirements.info)
    }

    pub fn real(nodes: &Nodes, requirements: &'a PodRequirements, info: &'a Arc<PodInfo>) -> Self {
        Self {
            requirements,
            info,
            request: nodes.request(info.requests()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct NodeSnapshot<'a> {
    pub nodes: &'a Nodes,
    /// The elastic pools of the gang's queue.
    pub pools: &'a [ElasticPool],
    /// Node reservations keep room for members of admitted gangs that have found no node, so those gangs ignore them.
    pub ignores_node_reservations: bool,
    /// All pods are taken to be gone.
    pub is_emptied: bool,
    /// These pods are taken to be gone.
    pub removed: Option<&'a Loads>,
    /// Room that `Reservation`s keep for gangs that are not admitted yet.
    pub reserved: Option<&'a Loads>,
    /// The gang's own pods that have been placed so far.
    pub placed: Option<&'a Loads>,
}

impl<'a> NodeSnapshot<'a> {
    /// The nodes as they are now, for a waiting gang or an extra pod.
    pub fn new(nodes: &'a Nodes, pools: &'a [ElasticPool]) -> Self {
        Self {
            nodes,
            pools,
            ignores_node_reservations: false,
            is_emptied: false,
            removed: None,
            reserved: None,
            placed: None,
        }
    }

    /// The nodes as they are now, for members of an admitted gang.
    pub fn for_members(nodes: &'a Nodes, pools: &'a [ElasticPool]) -> Self {
        Self {
            ignores_node_reservations: true,
            ..Self::new(nodes, pools)
        }
    }

    pub fn emptied(nodes: &'a Nodes, pools: &'a [ElasticPool]) -> Self {
        Self {
            is_emptied: true,
            ..Self::for_members(nodes, pools)
        }
    }

    /// `None` if no such node exists now.
    #[inline]
    pub fn view(&self, id: NodeId) -> Option<NodeView<'a>> {
        let (info, at) = (self.nodes.info(id), |loads: Option<&'a Loads>| {
            loads?.get(id)
        });
        let (removed, added) = (at(self.removed), [at(self.reserved), at(self.placed)]);
        let has_node_reservations =
            !self.ignores_node_reservations && self.nodes.has_node_reservations();
        let is_as_in_table = !has_node_reservations
            && !self.is_emptied
            && removed.is_none()
            && added.iter().all(Option::is_none);
        Some(NodeView {
            id,
            is_as_in_table,
            node: info.node.as_deref()?,
            info,
            nodes: self.nodes,
            has_node_reservations,
            is_emptied: self.is_emptied,
            removed,
            added,
        })
    }

    pub fn has_anti_affinity(&self) -> bool {
        self.nodes.has_pods_with_anti_affinity()
            || [self.reserved, self.placed]
                .into_iter()
                .flatten()
                .any(Loads::has_anti_affinity)
    }

    pub fn views(&self) -> impl Iterator<Item = NodeView<'a>> {
        self.nodes.ids().filter_map(|id| self.view(id))
    }
}

/// One node of a snapshot.
pub struct NodeView<'a> {
    pub id: NodeId,
    pub node: &'a Node,
    pub info: &'a NodeInfo,
    nodes: &'a Nodes,
    /// The snapshot changes nothing on this node.
    is_as_in_table: bool,
    has_node_reservations: bool,
    is_emptied: bool,
    removed: Option<&'a Load>,
    added: [Option<&'a Load>; 2],
}

impl NodeView<'_> {
    #[inline]
    pub fn allocatable(&self, column: Option<usize>) -> i128 {
        column.map_or(0, |column| {
            self.nodes.columns()[column].allocatable[self.id.0]
        })
    }

    pub fn node_reservations(&self, column: Option<usize>) -> i128 {
        column
            .filter(|_| self.has_node_reservations)
            .map_or(0, |column| self.nodes.columns()[column].reserved[self.id.0])
    }

    #[inline]
    pub fn free(&self, column: Option<usize>) -> i128 {
        match column {
            None => 0,
            Some(index) if self.is_as_in_table => {
                self.nodes.columns()[index].free[self.id.0].max(0)
            }
            Some(index) => self.free_in_snapshot(index),
        }
    }

    #[inline]
    fn free_in_snapshot(&self, index: usize) -> i128 {
        let (column, row) = (&self.nodes.columns()[index], self.id.0);
        let amount = |load: Option<&Load>| load.map_or(0, |load| load.amount(index));
        let mut free = if self.is_emptied {
            column.allocatable[row]
        } else {
            column.free[row]
        };
        if self.removed.is_some() {
            free = column.allocatable[row].min(free + amount(self.removed));
        }
        if self.has_node_reservations {
            free -= column.reserved[row];
        }
        (free - amount(self.added[0]) - amount(self.added[1])).max(0)
    }

    /// At most how many pods with this request the node has resources for, if `more` of each column were free.
    pub fn room_with(&self, request: &Request, more: impl Fn(Option<usize>) -> i128) -> usize {
        let rooms = request
            .iter()
            .map(|(column, asked)| ((self.free(*column) + more(*column)), *asked));
        let mut least = usize::MAX;
        for (free, asked) in rooms {
            if free < asked {
                return 0;
            }
            least = least.min((free / asked).try_into().unwrap_or(usize::MAX));
        }
        least
    }

    pub fn has_room_for(&self, load: &Load) -> bool {
        (0..self.nodes.columns().len()).all(|column| load.amount(column) <= self.free(Some(column)))
    }

    /// Whether the snapshot takes any pod off this node.
    pub fn has_removed_pods(&self) -> bool {
        self.removed.is_some()
    }

    pub fn may_have_anti_affinity(&self) -> bool {
        self.info.pods_with_anti_affinity > 0
            || self
                .added
                .iter()
                .flatten()
                .any(|load| load.has_anti_affinity())
    }

    /// Whether a pod that the snapshot leaves on the node, or adds to it, meets a condition.
    pub fn has_pod(&self, condition: impl Fn(&PodInfo) -> bool) -> bool {
        let count = |load: &Option<&Load>| {
            load.map_or(0, |load| {
                load.pods().iter().filter(|pod| condition(pod)).count()
            })
        };
        let present = self
            .info
            .pods
            .iter()
            .filter(|(pod, _)| !self.is_emptied && condition(pod))
            .count();
        present > count(&self.removed) || self.added.iter().any(|load| count(load) > 0)
    }

    /// What the node lacks for a pod, in millionths of the node, summed over the pod's resources.
    pub fn shortfall(&self, pod: &PodToPlace) -> i128 {
        let pods = self.nodes.column(PODS);
        let part = |(column, asked): &(Option<usize>, i128)| {
            (asked - self.free(*column)).max(0) * 1_000_000 / self.allocatable(*column).max(1)
        };
        pod.request
            .iter()
            .filter(|(column, _)| *column != pods)
            .map(part)
            .sum()
    }
}
