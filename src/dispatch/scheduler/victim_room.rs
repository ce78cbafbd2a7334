//! Quick upper bounds on the room that a gang could make by evicting lower priorities of its own queue.
//!
//! In a full cluster, thousands of gangs outrank some running wrapper and would still not fit without it. The bounds
//! spare them a search. That for nodes is the room that exists without any victim, which is the same for all queues, plus the room
//! on the victims' own nodes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fit_cache::ReservationSet;
use super::state::CycleState;
use crate::ledger::{Booking, Ledger, Victim, loads_of};
use crate::model::{End, QueueId};
use crate::nodes::{
    Loads, NodeId, NodeSnapshot, PodToPlace, Request, is_suitable, nodes_with_resources,
};
use crate::preemption::{cap_to_free, leaving};
use crate::queued_gang::{PodSignature, TriedGang};
use crate::quota::{Limit, Need};
use muster_api::Quantity;

/// Counting room stops at this many pods, or at as many as a gang lacks, so that it stays quick in an empty cluster.
const PLENTY: usize = 32;

/// Whether a limit is that of the gang's own queue, and no other queue's gang has reserved any of it.
pub fn is_own_limit(state: &CycleState, tried: &TriedGang, limit: &Limit) -> bool {
    let queue = tried.queued.queue();
    limit.queue() == Some(queue)
        && state
            .reservations
            .of_limit(limit)
            .all(|other| other.gang.queue() == queue)
}

/// Whether a limit of the gang's own queue would lack room even without all that it could evict there.
pub fn lacks_own_limit_without_victims(state: &CycleState, tried: &TriedGang) -> bool {
    let (ledger, queue) = (&*state.ledger, tried.queued.queue());
    let may_go = |Booking { path, summary, .. }: &&Booking| {
        let is_leaving = summary.end == End::Now || summary.stopping_pods > 0;
        is_leaving
            || summary.priority < tried.pending().sort_key.priority
            || *path != tried.queued.demand.path
    };
    // Another preemptor's victims would count too.
    let has_claims = |need: &Need| {
        state
            .reservations
            .of_limit(&need.limit)
            .any(|other| other.claim().is_some())
    };
    tried
        .needs
        .iter()
        .filter(|need| is_own_limit(state, tried, &need.limit) && !has_claims(need))
        .any(|need| {
            let binding = state
                .reservations
                .of_limit(&need.limit)
                .filter(|other| other.gang.key != *tried.key())
                .filter(|other| other.binds(ledger.queues().tree(), queue, &tried.entitled));
            let kept = binding
                .map(|other| other.plan.kept.of(&need.limit))
                .fold(Quantity::ZERO, Quantity::plus)
                .min(need.hard.minus(need.used));
            let freed = ledger
                .bookings()
                .by_end(Some(queue))
                .filter(may_go)
                .map(|booking| Victim::whole(booking).frees(&need.limit, ledger.quotas()));
            !need.is_met(kept, freed.fold(Quantity::ZERO, Quantity::plus))
        })
}

/// The pods of one queue's possible victims.
#[derive(Clone, Debug)]
pub struct OwnVictims {
    /// With their wrappers' priorities. Sorted by node.
    pods: Vec<(NodeId, i32, Request)>,
    /// Their nodes, each once. Every cycle reads these for every parked queue.
    nodes: SmallVec<[NodeId; 12]>,
}

/// For each task group of a gang: at least how many pods would find no room on the nodes of its victims.
pub type Missing = SmallVec<[u32; 4]>;

impl OwnVictims {
    pub fn new(ledger: &Ledger, queue: QueueId, below_priority: i32) -> Self {
        let victims = ledger.bookings().victims_in(
            queue,
            ledger.queues().tree().effective(queue).evicts_lower(),
        );
        let mut pods = Vec::new();
        for (priority, slot) in victims.take_while(|(priority, _)| *priority < below_priority) {
            let on_nodes = &ledger.bookings().at(slot).on_nodes;
            for alike in on_nodes.chunk_by(|a, b| Arc::ptr_eq(&a.1, &b.1)) {
                let request = ledger.nodes().request(&alike[0].1);
                pods.extend(
                    alike
                        .iter()
                        .map(|(node, _)| (*node, priority, Request::from_slice(&request))),
                );
            }
        }
        pods.sort_by_key(|(node, ..)| *node);
        let mut nodes = SmallVec::from_iter(pods.iter().map(|(node, ..)| *node));
        nodes.dedup();
        Self { pods, nodes }
    }

    /// At most how many such pods fit the nodes that wrappers below `priority` are on, without those.
    fn room(
        &self,
        nodes: &NodeSnapshot,
        pod: &PodToPlace,
        priority: i32,
    ) -> impl Iterator<Item = usize> {
        self.pods
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|on_node| pod.selects(on_node[0].0))
            .filter_map(move |on_node| {
                let lower = || {
                    on_node
                        .iter()
                        .filter(|(_, theirs, _)| *theirs < priority)
                        .flat_map(|(.., freed)| freed)
                };
                let view = lower().next().and_then(|_| nodes.view(on_node[0].0))?;
                Some(view.room_with(&pod.request, |column| {
                    lower()
                        .filter(|(other, _)| *other == column)
                        .map(|(_, amount)| amount)
                        .sum()
                }))
            })
    }
}

