//! What the original operator's webhook refuses, and the fields that have no effect.

use std::collections::BTreeSet;

use muster_api::Labels;

use super::Settings;
use super::pod::elements;
use super::wire::{Mode, RestartType, Spec};
use crate::error::SpecError;
use crate::servers;
use crate::spark::{MAX_ENTRIES, Role};

const BY_ACCOUNT: &str = "the driver uses its service account";

const DENIED_KEYS: &[(&str, &str)] = &[
    ("spark.master", "the application runs in this cluster"),
    (
        "spark.kubernetes.driver.master",
        "use spec.driver.kubernetesMaster",
    ),
    ("spark.kubernetes.container.image", "use spec.image"),
    (
        "spark.kubernetes.driver.container.image",
        "use spec.driver.image",
    ),
    (
        "spark.kubernetes.executor.container.image",
        "use spec.executor.image",
    ),
    (
        "spark.kubernetes.authenticate.driver.serviceAccountName",
        "use spec.driver.serviceAccount",
    ),
    (
        "spark.kubernetes.authenticate.executor.serviceAccountName",
        "use spec.executor.serviceAccount",
    ),
    ("spark.kubernetes.authenticate.oauthToken", BY_ACCOUNT),
    ("spark.kubernetes.authenticate.oauthTokenFile", BY_ACCOUNT),
    (
        "spark.kubernetes.authenticate.driver.oauthToken",
        BY_ACCOUNT,
    ),
    (
        "spark.kubernetes.authenticate.driver.oauthTokenFile",
        BY_ACCOUNT,
    ),
    (
        "spark.kubernetes.authenticate.executor.oauthToken",
        BY_ACCOUNT,
    ),
    (
        "spark.kubernetes.authenticate.executor.oauthTokenFile",
        BY_ACCOUNT,
    ),
];

fn check_lengths(spec: &Spec) -> Result<(), SpecError> {
    let of_role = |role: Role| {
        let own = spec.role(role);
        let others = own.sidecars.iter().chain(&own.init_containers);
        let mounts: usize = others
            .map(|container| elements(&container.0["volumeMounts"]).len())
            .sum();
        let lengths = [
            ("configMaps", own.config_maps.len()),
            ("ports", own.ports.len()),
            ("sidecars", own.sidecars.len()),
            ("initContainers", own.init_containers.len()),
            ("volumeMounts", own.volume_mounts.len() + mounts),
        ];
        lengths.map(|(field, length)| (format!("{role}.{field}"), length))
    };
    let lengths = [Role::Driver, Role::Executor].into_iter().flat_map(of_role);
    match lengths
        .chain([("volumes".into(), spec.volumes.len())])
        .find(|(_, length)| *length > MAX_ENTRIES)
    {
        Some((field, length)) => Err(SpecError::TooLong {
            count: length,
            limit: MAX_ENTRIES,
        }
        .at(format!("spec.{field}"))),
        None => Ok(()),
    }
}

pub fn check_spark_conf(spark_conf: &Labels) -> Result<(), SpecError> {
    let denied = DENIED_KEYS
        .iter()
        .find(|(key, _)| spark_conf.contains_key(*key));
    denied.map_or(Ok(()), |(key, advice)| {
        Err(SpecError::DeniedSetting { advice }.at(format!("spec.sparkConf[{key:?}]")))
    })
}

pub fn validate(name: &str, spec: &Spec) -> Result<(), SpecError> {
    servers::check_name(name, 63)?;
    check_lengths(spec)?;
    let has_selector =
        |role: &Role| !spec.role(*role).node_selector.is_empty() && !spec.node_selector.is_empty();
    if let Some(role) = [Role::Driver, Role::Executor]
        .into_iter()
        .find(has_selector)
    {
        return Err(SpecError::TwoNodeSelectors(role).at("spec.nodeSelector"));
    }
    check_spark_conf(&spec.spark_conf)?;
    let (mut ports, mut formats) = (BTreeSet::new(), BTreeSet::new());
    for (index, entry) in spec.driver_ingress_options.iter().enumerate() {
        let repeated = |field| {
            Err(SpecError::Duplicate.at(format!("spec.driverIngressOptions[{index}].{field}")))
        };
        if !ports.insert(entry.service_port) {
            return repeated("servicePort");
        }
        if !formats.insert(&entry.ingress_url_format) {
            return repeated("ingressURLFormat");
        }
    }
    Ok(())
}

