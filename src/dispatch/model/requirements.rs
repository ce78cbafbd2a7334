//! What each pod of a task group requires of a node. `nodes::filters` applies these requirements.

use std::sync::Arc;

use muster_api::{
    ElasticPool, Labels, Resources, Taint, TaintEffect, Toleration, has_labels, is_extended,
};
use muster_workload::resources::{NodeTerm, VolumeClaimSpec, WeightedNodeTerm};
use muster_workload::view::{Node, PodInfo};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::topology::{Domains, GroupTopology};

const OS: &str = "kubernetes.io/os";

/// The claims that need not exist before a pod's gang is admitted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ComingClaims {
    /// The PersistentVolumeClaims among the wrapper's items, by name.
    pub volumes: Vec<(SmolStr, VolumeClaimSpec)>,
    /// Something in the wrapper may yet create any claim that is missing.
    pub may_be_any: bool,
}

/// Every field is part of the scheduling signature, through the derived `Eq` and `Hash`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodRequirements {
    pub info: Arc<PodInfo>,
    pub node_name: String,
    pub node_selector: Labels,
    pub required_affinity: Option<Vec<NodeTerm>>,
    pub preferred_affinity: Vec<WeightedNodeTerm>,
    pub tolerations: Vec<Toleration>,
    pub topology: Option<Arc<GroupTopology>>,
    /// `None` for a pod that claims nothing.
    pub coming_claims: Option<Arc<ComingClaims>>,
    /// What the group's pods are charged together for the ResourceClaims that they share.
    pub shared_devices: Resources,
    /// For a group with a topology, its `minMember`. Its booking can fall, but its pods keep their indexes.
    pub members: u32,
    /// Some of the group's pods are created only once other pods of the gang run.
    pub comes_later: bool,
    /// A back end chooses the pod's node, so Muster needs none for it.
    pub placed_by_backend: bool,
}

impl PodRequirements {
    /// The requirements without the pod's labels and namespace, unless its own rules or claims read them. Each wrapper
    /// labels its pods with its name, so no two would otherwise be equal.
    pub fn signature(&self) -> Self {
        if !self.info.repels.is_empty() || self.info.peer_rules.is_some() {
            return self.clone();
        }
        let has_claims = !self.info.volumes.is_empty() || self.info.devices.is_some();
        let info = PodInfo {
            labels: Default::default(),
            namespace: if has_claims {
                self.info.namespace.clone()
            } else {
                SmolStr::default()
            },
            ..PodInfo::clone(&self.info)
        };
        Self {
            info: Arc::new(info),
            // Only the gate reads it.
            members: 0,
            ..self.clone()
        }
    }

    /// The fields of a pod's spec that say where it can go.
    pub fn constraints(&self) -> Value {
        let mut spec = json!({"nodeSelector": self.node_selector, "tolerations": self.tolerations});
        if let Some(terms) = &self.required_affinity {
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": terms});
        }
        spec
    }

    /// The labels that a node must have for the group's topology.
    pub fn topology_keys(&self) -> &[String] {
        self.topology
            .as_ref()
            .map_or(&[], |topology| topology.required_keys())
    }

    /// The node labels that the pods must select, once their domains are chosen.
    pub fn pins(&self, domains: &Domains) -> Labels {
        self.topology
            .as_ref()
            .map(|topology| topology.pins(domains))
            .unwrap_or_default()
    }

    pub fn has_slices(&self) -> bool {
        self.topology
            .as_ref()
            .is_some_and(|topology| topology.slices.is_some())
    }

    /// Whether the pod's `nodeName`, node selector and required node affinity allow a node.
    pub fn has_affinity_for(&self, name: &str, labels: &Labels) -> bool {
        has_labels(labels, &self.node_selector) && self.allows_node(name, labels)
    }

    /// The same without the node selector.
    #[inline]
    pub fn allows_node(&self, name: &str, labels: &Labels) -> bool {
        (self.node_name.is_empty() || self.node_name == name)
            && self
                .required_affinity
                .as_ref()
                .is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations
            .iter()
            .any(|toleration| toleration.tolerates(taint))
    }

    /// The first of these taints that keeps the pod off a node.
    pub fn blocking_taint<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        taints
            .iter()
            .find(|taint| taint.effect != TaintEffect::PreferNoSchedule && !self.tolerates(taint))
    }

    /// The number of untolerated taints, and the negated weight of matching preferred affinity. Smaller is better.
    pub fn preference_score(&self, name: &str, node: &Node) -> (usize, i64) {
        let soft_taints = node
            .taints
            .iter()
            .filter(|taint| !self.tolerates(taint))
            .count();
        let preferred = self
            .preferred_affinity
            .iter()
            .filter(|term| term.preference.matches(name, &node.labels));
        (
            soft_taints,
            -preferred.map(|term| i64::from(term.weight)).sum::<i64>(),
        )
    }

    /// Whether an autoscaler could add a node of this pool for the pod.
    pub fn fits_pool(&self, pool: &ElasticPool) -> bool {
        let mut labels = pool.node_labels.clone();
        labels.entry(OS.into()).or_insert_with(|| "linux".into());
        let offers = |(name, amount)| match pool.largest_node.get(name) {
            Some(most) => amount <= *most,
            None => pool.largest_node.is_empty() || !is_extended(name),
        };
        // An autoscaler cannot be told to add whole slices.
        self.has_affinity_for("", &labels)
            && self
                .topology_keys()
                .iter()
                .all(|key| labels.contains_key(key))
            && !self.has_slices()
            && self.blocking_taint(&pool.taints).is_none()
            && self.info.node_requests().iter().all(offers)
    }

    /// Whether the pod can do without any node that exists now.
    pub fn needs_no_node(&self, pools: &[ElasticPool]) -> bool {
        self.placed_by_backend || pools.iter().any(|pool| self.fits_pool(pool))
    }
}
