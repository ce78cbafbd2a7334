use muster_api::testing::yaml;
use muster_api::{Role, labels};
use serde_json::{Value, json};

use super::*;
use crate::testing::{job, owner, pod_template, try_validate};

/// One item of this kind, in whose spec `POD` stands for a pod template.
pub(super) fn item(api_version: &str, kind: &str, spec: &str) -> Item {
    let spec = spec.replace("POD", &pod_template("cpu: 1"));
    let items = format!(
        "[{{name: a, template: {{apiVersion: {api_version}, kind: {kind}, spec: {spec}}}}}]"
    );
    try_validate(&items).unwrap().items.remove(0)
}

/// The object that is created for an item, in a queue that adds nothing.
pub(super) fn rendered(item: &Item) -> Value {
    let renderer = Renderer {
        additions: &Default::default(),
        items: &[],
        additional_queues: &[],
        owner: &owner(),
        attempt: 1,
        queue: "root.a",
        node_selector: &Default::default(),
        tolerations: &[],
    };
    renderer.render(item, None).unwrap()
}

fn groups(item: &Item) -> String {
    Vec::from_iter(
        item.groups
            .iter()
            .map(|group| format!("{}:{}", group.name, group.min_member)),
    )
    .join(" ")
}

#[test]
fn task_groups_and_roles_are_inferred_for_every_known_kind() {
    let ray = "{headGroupSpec: {template: POD}, workerGroupSpecs: [{groupName: gpu, replicas: 3, numOfHosts: 2, template: POD}]}";
    let autoscaled = "{enableInTreeAutoscaling: true, headGroupSpec: {template: POD}, \
                      workerGroupSpecs: [{groupName: w, replicas: 5, minReplicas: 1, template: POD}]}";
    let job_set = "{replicatedJobs: [{name: w, replicas: 3, template: {spec: {parallelism: 2, template: POD}}}]}";
    let roles = |key| {
        format!("{{{key}: {{Master: {{template: POD}}, Worker: {{replicas: 4, template: POD}}}}}}")
    };
    let sets =
        "{replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}}";
    let cases = [
        (
            "batch/v1",
            "Job",
            "{parallelism: 5, completions: 3, template: POD}",
            "main:3",
            Role::Task,
        ),
        (
            "batch/v1",
            "Job",
            "{completions: 9, template: POD}",
            "main:1",
            Role::Task,
        ),
        (
            "v1",
            "Pod",
            "{containers: [{name: a}]}",
            "main:1",
            Role::Task,
        ),
        (
            "apps/v1",
            "Deployment",
            "{replicas: 2, template: POD}",
            "main:2",
            Role::Support,
        ),
        (
            "apps/v1",
            "StatefulSet",
            "{template: POD}",
            "main:1",
            Role::Support,
        ),
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            job_set,
            "w:6",
            Role::Task,
        ),
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            &roles("pytorchReplicaSpecs"),
            "master:1 worker:4",
            Role::Task,
        ),
        (
            "kubeflow.org/v1",
            "TFJob",
            &roles("tfReplicaSpecs"),
            "master:1 worker:4",
            Role::Task,
        ),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            &roles("mpiReplicaSpecs"),
            "master:1 worker:4",
            Role::Task,
        ),
        (
            "ray.io/v1",
            "RayCluster",
            ray,
            "head:1 gpu:6",
            Role::Support,
        ),
        (
            "ray.io/v1",
            "RayCluster",
            autoscaled,
            "head:1 w:1",
            Role::Support,
        ),
        (
            "ray.io/v1",
            "RayJob",
            &format!("{{rayClusterSpec: {ray}}}"),
            "head:1 gpu:6 submitter:1",
            Role::Task,
        ),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            sets,
            "leader:2 workers:6",
            Role::Support,
        ),
        ("v1", "Service", "{}", "", Role::Support),
    ];
    for (api_version, kind, spec, expected, role) in cases {
        let item = item(api_version, kind, spec);
        assert_eq!(
            (groups(&item).as_str(), item.role),
            (expected, role),
            "{kind}"
        );
    }
}

