//! Where a waiting gang will run, and what it waits for.
//!
//! Only the part of that room which the awaited wrappers will not give back is kept from other gangs. So the rest of
//! the cluster goes on working, and the kept part grows as the awaited wrappers end.

use muster_api::{Quantity, Time};
use muster_workload::view::Key;
use smallvec::SmallVec;

use crate::ledger::{Freed, Ledger, Victim, VictimId, distinct};
use crate::nodes::Loads;
use crate::quota::{Limit, Need};

/// Amounts of limits, and room on nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReservedResources {
    pub limits: SmallVec<[(Limit, Quantity); 1]>,
    pub nodes: Loads,
}

impl ReservedResources {
    /// All that a gang with these needs takes.
    pub fn new(needs: &[Need], nodes: Loads) -> Self {
        let limits = needs.iter().map(|need| (need.limit.clone(), need.asked));
        Self {
            limits: limits.collect(),
            nodes,
        }
    }

    pub fn of(&self, limit: &Limit) -> Quantity {
        self.limits
            .iter()
            .find(|(other, _)| other == limit)
            .map_or(Quantity::ZERO, |(_, amount)| *amount)
    }

    pub fn add_limit(&mut self, limit: &Limit, amount: Quantity) {
        match self.limits.iter_mut().find(|(other, _)| other == limit) {
            Some((_, sum)) => *sum = sum.plus(amount),
            None if amount.is_zero() => {}
            None => self.limits.push((limit.clone(), amount)),
        }
    }

    pub fn add(&mut self, other: &Self) {
        other
            .limits
            .iter()
            .for_each(|(limit, amount)| self.add_limit(limit, *amount));
        self.nodes.add_all(&other.nodes);
    }

    /// Takes the larger amount of each limit, and of each resource on each node.
    pub fn raise_to(&mut self, other: &Self) {
        for (limit, amount) in &other.limits {
            self.add_limit(limit, amount.minus(self.of(limit)));
        }
        self.nodes.raise_to(&other.nodes);
    }

    /// The first need that cannot be met beside these amounts.
    pub fn blocked<'a>(&self, needs: &'a [Need]) -> Option<&'a Need> {
        needs
            .iter()
            .find(|need| !need.is_met(self.of(&need.limit), Quantity::ZERO))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// By when all that the gang waits for has ended, if their run timeouts tell.
    pub start: Option<Time>,
    pub awaited: Vec<VictimId>,
    /// All that the gang will take.
    pub total: ReservedResources,
    /// The part of `total` that is kept from other gangs now.
    pub kept: ReservedResources,
}

impl Plan {
    /// `ahead` is what earlier gangs will take. They have the first right to the room that `awaited` give back.
    /// `freed_on_nodes` is what those give back on the nodes of `total`.
    pub fn new(
        ledger: &Ledger,
        total: ReservedResources,
        awaited: &[Victim],
        freed_on_nodes: &Loads,
        ahead: &ReservedResources,
    ) -> Self {
        let limits = total.limits.iter().map(|(limit, asked)| {
            // This counts the floors of the gang's own queues too, and so errs towards keeping more.
            let freed = Freed::by(ledger, limit, &[], distinct(awaited));
            (limit.clone(), asked.minus(freed.minus(ahead.of(limit))))
        });
        let mut kept_nodes = total.nodes.clone();
        kept_nodes.lower(|node| {
            let [freed, ahead] = [freed_on_nodes, &ahead.nodes].map(|loads| loads.get(node));
            move |column, _| {
                freed.map_or(0, |load| load.amount(column))
                    - ahead.map_or(0, |load| load.amount(column))
            }
        });
        let kept = ReservedResources {
            limits: limits.collect(),
            nodes: kept_nodes,
        };
        Self {
            start: None,
            awaited: awaited.iter().map(Victim::id).collect(),
            total,
            kept,
        }
    }

    pub fn awaits(&self, wrapper: &Key) -> bool {
        self.awaited.iter().any(|victim| victim.key == *wrapper)
    }

    /// Whether a gang that ends by `end` is gone before the planned start.
    pub fn is_passed_by(&self, end: Option<Time>) -> bool {
        self.start.zip(end).is_some_and(|(start, end)| end <= start)
    }
}
