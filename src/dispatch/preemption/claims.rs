//! Plans a waiting gang's preemption: its victims, and the room that it claims until it has started.

use muster_api::Time;
use muster_workload::view::Key;

use super::candidates::leaving;
use super::preemptor::Preemptor;
use super::targets::{NoVictims, remove_targets};
use crate::ledger::{Booking, Ledger, Victim, VictimId, distinct, loads_of};
use crate::model::{ChargedQueues, SortKey};
use crate::nodes::{Loads, NodeSnapshot, PodToPlace};
use crate::queued_gang::TriedGang;
use crate::quota::Need;
use crate::reservations::{Plan, PreemptionClaim, Reservation, Reservations, ReservedResources};
use crate::snapshot::Snapshot;

pub struct ClaimPlan {
    pub claim: PreemptionClaim,
    pub plan: Plan,
}

/// Whether a pod of a booking has more time to stop than its queue gives a victim.
pub fn is_stopping_slowly(ledger: &Ledger, booking: &Booking) -> bool {
    booking.summary.longest_grace
        > ledger
            .queues()
            .tree()
            .effective(booking.path.queue())
            .max_grace()
}

/// The part of the reserved room that is free now. The rest is in use, and no other gang should evict to make it free.
fn free_part(
    ledger: &Ledger,
    tried: &TriedGang,
    mut reserved: ReservedResources,
) -> ReservedResources {
    for (limit, amount) in &mut reserved.limits {
        tried
            .needs
            .iter()
            .filter(|need| need.limit == *limit)
            .for_each(|need| *amount = need.hard.minus(need.used).min(*amount));
    }
    cap_to_free(ledger, &mut reserved.nodes);
    reserved
}

/// The same for nodes alone.
pub fn cap_to_free(ledger: &Ledger, reserved: &mut Loads) {
    let nodes = NodeSnapshot::new(ledger.nodes(), &[]);
    reserved.lower(|id| {
        let view = nodes.view(id);
        move |column, amount| amount - view.as_ref().map_or(0, |view| view.free(Some(column)))
    });
}

/// What a preemptor that has evicted must leave to other claims, once the victims that are `gone` are gone.
///
/// Claims that evicted before it, by `order`, get this `part` of their plans. Later ones were planned around it and may
/// count on what it has to spare, so they get only what they would lack without all their victims. Otherwise it would
/// wait for their victims too, and could take their room.
pub fn room_for_other_claims(
    ledger: &Ledger,
    tried: &TriedGang,
    reservations: &Reservations,
    (order, gone): (u64, &[Victim]),
    part: fn(&Plan) -> &ReservedResources,
) -> ReservedResources {
    let is_other = |other: &Reservation| other.claim().is_some() && other.gang.key != *tried.key();
    let is_earlier = |other: &Reservation| {
        other
            .claim()
            .and_then(|claim| claim.eviction_order)
            .is_some_and(|theirs| theirs < order)
    };
    let mut room = reservations.sum(&tried.needs, part, is_earlier);
    let others = reservations.claims().filter(|other| is_other(other));
    if !others.clone().all(is_earlier) {
        let to_go = others
            .flat_map(|other| &other.plan.awaited)
            .filter(|id| !gone.iter().any(|victim| id.overlaps(victim)));
        let mut to_go = Vec::from_iter(to_go.filter_map(|id| id.find(ledger.bookings())));
        to_go.sort_by_key(Victim::sort_key);
        to_go.dedup_by_key(|victim| victim.sort_key());
        let (total, freed) = (
            reservations.sum(&tried.needs, |plan| &plan.total, is_other),
            loads_of(&to_go, ledger.nodes()),
        );
        room.raise_to(
            &Plan::new(ledger, total, &to_go, &freed, &ReservedResources::default()).kept,
        );
    }
    room
}

/// What a preemptor must leave to other claims, and to the reservations that bind it.
fn claimed_and_reserved(
    ledger: &Ledger,
    tried: &TriedGang,
    reservations: &Reservations,
) -> (ReservedResources, ReservedResources) {
    let (tree, queued) = (ledger.queues().tree(), &tried.queued);
    let is_other_claim =
        |other: &Reservation| other.claim().is_some() && other.gang.key != queued.key;
    let is_binding = |other: &Reservation| {
        other.claim().is_none()
            && other.gang.key != queued.key
            && other.binds(tree, queued.queue(), &tried.entitled)
    };
    let reserved = match reservations.get(queued).and_then(Reservation::claim) {
        Some(claim) => claim.reserved_for_others.clone(),
        None => free_part(
            ledger,
            tried,
            reservations.sum(&tried.needs, |plan| &plan.kept, is_binding),
        ),
    };
    (
        reservations.sum(&tried.needs, |plan| &plan.total, is_other_claim),
        reserved,
    )
}

/// Whether some pods are on their way out, and the gang would need no victims once they are gone.
pub fn fits_once_vacated(ledger: &Ledger, tried: &TriedGang, reservations: &Reservations) -> bool {
    let leaving = leaving(ledger, reservations, Some(tried.key()));
    !leaving.is_empty() && {
        let (mut ahead, reserved) = claimed_and_reserved(ledger, tried, reservations);
        ahead.add(&reserved);
        snapshot_without(ledger, tried, &ahead, &leaving).fits()
    }
}

