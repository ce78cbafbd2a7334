use muster_api::testing::yaml;
use muster_workload::testing::raw;

use super::names::NAME_LABEL;
use super::*;
use crate::testing::{first_spec, validate_items};

fn translate(spec: &str) -> Result<Translation, SpecError> {
    let mut whole = json!({"runtimeVersions": {"sparkVersion": "4.0.1"}});
    for (key, value) in yaml::<serde_json::Map<_, _>>(spec) {
        whole[key] = value;
    }
    let object =
        json!({"metadata": {"name": "shared", "namespace": "team", "uid": "u"}, "spec": whole});
    let translation = first_spec(&Cluster::default(), &raw(&object.to_string()))?;
    validate_items(&Cluster::default(), &translation)?;
    Ok(translation)
}

fn with_workers([first, least, most]: [u32; 3]) -> Result<Translation, SpecError> {
    translate(&format!(
        "clusterTolerations: {{instanceConfig: {{initWorkers: {first}, minWorkers: {least}, maxWorkers: {most}}}}}"
    ))
}

fn item(translation: &Translation, name: &str) -> Value {
    json!(translation.spec.items.iter().find(|item| item.name == name))
}

#[test]
fn the_minimum_is_booked_and_only_an_autoscaler_changes_the_number_of_workers() {
    for (counts, replicas, scales) in [
        ([3, 1, 5], 3, true),
        ([2, 2, 2], 2, false),
        ([0, 0, 4], 1, true),
        ([9, 1, 2], 2, true),
        ([0, 0, 0], 0, false),
    ] {
        let made = with_workers(counts).unwrap();
        let workers = item(&made, "worker");
        assert_eq!(
            workers["template"]["spec"]["replicas"], replicas,
            "{counts:?}"
        );
        assert_eq!(workers["taskGroups"][0]["minMember"], counts[1]);
        assert!(workers["taskGroups"][0]["maxMember"].is_null());
        assert_eq!(
            item(&made, "autoscaler")["template"]["spec"]["maxReplicas"],
            json!(scales.then_some(counts[2]))
        );
        assert_eq!(
            made.warnings.iter().any(|one| one.contains("initWorkers")),
            replicas != counts[0]
        );
    }
    let error = with_workers([1, 3, 2]).unwrap_err().to_string();
    assert!(
        error.ends_with("minWorkers: it is more than maxWorkers"),
        "{error}"
    );
}

#[test]
fn two_clusters_select_none_of_each_others_pods() {
    let made = with_workers([1, 1, 2]).unwrap();
    for (name, pointer) in [
        ("master", "/selector/matchLabels"),
        ("worker", "/selector/matchLabels"),
        ("master-service", "/selector"),
        ("worker-service", "/selector"),
        ("disruption-budget", "/selector/matchLabels"),
        ("network-policy", "/podSelector/matchLabels"),
    ] {
        assert_eq!(
            item(&made, name)["template"]["spec"]
                .pointer(pointer)
                .unwrap()[NAME_LABEL],
            "shared",
            "{name}"
        );
    }
}

#[test]
fn a_setting_stays_one_option_and_a_templates_own_options_follow_it() {
    let made = translate(
        r#"{sparkConf: {spark.a: 'x" -Dy=\ $(Z)', spark.kubernetes.container.image: 'own:{{SPARK_VERSION}}'},
            workerSpec: {statefulSetSpec: {replicas: 7, template: {spec: {containers: [{name: tail, image: tail},
            {name: worker, env: [{name: SPARK_WORKER_OPTS, value: -Dq}], resources: {limits: {cpu: 1}}}]}}}}}"#,
    )
    .unwrap();
    let worker = &item(&made, "worker")["template"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(worker["image"], "own:4.0.1");
    let options = worker["env"][1]["value"].as_str().unwrap();
    assert!(
        options.starts_with(r#""-Dspark.a=x\" -Dy=\\ $$(Z)" "#)
            && options.ends_with(" $(SPARK_WORKER_OPTS)"),
        "{options}"
    );
    assert_eq!(
        made.warnings,
        ["spec.workerSpec.statefulSetSpec.replicas: it is ignored, as Muster sets it"]
    );
}

#[test]
fn workers_without_requests_bring_a_warning_and_a_broken_template_an_error() {
    assert!(translate("{}").unwrap().warnings[0].contains("the container worker has no requests"));
    let error = translate("masterSpec: {statefulSetSpec: {template: {spec: text}}}").unwrap_err();
    assert_eq!(
        error.to_string(),
        "spec.masterSpec.statefulSetSpec: template: spec: it must be a map"
    );
}
