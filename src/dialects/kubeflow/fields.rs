//! The fields that become Spark settings. They are set in the original operator's order, and the later one wins.

use muster_api::Labels;

use super::conf::Conf;
use super::identity::{Identity, is_inherited};
use super::wire::{RoleSpec, Spec};
use crate::spark::Role;

const DYNAMIC: &str = "spark.dynamicAllocation.enabled";

fn joined(list: &[String]) -> Option<String> {
    Some(list.join(","))
}

pub fn apply(
    spec: &Spec,
    identity: &Identity,
    labels: &Labels,
    conf: &mut Conf,
    warnings: &mut Vec<String>,
) {
    let overridden_by_spark_conf = [
        ("spec.image", "container.image", spec.image.clone()),
        (
            "spec.imagePullPolicy",
            "container.image.pullPolicy",
            spec.image_pull_policy.clone(),
        ),
        (
            "spec.imagePullSecrets",
            "container.image.pullSecrets",
            joined(&spec.image_pull_secrets),
        ),
        (
            "spec.pythonVersion",
            "pyspark.pythonVersion",
            spec.python_version.clone(),
        ),
        (
            "spec.memoryOverheadFactor",
            "memoryOverheadFactor",
            spec.memory_overhead_factor.clone(),
        ),
    ];
    for (field, rest, value) in overridden_by_spark_conf {
        conf.set_if_given(field, &format!("spark.kubernetes.{rest}"), value);
    }
    conf.add_spark_conf(&spec.spark_conf);
    conf.set_each("spec.hadoopConf", "spark.hadoop.", &spec.hadoop_conf);
    // A spark-defaults.conf that was written for another cluster often names its master.
    conf.set(
        "spec.mode",
        "spark.master",
        "k8s://https://kubernetes.default.svc",
    );
    if spec
        .spark_conf
        .get("spark.app.name")
        .is_some_and(|name| name != identity.name)
    {
        warnings.push(
            r#"spec.sparkConf["spark.app.name"]: it is ignored: metadata.name is used"#.into(),
        );
    }
    conf.set("metadata.name", "spark.app.name", identity.name);

    dependencies(spec, conf);
    conf.set_each(
        "spec.nodeSelector",
        "spark.kubernetes.node.selector.",
        &spec.node_selector,
    );
    for role in [Role::Driver, Role::Executor] {
        let (own, prefix) = (spec.role(role), role.key("label."));
        conf.set_each(
            "metadata.labels",
            &prefix,
            labels.iter().filter(|(label, _)| is_inherited(label)),
        );
        of_role(own, role, conf);
        variables(own, role, conf, warnings);
        // Last, because the UI's Service and the driver's budget select by them.
        conf.set_each(
            "metadata.labels",
            &prefix,
            &identity.pod_labels(own.template.is_some()),
        );
    }
    of_driver(&spec.driver, conf);
    of_executors(spec, conf);
}

fn dependencies(spec: &Spec, conf: &mut Conf) {
    let deps = &spec.deps;
    let lists = [
        ("spec.deps.jars", "spark.jars", &deps.jars),
        ("spec.deps.files", "spark.files", &deps.files),
        ("spec.deps.pyFiles", "spark.submit.pyFiles", &deps.py_files),
        ("spec.deps.archives", "spark.archives", &deps.archives),
        ("spec.deps.packages", "spark.jars.packages", &deps.packages),
        (
            "spec.deps.excludePackages",
            "spark.jars.excludes",
            &deps.exclude_packages,
        ),
        (
            "spec.deps.repositories",
            "spark.jars.repositories",
            &deps.repositories,
        ),
    ];
    for (field, key, list) in lists {
        conf.set_if_given(field, key, joined(list));
    }
}

