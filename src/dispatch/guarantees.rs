//! What each queue is guaranteed, and whether work stays within that. Guarantees are judged among siblings.
//!
//! A resource counts at a level if any sibling is guaranteed some of it. So a gang that is within its guarantee is
//! never a borrower there, and two queues cannot reclaim from each other in turn.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{Quantity, Resources};

use super::queues::{Queues, below, lineage, parent};

/// Amounts by queue. It keeps no empty ones.
#[derive(Clone, Debug, Default)]
struct Amounts(BTreeMap<String, Resources>);

impl Amounts {
    fn get(&self, name: &str) -> &Resources {
        static NOTHING: Resources = Resources::NONE;
        self.0.get(name).unwrap_or(&NOTHING)
    }

    fn replace(&mut self, name: &str, amounts: Resources) -> Resources {
        if amounts.is_empty() { self.0.remove(name) } else { self.0.insert(name.into(), amounts) }.unwrap_or_default()
    }
}

/// An amount for each queue, and the sum over each queue's children.
#[derive(Clone, Debug, Default)]
struct Tree {
    own: Amounts,
    children: Amounts,
}

impl Tree {
    /// Returns whether it has changed.
    fn set(&mut self, name: &str, amounts: Resources) -> bool {
        let before = self.own.replace(name, amounts.clone());
        if let Some(parent) = parent(name).filter(|_| before != amounts) {
            let mut sum = self.children.get(parent).beyond(&before);
            sum.add(&amounts);
            self.children.replace(parent, sum);
        }
        before != amounts
    }
}

#[derive(Clone, Debug, Default)]
pub struct Guarantees {
    /// A queue's `guaranteed`, or without one the sum of its children's, within its `max`.
    asked: Tree,
    /// The same, scaled down where siblings ask for more than their parent has.
    granted: Tree,
    /// Queues that have a node selector of their own.
    selecting: BTreeSet<String>,
}

/// `amount` times `part` over `whole`, rounded down, and never more than `amount`.
fn scaled(amount: Quantity, part: Quantity, whole: Quantity) -> Quantity {
    if part >= whole {
        return amount;
    }
    let (amount, part, whole) = (amount.milli(), part.milli(), whole.milli());
    Quantity::from_milli(amount.checked_mul(part).map_or_else(|| amount / whole.div_ceil(part), |all| all / whole))
}

impl Queues {
    fn asked_by(&self, name: &str) -> Resources {
        let mut asked = self.asked_by_children(name).clone();
        let Some(spec) = self.valid_spec(name) else { return asked };
        // The top of a tree has no siblings that could lose by a resource that only its children name.
        if !spec.guaranteed.is_empty() && parent(name).is_some() {
            asked = Resources::NONE;
        }
        spec.guaranteed.iter().for_each(|(resource, amount)| asked.set(resource, *amount));
        spec.max.iter().for_each(|(resource, max)| asked.set(resource, asked.get(resource).min(*max)));
        asked
    }

    fn granted_to(&self, name: &str) -> Resources {
        let asked = self.guarantees.asked.own.get(name);
        let Some(parent) = parent(name) else { return asked.clone() };
        let (has, wanted) = (self.guarantee(parent), self.asked_by_children(parent));
        asked.iter().map(|(name, amount)| (name, scaled(amount, has.get(name), wanted.get(name)))).collect()
    }

    /// After the spec of this queue has changed.
    pub(super) fn work_out_guarantees(&mut self, name: &str) {
        if self.valid_spec(name).is_some_and(|spec| !spec.node_selector.is_empty()) {
            self.guarantees.selecting.insert(name.to_owned());
        } else {
            self.guarantees.selecting.remove(name);
        }
        let mut has_changed = false;
        for name in lineage(name) {
            let asked = self.asked_by(name);
            has_changed |= self.guarantees.asked.set(name, asked);
        }
        if !has_changed {
            return;
        }
        let caps = |name: &&str| self.valid_spec(name).is_some_and(|s| !s.guaranteed.is_empty() || !s.max.is_empty());
        let capped = self.guarantees.asked.own.0.range(below(lineage(name).filter(caps).last().unwrap_or(name)));
        // A parent sorts before its children.
        let affected = BTreeSet::from_iter(capped.map(|(name, _)| name.clone()).chain(lineage(name).map(Into::into)));
        for name in affected {
            let granted = self.granted_to(&name);
            if self.guarantees.granted.set(&name, granted) {
                self.changed.insert(name);
            }
        }
    }

    pub fn guarantee(&self, name: &str) -> &Resources {
        self.guarantees.granted.own.get(name)
    }

    pub fn has_guarantees(&self) -> bool {
        !self.guarantees.granted.children.0.is_empty()
    }

    /// What a queue's children are guaranteed together.
    pub fn promised(&self, name: &str) -> &Resources {
        self.guarantees.granted.children.get(name)
    }

    /// What they would be guaranteed together if their parent had enough.
    pub(super) fn asked_by_children(&self, name: &str) -> &Resources {
        self.guarantees.asked.children.get(name)
    }

    /// The part of a queue's guarantee that cannot cover work of `user`, which is that queue or one below it: what is
    /// idle in queues that select other nodes than `user` does.
    pub(super) fn idle_elsewhere(&self, name: &str, user: &str) -> Resources {
        let is_elsewhere = |queue: &str| {
            let (theirs, ours) = (self.terms(queue), self.terms(user));
            theirs.node_selector.iter().any(|(key, value)| ours.node_selector.get(key) != Some(value))
        };
        let topmost = |queue: &&String| is_elsewhere(queue) && !parent(queue).is_some_and(is_elsewhere);
        let elsewhere = self.guarantees.selecting.range(below(name)).filter(topmost);
        elsewhere.map(|queue| self.guarantee(queue).beyond(self.usage(queue))).sum()
    }

    /// Whether `usage` is within a queue's guarantee for work of `user`, in each resource of `amounts` that counts among
    /// the siblings of `level`. `None` if none does.
    pub(super) fn is_within_guarantee(
        &self,
        (name, level): (&str, &str),
        user: &str,
        amounts: &Resources,
        usage: &Resources,
    ) -> Option<bool> {
        let (counted, guarantee) = (self.promised(parent(level)?), self.guarantee(name));
        let elsewhere = self.idle_elsewhere(name, user);
        let is_within = |resource| usage.get(resource).plus(elsewhere.get(resource)) <= guarantee.get(resource);
        let counts = amounts.iter().filter(|(resource, _)| !counted.get(resource).is_zero());
        counts.map(|(resource, _)| is_within(resource)).reduce(|all, one| all && one)
    }

    /// Whether a queue stays within its guarantee if `user` is given `request`.
    pub(super) fn is_entitled(&self, name: &str, user: &str, request: &Resources) -> bool {
        let usage = || [self.usage(name), request].into_iter().cloned().sum();
        !self.guarantee(name).is_empty()
            && self.is_within_guarantee((name, name), user, request, &usage()) == Some(true)
    }

    /// Whether a queue's guarantee covers `charged`, which `user` already holds.
    pub(super) fn covers(&self, name: &str, user: &str, charged: &Resources) -> bool {
        self.is_within_guarantee((name, name), user, charged, self.usage(name)) == Some(true)
    }
}
