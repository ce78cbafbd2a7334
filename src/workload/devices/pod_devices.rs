//! The claims of one pod, and what its queue is charged for them.

use std::sync::Arc;

use muster_api::Resources;
use smol_str::SmolStr;

use super::claim::ClaimSpec;
use crate::resources::DeviceClaimName;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    /// The pod gets a claim of its own from this ResourceClaimTemplate.
    Template(SmolStr),
    /// The pod names a ResourceClaim, which other pods may name too.
    Shared,
    /// The scheduler makes a claim for this extended resource, unless the node's device plugin offers it.
    Extended(SmolStr),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodClaim {
    /// The name within the pod's spec.
    pub name: SmolStr,
    pub source: ClaimSource,
    /// The name of the ResourceClaim, once it is known.
    pub object: Option<SmolStr>,
    /// `None` while the template or the claim is not known.
    pub spec: Option<Arc<ClaimSpec>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodDevices {
    pub claims: Vec<PodClaim>,
    /// The one claim that the scheduler has made for all of the pod's extended resources.
    pub extended_claim: Option<SmolStr>,
    /// What the claims add to the pod's requests. Shared claims add nothing here, as a gang pays for each only once.
    pub charge: Resources,
    /// The part of the pod's requests that it may not take in the end, such as the other choices of `firstAvailable`.
    pub uncertain: Resources,
}

impl PodDevices {
    /// The claims as a pod's spec names them. `DeviceCatalog::resolve` adds the rest.
    pub fn named(names: &[DeviceClaimName]) -> Option<Self> {
        let claim = |own: &DeviceClaimName| PodClaim {
            name: own.name.clone(),
            source: own
                .resource_claim_template_name
                .clone()
                .map_or(ClaimSource::Shared, ClaimSource::Template),
            object: own.resource_claim_name.clone(),
            spec: None,
        };
        (!names.is_empty()).then(|| Self {
            claims: names.iter().map(claim).collect(),
            ..Self::default()
        })
    }

    /// Takes from a pod's status the names of the claims that Kubernetes has made for it.
    pub fn set_object_names(&mut self, made: &[DeviceClaimName], extended_claim: Option<SmolStr>) {
        for claim in &mut self.claims {
            let status = made.iter().find(|status| status.name == claim.name);
            claim.object = claim
                .object
                .take()
                .or_else(|| status?.resource_claim_name.clone());
        }
        self.extended_claim = extended_claim;
    }

    pub fn shared(&self) -> impl Iterator<Item = &PodClaim> {
        self.claims
            .iter()
            .filter(|claim| claim.source == ClaimSource::Shared)
    }
}
