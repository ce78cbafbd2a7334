//! Reservations, and what may pass them.

use muster_api::Reason;

use super::work::work;
use super::world::{World, key, time};
use crate::PendingGang;

/// Four nodes that a one-node gang leaves every ten seconds, with more of those behind a gang of four.
fn stream(policy: &str) -> World {
    let mut world = World::new(&[1; 4], &[("a", &format!("policy: {{name: {policy}}}"))]);
    (1..=4).for_each(|index| {
        world.submit(
            &format!("first{index}"),
            work("a", 1, 1).lasting(10 * index),
        )
    });
    world.submit("large", work("a", 4, 1).lasting(10));
    world.enqueue_many("small", 20, &work("a", 1, 1).lasting(40));
    world.pass(100);
    world
}

#[test]
fn a_large_gang_starts_in_an_endless_stream_of_small_ones_that_declare_no_run_time() {
    let world = stream("Backfill");
    assert_eq!(
        (world.start("large"), world.start("small00")),
        (Some(43), Some(53))
    );
}

#[test]
fn under_best_effort_the_small_ones_keep_passing() {
    let world = stream("BestEffort");
    assert_eq!(
        (world.start("large"), world.start("small00")),
        (None, Some(10))
    );
}

fn behind_a_large_gang(policy: &str) -> World {
    let mut world = World::new(&[1; 4], &[("a", &format!("policy: {{name: {policy}}}"))]);
    world.submit("first", work("a", 1, 1).declaring(100));
    world.submit("large", work("a", 4, 1));
    world.submit("long", work("a", 1, 1).declaring(99));
    world.submit("silent", work("a", 1, 1).lasting(5));
    world.submit("short", work("a", 1, 1).declaring(96));
    world
}

#[test]
fn only_work_that_ends_in_time_passes_a_reservation() {
    let mut world = behind_a_large_gang("Backfill");
    assert_eq!(world.running(), ["first", "short"]);
    let message = format!(
        "the room that it needs is reserved for team/large; it could go first if its timeouts.run ended by {}",
        time(100)
    );
    assert_eq!(world.why("long"), (Reason::RoomReserved, message));
    world.pass(100);
    assert_eq!(world.start("large"), Some(100));
}

#[test]
fn under_strict_nothing_passes_until_the_first_leaves_the_line() {
    let mut world = behind_a_large_gang("Strict");
    assert_eq!(world.running(), ["first"]);
    assert_eq!(
        world.why("short").1,
        "team/large is ahead of it, and the queue's policy is Strict"
    );
    world.end("large");
    world.settle();
    assert_eq!(world.running(), ["first", "long", "short", "silent"]);
}

#[test]
fn under_strict_nothing_passes_a_gang_that_is_preempting() {
    let mut world = World::new(
        &[4, 1],
        &[(
            "a",
            "{policy: {name: Strict}, preemption: {lowerPriority: true}}",
        )],
    );
    world.submit("low", work("a", 1, 4));
    world.submit("urgent", work("a", 1, 4).priority(1));
    world.submit("small", work("a", 1, 1));
    assert_eq!(world.start("small"), None);
}

#[test]
fn work_on_other_nodes_passes_with_no_run_time() {
    let mut world = World::new(&[4, 1], &[]);
    world.submit("first", work("a", 1, 2));
    world.submit("large", work("a", 1, 4));
    world.submit("small", work("a", 1, 1));
    world.submit("second", work("a", 1, 1));
    assert_eq!(
        (world.running(), world.nodes_of("small")),
        (vec!["first", "small"], vec!["n1"])
    );
}

#[test]
fn a_reservation_keeps_quota_as_well_as_nodes() {
    let mut world = World::new(&[16], &[("a", "max: {cpu: 4}")]);
    world.submit("first", work("a", 1, 2).lasting(10));
    world.submit("large", work("a", 3, 1));
    world.enqueue_many("small", 2, &work("a", 1, 1));
    world.pass(1);
    assert_eq!(world.running(), ["first", "small00"]);
    world.pass(10);
    assert_eq!(world.running(), ["large", "small00"]);
}

#[test]
fn an_urgent_gang_starts_at_once_beside_a_thousand_that_wait_for_another_node() {
    let mut world = World::new(&[1, 1], &[]);
    world.enqueue_many("low", 1000, &work("a", 1, 1).on("n0"));
    world.pass(1);
    let tries = world.scheduler().tries();
    world.submit("urgent", work("a", 1, 1).on("n1").priority(9));
    assert_eq!(world.running(), ["low00", "urgent"]);
    assert!(world.scheduler().tries() - tries <= 3);
}

