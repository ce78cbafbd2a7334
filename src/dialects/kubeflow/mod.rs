//! Kubeflow's SparkApplication, `sparkoperator.k8s.io/v1beta2`.
//!
//! Errors and warnings start with the manifest's own field, and quote no value that may be a credential.

pub(crate) mod checks;
pub(crate) mod conf;
mod events;
mod executors;
mod fields;
pub(crate) mod identity;
mod items;
mod measures;
mod minimum;
mod monitoring;
mod optional;
mod pod;
pub(crate) mod restart;
mod settings;
pub(crate) mod state;
mod status;
mod url;
mod volumes;
pub(crate) mod wire;

use muster_api::crd::{Column, Names};
use muster_api::{GroupKind, ReadError, WrapperSpec, WrapperStatus, names};
use muster_workload::item::{AllowedKinds, Owner};
use muster_workload::view::Raw;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{RecordError, SpecError};
use crate::read::embedded_record;
use crate::{Measure, edits, spark};

pub use self::settings::Settings;
pub use self::wire::Spec;
use super::{
    Context, DelegatedRights, Installation, KubeEvent, Report, SuspendField, Translation,
    Translator, delegated_rights, read_spec,
};

/// It also switches schedules and Connect servers off.
pub const SWITCH: &str = "kubeflow-spark";
pub const NAMES: Names = Names {
    group: "sparkoperator.k8s.io",
    version: "v1beta2",
    kind: "SparkApplication",
    plural: "sparkapplications",
    namespaced: true,
};

/// The API server takes no CRD in a group under `k8s.io` without this.
pub fn mark_unapproved(definition: &mut Value) {
    definition["metadata"]["annotations"] =
        json!({"api-approved.kubernetes.io": "unapproved, compatible with Kubeflow's"});
}

#[derive(Default)]
pub struct Kubeflow {
    settings: Settings,
    spark: spark::Settings,
    network_policies: bool,
}

impl Kubeflow {
    pub fn new(settings: Settings, spark: spark::Settings, allowed: &AllowedKinds) -> Self {
        Self {
            settings,
            spark,
            network_policies: spark::may_have_network_policy(allowed),
        }
    }
}

/// A Spark application. Muster queues its driver and executors as one gang, and submits it without a JVM.
#[derive(schemars::JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
struct SparkApplication {
    /// What to run. Editing it runs the application again, unless only suspend, timeToLiveSeconds, or the queue or
    /// priority of batchSchedulerOptions changes.
    spec: Spec,
    /// Where it stands. Only Muster writes it.
    status: Option<status::Status>,
}

impl Installation for Kubeflow {
    fn disable_name(&self) -> Option<&'static str> {
        Some(SWITCH)
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<SparkApplication>(&[
            Column::new("Suspend", "boolean", ".spec.suspend"),
            Column::new("Status", "string", ".status.applicationState.state"),
            Column::new("Attempts", "string", ".status.executionAttempts"),
            Column::new("Start", "string", ".status.lastSubmissionAttemptTime"),
            Column::new("Finish", "string", ".status.terminationTime"),
            Column::AGE,
            Column::new("Wrapper", "string", ".status.wrapper.state"),
            Column::new("Queue", "string", ".status.wrapper.queue"),
            Column::new("Reason", "string", ".status.wrapper.reason").wide(),
            Column::new("Message", "string", ".status.wrapper.message").wide(),
        ]);
        mark_unapproved(&mut definition);
        definition["spec"]["names"]["shortNames"] = json!(["sparkapp"]);
        definition
    }

    fn delegated_rights(&self) -> DelegatedRights {
        // The policy cannot see into the ConfigMap, whose spark-defaults.conf may ask for claims.
        let has_defaults =
            "spec.?sparkConfigMap.orValue(null) != null && spec.sparkConfigMap != ''";
        let shapes_ingress = "[spec.?driverIngressOptions, spec.?sparkUIOptions.?ingressAnnotations, \
                              spec.?sparkUIOptions.?ingressTLS].exists(x, x.orValue(null) != null && size(x.value()) > 0)";
        let own = [
            ("get configmaps", has_defaults),
            ("create persistentvolumeclaims", has_defaults),
            ("create ingresses.networking.k8s.io", shapes_ingress),
            (
                "create poddisruptionbudgets.policy",
                "spec.?driverPodDisruptionBudget.orValue(false) == true",
            ),
        ];
        DelegatedRights {
            templates: "[]",
            rights: [delegated_rights::SPARK, own].concat(),
            unchecked_fields: &["suspend", "timeToLiveSeconds"],
        }
    }
}

