//! A queue gets its guarantee whoever holds the room, and no queue gains one that it was not given.

use muster_api::Reason;
use muster_api::testing::yaml;
use muster_workload::view::Namespace;

use super::work::{size, work};
use super::world::{GRACE, World};
use crate::Queues;

const HALF: &str = "guaranteed: {cpu: 4}";

fn queues(specs: &[(&str, &str)]) -> Queues {
    World::new(&[], specs).dispatcher.queues().clone()
}

fn refusal(queues: &Queues, queue: &str, namespace: &Namespace) -> Option<(Reason, String)> {
    queues
        .check_new_work(queue, "team", namespace)
        .err()
        .map(|why| (why.reason, why.message))
}

#[test]
fn a_queue_with_children_takes_new_work_only_if_it_says_so() {
    let queues = queues(&[
        ("a", "{}"),
        ("a.x.deep", "{}"),
        ("ab", "{}"),
        ("b", "acceptsWork: true"),
        ("b.x", "{}"),
    ]);
    let reason = |queue| refusal(&queues, queue, &Namespace::default()).map(|(reason, _)| reason);
    assert_eq!(reason("root.a"), Some(Reason::QueueClosed));
    assert_eq!(
        ["root.a.x.deep", "root.ab", "root.b"].map(reason),
        [None; 3]
    );
}

#[test]
fn the_implicit_queue_is_closed_to_a_namespace_that_has_been_given_another() {
    const OURS: &str = "namespaceSelector: {matchLabels: {team: ours}}";
    const THEIRS: &str = "namespaceSelector: {matchLabels: {team: theirs}}";
    let given = |specs: &[(&str, &str)], annotation: Option<&str>| {
        let namespace = Namespace {
            labels: yaml("team: ours"),
            default_queue: annotation.map(Into::into),
        };
        refusal(&queues(specs), "root.default", &namespace).map(|(_, message)| message)
    };
    let closed = |queue| {
        Some(format!(
            "namespace team has the queue {queue}, so root.default is closed to it"
        ))
    };
    assert_eq!(given(&[], Some("a")), closed("root.a"));
    assert_eq!(given(&[("a", OURS)], None), closed("root.a"));
    assert_eq!(given(&[("a", OURS)], Some("default")), None);
    assert_eq!(
        given(&[("a", OURS), ("a.x", THEIRS), ("a.y", "{}")], None),
        closed("root.a.y")
    );
    assert_eq!(
        given(
            &[("a", THEIRS), ("a.x", OURS), ("b", "{}"), ("root", OURS)],
            None
        ),
        None
    );
    assert_eq!(given(&[("a", OURS), ("default", "{}")], Some("a")), None);
}

#[test]
fn a_child_reclaims_from_work_in_its_parent_and_never_the_other_way() {
    let parent = "{acceptsWork: true, guaranteed: {cpu: 8}}";
    let mut world = World::new(&[8], &[("a", parent), ("a.x", HALF), ("a.y", HALF)]);
    world.submit("parent", work("a", 4, 2));
    world.submit("child", work("a.x", 1, 2));
    world.pass(1000);
    assert_eq!((world.running(), world.victims.len()), (vec!["child"], 1));
}

#[test]
fn free_room_goes_to_a_child_before_older_work_in_its_parent() {
    let mut world = World::new(&[4], &[("a", "acceptsWork: true"), ("a.x", HALF)]);
    world.enqueue("a-parent", work("a", 1, 4));
    world.submit("child", work("a.x", 1, 4));
    assert_eq!((world.running(), world.victims.len()), (vec!["child"], 0));
}

#[test]
fn a_childs_guarantee_does_not_lift_its_parents() {
    let mut world = World::new(
        &[8],
        &[
            ("a", "guaranteed: {cpu: 2}"),
            ("a.x", "guaranteed: {cpu: 32}"),
            ("b", HALF),
        ],
    );
    world.enqueue_many("b", 4, &work("b", 1, 2));
    world.pass(1);
    world.submit("grab", work("a.x", 2, 2));
    assert!(world.victims.is_empty());
    world.end("grab");
    world.submit("fair", work("a.x", 1, 2));
    world.pass(GRACE);
    assert_eq!((world.count_running("fair"), world.victims.len()), (1, 1));
}

