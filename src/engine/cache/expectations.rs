//! The pods that a reply has shown and the watch has not.
//!
//! A pod that is created without the gate runs at once. If it counted only from its watch event, its room could be
//! given away in between.

use muster_api::{Span, Time};
use muster_workload::view::{Gate, Key, Pod, Raw};

use super::index::Index;
use crate::delay_queue::DelayQueue;

/// How long such a pod counts if the watch never shows it, as when a relist skips its whole life.
const TIMEOUT: Span = Span::seconds(30);

#[derive(Default)]
pub struct Expectations(DelayQueue<Key>);

impl Expectations {
    /// The pod in a reply, if it has no gate and the watch has not shown it.
    pub fn unseen_pod(&self, object: &Raw, index: &Index) -> Option<Pod> {
        let key = object.meta.key();
        let is_watched = index.pod(&key.namespace, &key.uid).is_some() && !self.0.contains(&key);
        if is_watched || index.object(&key.uid).is_some() {
            return None;
        }
        Pod::read(object, None)
            .ok()
            .filter(|pod| pod.gate == Gate::Open)
    }

    pub fn expect(&mut self, pod: &Key, now: Time) {
        self.0.add(pod, now + TIMEOUT);
    }

    pub fn remove(&mut self, pod: &Key) {
        self.0.remove(pod);
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<Key> {
        self.0.pop_due(now)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.0.next()
    }
}
