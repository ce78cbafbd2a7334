//! A lending limit keeps part of an idle guarantee from other queues.

use muster_api::Reason;

use super::flavors::world;
use super::work::work;
use super::world::{GRACE, World};

const LENDS_ONE: &str = "{guaranteed: {cpu: 4}, lendingLimit: {cpu: 1}}";
const LENDS_NOTHING: &str = "{guaranteed: {cpu: 4}, lendingLimit: {cpu: 0}}";

#[test]
fn other_queues_borrow_only_up_to_the_limit_and_the_rest_needs_no_eviction() {
    let mut world = World::new(&[8], &[("a", LENDS_ONE)]);
    world.enqueue_many("b", 8, &work("b", 1, 1));
    world.pass(1);
    assert_eq!(world.count_running("b"), 5);
    let message = "queue root has too little to lend: cpu is short by 1 (1 asked; 0 free of 8), because lending limits keep 3 for root.a";
    assert_eq!(world.why("b07"), (Reason::QueueMaxReached, message.into()));
    world.submit("kept", work("a", 3, 1));
    assert_eq!((world.start("kept"), world.victims.len()), (Some(1), 0));
    world.submit("lent", work("a", 1, 1));
    world.pass(GRACE);
    assert_eq!((world.count_running("lent"), world.victims.len()), (1, 1));
}

#[test]
fn a_borrower_is_tried_again_when_usage_falls_or_a_node_comes() {
    let mut world = World::new(
        &[8],
        &[("root", "policy: {name: BestEffort}"), ("a", LENDS_NOTHING)],
    );
    world.enqueue_many("b", 8, &work("b", 1, 1));
    world.pass(1);
    world.end("b00");
    world.pass(1);
    assert_eq!(world.running(), ["b01", "b02", "b03", "b04"]);
    world.add_node(2, 0, "a");
    world.pass(1);
    assert_eq!(world.count_running("b"), 6);
}

#[test]
fn the_limit_is_measured_against_the_parent_s_max_and_holds_outside_the_parent() {
    let mut world = World::new(&[10], &[("a", "max: {cpu: 6}"), ("a.x", LENDS_NOTHING)]);
    world.enqueue_many("y", 4, &work("a.y", 1, 1));
    world.pass(1);
    world.enqueue_many("b", 8, &work("b", 1, 1));
    world.pass(1);
    assert_eq!((world.count_running("y"), world.count_running("b")), (2, 4));
}

#[test]
fn a_guaranteed_gang_reclaims_from_a_borrower_and_leaves_the_kept_room() {
    let mut world = World::new(&[8], &[("a", LENDS_NOTHING), ("b", "guaranteed: {cpu: 4}")]);
    world.submit("borrower", work("c", 4, 1));
    world.submit("owner", work("b", 4, 1));
    world.pass(GRACE);
    assert_eq!(world.running(), ["owner"]);
}

#[test]
fn nothing_is_evicted_for_room_that_the_victim_s_queue_would_keep() {
    let mut world = World::new(&[8], &[("a", LENDS_NOTHING), ("b", "guaranteed: {cpu: 6}")]);
    world.submit("large", work("a", 6, 1));
    world.submit("owner", work("b", 5, 1));
    world.pass(GRACE);
    assert_eq!((world.running(), world.victims.len()), (vec!["large"], 0));
}

#[test]
fn queues_use_what_is_kept_for_them_even_if_the_nodes_have_too_little_for_all() {
    let mut world = World::new(&[4], &[("a", LENDS_NOTHING), ("b", LENDS_NOTHING)]);
    world.submit("owner", work("a", 4, 1));
    assert_eq!(world.running(), ["owner"]);
}

#[test]
fn extra_pods_take_nothing_that_is_kept() {
    let mut world = World::new(&[8], &[("a", LENDS_ONE)]);
    world.submit("elastic", work("b", 1, 1).growing_to(8));
    assert_eq!(world.nodes_of("elastic").len(), 5);
    assert!(
        world
            .why("elastic")
            .1
            .contains("lending limits keep 3 for root.a")
    );
}

#[test]
fn a_flavor_s_limit_is_measured_against_that_flavor_s_nodes() {
    let mut world = world(&[(
        "a",
        "flavors: [{name: fast, guaranteed: {cpu: 3}, lendingLimit: {cpu: 1}}]",
    )]);
    world.enqueue_many("b", 7, &work("b", 1, 1));
    world.pass(1);
    let flavors = ["b01", "b02", "b05", "b06"].map(|name| world.flavor_of(name));
    assert_eq!(flavors, [Some("fast"), Some("slow"), Some("slow"), None]);
    let opening = "flavor fast: queue root has too little to lend: cpu in flavor fast is short by 1 (1 asked; 0 free of 4), \
        because lending limits keep 2 for root.a; flavor slow: ";
    assert!(
        world.why("b06").1.starts_with(opening),
        "{:?}",
        world.why("b06")
    );
}

#[test]
fn nodes_that_a_pool_can_add_are_not_limited() {
    let mut world = World::new(&[4], &[("a", LENDS_NOTHING), ("b", "elasticPools: [{}]")]);
    world.enqueue("growing", work("b", 1, 8));
    let decisions = world.dispatcher.cycle(Default::default());
    assert!(
        decisions
            .iter()
            .any(|decision| decision.admitted().is_some())
    );
}

#[test]
fn a_limit_that_can_have_no_effect_is_a_contradiction() {
    let world = World::new(
        &[],
        &[
            ("root", "lendingLimit: {cpu: 1}"),
            ("a", "{guaranteed: {cpu: 4}, lendingLimit: {cpu: 5}}"),
        ],
    );
    assert_eq!(
        world.status("a").warnings,
        ["lendingLimit cpu 5 is above the guarantee of 4"]
    );
    assert_eq!(
        world.status("root").warnings,
        ["the lendingLimit for cpu is ignored, because no queue is outside root"]
    );
}

#[test]
fn what_is_kept_for_a_queue_does_not_cover_its_sibling_s_work() {
    let mut world = World::new(
        &[10],
        &[("a.x", LENDS_NOTHING), ("b", "guaranteed: {cpu: 6}")],
    );
    world.submit("sibling", work("a.y", 4, 1));
    world.submit("owner", work("b", 6, 1));
    world.pass(GRACE);
    assert_eq!(world.running(), ["owner"]);
}
