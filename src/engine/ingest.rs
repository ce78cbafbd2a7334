//! Feeds watch events to the index and the dispatcher, and marks the wrappers that they concern.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{GroupKind, QueueSpec, QueueStatus, ReadError, State, Time};
use muster_dialects::{read_status, subtree};
use muster_dispatch::DEFAULT_QUEUE;
use muster_workload::lifecycle::ObjectState;
use muster_workload::view::{DisruptionBudget, Gate, Key, LimitRange, Namespace, Node, Object, Pod, Quota, Raw};
use smol_str::SmolStr;
use tracing::{info, warn};

use super::entry::Entry;
use super::index::within;
use super::mirror::Change;
use super::protocol::{Act, Api, Purpose, Source};
use super::{Engine, claim};

/// One object's change. `new` is `None` if it is gone.
struct Delta {
    key: Key,
    name: SmolStr,
    new: Option<Raw>,
    last: Option<Raw>,
}

impl Delta {
    /// An object that cannot be read counts as absent, and harms no other.
    fn read<T>(&self, read: impl Fn(&Raw) -> Result<T, ReadError>) -> Option<T> {
        let unread = |cause: &ReadError| warn!(namespace = %self.key.namespace, name = %self.name, "cannot read an object: {cause}");
        read(self.new.as_ref()?).inspect_err(unread).ok()
    }
}

/// Returns whether the map has changed.
fn store<K: Ord, T: PartialEq>(map: &mut BTreeMap<K, T>, key: K, value: Option<T>) -> bool {
    let changed = map.get(&key) != value.as_ref();
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    changed
}

