//! The domains in which all task groups of a gang could run together, in the order in which they are tried.

use std::collections::BTreeMap;

use muster_api::Labels;
use muster_workload::item::MAX_PODS;

use super::scan::nodes_with_room;
use super::view::{NodeSnapshot, PodToPlace};
use crate::model::{path_labels, path_of};

/// Each group may have room alone where they do not all fit together. So many of the tightest domains are tried then, and
/// so many of the largest.
const TRIED_AT_EACH_END: usize = 8;

/// The domains with these labels as their path, the tightest first, and then those of elastic pools. If no domain has room for
/// each group, the one that is nearest to it comes last. No count may be 0.
pub fn shared_domains(
    snapshot: &NodeSnapshot,
    pods: &[(PodToPlace, usize)],
    keys: &[String],
) -> Vec<Labels> {
    let mut rooms = BTreeMap::<Vec<&str>, Vec<usize>>::new();
    for (index, (pod, _)) in pods.iter().enumerate() {
        for (node, room) in nodes_with_room(snapshot, pod) {
            if let Some(path) = keys.iter().map(|key| node.label(key)).collect() {
                let of_groups = rooms.entry(path).or_insert_with(|| vec![0; pods.len()]);
                of_groups[index] += room.min(MAX_PODS as usize);
            }
        }
    }
    // In thousandths of what each group needs.
    let fractions = |rooms: &[usize]| {
        Vec::from_iter(
            rooms
                .iter()
                .zip(pods)
                .map(|(room, (_, count))| room * 1000 / count),
        )
    };
    let scarcest = rooms
        .iter()
        .map(|(path, rooms)| (fractions(rooms).into_iter().min().unwrap_or(0), path));
    let mut ranked = Vec::from_iter(scarcest);
    ranked.sort();
    let enough = &ranked[ranked.partition_point(|(fraction, _)| *fraction < 1000)..];
    let largest = enough
        .len()
        .saturating_sub(TRIED_AT_EACH_END)
        .max(TRIED_AT_EACH_END);
    let tried = enough
        .iter()
        .take(TRIED_AT_EACH_END)
        .chain(enough.iter().skip(largest));
    let labels = |(_, path): &(usize, &Vec<&str>)| {
        Labels::from_iter(
            keys.iter()
                .cloned()
                .zip(path.iter().map(|value| (*value).to_owned())),
        )
    };
    let of_pools = snapshot
        .pools
        .iter()
        .filter_map(|pool| Some(path_labels(keys, &path_of(keys, &pool.node_labels)?)));
    let nearest = ranked.last().filter(|_| enough.is_empty());
    tried
        .map(labels)
        .chain(of_pools)
        .chain(nearest.map(labels))
        .collect()
}
