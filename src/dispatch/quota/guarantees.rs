//! What each queue is guaranteed, and whether work stays within that.
//!
//! A guarantee is checked only for the resources that at least one sibling queue is guaranteed. So a gang that is
//! within its guarantee is never a borrower among those siblings, and two queues cannot reclaim from each other in turn.
//! A guarantee in a flavor is checked like that of any other resource, under the name `<resource>@<flavor>`.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{Quantity, Resources, split_flavor};
use smol_str::SmolStr;

use super::amounts::Amounts;
use super::lending::Lending;
use super::tree::QueueTree;
use crate::model::{QueueId, descendants};

#[derive(Clone, Debug, Default)]
pub struct Guarantees {
    /// A queue's `guaranteed`, or without one the sum of its children's, capped by its `max`. Nothing while it is over budget.
    asked: Amounts,
    /// The same, scaled down where siblings ask for more than their parent has.
    granted: Amounts,
    /// The queues that have a node selector of their own.
    selecting: BTreeMap<SmolStr, QueueId>,
    has_any: bool,
    /// `Queues` keeps it up to date.
    pub(super) lending: Lending,
}

/// `amount` times `part` over `whole`, rounded down, and never more than `amount`.
fn scaled(amount: Quantity, part: Quantity, whole: Quantity) -> Quantity {
    if part >= whole {
        return amount;
    }
    let (amount, part, whole) = (amount.milli(), part.milli(), whole.milli());
    Quantity::from_milli(
        amount
            .checked_mul(part)
            .map_or_else(|| amount / whole.div_ceil(part), |all| all / whole),
    )
}

impl Guarantees {
    fn asked_by(&self, tree: &QueueTree, id: QueueId) -> Resources {
        let mut asked = self.asked.of_children(id).clone();
        let Some(spec) = tree.valid_spec(id) else {
            return asked;
        };
        if spec.is_over_budget {
            return Resources::NONE;
        }
        // The root keeps resources that only its children name, because it has no siblings that could lose by that.
        let guaranteed = spec.charged_guarantee();
        if !guaranteed.is_empty() && tree.parent(id).is_some() {
            asked = Resources::NONE;
        }
        guaranteed
            .iter()
            .for_each(|(resource, amount)| asked.set(resource, *amount));
        let capped = |(name, amount): (&str, Quantity)| {
            let plain = split_flavor(name).map_or(name, |(resource, _)| resource);
            let limits = tree
                .max(id)
                .iter()
                .filter(|(limited, _)| limited == name || limited == plain);
            limits.fold(amount, |amount, (_, max)| amount.min(*max))
        };
        asked.iter().map(|one| (one.0, capped(one))).collect()
    }

    fn granted_to(&self, tree: &QueueTree, id: QueueId) -> Resources {
        let asked = self.asked.own(id);
        let Some(parent) = tree.parent(id) else {
            return asked.clone();
        };
        let has = self.of(parent);
        let wanted = match tree.valid_spec(id) {
            Some(spec) if spec.keeps_whole_guarantee => asked,
            _ => self.asked.of_children(parent),
        };
        asked
            .iter()
            .map(|(name, amount)| (name, scaled(amount, has.get(name), wanted.get(name))))
            .collect()
    }

    /// Follows a change of this queue's spec. Returns the queues whose guarantee has changed.
    pub(super) fn update(&mut self, tree: &QueueTree, id: QueueId) -> Vec<QueueId> {
        if tree
            .valid_spec(id)
            .is_some_and(|spec| !spec.node_selector.is_empty())
        {
            self.selecting.insert(tree.name(id).clone(), id);
        } else {
            self.selecting.remove(tree.name(id));
        }
        let mut has_changed = false;
        for id in tree.lineage(id) {
            has_changed |= self.asked.set(tree, id, self.asked_by(tree, id));
        }
        if !has_changed {
            return Vec::new();
        }
        let caps = |id: &QueueId| {
            let spec = tree.valid_spec(*id);
            !tree.max(*id).is_empty()
                || spec.is_some_and(|spec| {
                    spec.budget.is_some() || !spec.charged_guarantee().is_empty()
                })
        };
        let capped =
            tree.descendants(tree.name(tree.lineage(id).filter(caps).last().unwrap_or(id)));
        let affected = BTreeSet::from_iter(
            capped
                .chain(tree.lineage(id))
                .map(|id| (tree.depth(id), id)),
        );
        let mut changed = Vec::from_iter(affected.into_iter().map(|(_, id)| id));
        changed.retain(|id| self.granted.set(tree, *id, self.granted_to(tree, *id)));
        self.has_any = self.granted.has_any();
        changed
    }

    pub fn has_any(&self) -> bool {
        self.has_any
    }

    pub fn of(&self, id: QueueId) -> &Resources {
        self.granted.own(id)
    }

