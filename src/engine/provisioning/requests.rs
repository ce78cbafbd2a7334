//! Works out from the dispatcher's plan which pods an autoscaler is to be asked for.

use muster_api::{
    ElasticPool, GroupAssignment, Labels, ProvisioningRequest, RequestedPods, has_labels, names,
};
use muster_dispatch::{Domains, Gang, GangItem, TaskGroupBooking};
use muster_workload::item::{Owner, ValidatedItems};

/// The most that the API allows in one request.
const MAX_POD_SETS: usize = 32;

/// Whether a pool that takes requests could supply any of an item's pods.
pub fn may_need_request(item: &GangItem, pools: &[ElasticPool]) -> bool {
    let mut pools = pools.iter().filter(|it| it.provisioning_class.is_some());
    pools.any(|pool| {
        let mut groups = item.groups.iter();
        groups.any(|group| group.count > 0 && group.requirements.fits_pool(pool))
    })
}

pub struct Planner<'a> {
    pub owner: &'a Owner,
    pub attempt: u32,
    pub validated: &'a ValidatedItems,
    /// The whole gang, in its flavor.
    pub gang: &'a Gang,
    pub pools: &'a [ElasticPool],
    pub node_labels: &'a dyn Fn(&str) -> Option<&'a Labels>,
}

/// How many of a group's members have no planned node.
fn missing(group: &TaskGroupBooking, assigned: &GroupAssignment) -> u32 {
    group.count.saturating_sub(assigned.nodes.values().sum())
}

impl<'a> Planner<'a> {
    /// The pool that supplies a group's missing nodes: the first that suits its pods and lies in its planned domain.
    fn supplier(
        &self,
        group: &TaskGroupBooking,
        assigned: &GroupAssignment,
    ) -> Option<&'a ElasticPool> {
        let pins = group.requirements.pins(&Domains {
            own: assigned.domain.clone(),
            wrapper: assigned.wrapper_domain.clone(),
        });
        let suitable = self.pools.iter().filter(|pool| {
            group.requirements.fits_pool(pool) && has_labels(&pool.node_labels, &pins)
        });
        // A preferred domain pins nothing, and is known only by the values in its path.
        let domains = [&assigned.domain, &assigned.wrapper_domain];
        let values = domains.into_iter().flatten().flat_map(|it| it.split('/'));
        let supplier = suitable.min_by_key(|pool| {
            let is_foreign = |value: &&str| !pool.node_labels.values().any(|own| own == value);
            values.clone().filter(is_foreign).count()
        });
        supplier.filter(|_| missing(group, assigned) > 0)
    }

    /// How many of a group's members are planned on nodes that a pool has already.
    fn planned_in(&self, pool: &ElasticPool, assigned: &GroupAssignment) -> u32 {
        let is_in_pool = |labels| has_labels(labels, &pool.node_labels);
        let nodes = assigned.nodes.iter();
        nodes
            .filter(|(node, _)| (self.node_labels)(node).is_some_and(is_in_pool))
            .map(|(_, count)| count)
            .sum()
    }

    /// The requests for items that became due together, each given by its position and its groups' assignments.
    ///
    /// An autoscaler first puts a request's pods on the pool's free nodes, and knows nothing of Muster's plan. So the pods
    /// that are planned on those nodes are asked for too, or it would add too few nodes.
    pub fn requests(
        &self,
        items: &[(usize, Vec<GroupAssignment>)],
        failures: u32,
    ) -> Vec<ProvisioningRequest> {
        let groups = items.iter().flat_map(|(at, assigned)| {
            let (item, bookings) = (&self.validated.items[*at], &self.gang.items[*at].groups);
            let groups = item.groups.iter().zip(bookings).zip(assigned);
            groups.map(move |((group, booking), assigned)| (item, group, booking, assigned))
        });
        let asked = groups
            .clone()
            .filter_map(|(.., booking, assigned)| self.supplier(booking, assigned));
        let asked = Vec::from_iter(asked.filter(|pool| pool.provisioning_class.is_some()));
        let mut requests = Vec::<ProvisioningRequest>::new();
        for (item, group, booking, assigned) in groups {
            let pool = self.supplier(booking, assigned).or_else(|| {
                let mut used = asked.iter().copied();
                used.find(|pool| {
                    self.planned_in(pool, assigned) > 0 && booking.requirements.fits_pool(pool)
                })
            });
            let Some((pool, class)) =
                pool.and_then(|it| Some((it, it.provisioning_class.as_ref()?)))
            else {
                continue;
            };
            let set = RequestedPods {
                item: item.name.clone(),
                task_group: group.name.clone(),
                count: missing(booking, assigned) + self.planned_in(pool, assigned),
                node_labels: pool.node_labels.clone(),
            };
            let same = requests.iter_mut().find(|request| {
                (&request.class_name, &request.parameters) == (class, &pool.provisioning_parameters)
                    && request.pod_sets.len() < MAX_POD_SETS
            });
            match same {
                Some(request) => request.pod_sets.push(set),
                None => requests.push(ProvisioningRequest {
                    name: self.name(&set, failures),
                    class_name: class.clone(),
                    parameters: pool.provisioning_parameters.clone(),
                    pod_sets: vec![set],
                }),
            }
        }
        requests
    }

    /// Each try has its own names, so that no answer to an earlier one is taken for its own.
    fn name(&self, first: &RequestedPods, failures: u32) -> String {
        let (attempt, item, group) = (self.attempt, &first.item, &first.task_group);
        let identity = format!("{}/{attempt}/{failures}/{item}/{group}", self.owner.uid);
        let start: String = names::dns_label(&self.owner.name)
            .chars()
            .take(48)
            .collect();
        format!(
            "{}-{}",
            start.trim_end_matches('-'),
            names::digest(&identity, 10)
        )
    }
}
