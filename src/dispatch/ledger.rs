//! The dispatcher's state, and how it is told of the world. Each change wakes only what may now fit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use muster_api::{QueueSpec, Resources, Time, Why};
use muster_workload::view::{Key, Node, Pod, Quota, Uid};
use smol_str::SmolStr;

use super::booking::{Booking, Claim};
use super::budgets::Budgets;
use super::ends::Ends;
use super::forecast::Forecast;
use super::gang::Gang;
use super::line::{Blocker, Line, Ticket};
use super::nodes::Nodes;
use super::queues::{Queues, Seat};
use super::quotas::Quotas;
use super::reservations::{Reservations, Tag};
use super::room::{EmptyCluster, FitKey};

#[derive(Clone, Debug, Default)]
pub struct Dispatcher {
    pub queues: Queues,
    pub(super) nodes: Nodes,
    pub(super) quotas: Quotas,
    pub(super) budgets: Budgets,
    pub(super) line: Line,
    pub(super) bookings: BTreeMap<Key, Booking>,
    pub(super) ends: Ends,
    pub(super) reservations: Reservations,
    pub(super) forecast: Forecast,
    /// When a wrapper must be tried again although nothing changes.
    pub(super) alarms: BTreeSet<(Time, Key)>,
    /// For a waiting gang: when the protection of a borrower first held it up.
    pub(super) held_up: HashMap<Key, Time>,
    /// When gangs got the reservations that they had under an earlier controller.
    pub(super) recalled: HashMap<Key, Time>,
    pub(super) has_cycled: bool,
    /// Bookings that lack nodes or have gated pods.
    pub(super) wanting: BTreeSet<Key>,
    /// Whether they might get further than in the last cycle.
    pub(super) stirred: bool,
    /// Whether shares or plans have changed, so that reservations may bind others than before.
    pub(super) reordered: bool,
    pub(super) empty_cluster: Option<EmptyCluster>,
    /// What gangs that found the nodes full were last told.
    pub(super) words: HashMap<FitKey, Why>,
    /// How many times a gang has been tried.
    pub(super) tries: usize,
    /// Blockers that have changed without letting all of their classes move, so that explanations are out of date.
    pub(super) stale: BTreeSet<Blocker>,
}

impl Dispatcher {
    /// Whatever gives room may also loosen a reservation.
    pub(super) fn eased(&mut self, blocker: &Blocker) {
        self.line.wake(blocker);
        self.line.wake(&Blocker::Reserved);
        self.forecast.outdated |= self.line.len() > 0;
        self.stirred = true;
    }

    /// A change in usage reorders reservations, and can make a borrower of a queue that was within its guarantee.
    pub(super) fn note_reshare(&mut self) {
        self.reordered |= !self.reservations.is_empty() || self.queues.has_guarantees();
    }

    /// Less room can change what any gang is told: its numbers, or which of its obstacles comes first.
    pub(super) fn tightened(&mut self) {
        self.stale.extend((self.line.len() > 0).then_some(Blocker::Nodes));
    }

    /// Returns whether the spec has changed.
    pub fn set_queue(&mut self, name: &str, spec: Option<Result<QueueSpec, String>>) -> bool {
        let changed = self.queues.set(name, spec);
        if changed {
            self.empty_cluster = None;
            self.line.wake_all();
            self.eased(&Blocker::Reserved);
        }
        changed
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.hosts.get(name)?.node.as_deref()
    }

    pub fn set_node(&mut self, name: &SmolStr, node: Option<Node>) {
        let node = node.map(Arc::new);
        if let Some(before) = self.nodes.set(name, node.clone()) {
            let capacity = &mut self.queues.shares.capacity;
            before.iter().filter(|node| node.ready).for_each(|node| capacity.subtract(&node.allocatable));
            node.iter().filter(|node| node.ready).for_each(|node| capacity.add(&node.allocatable));
            (self.queues.reshared, self.queues.standings.all_outdated) = (true, true);
            self.empty_cluster.iter_mut().for_each(|empty| empty.set_node(name, node.clone()));
            self.words.clear();
            self.tightened();
            self.eased(&Blocker::Nodes);
            self.eased(&Blocker::Room);
        }
    }

