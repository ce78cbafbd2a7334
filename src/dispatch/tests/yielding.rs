//! A reservation that cannot be met holds up nobody, and extra pods hold up no waiting gang.

use muster_api::Reason;
use muster_api::testing::yaml;

use super::work::work;
use super::world::{World, key, time};

const PATIENT: &str =
    "{guaranteed: {cpu: 4}, policy: {name: Backfill, parameters: {patience: 1m}}}";

/// `large` needs the whole node. At 1 s it has waited for nothing but `b0`.
fn behind_another_queue(first_lasts: i64) -> World {
    let mut world = World::new(&[8], &[("a", PATIENT), ("b", "guaranteed: {cpu: 4}")]);
    world.submit("b0", work("b", 1, 1).lasting(first_lasts));
    world.submit("large", work("a", 1, 8).lasting(10));
    world
}

#[test]
fn a_reservation_that_guaranteed_work_keeps_passing_holds_up_nobody_and_binds_again_after_it() {
    let mut world = behind_another_queue(15);
    for index in 1..=10 {
        world.submit(&format!("b{index}"), work("b", 1, 1).lasting(15));
        world.pass(9);
    }
    world.submit("own", work("a", 1, 1).lasting(30));
    world.submit("third", work("c", 1, 1).lasting(30));
    assert_eq!(
        (world.start("own"), world.start("third")),
        (Some(102), Some(103))
    );
    world.pass(10);
    world.submit("late", work("c", 1, 1));
    world.pass(100);
    assert_eq!(
        (world.start("large"), world.start("late")),
        (Some(133), Some(143))
    );
}

#[test]
fn one_short_guaranteed_gang_does_not_undo_a_reservation_but_a_long_one_does() {
    for (lasts, large, own) in [(30, Some(32), Some(42)), (1000, None, Some(65))] {
        let mut world = behind_another_queue(5);
        world.submit("b1", work("b", 1, 1).lasting(lasts));
        world.submit("own", work("a", 1, 1));
        world.pass(200);
        assert_eq!(
            (world.start("large"), world.start("own")),
            (large, own),
            "{lasts}"
        );
    }
}

#[test]
fn a_gang_within_its_guarantee_waits_only_the_patience_behind_a_borrower_that_waits_for_other_queues()
 {
    let mut world = behind_another_queue(1000);
    world.submit("within", work("a", 1, 4).lasting(100));
    world.submit("beyond", work("a", 1, 5));
    world.pass(2000);
    assert_eq!(
        ["within", "large", "beyond"].map(|name| world.start(name)),
        [Some(61), Some(1000), Some(1010)]
    );
}

#[test]
fn a_gang_within_its_guarantee_takes_free_room_that_its_queue_reserves_rather_than_evict() {
    let mut world = World::new(&[8], &[("a", PATIENT)]);
    world.submit("borrower", work("c", 1, 2));
    world.submit("large", work("a", 1, 8));
    world.submit("within", work("a", 1, 1));
    assert_eq!(
        (world.running(), world.victims.len()),
        (vec!["borrower", "within"], 0)
    );
}

#[test]
fn patience_goes_on_across_a_restart() {
    let mut world = World::new(
        &[4],
        &[("a", "policy: {name: Backfill, parameters: {patience: 1m}}")],
    );
    world.submit("first", work("a", 1, 2));
    world.submit("large", work("a", 1, 4));
    world.pass(50);
    world.restart();
    world.pass(10);
    world.submit("late", work("b", 1, 1));
    assert_eq!(
        world.dispatcher.reserved_since(&key("large")),
        Some(time(1))
    );
    assert_eq!(world.why("late").0, Reason::RoomReserved);
}

#[test]
fn an_extra_pod_takes_no_part_of_a_max_that_a_gang_of_a_sibling_is_short_of() {
    for policy in ["Backfill", "BestEffort"] {
        let parent = |cpu: u32| format!("{{max: {{cpu: {cpu}}}, policy: {{name: {policy}}}}}");
        let mut world = World::new(&[16], &[("a", &parent(3))]);
        world.submit("elastic", work("a.x", 2, 1).growing_to(8));
        world.submit("gang", work("a.y", 1, 2));
        world.set_queue("a", yaml(&parent(4)));
        world.settle();
        assert_eq!(world.nodes_of("elastic").len(), 3, "{policy}");
        world.end("gang");
        world.submit("too-large", work("a.y", 1, 5));
        assert_eq!(world.nodes_of("elastic").len(), 4, "{policy}");
    }
}

#[test]
fn an_extra_pod_takes_no_part_of_a_node_that_a_gang_waits_for() {
    let mut world = World::new(&[4], &[]);
    world.submit("long", work("a", 1, 2));
    world.submit("short", work("a", 1, 1).lasting(10));
    world.submit("elastic", work("a", 1, 1).growing_to(4));
    world.submit("gang", work("b", 1, 2));
    world.pass(20);
    assert_eq!(world.nodes_of("elastic").len(), 1);
}
