use muster_api::testing::yaml;

use super::*;

/// Each as `path*replicas`, followed by the values of its annotations.
fn inferred(api_version: &str, kind: &str, spec: &str) -> Vec<String> {
    let spec = spec.replace("POD", &pod_template("cpu: 1"));
    let sets = pod_sets::resolve(
        &yaml(&format!(
            "{{apiVersion: {api_version}, kind: {kind}, spec: {spec}}}"
        )),
        &[],
    );
    let words = |set: &wire::PodSet| {
        set.annotations
            .values()
            .fold(format!("{}*{}", set.path, set.count()), |words, hint| {
                format!("{words} {hint}")
            })
    };
    sets.unwrap().iter().map(words).collect()
}

#[test]
fn pod_sets_are_inferred_as_kueue_infers_them() {
    let (index, replica) = (
        "batch.kubernetes.io/job-completion-index",
        "training.kubeflow.org/replica-index",
    );
    assert_eq!(inferred("v1", "Pod", "{containers: [{}]}"), ["template*1"]);
    assert_eq!(
        inferred("apps/v1", "StatefulSet", "{template: POD}"),
        ["template.spec.template*1"]
    );
    assert_eq!(
        inferred(
            "batch/v1",
            "Job",
            "{parallelism: 5, completions: 3, template: POD}"
        ),
        [format!("template.spec.template*3 {index}")]
    );
    let jobs =
        "{replicatedJobs: [{replicas: 2, template: {spec: {parallelism: 3, template: POD}}}]}";
    assert_eq!(
        inferred("jobset.x-k8s.io/v1alpha2", "JobSet", jobs),
        [format!(
            "template.spec.replicatedJobs[0].template.spec.template*6 {index} 2 jobset.sigs.k8s.io/job-index"
        )]
    );
    let roles =
        "{pytorchReplicaSpecs: {Worker: {replicas: 4, template: POD}, Master: {template: POD}}}";
    assert_eq!(
        inferred("kubeflow.org/v1", "PyTorchJob", roles),
        ["Master.template*1", "Worker.template*4"]
            .map(|end| format!("template.spec.pytorchReplicaSpecs.{end} {replica}"))
    );
    let workers = "[{replicas: 3, minReplicas: 1, template: POD}, {template: POD}]";
    let ray = format!(
        "{{enableInTreeAutoscaling: true, headGroupSpec: {{template: POD}}, workerGroupSpecs: {workers}}}"
    );
    let ends = [
        "headGroupSpec.template*1",
        "workerGroupSpecs[0].template*3",
        "workerGroupSpecs[1].template*1",
    ];
    assert_eq!(
        inferred("ray.io/v1", "RayCluster", &ray),
        ends.map(|end| format!("template.spec.{end}"))
    );
    assert_eq!(
        inferred(
            "ray.io/v1",
            "RayJob",
            &format!("{{submitterPodTemplate: POD, rayClusterSpec: {ray}}}")
        ),
        ends.map(|end| format!("template.spec.rayClusterSpec.{end}"))
    );
}

#[test]
fn declared_pod_sets_must_be_pod_templates_and_agree_with_a_standard_kind() {
    let fault = |template: &str, sets: &str| {
        translate("", &format!("[{{template: {template}, podSets: {sets}}}]"))
            .err()
            .map(|error| error.to_string())
    };
    let right = "{path: template.spec.template, replicas: 2}";
    assert_eq!(fault("JOB", &format!("[{right}]")), None);
    assert!(
        fault("JOB", &format!("[{right}, {right}]"))
            .unwrap()
            .ends_with("is listed twice")
    );
    assert!(
        fault("JOB", "[path: template.spec.template]")
            .unwrap()
            .ends_with("has 2 replicas in the template, not 1")
    );
    let ray = "{apiVersion: ray.io/v1, kind: RayCluster, spec: {headGroupSpec: {template: POD}, workerGroupSpecs: [template: POD]}}";
    let lacking = fault(ray, "[path: template.spec.headGroupSpec.template]").unwrap();
    assert_eq!(
        lacking,
        "spec.components[0]: podSets lacks template.spec.workerGroupSpecs[0].template"
    );
    for path in [
        "workerGroupSpecs.template",
        "workerGroupSpecs",
        "headGroupSpec[0]",
        "workerGroupSpecs[10].template",
    ] {
        let fault = fault(ray, &format!("[path: 'template.spec.{path}']")).unwrap();
        assert!(fault.ends_with("is not a pod template"), "{fault}");
    }
}

fn tolerance(annotations: &[(&str, &str)]) -> (Tolerance, Vec<String>) {
    let annotations = annotations
        .iter()
        .map(|(name, text)| (format!("{}{name}", tolerance::PREFIX), (*text).into()));
    let mut warnings = Vec::new();
    (
        Tolerance::read(&annotations.collect(), &mut warnings),
        warnings,
    )
}

