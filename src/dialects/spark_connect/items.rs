//! From the spec to one attempt's items.

use muster_api::{ItemSpec, Labels, Readiness};
use serde_json::{Value, json};

use super::names::{NAME_LABEL, SERVER_ROLE, server_name};
use super::service;
use super::wire::Spec;
use crate::Context;
use crate::error::{AtField, SpecError};
use crate::kubeflow::checks::check_spark_conf;
use crate::kubeflow::conf::Conf;
use crate::kubeflow::identity::{Identity, LAUNCHED, is_inherited};
use crate::kubeflow::wire::Embedded;
use crate::servers::{self, READY_TIMEOUT};
use crate::spark::{
    self, Application, DRIVER_ITEM, EXECUTORS_ITEM, Names, Problem, Program, ROLE_LABEL, Role,
    Setting, Submission,
};

const CLASS: &str = "org.apache.spark.sql.connect.service.SparkConnectServer";
const PORT_KEY: &str = "spark.connect.grpc.binding.port";
const POD_NAME_KEY: &str = "spark.kubernetes.driver.pod.name";
/// Spark adds `-exec-` and a number, and takes no longer prefix.
const MAX_EXECUTOR_PREFIX: usize = 47;

fn field(role: Role) -> &'static str {
    match role {
        Role::Driver => "spec.server",
        Role::Executor => "spec.executor",
    }
}

/// Spark's container in a role's template, or null.
fn container(spec: &Spec, role: Role) -> &Value {
    let all = &spec.pods(role).template["spec"]["containers"];
    let name = format!("spark-kubernetes-{role}");
    let named = all
        .as_array()
        .into_iter()
        .flatten()
        .find(|one| one["name"] == name);
    named.unwrap_or(&all[0])
}

fn add_role(conf: &mut Conf, role: Role, spec: &Spec, name: &str) {
    let (at, pods, own) = (field(role), spec.pods(role), container(spec, role));
    conf.set_if_given(
        &format!("{at}.cores"),
        &format!("spark.{role}.cores"),
        pods.cores,
    );
    conf.set_if_given(
        &format!("{at}.memory"),
        &format!("spark.{role}.memory"),
        pods.memory,
    );
    let at = format!("{at}.template");
    for (key, value) in [
        (role.key("container.image"), own["image"].as_str()),
        (role.key("podTemplateContainerName"), own["name"].as_str()),
        // There is one setting for both roles. The server gets its own value back later.
        (
            "spark.kubernetes.container.image.pullPolicy".into(),
            own["imagePullPolicy"]
                .as_str()
                .filter(|_| role == Role::Executor),
        ),
    ] {
        value
            .into_iter()
            .for_each(|value| conf.set(&at, &key, value));
    }
    for (label, value) in [(NAME_LABEL, name), (LAUNCHED, "true")] {
        conf.set("metadata.name", &role.key(&format!("label.{label}")), value);
    }
}

fn settings(
    spark: &spark::Settings,
    context: &Context,
    spec: &Spec,
    warnings: &mut Vec<String>,
) -> Result<Conf, SpecError> {
    let (meta, mut conf) = (&context.object.meta, Conf::default());
    check_spark_conf(&spec.spark_conf)?;
    spark
        .check(&spec.spark_conf)
        .map_err(|problem| conf.explain(&problem))?;
    for (key, value) in spark.defaults() {
        conf.set("--spark-conf", &key, value);
    }
    if meta.name.len() <= MAX_EXECUTOR_PREFIX {
        conf.set(
            "metadata.name",
            "spark.kubernetes.executor.podNamePrefix",
            &meta.name,
        );
    }
    let labels = meta
        .labels
        .iter()
        .filter(|(key, _)| is_inherited(key) && !key.starts_with("spark-"));
    conf.set_each("metadata.labels", &Role::Executor.key("label."), labels);
    conf.add_spark_conf(&spec.spark_conf);
    for (key, value) in &spec.hadoop_conf {
        let own = format!(
            "spark.hadoop.{}",
            key.strip_prefix("spark.hadoop.").unwrap_or(key)
        );
        conf.set(&format!("spec.hadoopConf[{key:?}]"), &own, value);
    }
    conf.set_if_given(
        "spec.image",
        "spark.kubernetes.container.image",
        spec.image.as_ref(),
    );
    add_role(&mut conf, Role::Driver, spec, &meta.name);
    add_role(&mut conf, Role::Executor, spec, &meta.name);
    conf.set_if_given(
        "spec.executor.instances",
        "spark.executor.instances",
        spec.executor.instances,
    );
    for (name, key, value) in spec.dynamic_allocation.settings() {
        conf.set_if_given(&format!("spec.dynamicAllocation.{name}"), &key, value);
    }
    if spec.dynamic_allocation.has_unused_counts() {
        warnings
            .push("spec.dynamicAllocation: its counts are ignored, as it is not enabled".into());
    }
    let pod = server_name(&meta.name);
    if conf.get(POD_NAME_KEY).is_some_and(|own| own != pod) {
        warnings.push(format!(
            "spec.sparkConf[{POD_NAME_KEY:?}]: it is ignored, as the server is called {pod}"
        ));
    }
    conf.set("metadata.name", POD_NAME_KEY, pod);
    Ok(conf)
}

