//! A plain Job, under the chart's admission policy.

use crate::LAB;
use crate::harness::*;
use crate::wrappers::{HELD, release};

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn a_labelled_job_is_preempted_by_another_and_then_completes_without_a_failure() {
    let t = LAB.shared();
    t.set_queue("{max: {cpu: 50m}, preemption: {lowerPriority: true}}");
    let low = t.queue_plain(suspended(job("low", 1, script("50m", HELD))));
    low.wrapper().reaches("Running");

    let urgent = suspended(job("urgent", 1, script("50m", "echo first")));
    let urgent = t.queue_plain(urgent.set("metadata.labels", json!({"muster.dev/priority": "1"})));
    urgent.wrapper().reaches("Completed");
    assert_mentions(t.muster(&["logs", "job/urgent"], "").ok(), &["first"]);

    low.wrapper().runs_attempt(2);
    release(&t, "job");
    let end = low.until(|job| job["status"].holds("Complete"));
    assert_eq!(end.number("status.failed"), 0);
    t.until_usage("{}");
}
