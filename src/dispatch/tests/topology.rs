//! Topology in levels: domains, slices, ranks and replacements.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::testing::yaml;
use muster_workload::view::Pod;

use super::manifests::{Cluster, assert_says, item, job};
use super::properties::rng;

/// A node's name is its block, its rack and a number. Each node takes one pod.
fn racks(sizes: &[(&str, usize)]) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.set_queue("topologyLevels: [block, rack, kubernetes.io/hostname]");
    for (rack, size) in sizes {
        (0..*size).for_each(|index| {
            cluster.add_node(
                &format!("{rack}{index}"),
                1,
                &format!("block: {}, rack: {}", &rack[..1], &rack[1..]),
            )
        });
    }
    cluster
}

/// How many pods each rack would get.
fn by_rack(cluster: &Cluster, items: &[String]) -> String {
    let mut counts = BTreeMap::<String, u32>::new();
    for group in cluster.clone().submit("w", items).unwrap().items.concat() {
        group
            .nodes
            .iter()
            .for_each(|(node, count)| *counts.entry(node[..2].into()).or_default() += count);
    }
    Vec::from_iter(counts.iter().map(|(rack, count)| format!("{rack}={count}"))).join(" ")
}

fn workers(pods: usize, topology: &str) -> [String; 1] {
    [item("w", pods, "", &format!("{{{topology}}}"))]
}

fn start(
    cluster: &mut Cluster,
    indexes: impl IntoIterator<Item = usize>,
) -> BTreeMap<u32, Arc<Pod>> {
    cluster.create_pods("w", 0, indexes);
    let released = cluster.release("w");
    released.iter().for_each(|pod| cluster.bind("w", pod));
    released
        .into_iter()
        .map(|pod| (pod.rank.unwrap().index, pod))
        .collect()
}

fn lose_node_of(cluster: &mut Cluster, pod: &Pod) {
    cluster
        .dispatcher
        .set_node(pod.node.as_ref().unwrap(), None);
    cluster.delete_pod("w", pod);
}

#[test]
fn racks_of_the_same_name_in_different_blocks_are_different_domains() {
    let mut cluster = racks(&[("ap", 2), ("bp", 2)]);
    assert_says(
        &cluster.outcome(&workers(3, "key: rack")),
        "room for 2 of 3 pods that ask for cpu 1 each, within one value of rack",
    );
    assert_eq!(
        cluster.submit("w", &workers(2, "key: rack")).unwrap().items[0][0]
            .domain
            .as_deref(),
        Some("a/p")
    );
    assert_eq!(
        start(&mut cluster, 0..2)[&0].pin.as_deref(),
        Some(&yaml("{block: a, rack: p}"))
    );
}

#[test]
fn a_gang_takes_the_tightest_domain_and_in_it_as_few_racks_as_it_can() {
    let cluster = racks(&[("ap", 4), ("aq", 4), ("bp", 1), ("bq", 2), ("br", 4)]);
    assert_eq!(by_rack(&cluster, &workers(2, "key: rack")), "bq=2");
    assert_eq!(by_rack(&cluster, &workers(4, "key: rack")), "br=4");
    assert_eq!(by_rack(&cluster, &workers(5, "key: block")), "bp=1 br=4");
    assert_eq!(by_rack(&cluster, &workers(8, "key: block")), "ap=4 aq=4");
}

#[test]
fn a_preferred_topology_climbs_level_by_level() {
    let cluster = racks(&[("ap", 3), ("aq", 2), ("bp", 4)]);
    let preferred = |pods| by_rack(&cluster, &workers(pods, "key: rack, mode: Preferred"));
    assert_eq!(
        [preferred(4), preferred(5), preferred(7)],
        ["bp=4", "ap=3 aq=2", "ap=3 aq=2 bp=2"]
    );
}

#[test]
fn a_wrappers_topology_keeps_all_of_its_groups_and_later_items_together() {
    let mut cluster = racks(&[("ap", 2), ("aq", 1), ("bp", 2), ("bq", 2)]);
    let items = [
        item("a", 2, "", "{key: rack}"),
        item("b", 2, "", "{key: rack}"),
    ];
    assert_eq!(by_rack(&cluster, &items), "ap=2 bp=2");
    cluster.topology = Some(yaml("key: block"));
    assert_eq!(by_rack(&cluster, &items), "bp=2 bq=2");
    assert_says(
        &cluster.outcome(&[job("a", 3, ""), job("b", 2, "")]),
        "within one value of block",
    );
    let later = job("b", 4, "").replacen('{', "{after: [a], ", 1);
    assert_eq!(by_rack(&cluster, &[job("a", 1, ""), later]), "bp=1");
    cluster.topology = Some(yaml("{key: rack, mode: Preferred}"));
    assert_eq!(
        by_rack(&cluster, &[job("a", 3, ""), job("b", 1, "")]),
        "bp=2 bq=2"
    );
}

#[test]
fn slices_are_never_split_and_neighbouring_ranks_are_neighbours() {
    let mut cluster = racks(&[("ap", 3), ("aq", 3), ("ar", 5)]);
    let in_pairs = |pods| workers(pods, "key: block, slice: {size: 2, key: rack}");
    assert_says(
        &cluster.outcome(&in_pairs(10)),
        "room for 8 of 10 pods that ask for cpu 1 each, within one value of block, in slices of 2",
    );
    assert_says(
        &racks(&[("ap", 1)]).outcome(&in_pairs(2)),
        "NodesFull: even when empty, nodes have room for 0 of 2",
    );
    cluster.submit("w", &in_pairs(8)).unwrap();
    let mut pods = start(&mut cluster, [5, 2, 7]);
    pods.extend(start(&mut cluster, [0, 6, 1, 4, 3]));
    let nodes = Vec::from_iter(pods.values().map(|pod| pod.node.clone().unwrap()));
    assert_eq!(
        nodes,
        ["ap0", "ap1", "aq0", "aq1", "ar0", "ar1", "ar2", "ar3"]
    );
    assert_eq!(pods[&2].pin.as_deref(), Some(&yaml("{block: a, rack: q}")));
}

