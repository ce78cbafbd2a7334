//! The two versions, what kubectl shows, and bad input.

use super::*;
use crate::{LAB, scenario};

const OLDER: Kind = Kind::new("spark.apache.org/v1beta1", "SparkApplication");

#[test]
fn the_older_version_runs_and_kubectl_shows_both_states_and_the_queue() {
    let t = scenario();
    let manifest = t
        .queued(application("pi"))
        .set("apiVersion", OLDER.api_version);
    t.kubectl(&["apply", "-f", "-"], &manifest.to_string())
        .unwrap();
    t.until(OLDER, "pi", |application| {
        application.text(CURRENT) == "RunningHealthy"
    });
    let table = t
        .kubectl(&["get", "sparkapplications.spark.apache.org"], "")
        .unwrap();
    assert_mentions(
        table,
        &["CURRENT STATE", "RunningHealthy", "Starting", &t.queue],
    );
}

#[test]
fn the_schema_refuses_unknown_fields_and_values() {
    let t = LAB.shared();
    let cases = [
        ("mainclass: a", "spec.mainclass"),
        ("jars: [a]", "spec.jars"),
        ("runtimeVersions: null", "spec.runtimeVersions"),
        ("sparkConf: {spark.executor.instances: 2}", "spec.sparkConf"),
        (
            "applicationTolerations: {restartConfig: {restartPolicy: Sometimes}}",
            "restartPolicy",
        ),
    ];
    for (change, field) in cases {
        assert_mentions(
            t.try_create(&application("pi").with("spec", change))
                .unwrap_err()
                .message,
            &[field],
        );
    }
}

#[test]
fn a_spec_that_cannot_work_fails_at_once_by_name_whatever_its_restart_policy() {
    let t = scenario();
    let cases = [
        (
            "size",
            "sparkConf: {spark.executor.memory: 1.5g}",
            "spec.sparkConf[spark.executor.memory]",
        ),
        (
            "client",
            "deploymentMode: ClientMode",
            "spec.deploymentMode",
        ),
        (
            "token",
            "sparkConf: {spark.kubernetes.authenticate.driver.oauthToken: hunter2}",
            "oauthToken",
        ),
        (
            "route",
            "driverHttpRouteList: [{}]",
            "spec.driverHttpRouteList[0].serviceMetadata.name",
        ),
    ];
    for (name, change, field) in cases {
        let always = application(name).with(TOLERATIONS, "restartConfig: {restartPolicy: Always}");
        t.submit(always.with("spec", change))
            .fails("InvalidSpec", &[field]);
        let status = reaches(&t, name, "ResourceReleased");
        assert_eq!(history(&status), "Submitted Failed ResourceReleased");
        assert!(!status.to_string().contains("hunter2"));
    }
    assert!(t.list(POD).is_empty());
}

#[test]
fn a_name_of_the_greatest_length_gives_valid_objects() {
    let t = scenario();
    let name = format!("1234567a.{}", "b".repeat(244));
    t.submit(exiting(&name, 0).with("spec.runtimeVersions", "sparkVersion: 4.2.0"));
    assert_eq!(
        reaches(&t, &name, "ResourceReleased").text("wrapper.state"),
        "Completed"
    );
}