#[test]
fn each_kind_ends_by_its_own_status() {
    let condition = |name: &str, status: &str| json!({"status": {"conditions": [{"type": name, "status": status}]}});
    let ray = |deployment: &str, job: &str| json!({"status": {"jobDeploymentStatus": deployment, "jobStatus": job}});
    let job = item("batch/v1", "Job", "{template: POD}");
    let (set, torch) = (
        item("jobset.x-k8s.io/v1alpha2", "JobSet", "{}"),
        item("kubeflow.org/v1", "PyTorchJob", "{}"),
    );
    let ray_job = item("ray.io/v1", "RayJob", "{}");
    let cases: [(&Item, Value, &str); 9] = [
        (&job, condition("Complete", "True"), "complete"),
        (&job, condition("Complete", "False"), "open"),
        (&job, condition("FailureTarget", "True"), "open"),
        (&job, condition("Failed", "True"), "failed"),
        (&set, condition("Completed", "True"), "complete"),
        (&torch, condition("Succeeded", "True"), "complete"),
        (&ray_job, ray("Complete", "SUCCEEDED"), "complete"),
        (&ray_job, ray("Complete", "FAILED"), "failed"),
        (&ray_job, ray("Retrying", "FAILED"), "open"),
    ];
    for (item, object, expected) in cases {
        let end = item
            .failure(&object)
            .map(|_| "failed")
            .or(item.completion(&object).map(|_| "complete"));
        assert_eq!(end.unwrap_or("open"), expected, "{object}");
    }
}

#[test]
fn what_is_wrong_with_an_item_is_named() {
    let job = job(1, "cpu: 1");
    let cases = [
        (
            "{name: a, template: JOB, after: [b]}",
            "after names \"b\", which is not an item",
        ),
        ("{name: a, template: JOB, after: [a]}", "cycle"),
        (
            "{name: a, template: {apiVersion: v1, kind: Service}}, {name: b, template: JOB, after: [a]}",
            "has no end",
        ),
        (
            "{name: a, template: {apiVersion: v1, kind: Service}, role: Task}",
            "add completeWhen",
        ),
        (
            "{name: a, template: {apiVersion: v1, kind: Service, metadata: {namespace: other}}}",
            "its namespace is other",
        ),
        (
            "{name: a, template: {apiVersion: v1, kind: Service, metadata: {name: ../x}}}",
            "not a valid name",
        ),
        (
            "{name: a, template: {apiVersion: v1, kind: ServiceAccount}}",
            "--allow-kind ServiceAccount",
        ),
        (
            "{name: a, template: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}}",
            "grants rights",
        ),
        (
            "{name: a, template: {apiVersion: muster.dev/v1alpha1, kind: Wrapper}}",
            "never be an item",
        ),
        (
            "{name: a, template: {apiVersion: batch/v1, kind: Job}}",
            "spec.template.spec.containers has no container",
        ),
        (
            "{name: a, template: JOB, failWhen: [container: main]}",
            "only on a Pod",
        ),
        (
            "{name: a, taskGroups: [{name: g, selector: {}}]}",
            "selector is empty",
        ),
        (
            "{name: a, taskGroups: [{name: g, matchFirst: [{from: [label: a], values: [], negate: true}]}]}",
            "every pod",
        ),
        (
            "{name: a, template: JOB, role: Task, idleTimeout: 1s}",
            "idleTimeout is for",
        ),
        (
            "{name: a, template: JOB, taskGroups: [{name: g, minMember: 20001}]}",
            "limit of 20000",
        ),
    ];
    for (items, words) in cases {
        let error = try_validate(&format!("[{}]", items.replace("JOB", &job)))
            .unwrap_err()
            .to_string();
        assert!(error.contains(words), "{items}: {error}");
    }
}

