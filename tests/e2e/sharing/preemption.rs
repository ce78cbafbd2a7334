//! Within a queue, higher priority evicts lower if the queue allows it.

use super::*;

#[test]
fn the_lowest_priority_goes_once_the_queue_allows_it() {
    let t = on_node("cpu: 2");
    let low = running(&t, single("low", "1"));
    let middle = running(&t, single("middle", "1").set("spec.priority", 1));
    let urgent = t.submit(single("urgent", "1").set("spec.priority", 2));
    urgent.waits("NodesFull", &[]);
    assert_untouched(&low);

    t.set_queue("preemption: {lowerPriority: true}");
    urgent.reaches("Running");
    assert_mentions(
        preempted(&low),
        &[&format!("{}/urgent", t.namespace), "higher priority"],
    );
    assert_untouched(&middle);
    t.finish("urgent", 1);
    low.runs_attempt(2);
}

#[test]
fn a_victim_can_choose_to_fail() {
    let t = on_node("cpu: 8");
    t.set_queue("{max: {cpu: 1}, preemption: {lowerPriority: true}}");
    let low = running(
        &t,
        single("low", "1").with("spec.restart", "{policy: Always, onPreemption: Fail}"),
    );
    running(&t, single("urgent", "1").set("spec.priority", 1));
    low.fails("Preempted", &["urgent"]);
    t.until_usage("{cpu: 1, pods: 1}");
}

#[test]
fn nothing_is_evicted_for_a_gang_that_would_still_not_fit() {
    let t = on_node("cpu: 2");
    t.set_queue("preemption: {lowerPriority: true}");
    let low = running(&t, single("low", "1"));
    running(&t, single("equal", "1").set("spec.priority", 1));
    t.submit(single("urgent", "2").set("spec.priority", 1))
        .waits("NodesFull", &[]);
    assert_untouched(&low);
}
