//! `spec.suspend`.

use crate::harness::*;
use crate::scenario;

#[test]
fn a_wrapper_that_is_created_suspended_is_out_of_the_line_until_it_is_resumed() {
    let t = scenario();
    let w = t.submit(gang("work", 1, endless("1")).set("spec.suspend", true));
    w.reaches("Suspended");
    w.stays("Suspended");
    assert!(t.list(JOB).is_empty());
    w.set_spec("suspend: false");
    assert_eq!(w.runs_attempt(1)["observedGeneration"], 2);
}

#[test]
fn suspending_frees_the_room_and_resuming_runs_every_item_again_without_a_retry() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let items = [
        job("done", 1, endless("1")),
        job("task", 1, endless("1")),
        config_map("settings"),
    ];
    let w = t.submit(wrapper("work", items).set("spec.restart.policy", "Never"));
    t.finish("done", 1);
    w.reaches("RunningHoldCompletion");

    w.set_spec("suspend: true");
    w.reaches("Suspended");
    t.until_gone(CONFIG_MAP, "settings");
    t.until_pods(0, |_| true);
    t.submit(gang("other", 2, endless("1"))).reaches("Running");

    w.set_spec("suspend: false");
    w.waits("QueueMaxReached", &[]);
    t.finish("other", 2);
    assert_eq!(w.runs_attempt(2).number("retries"), 0);
    t.finish("done", 1);
    t.finish("task", 1);
    w.reaches("Completed");
}

#[test]
fn suspending_a_finished_wrapper_changes_nothing() {
    let t = scenario();
    let jobs = t.record(JOB);
    let w = t.submit(gang("work", 1, instant("1")));
    w.reaches("Completed");
    for spec in ["suspend: true", "suspend: false"] {
        w.set_spec(spec);
        w.stays("Completed");
    }
    assert_eq!((jobs.created().len(), t.list(JOB).len()), (1, 1));
}
