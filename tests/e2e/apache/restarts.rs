//! What follows the end of an attempt, and suspension.

use super::*;
use crate::scenario;

fn restarting(application: Value, config: &str) -> Value {
    let path = format!("{TOLERATIONS}.restartConfig");
    application
        .with(&path, "restartBackoffMillis: 0")
        .with(&path, config)
}

#[test]
fn a_failed_driver_is_restarted_under_a_new_id_until_the_limit() {
    let t = scenario();
    let pods = t.record(POD);
    t.submit(restarting(
        exiting("pi", 7),
        "{restartPolicy: OnFailure, maxRestartAttempts: 2}",
    ));
    let status = reaches(&t, "pi", "ResourceReleased");
    assert_eq!(
        pods.created_names(),
        ["pi-0-driver", "pi-1-driver", "pi-2-driver"]
    );
    assert_eq!(pods.most_live(), 1);
    assert_eq!(
        history(&status),
        "ScheduledToRestart DriverRequested Failed ResourceReleased"
    );
    assert_eq!(
        history(&status["previousAttemptSummary"]),
        "ScheduledToRestart DriverRequested Failed"
    );
    assert_eq!(
        status["stateTransitionHistory"]["6"].text("currentStateSummary"),
        "ScheduledToRestart"
    );
    let counters =
        "{id: 2, restartCounter: 2, failureRestartCounter: 2, schedulingFailureRestartCounter: 0}";
    assert_eq!(
        status.at("currentAttemptSummary.attemptInfo"),
        &yaml(counters)
    );
    assert_mentions(
        status.text("currentState.message"),
        &["code 7", "no retry is left"],
    );
}

#[test]
fn always_runs_again_after_success_and_its_pause() {
    let t = scenario();
    let config = "{restartPolicy: Always, maxRestartAttempts: 9223372036854775807, restartBackoffMillis: 3600000}";
    t.submit(restarting(exiting("pi", 0), config));
    let status = reaches(&t, "pi", "ScheduledToRestart");
    assert_eq!(
        history(&status["previousAttemptSummary"]),
        format!("{UNTIL_READY} RunningHealthy Succeeded")
    );
    assert_mentions(
        status.text("currentState.message"),
        &[status.text("wrapper.retryAt")],
    );
    assert!(t.list(POD).is_empty());
}

#[test]
fn under_never_a_lost_driver_gets_no_second_run() {
    let t = scenario();
    let pods = t.record(POD);
    for name in ["evicted", "deleted"] {
        t.submit(application(name));
    }
    t.running_pods("driver", 2);
    t.evict(&t.get(POD, "evicted-0-driver"));
    t.delete(POD, "deleted-0-driver");
    for (name, end) in [
        ("evicted", "DriverEvicted ResourceReleased"),
        ("deleted", "Failed ResourceReleased"),
    ] {
        assert_mentions(history(&reaches(&t, name, "ResourceReleased")), &[end]);
    }
    assert_eq!(pods.created().len(), 2);
}

#[test]
fn on_infrastructure_failure_restarts_an_evicted_driver_but_not_a_failed_one() {
    let t = scenario();
    let w = t.submit(restarting(
        application("pi"),
        "restartPolicy: OnInfrastructureFailure",
    ));
    t.evict(&t.running_pods("driver", 1)[0]);
    t.end_pod(&t.until(POD, "pi-1-driver", is_running), 1);
    let status = reaches(&t, "pi", "ResourceReleased");
    assert!(history(&status["previousAttemptSummary"]).ends_with("DriverEvicted"));
    assert_eq!(w.fails("ItemFailed", &[]).number("attempt"), 2);
}

#[test]
fn a_refused_driver_is_a_scheduling_failure_with_a_limit_of_its_own() {
    let t = scenario();
    let invalid = "spec: {hostname: Not_A_Name}";
    let config = "{restartPolicy: OnInfrastructureFailure, maxRestartOnSchedulingFailure: 1}";
    t.submit(restarting(application("pi").with(DRIVER, invalid), config));
    let status = reaches(&t, "pi", "ResourceReleased");
    assert_eq!(
        history(&status["previousAttemptSummary"]),
        "Submitted SchedulingFailure"
    );
    assert_eq!(
        history(&status),
        "ScheduledToRestart SchedulingFailure ResourceReleased"
    );
    assert_eq!(
        status.number("currentAttemptSummary.attemptInfo.schedulingFailureRestartCounter"),
        1
    );
}

#[test]
fn suspension_holds_back_each_attempt_and_stops_none() {
    let t = scenario();
    let w = t.submit(restarting(
        application("pi").set("spec.suspend", true),
        "restartPolicy: OnFailure",
    ));
    w.until(|record| record["state"] == "Suspended");
    assert_mentions(
        reaches(&t, "pi", "Submitted").text("currentState.message"),
        &["spec.suspend"],
    );
    w.set_spec("suspend: false");
    reaches(&t, "pi", "RunningHealthy");

    w.set_spec("suspend: true");
    w.until(|record| record.text("warnings.0").starts_with("spec.suspend"));
    t.fail("driver");
    w.until(|record| record["state"] == "Suspended");
    reaches(&t, "pi", "ScheduledToRestart");
    w.set_spec("suspend: false");
    t.until(POD, "pi-1-driver", is_running);
}

#[test]
fn an_edit_leaves_the_running_attempt_alone_and_applies_to_the_next() {
    let t = scenario();
    let w = t.submit(restarting(application("pi"), "restartPolicy: OnFailure"));
    let driver = t.running_pods("driver", 1).remove(0);
    w.set_spec("driverArgs: [edited]");
    w.until(|record| record.text("warnings.0").contains("edited"));
    t.end_pod(&driver, 1);
    assert_mentions(
        t.until_exists(POD, "pi-1-driver")
            .at("spec.containers.0.args"),
        &["edited"],
    );
}
