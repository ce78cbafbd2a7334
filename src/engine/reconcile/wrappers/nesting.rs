//! A wrapper that is an item of another. The inner wrapper runs its own attempts, but is never queued and is never
//! charged: the outer wrapper books its pods and releases them.

use muster_api::{GroupKind, ItemStatus, Reason, Why};
use muster_workload::lifecycle::Observed;
use muster_workload::view::{Key, Object};

use super::entry::Entry;
use super::store::Store;
use crate::cache::Index;

/// The key that an object has if it is a wrapper itself.
pub fn key_of(object: &Object) -> Key {
    Key {
        namespace: object.namespace.clone(),
        uid: object.uid.clone(),
    }
}

/// The item of the outer wrapper's stored record that has the inner one's kind and name.
fn item_for<'a>(outer: &'a Entry, inner: &Entry) -> Option<&'a ItemStatus> {
    let (kind, name) = (inner.owner.names.group_kind(), &inner.owner.name);
    outer.stored.items.iter().find(|item| {
        item.object_name == *name && GroupKind::of(&item.api_version, &item.kind) == kind
    })
}

/// Anyone can write an owner reference. It counts only if the outer record agrees, and it moves no work between queues.
fn is_nested(outer: &Entry, inner: &Entry, index: &Index) -> bool {
    item_for(outer, inner).is_some()
        && (!inner.stored.state.is_active() || inner.stored.queue == outer.stored.queue)
        && index.object(&inner.owner.uid).is_some()
}

pub fn inner_keys(key: &Key, store: &Store, index: &Index) -> impl Iterator<Item = Key> {
    index
        .objects_of(key)
        .map(|object| key_of(object))
        .filter(|inner| store.get(inner).is_some())
}

/// The wrapper that is charged for this one's pods, unless it is charged itself.
pub fn outer<'a>(entry: &Entry, others: &'a Store, index: &Index) -> Option<&'a Entry> {
    others
        .get(&entry.outer_key()?)
        .filter(|outer| is_nested(outer, entry, index))
}

/// An inner wrapper may begin an attempt only while the outer one's stored record has room booked for it.
pub fn check_outer_booking(entry: &Entry, others: &Store, index: &Index) -> Result<(), Why> {
    let attempt = entry.object.meta.membership().map(|member| member.attempt);
    let is_booked = outer(entry, others, index).is_some_and(|outer| {
        let is_due = item_for(outer, entry)
            .is_some_and(|item| item.due_at.is_some() && !item.state.is_over());
        outer.stored.state.is_active() && Some(outer.stored.attempt) == attempt && is_due
    });
    let message = "it is an item of another wrapper, which has no room booked for it";
    if is_booked {
        Ok(())
    } else {
        Err(Why::new(Reason::WaitingForItems, message))
    }
}

/// Says what an inner wrapper asks for in vain, since the outer one plans its nodes.
pub fn caveats(entry: &Entry) -> Option<String> {
    let spec = &entry.spec.translation.spec;
    let asks = !spec.flavors.is_empty() || spec.topology.is_some();
    (asks && entry.outer_key().is_some()).then(|| {
        "its choice of flavors or topology is ignored: make it on the wrapper that it is an item of".into()
    })
}

/// Adds the pods of the items that are wrappers.
pub fn add_inner_pods(observed: &mut Observed, entry: &Entry, others: &Store, index: &Index) {
    for key in observed.objects.iter().map(|object| key_of(object)) {
        let Some(inner) = others
            .get(&key)
            .filter(|inner| is_nested(entry, inner, index))
        else {
            continue;
        };
        observed
            .charged_only_pods
            .extend(index.pods_of(&key).cloned());
        if let Some(seen) = observed
            .items
            .iter_mut()
            .find(|seen| seen.object().is_some_and(|own| own.uid == key.uid))
        {
            let attempt = Some(inner.stored.attempt).filter(|_| inner.stored.state.is_active());
            seen.pods = index.sorted_pods_of(&key);
            seen.pods.retain(|pod| {
                pod.is_ungated() || pod.member.as_ref().map(|member| member.attempt) == attempt
            });
        }
    }
}
