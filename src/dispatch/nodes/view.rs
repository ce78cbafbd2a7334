//! The nodes as one plan sees them: with some pods taken off, and some room set aside. Nothing here changes the table.

use std::sync::Arc;

use muster_api::{ElasticPool, Labels, PODS, has_labels};
use muster_workload::devices::DeviceClass;
use muster_workload::view::{Node, PodInfo};
use smallvec::SmallVec;

use super::label_columns::{LabelColumn, LabelValue};
use super::loads::{Load, Loads, NodeId, Request};
use super::node_table::{NodeInfo, Nodes};
use super::plain_claim::PlainClaim;
use super::storage::VolumeNeeds;
use crate::model::{PodRequirements, Slices};

/// A pod that looks for a node.
#[derive(Clone)]
pub struct PodToPlace<'a> {
    pub requirements: &'a PodRequirements,
    /// The same as in `requirements`, unless the real pod has turned out different from its template.
    pub info: &'a Arc<PodInfo>,
    pub request: Request,
    pub volumes: Option<Arc<VolumeNeeds<'a>>>,
    /// Says which class, template or claim of the pod's devices does not exist.
    pub missing_device_object: Option<String>,
    /// With its class.
    pub(super) plain_claim: Option<(PlainClaim<'a>, &'a DeviceClass)>,
    /// The pod's node selector. A value is `None` if no node has it.
    pub(super) selector: Vec<(Arc<LabelColumn>, Option<LabelValue>)>,
    /// One for each level of its topology.
    pub(super) levels: Vec<Arc<LabelColumn>>,
    /// Node labels that the pod will select, because of its topology.
    pub pinned: Labels,
    /// Node labels that this search keeps to, although the pod will not select them.
    pub within: Labels,
    /// `None` also for a pod that is placed apart from its slice.
    pub slices: Option<Slices>,
    /// Its affinity selects another group of its gang, whose pods may be planned in an elastic pool and so on no node.
    pub wants_own_gang: bool,
    /// `must_follow` holds for it and another group of its gang.
    pub follows_own_gang: bool,
}

impl<'a> PodToPlace<'a> {
    pub fn new(nodes: &'a Nodes, requirements: &'a PodRequirements) -> Self {
        Self::real(nodes, requirements, &requirements.info)
    }

    pub fn real(
        nodes: &'a Nodes,
        requirements: &'a PodRequirements,
        info: &'a Arc<PodInfo>,
    ) -> Self {
        let coming = requirements.coming_claims.as_deref();
        let volumes = || Arc::new(nodes.storage().needs(info, &requirements.info, coming));
        let selected = |(key, text): (&String, &String)| {
            let column = nodes.label_column(key);
            let value = column.value(text);
            (column, value)
        };
        let levels = requirements.topology.iter().flat_map(|it| &it.levels);
        Self {
            plain_claim: PlainClaim::of(nodes, info).and_then(|it| Some((it, it.class(nodes)?))),
            selector: requirements.node_selector.iter().map(selected).collect(),
            levels: levels.map(|key| nodes.label_column(key)).collect(),
            requirements,
            info,
            request: nodes.request(info),
            volumes: (!info.volumes.is_empty()).then(volumes),
            missing_device_object: nodes
                .devices()
                .missing_object(info, coming.is_some_and(|coming| coming.may_be_any)),
            pinned: Labels::new(),
            within: Labels::new(),
            wants_own_gang: false,
            follows_own_gang: false,
            slices: requirements
                .topology
                .as_ref()
                .and_then(|topology| topology.slices),
        }
    }

    /// The pod as one that joins a slice on the nodes with these labels.
    pub fn in_slice(self, pinned: Labels) -> Self {
        Self {
            pinned,
            slices: None,
            ..self
        }
    }

    /// Whether a node matches the pod's node selector.
    #[inline]
    pub fn selects(&self, node: NodeId) -> bool {
        let mut selector = self.selector.iter();
        selector.all(|(column, value)| value.is_some() && column.of(node) == *value)
    }

    /// Whether a node has the labels that the pod's topology requires.
    #[inline]
    pub fn has_levels(&self, node: NodeId) -> bool {
        let required = &self.levels[..self.requirements.topology_keys().len()];
        required.iter().all(|column| column.of(node).is_some())
    }

    /// Whether a node or a pool with these labels is in the domains that the pod is kept to.
    #[inline]
    pub fn stays_in(&self, labels: &Labels) -> bool {
        (self.pinned.is_empty() && self.within.is_empty())
            || (has_labels(labels, &self.pinned) && has_labels(labels, &self.within))
    }

