//! Plans the reservation of a queue's first gang, and chooses its flavor.
//!
//! A gang keeps the flavor of its last reservation for as long as it can. Otherwise it would give up the room that it has
//! gathered whenever another flavor looked a little better.

use std::sync::Arc;

use super::context::Context;
use super::state::CycleState;
use crate::backfill::{
    limits_could_ever_be_met, plan, remove_first_to_end, standing_plan, unchanged_plan,
};
use crate::model::End;
use crate::queued_gang::{QueuedGang, TriedGang};
use crate::quota::Limit;
use crate::reservations::{Kind, Plan, PlanBasis, Reservation, ReservedResources};
use crate::snapshot::Snapshot;
use crate::standing::is_out_of_stock;

struct Planned {
    tried: TriedGang,
    plan: Plan,
    /// `None` for a plan without nodes.
    basis: Option<PlanBasis>,
    is_quota_only: bool,
}

/// `None` if the variant can never fit.
fn plan_variant(state: &CycleState, mut tried: TriedGang, kind: &Kind) -> Option<Planned> {
    let (ledger, queued, alone) = (&*state.ledger, &tried.queued, ReservedResources::default());
    let previous = state.previous.get(queued);
    let is_quota_only = match kind {
        Kind::Provisional => previous.is_some_and(|old| old.is_quota_only),
        _ => state.is_beyond_depth(queued.demand.node_kind, queued.demand.backfill_depth),
    };
    if !is_quota_only {
        let binds = |other: &Reservation| {
            other.binds(ledger.queues().tree(), queued.queue(), &tried.entitled)
        };
        let ahead = state
            .reservations
            .sum(&tried.needs, |plan| &plan.total, binds);
        let snapshot =
            |ahead| Snapshot::new(ledger, &queued.gang, &tried.spec.pools, &tried.needs, ahead);
        let reused = previous
            .filter(|old| old.gang.demand.flavor == queued.demand.flavor)
            .and_then(|old| {
                unchanged_plan(ledger, old, &ahead)
                    .or_else(|| standing_plan(ledger, &tried, old, &ahead))
            });
        let fresh = || {
            Some((
                plan(snapshot(&ahead))?,
                PlanBasis::new(ledger, ahead.clone()),
            ))
        };
        if let Some((plan, basis)) = reused.or_else(fresh) {
            return Some(Planned {
                tried,
                plan,
                basis: Some(basis),
                is_quota_only,
            });
        }
        // If earlier gangs leave it no plan, it still keeps its turn and its limits.
        if ahead == alone || !remove_first_to_end(&mut snapshot(&alone)) {
            return None;
        }
    } else {
        // A gang becomes first only if it could ever fit, which this cycle's admissions may have changed.
        (previous.is_some() || limits_could_ever_be_met(ledger, &tried)).then_some(())?;
        // What lending limits leave to the root stands for room on the nodes, of which such a reservation keeps none.
        let tree = ledger.queues().tree();
        tried
            .needs
            .retain(|need| !matches!(need.limit, Limit::Unlent(id, _) if tree.depth(id) == 0));
    }
    let plan = plan(Snapshot::of_limits(ledger, &tried.needs, &alone))?;
    Some(Planned {
        tried,
        plan,
        basis: None,
        is_quota_only,
    })
}

/// When the last of the wrappers that a plan waits for ends.
fn start_of(state: &CycleState, plan: &Plan) -> End {
    let awaited = plan
        .awaited
        .iter()
        .filter_map(|victim| state.ledger.bookings().get(&victim.key));
    plan.start.map_or_else(
        || {
            awaited
                .map(|booking| booking.end())
                .max()
                .unwrap_or(End::Now)
        },
        End::By,
    )
}

fn choose(
    context: &mut Context,
    queued: &Arc<QueuedGang>,
    open: &[usize],
    kind: &Kind,
) -> Option<Planned> {
    let Context {
        state,
        eventual_fit,
        ..
    } = context;
    let (ledger, variants) = (&*state.ledger, queued.demand.variants());
    let tried = |index| TriedGang::new(ledger, queued.variant(index));
    if variants.len() == 1 {
        return plan_variant(state, tried(0), kind);
    }
    let kept = state.previous.get(queued).and_then(|old| {
        let index = queued
            .demand
            .variant_like(&old.gang.demand)
            .filter(|index| open.contains(index))?;
        let may_stay = old.basis.is_some() && !is_out_of_stock(ledger.queues(), &variants[index]);
        plan_variant(state, tried(index), kind)
            .filter(|new| new.is_quota_only || (may_stay && new.basis.is_some()))
    });
    kept.or_else(|| {
        let possible = open
            .iter()
            .map(|index| tried(*index))
            .filter(|tried| eventual_fit.could_ever_fit(ledger, tried));
        possible
            .filter_map(|tried| plan_variant(state, tried, kind))
            .min_by_key(|planned| {
                (
                    is_out_of_stock(ledger.queues(), &planned.tried.queued.demand),
                    planned.basis.is_none(),
                    start_of(state, &planned.plan),
                )
            })
    })
}

/// Reserves for one of the `open` variants. Returns false if none of them can ever fit.
pub fn reserve(
    context: &mut Context,
    queued: &Arc<QueuedGang>,
    open: &[usize],
    kind: Kind,
) -> bool {
    let Some(Planned {
        tried,
        plan,
        basis,
        is_quota_only,
    }) = choose(context, queued, open, &kind)
    else {
        return false;
    };
    context
        .state
        .reserve(&tried, kind, plan, basis, is_quota_only);
    true
}
