//! From the spec to a submission, with this API's names, labels and default settings.

use std::collections::BTreeMap;

use muster_api::names;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::program::{self, Choice};
use super::wire::{DeploymentMode, RestartPolicy, RoleSpec, Spec, is_dynamic};
use crate::Context;
use crate::error::{AtField, SpecError};
use crate::spark::{Application, EXECUTORS_ITEM, Names, Problem, Role, Setting, Submission};

pub const APP_ID: &str = "spark.app.id";
const NAMESPACE: &str = "spark.kubernetes.namespace";
const MAX_ID: usize = 46;
const HASH_DIGITS: usize = 36;
const HISTORY_SERVER: &str = "org.apache.spark.deploy.history.HistoryServer";

pub fn submit(
    spec: &Spec,
    context: &Context,
    warnings: &mut Vec<String>,
) -> Result<Submission, SpecError> {
    if spec.deployment_mode == DeploymentMode::ClientMode {
        return Err(SpecError::ClientMode.at("spec.deploymentMode"));
    }
    let (owner, choice) = (context.owner, program::choose(spec, warnings));
    let mut conf = settings(spec, &choice, &owner.name);
    if conf
        .remove(NAMESPACE)
        .is_some_and(|theirs| theirs.trim() != owner.namespace)
    {
        warnings.push(format!(
            "{}: it is ignored, as the application runs in its own namespace",
            key_field(NAMESPACE)
        ));
    }
    let own_id = conf.remove(APP_ID).filter(|id| !id.trim().is_empty());
    let id = attempt_id(
        (&owner.namespace, &owner.name),
        own_id.as_deref(),
        context.attempt,
    );
    let prefix = if own_id.is_some() {
        names::dns_label(&id)
    } else {
        id.clone()
    };
    let names = Names::with_prefix(&prefix);
    let application = Application {
        version: spec.runtime_versions.spark_version.clone(),
        namespace: owner.namespace.to_string(),
        name: owner.name.to_string(),
        id,
        names,
        submit_time: context.waiting_since().timestamp().as_millisecond(),
        program: choice.program.clone(),
        conf,
        driver_template: template(&spec.driver_spec, Role::Driver)?,
        executor_template: template(&spec.executor_spec, Role::Executor)?,
        executor_labels: context.member_labels(EXECUTORS_ITEM, EXECUTORS_ITEM),
        network_policies: true,
        ..Application::default()
    };
    let explain = |problem: Problem| SpecError::Spark {
        field: field(&problem.setting, spec, &choice),
        problem,
    };
    let mut submission = application.submit().map_err(explain)?;
    warnings.extend(
        submission
            .warnings
            .iter()
            .map(|problem| explain(problem.clone()).to_string()),
    );
    forbid_escalation(&mut submission.driver);
    Ok(submission)
}

/// The application id of an attempt, which is counted from 1. `own` is the application's `spark.app.id`.
pub fn attempt_id((namespace, name): (&str, &str), own: Option<&str>, attempt: u32) -> String {
    let own = own.map(str::trim).filter(|own| !own.is_empty());
    match (own, attempt.saturating_sub(1)) {
        (Some(own), 0) => own.to_owned(),
        (Some(own), number) => names::shortened(&format!("{own}-{number}")),
        (None, number) => id(namespace, name, number),
    }
}

/// The error for a setting that the administrator refuses.
pub fn refused_key(problem: Problem) -> SpecError {
    let field = key_field(&problem.setting.to_string());
    SpecError::Spark { field, problem }
}

/// The original operator's id, since scripts find the driver pod by it. Attempts are numbered from 0.
pub fn id(namespace: &str, name: &str, number: u32) -> String {
    let plain = format!("{name}-{number}");
    if plain.len() <= MAX_ID {
        return plain;
    }
    let start: String = plain.chars().take(MAX_ID - HASH_DIGITS - 1).collect();
    let hash = base_36(Sha256::digest(format!("{namespace}/{name}/{number}")).to_vec());
    // In a pod's name, no dash may follow a dot.
    format!("{}-{hash:.HASH_DIGITS$}", start.trim_end_matches('.'))
}

/// Of a number whose most significant byte is first.
fn base_36(mut number: Vec<u8>) -> String {
    let mut digits = Vec::new();
    while number.iter().any(|byte| *byte != 0) {
        let mut remainder = 0;
        for byte in &mut number {
            let part = remainder * 256 + u32::from(*byte);
            (*byte, remainder) = ((part / 36) as u8, part % 36);
        }
        digits.extend(char::from_digit(remainder, 36));
    }
    digits.into_iter().rev().collect()
}