#[test]
fn children_share_their_parents_guarantee_in_proportion_in_whatever_order_they_are_defined() {
    let mut specs = [
        ("a", "guaranteed: {cpu: 6}"),
        ("a.x.deep", "guaranteed: {cpu: 8, example.com/gpu: 1}"),
        ("a.y", "guaranteed: {cpu: 4}"),
    ];
    for _ in 0..specs.len() {
        specs.rotate_left(1);
        let mut queues = queues(&specs);
        let granted = |queues: &Queues| {
            ["root.a", "root.a.x.deep", "root.a.y"].map(|q| queues.guarantee(q).clone())
        };
        assert_eq!(granted(&queues), [size(6, 0), size(4, 0), size(2, 0)]);
        queues.set("root.a", None);
        assert_eq!(granted(&queues), [size(12, 1), size(8, 1), size(4, 0)]);
    }
}

#[test]
fn the_pods_of_a_wrapper_that_is_gone_are_reclaimed() {
    let mut world = World::new(&[8], &[("a", HALF), ("b", HALF)]);
    world.submit("gone", work("b", 4, 2));
    world.orphan("gone");
    world.submit("owner", work("a", 1, 2));
    world.pass(GRACE);
    assert_eq!(
        (world.running(), world.victims.clone()),
        (vec!["owner"], vec!["gone".into()])
    );
}

/// The owner stands on n0, and six borrowers fill the other three nodes.
fn drained(spec: &str) -> World {
    let mut world = World::new(&[2; 4], &[("a", spec), ("b", HALF)]);
    world.submit("owner", work("a", 1, 2));
    world.enqueue_many("b", 8, &work("b", 1, 1));
    world.pass(1);
    world.drain("n0");
    world.pass(100);
    world
}

#[test]
fn a_replacement_reclaims_as_its_gang_would_and_keeps_the_room_that_it_clears() {
    let world = drained(HALF);
    assert_eq!(
        (
            world.nodes_of("owner").len(),
            world.victims.len(),
            world.count_running("b")
        ),
        (1, 2, 4)
    );
    assert_eq!(world.wrappers["owner"].starts.len(), 1);
}

#[test]
fn a_replacement_evicts_nothing_that_its_gang_could_not() {
    for spec in [
        "guaranteed: {cpu: 1}",
        "{guaranteed: {cpu: 4}, preemption: {reclaim: false}}",
    ] {
        let world = drained(spec);
        assert_eq!(
            (world.nodes_of("owner").len(), world.victims.len()),
            (0, 0),
            "{spec}"
        );
    }
}

/// Three teams are each guaranteed 2 CPUs in each of two zones of 6.
fn teams_by_zone() -> World {
    let mut world = World::default();
    for zone in ["east", "west"] {
        world.add_node(6, 0, zone);
        for team in ["a", "b", "c"] {
            let spec = format!("{{nodeSelector: {{zone: {zone}}}, guaranteed: {{cpu: 2}}}}");
            world.set_queue(&format!("{team}.{zone}"), yaml(&spec));
        }
    }
    world
}

#[test]
fn an_idle_guarantee_on_other_nodes_shields_no_borrower() {
    let mut world = teams_by_zone();
    world.enqueue_many("a", 2, &work("a.east", 1, 2).on("n0"));
    world.submit("b", work("b.east", 1, 2).on("n0"));
    assert_eq!(world.status("a").borrowed, size(2, 0).to_list());
    world.submit("c", work("c.east", 1, 2).on("n0"));
    world.pass(1000);
    assert_eq!(
        (
            world.count_running("a"),
            world.count_running("c"),
            world.victims.len()
        ),
        (1, 1, 1)
    );
}

#[test]
fn an_idle_guarantee_on_other_nodes_gives_no_right_to_evict() {
    let mut world = teams_by_zone();
    world.enqueue_many("a", 2, &work("a.east", 1, 2).on("n0"));
    world.pass(1);
    world.enqueue_many("b", 2, &work("b.east", 1, 2).on("n0"));
    world.pass(1000);
    assert_eq!(
        (
            world.count_running("a"),
            world.count_running("b"),
            world.victims.len()
        ),
        (2, 1, 0)
    );
}

#[test]
fn small_guaranteed_gangs_keep_off_the_node_that_a_large_guaranteed_one_waits_for() {
    let mut world = World::new(&[4, 4], &[("a", HALF), ("b", HALF)]);
    world.submit("first", work("b", 1, 2).on("n0").lasting(15));
    world.submit("second", work("b", 1, 1).on("n1").lasting(1000));
    world.submit("large", work("a", 1, 4));
    for index in 0..10 {
        world.submit(&format!("small{index}"), work("b", 1, 1).lasting(20));
        world.pass(20);
    }
    assert_eq!(
        (world.start("large"), world.start("small0")),
        (Some(15), Some(3))
    );
}
