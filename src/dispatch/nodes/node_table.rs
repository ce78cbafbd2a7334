//! What is on each node: real pods, assumed pods and node reservations.
//!
//! An *assumed pod* keeps a node for a member of an admitted gang until the real pod passes the gate. A *node
//! reservation* is for a member that has found no node: it keeps room from other gangs as that room comes free.
//!
//! Free amounts are stored as one column for each resource, so that a search passes thousands of nodes in microseconds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use muster_api::{Labels, Quantity, Resources, is_extended};
use muster_workload::devices::{ClaimSource, PodClaim};
use muster_workload::resources::PodAffinityTerm;
use muster_workload::view::{Key, Node, PodInfo};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::device_table::{DeviceTable, IndexedSet};
use super::label_columns::{LabelColumn, LabelColumns};
use super::loads::{NodeId, Request};
use super::storage::Storage;

#[derive(Clone, Debug, Default)]
pub struct NodeInfo {
    pub name: SmolStr,
    /// `None` while only pods name the node, and in an unused row.
    pub node: Option<Arc<Node>>,
    /// Real and assumed pods. An assumed pod has the key of its wrapper.
    pub pods: Vec<(Arc<PodInfo>, Option<Key>)>,
    pub pods_with_anti_affinity: usize,
    reservations: Vec<Arc<PodInfo>>,
    pub device_sets: Vec<Arc<IndexedSet>>,
    /// What those devices add to the resources that the node itself lists.
    from_devices: Resources,
}

impl NodeInfo {
    /// Whether the node itself lists an extended resource.
    pub fn has_plugin_for(&self, resource: &str) -> bool {
        let listed = self
            .node
            .as_ref()
            .map(|node| node.allocatable.get(resource));
        listed.unwrap_or_default() > self.from_devices.get(resource)
    }

    /// Where a device plugin offers an extended resource, there is no claim for it.
    pub(super) fn needs_claim(&self, claim: &PodClaim) -> bool {
        !matches!(&claim.source, ClaimSource::Extended(resource) if self.has_plugin_for(resource))
    }

    /// The claims that a pod has on this node.
    pub(super) fn claims_of<'p>(&self, pod: &'p PodInfo) -> impl Iterator<Item = &'p PodClaim> {
        let all = pod.devices.iter().flat_map(|devices| &devices.claims);
        all.filter(|claim| self.needs_claim(claim))
    }
}

/// A node whose allocatable resources include its devices, under the names that claims are charged by.
#[derive(Default)]
pub struct NodeWithDevices {
    pub node: Option<Node>,
    sets: Vec<Arc<IndexedSet>>,
    amounts: Resources,
}

/// One resource on every node, in thousandths, by node id.
#[derive(Clone, Debug)]
pub struct Column {
    pub resource: SmolStr,
    pub is_extended: bool,
    pub allocatable: Vec<i128>,
    /// Negative on a node whose pods ask for more than it has.
    pub free: Vec<i128>,
    /// By node reservations.
    pub reserved: Vec<i128>,
}

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    rows: Vec<NodeInfo>,
    ids: FxHashMap<SmolStr, NodeId>,
    unused_rows: Vec<NodeId>,
    /// One for each resource that any node has offered.
    columns: Vec<Column>,
    label_columns: LabelColumns,
    node_reservations: usize,
    assumed_pods: usize,
    pods_with_anti_affinity: usize,
    /// How many pods have each namespace and anti-affinity, among those whose anti-affinity reaches beyond their node.
    wide_anti_affinities: HashMap<PodInfo, usize>,
    /// How many members of each wrapper count on a node that does not exist yet.
    awaiting_nodes: BTreeMap<Key, usize>,
    /// These three are shared with the copies that forecasts make.
    storage: Arc<Storage>,
    devices: Arc<DeviceTable>,
    namespaces: Arc<FxHashMap<SmolStr, Labels>>,
    pod_moves: u64,
    /// By node id: the value of `pod_moves` when a pod last left.
    freed_at: Vec<u64>,
    /// The wrappers whose assumed pods may no longer fit their nodes.
    to_revalidate: BTreeSet<Key>,
}

/// The cap keeps a sum over millions of pods far from overflow. No single quantity reaches it.
fn milli(amount: Quantity) -> i128 {
    amount.milli().min(1 << 90) as i128
}

