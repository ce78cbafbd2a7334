//! How a preemptor chooses and waits, so that little work is lost.

use super::work::work;
use super::world::{GRACE, World};

const HOUR: i64 = 3600;

/// A owns all four CPUs.
fn lent(owner: &str, borrower: &str) -> World {
    let owner = format!("{{guaranteed: {{cpu: 4}}, preemption: {{{owner}}}}}");
    let borrower = format!("preemption: {{{borrower}}}");
    World::new(&[4], &[("a", &owner), ("b", &borrower)])
}

/// How long a gang of A waits that is submitted now.
fn wait(world: &mut World, pods: u32) -> i64 {
    let submitted = world.now;
    world.submit("owner", work("a", pods, 1));
    world.pass(100 * HOUR);
    world.start("owner").unwrap() - submitted
}

#[test]
fn the_victim_is_the_one_that_loses_least_since_its_start_or_checkpoint() {
    for (has_checkpoint, victim) in [(false, "young"), (true, "old")] {
        let mut world = lent("maxWait: 0s", "");
        world.submit("old", work("b", 2, 1));
        world.pass(5 * HOUR);
        world.submit("young", work("b", 2, 1));
        world.pass(HOUR);
        if has_checkpoint {
            world.checkpoint("old");
        }
        assert_eq!(wait(&mut world, 2), GRACE);
        assert_eq!(world.victims, [victim]);
    }
}

#[test]
fn a_run_that_is_about_to_end_is_waited_for() {
    let mut world = lent("", "");
    world.enqueue("ends", work("b", 4, 1).declaring(5 * HOUR));
    world.pass(5 * HOUR - 600);
    assert_eq!(wait(&mut world, 4), 600);
    assert!(world.victims.is_empty());
}

#[test]
fn a_victim_that_loses_little_goes_at_once() {
    let mut world = lent("", "");
    world.enqueue("new", work("b", 4, 1));
    world.pass(60);
    assert_eq!(wait(&mut world, 4), GRACE);
}

#[test]
fn a_preemptor_waits_no_longer_than_max_wait_and_is_told_why() {
    let mut world = lent("maxWait: 10m", "");
    world.enqueue("old", work("b", 4, 1));
    world.pass(50 * HOUR);
    let mut asked = world.clone();
    asked.submit("owner", work("a", 1, 1));
    asked.explain();
    let message = asked.why("owner").1;
    assert!(
        message.contains("evicting team/old would lose much work"),
        "{message}"
    );
    assert_eq!(wait(&mut world, 1), 600 + GRACE);
}

#[test]
fn a_checkpoint_ends_the_wait() {
    let mut world = lent("", "");
    world.enqueue("old", work("b", 4, 1));
    world.pass(50 * HOUR);
    world.submit("owner", work("a", 4, 1));
    world.pass(99);
    assert!(world.victims.is_empty());
    world.checkpoint("old");
    world.pass(GRACE);
    assert_eq!(world.running(), ["owner"]);
    assert_eq!(world.cpu_seconds(|_| true)[1], 0);
}

#[test]
fn a_gang_is_safe_for_its_queues_min_run_time() {
    let mut world = lent("maxWait: 0s", "minRunTime: 20m");
    world.enqueue("new", work("b", 4, 1));
    world.pass(60);
    assert_eq!(wait(&mut world, 4), 1_200 - 60 + GRACE);
}

#[test]
fn new_borrowers_do_not_make_the_wait_longer() {
    let mut world = lent("maxWait: 0s", "minRunTime: 20m");
    for index in 0..4 {
        world.enqueue(&format!("early{index}"), work("b", 1, 1).lasting(1_000));
        world.pass(200);
    }
    world.enqueue_many("late", 40, &work("b", 1, 1).lasting(1_000));
    assert!(wait(&mut world, 4) <= 1_200 + GRACE);
}
