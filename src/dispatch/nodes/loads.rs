//! Pods that a plan adds to some nodes, or takes off them.

use std::sync::Arc;

use indexmap::IndexMap;
use indexmap::map::Entry;
use muster_workload::view::PodInfo;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// A node's row in the node table. It is reused once the node and all of its pods are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) usize);

/// A pod's request in thousandths, each amount with its column in the node table. The column is `None` for a resource
/// that no node offers.
pub type Request = SmallVec<[(Option<usize>, i128); 4]>;

/// Some pods on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// By column.
    amounts: SmallVec<[i128; 4]>,
    /// Each with how many such pods there are.
    pods: SmallVec<[(Arc<PodInfo>, usize); 1]>,
    pods_with_anti_affinity: usize,
}

impl Load {
    #[inline]
    pub fn amount(&self, column: usize) -> i128 {
        self.amounts.get(column).copied().unwrap_or(0)
    }

    pub fn pods(&self) -> &[(Arc<PodInfo>, usize)] {
        &self.pods
    }

    pub fn has_anti_affinity(&self) -> bool {
        self.pods_with_anti_affinity > 0
    }

    fn amount_mut(&mut self, column: usize) -> &mut i128 {
        if self.amounts.len() <= column {
            self.amounts.resize(column + 1, 0);
        }
        &mut self.amounts[column]
    }

    fn change(&mut self, request: &Request, pods: i128) {
        for (column, amount) in request {
            column
                .iter()
                .for_each(|column| *self.amount_mut(*column) += amount * pods);
        }
    }
}

/// A gang puts the same load on most of its nodes. Those share one `Load`, so thousands of them stay in the cache.
type ByNode = IndexMap<NodeId, Arc<Load>, FxBuildHasher>;

/// A copy shares its contents until one of the two is changed. Most sums of reservations have a single term.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loads {
    by_node: Option<Arc<ByNode>>,
    /// It is not lowered when such a pod is removed.
    may_repel_beyond_node: bool,
}

impl Loads {
    fn iter(&self) -> impl Iterator<Item = (NodeId, &Arc<Load>)> {
        self.by_node
            .iter()
            .flat_map(|loads| loads.iter())
            .map(|(node, load)| (*node, load))
    }

    fn edit(&mut self) -> &mut ByNode {
        Arc::make_mut(self.by_node.get_or_insert_default())
    }

    pub fn is_empty(&self) -> bool {
        self.by_node.as_ref().is_none_or(|loads| loads.is_empty())
    }

    #[inline]
    pub fn get(&self, node: NodeId) -> Option<&Load> {
        self.by_node.as_ref()?.get(&node).map(Arc::as_ref)
    }

    pub fn has_anti_affinity(&self) -> bool {
        self.iter().any(|(_, load)| load.has_anti_affinity())
    }

    pub fn may_repel_beyond_node(&self) -> bool {
        self.may_repel_beyond_node
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.get(node).is_some()
    }

    /// The amounts of all nodes together, by column.
    pub fn in_all(&self) -> SmallVec<[i128; 4]> {
        let mut sum = Load::default();
        for (column, amount) in self
            .iter()
            .flat_map(|(_, load)| load.amounts.iter().enumerate())
        {
            *sum.amount_mut(column) += amount;
        }
        sum.amounts
    }

    /// In no particular order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.iter().map(|(node, _)| node)
    }

    /// Adds like pods, so many on each of these nodes.
    pub fn add(
        &mut self,
        pod: &Arc<PodInfo>,
        request: &Request,
        nodes: impl ExactSizeIterator<Item = (NodeId, usize)>,
    ) {
        if nodes.len() > 0 {
            self.may_repel_beyond_node |= pod.repels_beyond_node();
            let loads = self.edit();
            loads.reserve(nodes.len());
            let add_to = |load: &mut Load, count: usize| {
                load.change(request, count as i128);
                load.pods.push((pod.clone(), count));
                load.pods_with_anti_affinity += usize::from(!pod.repels.is_empty());
            };
            let mut alone: Option<(usize, Arc<Load>)> = None;
            for (node, count) in nodes {
                match (loads.entry(node), &alone) {
                    (Entry::Occupied(entry), _) => add_to(Arc::make_mut(entry.into_mut()), count),
                    (Entry::Vacant(entry), Some((known, load))) if *known == count => {
                        _ = entry.insert(load.clone())
                    }
                    (Entry::Vacant(entry), _) => {
                        let mut load = Load::default();
                        add_to(&mut load, count);
                        alone = Some((count, entry.insert(Arc::new(load)).clone()));
                    }
                }
            }
        }
    }

    /// Undoes an `add` of one pod.
    pub fn remove(&mut self, node: NodeId, pod: &Arc<PodInfo>, request: &Request) {
        let loads = self.edit();
        let Some(load) = loads.get_mut(&node) else {
            return;
        };
        if matches!(load.pods(), [(only, _)] if only == pod) {
            loads.swap_remove(&node);
            return;
        }
        if let Some(index) = load.pods.iter().rposition(|(other, _)| other == pod) {
            let load = Arc::make_mut(load);
            load.pods.swap_remove(index);
            load.pods_with_anti_affinity -= usize::from(!pod.repels.is_empty());
            load.change(request, -1);
        }
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i128, i128) -> i128) {
        if self.is_empty() {
            self.clone_from(other);
        } else if !other.is_empty() {
            self.may_repel_beyond_node |= other.may_repel_beyond_node;
            let loads = self.edit();
            for (node, theirs) in other.iter() {
                let load = match loads.entry(node) {
                    Entry::Occupied(entry) => Arc::make_mut(entry.into_mut()),
                    Entry::Vacant(entry) => {
                        entry.insert(theirs.clone());
                        continue;
                    }
                };
                for (column, amount) in theirs.amounts.iter().enumerate() {
                    *load.amount_mut(column) = operation(load.amount(column), *amount);
                }
                load.pods.extend(theirs.pods.iter().cloned());
                load.pods_with_anti_affinity += theirs.pods_with_anti_affinity;
            }
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours + theirs);
    }

    /// Takes the larger amount of each resource on each node.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i128::max);
    }

    /// Lowers the amounts, but not below zero. For a node, `by` gives a function from a column and its amount to what is
    /// taken off.
    pub fn lower<F: Fn(usize, i128) -> i128>(&mut self, by: impl Fn(NodeId) -> F) {
        if self.is_empty() {
            return;
        }
        let (mut amounts, mut last) = (SmallVec::<[i128; 4]>::new(), None::<Arc<Load>>);
        for (node, load) in self.edit() {
            let by = by(*node);
            amounts.clear();
            for (column, amount) in load.amounts.iter().enumerate() {
                amounts.push((amount - by(column, *amount).max(0)).max(0));
            }
            match &last {
                _ if amounts == load.amounts => {}
                Some(last) if last.amounts == amounts && last.pods == load.pods => {
                    *load = last.clone()
                }
                _ => {
                    Arc::make_mut(load).amounts.copy_from_slice(&amounts);
                    last = Some(load.clone());
                }
            }
        }
    }
}
