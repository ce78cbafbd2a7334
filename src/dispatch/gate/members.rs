//! Chooses which gated members of a group pass now, and which planned node each of them takes.

use muster_api::{Reason, Why};
use muster_workload::view::Pod;

use super::binding_order::{Unbound, Wave};
use super::ranks::{RankOrder, Target};
use crate::ledger::{Booking, GroupIndex};
use crate::nodes::{NodeId, Nodes, PodToPlace, must_follow};

/// `gated` are the indexes of the group's pods that may pass. Returns those that do, each with where it should go.
pub fn choose_members(
    nodes: &Nodes,
    booking: &Booking,
    at: GroupIndex,
    gated: &[usize],
) -> Result<Vec<(usize, Target)>, Why> {
    let (group, placement) = (booking.group(at), &booking.placements[at.0][at.1]);
    let (requirements, Some(first)) = (
        &*group.requirements,
        gated.first().map(|index| &group.pods[*index]),
    ) else {
        return Ok(Vec::new());
    };
    let has_order = first.info.peer_rules.is_some()
        || first.info.devices.is_some()
        || !first.info.volumes.is_empty();
    if requirements.placed_by_backend || (requirements.topology.is_none() && !has_order) {
        return Ok(gated
            .iter()
            .map(|index| (*index, Target::default()))
            .collect());
    }
    let mut pod = PodToPlace::real(nodes, requirements, &first.info);
    pod.pinned = requirements.pins(&placement.domains);
    let provisioning = pod
        .volumes
        .as_ref()
        .and_then(|needs| needs.being_provisioned);
    if let Some(claim) = provisioning.filter(|_| group.count > 1) {
        let message = format!(
            "the PersistentVolumeClaim {claim} has no volume yet, and that decides where its pods can run"
        );
        return Err(Why::new(Reason::PodsGated, message));
    }
    // A group that comes later cannot be bound first.
    let items = booking
        .request
        .gang
        .items
        .iter()
        .filter(|item| item.may_start);
    let mut others = items
        .flat_map(|item| &item.groups)
        .filter(|other| other.count > 0 && !other.requirements.comes_later);
    pod.follows_own_gang =
        others.any(|other| must_follow(nodes, &requirements.info, &other.requirements.info));
    let unbound = has_order.then(|| Unbound::new(nodes, booking, at));
    let mut wave = unbound
        .as_ref()
        .map(|unbound| Wave::new(unbound.without(nodes), &pod, unbound));
    let mut ranks = RankOrder::new(nodes, group, placement);
    let mut assumed = Vec::from_iter(placement.nodes.iter().flatten().copied());
    let (mut chosen, mut first_held) = (Vec::new(), None);
    for (index, real) in gated.iter().map(|index| (*index, &*group.pods[*index])) {
        let mut target = ranks
            .as_ref()
            .map(|ranks| ranks.target(real, &assumed))
            .unwrap_or_default();
        // The scheduler knows nothing of slices, so a pod cannot be left to it.
        if requirements.has_slices() && target.slice.is_none() {
            continue;
        }
        let is_allowed = |id: &NodeId| wave.as_ref().is_none_or(|wave| wave.allows(*id));
        let is_fixed = requirements.has_slices() || has_own_node(real, &target);
        if !is_fixed {
            target.node = assumed
                .iter()
                .rev()
                .copied()
                .find(is_allowed)
                .or(assumed.last().copied());
        }
        if !target.node.iter().all(is_allowed) {
            target.is_outdated = true;
            first_held.get_or_insert((index, target));
            if is_fixed { continue } else { break }
        }
        if let Some(id) = target.node {
            assumed
                .iter()
                .rposition(|other| *other == id)
                .into_iter()
                .for_each(|at| _ = assumed.remove(at));
            wave.iter_mut().for_each(|wave| wave.add(id));
            ranks.iter_mut().for_each(|ranks| ranks.record(real, id));
        }
        chosen.push((index, target));
    }
    // The cluster has changed since the plan was made. One pod goes ahead, to another node if there is one.
    if chosen.is_empty() && !wave.is_some_and(|wave| wave.is_worth_waiting()) {
        chosen.extend(first_held);
    }
    Ok(chosen)
}

fn has_own_node(pod: &Pod, target: &Target) -> bool {
    pod.rank.is_some() && target.node.is_some()
}
