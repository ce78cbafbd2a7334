//! Who gets room when there is too little. What needs a restart or load is in `exclusive::sharing`.

mod elastic;
mod explanations;
mod notice;
mod policies;
mod preemption;
mod queues;
mod reclaim;
mod topology;
mod users;

use crate::LAB;
use crate::harness::*;

/// A scenario with one node of this size.
fn on_node(size: &str) -> Scenario {
    let t = LAB.shared();
    t.node(size);
    t
}

/// A gang of one pod that runs until the test ends it.
pub fn single(name: &str, cpu: &str) -> Value {
    gang(name, 1, endless(cpu))
}

pub fn in_queue(queue: &str, wrapper: Value) -> Value {
    wrapper.set("spec.queue", queue)
}

pub fn by(user: &str, work: Value) -> Value {
    work.set("metadata.annotations", json!({"muster.dev/user": user}))
}

/// A pod template whose pods, once deleted, stay until the test calls [`let_go`].
pub fn lingering(cpu: &str) -> Value {
    endless(cpu).with("metadata.annotations", "lab.muster.dev/stop-seconds: never")
}

/// Waits until one pod is stopping. One that has ended is also marked as deleted for a moment, and does not count.
#[track_caller]
pub fn stopping_pod(t: &Scenario) -> Value {
    t.until_pods(1, |pod| {
        is_live(pod) && !pod.at("metadata.deletionTimestamp").is_null()
    })
    .remove(0)
}

#[track_caller]
pub fn let_go(t: &Scenario, pod: &Value) {
    t.api().must(
        "DELETE",
        &t.path(POD, pod.name()),
        &json!({"gracePeriodSeconds": 0}),
    );
}

/// Submits a wrapper, and waits until it runs.
#[track_caller]
pub fn running(t: &Scenario, wrapper: Value) -> Submitted<'_> {
    let submitted = t.submit(wrapper);
    submitted.reaches("Running");
    submitted
}

/// Asserts that a wrapper still runs its first attempt.
#[track_caller]
pub fn assert_untouched(wrapper: &Submitted) {
    assert_eq!(wrapper.stays("Running")["attempt"], 1);
}

/// Waits until a wrapper is back in line after it was preempted, and returns what it was told.
#[track_caller]
pub fn preempted(wrapper: &Submitted) -> String {
    let record = wrapper.until(|record| record["state"] == "Pending" && record["attempt"] == 1);
    assert_eq!(
        (record.text("history.0.reason"), record.number("retries")),
        ("Preempted", 0),
        "{record:#}"
    );
    record.text("history.0.message").to_owned()
}
