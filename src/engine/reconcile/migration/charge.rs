//! Charges the pods of an inherited object to its queues. They count as usage, but nothing is booked for more of them.

use std::sync::Arc;

use muster_api::{Span, Time};
use muster_dialects::migration::Progress;
use muster_dispatch::{Claim, DEFAULT_QUEUE, Dispatcher, Queues, Seat, Standing, queue_name};
use muster_workload::view::Pod;

use super::inherited::Inherited;
use crate::cache::Cache;
use crate::reconcile::outbox::Outbox;
use crate::reconcile::queue_access::{full_queue_name, is_excluded};
use crate::reconcile::{claims, removal};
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
    let claim = claim(known, pods, settings, cache, &dispatcher.queues, out);
    let (queue, now) = (claim.as_ref().map(|claim| claim.seat.queue.clone()), out.clock().now);
    dispatcher.set_claim(out.key(), claim.unwrap_or_default());
    match queue {
        Some(queue) => removal::stop_strays(pods, &queue, || !can_be_stopped(known, pods, now), dispatcher, out),
        None => removal::force_overdue_pods(pods, None, out),
    }
}

/// Whether an eviction goes through the object's status, so that it runs again, and does not just remove its pods.
fn can_be_stopped(known: &Inherited, pods: &[Arc<Pod>], now: Time) -> bool {
    let object = known.tree();
    !known.is_gone
        && known.object.meta.deleted.is_none()
        && matches!(known.predecessor.progress(&object, pods), Progress::Running(_))
        && known.predecessor.stopped(&object, "", now).is_some()
}

fn claim(
    known: &Inherited,
    pods: &[Arc<Pod>],
    settings: &Settings,
    cache: &Cache,
    queues: &Queues,
    out: &Outbox,
) -> Option<Claim> {
    let (meta, strays) = (&known.object.meta, Vec::from_iter(pods.iter().filter(|pod| pod.is_ungated()).cloned()));
    if strays.is_empty() {
        return None;
    }
    out.requeue_after(RECHECK);
    // The work runs even if Muster would refuse to start it, so only its queues and its priority matter here.
    let spec = known.translate(settings, cache, out.clock().now).translation.spec;
    let standing = Standing {
        priority: cache.priority_of(&spec),
        since: meta.created.unwrap_or_default(),
        name: meta.name.clone(),
        ..Standing::default()
    };
    let is_open = |queue: &String| !is_excluded(&meta.namespace, queue, cache, queues);
    let named = spec.queue.iter().chain(cache.default_queue(&meta.namespace)).map(|name| queue_name(name));
    let queue = named.chain([DEFAULT_QUEUE.into()]).find(is_open)?;
    let also = spec.additional_queues.iter().map(|name| full_queue_name(name)).filter(is_open);
    let seat = Seat { queue: queue.into(), also: also.map(Into::into).collect() };
    claims::of_strays(seat, standing, strays, false, out.clock())
}