fn settings(spec: &Spec, choice: &Choice, name: &str) -> BTreeMap<String, String> {
    let mut conf = spec.spark_conf.clone();
    for (key, value) in defaults(spec) {
        conf.entry(key.to_owned()).or_insert(value);
    }
    if let Some((key, files)) = &choice.extra_files {
        let mut all: Vec<_> = conf
            .get(*key)
            .into_iter()
            .flat_map(|own| own.split(','))
            .map(str::trim)
            .collect();
        all.extend(Vec::from_iter(
            files.split(',').filter(|file| !all.contains(file)),
        ));
        all.retain(|file| !file.is_empty());
        conf.insert((*key).to_owned(), all.join(","));
    }
    for holder in ["driver", "driver.service", "executor"] {
        let key = |label| format!("spark.kubernetes.{holder}.label.spark.operator/{label}");
        conf.insert(key("name"), "spark-kubernetes-operator".into());
        conf.insert(key("spark-app-name"), names::shortened(name));
    }
    conf
}

fn defaults(spec: &Spec) -> Vec<(&'static str, String)> {
    let given = |key: &str| spec.spark_conf.get(key).map(|value| value.trim());
    let switched_on = [
        "spark.authenticate",
        "spark.io.encryption.enabled",
        "spark.kubernetes.driver.annotateExitException",
        "spark.kubernetes.executor.useDriverPodIP",
    ];
    let mut defaults = Vec::from(switched_on.map(|key| (key, "true".to_owned())));
    if let Some(prefix) = given("spark.master.url.prefix") {
        defaults.push((
            "spark.master",
            format!("{prefix}https://kubernetes.default.svc"),
        ));
    }
    // Keep ended executors, for their logs, until the driver pod is deleted. Not in a StatefulSet or Deployment, which
    // would restart them.
    let in_a_set = matches!(
        given("spark.kubernetes.allocation.pods.allocator"),
        Some("statefulset" | "deployment")
    );
    let runs_once =
        spec.application_tolerations.restart_config.restart_policy == RestartPolicy::Never;
    if runs_once && !in_a_set && !is_dynamic(&spec.spark_conf) {
        defaults.push((
            "spark.kubernetes.executor.deleteOnTermination",
            "false".into(),
        ));
    }
    // The history server never asks for executors, so run it locally. Otherwise they would stay booked for as long as
    // it serves.
    if spec.main_class.trim() == HISTORY_SERVER {
        defaults.push(("spark.kubernetes.driver.master", "local".into()));
    }
    defaults
}

fn template(spec: &RoleSpec, role: Role) -> Result<Value, SpecError> {
    let tree = spec
        .pod_template_spec
        .as_ref()
        .map(|template| template.tree())
        .transpose();
    Ok(tree.at(template_field(role))?.unwrap_or_default())
}

pub fn forbid_escalation(pod: &mut Value) {
    for list in ["/spec/initContainers", "/spec/containers"] {
        let containers = pod
            .pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for container in containers.filter_map(Value::as_object_mut) {
            let context = container.entry("securityContext").or_insert(json!({}));
            // The API server refuses these two together with the ban.
            let added = context["capabilities"]["add"].as_array();
            let is_privileged = context["privileged"] == true
                || added.is_some_and(|added| added.contains(&"CAP_SYS_ADMIN".into()));
            if let Some(context) = context.as_object_mut().filter(|_| !is_privileged) {
                context
                    .entry("allowPrivilegeEscalation")
                    .or_insert(false.into());
            }
        }
    }
}

fn key_field(key: &str) -> String {
    format!("spec.sparkConf[{key}]")
}

fn template_field(role: Role) -> String {
    format!("spec.{role}Spec.podTemplateSpec")
}

/// The manifest's own name for a setting.
fn field(setting: &Setting, spec: &Spec, choice: &Choice) -> String {
    match setting {
        Setting::Key(key)
            if choice
                .extra_files
                .as_ref()
                .is_none_or(|(list, _)| list != key) =>
        {
            key_field(key)
        }
        Setting::Key(key) if spec.spark_conf.contains_key(key) => {
            format!("{} or {}", choice.field, key_field(key))
        }
        Setting::Key(_) | Setting::Resource | Setting::Language => choice.field.into(),
        Setting::Version => "spec.runtimeVersions.sparkVersion".into(),
        Setting::MainClass => "spec.mainClass".into(),
        Setting::ProxyUser => "spec.proxyUser".into(),
        Setting::Template(role) => template_field(*role),
        Setting::Conf | Setting::ConfFiles | Setting::HadoopFiles => "spec.sparkConf".into(),
    }
}
