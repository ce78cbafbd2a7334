//! The Apache Spark operator's SparkApplication, `spark.apache.org/v1` and `v1beta1`.

mod application;
mod attachments;
pub(crate) mod journal;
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

pub(crate) const NAMES: Names = Names {
    group: "spark.apache.org",
    version: "v1",
    kind: "SparkApplication",
    plural: "sparkapplications",
    namespaced: true,
};

pub struct Apache;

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
        Some("apache-spark")
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<SparkApplication>(&[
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
        ]);
        let spec = &mut definition["spec"];
        spec["names"]["shortNames"] = json!(["sparkapp"]);
        // With one schema for both, a write through the older version prunes nothing.
        let mut older = spec["versions"][0].clone();
        (older["name"], older["storage"]) = ("v1beta1".into(), false.into());
        spec["versions"] = json!([spec["versions"][0], older]);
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
        let own: Spec = read_spec(context.object)?;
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
        let spec = WrapperSpec {
            suspend: own.suspend && !is_running,
            items,
            ..tolerations.wrapper()
        };
        Ok(Translation {
            spec,
            warnings,
            obstacle: None,
        })
    }

    fn time_to_live(&self, object: &Raw) -> Option<i64> {
        read_spec::<Spec>(object)
            .ok()?
            .application_tolerations
            .wrapper()
            .ttl_seconds_after_finished
    }

    fn status(&self, report: &Report) -> Value {
        json!(status::report(report, self))
    }
}

#[cfg(test)]
mod tests;
