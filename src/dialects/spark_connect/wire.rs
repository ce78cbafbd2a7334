//! The SparkConnect's spec. Its schema requires no more than the original's, so that stored objects stay valid.

use muster_api::Labels;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::kubeflow::wire::{DynamicAllocation, Embedded};
use crate::spark::Role;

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
pub struct Server {
    /// The server's cores. Default: 1.
    cores: Option<i32>,
    /// The JVM's heap, such as 2g. The pod requests this and Spark's overhead. Default: 1g.
    memory: Option<String>,
    /// The pod's labels, annotations and spec. Spark runs in the container spark-kubernetes-driver, or else in the first.
    /// If that container has requests, they are kept as they are.
    template: Option<Embedded>,
    /// The Service that clients connect to. Muster adds the selector and Spark's ports. Default: a ClusterIP Service
    /// called `<name>-server`.
    pub service: Option<Embedded>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Executor {
    /// How many executors are booked with the server. With dynamic allocation, how many it asks for first. Default: 2.
    pub instances: Option<i32>,
    /// Each executor's cores. Default: 1.
    cores: Option<i32>,
    /// The JVM's heap, such as 2g. A pod requests this and Spark's overhead. Default: 1g.
    memory: Option<String>,
    /// The pods' labels, annotations and spec. Spark runs in the container spark-kubernetes-executor, or else in the first.
    template: Option<Embedded>,
}

/// The fields that both roles have.
pub struct Pods<'a> {
    pub cores: Option<i32>,
    pub memory: Option<&'a String>,
    /// Null if there is none.
    pub template: &'a Value,
}

impl Spec {
    pub fn pods(&self, role: Role) -> Pods<'_> {
        let (server, executor) = (&self.server, &self.executor);
        let (cores, memory, template) = match role {
            Role::Driver => (server.cores, &server.memory, &server.template),
            Role::Executor => (executor.cores, &executor.memory, &executor.template),
        };
        Pods {
            cores,
            memory: memory.as_ref(),
            template: Embedded::or_null(template),
        }
    }
}
