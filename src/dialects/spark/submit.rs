//! The steps that make a `Submission` of an `Application`, in the order of `spark-submit`.

use super::application::Application;
use super::conf::Conf;
use super::problem::Problem;
use super::role::APP_ID_LABEL;
use super::submission::Submission;
use super::{
    conf_dir, driver, executor, hadoop, network, object_names, requests, scale, unsupported,
    version,
};

impl Application {
    /// Fails with the first setting that cannot work.
    pub fn submit(&self) -> Result<Submission, Problem> {
        let mut conf = Conf::layered(conf_dir::defaults(&self.conf_files)?, &self.conf);
        conf.release = version::release(&self.version, &mut conf.warnings)?;
        unsupported::check(self, &mut conf)?;
        self.identify(&mut conf)?;
        let language = self.program.resolve(&mut conf)?;
        requests::resolve(language, &mut conf);
        let ports = network::Ports::resolve(self, &mut conf)?;
        let hadoop_map = hadoop::resolve(self, &mut conf)?;

        let scale = scale::resolve(&self.id, &mut conf)?;
        let executors = scale
            .map(|scale| executor::build(self, scale, language, &mut conf))
            .transpose()?;
        let (executors, template_map) = executors.unzip();
        let mut driver = driver::build(self, language, &ports, executors.is_some(), &mut conf)?;
        let service = network::service(self, &ports, &conf)?;
        let network_policy = executors
            .as_ref()
            .and_then(|_| network::policy(self, &conf));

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
            let message = format!(
                "it is the label {APP_ID_LABEL}, so it must be 1 to 63 letters, digits, '-', '_' and '.'"
            );
            return Err(Problem::of_key("spark.app.id", message));
        }
        let namespace = "spark.kubernetes.namespace";
        if conf
            .text(namespace)
            .is_some_and(|theirs| theirs != self.namespace)
        {
            return Err(Problem::of_key(
                namespace,
                "it differs from the application's own namespace; remove it",
            ));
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
}
