//! A wrapper that is an item of another. It runs its own attempts, but never waits in line and is never charged: the
//! outer wrapper books its pods and lets them through the gate.

use muster_api::{GroupKind, ItemStatus, Reason, Why};
use muster_workload::lifecycle::Observed;
use muster_workload::view::Key;

use super::Engine;
use super::entry::Entry;

impl Entry {
    /// The wrapper that its metadata says it is an item of.
    pub fn outer_key(&self) -> Option<Key> {
        let meta = &self.object.meta;
        let member = self.dialect.can_be_item().then(|| meta.membership())??;
        (meta.controller() == Some(&member.wrapper))
            .then(|| Key { namespace: meta.namespace.clone(), uid: member.wrapper })
    }

    /// The item of its stored record that has this wrapper's kind and name.
    fn item_for(&self, inner: &Self) -> Option<&ItemStatus> {
        let (kind, name) = (inner.owner.names.group_kind(), &inner.owner.name);
        self.stored
            .items
            .iter()
            .find(|item| item.object_name == *name && GroupKind::of(&item.api_version, &item.kind) == kind)
    }

    /// Anyone can write an owner reference, so it counts only if the record agrees, and moves no work between queues.
    fn holds(&self, inner: &Self) -> bool {
        self.item_for(inner).is_some() && (!inner.stored.state.is_active() || inner.stored.queue == self.stored.queue)
    }
}

impl Engine {
    /// The wrappers whose steps depend on this one.
    pub(super) fn relatives(&self, key: &Key) -> impl Iterator<Item = Key> {
        let objects = self
            .index
            .objects_of(key)
            .map(|object| Key { namespace: object.namespace.clone(), uid: object.uid.clone() });
        objects
            .filter(|inner| self.entries.contains_key(inner))
            .chain(self.entries.get(key).and_then(|entry| entry.outer_key()))
    }

    /// The wrapper that is charged for this one's pods, if it is not itself.
    pub(super) fn outer(&self, entry: &Entry) -> Option<&Entry> {
        let outer = self.entries.get(&entry.outer_key()?).filter(|outer| outer.holds(entry))?;
        self.index.object(&entry.owner.uid).map(|_| &**outer)
    }

    /// Whether an inner wrapper may begin an attempt: only while the outer one's stored record has room for it.
    pub(super) fn outer_consent(&self, entry: &Entry) -> Result<(), Why> {
        let attempt = entry.object.meta.membership().map(|member| member.attempt);
        let is_due = |item: &ItemStatus| item.due_at.is_some() && !item.state.is_over();
        match self.outer(entry).map(|outer| (&outer.stored, outer.item_for(entry))) {
            Some((outer, Some(item))) if outer.state.is_active() && Some(outer.attempt) == attempt && is_due(item) => {
                Ok(())
            }
            _ => Err(Why::new(
                Reason::WaitingForItems,
                "it is an item of another wrapper, which has no room booked for it",
            )),
        }
    }

    /// Adds the pods of the items that are wrappers.
    pub(super) fn observe_guests(&self, entry: &Entry, observed: &mut Observed) {
        for object in &observed.objects {
            let key = Key { namespace: object.namespace.clone(), uid: object.uid.clone() };
            let Some(inner) =
                self.entries.get(&key).filter(|inner| entry.holds(inner) && self.index.object(&key.uid).is_some())
            else {
                continue;
            };
            observed.charged_only_pods.extend(self.index.pods_of(&key).cloned());
            if let Some(seen) =
                observed.items.iter_mut().find(|seen| seen.object().is_some_and(|own| own.uid == key.uid))
            {
                let attempt = Some(inner.stored.attempt).filter(|_| inner.stored.state.is_active());
                seen.pods = self.index.sorted_pods_of(&key);
                seen.pods.retain(|pod| pod.is_ungated() || pod.member.as_ref().map(|member| member.attempt) == attempt);
            }
        }
    }
}
