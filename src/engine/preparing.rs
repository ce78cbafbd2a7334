//! What follows from a wrapper's spec and the cluster's settings: its queues, its gang and its standing.

use std::sync::Arc;

use muster_api::{MakeRoom, Resources, State, WrapperSpec, WrapperStatus, names};
use muster_dialects::subtree::is_of_tree;
use muster_dispatch::{DEFAULT_QUEUE, Gang, Setting, Standing, queue_name};
use muster_workload::item::ValidatedItems;
use muster_workload::lifecycle;
use muster_workload::view::Key;

use super::entry::Entry;
use super::{Engine, health};

pub fn full_name(queue: &str) -> String {
    if is_of_tree(queue) { queue.to_owned() } else { queue_name(queue) }
}

impl Engine {
    fn queue_of(&self, key: &Key, entry: &Entry) -> String {
        let of_namespace = self.index.namespaces.get(&key.namespace).and_then(|known| known.default_queue.as_ref());
        let of_outer = self.outer(entry).map(|outer| &outer.stored.queue);
        let named = of_outer.or(entry.meaning.translation.spec.queue.as_ref()).or(of_namespace);
        named.map_or(DEFAULT_QUEUE.into(), |name| queue_name(name))
    }

    /// Copies into the record what follows from the spec alone.
    pub(super) fn prepare(&mut self, key: &Key, entry: &mut Entry) {
        let (meaning, warnings) = (entry.meaning.clone(), entry.warnings());
        let may_move = !entry.record.state.has_begun()
            && !entry.stored.is_keeping_room()
            && !self.index.pods_of(key).any(|pod| pod.is_ungated());
        let queue = may_move.then(|| self.queue_of(key, entry));
        let record = Arc::make_mut(&mut entry.record);
        (record.observed_generation, record.warnings) = (entry.object.meta.generation, warnings);
        if let Some(queue) = queue.filter(|queue| *queue != record.queue) {
            (record.queue, record.keeps_room, entry.gang) = (queue, false, None);
        }
        let additional = meaning.translation.spec.additional_queues.iter();
        if may_move {
            record.additional_queues = additional.map(|name| full_name(name)).collect();
        } else if record.state.is_active() && meaning.fault.is_none() {
            // A tree counts what already runs when it is made, and follows a node that is moved.
            record.additional_queues.retain(|name| !is_of_tree(name));
            record.additional_queues.extend(additional.filter(|name| is_of_tree(name)).cloned());
        }
        (record.place_in_line, record.estimated_start) =
            (self.dispatcher.place_in_line(key), self.dispatcher.estimated_start(key));
        if let Some(at) = entry.stored.reserved_at {
            self.dispatcher.recall_reservation(key, at);
        }
        record.reserved_at = self.dispatcher.reserved_since(key);
        if let Some((_, message)) = self.dispatcher.shrunk(key).next() {
            record.last_shrink.clone_from(message);
        }
        if record.state == State::Pending && record.attempt == 0 {
            record.spec_hash.clone_from(&meaning.revision);
        }
        // Its gang may have been worked out for the last attempt's items, whose objects can have other names.
        if record.state == State::Pending && !record.items.is_empty() && !meaning.validated.matches(&record.items) {
            entry.gang = None;
        }
        let caveats = self.choose_backend(key, entry);
        let record = Arc::make_mut(&mut entry.record);
        record.warnings.retain(|known| !caveats.contains(known));
        record.warnings.extend(caveats);
        if record.state == State::Pending {
            let gang = self.gang(key, entry, &meaning.validated);
            let record = Arc::make_mut(&mut entry.record);
            // Only what fits the room that it has kept may go first in line.
            record.keeps_room &= Resources::from(&record.request).covers(&gang.request());
            lifecycle::list_items(record, &meaning.validated, |item, group| gang.pod_request(item, group));
            record.request = gang.request().to_list();
        }
    }

    pub(super) fn with_setting<T>(&self, key: &Key, entry: &Entry, work: impl FnOnce(&Setting) -> T) -> T {
        work(&Setting {
            namespace: &key.namespace,
            wrapper: &names::shortened(&entry.owner.name),
            terms: &self.dispatcher.queues.terms(&entry.record.queue),
            defaults: self.index.container_defaults(&key.namespace),
            priority_classes: &self.index.priority_classes,
            runtime_classes: &self.index.runtime_classes,
            plural: &|kind| self.kinds.plural(kind),
        })
    }

    pub(super) fn gang(&self, key: &Key, entry: &mut Entry, validated: &ValidatedItems) -> Arc<Gang> {
        let record = if entry.stored.state.is_active() { &entry.stored } else { &entry.record };
        let gang = entry.gang.clone().unwrap_or_else(|| self.gang_of(key, entry, validated, record));
        entry.gang.insert(gang).clone()
    }

    pub(super) fn gang_of(
        &self,
        key: &Key,
        entry: &Entry,
        validated: &ValidatedItems,
        record: &WrapperStatus,
    ) -> Arc<Gang> {
        let gang = self.with_setting(key, entry, |setting| setting.gang(validated, record));
        Arc::new(health::keep_gang_off(&entry.meaning.translation.spec.leave_unhealthy, gang))
    }

    pub(super) fn never_preempts(&self, class: &str) -> bool {
        self.index.priority_classes.get(class).is_some_and(|class| class.preemption_policy == "Never")
    }

    /// As for a pod, nothing is evicted for work whose PriorityClass says Never: the wrapper's own, or else its pods'.
    pub(super) fn make_room(&self, spec: &WrapperSpec, gang: Option<&Gang>) -> MakeRoom {
        let never = match &spec.priority_class_name {
            Some(class) => self.never_preempts(class),
            None => gang
                .iter()
                .flat_map(|gang| gang.groups())
                .any(|slots| self.never_preempts(&slots.shape.info.priority_class)),
        };
        if never { spec.make_room.min(MakeRoom::Reserve) } else { spec.make_room }
    }

    pub(super) fn standing(&self, entry: &Entry, spec: &WrapperSpec) -> Standing {
        let of_class = || Some(self.index.priority_classes.get(spec.priority_class_name.as_deref()?)?.value);
        Standing {
            priority: spec.priority.or_else(of_class).unwrap_or(0),
            slope: spec.priority_slope,
            since: entry.record.queued_at.or(entry.object.meta.created).unwrap_or_default(),
            name: entry.owner.name.clone(),
        }
    }
}
