//! Small objects of each kind of plain work.

use crate::harness::*;

pub const QUEUE_LABEL: &str = "muster.dev/queue";
pub const GROUP_LABEL: &str = "muster.dev/group";
pub const KUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const WRAPPER_UID: &str = "muster.dev/wrapper-uid";

pub const CRON_JOB: Kind = Kind::new("batch/v1", "CronJob");
pub const JOB_SET: Kind = Kind::new("jobset.x-k8s.io/v1alpha2", "JobSet");
pub const LEADER_WORKER_SET: Kind = Kind::new("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet");
pub const PYTORCH_JOB: Kind = Kind::new("kubeflow.org/v1", "PyTorchJob");
pub const RAY_JOB: Kind = Kind::new("ray.io/v1", "RayJob");
pub const TRAIN_JOB: Kind = Kind::new("trainer.kubeflow.org/v1alpha1", "TrainJob");
/// One for each shape that a custom kind has.
pub const CUSTOM_KINDS: [Kind; 5] = [JOB_SET, LEADER_WORKER_SET, PYTORCH_JOB, RAY_JOB, TRAIN_JOB];

pub fn template() -> Value {
    endless("100m")
}

pub fn with_label(object: Value, key: &str, value: impl Into<Value>) -> Value {
    object.set("metadata.labels", json!({key: value.into()}))
}

/// A merge patch.
pub fn label(key: &str, value: impl Into<Value>) -> Value {
    with_label(json!({}), key, value)
}

pub fn labelled(object: Value) -> Value {
    with_label(object, QUEUE_LABEL, "root.team")
}

pub fn owned_by(object: Value, kind: Kind) -> Value {
    let owner = json!({"apiVersion": kind.api_version, "kind": kind.name, "name": "owner", "uid": "1", "controller": true});
    object.set("metadata.ownerReferences", json!([owner]))
}

pub fn job_set(name: &str, template: Value) -> Value {
    let jobs = ["a", "b"].map(
        |name| json!({"name": name, "replicas": 1, "template": {"spec": {"template": template}}}),
    );
    object(JOB_SET, name).set("spec.replicatedJobs", json!(jobs))
}

pub fn ray_job(name: &str, template: Value) -> Value {
    let group = json!({"template": template});
    let cluster = json!({"headGroupSpec": group, "workerGroupSpecs": [group, group]});
    let spec = json!({"shutdownAfterJobFinishes": true, "rayClusterSpec": cluster, "submitterPodTemplate": template});
    object(RAY_JOB, name).set("spec", spec)
}

pub fn pytorch_job(name: &str, template: Value) -> Value {
    let role = json!({"template": template});
    object(PYTORCH_JOB, name).set(
        "spec.pytorchReplicaSpecs",
        json!({"Master": role, "Worker": role}),
    )
}

pub fn train_job(name: &str) -> Value {
    object(TRAIN_JOB, name).set("spec.runtimeRef.name", "torch")
}

pub fn cron_job(name: &str, template: Value) -> Value {
    let spec = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": template}}});
    object(CRON_JOB, name).set("spec", spec)
}

/// Labelled work of each shape that has pod templates, with the path of its `suspend` flag.
pub fn shapes(template: &Value) -> [(Value, Option<&'static str>); 6] {
    let (pods, suspend) = (|| template.clone(), Some("spec.suspend"));
    let workers =
        object(LEADER_WORKER_SET, "work").set("spec.leaderWorkerTemplate.workerTemplate", pods());
    [
        (job("work", 1, pods()), suspend),
        (job_set("work", pods()), suspend),
        (ray_job("work", pods()), suspend),
        (pytorch_job("work", pods()), Some("spec.runPolicy.suspend")),
        (deployment("work", 0, pods()), None),
        (workers, None),
    ]
    .map(|(work, flag)| (labelled(work), flag))
}

/// For each pod spec in an object, the names of its gates.
pub fn gates(object: &Value) -> Vec<Vec<&str>> {
    match object {
        Value::Object(_) if object["containers"].is_array() => {
            vec![
                object
                    .list("schedulingGates")
                    .iter()
                    .map(|gate| gate.text("name"))
                    .collect(),
            ]
        }
        Value::Object(map) => map.values().flat_map(gates).collect(),
        Value::Array(list) => list.iter().flat_map(gates).collect(),
        _ => Vec::new(),
    }
}

#[track_caller]
pub fn assert_gates(object: &Value, expected: &[&str]) {
    let found = gates(&object["spec"]);
    assert!(
        !found.is_empty() && found.iter().all(|names| names == expected),
        "{object}"
    );
}