    /// Whether an autoscaler could add a node of this pool for the pod.
    pub fn fits_pool(&self, nodes: &Nodes, pool: &ElasticPool) -> bool {
        let shared = self
            .info
            .devices
            .iter()
            .flat_map(|devices| devices.shared());
        let mut places = shared.filter_map(|claim| {
            nodes
                .devices()
                .allocation_of(self.info, claim)?
                .nodes
                .as_ref()
        });
        self.requirements.fits_pool(pool)
            && self.missing_device_object.is_none()
            && places.all(|terms| terms.may_match(&pool.node_labels))
            && self.stays_in(&pool.node_labels)
            && self
                .volumes
                .as_ref()
                .is_none_or(|needs| needs.may_suit(&pool.node_labels))
    }
}

/// Pods, each with how many such there are.
pub type Pods<'a> = SmallVec<[(&'a PodInfo, usize); 8]>;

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

    /// Whether it is for a later time, when some pods will have gone.
    pub fn is_plan(&self) -> bool {
        self.removed.is_some_and(|removed| !removed.is_empty())
    }

    pub fn has_anti_affinity(&self) -> bool {
        self.nodes.has_pods_with_anti_affinity()
            || [self.reserved, self.placed]
                .into_iter()
                .flatten()
                .any(Loads::has_anti_affinity)
    }

    pub fn may_repel_beyond_node(&self, pod: &PodInfo) -> bool {
        let mut added = [self.reserved, self.placed].into_iter().flatten();
        self.nodes.may_repel_beyond_node(pod) || added.any(Loads::may_repel_beyond_node)
    }

    pub fn views(&self) -> impl Iterator<Item = NodeView<'a>> {
        self.nodes.ids().filter_map(|id| self.view(id))
    }
}

/// One node of a snapshot.
#[derive(Clone, Copy)]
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

impl<'a> NodeView<'a> {
    pub fn nodes(&self) -> &'a Nodes {
        self.nodes
    }

    pub fn label(&self, key: &str) -> Option<&'a str> {
        self.node.labels.get(key).map(String::as_str)
    }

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
                load.pods().iter().filter(|(pod, _)| condition(pod)).count()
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

    /// The wanted pods among those that the snapshot leaves on the node, and those that it has placed there.
    pub fn pods(&self, is_wanted: impl Fn(&PodInfo) -> bool) -> Pods<'a> {
        let present = self.info.pods.iter().take_while(|_| !self.is_emptied);
        let mut found = Pods::from_iter(
            present
                .filter(|(pod, _)| is_wanted(pod))
                .map(|(pod, _)| (&**pod, 1)),
        );
        for (gone, _) in self.removed.into_iter().flat_map(Load::pods) {
            let same = || {
                found
                    .iter()
                    .position(|(pod, _)| std::ptr::eq(*pod, &**gone))
            };
            if let Some(index) =
                same().or_else(|| found.iter().position(|(pod, _)| *pod == &**gone))
            {
                found.remove(index);
            }
        }
        let placed = self.added[1].into_iter().flat_map(Load::pods);
        found.extend(
            placed
                .filter(|(pod, _)| is_wanted(pod))
                .map(|(pod, count)| (&**pod, *count)),
        );
        found
    }

    /// The same, and the pods that reservations plan for the node.
    pub fn pods_and_reserved(&self, is_wanted: impl Fn(&PodInfo) -> bool) -> Pods<'a> {
        let (mut found, reserved) = (
            self.pods(&is_wanted),
            self.added[0].into_iter().flat_map(Load::pods),
        );
        found.extend(
            reserved
                .filter(|(pod, _)| is_wanted(pod))
                .map(|(pod, count)| (&**pod, *count)),
        );
        found
    }

    /// The reserved pods whose devices must stay free now, because the awaited wrappers will not give them back.
    pub fn kept_for_reservations(&self, is_wanted: impl Fn(&PodInfo) -> bool) -> Pods<'a> {
        let Some(load) = self.added[0] else {
            return Pods::new();
        };
        let kept = |(pod, count): &'a (Arc<PodInfo>, usize)| {
            let devices = self
                .nodes
                .request(pod)
                .into_iter()
                .filter_map(|(column, asked)| Some((column?, asked)));
            let devices = devices.filter(|(column, _)| self.nodes.columns()[*column].is_extended);
            let pods = devices
                .map(|(column, asked)| (load.amount(column) + asked - 1) / asked)
                .max();
            (
                &**pod,
                pods.map_or(*count, |pods| pods.min(*count as i128) as usize),
            )
        };
        load.pods()
            .iter()
            .filter(|(pod, _)| is_wanted(pod))
            .map(kept)
            .collect()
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
