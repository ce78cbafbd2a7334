//! Each node's `guaranteed`, `max` and `lendingLimit`, and those of its flavors.
//!
//! Kueue keeps an account for each pair of a flavor and a resource. A node's `max` is the most that Kueue would let it
//! use of the pair while the rest of the tree is idle.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{PODS, Quantity, ResourceList};

use super::notes::Notes;
use super::offers::{Offer, Offers};
use super::tree::{Node, cohorts_above};

/// A resource and a flavor.
type Pair<'a> = (&'a str, &'a str);

#[derive(Clone, Copy, Default)]
struct Account {
    /// The nominal quotas of the node and of all below it, without what members keep that cannot use it.
    total: Quantity,
    /// The part of `total` that the node's members do not keep for themselves.
    shared: Quantity,
    borrowing_limit: Option<Quantity>,
    lending_limit: Option<Quantity>,
    /// Whether the node is, or has below it, a ClusterQueue that lists the pair. No other can use it.
    is_used: bool,
    /// The same, for a ClusterQueue whose Queue offers the flavor, and for one whose Queue does not.
    is_offered: bool,
    is_summed: bool,
}

impl Account {
    fn binding_limit(&self) -> Option<Quantity> {
        self.lending_limit.filter(|limit| *limit < self.shared)
    }

    fn lent(&self) -> Quantity {
        self.binding_limit().unwrap_or(self.shared)
    }
}

#[derive(Default)]
pub struct Limits {
    pub guaranteed: ResourceList,
    pub max: ResourceList,
    pub lending_limit: ResourceList,
}

impl Limits {
    fn add(&mut self, resource: &str, account: &Account, max: Quantity, binds: bool) {
        let add = |list: &mut ResourceList, amount: Quantity| {
            let sum = list.entry(resource.into()).or_default();
            *sum = sum.plus(amount).min(Quantity::MAX);
        };
        add(&mut self.guaranteed, account.total);
        add(&mut self.max, max);
        if binds {
            add(
                &mut self.lending_limit,
                account.binding_limit().unwrap_or(account.total),
            );
        }
    }
}

/// A Queue's own limits are under `None`, and those of its flavors under their names in Kueue.
pub type Quota<'a> = BTreeMap<Option<&'a str>, Limits>;

fn own_accounts<'a>(node: &Node<'a>, offer: Option<Offer>) -> BTreeMap<Pair<'a>, Account> {
    let mut accounts = BTreeMap::new();
    for (g, group) in node.groups.iter().enumerate() {
        let offer = offer.filter(|offer| offer.index == g);
        for (f, flavor) in group.flavors.iter().enumerate() {
            let is_offered = offer.is_some_and(|offer| f < offer.flavors().len());
            let is_summed = node.cluster_queue.is_some() && offer.is_none();
            for quota in &flavor.resources {
                let account = Account {
                    total: quota.nominal_quota,
                    shared: quota.nominal_quota,
                    borrowing_limit: quota.borrowing_limit,
                    lending_limit: node.parent.and(quota.lending_limit),
                    is_used: is_offered || is_summed,
                    is_offered,
                    is_summed,
                };
                accounts.insert((quota.name.as_str(), flavor.name.as_str()), account);
            }
        }
    }
    accounts
}