impl Translator for Kubeflow {
    fn names(&self) -> &'static Names {
        &NAMES
    }

    fn suspend_field(&self, _object: &Raw) -> SuspendField {
        SuspendField::StopsRun
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        embedded_record(object, state::is_to_run)
    }

    fn revision(&self, object: &Raw) -> String {
        let mut spec = read_spec::<serde_json::Map<String, Value>>(object).unwrap_or_default();
        if let Some(Value::Object(options)) = spec.get_mut("batchSchedulerOptions") {
            options.retain(|key, _| key != "queue" && key != "priorityClassName");
        }
        // A client written in Go adds empty blocks whenever it updates the object.
        spec.retain(|key, value| {
            key != "suspend" && key != "timeToLiveSeconds" && *value != json!({})
        });
        names::digest(&Value::Object(spec).to_string(), 16)
    }

    fn reruns_when_edited(&self) -> bool {
        true
    }

    fn can_be_item(&self) -> bool {
        true
    }

    fn own_kinds(&self) -> Vec<GroupKind> {
        vec![GroupKind::fixed("policy", "PodDisruptionBudget")]
    }

    fn config_map_names(&self, object: &Raw) -> Vec<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Inputs {
            spark_config_map: Option<String>,
        }
        let name = read_spec::<Inputs>(object)
            .ok()
            .and_then(|inputs| inputs.spark_config_map);
        name.into_iter().filter(|name| !name.is_empty()).collect()
    }

    fn translate(&self, context: &Context) -> Result<Translation, SpecError> {
        // No schema has checked an application inside another wrapper, so a credential may stand in a field of another type.
        let own: Spec = read_spec(context.object).map_err(ReadError::without_value)?;
        checks::validate(&context.object.meta.name, &own)?;
        let mut warnings = checks::ignored(&own, &self.settings);
        let (queueing, word) = (&own.batch_scheduler_options, |text: &String| {
            !text.is_empty()
        });
        let mut queue = queueing.queue.clone().filter(word);
        let scheduler = self.settings.batch_scheduler(&own.batch_scheduler);
        let spec = WrapperSpec {
            backend: scheduler.map(|name| muster_api::of_batch_scheduler(name, queue.take())),
            queue,
            priority_class_name: queueing.priority_class_name.clone().filter(word),
            suspend: own.suspend,
            restart: restart::translate(&own.effective_restart_policy()),
            ttl_seconds_after_finished: self
                .spark
                .time_to_live(own.time_to_live_seconds)
                .map(|seconds| seconds.max(0)),
            ..WrapperSpec::default()
        };
        let items = items::translate(
            &self.settings,
            &self.spark.in_force(edits::is_under_way(self, context)),
            self.network_policies,
            context,
            own,
            &mut warnings,
        )?;
        Ok(Translation {
            spec: WrapperSpec { items, ..spec },
            warnings,
            obstacle: None,
        })
    }

    fn time_to_live(&self, object: &Raw) -> Option<i64> {
        let own = read_spec::<Value>(object).ok()?["timeToLiveSeconds"].as_i64();
        self.spark.time_to_live(own)
    }

    fn status(&self, report: &Report) -> Value {
        json!(status::report(report, self, &self.settings, &self.spark))
    }

    fn events(&self, name: &str, before: &Value, after: &Value) -> Vec<KubeEvent> {
        events::between(name, before, after)
    }

    fn measure_change(&self, before: &Raw, after: &Raw) -> Vec<Measure> {
        let measures = measures::of_change(before, after);
        measures::labelled(measures, &after.meta, &self.settings.metrics_labels)
    }

    fn measure_now(&self, object: &Raw, record: &WrapperStatus) -> Vec<Measure> {
        let measures = measures::of_record(record);
        measures::labelled(measures, &object.meta, &self.settings.metrics_labels)
    }
}

/// Why an application could not run, as far as that can be told without the ConfigMap that it may name.
pub fn fault(object: &Raw) -> Option<SpecError> {
    let (dialect, meta) = (Kubeflow::default(), &object.meta);
    if !dialect.config_map_names(object).is_empty() {
        let spec = read_spec(object).map_err(|error| error.without_value().into());
        return spec
            .and_then(|spec| checks::validate(&meta.name, &spec))
            .err();
    }
    let owner = &Owner {
        names: &NAMES,
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
        uid: "".into(),
    };
    let (record, config_maps, trees) = (
        &Default::default(),
        &Default::default(),
        &Default::default(),
    );
    dialect
        .translate(&Context {
            object,
            owner,
            record,
            attempt: 1,
            config_maps,
            trees,
        })
        .err()
}

#[cfg(test)]
mod tests;
