//! What a dialect hands in for one attempt of a Spark application.

use std::collections::BTreeMap;

use muster_api::Labels;
use serde_json::{Value, json};

use super::{Names, Problem, Program, Role, Setting};

/// The files of a directory by name, as in a ConfigMap's `data`.
pub type Files = BTreeMap<String, String>;

/// One attempt of a Spark application. It is not `Debug`, so that its settings cannot reach a log.
#[derive(Clone, Default)]
pub struct Application {
    /// The Spark release in the image, such as `4.0.1`.
    pub version: String,
    pub namespace: String,
    /// The default of `spark.app.name`.
    pub name: String,
    /// `spark.app.id`. Spark finds and deletes its objects by it, so no two attempts in a namespace may share one.
    pub id: String,
    pub names: Names,
    /// Milliseconds since 1970. Pass the same value throughout an attempt.
    pub submit_time: i64,
    pub program: Program,
    pub conf: BTreeMap<String, String>,
    /// A pod's `metadata` and `spec`, or null. Spark's container is the one named by `podTemplateContainerName`, else
    /// the first: add that one before adding a sidecar.
    pub driver_template: Value,
    /// As `driver_template`. Whatever a dialect wants on executors goes here, as it cannot edit them afterwards.
    pub executor_template: Value,
    /// Spark's conf directory. Its `spark-defaults.conf` applies beneath `conf`; the rest reach driver and executors.
    pub conf_files: Files,
    /// Hadoop's conf directory, for driver and executors.
    pub hadoop_files: Files,
    /// The engine's labels for executor pods. They win over the user's.
    pub executor_labels: Labels,
    /// The engine's annotations for executor pods. They win over the user's.
    pub executor_annotations: Labels,
    /// Whether items may be NetworkPolicies. If not, the one that Spark 4.2 makes is left out.
    pub network_policies: bool,
}

impl Application {
    pub(super) fn template(&self, role: Role) -> &Value {
        match role {
            Role::Driver => &self.driver_template,
            Role::Executor => &self.executor_template,
        }
    }

    /// `source` is blamed if the data is more than the API server stores.
    pub(super) fn config_map(name: &str, data: Files, source: Setting) -> Result<Value, Problem> {
        let bytes: usize = data
            .iter()
            .map(|(name, text)| name.len() + text.len())
            .sum();
        if bytes > 1 << 20 {
            let message =
                format!("it needs a ConfigMap of {bytes} bytes, more than the limit of 1 MiB");
            return Err(Problem::new(source, message));
        }
        let metadata = json!({"name": name});
        Ok(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true, "data": data}),
        )
    }
}
