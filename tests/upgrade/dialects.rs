//! How to ask each API for the same few things.

use crate::harness::*;

pub struct Dialect {
    /// Begins the names of its objects.
    pub prefix: &'static str,
    /// Work of this name, whose pod has the init containers of this template.
    pub make: fn(&str, Value) -> Value,
    /// Merged into work that must pause after a failure.
    pub retrying: &'static str,
    /// Merged into work that must not be tried again.
    pub giving_up: &'static str,
    pub can_suspend: bool,
}

pub const NATIVE: Dialect = Dialect {
    prefix: "wrapper",
    make: |name, template| gang(name, 1, template),
    retrying: "spec: {restart: {policy: OnFailure, backoff: {initial: 1h, max: 1h}}}",
    giving_up: "spec: {restart: {policy: Never}}",
    can_suspend: true,
};

pub const MCAD: Dialect = Dialect {
    prefix: "mcad",
    make: |name, template| app_wrapper(name, [tracked(job(name, 1, template), "Complete")]),
    retrying: "spec: {schedulingSpec: {minAvailable: 1}}",
    giving_up: "{}",
    can_suspend: false,
};

pub const CODEFLARE_MCAD_1: Dialect = Dialect {
    make: |name, template| (MCAD.make)(name, template).set("apiVersion", V1BETA1.api_version),
    ..MCAD
};

pub const CODEFLARE_MCAD_2: Dialect = Dialect {
    retrying: "spec: {schedulingSpec: {requeuing: {pauseTimeInSeconds: 3600}}}",
    giving_up: "spec: {schedulingSpec: {minAvailable: -1}}",
    ..CODEFLARE_MCAD_1
};

pub const CODEFLARE_V1BETA2: Dialect = Dialect {
    prefix: "codeflare",
    make: |name, template| {
        tolerating(
            "warmupGracePeriodDuration=1h",
            codeflare(name, [job(name, 1, template)]),
        )
    },
    retrying: "metadata: {annotations: {workload.codeflare.dev.appwrapper/retryPausePeriodDuration: 1h}}",
    giving_up: "metadata: {annotations: {workload.codeflare.dev.appwrapper/retryLimit: '0'}}",
    can_suspend: true,
};

pub const KUBEFLOW: Dialect = Dialect {
    prefix: "kubeflow",
    make: |name, template| {
        kubeflow_spark(name).set("spec.driver.initContainers", init_containers(&template))
    },
    retrying: "spec: {restartPolicy: {type: OnFailure, onFailureRetries: 1, onFailureRetryInterval: 3600}}",
    giving_up: "{}",
    can_suspend: true,
};

pub const APACHE: Dialect = Dialect {
    prefix: "apache",
    make: |name, template| {
        let spec = "{runtimeVersions: {sparkVersion: 4.0.1}, mainClass: Pi, jars: 'local:///pi.jar', \
                    sparkConf: {spark.kubernetes.container.image: spark, spark.executor.instances: '1'}}";
        let path = "spec.driverSpec.podTemplateSpec.spec.initContainers";
        object(APACHE_SPARK, name)
            .with("spec", spec)
            .set(path, init_containers(&template))
    },
    retrying: "spec: {applicationTolerations: {restartConfig: \
               {restartPolicy: OnFailure, maxRestartAttempts: 1, restartBackoffMillis: 3600000}}}",
    giving_up: "{}",
    can_suspend: true,
};

fn init_containers(template: &Value) -> Vec<Value> {
    template.list("spec.initContainers").to_vec()
}
