//! Steps one item within an attempt. Once an item is complete or has failed, it stays so.

use std::cmp::Ordering;

use muster_api::{ItemState, ItemStatus, OnMissing, PODS, PodCounts, Reason, Resources, Time, Why};

use super::pods::{pods_state, trouble};
use super::{ObjectState, ObservedItem, StepInput, failing, lost_pods, size};
use crate::item::Item;
use crate::view::{Gate, Object, Phase};

const LAST_FAILURES: usize = 5;
const UNGATED: &str = "some of its pods lack the scheduling gate muster.dev/admission, so they are charged but not held";

/// Whether nothing waits for the item any more.
pub fn is_done(item: &Item, status: &ItemStatus) -> bool {
    status.state == ItemState::Complete
        || (status.state == ItemState::Missing && item.on_missing == OnMissing::Ignore)
}

pub fn set(status: &mut ItemStatus, state: ItemState, why: Why, now: Time) {
    (status.state, status.reason, status.message) = (state, why.reason, why.message);
    status.finished_at = matches!(state, ItemState::Complete | ItemState::Failed).then_some(now);
}

pub fn advance(input: &StepInput, item: &Item, seen: &ObservedItem, status: &mut ItemStatus) {
    let now = input.clock.now;
    // Pod counts are stored with a delay. After a restart, the state Running may be the only sign that the item has had
    // pods.
    let came_up = status.state == ItemState::Running && item.expected_pods() > 0;
    let had_pods = came_up || status.pods != PodCounts::default() || !seen.pods.is_empty();
    record_pods(item, seen, status);
    if item.idle_timeout.is_some() {
        status.idle_since = status
            .idle_since
            .or(had_pods.then_some(now))
            .filter(|_| !input.has_awaited_pods(seen));
    }
    if status.state == ItemState::Missing && item.on_missing == OnMissing::Recreate {
        // Recreate the object only once the old one is gone, or the old one would be mistaken for the new, which has
        // the same name.
        if matches!(seen.object_state, ObjectState::Absent) {
            (status.uid, status.due_at) = (String::new(), Some(now));
            set(
                status,
                ItemState::Pending,
                Why::new(Reason::Creating, ""),
                now,
            );
        }
        return;
    }
    if status.state.is_over() {
        return;
    }
    let (state, why) = match (&seen.object_state, seen.object()) {
        (ObjectState::Refused(why), _) if item.optional => (ItemState::Pending, why.clone()),
        (ObjectState::Refused(why), _) => (ItemState::Failed, why.clone()),
        _ if status.due_at.is_none() => return,
        (_, Some(object)) => {
            status.uid = object.uid.to_string();
            result(input, item, seen, object, status)
                .filter(|(state, _)| {
                    *state != ItemState::Failed || !failing::awaits_pods(input, item, seen, status)
                })
                .or_else(|| {
                    Some((
                        ItemState::Failed,
                        failing::unreplaced_failure(input, item, seen, status)?,
                    ))
                })
                .unwrap_or_else(|| pods_state(input, item, seen, status))
        }
        _ if item.target.is_none() => pods_state(input, item, seen, status),
        (ObjectState::Absent, _) if !status.uid.is_empty() => missing(item, status),
        (ObjectState::Delayed(message), _) => {
            (ItemState::Pending, Why::new(Reason::Creating, message))
        }
        _ => return,
    };
    set(status, state, why, now);
    let is_held_up = |short: size::Short| !short.waiting.is_empty() || seen.cause.is_some();
    let is_short = state == ItemState::Running
        && (size::short_groups(item, seen, status).any(is_held_up)
            || lost_pods::awaits_replacement(item, seen, status));
    status.short_since = is_short.then(|| status.short_since.unwrap_or(now));
    if state == ItemState::Running {
        status.started_at = status.started_at.or(item.makes_pods().then_some(now));
    }
    let ready = seen
        .pods
        .iter()
        .filter(|pod| pod.ready && pod.is_staying())
        .count() as u32;
    if state != ItemState::Pending
        && item
            .readiness
            .is_some_and(|readiness| ready >= readiness.pods)
    {
        status.ready_at.get_or_insert(now);
    }
}

