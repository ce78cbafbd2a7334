//! A job as the objects that Spark's own `spark-submit` creates, with the label that queues them.
//!
//! Tools such as Airflow know an application by its driver pod, and stop it by deleting that. So there is no other object
//! that would run it again.

use muster_api::labels;
use muster_dialects::spark::{Application, Files, Names, Problem, Program, Role, Setting};
use muster_workload::plain::Settings;
use serde_json::Value;

use super::{Job, SparkFlagError, in_terms_of_flags};

/// What a submission takes from its surroundings.
#[derive(Default)]
pub struct Submitter {
    pub namespace: String,
    pub queue: Option<String>,
    /// Spark's conf directory, without its properties files.
    pub conf_files: Files,
    pub hadoop_files: Files,
}

pub struct DriverObjects {
    /// It is labelled, and still lacks the gate.
    pub driver: Value,
    /// The name of the driver's container that runs Spark.
    pub container: String,
    /// What the driver is to own, in the order in which to create it.
    pub owned: Vec<Value>,
    pub warnings: Vec<String>,
}

fn explained(problem: &Problem) -> String {
    match &problem.setting {
        Setting::Key(key) => {
            in_terms_of_flags(&format!("spec.sparkConf[{key}]: {}", problem.message))
        }
        Setting::MainClass => format!("--class: {}", problem.message),
        _ => problem.to_string(),
    }
}

impl Job {
    pub fn driver(mut self, submitter: Submitter) -> Result<DriverObjects, SparkFlagError> {
        if Settings::default().is_exempt(&submitter.namespace) {
            return Err(SparkFlagError::ExemptNamespace(submitter.namespace));
        }
        let [of_driver, of_executors] = [Role::Driver, Role::Executor]
            .map(|role| role.key(&format!("label.{}", labels::QUEUE)));
        let in_template = self.driver_template["metadata"]["labels"][labels::QUEUE].as_str();
        let named = [
            self.conf.get(&of_driver).map(String::as_str),
            in_template,
            self.conf.get(&of_executors).map(String::as_str),
        ];
        // An empty label asks for the namespace's queue.
        let queue = submitter
            .queue
            .or(named.into_iter().flatten().next().map(Into::into))
            .unwrap_or_default();
        self.conf
            .extend([(of_driver, queue.clone()), (of_executors, queue)]);

        let application = Application {
            version: self.version,
            namespace: submitter.namespace,
            id: format!("spark-{}{:016x}", self.digits, fastrand::u64(..)),
            names: Names::with_prefix(&format!("{}-{}", self.word, self.digits)),
            name: self.class.clone().unwrap_or(self.word),
            submit_time: jiff::Timestamp::now().as_millisecond(),
            program: Program {
                resource: self.file,
                language: None,
                main_class: self.class.unwrap_or_default(),
                arguments: self.arguments,
                proxy_user: self.proxy_user.unwrap_or_default(),
            },
            conf: self.conf,
            driver_template: self.driver_template,
            executor_template: self.executor_template,
            conf_files: submitter.conf_files,
            hadoop_files: submitter.hadoop_files,
            network_policies: true,
            ..Application::default()
        };
        let made = application
            .submit()
            .map_err(|problem| SparkFlagError::Setting(explained(&problem)))?;
        self.warnings.extend(made.warnings.iter().map(explained));
        let mut driver = made.driver;
        muster_workload::item::node_name_to_affinity(&mut driver);
        // The controller queues the driver once its properties exist, so they come last.
        let rest = [
            made.template_map,
            made.hadoop_map,
            made.network_policy,
            Some(made.service),
            Some(made.conf_map),
        ];
        let owned = self
            .attachments
            .into_iter()
            .chain(made.claims)
            .chain(rest.into_iter().flatten());
        Ok(DriverObjects {
            driver,
            container: made.driver_container,
            owned: owned.collect(),
            warnings: self.warnings,
        })
    }
}
