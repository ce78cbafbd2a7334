//! Whether a gang can start now: its queues, its ResourceQuotas and the nodes must have room beside what is reserved.

use super::state::CycleState;
use crate::nodes::{GangPlacement, Loads, NodeSnapshot, ShortGroup, is_count_exact, place_gang};
use crate::pending::Unschedulable;
use crate::preemption::room_for_other_claims;
use crate::queued_gang::TriedGang;
use crate::quota::{Limit, Need};
use crate::reservations::{Kind, Reservation, ReservedResources};

pub enum AssignError<'a> {
    /// A limit lacks room, whatever is reserved.
    LimitFull(Unschedulable),
    /// The room that a limit has is reserved.
    LimitReserved(&'a Limit),
    /// With what was reserved on the nodes.
    TooFewNodes(ShortGroup<'a>, Loads),
    /// Each task group has room alone, but no way was found to place them all.
    Packing,
}

/// A gang can start. Choosing its nodes is the costly part, so that is left to `place` where it cannot fail.
pub struct Fit {
    reserved: Loads,
    placement: Option<GangPlacement>,
}

pub fn nodes_beside<'a>(
    state: &'a CycleState,
    tried: &'a TriedGang,
    reserved: &'a Loads,
) -> NodeSnapshot<'a> {
    NodeSnapshot {
        reserved: Some(reserved).filter(|loads| !loads.is_empty()),
        ..NodeSnapshot::new(state.ledger.nodes(), &tried.spec.pools)
    }
}

impl Fit {
    pub fn place(&self, state: &CycleState, tried: &TriedGang) -> Option<GangPlacement> {
        let place = |reserved: &Loads| {
            place_gang(&nodes_beside(state, tried, reserved), &tried.queued.gang).ok()
        };
        let is_guaranteed = !tried.entitled.is_empty() && !state.has_claim(&tried.queued);
        let avoided = is_guaranteed
            .then(|| nodes_to_avoid(state, tried))
            .filter(|avoided| !avoided.is_empty());
        let better = avoided.and_then(|mut avoided| {
            avoided.raise_to(&self.reserved);
            place(&avoided)
        });
        better
            .or_else(|| self.placement.clone())
            .or_else(|| place(&self.reserved))
    }
}

/// Whether a gang must leave a reservation's room free. It need not if it ends before the planned start.
pub fn must_respect(state: &CycleState, tried: &TriedGang, reservation: &Reservation) -> bool {
    reservation.binds(
        state.ledger.queues().tree(),
        tried.queued.queue(),
        &tried.entitled,
    ) && !reservation
        .plan
        .is_passed_by(tried.pending().expected_run().map(|run| state.now + run))
        && reservation.gang.key != *tried.key()
}

/// A guaranteed gang passes other queues' reservations. It still keeps off their nodes if it can, or a stream of small
/// guaranteed gangs would never let a node come free. Most of those gangs are tried later, so their last plans count.
/// If it is expected to end by a planned start, that plan's nodes are as good as any, and the others stay free.
fn nodes_to_avoid(state: &CycleState, tried: &TriedGang) -> Loads {
    let (mut nodes, others) = (
        Loads::default(),
        state.previous.with_nodes().map(|(_, other)| other),
    );
    let end = tried.pending().expected_run().map(|run| state.now + run);
    for other in
        others.filter(|other| other.kind == Kind::Backfill && other.gang.key != *tried.key())
    {
        if (other.is_entitled || other.is_overdue) && !other.plan.is_passed_by(end) {
            nodes.add_all(&other.plan.total.nodes);
        }
    }
    nodes
}

/// Beside the reservations that the gang must respect, and `also`. If that `includes_claims`, they do not count again.
fn assign_beside<'a>(
    state: &CycleState,
    tried: &'a TriedGang,
    also: &ReservedResources,
    includes_claims: bool,
) -> Result<Fit, AssignError<'a>> {
    let counts = |reservation: &Reservation| {
        must_respect(state, tried, reservation)
            && !(includes_claims && reservation.claim().is_some())
    };
    let mut reserved = state
        .reservations
        .sum_limits(&tried.needs, |plan| &plan.kept, counts);
    reserved.add(also);
    if let Some(need) = reserved.blocked(&tried.needs) {
        return Err(AssignError::LimitReserved(&need.limit));
    }
    reserved.add(&state.reservations.sum(&[], |plan| &plan.kept, counts));
    let (nodes, gang) = (
        nodes_beside(state, tried, &reserved.nodes),
        &tried.queued.gang,
    );
    if let Some(short) = ShortGroup::find(&nodes, gang) {
        return Err(AssignError::TooFewNodes(short, reserved.nodes));
    }
    let placement = (!is_count_exact(gang, &nodes))
        .then(|| place_gang(&nodes, gang))
        .transpose()
        .or(Err(AssignError::Packing))?;
    Ok(Fit {
        reserved: reserved.nodes,
        placement,
    })
}

pub fn assign<'a>(state: &CycleState, tried: &'a TriedGang) -> Result<Fit, AssignError<'a>> {
    if tried
        .needs
        .iter()
        .any(|need| need.limit.queue().is_some() && need.asked > need.hard)
    {
        return Err(AssignError::LimitFull(Unschedulable::NeverFits));
    }
    let reason = |need: &Need| match need.limit {
        Limit::Unlent(queue, _) => Some(Unschedulable::RoomKept(queue)),
        _ => need.limit.queue().map(Unschedulable::QueueFull),
    };
    let mut unmet = tried.needs.iter().filter(|need| !need.is_met_now());
    if let Some(reason) = unmet.find_map(reason) {
        return Err(AssignError::LimitFull(reason));
    }
    if state
        .ledger
        .quotas()
        .check_room(&tried.key().namespace, &tried.queued.gang)
        .is_err()
    {
        return Err(AssignError::LimitFull(Unschedulable::ResourceQuotaFull));
    }
    let own = tried
        .pending()
        .preempting
        .then(|| state.reservations.get(&tried.queued))
        .flatten();
    // A preemptor is tried before this cycle's reservations exist. In another flavor than its claim's, the last ones count.
    if own.is_some_and(|own| {
        own.claim().is_some() && own.gang.demand.flavor != tried.queued.demand.flavor
    }) {
        let counts =
            |other: &Reservation| other.claim().is_none() && must_respect(state, tried, other);
        let reserved = state.previous.sum(&tried.needs, |plan| &plan.kept, counts);
        return assign_beside(state, tried, &reserved, false);
    }
    let Some((claim, plan)) = own.and_then(|own| Some((own.claim()?, &own.plan))) else {
        return assign_beside(state, tried, &ReservedResources::default(), false);
    };
    let has_evicted = claim.eviction_order.is_some();
    let claimed = claim
        .eviction_order
        .map(|order| {
            room_for_other_claims(
                state.ledger,
                tried,
                &state.reservations,
                (order, &[]),
                |plan| &plan.kept,
            )
        })
        .unwrap_or_default();
    let mut with_reserved = claimed.clone();
    with_reserved.add(&claim.reserved_for_others);
    // Once a preemptor's victims are gone, it must not lose their room over what other gangs had reserved.
    assign_beside(state, tried, &with_reserved, has_evicted).or_else(|error| {
        if plan.awaited.is_empty() {
            assign_beside(state, tried, &claimed, has_evicted)
        } else {
            Err(error)
        }
    })
}
