//! Turns among users, and `perUser`.

use muster_api::Reason;

use super::work::{Work, work};
use super::world::World;

fn job(user: &str) -> Work {
    work("a", 1, 1).by(user).lasting(600)
}

/// The first letters of the wrappers' names, in the order of their starts.
fn order(world: &World) -> String {
    let all = world.wrappers.iter();
    let mut starts = Vec::from_iter(all.filter_map(|(name, it)| Some((it.starts.first()?, name))));
    starts.sort();
    starts.iter().map(|(_, name)| &name[..1]).collect()
}

#[test]
fn a_colleagues_job_goes_before_the_rest_of_a_sweep() {
    for waited in [1, 3_000, 100_000] {
        let mut world = World::new(&[1], &[]);
        world.enqueue_many("sweep", 500, &job("ann"));
        world.pass(waited);
        world.submit("single", job("bob"));
        world.pass(3_000);
        // The job that runs and the one that has the reservation may come first.
        assert!(
            world.start("single").unwrap() <= waited + 2 * 600,
            "{waited}"
        );
    }
}

#[test]
fn two_sweeps_take_turns() {
    let mut world = World::new(&[1], &[]);
    world.enqueue_many("a", 6, &job("ann"));
    world.pass(1);
    world.enqueue_many("b", 6, &job("bob"));
    world.pass(12 * 600);
    let order = order(&world);
    assert_eq!(order.len(), 12);
    assert!(
        order.contains("ababab") && !order.contains("aaa"),
        "{order}"
    );
}

#[test]
fn priority_comes_before_turns_and_a_strict_queue_has_none() {
    for (spec, priority) in [("{}", 1), ("policy: {name: Strict}", 0)] {
        let mut world = World::new(&[1], &[("a", spec)]);
        world.enqueue_many("a", 20, &job("ann").priority(priority));
        world.pass(1);
        world.submit("b", job("bob"));
        world.pass(21 * 600);
        assert_eq!(order(&world), "a".repeat(20) + "b", "{spec}");
    }
}

#[test]
fn a_stream_of_single_jobs_does_not_starve_a_sweep() {
    let mut world = World::new(&[1], &[]);
    world.enqueue_many("a", 20, &job("ann"));
    for index in 0..200 {
        world.enqueue(&format!("b{index:03}"), job("bob"));
        world.pass(500);
    }
    assert!(world.start("a19").is_some(), "{}", order(&world));
}

#[test]
fn turns_survive_a_restart() {
    let mut world = World::new(&[1], &[]);
    world.enqueue_many("a", 40, &job("ann"));
    world.pass(1);
    world.submit("b", job("bob"));
    world.restart();
    world.pass(4 * 600);
    assert!(world.start("b").is_some(), "{}", order(&world));
}

#[test]
fn a_user_at_a_limit_waits_and_reserves_nothing() {
    for (limit, cause) in [
        ("max: {cpu: 2}", "perUser.max: "),
        ("maxRunning: 2", "perUser.maxRunning: 2 wrappers"),
    ] {
        let mut world = World::new(&[4], &[("root", &format!("perUser: {{{limit}}}"))]);
        world.enqueue_many("a", 4, &job("ann"));
        world.pass(1);
        world.enqueue_many("b", 2, &work("b", 1, 1).by("bob"));
        world.pass(1);
        assert_eq!(world.running(), ["a00", "a01", "b00", "b01"]);
        let (reason, message) = world.why("a02");
        assert_eq!(reason, Reason::UserLimitReached);
        assert!(message.starts_with("user ann has reached a limit of queue root;"));
        assert!(message.contains(cause), "{message}");
        world.pass(600);
        assert_eq!(world.running(), ["a02", "a03", "b00", "b01"]);
    }
}

#[test]
fn work_beyond_max_pending_joins_the_line_as_earlier_work_starts() {
    let mut world = World::new(&[1], &[("a", "perUser: {maxPending: 1}")]);
    world.enqueue_many("a", 3, &job("ann"));
    world.pass(1);
    assert_ne!(world.why("a01").0, Reason::UserLimitReached);
    assert_eq!(world.why("a02").0, Reason::UserLimitReached);
    world.pass(1_200);
    assert_eq!(world.start("a02"), Some(1_200));
}

#[test]
fn a_gang_that_can_never_start_does_not_hold_up_its_users_other_work() {
    for pods in [3, 9] {
        let limit = if pods == 3 {
            "max: {cpu: 2}"
        } else {
            "maxRunning: 1"
        };
        let mut world = World::new(&[4], &[("a", &format!("perUser: {{{limit}}}"))]);
        world.submit("large", work("a", pods, 1).by("ann"));
        world.submit("small", job("ann"));
        assert_eq!(world.running(), ["small"], "{limit}");
    }
}

#[test]
fn an_elastic_gang_grows_only_to_its_users_limit() {
    let mut world = World::new(&[8], &[("a", "perUser: {max: {cpu: 3}}")]);
    world.submit("grows", job("ann").growing_to(8));
    assert_eq!(world.nodes_of("grows").len(), 3);
}
