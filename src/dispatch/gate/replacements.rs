//! Makes room for members of an admitted gang that find no node, as after a drain. They may evict what their gang could.
//!
//! The gang's admission is already stored, so the victims go at once. Node reservations keep the cleared room for it.

use std::sync::Arc;

use muster_api::{MakeRoom, Time};
use muster_workload::view::PodInfo;

use crate::ledger::{Booking, Ledger, VictimId, distinct, vacancies};
use crate::model::{Decision, Gang, GangItem, PodRequirements, TaskGroupBooking};
use crate::nodes::{NodeId, Nodes};
use crate::preemption::{NoVictims, Preemptor, eviction_message, leaving, remove_targets};
use crate::reservations::Reservations;
use crate::snapshot::Snapshot;

/// The members that have no node, as a gang. A member counts only once a pod waits for it: until then, its last pod may
/// just have finished.
fn members_without_nodes(booking: &Booking, nodes: &Nodes) -> Gang {
    let waiting = |group: &TaskGroupBooking| {
        group
            .pods
            .iter()
            .filter(|pod| pod.node.is_none() && pod.deleted.is_none())
            .count()
    };
    let mut groups = Vec::new();
    for (index, item) in booking.request.gang.items.iter().enumerate() {
        if !item.may_start
            || !booking.lacks_nodes(index)
            || item.groups.iter().all(|group| waiting(group) == 0)
        {
            continue;
        }
        for (group, placement) in item.groups.iter().zip(&booking.placements[index]) {
            let wanted = group
                .members_without_node()
                .min(if booking.has_begun(index) {
                    waiting(group)
                } else {
                    usize::MAX
                });
            for (slice, count) in vacancies(
                group,
                placement,
                nodes,
                wanted.saturating_sub(placement.nodes.len()),
            ) {
                let mut requirements = PodRequirements::clone(&group.requirements);
                requirements
                    .node_selector
                    .extend(group.requirements.pins(&placement.domains));
                if let Some(pins) = slice {
                    requirements.node_selector.extend(pins);
                    requirements.topology = None;
                }
                groups.push(TaskGroupBooking {
                    requirements: Arc::new(requirements),
                    count: count as u32,
                    ..TaskGroupBooking::default()
                });
            }
        }
    }
    Gang {
        items: vec![GangItem {
            groups,
            due: true,
            ..GangItem::default()
        }],
    }
}

type NodeReservations = Vec<(NodeId, Arc<PodInfo>)>;

fn plan(
    ledger: &Ledger,
    preemptor: &Preemptor,
    gang: &Gang,
    reservations: &Reservations,
    now: Time,
) -> Result<(Vec<VictimId>, NodeReservations), NoVictims> {
    let claimed = reservations.sum(&[], |plan| &plan.total, |other| other.claim().is_some());
    // The members are booked, so they need nothing of any limit.
    let mut snapshot = Snapshot::new(
        ledger,
        gang,
        &ledger
            .queues()
            .tree()
            .effective(preemptor.path.queue())
            .pools,
        &[],
        &claimed,
    );
    leaving(ledger, reservations, None)
        .into_iter()
        .for_each(|victim| snapshot.remove(victim));
    let (leaving, bookings) = (
        snapshot.victims().len(),
        Vec::from_iter(ledger.bookings().iter()),
    );
    let snapshot = remove_targets(snapshot, preemptor, &bookings, reservations, now)?;
    let placed = gang
        .groups()
        .zip(snapshot.place().ok_or_else(NoVictims::default)?.groups);
    let nodes = placed.flat_map(|(group, found)| {
        found
            .nodes
            .into_iter()
            .flatten()
            .map(|id| (id, group.requirements.info.clone()))
    });
    Ok((
        distinct(&snapshot.victims()[leaving..])
            .map(|victim| victim.id())
            .collect(),
        nodes.collect(),
    ))
}

/// `waiting` are the slots of all bookings that wait at the gate. Returns a note for the gang's message, and when to try
/// again if a protected borrower is in the way.
pub fn preempt_for_members(
    ledger: &mut Ledger,
    slot: usize,
    waiting: &[usize],
    reservations: &Reservations,
    now: Time,
    decisions: &mut Vec<Decision>,
) -> (Option<String>, Option<Time>) {
    let (booking, tree) = (ledger.bookings().at(slot), ledger.queues().tree());
    let (gang, key, path) = (
        members_without_nodes(booking, ledger.nodes()),
        booking.key.clone(),
        booking.path.clone(),
    );
    let (request, sort_key, queues) = (
        booking.request.charge_for(gang.request()),
        booking.request.sort_key.clone(),
        booking.request.queues.clone(),
    );
    let may_reclaim = path.iter().any(|queue| {
        ledger
            .queues()
            .guarantees()
            .covers(tree, queue, path.queue(), &request)
    });
    let mut own_victims = ledger.bookings().victims_in(
        path.queue(),
        path.charged()
            .iter()
            .any(|queue| tree.effective(*queue).evicts_lower()),
    );
    let has_right = may_reclaim
        || own_victims
            .next()
            .is_some_and(|(lowest, _)| lowest < sort_key.priority);
    drop(own_victims);
    let may_preempt = booking.request.running
        && booking.eviction.is_none()
        && booking.request.make_room == MakeRoom::Preempt;
    if !may_preempt || !has_right || request.is_empty() {
        return (None, None);
    }

    // Neither the gang's own node reservations keep it out, nor those of gangs that only wait for room to come free.
    let lifted = waiting
        .iter()
        .map(|other| ledger.bookings().at(*other))
        .filter(|other| !other.is_preempting);
    let lifted = Vec::from_iter(lifted.map(|other| (other.slot, other.node_reservations.clone())));
    lifted
        .iter()
        .for_each(|(other, _)| ledger.set_node_reservations(*other, Vec::new(), false));
    let reclaim_depth = if may_reclaim { usize::MAX } else { 0 };
    let preemptor = Preemptor {
        key: &key,
        path: &path,
        priority: sort_key.priority,
        request: &request,
        is_charged: true,
        reclaim_depth,
        held_up_since: None,
    };
    let found = plan(ledger, &preemptor, &gang, reservations, now);
    lifted
        .into_iter()
        .for_each(|(other, nodes)| ledger.set_node_reservations(other, nodes, false));
    match found {
        Ok((victims, nodes)) => {
            ledger.set_node_reservations(slot, nodes, true);
            for victim in victims {
                decisions.extend(ledger.evict(
                    &victim,
                    eviction_message(ledger, &victim, &key, &sort_key, &queues),
                ));
            }
            (Some("room is being cleared for it".into()), None)
        }
        Err(NoVictims { protection }) => protection
            .map(|protection| (protection.message, protection.retry))
            .unzip(),
    }
}
