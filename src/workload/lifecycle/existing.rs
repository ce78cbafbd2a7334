//! The rules for an item that stands for a user's own object or pods.
//!
//! Muster creates and deletes no such object. An attempt resumes it, and the end of an attempt suspends it. Pods that
//! are still at the gate belong to no attempt, and wait there for the next one.

use std::cmp::Reverse;
use std::sync::Arc;

use muster_api::{
    ItemState, ItemStatus, Labelled, PODS, Reason, Resources, Span, State, Why, WrapperStatus,
};

use super::input::START_TIMEOUT;
use super::record::enter;
use super::{ObservedItem, StepInput, driven, item, pods};
use crate::item::Item;
use crate::plain::{self, Edit, PlainKind};
use crate::view::{Gate, Phase, Pod};

/// An object whose pods are gated anyway is not suspended for this long, in case it is admitted at once.
const FIRST_CHANCE: Span = Span::seconds(3);
/// How long the controller of a suspended object gets to delete its pods. It does so without counting a failure.
const SUSPENSION_GRACE: Span = Span::seconds(30);
/// How long a pod that started without admission is left to its controller, which is being told to gate its pods.
const GATING_GRACE: Span = Span::seconds(2);
const PODS_SUCCEEDED: &str = "its pods have succeeded";

fn parts<'a>(input: &'a StepInput) -> Option<(&'a Item, &'a ObservedItem)> {
    let item = input.validated.items.first();
    item.filter(|item| item.existing.is_some())
        .zip(input.observed.items.first())
}

fn kind(seen: &ObservedItem) -> Option<&'static PlainKind> {
    plain::kind_of(&seen.object()?.kind)
}

/// Chooses a task group for each of the work's pods that has none. A pod may come with the name of its group. Otherwise
/// the labels that the group's pods get decide, and then whether the group has a slot of the pod's size.
pub fn select_groups<'a>(
    item: &Item,
    seen: &mut ObservedItem,
    pods: impl Iterator<Item = (&'a Arc<Pod>, Option<&'a str>)>,
) {
    let count = |name: &str| {
        let members = seen.pods.iter();
        members
            .filter(|pod| pod.is_live() && pod.is_in(name))
            .count()
    };
    let sizes = item.groups.iter().map(|group| group.template_request());
    let sizes: Vec<Resources> = sizes.collect();
    let mut counts = Vec::from_iter(item.groups.iter().map(|group| count(&group.name)));
    for (pod, name) in pods {
        let best = item.groups.iter().enumerate().min_by_key(|(at, group)| {
            let has = |(key, value): &(&String, &String)| pod.info.labels.label(key) == Some(value);
            let matching = group.labels.iter().filter(has).count();
            (
                name != Some(&group.name),
                group.labels.len() - matching,
                Reverse(matching),
                counts[*at] >= group.min_member as usize,
                !sizes[*at].covers(&pod.info.requests().without(PODS)),
            )
        });
        if let Some((at, _)) = best {
            counts[at] += 1;
            seen.joining.push((pod.clone(), at));
        }
    }
}

/// Whether the user's object has ended by its own rules. No further attempt could run it.
pub fn has_finished(input: &StepInput) -> bool {
    parts(input).is_some_and(|(_, seen)| seen.is_finished() == Some(true))
}

/// Whether all bare pods of an attempt that was stopped have succeeded before they could be deleted.
pub fn have_pods_succeeded(input: &StepInput, record: &WrapperStatus) -> bool {
    let is_stopped = |status: &ItemStatus| status.state == ItemState::Stopped;
    parts(input).is_some_and(|(item, seen)| {
        let succeeded = seen
            .pods
            .iter()
            .filter(|pod| pod.has_succeeded_undisturbed());
        let has_succeeded = match driven::driver_of(item) {
            Some(_) => driven::has_driver_succeeded(item, seen),
            None => {
                !seen.has_live_pods() && succeeded.count() >= item.expected_pods().max(1) as usize
            }
        };
        item.existing.as_ref().is_some_and(|work| work.is_pods())
            && record.items.iter().any(is_stopped)
            && has_succeeded
    })
}

/// Ends a wrapper whose work has finished between attempts, as when its last pod won a race with a preemption.
pub fn finish(input: &StepInput, record: &mut WrapperStatus) {
    let Some((item, seen)) = parts(input) else {
        return;
    };
    let (state, item_state, why) = match item.failure(seen.tree()) {
        Some(cause) => (
            State::Failed,
            ItemState::Failed,
            Why::new(Reason::ItemFailed, cause),
        ),
        None => (
            State::Completed,
            ItemState::Complete,
            Why::new(
                Reason::Completed,
                item.completion(seen.tree())
                    .unwrap_or(PODS_SUCCEEDED.into()),
            ),
        ),
    };
    for status in &mut record.items {
        item::set(status, item_state, why.clone(), input.clock.now);
    }
    enter(record, state, why, input.clock.now);
}

/// How bare pods have ended, once none of them is left to run.
pub fn end_of_pods(
    input: &StepInput,
    item: &Item,
    seen: &ObservedItem,
    status: &ItemStatus,
) -> Option<(ItemState, Why)> {
    item.existing.as_ref().filter(|work| work.is_pods())?;
    if driven::driver_of(item).is_some() {
        return driven::end(input, item, seen);
    }
    if input.has_awaited_pods(seen) {
        return None;
    }
    let (succeeded, needed) = (status.pods.succeeded, item.expected_pods());
    if succeeded >= needed {
        let why = Why::new(Reason::Completed, PODS_SUCCEEDED);
        return Some((ItemState::Complete, why));
    }
    let failed = seen.pods.iter().filter(|pod| pod.phase == Phase::Failed);
    let cause = pods::trouble(failed.map(|pod| &**pod)).map(|words| format!("; {words}"));
    let message = format!(
        "{succeeded} of its {needed} pods succeeded{}",
        cause.unwrap_or_default()
    );
    Some((ItemState::Failed, Why::new(Reason::ItemFailed, message)))
}

