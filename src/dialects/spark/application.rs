//! What a dialect hands in, and the order of the steps that make a submission of it.

use std::collections::BTreeMap;

use muster_api::Labels;
use serde_json::{Value, json};

use super::conf::Conf;
use super::role::APP_ID_LABEL;
use super::{
    Names, Problem, Program, Role, Setting, Submission, conf_dir, driver, executor, hadoop, network, object_names,
    requests, scale, unsupported, version,
};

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
    /// Fails with the first setting that cannot work.
    pub fn submit(&self) -> Result<Submission, Problem> {
        let mut conf = Conf::layered(conf_dir::defaults(&self.conf_files)?, &self.conf);
        conf.release = version::release(&self.version, &mut conf.warnings)?;
        unsupported::check(self, &mut conf)?;
        self.identify(&mut conf)?;
        let language = self.program.settle(&mut conf)?;
        requests::settle(language, &mut conf);
        let ports = network::Ports::settle(self, &mut conf)?;
        let hadoop_map = hadoop::settle(self, &mut conf)?;

        let scale = scale::settle(&self.id, &mut conf)?;
        let executors = scale.map(|scale| executor::build(self, scale, language, &mut conf)).transpose()?;
        let (executors, template_map) = executors.unzip();
        let mut driver = driver::build(self, language, &ports, executors.is_some(), &mut conf)?;
        let service = network::service(self, &ports, &conf)?;
        let network_policy = executors.as_ref().and_then(|_| network::policy(self, &conf));

        // Last, because every step before adds to the properties.
        let conf_map = conf_dir::mount(self, &mut driver.pod, &mut conf)?;
        Ok(Submission {
            driver_container: driver.pod.container_name().to_owned(),
            driver: driver.pod.finish(),
            service,
            conf_map,
            template_map,
            hadoop_map,
            claims: driver.claims,
            network_policy,
            executors,
            ui_port: ports.ui(&conf)?,
            warnings: conf.warnings,
        })
    }

    /// Tells the driver who and where it is.
    fn identify(&self, conf: &mut Conf) -> Result<(), Problem> {
        if self.id.is_empty() || !object_names::is_label_value(&self.id) {
            let message =
                format!("it is the label {APP_ID_LABEL}, so it must be 1 to 63 letters, digits, '-', '_' and '.'");
            return Err(Problem::of_key("spark.app.id", message));
        }
        let namespace = "spark.kubernetes.namespace";
        if conf.text(namespace).is_some_and(|theirs| theirs != self.namespace) {
            return Err(Problem::of_key(namespace, "it differs from the application's own namespace; remove it"));
        }
        conf.force(namespace, &self.namespace);
        conf.force("spark.app.id", &self.id);
        conf.force("spark.app.submitTime", self.submit_time);
        conf.force("spark.submit.deployMode", "cluster");
        conf.force("spark.kubernetes.submitInDriver", true);
        conf.default_to("spark.app.name", &self.name);
        conf.default_to("spark.master", "k8s://https://kubernetes.default.svc");
        conf.default_to(driver::POD_NAME, &self.names.driver);
        Ok(())
    }

    pub(super) fn template(&self, role: Role) -> &Value {
        match role {
            Role::Driver => &self.driver_template,
            Role::Executor => &self.executor_template,
        }
    }

    /// `source` is blamed if the data is more than the API server stores.
    pub(super) fn config_map(name: &str, data: Files, source: Setting) -> Result<Value, Problem> {
        let bytes: usize = data.iter().map(|(name, text)| name.len() + text.len()).sum();
        if bytes > 1 << 20 {
            let message = format!("it needs a ConfigMap of {bytes} bytes, more than the limit of 1 MiB");
            return Err(Problem::new(source, message));
        }
        let metadata = json!({"name": name});
        Ok(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true, "data": data}))
    }
}
