//! Which objects must be reconciled: now, at a time, or when something that they wait for changes.
//!
//! A key is queued at most once, and keys are served in their own order, so that runs can be replayed.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{GroupKind, Time};
use muster_workload::item::Group;
use muster_workload::view::{Key, Pod};
use smol_str::SmolStr;

use crate::cache::{Affected, in_namespace};
use crate::delay_queue::DelayQueue;

#[derive(Default)]
pub struct WorkQueue {
    ready: BTreeSet<Key>,
    delayed: DelayQueue<Key>,
    /// For each wrapper that runs or waits, its task groups that select pods by label.
    selectors: BTreeMap<Key, Vec<Group>>,
    /// Wrappers that wait for the objects of an earlier wrapper to go, by that wrapper's namespace and name.
    name_waiters: BTreeMap<(SmolStr, SmolStr), BTreeSet<Key>>,
    kind_waiters: BTreeMap<GroupKind, BTreeSet<Key>>,
}

impl WorkQueue {
    pub fn add(&mut self, key: &Key) {
        self.ready.insert(key.clone());
    }

    pub fn extend(&mut self, keys: impl IntoIterator<Item = Key>) {
        self.ready.extend(keys);
    }

    pub fn ready(&self) -> &BTreeSet<Key> {
        &self.ready
    }

    pub fn pop(&mut self) -> Option<Key> {
        self.ready.pop_first()
    }

    pub fn clear(&mut self) {
        self.ready.clear();
    }

    pub fn add_at(&mut self, key: &Key, at: Time) {
        self.delayed.add(key, at);
    }

    pub fn cancel_delayed(&mut self, key: &Key) {
        self.delayed.remove(key);
    }

    /// Makes the delayed keys ready whose time has come.
    pub fn advance_to(&mut self, now: Time) {
        self.ready
            .extend(std::iter::from_fn(|| self.delayed.pop_due(now)));
    }

    pub fn next_delayed(&self) -> Option<Time> {
        self.delayed.next()
    }

    /// Queues the wrapper whenever a pod changes that belongs to no wrapper and that one of these groups selects.
    pub fn set_selectors(&mut self, key: &Key, groups: Vec<Group>) {
        if groups.is_empty() {
            self.selectors.remove(key);
        } else {
            self.selectors.insert(key.clone(), groups);
        }
    }

    fn selecting<'a>(
        selectors: &'a BTreeMap<Key, Vec<Group>>,
        pod: &'a Pod,
    ) -> impl Iterator<Item = &'a Key> {
        in_namespace(selectors, pod.namespace())
            .filter(|(_, groups)| groups.iter().any(|group| group.takes(pod)))
            .map(|(key, _)| key)
    }

    /// Whether a wrapper's selector takes this pod, or will once the wrapper is admitted.
    pub fn is_selected(&self, pod: &Pod) -> bool {
        Self::selecting(&self.selectors, pod).next().is_some()
    }

    /// Queues the wrapper once, when a pod or object of any wrapper with this name changes or goes.
    pub fn wait_for_name(&mut self, key: &Key, name: SmolStr) {
        self.name_waiters
            .entry((key.namespace.clone(), name))
            .or_default()
            .insert(key.clone());
    }

    pub fn wait_for_kind(&mut self, key: &Key, kind: &GroupKind) {
        self.kind_waiters
            .entry(kind.clone())
            .or_default()
            .insert(key.clone());
    }

    pub fn take_kind_waiters(&mut self, kind: &GroupKind) -> BTreeSet<Key> {
        self.kind_waiters.remove(kind).unwrap_or_default()
    }

    /// Queues the wrappers that a change of the cache's index concerns.
    pub fn add_affected(&mut self, affected: Vec<Affected>) {
        for each in affected {
            match each {
                Affected::Wrapper(key) => drop(self.ready.insert(key)),
                Affected::Name(name) => self
                    .ready
                    .extend(self.name_waiters.remove(&name).into_iter().flatten()),
                Affected::UnownedPod(pod) => {
                    self.ready
                        .extend(Self::selecting(&self.selectors, &pod).cloned());
                }
            }
        }
    }
}
