//! Finds the nodes that have room for a pod, and ranks them. Like kube-scheduler's MostAllocated, the ranking packs
//! pods tightly, so that whole nodes stay free for large pods.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use muster_api::PODS;
use smallvec::SmallVec;

use super::filters::{check, room};
use super::fit_error::FitError;
use super::loads::{Loads, NodeId};
use super::one_by_one::OpenNodes;
use super::room_count::RoomCount;
use super::view::{NodeSnapshot, NodeView, PodToPlace};

/// A plan for later ranks the nodes that come free and only this many others, like kube-scheduler's
/// `percentageOfNodesToScore`.  The real placement ranks all nodes.
const PLAN_CANDIDATES: usize = 64;

/// The nodes that the snapshot takes pods off, and then the others that have enough of the pod's scarcest resource.
/// All match its node selector.
fn candidates<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace,
) -> impl Iterator<Item = NodeView<'a>> {
    // A pass over the column of the scarcest resource rules out nearly all of a full cluster.
    let asked = pod.request.iter().map(|(column, asked)| {
        (
            column.map(|column| &snapshot.nodes.columns()[column]),
            *asked,
        )
    });
    let (column, asked) = asked
        .min_by_key(|(column, _)| column.map(|column| !column.is_extended))
        .unwrap_or_default();
    let cells = column.map_or(&[][..], |column| {
        if snapshot.is_emptied {
            &column.allocatable
        } else {
            &column.free
        }
    });
    let free_now = cells
        .iter()
        .enumerate()
        .filter(move |(_, free)| **free >= asked)
        .map(|(row, _)| NodeId(row));
    let (removed, freed) = (
        snapshot.removed,
        snapshot.removed.into_iter().flat_map(Loads::nodes),
    );
    let free_now = free_now.filter(move |id| removed.is_none_or(|removed| !removed.contains(*id)));
    freed
        .chain(free_now)
        .filter(|id| pod.selects(*id))
        .filter_map(|id| snapshot.view(id))
}

/// The nodes that have enough of each resource for one pod. They may still fail other filters.
pub fn nodes_with_resources<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace,
) -> impl Iterator<Item = NodeView<'a>> {
    candidates(snapshot, pod).filter(|node| {
        pod.request
            .iter()
            .all(|(column, asked)| node.free(*column) >= *asked)
    })
}

/// The nodes that can take a pod, each with how many it can take. Those that the snapshot takes pods off come first.
pub fn nodes_with_room<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace,
) -> impl Iterator<Item = (NodeView<'a>, usize)> {
    candidates(snapshot, pod)
        .map(|node| (room(pod, &node), node))
        .filter_map(|(room, node)| (room > 0).then_some((node, room)))
}

/// How many such pods have room, within one domain if their topology requires that. It stops counting at `enough`.
pub fn count_room(snapshot: &NodeSnapshot, pod: &PodToPlace, enough: usize) -> usize {
    let mut count = RoomCount::new(pod, enough);
    for (view, room) in nodes_with_room(snapshot, pod) {
        count.change(pod, view.id, 0, room.min(enough));
        if count.is_enough() {
            break;
        }
    }
    count.most()
}

/// Whether a node refuses the pod only because of its labels, so that a pod with the same signature might fit there.
pub fn depends_on_labels(snapshot: &NodeSnapshot, pod: &PodToPlace) -> bool {
    snapshot.has_anti_affinity()
        && candidates(snapshot, pod).any(|node| {
            node.may_have_anti_affinity() && check(pod, &node) == Err(FitError::OthersAntiAffinity)
        })
}

/// Compared field by field. The smallest score is the best node.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// A plan for later takes room that victims or ending wrappers free, before room that others could use now.
    is_free_now: bool,
    preference: (usize, i64),
    /// The node has free devices that the pod does not ask for, and that it might make unusable.
    has_other_devices: bool,
    /// In millionths of the node, summed over the pod's resources.
    free_fraction: u64,
    free_cpu: u64,
    /// Only for a pod that asks for nothing. Such pods are spread, since packing them would only crowd one node.
    pod_count: u64,
    id: NodeId,
}

