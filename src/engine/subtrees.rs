//! Keeps track of QuotaSubtrees: gives the dispatcher their queues, the dialects their trees, and them their status.

use std::collections::BTreeMap;

use muster_api::Time;
use muster_api::crd::Names;
use muster_dialects::read_status;
use muster_dialects::subtree::{Forest, Status, Subtree};
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Key, Meta, Raw};
use serde_json::json;

use super::Engine;
use super::protocol::{Act, Purpose, Request};
use super::publish::{GAP, QUEUE_DELAY};

struct Known {
    names: &'static Names,
    meta: Meta,
    subtree: Subtree,
    status: Status,
    written: Time,
}

#[derive(Default)]
pub struct Subtrees {
    known: BTreeMap<Key, Known>,
    pub forest: Forest,
    /// The objects have changed since the forest was made.
    outdated: bool,
}

impl Engine {
    pub(super) fn subtree_changed(&mut self, names: &'static Names, key: &Key, object: Option<Raw>, now: Time) {
        let subtrees = &mut self.subtrees;
        let Some(object) = object else {
            subtrees.outdated |= subtrees.known.remove(key).is_some();
            return;
        };
        let before = subtrees.known.get(key);
        if before.is_none_or(|before| before.meta.version() < object.meta.version()) {
            let (subtree, status) = (Subtree::read(&object), read_status(&object).ok().flatten().unwrap_or_default());
            let written = before.map(|before| before.written).unwrap_or_default();
            subtrees.outdated |= before.is_none_or(|before| before.subtree != subtree);
            subtrees.known.insert(key.clone(), Known { names, meta: object.meta, subtree, status, written });
        }
        self.remind_of_subtree(key, now);
    }

    pub(super) fn subtree_replied(&mut self, key: &Key, object: Option<Raw>, now: Time) {
        match self.subtrees.known.get(key).filter(|_| object.is_some()) {
            Some(known) => self.subtree_changed(known.names, key, object, now),
            None => self.remind_of_subtree(key, now),
        }
    }

    pub(super) fn remind_of_subtree(&mut self, key: &Key, now: Time) {
        if let Some(known) = self.subtrees.known.get(key) {
            self.publisher.subtrees.add(key, (now + QUEUE_DELAY).max(known.written + GAP));
        }
    }

    /// Once for a whole burst of changes.
    pub(super) fn merge_subtrees(&mut self, now: Time) {
        if !std::mem::take(&mut self.subtrees.outdated) {
            return;
        }
        let subtrees = self.subtrees.known.values().map(|known| &known.subtree);
        let (new, old) = (Forest::new(subtrees, self.settings.quota_preemption), &self.subtrees.forest);
        for name in old.queues.keys().chain(new.queues.keys()) {
            self.dispatcher.set_queue(name, new.queues.get(name).cloned().map(Ok));
        }
        if new.trees != old.trees {
            for (key, entry) in &mut self.entries {
                if entry.dialect.uses_quota_trees() && !entry.stored.state.is_final() {
                    entry.stale = true;
                    self.dirty.insert(key.clone());
                }
            }
        }
        self.subtrees.forest = new;
        Vec::from_iter(self.subtrees.known.keys().cloned()).iter().for_each(|key| self.remind_of_subtree(key, now));
    }

    pub(super) fn write_subtree(&mut self, key: &Key, now: Time) {
        let Some(known) = self.subtrees.known.get_mut(key) else { return };
        let usage = |queue: &str| self.dispatcher.queues.usage(queue);
        let status = self.subtrees.forest.report(&known.subtree, &known.meta, usage, &known.status, now);
        let (purpose, clock) = (Purpose { key: key.clone(), act: Act::SubtreeStatus }, Clock::at(now));
        if status != known.status && self.writer.is_free(&purpose, &clock) {
            known.written = now;
            self.writer.submit(purpose, Request::status(known.names, &known.meta, json!(status)), now);
            self.spend(now);
        }
        if let Some(alarm) = clock.next_deadline() {
            self.publisher.subtrees.add(key, alarm);
        }
    }
}
