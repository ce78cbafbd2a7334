//! Copies into a wrapper's record what follows from its spec and the cluster's settings: its queues, its back end, its
//! request and its warnings.

use std::borrow::Cow;
use std::sync::Arc;

use muster_api::{Resources, Span, State, Timeouts, labels};
use muster_dialects::subtree::is_of_tree;
use muster_dispatch::{Dispatcher, Queues, queue_name};
use muster_workload::lifecycle;

use super::entry::Entry;
use super::store::Store;
use super::{backend_sync, book, gang, nesting};
use crate::backend;
use crate::cache::Cache;
use crate::reconcile::config_maps;
use crate::reconcile::edit_check::EditCheck;
use crate::reconcile::outbox::Outbox;
use crate::reconcile::queue_access::full_queue_name;

const MAX_USER_BYTES: usize = 256;

pub fn prepare(entry: &mut Entry, others: &Store, cache: &Cache, dispatcher: &mut Dispatcher) {
    let (key, spec, warnings) = (entry.key(), entry.spec.clone(), entry.warnings());
    // Moving a wrapper that holds room would charge a queue that never admitted it.
    let may_move = !entry.record.state.has_begun()
        && !entry.stored.is_keeping_room()
        && !cache.index().pods_of(&key).any(|pod| pod.is_ungated());
    let queue = may_move.then(|| queue_of(entry, others, cache, dispatcher.queues()));
    book::copy_position(entry, dispatcher);
    let record = Arc::make_mut(&mut entry.record);
    (record.observed_generation, record.warnings) = (entry.object.meta.generation, warnings);
    // The user is set once, or work could leave one user's limits by losing its annotation.
    if let Some(user) = entry.object.meta.annotations.get(labels::USER)
        && record.user.is_empty()
        && record.attempt == 0
    {
        record.user = user[..user.floor_char_boundary(MAX_USER_BYTES)].to_owned();
    }
    if let Some(queue) = queue.filter(|queue| *queue != record.queue) {
        (record.queue, record.keeps_room, entry.gang) = (queue, false, None);
    }
    let additional = spec.translation.spec.additional_queues.iter();
    if may_move {
        record.additional_queues = additional.map(|name| full_queue_name(name)).collect();
    } else if record.state.is_active() && spec.fault.is_none() {
        // A quota tree counts the work that already runs when the tree is made, and follows a node that is moved.
        record.additional_queues.retain(|name| !is_of_tree(name));
        record
            .additional_queues
            .extend(additional.filter(|name| is_of_tree(name)).cloned());
    }
    if record.state == State::Pending && record.attempt == 0 {
        record.spec_hash.clone_from(&spec.revision);
    }
    // The gang may have been built for the last attempt's items, whose objects can have other names.
    if record.state == State::Pending
        && !record.items.is_empty()
        && !spec.validated.matches(&record.items)
    {
        entry.gang = None;
    }
    let mut caveats = backend_sync::choose(entry, cache, dispatcher.queues());
    caveats.extend(nesting::caveats(entry));
    caveats.extend(device_caveats(entry, cache, dispatcher));
    let record = Arc::make_mut(&mut entry.record);
    record.warnings.retain(|known| !caveats.contains(known));
    record.warnings.extend(caveats);
    if record.state == State::Pending {
        let gang = gang::cached(entry, &spec.validated, cache, dispatcher.queues());
        let record = Arc::make_mut(&mut entry.record);
        // A wrapper goes first in its queue only if it still fits the room that it has kept.
        record.keeps_room &= Resources::from(&record.request).covers(&gang.request());
        lifecycle::list_items(record, &spec.validated, |item, group| {
            gang.pod_request(item, group)
        });
        record.request = gang.request().to_list();
    }
}

fn device_caveats(entry: &mut Entry, cache: &Cache, dispatcher: &Dispatcher) -> Vec<String> {
    let spec = entry.spec.clone();
    let validated = match entry.record.state {
        State::Pending => Cow::Borrowed(&spec.validated),
        state if state.is_active() => spec.items_of(&entry.record),
        _ => return Vec::new(),
    };
    let gang = gang::cached(entry, &validated, cache, dispatcher.queues());
    dispatcher.device_warnings(&entry.key(), &gang, &cache.devices().catalog)
}

fn queue_of(entry: &Entry, others: &Store, cache: &Cache, queues: &Queues) -> String {
    if let Some(outer) = nesting::outer(entry, others, cache.index()) {
        return queue_name(&outer.stored.queue);
    }
    let (namespace, own) = (&entry.owner.namespace, &entry.spec.translation.spec.queue);
    let named = own.as_ref().or(cache.default_queue(namespace));
    queues
        .aliases()
        .resolve(namespace, named.map(String::as_str))
}

/// The spec's timeouts, with the queue's defaults and its `maxRunTime`.
pub fn timeouts(entry: &Entry, queues: &Queues) -> Timeouts {
    let mut timeouts = queues
        .effective_spec(&entry.record.queue)
        .timeouts_of(entry.spec.translation.spec.timeouts);
    if entry
        .record
        .backend
        .as_ref()
        .is_some_and(backend::queues_pods)
    {
        timeouts.start.get_or_insert(Span::ZERO);
    }
    timeouts
}

/// Has the pods of an edited spec tried in dry runs, so that an edit which cannot run ends no attempt.
pub fn check_edit(entry: &mut Entry, queues: &Queues, out: &mut Outbox) {
    let is_new = entry.spec.revision != entry.record.spec_hash;
    if !entry.dialect.reruns_when_edited() || !(is_new || entry.spec.invalid_edit.is_some()) {
        return;
    }
    if entry.record.state.is_active() {
        // A ConfigMap may be applied a moment after the edit that names it.
        entry
            .config_maps
            .absent()
            .for_each(|name| config_maps::read(name, out));
        if is_new
            && entry.spec.fault.is_none()
            && !entry.has_unread_config_maps()
            && entry.edit_check.is_none()
        {
            entry.edit_check = Some(Box::new(EditCheck::new(
                &entry.owner,
                &entry.spec,
                &entry.record.queue,
                queues,
            )));
        }
    }
    entry
        .edit_check
        .iter()
        .for_each(|check| check.try_next_pod(out));
}
