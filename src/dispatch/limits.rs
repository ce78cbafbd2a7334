//! Queues' limits and ResourceQuotas in one form, for plans that must reckon with what others will give back.

use muster_api::{Quantity, Resources};
use muster_workload::view::{Key, Pod};
use smol_str::SmolStr;

use super::booking::Booking;
use super::gang::Gang;
use super::ledger::Dispatcher;
use super::queues::Seat;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// A queue's `max` for a resource.
    Max(SmolStr, SmolStr),
    MaxRunning(SmolStr),
    /// Namespace, name and key.
    Quota(SmolStr, SmolStr, SmolStr),
}

impl Limit {
    pub fn queue(&self) -> Option<&str> {
        match self {
            Self::Max(queue, _) | Self::MaxRunning(queue) => Some(queue),
            Self::Quota(..) => None,
        }
    }
}

/// What a gang asks of one limit.
#[derive(Clone, Debug)]
pub struct Need {
    pub limit: Limit,
    pub asked: Quantity,
    pub used: Quantity,
    pub hard: Quantity,
}

impl Need {
    /// Whether it is met if others take so much more and give so much back.
    pub fn is_met(&self, more: Quantity, less: Quantity) -> bool {
        self.used.minus(less).plus(more).plus(self.asked) <= self.hard
    }
}

impl Dispatcher {
    /// What so much more would ask of the queues' `max`.
    pub(super) fn queue_needs(&self, seat: &Seat, request: &Resources) -> Vec<Need> {
        let mut needs = Vec::new();
        for (name, spec) in self.queues.limits(seat) {
            for (resource, asked, hard) in
                request.iter().filter_map(|(resource, asked)| Some((resource, asked, *spec.max.get(resource)?)))
            {
                needs.push(Need {
                    limit: Limit::Max(name.into(), resource.into()),
                    asked,
                    used: self.queues.usage(name).get(resource),
                    hard,
                });
            }
        }
        needs
    }

    pub(super) fn needs(&self, key: &Key, seat: &Seat, gang: &Gang, request: &Resources) -> Vec<Need> {
        let running = self.queues.limits(seat).filter_map(|(name, spec)| {
            let (used, hard) =
                (Quantity::ONE.times(self.queues.account(name).running), Quantity::ONE.times(spec.max_running?));
            Some(Need { limit: Limit::MaxRunning(name.into()), asked: Quantity::ONE, used, hard })
        });
        self.queue_needs(seat, request)
            .into_iter()
            .chain(running)
            .chain(self.quotas.needs(&key.namespace, gang))
            .collect()
    }

    /// What a limit gets back when a wrapper, or only one of its pods, is gone.
    pub(super) fn given_back(&self, limit: &Limit, key: &Key, booking: &Booking, pod: Option<&Pod>) -> Quantity {
        let claim = &booking.claim;
        match (limit, pod) {
            (Limit::Max(queue, resource), _) if claim.seat.is_within(queue) => {
                pod.map_or(&booking.charged, |pod| pod.info.requests()).get(resource)
            }
            (Limit::MaxRunning(queue), None) if claim.running && claim.seat.is_within(queue) => Quantity::ONE,
            // A single pod is replaced by a gated one, which its quota counts just the same.
            (Limit::Quota(namespace, name, resource), None) if *namespace == key.namespace => {
                self.quotas.held(key, name, resource, claim.pods())
            }
            _ => Quantity::ZERO,
        }
    }
}
