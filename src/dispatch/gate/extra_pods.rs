//! Finds a node for a pod beyond its group's minimum.
//!
//! An extra pod can be added at any later time, so it takes nothing that a waiting gang will need, even where it would
//! not delay that gang's plan.

use muster_api::{MakeRoom, Quantity, Reason, Why};
use muster_workload::view::Pod;

use crate::ledger::{Booking, GroupIndex, Ledger};
use crate::model::QueueId;
use crate::nodes::{NodeSnapshot, Placement, PodToPlace, fit_message, place};
use crate::pending::PendingQueues;
use crate::queued_gang::{Demand, Entitled};
use crate::quota::{Limit, Need};
use crate::reservations::{Reservation, Reservations, YieldsTo};

/// Whether a gang without a reservation waits for more of a `max` than is free. A gang has none under BestEffort, behind
/// its queue's first gang, or if what it waits for has no end.
fn is_wanted(
    need: &Need,
    pending: &PendingQueues,
    reservations: &Reservations,
    goes_first: impl Fn(QueueId) -> bool,
) -> bool {
    let (Limit::Max(limited, resource) | Limit::Unlent(limited, resource)) = &need.limit else {
        return false;
    };
    let is_short = |Demand {
                        signature,
                        path,
                        request,
                        ..
                    }: &Demand| {
        let asked = if path.contains(*limited) {
            request.get(resource)
        } else {
            Quantity::ZERO
        };
        let is_short = !asked.is_zero() && asked <= need.hard && need.used.plus(asked) > need.hard;
        is_short && signature.make_room != MakeRoom::Never && goes_first(path.queue())
    };
    pending.queues().any(|queue| {
        let has_no_reservation = |class| {
            queue
                .members()
                .iter()
                .any(|member| member.class == class && reservations.get(&member.queued).is_none())
        };
        queue.classes().iter().any(|(id, class)| {
            class.demand.variants().iter().any(|it| is_short(it)) && has_no_reservation(id)
        })
    })
}

/// `active` is the number of the group's pods that are past the gate and not stopping.
pub fn place_extra_pod(
    ledger: &Ledger,
    booking: &Booking,
    at: GroupIndex,
    real: &Pod,
    active: usize,
    reservations: &Reservations,
    pending: &PendingQueues,
) -> Result<Placement, Why> {
    let (queues, group) = (ledger.queues(), booking.group(at));
    let size = &booking.request.charge_for(real.info.requests().clone());
    if let Some(max) = group.max.filter(|max| active >= *max as usize) {
        return Err(Why::new(
            Reason::PodsGated,
            format!("{} has its maxMember of {max} pods", group.name),
        ));
    }
    queues.check_open(&booking.request.queues.queue)?;
    let (tree, entitled) = (
        queues.tree(),
        Entitled::from_iter(queues.entitled(&booking.path, size)),
    );
    let goes_first = |queue: QueueId| {
        entitled
            .iter()
            .all(|guaranteed| tree.is_within(queue, *guaranteed))
    };
    let binds = |other: &Reservation| {
        other.claim().is_some() || (other.yields != YieldsTo::All && goes_first(other.gang.queue()))
    };
    let needs = queues.needs(&booking.path, size, false);
    let reserved = reservations.sum(&needs, |plan| &plan.total, binds);

    let nodes = NodeSnapshot::new(ledger.nodes(), &tree.effective(booking.path.queue()).pools);
    let (pod, domain) = (
        PodToPlace::real(nodes.nodes, &group.requirements, &real.info).in_slice(Default::default()),
        Some(&booking.placements[at.0][at.1].domains),
    );
    let found = place(
        &NodeSnapshot {
            reserved: Some(&reserved.nodes),
            ..nodes
        },
        &pod,
        1,
        domain,
    );
    if !found.nodes.is_empty()
        && reserved.blocked(&needs).is_none()
        && !needs
            .iter()
            .any(|need| is_wanted(need, pending, reservations, goes_first))
    {
        Ok(found)
    } else if place(&nodes, &pod, 1, domain).nodes.is_empty() {
        Err(fit_message(&nodes, &pod, 0, 1))
    } else {
        Err(Why::new(
            Reason::RoomReserved,
            "the room is reserved for a waiting gang",
        ))
    }
}
