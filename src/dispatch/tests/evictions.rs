//! Which borrowers are spared: those under a disruption budget, and those that have lost work before.

use muster_api::testing::yaml;
use muster_workload::testing::raw;
use muster_workload::view::DisruptionBudget;

use super::work::work;
use super::world::{GRACE, World, time};

const HALF: &str = "guaranteed: {cpu: 4}";

fn set_budget(world: &mut World, namespace: &str, allowed: u32) {
    let text = format!(
        "{{metadata: {{}}, spec: {{selector: {{matchLabels: {{app: db}}}}}}, status: {{disruptionsAllowed: {allowed}}}}}"
    );
    world.dispatcher.set_disruption_budget(
        &namespace.into(),
        &"db".into(),
        Some(DisruptionBudget::read(&raw(&text)).unwrap()),
    );
}

/// Of four borrowers of 2 CPUs, the two that would go first are labelled.
fn victims_with_budget(namespace: &str, allowed: u32, pods: u32) -> String {
    let mut world = World::new(&[8], &[("a", HALF), ("b", HALF)]);
    ["old1", "old2"]
        .iter()
        .for_each(|name| world.submit(name, work("b", 1, 2).priority(1)));
    ["db1", "db2"]
        .iter()
        .for_each(|name| world.submit(name, work("b", 1, 2).labelled("app: db")));
    set_budget(&mut world, namespace, allowed);
    world.submit("owner", work("a", pods, 2));
    world.victims.sort();
    world.victims.join(" ")
}

#[test]
fn victims_that_would_break_a_disruption_budget_come_last() {
    assert_eq!(victims_with_budget("team", 0, 1), "old2");
    assert_eq!(victims_with_budget("team", 1, 1), "db2");
    assert_eq!(victims_with_budget("team", 1, 2), "db2 old2");
    assert_eq!(victims_with_budget("other", 0, 2), "db1 db2");
}

#[test]
fn a_disruption_budget_does_not_keep_a_queue_from_its_guarantee() {
    let mut world = World::new(&[8], &[("a", HALF), ("b", HALF)]);
    world.submit("db", work("b", 4, 2).labelled("app: db"));
    set_budget(&mut world, "team", 0);
    world.submit("owner", work("a", 1, 2));
    world.pass(GRACE);
    assert_eq!(world.running(), ["owner"]);
}

/// The borrower has lost 100 s, and started again at 115 s. It is now 120 s.
fn evicted_once(spec: &str) -> World {
    let mut world = World::new(&[8], &[("root", spec), ("a", HALF), ("b", HALF)]);
    world.enqueue("borrower", work("b", 4, 2));
    world.pass(100);
    world.enqueue("first", work("a", 1, 1).lasting(10));
    world.pass(20);
    assert_eq!(world.wrappers["borrower"].starts, [0, 115]);
    world
}

#[test]
fn a_gang_is_safe_from_reclaim_for_as_long_as_it_has_lost_also_after_a_restart() {
    let mut world = evicted_once("{}");
    world.submit("second", work("a", 1, 1));
    let words = format!(
        "team/borrower borrows the room, and is safe from reclaim until {}",
        time(215)
    );
    assert!(
        world.why("second").1.contains(&words),
        "{:?}",
        world.why("second")
    );
    world.restart();
    world.pass(1000);
    assert_eq!(world.start("second"), Some(215 + GRACE));
}

#[test]
fn the_least_max_protection_on_the_path_bounds_the_owners_wait() {
    for (cap, start) in [("30s", 145), ("0s", 120)] {
        let mut world = evicted_once(&format!("preemption: {{maxProtection: {cap}}}"));
        world.set_queue(
            "b",
            yaml("{guaranteed: {cpu: 4}, preemption: {maxProtection: 1d}}"),
        );
        world.submit("second", work("a", 1, 1));
        world.pass(1000);
        assert_eq!(world.start("second"), Some(start + GRACE), "{cap}");
    }
}

#[test]
fn the_least_grace_cap_on_the_path_applies() {
    let grace = |cap: &str| format!("preemption: {{maxGracePeriod: {cap}}}");
    let world = World::new(
        &[],
        &[
            ("a", &grace("1h")),
            ("a.x", &grace("7d")),
            ("a.y", &grace("5s")),
        ],
    );
    let cap = |queue| {
        world
            .dispatcher
            .queues()
            .effective_spec(queue)
            .max_grace()
            .to_string()
    };
    assert_eq!(
        ["root.a.x", "root.a.y", "root.b"].map(cap),
        ["1h", "5s", "10m"]
    );
}
