//! When a gang's plan of the last cycle is used again. Planning takes time in proportion to the gang's size.

use crate::ledger::Ledger;
use crate::model::ClusterEvent;
use crate::nodes::Loads;
use crate::queued_gang::TriedGang;
use crate::reservations::{Plan, PlanBasis, Reservation, ReservedResources};

/// A gang of more pods than this is not planned afresh in each cycle.
const LARGE_GANG: u64 = 1024;

fn with_same_ahead<'a>(
    previous: &'a Reservation,
    ahead: &ReservedResources,
) -> Option<&'a PlanBasis> {
    previous
        .basis
        .as_ref()
        .filter(|basis| basis.ahead == *ahead)
}

/// The previous plan, if planning again would give the same.
pub fn unchanged_plan(
    ledger: &Ledger,
    previous: &Reservation,
    ahead: &ReservedResources,
) -> Option<(Plan, PlanBasis)> {
    let basis = with_same_ahead(previous, ahead)
        .filter(|basis| ledger.events().last_for_plans() <= basis.event_clock)?;
    Some((previous.plan.clone(), basis.clone()))
}

/// A large gang keeps its nodes and its start until one pod has come or gone for each `LARGE_GANG` of its own, or a
/// node or a queue has changed. Meanwhile it keeps all of its room on those nodes, so that what ends there stays free.
/// A plan that stood longer would miss the wrappers that end early, and gangs would wait measurably longer.
pub fn standing_plan(
    ledger: &Ledger,
    tried: &TriedGang,
    previous: &Reservation,
    ahead: &ReservedResources,
) -> Option<(Plan, PlanBasis)> {
    let pods: u64 = tried
        .queued
        .gang
        .groups()
        .map(|group| u64::from(group.count))
        .sum();
    let (basis, events) = (
        with_same_ahead(previous, ahead).filter(|_| pods > LARGE_GANG)?,
        ledger.events(),
    );
    let has_changed = [ClusterEvent::NodeChanged, ClusterEvent::QueueSpecChanged]
        .iter()
        .any(|event| events.has_happened_since(event, basis.event_clock));
    if has_changed
        || events.last_for_plans() <= basis.event_clock
        || ledger.nodes().pod_moves() - basis.pod_moves >= pods / LARGE_GANG
    {
        return None;
    }
    let awaited = Vec::from_iter(
        previous
            .plan
            .awaited
            .iter()
            .filter_map(|victim| victim.find(ledger.bookings())),
    );
    let limits = ReservedResources::new(&tried.needs, Loads::default());
    let mut plan = Plan {
        start: previous.plan.start,
        ..Plan::new(ledger, limits, &awaited, &Loads::default(), ahead)
    };
    (plan.total.nodes, plan.kept.nodes) = (
        previous.plan.total.nodes.clone(),
        previous.plan.total.nodes.clone(),
    );
    Some((plan, basis.clone()))
}
