//! The Apache Spark operator's SparkApplication, `spark.apache.org/v1` and `v1beta1`.

pub(crate) mod application;
mod attachments;
pub(crate) mod journal;
mod measures;
mod program;
pub(crate) mod state;
pub(crate) mod status;
pub(crate) mod tolerations;
pub(crate) mod wire;

use muster_api::crd::{Column, Names};
use muster_api::{GroupKind, WrapperSpec, WrapperStatus, names};
use muster_workload::view::Raw;
use serde_json::{Value, json};

use self::wire::Spec;
use super::{
    Context, DelegatedRights, Installation, Report, SuspendField, Translation, Translator,
    delegated_rights, read_spec,
};
use crate::error::{RecordError, SpecError};
use crate::read::embedded_record;
use crate::{Measure, edits, spark};

/// It also switches standalone clusters off.
pub(crate) const SWITCH: &str = "apache-spark";
pub(crate) const NAMES: Names = Names {
    group: "spark.apache.org",
    version: "v1",
    kind: "SparkApplication",
    plural: "sparkapplications",
    namespaced: true,
};

pub(crate) const COLUMNS: [Column; 6] = [
    Column::new(
        "Current State",
        "string",
        ".status.currentState.currentStateSummary",
    ),
    Column::new("Wrapper", "string", ".status.wrapper.state"),
    Column::new("Reason", "string", ".status.wrapper.reason"),
    Column::new("Queue", "string", ".status.wrapper.queue"),
    Column::AGE,
    Column::new("Message", "string", ".status.wrapper.message").wide(),
];

#[derive(Default)]
pub struct Apache(pub spark::Settings);

/// With one schema for both, a write through the older version prunes nothing.
pub(crate) fn serve_older_version(definition: &mut Value) {
    let versions = &mut definition["spec"]["versions"];
    let mut older = versions[0].clone();
    (older["name"], older["storage"]) = ("v1beta1".into(), false.into());
    *versions = json!([versions[0], older]);
}

/// A Spark application in the Apache operator's terms. Muster runs it as a wrapper: the driver and its minimum of
/// executors wait in a queue, and are admitted together.
#[derive(schemars::JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
struct SparkApplication {
    /// What to run.
    spec: Option<Spec>,
    /// Where it stands. Only Muster writes it.
    status: Option<status::Status>,
}

impl Installation for Apache {
    fn disable_name(&self) -> Option<&'static str> {
        Some(SWITCH)
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<SparkApplication>(&COLUMNS);
        definition["spec"]["names"]["shortNames"] = json!(["sparkapp"]);
        serve_older_version(&mut definition);
        definition
    }

    fn delegated_rights(&self) -> DelegatedRights {
        let rights = delegated_rights::SPARK
            .into_iter()
            .chain(attachments::RIGHTS)
            .collect();
        DelegatedRights {
            templates: "[]",
            rights,
            unchecked_fields: &["suspend"],
        }
    }
}

impl Translator for Apache {
    fn names(&self) -> &'static Names {
        &NAMES
    }

    fn suspend_field(&self, _object: &Raw) -> SuspendField {
        SuspendField::DelaysNextAttempt
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        embedded_record(object, state::is_to_run)
    }

    fn revision(&self, object: &Raw) -> String {
        let mut spec = read_spec::<serde_json::Map<String, Value>>(object).unwrap_or_default();
        spec.retain(|field, _| !["suspend", "applicationTolerations"].contains(&field.as_str()));
        names::digest(&Value::Object(spec).to_string(), 16)
    }

    fn can_be_item(&self) -> bool {
        true
    }

    fn own_kinds(&self) -> Vec<GroupKind> {
        attachments::ROUTE_KINDS
            .into_iter()
            .chain([GroupKind::fixed("networking.k8s.io", "NetworkPolicy")])
            .collect()
    }

    fn translate(&self, context: &Context) -> Result<Translation, SpecError> {
        let mut own: Spec = read_spec(context.object)?;
        own.spark_conf = self
            .0
            .in_force(edits::is_under_way(self, context))
            .with_defaults(&own.spark_conf)
            .map_err(application::refused_key)?;
        let (tolerations, mut warnings) = (&own.application_tolerations, own.ignored());
        let submission = application::submit(&own, context, &mut warnings)?;
        let mut items = attachments::items(
            &own,
            &context.owner.namespace,
            &submission.driver,
            &mut warnings,
        )?;
        warnings.extend(
            tolerations.ignored(
                submission
                    .executors
                    .as_ref()
                    .map(|executors| executors.scale),
            ),
        );
        items.extend(submission.into_items());
        tolerations.set_deadlines(&mut items, &context.object.meta);

        // In this API, suspension never costs work that has begun.
        let is_running = context.record.state.is_active();
        if own.suspend && is_running {
            warnings.push(
                "spec.suspend: it holds back the next attempt, and does not stop this one".into(),
            );
        }
        let rules = tolerations.wrapper();
        let spec = WrapperSpec {
            suspend: own.suspend && !is_running,
            items,
            ttl_seconds_after_finished: self.0.time_to_live(rules.ttl_seconds_after_finished),
            ..rules
        };
        Ok(Translation {
            spec,
            warnings,
            obstacle: None,
        })
    }

    fn time_to_live(&self, object: &Raw) -> Option<i64> {
        let rules = read_spec::<Spec>(object)
            .ok()
            .map(|own| own.application_tolerations.wrapper());
        self.0
            .time_to_live(rules.and_then(|rules| rules.ttl_seconds_after_finished))
    }

    fn measure_change(&self, before: &Raw, after: &Raw) -> Vec<Measure> {
        measures::of_change(before, after)
    }

    fn status(&self, report: &Report) -> Value {
        json!(status::report(report, self, &self.0))
    }
}

#[cfg(test)]
mod tests;