#[test]
fn a_grace_period_is_read_as_go_reads_it_and_held_within_a_day() {
    for (text, millis) in [
        ("1h30m", 5_400_000),
        ("1.5s", 1500),
        ("500ms", 500),
        ("0", 0),
        ("-5s", 0),
        ("99h", 86_400_000),
    ] {
        let (read, warnings) = tolerance(&[("failureGracePeriodDuration", text)]);
        assert_eq!(
            (read.failure, warnings),
            (Span::millis(millis), vec![]),
            "{text}"
        );
    }
}

#[test]
fn an_annotation_that_cannot_be_read_gives_the_default_and_a_warning() {
    for bad in [
        ("failureGracePeriodDuration", "10"),
        ("retryLimit", "many"),
        ("successTTLDuration", "200h"),
        ("retrylimit", "1"),
    ] {
        let (read, warnings) = tolerance(&[bad]);
        assert_eq!(read, tolerance(&[]).0);
        assert!(warnings[0].contains(bad.0), "{warnings:?}");
    }
    let (read, warnings) = tolerance(&[("terminalExitCodes", "1, 2,x,3,")]);
    assert_eq!(
        (read.exit_codes.terminal, warnings.len()),
        (vec![1, 2, 3], 1)
    );
}

#[test]
fn the_start_timeout_mark_applies_unless_a_warm_up_is_given() {
    let start = |annotations: &str| {
        translate(
            &format!("annotations: {{{annotations}}}"),
            "[template: JOB]",
        )
        .unwrap()
        .0
        .spec
        .timeouts
        .start
    };
    assert_eq!(
        (start(""), start("muster.dev/start-timeout: 1h")),
        (Some(Span::seconds(300)), None)
    );
    let both = "muster.dev/start-timeout: 1h, workload.codeflare.dev.appwrapper/warmupGracePeriodDuration: 9s";
    assert_eq!(start(both), Some(Span::seconds(9)));
}

#[test]
fn only_pods_that_ask_for_the_resource_are_steered_and_in_every_term() {
    let steered = |settings: &Settings, request: &str| {
        let terms = "[matchExpressions: [{key: zone, operator: Exists}], matchFields: []]";
        let required = format!(
            "requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}"
        );
        let mut pod: Value = yaml(&format!(
            "spec: {{affinity: {{nodeAffinity: {{{required}}}}}}}"
        ));
        settings.avoid_unhealthy_nodes(&mut pod, &muster_api::testing::amounts(request));
        pod["spec"]["affinity"]["nodeAffinity"].take()
    };
    let not_in = |values: Value| json!({"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": values});
    let gpu = steered(&Settings::default(), "nvidia.com/gpu: 1");
    let terms = &gpu["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let sick = not_in(json!(["TESTING", "EVICT"]));
    assert_eq!(
        (
            &terms[0]["matchExpressions"][1],
            &terms[1]["matchExpressions"][0]
        ),
        (&sick, &sick)
    );
    let preferred =
        json!([{"weight": 50, "preference": {"matchExpressions": [not_in(json!(["WARN"]))]}}]);
    assert_eq!(
        gpu["preferredDuringSchedulingIgnoredDuringExecution"],
        preferred
    );

    let off = Settings {
        no_unhealthy: true,
        ..Settings::default()
    };
    assert_eq!(
        steered(&Settings::default(), "cpu: 1"),
        steered(&off, "nvidia.com/gpu: 1")
    );
    assert!(
        !steered(&off, "nvidia.com/gpu: 1")
            .to_string()
            .contains("gpuhealth")
            && off.to_leave().is_empty()
    );
}

#[test]
fn a_mark_of_an_unhealthy_resource_has_four_parts() {
    assert!(
        "amd.com/gpu:example.com/health=bad:NoExecute"
            .parse::<health::UnhealthyLabel>()
            .is_ok()
    );
    for text in [
        "",
        "gpu:health=bad",
        "gpu:health:NoExecute",
        ":health=bad:NoExecute",
        "gpu:health=bad:Never",
    ] {
        assert!(text.parse::<health::UnhealthyLabel>().is_err(), "{text}");
    }
}

#[test]
fn kueue_decides_only_once_it_has_written_pod_set_infos() {
    let choice = |metadata, components| {
        let translation = translate(metadata, components).unwrap().0;
        (
            translation.spec.backend.and_then(|backend| backend.queue),
            translation.warnings.len(),
        )
    };
    let (label, admitted) = (
        "labels: {kueue.x-k8s.io/queue-name: q}",
        "[{template: JOB, podSetInfos: [{}]}]",
    );
    assert_eq!(choice(label, admitted), (Some("q".into()), 0));
    assert_eq!(
        (choice(label, "[template: JOB]"), choice("", admitted)),
        ((None, 1), (None, 0))
    );
}