pub fn ignored(spec: &Spec, settings: &Settings) -> Vec<String> {
    let (policy, ui) = (&spec.restart_policy, spec.spark_ui_options.as_ref());
    let uncounted = |count: Option<u32>| {
        policy.r#type != RestartType::OnFailure && count.is_some_and(|n| n > 0)
    };
    let only_on_failure = "it counts only with the type OnFailure";
    let own_gang =
        "no --spark-batch-scheduler of the controller names it, so the queue is Muster's";
    let is_off = settings.batch_scheduler(&spec.batch_scheduler).is_none();
    let no_ingress = "the controller runs without --spark-ingress-url-format";
    let ui_without_ingress = ui.filter(|_| settings.ingress_url_format.is_none());
    let has_counts = spec
        .dynamic_allocation
        .as_ref()
        .is_some_and(|block| block.has_unused_counts());
    let fields = [
        (
            spec.mode == Some(Mode::Client),
            "spec.mode",
            "the driver always has a pod of its own, as in cluster mode",
        ),
        (
            spec.failure_retries.is_some()
                && (policy.r#type != RestartType::OnFailure || policy.on_failure_retries.is_some()),
            "spec.failureRetries",
            "it counts only with the restartPolicy OnFailure, and without onFailureRetries",
        ),
        (
            spec.retry_interval.is_some()
                && (policy.r#type == RestartType::Never
                    || policy.on_failure_retry_interval.is_some()),
            "spec.retryInterval",
            "it counts only with a restartPolicy that retries, and without onFailureRetryInterval",
        ),
        (
            uncounted(policy.on_failure_retries),
            "spec.restartPolicy.onFailureRetries",
            only_on_failure,
        ),
        (
            uncounted(policy.on_submission_failure_retries),
            "spec.restartPolicy.onSubmissionFailureRetries",
            only_on_failure,
        ),
        (
            is_off && !spec.batch_scheduler.is_empty(),
            "spec.batchScheduler",
            own_gang,
        ),
        (
            is_off && spec.batch_scheduler.is_empty() && settings.default_batch_scheduler.is_some(),
            "the controller's default batchScheduler",
            own_gang,
        ),
        (has_counts, "spec.dynamicAllocation", "enabled is not true"),
        (
            spec.executor.memory_limit.is_some(),
            "spec.executor.memoryLimit",
            "Spark sets each executor's limit to its request; raise memoryOverhead instead",
        ),
        (
            spec.driver_pod_disruption_budget && !settings.driver_pdb,
            "spec.driverPodDisruptionBudget",
            "the controller runs without --spark-driver-pdb",
        ),
        (
            ui.is_some() && settings.no_ui_service,
            "spec.sparkUIOptions",
            "the controller runs with --no-spark-ui-service",
        ),
        (
            ui_without_ingress.is_some_and(|ui| !ui.ingress_annotations.is_empty()),
            "spec.sparkUIOptions.ingressAnnotations",
            no_ingress,
        ),
        (
            ui_without_ingress.is_some_and(|ui| !ui.ingress_tls.is_empty()),
            "spec.sparkUIOptions.ingressTLS",
            no_ingress,
        ),
    ];
    let given = fields.into_iter().filter(|(is_given, ..)| *is_given);
    given
        .map(|(_, field, reason)| format!("{field}: it is ignored: {reason}"))
        .collect()
}