/// Turns the driver into the server.
fn finish_server(spec: &Spec, port: u16, submission: &mut Submission) {
    submission.driver["metadata"]["labels"][ROLE_LABEL] = SERVER_ROLE.into();
    let headless = &mut submission.service["spec"];
    headless["selector"][ROLE_LABEL] = SERVER_ROLE.into();
    // The server listens for clients only after its executors have reached it.
    headless["publishNotReadyAddresses"] = true.into();

    let given = container(spec, Role::Driver);
    let all = submission.driver["spec"]["containers"].as_array_mut();
    let Some(own) = all.and_then(|all| all.last_mut()) else {
        return;
    };
    spark::keep_images_own(own, &spec.spark_version);
    if servers::has_requests(given) {
        own["resources"] = given["resources"].clone();
    }
    if given["imagePullPolicy"].is_string() {
        own["imagePullPolicy"] = given["imagePullPolicy"].clone();
    }
    servers::default_to(
        own,
        json!({"readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 2}}),
    );
}

pub fn translate(
    spark: &spark::Settings,
    network_policies: bool,
    context: &Context,
    spec: &Spec,
    warnings: &mut Vec<String>,
) -> Result<Vec<ItemSpec>, SpecError> {
    let meta = &context.object.meta;
    let mut conf = settings(spark, context, spec, warnings)?;
    let port = servers::port(conf.get(PORT_KEY), service::CLIENT_PORT)
        .at(format!("spec.sparkConf[{PORT_KEY:?}]"))?;
    let application = Application {
        version: spec.spark_version.clone(),
        namespace: meta.namespace.to_string(),
        name: meta.name.to_string(),
        id: Identity::new(meta, context.attempt).app_id(),
        // A SparkApplication of the same name has objects of its own.
        names: Names::with_prefix(&format!("{}-connect", meta.name)),
        submit_time: context.waiting_since().timestamp().as_millisecond(),
        program: Program {
            main_class: CLASS.into(),
            ..Program::default()
        },
        conf: conf.take_entries(),
        driver_template: spec.pods(Role::Driver).template.clone(),
        executor_template: spec.pods(Role::Executor).template.clone(),
        executor_labels: context.member_labels(EXECUTORS_ITEM, EXECUTORS_ITEM),
        network_policies,
        ..Application::default()
    };
    let explain = |problem: &Problem| match problem.setting {
        Setting::Template(role) => SpecError::Spark {
            field: format!("{}.template", field(role)),
            problem: problem.clone(),
        },
        _ => conf.explain(problem),
    };
    let mut submission = application.submit().map_err(|problem| explain(&problem))?;
    warnings.extend(
        submission
            .warnings
            .iter()
            .map(|problem| explain(problem).to_string()),
    );
    finish_server(spec, port, &mut submission);

    let selector = [(NAME_LABEL, meta.name.as_str()), (ROLE_LABEL, SERVER_ROLE)];
    let selector = Labels::from(selector.map(|(key, value)| (key.into(), value.into())));
    let given = Embedded::or_null(&spec.server.service);
    let service = service::build(given, &meta.name, &selector, port, &submission.service)
        .at("spec.server.service")?;
    let mut items = vec![servers::support_item(service::ITEM, &service)];
    items.extend(submission.into_items());
    for server in items.iter_mut().filter(|item| item.name == DRIVER_ITEM) {
        server.readiness = Some(Readiness {
            pods: 1,
            timeout: Some(READY_TIMEOUT),
        });
    }
    Ok(items)
}
