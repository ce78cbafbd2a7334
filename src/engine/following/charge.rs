//! The room that an inherited object holds. Its pods are strays: they count, but nothing is booked for them.

use std::sync::Arc;

use muster_api::{Reason, WrapperSpec};
use muster_dialects::migration::Progress;
use muster_dispatch::{Claim, DEFAULT_QUEUE, End, Seat, Standing, queue_name};
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Key, Pod};
use serde_json::Value;

use super::{LONGEST_GAP, meaning_of};
use crate::inherited::Inherited;
use crate::preparing::full_name;
use crate::{Engine, claim};

/// Whether an eviction goes through its status, so that it runs again, and does not just remove its pods.
fn can_be_stopped(known: &Inherited, pods: &[Arc<Pod>], clock: &Clock) -> bool {
    let object: Value = known.object.read().unwrap_or_default();
    !known.is_gone
        && known.object.meta.deleted.is_none()
        && matches!(known.predecessor.progress(&object, pods), Progress::Running(_))
        && known.predecessor.stopped(&object, "", clock.now).is_some()
}

impl Engine {
    pub(super) fn charge_inherited(&mut self, key: &Key, known: &Inherited, pods: &[Arc<Pod>], clock: &Clock) {
        let claim = self.inherited_claim(key, known, pods, clock);
        let queue = claim.as_ref().map(|claim| claim.seat.queue.clone());
        self.dispatcher.set_claim(key, claim.unwrap_or_default());
        let Some(queue) = queue else { return self.force_overdue_pods(key, pods, None, clock) };
        let eviction = self.dispatcher.eviction(key).cloned();
        if let Some(message) = eviction.as_ref().filter(|_| !can_be_stopped(known, pods, clock)) {
            pods.iter().filter(|pod| pod.is_ungated()).for_each(|pod| self.preempt_pod(key, pod, message, clock));
        }
        self.cap_grace(key, pods, &queue, eviction.is_some(), clock);
        self.force_overdue_pods(key, pods, self.dispatcher.queues.terms(&queue).timeouts.teardown, clock);
    }

    fn inherited_claim(&self, key: &Key, known: &Inherited, pods: &[Arc<Pod>], clock: &Clock) -> Option<Claim> {
        let strays = Vec::from_iter(pods.iter().filter(|pod| pod.is_ungated()).cloned());
        let admitted = strays.iter().map(|pod| pod.created).min()?;
        // Its namespace, queue or quota trees may change.
        clock.passed(clock.now + LONGEST_GAP);
        // What Muster would refuse to start runs all the same, so only its queues and priority matter here.
        let spec = meaning_of(self, known, clock).translation.spec;
        let of_class = || Some(self.index.priority_classes.get(spec.priority_class_name.as_deref()?)?.value);
        let standing = Standing {
            priority: spec.priority.or_else(of_class).unwrap_or(0),
            since: known.object.meta.created.unwrap_or_default(),
            name: known.object.meta.name.clone(),
            ..Standing::default()
        };
        let is_leaving = strays.iter().all(|pod| pod.deleted.is_some());
        let end = claim::end_of_strays(&strays, if is_leaving { End::Now } else { End::Unknown }, clock);
        let seat = self.inherited_seat(key, &spec)?;
        Some(Claim { seat, evictable: end == End::Unknown, end, admitted, standing, strays, ..Claim::default() })
    }

    fn inherited_seat(&self, key: &Key, spec: &WrapperSpec) -> Option<Seat> {
        let of_namespace = self.index.namespaces.get(&key.namespace).and_then(|known| known.default_queue.as_ref());
        let is_open =
            |queue: &String| self.access(key, queue).err().is_none_or(|why| why.reason != Reason::NamespaceNotAllowed);
        let named = spec.queue.iter().chain(of_namespace).map(|name| queue_name(name));
        let queue = named.chain([DEFAULT_QUEUE.into()]).find(is_open)?;
        let also = spec.additional_queues.iter().map(|name| full_name(name)).filter(is_open);
        Some(Seat { queue: queue.into(), also: also.map(Into::into).collect() })
    }
}
