//! The SparkApplication's spec, with every field of the original operator. Nothing here is `Debug`, so that settings
//! cannot reach a log.

mod embedded;
mod options;
mod role;

use muster_api::Labels;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::embedded::Embedded;
pub use self::options::{
    DriverIngress, DynamicAllocation, Exposure, Monitoring, Prometheus, RestartPolicy, RestartType,
};
pub use self::role::{Mount, Port, RoleSpec};

use crate::spark::Role;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The application's language. Spark itself goes by the extension of mainApplicationFile.
    pub r#type: Type,
    /// The Spark release in the image, such as 4.0.1. It decides how the application is submitted.
    pub spark_version: String,
    /// Where the driver runs. It always has a pod of its own, so client is run as cluster, with a warning.
    pub mode: Option<Mode>,
    /// While true, the application is out of the line and has no pods. Resuming runs it from the start.
    #[serde(default)]
    pub suspend: bool,
    /// The image of driver and executors, unless they name their own.
    pub image: Option<String>,
    /// Always, IfNotPresent or Never. Default: IfNotPresent.
    pub image_pull_policy: Option<String>,
    /// Names of Secrets for pulling the images.
    #[serde(default)]
    pub image_pull_secrets: Vec<String>,
    /// The class to start, for Java and Scala.
    #[serde(default)]
    pub main_class: String,
    /// The jar or script to run: local:// for a file in the image or a volume, or a URL that the driver can fetch.
    pub main_application_file: String,
    /// The application's own arguments.
    #[serde(default)]
    pub arguments: Vec<String>,
    /// The user that the application acts as towards Hadoop.
    #[serde(default)]
    pub proxy_user: String,
    /// Spark settings. They are stored in a ConfigMap, so keep credentials in Secrets.
    #[serde(default)]
    pub spark_conf: Labels,
    /// Hadoop settings, without the prefix spark.hadoop.
    #[serde(default)]
    pub hadoop_conf: Labels,
    /// A ConfigMap with the files of Spark's conf directory. Its spark-defaults.conf applies beneath sparkConf. The
    /// application waits until it exists.
    #[serde(default)]
    pub spark_config_map: String,
    /// A ConfigMap with Hadoop's conf directory, mounted at /etc/hadoop/conf.
    #[serde(default)]
    pub hadoop_config_map: String,
    /// Volumes, as in a pod. A pod gets those that one of its containers mounts.
    #[serde(default)]
    pub volumes: Vec<Embedded>,
    /// The driver pod.
    #[schemars(transform = role::of_driver)]
    pub driver: RoleSpec,
    /// The executor pods.
    #[schemars(transform = role::of_executors)]
    pub executor: RoleSpec,
    /// Files and packages that the driver fetches.
    #[serde(default)]
    pub deps: options::Dependencies,
    /// When it is run again.
    #[serde(default)]
    pub restart_policy: RestartPolicy,
    /// Labels that the nodes of driver and executors must have. Give this or their own nodeSelector, not both.
    #[serde(default)]
    pub node_selector: Labels,
    /// The default of restartPolicy.onFailureRetries.
    pub failure_retries: Option<i32>,
    /// The default of restartPolicy.onFailureRetryInterval.
    pub retry_interval: Option<i64>,
    /// Python's major version. Only 3 can run.
    #[schemars(extend("enum" = ["2", "3"]))]
    pub python_version: Option<String>,
    /// The memory beside the heap, as a share of it, where memoryOverhead is not given. Default: "0.1", or "0.4" for
    /// Python and R.
    pub memory_overhead_factor: Option<String>,
    /// Metrics for Prometheus.
    pub monitoring: Option<Monitoring>,
    /// Another system that is to admit the gang, if the controller allows it. Otherwise Muster admits the gang.
    #[serde(default)]
    pub batch_scheduler: String,
    /// Where and how it waits.
    #[serde(default)]
    pub batch_scheduler_options: options::Queueing,
    /// Deletes the application this long after it is COMPLETED or FAILED. Default: the controller's --spark-default-ttl.
    pub time_to_live_seconds: Option<i64>,
    /// The Service and Ingress of Spark's web UI.
    #[serde(rename = "sparkUIOptions")]
    pub spark_ui_options: Option<Exposure>,
    /// Further ports of the driver, each with a Service and an Ingress.
    #[serde(default)]
    pub driver_ingress_options: Vec<DriverIngress>,
    /// Lets Spark add and release executors. The minimum is part of the gang; more come as the queue has room.
    pub dynamic_allocation: Option<options::DynamicAllocation>,
    /// Keeps node drains from evicting the driver. The controller must run with --spark-driver-pdb.
    #[serde(default)]
    pub driver_pod_disruption_budget: bool,
}

impl Spec {
    /// `restartPolicy`, with `failureRetries` and `retryInterval` where it is silent.
    pub fn effective_restart_policy(&self) -> RestartPolicy {
        let own = self.restart_policy;
        let retries = self
            .failure_retries
            .map(|count| count.max(0).unsigned_abs());
        let interval = self.retry_interval.map(|seconds| seconds.max(1));
        RestartPolicy {
            on_failure_retries: own.on_failure_retries.or(retries),
            on_failure_retry_interval: own.on_failure_retry_interval.or(interval),
            ..own
        }
    }

    pub fn role(&self, role: Role) -> &RoleSpec {
        match role {
            Role::Driver => &self.driver,
            Role::Executor => &self.executor,
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub enum Type {
    Java,
    Python,
    Scala,
    R,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Cluster,
    Client,
}
