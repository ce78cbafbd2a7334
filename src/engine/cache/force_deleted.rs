//! Pods that were deleted by force, and whose object someone's finalizer keeps.
//!
//! Such a pod is gone as far as Kubernetes can know. It is marked as abandoned once its node has had time to kill it,
//! or it would hold its room for as long as the finalizer stays.

use muster_api::{Span, Time};
use muster_workload::view::{Key, Pod};

use crate::delay_queue::DelayQueue;

#[derive(Default)]
pub struct ForceDeletedPods(DelayQueue<Key>);

impl ForceDeletedPods {
    /// Takes a pod from the watch, or its deletion. Marks the pod as abandoned if that is already due.
    pub fn observe(&mut self, key: &Key, pod: Option<&mut Pod>, now: Time) {
        self.0.remove(key);
        if let Some(pod) = pod.filter(|pod| pod.grace == Span::ZERO)
            && let Some(at) = pod.overdue_at()
        {
            pod.abandoned = at <= now;
            if !pod.abandoned {
                self.0.add(key, at);
            }
        }
    }

    pub fn pop_abandoned(&mut self, now: Time) -> Option<Key> {
        self.0.pop_due(now)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.0.next()
    }
}
