//! Which resource group of each ClusterQueue becomes its Queue's `flavors`.
//!
//! Kueue gives work one flavor from each group, and Muster gives it one flavor in all. So only one group can keep its
//! flavors. A resource that has one flavor in all ClusterQueues needs none, and is limited under its own name.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::MAX_FLAVORS;
use muster_api::names::{digest, dns_label};

use super::notes::Notes;
use super::read::KueueObjects;
use super::tree::{Node, cohorts_above};
use super::wire::{FlavorQuotas, ResourceGroup};

/// The group that a Queue offers as flavors.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    /// Its place in `resourceGroups`.
    pub index: usize,
    pub group: &'a ResourceGroup,
}

impl<'a> Offer<'a> {
    /// As many as a Queue can have.
    pub fn flavors(self) -> &'a [FlavorQuotas] {
        &self.group.flavors[..self.group.flavors.len().min(MAX_FLAVORS)]
    }
}

pub struct Offers<'a> {
    /// In the order of the nodes. A cohort has none.
    pub of_node: Vec<Option<Offer<'a>>>,
    /// The resources that have several flavors.
    pub flavored: BTreeSet<&'a str>,
    /// The resources that are limited under their own names: those with one flavor, and those of groups that are not
    /// offered.
    pub plain: BTreeSet<&'a str>,
    /// Each flavor's name in the Queues, by its name in Kueue.
    pub names: BTreeMap<&'a str, String>,
}

fn own_groups<'a>(node: &Node<'a>) -> impl Iterator<Item = Offer<'a>> + use<'a> {
    let groups = node.cluster_queue.map_or(&[][..], |_| node.groups);
    let groups = groups.iter().enumerate();
    groups.map(|(index, group)| Offer { index, group })
}

fn resources<'a>(offer: Offer<'a>) -> impl Iterator<Item = &'a str> {
    offer.group.covered_resources.iter().map(String::as_str)
}

fn flavored_resources<'a>(nodes: &[Node<'a>]) -> BTreeSet<&'a str> {
    let mut flavors = BTreeMap::<_, BTreeSet<_>>::new();
    for offer in nodes.iter().flat_map(own_groups) {
        for resource in resources(offer) {
            let names = offer.group.flavors.iter().map(|flavor| &flavor.name);
            flavors.entry(resource).or_default().extend(names);
        }
    }
    flavors.retain(|_, names| names.len() > 1);
    flavors.into_keys().collect()
}

/// A name that needs no change is served first.
fn names<'a>(offers: &[Option<Offer<'a>>], notes: &mut Notes) -> BTreeMap<&'a str, String> {
    let offered = offers.iter().flatten().flat_map(|offer| offer.flavors());
    let offered = BTreeSet::from_iter(offered.map(|flavor| flavor.name.as_str()));
    let mut taken = BTreeSet::from_iter(offered.iter().map(|name| (*name).to_owned()));
    let mut name_of = |name: &str| {
        let mut new = dns_label(name);
        if new != name {
            while !taken.insert(new.clone()) {
                new = dns_label(&format!("{name}-{}", digest(&format!("{name} {new}"), 6)));
            }
            let message = format!("a Queue's flavor cannot have this name, and is called {new}");
            notes.add(&format!("ResourceFlavor {name}"), "metadata.name", message);
        }
        new
    };
    BTreeMap::from_iter(offered.iter().map(|name| (*name, name_of(name))))
}

pub fn offers<'a>(nodes: &[Node<'a>], objects: &KueueObjects, notes: &mut Notes) -> Offers<'a> {
    let flavored = flavored_resources(nodes);
    let is_flavored = |offer: &Offer| resources(*offer).any(|name| flavored.contains(name));
    let steers_pods = |offer: &Offer| {
        let flavors = offer.group.flavors.iter();
        flavors
            .filter_map(|listed| objects.flavors.get(&listed.name))
            .any(|flavor| !flavor.node_labels.is_empty() || !flavor.tolerations.is_empty())
    };
    let has_flavors = |index: &usize| own_groups(&nodes[*index]).any(|offer| is_flavored(&offer));
    let cohorts_with_flavors = (0..nodes.len())
        .filter(has_flavors)
        .flat_map(|index| cohorts_above(nodes, index));
    let cohorts_with_flavors = BTreeSet::from_iter(cohorts_with_flavors);
    let choose = |(index, node): (usize, &Node<'a>)| {
        // The labels of the group with CPUs can be the Queue's own, since nearly every pod asks for CPU.
        let rank = |offer: &Offer| (offer.group.flavors.len() == 1, offer.group.covers("cpu"));
        let of_devices = |offer: &Offer| {
            node.groups.len() > 1 && !offer.group.covers("cpu") && steers_pods(offer)
        };
        // A Queue that lists no flavors would have those of its cohort.
        let would_inherit =
            cohorts_above(nodes, index).any(|it| cohorts_with_flavors.contains(&it));
        own_groups(node)
            .filter(is_flavored)
            .min_by_key(rank)
            .or_else(|| own_groups(node).find(of_devices))
            .or_else(|| own_groups(node).find(|_| would_inherit))
    };
    let of_node = Vec::from_iter(nodes.iter().enumerate().map(choose));
    let mut plain = BTreeSet::new();
    for (node, chosen) in nodes.iter().zip(&of_node) {
        for offer in own_groups(node) {
            let is_chosen = chosen.is_some_and(|chosen| chosen.index == offer.index);
            plain.extend(resources(offer).filter(|name| !is_chosen || !flavored.contains(name)));
        }
    }
    Offers {
        names: names(&of_node, notes),
        of_node,
        flavored,
        plain,
    }
}
