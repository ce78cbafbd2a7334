//! Chooses nodes for the pods of one task group. It changes nothing.

use std::cmp::Reverse;

use muster_api::Labels;

use super::domain_rules::DomainRules;
use super::domain_tree::{Domain, DomainTree};
use super::loads::NodeId;
use super::one_by_one::{OpenNodes, fill, place_by_rules};
use super::scan::{best_nodes, nodes_for_plan, ranked_for_plan, ranked_nodes};
use super::view::{NodeSnapshot, PodToPlace};
use crate::model::{Domains, GroupTopology};

/// A pod's own rules may refuse a domain that has room. At each level, so many domains are tried then.
const MAX_DOMAINS_TRIED: usize = 16;

/// Where a task group's pods go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// One for each pod. `None` is a node that an autoscaler will add, or that a back end will choose.
    pub nodes: Vec<Option<NodeId>>,
    pub domains: Domains,
}

/// In which order nodes are filled.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    FullestFirst,
    EmptiestFirst,
}

fn open_nodes<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace,
    packing: Packing,
) -> OpenNodes<'a> {
    let mut open = ranked_nodes(snapshot, pod);
    if packing == Packing::EmptiestFirst {
        open.reverse();
    }
    open
}

fn take(rooms: impl Iterator<Item = (NodeId, usize)>, count: usize) -> Vec<NodeId> {
    rooms
        .flat_map(|(id, room)| std::iter::repeat_n(id, room))
        .take(count)
        .collect()
}

/// The labels of the elastic pools that could add a node for the pod.
fn pools<'a>(snapshot: &NodeSnapshot<'a>, pod: &PodToPlace) -> Vec<&'a Labels> {
    let suitable = snapshot
        .pools
        .iter()
        .filter(|pool| pod.fits_pool(snapshot.nodes, pool));
    suitable.map(|pool| &pool.node_labels).collect()
}

/// The pods that have `found` nodes, and as many more up to `count` as the elastic pools can take.
fn with_pools(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    found: Vec<NodeId>,
    count: usize,
) -> Vec<Option<NodeId>> {
    let (pools, mut nodes) = (
        pools(snapshot, pod),
        Vec::from_iter(found.iter().copied().map(Some)),
    );
    if pools.is_empty() || found.len() == count {
        return nodes;
    }
    match DomainRules::new(snapshot, pod) {
        Some(mut rules) => {
            found
                .iter()
                .filter_map(|id| snapshot.view(*id))
                .for_each(|node| rules.add(&node));
            nodes.extend(fill(rules, &[], &pools, count - found.len()));
        }
        None => nodes.resize(count, None),
    }
    nodes
}

fn place_anywhere(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    count: usize,
    packing: Packing,
) -> Vec<Option<NodeId>> {
    let found = if let Some(rules) = DomainRules::new(snapshot, pod) {
        return place_by_rules(
            &rules,
            &open_nodes(snapshot, pod, packing),
            &pools(snapshot, pod),
            count,
        );
    } else if packing == Packing::EmptiestFirst {
        take(
            open_nodes(snapshot, pod, packing)
                .into_iter()
                .map(|(node, room)| (node.id, room)),
            count,
        )
    } else if snapshot.is_plan() {
        take(nodes_for_plan(snapshot, pod, count).into_iter(), count)
    } else {
        take(
            best_nodes(snapshot, pod).map(|(node, room)| (node.id, room)),
            count,
        )
    };
    with_pools(snapshot, pod, found, count)
}

/// The search for a group that has a topology.
struct DomainSearch<'a, 's> {
    snapshot: &'s NodeSnapshot<'a>,
    pod: &'s PodToPlace<'a>,
    topology: &'a GroupTopology,
    tree: DomainTree<'a>,
    has_rules: bool,
    count: usize,
}

impl DomainSearch<'_, '_> {
    /// A last slice that is not full takes the place of a whole one.
    fn rounded_count(&self) -> usize {
        self.count
            .next_multiple_of(self.pod.slices.map_or(1, |slices| slices.size))
    }

