//! The SparkConnect's spec. Its schema requires no more than the original's, so that stored objects stay valid.

use muster_api::Labels;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::kubeflow::wire::{DynamicAllocation, Embedded};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The Spark release in the image, such as 4.0.1.
    pub spark_version: String,
    /// The image of the server and the executors, unless a template's Spark container has its own.
    pub image: Option<String>,
    /// Spark's settings. They are stored in a ConfigMap, so put credentials in Secrets.
    #[serde(default)]
    pub spark_conf: Labels,
    /// Hadoop's settings. A key gets the prefix spark.hadoop. if it lacks it.
    #[serde(default)]
    pub hadoop_conf: Labels,
    /// The server, which is also Spark's driver.
    #[serde(default)]
    pub server: Server,
    /// The executors.
    #[serde(default)]
    pub executor: Executor,
    /// Lets the number of executors follow the load, as far as the queue has room.
    #[serde(default)]
    pub dynamic_allocation: DynamicAllocation,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Pods {
    /// The cores of each pod. Default: 1.
    pub cores: Option<i32>,
    /// The JVM's heap, such as 2g. A pod requests this and Spark's overhead. Default: 1g.
    pub memory: Option<String>,
    /// The pod's labels, annotations and spec. Spark runs in the container spark-kubernetes-driver or
    /// spark-kubernetes-executor, or else in the first. Requests in the server's template are kept as they are.
    pub template: Option<Embedded>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Server {
    #[serde(flatten)]
    pub pod: Pods,
    /// The Service that clients connect to. Muster adds the selector and Spark's ports. Default: a ClusterIP Service
    /// called `<name>-server`.
    pub service: Option<Embedded>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Executor {
    #[serde(flatten)]
    pub pod: Pods,
    /// How many executors are booked with the server. With dynamic allocation, how many it asks for first. Default: 2.
    pub instances: Option<i32>,
}
