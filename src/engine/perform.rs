//! Turns effects into requests.

use std::sync::Arc;

use muster_api::{Reason, Span, UnhealthyResource, Why, labels};
use muster_workload::item::{Item, Renderer};
use muster_workload::lifecycle::{Clock, Effect, ObjectState, StepInput, effects, runs_on};
use muster_workload::view::{Gate, JOB_TRACKING, Key, Object, Pod};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::entry::Entry;
use super::protocol::{Act, Collection, Purpose, Request};
use super::{Engine, health};

/// How long the removal of a victim waits for its pods to be marked as preempted.
const MARKING: Span = Span::seconds(10);

#[derive(Clone, Copy, PartialEq)]
enum Creation {
    Plain,
    DryRun,
    /// The Pod at this position, which has no other item to wait for at the gate.
    Last(usize),
}

pub fn pod_path(pod: &Pod) -> String {
    Collection::all("v1", "pods").object_path(pod.namespace(), &pod.name)
}

/// A pod that something else made has not been told of its queue yet. While it is gated, it can still be steered.
fn ungate(pod: &Pod, renderer: &Renderer) -> Request {
    let mut patch = json!({"spec": {"schedulingGates": [{"name": labels::GATE, "$patch": "delete"}]}});
    let of_group = || pod.member.as_ref().and_then(|member| renderer.backend_additions.of(&member.item, &member.group));
    let additions = renderer.backend_additions.pods.get(&pod.uid).or_else(of_group);
    if !renderer.tolerations.is_empty() || additions.is_some_and(|additions| !additions.tolerations.is_empty()) {
        patch["spec"]["tolerations"] = json!(pod.tolerations);
    }
    additions.inspect(|additions| additions.patch(&mut patch));
    renderer.add_queue_placement(&mut patch);
    if let Some((key, value)) = pod.pin.as_deref() {
        patch["spec"]["nodeSelector"][key] = value.as_str().into();
    }
    renderer.add_queue_annotations(&mut patch);
    Request::patch(&pod_path(pod), &pod.uid, patch)
}

impl Engine {
    pub(super) fn send(&mut self, key: &Key, act: Act, clock: &Clock, request: impl FnOnce(&Self) -> Option<Request>) {
        let purpose = Purpose { key: key.clone(), act };
        if self.writer.is_free(&purpose, clock)
            && let Some(request) = request(self)
        {
            self.writer.submit(purpose, request, clock.now);
        }
    }

    pub(super) fn object_path(&self, object: &Object) -> Option<String> {
        Some(self.kinds.collection(&object.kind)?.object_path(&object.namespace, &object.name))
    }

