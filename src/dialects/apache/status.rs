//! Translates the engine's record into this API's states.
//!
//! One write may cover several states. So each report enters all that the record proves the attempt has passed, with
//! the record's own times, and the journal keeps those that are new.

use std::collections::BTreeMap;

use muster_api::{
    ItemState, ItemStatus, Reason, RetainPolicy, State, Template, WrapperStatus, is_default,
};
use muster_workload::lifecycle::without_refusal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::application::{APP_ID, attempt_id};
use super::journal::{AttemptInfo, Journal, Transition};
use super::state::{Stage, Summary};
use super::tolerations::{FAILURE_RULE, SCHEDULING_RULE};
use super::wire::{InstanceConfig, Tolerations, is_dynamic};
use crate::spark::{self, DRIVER_ITEM, EVENT_LOG, EXECUTORS_ITEM, with_executor_failures};
use crate::{Dialect, Report, causes, edits, read_spec, read_status};

#[derive(Serialize, JsonSchema)]
pub struct Status {
    #[serde(flatten)]
    journal: Journal,
    /// Once it has ended: its page in the history server, if the controller knows one and it wrote an event log.
    #[serde(default, rename = "historyUrl", skip_serializing_if = "is_default")]
    history_url: String,
    /// Until it has ended: the spec that was last submitted, as JSON. It stays in force while an edit is invalid.
    #[serde(default, rename = "submittedSpec", skip_serializing_if = "is_default")]
    submitted_spec: String,
    /// Muster's own record: the queue, what is booked, the state of each item, and warnings about the spec.
    wrapper: Option<WrapperStatus>,
}

pub fn report(report: &Report, dialect: &dyn Dialect, spark: &spark::Settings) -> Status {
    let (record, created) = (
        report.record,
        report.object.meta.created.unwrap_or_default(),
    );
    let mut journal: Journal = read_status(report.object)
        .ok()
        .flatten()
        .unwrap_or_else(|| Journal::new(created));
    // The record counts the attempts that have begun, and the journal numbers them from 0.
    if journal.attempt_id().saturating_add(1) < record.attempt {
        journal.restart(
            attempt_info(record, record.attempt - 1),
            record.admitted_at.unwrap_or(report.now),
        );
    }
    if journal.attempt_id() < record.attempt {
        follow_attempt(report, &mut journal);
    }
    if record.state.is_final() {
        journal.enter(ending(report, record.reason, &record.message));
        close(report, &mut journal);
    } else if journal.stage() < Stage::Stopping {
        journal.explain(&explanation(report, journal.stage()));
    }
    let message = Some(without_refusal(journal.message()).to_owned());
    journal.explain(&causes::joined([message, causes::refusal(report)]));
    Status {
        journal,
        history_url: history_page(report, spark).unwrap_or_default(),
        submitted_spec: edits::text_to_keep(dialect, report),
        wrapper: Some(record.clone()),
    }
}

fn history_page(report: &Report, spark: &spark::Settings) -> Option<String> {
    let (record, meta) = (report.record, &report.object.meta);
    let has_run = record
        .item(DRIVER_ITEM)
        .is_some_and(|driver| !driver.uid.is_empty());
    spark
        .history_url
        .as_ref()
        .filter(|_| has_run && record.state.is_final())?;
    let spec: Value = read_spec(report.object).ok()?;
    let own = |key| spec["sparkConf"][key].as_str();
    let id = attempt_id((&meta.namespace, &meta.name), own(APP_ID), record.attempt);
    spark.history_page(&id, own(EVENT_LOG))
}

pub fn attempt_info(record: &WrapperStatus, id: u32) -> AttemptInfo {
    let by_rule = |rule: usize| record.retries_by_rule.get(rule).copied().unwrap_or(0);
    AttemptInfo {
        id,
        restart_counter: record.retries,
        failure_restart_counter: by_rule(FAILURE_RULE),
        scheduling_failure_restart_counter: by_rule(SCHEDULING_RULE),
    }
}

