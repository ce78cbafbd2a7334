//! A job as a SparkApplication of the Apache API, which takes Spark's settings as they are.

use muster_dialects::spark::NO_RESOURCE;
use serde_json::{Value, json};

use super::job::{DRIVER_IMAGE, IMAGE};
use super::{Job, Load, SparkFlagError, SparkFlags};
use crate::app::draft::generate::generated;

/// For a first job, as in `samples/spark`.
const DEFAULT_IMAGE: &str = "spark:4.0.1";
const DEFAULT_ACCOUNT: &str = "spark";

impl SparkFlags {
    /// The job of `muster submit`. `command` is the application and its arguments.
    pub fn job(
        &self,
        name: Option<&str>,
        image: Option<&str>,
        command: &[String],
        load: Load,
    ) -> Result<Job, SparkFlagError> {
        let mut warnings = Vec::new();
        let mut conf = self.settings(load, &mut warnings)?;
        match conf.remove("spark.master") {
            Some(master) if master.starts_with("local") => {
                drop(conf.insert("spark.kubernetes.driver.master".into(), master))
            }
            Some(master) if master.starts_with("k8s://") => {
                warnings.push(
                    "--master is ignored: the kubeconfig's context chooses the cluster".into(),
                );
            }
            Some(_) => return Err(SparkFlagError::Master("k8s://... and local[N]")),
            None => {}
        }
        let given = [("spark.app.name", name), (IMAGE, image)];
        conf.extend(
            given
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?.into()))),
        );
        if !conf.contains_key(IMAGE) && !conf.contains_key(DRIVER_IMAGE) {
            conf.insert(IMAGE.into(), DEFAULT_IMAGE.into());
            let account = "spark.kubernetes.authenticate.driver.serviceAccountName";
            conf.entry(account.into()).or_insert(DEFAULT_ACCOUNT.into());
        }
        let mut job = Job::new(self, conf, command, load)?;
        job.warnings.splice(..0, warnings);
        Ok(job)
    }
}

impl Job {
    pub fn application(&self) -> Value {
        let (mut conf, mut metadata) = (self.conf.clone(), generated(&self.word));
        if let Some(namespace) = conf.remove("spark.kubernetes.namespace") {
            metadata["namespace"] = namespace.into();
        }
        // The Apache API turns these settings on by default, and spark-submit does not.
        for key in ["spark.authenticate", "spark.io.encryption.enabled"] {
            conf.entry(key.into()).or_insert("false".into());
        }
        let mut spec = json!({
            "runtimeVersions": {"sparkVersion": self.version},
            // spark-submit keeps the driver pod after its end, so that its log can be read.
            "applicationTolerations": {"resourceRetainPolicy": "Always"},
            "sparkConf": conf,
        });
        let (field, runner) = match self.file.rsplit('.').next() {
            Some("py") => ("pyFiles", Some("org.apache.spark.deploy.PythonRunner")),
            Some("R" | "r") => ("sparkRFiles", None),
            _ => ("jars", None),
        };
        let in_spec = |template: &Value| {
            json!((!template.is_null()).then(|| json!({"podTemplateSpec": template})))
        };
        let optional = [
            (
                field,
                json!(Some(&self.file).filter(|file| *file != NO_RESOURCE)),
            ),
            ("mainClass", json!(self.class.as_deref().or(runner))),
            ("proxyUser", json!(self.proxy_user)),
            (
                "driverArgs",
                json!(Some(&self.arguments).filter(|all| !all.is_empty())),
            ),
            ("driverSpec", in_spec(&self.driver_template)),
            ("executorSpec", in_spec(&self.executor_template)),
        ];
        for (field, value) in optional.into_iter().filter(|(_, value)| !value.is_null()) {
            spec[field] = value;
        }
        json!({"apiVersion": "spark.apache.org/v1", "kind": "SparkApplication", "metadata": metadata, "spec": spec})
    }
}
