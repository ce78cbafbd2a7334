//! What a gang that cannot start is told. Nothing here changes a decision.

use std::sync::Arc;

use indexmap::IndexMap;
use muster_api::{Reason, Why};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::assign::must_respect;
use super::state::CycleState;
use crate::nodes::{Loads, NodeSnapshot, ShortGroup, is_count_exact, place_gang};
use crate::pending::{EquivalenceClass, Unschedulable};
use crate::queued_gang::{Demand, FitKey, QueuedGang, TriedGang};
use crate::reservations::Reservation;

/// Keeps what one cycle has worked out about the nodes, because each such message takes a look at every node.
#[derive(Default)]
pub struct Messages {
    /// With whether the failure holds for the whole class.
    on_empty_nodes: FxHashMap<FitKey, Option<(Why, bool)>>,
    /// Where the gang would run if nothing were reserved. It holds for one value of the event clock.
    on_nodes: FxHashMap<FitKey, Result<Loads, Why>>,
    clock: u64,
}

pub fn behind_under_strict(ahead: &QueuedGang) -> Why {
    Why::new(
        Reason::RoomReserved,
        format!(
            "{} is ahead of it, and the queue's policy is Strict",
            ahead.name()
        ),
    )
}

fn reserved(state: &CycleState, tried: &TriedGang, wanted: &Loads) -> Why {
    let is_in_the_way = |other: &&Reservation| {
        other.plan.kept.blocked(&tried.needs).is_some()
            || other
                .plan
                .kept
                .nodes
                .nodes()
                .any(|node| wanted.contains(node))
    };
    let by_limit = tried
        .needs
        .iter()
        .flat_map(|need| state.reservations.of_limit(&need.limit));
    let near = || {
        state
            .reservations
            .with_nodes()
            .map(|(_, other)| other)
            .chain(by_limit.clone())
    };
    let respected = || near().filter(|other| must_respect(state, tried, other));
    // A preemptor is kept waiting by what was reserved when it chose its victims.
    let any_other = || {
        state
            .previous
            .iter()
            .find(|other| other.gang.key != *tried.key())
    };
    let culprit = respected()
        .find(is_in_the_way)
        .or_else(|| respected().next())
        .or_else(any_other);
    let start = culprit
        .and_then(|other| other.plan.start)
        .filter(|start| *start > state.now);
    let hint = start.map(|start| {
        format!(
            "; it could go first if its timeouts.run ended by {}",
            start.whole_seconds()
        )
    });
    let name = culprit.map_or("a gang that is ahead of it".into(), |other| {
        other.gang.name()
    });
    Why::new(
        Reason::RoomReserved,
        format!(
            "the room that it needs is reserved for {name}{}",
            hint.unwrap_or_default()
        ),
    )
}

/// One message from those of a gang's variants, each with whether it lasts. The reason is that of the first that does not.
fn of_all_flavors(demand: &Demand, mut parts: Vec<(Why, bool)>) -> Option<Why> {
    let Some(flavors) = &demand.flavors else {
        return Some(parts.pop()?.0);
    };
    let nearest = parts.iter().min_by_key(|(_, is_lasting)| *is_lasting);
    let reason = nearest.map_or(Reason::NoSuitableNode, |(why, _)| why.reason);
    let names = flavors
        .variants
        .iter()
        .filter_map(|variant| variant.flavor.as_ref());
    let tried = names.zip(parts.iter().map(|(why, _)| &why.message));
    let passed_over = flavors
        .passed_over
        .iter()
        .map(|(name, cause)| (name, cause));
    Some(Why::new(reason, by_flavor(tried.chain(passed_over))))
}

/// Such as "flavor a: ...; flavors b, c: ...". Flavors that have the same message share it.
pub fn by_flavor<'a>(messages: impl Iterator<Item = (&'a SmolStr, &'a String)>) -> String {
    let mut alike = IndexMap::<_, Vec<_>>::new();
    messages.for_each(|(name, message)| alike.entry(message).or_default().push(name.as_str()));
    let told = alike.iter().map(|(message, names)| {
        let plural = if names.len() > 1 { "s" } else { "" };
        format!("flavor{plural} {}: {message}", names.join(", "))
    });
    Vec::from_iter(told).join("; ")
}

