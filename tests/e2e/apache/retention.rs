//! What stays after the end, and for how long.

use super::*;
use crate::scenario;

const RETAINED: &str = "TerminatedWithoutReleaseResources";

#[test]
fn on_failure_retains_only_a_failed_driver() {
    let t = scenario();
    for (name, code) in [("good", 0), ("bad", 1)] {
        t.submit(exiting(name, code).with(TOLERATIONS, "resourceRetainPolicy: OnFailure"));
    }
    reaches(&t, "good", "ResourceReleased");
    assert_eq!(
        history(&reaches(&t, "bad", RETAINED)),
        format!("Submitted DriverRequested Failed {RETAINED}")
    );
    assert_eq!(t.until_pods(1, |_| true)[0].name(), "bad-0-driver");
    t.until_usage("{}");
}

#[test]
fn the_last_of_several_attempts_is_retained() {
    let t = scenario();
    let restart =
        "restartConfig: {restartPolicy: OnFailure, maxRestartAttempts: 1, restartBackoffMillis: 0}";
    t.submit(
        exiting("pi", 1)
            .with(TOLERATIONS, "resourceRetainPolicy: Always")
            .with(TOLERATIONS, restart),
    );
    reaches(&t, "pi", RETAINED);
    assert_eq!(t.until_pods(1, |_| true)[0].name(), "pi-1-driver");
}

#[test]
fn retained_objects_go_after_their_duration_and_the_application_after_its_ttl() {
    let t = scenario();
    let w = t.submit(exiting("pi", 0).with(
        TOLERATIONS,
        "{resourceRetainPolicy: Always, resourceRetainDurationMillis: 2000}",
    ));
    let status = reaches(&t, "pi", "ResourceReleased");
    assert!(history(&status).ends_with(&format!("Succeeded {RETAINED} ResourceReleased")));
    let kept = status
        .time("currentState.lastTransitionTime")
        .duration_since(status.time("wrapper.since"));
    assert!(kept.as_millis() >= 2000 && t.list(POD).is_empty());
    w.set_spec("applicationTolerations: {ttlAfterStopMillis: 500}");
    t.until_gone(SPARK, "pi");
}

#[test]
fn an_executor_that_does_not_stop_is_deleted_by_force() {
    let t = scenario();
    let stuck = "{metadata: {annotations: {lab.muster.dev/stop-seconds: never}}, spec: {terminationGracePeriodSeconds: 1}}";
    let force = "applicationTimeoutConfig: {forceTerminationGracePeriodMillis: 0}";
    t.submit(
        application("pi")
            .with("spec.executorSpec.podTemplateSpec", stuck)
            .with(TOLERATIONS, force),
    );
    add_executor(&t, "pi-0", 1);
    t.running_pods("executors", 1);
    t.fail("driver");
    reaches(&t, "pi", "ResourceReleased");
    t.until_usage("{}");
}
