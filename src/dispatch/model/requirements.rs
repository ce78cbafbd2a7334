//! What each pod of a task group requires of a node. `nodes::filters` applies these requirements.

use std::sync::Arc;

use muster_api::{
    ElasticPool, Labels, Taint, TaintEffect, Toleration, Topology, TopologyMode, is_extended,
};
use muster_workload::resources::{NodeTerm, WeightedNodeTerm};
use muster_workload::view::{Node, PodInfo};
use serde_json::{Value, json};

const OS: &str = "kubernetes.io/os";

/// Every field is part of the scheduling signature, through the derived `Eq` and `Hash`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodRequirements {
    pub info: Arc<PodInfo>,
    pub node_name: String,
    pub node_selector: Labels,
    pub required_affinity: Option<Vec<NodeTerm>>,
    pub preferred_affinity: Vec<WeightedNodeTerm>,
    pub tolerations: Vec<Toleration>,
    pub topology: Option<Topology>,
    /// A back end chooses the pod's node, so Muster needs none for it.
    pub placed_by_backend: bool,
}

impl PodRequirements {
    /// The requirements without the pod's labels and namespace, unless its own anti-affinity reads them. Each wrapper
    /// labels its pods with its name, so no two would otherwise be equal.
    pub fn signature(&self) -> Self {
        if !self.info.repels.is_empty() {
            return self.clone();
        }
        let info = PodInfo {
            labels: Default::default(),
            namespace: Default::default(),
            ..PodInfo::clone(&self.info)
        };
        Self {
            info: Arc::new(info),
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

    /// The node label on whose value all pods of the group must agree.
    pub fn required_topology_key(&self) -> Option<&String> {
        self.topology
            .as_ref()
            .filter(|topology| topology.mode == TopologyMode::Required)
            .map(|topology| &topology.key)
    }

    /// The node label and value that the pods must select, once their domain is chosen.
    pub fn domain_selector(&self, domain: Option<&str>) -> Option<(String, String)> {
        Some((self.required_topology_key()?.clone(), domain?.to_owned()))
    }

    pub fn selects(&self, name: &str, labels: &Labels) -> bool {
        (self.node_name.is_empty() || self.node_name == name)
            && self
                .required_topology_key()
                .is_none_or(|key| labels.contains_key(key))
            && self
                .node_selector
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value))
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
        self.selects("", &labels)
            && self.blocking_taint(&pool.taints).is_none()
            && self.info.requests().iter().all(offers)
    }

    /// Whether the pod can do without any node that exists now.
    pub fn needs_no_node(&self, pools: &[ElasticPool]) -> bool {
        self.placed_by_backend || pools.iter().any(|pool| self.fits_pool(pool))
    }
}
