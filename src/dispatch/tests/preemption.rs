//! Priorities, reclaim, and the claim on what they clear.

use muster_api::Reason;

use super::work::work;
use super::world::{GRACE, State, World, key};
use crate::Decision;

const EVICTS_LOWER: &str = "preemption: {lowerPriority: true}";
const HALF: &str = "guaranteed: {cpu: 4}";

/// B has all 8 CPUs, and more waiting.
fn borrowed() -> World {
    let mut world = World::new(&[8], &[("a", HALF), ("b", HALF)]);
    world.submit("b-old", work("b", 3, 1));
    world.submit("b-pair", work("b", 2, 1));
    world.enqueue_many("b-one", 5, &work("b", 1, 1));
    world.pass(1);
    world
}

#[test]
fn the_borrowers_that_lose_least_go_and_their_room_is_held() {
    let mut world = borrowed();
    world.submit("a", work("a", 2, 1));
    assert_eq!(
        (world.victims.clone(), world.why("a").0),
        (vec!["b-one00".into(), "b-one01".into()], Reason::Preempting)
    );
    world.pass(1000);
    assert_eq!(
        (world.start("a"), world.victims.len()),
        (Some(3 + GRACE), 2)
    );
}

#[test]
fn of_borrowers_that_lose_as_much_the_fewest_go() {
    let mut world = World::new(&[8], &[("a", HALF), ("b", HALF)]);
    world.enqueue("b-pair", work("b", 2, 1));
    world.enqueue_many("b-one", 6, &work("b", 1, 1));
    world.pass(1);
    world.submit("a", work("a", 2, 1));
    assert_eq!(world.victims, ["b-pair"]);
}

#[test]
fn nothing_is_evicted_until_the_record_says_so_and_the_victim_is_told_who_took_its_room() {
    let mut world = borrowed();
    world.enqueue("a", work("a", 2, 1));
    assert_eq!(world.cycle(), [Decision::Preempt(key("a"))]);
    assert_eq!(
        world.dispatcher.cycle(super::world::time(world.now)),
        ["b-one00", "b-one01"].map(|name| Decision::Evict(key(name)))
    );
    let told = world.dispatcher.eviction(&key("b-one00")).unwrap();
    assert_eq!(
        told,
        "team/a took back room that is guaranteed to its queue, root.a"
    );
}

/// As when a Job's status tells of a pod's success before the pod's own watch does.
#[test]
fn a_pod_that_is_no_longer_booked_goes_to_the_first_in_line() {
    for waiting in 1..=3 {
        let mut world = World::new(&[2], &[]);
        world.submit("runs", work("a", 2, 1));
        (1..=waiting).for_each(|priority| {
            world.submit(&format!("w{priority}"), work("a", 1, 1).priority(priority))
        });
        world.scale_down("runs", 1);
        world.pass(GRACE);
        assert_eq!(world.running(), ["runs", &format!("w{waiting}")]);
    }
}

#[test]
fn a_victim_that_becomes_known_late_goes_to_the_first_in_line() {
    let mut world = World::new(&[2], &[("a", EVICTS_LOWER)]);
    world.submit("high", work("a", 1, 1).priority(9));
    world.submit("low", work("a", 1, 1));
    world
        .dispatcher
        .set_booking(&key("low"), Default::default());
    (1..=2).for_each(|priority| {
        world.enqueue(&format!("w{priority}"), work("a", 1, 1).priority(priority))
    });
    assert_eq!(world.cycle(), []);
    world.orphan("low");
    assert_eq!(world.cycle(), [Decision::Preempt(key("w2"))]);
}

#[test]
fn a_claim_survives_a_restart() {
    let mut world = World::new(&[4], &[("a", EVICTS_LOWER), ("b", "{}")]);
    world.submit("low", work("a", 1, 2));
    world.submit("urgent", work("a", 1, 4).priority(1));
    world.restart();
    // Its queue has less of its share, so only a claim keeps it out.
    world.submit("other", work("b", 1, 2));
    world.pass(GRACE);
    assert_eq!((world.running(), world.victims.len()), (vec!["urgent"], 1));
}

