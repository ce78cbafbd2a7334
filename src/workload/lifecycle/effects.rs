//! What must be done so that the cluster matches a stored record. Every effect is safe to repeat.

use std::sync::Arc;

use muster_api::{
    ItemState, ItemStatus, OnMissing, RetainPolicy, Role, Span, State, Time, WrapperStatus,
};

use super::{ItemView, ObjectState, ObservedItem, StepInput, existing};
use crate::item::{Item, Source, is_cleanup_pod, size_field};
use crate::plain::Edit;
use crate::view::{Object, Pod};

/// How long the garbage collector gets to delete the pods of deleted items, which saves Muster a write for each.
const GC_GRACE: Span = Span::seconds(2);
/// How long a finished item gets to stop its own pods.
const STOP_GRACE: Span = Span::seconds(5);
/// How long pods get to end once their `madeBy` item is complete.
const GRACE_AFTER_MAKER: Span = Span::seconds(30);

/// One request to the API server. Items and groups are identified by their position.
#[derive(Clone, Debug)]
pub enum Effect {
    Create(usize),
    /// A dry run, so that a faulty later item is found before the earlier ones have run.
    Check(usize),
    /// A live read.
    Read(usize),
    /// Labels a pod as a member of an item's group.
    Join(Arc<Pod>, usize, usize),
    /// Sets the field of an item's spec that says how many pods it makes.
    Grow(Arc<Object>, &'static str, u32),
    /// Suspends or resumes the user's own object.
    Edit(Arc<Object>, Edit),
    /// Resumes an item's object that was created suspended, once the pod templates of its child have the gate.
    GateAndResume(Arc<Object>),
    /// Deletes a pod of the user's own object, without a Job counting that as a failure.
    StopPod(Arc<Pod>),
    Delete(Arc<Object>),
    /// Removes the finalizer that kept an object until its result was stored.
    RemoveFinalizer(Arc<Object>),
    DeletePod(Arc<Pod>),
    DeleteWrapper,
}

pub fn effects(input: &StepInput, record: &WrapperStatus) -> Vec<Effect> {
    if input.validated.existing().is_some() {
        return effects_on_existing(input, record);
    }
    let mut effects = Vec::new();
    if record.state.is_active() {
        attempt_effects(input, record, &mut effects);
    }
    // After a relist, the watch may never report an object that was created and deleted meanwhile. Read it live, or the
    // wrapper would wait for ever for it to go.
    for (index, (_, seen, status)) in input.items(record).enumerate() {
        if let ObjectState::LastSeen(object, due) = &seen.object_state
            && status.state.is_over()
            && object.as_item().is_some()
            && input.clock.passed(*due + GC_GRACE)
        {
            effects.push(Effect::Read(index));
        }
    }
    let removing = remove_objects(input, record, &mut effects);
    // Delete no pod while an item's object is still to be deleted: that object's controller would only replace the pod.
    for pod in input
        .observed
        .pods
        .iter()
        .filter(|pod| pod.is_staying() && !removing)
    {
        if !is_cleanup_pod(pod)
            && deletion_deadline(input, record, pod)
                .is_some_and(|deadline| input.clock.passed(deadline))
        {
            effects.push(Effect::DeletePod(pod.clone()));
        }
    }
    let ttl = input
        .spec
        .ttl_seconds_after_finished
        .filter(|_| record.state.is_final());
    if ttl.is_some_and(|seconds| input.clock.passed(record.since + Span::seconds(seconds))) {
        effects.push(Effect::DeleteWrapper);
    }
    effects
}

fn effects_on_existing(input: &StepInput, record: &WrapperStatus) -> Vec<Effect> {
    let Some(seen) = input.observed.items.first() else {
        return Vec::new();
    };
    let joining = seen
        .joining
        .iter()
        .filter(|_| existing::may_run(input, record));
    let edit = seen.object().cloned().zip(existing::edit(input, record));
    let stopped = existing::pods_to_stop(input, record);
    joining
        .map(|(pod, group)| Effect::Join(pod.clone(), 0, *group))
        .chain(edit.map(|(object, edit)| Effect::Edit(object, edit)))
        .chain(stopped.into_iter().map(Effect::StopPod))
        .collect()
}

/// Adds the deletions and finalizer removals that are due. Returns whether any object is still to be deleted.
fn remove_objects(input: &StepInput, record: &WrapperStatus, effects: &mut Vec<Effect>) -> bool {
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for object in &input.observed.objects {
        let part = input
            .items(record)
            .find(|(_, seen, _)| seen.object().is_some_and(|own| own.uid == object.uid));
        let awaited =
            record.state.is_active() && part.is_some_and(|(.., status)| !status.state.is_over());
        if object.finalizer.is_some() && !awaited {
            effects.push(Effect::RemoveFinalizer(object.clone()));
        }
        if !object.deleting && !part.is_some_and(|part| keeps_object(input, record, part)) {
            let goes_first =
                part.is_some_and(|(item, ..)| item.retain == Some(RetainPolicy::Never));
            if goes_first { &mut first } else { &mut rest }.push(Effect::Delete(object.clone()));
        }
    }
    let removing = !first.is_empty() || !rest.is_empty();
    if first.is_empty() || input.clock.passed(record.since + GC_GRACE) {
        first.append(&mut rest);
    }
    effects.append(&mut first);
    removing
}

/// When a live pod is to be deleted, if ever.
fn deletion_deadline(input: &StepInput, record: &WrapperStatus, pod: &Pod) -> Option<Time> {
    match input
        .items(record)
        .find(|(.., status)| pod.is_of(record.attempt, &status.name))
    {
        // Delete pods that outlive their complete item, such as an MPIJob's workers: the next item needs their
        // resources.
        Some((item, seen, status))
            if record.state.is_active()
                && status.state == ItemState::Complete
                && item.role != Role::Hold
                && !input.spec.retain.running_tasks
                && seen.is_finished() == Some(true) =>
        {
            Some(status.finished_at? + STOP_GRACE)
        }
        Some((item, ..)) if record.state.is_active() => {
            let maker = &record.items[item.made_by.filter(|_| pod.is_ungated())?];
            Some(maker.finished_at? + GRACE_AFTER_MAKER)
        }
        Some((item, _, status)) if runs_on(input, record, item, status) => None,
        Some((.., status)) if record.state.is_final() && status.state != ItemState::Stopped => {
            Some(record.since + STOP_GRACE)
        }
        _ => Some(record.since + GC_GRACE),
    }
}

fn attempt_effects(input: &StepInput, record: &WrapperStatus, effects: &mut Vec<Effect>) {
    let parts = input.items(record);
    let is_wanted = |item: &Item, status: &ItemStatus| {
        item.target.is_some() && status.due_at.is_some() && status.state == ItemState::Pending
    };
    // Create the items without pods first, since pods mount ConfigMaps and look up Services as they start.
    let podless_items_exist = !parts
        .clone()
        .any(|(item, _, status)| item.is_awaited(status) && !item.makes_pods());
    for (index, (item, seen, status)) in parts.enumerate() {
        effects.extend(
            seen.joining
                .iter()
                .map(|(pod, group)| Effect::Join(pod.clone(), index, *group)),
        );
        let to_recreate =
            status.state == ItemState::Missing && item.on_missing == OnMissing::Recreate;
        if item.target.is_none() || (status.state.is_over() && !to_recreate) {
            continue;
        }
        match &seen.object_state {
            ObjectState::Unknown if status.due_at.is_none() && record.state == State::Starting => {
                effects.push(Effect::Check(index));
            }
            ObjectState::LastSeen(_, due) if input.clock.passed(*due) => {
                effects.push(Effect::Read(index))
            }
            // A later generation that is suspended is the user's doing.
            ObjectState::Present(object)
                if item.target.as_ref().is_some_and(|own| own.starts_suspended)
                    && seen.tree()["metadata"]["generation"] == 1 =>
            {
                effects.push(Effect::GateAndResume(object.clone()))
            }
            ObjectState::Present(object) => effects.extend(
                growth(item, seen).map(|(field, size)| Effect::Grow(object.clone(), field, size)),
            ),
            ObjectState::LastSeen(..) => {}
            ObjectState::Refused(_) if !item.optional => {}
            _ if is_wanted(item, status) => {
                effects.extend(
                    (podless_items_exist || !item.makes_pods()).then_some(Effect::Create(index)),
                );
            }
            ObjectState::Unknown if !status.uid.is_empty() => effects.push(Effect::Read(index)),
            _ => {}
        }
    }
}

/// The field and new size by which to scale an elastic item. The size doubles only once all current pods are past the
/// gate, so that few pods ever wait there.
fn growth(item: &Item, seen: &ObservedItem) -> Option<(&'static str, u32)> {
    let (field, group) = (
        size_field(&seen.object()?.kind)?,
        item.groups
            .iter()
            .find(|group| matches!(group.source, Source::Path(_)))?,
    );
    let size = u32::try_from(seen.tree()["spec"][field].as_u64()?).ok()?;
    let completions = seen
        .progress()
        .filter(|_| !seen.tree()["spec"]["completions"].is_null());
    let most = group
        .max_member?
        .min(completions.map_or(u32::MAX, |progress| progress.remaining));
    let members = seen
        .pods
        .iter()
        .filter(|pod| pod.is_ungated() && pod.deleted.is_none())
        .count();
    (size < most && members >= size as usize)
        .then(|| (field, size.saturating_mul(2).clamp(1, most)))
}

fn is_retained(input: &StepInput, record: &WrapperStatus, item: &Item) -> bool {
    let retain = &input.spec.retain;
    let by_policy = match item.retain.unwrap_or(retain.policy) {
        RetainPolicy::Always => record.state.is_final(),
        RetainPolicy::OnFailure => record.state == State::Failed,
        RetainPolicy::Never => false,
    };
    by_policy
        && !retain
            .duration
            .is_some_and(|duration| input.clock.passed(record.since + duration))
}

/// Whether the pods of an item may go on although the wrapper has ended.
pub fn runs_on(
    input: &StepInput,
    record: &WrapperStatus,
    item: &Item,
    status: &ItemStatus,
) -> bool {
    let retain = &input.spec.retain;
    let may_run = match record.state {
        // What the user's own object leaves running at its end is the object's own choice.
        _ if item.existing.is_some() => existing::has_finished(input),
        State::Completed => retain.running_tasks && status.state == ItemState::Complete,
        State::Failed => retain.running_after_failure,
        _ => false,
    };
    may_run && record.reclaimed.is_empty() && is_retained(input, record, item)
}

/// Whether the object of one of the latest attempt's items may stay.
fn keeps_object(input: &StepInput, record: &WrapperStatus, (item, seen, status): ItemView) -> bool {
    if record.state.is_active() || runs_on(input, record, item, status) {
        return true;
    }
    let is_maker_of = |other: &Item| {
        other.name == item.name
            || other
                .made_by
                .is_some_and(|maker| record.items[maker].name == item.name)
    };
    let mut pods = input
        .items(record)
        .filter(|(other, ..)| is_maker_of(other))
        .flat_map(|(_, seen, _)| &seen.pods);
    let replaces_pods = pods.any(|pod| pod.is_live() && pod.created > record.since);
    let at_rest = seen.is_finished();
    let still_runs = match status.state {
        ItemState::Stopped => at_rest != Some(true) && (item.makes_pods() || seen.has_live_pods()),
        _ => {
            ((item.outlives_completion && at_rest != Some(true))
                || at_rest == Some(false)
                || replaces_pods)
                && input.clock.passed(record.since + STOP_GRACE)
        }
    };
    is_retained(input, record, item) && !still_runs
}
