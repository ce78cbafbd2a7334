//! Decides at the end of a cycle whether a queue can be parked, and sums up what later cycles need to know of it.

use std::sync::Arc;

use muster_api::{MakeRoom, Span};
use smallvec::SmallVec;

use super::context::Context;
use super::parked_queue::{Contender, ParkedQueue};
use super::queue_scan::QueueScan;
use super::state::CycleState;
use super::unlent_room::LentResources;
use super::victim_room::OwnVictims;
use crate::order::Tier;
use crate::pending::{ClassSet, EquivalenceClass, Member, Unschedulable};
use crate::queued_gang::QueuedGang;
use crate::quota::Policy;
use crate::reservations::{Reservation, ReservedLimits, YieldsTo};
use crate::standing::Access;

/// A queue with more classes or variants is never parked, because choosing its contenders takes quadratic time.
const MAX_CLASSES: usize = 64;
const MAX_VARIANTS: usize = 256;

/// A gang's reservation, if each cycle will make the same one for as long as its queue is unchanged.
fn repeatable_reservation<'a>(
    state: &'a CycleState,
    first: &QueuedGang,
) -> Option<&'a Reservation> {
    let own = state
        .reservations
        .get(first)
        .filter(|own| own.is_quota_only)?;
    let is_charged_elsewhere = |key| {
        let booking = state.ledger.bookings().get(key);
        booking.is_none_or(|booking| booking.path.charged().len() > 1)
    };
    let may_yield = own.yields != YieldsTo::Nobody
        || own.overtaken_since.is_some()
        || own
            .plan
            .awaited
            .iter()
            .any(|victim| is_charged_elsewhere(&victim.key));
    let previous = state.previous.get(first)?;
    (!may_yield && previous.is_quota_only && previous.gang.demand.flavor == own.gang.demand.flavor)
        .then_some(own)
}

/// Of some gangs of one class, in one variant: the shortest run of those that may start, and the highest priority of those that may
/// search for victims.
#[derive(Clone, Copy, Default)]
struct Best {
    run: Option<i64>,
    priority: Option<i32>,
}

fn lowest_tier(class: &EquivalenceClass, is_overdue: bool) -> Tier {
    match (class.demand.signature.returning, is_overdue) {
        (true, _) => Tier::Returning,
        (false, true) => Tier::Overdue,
        (false, false) => Tier::Ordinary,
    }
}

/// A contender for each variant of each class, and of the gang at index `overdue`. `None` if a class needs a visit in each cycle.
fn contenders(
    scan: &QueueScan,
    overdue: Option<usize>,
    state: &CycleState,
) -> Option<Vec<Contender>> {
    let classes = scan.queue().classes();
    let id_limit = classes.iter().next_back().map_or(0, |(last, _)| last + 1);
    let (mut by_class, mut of_overdue) = (vec![SmallVec::<[Best; 2]>::new(); id_limit], None);
    for (index, member) in scan.members_to_try() {
        let bests = if overdue == Some(index) {
            &mut of_overdue.insert((member.class, SmallVec::new())).1
        } else {
            &mut by_class[member.class]
        };
        bests.resize(classes[member.class].variants.len(), Best::default());
        for (variant, best) in bests.iter_mut().enumerate() {
            let (cannot_start, cannot_preempt) = scan.own_limits_stop(index, variant);
            if !cannot_start {
                best.run = Some(member.run.min(best.run.unwrap_or(i64::MAX)));
            }
            if !cannot_preempt {
                best.priority = best.priority.max(Some(member.priority));
            }
        }
    }
    let of_classes = classes.iter().map(|(id, _)| (id, &by_class[id], false));
    let mut contenders = Vec::with_capacity(classes.len() + 1);
    for (id, bests, is_overdue) in
        of_classes.chain(of_overdue.as_ref().map(|(id, bests)| (*id, bests, true)))
    {
        let class = &classes[id];
        let lowest_tier = lowest_tier(class, is_overdue);
        let tier = class.tier_at(scan.stamp.entitlement_version)?;
        if class.has_additional_queues || class.preemptors > 0 || class.wants_message() {
            return None;
        }
        for (index, (variant, best)) in class.variants.iter().zip(bests).enumerate() {
            let run = match variant.parked(state.ledger.events()) {
                Some(Unschedulable::NeverFits) => continue,
                Some(Unschedulable::QueueFull(_)) => None,
                Some(Unschedulable::RoomKept(by))
                    if state.ledger.queues().tree().has_limits(by) =>
                {
                    None
                }
                _ => best.run,
            };
            contenders.push(Contender {
                tier: tier.max(lowest_tier),
                lowest_tier,
                alone: (variant.tier, variant.access),
                classes: ClassSet::of(id),
                demand: class.demand.clone(),
                variant: index,
                pods: variant.pods.clone(),
                missing: None,
                run,
                priority: best
                    .priority
                    .filter(|_| class.make_room == MakeRoom::Preempt),
            });
        }
    }
    Some(contenders)
}

/// Whether `larger` needs at least as much of the nodes, and has no higher tier, whatever the usage.
fn is_no_harder(smaller: &Contender, larger: &Contender) -> bool {
    let mut groups = smaller.pods.iter().zip(&larger.pods);
    let have_same_flavors = || {
        let [ours, theirs] = [smaller, larger].map(|one| {
            let variants = one.demand.variants().iter();
            variants.map(|variant| (&variant.flavor, variant.is_last_flavor()))
        });
        ours.eq(theirs)
    };
    smaller.variant == larger.variant
        && smaller.lowest_tier >= larger.lowest_tier
        && smaller.pods.len() == larger.pods.len()
        && groups.all(|(ours, theirs)| ours.0 == theirs.0 && ours.1 <= theirs.1)
        && larger.demand.request.covers(&smaller.demand.request)
        && have_same_flavors()
}

