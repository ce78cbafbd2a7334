//! Lets KubeRay's Redis clean-up pod run. It is made from the head's gated template as its cluster is deleted, when
//! nothing is booked for it any more.
//!
//! Anyone can label a pod as such. So it gets little: one small pod of a wrapper at a time, for a few minutes, within its
//! queues' `max`, and charged like any other.

use std::sync::Arc;

use muster_api::{PODS, Resources, Span, labels};
use muster_dispatch::Seat;
use muster_workload::item::{CLEANUP_TIME, is_cleanup_pod};
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Gate, Key, Pod};
use serde_json::json;

use super::perform::pod_path;
use super::protocol::{Act, Request};
use super::{Engine, claim};

/// How often a pod that waits for room is looked at.
const RETRY: Span = Span::seconds(2);

impl Engine {
    pub(super) fn run_cleanup_pods(&mut self, key: &Key, clock: &Clock) {
        let pods = Vec::from_iter(self.index.pods_of(key).filter(|pod| pod.is_live() && is_cleanup_pod(pod)).cloned());
        let mut one_runs = pods.iter().any(|pod| pod.is_ungated());
        for pod in pods.iter().filter(|pod| pod.deleted.is_none()) {
            // A back end has to admit every pod itself, and the attempt's Workload or PodGroup is gone.
            let seat = self.seat_of_orphans(key, std::slice::from_ref(pod));
            let seat = seat
                .filter(|seat| pod.honours_nomination && self.dispatcher.queues.terms(&seat.queue).backend.is_none());
            if clock.passed(pod.created + CLEANUP_TIME) || (pod.is_gated() && seat.is_none()) {
                self.delete_pod(key, pod, clock);
                continue;
            }
            let is_let_through = match seat.filter(|_| pod.is_gated() && !one_runs) {
                Some(seat) => self.let_through(key, pod, &seat, clock),
                None => false,
            };
            one_runs |= is_let_through;
            if is_let_through || pod.gate == Gate::Lifting {
                let patch = json!({"spec": {"schedulingGates": [{"name": labels::GATE, "$patch": "delete"}]}});
                self.send(key, Act::Ungate(pod.uid.clone()), clock, |_| {
                    Some(Request::patch(&pod_path(pod), &pod.uid, patch))
                });
            }
        }
    }

    /// Marks the pod as past the gate, if there is room for it. The step that follows then charges it.
    fn let_through(&mut self, key: &Key, pod: &Arc<Pod>, seat: &Seat, clock: &Clock) -> bool {
        // Usage is complete only once a new leader has stepped every wrapper.
        if !clock.passed(clock.excluding_downtime(Default::default()) + RETRY) || !self.has_room_for(key, pod, seat) {
            clock.passed(clock.now + RETRY);
            return false;
        }
        let seated = Arc::new(Pod { gate: Gate::Lifting, ..Pod::clone(pod) });
        self.dispatcher.set_pod(Some(pod), Some(&seated));
        self.dirty.extend(self.index.put_pod(seated));
        true
    }

    fn has_room_for(&self, key: &Key, pod: &Pod, seat: &Seat) -> bool {
        let request = pod.info.requests();
        let is_free = self.dispatcher.queues.check_room(seat, request, false).is_ok();
        let Some((record, member)) = self.entries.get(key).map(|entry| &entry.stored).zip(pod.member.as_ref()) else {
            return is_free;
        };
        // While its item runs, it is a pod like any other, and the dispatcher decides.
        let is_over = record.attempt == member.attempt
            && (!record.state.is_active() || record.item(&member.item).is_some_and(|item| item.state.is_over()));
        let booked = record.group(&member.item, &member.group).filter(|group| group.booked_pods() > 0);
        let is_booked = record.is_keeping_room()
            && booked.is_some_and(|group| Resources::from(&group.request).covers(&request.without(PODS)))
            && !self.index.pods_of(key).any(|other| other.is_ungated());
        is_over && claim::seat(record) == *seat && (is_free || is_booked)
    }
}
