//! Errors and warnings name the manifest's field, and keep its values to themselves.

use proptest::prelude::*;

use super::*;
use crate::error::SpecError;

fn attempt(object: &Value) -> Result<Vec<String>, SpecError> {
    try_make(Settings::default(), object, &ConfigMaps::new()).map(|made| made.0.warnings)
}

#[test]
fn an_error_starts_with_the_field() {
    let entry = |port, format| {
        format!("{{servicePort: {port}, servicePortName: a, ingressURLFormat: '{format}'}}")
    };
    let ingresses = |first, second| format!("driverIngressOptions: [{first}, {second}]");
    let cases = [
        ("type: Rust", "spec.type: "),
        ("sparkVersion: 2.4.5", "spec.sparkVersion: "),
        (
            "image: ''",
            "spec.image: the executor has no image; set this, or spec.executor.image",
        ),
        ("imagePullPolicy: Often", "spec.imagePullPolicy: "),
        ("mainApplicationFile: /pi.jar", "spec.mainApplicationFile: "),
        ("pythonVersion: '2'", "spec.pythonVersion: "),
        ("deps: {jars: [a.jar]}", "spec.deps.jars: "),
        ("driver: {memory: 1.5g}", "spec.driver.memory: "),
        (
            "driver: {memoryLimit: 1g}",
            "spec.driver.memoryLimit: it is below the 1408Mi",
        ),
        ("driver: {memoryLimit: much}", "spec.driver.memoryLimit: "),
        (
            "driver: {coreLimit: 500m}",
            "spec.driver.coreLimit: the CPU limit is below the request, which spec.driver.cores",
        ),
        (
            "driver: {labels: {spark-role: a}}",
            r#"spec.driver.labels["spark-role"]: "#,
        ),
        (
            "driver: {sidecars: [{resources: {limits: {memory: 1g}}}]}",
            "spec.driver.sidecars[0].resources.limits.memory: ",
        ),
        (
            "executor: {template: {spec: {containers: {}}}}",
            "spec.executor.template.spec.containers: ",
        ),
        (
            "executor: {volumeMounts: [{name: spark-local-dir-1}]}",
            "spec.executor.volumeMounts[0]: ",
        ),
        (
            "sparkConf: {spark.executor.memory: 1.5g}",
            r#"spec.sparkConf["spark.executor.memory"]: "#,
        ),
        (
            "sparkConf: {spark.master: local}",
            r#"spec.sparkConf["spark.master"]: it is not allowed"#,
        ),
        (
            "sparkConf: {spark.kubernetes.namespace: other}",
            r#"spec.sparkConf["spark.kubernetes.namespace"]: "#,
        ),
        (
            "{nodeSelector: {a: b}, executor: {nodeSelector: {c: d}}}",
            "spec.nodeSelector: ",
        ),
        (
            "sparkUIOptions: {servicePort: 0}",
            "spec.sparkUIOptions.servicePort: ",
        ),
        (
            "dynamicAllocation: {enabled: true, minExecutors: 3, maxExecutors: 2}",
            "spec.dynamicAllocation.minExecutors: it is more than spec.dynamicAllocation.maxExecutors",
        ),
        (
            &ingresses(entry(1, "a"), entry(1, "b")),
            "spec.driverIngressOptions[1].servicePort: ",
        ),
        (
            &ingresses(entry(1, "a"), entry(2, "a")),
            "spec.driverIngressOptions[1].ingressURLFormat: ",
        ),
        (
            &ingresses(entry(1, "a"), entry(2, "")),
            "spec.driverIngressOptions[1].ingressURLFormat: ",
        ),
    ];
    for (spec, start) in cases {
        let error = attempt(&manifest(spec)).unwrap_err().to_string();
        assert!(error.starts_with(start), "{spec}: {error}");
    }
    for name in ["1pi", "p.i", &"p".repeat(64)] {
        let mut object = manifest("{}");
        object["metadata"]["name"] = name.into();
        assert!(
            attempt(&object)
                .unwrap_err()
                .to_string()
                .starts_with("metadata.name: "),
            "{name}"
        );
    }
}

