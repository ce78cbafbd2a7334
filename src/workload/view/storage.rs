//! What Muster keeps of PersistentVolumeClaims, PersistentVolumes, StorageClasses and CSINodes.

use muster_api::{PackedLabels, Quantity, ReadError, ResourceList, Time};
use serde::Deserialize;
use smol_str::SmolStr;

use super::meta::Raw;
use crate::resources::{NodeTerm, NodeTerms, VolumeClaimSpec};

/// kube-scheduler keeps a volume with one of these labels on the nodes that have the same value.
const ZONE_LABELS: [&str; 2] = [
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithSpec<Spec: Default> {
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeClaim {
    pub spec: VolumeClaimSpec,
    /// The node for which the volume is being provisioned.
    pub selected_node: Option<SmolStr>,
    pub is_deleting: bool,
}

impl VolumeClaim {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        let selected = raw
            .meta
            .annotations
            .get("volume.kubernetes.io/selected-node");
        Ok(Self {
            spec: raw.read_without_nulls::<WithSpec<_>>()?.spec,
            selected_node: selected.map(SmolStr::from),
            is_deleting: raw.meta.deleted.is_some(),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PersistentVolume {
    /// `None` if every node can reach it.
    pub nodes: Option<NodeTerms>,
    /// Each zone label of the volume, with the values that a node may have for it.
    pub zones: Vec<(&'static str, Vec<String>)>,
    pub csi_driver: Option<SmolStr>,
    /// Set while no claim has the volume.
    pub offer: Option<Box<VolumeOffer>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeOffer {
    pub class: SmolStr,
    size: Quantity,
    access_modes: Vec<SmolStr>,
    labels: PackedLabels,
}

impl VolumeOffer {
    /// Whether a claim of the volume's class could be bound to it.
    pub fn suits(&self, claim: &VolumeClaimSpec) -> bool {
        self.size >= claim.size()
            && claim
                .access_modes
                .iter()
                .all(|mode| self.access_modes.contains(mode))
            && claim
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches(&self.labels))
    }
}

impl PersistentVolume {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            node_affinity: Affinity,
            csi: Option<Csi>,
            claim_ref: Option<serde::de::IgnoredAny>,
            storage_class_name: SmolStr,
            capacity: ResourceList,
            access_modes: Vec<SmolStr>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Affinity {
            required: Option<NodeTerms>,
        }
        #[derive(Deserialize)]
        struct Csi {
            driver: SmolStr,
        }
        let (meta, spec) = (&raw.meta, raw.read_without_nulls::<WithSpec<Spec>>()?.spec);
        let zones = |key| {
            Some((
                key,
                meta.labels
                    .get(key)?
                    .split("__")
                    .map(str::to_owned)
                    .collect(),
            ))
        };
        let offer = (spec.claim_ref.is_none() && meta.deleted.is_none()).then(|| VolumeOffer {
            class: spec.storage_class_name,
            size: spec.capacity.get("storage").copied().unwrap_or_default(),
            access_modes: spec.access_modes,
            labels: meta.labels.clone().into(),
        });
        Ok(Self {
            nodes: spec.node_affinity.required,
            zones: ZONE_LABELS.into_iter().filter_map(zones).collect(),
            csi_driver: spec.csi.map(|csi| csi.driver),
            offer: offer.map(Box::new),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    /// `None` if the class makes no volumes, so that its claims can only take existing ones.
    pub provisioner: Option<SmolStr>,
    pub waits_for_pod: bool,
    /// Its `allowedTopologies`.
    pub nodes: Option<NodeTerms>,
    /// For a default class, when it was created. The newest one applies.
    pub default_since: Option<Time>,
}

impl StorageClass {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Wire {
            provisioner: SmolStr,
            volume_binding_mode: SmolStr,
            allowed_topologies: Vec<Term>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Term {
            match_label_expressions: Vec<Label>,
        }
        #[derive(Deserialize)]
        struct Label {
            key: String,
            values: Vec<String>,
        }
        let (meta, wire) = (&raw.meta, raw.read_without_nulls::<Wire>()?);
        let term = |term: Term| {
            let labels = term.match_label_expressions.into_iter();
            NodeTerm::of_values(labels.map(|label| (label.key, label.values)))
        };
        let node_selector_terms = Vec::from_iter(wire.allowed_topologies.into_iter().map(term));
        let is_default = meta
            .annotations
            .get("storageclass.kubernetes.io/is-default-class");
        Ok(Self {
            provisioner: Some(wire.provisioner)
                .filter(|name| name != "kubernetes.io/no-provisioner"),
            waits_for_pod: wire.volume_binding_mode == "WaitForFirstConsumer",
            nodes: (!node_selector_terms.is_empty()).then_some(NodeTerms {
                node_selector_terms,
            }),
            default_since: is_default
                .filter(|value| *value == "true")
                .map(|_| meta.created.unwrap_or_default()),
        })
    }
}

/// One driver of a CSINode.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiDriver {
    pub name: SmolStr,
    /// The node labels by which the driver's volumes are tied to a place.
    pub topology_keys: Vec<String>,
    allocatable: Allocatable,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Allocatable {
    count: Option<usize>,
}

impl CsiDriver {
    pub fn read_all(csi_node: &Raw) -> Result<Vec<Self>, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            drivers: Vec<CsiDriver>,
        }
        Ok(csi_node
            .read_without_nulls::<WithSpec<Spec>>()?
            .spec
            .drivers)
    }

    /// How many of the driver's volumes the node can have attached.
    pub fn limit(&self) -> Option<usize> {
        self.allocatable.count
    }
}
