//! What an event costs in a large cluster, counted in gangs tried.

use muster_api::Reason;
use muster_api::testing::yaml;
use muster_workload::view::Pod;

use super::work::{Work, group, size, work};
use super::world::{World, key, time};
use crate::backfill::BACKFILL_DEPTH;

/// Full nodes of 8 CPUs, and waiting wrappers that each have a run time, and so a class, of their own.
fn crowded(nodes: usize, queues: usize, waiting: usize) -> World {
    let mut world = World::new(&vec![8; nodes], &[]);
    for index in 0..2 * nodes {
        let work = work(&format!("q{}", index % queues), 1, 4).declaring(1000 + index as i64);
        world.enqueue(&format!("r{index}"), work);
    }
    world.pass(1);
    for index in 0..waiting {
        let work = work(
            &format!("q{}", index % queues),
            1 + index as u32 % 7,
            1 + index as u32 % 3,
        );
        world.enqueue(&format!("w{index}"), work.declaring(100 + index as i64));
    }
    world.settle();
    world
}

#[test]
fn an_event_tries_as_few_gangs_in_a_long_line_as_in_a_short_one() {
    let tries = |waiting| {
        let mut world = crowded(20, 20, waiting);
        let before = world.scheduler().tries();
        world.submit("x", work("q0", 9, 1));

        world.end("r0");
        world.settle();
        assert!(world.count_running("w") > 0);
        world.scheduler().tries() - before
    };
    let (short, long) = (tries(400), tries(4000));
    assert!(long < 2 * short && long < 400, "{short} and {long}");
}

#[test]
fn under_a_lending_limit_an_event_tries_as_few_gangs_among_many_queues_as_among_few() {
    let tries = |queues| {
        let mut world = crowded(20, queues, 400);
        world.set_queue(
            "idle",
            yaml("{guaranteed: {cpu: 8}, lendingLimit: {cpu: 0}}"),
        );
        world.add_node(8, 0, "a");
        world.pass(1);
        world.end("r0");
        world.pass(1);
        let before = world.scheduler().tries();
        world.end("r1");
        world.settle();
        assert!(world.count_running("w") > 0);
        world.scheduler().tries() - before
    };
    let (few, many) = (tries(40), tries(400));
    assert!(many < 2 * few && many < 400, "{few} and {many}");
}

#[test]
fn only_the_first_reservations_keep_nodes_and_the_others_move_up() {
    let mut world = World::new(&[4; 2 * BACKFILL_DEPTH], &[]);
    (0..2 * BACKFILL_DEPTH)
        .for_each(|index| world.submit(&format!("r{index:02}"), work("other", 1, 4)));
    (0..2 * BACKFILL_DEPTH)
        .for_each(|index| world.submit(&format!("w{index:02}"), work(&format!("q{index}"), 1, 4)));
    let keeping = |world: &World| {
        let keeping = world
            .scheduler()
            .reservations()
            .iter()
            .filter(|own| !own.plan.total.nodes.is_empty());
        Vec::from_iter(keeping.map(|own| own.gang.key.uid[1..].parse::<usize>().unwrap()))
    };
    assert_eq!(keeping(&world), Vec::from_iter(0..BACKFILL_DEPTH));
    world.end("r20");
    world.settle();
    assert_eq!(
        (world.count_running("w00"), keeping(&world)),
        (1, Vec::from_iter(1..=BACKFILL_DEPTH))
    );
}

#[test]
fn a_gang_that_needs_other_nodes_is_not_behind_those_reservations() {
    let mut world = World::new(&[4; 2 * BACKFILL_DEPTH], &[]);
    world.add_node(1, 2, "a");
    let gpus = |queue, count| Work {
        groups: vec![group(1, size(0, count))],
        ..work(queue, 1, 1)
    };
    world.submit("running", gpus("other", 1));
    world.enqueue_many("r", 2 * BACKFILL_DEPTH, &work("other", 1, 4));
    (0..2 * BACKFILL_DEPTH)
        .for_each(|index| world.submit(&format!("w{index:02}"), work(&format!("q{index}"), 1, 4)));
    world.submit("large", gpus("gpu", 2));
    world.submit("small", gpus("gpu", 1));
    assert_eq!(world.why("small").0, Reason::RoomReserved);
}

#[test]
fn explanations_in_slices_come_to_the_same_as_at_once() {
    let mut sliced = crowded(4, 3, 40);
    sliced.end("r0");
    sliced.settle();
    let (mut whole, mut slices) = (sliced.clone(), 0);
    whole.explain();
    sliced.dispatcher.refresh_explanations();
    while slices == 0 || sliced.dispatcher.is_explaining() {
        sliced.dispatcher.request_messages(7);
        sliced.settle();
        sliced.dispatcher.take_explained(time(sliced.now), 7);
        slices += 1;
    }
    let told = |World {
                    dispatcher,
                    wrappers,
                    ..
                }: &World| {
        let one = |key| {
            (
                dispatcher.why(&key),
                dispatcher.place_in_line(&key),
                dispatcher.estimated_start(&key),
            )
        };
        Vec::from_iter(wrappers.keys().map(|name| one(key(name))))
    };
    assert!(slices > 10 && told(&whole).iter().any(|(.., start)| start.is_some()));
    assert_eq!(told(&sliced), told(&whole));
}

#[test]
fn gangs_whose_room_is_taken_by_pods_that_are_not_ours_come_to_rest() {
    // The second queue stops them before any node is looked at.
    for queue in ["{}", "max: {cpu: 4}"] {
        let mut world = World::new(&[4], &[("a", queue)]);
        let info = group(1, size(2, 0)).requirements.info.clone();
        let foreign = Pod {
            uid: "foreign".into(),
            node: Some("n0".into()),
            info,
            ..Pod::default()
        };
        world.dispatcher.set_pod(None, Some(&foreign));
        world.enqueue("running", work("a", 1, 1));
        world.dispatcher.cycle(time(0));
        (0..100).for_each(|index| {
            world.enqueue(&format!("w{index}"), work("a", 1, 4).declaring(100 + index))
        });
        (0..20).for_each(|_| _ = world.dispatcher.cycle(time(0)));
        assert!(
            !world.scheduler().has_deferred_searches()
                && world.scheduler().reservations().iter().count() == 0,
            "{queue}"
        );
    }
}
