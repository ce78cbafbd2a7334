//! Room that is kept for a waiting gang.
//!
//! A reservation names the wrappers that the gang waits for and where it will then stand. Only what those will not
//! give back is kept from others, so the rest of the cluster goes on working, and that grows as they end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_api::{Quantity, Resources, Time};
use muster_workload::view::{Key, Uid};
use smol_str::SmolStr;

use super::ledger::Dispatcher;
use super::limits::{Limit, Need};
use super::line::Blocker;
use super::nodes::Loads;
use super::order::Tier;
use super::placement::Outlook;
use super::reservations::Tag;
use super::trial::{Part, Trial};
use super::yielding::YieldsTo;

/// Amounts of limits and of nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kept {
    pub limits: BTreeMap<Limit, Quantity>,
    pub nodes: Loads,
}

impl Kept {
    pub fn limit(&self, limit: &Limit) -> Quantity {
        self.limits.get(limit).copied().unwrap_or_default()
    }

    pub fn sum<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for kept in all {
            kept.limits
                .iter()
                .for_each(|(limit, amount)| _ = sum.limits.insert(limit.clone(), sum.limit(limit).plus(*amount)));
            sum.nodes.merge(&kept.nodes, Resources::add);
        }
        sum
    }

    fn covers(&self, other: &Self) -> bool {
        let has = |node, amount| self.nodes.0.get(node).is_some_and(|load| load.amount.covers(amount));
        other.limits.iter().all(|(limit, amount)| self.limit(limit) >= *amount)
            && other.nodes.0.iter().all(|(node, load)| has(node, &load.amount))
    }

    pub fn allows(&self, needs: &[Need]) -> bool {
        needs.iter().all(|need| need.is_met(self.limit(&need.limit), Quantity::ZERO))
    }
}

/// Marks room that preemption clears. It gives way to no one.
#[derive(Clone, Debug)]
pub struct Hold {
    /// Chosen, and not evicted yet.
    pub victims: Vec<Part>,
    /// The free room that was reserved for those before it when it chose them.
    pub around: Kept,
}

#[derive(Clone, Debug, Default)]
pub struct Reservation {
    /// Its gang's queue, and its namespace and name.
    pub queue: SmolStr,
    pub name: String,
    pub hold: Option<Hold>,
    pub since: Time,
    /// When it outlasts its queue's patience, and whether it has.
    pub due: Option<Time>,
    pub is_overdue: bool,
    /// Whether its gang is within a guarantee.
    pub is_entitled: bool,
    pub yields: YieldsTo,
    /// Since when it has waited only for guaranteed work that has passed it.
    pub overtaken_since: Option<Time>,
    pub kind_of_nodes: u64,
    /// So many go before it on that kind of node that it keeps only its limits.
    pub is_far_back: bool,
    /// By when all that it waits for has ended, if their run times say.
    pub start: Option<Time>,
    /// Sorted by wrapper.
    pub waits_for: Vec<Part>,
    /// All that the gang will take.
    pub gross: Kept,
    /// What those before it will take, in the same places. They count on the same wrappers' room.
    pub prior: Kept,
    /// What is kept from others now.
    pub net: Kept,
    pub stale: bool,
}

impl Reservation {
    pub fn tier(&self) -> Tier {
        if self.is_overdue { Tier::Overdue(Reverse(self.since)) } else { Tier::Ordinary }
    }

    pub fn awaits(&self, key: &Key) -> bool {
        self.waits_for.binary_search_by(|part| part.key.cmp(key)).is_ok()
    }

    fn chosen(&self) -> impl Iterator<Item = (&Key, Option<&Uid>)> {
        self.hold.iter().flat_map(|hold| &hold.victims).map(Part::id)
    }

    pub fn wait_for(&mut self, key: &Key) {
        self.waits_for.insert(self.waits_for.partition_point(|part| part.key < *key), Part::whole(key));
        self.stale = true;
    }
}

impl Trial<'_> {
    /// The reservation for waiting until `waits_for` are gone.
    pub fn reservation(&self, waits_for: Vec<Part>) -> Option<Reservation> {
        self.fit(&waits_for).map(|nodes| self.reservation_on(waits_for, nodes))
    }

    pub fn reservation_on(&self, mut waits_for: Vec<Part>, nodes: Loads) -> Reservation {
        waits_for.sort_by(|a, b| a.key.cmp(&b.key));
        let shared = nodes.0.keys().filter_map(|node| Some((node.clone(), self.prior.nodes.0.get(node)?.clone())));
        let mut prior = Kept { limits: self.prior.limits.clone(), nodes: Loads(shared.collect()) };
        let gross = Kept { limits: self.needs.iter().map(|need| (need.limit.clone(), need.asked)).collect(), nodes };
        prior.limits.retain(|limit, _| gross.limits.contains_key(limit));
        Reservation { waits_for, gross, prior, stale: true, ..Reservation::default() }
    }
}