/// Copies into the record what must be known after the pods are gone: their counts, failures and real size, and an
/// eviction whose pod has not been replaced.
fn record_pods(item: &Item, seen: &ObservedItem, status: &mut ItemStatus) {
    let before = status.pods;
    status.pods = seen.pod_counts();
    status.pods.succeeded = status.pods.succeeded.max(before.succeeded);
    status.pods.failed = status
        .pods
        .failed
        .max(before.failed.saturating_add(seen.failures.len() as u32));
    let failures = seen
        .failures
        .iter()
        .chain(seen.pods.iter().filter_map(|pod| pod.failure.as_ref()));
    for failure in failures {
        status.last_failures.retain(|known| {
            (&known.pod, known.at) != (&failure.pod, failure.at)
                && (known.pod != failure.pod || known.exit_code.is_some())
        });
        status.last_failures.insert(
            status
                .last_failures
                .partition_point(|known| known < failure),
            failure.clone(),
        );
        status
            .last_failures
            .drain(..status.last_failures.len().saturating_sub(LAST_FAILURES));
    }

    let ungated = seen
        .joining
        .iter()
        .any(|(pod, _)| pod.gate == Gate::Open)
        .then_some(UNGATED);
    for warning in seen
        .warnings
        .iter()
        .take(3)
        .map(String::as_str)
        .chain(ungated)
    {
        if !status
            .warnings
            .iter()
            .any(|known| warning.starts_with(known.trim_end_matches('.')))
        {
            status.warnings.push(warning.to_owned());
        }
    }
    for group in &mut status.task_groups {
        let mut largest = Resources::from(&group.observed_request);
        seen.pods
            .iter()
            .filter(|pod| pod.is_in(&group.name))
            .for_each(|pod| largest.raise_to(pod.info.requests()));
        let largest = largest.without(PODS);
        if !Resources::from(&group.request).covers(&largest) {
            group.observed_request = largest.to_list();
        }
    }
    // A nested wrapper handles the loss of a pod by its own restart policy, so the outer one records none.
    let losses = status
        .lost_pod
        .iter()
        .chain(seen.pods.iter().filter_map(|pod| pod.loss.as_ref()));
    let started =
        (seen.pods.iter()).filter(|pod| pod.loss.is_none() && pod.phase != Phase::Pending);
    // Times are in whole seconds. A pod from the second of the loss may be the lost pod's sibling.
    let is_whole = || started.clone().count() as u32 >= item.expected_pods();
    let replaced =
        |at| (started.clone()).any(|pod| pod.created > at || (pod.created == at && is_whole()));
    status.lost_pod = losses
        .max_by_key(|loss| loss.at)
        .filter(|loss| !item.is_wrapper && !replaced(loss.at))
        .cloned();
}

/// How the object has ended, if it has.
fn result(
    input: &StepInput,
    item: &Item,
    seen: &ObservedItem,
    object: &Object,
    status: &ItemStatus,
) -> Option<(ItemState, Why)> {
    let (failure, completion) = if item.has_rules() {
        (item.failure(seen.tree()), item.completion(seen.tree()))
    } else {
        (None, None)
    };
    let failure = failure.or_else(|| failing::stuck_job_failure(input, item, seen));
    let pod = seen.pods.iter().find(|pod| pod.uid == object.uid);
    if let Some(pod) = pod.filter(|_| object.deleting) {
        // Use the pod's result only if it ended before it was deleted. Otherwise its exit code comes from the signal,
        // not the work.
        let own_end = match pod.end_to_deletion {
            Some(Ordering::Less) | None => true,
            Some(Ordering::Equal) => failure.is_none(),
            Some(Ordering::Greater) => false,
        };
        if pod.loss.is_some() || !own_end {
            return Some(missing(item, status));
        }
        // Wait out the grace period: the pod may have ended by itself just before, and its kubelet has yet to report
        // that.
        let may_yet_report = pod.is_live()
            && pod
                .deleted
                .is_some_and(|deadline| !input.clock.passed(deadline));
        if may_yet_report && failure.is_none() && completion.is_none() {
            return None;
        }
    }
    match (failure, completion) {
        (Some(cause), _) => {
            let trouble = trouble(
                seen.pods
                    .iter()
                    .map(|pod| &**pod)
                    .filter(|pod| pod.phase == Phase::Failed),
            );
            let cause = format!(
                "{object} failed: {cause}{}",
                trouble
                    .map(|words| format!("; {words}"))
                    .unwrap_or_default()
            );
            Some((
                ItemState::Failed,
                attribute_failure(status, Reason::ItemFailed, cause),
            ))
        }
        (None, Some(cause)) => Some((ItemState::Complete, Why::new(Reason::Completed, cause))),
        (None, None) => object.deleting.then(|| missing(item, status)),
    }
}

/// If the item had lost a pod to an eviction or a node failure, reports that as the reason, since it decides the retry.
fn attribute_failure(status: &ItemStatus, reason: Reason, message: String) -> Why {
    match &status.lost_pod {
        Some(loss) => Why::new(loss.reason, format!("{message}; {}", loss.message)),
        None => Why::new(reason, message),
    }
}

fn missing(item: &Item, status: &ItemStatus) -> (ItemState, Why) {
    let message = format!("{} {} was deleted", status.kind, status.object_name);
    let why = if item.is_pod() {
        attribute_failure(status, Reason::ItemMissing, message)
    } else {
        Why::new(Reason::ItemMissing, message)
    };
    (ItemState::Missing, why)
}
