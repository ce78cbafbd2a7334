//! Each stage of a wrapper's life can be limited in time.

use crate::harness::*;
use crate::{LAB, scenario};

/// For a timeout that must not strike before a pod is up, however busy the machine is.
const AMPLE_SECONDS: i64 = 12;

fn ample() -> String {
    format!("{AMPLE_SECONDS}s")
}

fn eager_to_restart(wrapper: Value) -> Value {
    wrapper.with("spec.restart", "{policy: Always, backoff: {initial: 0s}}")
}

#[test]
fn a_wrapper_that_waits_too_long_fails_for_good() {
    let t = LAB.shared();
    let w = t
        .submit(eager_to_restart(gang("work", 1, endless("1"))).set("spec.timeouts.pending", "2s"));
    let status = w.fails("PendingTimeout", &[]);
    assert!(
        status
            .time("since")
            .duration_since(w.created.time("metadata.creationTimestamp"))
            .as_secs()
            >= 2
    );
    t.node("cpu: 4");
    assert_eq!(w.stays("Failed").number("attempt"), 0);
}

/// The wrapper shows the pod's own words while it starts, and its room goes to the next at the start timeout.
#[track_caller]
fn assert_never_starts(template: Value, words: &str) {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let stuck = t.submit(
        gang("stuck", 1, template)
            .set("spec.timeouts.start", ample())
            .set("spec.restart.policy", "Never"),
    );
    stuck.reaches("Starting");
    let next = t.submit(gang("next", 1, endless("1")));
    stuck.fails("StartTimeout", &["stuck", words]);
    let explained = |status: &Value| {
        status["state"] == "Starting" && status.item("stuck").text("message").contains(words)
    };
    assert!(
        stuck.records().iter().any(explained),
        "{:#?}",
        stuck.records()
    );
    next.reaches("Running");
}

#[test]
fn an_image_that_cannot_be_pulled_is_reported_and_the_start_timeout_frees_the_room() {
    assert_never_starts(unpullable("1"), "ImagePullBackOff");
}

#[test]
fn a_volume_that_never_comes_is_reported_and_the_start_timeout_frees_the_room() {
    assert_never_starts(
        unprovisioned("1"),
        "unbound immediate PersistentVolumeClaims",
    );
}

#[test]
fn a_slow_init_container_is_left_alone_within_the_start_timeout() {
    let t = scenario();
    let pods = t.record(POD);
    let slow = endless("1").set(
        "spec.initContainers",
        vec![container("download", "sleep 5")],
    );
    let status = t
        .submit(gang("work", 1, slow).set("spec.timeouts.start", "2m"))
        .runs_attempt(1);
    assert!(
        status
            .time("since")
            .duration_since(status.time("admittedAt"))
            .as_secs()
            >= 5,
        "{status:#}"
    );
    assert_eq!(pods.created().len(), 1);
}

#[test]
fn an_item_that_comes_after_another_has_a_start_timeout_of_its_own() {
    let t = scenario();
    let late = item(job("late", 1, unpullable("1"))).with("after", "[first]");
    let manifest =
        wrapper("work", [job("first", 1, endless("1")), late]).set("spec.restart.policy", "Never");
    let w = t.submit(manifest.set("spec.timeouts.start", ample()));
    t.until_seconds_after(w.reaches("Running").time("admittedAt"), AMPLE_SECONDS);
    w.stays("Running");
    t.finish("first", 1);
    let status = w.fails("StartTimeout", &["late"]);
    assert!(
        status
            .time("since")
            .duration_since(status.item("first").time("finishedAt"))
            .as_secs()
            >= AMPLE_SECONDS,
        "{status:#}"
    );
}

#[test]
fn the_run_timeout_is_final_and_acts_while_completion_is_held() {
    let t = scenario();
    let manifest = wrapper(
        "work",
        [job("short", 1, instant("1")), job("long", 1, endless("1"))],
    );
    let w = t.submit(eager_to_restart(manifest).set("spec.timeouts.run", ample()));
    let status = w.fails("RunTimeout", &[]);
    assert!(
        w.states()
            .ends_with(&["RunningHoldCompletion".into(), "Failed".into()]),
        "{:?}",
        w.states()
    );
    assert!(
        status
            .time("since")
            .duration_since(status.time("admittedAt"))
            .as_secs()
            >= AMPLE_SECONDS
    );
    t.until_pods(0, is_live);
}

#[test]
fn the_total_timeout_counts_over_all_attempts() {
    let t = scenario();
    let manifest = eager_to_restart(wrapper("work", [pod("task", script("1", "sleep 1"))]));
    let status = t
        .submit(manifest.set("spec.timeouts.total", ample()))
        .fails("RunTimeout", &[]);
    assert!(status.number("attempt") > 1, "{status:#}");
}

#[test]
fn a_timeout_comes_from_the_queue_unless_the_wrapper_sets_it_or_switches_it_off() {
    let t = scenario();
    t.set_queue("timeouts: {run: 1s}");
    let submit = |name: &str, change| t.submit(gang(name, 1, endless("1")).with("", change));
    let own = [
        submit("longer", "spec: {timeouts: {run: 1h}}"),
        submit("off", "spec: {timeouts: {run: 0s}}"),
        submit(
            "annotated",
            "metadata: {annotations: {muster.dev/run-timeout: 1h}}",
        ),
    ];
    t.until_pods(3, is_running);
    submit("inherits", "{}").fails("RunTimeout", &[]);
    for w in own {
        w.stays("Running");
    }
}

#[test]
fn staying_below_min_available_fails_a_running_wrapper_with_complete_items_counted_as_met() {
    let t = LAB.shared();
    let node = t.node("cpu: 4");
    let items = [
        job("short", 1, instant("1")),
        job("long", 1, endless("1")),
        deployment("web", 1, endless("1")),
    ];
    let spec = "{minAvailable: 3, restart: {policy: Never}}";
    let w = t.submit(
        wrapper("work", items)
            .with("spec", spec)
            .set("spec.timeouts.start", ample()),
    );
    t.until_seconds_after(
        w.reaches("RunningHoldCompletion").time("since"),
        AMPLE_SECONDS,
    );
    w.stays("RunningHoldCompletion");

    t.set_node(&node, "unschedulable: true");
    t.delete(POD, t.running_pods("web", 1)[0].name());
    w.fails("BelowMinAvailable", &[]);
}

#[test]
fn a_pod_that_never_stops_is_deleted_by_force_after_the_teardown_timeout() {
    let t = scenario();
    let stuck = endless("1").with("metadata.annotations", "lab.muster.dev/stop-seconds: never");
    let manifest = wrapper(
        "work",
        [deployment("stuck", 1, stuck), job("flaky", 1, endless("1"))],
    );
    let w = t.submit(eager_to_restart(manifest).set("spec.timeouts.teardown", "1s"));
    w.reaches("Running");
    let old = &t.running_pods("stuck", 1)[0];
    t.fail("flaky");
    w.runs_attempt(2);
    assert!(t.find(POD, old.name()).is_none());
}