#[test]
fn what_has_no_effect_gets_one_warning_by_its_field() {
    assert_eq!(make("{}").0.warnings, [""; 0]);
    let cases = [
        ("mode: client", "spec.mode"),
        ("type: Python", "spec.type"),
        ("failureRetries: 1", "spec.failureRetries"),
        ("retryInterval: 1", "spec.retryInterval"),
        (
            "restartPolicy: {onFailureRetries: 1}",
            "spec.restartPolicy.onFailureRetries",
        ),
        ("batchScheduler: volcano", "spec.batchScheduler"),
        (
            "dynamicAllocation: {maxExecutors: 2}",
            "spec.dynamicAllocation",
        ),
        (
            "driverPodDisruptionBudget: true",
            "spec.driverPodDisruptionBudget",
        ),
        (
            "sparkUIOptions: {ingressTLS: [{}]}",
            "spec.sparkUIOptions.ingressTLS",
        ),
        ("driver: {gpu: {name: a, quantity: 0}}", "spec.driver.gpu"),
        (
            "driver: {volumeMounts: [{name: none}]}",
            "spec.driver.volumeMounts[0]",
        ),
        ("executor: {memoryLimit: 2g}", "spec.executor.memoryLimit"),
        (
            "executor: {env: [{name: SPARK_USER}, {name: SPARK_OWN}]}",
            "spec.executor.env[0]",
        ),
        (
            "executor: {env: [{name: A, value: 'a$(SPARK_EXECUTOR_ID)'}]}",
            "spec.executor.env[0]",
        ),
        (
            "sparkConf: {spark.app.name: other}",
            r#"spec.sparkConf["spark.app.name"]"#,
        ),
        (
            "sparkConf: {spark.kubernetes.driver.podTemplateFile: /t}",
            r#"spec.sparkConf["spark.kubernetes.driver.podTemplateFile"]"#,
        ),
    ];
    for (spec, field) in cases {
        let warnings = make(spec).0.warnings;
        assert!(
            warnings.len() == 1 && warnings[0].starts_with(&format!("{field}: ")),
            "{spec}: {warnings:?}"
        );
    }
}

/// Anything that JSON can hold, with the keys that the translation looks into.
fn anything() -> impl Strategy<Value = Value> {
    let keys = "spec|metadata|labels|containers|name|env|ports|resources|limits|volumes|volumeMounts|emptyDir|nodeSelector";
    let leaves = [
        json!("hunter2"),
        json!(20202),
        json!(true),
        json!(null),
        json!("spark-local-dir-1"),
    ];
    prop::sample::select(leaves.to_vec()).prop_recursive(5, 24, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(keys, inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn places() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec![
        "driver: {template: X}",
        "executor: {template: X, sidecars: [{name: a}], env: [{name: a}], gpu: {name: a, quantity: 1}}",
        "executor: {template: {spec: {containers: [X]}}, ports: [{name: a, protocol: a, containerPort: 1}]}",
        "executor: {template: {spec: X}, configMaps: [{name: a, path: a}], nodeSelector: {a: b}}",
        "driver: {sidecars: [X], initContainers: [X]}",
        "driver: {env: [X], affinity: X}",
        "executor: {env: X}",
        "{volumes: [X], driver: {volumeMounts: [X]}}",
        "sparkConf: {spark.secret: X, secret: X, spark.driver.port: X}",
        "hadoopConf: X",
        "driver: {envVars: {A: X}, javaOptions: X}",
        "arguments: X",
    ])
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(1024))]

    #[test]
    fn no_shape_of_input_panics_or_is_quoted(place in places(), value in anything()) {
        let said = format!("{:?}", attempt(&manifest(&place.replace('X', &value.to_string()))));
        let is_about_a_size = said.contains("is not a quantity");
        prop_assert!(is_about_a_size || !(said.contains("hunter2") || said.contains("20202")), "{said}");
    }
}