/// Whether a booking runs in another flavor, and holds nothing that the gang could use. Such bookings would only crowd out
/// the useful ones in a search for victims.
fn is_apart(ledger: &Ledger, tried: &TriedGang, pods: &[PodToPlace], booking: &Booking) -> bool {
    let flavors = tried
        .queued
        .demand
        .flavor
        .as_ref()
        .zip(booking.request.flavor.as_ref());
    let may_use = |pod: &PodToPlace| {
        // Rules between pods, and claims, can reach beyond a pod's own node.
        let info = &pod.info;
        let reaches_further = !info.repels.is_empty()
            || info.peer_rules.is_some()
            || !info.volumes.is_empty()
            || info.devices.is_some();
        let mut on_nodes = booking.on_nodes.iter();
        reaches_further
            || on_nodes.any(|(id, theirs)| !theirs.repels.is_empty() || pod.selects(*id))
    };
    let frees = |need: &Need| {
        !Victim::whole(booking)
            .frees(&need.limit, ledger.quotas())
            .is_zero()
    };
    flavors.is_some_and(|(ours, theirs)| ours != theirs)
        && !tried.needs.iter().any(frees)
        && !pods.iter().any(may_use)
}

/// A claim without victims only keeps room that is being freed already. `bookings` is as for `remove_targets`.
pub fn plan_claim(
    ledger: &Ledger,
    tried: &TriedGang,
    reservations: &Reservations,
    bookings: &[&Booking],
    (now, held_up_since): (Time, Option<Time>),
) -> Result<ClaimPlan, NoVictims> {
    let (tree, queued) = (ledger.queues().tree(), &tried.queued);
    let own = reservations
        .get(queued)
        .and_then(|own| Some((own.claim()?, &own.plan)));
    let (claimed, reserved) = claimed_and_reserved(ledger, tried, reservations);
    let mut claimed_and_reserved = reserved.clone();
    claimed_and_reserved.add(&claimed);
    let (leaving, mut ahead) = (
        leaving(ledger, reservations, Some(&queued.key)),
        &claimed_and_reserved,
    );
    let finish = |plan, victims, ahead: &ReservedResources, eviction_order| {
        let claim = PreemptionClaim {
            victims,
            eviction_order,
            reserved_for_others: reserved.clone(),
            ahead: ahead.clone(),
        };
        Ok(ClaimPlan { claim, plan })
    };

    // A gang that has evicted already evicts more only if it cannot start otherwise, even in room reserved for others.
    if let Some((order, plan)) = own.and_then(|(claim, plan)| Some((claim.eviction_order?, plan))) {
        // It may have counted on a victim that another preemptor has since spared, so it waits only for what is leaving.
        let awaited = Vec::from_iter(
            leaving
                .iter()
                .copied()
                .filter(|victim| plan.awaited.iter().any(|id| id.overlaps(victim))),
        );
        let for_others =
            room_for_other_claims(ledger, tried, reservations, (order, &awaited), |plan| {
                &plan.total
            });
        let mut with_reserved = reserved.clone();
        with_reserved.add(&for_others);
        for ahead in [&with_reserved, &for_others] {
            if let Some(plan) =
                snapshot_without(ledger, tried, ahead, &awaited).plan_again(&plan.total.nodes)
            {
                return finish(plan, Vec::new(), ahead, Some(order));
            }
        }
        ahead = &claimed;
    }

    let preemptor = Preemptor {
        key: &queued.key,
        path: &queued.demand.path,
        priority: queued.pending.sort_key.priority,
        request: &queued.demand.request,
        is_charged: false,
        reclaim_depth: tried.reclaim_depth(tree),
        held_up_since,
    };
    // No booking is apart from a gang without a flavor.
    let groups = queued
        .demand
        .flavor
        .iter()
        .flat_map(|_| queued.gang.groups());
    let pods = Vec::from_iter(groups.map(|it| PodToPlace::new(ledger.nodes(), &it.requirements)));
    let useful = Vec::from_iter(
        bookings
            .iter()
            .copied()
            .filter(|booking| !is_apart(ledger, tried, &pods, booking)),
    );
    let mut snapshot = remove_targets(
        snapshot_without(ledger, tried, ahead, &leaving),
        &preemptor,
        &useful,
        reservations,
        now,
    )?;
    let victims =
        Vec::from_iter(distinct(&snapshot.victims()[leaving.len()..]).map(|victim| victim.id()));
    // Only a gang with a claim has a long grace period cut short.
    let must_claim = || {
        !tried.entitled.is_empty()
            && leaving
                .iter()
                .any(|victim| is_stopping_slowly(ledger, victim.booking))
    };
    if victims.is_empty() && !queued.pending.preempting && !must_claim() {
        return Err(NoVictims::default());
    }
    snapshot.put_back_unneeded(0..leaving.len());
    finish(
        snapshot.plan().ok_or_else(NoVictims::default)?,
        victims,
        ahead,
        None,
    )
}

fn snapshot_without<'a>(
    ledger: &'a Ledger,
    tried: &'a TriedGang,
    ahead: &'a ReservedResources,
    victims: &[Victim<'a>],
) -> Snapshot<'a> {
    let mut snapshot = Snapshot::new(
        ledger,
        &tried.queued.gang,
        &tried.spec.pools,
        &tried.needs,
        ahead,
    );
    victims.iter().for_each(|victim| snapshot.remove(*victim));
    snapshot
}

/// What a victim is told. The other arguments are the preemptor's.
pub fn eviction_message(
    ledger: &Ledger,
    victim: &VictimId,
    key: &Key,
    sort_key: &SortKey,
    queues: &ChargedQueues,
) -> String {
    let name = format!("{}/{}", key.namespace, sort_key.name);
    if ledger
        .bookings()
        .get(&victim.key)
        .is_some_and(|booking| booking.request.queues == *queues)
    {
        format!("{name}, which has a higher priority, took its room")
    } else {
        format!(
            "{name} took back room that is guaranteed to its queue, {}",
            queues.queue
        )
    }
}
