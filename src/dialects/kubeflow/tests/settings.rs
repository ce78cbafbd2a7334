//! Fields that become Spark settings, or parts of the wrapper's spec.

use muster_api::{Reason, RestartPolicy};

use super::*;

#[test]
fn each_field_becomes_its_setting() {
    let spec = "{imagePullPolicy: Never, imagePullSecrets: [a, b], memoryOverheadFactor: '0.2', hadoopConf: {x.y: z}, \
        nodeSelector: {disk: ssd}, deps: {jars: ['local:///a.jar'], files: ['s3a://f'], pyFiles: ['s3a://p'], \
        archives: ['s3a://z'], packages: ['g:a:1', 'g:b:1'], excludePackages: ['g:c'], repositories: ['https://r']}, \
        driver: {cores: 2, coreRequest: 500m, coreLimit: '3', memory: 2g, memoryOverhead: 1g, image: own, podName: d, \
        serviceAccount: sa, javaOptions: -Da, envVars: {A: b}, annotations: {a: b}, serviceLabels: {s: l}, \
        serviceAnnotations: {s: a}, secrets: [{name: gcp, path: /g, secretType: GCPServiceAccount}]}, \
        executor: {instances: 3, deleteOnTermination: false, envSecretKeyRefs: {P: {name: s, key: k}}, labels: {l: v}, \
        terminationGracePeriodSeconds: 9, secrets: [{name: t, path: /t, secretType: HadoopDelegationToken}]}}";
    make(spec).assert_properties(
        "{K.container.image: spark, K.container.image.pullPolicy: Never, K.container.image.pullSecrets: 'a,b', \
        K.memoryOverheadFactor: '0.2', spark.hadoop.x.y: z, K.node.selector.disk: ssd, spark.app.name: pi, \
        spark.jars: 'local:///a.jar,local:///pi.jar', spark.files: 's3a://f', spark.submit.pyFiles: 's3a://p', \
        spark.archives: 's3a://z', spark.jars.packages: 'g:a:1,g:b:1', spark.jars.excludes: 'g:c', \
        spark.jars.repositories: 'https://r', spark.driver.cores: '2', K.driver.request.cores: 500m, \
        K.driver.limit.cores: '3', spark.driver.memory: 2g, spark.driver.memoryOverhead: 1g, K.driver.pod.name: d, \
        K.driver.container.image: own, K.authenticate.driver.serviceAccountName: sa, K.driverEnv.A: b, \
        spark.driver.extraJavaOptions: -Da, K.driver.annotation.a: b, K.driver.service.label.s: l, \
        K.driver.service.annotation.s: a, K.driver.secrets.gcp: /g, K.executor.label.l: v, \
        K.driverEnv.GOOGLE_APPLICATION_CREDENTIALS: /g/key.json, spark.executor.instances: '3', \
        K.executor.deleteOnTermination: 'false', K.executor.secretKeyRef.P: 's:k', \
        K.executor.terminationGracePeriodSeconds: 9s, spark.executorEnv.HADOOP_TOKEN_FILE_LOCATION: /t/hadoop.token}",
    );
}

#[test]
fn spark_conf_wins_over_top_level_fields_and_defaults_and_loses_to_the_rest() {
    let spec = "{memoryOverheadFactor: '0.2', hadoopConf: {a: field}, driver: {memory: 2g}, sparkConfigMap: conf, \
        sparkConf: {spark.kubernetes.memoryOverheadFactor: '0.3', spark.hadoop.a: conf, spark.driver.memory: 3g, \
        spark.executor.memory: 3g}}";
    let text = "spark.executor.memory 4g\nspark.executor.cores 4\nspark.master yarn";
    let maps = [(
        "conf".to_owned(),
        [("spark-defaults.conf".to_owned(), text.to_owned())].into(),
    )]
    .into();
    try_make(Settings::default(), &manifest(spec), &maps).unwrap().assert_properties(
        "{K.memoryOverheadFactor: '0.3', spark.hadoop.a: field, spark.driver.memory: 2g, spark.executor.memory: 3g, \
        spark.executor.cores: '4', spark.master: 'k8s://https://kubernetes.default.svc'}",
    );
    assert_eq!(
        Kubeflow::default().config_map_names(&as_raw(&manifest(spec))),
        ["conf"]
    );
}