impl Nodes {
    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.rows.len()).map(NodeId)
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// How many times a real or assumed pod has been added to a node or removed from one.
    pub fn pod_moves(&self) -> u64 {
        self.pod_moves
    }

    /// Whether a pod has left a node since `pod_moves` had this value.
    pub fn has_freed_since(&self, id: NodeId, pod_moves: u64) -> bool {
        self.freed_at[id.0] > pod_moves
    }

    pub fn info(&self, id: NodeId) -> &NodeInfo {
        &self.rows[id.0]
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.info(self.id(name)?).node.as_deref()
    }

    pub(super) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(super) fn column(&self, resource: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| column.resource == resource)
    }

    pub(super) fn label_column(&self, key: &str) -> Arc<LabelColumn> {
        let labels = |id| Some((id, &self.info(id).node.as_ref()?.labels));
        self.label_columns.get(key, self.ids().filter_map(labels))
    }

    pub fn has_node_reservations(&self) -> bool {
        self.node_reservations > 0
    }

    pub fn has_pods_with_anti_affinity(&self) -> bool {
        self.pods_with_anti_affinity > 0
    }

    /// False only if no pod's anti-affinity keeps this pod off any node but that pod's own.
    pub fn may_repel_beyond_node(&self, pod: &PodInfo) -> bool {
        let mut all = self.wide_anti_affinities.keys();
        all.any(|other| {
            other
                .repels
                .iter()
                .any(|term| self.selects(other, term, pod))
        })
    }

    fn count_anti_affinity(&mut self, pod: &PodInfo, change: isize) {
        if pod.repels_beyond_node() {
            let terms = PodInfo {
                namespace: pod.namespace.clone(),
                repels: pod.repels.clone(),
                ..PodInfo::default()
            };
            let pods = self
                .wide_anti_affinities
                .remove(&terms)
                .unwrap_or(0)
                .saturating_add_signed(change);
            self.wide_anti_affinities
                .extend((pods > 0).then_some((terms, pods)));
        }
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The caller must follow a change with `revalidate_claims`.
    pub fn storage_mut(&mut self) -> &mut Storage {
        Arc::make_mut(&mut self.storage)
    }

    pub fn devices(&self) -> &DeviceTable {
        &self.devices
    }

    /// The caller must set again the nodes whose devices change.
    pub fn devices_mut(&mut self) -> &mut DeviceTable {
        Arc::make_mut(&mut self.devices)
    }

    pub fn namespace_labels(&self, name: &str) -> Option<&Labels> {
        self.namespaces.get(name)
    }

    pub fn set_namespace_labels(&mut self, name: &SmolStr, labels: Option<Labels>) {
        let all = Arc::make_mut(&mut self.namespaces);
        match labels {
            Some(labels) => all.insert(name.clone(), labels),
            None => all.remove(name),
        };
    }

    /// Whether one of a pod's affinity or anti-affinity terms selects another pod.
    pub fn selects(&self, pod: &PodInfo, term: &PodAffinityTerm, other: &PodInfo) -> bool {
        let namespace = term
            .namespace_selector
            .as_ref()
            .and_then(|_| self.namespace_labels(&other.namespace));
        pod.selects(term, other, namespace)
    }

    /// A node as it lists itself, without its devices.
    pub fn as_listed(&self, id: NodeId) -> Option<Node> {
        let mut node = self.rows[id.0].node.as_deref()?.clone();
        node.allocatable.subtract(&self.rows[id.0].from_devices);
        Some(node)
    }

    pub fn with_devices(&self, name: &SmolStr, node: Option<Node>) -> NodeWithDevices {
        let Some(mut node) = node else {
            return NodeWithDevices::default();
        };
        let sets = self.devices.sets_of(name, &node.labels);
        let amounts = self.devices.amounts(&sets);
        let amounts = amounts
            .iter()
            .filter(|(name, _)| node.allocatable.get(name).is_zero())
            .collect();
        node.allocatable.add(&amounts);
        NodeWithDevices {
            node: Some(node),
            sets,
            amounts,
        }
    }

    pub fn has(&self, name: &str, node: &NodeWithDevices) -> bool {
        let sets = self
            .id(name)
            .map_or(&[][..], |id| &self.info(id).device_sets);
        self.get(name) == node.node.as_ref()
            && sets
                .iter()
                .map(Arc::as_ptr)
                .eq(node.sets.iter().map(Arc::as_ptr))
    }

    /// Has the assumed pods of a namespace checked again, if they claim anything.
    pub fn revalidate_claims(&mut self, namespace: Option<&SmolStr>) {
        let pods = self
            .rows
            .iter()
            .take_while(|_| self.assumed_pods > 0)
            .flat_map(|row| &row.pods);
        let claiming = pods.filter(|(pod, _)| {
            (!pod.volumes.is_empty() || pod.devices.is_some())
                && namespace.is_none_or(|name| pod.namespace == *name)
        });
        self.to_revalidate
            .extend(claiming.filter_map(|(_, wrapper)| wrapper.clone()));
    }

    pub fn request(&self, pod: &PodInfo) -> Request {
        self.by_column(&pod.node_requests())
    }

    pub fn by_column(&self, amounts: &Resources) -> Request {
        amounts
            .iter()
            .map(|(resource, amount)| (self.column(resource), milli(amount)))
            .collect()
    }

    fn row(&mut self, name: &SmolStr) -> NodeId {
        self.id(name).unwrap_or_else(|| {
            let id = self.unused_rows.pop().unwrap_or_else(|| {
                self.rows.push(NodeInfo::default());
                self.freed_at.push(0);
                for Column {
                    allocatable,
                    free,
                    reserved,
                    ..
                } in &mut self.columns
                {
                    [allocatable, free, reserved]
                        .into_iter()
                        .for_each(|cells| cells.push(0));
                }
                NodeId(self.rows.len() - 1)
            });
            self.rows[id.0].name = name.clone();
            self.ids.insert(name.clone(), id);
            id
        })
    }

    fn free_row_if_unused(&mut self, id: NodeId) {
        let row = &self.rows[id.0];
        if row.node.is_none()
            && row.pods.is_empty()
            && row.reservations.is_empty()
            && self.ids.remove(&row.name).is_some()
        {
            self.unused_rows.push(id);
        }
    }

    fn recount(&mut self, id: NodeId, column: usize) {
        let (row, column) = (&self.rows[id.0], &mut self.columns[column]);
        let asked = |pod: &Arc<PodInfo>| milli(pod.node_requests().get(&column.resource));
        let allocatable = row
            .node
            .as_ref()
            .map_or(0, |node| milli(node.allocatable.get(&column.resource)));
        column.allocatable[id.0] = allocatable;
        column.free[id.0] = allocatable - row.pods.iter().map(|(pod, _)| asked(pod)).sum::<i128>();
        column.reserved[id.0] = row.reservations.iter().map(asked).sum();
    }

    fn revalidate_assumed_pods(&mut self, id: NodeId) {
        self.to_revalidate.extend(
            self.rows[id.0]
                .pods
                .iter()
                .filter_map(|(_, wrapper)| wrapper.clone()),
        );
    }

    pub fn take_to_revalidate(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.to_revalidate)
    }

    pub fn set(
        &mut self,
        name: &SmolStr,
        NodeWithDevices {
            node,
            sets,
            amounts,
        }: NodeWithDevices,
    ) {
        let (id, node) = (self.row(name), node.map(Arc::new));
        (self.rows[id.0].device_sets, self.rows[id.0].from_devices) = (sets, amounts);
        self.to_revalidate
            .extend(self.awaiting_nodes.keys().cloned());
        for (resource, _) in node.iter().flat_map(|node| node.allocatable.iter()) {
            if self.column(resource).is_none() {
                let [allocatable, free, reserved] =
                    std::array::from_fn(|_| vec![0; self.rows.len()]);
                let is_extended = is_extended(resource);
                self.columns.push(Column {
                    resource: resource.into(),
                    is_extended,
                    allocatable,
                    free,
                    reserved,
                });
                self.ids()
                    .for_each(|id| self.recount(id, self.columns.len() - 1));
            }
        }
        let [before, after] =
            [&self.rows[id.0].node, &node].map(|node| Some(&node.as_ref()?.labels));
        if before != after {
            self.label_columns = LabelColumns::default();
        }
        self.rows[id.0].node = node;
        (0..self.columns.len()).for_each(|column| self.recount(id, column));
        self.revalidate_assumed_pods(id);
        self.free_row_if_unused(id);
    }

    fn change(&mut self, pod: &PodInfo, change: impl Fn(&mut Column, i128)) {
        for (resource, amount) in pod.node_requests().iter() {
            self.column(resource)
                .into_iter()
                .for_each(|column| change(&mut self.columns[column], milli(amount)));
        }
    }

    fn insert(&mut self, id: NodeId, pod: &Arc<PodInfo>, wrapper: Option<&Key>) {
        self.change(pod, |column, amount| column.free[id.0] -= amount);
        self.pod_moves += 1;
        self.rows[id.0].pods_with_anti_affinity += usize::from(!pod.repels.is_empty());
        self.pods_with_anti_affinity += usize::from(!pod.repels.is_empty());
        self.count_anti_affinity(pod, 1);
        self.rows[id.0].pods.push((pod.clone(), wrapper.cloned()));
    }

    fn remove(&mut self, id: NodeId, pod: &Arc<PodInfo>, wrapper: Option<&Key>) {
        let row = &mut self.rows[id.0];
        if let Some(index) = row
            .pods
            .iter()
            .rposition(|(other, theirs)| theirs.as_ref() == wrapper && other == pod)
        {
            row.pods.swap_remove(index);
            row.pods_with_anti_affinity -= usize::from(!pod.repels.is_empty());
            self.pods_with_anti_affinity -= usize::from(!pod.repels.is_empty());
            self.count_anti_affinity(pod, -1);
            self.change(pod, |column, amount| column.free[id.0] += amount);
            self.pod_moves += 1;
            self.freed_at[id.0] = self.pod_moves;
            self.free_row_if_unused(id);
        }
    }

    pub fn add_pod(&mut self, node: &SmolStr, pod: &Arc<PodInfo>) {
        let id = self.row(node);
        self.insert(id, pod, None);
        // kube-scheduler does not see assumed pods, so it can bind a real pod into their room.
        let may_conflict =
            self.rows[id.0].pods_with_anti_affinity > 0 || !pod.host_ports.is_empty();
        if may_conflict || self.columns.iter().any(|column| column.free[id.0] < 0) {
            self.revalidate_assumed_pods(id);
        }
    }

    pub fn remove_pod(&mut self, node: &str, pod: &Arc<PodInfo>) {
        self.id(node)
            .into_iter()
            .for_each(|id| self.remove(id, pod, None));
    }

    /// Adds an assumed pod to each of these nodes. `None` stands for a node that does not exist yet.
    pub fn assume(&mut self, wrapper: &Key, pod: &Arc<PodInfo>, nodes: &[Option<NodeId>]) {
        nodes
            .iter()
            .flatten()
            .for_each(|id| self.insert(*id, pod, Some(wrapper)));
        let on_nodes = nodes.iter().flatten().count();
        self.assumed_pods += on_nodes;
        if on_nodes < nodes.len() {
            *self.awaiting_nodes.entry(wrapper.clone()).or_default() += nodes.len() - on_nodes;
        }
    }

    /// Undoes `assume`.
    pub fn forget(&mut self, wrapper: &Key, pod: &Arc<PodInfo>, nodes: &[Option<NodeId>]) {
        nodes
            .iter()
            .flatten()
            .for_each(|id| self.remove(*id, pod, Some(wrapper)));
        let on_nodes = nodes.iter().flatten().count();
        self.assumed_pods -= on_nodes;
        if let Some(count) = self.awaiting_nodes.get_mut(wrapper) {
            *count -= nodes.len() - on_nodes;
            if *count == 0 {
                self.awaiting_nodes.remove(wrapper);
            }
        }
    }

    /// Whether any node keeps capacity for a pod that is not on it yet.
    pub fn has_room_kept(&self) -> bool {
        self.assumed_pods + self.node_reservations > 0
    }

    pub fn reserve(&mut self, id: NodeId, pod: &Arc<PodInfo>) {
        self.change(pod, |column, amount| column.reserved[id.0] += amount);
        self.rows[id.0].reservations.push(pod.clone());
        self.node_reservations += 1;
    }

    pub fn unreserve(&mut self, id: NodeId, pod: &Arc<PodInfo>) {
        if let Some(index) = self.rows[id.0]
            .reservations
            .iter()
            .position(|other| other == pod)
        {
            self.rows[id.0].reservations.swap_remove(index);
            self.change(pod, |column, amount| column.reserved[id.0] -= amount);
            self.node_reservations -= 1;
            self.free_row_if_unused(id);
        }
    }
}