#[test]
fn a_pod_template_that_no_group_covers_is_reported() {
    let report = format!(
        "{{apiVersion: example.com/v1, kind: Report, spec: {{pod: {}}}}}",
        pod_template("")
    );
    let warnings = |groups: &str| {
        try_validate(&format!(
            "[{{name: a, template: {report}, taskGroups: {groups}}}]"
        ))
        .unwrap()
        .warnings
    };
    assert_eq!(
        warnings("[]"),
        ["item \"a\": no room is booked for the pods of spec.pod; add a task group with that path"]
    );
    assert_eq!(warnings("[{name: g, path: spec.pod}]"), [""; 0]);
}

#[test]
fn a_rendered_item_is_owned_labelled_gated_and_steered() {
    let item = item(
        "batch/v1",
        "Job",
        "{ttlSecondsAfterFinished: 0, template: POD}",
    );
    let (node_selector, tolerations): (_, Vec<_>) =
        (yaml("gpu: a100"), yaml("[{key: gpu, operator: Exists}]"));
    let renderer = Renderer {
        additions: &Default::default(),
        items: &[],
        additional_queues: &[],
        owner: &owner(),
        attempt: 2,
        queue: "root.a",
        node_selector: &node_selector,
        tolerations: &tolerations,
    };
    let object = renderer.render(&item, None).unwrap();
    let (metadata, pod) = (&object["metadata"], &object["spec"]["template"]);
    assert_eq!(
        [&metadata["name"], &metadata["ownerReferences"][0]["uid"]],
        ["train-a", "uid"]
    );
    assert_eq!(metadata["finalizers"], json!([labels::FINALIZER]));
    assert_eq!(
        [
            &pod["metadata"]["labels"][labels::ATTEMPT],
            &pod["metadata"]["annotations"][labels::QUEUE]
        ],
        ["2", "root.a"]
    );
    assert_eq!(
        pod["spec"]["schedulingGates"],
        json!([{"name": labels::GATE}])
    );
    assert_eq!(
        [
            &pod["spec"]["nodeSelector"]["gpu"],
            &pod["spec"]["tolerations"][0]["key"]
        ],
        ["a100", "gpu"]
    );
}

#[test]
fn a_suspended_template_is_created_resumed() {
    let torch = "{runPolicy: {suspend: true}, pytorchReplicaSpecs: {Master: {template: POD}}}";
    let cases = [
        (
            "batch/v1",
            "Job",
            "{suspend: true, template: POD}",
            "/spec/suspend",
            false,
        ),
        (
            "ray.io/v1",
            "RayCluster",
            "{suspend: true, headGroupSpec: {template: POD}}",
            "/spec/suspend",
            false,
        ),
        (
            "trainer.kubeflow.org/v1alpha1",
            "TrainJob",
            "{suspend: false}",
            "/spec/suspend",
            true,
        ),
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            torch,
            "/spec/runPolicy/suspend",
            false,
        ),
        (
            "apps/v1",
            "Deployment",
            "{paused: true, template: POD}",
            "/spec/paused",
            false,
        ),
        (
            "example.com/v1",
            "Report",
            "{suspend: true}",
            "/spec/suspend",
            true,
        ),
    ];
    for (api_version, kind, spec, field, value) in cases {
        assert_eq!(
            rendered(&item(api_version, kind, spec)).pointer(field),
            Some(&value.into()),
            "{kind}"
        );
    }
}

#[test]
fn a_template_that_names_its_node_is_gated_and_held_to_that_node() {
    let zones = "[{matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: b, operator: Exists}]}]";
    let affinity = format!(
        "nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {zones}}}}}"
    );
    for affinity in ["", &affinity] {
        let item = item(
            "v1",
            "Pod",
            &format!("{{nodeName: n1, affinity: {{{affinity}}}, containers: [{{name: a}}]}}"),
        );
        let sent: crate::resources::PodSpec =
            serde_json::from_value(rendered(&item)["spec"].take()).unwrap();
        assert_eq!(
            (
                sent.node_name.as_str(),
                sent.scheduling_gates[0].name.as_str()
            ),
            ("", labels::GATE)
        );
        for spec in [&sent, &item.groups[0].spec] {
            let terms = &spec
                .affinity
                .node_affinity
                .required
                .as_ref()
                .unwrap()
                .node_selector_terms;
            let suits = |node, labels| terms.iter().any(|term| term.matches(node, &yaml(labels)));
            assert_eq!(
                [suits("n1", "b: x"), suits("n2", "b: x"), suits("n1", "{}")],
                [true, false, affinity.is_empty()]
            );
        }
    }
}

