//! Each node's `guaranteed` and `max`.
//!
//! Kueue keeps an account for each pair of a flavor and a resource. A node's `max` is the most that Kueue would let it
//! use of each pair while the rest of the tree is idle, added up over the flavors.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{PODS, Quantity, ResourceList};

use super::notes::Notes;
use super::tree::Node;

/// A resource and a flavor.
type Pair<'a> = (&'a str, &'a str);

#[derive(Clone, Copy, Default)]
struct Account {
    /// The nominal quotas of the node and of all below it.
    total: Quantity,
    /// The part of `total` that the node's members do not keep for themselves.
    shared: Quantity,
    borrowing_limit: Option<Quantity>,
    lending_limit: Option<Quantity>,
    /// Whether the node is, or has below it, a ClusterQueue that lists the pair. No other can use it.
    is_used: bool,
}

impl Account {
    fn lent(&self) -> Quantity {
        self.lending_limit
            .map_or(self.shared, |limit| limit.min(self.shared))
    }
}

pub struct Quota {
    pub guaranteed: ResourceList,
    pub max: ResourceList,
}

fn own_accounts<'a>(node: &Node<'a>) -> BTreeMap<Pair<'a>, Account> {
    let flavors = node.groups.iter().flat_map(|group| &group.flavors);
    let quotas =
        flavors.flat_map(|flavor| flavor.resources.iter().map(move |quota| (flavor, quota)));
    BTreeMap::from_iter(quotas.map(|(flavor, quota)| {
        let account = Account {
            total: quota.nominal_quota,
            shared: quota.nominal_quota,
            borrowing_limit: quota.borrowing_limit,
            lending_limit: quota.lending_limit,
            is_used: node.cluster_queue.is_some(),
        };
        ((quota.name.as_str(), flavor.name.as_str()), account)
    }))
}

fn accounts<'a>(nodes: &[Node<'a>]) -> Vec<BTreeMap<Pair<'a>, Account>> {
    let mut accounts = Vec::from_iter(nodes.iter().map(own_accounts));
    for (index, node) in nodes.iter().enumerate().rev() {
        let Some(parent) = node.parent else { continue };
        for (pair, member) in accounts[index].clone() {
            let cohort = accounts[parent].entry(pair).or_default();
            cohort.total = cohort.total.plus(member.total);
            cohort.shared = cohort.shared.plus(member.lent());
            cohort.is_used |= member.is_used;
        }
    }
    accounts
}

/// What a node can hand out: its shared quota, and what it can borrow.
fn reach(
    index: usize,
    pair: &Pair,
    nodes: &[Node],
    accounts: &[BTreeMap<Pair, Account>],
) -> Quantity {
    let own = accounts[index].get(pair).copied().unwrap_or_default();
    let Some(parent) = nodes[index].parent else {
        return own.shared;
    };
    let of_others = reach(parent, pair, nodes, accounts).minus(own.lent());
    let borrowed = own
        .borrowing_limit
        .map_or(of_others, |limit| limit.min(of_others));
    own.shared.plus(borrowed)
}

fn note_lending_limits(node: &Node, accounts: &BTreeMap<Pair, Account>, notes: &mut Notes) {
    for (g, group) in node
        .groups
        .iter()
        .enumerate()
        .filter(|_| node.parent.is_some())
    {
        for (f, flavor) in group.flavors.iter().enumerate() {
            for (r, quota) in flavor.resources.iter().enumerate() {
                let account = accounts.get(&(&quota.name, &flavor.name));
                if account.is_some_and(|account| account.lent() < account.shared) {
                    notes.add(
                        &node.title,
                        &format!("spec.resourceGroups[{g}].flavors[{f}].resources[{r}].lendingLimit"),
                        "Muster can lend all of a guarantee. Each other queue's max respects this limit, but together they can borrow more",
                    );
                }
            }
        }
    }
}

