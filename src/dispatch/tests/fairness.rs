//! Shares between queues, and what a Queue's status says of them.

use muster_api::Reason;
use muster_api::testing::yaml;

use super::work::{group, size, work};
use super::world::World;

/// How many 1-CPU gangs each queue gets when all have plenty.
fn split<const N: usize>(world: &mut World, queues: [&str; N]) -> [usize; N] {
    queues
        .iter()
        .for_each(|queue| world.enqueue_many(&format!("{queue}-"), 20, &work(queue, 1, 1)));
    world.settle();
    queues.map(|queue| world.count_running(&format!("{queue}-")))
}

#[test]
fn room_beyond_guarantees_is_shared_by_weight() {
    let queues = [
        ("a", "weight: 3"),
        ("b", "guaranteed: {cpu: 4}"),
        ("c", "weight: 0"),
    ];
    assert_eq!(
        split(&mut World::new(&[16], &queues), ["a", "b", "c"]),
        [9, 7, 0]
    );
}

#[test]
fn a_parent_gets_no_more_for_having_more_children() {
    assert_eq!(
        split(&mut World::new(&[12], &[]), ["a.x", "a.y", "a.z", "b"]),
        [2, 2, 2, 6]
    );
}

#[test]
fn shares_are_equal_in_each_queues_dominant_resource() {
    let mut world = World::default();
    world.add_node(18, 9, "a");
    for (queue, cpu, gpu) in [("a", 4, 1), ("b", 1, 3)] {
        let mut work = work(queue, 1, 1);
        work.groups = vec![group(1, size(cpu, gpu))];
        world.enqueue_many(queue, 9, &work);
    }
    world.settle();
    assert_eq!((world.count_running("a"), world.count_running("b")), (3, 2));
}

#[test]
fn recent_usage_counts_against_a_queue_also_after_a_restart_and_fades() {
    for (half_life, restarts, pause, expected) in [
        ("0s", false, 0, [4, 4]),
        ("1h", false, 0, [2, 6]),
        ("1h", true, 0, [2, 6]),
        ("1h", true, 90_000, [4, 4]),
    ] {
        let mut world = World::new(
            &[8],
            &[
                ("root", &format!("usageHalfLife: {half_life}")),
                ("a", "{}"),
                ("b", "{}"),
            ],
        );
        world.submit("earlier", work("a", 8, 1).lasting(3600));
        world.pass(3600 + pause);
        if restarts {
            world.restart();
        }
        assert_eq!(
            split(&mut world, ["a", "b"]),
            expected,
            "{half_life} {restarts} {pause}"
        );
    }
}

#[test]
fn a_wrapper_must_fit_its_additional_queues_and_is_charged_once_to_what_they_share() {
    let mut world = World::new(&[16], &[("project", "max: {cpu: 3}")]);
    world.submit("first", work("a", 2, 1).also_in("project").lasting(10));
    world.submit("second", work("b", 2, 1).also_in("project"));
    let (reason, message) = world.why("second");
    assert!(reason == Reason::QueueMaxReached && message.starts_with("queue root.project"));
    assert_eq!(
        ["a", "project", "root"].map(|queue| world.status(queue).usage["cpu"].milli()),
        [2000; 3]
    );
    world.pass(10);
    assert_eq!(world.running(), ["second"]);
}

#[test]
fn a_guarantee_of_an_additional_queue_is_reclaimed() {
    let mut world = World::new(&[4], &[("tree.x", "guaranteed: {cpu: 2}")]);
    world.submit("borrower", work("a", 4, 1).also_in("tree.y"));
    world.submit("owner", work("a", 2, 1).also_in("tree.x"));
    assert_eq!(world.victims, ["borrower"]);
}

#[test]
fn status_shows_what_is_borrowed_and_the_fair_share_of_queues_with_work() {
    let queues = [
        ("a", "guaranteed: {cpu: 2}"),
        ("b", "weight: 3"),
        ("idle", "guaranteed: {cpu: 1}"),
    ];
    let mut world = World::new(&[10], &queues);
    world.submit("a", work("a", 7, 1));
    assert_eq!(
        (world.status("a").borrowed, world.status("a").fair_share),
        (yaml("cpu: 5"), yaml("cpu: 10"))
    );
    world.submit("b", work("b", 4, 1));
    assert_eq!(
        ["a", "b", "idle"].map(|queue| world.status(queue).fair_share),
        ["cpu: 4", "cpu: 6", "{}"].map(yaml)
    );
}

#[test]
fn a_queue_says_where_it_contradicts_itself_or_its_parent() {
    let queues = [
        ("a", "{max: {cpu: 4}, maxPriority: 5}"),
        ("a.x", "{guaranteed: {cpu: 3}, max: {cpu: 2}}"),
        ("a.y", "{guaranteed: {cpu: 3}, maxPriority: 9}"),
        (
            "b",
            "policy: {name: BestEffort, parameters: {patience: 1m}}",
        ),
    ];
    let world = World::new(&[], &queues);
    let promised = "the children of root.a are guaranteed cpu 5 together, more than its max of 4, so theirs are scaled down";
    assert_eq!(world.status("a").warnings, [promised]);
    assert_eq!(
        world.status("a.x").warnings,
        ["guaranteed cpu 3 is above its own max of 2", promised]
    );
    assert_eq!(
        world.status("a.y").warnings,
        ["maxPriority 9 is above root.a's 5", promised]
    );
    let ignored = "spec.policy.parameters.patience is ignored: BestEffort has no such parameter";
    assert_eq!(world.status("b").warnings, [ignored]);
}
