//! The ScheduledSparkApplication kind.

use muster_api::crd::{Column, Names};
use muster_api::{Template, Time, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kubeflow;

pub const NAMES: Names = Names {
    kind: "ScheduledSparkApplication",
    plural: "scheduledsparkapplications",
    ..kubeflow::NAMES
};
/// A field that only Muster's CRD has.
pub const OWN_FIELD: &str = "/properties/status/properties/observedSchedule";

/// Creates a SparkApplication at the times of a schedule.
#[derive(JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
struct ScheduledSparkApplication {
    /// What to run, and when.
    spec: Spec,
    /// Its runs. Only Muster writes it.
    status: Option<Status>,
}

pub fn definition() -> Value {
    let mut definition = NAMES.definition::<ScheduledSparkApplication>(&[
        Column::new("Schedule", "string", ".spec.schedule"),
        Column::new("TimeZone", "string", ".spec.timeZone"),
        Column::new("Suspend", "boolean", ".spec.suspend"),
        Column::new("State", "string", ".status.scheduleState"),
        Column::new("Last Run", "date", ".status.lastRun"),
        Column::new("Last Run Name", "string", ".status.lastRunName"),
        Column::AGE,
    ]);
    kubeflow::mark_unapproved(&mut definition);
    definition["spec"]["names"]["shortNames"] = json!(["scheduledsparkapp"]);
    definition
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Five cron fields, a word such as @daily, or "@every 10m". It may start with CRON_TZ=<zone>.
    #[schemars(length(max = 512))]
    pub schedule: String,
    /// The IANA time zone of the schedule, such as Europe/Paris. Default: UTC.
    #[serde(default)]
    pub time_zone: String,
    /// The spec of each run.
    #[schemars(with = "kubeflow::Spec")]
    pub template: Template,
    /// While true, no run starts. The times that are missed become one run when it is resumed.
    #[serde(default)]
    pub suspend: bool,
    /// What happens when a run is due while another has not ended. Allow (the default) starts it, Forbid waits, and
    /// Replace deletes the other.
    #[serde(default)]
    pub concurrency_policy: String,
    /// How many completed runs are kept. Default: 1.
    pub successful_run_history_limit: Option<u32>,
    /// How many failed runs are kept. Default: 1.
    pub failed_run_history_limit: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Scheduled, or FailedValidation until the spec is fixed.
    pub schedule_state: String,
    /// What is wrong with the spec, or why the run that is due has not started.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    /// When the latest run was created.
    #[serde(skip_serializing_if = "is_default")]
    pub last_run: Option<Time>,
    /// The name of the latest run.
    #[serde(skip_serializing_if = "is_default")]
    pub last_run_name: String,
    /// When the next run is due.
    #[serde(skip_serializing_if = "is_default")]
    pub next_run: Option<Time>,
    /// The completed runs that are kept, latest first, up to 100.
    #[serde(skip_serializing_if = "is_default")]
    pub past_successful_run_names: Vec<String>,
    /// The failed runs that are kept, latest first, up to 100.
    #[serde(skip_serializing_if = "is_default")]
    pub past_failed_run_names: Vec<String>,
    /// The schedule and time zone that nextRun was worked out from.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_schedule: String,
}