#[test]
fn a_queue_reclaims_neither_beyond_its_guarantee_nor_when_told_not_to() {
    for (spec, pods) in [
        (HALF, 5),
        ("{guaranteed: {cpu: 4}, preemption: {reclaim: false}}", 2),
    ] {
        let mut world = borrowed();
        world.set_queue("a", muster_api::testing::yaml(spec));
        world.submit("a", work("a", pods, 1));
        assert!(world.victims.is_empty(), "{spec}");
    }
}

#[test]
fn a_gang_reclaims_as_soon_as_it_comes_within_its_guarantee() {
    let spec = "{guaranteed: {cpu: 4}, policy: {name: BestEffort}}";
    let mut world = World::new(&[16], &[("root", "max: {cpu: 8}"), ("a", spec)]);
    world.submit("first", work("a", 1, 1).lasting(10));
    world.submit("borrower", work("b", 7, 1));
    world.submit("second", work("a", 4, 1));
    world.pass(20);
    assert_eq!(world.start("second"), Some(10 + GRACE));
}

#[test]
fn exactly_one_pod_of_an_elastic_group_goes_for_an_urgent_pod() {
    let mut world = World::new(&[12], &[]);
    world.submit("elastic", work("a", 2, 1).growing_to(12));
    assert_eq!(world.nodes_of("elastic").len(), 12);
    world.submit("urgent", work("a", 1, 1).priority(1));
    world.pass(100);
    assert_eq!(
        (world.running(), world.nodes_of("elastic").len()),
        (vec!["elastic", "urgent"], 11)
    );
    assert_eq!(world.victims, ["elastic"]);
}

#[test]
fn elastic_pods_go_before_a_gang_of_still_lower_priority() {
    let mut world = World::new(&[6], &[("a", EVICTS_LOWER)]);
    world.submit("lowest", work("a", 2, 1));
    world.submit("elastic", work("a", 1, 1).growing_to(4).priority(1));
    world.submit("urgent", work("a", 2, 1).priority(2));
    assert_eq!(world.victims, ["elastic", "elastic"]);
}

#[test]
fn a_priority_evicts_only_in_its_own_queue_and_only_if_that_allows_it() {
    for (queue, spec, victims) in [
        ("a", EVICTS_LOWER, 1),
        ("a", "{}", 0),
        ("b", EVICTS_LOWER, 0),
    ] {
        let mut world = World::new(&[1], &[("root", spec)]);
        world.submit("low", work(queue, 1, 1));
        world.submit("urgent", work("a", 1, 1).priority(1));
        assert_eq!(world.victims.len(), victims, "{queue} {spec}");
    }
}

#[test]
fn nothing_is_evicted_if_the_room_would_be_on_different_nodes() {
    let mut world = World::new(&[2, 2], &[("a", EVICTS_LOWER)]);
    for node in ["n0", "n1"] {
        world.submit(&format!("low-{node}"), work("a", 1, 1).on(node));
        world.submit(
            &format!("high-{node}"),
            work("a", 1, 1).on(node).priority(5),
        );
    }
    world.submit("urgent", work("a", 1, 2).priority(1));
    assert_eq!(
        (world.victims.len(), world.why("urgent").0),
        (0, Reason::NodesFull)
    );
}

#[test]
fn the_room_of_one_victim_is_credited_once() {
    for (cpu, victims) in [(2, 1), (3, 2)] {
        let mut world = World::new(&[8], &[("a", EVICTS_LOWER)]);
        world.enqueue_many("low", 2, &work("a", 1, 4));
        world.pass(1);
        world.enqueue_many("urgent", 2, &work("a", 1, cpu).priority(1));
        world.pass(GRACE);
        assert_eq!(
            (world.count_running("urgent"), world.victims.len()),
            (2, victims)
        );
    }
}

