//! Work that ran when Muster took over.

use super::*;
use crate::apache::{application, history, reaches};
use crate::kubeflow::shows;
use crate::scenario;

#[test]
fn a_running_kubeflow_application_holds_its_room_and_ends_with_its_driver() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let app = t.create(as_restored(&t, kubeflow_spark("pi")));
    let [driver, executor] =
        ["driver", "executor"].map(|role| their_pod(&t, &app, KUBEFLOW_LABEL, role));
    set_status(&t, &app, kubeflow_status("pi", "SUBMITTED"));
    shows(&t, "pi", "RUNNING");
    t.until_usage("{cpu: 2, pods: 2}");
    let next = t.submit(gang("next", 1, instant("1")));
    next.waits("QueueMaxReached", &[]);

    t.end_pod(&driver, 3);
    let status = shows(&t, "pi", "FAILED");
    assert_mentions(
        status.text("applicationState.errorMessage"),
        &["ExitCode: 3"],
    );
    assert_eq!(
        (
            status.text("submissionID"),
            status.number("driverInfo.webUIPort")
        ),
        ("theirs", 4040)
    );
    next.reaches("Completed");
    t.until_usage("{cpu: 1, pods: 1}");
    assert_eq!(t.get(POD, executor.name()).revision(), executor.revision());
    t.end_pod(&executor, 0);
    t.until_usage("{}");
    assert_eq!(t.get(KUBEFLOW_SPARK, "pi")["status"], status);
}

#[test]
fn a_running_application_whose_driver_is_gone_fails() {
    let t = scenario();
    let too_long_for_a_label = "a".repeat(64);
    for name in ["pi", &too_long_for_a_label] {
        set_status(
            &t,
            &t.create(as_restored(&t, kubeflow_spark(name))),
            kubeflow_status(name, "RUNNING"),
        );
    }
    set_status(
        &t,
        &t.create(as_restored(&t, application("pi"))),
        apache_status("RunningHealthy"),
    );
    for name in ["pi", &too_long_for_a_label] {
        assert_eq!(
            shows(&t, name, "FAILED").text("applicationState.errorMessage"),
            "driver pod not found"
        );
    }
    assert_eq!(
        history(&reaches(&t, "pi", "ResourceReleased")),
        "RunningHealthy Failed ResourceReleased"
    );
}

#[test]
fn an_edit_replaces_the_old_operators_driver_with_musters() {
    let t = scenario();
    let app = t.create(as_restored(&t, kubeflow_spark("pi")));
    let theirs = their_pod(&t, &app, KUBEFLOW_LABEL, "driver");
    t.create(owned_by(service("pi-ui-svc", "pi"), &app));
    set_status(&t, &app, kubeflow_status("pi", "RUNNING"));
    t.patch(
        KUBEFLOW_SPARK,
        "pi",
        yaml("metadata: {labels: {velero.io/restore-name: null}}"),
    );
    t.until_usage("{cpu: 1, pods: 1}");
    t.catch_up();
    assert_eq!(t.get(POD, "pi-driver").revision(), theirs.revision());

    t.patch(KUBEFLOW_SPARK, "pi", yaml("spec: {arguments: [edited]}"));
    let ours = crate::kubeflow::driver_of(&t, 1);
    assert_eq!(
        ours.pod.list("spec.containers.0.args").last().unwrap(),
        "edited"
    );
    t.until(SERVICE, "pi-ui-svc", |service| {
        service.label("muster.dev/wrapper") == "pi"
    });
}

#[test]
fn a_running_apache_application_is_released_and_its_finalizer_does_not_hold_up_its_deletion() {
    let t = scenario();
    let finalizers = json!(["sparkapplications.spark.apache.org/finalizer"]);
    let app = t.create(as_restored(
        &t,
        application("pi").set("metadata.finalizers", finalizers),
    ));
    let driver = their_pod(&t, &app, APACHE_LABEL, "driver");
    set_status(&t, &app, apache_status("RunningHealthy"));
    t.until_usage("{cpu: 1, pods: 1}");
    t.end_container(&driver, "spark-kubernetes-driver", 0);
    assert_eq!(
        history(&reaches(&t, "pi", "ResourceReleased")),
        "RunningHealthy Succeeded ResourceReleased"
    );
    t.until_usage("{}");
    t.delete(APACHE_SPARK, "pi");
    t.until_gone(APACHE_SPARK, "pi");
}

