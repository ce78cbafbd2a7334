//! The bookings that have gated pods or lack nodes, and the order in which they are served.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_api::{Time, Why};
use muster_workload::view::Key;

use super::release::{Turn, release};
use super::replacements::preempt_for_members;
use crate::ledger::{Booking, Ledger};
use crate::model::{Decision, Rank};
use crate::order::{Order, Place, Tier};
use crate::pending::PendingQueues;
use crate::reservations::Reservations;

#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// Each with the reason why its pods are still gated.
    waiting: BTreeMap<Key, Option<Why>>,
    is_due: bool,
    /// The event clock when the bookings were last served, and whether one of them then lacked nodes.
    served_at: u64,
    lacks_nodes: bool,
    /// When the protection of a borrower ends that members wait for.
    next_due: Option<Time>,
    /// Within a cycle: the bookings whose members were served, best first, each with its earlier reason.
    served: Option<Vec<(Key, Option<Why>)>>,
}

fn waits(booking: &Booking) -> bool {
    booking.request.pods().any(|pod| pod.is_gated()) || !booking.has_all_nodes()
}

impl Gate {
    pub fn why(&self, key: &Key) -> Option<&Why> {
        self.waiting.get(key)?.as_ref()
    }

    pub fn has_waiting_pods(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn waiting<'a>(&self, ledger: &'a Ledger) -> impl Iterator<Item = &'a Booking> {
        self.waiting
            .keys()
            .filter_map(|key| ledger.bookings().get(key))
    }

    pub fn next_due(&self) -> Option<Time> {
        self.next_due
    }

    /// Has the bookings served again, after a change that the ledger does not record.
    pub fn retry(&mut self) {
        self.is_due = true;
    }

    /// Follows a change of a wrapper's booking.
    pub fn follow(&mut self, ledger: &Ledger, key: &Key) {
        if ledger.bookings().get(key).is_some_and(waits) {
            self.waiting.entry(key.clone()).or_default();
            self.is_due = true;
        } else {
            self.waiting.remove(key);
        }
    }

    fn in_order(&self, ledger: &Ledger, now: Time) -> Vec<(Key, Option<Why>)> {
        let (queues, mut bookings) = (ledger.queues(), Vec::from_iter(self.waiting(ledger)));
        bookings.sort_by_cached_key(
            |Booking {
                 key, path, request, ..
             }| {
                let priority = request
                    .sort_key
                    .priority_at(now, queues.tree().effective(path.queue()).max_priority);
                let order = Order::new(
                    queues,
                    path.queue(),
                    Tier::Ordinary,
                    Place::new(priority, request.sort_key.since),
                    None,
                    |queue| queues.cached_share(queue),
                );
                Reverse((
                    order,
                    Rank {
                        priority,
                        sort_key: &request.sort_key,
                        key,
                    },
                ))
            },
        );
        bookings
            .into_iter()
            .map(|booking| (booking.key.clone(), self.why(&booking.key).cloned()))
            .collect()
    }

    /// Finds nodes for members, evicts for those that find none, and lets members through the gate.
    pub fn release_members(
        &mut self,
        ledger: &mut Ledger,
        reservations: &Reservations,
        now: Time,
    ) -> Vec<Decision> {
        ledger
            .revalidate_assumed_pods()
            .iter()
            .for_each(|key| self.follow(ledger, key));
        // Members that lack nodes may gain a victim from any change. Gated pods gain only from one that frees room.
        let last_event = if self.lacks_nodes {
            ledger.events().clock()
        } else {
            ledger.events().last_freed()
        };
        let mut decisions = Vec::new();
        if !self.is_due && last_event <= self.served_at && self.next_due.is_none_or(|due| due > now)
        {
            return decisions;
        }
        (self.is_due, self.served_at, self.lacks_nodes, self.next_due) =
            (false, ledger.events().clock(), false, None);
        let served = self.in_order(ledger, now);
        for (key, _) in &served {
            let Some((slot, before)) = ledger
                .bookings()
                .get(key)
                .map(|b| (b.slot, b.node_reservations.clone()))
            else {
                continue;
            };
            let no_nodes = ledger.place_members(slot);
            let mut why = release(ledger, slot, Turn::Members, &mut decisions).or(no_nodes);
            if !ledger.bookings().at(slot).has_all_nodes() {
                let others = Vec::from_iter(self.waiting(ledger).map(|booking| booking.slot));
                let (note, retry) =
                    preempt_for_members(ledger, slot, &others, reservations, now, &mut decisions);
                why.as_mut()
                    .zip(note)
                    .into_iter()
                    .for_each(|(why, note)| why.message = format!("{}; {note}", why.message));
                (self.lacks_nodes, self.next_due) =
                    (true, self.next_due.into_iter().chain(retry).min());
            }
            ledger.record_node_reservations(slot, &before);
            self.waiting.insert(key.clone(), why);
        }
        self.served = Some(served);
        decisions
    }

    /// Lets extra pods through while there is room, and ends the gate's part of a cycle.
    pub fn release_extra_pods(
        &mut self,
        ledger: &mut Ledger,
        reservations: &Reservations,
        pending: &PendingQueues,
        now: Time,
    ) -> Vec<Decision> {
        // A reservation may have given way since this cycle began.
        let mut decisions = if self.served.is_none() {
            self.release_members(ledger, reservations, now)
        } else {
            Vec::new()
        };
        let served = self.served.take().unwrap_or_default();
        // The groups take turns, so that they share the room that is left.
        let mut growing = Vec::from_iter(served.iter().map(|(key, _)| key));
        while !growing.is_empty() {
            growing.retain(|key| {
                let (before, slot) = (
                    decisions.len(),
                    ledger.bookings().get(key).map(|booking| booking.slot),
                );
                if let Some(why) = slot.and_then(|slot| {
                    release(
                        ledger,
                        slot,
                        Turn::ExtraPods(reservations, pending),
                        &mut decisions,
                    )
                }) {
                    self.waiting.insert((*key).clone(), Some(why));
                }
                decisions.len() > before
            });
        }
        for (key, before) in served {
            if !ledger.bookings().get(&key).is_some_and(waits) {
                self.waiting.remove(&key);
            }
            decisions.extend((self.why(&key) != before.as_ref()).then_some(Decision::Explain(key)));
        }
        decisions
    }
}