#[test]
fn a_gang_that_can_never_fit_says_so_and_blocks_nobody() {
    let mut world = World::new(
        &[4, 4],
        &[("a", "{max: {cpu: 10}, policy: {name: Strict}}")],
    );
    world.submit("first", work("a", 1, 4));
    world.submit("many", work("a", 3, 3));
    world.submit("wide", work("a", 1, 8));
    world.submit("small", work("a", 1, 1));
    assert_eq!(world.running(), ["first", "small"]);
    assert!(
        world
            .why("many")
            .1
            .starts_with("even when empty, nodes have room for 2 of 3 pods")
    );
    assert!(world.why("wide").1.starts_with("no node is large enough"));
    world.add_node(8, 0, "a");
    world.explain();
    assert_eq!(world.why("many").0, Reason::QueueMaxReached);
}

#[test]
fn no_reservation_keeps_another_queue_from_its_guarantee() {
    let mut world = World::new(&[4], &[("b", "guaranteed: {cpu: 1}")]);
    world.submit("first", work("a", 1, 1));
    world.submit("large", work("a", 1, 4));
    world.enqueue_many("b", 2, &work("b", 1, 1));
    world.submit("later", work("a", 1, 1));
    assert!(world.running().contains(&"b00") && !world.running().contains(&"later"));
}

#[test]
fn a_reservation_gives_way_to_a_queue_with_less_until_its_patience_ends() {
    let mut world = World::new(
        &[4],
        &[("a", "policy: {name: Backfill, parameters: {patience: 1m}}")],
    );
    world.submit("first", work("a", 1, 2));
    world.submit("large", work("a", 1, 4));
    world.submit("early", work("b", 1, 1).lasting(5));
    world.pass(60);
    world.submit("late", work("b", 1, 1));
    assert_eq!(
        (world.start("early"), world.why("late").0),
        (Some(2), Reason::RoomReserved)
    );
}

#[test]
fn an_elastic_group_grows_into_no_reserved_room_and_grows_on_when_that_is_free() {
    let mut world = World::new(&[8], &[]);
    world.submit("first", work("a", 1, 4));
    world.enqueue("elastic", work("a", 1, 1).growing_to(3));
    world.enqueue("large", work("a", 1, 7));
    world.pass(1);
    assert_eq!(world.nodes_of("elastic").len(), 1);
    world.end("large");
    world.settle();
    assert_eq!(world.nodes_of("elastic").len(), 3);
}

/// Each of the two must agree on which is ahead, or they take the queue's reservation from one another without end.
#[test]
fn a_returning_gang_that_does_not_fit_yet_goes_before_a_higher_priority() {
    let mut world = World::new(&[8], &[("a", "max: {cpu: 2}")]);
    world.submit("last-pod", work("a", 1, 1).lasting(10));
    world.submit("urgent", work("a", 2, 1).priority(1));
    world.enqueue("stream", work("a", 2, 1));
    let pending = world
        .scheduler()
        .pending()
        .get(&key("stream"))
        .cloned()
        .unwrap();
    world.dispatcher.set_pending(
        &key("stream"),
        Some(PendingGang {
            returning: true,
            preempting: true,
            ..pending
        }),
    );
    world.dispatcher.cycle(time(world.now));
    assert_eq!(
        Vec::from_iter(
            world
                .scheduler()
                .reservations()
                .iter()
                .map(|own| &own.gang.key)
        ),
        [&key("stream")]
    );
    world.end("last-pod");
    world.settle();
    assert_eq!(world.running(), ["stream"]);
}

#[test]
fn a_large_gangs_plan_stands_between_cycles_and_what_ends_on_its_nodes_stays_free() {
    let pods = 10_000;
    let mut world = World::new(&[100; 100], &[]);
    world.enqueue("long", work("a", 999, 10).declaring(100));
    world.submit("early", work("a", 1, 10).declaring(100).lasting(10));
    world.submit("large", work("a", pods, 1));
    let plan = |world: &World| {
        world
            .scheduler()
            .reservation(&key("large"))
            .unwrap()
            .clone()
    };
    let before = plan(&world);
    world.enqueue("endless", work("a", 1, 1));
    world.submit("short", work("a", 1, 1).declaring(20));
    world.pass(20);
    assert_eq!(
        plan(&world).basis.unwrap().event_clock,
        before.basis.unwrap().event_clock
    );
    world.pass(100);
    assert_eq!(
        ["short", "large", "endless"].map(|name| world.start(name)),
        [Some(10), Some(100), None]
    );
}

#[test]
fn the_end_of_a_patience_changes_whose_reservation_a_gang_is_told_of() {
    let impatient = "policy: {name: Backfill, parameters: {patience: 1m}}";
    let mut world = World::new(&[4, 4], &[("a", "{}"), ("b", impatient), ("c", "{}")]);
    world.submit("left", work("c", 1, 3));
    world.submit("right", work("c", 1, 3));
    world.submit("older", work("a", 1, 4));
    world.submit("younger", work("b", 1, 4));
    world.submit("small", work("c", 1, 1));
    let mut after = |seconds| {
        world.pass(seconds);
        while world.dispatcher.has_stale_explanations() {
            world.explain();
        }
        world.why("small").1
    };
    assert_eq!(
        after(1),
        "the room that it needs is reserved for team/older"
    );
    assert_eq!(
        after(60),
        "the room that it needs is reserved for team/younger"
    );
}
