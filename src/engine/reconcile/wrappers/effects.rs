//! Turns the effects of a stored record into requests. Each is safe to repeat.

use std::cell::LazyCell;

use muster_api::{Reason, Span, Why, WrapperSpec, WrapperStatus, labels};
use muster_dispatch::Dispatcher;
use muster_workload::item::{AttemptAdditions, Item, Renderer};
use muster_workload::lifecycle;
use muster_workload::lifecycle::{Effect, ObjectState, StepInput};
use muster_workload::plain::Edit;
use muster_workload::view::Pod;
use serde_json::json;
use smol_str::SmolStr;

use super::entry::Entry;
use super::{existing, item_replies, node_health, notice, saved_log};
use crate::cache::{Cache, Kinds};
use crate::protocol::{Action, Collection, Request};
use crate::reconcile::outbox::Outbox;
use crate::reconcile::{gate, removal};

/// How long the removal of a victim waits for its pods to be marked as preempted.
const MARKING_TIMEOUT: Span = Span::seconds(10);

/// Returns copies of pods for the cache: gated pods of plain work as members, and the released pods whose gates the
/// wrapper will no longer lift, marked as gated again so that they give their room back.
pub fn apply(
    entry: &mut Entry,
    input: &StepInput,
    additions: &AttemptAdditions,
    cache: &Cache,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) -> Vec<Pod> {
    let (key, record, index, kinds) = (out.key(), &*entry.record, cache.index(), cache.kinds());
    let (items, pods) = (&input.validated.items, &input.observed.pods);
    let queue_spec = dispatcher.queues().effective_spec(&record.queue);
    let renderer = Renderer {
        owner: &entry.owner,
        attempt: record.attempt,
        queue: &record.queue,
        additional_queues: &record.additional_queues,
        node_selector: &queue_spec.node_selector,
        tolerations: &queue_spec.tolerations,
        additions,
        items,
    };
    let is_removal_held =
        saved_log::save(entry, pods, out) | stop_pods(record, input, dispatcher, out);
    pods.iter()
        .for_each(|pod| gate::withdraw_nomination(pod, cache, out));
    // The outer wrapper tells the pods of an inner one.
    if entry.outer_key().is_none() {
        notice::tell_pods(
            record,
            pods.iter().chain(&input.observed.charged_only_pods),
            out,
        );
    }
    let mut joined = Vec::new();
    for effect in lifecycle::effects(input, record) {
        match effect {
            Effect::Delete(_)
            | Effect::DeletePod(_)
            | Effect::StopPod(_)
            | Effect::Edit(_, Edit::Suspend(_))
                if is_removal_held => {}
            Effect::Edit(object, edit) => existing::send_edit(&object, edit, cache, out),
            Effect::GateAndResume(object) => existing::gate_and_resume(&object, cache, out),
            Effect::StopPod(pod) => existing::stop_pod(&pod, cache, out),
            Effect::Join(pod, item, group) if entry.existing.is_some() && pod.is_gated() => {
                joined.push(existing::as_member(&pod, entry, &items[item], group))
            }
            Effect::Create(at)
                if items[at]
                    .target
                    .as_ref()
                    .is_some_and(|target| target.template.is_none()) =>
            {
                let why = Why::new(
                    Reason::InvalidSpec,
                    "it was edited out of the spec before it was created",
                );
                entry
                    .feedback
                    .entry(items[at].name.clone())
                    .or_default()
                    .object_state = ObjectState::Refused(why);
                out.work().add_at(key, input.clock.now);
            }
            Effect::Create(at) => out.try_send(
                Action::Create(record.attempt, (&items[at].name).into()),
                || {
                    // A Pod may skip the gate only if it has no other item to wait for there.
                    let to_come = input
                        .items(record)
                        .filter(|(item, _, status)| item.is_awaited(status));
                    let node = (items[at].is_pod() && to_come.count() == 1)
                        .then(|| dispatcher.node_to_skip_gate(key, at))
                        .flatten();
                    create_request(&items[at], &renderer, input.spec, node, false, kinds)
                },
            ),
            Effect::Check(at) => out.try_send(
                Action::DryRunItem(record.attempt, (&items[at].name).into()),
                || create_request(&items[at], &renderer, input.spec, None, true, kinds),
            ),
            Effect::Read(at) => item_replies::read_live(record.attempt, &items[at], kinds, out),
            Effect::Join(pod, item, group) => out.send(Action::LabelPod(pod.uid.clone()), || {
                // The version keeps two wrappers from taking one pod from each other.
                let mut patch = json!({"metadata": {"resourceVersion": pod.version.to_string()}});
                renderer.add_membership(
                    &mut patch,
                    &items[item].name,
                    Some(&items[item].groups[group].name),
                );
                // A gated pod gets that as it passes the gate.
                if !pod.is_gated() && !pod.has_scale_down_setting {
                    renderer.protect_from_scale_down(&mut patch);
                }
                Request::patch(&removal::pod_path(&pod), &pod.uid, patch)
            }),
            Effect::Grow(object, field, size) => {
                out.try_send(Action::Scale(object.uid.clone(), size), || {
                    Some(Request::patch(
                        &kinds.path_of(&object)?,
                        &object.uid,
                        json!({"spec": {field: size}}),
                    ))
                })
            }
            Effect::RemoveFinalizer(object) => removal::remove_finalizer(&object, kinds, out),
            Effect::Delete(object) => removal::delete_object(&object, kinds, out),
            Effect::DeletePod(pod) => removal::delete_pod(&pod, out),
            Effect::DeleteWrapper => out.send(Action::Delete(key.uid.clone()), || {
                let path = Collection::of(entry.owner.names)
                    .object_path(&key.namespace, &entry.owner.name);
                Request::delete_unchanged(path, &entry.object.meta)
            }),
        }
    }
    let regated = if may_start_pods(input, record) {
        let own = pods.iter().filter(|pod| {
            pod.member
                .as_ref()
                .is_some_and(|member| member.attempt == record.attempt)
        });
        let attempt = gate::Attempt {
            renderer: &renderer,
            record,
            dispatcher,
        };
        let may_skip_nomination =
            LazyCell::new(|| dispatcher.may_skip_nomination(key, entry.existing.is_some()));
        own.for_each(|pod| gate::lift(pod, Some(&attempt), || *may_skip_nomination, out));
        Vec::new()
    } else {
        gate::regated(index, out)
    };
    for (uid, message) in dispatcher.shrunk(key) {
        if let Some(pod) = regated
            .iter()
            .find(|pod| pod.uid == *uid)
            .or(index.pod(&key.namespace, uid).map(|pod| &**pod))
        {
            removal::preempt_pod(pod, message, out);
        }
    }
    // An object that has lost its owner reference is no item any more, so no effect would remove its finalizer.
    for disowned in index
        .objects_of(key)
        .filter(|object| object.as_item().is_none())
    {
        removal::remove_finalizer(disowned, kinds, out);
    }
    joined.extend(regated);
    joined
}