    /// `pods` are those of the namespace.
    pub fn set_quota<'a>(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        quota: Option<Quota>,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) {
        if self.quotas.set(namespace, name, quota, pods) {
            for (key, booking) in self.bookings.iter().filter(|(key, _)| key.namespace == *namespace) {
                self.quotas.reserve(key, &booking.claim.gang);
            }
        }
        self.eased(&Blocker::Quotas(namespace.clone()));
        self.tightened();
    }

    /// Any pod of the cluster has appeared, changed or gone.
    pub fn set_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let (old, new) = (old.filter(|pod| pod.is_live()), new.filter(|pod| pod.is_live()));
        if old.map(|pod| (&pod.node, &pod.info)) == new.map(|pod| (&pod.node, &pod.info)) {
            return;
        }
        if let Some(pod) = old {
            self.quotas.count_pod(&pod.info, Resources::subtract);
            self.line.wake(&Blocker::Quotas(pod.namespace().clone()));
            if let Some(node) = &pod.node {
                self.nodes.leave(node, &pod.info, None);
                self.eased(&Blocker::Room);
            }
        }
        if let Some(pod) = new {
            self.quotas.count_pod(&pod.info, Resources::add);
            if let Some(node) = &pod.node {
                self.nodes.enter(node, &pod.info, None);
            }
            self.tightened();
        }
    }

    /// Puts a wrapper in line, or with `None` takes it out.
    pub fn set_ticket(&mut self, key: &Key, ticket: Option<Ticket>) {
        if self.line.ticket(key) == ticket.as_ref() {
            return;
        }
        // The hold must outlast the step from choosing victims to evicting them.
        let confirmed = self.line.ticket(key).map(|old| Ticket { preempting: true, ..old.clone() });
        if ticket.is_none() || ticket != confirmed {
            self.drop_reservation(key);
        }
        if ticket.is_none() {
            self.alarms.retain(|(_, owner)| owner != key);
            _ = (self.held_up.remove(key), self.recalled.remove(key));
        }
        if let Some(old) = self.line.remove(key) {
            // Extra pods may have left room for it.
            self.stirred = true;
            self.queues.post(&old.seat, |account| account.pending -= 1);
            if ticket.as_ref().is_none_or(|new| new.seat != old.seat) {
                self.forecast.note(key, &old.seat.queue, None);
            }
        }
        if let Some(ticket) = ticket {
            self.queues.post(&ticket.seat, |account| account.pending += 1);
            self.forecast.note(key, &ticket.seat.queue, Some(self.queues.account(&ticket.seat.queue).pending));
            // Lanes are never forgotten, so a queue that does not exist must not get one.
            ticket.gang.iter().for_each(|_| _ = self.queues.standings.lane(&ticket.seat.queue));
            self.line.insert(key, ticket, false);
        }
    }

    pub fn set_claim(&mut self, key: &Key, claim: Claim) {
        let is_void = claim.is_void();
        let Some(mut booking) = self.bookings.remove(key).or_else(|| (!is_void).then(Booking::default)) else { return };
        let before = (booking.claim.seat.clone(), booking.claim.running);
        let was = &booking.claim;
        // These decide who can be evicted, and what is worth waiting for.
        let exposure = |claim: &Claim| {
            (claim.is_evictable(), claim.undeletable, claim.standing.priority, claim.end, claim.lost, claim.surplus())
        };
        if !was.is_void() && !is_void && exposure(was) != exposure(&claim) {
            self.line.wake(&Blocker::Turn(claim.seat.queue.clone()));
            claim.seat.path().for_each(|name| self.eased(&Blocker::Queue(name.into())));
            self.eased(&Blocker::Room);
        }
        if was.unstored && !claim.unstored && self.queues.has_guarantees() {
            self.note_reshare();
        }
        if booking.renew(key, claim, &mut self.nodes) {
            self.eased(&Blocker::Room);
        }
        self.settle(key, &mut booking, before);
        if booking.is_housed() && !booking.fences.is_empty() {
            booking.unfence(&mut self.nodes);
            self.eased(&Blocker::Room);
        }
        if booking.is_housed() && !booking.has_gated_pods() {
            booking.why = None;
            self.wanting.remove(key);
        } else {
            self.wanting.insert(key.clone());
            self.stirred = true;
        }
        if !is_void {
            self.bookings.insert(key.clone(), booking);
        }
    }

    /// Brings queues and quotas up to a booking's claim, which was for that seat and running or not.
    pub(super) fn settle(&mut self, key: &Key, booking: &mut Booking, (seat, running): (Seat, bool)) {
        self.reservations.note_change(key);
        self.ends.file(key, booking);
        if let Some(priority) = self.exposed_priority(booking) {
            self.line.wake_above(&booking.claim.seat.queue, priority);
        }
        let (claim, charge) = (&booking.claim, booking.claim.charge());
        if self.quotas.reserve(key, &claim.gang) {
            self.line.wake(&Blocker::Quotas(key.namespace.clone()));
        }
        if (&seat, running, &booking.charged) == (&claim.seat, claim.running, &charge) {
            return;
        }
        self.queues.post(&seat, |account| {
            account.usage.subtract(&booking.charged);
            account.running -= u32::from(running);
        });
        self.queues.post(&claim.seat, |account| {
            account.usage.add(&charge);
            account.running += u32::from(claim.running);
        });
        let has_moved = seat != claim.seat && (running || !booking.charged.is_empty());
        self.note_reshare();
        if has_moved || (running && !claim.running) || !charge.covers(&booking.charged) {
            seat.path().for_each(|name| self.eased(&Blocker::Queue(name.into())));
        }
        self.tightened();
        booking.charged = charge;
    }

    /// What a waiting wrapper, or the gated pods of an admitted one, wait for.
    pub fn why(&self, key: &Key) -> Option<&Why> {
        self.line.why(key).or_else(|| self.bookings.get(key)?.why.as_ref())
    }

    /// The queues that are charged for what it holds.
    pub fn seat(&self, key: &Key) -> Option<&Seat> {
        Some(&self.bookings.get(key)?.claim.seat)
    }

    /// Whether a gang that has a right to its room waits for a wrapper, or for one of its pods.
    pub fn is_awaited(&self, key: &Key) -> bool {
        let has_right =
            self.reservations.with(&Tag::Awaits(key.clone())).any(|(_, r)| r.hold.is_some() || r.is_entitled);
        let Some(booking) = self.bookings.get(key).filter(|_| !has_right) else { return has_right };
        let fenced = self.wanting.iter().filter(|other| *other != key).filter_map(|other| self.bookings.get(other));
        let mut fenced = fenced.filter(|other| other.has_right_to_fences).flat_map(|other| &other.fences);
        fenced.any(|(node, _)| booking.standing_on().any(|(own, _)| own == node))
    }

    pub fn is_undeletable(&self, key: &Key) -> bool {
        self.bookings.get(key).is_some_and(|booking| booking.claim.undeletable)
    }

    pub fn has_quotas(&self, namespace: &str) -> bool {
        self.quotas.exist_in(namespace)
    }

    /// Why a ResourceQuota would refuse pods that an admitted gang has yet to create.
    pub fn quota_shortfall(&self, namespace: &str, gang: &Gang) -> Option<String> {
        self.quotas.shortfall(namespace, gang)
    }

    /// Why a wrapper must give up its attempt.
    pub fn eviction(&self, key: &Key) -> Option<&String> {
        self.bookings.get(key)?.evicted.as_ref()
    }

    /// The pods that a wrapper must give up, and why.
    pub fn shrunk(&self, key: &Key) -> impl Iterator<Item = (&Uid, &String)> {
        self.bookings.get(key).into_iter().flat_map(|booking| &booking.shrunk)
    }
}
