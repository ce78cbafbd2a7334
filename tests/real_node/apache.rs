//! Real Spark, through the Apache operator's SparkApplication.

use crate::harness::*;
use crate::spark::{self, PI_CLASS, PI_JAR, PI_PYTHON};

const SPARK: Kind = APACHE_SPARK;

/// Pi on the JVM. Its driver pod is `<name>-0-driver`, and stays for its log.
pub fn pi(name: &str, version: &str) -> Value {
    let spec = json!({"mainClass": PI_CLASS, "jars": PI_JAR, "sparkConf": spark::conf(version)});
    object(SPARK, name)
        .set("spec", spec)
        .set("spec.runtimeVersions.sparkVersion", version)
        .with(
            "spec.applicationTolerations",
            "{resourceRetainPolicy: Always, instanceConfig: {initExecutors: 1}}",
        )
}

#[track_caller]
fn assert_succeeded(t: &Scenario, name: &str) {
    let is_over = |app: &Value| {
        app.text("status.currentState.currentStateSummary")
            .starts_with("Terminated")
    };
    let status = t.until(SPARK, name, is_over)["status"].take();
    let history = status["stateTransitionHistory"].as_object().unwrap();
    let states = Vec::from_iter(
        history
            .values()
            .map(|entry| entry.text("currentStateSummary")),
    )
    .join(" ");
    assert_mentions(
        states,
        &["Submitted DriverRequested DriverStarted DriverReady RunningHealthy Succeeded"],
    );
    assert_eq!(
        status["wrapper"].item("executors").number("pods.failed"),
        0,
        "{status:#}"
    );
    t.until_usage("{}");
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn spark_4_computes_pi_on_the_jvm_with_as_many_executors_as_its_queue_has_room_for() {
    let t = spark::scenario();
    t.set_queue("max: {cpu: 900m}");
    let pods = t.record(POD);
    let dynamic =
        "{spark.dynamicAllocation.enabled: 'true', spark.dynamicAllocation.maxExecutors: '4'}";
    let w = t.submit(
        pi("pi", "4.0.1")
            .with("spec.sparkConf", dynamic)
            .with("spec.driverArgs", "['16', '2']"),
    );
    let log = spark::log_of_a_run(&t, "pi-0-driver");
    spark::assert_pi(&log);
    assert_succeeded(&t, "pi");

    assert_eq!(
        amounts(&w.record()["request"])["cpu"],
        600,
        "the gang is the driver and one executor"
    );
    assert!(pods.most_live() > 3, "Spark never asked for more than fits");
    assert_eq!(pods.most_started(), 3);
    assert_mentions(
        log,
        &[
            "Running Spark version 4.0.1",
            "(executor 1)",
            "(executor 2)",
        ],
    );
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn spark_3_5_computes_pi_in_python() {
    let t = spark::scenario();
    t.submit(pi("pi", "3.5.7").set(
        "spec",
        json!({"jars": null, "mainClass": null, "pyFiles": PI_PYTHON}),
    ));
    let log = spark::log_of_a_run(&t, "pi-0-driver");
    spark::assert_pi(&log);
    assert_mentions(log, &["Running Spark version 3.5.7"]);
    assert_succeeded(&t, "pi");
}
