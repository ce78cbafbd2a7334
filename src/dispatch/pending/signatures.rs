//! Works out scheduling signatures and demands, and stores each distinct pod signature once.

use std::collections::HashSet;
use std::sync::Arc;

use muster_workload::view::Key;
use smol_str::SmolStr;

use crate::backfill::backfill_depth;
use crate::model::{Gang, GangItem, PendingGang, PodRequirements};
use crate::queued_gang::{Demand, FlavorDemands, ItemSignature, PodSignature, SchedulingSignature};
use crate::quota::{EffectiveQueueSpec, QueuePath};

#[derive(Clone, Debug, Default)]
pub struct Signatures {
    /// Tenants choose what is hashed here, so the set uses the standard hasher, which they cannot make collide.
    pods: HashSet<Arc<PodRequirements>>,
    size_after_cleanup: usize,
}

impl Signatures {
    fn of_pod(&mut self, requirements: &PodRequirements) -> PodSignature {
        if self.pods.len() > 2 * self.size_after_cleanup + 64 {
            self.pods.retain(|pod| Arc::strong_count(pod) > 1);
            self.size_after_cleanup = self.pods.len();
        }
        let signature = requirements.signature();
        let pod = self
            .pods
            .get(&signature)
            .cloned()
            .unwrap_or_else(|| Arc::new(signature));
        self.pods.insert(pod.clone());
        PodSignature(pod)
    }

    /// The demand of the class that a gang with this signature opens.
    pub fn demand(
        &mut self,
        signature: SchedulingSignature,
        (key, pending, gang): (&Key, &PendingGang, &Gang),
        path: &QueuePath,
        spec: &Arc<EffectiveQueueSpec>,
    ) -> Demand {
        let demand = |signature, gang: &Gang, flavor: Option<SmolStr>| Demand {
            signature,
            path: path.clone(),
            request: gang.request().charged_in(flavor.as_deref()),
            node_kind: gang.node_kind(),
            backfill_depth: backfill_depth(
                flavor.as_ref().map_or(0, |_| spec.flavors.iter().count()),
            ),
            flavor,
            flavors: None,
        };
        let flavors = spec.flavors.choices(pending, gang).map(|choices| {
            let variant = |(flavor, gang)| {
                Arc::new(demand(self.of(key, pending, &gang), &gang, Some(flavor)))
            };
            Box::new(FlavorDemands {
                spec: spec.clone(),
                variants: choices.gangs.into_iter().map(variant).collect(),
                passed_over: choices.passed_over,
            })
        });
        Demand {
            flavors,
            ..demand(signature, gang, None)
        }
    }

    pub fn of(&mut self, key: &Key, pending: &PendingGang, gang: &Gang) -> SchedulingSignature {
        let of_item = |GangItem {
                           after,
                           outlives_completion,
                           groups,
                           objects,
                           due,
                           may_start: _,
                           has_requested_nodes: _,
                       }: &GangItem| ItemSignature {
            after: after.clone(),
            outlives_completion: *outlives_completion,
            due: *due,
            objects: objects.clone(),
            groups: groups
                .iter()
                .map(|group| (self.of_pod(&group.requirements), group.count))
                .collect(),
            unjoined: if groups.iter().any(|group| group.unjoined > 0) {
                groups.iter().map(|group| group.unjoined).collect()
            } else {
                Vec::new()
            },
        };
        SchedulingSignature {
            queues: pending.queues.clone(),
            namespace: key.namespace.clone(),
            make_room: pending.make_room,
            returning: pending.returning,
            flavors: pending.flavors.clone(),
            returns_to: pending.returns_to().cloned(),
            items: gang.items.iter().map(of_item).collect(),
        }
    }
}
