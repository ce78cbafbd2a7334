//! Failures that an item's pods show, in addition to those that its own rules find. An evicted pod does not count as
//! failed here.

use std::sync::Arc;

use muster_api::{ItemState, ItemStatus, PodFailure, Reason, Span, Time, Why, WrapperStatus};
use serde_json::json;

use super::{ObservedItem, StepInput, size};
use crate::item::Item;
use crate::view::Pod;

/// How long the watch of pods may lag behind that of their item's object.
const POD_LAG: Span = Span::seconds(30);
/// How long a Job that has given up gets to stop its pods.
const JOB_STOP_TIMEOUT: Span = Span::seconds(600);

/// Whether to put off recording an item's failure until the pod watch has caught up. Only the pods tell an eviction,
/// which is retried for free, from a failure of the work.
///
/// A Job fails only once all its pods have ended or are stopping. Other kinds fail with their first pod.
pub fn awaits_pods(
    input: &StepInput,
    item: &Item,
    seen: &ObservedItem,
    status: &mut ItemStatus,
) -> bool {
    let looks_healthy =
        |pod: &Arc<Pod>| pod.is_ungated() && pod.deleted.is_none() && pod.failure.is_none();
    let pods_lag = match seen.progress() {
        Some(_) => seen.pods.iter().any(looks_healthy),
        None => !seen.pods.is_empty() && seen.pods.iter().all(looks_healthy),
    };
    let (clock, failed_by_own_rules) = (
        input.clock,
        !item.is_pod() && !item.is_wrapper && seen.is_finished() == Some(true),
    );
    pods_lag
        && failed_by_own_rules
        && !clock.passed(*status.failing_since.get_or_insert(clock.now) + POD_LAG)
}

/// Treats a Job as failed if it has had the condition FailureTarget for too long. The Job controller sets Failed only
/// once all pods have stopped, which can take days.
pub fn stuck_job_failure(input: &StepInput, item: &Item, seen: &ObservedItem) -> Option<String> {
    seen.progress()?;
    let mut conditions = seen.tree()["status"]["conditions"].as_array()?.iter();
    let target = conditions.find(|it| it["type"] == "FailureTarget" && it["status"] == "True")?;
    item.failure(&json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}))?;
    let since = Time::try_from(target["lastTransitionTime"].as_str()?.to_owned()).ok()?;
    let limit = input.clock.expired(Some(since), Some(JOB_STOP_TIMEOUT))?;
    Some(format!(
        "it gave up ({}), and its pods have not stopped within {limit}",
        target["reason"].as_str()?
    ))
}

fn failures(seen: &ObservedItem) -> impl Iterator<Item = &PodFailure> {
    seen.pods
        .iter()
        .filter(|pod| pod.loss.is_none())
        .filter_map(|pod| pod.failure.as_ref())
}

/// Fails the item if one of its pods failed longer ago than `timeouts.failure`, and was not replaced or has a final
/// exit code.
pub fn unreplaced_failure(
    input: &StepInput,
    item: &Item,
    seen: &ObservedItem,
    status: &ItemStatus,
) -> Option<Why> {
    let timeout = input.timeouts.failure.filter(|_| !item.is_wrapper)?;
    let codes = &input.spec.restart.exit_codes;
    let fatal = failures(seen)
        .filter(|failure| failure.exit_code.is_some_and(|code| codes.is_final(code)))
        .min();
    let healthy = seen
        .pods
        .iter()
        .filter(|pod| pod.is_live() && pod.failure.is_none())
        .count() as u32;
    let needed: u32 = item
        .groups
        .iter()
        .map(|group| size::needed(item, group, seen))
        .sum();
    let has_enough = healthy >= needed && seen.is_finished() != Some(true);
    let is_replaced =
        has_enough || healthy.saturating_add(status.pods.succeeded) >= item.expected_pods();
    let failure = fatal.or(failures(seen).max().filter(|_| !is_replaced))?;
    let since = if fatal.is_some() {
        failure.at
    } else {
        input.clock.excluding_downtime(failure.at)
    };
    let limit = input.clock.expired(Some(since), Some(timeout))?;
    let code = failure
        .exit_code
        .map(|code| format!(" with exit code {code}"))
        .unwrap_or_default();
    let detail = if fatal.is_some() {
        String::new()
    } else {
        format!(", and was not replaced within {limit}")
    };
    Some(Why::new(
        Reason::ItemFailed,
        format!("pod {} failed{code}{detail}", failure.pod),
    ))
}

/// An exit code of a failed item's pods that rules out a retry.
pub fn final_code(input: &StepInput, record: &WrapperStatus, reason: Reason) -> Option<i32> {
    let failed = input
        .items(record)
        .filter(|(.., status)| status.state == ItemState::Failed);
    // Look in the record too: the item's controller may have deleted the pod that failed.
    let ends =
        failed.flat_map(|(_, seen, status)| failures(seen).chain(status.last_failures.last()));
    let mut codes = ends
        .filter_map(|failure| failure.exit_code)
        .filter(|_| reason == Reason::ItemFailed);
    codes.find(|code| input.spec.restart.exit_codes.is_final(*code))
}