impl Dispatcher {
    fn net(&self, reservation: &Reservation) -> Kept {
        let Reservation { waits_for, gross, prior, .. } = reservation;
        let left = |gross: Quantity, prior: Quantity, vacated: Quantity| gross.minus(vacated.minus(prior));
        let limits = gross
            .limits
            .iter()
            .map(|(limit, amount)| (limit.clone(), left(*amount, prior.limit(limit), self.relief(limit, waits_for))));
        let (mut nodes, vacated) = (gross.nodes.clone(), self.vacated(waits_for));
        for (node, load) in &mut nodes.0 {
            let at = |loads: &Loads, resource: &str| {
                loads.0.get(node).map_or(Quantity::ZERO, |load| load.amount.get(resource))
            };
            load.amount = load
                .amount
                .iter()
                .map(|(name, amount)| (name, left(amount, at(&prior.nodes, name), at(&vacated, name))))
                .collect();
        }
        Kept { limits: limits.collect(), nodes }
    }

    /// Works out again what is kept, where what a reservation waits for has changed.
    pub(super) fn refresh_reservations(&mut self) {
        while let Some(key) = self.reservations.first(&Tag::Stale) {
            let Some(mut reservation) = self.reservations.remove(&key) else { continue };
            reservation.waits_for.retain(|part| {
                let booking = self.bookings.get(&part.key);
                booking.is_some_and(|booking| {
                    part.pod.as_ref().is_none_or(|pod| booking.claim.pods().any(|live| live.uid == pod.uid))
                })
            });
            let net = self.net(&reservation);
            if !net.covers(&reservation.net) {
                self.eased(&Blocker::Reserved);
                self.line.rouse(Blocker::Turn(reservation.queue.clone()));
            }
            (reservation.net, reservation.stale) = (net, false);
            self.reservations.insert(&key, reservation);
        }
    }

    /// So much of what is kept as is free now. The rest is in use, and no one else should evict to make it free.
    pub(super) fn free_part(&self, mut kept: Kept, needs: &[Need]) -> Kept {
        for need in needs {
            kept.limits.entry(need.limit.clone()).and_modify(|kept| *kept = need.hard.minus(need.used).min(*kept));
        }
        let outlook = Outlook::new(&self.nodes, &[], true);
        for (site, load) in kept.nodes.0.iter_mut().filter_map(|(node, load)| Some((outlook.site(node)?, load))) {
            load.amount = load.amount.beyond(&site.lack(&load.amount));
        }
        kept
    }

    /// When a waiting gang got its reservation. Its queue's patience counts from then.
    pub fn reserved_since(&self, key: &Key) -> Option<Time> {
        self.reservations.get(key).map(|own| own.since).or_else(|| self.recalled.get(key).copied())
    }

    /// Takes up what an earlier controller stored of `reserved_since`. It has no effect after the first cycle.
    pub fn recall_reservation(&mut self, key: &Key, since: Time) {
        if !self.has_cycled {
            self.recalled.insert(key.clone(), since);
        }
    }

    pub(super) fn hold_of(&self, key: &Key) -> Option<&Hold> {
        self.reservations.get(key)?.hold.as_ref()
    }

    pub(super) fn note_overdue(&mut self, now: Time) {
        while let Some(key) = self.reservations.next_overdue(now) {
            self.reservations.change(&key, |reservation| reservation.is_overdue = true);
            self.line.wake_wrapper(&key);
            self.line.wake(&Blocker::Reserved);
        }
    }

    pub(super) fn put_reservation(&mut self, key: &Key, mut new: Reservation) {
        if std::mem::take(&mut new.stale) {
            new.net = self.net(&new);
        }
        if let Some(old) = self.reservations.get(key) {
            new.is_overdue = old.is_overdue;
            let is_changed = (&old.net, &old.gross) != (&new.net, &new.gross)
                || new.start > old.start
                || (old.is_far_back, old.yields) != (new.is_far_back, new.yields)
                || old.chosen().ne(new.chosen());
            self.reordered |= is_changed;
            self.stirred |= is_changed;
            if is_changed {
                self.line.rouse(Blocker::Turn(new.queue.clone()));
            }
        } else {
            self.line.note_reservation(key);
            // Those behind it must plan around it, and may now wait for it.
            self.tightened();
            self.reordered |= !new.is_far_back && !self.reservations.is_empty();
        }
        self.reservations.insert(key, new);
    }

    pub(super) fn drop_reservation(&mut self, key: &Key) {
        if let Some(reservation) = self.reservations.remove(key) {
            self.recalled.remove(key);
            self.line.note_reservation(key);
            self.line.rouse(Blocker::Succession(reservation.queue.clone()));
            self.line.wake(&Blocker::Turn(reservation.queue));
            self.eased(&Blocker::Reserved);
        }
    }
}
