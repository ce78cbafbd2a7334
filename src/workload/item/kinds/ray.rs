//! What KubeRay makes of a RayCluster and a RayJob.

use muster_api::{LabelSelector, Labelled, PODS, Quantity, Span};
use serde_json::{Value, json};

use crate::item::ends::EndRules;
use crate::item::inferred::{elements, group, number};
use crate::item::kind::ItemKind;
use crate::item::naming::NameRules;
use crate::item::rule::{AllOf, field};
use crate::item::{InferredGroup, ItemError, Path, Source};
use crate::view::Pod;

/// The deadline that KubeRay gives its Redis clean-up Job.
pub const CLEANUP_TIME: Span = Span::seconds(300);

const NODE_TYPE: &str = "ray.io/node-type";
const MAX_CLUSTER_NAME: usize = 53;
const MAX_JOB_NAME: usize = 47;

pub struct RayCluster;

impl ItemKind for RayCluster {
    fn names(&self) -> (&'static str, &'static str) {
        ("ray.io", "RayCluster")
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        cluster(object, &Path::keys("spec"), None).map(Some)
    }

    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::service(MAX_CLUSTER_NAME)
    }

    fn max_name_length(&self) -> Option<usize> {
        Some(MAX_CLUSTER_NAME)
    }
}

pub struct RayJob;

impl ItemKind for RayJob {
    fn names(&self) -> (&'static str, &'static str) {
        ("ray.io", "RayJob")
    }

    fn groups(&self, name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let spec = &object["spec"];
        let mode = spec["submissionMode"].as_str().unwrap_or("K8sJobMode");
        let mut groups = match spec["rayClusterSpec"] {
            Value::Null => Vec::new(),
            _ => cluster(
                object,
                &Path::keys("spec.rayClusterSpec"),
                (mode == "SidecarMode").then(submitter),
            )?,
        };
        if mode == "K8sJobMode" {
            let mut group = InferredGroup {
                at_start: false,
                ..group("submitter", Path::keys("spec.submitterPodTemplate"), 1)
            };
            if spec["submitterPodTemplate"].is_null() {
                // KubeRay's own submitter: a Job with the RayJob's name.
                group.shape = json!({"spec": {"containers": [submitter()]}});
                group.source = Source::Selector(LabelSelector::of_label(
                    "batch.kubernetes.io/job-name",
                    name,
                ));
            }
            groups.push(group);
        }
        Ok(Some(groups))
    }

    fn end_rules(&self) -> Option<EndRules> {
        let deployment = |values| field("status.jobDeploymentStatus", values);
        // jobStatus alone is also FAILED between the RayJob's own retries.
        let ended_badly = AllOf(vec![
            deployment(&["Complete"]),
            field("status.jobStatus", &["FAILED", "STOPPED"]),
        ]);
        let fail = vec![
            deployment(&["Failed", "ValidationFailed"]),
            Box::new(ended_badly),
        ];
        Some(EndRules::new(vec![deployment(&["Complete"])], fail))
    }

    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::service(MAX_JOB_NAME)
    }

    fn max_name_length(&self) -> Option<usize> {
        Some(MAX_JOB_NAME)
    }

    /// A RayJob's spec is copied to its cluster once, and it is the cluster that is scaled.
    fn spec_shows_size(&self) -> bool {
        false
    }

    fn stop_pods_at_end(
        &self,
        object: &Value,
        warnings: &mut Vec<String>,
    ) -> Option<fn(&mut Value)> {
        let spec = Some(&object["spec"]).filter(|spec| !spec["rayClusterSpec"].is_null())?;
        if spec["ttlSecondsAfterFinished"].as_u64() > Some(0) || !spec["deletionStrategy"].is_null()
        {
            let ignored = "its ttlSecondsAfterFinished and deletionStrategy are ignored";
            warnings.push(format!(
                "{ignored}: its cluster is deleted at its end, to make room for the next item"
            ));
        }
        Some(shut_down_at_end)
    }
}

/// A container that KubeRay adds. If the user has set `resources`, they replace the `usual` ones as a whole.
fn container(name: &str, resources: &Value, usual: Value) -> Value {
    json!({"name": name, "resources": if resources.is_null() { &usual } else { resources }})
}

fn sized(requests: [&str; 2], limits: [&str; 2]) -> Value {
    let amounts = |[cpu, memory]: [&str; 2]| json!({"cpu": cpu, "memory": memory});
    json!({"requests": amounts(requests), "limits": amounts(limits)})
}

fn submitter() -> Value {
    container(
        "ray-job-submitter",
        &Value::Null,
        sized(["500m", "200Mi"], ["1", "1Gi"]),
    )
}

fn autoscaler(cluster: &Value) -> Option<Value> {
    let usual = sized(["500m", "512Mi"], ["500m", "512Mi"]);
    (cluster["enableInTreeAutoscaling"] == true).then(|| {
        container(
            "autoscaler",
            &cluster["autoscalerOptions"]["resources"],
            usual,
        )
    })
}

fn collector(cluster: &Value) -> Option<Value> {
    let options = &cluster["historyServerOptions"]["collectorOptions"];
    let usual = sized(["50m", "64Mi"], ["200m", "256Mi"]);
    options
        .is_object()
        .then(|| container("ray-history-collector", &options["resources"], usual))
}

