//! Places in line and estimated starts.

use super::work::work;
use super::world::{World, key, time};

fn estimates<const N: usize>(world: &mut World, names: [&str; N]) -> [Option<i64>; N] {
    world.explain();
    names.map(|name| {
        world
            .dispatcher
            .estimated_start(&key(name))
            .map(|start| (start - time(0)).as_millis() / 1000)
    })
}

#[test]
fn places_follow_priority_and_age_within_each_queue() {
    let mut world = World::new(&[1], &[]);
    for (name, queue, priority) in [
        ("runs", "a", 0),
        ("old", "a", 0),
        ("other", "b", 0),
        ("urgent", "a", 1),
    ] {
        world.submit(name, work(queue, 1, 1).priority(priority));
    }
    world.explain();
    let places =
        ["runs", "old", "other", "urgent"].map(|name| world.dispatcher.place_in_line(&key(name)));
    assert_eq!(places, [None, Some(2), Some(1), Some(1)]);
}

#[test]
fn one_admission_changes_few_places_of_a_long_line() {
    let mut world = World::new(&[1], &[]);
    world.enqueue_many("w", 1000, &work("a", 1, 1));
    world.explain();
    world.end("w00");
    world.settle();
    world.dispatcher.refresh_explanations();
    world.dispatcher.request_messages(usize::MAX);
    world.settle();
    assert!((10..40).contains(&world.dispatcher.take_explained(time(0), usize::MAX).len()));
}

#[test]
fn estimates_come_true_when_work_runs_as_long_as_it_declared() {
    let mut world = World::new(&[2, 2], &[]);
    world.submit("first", work("a", 3, 1).declaring(100));
    world.submit("large", work("a", 4, 1).declaring(50));
    world.submit("last", work("a", 1, 1).declaring(500));
    let estimated = estimates(&mut world, ["large", "last"]);
    world.pass(200);
    assert_eq!(
        [estimated, [world.start("large"), world.start("last")]],
        [[Some(100), Some(150)]; 2]
    );
}

#[test]
fn no_start_is_estimated_behind_work_with_no_run_time() {
    let mut world = World::new(&[2], &[]);
    world.submit("known", work("a", 1, 1).declaring(100));
    world.submit("unknown", work("a", 1, 1).lasting(10));
    world.submit("next", work("a", 1, 1));
    world.submit("behind", work("a", 1, 1).declaring(10));
    assert_eq!(estimates(&mut world, ["next", "behind"]), [Some(100), None]);
}
