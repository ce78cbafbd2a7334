//! What failed tries have shown about the nodes, so that other gangs with the same kind of pod need not be tried.
//!
//! During a cycle free room only shrinks, and reservations are only added. So if a pod had room `n` times beside some
//! reservations, it has no more for any later gang that must respect those too. The cache lasts for one cycle.

use muster_api::Time;
use muster_workload::view::Key;
use rustc_hash::FxHashMap;

use super::assign::{must_respect, nodes_beside};
use super::state::CycleState;
use crate::model::QueueId;
use crate::nodes::{Loads, NodeSnapshot, PodToPlace, ShortGroup, room};
use crate::order::Tier;
use crate::pending::{NO_RUN_FITS, UNLIMITED_RUN};
use crate::queued_gang::{PodSignature, TriedGang};
use crate::reservations::Reservation;

/// A set of reservations: one bit for each, by its number in `Reservations::with_nodes`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ReservationSet(u128);

impl ReservationSet {
    /// Those that bind a gang of this tier that has no additional queues, as far as they have a bit.
    pub fn binding(state: &CycleState, queue: QueueId, tier: Tier) -> Self {
        let tree = state.ledger.queues().tree();
        let entitled = tier.guaranteed_queue(tree, queue);
        let binding = state
            .reservations
            .with_nodes()
            .filter(|(_, other)| other.binds(tree, queue, entitled.as_slice()));
        Self(binding.fold(0, |bits, (number, _)| {
            bits | 1u128.unbounded_shl(number as u32)
        }))
    }

    /// Without the reservation of one gang.
    pub fn without(self, state: &CycleState, key: &Key) -> Self {
        let own = state
            .reservations
            .with_nodes()
            .filter(|(_, own)| own.gang.key == *key);
        Self(own.fold(self.0, |bits, (number, _)| {
            bits & !1u128.unbounded_shl(number as u32)
        }))
    }

    pub fn contains(self, number: usize) -> bool {
        self.0.unbounded_shr(number as u32) & 1 == 1
    }

    pub fn is_within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

/// The longest run, in milliseconds, with which a gang could still pass one of these reservations. Negative if none.
pub fn longest_passing_run<'a>(
    reservations: impl Iterator<Item = &'a Reservation>,
    now: Time,
) -> i64 {
    reservations
        .filter_map(|reservation| reservation.plan.start)
        .max()
        .map_or(NO_RUN_FITS, |start| (start - now).as_millis())
}

struct Failure {
    room: usize,
    beside: ReservationSet,
    longest_passing_run: i64,
}

/// What one failure means for the other gangs of its class.
pub struct ClassBound {
    pub longest_run: i64,
    pub is_due_to_reservations: bool,
}

#[derive(Default)]
pub struct FitCache {
    failures: FxHashMap<PodSignature, Vec<Failure>>,
    version: usize,
    /// By the queue whose guarantee covers the gang. With the `Reservations::with_nodes_version` that each holds for.
    binding: FxHashMap<Option<QueueId>, (usize, ReservationSet)>,
}

impl FitCache {
    /// Changes whenever the cache learns something.
    pub fn version(&self) -> usize {
        self.version
    }

    /// `None` if the failure may be due to the gang's own labels.
    pub fn record(
        &mut self,
        state: &CycleState,
        tried: &TriedGang,
        short: &ShortGroup,
        reserved: &Loads,
    ) -> Option<ClassBound> {
        let (nodes, group) = (
            NodeSnapshot::new(state.ledger.nodes(), &tried.spec.pools),
            short.group,
        );
        short
            .holds_for_signature(&nodes_beside(state, tried, reserved))
            .then_some(())?;
        let pod = PodToPlace::new(nodes.nodes, &group.requirements);
        let takes_room = |other: &Reservation| {
            other
                .plan
                .kept
                .nodes
                .nodes()
                .filter_map(|id| nodes.view(id))
                .any(|view| room(&pod, &view) > 0)
        };
        let causes = Vec::from_iter(
            state
                .reservations
                .with_nodes()
                .filter(|(_, other)| must_respect(state, tried, other) && takes_room(other)),
        );
        let longest_run = longest_passing_run(causes.iter().map(|(_, other)| *other), state.now);

        let bits = causes.iter().try_fold(0, |bits, (number, _)| {
            Some(bits | 1u128.checked_shl(*number as u32)?)
        });
        let signatures = tried
            .queued
            .demand
            .signature
            .items
            .iter()
            .flat_map(|item| &item.groups);
        let signature = tried
            .queued
            .gang
            .groups()
            .zip(signatures)
            .find(|(other, _)| std::ptr::eq(*other, group));
        if let Some((bits, (_, (signature, _)))) = bits.zip(signature) {
            let failure = Failure {
                room: short.room,
                beside: ReservationSet(bits),
                longest_passing_run: longest_run,
            };
            self.failures
                .entry(signature.clone())
                .or_default()
                .push(failure);
            self.version += 1;
        }
        Some(ClassBound {
            longest_run,
            is_due_to_reservations: !causes.is_empty(),
        })
    }

    /// `ReservationSet::binding` for a queue that has no reservation with nodes. All such queues share a few answers.
    pub fn binding_for_other_queue(
        &mut self,
        state: &CycleState,
        queue: QueueId,
        tier: Tier,
    ) -> ReservationSet {
        let version = state.reservations.with_nodes_version();
        let known = self
            .binding
            .entry(tier.guaranteed_queue(state.ledger.queues().tree(), queue))
            .or_default();
        if known.0 != version {
            *known = (version, ReservationSet::binding(state, queue, tier));
        }
        known.1
    }

    fn known(&self, pod: &PodSignature, binding: ReservationSet) -> impl Iterator<Item = &Failure> {
        self.failures
            .get(pod)
            .into_iter()
            .flatten()
            .filter(move |failure| failure.beside.is_within(binding))
    }

    /// The longest run, in milliseconds, with which a gang of these task groups may still fit. Negative if it cannot.
    pub fn longest_run(&self, groups: &[(PodSignature, u32)], binding: ReservationSet) -> i64 {
        let too_small = groups.iter().flat_map(|(pod, count)| {
            self.known(pod, binding)
                .filter(|failure| failure.room < *count as usize)
        });
        too_small
            .map(|failure| failure.longest_passing_run)
            .fold(UNLIMITED_RUN, i64::min)
    }
}
