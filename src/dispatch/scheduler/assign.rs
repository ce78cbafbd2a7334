//! Whether a gang can start now: its queues, its ResourceQuotas and the nodes must have room beside what is reserved.

use super::state::CycleState;
use crate::head::Head;
use crate::nodes::{GangPlacement, Loads, NodeSnapshot, PlacementFailure, place_gang};
use crate::pending::Unschedulable;
use crate::quota::Limit;
use crate::reservations::{Kind, Reservation, ReservedResources};

pub enum AssignError<'a> {
    /// A limit lacks room, whatever is reserved.
    LimitFull(Unschedulable),
    /// The room that a limit has is reserved.
    LimitReserved(&'a Limit),
    /// With what was reserved on the nodes.
    Nodes(Box<(PlacementFailure<'a>, Loads)>),
}

/// Whether a gang must leave a reservation's room free. It need not if it ends before the planned start.
pub fn must_respect(state: &CycleState, head: &Head, reservation: &Reservation) -> bool {
    reservation.binds(state.ledger.queues().tree(), head.queued.queue(), &head.entitled)
        && !reservation.plan.is_passed_by(head.pending().run.map(|run| state.now + run))
        && reservation.gang.key != *head.key()
}

/// A guaranteed gang passes other queues' reservations. It still keeps off their nodes if it can, or a stream of small
/// guaranteed gangs would never let a node come free. Most of those gangs are tried later, so their last plans count.
fn nodes_to_avoid(state: &CycleState, head: &Head) -> Loads {
    let (mut nodes, others) = (Loads::default(), state.previous.with_nodes().map(|(_, other)| other));
    for other in others.filter(|other| other.kind == Kind::Backfill && other.gang.key != *head.key()) {
        if other.is_entitled || other.is_overdue {
            nodes.add_all(&other.plan.total.nodes);
        }
    }
    nodes
}

fn assign_beside<'a>(
    state: &CycleState,
    head: &'a Head,
    also: Option<&ReservedResources>,
) -> Result<GangPlacement, AssignError<'a>> {
    let counts = |reservation: &Reservation| must_respect(state, head, reservation);
    let mut reserved = state.reservations.sum_limits(&head.needs, |plan| &plan.kept, counts);
    also.iter().for_each(|also| reserved.add(also));
    if let Some(need) = reserved.blocked(&head.needs) {
        return Err(AssignError::LimitReserved(&need.limit));
    }
    reserved.add(&state.reservations.sum(&[], |plan| &plan.kept, counts));
    let place = |reserved: &Loads| {
        let nodes = NodeSnapshot::new(state.ledger.nodes(), &head.spec.pools);
        place_gang(
            &NodeSnapshot { reserved: Some(reserved).filter(|loads| !loads.is_empty()), ..nodes },
            &head.queued.gang,
        )
    };
    let placement = match place(&reserved.nodes) {
        Ok(placement) => placement,
        Err(failure) => return Err(AssignError::Nodes(Box::new((failure, reserved.nodes)))),
    };
    let avoided = Some(head)
        .filter(|head| !head.entitled.is_empty() && !state.has_claim(head.key()))
        .map(|head| nodes_to_avoid(state, head));
    let better = avoided.filter(|avoided| !avoided.is_empty()).and_then(|avoided| {
        reserved.nodes.raise_to(&avoided);
        place(&reserved.nodes).ok()
    });
    Ok(better.unwrap_or(placement))
}

pub fn assign<'a>(state: &CycleState, head: &'a Head) -> Result<GangPlacement, AssignError<'a>> {
    if let Some(queue) = head.needs.iter().filter(|need| !need.is_met_now()).find_map(|need| need.limit.queue()) {
        return Err(AssignError::LimitFull(Unschedulable::QueueFull(queue)));
    }
    if state.ledger.quotas().check_room(&head.key().namespace, &head.queued.gang).is_err() {
        return Err(AssignError::LimitFull(Unschedulable::ResourceQuotaFull));
    }
    let own = head.pending().preempting.then(|| state.reservations.get(head.key())).flatten();
    let Some((claim, plan)) = own.and_then(|own| Some((own.claim()?, &own.plan))) else {
        return assign_beside(state, head, None);
    };
    // Once a preemptor's victims are gone, it must not lose their room over what other gangs had reserved.
    assign_beside(state, head, Some(&claim.reserved_for_others))
        .or_else(|error| if plan.awaited.is_empty() { assign_beside(state, head, None) } else { Err(error) })
}