impl Messages {
    /// Works out a class's message, if it wants one. `known` is an obstacle that holds in every flavor.
    pub fn explain(
        &mut self,
        state: &CycleState,
        queued: &Arc<QueuedGang>,
        class: &mut EquivalenceClass,
        known: Option<&Why>,
    ) {
        if !class.wants_message() {
            return;
        }
        let of_variant = |index: usize| {
            let tried = TriedGang::new(state.ledger, queued.variant(index));
            let never = self.never_fits(state, &tried);
            if let Some((_, true)) = never {
                class.variants[index].park(Unschedulable::NeverFits, state.ledger.events());
            }
            if tried.entitled.is_empty() {
                class.set_protection(index, None);
            }
            let is_lasting =
                never.is_some() || tried.needs.iter().any(|need| need.asked > need.hard);
            let why = never.map(|(why, _)| why).or_else(|| known.cloned());
            (
                why.unwrap_or_else(|| self.obstacle(state, &tried)),
                is_lasting,
            )
        };
        let parts = (0..queued.demand.variants().len())
            .map(of_variant)
            .collect();
        if let Some(why) = of_all_flavors(&queued.demand, parts) {
            class.set_message(why, state.ledger.events());
        }
    }

    /// Why a gang would not fit the nodes even if they were empty, and whether that is certain.
    fn never_fits(&mut self, state: &CycleState, tried: &TriedGang) -> Option<(Why, bool)> {
        let work_out = || {
            let nodes = NodeSnapshot::emptied(state.ledger.nodes(), &tried.spec.pools);
            let is_sure_to_fit = is_count_exact(&tried.queued.gang, &nodes)
                && ShortGroup::find(&nodes, &tried.queued.gang).is_none();
            let failure =
                (!is_sure_to_fit).then(|| place_gang(&nodes, &tried.queued.gang).err())??;
            let is_certain = ShortGroup::find(&nodes, &tried.queued.gang)
                .is_some_and(|short| short.holds_for_signature(&nodes));
            let Why { reason, message } = failure.why(&nodes);
            let opening = if reason == Reason::NodesFull {
                "even when empty, "
            } else {
                ""
            };
            Some((Why::new(reason, format!("{opening}{message}")), is_certain))
        };
        self.on_empty_nodes
            .entry(tried.fit_key())
            .or_insert_with(work_out)
            .clone()
    }

    /// The first of a gang's obstacles: its queues, its ResourceQuotas, the nodes, or a reservation.
    fn obstacle(&mut self, state: &CycleState, tried: &TriedGang) -> Why {
        let (ledger, queued) = (&*state.ledger, &tried.queued);
        let limits =
            ledger
                .queues()
                .check_room(&queued.pending.queues, &queued.demand.request, true);
        if let Err(why) = limits.and_then(|()| {
            ledger
                .quotas()
                .check_room(&queued.key.namespace, &queued.gang)
        }) {
            return why;
        }
        if std::mem::replace(&mut self.clock, ledger.events().clock()) != self.clock {
            self.on_nodes.clear();
        }
        let nodes = NodeSnapshot::new(ledger.nodes(), &tried.spec.pools);
        let work_out = || {
            place_gang(&nodes, &queued.gang)
                .map(|placement| placement.loads)
                .map_err(|failure| failure.why(&nodes))
        };
        match self
            .on_nodes
            .entry(tried.fit_key())
            .or_insert_with(work_out)
        {
            Ok(wanted) => {
                // Bookings can add up to all that the nodes offer although some of their pods are on no node yet.
                let refusal = |need| ledger.queues().lending_refusal(&queued.demand.path, need);
                let refusal = tried.needs.iter().find_map(refusal);
                refusal.unwrap_or_else(|| reserved(state, tried, wanted))
            }
            Err(why) => why.clone(),
        }
    }
}
