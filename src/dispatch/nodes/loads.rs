//! Pods that a plan adds to some nodes, or takes off them.

use std::sync::Arc;

use muster_workload::view::PodInfo;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A node's row in the node table. It is reused once the node and all of its pods are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) usize);

/// A pod's request in thousandths, each amount with its column in the node table. The column is `None` for a resource
/// that no node offers.
pub type Request = SmallVec<[(Option<usize>, i128); 4]>;

/// Some pods on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Load {
    /// By column.
    amounts: SmallVec<[i128; 5]>,
    /// For host ports and anti-affinity.
    pods: SmallVec<[Arc<PodInfo>; 1]>,
}

impl Load {
    pub fn amount(&self, column: usize) -> i128 {
        self.amounts.get(column).copied().unwrap_or(0)
    }

    pub fn pods(&self) -> &[Arc<PodInfo>] {
        &self.pods
    }

    fn amount_mut(&mut self, column: usize) -> &mut i128 {
        if self.amounts.len() <= column {
            self.amounts.resize(column + 1, 0);
        }
        &mut self.amounts[column]
    }

    fn change(&mut self, request: &Request, pods: i128) {
        for (column, amount) in request {
            column.iter().for_each(|column| *self.amount_mut(*column) += amount * pods);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loads(FxHashMap<NodeId, Load>);

impl Loads {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, node: NodeId) -> Option<&Load> {
        self.0.get(&node)
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains_key(&node)
    }

    /// In no particular order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().copied()
    }

    /// Adds `count` like pods. The pod is listed once.
    pub fn add(&mut self, node: NodeId, pod: &Arc<PodInfo>, request: &Request, count: usize) {
        let load = self.0.entry(node).or_default();
        load.change(request, count as i128);
        load.pods.push(pod.clone());
    }

    /// Undoes an `add` of one pod.
    pub fn remove(&mut self, node: NodeId, pod: &Arc<PodInfo>, request: &Request) {
        let Some(load) = self.0.get_mut(&node) else { return };
        if let Some(index) = load.pods.iter().rposition(|other| other == pod) {
            load.pods.swap_remove(index);
            load.change(request, -1);
        }
        if load.pods.is_empty() {
            self.0.remove(&node);
        }
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i128, i128) -> i128) {
        for (node, theirs) in &other.0 {
            let load = self.0.entry(*node).or_default();
            for (column, amount) in theirs.amounts.iter().enumerate() {
                *load.amount_mut(column) = operation(load.amount(column), *amount);
            }
            load.pods.extend(theirs.pods.iter().cloned());
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours + theirs);
    }

    /// Takes the larger amount of each resource on each node.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i128::max);
    }

    /// Adds the other's amounts on the nodes that these loads have, and none of its pods.
    pub fn add_where_present(&mut self, other: &Self) {
        for (load, theirs) in self.0.iter_mut().filter_map(|(node, load)| Some((load, other.get(*node)?))) {
            theirs.amounts.iter().enumerate().for_each(|(column, amount)| *load.amount_mut(column) += amount);
        }
    }

    /// Subtracts a request on one node, if these loads have that node. The list of pods stays as it is.
    pub fn reduce(&mut self, node: NodeId, request: &Request) {
        self.0.get_mut(&node).into_iter().for_each(|load| load.change(request, -1));
    }

    /// Brings each amount to between zero and what `most` gives for its node and column.
    pub fn cap(&mut self, most: impl Fn(NodeId, usize) -> i128) {
        for (node, load) in &mut self.0 {
            load.amounts
                .iter_mut()
                .enumerate()
                .for_each(|(column, amount)| *amount = most(*node, column).min(*amount).max(0));
        }
    }

    pub fn amount(&self, node: NodeId, column: usize) -> i128 {
        self.get(node).map_or(0, |load| load.amount(column))
    }
}