/// Whether plain work whose pods no start timeout covers still ends an attempt in which none of them can start.
pub fn gives_up_without_pods(input: &StepInput, record: &WrapperStatus) -> bool {
    parts(input).is_some_and(|(item, seen)| {
        let mut staying = seen.pods.iter().filter(|pod| pod.is_staying());
        let are_gated = staying.all(|pod| pod.gate != Gate::Open);
        let has_no_timeout = input.start_timeout() == Some(Span::ZERO);
        match kind(seen) {
            // It has no start timeout only by its user's choice. But it may have been admitted with no pods.
            Some(kind) if kind.suspend.is_some() => !has_no_timeout && item.expected_pods() == 0,
            // A back end plans no nodes, and would admit the next pod at once.
            Some(_) => has_no_timeout && (are_gated || record.backend.is_none()),
            // A bare pod that is past the gate would be lost.
            None => has_no_timeout && are_gated,
        }
    })
}

/// Work without a start timeout whose ResourceQuota lets it have no pod at all waits for the quota in its queue.
pub fn shut_out_by_quota(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let ((_, seen), status) = parts(input).zip(record.items.first())?;
    let cause = seen
        .cause
        .as_ref()
        .filter(|cause| cause.contains("exceeded quota"))?;
    let mut pods = seen
        .pods
        .iter()
        .chain(seen.joining.iter().map(|(pod, _)| pod));
    let has_none = status.reason == Reason::Blocked && !pods.any(|pod| pod.is_staying());
    let since = status.short_since.or(status.due_at).filter(|_| has_none);
    let limit = input
        .clock
        .expired_excluding_downtime(since, Some(START_TIMEOUT))?;
    let message = format!("it has had no pod for {limit}: {cause}");
    Some(Why::new(Reason::RoomLost, message))
}

/// Whether work that ran before Muster had it has yet to be charged. It is left running meanwhile.
pub fn awaits_adoption(item: &Item, seen: &ObservedItem, record: &WrapperStatus) -> bool {
    item.existing.as_ref().is_some_and(|work| work.was_running)
        && (record.attempt, record.state) == (0, State::Pending)
        && seen.joining.iter().any(|(pod, _)| pod.gate == Gate::Open)
}

/// An object that Muster found running has no gate in its templates, so its new pods start unchecked. If it makes more
/// than are booked, it must wait in its queue at its new size.
pub fn growth_past_the_gate(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let (item, seen) = parts(input)?;
    seen.object()?;
    let is_new = |pod: &Pod| pod.gate == Gate::Open && Some(pod.created) > record.first_admitted_at;
    let grown = item.groups.iter().enumerate().find(|(at, group)| {
        let joining = seen.joining_pods(*at);
        let members = seen.pods.iter().filter(|pod| pod.is_in(&group.name));
        let pods = members.chain(joining.clone());
        let started = pods.filter(|pod| pod.is_ungated() && pod.deleted.is_none());
        joining.clone().any(|pod| is_new(pod)) && started.count() > group.min_member as usize
    });
    let (_, group) = grown?;
    let message = format!(
        "it has started more than the {} pods that are booked for {:?}, without Muster's scheduling gate",
        group.min_member, group.name
    );
    Some(Why::new(Reason::RoomLost, message))
}

/// Whether the work is admitted, and waits for no new nodes.
pub fn may_run(input: &StepInput, record: &WrapperStatus) -> bool {
    record.state.is_active() && !input.awaits_first_nodes(record)
}

/// The edit that makes the object match the record.
pub fn edit(input: &StepInput, record: &WrapperStatus) -> Option<Edit> {
    let (item, seen) = parts(input)?;
    let kind = kind(seen)?;
    if has_finished(input) || awaits_adoption(item, seen, record) {
        return None;
    }
    if may_run(input, record) {
        return kind.resume(seen.tree());
    }
    let may_start_at_once = || {
        record.attempt == 0
            && kind.is_gated(seen.tree())
            && !input.clock.passed(record.since + FIRST_CHANCE)
    };
    kind.hold(seen.tree()).filter(|_| !may_start_at_once())
}

/// The pods that are to be deleted, because they run while the work may not.
pub fn pods_to_stop(input: &StepInput, record: &WrapperStatus) -> Vec<Arc<Pod>> {
    let Some((item, seen)) = parts(input).filter(|_| !may_run(input, record)) else {
        return Vec::new();
    };
    let may_stay = if has_finished(input) {
        record.reclaimed.is_empty()
    } else {
        awaits_adoption(item, seen, record) || edit(input, record).is_some()
    };
    if may_stay {
        return Vec::new();
    }
    let is_suspended = kind(seen).is_some_and(|kind| kind.is_suspended(seen.tree()));
    let is_due = |pod: &Pod| {
        let since = input.clock.excluding_downtime(record.since);
        input.clock.passed(match &pod.member {
            _ if is_suspended => since.max(pod.created) + SUSPENSION_GRACE,
            Some(_) => record.since,
            None => since.max(pod.created) + GATING_GRACE,
        })
    };
    // A bare pod that Muster has not started is not Muster's to delete.
    let strays = seen.joining.iter().filter(|_| seen.object().is_some());
    let all = input.observed.pods.iter().chain(strays.map(|(pod, _)| pod));
    all.filter(|pod| pod.gate == Gate::Open && pod.is_staying())
        .filter(|pod| is_due(pod))
        .cloned()
        .chain(driven::abandoned_executors(item, seen, record))
        .collect()
}