fn ready_executors(report: &Report) -> i64 {
    let pods = report
        .item(EXECUTORS_ITEM)
        .into_iter()
        .flat_map(|(_, seen)| &seen.pods);
    pods.filter(|pod| pod.ready && pod.is_staying()).count() as i64
}

/// Adds the states of the record's latest attempt, and begins the next attempt's history once the last one's objects
/// are gone.
fn follow_attempt(report: &Report, journal: &mut Journal) {
    let record = report.record;
    if let Some(driver) = record
        .item(DRIVER_ITEM)
        .filter(|_| journal.stage() < Stage::Stopping)
    {
        follow_driver(report, driver, journal);
    }
    if record.state.is_active() || record.state.is_final() {
        return;
    }
    if let Some(past) = record
        .history
        .last()
        .filter(|past| past.attempt == record.attempt)
        && journal
            .outcome()
            .is_none_or(|outcome| outcome.state == Summary::Succeeded)
    {
        journal.enter(Transition {
            at: past.ended_at,
            ..ending(report, past.reason, &past.message)
        });
    }
    if record.state == State::Pending || report.observed.leftover().is_none() {
        journal.restart(attempt_info(record, record.attempt), report.now);
    }
}

fn follow_driver(report: &Report, driver: &ItemStatus, journal: &mut Journal) {
    // A driver that has succeeded was also started and ready, even if no watch event showed it.
    let succeeded_at = driver
        .finished_at
        .filter(|_| driver.state == ItemState::Complete);
    let ready_at = driver.ready_at.or(succeeded_at);
    let milestones = [
        (
            Summary::DriverRequested,
            report.record.admitted_at.filter(|_| !driver.uid.is_empty()),
        ),
        (Summary::DriverStarted, driver.started_at.or(ready_at)),
        (Summary::DriverReady, ready_at),
    ];
    for (state, at) in milestones {
        at.into_iter()
            .for_each(|at| journal.enter(Transition::new(state, at, "")));
    }
    let Some(ready_at) = ready_at else { return };

    let (thresholds, ready) = (thresholds(report), ready_executors(report));
    let executors = report
        .record
        .item(EXECUTORS_ITEM)
        .filter(|_| thresholds.init_executors > 0);
    let running_since = executors.map_or(Some(ready_at), |executors| executors.ready_at);
    // Do not apply the thresholds once the driver has ended: its executors stop with it.
    let is_judged = executors.is_some() && thresholds.min_executors > 0 && !driver.state.is_over();
    let state = match running_since {
        None if ready > 0 => Some(Summary::InitializedBelowThresholdExecutors),
        None => None,
        Some(_) if is_judged && ready < thresholds.min_executors => {
            Some(Summary::RunningWithBelowThresholdExecutors)
        }
        Some(_) if is_judged && ready < thresholds.max_executors => {
            Some(Summary::RunningWithPartialCapacity)
        }
        Some(_) if driver.state.is_over() && journal.stage() == Stage::Running => None,
        Some(_) => Some(Summary::RunningHealthy),
    };
    let at = running_since
        .filter(|_| journal.stage() < Stage::Running)
        .unwrap_or(report.now);
    state
        .into_iter()
        .for_each(|state| journal.enter(Transition::new(state, at, "")));
    if let Some(at) = succeeded_at {
        journal.enter(Transition {
            at,
            ..ending(report, Reason::Completed, "")
        });
    }
}

/// With dynamic allocation, `maxExecutors` is 0.
fn thresholds(report: &Report) -> InstanceConfig {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        application_tolerations: Tolerations,
        spark_conf: BTreeMap<String, String>,
    }
    let spec: Spec = read_spec(report.object).unwrap_or_default();
    let given = spec.application_tolerations.instance_config;
    InstanceConfig {
        max_executors: if is_dynamic(&spec.spark_conf) {
            0
        } else {
            given.max_executors
        },
        ..given
    }
}

