//! Resource-hours and budgets.

use muster_api::Reason;

use super::work::work;
use super::world::{GRACE, World};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

#[test]
fn hours_are_summed_by_user_and_by_day() {
    let mut world = World::new(&[8], &[]);
    world.enqueue("x", work("a", 2, 1).by("ann").lasting(DAY + HOUR));
    world.enqueue("y", work("a", 1, 3).by("bob").lasting(HOUR));
    world.pass(3 * DAY);
    assert_eq!(world.cpu_seconds(|it| it.user == "bob"), [3 * HOUR, 0]);
    let of_ann = world
        .history
        .totals
        .0
        .iter()
        .filter(|((_, it), _)| it.user == "ann");
    let by_day = Vec::from_iter(of_ann.map(|(_, used)| used.hours.get("cpu").round()));
    assert_eq!(by_day, [48.0, 2.0]);
}

#[test]
fn an_eviction_loses_the_hours_since_the_last_checkpoint() {
    let owner = "{guaranteed: {cpu: 2}, preemption: {maxWait: 0s}}";
    let mut world = World::new(&[2], &[("a", owner)]);
    world.enqueue("borrows", work("b", 2, 1));
    world.pass(1_000);
    world.checkpoint("borrows");
    world.pass(500);
    world.submit("owner", work("a", 2, 1));
    world.pass(100);
    let used = world.cpu_seconds(|it| it.queue == "root.b");
    assert_eq!(used, [2 * (1_500 + GRACE), 2 * 500]);
}

/// A and B own two CPUs each. A has run both for an hour, which is its budget.
fn over_budget() -> World {
    let budget = "budget: {period: 2d, hours: {cpu: 2}}";
    let a = format!("{{guaranteed: {{cpu: 2}}, {budget}}}");
    let b = "{guaranteed: {cpu: 2}, preemption: {maxWait: 0s}}";
    let mut world = World::new(&[4], &[("a", &a), ("b", b)]);
    world.enqueue("spends", work("a", 2, 1).lasting(HOUR));
    world.pass(HOUR - 1);
    assert_eq!(within_budget(&world), "True");
    world.pass(2);
    assert_eq!(within_budget(&world), "False");
    world
}

fn within_budget(world: &World) -> String {
    let conditions = world.status("a").conditions;
    let found = conditions.iter().find(|it| it.r#type == "WithinBudget");
    found.unwrap().status.to_string()
}

#[test]
fn beyond_its_budget_a_queue_still_uses_free_room() {
    let mut world = over_budget();
    world.submit("more", work("a", 4, 1));
    assert_eq!(world.running(), ["more"]);
}

#[test]
fn beyond_its_budget_a_queue_reclaims_nothing_until_the_day_leaves_the_period() {
    let mut world = over_budget();
    world.submit("borrows", work("b", 4, 1));
    world.submit("more", work("a", 2, 1));
    world.restart();
    world.pass(2 * DAY - 1 - world.now);
    assert_eq!(world.running(), ["borrows"]);
    assert_ne!(world.why("more").0, Reason::Preempting);
    world.pass(7 * HOUR);
    assert_eq!(world.running(), ["more"]);
}

#[test]
fn a_budget_counts_the_queues_below_and_no_queue_with_a_longer_name() {
    let mut world = World::new(&[4], &[("a", "budget: {period: 1d, hours: {cpu: 1}}")]);
    world.enqueue("other", work("ab", 2, 1));
    world.pass(2 * HOUR);
    assert_eq!(within_budget(&world), "True");
    world.enqueue("child", work("a.x", 2, 1));
    world.pass(HOUR / 2);
    assert_eq!(within_budget(&world), "False");
}
