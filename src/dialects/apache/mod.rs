//! The Apache Spark operator's SparkApplication, `spark.apache.org/v1` and `v1beta1`.

mod application;
mod attachments;
mod journal;
mod predecessor;
mod program;
mod state;
mod status;
mod tolerations;
mod wire;

use muster_api::crd::{Column, Names};
use muster_api::{GroupKind, WrapperSpec, WrapperStatus, names};
use muster_workload::view::Raw;
use serde_json::{Value, json};

use self::wire::{SparkApplication, Spec};
use super::predecessor::Migration;
use super::{
    Context, DelegatedRights, Dialect, Report, SuspendField, Translation, delegated_rights, embedded_record, read_spec,
};
use crate::error::{RecordError, SpecError};

const NAMES: Names = Names {
    group: "spark.apache.org",
    version: "v1",
    kind: "SparkApplication",
    plural: "sparkapplications",
    namespaced: true,
};

pub struct Apache;

impl Dialect for Apache {
    fn names(&self) -> &'static Names {
        &NAMES
    }

    fn switch(&self) -> Option<&'static str> {
        Some("apache-spark")
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<SparkApplication>(&[
            Column::new("Current State", "string", ".status.currentState.currentStateSummary"),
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
        let rights = delegated_rights::SPARK.into_iter().chain(attachments::RIGHTS).collect();
        DelegatedRights { templates: "[]", rights, free: &["suspend"] }
    }

    fn suspend_field(&self, _object: &Raw) -> SuspendField {
        SuspendField::DelaysNextAttempt
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        embedded_record(object, predecessor::is_to_run)
    }

    fn predecessor(&self) -> Option<&'static dyn Migration> {
        Some(&predecessor::Operator)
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
        attachments::ROUTE_KINDS.into_iter().chain([GroupKind::fixed("networking.k8s.io", "NetworkPolicy")]).collect()
    }

    fn spec(&self, context: &Context) -> Result<Translation, SpecError> {
        let own: Spec = read_spec(context.object)?;
        let (tolerations, mut warnings) = (&own.application_tolerations, own.ignored());
        let submission = application::submit(&own, context, &mut warnings)?;
        let mut items = attachments::items(&own, &context.owner.namespace, &submission.driver, &mut warnings)?;
        warnings.extend(tolerations.ignored(submission.executors.as_ref().map(|executors| executors.scale)));
        items.extend(submission.into_items());
        tolerations.set_deadlines(&mut items, &context.object.meta);

        // In this API, suspension never costs work that has begun.
        let is_running = context.record.state.is_active();
        if own.suspend && is_running {
            warnings.push("spec.suspend: it holds back the next attempt, and does not stop this one".into());
        }
        let spec = WrapperSpec { suspend: own.suspend && !is_running, items, ..tolerations.wrapper() };
        Ok(Translation { spec, warnings, obstacle: None })
    }

    fn time_to_live(&self, object: &Raw) -> Option<i64> {
        read_spec::<Spec>(object).ok()?.application_tolerations.wrapper().ttl_seconds_after_finished
    }

    fn status(&self, report: &Report) -> Value {
        json!(status::report(report))
    }
}

#[cfg(test)]
mod tests;
