//! What Spark does alike to the driver and to an executor: image, labels, placement and secrets.

use muster_api::Labels;
use muster_workload::item::add_to_map;
use serde_json::json;

use super::conf::Conf;
use super::pod::{Pod, push};
use super::role::Role;
use super::version::Release;
use super::{Application, Problem, object_names};

const SHARED_IMAGE: &str = "spark.kubernetes.container.image";

pub fn map_under(conf: &Conf, prefix: &str) -> Labels {
    conf.under(prefix)
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.trim().to_owned()))
        .collect()
}

fn fill_in(text: &mut String, app: &Application, role: Role) {
    *text = text
        .replace("{{APP_ID}}", &app.id)
        .replace("{{EXECUTOR_ID}}", role.executor_id());
}

/// Spark's own labels, and those of the settings.
pub fn labels(app: &Application, role: Role, conf: &Conf) -> Result<Labels, Problem> {
    let mut labels = role.selector(&app.id);
    labels.insert(
        "spark-version".into(),
        object_names::version_label(&app.version),
    );
    labels.insert(
        "spark-app-name".into(),
        object_names::app_name_label(conf.text("spark.app.name").unwrap_or_default()),
    );
    if role == Role::Executor {
        labels.insert("spark-exec-id".into(), role.executor_id().into());
        labels.insert("spark-exec-resourceprofile-id".into(), "0".into());
    }
    let prefix = role.key("label.");
    for (name, mut value) in map_under(conf, &prefix) {
        let refusal = |message| Err(Problem::of_key(&format!("{prefix}{name}"), message));
        if conf.release >= Release::V4_0 {
            fill_in(&mut value, app, role);
        }
        if labels.contains_key(&name) {
            return refusal("Spark keeps this label for itself");
        }
        if !object_names::is_label_value(&value) {
            return refusal(
                "a label holds at most 63 letters, digits, '-', '_' and '.'; use an annotation",
            );
        }
        labels.insert(name, value);
    }
    Ok(labels)
}

pub fn apply(pod: &mut Pod, app: &Application, role: Role, conf: &mut Conf) -> Result<(), Problem> {
    image(pod, app, role, conf)?;
    let mut annotations = map_under(conf, &role.key("annotation."));
    annotations
        .values_mut()
        .for_each(|value| fill_in(value, app, role));
    pod.add_metadata(&labels(app, role, conf)?, &annotations);

    for prefix in [
        "spark.kubernetes.node.selector.",
        &role.key("node.selector."),
    ] {
        add_to_map(pod.spec(), &["nodeSelector"], &map_under(conf, prefix));
    }
    if let Some(scheduler) = conf
        .word(&role.key("scheduler.name"))
        .or(conf.word("spark.kubernetes.scheduler.name"))
    {
        pod.spec()["schedulerName"] = scheduler.into();
    }
    let account_of = |role| {
        conf.word(&format!(
            "spark.kubernetes.authenticate.{role}.serviceAccountName"
        ))
    };
    // Of an executor's template, Spark heeds only the deprecated spelling.
    let keeps_its_own = role == Role::Executor && !pod.spec()["serviceAccount"].is_null();
    if let Some(account) = account_of(role)
        .or(account_of(Role::Driver))
        .filter(|_| !keeps_its_own)
    {
        pod.spec()["serviceAccount"] = account.into();
        pod.spec()["serviceAccountName"] = account.into();
    }
    Ok(())
}

fn image(pod: &mut Pod, app: &Application, role: Role, conf: &mut Conf) -> Result<(), Problem> {
    let own = role.key("container.image");
    let key = if conf.word(&own).is_some() {
        &own
    } else {
        SHARED_IMAGE
    };
    let missing = || {
        Problem::of_key(
            SHARED_IMAGE,
            format!("the {role} has no image; set this, or {own}"),
        )
    };
    let image = conf
        .word(key)
        .ok_or_else(missing)?
        .replace("{{SPARK_VERSION}}", app.version.trim());
    // Written back, because drivers before 4.1 do not fill in the version.
    conf.set(key, &image);
    pod.container["image"] = image.into();
    let policy = conf.one_of(
        "spark.kubernetes.container.image.pullPolicy",
        &["Always", "IfNotPresent", "Never"],
    )?;
    pod.container["imagePullPolicy"] = policy.unwrap_or("IfNotPresent").into();
    for secret in conf.list("spark.kubernetes.container.image.pullSecrets") {
        push(&mut pod.spec()["imagePullSecrets"], json!({"name": secret}));
    }
    Ok(())
}

pub fn add_secrets(pod: &mut Pod, role: Role, conf: &Conf) -> Result<(), Problem> {
    let prefix = role.key("secrets.");
    for (secret, path) in map_under(conf, &prefix) {
        let volume = format!("{secret}-volume");
        if !object_names::is_dns_label(&volume) {
            let message = "Spark names a volume after the Secret, so its name must be at most 56 lower-case letters, \
                           digits and '-'; mount it in the pod template instead";
            return Err(Problem::of_key(&format!("{prefix}{secret}"), message));
        }
        pod.mount(&volume, json!({"secret": {"secretName": secret}}), &path);
    }
    let prefix = role.key("secretKeyRef.");
    for (variable, reference) in map_under(conf, &prefix) {
        match reference.split(':').collect::<Vec<_>>()[..] {
            [name, key] if !name.is_empty() && !key.is_empty() => {
                pod.add_env_from(
                    &variable,
                    json!({"secretKeyRef": {"name": name, "key": key}}),
                );
            }
            _ => {
                return Err(Problem::of_key(
                    &format!("{prefix}{variable}"),
                    "it must be <secret name>:<key>",
                ));
            }
        }
    }
    Ok(())
}