#[test]
fn a_lost_node_is_replaced_within_its_slices_rack_or_not_at_all() {
    let mut cluster = racks(&[("ap", 3), ("aq", 2), ("ar", 1)]);
    cluster
        .submit("w", &workers(4, "key: block, slice: {size: 2, key: rack}"))
        .unwrap();
    let pods = start(&mut cluster, 0..4);
    lose_node_of(&mut cluster, &pods[&3]);
    lose_node_of(&mut cluster, &pods[&0]);
    let new = start(&mut cluster, [3, 0]);
    assert_eq!(new[&0].node.as_deref(), Some("ap2"));
    assert_eq!((&new[&3].node, &new[&3].pin), (&None, &pods[&3].pin));
}

#[test]
fn a_slice_that_has_lost_all_of_its_nodes_stays_gated_until_a_rack_can_take_it_whole() {
    let mut cluster = racks(&[("ap", 2), ("aq", 2), ("ar", 1), ("as", 1)]);
    cluster
        .submit("w", &workers(4, "key: block, slice: {size: 2, key: rack}"))
        .unwrap();
    let pods = start(&mut cluster, 0..4);
    (0..2).for_each(|index| lose_node_of(&mut cluster, &pods[&index]));
    assert!(start(&mut cluster, 0..2).is_empty());
    cluster.add_node("as1", 1, "block: a, rack: s");
    assert_eq!(
        Vec::from_iter(
            start(&mut cluster, [])
                .values()
                .map(|pod| cluster.label(pod, "rack"))
        ),
        ["s", "s"]
    );
}

#[test]
fn a_gang_is_admitted_exactly_if_a_block_holds_its_slices_and_takes_the_tightest() {
    let (mut admitted, mut refused) = (0, 0);
    for case in 0..300 {
        let rng = &mut rng(case);
        let sizes = ["ap", "aq", "ar", "bp", "bq", "cp"].map(|rack| (rack, rng.usize(0..7)));
        let (mut cluster, size, slices) = (racks(&sizes), rng.usize(1..4), rng.usize(1..5));
        let room = |block: &str| {
            sizes
                .iter()
                .filter(|(rack, _)| rack.starts_with(block))
                .map(|(_, nodes)| nodes / size)
                .sum::<usize>()
        };
        let tightest = ["a", "b", "c"]
            .map(room)
            .into_iter()
            .filter(|room| *room >= slices)
            .min();
        let outcome = cluster.submit(
            "w",
            &workers(
                size * slices,
                &format!("key: block, slice: {{size: {size}, key: rack}}"),
            ),
        );
        assert_eq!(
            outcome
                .as_ref()
                .ok()
                .map(|found| room(found.items[0][0].domain.as_ref().unwrap())),
            tightest,
            "case {case}"
        );
        if outcome.is_err() {
            refused += 1;
            continue;
        }
        let mut indexes = Vec::from_iter(0..size * slices);
        rng.shuffle(&mut indexes);
        let pods = BTreeMap::from_iter(
            indexes
                .chunks(3)
                .flat_map(|some| start(&mut cluster, some.iter().copied())),
        );
        let nodes = Vec::from_iter(pods.values().map(|pod| pod.node.clone().unwrap()));
        assert!(
            nodes.len() == indexes.len() && nodes.is_sorted_by(|a, b| a < b),
            "case {case}: {nodes:?}"
        );
        assert!(
            nodes
                .chunks(size)
                .all(|slice| slice.iter().all(|node| node[..2] == slice[0][..2])),
            "case {case}"
        );
        admitted += 1;
    }
    assert!(admitted > 50 && refused > 30);
}

#[test]
fn pods_that_count_on_a_pool_take_its_nodes_as_they_come() {
    let mut cluster = Cluster::default();
    cluster.set_queue("elasticPools: [nodeLabels: {pool: spot}]");
    cluster.submit("w", &[job("w", 2, "")]).unwrap();
    cluster.add_node("new", 2, "pool: spot");
    cluster.set_queue("{}");
    assert_says(&cluster.outcome(&[job("other", 1, "")]), "NodesFull");
}

#[test]
fn a_group_without_pods_holds_up_no_plan() {
    let mut cluster = racks(&[("ap", 2)]);
    cluster.submit("first", &[job("w", 1, "")]).unwrap();
    assert_says(
        &cluster.outcome(&[item("none", 0, "", "{key: rack}"), job("w", 2, "")]),
        "room for 1 of 2",
    );
}

#[test]
fn selectors_and_domains_follow_nodes_that_are_relabelled_or_added() {
    let mut cluster = racks(&[("ax", 1), ("az", 1)]);
    let (together, selecting) = (
        workers(2, "key: rack"),
        [job("w", 1, "nodeSelector: {block: b}")],
    );
    let in_place = |cluster: &mut Cluster, items| cluster.submit("w", items).is_ok();
    assert!(!in_place(&mut cluster, &together) && !in_place(&mut cluster, &selecting));

    cluster.add_node("az0", 1, "block: a, rack: x");
    assert_eq!(cluster.outcome(&together), "ax0=1 az0=1");
    cluster.add_node("new", 1, "block: b, rack: x");
    assert_eq!(cluster.outcome(&selecting), "new=1");
}