#[test]
fn an_attempt_keeps_the_made_up_name_in_its_record_and_the_items_rules() {
    let mut record = crate::lifecycle::new_record(Default::default());
    let items = format!(
        "[{{name: a, completeWhen: [condition: Done], template: {}}}]",
        job(2, "cpu: 1")
    );
    let validated = try_validate(&items).unwrap();
    crate::lifecycle::list_items(&mut record, &validated, |_, _| Default::default());
    record.items[0].object_name = "stored".into();
    assert!(!validated.matches(&record.items));
    let item = validated.aligned_with(&record.items).items.remove(0);
    assert_eq!(rendered(&item)["metadata"]["name"], "stored");
    assert!(
        item.completion(&yaml(
            "status: {conditions: [{type: Done, status: 'True'}]}"
        ))
        .is_some()
    );
}

#[test]
fn an_item_that_can_be_complete_while_its_pods_run_keeps_its_room_beside_later_items() {
    let (job, pod) = (
        job(1, "cpu: 1"),
        "{apiVersion: v1, kind: Pod, spec: {containers: [{name: main}]}}",
    );
    let cases = [
        (&*job, "null", false),
        (&job, "[condition: complete, condition: Failed]", false),
        (&job, "[{field: status.ready, values: ['1']}]", true),
        (
            pod,
            "[{field: status.phase, values: [Succeeded, Failed]}]",
            false,
        ),
        (
            pod,
            "[{field: status.phase, values: [Succeeded, Running]}]",
            true,
        ),
        (pod, "[condition: Ready]", true),
        (pod, "[container: main]", true),
    ];
    for (template, rules, outlives_completion) in cases {
        let items = format!(
            "[{{name: a, completeWhen: {rules}, template: {template}}}, {{name: b, after: [a], template: {job}}}]"
        );
        assert_eq!(
            try_validate(&items).unwrap().items[0].outlives_completion,
            outlives_completion,
            "{rules}"
        );
    }
}

#[test]
fn what_cannot_work_as_written_is_reported() {
    let validated = |fields: &str| try_validate(&format!("[{{name: a, {fields}}}]")).unwrap();
    let wide = validated(&format!(
        "taskGroups: [{{name: g, maxMember: 20001}}], template: {}",
        job(1, "")
    ));
    assert_eq!(wide.items[0].groups[0].max_member, Some(20000));
    assert!(wide.warnings[0].contains("at most 20000 pods"));
    let (name, pod) = ("a".repeat(53), pod_template(""));
    let set = format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}}}, spec: {{template: {pod}}}}}"
    );
    assert!(
        validated(&format!("template: {set}")).warnings[0]
            .contains("a StatefulSet's can have at most 52")
    );
}

#[test]
fn a_list_is_not_taken_for_a_map() {
    let refusal = |fields| {
        try_validate(&format!(
            "[{{name: a, template: {{apiVersion: v1, kind: Pod, {fields}}}}}]"
        ))
        .unwrap_err()
        .to_string()
    };
    assert_eq!(
        refusal("metadata: []"),
        "item \"a\": template.metadata: it must be a map"
    );
    assert_eq!(
        refusal("spec: {containers: [{name: a}], affinity: []}"),
        "item \"a\": spec.affinity: it must be a map"
    );
}

#[test]
fn an_edited_record_cannot_give_a_group_more_pods_than_the_limit() {
    let mut record = crate::lifecycle::new_record(Default::default());
    let validated =
        try_validate(&format!("[{{name: a, template: {}}}]", job(2, "cpu: 1"))).unwrap();
    crate::lifecycle::list_items(&mut record, &validated, |_, _| Default::default());
    record.items[0].task_groups[0].min_member = u32::MAX;
    assert_eq!(
        groups(&validated.aligned_with(&record.items).items[0]),
        "main:20000"
    );
}
