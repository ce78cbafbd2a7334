//! What lending limits keep from other queues.
//!
//! A queue's *floor* is its guarantee less its `lendingLimit`. The part of the floor that the queue does not use is *kept*:
//! to work outside the queue, it counts as used in each ancestor's `max`, and in what the ready nodes offer.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{
    ElasticPool, Labels, Quantity, QueueSpec, Resources, has_labels, is_extended, split_flavor,
};
use muster_workload::view::Node;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::amounts::Amounts;
use super::limits::{Limit, Need};
use super::tree::{QueuePath, QueueTree};
use crate::model::QueueId;

/// The ready nodes of one flavor.
#[derive(Clone, Debug, Default)]
struct FlavorNodes {
    /// Queues can give one flavor different selectors. A node that matches any of them counts.
    selectors: BTreeSet<Labels>,
    capacity: Resources,
}

#[derive(Clone, Debug, Default)]
pub struct Lending {
    /// Of the queues that have one.
    floors: BTreeMap<QueueId, Resources>,
    /// The sum of the floors of each queue and the queues below it.
    floor_sums: Amounts,
    /// What each queue and the queues below it keep together.
    kept: Amounts,
    /// For the flavors that a floor names.
    flavors: BTreeMap<SmolStr, FlavorNodes>,
}

/// Following changes.
impl Lending {
    /// Follows a change of a queue's spec or of its guarantee.
    pub(super) fn update(&mut self, tree: &QueueTree, id: QueueId, guarantee: &Resources) {
        let limits = tree.valid_spec(id).map(QueueSpec::charged_lending_limit);
        let limits = limits.iter().flatten().filter(|_| tree.depth(id) > 0);
        let floor: Resources = limits
            .map(|(resource, limit)| (resource, guarantee.get(resource).minus(*limit)))
            .collect();
        if !floor.is_empty() {
            self.floors.insert(id, floor);
        } else if self.floors.remove(&id).is_none() {
            return;
        }
        for id in tree.lineage(id) {
            let mut sum = self.floor_sums.of_children(id).clone();
            self.floors.get(&id).iter().for_each(|floor| sum.add(floor));
            self.floor_sums.set(tree, id, sum);
        }
        self.recount(tree, id);
    }

    /// Follows a change of the usage of these queues.
    pub(super) fn follow_usage(&mut self, tree: &QueueTree, path: &QueuePath) {
        if !self.floors.is_empty() {
            path.charged().iter().for_each(|id| self.recount(tree, *id));
        }
    }

    fn recount(&mut self, tree: &QueueTree, id: QueueId) {
        for id in tree.lineage(id) {
            let mut kept = self.kept.of_children(id).clone();
            if let Some(floor) = self.floors.get(&id) {
                kept.raise_to(&floor.beyond(tree.usage(id)));
            }
            self.kept.set(tree, id, kept);
        }
    }

    /// Follows a change of any spec. Returns true if every ready node must be given to `count_node` again.
    pub(super) fn update_flavors(&mut self, tree: &QueueTree) -> bool {
        let named = self.floors.values().flat_map(Resources::iter);
        let named = BTreeSet::from_iter(named.filter_map(|(name, _)| Some(split_flavor(name)?.1)));
        let of_flavor = |name: &str| {
            let all = tree
                .ids()
                .filter_map(|id| tree.effective(id).flavors.get(name));
            let selectors = BTreeSet::from_iter(all.map(|flavor| &flavor.node_selector));
            let nodes = FlavorNodes {
                selectors: selectors.into_iter().cloned().collect(),
                capacity: Resources::NONE,
            };
            (SmolStr::from(name), nodes)
        };
        let new = BTreeMap::from_iter(named.into_iter().map(of_flavor));
        let [before, after] = [&self.flavors, &new]
            .map(|all| all.iter().map(|(name, nodes)| (name, &nodes.selectors)));
        let has_changed = before.ne(after);
        if has_changed {
            self.flavors = new;
        }
        has_changed
    }

    pub(super) fn count_node(&mut self, node: &Node, change: fn(&mut Resources, &Resources)) {
        for FlavorNodes {
            selectors,
            capacity,
        } in self.flavors.values_mut()
        {
            if selectors
                .iter()
                .any(|selector| has_labels(&node.labels, selector))
            {
                change(capacity, &node.allocatable);
            }
        }
    }
}

/// Asking.
impl Lending {
    /// The resources of which a queue below `root` has a floor, other than `user` and its ancestors.
    pub fn kept_by_others(&self, tree: &QueueTree, root: QueueId, user: QueueId) -> Vec<SmolStr> {
        let floors = self.floor_sums.of_children(root).iter();
        let is_shared = |(resource, floors): &(&str, Quantity)| {
            let own = tree.lineage(user).map(|id| self.floor(id, resource));
            *floors != own.fold(Quantity::ZERO, Quantity::plus)
        };
        floors
            .filter(is_shared)
            .map(|(name, _)| name.into())
            .collect()
    }

    /// What `user` and its ancestors keep together.
    pub fn kept_for(&self, tree: &QueueTree, user: QueueId, resource: &str) -> Quantity {
        let own = tree.lineage(user).filter(|id| self.floors.contains_key(id));
        own.map(|id| self.kept_by(id, resource))
            .fold(Quantity::ZERO, Quantity::plus)
    }