#[test]
fn there_is_one_executor_unless_allocation_is_dynamic() {
    make("{}").assert_properties("spark.executor.instances: '1'");
    make("sparkConf: {spark.dynamicAllocation.enabled: 'true'}")
        .assert_properties("spark.executor.instances: null");
    make("dynamicAllocation: {minExecutors: 2}")
        .assert_properties("spark.dynamicAllocation.minExecutors: null");
    make("dynamicAllocation: {enabled: true, minExecutors: 2, shuffleTrackingTimeout: 60}")
        .assert_properties(
            "{spark.executor.instances: null, spark.dynamicAllocation.minExecutors: '2', \
        spark.dynamicAllocation.shuffleTracking.enabled: 'true', \
        spark.dynamicAllocation.shuffleTracking.timeout: '60'}",
        );
}

#[test]
fn pods_inherit_no_label_by_which_another_controller_would_claim_them() {
    let mut object = manifest("{}");
    object["metadata"]["labels"] = yaml(
        "{team: a, kueue.x-k8s.io/queue-name: q, app.kubernetes.io/instance: i, argocd.argoproj.io/instance: i, \
        muster.dev/item: outer, sparkoperator.k8s.io/app-name: other}",
    );
    try_make(Settings::default(), &object, &ConfigMaps::new()).unwrap().assert_properties(
        "{K.driver.label.team: a, K.executor.label.team: a, K.driver.label.kueue.x-k8s.io/queue-name: null, \
        K.driver.label.app.kubernetes.io/instance: null, K.executor.label.argocd.argoproj.io/instance: null, \
        K.driver.label.muster.dev/item: null, K.driver.label.sparkoperator.k8s.io/app-name: pi}",
    );
}

#[test]
fn an_eviction_is_retried_only_if_the_policy_allows_some_second_run() {
    let restart = |policy: &str| make(&format!("restartPolicy: {{{policy}}}")).0.spec.restart;
    let never = restart("onFailureRetries: 3");
    assert!(never.policy == RestartPolicy::Never && never.rules.is_empty());
    let failures = |policy| restart(policy).rules.remove(0);
    let counts_evictions = |policy| {
        (
            failures(policy).limit,
            failures(policy).reasons.contains(&Reason::Disrupted),
        )
    };
    assert_eq!(counts_evictions("type: OnFailure"), (Some(0), true));
    assert_eq!(
        counts_evictions("type: OnFailure, onFailureRetries: 2"),
        (Some(2), false)
    );
    assert_eq!(
        counts_evictions("type: Always, onFailureRetries: 0"),
        (None, false)
    );
}

#[test]
fn the_revision_leaves_out_suspend_ttl_queue_and_priority() {
    let revision = |spec| Kubeflow::default().revision(&as_raw(&manifest(spec)));
    let same = "{suspend: true, timeToLiveSeconds: 1, deps: {}, batchSchedulerOptions: {queue: q, priorityClassName: p}}";
    assert_eq!(revision(same), revision("{}"));
    for other in [
        "arguments: [a]",
        "driver: {priorityClassName: p}",
        "restartPolicy: {type: Always}",
    ] {
        assert_ne!(revision(other), revision("{}"), "{other}");
    }
}

#[test]
fn what_the_pods_leave_short_of_the_gangs_resources_is_spread_over_the_executors() {
    let booked = |resources: &str| {
        let made = make(&format!(
            "{{executor: {{instances: 2}}, batchSchedulerOptions: {{resources: {resources}}}}}"
        ));
        assert_eq!(made.0.warnings, [""; 0]);
        json!(
            made.0
                .spec
                .items
                .iter()
                .find(|item| item.name == "executors")
                .unwrap()
                .task_groups[0]
                .min_resource
        )
    };
    assert_eq!(booked("{cpu: 4, memory: 1Gi}"), json!({"cpu": "1500m"}));
    assert_eq!(booked("{cpu: 3}"), json!({}));
}

#[test]
fn monitoring_without_an_exporter_uses_sparks_own_endpoints() {
    let made = make("monitoring: {exposeDriverMetrics: true, exposeExecutorMetrics: true}");
    made.assert_properties("{spark.ui.prometheus.enabled: 'true', spark.metrics.conf: null}");
    let annotations = made.object("driver")["metadata"]["annotations"].take();
    assert_eq!(
        (
            &annotations["prometheus.io/port"],
            &annotations["prometheus.io/path"]
        ),
        (&json!("4040"), &json!("/metrics/prometheus/"))
    );
    assert_eq!(made.0.warnings, [""; 0]);
}
