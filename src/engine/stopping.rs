//! Sees to it that a pod which is told to stop gives its room back within a bounded time.

use std::sync::Arc;

use muster_api::{Span, Time, labels};
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Key, Pod};
use serde_json::json;

use super::Engine;
use super::perform::pod_path;
use super::protocol::{Act, Request};

const TEARDOWN_TIMEOUT: Span = Span::seconds(300);
/// How often a pod with a long grace period is checked for a gang that has begun to wait for its room.
const RECHECK: Span = Span::seconds(10);

impl Engine {
    fn delete_within(&mut self, key: &Key, pod: &Pod, grace: Span, clock: &Clock) {
        let seconds = u32::try_from(grace.as_millis() / 1000).unwrap_or(u32::MAX);
        self.send(key, Act::Force(pod.uid.clone(), seconds), clock, |_| {
            Some(Request::delete(pod_path(pod), &pod.uid, Some(seconds)))
        });
    }

    /// Deletes by force the pods that have outlasted their grace period by the teardown timeout, as on a dead node.
    pub(super) fn force_overdue_pods(&mut self, key: &Key, pods: &[Arc<Pod>], teardown: Option<Span>, clock: &Clock) {
        let Some(teardown) = teardown.or(Some(TEARDOWN_TIMEOUT)).filter(|timeout| *timeout > Span::ZERO) else {
            return;
        };
        for pod in pods.iter().filter(|pod| pod.is_live() && pod.grace > Span::ZERO) {
            if pod.deleted.is_some_and(|deadline| clock.passed(deadline + teardown)) {
                self.delete_within(key, pod, Span::ZERO, clock);
            }
        }
    }

    /// Cuts a long grace period down to its queue's cap, for a victim and for whatever else a preemptor waits for.
    pub(super) fn cap_grace(&mut self, key: &Key, pods: &[Arc<Pod>], queue: &str, is_victim: bool, clock: &Clock) {
        // A grace period of zero would free the room before the pod has been killed.
        let cap = self.dispatcher.queues.terms(queue).max_grace().max(Span::seconds(1));
        let slow =
            Vec::from_iter(pods.iter().filter(|pod| pod.is_ungated() && pod.deleted.is_some() && pod.grace > cap));
        if slow.is_empty() {
            return;
        }
        // Nobody waits for what cannot be deleted, and only another try can tell that the refusal is over.
        if is_victim || self.dispatcher.is_awaited(key) || self.dispatcher.is_undeletable(key) {
            slow.into_iter().for_each(|pod| self.delete_within(key, pod, cap, clock));
        } else {
            clock.passed(clock.now + RECHECK);
        }
    }

    /// Gives a victim the condition by which a Job's podFailurePolicy and others tell a preemption from a failure.
    /// Returns whether it is still worth waiting for that.
    pub(super) fn mark_preempted(&mut self, key: &Key, pod: &Pod, message: &str, clock: &Clock) -> bool {
        let act = Act::MarkPreempted(pod.uid.clone());
        if pod.is_disruption_target || !pod.is_ungated() || pod.deleted.is_some() {
            return false;
        }
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": labels::PREEMPTION,
            "message": message,
            "lastTransitionTime": clock.now.whole_seconds(),
        });
        let patch = json!({"status": {"conditions": [condition]}});
        self.send(key, act.clone(), clock, |_| {
            Some(Request::patch(&format!("{}/status", pod_path(pod)), &pod.uid, patch))
        });
        !self.writer.refusals(key, clock).any(|(refused, _)| *refused == act)
    }

    /// A pod that is deleted by force is gone as far as Kubernetes can know. If someone's finalizer keeps its object,
    /// it is abandoned once its node has had time to kill it.
    pub(super) fn note_forced(&mut self, key: &Key, pod: &mut Pod, now: Time) {
        if let Some(at) = pod.overdue_at().filter(|_| pod.grace == Span::ZERO) {
            pod.abandoned = at <= now;
            if !pod.abandoned {
                self.forced.add(key, at);
            }
        }
    }

    pub(super) fn abandon_forced_pods(&mut self, now: Time) {
        while let Some(key) = self.forced.pop_due(now) {
            if let Some(pod) = self.index.pod(&key).filter(|pod| pod.is_live()) {
                self.set_pod(&key, Some(Pod { abandoned: true, ..Pod::clone(pod) }));
            }
        }
    }
}
