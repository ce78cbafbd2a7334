//! The template that the driver makes executors from, and the pods that will come of it.

use muster_api::{Labels, labels};
use muster_workload::item::node_name_to_affinity;
use serde_json::{Value, json};

use super::conf::Conf;
use super::pod::{Pod, elements, push};
use super::version::Release;
use super::{
    Allocator, Application, Language, Problem, Role, Scale, Setting, hadoop, network, requests,
    scale, shared, volumes,
};

pub const TEMPLATE_KEY: &str = "podspec-configmap-key";
pub const TEMPLATE_VOLUME: &str = "pod-template-volume";
const TEMPLATE_FOLDER: &str = "/opt/spark/pod-template";
const TEMPLATE_FILE: &str = "pod-spec-template.yml";

/// What the executors will be like. The driver's settings are already written, so an edit here changes the booking but
/// not the pods.
#[derive(Clone)]
pub struct Executors {
    pub scale: Scale,
    pub selector: Labels,
    /// `metadata` and `spec` of the first executor, as far as they decide what it takes and where it can go.
    pub shape: Value,
}

/// Also returns the ConfigMap that holds the template.
pub fn build(
    app: &Application,
    scale: Scale,
    language: Language,
    conf: &mut Conf,
) -> Result<(Executors, Value), Problem> {
    let template = template(app, conf)?;
    let shape = shape(template.clone(), app, &scale, language, conf)?;
    // Spark reads the file as JSON or YAML, whatever its name says.
    let data = [(
        TEMPLATE_KEY.to_owned(),
        template.into_template().to_string(),
    )]
    .into();
    let config_map = Application::config_map(
        &app.names.template_map,
        data,
        Setting::Template(Role::Executor),
    )?;
    Ok((
        Executors {
            scale,
            selector: Role::Executor.selector(&app.id),
            shape,
        },
        config_map,
    ))
}

fn template(app: &Application, conf: &mut Conf) -> Result<Pod, Problem> {
    let mut pod = Pod::from_template(&app.executor_template, Role::Executor, conf)?;
    pod.add_metadata(&app.executor_labels, &app.executor_annotations);
    // Spark would let a setting win over the template.
    for (kind, ours) in [
        ("label", &app.executor_labels),
        ("annotation", &app.executor_annotations),
    ] {
        for (name, value) in ours {
            let key = Role::Executor.key(&format!("{kind}.{name}"));
            if conf.text(&key).is_some() {
                conf.force(&key, value);
            }
        }
    }
    // The API server refuses a gate on a pod that names its node.
    node_name_to_affinity(&mut pod.rest);
    let (spec, gate) = (pod.spec(), json!({"name": labels::GATE}));
    if !elements(&spec["schedulingGates"]).contains(&gate) {
        push(&mut spec["schedulingGates"], gate);
    }
    // From 3.5 on, the driver does this itself.
    if conf.release == Release::Older {
        hadoop::mount(&mut pod, app, conf);
    }
    // Spark gives it only to the driver, but Hadoop's classes fail without it wherever Kerberos is switched on.
    hadoop::mount_krb5(&mut pod, conf);
    volumes::move_typed_host_paths(&mut pod, app, conf)?;
    Ok(pod)
}

fn shape(
    mut pod: Pod,
    app: &Application,
    scale: &Scale,
    language: Language,
    conf: &mut Conf,
) -> Result<Value, Problem> {
    shared::apply(&mut pod, app, Role::Executor, conf)?;
    requests::apply(&mut pod, Role::Executor, language, conf)?;
    let is_in_a_set = matches!(
        scale.allocator,
        Allocator::StatefulSet | Allocator::Deployment
    );
    pod.spec()["restartPolicy"] = if is_in_a_set { "Always" } else { "Never" }.into();
    // With the host's network, this port allows one executor on a node.
    let port = network::executor_port(conf)?;
    if port != 0 {
        push(
            &mut pod.container["ports"],
            json!({"name": "blockmanager", "containerPort": port}),
        );
    }
    shared::add_secrets(&mut pod, Role::Executor, conf)?;
    volumes::apply(&mut pod, app, Role::Executor, conf)?;
    volumes::add_scratch(&mut pod, app, conf)?;
    let has_claim = elements(&pod.spec()["volumes"])
        .iter()
        .any(|volume| !volume["persistentVolumeClaim"].is_null());
    if has_claim && scale.allocator == Allocator::Deployment {
        let message = "Spark's deployment allocator takes no persistent volume claims; use direct or statefulset";
        return Err(Problem::of_key(scale::ALLOCATOR, message));
    }
    // The variables would be only some of the real ones, and may hold credentials.
    if let Some(container) = pod.container.as_object_mut() {
        container.remove("env");
    }
    let mut pod = pod.finish();
    Ok(json!({"metadata": pod["metadata"].take(), "spec": pod["spec"].take()}))
}

pub fn mount_template(driver: &mut Pod, app: &Application, conf: &mut Conf) {
    let items = json!([{"key": TEMPLATE_KEY, "path": TEMPLATE_FILE}]);
    let volume = json!({"configMap": {"name": app.names.template_map, "items": items}});
    driver.mount(TEMPLATE_VOLUME, volume, TEMPLATE_FOLDER);
    conf.set(
        &Role::Executor.key("podTemplateFile"),
        format!("{TEMPLATE_FOLDER}/{TEMPLATE_FILE}"),
    );
}
