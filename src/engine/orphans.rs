//! What a wrapper that is gone has left behind.

use std::sync::Arc;

use muster_dispatch::{Claim, End, Seat, Standing, queue_name};
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Gate, Key, Pod, Uid};

use super::preparing::full_name;
use super::protocol::{Act, Purpose};
use super::{Engine, claim};
use crate::settings::Scope;

/// Anyone can write the annotation that lists them.
const MAX_ORPHAN_QUEUES: usize = 32;

impl Engine {
    /// Pods count until they end, whatever became of their wrapper.
    pub(super) fn step_orphans(&mut self, key: &Key, clock: &Clock) {
        self.drop_wrapper(key);
        self.close_gates(key, clock);
        // A Pod item may be running already, so its booking stays until the watch has had time to show it. An item of
        // another wrapper has had no booking.
        if !self.writer.may_have_created(key, clock) || self.dispatcher.seat(key).is_none() {
            let claim = self.claim_of_orphans(key, clock);
            self.dispatcher.set_claim(key, claim.unwrap_or_default());
        }
        if matches!(&self.settings.scope, Scope::Listed(names) if !names.contains(&key.namespace)) {
            return;
        }
        for object in Vec::from_iter(self.index.objects_of(key).cloned()) {
            self.unguard(key, &object, clock);
        }
        self.delete_pods_of_ended_makers(key, clock);
        let Some(queue) = self.dispatcher.seat(key).map(|seat| seat.queue.clone()) else { return };
        let (pods, eviction) = (self.index.sorted_pods_of(key), self.dispatcher.eviction(key).cloned());
        if let Some(message) = &eviction {
            pods.iter().filter(|pod| pod.is_ungated()).for_each(|pod| self.preempt_pod(key, pod, message, clock));
        }
        self.cap_grace(key, &pods, &queue, eviction.is_some(), clock);
        self.force_overdue_pods(key, &pods, self.dispatcher.queues.terms(&queue).timeouts.teardown, clock);
    }

    /// The garbage collector leaves these for as long as someone's finalizer keeps their deleted maker.
    fn delete_pods_of_ended_makers(&mut self, key: &Key, clock: &Clock) {
        let has_ended = |uid: &Uid| {
            let maker = self.index.pod(&Key { namespace: key.namespace.clone(), uid: uid.clone() });
            maker.is_some_and(|maker| maker.deleted.is_some() && !maker.is_ungated())
        };
        let live = self.index.pods_of(key).filter(|pod| pod.is_live() && pod.deleted.is_none());
        for pod in Vec::from_iter(live.filter(|pod| pod.owner_pod.as_ref().is_some_and(has_ended)).cloned()) {
            self.delete_pod(key, &pod, clock);
        }
    }

    fn claim_of_orphans(&self, key: &Key, clock: &Clock) -> Option<Claim> {
        let strays = Vec::from_iter(self.index.pods_of(key).filter(|pod| pod.is_ungated()).cloned());
        let (seat, name) = (self.seat_of_orphans(key, &strays)?, strays.first()?.member.as_ref()?.wrapper_name.clone());
        // The garbage collector is about to delete an object that still names the wrapper as its owner.
        let is_leaving = strays.iter().all(|pod| pod.deleted.is_some())
            || self.index.objects_of(key).any(|object| object.as_item().is_some());
        let undeletable =
            self.writer.refusals(key, clock).any(|(act, _)| matches!(act, Act::Delete(_) | Act::Force(..)));
        let end = claim::end_of_strays(&strays, if is_leaving { End::Now } else { End::Unknown }, clock);
        let (evictable, end) = (end == End::Unknown, if undeletable { End::Never } else { end });
        let admitted = strays.iter().map(|pod| pod.created).min()?;
        let standing = Standing { name, priority: i32::MIN, ..Standing::default() };
        Some(Claim { seat, evictable, undeletable, end, admitted, standing, strays, ..Claim::default() })
    }

    pub(super) fn seat_of_orphans(&self, key: &Key, pods: &[Arc<Pod>]) -> Option<Seat> {
        let member = pods.iter().filter_map(|pod| pod.member.as_ref()).min_by_key(|member| member.queue.is_empty())?;
        // A pod that something else made is told its queue only as its gate is lifted, and the watch may lag.
        if let Some(seat) = self.dispatcher.seat(key).filter(|_| member.queue.is_empty()) {
            return Some(seat.clone());
        }
        let queue = Some(queue_name(&member.queue)).filter(|queue| !self.is_shut_out(key, queue))?;
        let also = member.additional_queues.split_terminator(',').map(full_name).take(MAX_ORPHAN_QUEUES);
        let also = also.filter(|queue| self.access(key, queue).is_ok()).map(Into::into).collect();
        Some(Seat { queue: queue.into(), also })
    }

    /// Nothing will lift a gate any more, so a pod that was about to pass it gives its room back.
    pub(super) fn close_gates(&mut self, key: &Key, clock: &Clock) {
        let lifting = self.index.pods_of(key).filter(|pod| matches!(pod.gate, Gate::Lifting | Gate::Nominated));
        let is_over = |act| self.writer.is_over(&Purpose { key: key.clone(), act }, clock);
        let left =
            lifting.filter(|pod| is_over(Act::Nominate(pod.uid.clone())) && is_over(Act::Ungate(pod.uid.clone())));
        for pod in Vec::from_iter(left.cloned()) {
            let closed = Arc::new(Pod { gate: Gate::Closed, node: None, pin: None, ..Pod::clone(&pod) });
            self.dispatcher.set_pod(Some(&pod), Some(&closed));
            self.dirty.extend(self.index.put_pod(closed));
        }
    }
}