/// The room for one kind of pod without any victim.
struct BaseRoom {
    room: usize,
    /// Counting stopped at `room`.
    may_be_more: bool,
    beside: ReservationSet,
    event_clock: u64,
}

/// It lasts for one cycle. During that cycle, the room without victims only shrinks.
#[derive(Default)]
pub struct VictimRoom {
    /// The pods that are on their way out. Worked out when first needed.
    leaving: Option<Loads>,
    base_rooms: FxHashMap<PodSignature, SmallVec<[BaseRoom; 2]>>,
}

fn base_room(
    state: &CycleState,
    nodes: NodeSnapshot,
    pod: &PodSignature,
    binding: ReservationSet,
    enough: usize,
) -> BaseRoom {
    let mut reserved = Loads::default();
    let others = state
        .reservations
        .with_nodes()
        .filter(|(number, other)| binding.contains(*number) && other.claim().is_none());
    others.for_each(|(_, other)| reserved.add_all(&other.plan.kept.nodes));
    cap_to_free(state.ledger, &mut reserved);
    state
        .reservations
        .claims()
        .for_each(|claim| reserved.add_all(&claim.plan.total.nodes));
    let (nodes, pod) = (
        NodeSnapshot {
            reserved: Some(&reserved),
            ..nodes
        },
        PodToPlace::new(nodes.nodes, &pod.0),
    );
    let mut rooms = nodes_with_resources(&nodes, &pod)
        .filter(|view| is_suitable(&pod, view))
        .map(|view| view.room_with(&pod.request, |_| 0));
    let room = rooms.try_fold(0, |sum: usize, room| {
        Some(sum.saturating_add(room)).filter(|sum| *sum < enough)
    });
    BaseRoom {
        room: room.unwrap_or(enough),
        may_be_more: room.is_none(),
        beside: binding,
        event_clock: state.ledger.events().clock(),
    }
}

/// The nodes without the pods that are on their way out, which are worked out once and kept in `known`.
fn without_leaving<'a>(known: &'a mut Option<Loads>, state: &'a CycleState) -> NodeSnapshot<'a> {
    let (ledger, nodes) = (&*state.ledger, state.ledger.nodes());
    let removed =
        known.get_or_insert_with(|| loads_of(&leaving(ledger, &state.reservations, None), nodes));
    NodeSnapshot {
        removed: Some(&*removed).filter(|loads| !loads.is_empty()),
        ..NodeSnapshot::for_members(nodes, &[])
    }
}

impl VictimRoom {
    /// Must be called when a cycle has evicted, since that frees room.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    /// Whether the nodes of these victims may have more room than when `Nodes::pod_moves` had this value.
    pub fn has_grown(&mut self, state: &CycleState, victims: &OwnVictims, pod_moves: u64) -> bool {
        let NodeSnapshot { nodes, removed, .. } = without_leaving(&mut self.leaving, state);
        victims.nodes.iter().any(|id| {
            nodes.has_freed_since(*id, pod_moves)
                || removed.is_some_and(|leaving| leaving.contains(*id))
        })
    }

    /// For a gang of these task groups and this priority. The answer holds until `has_grown`.
    pub fn missing(
        &mut self,
        state: &CycleState,
        victims: &OwnVictims,
        groups: &[(PodSignature, u32)],
        priority: i32,
    ) -> Missing {
        let nodes = without_leaving(&mut self.leaving, state);
        let of_group = |(pod, count): &(PodSignature, u32)| {
            let to_place = PodToPlace::new(nodes.nodes, &pod.0);
            let missing = victims
                .room(&nodes, &to_place, priority)
                .try_fold(*count, |missing, room| {
                    missing.checked_sub(room.try_into().ok()?)
                });
            missing.filter(|_| !pod.0.placed_by_backend).unwrap_or(0)
        };
        groups.iter().map(of_group).collect()
    }

    /// False only if a gang of these task groups, bound by these reservations, is sure to find too few victims.
    pub fn may_suffice(
        &mut self,
        state: &CycleState,
        groups: &[(PodSignature, u32)],
        missing: &Missing,
        binding: ReservationSet,
    ) -> bool {
        groups.iter().zip(missing).all(|((pod, _), missing)| {
            let (missing, event_clock) = (*missing as usize, state.ledger.events().clock());
            // What was counted earlier, or beside only some of these reservations, is an upper bound.
            let mut known = self.base_rooms.get(pod).into_iter().flatten();
            match known.rfind(|known| known.beside.is_within(binding)) {
                _ if missing == 0 => true,
                Some(known) if known.room < missing && !known.may_be_more => false,
                Some(known)
                    if known.room >= missing
                        && (known.may_be_more
                            || (known.beside, known.event_clock) == (binding, event_clock)) =>
                {
                    true
                }
                _ => {
                    let nodes = without_leaving(&mut self.leaving, state);
                    let counted = base_room(state, nodes, pod, binding, PLENTY.max(missing));
                    let suffices = counted.room >= missing;
                    self.base_rooms
                        .entry(pod.clone())
                        .or_default()
                        .push(counted);
                    suffices
                }
            }
        })
    }
}