    fn floor(&self, id: QueueId, resource: &str) -> Quantity {
        let floor = self.floors.get(&id);
        floor.map_or(Quantity::ZERO, |floor| floor.get(resource))
    }

    /// What a queue keeps beyond what the queues below it keep.
    fn kept_by(&self, id: QueueId, resource: &str) -> Quantity {
        let below = self.kept.of_children(id).get(resource);
        self.kept.own(id).get(resource).minus(below)
    }

    /// What a queue and the queues below it keep together.
    pub(super) fn kept_in(&self, id: QueueId) -> &Resources {
        self.kept.own(id)
    }

    /// What the queues below `id` keep from work in `user`.
    pub(super) fn kept_from(&self, tree: &QueueTree, id: QueueId, user: QueueId) -> Resources {
        let mut kept = self.kept.of_children(id).clone();
        if !kept.is_empty() && tree.is_within(user, id) {
            for own in tree.lineage(user).take_while(|own| *own != id) {
                kept.subtract(&self.kept.own(own).beyond(self.kept.of_children(own)));
            }
        }
        kept
    }

    /// How far a queue's usage can fall before the queue keeps more. `None` if it has no floor.
    pub fn above_floor(&self, tree: &QueueTree, id: QueueId, resource: &str) -> Option<Quantity> {
        let floor = Some(self.floor(id, resource)).filter(|floor| !floor.is_zero())?;
        let below = self.kept.of_children(id).get(resource);
        Some(tree.usage(id).get(resource).plus(below).minus(floor))
    }

    /// The queues that keep some of a resource below `id` from work on a path, with the amounts.
    pub(super) fn keepers(
        &self,
        tree: &QueueTree,
        id: QueueId,
        path: &QueuePath,
        resource: &str,
    ) -> Vec<(QueueId, Quantity)> {
        let others = self.floors.keys().copied();
        others
            .filter(|other| !path.contains(*other) && tree.is_within(*other, id))
            .map(|other| (other, self.kept_by(other, resource)))
            .filter(|(_, kept)| !kept.is_zero())
            .collect()
    }

    /// What the ready nodes offer of a resource. `None` if they list none, or if a pool of `user` can add more.
    fn offered(
        &self,
        tree: &QueueTree,
        user: QueueId,
        name: &str,
        all: &Resources,
    ) -> Option<Quantity> {
        let (spec, split) = (tree.effective(user), split_flavor(name));
        let (resource, capacity) = match split {
            Some((resource, flavor)) => (resource, &self.flavors.get(flavor)?.capacity),
            None => (name, all),
        };
        let flavor = split.and_then(|(_, flavor)| spec.flavors.get(flavor));
        let adds_more = |ElasticPool {
                             node_labels,
                             largest_node,
                             ..
                         }: &ElasticPool| {
            flavor.is_none_or(|flavor| has_labels(node_labels, &flavor.node_selector))
                && (largest_node.is_empty()
                    || !is_extended(resource)
                    || largest_node.contains_key(resource))
        };
        Some(capacity.get(resource))
            .filter(|offered| !offered.is_zero() && !spec.pools.iter().any(adds_more))
    }

    /// The `hard` and the `used` of `Limit::Unlent` for work in `user`, as if nothing were kept for that work.
    pub(super) fn unlent(
        &self,
        tree: &QueueTree,
        (id, user): (QueueId, QueueId),
        resource: &str,
        capacity: &Resources,
    ) -> Option<(Quantity, Quantity)> {
        let max = tree.max(id).iter().find(|(name, _)| name == resource);
        let offered = (tree.depth(id) == 0).then(|| self.offered(tree, user, resource, capacity));
        let limits = max.map(|(_, max)| *max).into_iter();
        let kept = self.kept.of_children(id).get(resource);
        Some((
            limits.chain(offered.flatten()).min()?,
            tree.usage(id).get(resource).plus(kept),
        ))
    }

    /// What `request` asks of the room that other queues' floors leave. `capacity` is what all ready nodes offer.
    pub(super) fn needs(
        &self,
        tree: &QueueTree,
        path: &QueuePath,
        request: &Resources,
        capacity: &Resources,
    ) -> Vec<Need> {
        let need = |id: QueueId, (resource, floors): (&str, Quantity)| {
            let asked = Some(request.get(resource)).filter(|asked| !asked.is_zero())?;
            let own = SmallVec::<[QueueId; 4]>::from_iter(path.iter().filter(|other| {
                *other != id
                    && tree.is_within(*other, id)
                    && !self.floor(*other, resource).is_zero()
            }));
            let sum = |amount: fn(&Self, QueueId, &str) -> Quantity| {
                let amounts = own.iter().map(|own| amount(self, *own, resource));
                amounts.fold(Quantity::ZERO, Quantity::plus)
            };
            // What is kept for the work's own queues takes nothing from others, even if the floors exceed the nodes.
            if floors == sum(Self::floor) || asked <= sum(Self::kept_by) {
                return None;
            }
            let (hard, used) = self.unlent(tree, (id, path.queue()), resource, capacity)?;
            Some(Need {
                limit: Limit::Unlent(id, resource.into()),
                asked,
                used: used.minus(sum(Self::kept_by)),
                hard,
                own_floors: own.into_vec(),
            })
        };
        let below = |id| {
            let floors = self.floor_sums.of_children(id).iter();
            floors.filter_map(move |floor| need(id, floor))
        };
        path.iter().flat_map(below).collect()
    }
}
