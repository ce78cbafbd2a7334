//! Something whose room a plan counts on: a whole wrapper, or one of its pods. Preemption evicts it, and a reservation
//! waits for it to end.

use std::borrow::Cow;
use std::sync::Arc;

use muster_api::{Quantity, Resources};
use muster_workload::view::{Key, Pod, PodInfo, Uid};

use super::booking::Booking;
use super::bookings::Bookings;
use crate::nodes::{Loads, NodeId, Nodes};
use crate::quota::{Limit, ResourceQuotas};

#[derive(Clone, Copy, Debug)]
pub struct Victim<'a> {
    pub booking: &'a Booking,
    pub pod: Option<&'a Arc<Pod>>,
}

/// A victim in a form that can be kept while the ledger changes.
#[derive(Clone, Debug, PartialEq)]
pub struct VictimId {
    pub key: Key,
    pub pod: Option<Uid>,
}

impl<'a> Victim<'a> {
    pub fn whole(booking: &'a Booking) -> Self {
        Self { booking, pod: None }
    }

    pub fn id(&self) -> VictimId {
        VictimId {
            key: self.booking.key.clone(),
            pod: self.pod.map(|pod| pod.uid.clone()),
        }
    }

    /// Equal only for the same victim.
    pub fn sort_key(&self) -> (usize, Option<&'a Uid>) {
        (self.booking.slot, self.pod.map(|pod| &pod.uid))
    }

    /// What the victim's queues get back.
    pub fn amounts(&self) -> Cow<'a, Resources> {
        let request = &self.booking.request;
        match self.pod.map(|pod| pod.info.requests()) {
            None => Cow::Borrowed(&self.booking.charged),
            Some(size) if request.flavor.is_none() => Cow::Borrowed(size),
            Some(size) => Cow::Owned(request.charge_for(size.clone())),
        }
    }

    /// What leaves the nodes with the victim.
    pub fn on_nodes(
        &self,
        nodes: &Nodes,
    ) -> impl Iterator<Item = (NodeId, &'a Arc<PodInfo>)> + use<'a> {
        let single = self
            .pod
            .and_then(|pod| Some((nodes.id(pod.node.as_ref()?)?, &pod.info)));
        let all = if self.pod.is_none() {
            &self.booking.on_nodes[..]
        } else {
            &[]
        };
        all.iter().map(|(node, pod)| (*node, pod)).chain(single)
    }

    /// What a limit gets back when the victim is gone.
    pub fn frees(&self, limit: &Limit, quotas: &ResourceQuotas) -> Quantity {
        let Booking {
            key, path, request, ..
        } = self.booking;
        match (limit, self.pod) {
            (Limit::Max(queue, resource) | Limit::Unlent(queue, resource), _)
                if path.contains(*queue) =>
            {
                self.amounts().get(resource)
            }
            (Limit::MaxRunning(queue), None) if request.running && path.contains(*queue) => {
                Quantity::ONE
            }
            // A single pod frees nothing: its replacement waits at the gate, and the ResourceQuota counts that too.
            (Limit::Quota(quota), None)
                if quota.namespace == key.namespace && !request.keeps_resource_quota =>
            {
                quotas.freed_by(key, &quota.name, &quota.key, request.pods())
            }
            _ => Quantity::ZERO,
        }
    }
}

impl VictimId {
    /// Whether the two are the same, or one is a pod of the other.
    pub fn overlaps(&self, other: &Victim) -> bool {
        self.key == other.booking.key
            && self
                .pod
                .as_ref()
                .zip(other.pod)
                .is_none_or(|(uid, pod)| *uid == pod.uid)
    }

    /// `None` once the victim is gone.
    pub fn find<'a>(&self, bookings: &'a Bookings) -> Option<Victim<'a>> {
        let booking = bookings.get(&self.key)?;
        let Some(uid) = &self.pod else {
            return Some(Victim::whole(booking));
        };
        Some(Victim {
            booking,
            pod: Some(booking.request.pods().find(|pod| pod.uid == *uid)?),
        })
    }
}

/// The victims, without the pods of wrappers that are among them whole.
pub fn distinct<'a>(victims: &[Victim<'a>]) -> impl Iterator<Item = Victim<'a>> {
    let is_whole = |slot| {
        victims
            .iter()
            .any(|other| other.pod.is_none() && other.booking.slot == slot)
    };
    victims
        .iter()
        .copied()
        .filter(move |victim| victim.pod.is_none() || !is_whole(victim.booking.slot))
}

/// What leaves the nodes with these victims.
pub fn loads_of(victims: &[Victim], nodes: &Nodes) -> Loads {
    let mut loads = Loads::default();
    for (node, pod) in distinct(victims).flat_map(|victim| victim.on_nodes(nodes)) {
        loads.add(pod, &nodes.request(pod), [(node, 1)].into_iter());
    }
    loads
}
