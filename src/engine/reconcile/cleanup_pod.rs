//! Releases KubeRay's Redis clean-up pod. KubeRay makes it from the head's gated template while the RayCluster is being
//! deleted. Nothing is booked for it by then, so the dispatcher would never release it.
//!
//! Anyone can label a pod as such, so it gets little: one small pod of a wrapper at a time, for a few minutes, within
//! its queues' `max`, and charged like any other.

use std::sync::Arc;

use muster_api::{PODS, Resources, Span, Time, WrapperStatus};
use muster_dispatch::{ChargedQueues, Dispatcher, Queues};
use muster_workload::item::{CLEANUP_TIME, is_cleanup_pod};
use muster_workload::view::{Gate, Pod};

use super::outbox::Outbox;
use super::{booking_requests, gate, orphans, removal};
use crate::cache::Cache;

/// How often a pod that waits for room is checked.
const RETRY: Span = Span::seconds(2);

/// `record` is the wrapper's stored one, if the wrapper exists. Returns the pod that is released, as it is from now on.
pub fn reconcile(
    record: Option<&WrapperStatus>,
    cache: &Cache,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) -> Option<Pod> {
    let (key, clock, queues) = (out.key(), out.clock(), dispatcher.queues());
    let pods = Vec::from_iter(
        cache
            .index()
            .pods_of(key)
            .filter(|pod| pod.is_live() && is_cleanup_pod(pod)),
    );
    let (one_runs, mut released) = (pods.iter().any(|pod| pod.is_ungated()), None);
    for pod in pods.into_iter().filter(|pod| pod.deleted.is_none()) {
        // A back end has to admit every pod itself, and the attempt's Workload or PodGroup is gone.
        let charged = orphans::charged_queues(key, std::slice::from_ref(pod), cache, dispatcher)
            .filter(|charged| {
                pod.uses_default_scheduler
                    && queues.effective_spec(&charged.queue).backend.is_none()
            });
        if clock.passed(pod.created + CLEANUP_TIME) || (pod.is_gated() && charged.is_none()) {
            removal::delete_pod(pod, out);
        } else if let Some(charged) =
            charged.filter(|_| pod.is_gated() && !one_runs && released.is_none())
        {
            // Usage is complete only once a new leader has stepped every wrapper.
            let is_usage_known = clock.passed(clock.excluding_downtime(Time::default()) + RETRY);
            if is_usage_known && has_room(pod, &charged, record, cache.index().pods_of(key), queues)
            {
                gate::lift(
                    released.insert(Pod {
                        gate: Gate::Lifting,
                        ..Pod::clone(pod)
                    }),
                    None,
                    || true,
                    out,
                );
            } else {
                out.requeue_after(RETRY);
            }
        } else if pod.gate == Gate::Lifting {
            gate::lift(pod, None, || true, out);
        }
    }
    released
}

fn has_room<'a>(
    pod: &Pod,
    charged: &ChargedQueues,
    record: Option<&WrapperStatus>,
    mut wrappers_pods: impl Iterator<Item = &'a Arc<Pod>>,
    queues: &Queues,
) -> bool {
    let request = pod.info.requests();
    let is_free = queues.check_room(charged, request, false).is_ok();
    let Some((record, member)) = record.zip(pod.member.as_ref()) else {
        return is_free;
    };
    // While the pod's item runs, the dispatcher decides, as for any other pod.
    let is_over = record.attempt == member.attempt
        && (!record.state.is_active()
            || record
                .item(&member.item)
                .is_some_and(|item| item.state.is_over()));
    let booked = record
        .group(&member.item, &member.group)
        .filter(|group| group.booked_pods() > 0);
    let is_booked = record.is_keeping_room()
        && booked
            .is_some_and(|group| Resources::from(&group.request).covers(&request.without(PODS)))
        && !wrappers_pods.any(|other| other.is_ungated());
    is_over && booking_requests::charged_queues(record) == *charged && (is_free || is_booked)
}
