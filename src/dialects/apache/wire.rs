//! The SparkApplication's spec. Its schema requires no more than the original's, so that stored objects stay valid.

use std::collections::BTreeMap;

use muster_api::{Labels, Template};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// What the image holds.
    pub runtime_versions: RuntimeVersions,
    /// The class whose main method the driver runs. Python and R need none.
    #[serde(default)]
    pub main_class: String,
    /// URIs of jars, separated by commas. The first is the application's own. Write local:// for a file in the image.
    #[serde(default)]
    pub jars: String,
    /// URIs of Python files, separated by commas. The first is the program. Ignored if jars is set.
    #[serde(default)]
    pub py_files: String,
    /// The URI of an R program. Ignored if jars or pyFiles is set.
    #[serde(default)]
    pub spark_r_files: String,
    /// Ignored. Set spark.files in sparkConf.
    #[serde(default)]
    files: String,
    /// The program's arguments.
    #[serde(default)]
    pub driver_args: Vec<String>,
    /// Spark's settings, which include the image, the pods' sizes, the service account and the number of executors.
    /// They are stored in a ConfigMap, so put credentials in Secrets.
    #[serde(default)]
    pub spark_conf: BTreeMap<String, String>,
    /// Where the driver runs. Default: ClusterMode.
    #[serde(default)]
    pub deployment_mode: DeploymentMode,
    /// The user that the application acts as towards Hadoop.
    #[serde(default)]
    pub proxy_user: String,
    /// The driver's pod.
    #[serde(default)]
    pub driver_spec: RoleSpec,
    /// The executors' pods.
    #[serde(default)]
    pub executor_spec: RoleSpec,
    /// ConfigMaps to create before the driver. Mount them through a pod template.
    #[serde(default)]
    pub config_map_specs: Vec<ConfigMapSpec>,
    /// Services for the driver, each with an Ingress. The application runs even if one is refused.
    #[serde(default)]
    pub driver_service_ingress_list: Vec<IngressEntry>,
    /// Services for the driver, each with an HTTPRoute. The application runs even if one is refused.
    #[serde(default)]
    pub driver_http_route_list: Vec<HttpRouteEntry>,
    /// Services for the driver, each with a GRPCRoute. The application runs even if one is refused.
    #[serde(default)]
    pub driver_grpc_route_list: Vec<GrpcRouteEntry>,
    /// Restarts, timeouts, executor thresholds, and what stays after the end.
    #[serde(default)]
    pub application_tolerations: Tolerations,
    /// While true, no attempt begins. One that has begun runs on.
    #[serde(default)]
    pub suspend: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeVersions {
    /// The Spark release, such as 4.0.1. It decides how the application is submitted, and replaces {{SPARK_VERSION}}
    /// in image names.
    pub spark_version: String,
    /// Ignored: the image decides.
    #[serde(default)]
    scala_version: String,
    /// Ignored: the image decides.
    #[serde(default)]
    jdk_version: String,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
pub enum DeploymentMode {
    /// In a pod of its own.
    #[default]
    ClusterMode,
    /// Not supported: the application fails at once.
    ClientMode,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoleSpec {
    /// The pod's metadata and spec, beneath what sparkConf sets. It may have no containers. Spark runs in the one that
    /// podTemplateContainerName names, else in the first.
    pub pod_template_spec: Option<Template>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConfigMapSpec {
    /// Its name, which no other ConfigMap of the namespace may have.
    pub name: String,
    /// Its labels.
    pub labels: Labels,
    /// Its annotations.
    pub annotations: Labels,
    /// Its files, by name.
    pub data: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressEntry {
    /// The Service's metadata, with a name.
    pub service_metadata: Option<Template>,
    /// The Service's spec. Without a selector, it selects the driver.
    pub service_spec: Option<Template>,
    /// The Ingress's metadata, with a name.
    pub ingress_metadata: Option<Template>,
    /// The Ingress's spec. Without rules or a default backend, every path leads to the Service's first port.
    pub ingress_spec: Option<Template>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpRouteEntry {
    /// The Service's metadata, with a name.
    pub service_metadata: Option<Template>,
    /// The Service's spec. Without a selector, it selects the driver.
    pub service_spec: Option<Template>,
    /// The HTTPRoute's metadata, with a name.
    pub http_route_metadata: Option<Template>,
    /// The HTTPRoute's spec, with parentRefs. Without rules, every path leads to the Service's first port.
    pub http_route_spec: Option<Template>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GrpcRouteEntry {
    /// The Service's metadata, with a name.
    pub service_metadata: Option<Template>,
    /// The Service's spec. Without a selector, it selects the driver.
    pub service_spec: Option<Template>,
    /// The GRPCRoute's metadata, with a name.
    pub grpc_route_metadata: Option<Template>,
    /// The GRPCRoute's spec, with parentRefs. Without rules, every call goes to the Service's first port.
    pub grpc_route_spec: Option<Template>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tolerations {
    /// When a new attempt is made.
    pub restart_config: RestartConfig,
    /// How long each stage of an attempt may take. Waiting in the queue does not count.
    pub application_timeout_config: TimeoutConfig,
    /// How many ready executors each state needs. It asks for none: sparkConf does that.
    pub instance_config: InstanceConfig,
    /// When the last attempt's objects stay, the ended driver and its log among them. Default: Never.
    pub resource_retain_policy: RetainPolicy,
    /// Removes the retained objects this long after the end. Negative, the default, is never.
    pub resource_retain_duration_millis: Option<i64>,
    /// Deletes the application this long after its end, rounded up to a second. Negative, the default, is never.
    pub ttl_after_stop_millis: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum RetainPolicy {
    /// After success and after failure.
    Always,
    /// Only after failure.
    OnFailure,
    /// Everything is removed at the end.
    #[default]
    Never,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RestartConfig {
    /// Which ends lead to a new attempt. Default: Never.
    pub restart_policy: RestartPolicy,
    /// The most restarts, under any policy. Default: 3.
    pub max_restart_attempts: Option<i64>,
    /// The pause before a restart. Default: 30000.
    pub restart_backoff_millis: Option<i64>,
    /// An attempt that has lasted this long starts all counts of restarts afresh. Negative, the default, is never.
    pub restart_counter_reset_millis: Option<i64>,
    /// The most restarts after failures in a row. Default: no limit of its own.
    pub max_restart_on_failure: Option<i64>,
    /// The pause after a failure. Default: restartBackoffMillis.
    pub restart_backoff_millis_for_failure: Option<i64>,
    /// The most restarts after SchedulingFailures in a row. Default: they count towards maxRestartOnFailure.
    pub max_restart_on_scheduling_failure: Option<i64>,
    /// The pause after a SchedulingFailure. Default: the pause after a failure.
    pub restart_backoff_millis_for_scheduling_failure: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum RestartPolicy {
    /// The first end is final, also if the driver is evicted.
    #[default]
    Never,
    /// After a SchedulingFailure, one of the three timeouts, an eviction, or the loss of the driver's node.
    OnInfrastructureFailure,
    /// Also when the driver fails or is deleted.
    OnFailure,
    /// Also after success.
    Always,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TimeoutConfig {
    /// From admission until the driver runs. 0 or less is no limit. Default: 300000.
    pub driver_start_timeout_millis: Option<i64>,
    /// From when the driver runs until its pod is ready. 0 or less is no limit. Default: 300000.
    pub driver_ready_timeout_millis: Option<i64>,
    /// From when the driver is ready until initExecutors are; default: 300000. Without initExecutors, from the first
    /// executor pod until all of the gang's run; default: the queue's start timeout. 0 or less is no limit.
    pub executor_start_timeout_millis: Option<i64>,
    /// How long a pod that is being stopped may outlast its own grace period before it is deleted by force.
    /// Default: 300000.
    pub force_termination_grace_period_millis: Option<i64>,
    /// Ignored: Muster watches, and does not poll.
    pub termination_requeue_period_millis: Option<i64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceConfig {
    /// How many must be ready at once before the application counts as running. With 0, the default, it is
    /// RunningHealthy as soon as the driver is ready, and stays so.
    pub init_executors: i64,
    /// With fewer, a running application is RunningWithBelowThresholdExecutors. It needs initExecutors.
    pub min_executors: i64,
    /// With fewer, a running application is RunningWithPartialCapacity. It needs minExecutors and static allocation.
    pub max_executors: i64,
}

impl Spec {
    /// A warning for each field that never has an effect.
    pub fn ignored(&self) -> Vec<String> {
        let files = (!self.files.is_empty())
            .then(|| "spec.files: it is ignored; set spark.files in sparkConf".into());
        files
            .into_iter()
            .chain(self.runtime_versions.ignored())
            .collect()
    }
}

impl RuntimeVersions {
    pub fn ignored(&self) -> Vec<String> {
        let fields = [
            ("scalaVersion", &self.scala_version),
            ("jdkVersion", &self.jdk_version),
        ];
        let set = fields.into_iter().filter(|(_, value)| !value.is_empty());
        set.map(|(field, _)| {
            format!("spec.runtimeVersions.{field}: it is ignored; the image decides")
        })
        .collect()
    }
}

/// Whether these settings switch dynamic allocation on.
pub fn is_dynamic(conf: &BTreeMap<String, String>) -> bool {
    conf.get("spark.dynamicAllocation.enabled")
        .is_some_and(|flag| flag.trim().eq_ignore_ascii_case("true"))
}
