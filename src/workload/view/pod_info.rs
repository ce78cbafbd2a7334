//! A pod's requests, host ports and anti-affinity: what decides where it fits.

use muster_api::{Labelled, Labels, PODS, PackedLabels, Quantity, Resources};
use smol_str::SmolStr;

use crate::resources::{EffectiveResources, HostPort, PodAffinityTerm, PodSpec};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// What a pod takes from a node, a queue and a quota. The same for a live pod and for one that is only booked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodInfo {
    pub namespace: SmolStr,
    pub labels: PackedLabels,
    /// Its requests include one of the resource `pods`.
    pub size: EffectiveResources,
    pub priority_class: SmolStr,
    pub has_deadline: bool,
    pub crosses_namespaces: bool,
    pub host_ports: Vec<HostPort>,
    /// Its required anti-affinity terms for the node itself.
    pub repels: Vec<PodAffinityTerm>,
}

impl PodInfo {
    pub fn new(
        namespace: &str,
        labels: Labels,
        spec: &PodSpec,
        mut size: EffectiveResources,
    ) -> Self {
        size.requests.set(PODS, Quantity::ONE);
        size.unset.shrink_to_fit();
        let terms = &spec.affinity.pod_anti_affinity.required;
        Self {
            namespace: namespace.into(),
            labels: labels.into(),
            size,
            priority_class: spec.priority_class_name.as_str().into(),
            has_deadline: spec.active_deadline_seconds.is_some(),
            crosses_namespaces: spec.looks_across_namespaces(),
            host_ports: spec.host_ports(),
            repels: terms
                .iter()
                .filter(|term| term.topology_key == HOSTNAME)
                .cloned()
                .collect(),
        }
    }

    pub fn requests(&self) -> &Resources {
        &self.size.requests
    }

    pub fn shares_port_with(&self, other: &Self) -> bool {
        self.host_ports.iter().any(|port| {
            other
                .host_ports
                .iter()
                .any(|theirs| port.collides_with(theirs))
        })
    }

    /// Whether it refuses to share a node with `other`. A namespace selector is taken to match every namespace.
    pub fn repels(&self, other: &Self) -> bool {
        self.repels.iter().any(|term| {
            let in_scope = term.namespace_selector.is_some()
                || term
                    .namespaces
                    .iter()
                    .any(|namespace| *namespace == other.namespace)
                || (term.namespaces.is_empty() && self.namespace == other.namespace);
            let same = |key: &String| {
                self.labels
                    .label(key)
                    .map(|value| other.labels.label(key) == Some(value))
            };
            in_scope
                && term
                    .label_selector
                    .as_ref()
                    .is_some_and(|selector| selector.matches(&other.labels))
                && term
                    .match_label_keys
                    .iter()
                    .all(|key| same(key) != Some(false))
                && term
                    .mismatch_label_keys
                    .iter()
                    .all(|key| same(key) != Some(true))
        })
    }
}
