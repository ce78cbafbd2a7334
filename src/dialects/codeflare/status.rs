//! The record as phases, conditions and component status.
//!
//! Kueue gives the quota of an evicted AppWrapper to others once QuotaReserved is False, and that of a failed one once
//! ResourcesDeployed is. So both stay True until nothing of the attempt is left.

use muster_api::{
    Condition, ItemState, ItemStatus, Reason, Span, State, WrapperStatus, is_default,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pod_sets;
use super::tolerance::Tolerance;
use super::wire::{PodSet, Spec};
use crate::read::text;
use crate::{Report, causes, read_spec, read_status};

pub const QUOTA_RESERVED: &str = "QuotaReserved";
pub const DEPLOYED: &str = "ResourcesDeployed";
pub const PODS_READY: &str = "PodsReady";
pub const UNHEALTHY: &str = "Unhealthy";
const DELETING: &str = "DeletingResources";

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Suspended, Resuming, Running, Resetting, Suspending, Succeeded or Failed. It is also Suspended while it waits.
    phase: String,
    /// How many retries it has used.
    #[serde(skip_serializing_if = "is_default")]
    resetting_count: u32,
    /// QuotaReserved, ResourcesDeployed, PodsReady, Unhealthy and DeletingResources.
    conditions: Vec<Condition>,
    /// Where each component stands, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    component_status: Vec<ComponentStatus>,
    /// Muster's own record, with the reason for a wait.
    wrapper: Option<WrapperStatus>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct ComponentStatus {
    /// The name of its object, once that has been created.
    name: String,
    /// Its kind, once it has been created.
    kind: String,
    /// Its API group and version, once it has been created.
    api_version: String,
    /// Its pod sets, declared or inferred.
    pod_sets: Vec<PodSet>,
    /// ResourcesDeployed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Suspended,
    Resuming,
    Running,
    Resetting,
    Suspending,
    Succeeded,
    Failed,
}

/// The condition of this type in a status, if it is True.
pub fn true_condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    status["conditions"]
        .as_array()?
        .iter()
        .find(|condition| condition["type"] == name && condition["status"] == "True")
}

/// Why the last attempt ended, while another is to follow with no suspension between them.
fn reset(record: &WrapperStatus) -> Option<(Reason, &str)> {
    let last = record
        .history
        .last()
        .filter(|_| matches!(record.state, State::Requeuing | State::Pending))?;
    let is_reset = !matches!(
        last.reason,
        Reason::Suspended | Reason::Preempted | Reason::ProvisioningFailed
    ) && record.queued_at < Some(last.ended_at);
    is_reset.then_some((last.reason, &last.message))
}

fn phase(record: &WrapperStatus, remains: bool) -> Phase {
    match record.state {
        State::Completed => Phase::Succeeded,
        State::Failed => Phase::Failed,
        State::Starting
            if record
                .items
                .iter()
                .any(|item| item.state == ItemState::Pending) =>
        {
            Phase::Resuming
        }
        state if state.is_active() => Phase::Running,
        _ if reset(record).is_some() => Phase::Resetting,
        _ if remains => Phase::Suspending,
        _ => Phase::Suspended,
    }
}

/// What is wrong, as the API's reason and Muster's message.
fn unhealthy_reason(record: &WrapperStatus) -> Option<(&'static str, String)> {
    if record.state.is_active() {
        let failures = record
            .items
            .iter()
            .filter_map(|item| item.last_failures.last());
        let failure = failures
            .max()
            .filter(|_| record.below_min_available_since.is_some())?;
        return Some(("FoundFailedPods", format!("pod {} has failed", failure.pod)));
    }
    let (reason, message) = reset(record)
        .or((record.state == State::Failed).then_some((record.reason, &record.message)))?;
    let has_failed_itself =
        |item: &ItemStatus| item.state == ItemState::Failed && item.kind != "Pod";
    let reason = match reason {
        Reason::InvalidSpec | Reason::ItemRefused | Reason::NameTaken => "CreateFailed",
        Reason::ItemMissing => "MissingComponent",
        Reason::ItemFailed if record.items.iter().any(has_failed_itself) => "FailedComponent",
        Reason::ItemFailed | Reason::Disrupted | Reason::NodeFailure => "FoundFailedPods",
        Reason::NodeUnhealthy => "AutopilotNoExecute",
        Reason::RunTimeout => "RunTimeout",
        Reason::PendingTimeout => "PendingTimeout",
        _ => "InsufficientPodsReady",
    };
    Some((reason, message.to_owned()))
}

fn deletion(report: &Report, remains: bool) -> Option<Condition> {
    let record = report.record;
    let is_going = report.observed.objects.iter().all(|object| object.deleting);
    let delay =
        || Tolerance::read(&report.object.meta.annotations, &mut Vec::new()).deletion_on_failure;
    match record.state {
        _ if record.attempt == 0 || record.state.is_active() => None,
        _ if !remains => Some(Condition::new(DELETING, false, "DeletionComplete", "")),
        State::Completed if !is_going => None,
        State::Failed if !is_going && !report.spec.suspend && delay() > Span::ZERO => {
            Some(Condition::new(DELETING, false, "DeletionPaused", ""))
        }
        _ => Some(Condition::new(
            DELETING,
            true,
            "DeletionInitiated",
            &causes::refusal(report).unwrap_or_default(),
        )),
    }
}

