//! The volumes and devices that a pod's spec claims.

use muster_api::{LabelSelector, Quantity};
use serde::Deserialize;
use smol_str::SmolStr;

/// The spec of a PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeClaimSpec {
    /// `None` asks for the default class, and an empty name for no class.
    pub storage_class_name: Option<SmolStr>,
    pub volume_name: SmolStr,
    pub access_modes: Vec<SmolStr>,
    pub selector: Option<LabelSelector>,
    resources: Size,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Size {
    requests: Storage,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Storage {
    storage: Quantity,
}

impl VolumeClaimSpec {
    pub fn size(&self) -> Quantity {
        self.resources.requests.storage
    }

    pub fn is_for_one_pod(&self) -> bool {
        self.access_modes
            .iter()
            .any(|mode| mode == "ReadWriteOncePod")
    }
}

/// An entry of a pod's `volumes`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: SmolStr,
    persistent_volume_claim: Option<ClaimName>,
    ephemeral: Option<Ephemeral>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimName {
    claim_name: SmolStr,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ephemeral {
    volume_claim_template: ClaimTemplate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ClaimTemplate {
    spec: Box<VolumeClaimSpec>,
}

/// A volume that can limit where a pod runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodVolume {
    /// A PersistentVolumeClaim of the pod's namespace.
    Claim(SmolStr),
    /// Each pod gets a claim of its own with this spec.
    PerPod(Box<VolumeClaimSpec>),
}

impl Volume {
    pub fn claim(&self) -> Option<PodVolume> {
        match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(named), _) => Some(PodVolume::Claim(named.claim_name.clone())),
            (_, Some(own)) => Some(PodVolume::PerPod(own.volume_claim_template.spec.clone())),
            _ => None,
        }
    }
}

/// An entry of a pod's `resourceClaims`, or of its `status.resourceClaimStatuses`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceClaimName {
    pub name: SmolStr,
    pub resource_claim_name: Option<SmolStr>,
    pub resource_claim_template_name: Option<SmolStr>,
}