/// `in_head` is a further container that the head gets.
fn cluster(
    object: &Value,
    cluster: &Path,
    in_head: Option<Value>,
) -> Result<Vec<InferredGroup>, ItemError> {
    let spec = cluster.get(object);
    let autoscaled = spec["enableInTreeAutoscaling"] == true;
    let added = json!({"containers": Value::from_iter([in_head, autoscaler(spec), collector(spec)].into_iter().flatten())});
    let mut groups = vec![InferredGroup {
        added,
        ..group("head", cluster.then("headGroupSpec.template"), 1).labelled(NODE_TYPE, "head")
    }];
    let waits = container(
        "wait-gcs-ready",
        &Value::Null,
        sized(["200m", "256Mi"], ["200m", "256Mi"]),
    );
    let added = json!({"containers": Value::from_iter(collector(spec)), "initContainers": [waits]});
    for entry in elements(object, &cluster.then("workerGroupSpecs")) {
        let field = |key| number(object, &entry.then(key));
        let least = field("minReplicas")?.unwrap_or(0);
        let wanted = field("replicas")?
            .unwrap_or(0)
            .min(field("maxReplicas")?.unwrap_or(u32::MAX))
            .max(least);
        let hosts = if entry.get(object)["suspend"] == true {
            0
        } else {
            field("numOfHosts")?.unwrap_or(1)
        };
        let count = if autoscaled { least } else { wanted }.saturating_mul(hosts);
        let name = entry.get(object)["groupName"].as_str().unwrap_or("workers");
        let group = group(name, entry.then("template"), count)
            .labelled(NODE_TYPE, "worker")
            .labelled("ray.io/group", name);
        groups.push(InferredGroup {
            capacity: wanted.saturating_mul(hosts),
            added: added.clone(),
            ..group
        });
    }
    Ok(groups)
}

/// Has KubeRay delete a RayJob's cluster as soon as the job ends. While the cluster exists, its pods are made again.
fn shut_down_at_end(job: &mut Value) {
    if let Some(spec) = job.get_mut("spec").and_then(Value::as_object_mut) {
        spec.insert("shutdownAfterJobFinishes".into(), true.into());
        spec.remove("ttlSecondsAfterFinished");
        spec.remove("deletionStrategy");
    }
}

/// Whether a pod is the one that removes a deleted cluster's keys from Redis. KubeRay gives it 200m and 256Mi, and the
/// limits here leave room for sidecars.
pub fn is_cleanup_pod(pod: &Pod) -> bool {
    let is_small = |(name, amount): (&str, Quantity)| match name {
        "cpu" | PODS => amount <= Quantity::ONE,
        "memory" | "ephemeral-storage" => amount <= Quantity::ONE.times(1 << 30),
        _ => amount.is_zero(),
    };
    pod.info.labels.label(NODE_TYPE) == Some("redis-cleanup")
        && pod.info.requests().iter().all(is_small)
}

#[cfg(test)]
mod tests {
    use muster_api::testing::{amounts, yaml};

    use crate::item::tests::{item, rendered};
    use crate::testing::{job, pod_template, try_validate};

    #[test]
    fn the_containers_that_kuberay_adds_are_booked() {
        let requests = |kind, spec: &str| {
            let groups = "headGroupSpec: {template: POD}, workerGroupSpecs: [{template: POD}]";
            let item = item("ray.io/v1", kind, &spec.replace("GROUPS", groups));
            Vec::from_iter(item.groups.iter().map(|group| group.template_request()))
        };
        let worker = "{cpu: 1, memory: 256Mi}";
        let cases = [
            ("RayCluster", "{GROUPS}", "cpu: 1", worker),
            (
                "RayCluster",
                "{GROUPS, enableInTreeAutoscaling: true}",
                "{cpu: 1500m, memory: 512Mi}",
                worker,
            ),
            (
                "RayCluster",
                "{GROUPS, enableInTreeAutoscaling: true, autoscalerOptions: {resources: {limits: {cpu: 2}}}}",
                "cpu: 3",
                worker,
            ),
            (
                "RayCluster",
                "{GROUPS, historyServerOptions: {collectorOptions: {}}}",
                "{cpu: 1050m, memory: 64Mi}",
                "{cpu: 1050m, memory: 256Mi}",
            ),
            (
                "RayJob",
                "{submissionMode: SidecarMode, rayClusterSpec: {GROUPS}}",
                "{cpu: 1500m, memory: 200Mi}",
                worker,
            ),
        ];
        for (kind, spec, head, worker) in cases {
            assert_eq!(
                requests(kind, spec),
                [amounts(head), amounts(worker)],
                "{spec}"
            );
        }
    }

    #[test]
    fn a_ray_job_that_another_item_comes_after_deletes_its_cluster_at_its_end() {
        let pipeline = |fields: &str, after: &str| {
            let cluster = format!(
                "{{headGroupSpec: {{template: {}}}}}",
                pod_template("cpu: 1")
            );
            let ray = format!(
                "{{apiVersion: ray.io/v1, kind: RayJob, spec: {{rayClusterSpec: {cluster}, {fields}}}}}"
            );
            let items = format!(
                "[{{name: a, template: {ray}}}, {{name: b, after: [{after}], template: {}}}]",
                job(1, "")
            );
            let validated = try_validate(&items).unwrap();
            let mut object = rendered(&validated.items[0]);
            object["spec"]
                .as_object_mut()
                .unwrap()
                .remove("rayClusterSpec");
            (
                object["spec"].take(),
                object["metadata"]["finalizers"].is_array(),
                validated.warnings.len(),
            )
        };
        let at_once: serde_json::Value = yaml("shutdownAfterJobFinishes: true");
        assert_eq!(pipeline("", ""), (yaml("{}"), false, 0));
        assert_eq!(pipeline("", "a"), (at_once.clone(), true, 0));
        assert_eq!(
            pipeline(
                "shutdownAfterJobFinishes: true, ttlSecondsAfterFinished: 600",
                "a"
            ),
            (at_once.clone(), true, 1)
        );
        assert_eq!(
            pipeline("deletionStrategy: {onSuccess: {policy: DeleteNone}}", "a"),
            (at_once, true, 1)
        );
    }
}