fn of_role(own: &RoleSpec, role: Role, conf: &mut Conf) {
    let field = |name| format!("spec.{role}.{name}");
    let key = |name| format!("spark.{role}.{name}");
    let account = format!("spark.kubernetes.authenticate.{role}.serviceAccountName");
    let values = [
        (
            "cores",
            key("cores"),
            &own.cores.map(|cores| cores.to_string()),
        ),
        ("coreRequest", role.key("request.cores"), &own.core_request),
        ("coreLimit", role.key("limit.cores"), &own.core_limit),
        ("memory", key("memory"), &own.memory),
        (
            "memoryOverhead",
            key("memoryOverhead"),
            &own.memory_overhead,
        ),
        ("image", role.key("container.image"), &own.image),
        ("serviceAccount", account, &own.service_account),
        ("javaOptions", key("extraJavaOptions"), &own.java_options),
        // This and the node selector are in the pod template too, over which an earlier setting would win.
        (
            "schedulerName",
            role.key("scheduler.name"),
            &own.scheduler_name,
        ),
    ];
    for (name, key, value) in values {
        conf.set_if_given(&field(name), &key, value.as_ref());
    }
    conf.set_each(
        &field("nodeSelector"),
        &role.key("node.selector."),
        &own.node_selector,
    );
    conf.set_each(&field("labels"), &role.key("label."), &own.labels);
    conf.set_each(
        &field("annotations"),
        &role.key("annotation."),
        &own.annotations,
    );
    conf.set(
        &field("template"),
        &role.key("podTemplateContainerName"),
        super::pod::container_name(role),
    );
}

fn variables(own: &RoleSpec, role: Role, conf: &mut Conf, warnings: &mut Vec<String>) {
    let prefix = if role == Role::Driver {
        "spark.kubernetes.driverEnv."
    } else {
        "spark.executorEnv."
    };
    for (index, secret) in own.secrets.iter().enumerate() {
        let field = format!("spec.{role}.secrets[{index}]");
        conf.set(
            &field,
            &role.key(&format!("secrets.{}", secret.name)),
            &secret.path,
        );
        let (variable, file) = match secret.secret_type.as_str() {
            "GCPServiceAccount" => ("GOOGLE_APPLICATION_CREDENTIALS", "key.json"),
            "HadoopDelegationToken" => ("HADOOP_TOKEN_FILE_LOCATION", "hadoop.token"),
            "Generic" => continue,
            _ => {
                let known = "Generic, GCPServiceAccount or HadoopDelegationToken";
                warnings.push(format!(
                    "{field}.secretType: it is not {known}, so the Secret is only mounted"
                ));
                continue;
            }
        };
        conf.set(
            &field,
            &format!("{prefix}{variable}"),
            format!("{}/{file}", secret.path.trim_end_matches('/')),
        );
    }
    conf.set_each(&format!("spec.{role}.envVars"), prefix, &own.env_vars);
    for (variable, source) in &own.env_secret_key_refs {
        let field = format!("spec.{role}.envSecretKeyRefs[{variable:?}]");
        conf.set(
            &field,
            &role.key(&format!("secretKeyRef.{variable}")),
            format!("{}:{}", source.name, source.key),
        );
    }
}

fn of_driver(driver: &RoleSpec, conf: &mut Conf) {
    let key = |rest| Role::Driver.key(rest);
    conf.set_if_given(
        "spec.driver.podName",
        &key("pod.name"),
        driver.pod_name.as_ref(),
    );
    conf.set_if_given(
        "spec.driver.kubernetesMaster",
        &key("master"),
        driver.kubernetes_master.as_ref(),
    );
    conf.set_each(
        "spec.driver.serviceAnnotations",
        &key("service.annotation."),
        &driver.service_annotations,
    );
    conf.set_each(
        "spec.driver.serviceLabels",
        &key("service.label."),
        &driver.service_labels,
    );
}

fn of_executors(spec: &Spec, conf: &mut Conf) {
    let (executor, key) = (&spec.executor, |rest| Role::Executor.key(rest));
    let (instances_field, instances_key) = ("spec.executor.instances", "spark.executor.instances");
    conf.set_if_given(instances_field, instances_key, executor.instances);
    conf.set_if_given(
        "spec.executor.deleteOnTermination",
        &key("deleteOnTermination"),
        executor.delete_on_termination,
    );
    // From 4.1 on, Spark overwrites the pod template's.
    let grace = executor
        .termination_grace_period_seconds
        .map(|seconds| format!("{seconds}s"));
    conf.set_if_given(
        "spec.executor.terminationGracePeriodSeconds",
        &key("terminationGracePeriodSeconds"),
        grace,
    );

    for (name, key, value) in spec
        .dynamic_allocation
        .iter()
        .flat_map(|block| block.settings())
    {
        conf.set_if_given(&format!("spec.dynamicAllocation.{name}"), &key, value);
    }
    if !conf
        .get(DYNAMIC)
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    {
        conf.default_to(instances_field, instances_key, 1);
    }
}