#[test]
fn a_running_app_wrapper_completes_with_its_job() {
    let t = scenario();
    let wrapper = t.create(as_restored(
        &t,
        app_wrapper("old", [tracked(job("old", 2, endless("1")), "Complete")]),
    ));
    their_job(&t, &wrapper);
    set_status(
        &t,
        &wrapper,
        yaml("{state: Running, queuejobstate: Dispatched, canrun: true, sender: theirs}"),
    );
    t.until_usage("{cpu: 2, pods: 2}");
    t.until_pods(2, is_running)
        .iter()
        .for_each(|pod| t.end_pod(pod, 0));
    let status = &t.until(APP_WRAPPER, "old", |wrapper| {
        wrapper.text("status.state") == "Completed"
    })["status"];
    assert_eq!(
        (
            status.number("Succeeded"),
            status.text("sender"),
            &status["canrun"]
        ),
        (2, "theirs", &Value::Null)
    );
    t.until_usage("{}");
}

#[test]
fn an_inherited_application_cannot_charge_a_queue_that_is_closed_to_its_namespace() {
    let t = scenario();
    let other = t.neighbour();
    other.set_queue("namespaceSelector: {matchLabels: {team: other}}");
    t.patch(
        NAMESPACE,
        &t.namespace,
        json!({"metadata": {"annotations": {"muster.dev/queue": t.queue}}}),
    );
    t.catch_up();
    let app = t.create(as_restored(&other, kubeflow_spark("pi")));
    set_status(&t, &app, kubeflow_status("pi", "SUCCEEDING"));
    let driver = their_pod(&t, &app, KUBEFLOW_LABEL, "driver");
    t.until_usage("{cpu: 1, pods: 1}");
    other.until_usage("{}");
    t.end_pod(&driver, 0);
    t.until_usage("{}");
}

#[test]
fn a_kubeflow_application_that_fails_runs_again_under_muster_with_the_retries_that_it_has_left() {
    let t = scenario();
    let policy = "restartPolicy: {type: OnFailure, onFailureRetries: 2, onFailureRetryInterval: 1}";
    let app = t.create(as_restored(&t, kubeflow_spark("pi").with("spec", policy)));
    let theirs = their_pod(&t, &app, KUBEFLOW_LABEL, "driver");
    set_status(&t, &app, kubeflow_status("pi", "RUNNING"));
    t.patch(
        KUBEFLOW_SPARK,
        "pi",
        yaml("metadata: {labels: {velero.io/restore-name: null}}"),
    );
    t.end_pod(&theirs, 1);
    crate::kubeflow::driver_of(&t, 1).exit(1);
    assert_eq!(shows(&t, "pi", "FAILED").number("wrapper.attempt"), 1);
}

#[test]
fn an_apache_application_that_fails_or_is_suspended_runs_again_under_its_next_id() {
    let t = scenario();
    let restart = "restartConfig: {restartPolicy: Always, restartBackoffMillis: 1}";
    let left = |app: Value| {
        let app = t.create(as_restored(&t, app));
        let driver = their_pod(&t, &app, APACHE_LABEL, "driver");
        set_status(&t, &app, apache_status("RunningHealthy"));
        driver
    };
    t.end_pod(
        &left(application("stream").with("spec.applicationTolerations", restart)),
        1,
    );
    t.until(POD, "stream-3-driver", is_running);

    left(application("once"));
    let suspend = |value: &str| json!({"metadata": {"annotations": {"muster.dev/suspend": value}}});
    t.patch(APACHE_SPARK, "once", suspend("true"));
    t.until(APACHE_SPARK, "once", |app| {
        app.text("status.wrapper.state") == "Suspended"
    });
    assert!(t.find(POD, "once-driver").is_none());
    t.patch(APACHE_SPARK, "once", suspend("false"));
    t.until(POD, "once-3-driver", is_running);
}

#[test]
fn an_inherited_application_that_is_preempted_runs_again_even_under_never() {
    let t = scenario();
    t.set_queue("{max: {cpu: 2}, preemption: {lowerPriority: true}}");
    let app = t.create(as_restored(&t, kubeflow_spark("pi")));
    for role in ["driver", "executor"] {
        their_pod(&t, &app, KUBEFLOW_LABEL, role);
    }
    set_status(&t, &app, kubeflow_status("pi", "RUNNING"));
    t.patch(
        KUBEFLOW_SPARK,
        "pi",
        yaml("metadata: {labels: {velero.io/restore-name: null}}"),
    );
    t.until_usage("{cpu: 2, pods: 2}");
    t.submit(gang("urgent", 2, instant("1")).set("spec.priority", 9))
        .reaches("Completed");
    crate::kubeflow::driver_of(&t, 1);
}
