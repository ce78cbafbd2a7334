//! Spark applications across a crash of the controller.

use super::scenario;
use crate::apache::application;
use crate::harness::*;
use crate::kubeflow::{attempts, driver_of, shows};
use crate::moving::{KUBEFLOW_LABEL, kubeflow_status, set_status, their_pod};

#[test]
fn a_crash_between_creating_the_driver_and_writing_status_leaves_one_driver() {
    let t = scenario();
    let (pods, applications) = (t.record(POD), t.record(KUBEFLOW_SPARK));
    t.submit(kubeflow_spark("pi"));
    let driver = t.driver("pi-driver");
    t.kill_controller();
    // Status goes back to the admission, which is all that was stored before the driver was created.
    let changes = applications.changes();
    let admitted = changes
        .iter()
        .find(|change| change.object.text("status.wrapper.state") == "Starting")
        .unwrap();
    let mut rewound = t.get(KUBEFLOW_SPARK, "pi");
    rewound["status"] = admitted.object["status"].clone();
    t.api()
        .must("PUT", &t.path(KUBEFLOW_SPARK, "pi/status"), &rewound);

    t.restart_controller(&[]);
    shows(&t, "pi", "RUNNING");
    driver.exit(0);
    assert_eq!(attempts(&shows(&t, "pi", "COMPLETED")), (1, 1));
    assert_eq!(pods.created_names(), ["pi-driver"]);
}

#[test]
fn while_the_controller_is_down_an_edit_is_not_missed() {
    let t = scenario();
    let app = t.submit(kubeflow_spark("pi"));
    driver_of(&t, 1);
    t.kill_controller();
    app.set_spec("arguments: [edited]");

    t.restart_controller(&[]);
    assert_eq!(
        driver_of(&t, 2)
            .pod
            .list("spec.containers.0.args")
            .last()
            .unwrap(),
        "edited"
    );
}

const INVALID: &str = "executor: {memory: 1.5g}";

#[track_caller]
fn until_edit_is_reported(t: &Scenario, name: &str) {
    let app = t.until(KUBEFLOW_SPARK, name, |app| {
        !app.text("status.applicationState.errorMessage").is_empty()
    });
    assert_mentions(
        app.text("status.applicationState.errorMessage"),
        &["invalid", "spec.executor.memory"],
    );
    assert_eq!(app.text("status.applicationState.state"), "RUNNING");
}

#[test]
fn after_an_invalid_edit_it_runs_on_restarts_and_suspends_with_its_last_spec() {
    let t = scenario();
    let spec = "{arguments: [first], restartPolicy: {type: Always, onFailureRetryInterval: 1}}";
    let app = t.submit(kubeflow_spark("pi").with("spec", spec));
    let first = driver_of(&t, 1);
    shows(&t, "pi", "RUNNING");
    t.kill_controller();
    app.set_spec(&format!("{{arguments: [second], {INVALID}}}"));
    t.restart_controller(&[]);
    until_edit_is_reported(&t, "pi");
    first.start(1);
    assert_eq!(t.get(POD, "pi-driver").uid(), first.pod.uid());

    first.exit(1);
    assert_eq!(
        driver_of(&t, 2)
            .pod
            .list("spec.containers.0.args")
            .last()
            .unwrap(),
        "first"
    );
    app.set_spec("suspend: true");
    shows(&t, "pi", "SUSPENDED");
    app.set_spec("{suspend: false, executor: {memory: 1g}}");
    assert_eq!(
        driver_of(&t, 3)
            .pod
            .list("spec.containers.0.args")
            .last()
            .unwrap(),
        "second"
    );
}

#[test]
fn an_inherited_application_outlasts_an_invalid_edit_and_its_undoing_and_misses_no_valid_one() {
    let t = scenario();
    t.kill_controller();
    let app = t.create(t.queued(kubeflow_spark("pi").with("spec", "executor: {memory: 1g}")));
    let theirs = their_pod(&t, &app, KUBEFLOW_LABEL, "driver");
    set_status(&t, &app, kubeflow_status("pi", "RUNNING"));
    t.restart_controller(&[]);
    t.until(KUBEFLOW_SPARK, "pi", |app| {
        app.at("status.submittedSpec").is_string()
    });
    let edit = |spec: &str| t.patch(KUBEFLOW_SPARK, "pi", json!({"spec": yaml(spec)}));
    edit(INVALID);
    until_edit_is_reported(&t, "pi");
    t.lab.wait("the event", || {
        let events = Value::from(t.list(Kind::new("v1", "Event"))).to_string();
        if events.contains("InvalidEdit") {
            Ok(())
        } else {
            Err(events)
        }
    });

    t.kill_controller();
    edit("executor: {memory: 1g}");
    t.restart_controller(&[]);
    let undone = t.until(KUBEFLOW_SPARK, "pi", |app| {
        app.text("status.applicationState.errorMessage").is_empty()
    });
    assert_eq!(undone.text("status.applicationState.state"), "RUNNING");
    assert_eq!(t.get(POD, "pi-driver").revision(), theirs.revision());

    t.kill_controller();
    edit("arguments: [edited]");
    t.restart_controller(&[]);
    assert_eq!(
        driver_of(&t, 1)
            .pod
            .list("spec.containers.0.args")
            .last()
            .unwrap(),
        "edited"
    );
}

#[test]
fn an_apache_application_with_an_invalid_edit_gets_its_next_attempt_after_a_restart_of_the_controller()
 {
    let t = scenario();
    let restart = "restartConfig: {restartPolicy: OnFailure, restartBackoffMillis: 1}";
    let app = t.submit(application("pi").with("spec.applicationTolerations", restart));
    let driver = t.until(POD, "pi-0-driver", is_running);
    t.kill_controller();
    app.set_spec("sparkConf: {spark.executor.memory: 1.5g}");
    t.restart_controller(&[]);
    t.until(APACHE_SPARK, "pi", |app| {
        app.text("status.currentState.message")
            .contains("spark.executor.memory")
    });
    t.end_pod(&driver, 1);
    t.end_pod(&t.until(POD, "pi-1-driver", is_running), 0);
    app.until(|record| record["state"] == "Completed");
}
