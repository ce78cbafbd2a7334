//! The requests that remove pods, objects and finalizers. A pod that is told to stop must give its room back within a
//! bounded time, so long grace periods are cut and overdue pods are deleted by force.

use std::sync::Arc;

use muster_api::{Span, labels};
use muster_dispatch::Dispatcher;
use muster_workload::view::{JOB_TRACKING, Object, Pod};
use serde_json::{Value, json};

use super::outbox::Outbox;
use crate::cache::Kinds;
use crate::protocol::{Action, Collection, Request};

const TEARDOWN_TIMEOUT: Span = Span::seconds(300);
/// How often a pod with a long grace period is checked for a gang that has begun to wait for its room.
const RECHECK: Span = Span::seconds(10);

pub fn pod_path(pod: &Pod) -> String {
    Collection::all("v1", "pods").object_path(pod.namespace(), &pod.name)
}

pub fn patch_pod_status(pod: &Pod, status: Value) -> Request {
    Request::patch(
        &format!("{}/status", pod_path(pod)),
        &pod.uid,
        json!({"status": status}),
    )
}

pub fn delete_object(object: &Object, kinds: &Kinds, out: &mut Outbox) {
    out.try_send(Action::Delete(object.uid.clone()), || {
        Some(Request::delete(kinds.path_of(object)?, &object.uid, None))
    });
}

/// Removes Muster's finalizer, if the object has it.
pub fn remove_finalizer(object: &Object, kinds: &Kinds, out: &mut Outbox) {
    let Some(position) = object.finalizer else {
        return;
    };
    out.try_send(Action::RemoveFinalizer(object.uid.clone()), || {
        Some(Request::remove_finalizer(
            &kinds.path_of(object)?,
            &object.uid,
            position,
            labels::FINALIZER,
        ))
    });
}

pub fn delete_pod(pod: &Pod, out: &mut Outbox) {
    out.send(Action::Delete(pod.uid.clone()), || {
        Request::delete(pod_path(pod), &pod.uid, None)
    });
}

/// Deletes a pod without its Job counting a failure. Lowering the Job's parallelism would do that too, but the Job
/// would choose the pod, and so the node. So the pod is first untracked, as the Job itself does when it scales down.
pub fn untrack_and_delete(pod: &Pod, out: &mut Outbox) {
    if pod.tracked {
        let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [JOB_TRACKING]}});
        out.send(Action::Untrack(pod.uid.clone()), || {
            Request::patch(&pod_path(pod), &pod.uid, patch)
        });
    } else {
        delete_pod(pod, out);
    }
}

pub fn preempt_pod(pod: &Pod, message: &str, out: &mut Outbox) {
    if pod.deleted.is_none() && !mark_preempted(pod, message, out) {
        untrack_and_delete(pod, out);
    }
}

/// Gives a victim the condition by which a Job's podFailurePolicy and others tell a preemption from a failure.
/// Returns whether the pod's deletion should still wait for that.
pub fn mark_preempted(pod: &Pod, message: &str, out: &mut Outbox) -> bool {
    // A pod of plain work that is still at the gate outlives the attempt, and would run with the mark.
    let has_started = pod.is_ungated() && !pod.is_member_assumed;
    if pod.is_disruption_target || !has_started || pod.deleted.is_some() {
        return false;
    }
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": labels::PREEMPTION,
        "message": message,
        "lastTransitionTime": out.clock().now.whole_seconds(),
    });
    let action = Action::MarkPreempted(pod.uid.clone());
    out.send(action.clone(), || {
        patch_pod_status(pod, json!({"conditions": [condition]}))
    });
    !out.refusals().any(|(refused, _)| *refused == action)
}

fn shorten_grace(pod: &Pod, grace: Span, out: &mut Outbox) {
    let seconds = u32::try_from(grace.as_millis() / 1000).unwrap_or(u32::MAX);
    out.send(Action::ShortenGrace(pod.uid.clone(), seconds), || {
        Request::delete(pod_path(pod), &pod.uid, Some(seconds))
    });
}

/// Deletes by force the pods that have outlasted their grace period by the teardown timeout, as on a dead node.
pub fn force_overdue_pods(pods: &[Arc<Pod>], teardown: Option<Span>, out: &mut Outbox) {
    let teardown = teardown.unwrap_or(TEARDOWN_TIMEOUT);
    for pod in pods
        .iter()
        .filter(|pod| teardown > Span::ZERO && pod.is_live() && pod.grace > Span::ZERO)
    {
        if pod
            .deleted
            .is_some_and(|deadline| out.clock().passed(deadline + teardown))
        {
            shorten_grace(pod, Span::ZERO, out);
        }
    }
}

/// Cuts a long grace period down to the queue's cap, for a victim and for whatever else a preemptor waits for.
pub fn cap_grace(
    pods: &[Arc<Pod>],
    queue: &str,
    is_victim: bool,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) {
    // A grace period of zero would free the room before the pod has been killed.
    let cap = dispatcher
        .queues()
        .effective_spec(queue)
        .max_grace()
        .max(Span::seconds(1));
    let slow = Vec::from_iter(
        pods.iter()
            .filter(|pod| pod.is_ungated() && pod.deleted.is_some() && pod.grace > cap),
    );
    if slow.is_empty() {
        return;
    }
    // No preemptor waits for pods whose deletion is refused, and only another try can show that the refusal is over.
    if is_victim || dispatcher.is_awaited(out.key()) || dispatcher.is_undeletable(out.key()) {
        slow.into_iter()
            .for_each(|pod| shorten_grace(pod, cap, out));
    } else {
        out.requeue_after(RECHECK);
    }
}

/// Sees to pods that are charged to `queue` and have no attempt. If they are evicted, and `is_removed_by_pod` agrees,
/// they are preempted one by one. A pod of plain work that may still be at the gate is left to wait there.
pub fn stop_unbooked_pods(
    pods: &[Arc<Pod>],
    queue: &str,
    is_removed_by_pod: impl FnOnce() -> bool,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) {
    let eviction = dispatcher.eviction(out.key());
    if let Some(message) = eviction.filter(|_| is_removed_by_pod()) {
        pods.iter()
            .filter(|pod| pod.is_ungated() && !pod.is_member_assumed)
            .for_each(|pod| preempt_pod(pod, message, out));
    }
    cap_grace(pods, queue, eviction.is_some(), dispatcher, out);
    force_overdue_pods(
        pods,
        dispatcher.queues().effective_spec(queue).timeouts.teardown,
        out,
    );
}
