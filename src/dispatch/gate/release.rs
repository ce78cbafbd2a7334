//! Lets one booking's pods through the gate. Each pod is checked at its real size, against every `max`.

use std::sync::Arc;

use muster_api::{Reason, Resources, Why};
use muster_workload::view::{Gate, Pod};

use super::extra_pods::place_extra_pod;
use super::members::choose_members;
use super::ranks::Target;
use crate::ledger::{Booking, GroupIndex, Ledger, UserUsage};
use crate::model::{BookingRequest, Decision, TaskGroupBooking};
use crate::nodes::{
    DomainRules, NodeId, NodeSnapshot, PodToPlace, may_have_domain_rules, place, room,
};
use crate::pending::PendingQueues;
use crate::quota::shortfalls;
use crate::reservations::Reservations;

#[derive(Clone, Copy)]
pub enum Turn<'a> {
    /// Every gated member.
    Members,
    /// One extra pod of each group, or of a large group a small share.
    ExtraPods(&'a Reservations, &'a PendingQueues),
}

/// Returns why a pod stays gated.
pub fn release(
    ledger: &mut Ledger,
    slot: usize,
    turn: Turn,
    decisions: &mut Vec<Decision>,
) -> Option<Why> {
    let (mut why, mut has_freed_room, before) = (None, false, decisions.len());
    for item in 0..ledger.bookings().at(slot).placements.len() {
        let booking = ledger.bookings().at(slot);
        let (groups, may_start) = (
            booking.placements[item].len(),
            booking.request.gang.items[item].may_start,
        );
        if booking.eviction.is_some()
            || !may_start
            || (!booking.has_begun(item) && booking.lacks_nodes(item))
        {
            continue;
        }
        if booking.request.gang.items[item].has_requested_nodes && booking.awaits_requested_nodes()
        {
            let message = "its pods differ in size, and wait until all the nodes that were requested have come";
            why = Some(Why::new(Reason::PodsGated, message));
            continue;
        }
        if let (Turn::Members, Err(over)) = (turn, check_real_usage(ledger, booking, item)) {
            why = Some(over);
            continue;
        }
        for group in 0..groups {
            why = release_group(
                ledger,
                slot,
                (item, group),
                turn,
                &mut has_freed_room,
                decisions,
            )
            .err()
            .or(why);
        }
    }
    if decisions.len() > before {
        ledger.finish_release(slot, has_freed_room);
    }
    why
}

/// Bookings can add up to more than a `max`, as after it was lowered. The members of an item then pass the gate
/// together, and only if they fit beside the pods that have passed it.
fn check_real_usage(ledger: &Ledger, booking: &Booking, item: usize) -> Result<(), Why> {
    let (tree, groups) = (
        ledger.queues().tree(),
        &booking.request.gang.items[item].groups,
    );
    let to_come = |group: &TaskGroupBooking| {
        group.request().times(
            group
                .count
                .saturating_sub(group.active_pods().count() as u32),
        )
    };
    let is_above_max = |queue: &_| {
        tree.max(*queue)
            .iter()
            .any(|(resource, max)| tree.usage(*queue).get(resource) > *max)
    };
    for (queue, spec) in booking
        .path
        .iter()
        .filter(is_above_max)
        .filter_map(|queue| Some((queue, tree.valid_spec(queue)?)))
    {
        let used: Resources = ledger
            .bookings()
            .by_end(Some(queue))
            .map(|other| other.request.charge_for(other.request.in_use()))
            .sum();
        let asked = booking.request.charge_for(groups.iter().map(to_come).sum());
        if let Some(short) = shortfalls(&spec.charged_max(), &asked, |resource| used.get(resource))
        {
            return Err(Why::new(
                Reason::QueueMaxReached,
                format!("queue {} has too little room: {short}", tree.name(queue)),
            ));
        }
    }
    Ok(())
}