    pub(super) fn unguard(&mut self, key: &Key, object: &Object, clock: &Clock) {
        let Some(position) = object.finalizer else { return };
        let at = format!("/metadata/finalizers/{position}");
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid},
            {"op": "test", "path": at, "value": labels::FINALIZER},
            {"op": "remove", "path": at},
        ]);
        self.send(key, Act::RemoveFinalizer(object.uid.clone()), clock, |engine| {
            Some(Request::json_patch(&engine.object_path(object)?, &operations))
        });
    }

    pub(super) fn read_item(&mut self, key: &Key, attempt: u32, item: &Item, clock: &Clock) {
        self.send(key, Act::Read(attempt, item.name.as_str().into()), clock, |engine| {
            let target = item.target.as_ref()?;
            Some(Request::get(engine.kinds.collection(&target.kind)?.object_path(&key.namespace, &target.name)))
        });
    }

    fn create_item(
        &mut self,
        key: &Key,
        renderer: &Renderer,
        item: &Item,
        unhealthy: &[UnhealthyResource],
        how: Creation,
        clock: &Clock,
    ) {
        let dry_run = how == Creation::DryRun;
        let act = if dry_run { Act::Check } else { Act::Create };
        self.send(key, act(renderer.attempt, item.name.as_str().into()), clock, |engine| {
            let node = if let Creation::Last(stage) = how { engine.dispatcher.shortcut(key, stage) } else { None };
            let target = item.target.as_ref()?;
            let collection = Collection::all(&target.api_version, &engine.kinds.plural(&target.kind)?);
            let mut object = renderer.render(item, node.map(SmolStr::as_str))?;
            health::keep_pods_off(unhealthy, item, &mut object);
            let request = Request::create(&collection.path(&key.namespace), &object, dry_run);
            Some(Request { aside: item.optional, ..request })
        });
    }

    pub(super) fn perform(&mut self, key: &Key, entry: &mut Entry, input: &StepInput) {
        let (record, clock, items) = (entry.record.clone(), input.clock, &input.validated.items);
        self.look_for_causes(key, entry, input);
        let Some(backend_additions) = self.backend_additions(entry, input.validated) else { return };
        let terms = self.dispatcher.queues.terms(&record.queue);
        let (node_selector, tolerations) = (&terms.node_selector, &terms.tolerations);
        let renderer = Renderer {
            owner: &entry.owner,
            attempt: record.attempt,
            queue: &record.queue,
            additional_queues: &record.additional_queues,
            node_selector,
            tolerations,
            backend_additions: &backend_additions,
            items,
        };
        let (pods, is_victim) =
            (&input.observed.pods, record.reason == Reason::Preempted || !record.reclaimed.is_empty());
        // Those of an item that is a wrapper go with it.
        let own_and_inner = Vec::from_iter(
            pods.iter().chain(&input.observed.charged_only_pods).filter(|pod| !pod.uid.is_empty()).cloned(),
        );
        let mut is_removal_held = self.save_log(key, entry, pods, clock);
        if is_victim && !clock.passed(clock.excluding_downtime(record.since) + MARKING) {
            own_and_inner
                .iter()
                .for_each(|pod| is_removal_held |= self.mark_preempted(key, pod, &record.message, clock));
        }
        self.cap_grace(key, &own_and_inner, &record.queue, is_victim, clock);
        self.force_overdue_pods(key, pods, input.timeouts.teardown, clock);
        pods.iter().for_each(|pod| self.withdraw_nomination(key, pod, clock));
        let unhealthy = &input.spec.leave_unhealthy;
        for effect in effects(input, &record) {
            match effect {
                Effect::Delete(_) | Effect::DeletePod(_) if is_removal_held => {}
                Effect::Create(index)
                    if items[index].target.as_ref().is_some_and(|target| target.template.is_none()) =>
                {
                    let why = Why::new(Reason::InvalidSpec, "it was edited out of the spec before it was created");
                    entry.feedback.entry(items[index].name.clone()).or_default().object_state =
                        ObjectState::Refused(why);
                    self.alarms.add(key, clock.now);
                }
                Effect::Create(index) => {
                    let to_come = input.items(&record).filter(|(item, _, status)| item.is_awaited(status));
                    let how = if items[index].is_pod() && to_come.count() == 1 {
                        Creation::Last(index)
                    } else {
                        Creation::Plain
                    };
                    self.create_item(key, &renderer, &items[index], unhealthy, how, clock);
                }
                Effect::Check(index) => {
                    self.create_item(key, &renderer, &items[index], unhealthy, Creation::DryRun, clock)
                }
                Effect::Read(index) => self.read_item(key, record.attempt, &items[index], clock),
                Effect::Join(pod, item, group) => self.send(key, Act::Join(pod.uid.clone()), clock, |_| {
                    // The version keeps two wrappers from taking one pod from each other.
                    let mut patch = json!({"metadata": {"resourceVersion": pod.version.to_string()}});
                    renderer.add_membership(&mut patch, &items[item].name, Some(&items[item].groups[group].name));
                    Some(Request::patch(&pod_path(&pod), &pod.uid, patch))
                }),
                Effect::Grow(object, field, size) => {
                    self.send(key, Act::Grow(object.uid.clone(), size), clock, |engine| {
                        Some(Request::patch(&engine.object_path(&object)?, &object.uid, json!({"spec": {field: size}})))
                    })
                }
                Effect::RemoveFinalizer(object) => self.unguard(key, &object, clock),
                Effect::Delete(object) => self.send(key, Act::Delete(object.uid.clone()), clock, |engine| {
                    Some(Request::delete(engine.object_path(&object)?, &object.uid, None))
                }),
                Effect::DeletePod(pod) => self.delete_pod(key, &pod, clock),
                Effect::DeleteWrapper => self.send(key, Act::Delete(key.uid.clone()), clock, |_| {
                    let path = Collection::of(renderer.owner.names).object_path(&key.namespace, &renderer.owner.name);
                    Some(Request::delete_unchanged(path, &entry.object.meta))
                }),
            }
        }
        // After an attempt has ended, only what may run on is let through.
        let retain = &input.spec.retain;
        let runs_on = input.items(&record).any(|(item, _, status)| runs_on(input, &record, item, status));
        if record.state.is_active()
            || retain.running_tasks && record.state.is_final() && record.reclaimed.is_empty()
            || runs_on
        {
            let members = input
                .observed
                .pods
                .iter()
                .filter(|pod| pod.member.as_ref().is_some_and(|member| member.attempt == record.attempt));
            members.for_each(|pod| self.lift_gate(key, pod, &renderer, clock));
        } else {
            self.close_gates(key, clock);
        }
        let shrunk = self.dispatcher.shrunk(key).filter_map(|(uid, message)| {
            let pod = self.index.pod(&Key { namespace: key.namespace.clone(), uid: uid.clone() })?;
            Some((pod.clone(), message.clone()))
        });
        Vec::from_iter(shrunk).iter().for_each(|(pod, message)| self.preempt_pod(key, pod, message, clock));
        for disowned in Vec::from_iter(self.index.objects_of(key).filter(|object| object.as_item().is_none()).cloned())
        {
            self.unguard(key, &disowned, clock);
        }
    }

    pub(super) fn preempt_pod(&mut self, key: &Key, pod: &Pod, message: &str, clock: &Clock) {
        if pod.deleted.is_none() && !self.mark_preempted(key, pod, message, clock) {
            self.take_back(key, pod, clock);
        }
    }

    /// kube-scheduler clears a useless nomination only while it tries to preempt, which it never does for some pods.
    /// Autoscalers add no node for a pod that is nominated.
    fn withdraw_nomination(&mut self, key: &Key, pod: &Pod, clock: &Clock) {
        if pod.is_nomination_unschedulable && pod.is_ungated() && self.never_preempts(&pod.info.priority_class) {
            let patch = json!({"status": {"nominatedNodeName": null}});
            self.send(key, Act::Unnominate(pod.uid.clone()), clock, |_| {
                Some(Request::patch(&format!("{}/status", pod_path(pod)), &pod.uid, patch))
            });
        }
    }

    /// A Job would count a deleted pod as failed. Lowering its parallelism avoids that, but leaves it to the Job which
    /// pod goes, and so which node. So the pod is first untracked, as the Job itself does when it scales down.
    pub(super) fn take_back(&mut self, key: &Key, pod: &Pod, clock: &Clock) {
        if pod.tracked {
            let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [JOB_TRACKING]}});
            self.send(key, Act::Untrack(pod.uid.clone()), clock, |_| {
                Some(Request::patch(&pod_path(pod), &pod.uid, patch))
            });
        } else {
            self.delete_pod(key, pod, clock);
        }
    }

    pub(super) fn delete_pod(&mut self, key: &Key, pod: &Pod, clock: &Clock) {
        self.send(key, Act::Delete(pod.uid.clone()), clock, |_| Some(Request::delete(pod_path(pod), &pod.uid, None)));
    }

    fn lift_gate(&mut self, key: &Key, pod: &Arc<Pod>, renderer: &Renderer, clock: &Clock) {
        match (pod.gate, &pod.node) {
            _ if !pod.is_live() || pod.deleted.is_some() => {}
            (Gate::Lifting, Some(node)) if pod.honours_nomination => {
                self.send(key, Act::Nominate(pod.uid.clone()), clock, |_| {
                    let patch: Value = json!({"status": {"nominatedNodeName": node}});
                    Some(Request::patch(&format!("{}/status", pod_path(pod)), &pod.uid, patch))
                })
            }
            (Gate::Lifting | Gate::Nominated, _) => {
                self.send(key, Act::Ungate(pod.uid.clone()), clock, |_| Some(ungate(pod, renderer)))
            }
            _ => {}
        }
    }
}
