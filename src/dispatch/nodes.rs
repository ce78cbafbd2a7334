//! What stands on each node: real pods, and holds for pods that are booked and not there yet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::Resources;
use muster_workload::view::{Key, Node, PodInfo};
use smol_str::SmolStr;

use super::placement::Spot;
use super::table::Table;

#[derive(Clone, Debug, Default)]
pub struct Host {
    /// `None` while only pods name it.
    pub node: Option<Arc<Node>>,
    /// By pods and holds.
    pub used: Resources,
    /// Kept free for admitted gangs that are still short of room, so that it goes to no one else as it comes.
    pub fenced: Resources,
    /// Pods and holds. A hold has its wrapper.
    pub tenants: Vec<(Arc<PodInfo>, Option<Key>)>,
    /// How many tenants have anti-affinity.
    pub repellers: usize,
}

impl Host {
    fn holders(&self) -> impl Iterator<Item = Key> {
        self.tenants.iter().filter_map(|(_, holder)| holder.clone())
    }
}

/// Some pods on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Load {
    pub amount: Resources,
    pub pods: Vec<Arc<PodInfo>>,
}

/// By node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loads(pub BTreeMap<SmolStr, Load>);

impl Loads {
    pub fn put(&mut self, node: &SmolStr, pod: &Arc<PodInfo>) {
        let load = self.0.entry(node.clone()).or_default();
        load.amount.add(pod.requests());
        if load.pods.last() != Some(pod) {
            load.pods.push(pod.clone());
        }
    }

    pub fn merge(&mut self, other: &Self, combine: fn(&mut Resources, &Resources)) {
        for (node, theirs) in &other.0 {
            let load = self.0.entry(node.clone()).or_default();
            combine(&mut load.amount, &theirs.amount);
            load.pods.extend(theirs.pods.iter().cloned());
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    pub hosts: BTreeMap<SmolStr, Host>,
    pub table: Table,
    /// How many tenants of all nodes have anti-affinity.
    pub repellers: usize,
    /// Wrappers whose holds may no longer stand.
    pub shaken: BTreeSet<Key>,
}

impl Nodes {
    /// Returns what the node was before, if it has changed.
    pub fn set(&mut self, name: &SmolStr, node: Option<Arc<Node>>) -> Option<Option<Arc<Node>>> {
        let host = self.hosts.entry(name.clone()).or_default();
        let before = (host.node != node).then(|| std::mem::replace(&mut host.node, node));
        if before.is_some() {
            self.shaken.extend(host.holders());
            self.table.set(name, host);
        }
        self.forget_if_void(name);
        before
    }

    /// The same nodes with nothing on them.
    pub fn emptied(&self) -> Self {
        let mut bare = Self::default();
        self.table.rows.iter().for_each(|(name, node)| _ = bare.set(name, Some(node.clone())));
        bare
    }

    fn forget_if_void(&mut self, name: &str) {
        if self.hosts.get(name).is_some_and(|host| host.node.is_none() && host.tenants.is_empty()) {
            self.hosts.remove(name);
        }
    }

    pub fn enter(&mut self, name: &SmolStr, pod: &Arc<PodInfo>, holder: Option<&Key>) {
        let host = self.hosts.entry(name.clone()).or_default();
        host.used.add(pod.requests());
        // kube-scheduler knows nothing of holds.
        let is_full = || host.node.as_ref().is_none_or(|node| !node.allocatable.covers(&host.used));
        if holder.is_none() && (host.repellers > 0 || !pod.repels.is_empty() || !pod.host_ports.is_empty() || is_full())
        {
            self.shaken.extend(host.holders());
        }
        host.repellers += usize::from(!pod.repels.is_empty());
        self.repellers += usize::from(!pod.repels.is_empty());
        host.tenants.push((pod.clone(), holder.cloned()));
        self.table.update(name, host, pod.requests());
    }

    pub fn leave(&mut self, name: &str, pod: &Arc<PodInfo>, holder: Option<&Key>) {
        let Some(host) = self.hosts.get_mut(name) else { return };
        if let Some(index) = host.tenants.iter().rposition(|(known, theirs)| theirs.as_ref() == holder && known == pod)
        {
            host.tenants.swap_remove(index);
            host.used.subtract(pod.requests());
            host.repellers -= usize::from(!pod.repels.is_empty());
            self.repellers -= usize::from(!pod.repels.is_empty());
            self.table.update(name, host, pod.requests());
        }
        self.forget_if_void(name);
    }

    pub fn hold(&mut self, key: &Key, pod: &Arc<PodInfo>, spots: &[Spot]) {
        spots.iter().filter_map(Spot::node).for_each(|name| self.enter(name, pod, Some(key)));
    }

    pub fn release(&mut self, key: &Key, pod: &Arc<PodInfo>, spots: &[Spot]) {
        spots.iter().filter_map(Spot::node).for_each(|name| self.leave(name, pod, Some(key)));
    }

    pub fn change_fence(&mut self, name: &str, request: &Resources, change: fn(&mut Resources, &Resources)) {
        if let Some(host) = self.hosts.get_mut(name) {
            change(&mut host.fenced, request);
            self.table.update(name, host, request);
        }
    }

    pub fn label(&self, name: &str, key: &str) -> Option<&String> {
        self.hosts.get(name)?.node.as_ref()?.labels.get(key)
    }
}
