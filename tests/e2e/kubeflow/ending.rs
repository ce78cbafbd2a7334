//! The driver's Spark container alone decides how an application ends.

use super::{attempts, pi, shows, slow_to_stop};
use crate::harness::*;
use crate::scenario;

#[test]
fn a_driver_that_has_succeeded_holds_completion_while_its_executors_stop() {
    let t = scenario();
    t.submit(pi("{}"));
    let driver = t.driver("pi-driver");
    let executor = driver.start(1).remove(0);
    slow_to_stop(&t, &executor, "never");
    driver.exit(0);
    let record = shows(&t, "pi", "SUCCEEDING")["wrapper"].take();
    assert_eq!(
        (record.text("state"), record.text("tasks")),
        ("RunningHoldCompletion", "1/2")
    );
    t.end_pod(&executor, 143);
    shows(&t, "pi", "COMPLETED");
    t.until_usage("{}");
    assert!(t.find(POD, "pi-driver").is_some());
}

#[test]
fn a_driver_that_exits_0_while_a_sidecar_runs_on_has_succeeded_and_gives_its_room_back() {
    let t = scenario();
    t.submit(pi("driver: {sidecars: [{name: proxy, image: proxy}]}"));
    let driver = t.driver("pi-driver");
    driver.start(1);
    driver.stop_context();
    t.end_container(&driver.pod, "spark-kubernetes-driver", 0);
    shows(&t, "pi", "COMPLETED");
    t.until_usage("{}");
}

#[test]
fn a_driver_that_exits_0_and_is_removed_at_once_has_succeeded() {
    let t = scenario();
    t.submit(pi("{}"));
    t.driver("pi-driver").exit(0);
    t.delete(POD, "pi-driver");
    shows(&t, "pi", "COMPLETED");
    t.until_gone(POD, "pi-driver");
    t.until_usage("{}");
}

#[test]
fn the_service_that_a_stopping_driver_deletes_is_no_failure_and_is_not_made_again() {
    let t = scenario();
    let services = t.record(SERVICE);
    let app = t.submit(pi("{}"));
    let driver = t.driver("pi-driver");
    driver.start(1);
    driver.stop_context();
    app.until(|record| record.item("driver-service")["state"] == "Missing");
    shows(&t, "pi", "RUNNING");
    driver.exit(0);
    shows(&t, "pi", "COMPLETED");
    let mut created = services.created_names();
    created.sort();
    assert_eq!(created, ["pi-driver-svc", "pi-ui-svc"]);
    t.until_gone(SERVICE, "pi-ui-svc");
}

#[test]
fn a_driver_that_crashes_fails_the_application_with_its_code_and_its_executors_go() {
    let t = scenario();
    t.submit(pi("{}"));
    let driver = t.driver("pi-driver");
    driver.start(1);
    t.end_pod(&driver.pod, 3);
    let error = |status: &Value| status.text("applicationState.errorMessage").to_owned();
    assert_eq!(
        error(&shows(&t, "pi", "FAILED")),
        "driver container failed with ExitCode: 3, Reason: Error"
    );
    t.until_usage("{}");
    t.delete(POD, "pi-driver");
    t.catch_up();
    assert_mentions(error(&shows(&t, "pi", "FAILED")), &["ExitCode: 3"]);
}

#[test]
fn under_never_a_driver_that_is_drained_or_deleted_gets_no_second_run() {
    let t = scenario();
    let pods = t.record(POD);
    for name in ["drained", "deleted"] {
        t.submit(kubeflow_spark(name));
    }
    t.evict(&t.driver("drained-driver").pod);
    t.delete(POD, t.driver("deleted-driver").pod.name());
    let (drained, deleted) = (
        shows(&t, "drained", "FAILED"),
        shows(&t, "deleted", "FAILED"),
    );
    assert_eq!(
        (drained.text("wrapper.reason"), attempts(&drained)),
        ("Disrupted", (1, 1))
    );
    assert_eq!(
        deleted.text("applicationState.errorMessage"),
        "driver pod not found"
    );
    t.until_usage("{}");
    assert_eq!(pods.created().len(), 2);
}

#[test]
fn a_time_to_live_that_is_added_after_the_end_deletes_the_application_and_reruns_nothing() {
    let t = scenario();
    let pods = t.record(POD);
    let app = t.submit(pi("{}"));
    t.driver("pi-driver").exit(0);
    shows(&t, "pi", "COMPLETED");
    app.set_spec("timeToLiveSeconds: 1");
    t.until_gone(KUBEFLOW_SPARK, "pi");
    assert_eq!(pods.created_names(), ["pi-driver"]);
}