fn conditions(report: &Report, phase: Phase, remains: bool) -> Vec<Condition> {
    let record = report.record;
    let is_active = record.state.is_active();
    let cause = if is_active {
        "Resuming".into()
    } else {
        format!("{phase:?}")
    };
    let is_reserved = match phase {
        Phase::Succeeded => false,
        // Kueue keeps its quota for it through a reset, and Muster does not.
        Phase::Resetting
            if record
                .backend
                .as_ref()
                .is_some_and(|backend| backend.integrated) =>
        {
            true
        }
        _ => is_active || remains,
    };
    let wait = if is_reserved || record.state.is_final() {
        ""
    } else {
        &record.message
    };
    let is_ready = phase == Phase::Succeeded
        || (is_active
            && record.state != State::Starting
            && record.below_min_available_since.is_none());
    let readiness = match phase {
        _ if is_ready => "SufficientPodsReady",
        Phase::Running => "InsufficientPodsReady",
        _ => &cause,
    };
    let health = match unhealthy_reason(record) {
        Some((reason, message)) => Condition::new(UNHEALTHY, true, reason, &message),
        None if matches!(phase, Phase::Running | Phase::Succeeded) => {
            Condition::new(UNHEALTHY, false, "FoundNoFailedPods", "")
        }
        None => Condition::new(UNHEALTHY, false, &cause, ""),
    };
    let has_trouble = causes::trouble(record)
        .or_else(|| causes::refusal(report))
        .is_some();
    let lag = if is_active && (has_trouble || (phase == Phase::Running && !is_ready)) {
        &record.message
    } else {
        ""
    };
    let always = [
        Condition::new(QUOTA_RESERVED, is_reserved, &cause, wait),
        Condition::new(DEPLOYED, is_active || remains, &cause, ""),
        Condition::new(PODS_READY, is_ready, readiness, lag),
        health,
    ];
    always
        .into_iter()
        .chain(deletion(report, remains))
        .collect()
}

/// The pod sets of each component. Empty if one cannot be resolved, or Kueue would reserve quota for only a part of the
/// AppWrapper.
fn all_pod_sets(report: &Report) -> Vec<Vec<PodSet>> {
    let components = read_spec::<Spec>(report.object)
        .map(|spec| spec.components)
        .unwrap_or_default();
    let sets = components
        .iter()
        .map(|one| pod_sets::resolve(&one.template.tree().ok()?, &one.pod_sets).ok());
    sets.collect::<Option<_>>().unwrap_or_default()
}

fn deployment(item: &ItemStatus, exists: bool, was_created: bool) -> Option<Condition> {
    let condition = |holds, reason, message| Condition::new(DEPLOYED, holds, reason, message);
    match item.state {
        _ if exists => Some(condition(true, "ComponentCreatedSuccessfully", "")),
        ItemState::Failed if item.uid.is_empty() => {
            Some(condition(false, "ComponentCreationErrored", &item.message))
        }
        ItemState::Pending if item.due_at.is_some() => Some(Condition {
            status: "Unknown".into(),
            ..condition(false, "ComponentCreationInitiated", &item.message)
        }),
        // The misspelling is the original API's.
        _ => was_created.then(|| condition(false, "CompononetDeleted", "")),
    }
}

pub fn report(report: &Report) -> Status {
    let (record, generation) = (report.record, report.object.meta.generation);
    let before: Status = read_status(report.object)
        .ok()
        .flatten()
        .unwrap_or_default();
    let remains = report.observed.leftover().is_some();
    let phase = phase(record, remains);
    let mut components = before.component_status;
    let is_current = before.wrapper.is_some()
        && before
            .conditions
            .first()
            .is_some_and(|condition| condition.observed_generation == generation);
    if !is_current {
        let sets = all_pod_sets(report);
        components.resize_with(sets.len(), ComponentStatus::default);
        components
            .iter_mut()
            .zip(sets)
            .for_each(|(component, sets)| component.pod_sets = sets);
    }
    for ((component, item), seen) in components
        .iter_mut()
        .zip(&record.items)
        .zip(&report.observed.items)
    {
        if !item.uid.is_empty() {
            component.name.clone_from(&item.object_name);
            component.kind.clone_from(&item.kind);
            component.api_version.clone_from(&item.api_version);
        }
        let is_coming = record.state.is_active()
            && matches!(item.state, ItemState::Starting | ItemState::Running);
        let condition = deployment(
            item,
            seen.object().is_some() || is_coming,
            !component.name.is_empty(),
        );
        component.conditions = Condition::dated(
            Vec::from_iter(condition),
            &component.conditions,
            generation,
            report.now,
        );
    }
    Status {
        phase: format!("{phase:?}"),
        resetting_count: record.retries,
        conditions: Condition::dated(
            conditions(report, phase, remains),
            &before.conditions,
            generation,
            report.now,
        ),
        component_status: components,
        wrapper: Some(record.clone()),
    }
}

/// Whether a status without a record shows that a run is still to come.
pub fn is_to_run(status: &Value) -> bool {
    matches!(
        text(&status["phase"]),
        "" | "Suspended" | "Suspending" | "Resuming" | "Resetting"
    )
}
