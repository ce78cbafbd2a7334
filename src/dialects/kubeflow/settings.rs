//! The controller's flags for this dialect.

use muster_api::Labels;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::url::UrlFormat;

/// An alias, so that clap takes the list for one value.
type Objects = Vec<Map<String, Value>>;

#[derive(Clone, Default, clap::Args)]
#[group(id = "kubeflow")]
#[command(next_help_heading = "Kubeflow SparkApplications")]
pub struct Settings {
    /// Do not create a Service for Spark's web UI
    #[arg(long = "no-spark-ui-service", conflicts_with = "ingress_url_format")]
    pub no_ui_service: bool,
    /// Give each web UI an Ingress at this host and path. Muster fills in `{{$appName}}`, `{{$appNamespace}}` and
    /// `{{$appId}}`
    #[arg(long = "spark-ingress-url-format", value_name = "URL")]
    pub ingress_url_format: Option<UrlFormat>,
    /// The `ingressClassName` of the Ingresses for the web UI and the driver
    #[arg(long = "spark-ingress-class", value_name = "NAME")]
    pub ingress_class: Option<String>,
    /// The `tls` list of Spark's Ingresses, unless an application sets its own, such as
    /// `[{"hosts": ["*.example.com"], "secretName": "spark"}]`
    #[arg(long = "spark-ingress-tls", value_name = "JSON", value_parser = json::<Objects>)]
    pub ingress_tls: Option<Objects>,
    /// The annotations of Spark's Ingresses, unless an application sets its own, such as `{"example.com/auth": "sso"}`
    #[arg(long = "spark-ingress-annotations", value_name = "JSON", value_parser = json::<Labels>)]
    pub ingress_annotations: Option<Labels>,
    /// Let applications choose this `batchScheduler`: volcano, yunikorn, kueue, or a scheduler with the Coscheduling
    /// plugin. May be repeated
    #[arg(
        long = "spark-batch-scheduler",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub batch_schedulers: Vec<String>,
    /// The `batchScheduler` of applications that name none. --spark-batch-scheduler must allow it too
    #[arg(long = "spark-default-batch-scheduler", value_name = "NAME")]
    pub default_batch_scheduler: Option<String>,
    /// Honour an application's `driverPodDisruptionBudget`, which lets the application hold up the drain of a node
    #[arg(long = "spark-driver-pdb")]
    pub driver_pdb: bool,
    /// Give the metrics that have the operator's names this label of the application, or `namespace`. May be repeated
    #[arg(
        long = "spark-metrics-label",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub metrics_labels: Vec<String>,
}

impl Settings {
    /// An application's `batchScheduler` or the default, if that is enabled.
    pub(super) fn batch_scheduler<'a>(&'a self, named: &'a String) -> Option<&'a String> {
        let chosen = Some(named)
            .filter(|name| !name.is_empty())
            .or(self.default_batch_scheduler.as_ref());
        chosen.filter(|name| self.batch_schedulers.contains(name))
    }
}

fn json<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_str(text)
}