/// After an attempt has ended, only pods of what may run on pass the gate.
fn may_start_pods(input: &StepInput, record: &WrapperStatus) -> bool {
    let runs_on = input
        .items(record)
        .any(|(item, _, status)| lifecycle::runs_on(input, record, item, status));
    let retains_tasks =
        input.spec.retain.running_tasks && record.state.is_final() && record.reclaimed.is_empty();
    record.state.is_active() || retains_tasks || runs_on
}

/// Marks a victim's pods as preempted, and bounds how long any pod takes to stop. Returns whether deletions must wait
/// for the marks.
fn stop_pods(
    record: &WrapperStatus,
    input: &StepInput,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) -> bool {
    let (observed, clock) = (input.observed, input.clock);
    let is_victim = record.reason == Reason::Preempted || !record.reclaimed.is_empty();
    // The pods of inner wrappers go with the outer one. A placeholder for a pod in doubt has no UID.
    let pods = Vec::from_iter(
        observed
            .pods
            .iter()
            .chain(&observed.charged_only_pods)
            .filter(|pod| !pod.uid.is_empty())
            .cloned(),
    );
    let mut is_marking = false;
    if is_victim && !clock.passed(clock.excluding_downtime(record.since) + MARKING_TIMEOUT) {
        pods.iter()
            .for_each(|pod| is_marking |= removal::mark_preempted(pod, &record.message, out));
    }
    removal::cap_grace(&pods, &record.queue, is_victim, dispatcher, out);
    removal::force_overdue_pods(&observed.pods, input.timeouts.teardown, out);
    is_marking
}

/// With `node`, a Pod is created without the gate, and prefers that node.
fn create_request(
    item: &Item,
    renderer: &Renderer,
    spec: &WrapperSpec,
    node: Option<&SmolStr>,
    is_dry_run: bool,
    kinds: &Kinds,
) -> Option<Request> {
    let target = item.target.as_ref()?;
    let path = Collection::all(&target.api_version, &kinds.plural(&target.kind)?)
        .path(&renderer.owner.namespace);
    let mut object = renderer.render(item, node.map(SmolStr::as_str))?;
    // The admission policy trusts Muster to name users, so a template must not name one through it.
    let annotations = object.pointer_mut("/metadata/annotations");
    annotations.and_then(|all| all.as_object_mut()?.remove(labels::USER));
    node_health::keep_pods_off(&spec.leave_unhealthy, item, &mut object);
    Some(Request {
        is_background: item.optional,
        ..Request::create(&path, &object, is_dry_run)
    })
}
