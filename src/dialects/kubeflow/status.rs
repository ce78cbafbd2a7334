//! The original operator's status, from the engine's record. Its size does not grow with the number of executors.

use muster_api::{ItemState, ItemStatus, Reason, State, Time, WrapperStatus, is_default};
use muster_workload::lifecycle::without_refusal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::executors::{self, ExecutorStates};
use super::identity::Identity;
use super::optional::{Optional, UI_INGRESS_ITEM, UI_SERVICE_ITEM};
use super::pod::{container_name, elements};
use super::settings::Settings;
use super::state::AppState;
use crate::spark::{self, DRIVER_ITEM, EVENT_LOG, EXECUTORS_ITEM, Role, with_executor_failures};
use crate::{Dialect, Report, causes, edits, read_spec, read_status};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Where the application stands.
    pub application_state: ApplicationState,
    /// The id of the latest run, which its pods have as the label spark-app-selector.
    #[serde(skip_serializing_if = "is_default")]
    spark_application_id: String,
    /// The id that its pods have as the label sparkoperator.k8s.io/submission-id.
    #[serde(rename = "submissionID", skip_serializing_if = "is_default")]
    pub submission_id: String,
    /// When it was last admitted.
    #[serde(skip_serializing_if = "is_default")]
    last_submission_attempt_time: Option<Time>,
    /// When it became COMPLETED or FAILED.
    #[serde(skip_serializing_if = "is_default")]
    termination_time: Option<Time>,
    /// The driver and its UI, once they exist.
    pub driver_info: DriverInfo,
    /// PENDING, RUNNING, COMPLETED, FAILED or UNKNOWN, by pod name: up to 1,000 live executors, and the last 100 that
    /// have ended.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "muster_api::Labels")]
    pub executor_state: ExecutorStates,
    /// How many drivers have been created since the spec was last edited.
    #[serde(skip_serializing_if = "is_default")]
    execution_attempts: u32,
    /// How many times it has been admitted since the spec was last edited.
    #[serde(skip_serializing_if = "is_default")]
    submission_attempts: u32,
    /// Once it has ended: its page in the history server, if the controller knows one and it wrote an event log.
    #[serde(skip_serializing_if = "is_default")]
    history_url: String,
    /// Until it has ended: the spec that was last submitted, as JSON. It stays in force while an edit is invalid.
    #[serde(skip_serializing_if = "is_default")]
    submitted_spec: String,
    /// The application as a wrapper: its queue, why it waits, its items, and its warnings.
    pub wrapper: Option<WrapperStatus>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationState {
    /// SUBMITTED (also while it waits in its queue), RUNNING, SUCCEEDING, COMPLETED, FAILING, FAILED,
    /// SUBMISSION_FAILED, PENDING_RERUN, INVALIDATING, SUSPENDING, SUSPENDED or RESUMING.
    #[schemars(with = "String")]
    pub state: AppState,
    /// Why the latest run or submission failed. Until then: what holds it up, or what is wrong with an edit.
    #[serde(skip_serializing_if = "is_default")]
    pub error_message: String,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DriverInfo {
    /// The driver pod's name.
    #[serde(rename = "podName", skip_serializing_if = "is_default")]
    pub pod_name: String,
    /// The name of the UI's Service.
    #[serde(rename = "webUIServiceName", skip_serializing_if = "is_default")]
    service_name: String,
    /// That Service's port.
    #[serde(rename = "webUIPort", skip_serializing_if = "is_default")]
    port: i32,
    /// That Service's cluster IP and port.
    #[serde(rename = "webUIAddress", skip_serializing_if = "is_default")]
    address: String,
    /// The name of the UI's Ingress.
    #[serde(rename = "webUIIngressName", skip_serializing_if = "is_default")]
    ingress_name: String,
    /// The UI's URL through that Ingress.
    #[serde(rename = "webUIIngressAddress", skip_serializing_if = "is_default")]
    ingress_address: String,
}

/// The driver of the latest attempt, once it has been created and until the application is back in line.
fn created_driver(record: &WrapperStatus) -> Option<&ItemStatus> {
    record
        .item(DRIVER_ITEM)
        .filter(|driver| !driver.uid.is_empty())
}

pub fn report(
    report: &Report,
    dialect: &dyn Dialect,
    settings: &Settings,
    spark: &spark::Settings,
) -> Status {
    let (record, mut earlier) = (
        report.record,
        read_status::<Status>(report.object)
            .ok()
            .flatten()
            .unwrap_or_default(),
    );
    let before = earlier.wrapper.take().unwrap_or_default();
    let state = AppState::of(record, report.observed.leftover().is_some());
    let submissions = record.attempt.saturating_sub(record.attempts_before_edit);
    let (driver, same_attempt) = (created_driver(record), before.attempt == record.attempt);
    let is_new_driver = driver.is_some() && !(same_attempt && created_driver(&before).is_some());
    let counted = if before.attempts_before_edit == record.attempts_before_edit {
        earlier.execution_attempts
    } else {
        0
    };
    // The pod that told how the driver failed may be gone by now.
    let is_same_end = (before.state, before.since) == (record.state, record.since);
    let told = Some(without_refusal(&earlier.application_state.error_message).to_owned());
    let told = told.filter(|message| is_same_end && !message.is_empty());
    let error_message = if has_failed(record) {
        told.unwrap_or_else(|| failure(report))
    } else {
        trouble(record)
    };
    let error_message = causes::joined([Some(error_message), causes::refusal(report)]);
    let status = Status {
        application_state: ApplicationState {
            state,
            error_message,
        },
        last_submission_attempt_time: record
            .admitted_at
            .filter(|_| submissions > 0)
            .map(Time::whole_seconds),
        termination_time: record
            .state
            .is_final()
            .then(|| record.since.whole_seconds()),
        execution_attempts: counted
            .saturating_add(is_new_driver.into())
            .min(submissions),
        submission_attempts: submissions,
        submitted_spec: edits::text_to_keep(dialect, report),
        wrapper: Some(record.clone()),
        ..Status::default()
    };
    let Some(driver) = driver.filter(|_| state.shows_its_run()) else {
        return status;
    };

    let identity = Identity::new(&report.object.meta, record.attempt);
    let (known_ui, known_executors) = if same_attempt {
        (earlier.driver_info, earlier.executor_state)
    } else {
        Default::default()
    };
    // An ended application's objects may be removed, and its status need not be written again for that.
    let mut driver_info = if record.state.is_active() {
        DriverInfo::default()
    } else {
        known_ui
    };
    driver_info.pod_name.clone_from(&driver.object_name);
    add_ui(
        report,
        &Optional {
            identity: &identity,
            settings,
        },
        &mut driver_info,
    );
    let executors = report
        .item(EXECUTORS_ITEM)
        .map(|(item, seen)| executors::states(known_executors, item, seen, state));
    Status {
        history_url: history_page(report, spark, &identity).unwrap_or_default(),
        spark_application_id: identity.app_id(),
        submission_id: identity.submission_id(),
        driver_info,
        executor_state: executors.unwrap_or_default(),
        ..status
    }
}

fn history_page(report: &Report, spark: &spark::Settings, identity: &Identity) -> Option<String> {
    spark
        .history_url
        .as_ref()
        .filter(|_| report.record.state.is_final())?;
    let spec: Value = read_spec(report.object).ok()?;
    // The ConfigMap of an ended application is not read again, and may switch the event log on.
    let may_be_on = (spec["sparkConfigMap"].as_str() > Some("")).then_some("true");
    spark.history_page(
        &identity.app_id(),
        spec["sparkConf"][EVENT_LOG].as_str().or(may_be_on),
    )
}

fn add_ui(report: &Report, optional: &Optional, info: &mut DriverInfo) {
    let existing = |item| {
        report
            .item(item)
            .filter(|(_, seen)| seen.object().is_some())
    };
    if let Some((service, seen)) = existing(UI_SERVICE_ITEM) {
        let spec = &seen.tree()["spec"];
        info.service_name.clone_from(&service.object_name);
        info.port = spec["ports"][0]["port"]
            .as_i64()
            .and_then(|port| port.try_into().ok())
            .unwrap_or_default();
        info.address = match spec["clusterIP"].as_str() {
            Some(ip) if ip.contains(':') => format!("[{ip}]:{}", info.port),
            Some(ip) => format!("{ip}:{}", info.port),
            None => String::new(),
        };
    }
    if let Some(((ingress, _), url)) = existing(UI_INGRESS_ITEM).zip(optional.ui_url()) {
        (info.ingress_name, info.ingress_address) = (ingress.object_name.clone(), url.to_string());
    }
}

fn has_failed(record: &WrapperStatus) -> bool {
    let is_blameless = matches!(
        record.reason,
        Reason::Completed | Reason::SpecChanged | Reason::OldObjectsRemain
    );
    record.state == State::Failed || (record.state == State::Requeuing && !is_blameless)
}

/// In the original operator's words where it has some, since alerts match them.
fn failure(report: &Report) -> String {
    let record = report.record;
    let of_driver =
        report
            .item(DRIVER_ITEM)
            .and_then(|(driver, seen)| match (record.reason, driver.state) {
                (Reason::ItemMissing, ItemState::Missing) => {
                    Some("driver pod not found".to_owned())
                }
                (Reason::ItemFailed, ItemState::Failed) => exit_of(seen.tree()),
                _ => None,
            });
    with_executor_failures(
        of_driver
            .as_deref()
            .unwrap_or(without_refusal(&record.message)),
        record,
    )
}

/// What is wrong with an application that has not failed. Waiting in the queue and a normal start are not reported.
fn trouble(record: &WrapperStatus) -> String {
    if record.state.is_final() {
        return String::new();
    }
    let cause = causes::joined([
        edits::invalid_edit(record).cloned(),
        causes::trouble(record),
    ]);
    let lacks_executors = record.state.is_active()
        && record
            .item(DRIVER_ITEM)
            .is_some_and(|driver| !driver.state.is_over())
        && record.item(EXECUTORS_ITEM).is_some_and(|executors| {
            executors.pods.running
                < executors
                    .task_groups
                    .iter()
                    .map(|group| group.min_member)
                    .sum::<u32>()
                    .max(1)
        });
    if lacks_executors {
        with_executor_failures(&cause, record)
    } else {
        cause
    }
}

fn exit_of(driver: &Value) -> Option<String> {
    let (name, containers) = (
        container_name(Role::Driver),
        elements(&driver["status"]["containerStatuses"]),
    );
    let end = &containers
        .iter()
        .find(|container| container["name"] == name)?["state"]["terminated"];
    let (code, reason) = (
        end["exitCode"].as_i64().filter(|code| *code != 0)?,
        end["reason"].as_str()?,
    );
    Some(format!(
        "driver container failed with ExitCode: {code}, Reason: {reason:.128}"
    ))
}
