//! Charges the pods of an inherited object to its queues. They count as usage, but nothing is booked for more of them.

use std::sync::Arc;

use muster_api::{Span, Time};
use muster_dialects::migration::Progress;
use muster_dispatch::{BookingRequest, ChargedQueues, DEFAULT_QUEUE, Dispatcher, SortKey};
use muster_workload::view::Pod;

use super::inherited::Inherited;
use crate::cache::Cache;
use crate::reconcile::outbox::Outbox;
use crate::reconcile::queue_access::{full_queue_name, is_excluded};
use crate::reconcile::{booking_requests, priority, removal};
use crate::settings::Settings;

/// How often the charge is worked out again, since the object's namespace, queue or quota trees may have changed.
const RECHECK: Span = Span::seconds(30);

pub fn charge(
    known: &Inherited,
    pods: &[Arc<Pod>],
    settings: &Settings,
    cache: &Cache,
    dispatcher: &mut Dispatcher,
    out: &mut Outbox,
) {
    let request = booking_request(known, pods, settings, cache, dispatcher, out);
    let (queue, now) = (
        request.as_ref().map(|request| request.queues.queue.clone()),
        out.clock().now,
    );
    dispatcher.set_booking(out.key(), request.unwrap_or_default());
    match queue {
        Some(queue) => removal::stop_unbooked_pods(
            pods,
            &queue,
            || !can_be_stopped(known, pods, now),
            dispatcher,
            out,
        ),
        None => removal::force_overdue_pods(pods, None, out),
    }
}

/// Whether an eviction goes through the object's status, so that it runs again, and does not just remove its pods.
fn can_be_stopped(known: &Inherited, pods: &[Arc<Pod>], now: Time) -> bool {
    let object = known.tree();
    !known.is_gone
        && known.object.meta.deleted.is_none()
        && matches!(
            known.predecessor.progress(&object, pods),
            Progress::Running(_)
        )
        && known.predecessor.stopped(&object, "", now).is_some()
}

fn booking_request(
    known: &Inherited,
    pods: &[Arc<Pod>],
    settings: &Settings,
    cache: &Cache,
    dispatcher: &Dispatcher,
    out: &Outbox,
) -> Option<BookingRequest> {
    let (meta, queues) = (&known.object.meta, dispatcher.queues());
    let unbooked_pods = Vec::from_iter(pods.iter().filter(|pod| pod.is_ungated()).cloned());
    if unbooked_pods.is_empty() {
        return None;
    }
    out.requeue_after(RECHECK);
    // The work runs even if Muster would refuse to start it, so only its queues and its priority matter here.
    let spec = known
        .translate(settings, cache, out.clock().now)
        .translation
        .spec;
    let is_open = |queue: &String| !is_excluded(&meta.namespace, queue, cache, queues);
    let named = spec
        .queue
        .iter()
        .chain(cache.default_queue(&meta.namespace))
        .map(|name| Some(name.as_str()))
        .chain([None])
        .map(|name| queues.aliases().resolve(&meta.namespace, name));
    let queue = named.chain([DEFAULT_QUEUE.into()]).find(is_open)?;
    let sort_key = SortKey {
        priority: priority::of_spec(&spec, &queue, cache, queues),
        since: meta.created.unwrap_or_default(),
        name: meta.name.clone(),
        ..SortKey::default()
    };
    let additional = spec
        .additional_queues
        .iter()
        .map(|name| full_queue_name(name))
        .filter(is_open);
    let charged = ChargedQueues {
        queue: queue.into(),
        additional: additional.map(Into::into).collect(),
    };
    booking_requests::of_unbooked_pods(
        charged,
        sort_key,
        unbooked_pods,
        false,
        dispatcher,
        out.clock(),
    )
}