fn release_group(
    ledger: &mut Ledger,
    slot: usize,
    at: GroupIndex,
    turn: Turn,
    has_freed_room: &mut bool,
    decisions: &mut Vec<Decision>,
) -> Result<(), Why> {
    let booking = ledger.bookings().at(slot);
    let group = booking.group(at);
    let gated = Vec::from_iter((0..group.pods.len()).filter(|index| group.pods[*index].is_gated()));
    let (mut active, mut ungated) = (group.active_pods().count(), group.ungated_pods().count());
    let is_members_turn = matches!(turn, Turn::Members);
    if gated.is_empty() || (active < group.count as usize) != is_members_turn {
        return Ok(());
    }
    let (mut booked, mut in_use) = (
        booking.request.booked(),
        booking
            .request
            .has_finished_pods()
            .then(|| booking.request.in_use()),
    );
    // A turn costs as much as the group is large, so a large group gets more than one extra pod for it.
    let last = if is_members_turn {
        group.count as usize
    } else {
        active + 1 + active / 32
    };
    let gated = &gated[..gated.len().min(last - active)];
    let passing = match turn {
        Turn::Members => choose_members(ledger.nodes(), booking, at, gated)?,
        Turn::ExtraPods(..) => gated
            .iter()
            .map(|index| (*index, Target::default()))
            .collect(),
    };
    for (index, target) in passing {
        let booking = ledger.bookings().at(slot);
        let (group, pod) = (booking.group(at), booking.group(at).pods[index].clone());
        booked.add(&group.excess_of(pod.info.requests(), ungated));
        let mut more = booked.beyond(&booking.charged);
        if let Some(in_use) = &mut in_use {
            in_use.add(pod.info.requests());
            more.raise_to(&in_use.beyond(&booking.charged));
        }
        let more = booking.request.charge_for(more);
        if !more.is_empty() {
            ledger
                .queues()
                .check_room(&booking.request.queues, &more, false)?;
            if ledger.queues().limits_users() {
                let BookingRequest {
                    queues, sort_key, ..
                } = &booking.request;
                UserUsage::of(ledger, &sort_key.user).check_room(queues, &more, false)?;
            }
        }
        let node = match turn {
            Turn::Members => place_member(ledger, slot, at, &pod, &target, has_freed_room),
            Turn::ExtraPods(reservations, pending) => {
                let found =
                    place_extra_pod(ledger, booking, at, &pod, active, reservations, pending)?;
                ledger.set_domains(slot, at, found.domains);
                found.nodes.into_iter().flatten().next()
            }
        };
        let booking = ledger.bookings().at(slot);
        let mut pin = booking
            .group(at)
            .requirements
            .pins(&booking.placements[at.0][at.1].domains);
        pin.extend(target.slice.into_iter().flatten());
        let released = Arc::new(Pod {
            gate: Gate::Lifting,
            node: node.map(|id| ledger.nodes().info(id).name.clone()),
            pin: (!pin.is_empty()).then(|| pin.into()),
            ..Pod::clone(&pod)
        });
        decisions.push(Decision::Release(booking.key.clone(), released.clone()));
        ledger.release_pod(slot, at, index, released, &more);
        (active, ungated) = (active + 1, ungated + 1);
    }
    Ok(())
}

/// Replaces an assumed pod by the real one. If that finds no node, kube-scheduler is left to find one.
fn place_member(
    ledger: &mut Ledger,
    slot: usize,
    at: GroupIndex,
    real: &Pod,
    target: &Target,
    has_freed_room: &mut bool,
) -> Option<NodeId> {
    let assumed = ledger.take_assumed_pod(slot, at, target.node);
    let (booking, nodes) = (ledger.bookings().at(slot), ledger.nodes());
    let (requirements, domain) = (
        &booking.group(at).requirements,
        &booking.placements[at.0][at.1].domains,
    );
    let snapshot = NodeSnapshot::for_members(
        nodes,
        &ledger.queues().tree().effective(booking.path.queue()).pools,
    );
    let pod = PodToPlace::real(nodes, requirements, &real.info)
        .in_slice(target.slice.clone().unwrap_or_default());
    let rules =
        may_have_domain_rules(&snapshot, &real.info).then(|| DomainRules::barring(&snapshot, &pod));
    let fits = |node: &Option<NodeId>| {
        node.is_none_or(|id| {
            let view = snapshot.view(id);
            view.is_some_and(|view| {
                room(&pod, &view) > 0 && rules.iter().all(|rules| rules.check(&view).is_ok())
            })
        })
    };
    let (planned, other) = (assumed.filter(fits), || {
        place(&snapshot, &pod, 1, Some(domain)).nodes.pop()
    });
    let node = if target.is_outdated {
        other().filter(Option::is_some).or(planned)
    } else {
        planned.or_else(other)
    };
    *has_freed_room |= node != assumed || real.info != requirements.info;
    node.flatten()
}