/// Drops a contender if one that is no larger could start or preempt whenever it could.
fn drop_dominated(mut all: Vec<Contender>) -> SmallVec<[Contender; 8]> {
    for index in 0..all.len() {
        let Contender {
            mut run,
            mut priority,
            ..
        } = all[index];
        for at in 0..all.len() {
            let other = &all[at];
            let starts_too = other
                .run
                .zip(run)
                .is_some_and(|(theirs, ours)| theirs <= ours);
            let preempts_too = priority.is_some() && other.priority >= priority;
            if (starts_too || preempts_too) && at != index && is_no_harder(other, &all[index]) {
                run = run.filter(|_| !starts_too);
                priority = priority.filter(|_| !preempts_too);
                all[at].classes = other.classes.with(all[index].classes);
            }
        }
        (all[index].run, all[index].priority) = (run, priority);
    }
    all.retain(|contender| contender.run.is_some() || contender.priority.is_some());
    all.into_iter().collect()
}

/// Whether parking a queue again after a visit would give nothing that `parked` lacks.
pub fn can_stay_parked(parked: &ParkedQueue, scan: &QueueScan, state: &CycleState) -> bool {
    let is_repeated = |old: &Arc<Reservation>| {
        repeatable_reservation(state, &parked.first)
            .is_some_and(|new| new.gang.demand.flavor == old.gang.demand.flavor)
    };
    scan.was_parked()
        && scan.has_decided_nothing()
        && !scan.has_met_limits()
        && parked.reservation.iter().all(is_repeated)
}

/// The queue as it can be parked at the end of a cycle, if it can.
pub fn park(scan: &QueueScan, context: &Context) -> Option<ParkedQueue> {
    let (state, queue) = (&context.state, scan.queue());
    let can_fit =
        |member: &Member| !queue.classes()[member.class].never_fits(state.ledger.events());
    let index = queue.members().iter().position(can_fit)?;
    let Member {
        queued: first,
        class,
        ..
    } = scan.member(index);
    let spec = state.ledger.queues().tree().effective(scan.id);
    let reservation = repeatable_reservation(state, first);
    let can_be_parked = (reservation.is_some() || spec.policy == Policy::BestEffort)
        && scan.has_decided_nothing()
        && queue.classes().len() <= MAX_CLASSES
        && queue
            .classes()
            .iter()
            .map(|(_, class)| class.variants.len())
            .sum::<usize>()
            <= MAX_VARIANTS
        && spec.pools.is_empty();
    let is_overdue = reservation.is_some_and(|own| own.is_overdue);
    let contenders =
        can_be_parked.then(|| contenders(scan, is_overdue.then_some(index), state))??;

    let first_lowest_tier = lowest_tier(&queue.classes()[*class], is_overdue);
    let first_tier = match reservation {
        Some(_) => queue.classes()[*class]
            .tier_at(scan.stamp.entitlement_version)?
            .max(first_lowest_tier),
        None => Tier::Ordinary,
    };
    let overdue_at = reservation
        .filter(|_| !is_overdue)
        .zip(spec.policy.patience())
        .map(|(own, patience)| own.since + patience);
    let highest_priority = contenders
        .iter()
        .filter_map(|contender| contender.priority)
        .max();
    let mut victims = state
        .ledger
        .bookings()
        .victims_in(scan.id, spec.evicts_lower());
    let reserved = reservation.map_or(&first.demand, |own| &own.gang.demand);
    let tiers = contenders.iter().map(|contender| contender.tier);
    let top_tier = tiers.fold(first_tier, Tier::max);
    let contenders = drop_dominated(contenders);
    let with_amounts = |lent: Box<LentResources>| {
        let variants = contenders
            .iter()
            .map(|one| &one.demand.variants()[one.variant]);
        let asked = variants
            .map(|variant| lent.amounts(&variant.request))
            .collect();
        (lent, asked)
    };
    Some(ParkedQueue {
        lent: LentResources::of(state.ledger, scan.id).map(with_amounts),
        id: scan.id,
        stamp: scan.stamp,
        until: overdue_at
            .map(|at| at.before(Span::millis(1)))
            .into_iter()
            .fold(queue.stays_ahead_until(index, state.now), Ord::min),
        first: first.clone(),
        first_tier,
        first_access: reservation
            .and_then(|own| first.demand.variant_like(&own.gang.demand))
            .map_or(Access::Open, |index| {
                queue.classes()[*class].variants[index].access
            }),
        first_lowest_tier,
        top_tier,
        sort_key: first.pending.sort_key.clone(),
        is_first_returning: first.pending.returning,
        priority_cap: spec.max_priority,
        node_kind: reserved.node_kind,
        backfill_depth: reserved.backfill_depth,
        limits: match reservation.map_or(&[][..], |own| &own.plan.total.limits) {
            [] => ReservedLimits::None,
            limits
                if limits
                    .iter()
                    .all(|(limit, _)| limit.queue() == Some(scan.id)) =>
            {
                ReservedLimits::OwnQueue
            }
            _ => ReservedLimits::Shared,
        },
        reserved_since: reservation.map(|own| own.since),
        reservation: reservation.map(|own| own.clone().into()),
        overdue_at,
        lowest_priority: victims.next().map(|(priority, _)| priority),
        victims: OwnVictims::new(state.ledger, scan.id, highest_priority.unwrap_or(i32::MIN)),
        pod_moves: state.ledger.nodes().pod_moves(),
        contenders,
    })
}
