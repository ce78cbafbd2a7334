//! Who goes first: within a queue by priority and age, and between queues by guarantee and fair share.

use std::cmp::{Ordering, Reverse};

use muster_api::{MAX_QUEUE_DEPTH, Resources, Time};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::ledger::Dispatcher;
use super::queues::{Seat, is_within, lineage};

/// What decides a wrapper's place in its queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub priority: i32,
    /// Per second since `since`.
    pub slope: f64,
    pub since: Time,
    pub name: SmolStr,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Real(pub f64);

impl Eq for Real {}

impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Real {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

/// Within a queue, greater goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(Real, Reverse<(Time, SmolStr, SmolStr)>);

impl Rank {
    pub fn is_above(&self, priority: i32) -> bool {
        self.0 > Real(priority.into())
    }

    pub fn first_if(self, condition: bool) -> Self {
        if condition { Self(Real(f64::INFINITY), self.1) } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Ordinary,
    /// Its reservation, made at this time, has outlasted its queue's patience.
    Overdue(Reverse<Time>),
    /// It stays within a guarantee.
    Entitled,
    /// Room has been cleared for it.
    Preempting,
}

/// Between queues, greater goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    pub tier: Tier,
    /// From the top of the tree down, with the last repeated: whether it would borrow there, and that queue's share.
    shares: Reverse<[(bool, Real); MAX_QUEUE_DEPTH]>,
    pub rank: Rank,
}

impl Standing {
    pub fn rank(&self, namespace: &SmolStr, cap: Option<i32>, now: Time) -> Rank {
        let priority = f64::from(self.priority) + self.slope * (now - self.since).as_millis() as f64 / 1000.0;
        let priority = priority.min(cap.map_or(f64::MAX, f64::from));
        Rank(Real(priority), Reverse((self.since, namespace.clone(), self.name.clone())))
    }
}

impl Dispatcher {
    pub(super) fn rank(&self, key: &Key, seat: &Seat, standing: &Standing, now: Time) -> Rank {
        standing.rank(&key.namespace, self.queues.terms(&seat.queue).max_priority, now)
    }

    /// What preemption compares. It leaves out the slope, or a victim would in time evict its preemptor.
    pub(super) fn fixed_priority(&self, seat: &Seat, standing: &Standing) -> i32 {
        standing.priority.min(self.queues.terms(&seat.queue).max_priority.unwrap_or(i32::MAX))
    }

    pub(super) fn is_entitled(&self, seat: &Seat, request: &Resources) -> bool {
        self.queues.has_guarantees() && seat.path().any(|name| self.queues.is_entitled(name, &seat.queue, request))
    }

    /// Whether a guarantee sets a gang apart from another queue. That of an ancestor of both does not.
    pub(super) fn is_entitled_against(&self, seat: &Seat, request: &Resources, other: &str) -> bool {
        self.queues.has_guarantees()
            && seat.path().any(|name| !is_within(other, name) && self.queues.is_entitled(name, &seat.queue, request))
    }

    pub(super) fn order(
        &self,
        key: &Key,
        seat: &Seat,
        standing: &Standing,
        request: &Resources,
        tier: Tier,
        now: Time,
    ) -> Order {
        let mut borrows = true;
        let level = |name| {
            // A guarantee further down holds at every level above it too.
            borrows &= !self.queues.is_entitled(name, &seat.queue, request);
            (
                borrows,
                self.queues.standings.share(name, now).unwrap_or_else(|| Real(self.queues.weighted_share(name, now))),
            )
        };
        let mut levels: Vec<_> = lineage(&seat.queue).map(level).collect();
        // Among its queue's children, work in a parent is a borrower.
        if !self.queues.promised(&seat.queue).is_empty() {
            levels.insert(0, (true, levels[0].1));
        }
        let shares = std::array::from_fn(|depth| levels[levels.len().saturating_sub(depth + 2)]);
        Order { tier, shares: Reverse(shares), rank: self.rank(key, seat, standing, now) }
    }

    /// The order of a waiting gang, whether it is preempting or not. `None` if it is not in line.
    pub(super) fn order_in_line(&self, key: &Key, now: Time) -> Option<Order> {
        let (ticket, request) = self.line.request(key)?;
        let reserved = || self.reservations.get(key).map_or(Tier::Ordinary, |own| own.tier());
        let tier = if self.is_entitled(&ticket.seat, request) { Tier::Entitled } else { reserved() };
        let mut order = self.order(key, &ticket.seat, &ticket.standing, request, tier, now);
        // Its room was never free to be reserved. Only a guarantee goes first, or restarts could put that off for ever.
        if ticket.returning {
            order.tier = order.tier.max(Tier::Overdue(Reverse(Time::default())));
            order.rank = order.rank.first_if(true);
        }
        Some(order)
    }
}
