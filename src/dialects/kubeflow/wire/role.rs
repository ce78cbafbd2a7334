//! `spec.driver` and `spec.executor`. They share one type, and each one's schema leaves out the other's own fields.

use std::collections::BTreeMap;

use muster_api::Labels;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Embedded;

pub fn of_driver(schema: &mut Schema) {
    leave_out(schema, &["instances", "deleteOnTermination"]);
}

pub fn of_executors(schema: &mut Schema) {
    leave_out(
        schema,
        &[
            "podName",
            "kubernetesMaster",
            "serviceAnnotations",
            "serviceLabels",
        ],
    );
}

fn leave_out(schema: &mut Schema, names: &[&str]) {
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleSpec {
    /// A pod template that the other fields add to. Spark runs in the container spark-kubernetes-driver or
    /// spark-kubernetes-executor, or else in the first.
    pub template: Option<Embedded>,
    /// The cores that Spark uses, and the CPU request unless coreRequest is given. Default: 1.
    #[schemars(range(min = 1))]
    pub cores: Option<i32>,
    /// The CPU request, such as 500m.
    pub core_request: Option<String>,
    /// The CPU limit. Default: none.
    pub core_limit: Option<String>,
    /// The JVM's heap, as a whole number and a unit, such as 1536m or 2g. Default: 1g.
    pub memory: Option<String>,
    /// The memory beside the heap. Default: by memoryOverheadFactor, and at least 384m.
    pub memory_overhead: Option<String>,
    /// A memory limit above the request. It works only for the driver: Spark sets each executor's limit itself.
    pub memory_limit: Option<String>,
    /// GPUs for Spark's container.
    pub gpu: Option<Gpu>,
    /// Replaces spec.image.
    pub image: Option<String>,
    /// ConfigMaps to mount, read-only.
    pub config_maps: Vec<Mount>,
    /// Secrets to mount.
    pub secrets: Vec<Secret>,
    /// Variables, as in a container. The driver's come after Spark's own, and an executor's before them.
    pub env: Vec<Embedded>,
    /// Sources of variables, as in a container.
    pub env_from: Vec<Embedded>,
    /// Variables, as names and values.
    pub env_vars: Labels,
    /// Variables whose values are in Secrets.
    pub env_secret_key_refs: BTreeMap<String, SecretKey>,
    /// Labels for the pod.
    pub labels: Labels,
    /// Annotations for the pod.
    pub annotations: Labels,
    /// Mounts of spec.volumes, as in a container. Those named spark-local-dir-* are Spark's scratch space.
    pub volume_mounts: Vec<Embedded>,
    /// The pod's affinity.
    pub affinity: Option<Embedded>,
    /// Tolerations for the pod.
    pub tolerations: Vec<Embedded>,
    /// The pod's security context.
    pub pod_security_context: Option<Embedded>,
    /// The security context of Spark's container.
    pub security_context: Option<Embedded>,
    /// The pod's DNS settings.
    pub dns_config: Option<Embedded>,
    /// The lifecycle hooks of Spark's container.
    pub lifecycle: Option<Embedded>,
    /// Entries for the pod's /etc/hosts.
    pub host_aliases: Vec<Embedded>,
    /// Containers that run beside Spark's. They are booked too, and have no say in the application's result.
    pub sidecars: Vec<Embedded>,
    /// Init containers for the pod.
    pub init_containers: Vec<Embedded>,
    /// The scheduler that binds the pod.
    pub scheduler_name: Option<String>,
    /// The pod's PriorityClass. For the place in the queue, use batchSchedulerOptions.priorityClassName.
    pub priority_class_name: Option<String>,
    /// Puts the pod on its node's network.
    pub host_network: bool,
    /// Lets the pod's containers see each other's processes.
    pub share_process_namespace: bool,
    /// Labels that the pod's node must have.
    pub node_selector: Labels,
    /// How long the pod gets to stop.
    pub termination_grace_period_seconds: Option<i64>,
    /// The pod's service account. The driver's must be allowed to manage executors, and is also their default.
    pub service_account: Option<String>,
    /// Further options for the JVM.
    pub java_options: Option<String>,
    /// Further ports of Spark's container.
    pub ports: Vec<Port>,
    /// The driver pod's name. Default: <application>-driver.
    pub pod_name: Option<String>,
    /// The URL at which the driver reaches the API server. local[n] runs the tasks in the driver, with no executors.
    pub kubernetes_master: Option<String>,
    /// Annotations for the driver's headless Service.
    pub service_annotations: Labels,
    /// Labels for the driver's headless Service.
    pub service_labels: Labels,
    /// The number of executors. Default: 1, unless allocation is dynamic.
    #[schemars(range(min = 1))]
    pub instances: Option<i32>,
    /// Whether the driver deletes executors that have ended. Default: true.
    pub delete_on_termination: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Gpu {
    /// The resource's name, such as nvidia.com/gpu.
    pub name: String,
    /// How many, for each pod.
    pub quantity: i64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Mount {
    /// The ConfigMap's name.
    pub name: String,
    /// The folder that its files appear in.
    pub path: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    /// The Secret's name.
    pub name: String,
    /// The folder that its files appear in.
    pub path: String,
    /// Generic only mounts it. GCPServiceAccount points GOOGLE_APPLICATION_CREDENTIALS at its key.json, and
    /// HadoopDelegationToken points HADOOP_TOKEN_FILE_LOCATION at its hadoop.token.
    pub secret_type: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// The key that holds the value.
    pub key: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Port {
    /// The port's name.
    pub name: String,
    /// TCP, UDP or SCTP.
    pub protocol: String,
    /// The port's number.
    pub container_port: i32,
}
