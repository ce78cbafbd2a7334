//! One cycle: admitted gangs get what they still lack, then waiting gangs are admitted, then extra pods.
//!
//! Each decision is booked at once. If the caller cannot carry it out, it says so with the wrapper's next claim.

use std::cmp::Reverse;
use std::sync::Arc;

use muster_api::{Resources, Time, Why};
use muster_workload::view::{Key, Pod};

use super::ledger::Dispatcher;
use super::members::Turn;
use super::order::Tier;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Admit(Key),
    /// Others can be evicted for this wrapper. That is done once its ticket says `preempting`.
    Preempt(Key),
    /// The wrapper must give up its attempt; `eviction` says why.
    Evict(Key),
    /// The wrapper must give up this pod.
    Shrink(Key, Arc<Pod>),
    /// The pod may pass the gate. It is given as it will be, with its node if one is planned.
    Release(Key, Arc<Pod>),
    /// What the wrapper, or its gated pods, wait for has changed in a way that it must know at once.
    Explain(Key),
}

impl Dispatcher {
    /// The bookings that want something, best first.
    fn wanting_in_order(&self, now: Time) -> Vec<Key> {
        let mut wanting: Vec<_> =
            self.wanting.iter().filter_map(|key| Some((key, &self.bookings.get(key)?.claim))).collect();
        wanting.sort_by_cached_key(|(key, claim)| {
            Reverse(self.order(key, &claim.seat, &claim.standing, &Resources::NONE, Tier::Ordinary, now))
        });
        wanting.into_iter().map(|(key, _)| key.clone()).collect()
    }

    /// Returns the bookings that were served, best first, and what each waited for until then.
    fn serve_members(&mut self, now: Time, decisions: &mut Vec<Decision>) -> Vec<(Key, Option<Why>)> {
        let wanting = if self.stirred { self.wanting_in_order(now) } else { Vec::new() };
        let before: Vec<_> = wanting.iter().map(|key| (key.clone(), self.why(key).cloned())).collect();
        for key in &wanting {
            self.serve(key, Turn::Members, decisions);
            self.make_room_for_members(key, now, decisions);
        }
        before
    }

    /// When a cycle is due even if nothing changes.
    pub fn next_cycle(&self) -> Option<Time> {
        self.alarms.first().map(|(time, _)| *time).into_iter().chain(self.reservations.next_due()).min()
    }

    fn note_alarms(&mut self, now: Time) {
        while self.alarms.first().is_some_and(|(time, _)| *time <= now)
            && let Some((_, key)) = self.alarms.pop_first()
        {
            self.line.wake_wrapper(&key);
            self.stirred = true;
        }
    }

    pub fn cycle(&mut self, now: Time) -> Vec<Decision> {
        let mut decisions = Vec::new();
        self.queues.note_usage(now);
        for key in std::mem::take(&mut self.nodes.shaken) {
            if let Some(booking) = self.bookings.get_mut(&key) {
                booking.drop_fallen(&key, &mut self.nodes);
                self.wanting.insert(key);
                self.stirred = true;
            }
        }
        self.note_overdue(now);
        self.note_alarms(now);
        self.refresh_reservations();
        let mut before = self.serve_members(now, &mut decisions);
        let tries = self.tries;
        decisions.extend(self.admit(now));
        // A gang that extra pods left room for may wait for something else now.
        self.stirred |= self.tries != tries;
        self.refresh_reservations();
        if before.is_empty() {
            // A reservation may have given way just now.
            before = self.serve_members(now, &mut decisions);
        }

        // One extra pod each in turn, so that elastic groups share the room that is left.
        let mut growing: Vec<_> = before.iter().map(|(key, _)| key.clone()).collect();
        while !growing.is_empty() {
            growing.retain(|key| self.serve(key, Turn::Extra, &mut decisions));
        }
        let changed = before.into_iter().filter(|(key, before)| self.why(key) != before.as_ref());
        decisions.extend(changed.map(|(key, _)| Decision::Explain(key)));
        self.queues.note_usage(now);
        (self.stirred, self.has_cycled) = (false, true);
        decisions
    }
}
