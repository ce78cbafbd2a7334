//! What the controller's flags do to every application.

use muster_api::{State, WrapperStatus};

use super::*;
use crate::spark;
use crate::testing::first_spec;

fn with_flags(flags: &str, spec: &str) -> Result<Made, SpecError> {
    let dialect = Kubeflow {
        spark: spark::Settings::of_flags(flags),
        ..Kubeflow::default()
    };
    first_spec(&dialect, &as_raw(&manifest(spec))).map(Made)
}

#[test]
fn the_administrators_settings_apply_beneath_spark_conf_and_the_fields() {
    let flags = "--spark-conf=spark.a=1 --spark-conf=spark.b=1 --spark-conf=spark.executor.memory=9g --spark-conf=spark.executor.instances=4";
    with_flags(flags, "{sparkConf: {spark.b: '2'}, executor: {memory: 2g}}").unwrap().assert_properties(
        "{spark.a: '1', spark.b: '2', spark.executor.memory: 2g, spark.executor.instances: '4'}",
    );
}

#[test]
fn a_dangerous_setting_is_refused_only_with_the_switch() {
    let spec = "sparkConf: {spark.kubernetes.scheduler.name: other}";
    assert!(with_flags("--spark-default-ttl=1h", spec).is_ok());
    let error = with_flags("--spark-refuse-dangerous-conf", spec)
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.starts_with("spec.sparkConf[") && error.ends_with("does not allow this setting"),
        "{error}"
    );
    assert!(
        with_flags(
            "--spark-refuse-dangerous-conf",
            "driver: {serviceAccount: spark}"
        )
        .is_ok()
    );
}

#[test]
fn the_default_time_to_live_gives_way_to_an_applications_own() {
    let ttl = |spec| {
        with_flags("--spark-default-ttl=2h", spec)
            .unwrap()
            .0
            .spec
            .ttl_seconds_after_finished
    };
    assert_eq!(
        (ttl("{}"), ttl("timeToLiveSeconds: 5")),
        (Some(7200), Some(5))
    );
    assert_eq!(make("{}").0.spec.ttl_seconds_after_finished, None);
}

#[test]
fn a_new_refusal_stops_no_attempt_that_has_begun_but_binds_its_edits() {
    let dialect = Kubeflow {
        spark: spark::Settings::of_flags("--spark-refuse-conf=spark.a"),
        ..Kubeflow::default()
    };
    let [running, edited] =
        ["1", "2"].map(|value| as_raw(&manifest(&format!("sparkConf: {{spark.a: '{value}'}}"))));
    let is_valid = |object, state| {
        let record = &WrapperStatus {
            state,
            spec_hash: dialect.revision(&running),
            ..WrapperStatus::default()
        };
        let (owner, config_maps, trees) = (&owner(), &Default::default(), &Default::default());
        dialect
            .translate(&Context {
                object,
                owner,
                record,
                attempt: 1,
                config_maps,
                trees,
            })
            .is_ok()
    };
    assert!(is_valid(&running, State::Running));
    assert!(!is_valid(&edited, State::Running) && !is_valid(&running, State::Pending));
}
