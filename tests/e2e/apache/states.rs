//! The states of one attempt: waiting, starting, the executor thresholds and the timeouts.

use super::*;
use crate::{LAB, scenario};

fn with_timeout(name: &str, field: &str) -> Value {
    application(name).set(
        &format!("{TOLERATIONS}.applicationTimeoutConfig.{field}"),
        3000,
    )
}

#[test]
fn an_application_runs_as_a_wrapper_and_holds_completion_while_its_executors_stop() {
    let t = scenario();
    let w = t.submit(application("pi"));
    let executors = [1, 2].map(|number| add_executor(&t, "pi-0", number));
    w.runs_attempt(1);
    reaches(&t, "pi", "RunningHealthy");
    t.until_usage("{cpu: 3, memory: 4224Mi, pods: 3}");

    t.finish("driver", 1);
    assert_eq!(
        reaches(&t, "pi", "Succeeded").text("wrapper.state"),
        "RunningHoldCompletion"
    );
    executors.iter().for_each(|name| t.delete(POD, name));
    let status = reaches(&t, "pi", "ResourceReleased");
    assert_eq!(
        history(&status),
        format!("{UNTIL_READY} RunningHealthy Succeeded ResourceReleased")
    );
    assert_eq!(
        status["stateTransitionHistory"]["5"].text("lastObservedDriverStatus.phase"),
        "Succeeded"
    );
    assert_eq!(status.text("wrapper.state"), "Completed");
    assert!(t.list(POD).is_empty() && t.list(SERVICE).is_empty());
    t.until_usage("{}");
}

#[test]
fn an_application_waits_as_submitted_with_no_pod_until_its_whole_gang_fits() {
    let t = LAB.shared();
    t.node("cpu: 8");
    t.set_queue("max: {cpu: 2}");
    t.submit(with_timeout("pi", "driverStartTimeoutMillis"))
        .waits("QueueMaxReached", &["cpu"]);
    assert_mentions(
        reaches(&t, "pi", "Submitted").text("currentState.message"),
        &["cpu", &t.queue],
    );
    assert!(t.list(POD).is_empty());
    t.set_queue("max: {cpu: 3}");
    t.until_exists(POD, "pi-0-driver");
}

#[test]
fn the_state_follows_the_ready_executors() {
    let t = scenario();
    let thresholds = "instanceConfig: {initExecutors: 2, minExecutors: 2, maxExecutors: 3}";
    t.submit(
        application("pi")
            .with(TOLERATIONS, thresholds)
            .with("spec.sparkConf", "spark.executor.instances: '3'"),
    );
    let rising = [
        "InitializedBelowThresholdExecutors",
        "RunningWithPartialCapacity",
        "RunningHealthy",
    ];
    reaches(&t, "pi", "DriverReady");
    for (number, state) in (1..).zip(rising) {
        add_executor(&t, "pi-0", number);
        reaches(&t, "pi", state);
    }
    t.evict(&t.get(POD, "pi-0-exec-1"));
    reaches(&t, "pi", "RunningWithPartialCapacity");
    t.end_pod(&t.get(POD, "pi-0-exec-2"), 52);
    let status = reaches(&t, "pi", "RunningWithBelowThresholdExecutors");
    let falling = "RunningWithPartialCapacity RunningWithBelowThresholdExecutors";
    assert_eq!(
        history(&status),
        format!("{UNTIL_READY} {} {falling}", rising.join(" "))
    );
    assert_eq!(
        (
            status.number("wrapper.attempt"),
            status["wrapper"].item("executors").number("pods.failed")
        ),
        (1, 2)
    );
}

#[test]
fn a_driver_that_cannot_start_times_out_in_its_pods_words() {
    let t = scenario();
    let image = "spark.kubernetes.container.image: unpullable";
    t.submit(with_timeout("pi", "driverStartTimeoutMillis").with("spec.sparkConf", image));
    let status = reaches(&t, "pi", "ResourceReleased");
    assert_eq!(
        history(&status),
        "Submitted DriverRequested DriverStartTimedOut ResourceReleased"
    );
    assert_mentions(
        status.text("currentState.message"),
        &["DriverStartTimedOut", "ImagePullBackOff"],
    );
    t.until_usage("{}");
}

#[test]
fn a_driver_that_runs_and_is_never_ready_times_out() {
    let t = scenario();
    // The simulated kubelet would make it ready. It waits for the init container, and the test takes its place.
    let hold = json!([container("hold", "sleep 3600")]);
    t.submit(
        with_timeout("pi", "driverReadyTimeoutMillis")
            .set(&format!("{DRIVER}.spec.initContainers"), hold),
    );
    t.until(POD, "pi-0-driver", |pod| {
        !pod.list("status.initContainerStatuses").is_empty()
    });
    t.patch(POD, "pi-0-driver/status", yaml("status: {phase: Running}"));
    let status = reaches(&t, "pi", "ResourceReleased");
    assert_eq!(
        history(&status),
        "Submitted DriverRequested DriverStarted DriverReadyTimedOut ResourceReleased"
    );
}

#[test]
fn executors_that_never_come_time_out() {
    let t = scenario();
    t.submit(
        with_timeout("pi", "executorStartTimeoutMillis")
            .with(TOLERATIONS, "instanceConfig: {initExecutors: 2}"),
    );
    let status = reaches(&t, "pi", "ResourceReleased");
    assert_eq!(
        history(&status),
        format!("{UNTIL_READY} ExecutorsStartTimedOut ResourceReleased")
    );
}

#[test]
fn a_driver_that_ends_at_once_skips_no_state_and_a_watcher_sees_its_outcome() {
    let t = scenario();
    let changes = t.record(SPARK);
    let local = "spark.kubernetes.driver.master: 'local[2]'";
    t.submit(
        exiting("pi", 0)
            .with("spec.sparkConf", local)
            .with(TOLERATIONS, "resourceRetainPolicy: Always"),
    );
    let status = reaches(&t, "pi", "TerminatedWithoutReleaseResources");
    assert_eq!(
        history(&status),
        format!("{UNTIL_READY} RunningHealthy Succeeded TerminatedWithoutReleaseResources")
    );
    assert!(
        changes
            .changes()
            .iter()
            .any(|change| change.object.text(CURRENT) == "Succeeded")
    );
}

#[test]
fn the_spark_container_decides_although_a_sidecar_runs_on() {
    let t = scenario();
    t.submit(application("pi").with(
        DRIVER,
        "spec: {containers: [{name: spark}, {name: proxy, image: proxy}]}",
    ));
    t.end_container(&t.running_pods("driver", 1)[0], "spark", 0);
    assert!(
        history(&reaches(&t, "pi", "ResourceReleased")).ends_with("Succeeded ResourceReleased")
    );
    t.until_usage("{}");
}
