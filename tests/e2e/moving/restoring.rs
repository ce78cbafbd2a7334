//! Objects that come out of a backup with new UIDs.

use super::*;
use crate::scenario;

#[test]
fn a_finished_wrapper_that_is_applied_again_as_it_was_saved_runs_only_when_asked() {
    let t = scenario();
    let first = t.submit(wrapper("once", [pod("once", instant("1"))]));
    first.reaches("Completed");
    let saved = t
        .kubectl(&["get", "wrapper/once", "-o", "yaml"], "")
        .unwrap();
    t.delete(POD, "once");
    first.delete();
    t.until_gone(POD, "once");

    t.kubectl(&["apply", "-f", "-"], &saved).unwrap();
    let again = t.follow(t.get(WRAPPER, "once"));
    again.waits("Restored", &["muster.dev/run-restored=true"]);
    assert!(t.find(POD, "once").is_none());
    t.kubectl(
        &["annotate", "wrapper/once", "muster.dev/run-restored=true"],
        "",
    )
    .unwrap();
    again.reaches("Completed");
}

#[test]
fn once_their_status_is_restored_a_finished_wrapper_stays_finished_and_a_waiting_one_runs() {
    let t = scenario();
    let jobs = t.record(JOB);
    let [done, waiting] =
        [("done", "Completed", 1), ("waiting", "Pending", 0)].map(|(name, state, attempt)| {
            let wrapper = t.follow(t.create(as_restored(&t, gang(name, 1, instant("1")))));
            wrapper.waits("Restored", &[]);
            set_status(
                &t,
                &wrapper.created,
                json!({"state": state, "attempt": attempt, "since": LONG_AGO}),
            );
            wrapper
        });
    waiting.reaches("Completed");
    done.stays("Completed");
    assert_eq!(jobs.created_names(), ["waiting"]);
}
