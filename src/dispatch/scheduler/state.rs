//! What one cycle has decided so far, and how each decision is booked.

use std::sync::Arc;

use muster_api::Time;
use muster_workload::view::Key;
use rustc_hash::FxHashMap;

use crate::backfill::{planned_start, set_yielding};
use crate::ledger::{Ledger, loads_of};
use crate::model::{BookingRequest, Decision, End, Gang, SortKey};
use crate::nodes::GangPlacement;
use crate::preemption::{ClaimPlan, NoVictims, eviction_message};
use crate::queued_gang::{QueuedGang, TriedGang};
use crate::reservations::{Kind, Plan, PlanBasis, Reservation, Reservations, ReservedResources};
use crate::snapshot::Snapshot;

/// The times that the dispatcher keeps between cycles, apart from those in reservations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timers {
    /// When gangs got the reservations that they had under an earlier controller. The first cycle uses these up.
    pub restored_reservations: FxHashMap<Key, Time>,
    pub held_up: super::held_up::HeldUp,
    /// The gangs that this cycle has added there.
    pub newly_held_up: Vec<Key>,
    /// When a patience or a protection ends, so that a cycle is due although nothing changes.
    pub next_due: Option<Time>,
}

pub struct CycleState<'a> {
    pub now: Time,
    /// The event clock when the cycle began.
    pub began_at: u64,
    pub ledger: &'a mut Ledger,
    /// The reservations of the last cycle. They bind nobody, and only tell how long each gang has had one.
    pub previous: &'a Reservations,
    pub reservations: Reservations,
    pub timers: &'a mut Timers,
    pub decisions: Vec<Decision>,
    /// The gangs that were given a reservation, and had none in the last cycle.
    pub gained: Vec<Arc<QueuedGang>>,
    /// The preemptors that were admitted. They have left the waiting gangs already.
    pub admitted_preemptors: Vec<Arc<QueuedGang>>,
}

impl<'a> CycleState<'a> {
    /// A cycle begins with the claims of the gangs whose records say Preempting, and no other reservation.
    pub fn new(
        now: Time,
        ledger: &'a mut Ledger,
        previous: &'a Reservations,
        timers: &'a mut Timers,
    ) -> Self {
        let mut reservations = previous.empty_like();
        for old in previous.claims().filter(|old| old.gang.pending.preempting) {
            let awaited = Vec::from_iter(
                old.plan
                    .awaited
                    .iter()
                    .filter_map(|victim| victim.find(ledger.bookings())),
            );
            let plans = old.claim().map(|claim| {
                Plan::new(
                    ledger,
                    old.plan.total.clone(),
                    &awaited,
                    &loads_of(&awaited, ledger.nodes()),
                    &claim.ahead,
                )
            });
            plans.into_iter().for_each(|plan| {
                reservations.insert(Reservation {
                    plan,
                    ..old.clone()
                })
            });
        }
        timers.next_due = None;
        Self {
            now,
            began_at: ledger.events().clock(),
            ledger,
            previous,
            reservations,
            timers,
            decisions: Vec::new(),
            gained: Vec::new(),
            admitted_preemptors: Vec::new(),
        }
    }

    pub fn has_claim(&self, queued: &QueuedGang) -> bool {
        self.reservations
            .get(queued)
            .is_some_and(|own| own.claim().is_some())
    }

    /// When a gang got the reservation that it had in the last cycle.
    pub fn reserved_since(&self, queued: &QueuedGang) -> Option<Time> {
        self.previous
            .get(queued)
            .map(|old| old.since)
            .or_else(|| self.timers.restored_reservations.get(&queued.key).copied())
    }

    pub fn is_overdue(&self, queued: &QueuedGang) -> bool {
        let patience = self
            .ledger
            .queues()
            .tree()
            .effective(queued.queue())
            .policy
            .patience();
        self.reserved_since(queued)
            .zip(patience)
            .is_some_and(|(since, patience)| since + patience <= self.now)
    }

    /// Whether `depth` gangs that want this kind of node have their reservations.
    pub fn is_beyond_depth(&self, node_kind: u64, depth: usize) -> bool {
        self.reservations.backfill_depth(node_kind) >= depth
    }

    /// Has a cycle run at this time, even if nothing changes.
    pub fn cycle_at(&mut self, time: Time) {
        self.timers.next_due = Some(self.timers.next_due.map_or(time, |due| due.min(time)));
    }

    pub fn admit(&mut self, tried: &TriedGang, placement: GangPlacement) {
        let QueuedGang {
            key,
            pending,
            gang,
            demand,
        } = &*tried.queued;
        let request = BookingRequest {
            queues: pending.queues.clone(),
            flavor: demand.flavor.clone(),
            running: true,
            make_room: pending.make_room,
            sort_key: SortKey {
                turn: None,
                ..pending.sort_key.clone()
            },
            predicted: pending.expected_run(),
            admitted: self.now,
            end: pending
                .run
                .map_or(End::Unknown, |run| End::By(self.now + run)),
            gang: Gang::clone(gang),
            ..BookingRequest::default()
        };
        self.reservations.supersede(&tried.queued);
        self.decisions.push(Decision::Admit(
            key.clone(),
            self.ledger.admit(key, request, placement.groups),
        ));
    }

