//! Retries, suspension and edits, each of which submits the application again.

use super::{attempts, driver_of, pi, shows, slow_to_stop, states};
use crate::harness::*;
use crate::scenario;

const ONE_RETRY: &str =
    "restartPolicy: {type: OnFailure, onFailureRetries: 1, onFailureRetryInterval: 3}";

#[test]
fn one_retry_on_failure_is_two_runs_with_different_ids() {
    let t = scenario();
    let applications = t.record(KUBEFLOW_SPARK);
    // The pause shows only for what is left of it once the first run is removed, which a busy machine does slowly.
    t.submit(pi(ONE_RETRY).set("spec.restartPolicy.onFailureRetryInterval", 25));
    let first = driver_of(&t, 1);
    first.exit(1);
    let second = driver_of(&t, 2);
    let changes = applications.changes();
    let mut shown = changes
        .iter()
        .map(|change| change.object.at("status.applicationState"));
    let paused = shown
        .find(|shown| shown["state"] == "PENDING_RERUN")
        .expect("it never showed PENDING_RERUN");
    assert_mentions(paused.text("errorMessage"), &["ExitCode: 1"]);
    assert_ne!(
        first.property("spark.app.id"),
        second.property("spark.app.id")
    );
    assert_eq!(
        shows(&t, "pi", "RUNNING").text("applicationState.errorMessage"),
        ""
    );
    second.exit(1);
    assert_eq!(attempts(&shows(&t, "pi", "FAILED")), (2, 2));
}

#[test]
fn a_refused_driver_uses_up_the_submission_retries_and_no_others() {
    let t = scenario();
    let applications = t.record(KUBEFLOW_SPARK);
    let policy =
        "{onFailureRetries: 5, onSubmissionFailureRetries: 2, onSubmissionFailureRetryInterval: 1}";
    let port = "ports: [{name: own, protocol: PIGEON, containerPort: 9}]";
    t.submit(
        pi(ONE_RETRY)
            .with("spec.restartPolicy", policy)
            .with("spec.driver", port),
    );
    let status = shows(&t, "pi", "FAILED");
    assert_eq!(attempts(&status), (3, 0));
    assert_mentions(status.text("applicationState.errorMessage"), &["protocol"]);
    assert_eq!(
        states(&applications)
            .iter()
            .filter(|state| *state == "SUBMISSION_FAILED")
            .count(),
        2
    );
}

#[test]
fn a_drained_driver_runs_again_and_uses_up_no_retry() {
    let t = scenario();
    t.submit(pi(ONE_RETRY).set("spec.restartPolicy.onFailureRetryInterval", 1));
    let driver = driver_of(&t, 1);
    slow_to_stop(&t, &driver.pod, "2");
    t.evict(&driver.pod);
    shows(&t, "pi", "FAILING");
    driver_of(&t, 2).exit(1);
    driver_of(&t, 3).exit(0);
    assert_eq!(attempts(&shows(&t, "pi", "COMPLETED")), (3, 3));
}

#[test]
fn always_runs_again_after_success_and_after_failure() {
    let t = scenario();
    t.submit(pi(
        "restartPolicy: {type: Always, onFailureRetryInterval: 1}",
    ));
    driver_of(&t, 1).exit(0);
    driver_of(&t, 2).exit(1);
    driver_of(&t, 3);
    assert_eq!(attempts(&shows(&t, "pi", "RUNNING")), (3, 3));
}

#[test]
fn suspending_removes_the_pods_and_resuming_runs_again_even_under_never() {
    let t = scenario();
    let app = t.submit(pi("suspend: true"));
    assert_eq!(attempts(&shows(&t, "pi", "SUSPENDED")), (0, 0));
    app.set_spec("suspend: false");
    let executor = driver_of(&t, 1).start(1).remove(0);
    slow_to_stop(&t, &executor, "never");
    app.set_spec("suspend: true");
    shows(&t, "pi", "SUSPENDING");
    app.set_spec("suspend: false");
    shows(&t, "pi", "RESUMING");
    t.end_pod(&executor, 143);

    driver_of(&t, 2);
    shows(&t, "pi", "RUNNING");
    app.set_spec("suspend: true");
    let status = shows(&t, "pi", "SUSPENDED");
    assert_eq!(
        (attempts(&status), &status["driverInfo"]),
        ((2, 2), &json!({}))
    );
    t.until_usage("{}");
}

#[test]
fn an_edit_runs_the_application_afresh_also_once_it_has_ended() {
    let t = scenario();
    let (pods, applications) = (t.record(POD), t.record(KUBEFLOW_SPARK));
    let app = t.submit(pi("arguments: [first]"));
    driver_of(&t, 1);
    for (attempt, argument) in [(2, "second"), (3, "third")] {
        app.set_spec(&format!("arguments: [{argument}]"));
        let driver = driver_of(&t, attempt);
        assert_eq!(
            driver.pod.list("spec.containers.0.args").last().unwrap(),
            argument
        );
        driver.exit(0);
        assert_eq!(attempts(&shows(&t, "pi", "COMPLETED")), (1, 1));
    }
    assert_eq!(
        states(&applications)
            .iter()
            .filter(|state| *state == "INVALIDATING")
            .count(),
        2
    );
    assert_eq!(pods.most_live(), 1);
}
