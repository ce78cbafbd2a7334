//! What one booked pod looks like to a node.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use muster_api::{ElasticPool, Labels, Taint, TaintEffect, Toleration, Topology, TopologyMode, is_extended};
use muster_workload::resources::{NodeTerm, WeightedNodeTerm};
use muster_workload::view::{Node, PodInfo};
use serde_json::{Value, json};

const OS: &str = "kubernetes.io/os";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    pub info: Arc<PodInfo>,
    pub node_name: String,
    pub node_selector: Labels,
    pub required: Option<Vec<NodeTerm>>,
    pub preferred: Vec<WeightedNodeTerm>,
    pub tolerations: Vec<Toleration>,
    pub topology: Option<Topology>,
    /// A back end decides where it goes, so it needs no node here.
    pub placed_elsewhere: bool,
}

/// Why a pod can never go to a node as it is now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unsuitable<'a> {
    NotSelected,
    NotReady,
    Cordoned,
    Tainted(&'a Taint),
    TooSmall,
}

impl Shape {
    /// The same constraints, for a pod that has turned out different from its template.
    pub fn of_real(&self, info: &Arc<PodInfo>) -> Self {
        Self { info: info.clone(), ..self.clone() }
    }

    /// The fields of a pod's spec that say where it can go.
    pub fn constraints(&self) -> Value {
        let mut spec = json!({"nodeSelector": self.node_selector, "tolerations": self.tolerations});
        if let Some(terms) = &self.required {
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": terms});
        }
        spec
    }

    /// The node label that its pods must be held to, once their domain is chosen.
    pub fn pin(&self, domain: Option<&str>) -> Option<(String, String)> {
        let topology = self.topology.as_ref().filter(|topology| topology.mode == TopologyMode::Required)?;
        Some((topology.key.clone(), domain?.to_owned()))
    }

    fn selects(&self, name: &str, labels: &Labels) -> bool {
        (self.node_name.is_empty() || self.node_name == name)
            && self.topology.as_ref().is_none_or(|t| t.mode == TopologyMode::Preferred || labels.contains_key(&t.key))
            && self.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    fn barring<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        taints.iter().find(|taint| taint.effect != TaintEffect::PreferNoSchedule && !self.tolerates(taint))
    }

    pub fn suits<'a>(&self, name: &str, node: &'a Node) -> Result<(), Unsuitable<'a>> {
        self.suits_if(node.allocatable.covers(self.info.requests()), name, node)
    }

    pub fn suits_if<'a>(&self, is_large_enough: bool, name: &str, node: &'a Node) -> Result<(), Unsuitable<'a>> {
        let cordon = || Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: String::new(),
            effect: TaintEffect::NoSchedule,
        };
        if !self.selects(name, &node.labels) {
            Err(Unsuitable::NotSelected)
        } else if !is_large_enough {
            Err(Unsuitable::TooSmall)
        } else if !node.ready {
            Err(Unsuitable::NotReady)
        } else if node.cordoned && self.barring(&[cordon()]).is_some() {
            Err(Unsuitable::Cordoned)
        } else {
            self.barring(&node.taints).map_or(Ok(()), |taint| Err(Unsuitable::Tainted(taint)))
        }
    }

    /// How little its author wants the pod on a node that suits it. Smaller is better.
    pub fn reluctance(&self, name: &str, node: &Node) -> (usize, i64) {
        let soft_taints = node.taints.iter().filter(|taint| !self.tolerates(taint)).count();
        let preferred = self.preferred.iter().filter(|term| term.preference.matches(name, &node.labels));
        (soft_taints, -preferred.map(|term| i64::from(term.weight)).sum::<i64>())
    }

    /// Whether an autoscaler could add a node of this pool for the pod.
    pub fn fits_pool(&self, pool: &ElasticPool) -> bool {
        let mut labels = pool.node_labels.clone();
        labels.entry(OS.into()).or_insert_with(|| "linux".into());
        let offers = |(name, amount)| match pool.largest_node.get(name) {
            Some(most) => amount <= *most,
            None => pool.largest_node.is_empty() || !is_extended(name),
        };
        self.selects("", &labels) && self.barring(&pool.taints).is_none() && self.info.requests().iter().all(offers)
    }
}

/// Leaves out the pod's labels unless its own anti-affinity reads them, so that gangs that differ only in name hash
/// alike.
impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let PodInfo { labels, size, priority_class, has_deadline, crosses_namespaces, host_ports, repels, .. } =
            &*self.info;
        (size, priority_class, has_deadline, crosses_namespaces, host_ports, repels).hash(state);
        self.placed_elsewhere.hash(state);
        (!repels.is_empty()).then_some(labels).hash(state);
        (&self.node_name, &self.node_selector, &self.required, &self.tolerations, &self.topology).hash(state);
    }
}