#[test]
fn a_victim_is_not_admitted_ahead_of_its_preemptor_and_then_all_is_still() {
    let mut world = World::new(&[8], &[("a", HALF), ("b", HALF)]);
    world.enqueue_many("b", 4, &work("b", 1, 2));
    world.pass(1);
    world.enqueue_many("a", 4, &work("a", 1, 2));
    world.pass(1000);
    assert_eq!(
        (
            world.count_running("a"),
            world.count_running("b"),
            world.victims.len()
        ),
        (2, 2, 2)
    );
    assert!(
        world
            .wrappers
            .values()
            .all(|wrapper| wrapper.starts.len() <= 1)
    );
}

#[test]
fn a_preemptor_does_not_take_the_room_that_is_reserved_for_a_higher_priority() {
    let mut world = World::new(&[4, 2], &[("a", EVICTS_LOWER)]);
    world.submit("top", work("a", 1, 2).on("n0").priority(9));
    world.submit("low", work("a", 1, 2).on("n1"));
    world.submit("large", work("a", 1, 4).priority(5));
    world.submit("urgent", work("a", 1, 2).priority(1));
    world.pass(GRACE);
    assert_eq!(world.nodes_of("urgent"), ["n1"]);
}

fn departments() -> World {
    World::new(
        &[8],
        &[("a", HALF), ("a.x", "{}"), ("a.y", HALF), ("b", HALF)],
    )
}

#[test]
fn a_queue_reclaims_through_its_parents_guarantee_and_its_sibling_then_from_it() {
    let mut world = departments();
    world.enqueue_many("b", 2, &work("b", 4, 1));
    world.pass(1);
    for queue in ["a.x", "a.y"] {
        world.submit(queue, work(queue, 4, 1));
        world.pass(100);
        assert_eq!((world.count_running("b"), world.running()[0]), (1, queue));
    }
    assert_eq!(world.victims.len(), 2);
}

#[test]
fn a_guarantee_is_reclaimed_from_a_sibling_and_an_outsider_at_once() {
    let mut world = departments();
    world.submit("x", work("a.x", 2, 1));
    world.enqueue_many("b", 3, &work("b", 2, 1));
    world.pass(1);
    world.submit("y", work("a.y", 4, 1));
    world.pass(100);
    assert_eq!(
        (
            world.start("y"),
            world.count_running("b"),
            world.victims.len()
        ),
        (Some(2 + GRACE), 2, 2)
    );
}

#[test]
fn gangs_that_search_for_victims_in_vain_keep_no_other_from_its_search() {
    let mut world = World::new(&[100, 1], &[("a", EVICTS_LOWER)]);
    world.submit("top", work("a", 1, 100).priority(99));
    world.submit("low", work("a", 1, 1));
    (2..80).for_each(|cpu| world.enqueue(&format!("vain{cpu}"), work("a", 1, cpu).priority(9)));
    world.submit("urgent", work("a", 1, 1).priority(1));
    assert_eq!(world.wrappers["low"].state, State::Leaving);
}

#[test]
fn an_outsider_goes_before_a_sibling_that_would_reclaim_from_it_in_turn() {
    let mut world = World::new(
        &[6],
        &[
            ("a", "{}"),
            ("b.x", "guaranteed: {cpu: 2}"),
            ("b.y", "guaranteed: {cpu: 3}"),
        ],
    );
    world.submit("outsider", work("a", 1, 2));
    world.pass(100);
    world.submit("sibling", work("b.x", 1, 3));
    world.pass(1);
    world.submit("owner", work("b.y", 1, 2));
    world.pass(100);
    assert_eq!(
        (world.running(), world.victims.len()),
        (vec!["owner", "sibling"], 1)
    );
}

#[test]
fn a_preemptor_does_not_wait_for_the_victims_of_a_later_one() {
    let mut world = World::new(&[7], &[("a", "preemption: {lowerPriority: true}")]);
    world.submit("large", work("a", 1, 5));
    world.submit("small", work("a", 1, 2));
    world.submit("first", work("a", 1, 3).priority(1));
    // It needs what the first preemptor leaves of the large victim's room, and a victim of its own.
    world.submit("second", work("a", 1, 4).priority(2));
    world.pass(2 * GRACE);
    assert_eq!(world.victims, ["large", "small"]);
    assert_eq!(
        (world.start("first"), world.start("second")),
        (Some(2 + GRACE), Some(3 + GRACE))
    );
}
