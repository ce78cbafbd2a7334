//! What the controller's flags do to every application.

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
