//! Backfill and estimates from the run times of earlier work.

use super::work::{Work, work};
use super::world::{World, key, time};

fn job(user: &str, pods: u32, seconds: i64) -> Work {
    work("a", pods, 1).by(user).lasting(seconds)
}

/// Four CPUs. Ann's `long` has run for 10,000 s, and Bob's `short` for 1,000 s. The time is 10,000 s.
fn experienced() -> World {
    let mut world = World::new(&[4], &[]);
    world.enqueue("long-1", job("ann", 3, 10_000));
    world.enqueue("short-1", job("bob", 1, 1_000));
    world.pass(10_000);
    world
}

/// Ann's `long` runs again, and a gang of all four CPUs waits for it.
fn reserved(seconds: i64) -> World {
    let mut world = experienced();
    world.submit("long-2", job("ann", 3, seconds));
    world.submit("whole", job("cat", 4, 100));
    world
}

#[test]
fn work_that_was_short_before_passes_a_reservation_and_long_work_does_not() {
    let mut world = experienced();
    world.submit("short-2", job("bob", 3, 1_000));
    world.submit("whole", job("cat", 4, 100));
    world.submit("long-2", job("ann", 1, 10_000));
    world.submit("short-3", job("bob", 1, 900));
    assert_eq!(world.running(), ["short-2", "short-3"]);
    world.pass(2_000);
    assert_eq!(world.start("whole"), Some(11_000));
}

#[test]
fn a_new_kind_of_work_is_taken_at_its_run_timeout() {
    let mut world = experienced();
    world.submit("whole", job("cat", 4, 100_000));
    world.submit("other", job("bob", 1, 100).declaring(5_000));
    world.submit("short-2", job("bob", 1, 100).declaring(5_000));
    let expected = ["other", "short-2"].map(|name| world.expected_run(name));
    assert_eq!(expected, [Some(5_000), Some(1_000)]);
}

#[test]
fn a_prediction_comes_from_the_most_alike_work_that_has_run() {
    let mut world = experienced();
    world.submit("whole", job("cat", 4, 100_000));
    for (name, user, pods, expected) in [
        ("long-7", "ann", 3, 10_000),
        ("short-7", "bob", 2, 1_000),
        ("other", "bob", 1, 1_000),
        ("first", "dan", 1, 5_500),
    ] {
        world.submit(name, job(user, pods, 1));
        assert_eq!(world.expected_run(name), Some(expected), "{name}");
    }
    world.submit("elsewhere", work("b", 1, 1).by("ann"));
    assert_eq!(world.expected_run("elsewhere"), None);
}

#[test]
fn a_prediction_is_the_same_whatever_the_run_will_really_take() {
    let expected = [10, 1_000_000].map(|seconds| {
        let mut world = reserved(seconds);
        world.explain();
        let start = world.dispatcher.estimated_start(&key("whole"));
        (world.expected_run("long-2"), start)
    });
    assert_eq!(expected[0], expected[1]);
    assert_eq!(expected[0].0, Some(10_000));
}

#[test]
fn work_that_outlives_its_prediction_goes_on_and_the_estimate_moves() {
    let mut world = reserved(50_000);
    let estimate = |world: &mut World| {
        world.explain();
        world.dispatcher.estimated_start(&key("whole")).unwrap()
    };
    let first = estimate(&mut world);
    assert!(first >= time(20_000));
    world.pass(25_000);
    assert!(estimate(&mut world) >= time(50_000).max(first));
    world.pass(50_000);
    assert_eq!(
        (world.start("whole"), world.victims.len()),
        (Some(60_000), 0)
    );
}

#[test]
fn predictions_survive_a_restart() {
    let mut world = reserved(10_000);
    world.restart();
    world.submit("short-2", job("bob", 1, 1_000));
    assert_eq!(world.expected_run("short-2"), Some(1_000));
    assert_eq!(world.running(), ["long-2", "short-2"]);
}

/// The user runs three jobs of a second before each long one.
#[test]
fn short_runs_buy_a_short_prediction_only_once() {
    let mut world = World::new(&[1], &[]);
    let mut expected = Vec::new();
    for round in 0..4 {
        world.enqueue_many(&format!("job-{round}-"), 3, &job("eve", 1, 1));
        world.pass(100);
        let name = format!("job-{round}-99");
        world.submit(&name, job("eve", 1, 20_000));
        expected.push(world.expected_run(&name).unwrap());
        world.pass(20_000);
    }
    assert!(expected[0] < 1_000, "{expected:?}");
    assert!(
        expected[1..].iter().all(|run| *run >= 5_000),
        "{expected:?}"
    );
}

/// Each job comes from a new user, and runs a hundred times as long as the queue's last ones did.
#[test]
fn a_reserved_gang_starts_even_if_every_prediction_is_too_short() {
    let mut world = World::new(&[4], &[]);
    world.submit("first", job("ann", 1, 100));
    world.pass(100);
    world.submit("holds", job("ann", 1, 10_000));
    world.submit("whole", job("cat", 4, 100));
    for index in 0..60 {
        world.enqueue(&format!("x{index}"), job(&format!("u{index}"), 1, 10_000));
        world.pass(3_000);
    }
    let waited = world.start("whole").unwrap() - 100;
    assert!(waited <= 24 * 3600 + 2 * 10_000, "{waited}");
}
