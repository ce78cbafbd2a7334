//! Gathers a wrapper's objects and pods from the cache, and adds those that its requests may have created.

use std::sync::Arc;

use muster_api::names;
use muster_dispatch::Queues;
use muster_workload::item::{Item, Source, ValidatedItems};
use muster_workload::lifecycle::{ObjectState, Observed};
use muster_workload::view::Pod;

use super::entry::Entry;
use super::store::Store;
use super::{existing, gang, nesting};
use crate::cache::Cache;
use crate::protocol::Action;
use crate::reconcile::outbox::Outbox;
use crate::settings::Settings;
use crate::{backend, provisioning};

pub fn observe(
    entry: &Entry,
    validated: &ValidatedItems,
    others: &Store,
    settings: &Settings,
    cache: &Cache,
    out: &mut Outbox,
) -> Observed {
    let (key, record, index) = (out.key(), &entry.record, cache.index());
    let items = index
        .objects_of(key)
        .filter(|object| object.as_item().is_some())
        .filter(|object| !backend::is_own_object(object) && !provisioning::is_own_object(object));
    let mut observed = Observed::new(
        record,
        items.cloned().collect(),
        index.sorted_pods_of(key),
        &entry.feedback,
    );
    nesting::add_inner_pods(&mut observed, entry, others, index);
    existing::observe(&mut observed, entry, validated, others, settings, cache);
    if !record.state.is_active() && !entry.stored.state.is_active() {
        out.writes().cancel_creates(key);
    }
    observed.creating = out.requests().is_creating(key);
    // The selectors of a waiting wrapper keep its pods from being queued as plain work.
    let may_have_pods = |item: &&Item| {
        record.state.is_active()
            || (!record.state.is_final() && item.target.is_none() && item.made_by.is_none())
    };
    let groups = validated
        .items
        .iter()
        .filter(may_have_pods)
        .flat_map(|item| &item.groups);
    let selectors = Vec::from_iter(
        groups
            .filter(|group| matches!(group.source, Source::Selector(_)))
            .cloned(),
    );
    if record.state.is_active() && !selectors.is_empty() {
        // A pod that joined a deleted wrapper of this name, and never passed the gate, may join this one. Not if an
        // item creates the pods, because then the old ones go with their maker.
        let (name, has_maker) = (
            names::shortened(&entry.owner.name).into(),
            validated.items.iter().any(|item| item.made_by.is_some()),
        );
        let deleted = index
            .wrappers_named(&key.namespace, &name)
            .filter(|old| old != key && others.get(old).is_none());
        let left = deleted
            .filter(|_| !has_maker)
            .flat_map(|old| index.pods_of(&old))
            .filter(|pod| pod.is_gated());
        observed.select(
            validated,
            record,
            index.unowned_pods_in(&key.namespace).chain(left),
        );
    }
    out.work().set_selectors(key, selectors);
    observed
}

/// Adds a placeholder for each Pod item of an ended attempt whose create may have been carried out unanswered. Such a
/// pod may be running without the gate, so its room must stay charged.
pub fn add_pods_in_doubt(
    observed: &mut Observed,
    entry: &mut Entry,
    validated: &ValidatedItems,
    cache: &Cache,
    queues: &Queues,
    out: &Outbox,
) {
    if entry.record.state.is_active() {
        return;
    }
    for (index, (item, seen)) in validated.items.iter().zip(&observed.items).enumerate() {
        let is_unknown = matches!(
            seen.object_state,
            ObjectState::Unknown | ObjectState::Delayed(_)
        ) && seen.pods.is_empty();
        if item.is_pod()
            && is_unknown
            && !out.is_settled(Action::Create(entry.record.attempt, (&item.name).into()))
        {
            let gang = gang::cached(entry, validated, cache, queues);
            observed.charged_only_pods.extend(
                gang.items
                    .get(index)
                    .and_then(|item| item.groups.first())
                    .map(|booking| {
                        let info = booking.requirements.info.clone();
                        Arc::new(Pod {
                            info,
                            deleted: Some(entry.record.since),
                            ..Pod::default()
                        })
                    }),
            );
            observed.creating = true;
        }
    }
}
