//! The SparkCluster's spec. Its schema requires no more than the original's, so that stored objects stay valid.

use muster_api::Labels;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::apache::wire::RuntimeVersions;
use crate::kubeflow::wire::Embedded;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// What the image holds.
    pub runtime_versions: RuntimeVersions,
    /// How many workers there are.
    #[serde(default)]
    pub cluster_tolerations: Tolerations,
    /// Spark's settings, which the master and the workers get as system properties. They are visible in the pods' specs.
    #[serde(default)]
    pub spark_conf: Labels,
    /// The master's StatefulSet and Service. Spark runs in the container `master`.
    #[serde(default)]
    pub master_spec: Bases,
    /// The workers' StatefulSet, Service and autoscaler. Spark runs in the container `worker`.
    #[serde(default)]
    pub worker_spec: WorkerSpec,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tolerations {
    /// The numbers of workers.
    pub instance_config: Workers,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Workers {
    /// How many workers are created first. Those beyond minWorkers start as the queue has room.
    pub init_workers: u32,
    /// The workers that are booked with the master, and that RunningHealthy needs.
    pub min_workers: u32,
    /// If it is more than minWorkers, a HorizontalPodAutoscaler scales the workers up to this number.
    pub max_workers: u32,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bases {
    /// The StatefulSet's labels and annotations.
    pub stateful_set_metadata: Option<Embedded>,
    /// The StatefulSet's spec. Muster sets replicas, selector, serviceName and podManagementPolicy.
    pub stateful_set_spec: Option<Embedded>,
    /// The Service's labels and annotations.
    pub service_metadata: Option<Embedded>,
    /// The Service's spec. Muster adds the selector and Spark's ports. Default: a headless Service.
    pub service_spec: Option<Embedded>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSpec {
    /// The StatefulSet's labels and annotations.
    stateful_set_metadata: Option<Embedded>,
    /// The StatefulSet's spec. Muster sets replicas, selector, serviceName and podManagementPolicy.
    stateful_set_spec: Option<Embedded>,
    /// The Service's labels and annotations.
    service_metadata: Option<Embedded>,
    /// The Service's spec. Muster adds the selector and Spark's ports. Default: a headless Service.
    service_spec: Option<Embedded>,
    /// The autoscaler's metrics and behavior. Default: it aims at 30% of the workers' CPU requests, and adds at most one
    /// worker a minute and removes at most one in ten.
    pub horizontal_pod_autoscaler_spec: Option<Embedded>,
}

impl WorkerSpec {
    /// `serde(flatten)` cannot hold embedded objects, so the fields are repeated.
    pub fn bases(&self) -> Bases {
        Bases {
            stateful_set_metadata: self.stateful_set_metadata.clone(),
            stateful_set_spec: self.stateful_set_spec.clone(),
            service_metadata: self.service_metadata.clone(),
            service_spec: self.service_spec.clone(),
        }
    }
}
