//! Items that come `after` others.

use crate::harness::*;
use crate::{LAB, scenario};

fn after(before: &[&str], name: &str, pods: u32) -> Value {
    item(job(name, pods, endless("1"))).set("after", before)
}

#[test]
fn an_item_is_created_only_when_all_before_it_are_complete() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [
            after(&["left", "right"], "join", 1),
            after(&[], "left", 1),
            after(&[], "right", 1),
        ],
    ));
    w.reaches("Running");
    t.finish("left", 1);
    w.reaches("RunningHoldCompletion");
    assert_eq!(
        w.stays("RunningHoldCompletion").item("join")["state"],
        "Pending"
    );
    assert!(t.find(JOB, "join").is_none());

    t.finish("right", 1);
    t.finish("join", 1);
    assert_eq!(w.reaches("Completed").text("tasks"), "3/3");
    assert_eq!(
        w.states(),
        ["Running", "RunningHoldCompletion", "Completed"]
    );
}

#[test]
fn the_booking_is_the_peak_of_what_is_left_and_only_falls() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    let stages = [
        after(&[], "fetch", 1),
        after(&["fetch"], "train", 3),
        after(&["train"], "report", 2),
    ];
    let w = t.submit(wrapper("work", stages));
    w.reaches("Running");
    let other = t.submit(gang("other", 1, endless("1")).set("spec.priority", 100));
    other.waits("QueueMaxReached", &["short by 1"]);

    t.finish("fetch", 1);
    t.running_pods("train", 3);
    other.stays("Pending");
    t.finish("train", 3);
    other.reaches("Running");
    t.finish("report", 2);
    w.reaches("Completed");
}

#[test]
fn an_item_that_becomes_due_is_first_in_line_for_nodes() {
    let t = LAB.shared();
    t.node("cpu: 2");
    t.submit(wrapper(
        "work",
        [after(&[], "first", 2), after(&["first"], "second", 2)],
    ))
    .reaches("Running");
    let other = t.submit(gang("other", 2, endless("1")).set("spec.priority", 100));
    other.waits("NodesFull", &[]);
    t.finish("first", 2);
    t.running_pods("second", 2);
    other.stays("Pending");
    t.finish("second", 2);
    other.reaches("Running");
}

#[test]
fn an_item_after_one_that_fails_is_never_created() {
    let t = scenario();
    let jobs = t.record(JOB);
    let w = t.submit(wrapper(
        "work",
        [after(&[], "first", 1), after(&["first"], "second", 1)],
    ));
    t.fail("first");
    w.fails("ItemFailed", &["first"]);
    t.catch_up();
    assert_eq!(jobs.created_names(), ["first"]);
}
