//! Quick upper bounds on the room that a gang could make by evicting lower priorities of its own queue.
//!
//! In a full cluster, thousands of gangs outrank some running wrapper and would still not fit without it. The bounds
//! spare them a search. That for nodes is the room that exists without any victim, which is the same for all queues, plus the room
//! on the victims' own nodes.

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

/// Room for more pods than this counts as unlimited, so that counting it stays quick in an empty cluster.
const PLENTY: usize = 512;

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

/// The pods of one queue's possible victims, with their wrappers' priorities. Sorted by node.
#[derive(Clone, Debug)]
pub struct OwnVictims(SmallVec<[(NodeId, i32, Request); 2]>);

impl OwnVictims {
    pub fn new(ledger: &Ledger, queue: QueueId, below_priority: i32) -> Self {
        let victims = ledger.bookings().victims_in(
            queue,
            ledger.queues().tree().effective(queue).evicts_lower(),
        );
        let mut pods = SmallVec::<[_; 2]>::new();
        for (priority, slot) in victims.take_while(|(priority, _)| *priority < below_priority) {
            let on_nodes = ledger.bookings().at(slot).on_nodes.iter();
            pods.extend(
                on_nodes
                    .map(|(node, pod)| (*node, priority, ledger.nodes().request(pod.requests()))),
            );
        }
        pods.sort_by_key(|(node, ..)| *node);
        Self(pods)
    }

    /// At most how many pods with this request fit the nodes that wrappers below `priority` are on, without those.
    fn room(
        &self,
        nodes: &NodeSnapshot,
        request: &Request,
        priority: i32,
    ) -> impl Iterator<Item = usize> {
        self.0
            .chunk_by(|a, b| a.0 == b.0)
            .filter_map(move |on_node| {
                let lower = || {
                    on_node
                        .iter()
                        .filter(|(_, theirs, _)| *theirs < priority)
                        .flat_map(|(.., freed)| freed)
                };
                let view = lower().next().and_then(|_| nodes.view(on_node[0].0))?;
                Some(view.room_with(request, |column| {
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
    request: Request,
    beside: Vec<(ReservationSet, usize)>,
}

/// It lasts for one cycle. During that cycle, the room without victims only shrinks.
#[derive(Default)]
pub struct VictimRoom {
    /// The pods that are on their way out. Worked out when first needed.
    leaving: Option<Loads>,
    by_pod: FxHashMap<PodSignature, BaseRoom>,
}

fn base_room(
    state: &CycleState,
    nodes: NodeSnapshot,
    pod: &PodSignature,
    binding: ReservationSet,
) -> usize {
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
    rooms
        .try_fold(0, |sum: usize, room| {
            Some(sum.saturating_add(room)).filter(|sum| *sum < PLENTY)
        })
        .unwrap_or(usize::MAX)
}

impl VictimRoom {
    /// Must be called when a cycle has evicted, since that frees room.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    /// False only if a gang of these task groups, bound by these reservations, is sure to find too few victims.
    pub fn may_suffice(
        &mut self,
        state: &CycleState,
        victims: &OwnVictims,
        groups: &[(PodSignature, u32)],
        priority: i32,
        binding: ReservationSet,
    ) -> bool {
        let removed = Some(&*self.leaving.get_or_insert_with(|| {
            loads_of(
                &leaving(state.ledger, &state.reservations, None),
                state.ledger.nodes(),
            )
        }))
        .filter(|loads| !loads.is_empty());
        let nodes = NodeSnapshot {
            removed,
            ..NodeSnapshot::for_members(state.ledger.nodes(), &[])
        };
        groups
            .iter()
            .filter(|(pod, _)| !pod.0.placed_by_backend)
            .all(|(pod, count)| {
                if !self.by_pod.contains_key(pod) {
                    self.by_pod.insert(
                        pod.clone(),
                        BaseRoom {
                            request: nodes.nodes.request(pod.0.info.requests()),
                            beside: Vec::new(),
                        },
                    );
                }
                let Some(BaseRoom { request, beside }) = self.by_pod.get_mut(pod) else {
                    return true;
                };
                let missing = victims
                    .room(&nodes, request, priority)
                    .try_fold(*count as usize, |missing, room| {
                        missing.checked_sub(room).filter(|left| *left > 0)
                    });
                let Some(missing) = missing else { return true };
                // Fewer reservations leave more room, so what was counted beside some of these is an upper bound.
                match beside.iter().rfind(|(set, _)| set.is_within(binding)) {
                    Some((_, room)) if *room < missing => false,
                    Some((set, room)) if *set == binding || *room == usize::MAX => true,
                    _ => {
                        let room = base_room(state, nodes, pod, binding);
                        beside.push((binding, room));
                        room >= missing
                    }
                }
            })
    }
}
