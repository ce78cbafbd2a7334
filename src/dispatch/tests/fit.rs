//! Node fit: topology, and the heuristic against exhaustive search.

use muster_api::{Reason, TopologyMode};

use super::properties::rng;
use super::work::{GPU, Work, group, size, work};
use super::world::World;

/// Zone a has 4 CPUs and zone b has 6, in nodes of 2.
fn zones() -> World {
    let mut world = World::default();
    ["a", "b", "a", "b", "b"]
        .iter()
        .for_each(|zone| world.add_node(2, 0, zone));
    world
}

#[test]
fn a_required_topology_takes_the_smallest_zone_that_is_enough_or_waits() {
    let mut world = zones();
    world.submit("first", work("a", 2, 2).in_one_zone(TopologyMode::Required));
    world.submit("second", work("a", 1, 2).lasting(10));
    world.end("first");
    world.submit("third", work("a", 3, 2).in_one_zone(TopologyMode::Required));
    assert!(
        world.why("third").0 == Reason::NodesFull
            && world.why("third").1.contains("within one value of zone")
    );
    world.pass(10);
    let pins = world.wrappers["third"]
        .pods
        .iter()
        .map(|(_, pod)| pod.pin.as_deref().cloned());
    assert_eq!(
        Vec::from_iter(pins),
        vec![Some([("zone".into(), "b".into())].into()); 3]
    );
}

#[test]
fn a_preferred_topology_spills_over_only_when_it_must() {
    for (pods, expected) in [(3, &["n1", "n3", "n4"][..]), (4, &["n0", "n1", "n3", "n4"])] {
        let mut world = zones();
        world.submit("w", work("a", pods, 2).in_one_zone(TopologyMode::Preferred));
        let mut nodes = world.nodes_of("w");
        nodes.sort_unstable();
        assert_eq!(nodes, expected);
        assert!(
            world.wrappers["w"]
                .pods
                .iter()
                .all(|(_, pod)| pod.pin.is_none())
        );
    }
}

#[test]
fn a_group_grows_only_within_its_zone_also_after_a_restart() {
    let mut world = zones();
    world.submit(
        "w",
        work("a", 1, 2)
            .growing_to(5)
            .in_one_zone(TopologyMode::Required),
    );
    world.restart();
    world.settle();
    assert_eq!(world.nodes_of("w"), ["n0", "n2"]);
}

fn can_be_packed(pods: &[[u32; 2]], free: &mut [[u32; 2]]) -> bool {
    let Some(([cpu, gpu], rest)) = pods.split_first() else {
        return true;
    };
    (0..free.len()).any(|node| {
        let before = free[node];
        if before[0] < *cpu || before[1] < *gpu || free[..node].contains(&before) {
            return false;
        }
        free[node] = [before[0] - cpu, before[1] - gpu];
        let packs = can_be_packed(rest, free);
        free[node] = before;
        packs
    })
}

/// Only gangs that take at least 70% of one resource are counted, since the rest are easy. A false fit would also fail
/// the world's own check of its nodes.
#[test]
fn node_fit_is_never_wrong_and_seldom_misses_what_exhaustive_search_finds() {
    let (mut rng, mut feasible, mut missed) = (rng(0), 0, 0);
    while feasible < 1000 {
        let mut nodes: Vec<_> = (0..rng.usize(2..=5))
            .map(|_| [rng.u32(4..=12), rng.u32(0..=8)])
            .collect();
        let groups: Vec<_> = (0..rng.usize(2..=4))
            .map(|_| (rng.u32(1..=3), [rng.u32(1..=6), rng.u32(0..=4)]))
            .collect();
        let pods: Vec<_> = groups
            .iter()
            .flat_map(|(count, pod)| vec![*pod; *count as usize])
            .collect();
        let total =
            |all: &[[u32; 2]], resource: usize| all.iter().map(|one| one[resource]).sum::<u32>();
        let fullest =
            [0, 1].map(|resource| 100 * total(&pods, resource) / total(&nodes, resource).max(1));
        if !(70..=100).contains(&fullest[0].max(fullest[1])) {
            continue;
        }
        let mut world = World::default();
        nodes
            .iter()
            .for_each(|[cpu, gpu]| world.add_node(*cpu, *gpu, "a"));
        let groups = groups
            .iter()
            .map(|(count, [cpu, gpu])| group(*count, size(*cpu, *gpu)))
            .collect();
        world.submit(
            "w",
            Work {
                groups,
                ..work("a", 1, 1)
            },
        );
        let (fits, can_fit) = (world.start("w").is_some(), can_be_packed(&pods, &mut nodes));
        assert!(can_fit || !fits, "cpu and {GPU}: {pods:?} on {nodes:?}");
        feasible += u32::from(can_fit);
        missed += u32::from(can_fit && !fits);
    }
    println!("node fit missed {missed} of {feasible} gangs that can be packed");
    assert!(missed * 100 <= feasible * 3);
}

#[test]
fn a_topology_key_that_the_nodes_lack_is_named() {
    let mut world = World::new(&[4], &[]);
    let typo = work("a", 2, 1).with_topology(&[], "null", "key: zoen");
    world.submit("typo", typo);
    world.submit(
        "elsewhere",
        work("a", 2, 1).in_one_zone(TopologyMode::Required).on("n9"),
    );
    assert!(
        world
            .why("typo")
            .1
            .starts_with("no node has the label zoen, which is the topology key")
    );
    assert!(
        world
            .why("elsewhere")
            .1
            .starts_with("no node matches the node selector and affinity")
    );
}
