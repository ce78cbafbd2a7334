//! Which ends lead to a new attempt, and that there is only ever one attempt.

use std::collections::BTreeSet;

use crate::harness::*;
use crate::{LAB, scenario};

fn restarting(wrapper: Value, restart: &str) -> Value {
    wrapper
        .set("spec.restart.backoff.initial", "0s")
        .with("spec.restart", restart)
}

#[test]
fn on_failure_retries_with_growing_pauses_up_to_its_limit() {
    let t = scenario();
    let jobs = t.record(JOB);
    let restart = "{policy: OnFailure, limit: 2, backoff: {initial: 2s}}";
    let w = t.submit(restarting(gang("work", 1, script("1", "exit 1")), restart));
    let status = w.fails("ItemFailed", &["work"]);
    assert_eq!((status.number("attempt"), status.number("retries")), (3, 2));
    assert_eq!(status["retriesExhausted"], true);
    assert_eq!(jobs.created().len(), 3);
    assert!(w.states().contains(&"Requeuing".to_owned()));

    let pause = |end, start| {
        status
            .time(start)
            .duration_since(status.time(end))
            .as_secs()
    };
    assert!(
        pause("history.0.endedAt", "history.1.admittedAt") >= 2,
        "{status:#}"
    );
    assert!(pause("history.1.endedAt", "admittedAt") >= 4, "{status:#}");
}

#[test]
fn a_wrapper_holds_no_room_while_it_backs_off() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let w = t.submit(restarting(
        gang("work", 1, script("1", "exit 1")),
        "{policy: OnFailure, backoff: {initial: 1h}}",
    ));
    w.reaches("Requeuing");
    t.submit(gang("next", 1, instant("1"))).reaches("Completed");
    assert_eq!(w.stays("Requeuing").number("attempt"), 1);
}

#[test]
fn a_new_attempt_runs_every_item_again() {
    let t = scenario();
    let jobs = t.record(JOB);
    let items = [job("good", 1, instant("1")), job("flaky", 1, endless("1"))];
    let w = t.submit(restarting(wrapper("work", items), "policy: OnFailure"));
    w.reaches("RunningHoldCompletion");
    t.fail("flaky");
    t.finish("flaky", 1);
    let status = w.reaches("Completed");
    assert_eq!(
        (status.number("attempt"), status.text("history.0.reason")),
        (2, "ItemFailed")
    );
    assert_eq!(jobs.created().len(), 4);
}

#[test]
fn always_runs_again_after_a_success() {
    let t = scenario();
    let w = t.submit(restarting(gang("work", 1, endless("1")), "policy: Always"));
    t.finish("work", 1);
    assert_eq!(w.runs_attempt(2).text("history.0.reason"), "Completed");
    assert!(!w.states().contains(&"Completed".to_owned()));
}

#[test]
fn a_missed_start_timeout_is_retried_three_times_by_default() {
    let t = scenario();
    let w = t.submit(
        restarting(gang("work", 1, unpullable("1")), "{}").set("spec.timeouts.start", "1s"),
    );
    assert_eq!(w.fails("StartTimeout", &[]).number("attempt"), 4);
}

#[test]
fn two_attempts_never_overlap_even_when_old_pods_are_slow_to_stop() {
    let t = scenario();
    let pods = t.record(POD);
    let slow = endless("1").set("spec.terminationGracePeriodSeconds", 600);
    let slow = slow.with("metadata.annotations", "lab.muster.dev/stop-seconds: '4'");
    let items = [deployment("slow", 2, slow), job("flaky", 1, endless("1"))];
    let w = t.submit(restarting(wrapper("work", items), "policy: OnFailure"));
    w.reaches("Running");
    t.fail("flaky");
    w.runs_attempt(2);
    let attempts = |pods: &[&Value]| {
        BTreeSet::from_iter(
            pods.iter()
                .filter(|pod| is_live(pod))
                .map(|pod| pod.label("muster.dev/attempt")),
        )
        .len()
    };
    assert_eq!(pods.peak(attempts), 1);
}

#[test]
fn a_job_that_replaces_a_drained_pod_keeps_its_attempt_and_its_slot() {
    let t = LAB.shared();
    for _ in 0..3 {
        t.node("cpu: 1");
    }
    t.set_queue("max: {cpu: 2}");
    let w = t.submit(wrapper(
        "work",
        [job("healing", 2, endless("1")).set("spec.backoffLimit", 1)],
    ));
    w.reaches("Running");
    let rival = t.submit(gang("rival", 1, endless("1")).set("spec.priority", 100));
    let victim = &t.running_pods("healing", 2)[0];
    t.set_node(victim.text("spec.nodeName"), "unschedulable: true");
    t.evict(victim);

    t.running_pods("healing", 2);
    rival.stays("Pending");
    t.finish("healing", 2);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    assert_eq!(w.states(), ["Running", "Completed"]);
}

#[test]
fn an_eviction_that_fails_an_item_starts_a_new_attempt_and_uses_no_retry() {
    let t = scenario();
    for object in [pod("bare", endless("1")), job("job", 1, endless("1"))] {
        let name = object.name().to_owned();
        let w = t.submit(restarting(wrapper(&name, [object]), "limit: 0"));
        w.reaches("Running");
        t.evict(&t.running_pods(&name, 1)[0]);
        let status = w.runs_attempt(2);
        assert_eq!(
            (status.text("history.0.reason"), status.number("retries")),
            ("Disrupted", 0)
        );
    }
}

#[test]
fn an_eviction_is_final_under_never() {
    let t = scenario();
    let w = t.submit(restarting(
        wrapper("work", [pod("task", endless("1"))]),
        "policy: Never",
    ));
    w.reaches("Running");
    t.evict(&t.running_pods("task", 1)[0]);
    assert_eq!(w.fails("Disrupted", &["task"]).number("attempt"), 1);
    t.until_gone(POD, "task");
}
