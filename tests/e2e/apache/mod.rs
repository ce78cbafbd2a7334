//! The Apache operator's SparkApplication.

mod api;
mod attachments;
mod restarts;
mod retention;
mod states;

use crate::harness::*;

const SPARK: Kind = APACHE_SPARK;
const TOLERATIONS: &str = "spec.applicationTolerations";
const DRIVER: &str = "spec.driverSpec.podTemplateSpec";
const CURRENT: &str = "status.currentState.currentStateSummary";
const UNTIL_READY: &str = "Submitted DriverRequested DriverStarted DriverReady";

/// A driver and two executors, of one core each. The driver runs until the test ends it.
pub fn application(name: &str) -> Value {
    let spec = "{runtimeVersions: {sparkVersion: 4.0.1}, mainClass: org.example.Main, jars: 'local:///app.jar', \
                sparkConf: {spark.kubernetes.container.image: 'spark:{{SPARK_VERSION}}'}}";
    object(SPARK, name).with("spec", spec)
}

/// Its driver exits at once with this code.
pub fn exiting(name: &str, code: i32) -> Value {
    application(name).set("spec.driverArgs", json!([format!("exit {code}")]))
}

/// Waits until its current state is this.
#[track_caller]
pub fn reaches(t: &Scenario, name: &str, state: &str) -> Value {
    t.until(SPARK, name, |application| {
        application.text(CURRENT) == state
    })["status"]
        .take()
}

/// Of a status or an attempt's summary: the states of its history, in order.
#[track_caller]
pub fn history(holder: &Value) -> String {
    let mut entries = Vec::from_iter(holder["stateTransitionHistory"].as_object().unwrap());
    entries.sort_by_key(|(number, _)| number.parse::<u64>().unwrap());
    Vec::from_iter(
        entries
            .iter()
            .map(|(_, entry)| entry.text("currentStateSummary")),
    )
    .join(" ")
}

/// Makes an executor from the template that the driver with this application id was given, as Spark would.
#[track_caller]
fn add_executor(t: &Scenario, id: &str, number: u32) -> String {
    let driver = t.until(POD, &format!("{id}-driver"), is_running);
    let map = t.get(CONFIG_MAP, &format!("{id}-driver-podspec-conf-map"));
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": driver.name(), "uid": driver.uid(), "controller": true});
    let executor = yaml(map.text("data.podspec-configmap-key"))
        .set(
            "metadata",
            json!({"name": format!("{id}-exec-{number}"), "ownerReferences": [owner]}),
        )
        .set(
            "metadata.labels",
            json!({"spark-app-selector": id, "spark-role": "executor"}),
        )
        .set("spec.restartPolicy", "Never")
        .with(
            MAIN,
            "{image: spark, resources: {requests: {cpu: 1, memory: 1408Mi}}}",
        );
    t.create(executor).name().to_owned()
}