impl Engine {
    /// Has the gangs of these wrappers worked out again.
    pub(super) fn reshape(&mut self, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            self.entries.entry(key.clone()).and_modify(|entry| entry.gang = None);
            self.dirty.insert(key);
        }
    }

    fn reshape_where(&mut self, concerned: impl Fn(&Entry) -> bool) {
        // Until it leads, no gang has been worked out.
        if self.is_leading() {
            let open = self.entries.iter().filter(|(_, entry)| !entry.stored.state.is_final() && concerned(entry));
            self.reshape(Vec::from_iter(open.map(|(key, _)| key.clone())));
        }
    }

    fn reshape_namespace(&mut self, namespace: &SmolStr) {
        self.reshape(Vec::from_iter(within(&self.entries, namespace).map(|(key, _)| key.clone())));
    }

    pub(super) fn changed(&mut self, source: &Source, change: Change, now: Time) {
        let delta = match change {
            Change::Put(raw) => Delta { key: raw.meta.key(), name: raw.meta.name.clone(), new: Some(raw), last: None },
            Change::Gone { key, name, last } => Delta { key, name, new: None, last },
        };
        let (namespace, name) = (&delta.key.namespace, &delta.name);
        match source {
            Source::Nodes => self.node_changed(name, delta.read(Node::read)),
            Source::Quotas => {
                self.dispatcher.set_quota(namespace, name, delta.read(Quota::read), self.index.pods_in(namespace));
                let starting =
                    within(&self.entries, namespace).filter(|(_, entry)| entry.stored.state == State::Starting);
                self.dirty.extend(starting.map(|(key, _)| key.clone()));
            }
            Source::DisruptionBudgets => {
                self.dispatcher.set_budget(namespace, name, delta.read(DisruptionBudget::read))
            }
            Source::Namespaces => {
                if store(&mut self.index.namespaces, name.clone(), delta.read(Namespace::read)) {
                    self.reshape_namespace(name);
                    let others = self.schedules.keys().chain(self.inheritance.objects.keys());
                    self.dirty.extend(others.filter(|key| key.namespace == *name).cloned());
                }
            }
            Source::LimitRanges => {
                if store(&mut self.index.limit_ranges, (namespace.clone(), name.clone()), delta.read(LimitRange::read))
                {
                    self.reshape_namespace(namespace);
                }
            }
            Source::PriorityClasses => {
                if store(&mut self.index.priority_classes, name.clone(), delta.read(Raw::read)) {
                    self.reshape_where(|_| true);
                }
            }
            Source::RuntimeClasses => {
                if store(&mut self.index.runtime_classes, name.clone(), delta.read(Raw::read)) {
                    self.reshape_where(|_| true);
                }
            }
            Source::Flavors => {
                if store(&mut self.index.flavors, name.clone(), delta.read(crate::backend::read_flavor)) {
                    self.reshape_where(|entry| entry.record.backend.is_some());
                }
            }
            Source::Queues => self.queue_changed(name, delta.new.as_ref(), now),
            Source::Pods => {
                let old = self.index.pod(&delta.key).map(|old| &**old);
                let mut new = delta.read(|raw| Pod::read(raw, old));
                self.forced.remove(&delta.key);
                new.iter_mut().for_each(|pod| self.note_forced(&delta.key, pod, now));
                self.set_pod(&delta.key, new);
                self.object_changed(&GroupKind::POD, &delta, now);
            }
            Source::Items(kind) => self.object_changed(kind, &delta, now),
            Source::Guard(part) => self.guard.store(*part, name, delta.read(Raw::read)),
            Source::Definition(api) => self.definition_changed(*api, delta.read(Raw::read), now),
            Source::Objects(Api::Schedule) => self.schedule_changed(&delta.key, delta.new),
            Source::Objects(Api::Subtree(group)) => {
                self.subtree_changed(&subtree::NAMES[*group], &delta.key, delta.new, now)
            }
            Source::Objects(Api::Dialect(dialect)) if self.inherit(*dialect, &delta.key, delta.new.as_ref()) => {}
            Source::Objects(Api::Dialect(dialect)) => match delta.new {
                Some(object) if !self.entries.contains_key(&delta.key) => self.wrapper_appeared(*dialect, object),
                object => self.wrapper_changed(&delta.key, object, now),
            },
        }
    }

    fn queue_changed(&mut self, name: &SmolStr, object: Option<&Raw>, now: Time) {
        #[derive(serde::Deserialize)]
        struct Queue {
            #[serde(default)]
            spec: QueueSpec,
        }
        if self.dispatcher.set_queue(
            name,
            object.map(|object| object.read::<Queue>().map(|queue| queue.spec).map_err(|error| error.to_string())),
        ) {
            // A new child closes its parent, and a new selector can close the default queue.
            let may_close = |entry: &Entry| {
                let seat = claim::seat(&entry.record);
                entry.record.state == State::Pending
                    && seat.queues().any(|queue| queue == DEFAULT_QUEUE || name.starts_with(&format!("{queue}.")))
            };
            self.reshape_where(|entry| claim::seat(&entry.record).is_within(name) || may_close(entry));
        }
        let status = object.and_then(|object| read_status::<QueueStatus>(object).ok().flatten());
        if let Some(recent) = status.and_then(|status| status.recent_usage).filter(|_| !self.is_leading()) {
            self.dispatcher.queues.recall(name, &recent);
        }
        self.publisher.observe_queue(name, object, now);
    }

    pub(super) fn set_pod(&mut self, key: &Key, mut new: Option<Pod>) {
        self.foreseen.remove(key);
        let old = self.index.pod(key).cloned();
        if let (Some(old), Some(new)) = (&old, &mut new)
            && new.gate == Gate::Closed
            && matches!(old.gate, Gate::Lifting | Gate::Nominated)
        {
            (new.gate, new.node, new.pin) = (old.gate, old.node.clone(), old.pin.clone());
        }
        // Its maker may delete a failed pod before the next step sees it.
        if let Some((failure, member)) = new.as_ref().and_then(|pod| pod.failure.as_ref().zip(pod.member.as_ref()))
            && old.as_ref().is_none_or(|old| old.failure.is_none())
            && self.is_leading()
            && let Some(entry) =
                self.entries.get_mut(&Key { namespace: key.namespace.clone(), uid: member.wrapper.clone() })
            && entry.record.attempt == member.attempt
            && entry.record.item(&member.item).is_some()
        {
            entry.feedback.entry(member.item.to_string()).or_default().failures.push(failure.clone());
        }
        if let Some(old) = old.as_ref().filter(|_| self.is_leading()) {
            self.metrics.pod_changed(&self.dispatcher.queues, old, new.as_ref());
        }
        self.dispatcher.set_pod(old.as_deref(), new.as_ref());
        let new = new.map(Arc::new);
        self.inherited_pod_changed(old.as_ref(), new.as_ref());
        self.dirty.extend(match new {
            Some(pod) => self.index.put_pod(pod),
            None => self.index.remove_pod(key),
        });
    }

    fn object_changed(&mut self, kind: &GroupKind, delta: &Delta, now: Time) {
        let read = |raw: &Option<Raw>| raw.as_ref().map(|raw| Arc::new(Object::new(kind.clone(), raw)));
        let (known, new) = (self.index.object(&delta.key.uid).cloned(), read(&delta.new));
        self.dirty.extend(match &new {
            Some(object) => self.index.put_object(object.clone()),
            None => self.index.remove_object(&delta.key.uid),
        });
        let Some(object) = new.clone().or(read(&delta.last)).or(known) else { return };
        self.backend_object_seen(&object);
        // An item that is a wrapper is charged for its own pods as soon as the outer one no longer sees it.
        self.dirty.extend(self.entries.contains_key(&delta.key).then(|| delta.key.clone()));
        // A standby makes no findings, since it would not know when they cease to hold.
        let Some(member) = object.as_item().filter(|_| self.is_leading()) else { return };
        let key = Key { namespace: object.namespace.clone(), uid: member.wrapper.clone() };
        let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.record.attempt == member.attempt) else {
            return;
        };
        let Some(status) = entry.record.item(&member.item).filter(|status| status.object_name == object.name) else {
            return;
        };
        // An object can end and be deleted between two steps. It also leaves the watch if it only loses its label.
        if new.is_none() && entry.record.state.is_active() && !status.state.is_over() {
            entry.feedback.entry(status.name.clone()).or_default().object_state =
                ObjectState::LastSeen(object.clone(), now);
        } else if let Some(finding) = entry.feedback.get_mut(&status.name) {
            finding.object_state = ObjectState::Unknown;
        }
        self.dirty.insert(key);
    }

    fn wrapper_appeared(&mut self, dialect: usize, object: Raw) {
        let (key, name) = (object.meta.key(), object.meta.name.clone());
        if object.meta.deleted.is_none() {
            self.run_changed(&object.meta, true);
            match Entry::new(self.settings.dialects[dialect].clone(), object) {
                Ok(entry) => drop(self.entries.insert(key.clone(), Box::new(entry))),
                Err(cause) => warn!(namespace = %key.namespace, %name, "leaving a wrapper alone: {cause}"),
            }
            self.note_at_hand(&key);
            self.dirty.insert(key);
        }
    }

    /// A wrapper that is being deleted is as good as gone: Kubernetes removes what it made.
    pub(super) fn wrapper_changed(&mut self, key: &Key, object: Option<Raw>, now: Time) {
        let is_leading = self.is_leading();
        let Some(entry) = self.entries.get_mut(key) else { return };
        if object.as_ref().is_some_and(|object| !entry.is_newer(object)) {
            return;
        }
        let (before, name) = (entry.stored.clone(), entry.owner.name.clone());
        match object.filter(|object| object.meta.deleted.is_none()).map(|object| entry.observe(object)) {
            Some(Ok(notices)) => {
                let (state, reason) = (entry.stored.state, entry.stored.reason);
                self.metrics.events_dropped.inc_by(self.events.announce(&entry.owner, notices, now) as u64);
                if state != before.state && is_leading {
                    info!(namespace = %key.namespace, %name, attempt = entry.stored.attempt, %reason, "{state:?}");
                    self.metrics.record_changed(entry.owner.names, &self.dispatcher.queues, &before, &entry.stored);
                    let meta = entry.object.meta.clone();
                    self.run_changed(&meta, true);
                }
            }
            gone => {
                if let Some(Err(cause)) = gone {
                    warn!(namespace = %key.namespace, %name, "leaving a wrapper alone: {cause}");
                }
                if let Some(entry) = self.entries.remove(key) {
                    self.run_changed(&entry.object.meta, false);
                }
            }
        }
        self.note_at_hand(key);
        self.writer.pardon(&Purpose { key: key.clone(), act: Act::Status });
        self.dirty.insert(key.clone());
    }
}
