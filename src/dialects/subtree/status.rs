//! A QuotaSubtree's status.

use muster_api::{Condition, Resources, Time};
use muster_workload::view::Meta;

use super::forest::{Forest, Subtree};
use super::wire::{Allocated, Allocation, Spec, Status};

const MAX_FAULTS: usize = 16;

fn ignored(spec: &Spec) -> impl Iterator<Item = String> {
    let fields = [
        ("parentNamespace", !spec.parent_namespace.is_empty()),
        (
            "children[].namespace",
            spec.children
                .iter()
                .any(|child| !child.namespace.is_empty()),
        ),
        (
            "children[].path",
            spec.children.iter().any(|child| !child.path.is_empty()),
        ),
        (
            "children[].quotas.disabled",
            spec.children.iter().any(|child| child.quotas.disabled),
        ),
    ];
    fields
        .into_iter()
        .filter(|(_, is_set)| *is_set)
        .map(|(field, _)| format!("spec.{field} is ignored, as in MCAD"))
}

impl Forest {
    /// `usage` gives that of a queue.
    pub fn report<'a>(
        &self,
        subtree: &Subtree,
        meta: &Meta,
        usage: impl Fn(&str) -> &'a Resources,
        previous: &Status,
        now: Time,
    ) -> Status {
        let allocation = |name: &str, path: &str, usage: &Resources| Allocation {
            name: name.to_owned(),
            namespace: meta.namespace.to_string(),
            path: path.to_owned(),
            allocated: Allocated {
                requests: usage
                    .iter()
                    .map(|(resource, amount)| (resource.to_owned(), amount.to_string()))
                    .collect(),
            },
        };
        let nodes = self.nodes_of(subtree);
        let total = nodes.iter().map(|(_, queue)| usage(queue).clone()).sum();
        let faults = self.faults.get(&meta.key()).map_or(&[][..], Vec::as_slice);
        let accepted = match faults.first() {
            None => Condition::new("Accepted", true, "Accepted", ""),
            Some(fault) => Condition::new("Accepted", false, "Faulty", fault),
        };
        let more =
            (faults.len() > MAX_FAULTS).then(|| format!("and {} more", faults.len() - MAX_FAULTS));
        let faults = faults.iter().take(MAX_FAULTS).cloned().chain(more);
        Status {
            total_allocation: allocation(&meta.name, "", &total),
            children: nodes
                .iter()
                .map(|(name, queue)| allocation(name, queue, usage(queue)))
                .collect(),
            warnings: faults
                .chain(subtree.spec.iter().flat_map(ignored))
                .collect(),
            conditions: Condition::dated(
                vec![accepted],
                &previous.conditions,
                meta.generation,
                now,
            ),
            observed_generation: meta.generation,
        }
    }
}
