//! Places pods one after another, for the rules that each placed pod changes.

use std::cmp::Reverse;
use std::collections::VecDeque;

use indexmap::IndexMap;
use muster_api::Labels;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::domain_rules::DomainRules;
use super::loads::NodeId;
use super::view::NodeView;

/// Where the first pod ties the others to its domain, so many domains are tried.
const MAX_FIRST_DOMAINS: usize = 16;

/// Nodes with how many such pods each can take by itself, best first.
pub type OpenNodes<'a> = Vec<(NodeView<'a>, usize)>;

/// Goes round the nodes, and fills each as far as the rules allow. When a round adds no pod, one goes to an elastic pool.
pub fn fill<'a>(
    mut rules: DomainRules<'a>,
    open: &[(NodeView<'a>, usize)],
    pools: &[&'a Labels],
    count: usize,
) -> Vec<Option<NodeId>> {
    let (keys, mut found) = (Vec::from_iter(rules.keys()), Vec::new());
    // If the rules refuse one node of a list by its labels, they refuse the others too.
    let mut alike = IndexMap::<_, VecDeque<_>, FxBuildHasher>::default();
    for (node, room) in open {
        let labels = SmallVec::<[_; 2]>::from_iter(keys.iter().map(|key| node.label(key)));
        alike.entry(labels).or_default().push_back((*node, *room));
    }
    let mut lists = Vec::from_iter(alike.into_values());
    loop {
        let before = found.len();
        lists.retain_mut(|list| {
            while let Some((node, room)) = list
                .front_mut()
                .filter(|(node, _)| found.len() < count && rules.check_labels(node).is_ok())
            {
                if *room > 0 && rules.check_devices(node).is_ok() {
                    rules.add(node);
                    found.push(Some(node.id));
                    *room -= 1;
                } else {
                    list.pop_front();
                }
            }
            !list.is_empty()
        });
        if found.len() == before
            && before < count
            && pools.iter().any(|labels| rules.add_in_pool(labels))
        {
            found.push(None);
        }
        if found.len() == before || found.len() == count {
            return found;
        }
    }
}

/// Nodes for up to `count` pods, in an order in which the scheduler could bind them. `pools` are the labels of the elastic
/// pools that suit the pod.
pub fn place_by_rules<'a>(
    rules: &DomainRules<'a>,
    open: &[(NodeView<'a>, usize)],
    pools: &[&'a Labels],
    count: usize,
) -> Vec<Option<NodeId>> {
    let mut by_tie = IndexMap::<_, OpenNodes, FxBuildHasher>::default();
    for (node, room) in open
        .iter()
        .filter(|(node, _)| rules.check_lasting(node).is_ok())
    {
        by_tie
            .entry(rules.tie(node))
            .or_default()
            .push((*node, (*room).min(count)));
    }
    let mut domains = Vec::from_iter(by_tie.into_values());
    domains.retain(|nodes| nodes.iter().any(|(node, _)| rules.check(node).is_ok()));
    // The tightest domain that may be enough comes first, and the largest of the others after those.
    domains.sort_by_cached_key(|nodes| {
        let room: usize = nodes.iter().map(|(_, room)| room).sum();
        (Reverse(room.min(count)), room)
    });
    let mut best = Vec::new();
    domains.truncate(MAX_FIRST_DOMAINS);
    domains.extend((!pools.is_empty()).then(Vec::new));
    for nodes in &domains {
        let found = fill(rules.clone(), nodes, pools, count);
        if found.len() == count {
            return found;
        }
        best = std::cmp::max_by_key(found, best, Vec::len);
    }
    best
}
