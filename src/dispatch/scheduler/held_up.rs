//! Since when the protection of victims has kept each gang waiting.

use std::collections::BTreeSet;

use muster_api::Time;
use muster_workload::view::Key;
use rustc_hash::FxHashMap;

use crate::model::QueueId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldUp {
    by_gang: FxHashMap<Key, (QueueId, Time)>,
    by_queue: FxHashMap<QueueId, BTreeSet<(Time, Key)>>,
}

impl HeldUp {
    pub fn since(&self, key: &Key) -> Option<Time> {
        Some(self.by_gang.get(key)?.1)
    }

    pub fn latest_in(&self, queue: QueueId) -> Option<Time> {
        Some(self.by_queue.get(&queue)?.last()?.0)
    }

    /// Returns whether the gang is new here. One that is not keeps its time.
    pub fn add(&mut self, key: &Key, queue: QueueId, since: Time) -> bool {
        let is_new = !self.by_gang.contains_key(key);
        if is_new {
            self.by_gang.insert(key.clone(), (queue, since));
            let of_queue = self.by_queue.entry(queue).or_default();
            of_queue.insert((since, key.clone()));
        }
        is_new
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some((key, (queue, since))) = self.by_gang.remove_entry(key) {
            let of_queue = self.by_queue.entry(queue).or_default();
            of_queue.remove(&(since, key));
        }
    }
}
