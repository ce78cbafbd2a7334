//! An application that cannot work fails at once, by the manifest's own field.

use super::{attempts, driver_of, pi, shows};
use crate::harness::*;
use crate::{exclusive, scenario};

#[test]
fn the_schema_refuses_unknown_types_and_fields() {
    let t = scenario();
    let cases = [
        ("type: Rust", "spec.type"),
        ("driver: {instances: 2}", "spec.driver.instances"),
        ("executor: {podName: a}", "spec.executor.podName"),
        ("executor: {instances: 0}", "spec.executor.instances"),
        (
            "restartPolicy: {onFailureRetries: -1}",
            "spec.restartPolicy.onFailureRetries",
        ),
    ];
    for (spec, field) in cases {
        assert_mentions(t.try_create(&pi(spec)).unwrap_err().message, &[field]);
    }
}

#[test]
fn a_bad_size_fails_at_once_whatever_the_policy_and_an_edit_mends_it() {
    let t = scenario();
    let app = t.submit(pi(
        "{executor: {memory: 1.5g}, restartPolicy: {type: Always}}",
    ));
    let status = shows(&t, "pi", "FAILED");
    assert_mentions(
        status.text("applicationState.errorMessage"),
        &["spec.executor.memory", "1536m"],
    );
    assert_eq!((attempts(&status), t.list(POD).len()), ((0, 0), 0));
    app.set_spec("executor: {memory: 1536m}");
    driver_of(&t, 1);
}

#[test]
fn an_application_that_fails_at_once_still_has_its_time_to_live() {
    let t = scenario();
    t.submit(pi("{executor: {memory: 1.5g}, timeToLiveSeconds: 1}"));
    t.until_gone(KUBEFLOW_SPARK, "pi");
}

#[test]
fn a_credential_reaches_neither_status_nor_events() {
    let t = exclusive::scenario();
    let conf = "{spark.kubernetes.authenticate.oauthToken: hunter2, spark.hadoop.fs.s3a.secret.key: hunter2}";
    let app = t.submit(pi("{}").with("spec.sparkConf", conf));
    app.fails("InvalidSpec", &["spec.sparkConf", "oauthToken"]);
    let events = t.lab.wait("the event", || {
        let events = Value::from(t.list(Kind::new("v1", "Event"))).to_string();
        if events.contains("SparkApplicationFailed") {
            Ok(events)
        } else {
            Err(events)
        }
    });
    assert!(!format!("{events}{}", app.get()["status"]).contains("hunter2"));
}

#[test]
fn fields_without_effect_are_named_and_the_application_runs() {
    let t = scenario();
    let app = t.submit(pi(
        "{mode: client, batchScheduler: volcano, executor: {memoryLimit: 2g}}",
    ));
    t.driver("pi-driver");
    assert_mentions(
        &app.record()["warnings"],
        &[
            "spec.mode",
            "spec.batchScheduler",
            "spec.executor.memoryLimit",
        ],
    );
}

#[test]
fn an_invalid_edit_leaves_an_application_that_has_ended_as_it_is() {
    let t = scenario();
    let app = t.submit(pi("{}"));
    driver_of(&t, 1).exit(0);
    shows(&t, "pi", "COMPLETED");
    app.set_spec("executor: {memory: 1.5g}");
    let edited = t.until(KUBEFLOW_SPARK, "pi", |app| {
        app.text("status.wrapper.warnings.0")
            .contains("executor.memory")
    });
    assert_eq!(edited.text("status.applicationState.state"), "COMPLETED");
    assert!(t.find(POD, "pi-driver").is_some());
    assert_mentions(
        t.muster(&["why", "pi"], "").ok(),
        &["invalid", "executor.memory"],
    );
}

#[test]
fn an_edit_that_the_cluster_would_refuse_stops_nothing_and_takes_effect_once_what_it_needs_exists()
{
    let t = scenario();
    let app = t.submit(pi("{}"));
    let driver = driver_of(&t, 1);
    for (edit, words) in [
        (
            "executor: {tolerations: [{key: a, operator: Exists, value: b}]}",
            "tolerations",
        ),
        (
            "{executor: {tolerations: null}, driver: {serviceAccount: later}}",
            "later",
        ),
        (
            "{driver: {serviceAccount: null}, sparkConfigMap: tuning}",
            "ConfigMap tuning",
        ),
    ] {
        app.set_spec(edit);
        let shown = t.until(KUBEFLOW_SPARK, "pi", |app| {
            app.text("status.applicationState.errorMessage")
                .contains(words)
        });
        assert_eq!(shown.text("status.applicationState.state"), "RUNNING");
        assert_eq!(t.get(POD, "pi-driver").uid(), driver.pod.uid());
    }
    t.create(config_map("tuning"));
    driver_of(&t, 2);
}