    fn fill(&self, domain: &Domain) -> Vec<NodeId> {
        let mut found = Vec::new();
        self.tree.fill(domain, self.rounded_count(), &mut found);
        found.truncate(self.count);
        // The labels that the pods will select decide which domains their spread constraints count.
        let rules = || {
            let required = &self.topology.levels[..self.topology.required_depth()];
            let mut pod = self.pod.clone();
            pod.pinned.extend(
                self.tree
                    .labels(domain)
                    .into_iter()
                    .filter(|(key, _)| required.contains(key)),
            );
            DomainRules::new(self.snapshot, &pod)
        };
        let Some(rules) = self.has_rules.then(rules).flatten() else {
            return found;
        };
        let planned = found
            .chunk_by(|a, b| a == b)
            .filter_map(|same| Some((self.snapshot.view(same[0])?, same.len())));
        let place = |open: &[_]| {
            Vec::from_iter(
                place_by_rules(&rules, open, &[], self.count)
                    .into_iter()
                    .flatten(),
            )
        };
        let allowed = place(&Vec::from_iter(planned));
        if allowed.len() == self.count || self.pod.slices.is_some() {
            allowed
        } else {
            place(self.tree.nodes(domain))
        }
    }

    /// Nodes for all pods, in the narrowest and then the tightest domain that has them. It keeps to the domains that were
    /// `chosen` before as far as it can.
    fn in_tightest(&self, chosen: &Labels) -> Option<Vec<NodeId>> {
        let depths = (self.topology.required_depth()..=self.topology.wanted_depth()).rev();
        let is_near = |domain: &Domain| self.tree.agrees(domain, chosen);
        let mut candidates = depths.flat_map(|depth| {
            let enough = self
                .tree
                .domains(depth)
                .into_iter()
                .filter(|domain| domain.room >= self.rounded_count());
            enough.filter(is_near).take(MAX_DOMAINS_TRIED)
        });
        candidates
            .find_map(|domain| Some(self.fill(&domain)).filter(|found| found.len() == self.count))
    }

    /// As many pods as fit the domain of an elastic pool, or else the domain with the most room.
    fn in_part(&self) -> (Vec<NodeId>, Option<&Labels>) {
        let pool = pools(self.snapshot, self.pod).first().copied();
        let domains = self.tree.domains(self.topology.required_depth());
        let near = domains
            .iter()
            .filter(|domain| pool.is_none_or(|labels| self.tree.agrees(domain, labels)));
        let largest = near.min_by_key(|domain| Reverse(domain.room));
        (
            largest.map(|domain| self.fill(domain)).unwrap_or_default(),
            pool,
        )
    }
}

fn place_in_domain<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace<'a>,
    topology: &'a GroupTopology,
    count: usize,
    known: &Domains,
    packing: Packing,
) -> (Vec<NodeId>, Domains) {
    let rules = DomainRules::new(snapshot, pod);
    let is_count_enough = rules.is_none()
        && topology.wanted_depth() == topology.required_depth()
        && pod.slices.is_none_or(|it| count.is_multiple_of(it.size));
    let mut open = if snapshot.is_plan() && is_count_enough && packing == Packing::FullestFirst {
        ranked_for_plan(snapshot, pod, count)
    } else {
        open_nodes(snapshot, pod, packing)
    };
    open.retain(|(node, _)| {
        rules
            .as_ref()
            .is_none_or(|rules| rules.check_lasting(node).is_ok())
    });
    let tree = DomainTree::new(&topology.levels, pod, open);
    let search = DomainSearch {
        snapshot,
        pod,
        topology,
        tree,
        has_rules: rules.is_some(),
        count,
    };
    let (found, pool) = search
        .in_tightest(&topology.chosen_labels(known))
        .map_or_else(|| search.in_part(), |found| (found, None));
    let of_first = found
        .first()
        .and_then(|id| snapshot.view(*id))
        .map(|node| &node.node.labels);
    let domains = of_first.or(pool).map(|labels| topology.domains_of(labels));
    (found, known.clone().or(domains.unwrap_or_default()))
}

pub(super) fn place_packed(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    count: usize,
    known: &Domains,
    packing: Packing,
) -> Placement {
    if count == 0 || pod.requirements.placed_by_backend {
        return Placement {
            nodes: vec![None; count],
            domains: known.clone(),
        };
    }
    let mut pod = pod.clone();
    pod.pinned.extend(pod.requirements.pins(known));
    let Some(topology) = &pod.requirements.topology else {
        return Placement {
            nodes: place_anywhere(snapshot, &pod, count, packing),
            domains: Domains::default(),
        };
    };
    let (found, domains) = place_in_domain(snapshot, &pod, topology, count, known, packing);
    pod.pinned.extend(pod.requirements.pins(&domains));
    Placement {
        nodes: with_pools(snapshot, &pod, found, count),
        domains,
    }
}

/// Finds nodes for up to `count` like pods, in the topology domains that their group already has, if any.
pub fn place(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    count: usize,
    known: Option<&Domains>,
) -> Placement {
    place_packed(
        snapshot,
        pod,
        count,
        known.unwrap_or(&Domains::default()),
        Packing::FullestFirst,
    )
}