fn ending(report: &Report, reason: Reason, message: &str) -> Transition {
    let unknown = ItemStatus::default();
    let driver = report.record.item(DRIVER_ITEM).unwrap_or(&unknown);
    let state = match reason {
        Reason::Completed => Summary::Succeeded,
        Reason::StartTimeout if driver.started_at.is_none() => Summary::DriverStartTimedOut,
        Reason::ReadyTimeout if driver.ready_at.is_none() => Summary::DriverReadyTimedOut,
        Reason::StartTimeout | Reason::ReadyTimeout => Summary::ExecutorsStartTimedOut,
        Reason::ItemRefused
        | Reason::NameTaken
        | Reason::PendingTimeout
        | Reason::ProvisioningFailed => Summary::SchedulingFailure,
        Reason::Disrupted | Reason::Preempted | Reason::RoomLost | Reason::Suspended => {
            Summary::DriverEvicted
        }
        // As for a driver that outgrew its storage limit.
        Reason::ItemFailed if driver.last_failures.iter().any(|f| f.reason == "Evicted") => {
            Summary::DriverEvicted
        }
        _ => Summary::Failed,
    };
    let message = if state == Summary::Succeeded {
        "the driver has succeeded".into()
    } else {
        with_executor_failures(without_refusal(message), report.record)
    };
    Transition {
        driver: driver_status(report),
        ..Transition::new(state, report.record.since, message)
    }
}

fn driver_status(report: &Report) -> Value {
    let status = report
        .item(DRIVER_ITEM)
        .and_then(|(_, seen)| Template::new(&seen.tree()["status"]).tree().ok());
    let mut status = status.unwrap_or_default();
    for list in ["initContainerStatuses", "containerStatuses"] {
        for container in status
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            for end in ["/state/terminated", "/lastState/terminated"] {
                // It can be the end of the log, with whatever credentials that holds.
                container
                    .pointer_mut(end)
                    .and_then(Value::as_object_mut)
                    .map(|end| end.remove("message"));
            }
        }
    }
    status
}

/// Enters what follows the last attempt's outcome.
fn close(report: &Report, journal: &mut Journal) {
    let (record, observed, retain) = (report.record, report.observed, report.spec.retain);
    // Wait until the driver's finalizer is gone, which happens once the outcome is stored. A watcher then sees the
    // outcome as the current state before the closing one.
    let is_guarded = observed
        .objects
        .iter()
        .any(|object| object.finalizer.is_some());
    if is_guarded || observed.creating || observed.pods.iter().any(|pod| pod.is_live()) {
        return;
    }
    // Repeat the outcome in the closing state's message, since some clients show only the last state.
    let outcome = journal.outcome().map(|outcome| {
        format!(
            "it ended as {:?}: {}",
            outcome.state,
            without_refusal(&outcome.message)
        )
    });
    let closing = |state| Transition::new(state, report.now, outcome.clone().unwrap_or_default());
    let has_objects = journal.attempt_id() < record.attempt;
    let is_retained = has_objects
        && (retain.policy == RetainPolicy::Always
            || (retain.policy == RetainPolicy::OnFailure && record.state == State::Failed));
    if is_retained {
        journal.enter(closing(Summary::TerminatedWithoutReleaseResources));
    }
    if observed.objects.is_empty() && (!is_retained || retain.duration.is_some()) {
        journal.enter(closing(Summary::ResourceReleased));
    }
}

/// Why an attempt that has not ended is where it is.
fn explanation(report: &Report, stage: Stage) -> String {
    let record = report.record;
    let message = without_refusal(&record.message).to_owned();
    let own = match record.retry_at {
        Some(at) => format!("it goes back in line at {at}"),
        None if stage >= Stage::Initializing && record.item(EXECUTORS_ITEM).is_some() => {
            causes::joined([
                Some(format!("ready executors: {}", ready_executors(report))),
                causes::trouble(record),
            ])
        }
        None => message,
    };
    let own = if record.state.is_active() {
        with_executor_failures(&own, record)
    } else {
        own
    };
    causes::joined([edits::invalid_edit(record).cloned(), Some(own)])
}
