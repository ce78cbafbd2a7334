//! A pod's requests, host ports, claims and rules about other pods: what decides where it fits.

use std::borrow::Cow;
use std::sync::Arc;

use muster_api::{Labelled, Labels, PODS, PackedLabels, Quantity, Resources, labels};
use smol_str::SmolStr;

use crate::devices::{DeviceCatalog, PodDevices};
use crate::resources::{
    EffectiveResources, HOSTNAME, HostPort, PodAffinityTerm, PodSpec, PodVolume, SpreadConstraint,
};

/// Controllers give these labels to all pods of one object, so a template does not have them yet.
const GENERATED_LABELS: [&str; 4] = [
    "pod-template-hash",
    "controller-revision-hash",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
];

/// A pod's required affinity and topology spread constraints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PeerRules {
    pub affinity: Vec<PodAffinityTerm>,
    pub spread: Vec<SpreadConstraint>,
}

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
    /// Its required anti-affinity terms.
    pub repels: Box<[PodAffinityTerm]>,
    pub peer_rules: Option<Box<PeerRules>>,
    pub volumes: Box<[PodVolume]>,
    pub devices: Option<Arc<PodDevices>>,
    /// It is being deleted, so topology spread no longer counts it.
    pub is_stopping: bool,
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
        let spread = spec.topology_spread_constraints.iter();
        let peer_rules = PeerRules {
            affinity: spec.affinity.pod_affinity.required.clone(),
            spread: spread.filter(|own| own.is_required()).cloned().collect(),
        };
        Self {
            namespace: namespace.into(),
            labels: labels.into(),
            size,
            priority_class: spec.priority_class_name.as_str().into(),
            has_deadline: spec.active_deadline_seconds.is_some(),
            crosses_namespaces: spec.looks_across_namespaces(),
            host_ports: spec.host_ports(),
            repels: spec.affinity.pod_anti_affinity.required[..].into(),
            peer_rules: (peer_rules != PeerRules::default()).then(|| peer_rules.into()),
            volumes: spec
                .volumes
                .iter()
                .filter_map(|volume| volume.claim())
                .collect(),
            devices: PodDevices::named(&spec.resource_claims).map(Arc::new),
            is_stopping: false,
        }
    }

    /// What the pod's queue is charged.
    pub fn requests(&self) -> &Resources {
        &self.size.requests
    }

    /// The part of `requests` that the pod is sure to take from its node.
    pub fn node_requests(&self) -> Cow<'_, Resources> {
        match &self.devices {
            Some(devices) if !devices.uncertain.is_empty() => {
                Cow::Owned(self.requests().beyond(&devices.uncertain))
            }
            _ => Cow::Borrowed(self.requests()),
        }
    }

    /// The pod with its claims looked up, and their devices among its requests. `None` if that changes nothing.
    pub fn with_devices(&self, catalog: &DeviceCatalog) -> Option<Self> {
        if self.devices.is_none() && !catalog.serves_any(self.requests()) {
            return None;
        }
        let (old, mut size) = (self.devices.clone().unwrap_or_default(), self.size.clone());
        size.requests.subtract(&old.charge);
        let new = catalog.resolve(&self.namespace, &old, &size.requests);
        size.requests.add(&new.charge);
        (new != *old).then(|| Self {
            size,
            devices: Some(Arc::new(new)),
            ..self.clone()
        })
    }

    pub fn shares_port_with(&self, other: &Self) -> bool {
        self.host_ports.iter().any(|port| {
            other
                .host_ports
                .iter()
                .any(|theirs| port.collides_with(theirs))
        })
    }

    /// Whether its anti-affinity reaches beyond its own node.
    pub fn repels_beyond_node(&self) -> bool {
        self.repels.iter().any(|term| term.topology_key != HOSTNAME)
    }

    /// Whether the two are pods of one wrapper.
    pub fn is_in_gang_of(&self, other: &Self) -> bool {
        let wrapper = self.labels.label(labels::WRAPPER);
        wrapper.is_some()
            && (wrapper, &self.namespace) == (other.labels.label(labels::WRAPPER), &other.namespace)
    }

    /// Whether `other` has this pod's value of a label. `None` if this pod has no such label.
    fn shares_label(&self, key: &str, other: &Self) -> Option<bool> {
        match self.labels.label(key) {
            Some(value) if other.labels.label(key) == Some(value) => Some(true),
            own if GENERATED_LABELS.contains(&key)
                && (own.is_none() || other.labels.label(key).is_none()) =>
            {
                Some(
                    self.is_in_gang_of(other)
                        && self.labels.label(labels::ITEM) == other.labels.label(labels::ITEM),
                )
                .filter(|_| self.labels.label(labels::WRAPPER).is_some() || own.is_some())
            }
            own => own.map(|_| false),
        }
    }

    /// Whether one of this pod's affinity or anti-affinity terms selects `other`. If the labels of the other's namespace
    /// are not known, a namespace selector is taken to match.
    pub fn selects(
        &self,
        term: &PodAffinityTerm,
        other: &Self,
        namespace: Option<&Labels>,
    ) -> bool {
        let is_listed = term.namespaces.iter().any(|name| *name == other.namespace);
        let is_in_scope = match &term.namespace_selector {
            Some(selector) => is_listed || namespace.is_none_or(|labels| selector.matches(labels)),
            None if term.namespaces.is_empty() => self.namespace == other.namespace,
            None => is_listed,
        };
        let (mut same, mut different) = (
            term.match_label_keys.iter(),
            term.mismatch_label_keys.iter(),
        );
        is_in_scope
            && term
                .label_selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&other.labels))
            && same.all(|key| self.shares_label(key, other) != Some(false))
            && different.all(|key| self.shares_label(key, other) != Some(true))
    }

    /// Whether one of this pod's spread constraints counts `other`. As in kube-scheduler, an empty selector counts none.
    pub fn spreads_with(&self, constraint: &SpreadConstraint, other: &Self) -> bool {
        let Some(selector) = &constraint.label_selector else {
            return false;
        };
        let mut shared = constraint
            .match_label_keys
            .iter()
            .filter_map(|key| self.shares_label(key, other))
            .peekable();
        self.namespace == other.namespace
            && !other.is_stopping
            && selector.matches(&other.labels)
            && (*selector != Default::default() || shared.peek().is_some())
            && shared.all(|is_shared| is_shared)
    }
}
