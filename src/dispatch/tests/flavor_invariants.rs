//! What must hold of flavors and lending limits in any world. As in `invariants`, amounts are counted from its pods.

use std::collections::BTreeMap;

use muster_api::{Quantity, Resources, split_flavor};

use super::invariants::Counts;
use super::world::{State, World};
use crate::model::{lineage, parent};
use crate::{ChargedQueues, Decision};

/// For some queues and resources: by how much their usage and what is kept below them exceed what they can have.
pub type Unlent = BTreeMap<(String, String), Quantity>;

impl World {
    fn floor(&self, queue: &str, resource: &str) -> Quantity {
        let queues = self.dispatcher.queues();
        let limit = self
            .queues
            .get(queue)
            .and_then(|spec| spec.charged_lending_limit().remove(resource));
        let Some(limit) = limit else {
            return Quantity::ZERO;
        };
        let guarantee = queues
            .guarantees()
            .lendable(queues.tree().id(queue).unwrap());
        guarantee.get(resource).minus(limit)
    }

    /// `usage` gives that of any queue.
    fn kept_below(
        &self,
        queue: &str,
        resource: &str,
        usage: &dyn Fn(&str) -> Resources,
    ) -> Quantity {
        let tree = self.dispatcher.queues().tree();
        let children = tree
            .descendants(queue)
            .map(|id| tree.name(id).as_str())
            .filter(|child| parent(child) == Some(queue));
        let kept = |child: &str| {
            let floor = Some(self.floor(child, resource)).filter(|floor| !floor.is_zero());
            let own = floor.map_or(Quantity::ZERO, |floor| {
                floor.minus(usage(child).get(resource))
            });
            own.max(self.kept_below(child, resource, usage))
        };
        children.map(kept).fold(Quantity::ZERO, Quantity::plus)
    }

    /// The most that a queue can have by its own `max`, and for the root by the nodes.
    fn most(&self, queue: &str, name: &str) -> Option<Quantity> {
        let (resource, flavor) =
            split_flavor(name).map_or((name, None), |(plain, flavor)| (plain, Some(flavor)));
        let has_node = |labels: &muster_api::Labels| {
            self.queues.keys().any(|queue| {
                let spec = self.dispatcher.queues().effective_spec(queue);
                let selector =
                    flavor.and_then(|flavor| Some(&spec.flavors.get(flavor)?.node_selector));
                selector.is_some_and(|selector| {
                    selector
                        .iter()
                        .all(|(key, value)| labels.get(key) == Some(value))
                })
            })
        };
        let nodes = self
            .nodes
            .values()
            .filter(|node| flavor.is_none() || has_node(&node.labels));
        let offered = nodes
            .map(|node| node.allocatable.get(resource))
            .fold(Quantity::ZERO, Quantity::plus);
        let max = self
            .queues
            .get(queue)
            .and_then(|spec| spec.charged_max().remove(name));
        max.into_iter()
            .chain(Some(offered).filter(|offered| queue == "root" && !offered.is_zero()))
            .min()
    }

    fn unlent_at(&self, usage: &dyn Fn(&str) -> Resources) -> Unlent {
        let mut excess = Unlent::new();
        for (lender, spec) in &self.queues {
            for resource in spec.charged_lending_limit().into_keys() {
                for queue in lineage(lender).skip(1) {
                    if excess.contains_key(&(queue.into(), resource.clone())) {
                        continue;
                    }
                    let held = usage(queue)
                        .get(&resource)
                        .plus(self.kept_below(queue, &resource, usage));
                    let most = self.most(queue, &resource).unwrap_or(held);
                    excess.insert((queue.into(), resource.clone()), held.minus(most));
                }
            }
        }
        excess
    }

    /// With the members of running gangs that are not past the gate yet.
    pub fn unlent(&self) -> Unlent {
        let usage = |queue: &str| {
            let mut usage = self.usage(queue, &|_, _| true);
            for wrapper in self
                .wrappers
                .values()
                .filter(|wrapper| wrapper.work.queues.is_within(queue))
            {
                let groups = wrapper.work.groups.iter().enumerate();
                for (index, group) in groups.filter(|_| matches!(wrapper.state, State::Running(_)))
                {
                    let seated = wrapper
                        .pods
                        .iter()
                        .filter(|(own, pod)| *own == index && pod.is_ungated());
                    let to_come = group
                        .request()
                        .times(group.count.saturating_sub(seated.count() as u32));
                    usage.add(&to_come.charged_in(wrapper.flavor.as_deref()));
                }
            }
            usage
        };
        self.unlent_at(&usage)
    }

    /// Whether `request` would take nothing that a lending limit keeps, beside the pods that count.
    pub fn may_borrow(&self, queues: &ChargedQueues, request: &Resources, counts: Counts) -> bool {
        let with_request = |queue: &str| {
            let more = Some(request.clone()).filter(|_| queues.is_within(queue));
            more.into_iter().chain([self.usage(queue, counts)]).sum()
        };
        let before = self.unlent_at(&|queue| self.usage(queue, counts));
        let mut after = self.unlent_at(&with_request).into_iter();
        after.all(|(limit, excess)| excess <= before[&limit])
    }

    /// No decision takes room that a lending limit keeps. `before` is `unlent` before the decisions were carried out.
    pub fn check_lending(&self, before: &Unlent) {
        for (limit, excess) in self.unlent() {
            assert!(
                excess <= before[&limit],
                "{excess} of {limit:?} is lent beyond the limit"
            );
        }
    }

    /// An admitted gang has a flavor that it accepts, and the pods that the flavor applies to go to its nodes.
    pub fn check_flavors(&self, decisions: &[Decision]) {
        for decision in decisions {
            let Decision::Admit(key, assignment) = decision else {
                continue;
            };
            let work = &self.wrappers[&key.uid].work;
            let flavors = &self
                .dispatcher
                .queues()
                .effective_spec(&work.queues.queue)
                .flavors;
            let is_needed = flavors.is_needed_by(&work.gang(), &work.flavors);
            assert_eq!(assignment.flavor.is_some(), is_needed, "{}", key.uid);
            let Some(name) = &assignment.flavor else {
                continue;
            };
            assert!(work.flavors.is_empty() || work.flavors.contains(name));
            let flavored = flavors.apply(&work.gang(), name).unwrap();
            for ((group, planned), applies) in work
                .groups
                .iter()
                .zip(&assignment.items[0])
                .zip(&flavored.applies[0])
            {
                let of_flavor = flavored.flavor.node_selector.iter().filter(|_| *applies);
                for (key, value) in of_flavor.chain(&group.requirements.node_selector) {
                    let mut nodes = planned.nodes.keys().map(|node| &self.nodes[node.as_str()]);
                    assert!(
                        nodes.all(|node| node.labels.get(key) == Some(value)),
                        "{decision:?}"
                    );
                }
            }
        }
    }
}
