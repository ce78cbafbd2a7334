//! What a deleted wrapper has left behind. Its pods are charged until they end, and its objects lose Muster's
//! finalizer.
//!
//! This reconciler has no state: all that it needs is in the pods' labels and annotations.

use std::sync::Arc;

use muster_dispatch::{BookingRequest, ChargedQueues, Dispatcher, End, SortKey, queue_name};
use muster_workload::view::{Key, Pod, Uid};

use super::outbox::Outbox;
use super::queue_access::{check_access, full_queue_name, is_excluded};
use super::{booking_requests, removal};
use crate::cache::{Cache, Index};

/// Anyone can write the annotation that lists a pod's additional queues.
const MAX_ADDITIONAL_QUEUES: usize = 32;

pub fn reconcile(cache: &Cache, dispatcher: &mut Dispatcher, out: &mut Outbox) {
    let (key, index) = (out.key(), cache.index());
    // A Pod item may be running already, so its booking stays until the watch has had time to show it. A wrapper that
    // was an item of another has no booking to keep.
    if !out.requests().may_have_created(key, out.clock())
        || dispatcher.charged_queues(key).is_none()
    {
        let request = booking_request(cache, dispatcher, out);
        dispatcher.set_booking(key, request.unwrap_or_default());
    }
    if !cache.may_write_in(&key.namespace) {
        return;
    }
    index
        .objects_of(key)
        .for_each(|object| removal::remove_finalizer(object, cache.kinds(), out));
    delete_pods_of_ended_makers(index, out);
    if let Some(charged) = dispatcher.charged_queues(key) {
        removal::stop_unbooked_pods(
            &index.sorted_pods_of(key),
            &charged.queue,
            || true,
            dispatcher,
            out,
        );
    }
}

/// The garbage collector leaves such pods for as long as someone's finalizer keeps the deleted pod that made them.
fn delete_pods_of_ended_makers(index: &Index, out: &mut Outbox) {
    let key = out.key();
    let has_ended = |uid: &Uid| {
        index
            .pod(&key.namespace, uid)
            .is_some_and(|maker| maker.deleted.is_some() && !maker.is_ungated())
    };
    let live = index.pods_of(key).filter(|pod| pod.is_staying());
    live.filter(|pod| pod.owner_pod.as_ref().is_some_and(has_ended))
        .for_each(|pod| removal::delete_pod(pod, out));
}

fn booking_request(cache: &Cache, dispatcher: &Dispatcher, out: &Outbox) -> Option<BookingRequest> {
    let (key, index) = (out.key(), cache.index());
    let unbooked_pods = Vec::from_iter(index.pods_of(key).filter(|pod| pod.is_ungated()).cloned());
    let charged = charged_queues(key, &unbooked_pods, cache, dispatcher)?;
    let name = unbooked_pods.first()?.member.as_ref()?.wrapper_name.clone();
    // The garbage collector is about to delete an object that still names the wrapper as its owner.
    let is_leaving = index
        .objects_of(key)
        .any(|object| object.as_item().is_some());
    let sort_key = SortKey {
        name,
        priority: i32::MIN,
        ..SortKey::default()
    };
    let request = booking_requests::of_unbooked_pods(
        charged,
        sort_key,
        unbooked_pods,
        is_leaving,
        dispatcher,
        out.clock(),
    )?;
    let undeletable = out.refusals().any(|(action, _)| action.is_deletion());
    Some(BookingRequest {
        undeletable,
        end: if undeletable { End::Never } else { request.end },
        ..request
    })
}

/// The queues that pods' annotations name, as far as their namespace may use them.
pub fn charged_queues(
    key: &Key,
    pods: &[Arc<Pod>],
    cache: &Cache,
    dispatcher: &Dispatcher,
) -> Option<ChargedQueues> {
    let member = pods
        .iter()
        .filter_map(|pod| pod.member.as_ref())
        .min_by_key(|member| member.queue.is_empty())?;
    // A pod that something else created gets the annotation only as its gate is lifted, and the watch may lag.
    if let Some(charged) = dispatcher
        .charged_queues(key)
        .filter(|_| member.queue.is_empty())
    {
        return Some(charged.clone());
    }
    let (namespace, queues) = (&key.namespace, dispatcher.queues());
    let queue = Some(queue_name(&member.queue))
        .filter(|queue| !is_excluded(namespace, queue, cache, queues))?;
    let additional = member
        .additional_queues
        .split_terminator(',')
        .map(full_queue_name)
        .take(MAX_ADDITIONAL_QUEUES);
    let additional = additional
        .filter(|queue| check_access(namespace, queue, cache, queues).is_ok())
        .map(Into::into)
        .collect();
    Some(ChargedQueues {
        queue: queue.into(),
        additional,
    })
}