fn scorer(snapshot: &NodeSnapshot, pod: &PodToPlace) -> impl Fn(&NodeView) -> Score {
    let (nodes, requirements) = (snapshot.nodes, pod.requirements);
    let (cpu, pods) = (nodes.column("cpu"), nodes.column(PODS));
    let sized = SmallVec::<[_; 4]>::from_iter(
        pod.request
            .iter()
            .map(|(column, _)| *column)
            .filter(|column| *column != pods),
    );
    let devices = (0..nodes.columns().len())
        .filter(|column| nodes.columns()[*column].is_extended)
        .map(Some);
    let other_devices = Vec::from_iter(devices.filter(|column| !sized.contains(column)));
    // Converting from 64 bits is many times quicker than from 128, and a score need not be exact.
    let short = |amount: i128| u64::try_from(amount).unwrap_or(u64::MAX);
    move |node: &NodeView| {
        let millionths = |column: &Option<usize>| {
            short(node.free(*column)) as f64 * 1e6 / short(node.allocatable(*column)) as f64
        };
        Score {
            is_free_now: !node.has_removed_pods(),
            preference: requirements.preference_score(&node.info.name, node.node),
            has_other_devices: other_devices.iter().any(|column| node.free(*column) > 0),
            free_fraction: sized.iter().map(|column| millionths(column) as u64).sum(),
            free_cpu: short(node.free(cpu)),
            pod_count: if sized.is_empty() {
                short(node.allocatable(pods) - node.free(pods))
            } else {
                0
            },
            id: node.id,
        }
    }
}

/// The nodes with room, best first. Filters run only on the nodes that the caller takes.
pub fn best_nodes<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace,
) -> impl Iterator<Item = (NodeView<'a>, usize)> {
    let (score, mut scores) = (scorer(snapshot, pod), Vec::new());
    nodes_with_resources(snapshot, pod).for_each(|node| scores.push(Reverse(score(&node))));
    let mut ranked = BinaryHeap::from(scores);
    let views = std::iter::from_fn(move || ranked.pop())
        .filter_map(|Reverse(score)| snapshot.view(score.id));
    views
        .map(|node| (room(pod, &node), node))
        .filter_map(|(room, node)| (room > 0).then_some((node, room)))
}

fn ranked<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace,
    nodes: impl Iterator<Item = (NodeView<'a>, usize)>,
) -> OpenNodes<'a> {
    let (score, mut found) = (scorer(snapshot, pod), Vec::from_iter(nodes));
    found.sort_by_cached_key(|(node, _)| score(node));
    found
}

/// The same as `best_nodes`, for a caller that takes them all.
pub fn ranked_nodes<'a>(snapshot: &NodeSnapshot<'a>, pod: &PodToPlace) -> OpenNodes<'a> {
    ranked(snapshot, pod, nodes_with_room(snapshot, pod))
}

/// The part of `ranked_nodes` that a plan with a required topology looks at: the nodes that come free, and others until
/// one domain has room for `count` pods.
pub fn ranked_for_plan<'a>(
    snapshot: &NodeSnapshot<'a>,
    pod: &PodToPlace,
    count: usize,
) -> OpenNodes<'a> {
    let mut sum = RoomCount::new(pod, count);
    let needed = nodes_with_room(snapshot, pod).take_while(|(node, room)| {
        let is_needed = node.has_removed_pods() || !sum.is_enough();
        sum.change(pod, node.id, 0, count.min(*room));
        is_needed
    });
    ranked(snapshot, pod, needed)
}

/// Enough nodes for `count` pods if there are any, each with its room, for a plan that counts on removed pods. The nodes
/// that come free are taken first. Plans are made again in each cycle, so this ranks only where it has a choice.
pub fn nodes_for_plan(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    count: usize,
) -> Vec<(NodeId, usize)> {
    let (mut found, mut freed, mut room_on_freed) = (Vec::new(), 0, 0);
    for (node, room) in nodes_with_room(snapshot, pod) {
        let room = room.min(count);
        if node.has_removed_pods() {
            (freed, room_on_freed) = (freed + 1, room_on_freed + room);
        } else if room_on_freed >= count
            || found.len() - freed >= PLAN_CANDIDATES.max(count - room_on_freed)
        {
            break;
        }
        found.push((node.id, room));
    }
    let mut spare = found
        .iter()
        .map(|(_, room)| room)
        .sum::<usize>()
        .saturating_sub(count);
    if spare == 0 {
        return found;
    }
    // Few nodes are to spare, so leaving out the worst is quicker than sorting all.
    let (choice, score) = (
        if room_on_freed >= count { 0 } else { freed },
        scorer(snapshot, pod),
    );
    let scored = found
        .drain(choice..)
        .filter_map(|(id, room)| Some((score(&snapshot.view(id)?), room)));
    let mut worst_first = BinaryHeap::from_iter(scored);
    while let Some((_, room)) = worst_first.peek().filter(|(_, room)| *room <= spare) {
        spare -= room;
        worst_first.pop();
    }
    // The worst that is left goes last, since it may not be filled.
    let worst = worst_first.pop();
    found.extend(
        worst_first
            .into_iter()
            .chain(worst)
            .map(|(score, room)| (score.id, room)),
    );
    found
}
