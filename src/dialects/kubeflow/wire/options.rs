//! The smaller blocks of the spec.

use muster_api::Labels;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Embedded;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependencies {
    /// Jars for the class path.
    pub jars: Vec<String>,
    /// Files for each executor's working directory.
    pub files: Vec<String>,
    /// Modules and zip files for Python's path.
    pub py_files: Vec<String>,
    /// Archives to unpack in each executor's working directory.
    pub archives: Vec<String>,
    /// Maven packages, as group:artifact:version. The driver resolves them.
    pub packages: Vec<String>,
    /// Packages to leave out when resolving, as group:artifact.
    pub exclude_packages: Vec<String>,
    /// Further Maven repositories.
    pub repositories: Vec<String>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RestartPolicy {
    /// Which ends lead to another run. Default: Never.
    pub r#type: RestartType,
    /// With OnFailure: how often a failed run is retried. Default: 0.
    pub on_failure_retries: Option<u32>,
    /// With OnFailure: how often it is retried when the API server refuses one of its objects. Default: 0.
    pub on_submission_failure_retries: Option<u32>,
    /// Seconds before the first retry of a failed run. Each further pause is longer by as much. Default: 5.
    #[schemars(range(min = 1))]
    pub on_failure_retry_interval: Option<i64>,
    /// As onFailureRetryInterval, after a refused object. Default: 5.
    #[schemars(range(min = 1))]
    pub on_submission_failure_retry_interval: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum RestartType {
    /// No failure is retried, not even the loss of the driver to a drain.
    #[default]
    Never,
    /// A failure is retried as often as the two counts allow.
    OnFailure,
    /// It runs again after every end, without limit.
    Always,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Queueing {
    /// The queue to wait in. Default: the label muster.dev/queue, then the namespace's annotation of that name, then
    /// root.default.
    pub queue: Option<String>,
    /// A PriorityClass whose value is the priority in the queue. It is not put on the pods.
    pub priority_class_name: Option<String>,
    /// The least that is booked for the whole gang. Default: what its pods ask for.
    pub resources: Option<Embedded>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DynamicAllocation {
    /// Switches it on. Without this, the other fields are ignored.
    pub enabled: bool,
    /// How many executors the driver asks for first. Default: minExecutors.
    pub initial_executors: Option<i32>,
    /// The executors that are booked with the driver. Default: 1.
    pub min_executors: Option<i32>,
    /// The most executors. Default: as many as the queue has room for.
    pub max_executors: Option<i32>,
    /// Keeps executors that hold shuffle data. Default: true.
    pub shuffle_tracking_enabled: Option<bool>,
    /// Milliseconds for which shuffle data keeps an idle executor.
    pub shuffle_tracking_timeout: Option<i64>,
}

impl DynamicAllocation {
    /// Each field's name, the Spark setting that it stands for, and its value. Empty unless it is enabled.
    pub fn settings(&self) -> Vec<(&'static str, String, Option<String>)> {
        let text = |count: Option<i32>| count.map(|count| count.to_string());
        let tracking = self.shuffle_tracking_enabled.unwrap_or(true);
        let timeout = self.shuffle_tracking_timeout.map(|n| n.to_string());
        let values = [
            ("enabled", "enabled", Some(true.to_string())),
            (
                "initialExecutors",
                "initialExecutors",
                text(self.initial_executors),
            ),
            ("minExecutors", "minExecutors", text(self.min_executors)),
            ("maxExecutors", "maxExecutors", text(self.max_executors)),
            (
                "shuffleTrackingEnabled",
                "shuffleTracking.enabled",
                Some(tracking.to_string()),
            ),
            ("shuffleTrackingTimeout", "shuffleTracking.timeout", timeout),
        ];
        let values = values.into_iter().filter(|_| self.enabled);
        Vec::from_iter(
            values.map(|(name, rest, value)| {
                (name, format!("spark.dynamicAllocation.{rest}"), value)
            }),
        )
    }

    /// Whether it has counts that have no effect, because it is not enabled.
    pub fn has_unused_counts(&self) -> bool {
        let counts = [
            self.initial_executors,
            self.min_executors,
            self.max_executors,
        ];
        !self.enabled && counts.iter().any(Option::is_some)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Exposure {
    /// The Service's port. Default: 4040.
    pub service_port: Option<i32>,
    /// The name of the Service's port. Default: spark-driver-ui-port.
    pub service_port_name: Option<String>,
    /// The Service's type. Default: ClusterIP.
    pub service_type: Option<String>,
    /// Annotations for the Service.
    pub service_annotations: Labels,
    /// Labels for the Service.
    pub service_labels: Labels,
    /// Annotations for the Ingress. They replace the controller's.
    pub ingress_annotations: Labels,
    /// The Ingress's tls. It replaces the controller's.
    #[serde(rename = "ingressTLS")]
    pub ingress_tls: Vec<Embedded>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriverIngress {
    /// The port of both the driver and the Service.
    pub service_port: i32,
    /// The name of the Service's port.
    pub service_port_name: String,
    /// The Service's type. Default: ClusterIP.
    pub service_type: Option<String>,
    /// Annotations for the Service.
    #[serde(default)]
    pub service_annotations: Labels,
    /// Labels for the Service.
    #[serde(default)]
    pub service_labels: Labels,
    /// The Ingress's host and path, in which {{$appName}}, {{$appNamespace}} and {{$appId}} are filled in.
    #[serde(default, rename = "ingressURLFormat")]
    pub ingress_url_format: String,
    /// Annotations for the Ingress. They replace the controller's.
    #[serde(default)]
    pub ingress_annotations: Labels,
    /// The Ingress's tls. It replaces the controller's.
    #[serde(default, rename = "ingressTLS")]
    pub ingress_tls: Vec<Embedded>,
}

impl DriverIngress {
    pub fn exposure(&self) -> Exposure {
        Exposure {
            service_port: Some(self.service_port),
            service_port_name: Some(self.service_port_name.clone()),
            service_type: self.service_type.clone(),
            service_annotations: self.service_annotations.clone(),
            service_labels: self.service_labels.clone(),
            ingress_annotations: self.ingress_annotations.clone(),
            ingress_tls: self.ingress_tls.clone(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Monitoring {
    /// Serves the driver's metrics.
    pub expose_driver_metrics: bool,
    /// Serves the executors' metrics.
    pub expose_executor_metrics: bool,
    /// The text of Spark's metrics.properties. Default: Spark's and the JVM's metrics go to JMX.
    pub metrics_properties: Option<String>,
    /// A metrics.properties in the image, to use instead.
    #[serde(default)]
    pub metrics_properties_file: String,
    /// Prometheus' JMX exporter. Without it, Spark's own endpoints for Prometheus serve the metrics on the driver's UI port.
    pub prometheus: Option<Prometheus>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// The path of the exporter's Java agent in the image.
    pub jmx_exporter_jar: String,
    /// The port that it serves metrics on. Default: 8090.
    #[schemars(range(min = 1024, max = 49151))]
    pub port: Option<i32>,
    /// The name of that port in the pod. Default: jmx-exporter.
    pub port_name: Option<String>,
    /// The text of the exporter's configuration. Default: rules that name metrics spark_driver_* and spark_executor_*.
    pub configuration: Option<String>,
    /// A configuration in the image, to use instead.
    #[serde(default)]
    pub config_file: String,
}