fn accounts<'a>(nodes: &[Node<'a>], offers: &Offers) -> Vec<BTreeMap<Pair<'a>, Account>> {
    let own = nodes.iter().zip(&offers.of_node);
    let mut accounts = Vec::from_iter(own.map(|(node, offer)| own_accounts(node, *offer)));
    for (index, node) in nodes.iter().enumerate().rev() {
        let Some(parent) = node.parent else { continue };
        for (pair, member) in accounts[index].clone() {
            let cohort = accounts[parent].entry(pair).or_default();
            let given = if member.is_used {
                member.total
            } else {
                member.lent()
            };
            cohort.total = cohort.total.plus(given);
            cohort.shared = cohort.shared.plus(member.lent());
            cohort.is_used |= member.is_used;
            cohort.is_offered |= member.is_offered;
            cohort.is_summed |= member.is_summed;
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
pub fn quotas<'a>(nodes: &[Node<'a>], offers: &Offers<'a>, notes: &mut Notes) -> Vec<Quota<'a>> {
    let (accounts, counted) = (accounts(nodes, offers), counted_resources(nodes));
    let mut quotas = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let mut quota = Quota::new();
        let used = Vec::from_iter(accounts[index].iter().filter(|(_, it)| it.is_used));
        let has_flavored = used
            .iter()
            .any(|(pair, it)| it.is_offered && offers.flavored.contains(pair.0));
        for flavors in used.chunk_by(|a, b| a.0.0 == b.0.0) {
            let resource = flavors[0].0.0;
            let any_binds = flavors.iter().any(|(_, it)| it.binding_limit().is_some());
            for (pair, account) in flavors {
                let kept_below = account.total.minus(account.shared);
                let max = reach(index, pair, nodes, &accounts).plus(kept_below);
                if offers.plain.contains(resource) {
                    quota
                        .entry(None)
                        .or_default()
                        .add(resource, account, max, any_binds);
                }
                if account.is_offered && offers.flavored.contains(resource) {
                    let binds = account.binding_limit().is_some();
                    quota
                        .entry(Some(pair.1))
                        .or_default()
                        .add(resource, account, max, binds);
                } else if account.is_offered && node.cluster_queue.is_some() {
                    // A flavor's labels go only to the pods that ask for a resource which it names.
                    let limits = quota.entry(Some(pair.1)).or_default();
                    limits.max.insert(resource.into(), max.min(Quantity::MAX));
                } else if account.is_offered && has_flavored {
                    // A Queue has no flavor that its ancestors' lists leave out.
                    quota.entry(Some(pair.1)).or_default();
                }
            }
            if node.cluster_queue.is_none()
                && flavors.len() > 1
                && flavors.iter().any(|(_, it)| it.is_summed)
            {
                let message = format!(
                    "some of its members keep no flavors of {resource}, and share one max for all of them. Together they can use more of one flavor than its quota"
                );
                notes.add(&node.title, "spec.resourceGroups", message);
            }
        }
        if node.cluster_queue.is_some() {
            let of_empty_queue = ["cpu", "memory"].iter().filter(|_| used.is_empty());
            for resource in counted
                .iter()
                .chain(of_empty_queue)
                .filter(|it| !covers(node, it))
            {
                let limits = quota.entry(None).or_default();
                limits.max.insert((*resource).into(), Quantity::ZERO);
            }
        }
        quotas.push(quota);
    }
    drop_miscounted(nodes, offers, &mut quotas, notes);
    quotas
}

fn covers(node: &Node, resource: &str) -> bool {
    node.groups.iter().any(|group| group.covers(resource))
}

/// Muster counts every pod, and charges all of a wrapper's resources in its flavor. Where Kueue does not, those amounts
/// would fill the cohorts' `max`, and would count as borrowed beside a guarantee.
fn drop_miscounted(nodes: &[Node], offers: &Offers, quotas: &mut [Quota], notes: &mut Notes) {
    let queues = || (0..nodes.len()).filter(|index| nodes[*index].cluster_queue.is_some());
    let in_flavors = offers.flavored.iter().map(|resource| (*resource, true));
    for (resource, is_by_flavor) in in_flavors.chain([(PODS, false)]) {
        let is_miscounted = |index: &usize| match offers.of_node[*index] {
            _ if !is_by_flavor => !covers(&nodes[*index], PODS),
            Some(offer) => {
                !offer.group.covers(resource)
                    && (resource == PODS || covers(&nodes[*index], resource))
            }
            None => false,
        };
        let miscounted = Vec::from_iter(queues().filter(is_miscounted));
        let Some(first) = miscounted.first() else {
            continue;
        };
        let what = format!("{resource}{}", if is_by_flavor { " by flavor" } else { "" });
        let cause = format!(
            "Muster cannot count {what} for {} as Kueue does",
            nodes[*first].title
        );
        let above = BTreeSet::from_iter(
            miscounted
                .iter()
                .flat_map(|index| cohorts_above(nodes, *index)),
        );
        for (index, (node, quota)) in nodes.iter().zip(&mut *quotas).enumerate() {
            for (_, limits) in quota
                .iter_mut()
                .filter(|(flavor, _)| flavor.is_some() == is_by_flavor)
            {
                limits.lending_limit.remove(resource);
                let was_guaranteed = limits.guaranteed.remove(resource).is_some();
                if was_guaranteed && (node.cluster_queue.is_none() || is_by_flavor) {
                    let message = format!(
                        "{cause}, so no Queue has a guarantee or a lending limit for {what}"
                    );
                    notes.add(&node.title, "spec.resourceGroups", message);
                }
                if above.contains(&index) && limits.max.remove(resource).is_some() {
                    let message = format!(
                        "{cause}. Each member keeps its own max for {what}, but the cohort has none"
                    );
                    notes.add(&node.title, "spec.resourceGroups", message);
                }
            }
        }
    }
}
