//! Fields that are put on the pods themselves.

use super::*;

fn both(fields: &str, rest: &str) -> [Value; 2] {
    let made = make(&format!("{{driver: {fields}, executor: {fields}, {rest}}}"));
    [made.object("driver"), made.executor_template()]
}

#[test]
fn fields_replace_or_add_to_the_template_in_both_roles() {
    let fields = "{template: {spec: {priority: 1, tolerations: [{key: a}], affinity: {podAffinity: {}}, \
        nodeSelector: {a: old, b: old}}}, tolerations: [{key: b}], affinity: {nodeAffinity: {}}, \
        priorityClassName: high, hostNetwork: true, schedulerName: own, gpu: {name: example.com/gpu, quantity: 2}, \
        nodeSelector: {a: new}, securityContext: {runAsUser: 1}, podSecurityContext: {runAsUser: 2}}";
    let expected: BTreeMap<String, Value> = yaml(
        "{/tolerations: [{key: a}, {key: b}], /affinity: {nodeAffinity: {}}, /nodeSelector: {a: new, b: old}, \
        /priorityClassName: high, /priority: null, /dnsPolicy: ClusterFirstWithHostNet, /schedulerName: own, \
        /containers/0/resources/limits/example.com~1gpu: '2', /containers/0/securityContext: {runAsUser: 1}, \
        /securityContext: {runAsUser: 2}}",
    );
    for pod in both(fields, "") {
        for (path, value) in &expected {
            assert_eq!(
                pod["spec"].pointer(path).unwrap_or(&Value::Null),
                value,
                "{path}"
            );
        }
    }
}

#[test]
fn a_sidecar_is_never_taken_for_sparks_container_nor_added_twice() {
    let [driver, executor] = both(
        "{sidecars: [{name: logs, image: i}, {name: logs, image: i}]}",
        "",
    );
    assert_eq!(
        names(&driver["spec"]["containers"]),
        ["spark-kubernetes-driver", "logs"]
    );
    assert_eq!(
        names(&executor["spec"]["containers"]),
        ["spark-kubernetes-executor", "logs"]
    );
    let template =
        "{spec: {containers: [{name: logs, image: i}, {name: spark-kubernetes-driver}]}}";
    let driver = make(&format!(
        "driver: {{template: {template}, env: [{{name: OWN}}]}}"
    ))
    .object("driver");
    assert!(driver["spec"]["containers"][0]["env"].is_null());
    assert_eq!(
        names(&driver["spec"]["containers"][1]["env"]).last(),
        Some(&"OWN")
    );
}

#[test]
fn a_pod_gets_the_volumes_that_any_of_its_containers_mounts() {
    let fields = "{volumeMounts: [{name: own, mountPath: /o}], configMaps: [{name: a.b, path: /c}], \
        initContainers: [{name: init, volumeMounts: [{name: theirs, mountPath: /t}]}]}";
    for pod in both(
        fields,
        "volumes: [{name: own}, {name: theirs}, {name: unused}]",
    ) {
        let volumes = names(&pod["spec"]["volumes"]);
        assert!(
            ["own", "theirs", "a-b-2e7336dc-vol"]
                .iter()
                .all(|name| volumes.contains(name)),
            "{volumes:?}"
        );
        assert!(!volumes.contains(&"unused"));
    }
}

#[test]
fn scratch_volumes_of_any_type_become_the_local_directories() {
    let spec = "{volumes: [{name: spark-local-dir-a, persistentVolumeClaim: {claimName: OnDemand}}, \
        {name: spark-local-dir-b, ephemeral: {}}], sparkConf: { \
        spark.kubernetes.driver.volumes.persistentVolumeClaim.spark-local-dir-a.options.storageClass: fast, \
        spark.kubernetes.driver.volumes.persistentVolumeClaim.spark-local-dir-a.options.sizeLimit: 1Gi}, \
        driver: {volumeMounts: [{name: spark-local-dir-a, mountPath: /a}, {name: spark-local-dir-b, mountPath: /b}], \
        initContainers: [{name: chown, volumeMounts: [{name: spark-local-dir-a, mountPath: /a}]}]}}";
    let made = make(spec);
    let driver = made.object("driver");
    let variables = driver["spec"]["containers"][0]["env"].as_array().unwrap();
    assert!(variables.contains(&json!({"name": "SPARK_LOCAL_DIRS", "value": "/b,/a"})));
    assert_eq!(
        names(&driver["spec"]["volumes"])
            .iter()
            .filter(|name| name.starts_with("spark-local"))
            .count(),
        2
    );
    assert_eq!(
        made.object("driver-claim-0")["spec"]["storageClassName"],
        "fast"
    );
}

#[test]
fn the_drivers_memory_limit_takes_sparks_units_and_quantities() {
    for (text, limit) in [
        ("2g", "2Gi"),
        ("2560m", "2560Mi"),
        ("2GB", "2Gi"),
        ("3Gi", "3Gi"),
        ("1.5g", "1536Mi"),
    ] {
        let driver = make(&format!("driver: {{memoryLimit: {text}}}")).object("driver");
        let resources = &driver["spec"]["containers"][0]["resources"];
        assert_eq!(
            [
                &resources["requests"]["memory"],
                &resources["limits"]["memory"]
            ],
            ["1408Mi", limit]
        );
    }
}

#[test]
fn the_exporter_is_added_to_the_exposed_role_only() {
    let monitoring =
        |more| format!("{{exposeDriverMetrics: true, exposeExecutorMetrics: false, {more}}}");
    let plain = monitoring("prometheus: {jmxExporterJar: /j.jar}");
    let made = make(&format!(
        "{{monitoring: {plain}, sparkConf: {{spark.driver.extraJavaOptions: -Da}}}}"
    ));
    made.assert_properties(
        "{spark.driver.extraJavaOptions: '-Da -javaagent:/j.jar=8090:/etc/metrics/conf/prometheus.yaml', \
        spark.executor.extraJavaOptions: null, spark.metrics.namespace: team.pi, \
        spark.metrics.conf: /etc/metrics/conf/metrics.properties, K.driver.annotation.prometheus.io/port: '8090'}",
    );
    assert!(names(&made.object("driver")["spec"]["volumes"]).contains(&"pi-prom-conf-vol"));
    assert!(made.executor_template()["spec"]["volumes"].is_null());
    assert!(
        yaml::<Value>(
            made.object("prometheus-conf")["data"]["prometheus.yaml"]
                .as_str()
                .unwrap()
        )["rules"]
            .is_array()
    );

    let in_image = monitoring(
        "metricsPropertiesFile: /m, prometheus: {jmxExporterJar: /j.jar, configFile: /c}",
    );
    let made = make(&format!("monitoring: {in_image}"));
    made.assert_properties(
        "{spark.driver.extraJavaOptions: '-javaagent:/j.jar=8090:/c', spark.metrics.conf: /m}",
    );
    assert!(made.object("prometheus-conf").is_null());
}