    /// Nothing is evicted until the preemptor's record says Preempting, because only that survives a restart.
    pub fn claim(&mut self, tried: &TriedGang, ClaimPlan { mut claim, plan }: ClaimPlan) {
        let QueuedGang { key, pending, .. } = &*tried.queued;
        if pending.preempting {
            for victim in std::mem::take(&mut claim.victims) {
                let message = eviction_message(
                    self.ledger,
                    &victim,
                    key,
                    &pending.sort_key,
                    &pending.queues,
                );
                self.decisions.extend(self.ledger.evict(&victim, message));
            }
            let last = self
                .reservations
                .claims()
                .filter_map(|other| other.claim()?.eviction_order)
                .max();
            claim
                .eviction_order
                .get_or_insert(last.map_or(0, |last| last + 1));
        } else if self
            .previous
            .get(&tried.queued)
            .is_none_or(|old| old.claim().is_none())
        {
            self.decisions.push(Decision::Preempt(key.clone()));
        }
        let since = self.reserved_since(&tried.queued).unwrap_or(self.now);
        let reservation = Reservation::new(
            tried.queued.clone(),
            Kind::Claim(Box::new(claim)),
            plan,
            since,
        );
        self.gained.extend(
            self.previous
                .get(&tried.queued)
                .is_none()
                .then(|| tried.queued.clone()),
        );
        self.reservations.supersede(&tried.queued);
        self.reservations.insert(reservation);
    }

    /// Since when protected victims have kept a gang waiting. A gang does not search while one ahead of it fails, so it
    /// takes over the time of its queue's other gangs. Otherwise their waits would add up.
    pub fn held_up_since(&self, queued: &QueuedGang) -> Option<Time> {
        let all = &self.timers.held_up;
        let of_others = || {
            Some(
                all.latest_in(queued.queue())?
                    .max(queued.pending.sort_key.since),
            )
        };
        all.since(&queued.key).or_else(of_others)
    }

    pub fn record_failed_search(
        &mut self,
        queued: &QueuedGang,
        NoVictims { protection }: &NoVictims,
    ) {
        if let Some(protection) = protection {
            let since = self.held_up_since(queued).unwrap_or(self.now);
            let (timers, key) = (&mut *self.timers, &queued.key);
            if timers.held_up.add(key, queued.queue(), since) {
                timers.newly_held_up.push(key.clone());
            }
            self.cycle_at(protection.retry);
        }
    }

    /// `basis` is `None` for a plan without nodes.
    pub fn reserve(
        &mut self,
        tried: &TriedGang,
        kind: Kind,
        plan: Plan,
        basis: Option<PlanBasis>,
        is_quota_only: bool,
    ) {
        let (
            TriedGang {
                queued,
                spec,
                needs,
                entitled,
            },
            nothing,
        ) = (tried, ReservedResources::default());
        let (patience, previous) = (
            spec.policy.patience().unwrap_or_default(),
            self.previous.get(queued),
        );
        let known_since = previous
            .map(|old| old.since)
            .or_else(|| self.reserved_since(queued));
        let mut reservation = Reservation {
            is_quota_only,
            basis: basis.clone(),
            is_overdue: known_since.is_some_and(|since| since + patience <= self.now),
            is_entitled: !entitled.is_empty(),
            ..Reservation::new(
                Arc::clone(queued),
                kind,
                plan,
                known_since.unwrap_or(self.now),
            )
        };
        reservation.plan.start = planned_start(self.ledger, &reservation, self.now);
        let snapshot = || match &basis {
            Some(PlanBasis { ahead, .. }) => {
                Snapshot::new(self.ledger, &queued.gang, &spec.pools, needs, ahead)
            }
            None => Snapshot::of_limits(self.ledger, needs, &nothing),
        };
        set_yielding(
            &mut reservation,
            previous,
            self.ledger,
            snapshot,
            (self.now, patience),
        );
        let yields_at = reservation
            .overtaken_since
            .map(|since| since + patience)
            .filter(|time| *time > self.now);
        let overdue_at = Some(reservation.since + patience).filter(|_| !reservation.is_overdue);
        // A provisional reservation does not outlast the cycle, so its times would only cause cycles for nothing.
        if reservation.kind != Kind::Provisional {
            yields_at
                .into_iter()
                .chain(overdue_at)
                .for_each(|time| self.cycle_at(time));
        }
        self.gained
            .extend(previous.is_none().then(|| queued.clone()));
        self.reservations.insert(reservation);
    }
}