/// In a cohort, the flavors of a resource share one `max`.
fn note_merged_flavors(node: &Node, used: &[(&Pair, &Account)], notes: &mut Notes) {
    let merged = used
        .chunk_by(|a, b| a.0.0 == b.0.0)
        .filter(|flavors| flavors.len() > 1);
    let merged = Vec::from_iter(merged.map(|flavors| flavors[0].0.0));
    if node.cluster_queue.is_none() && !merged.is_empty() {
        let message = format!(
            "its members have several flavors of {}, which now share one max. Together they can use more of one flavor than its quota",
            merged.join(", ")
        );
        notes.add(&node.title, "spec.resourceGroups", message);
    }
}

/// The resources that a ClusterQueue may not use unless it covers them. Kueue can be set to ignore a resource, so only
/// one that some object covers is known to count. It never counts pods for a ClusterQueue that does not cover them.
fn counted_resources<'a>(nodes: &[Node<'a>]) -> BTreeSet<&'a str> {
    let groups = nodes.iter().flat_map(|node| node.groups);
    let covered = groups.flat_map(|group| &group.covered_resources);
    covered
        .map(String::as_str)
        .filter(|name| *name != PODS)
        .collect()
}

/// The quota of each node, in the order of `nodes`.
pub fn quotas(nodes: &[Node], notes: &mut Notes) -> Vec<Quota> {
    let (accounts, counted) = (accounts(nodes), counted_resources(nodes));
    let add = |list: &mut ResourceList, resource: &str, amount: Quantity| {
        let sum = list.entry(resource.into()).or_default();
        *sum = sum.plus(amount).min(Quantity::MAX);
    };
    let mut quotas = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let (mut guaranteed, mut max) = (ResourceList::new(), ResourceList::new());
        let used = Vec::from_iter(
            accounts[index]
                .iter()
                .filter(|(_, account)| account.is_used),
        );
        for (pair, account) in &used {
            let kept_below = account.total.minus(account.shared);
            add(&mut guaranteed, pair.0, account.total);
            add(
                &mut max,
                pair.0,
                reach(index, pair, nodes, &accounts).plus(kept_below),
            );
        }
        if node.cluster_queue.is_some() {
            let of_empty_queue = ["cpu", "memory"].iter().filter(|_| used.is_empty());
            for resource in counted.iter().chain(of_empty_queue) {
                add(&mut max, resource, Quantity::ZERO);
            }
        }
        note_lending_limits(node, &accounts[index], notes);
        note_merged_flavors(node, &used, notes);
        quotas.push(Quota { guaranteed, max });
    }
    drop_shared_pod_quotas(nodes, &mut quotas, notes);
    quotas
}

/// Muster counts every pod, and Kueue only those of the ClusterQueues that cover `pods`. If one does not, its pods would
/// fill its cohorts' `max`, and would all count as borrowed beside a guarantee of pods.
fn drop_shared_pod_quotas(nodes: &[Node], quotas: &mut [Quota], notes: &mut Notes) {
    let is_uncounted = |index: &usize| {
        nodes[*index].cluster_queue.is_some() && !quotas[*index].max.contains_key(PODS)
    };
    let uncounted = Vec::from_iter((0..nodes.len()).filter(is_uncounted));
    if uncounted.is_empty() {
        return;
    }
    for (node, quota) in nodes.iter().zip(&mut *quotas) {
        if quota.guaranteed.remove(PODS).is_some() && node.cluster_queue.is_none() {
            let message = "only some ClusterQueues cover pods, so its members are guaranteed no number of pods";
            notes.add(&node.title, "spec.resourceGroups", message);
        }
    }
    for index in uncounted {
        for cohort in std::iter::successors(nodes[index].parent, |cohort| nodes[*cohort].parent) {
            if quotas[cohort].max.remove(PODS).is_some() {
                let message = "only some of its ClusterQueues cover pods. Each of those keeps its max, but their pods together are not limited";
                notes.add(&nodes[cohort].title, "spec.resourceGroups", message);
            }
        }
    }
}