    /// A queue's guarantee under plain names: for each resource its own, or the sum over its flavors if that is more.
    pub(super) fn in_all_flavors(&self, id: QueueId) -> Resources {
        let of_flavors = self
            .of(id)
            .iter()
            .filter_map(|(name, amount)| Some((split_flavor(name)?.0, amount)));
        let mut all: Resources = of_flavors.collect();
        all.raise_to(&self.of(id).of_flavor(None));
        all
    }

    /// What a queue's lending limits apply to: its guarantee in each flavor, and in all of them together.
    pub fn lendable(&self, id: QueueId) -> Resources {
        let mut all = self.in_all_flavors(id);
        all.raise_to(self.of(id));
        all
    }

    /// The part of `usage` that is beyond a queue's guarantee, for a resource with a plain name.
    pub(super) fn uncovered(&self, id: QueueId, usage: &Resources, resource: &str) -> Quantity {
        let is_of_flavor = |name| split_flavor(name).is_some_and(|(plain, _)| plain == resource);
        let in_flavors = self.of(id).iter().filter(|(name, _)| is_of_flavor(name));
        let covered = in_flavors
            .map(|(name, amount)| amount.min(usage.get(name)))
            .fold(Quantity::ZERO, Quantity::plus);
        usage
            .get(resource)
            .minus(covered.max(self.of(id).get(resource)))
    }

    /// What a queue's children are guaranteed together.
    pub fn of_children(&self, id: QueueId) -> &Resources {
        self.granted.of_children(id)
    }

    /// What a queue's children would be guaranteed together if the queue had enough.
    pub(super) fn asked_by_children(&self, id: QueueId) -> &Resources {
        self.asked.of_children(id)
    }

    /// The part of a queue's guarantee that cannot cover work in `user`, which is that queue or one below it: what is
    /// idle in queues that select other nodes than `user` does, and what lending limits keep from `user`.
    pub(super) fn idle_for_others(
        &self,
        tree: &QueueTree,
        id: QueueId,
        user: QueueId,
    ) -> Resources {
        let mut idle = self.lending.kept_from(tree, id, user);
        if self.selecting.is_empty() || !tree.has_children(id) {
            return idle;
        }
        let ours = &tree.effective(user).node_selector;
        let selects_others = |id: QueueId| {
            tree.effective(id)
                .node_selector
                .iter()
                .any(|(key, value)| ours.get(key) != Some(value))
        };
        let selecting = self
            .selecting
            .range(descendants(tree.name(id)))
            .map(|(_, id)| *id);
        let topmost = selecting
            .filter(|id| selects_others(*id) && !tree.parent(*id).is_some_and(selects_others));
        let not_kept = |id| {
            self.of(id)
                .beyond(tree.usage(id))
                .beyond(self.lending.kept_in(id))
        };
        topmost.for_each(|id| idle.add(&not_kept(id)));
        idle
    }

    /// Whether `usage` is within the guarantee of queue `id`, for work in `user` that takes `amounts`. It checks the
    /// resources of `amounts` that `level` or a sibling of it is guaranteed, and returns `None` if there are none.
    pub fn is_within(
        &self,
        tree: &QueueTree,
        (id, level): (QueueId, QueueId),
        user: QueueId,
        amounts: &Resources,
        usage: impl Fn(&str) -> Quantity,
    ) -> Option<bool> {
        let (counted, guarantee) = (self.of_children(tree.parent(level)?), self.of(id));
        let idle = self.idle_for_others(tree, id, user);
        let asked = || {
            let resources = counted.iter().map(|(resource, _)| resource);
            resources.filter(|resource| !amounts.get(resource).is_zero())
        };
        // A queue whose guarantee is given by flavor need not give it again under the plain name.
        let is_left_to_flavor = |resource: &str| {
            guarantee.get(resource).is_zero()
                && asked()
                    .any(|name| split_flavor(name).is_some_and(|(plain, _)| plain == resource))
        };
        asked()
            .filter(|resource| !is_left_to_flavor(resource))
            .map(|resource| usage(resource).plus(idle.get(resource)) <= guarantee.get(resource))
            .reduce(|a, b| a && b)
    }

    /// Whether queue `id` stays within its guarantee if work in `user` is given `request`.
    pub fn admits(
        &self,
        tree: &QueueTree,
        id: QueueId,
        user: QueueId,
        request: &Resources,
    ) -> bool {
        let usage = |resource: &str| tree.usage(id).get(resource).plus(request.get(resource));
        !self.of(id).is_empty()
            && self.is_within(tree, (id, id), user, request, usage) == Some(true)
    }

    /// Whether the guarantee of queue `id` covers `charged`, which work in `user` already holds.
    pub fn covers(
        &self,
        tree: &QueueTree,
        id: QueueId,
        user: QueueId,
        charged: &Resources,
    ) -> bool {
        self.is_within(tree, (id, id), user, charged, |resource| {
            tree.usage(id).get(resource)
        }) == Some(true)
    }
}
