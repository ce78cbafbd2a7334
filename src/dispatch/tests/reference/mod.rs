//! The rules of `docs/reference/scheduling.md`, written as plainly as possible. It tries every waiting gang in every cycle, and has
//! no classes, caches, parking or budgets. `World::cycle` holds the real scheduler to the same decisions.
//!
//! It shares with the real one what the rules leave to a heuristic or state as a formula: the placement of pods on nodes,
//! the choice among victims and the room of several preemptors, a queue's share, the variants of a gang, when a reservation yields, and how long a large gang's plan stands.

mod flavors;
mod order;
mod reserving;
mod room;
mod trying;

use std::collections::BTreeSet;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::model::QueueId;
use crate::order::Tier;
use crate::pending::PendingQueues;
use crate::queued_gang::QueuedGang;
use crate::scheduler::CycleState;

/// A waiting gang, and what has happened to it in this cycle.
struct Waiting {
    queued: Arc<QueuedGang>,
    is_admitted: bool,
    /// The lowest tier in which it has been tried.
    tried_in: Option<Tier>,
    is_tried_as_first: bool,
    is_planned_early: bool,
    demoted_to: Option<Tier>,
    has_no_plan: bool,
    /// The variants for which it has.
    searched_in_vain: Vec<usize>,
}

struct Reference<'a> {
    state: CycleState<'a>,
    gangs: Vec<Waiting>,
    /// The flavors that each queue's work waited for as the cycle began.
    wanted: BTreeSet<(SmolStr, QueueId)>,
}

pub fn schedule<'a>(state: CycleState<'a>, pending: &PendingQueues) -> CycleState<'a> {
    let gangs = pending
        .iter()
        .filter_map(|(key, _)| pending.queued(key))
        .map(|queued| Waiting {
            queued: queued.clone(),
            is_admitted: false,
            tried_in: None,
            is_tried_as_first: false,
            is_planned_early: false,
            demoted_to: None,
            has_no_plan: false,
            searched_in_vain: Vec::new(),
        });
    let mut reference = Reference {
        state,
        gangs: gangs.collect(),
        wanted: BTreeSet::new(),
    };
    reference.wanted = reference.wanted_flavors();
    reference.try_preemptors();
    while let Some((gang, tier)) = reference.next() {
        reference.try_gang(gang, tier);
    }
    reference.state
}
