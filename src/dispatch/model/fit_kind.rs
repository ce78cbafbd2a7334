//! The kinds of object, beside nodes and pods, that decide where a pod fits.

use muster_api::ReadError;
use muster_workload::devices::{ClaimTemplate, DeviceCatalog, ResourceClaim};
use muster_workload::view::Raw;
use smol_str::SmolStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FitKind {
    VolumeClaims,
    Volumes,
    StorageClasses,
    CsiNodes,
    DeviceClasses,
    ResourceSlices,
    ResourceClaims,
    ResourceClaimTemplates,
}

/// One object was created, changed or deleted.
#[derive(Clone, Copy)]
pub struct FitUpdate<'a> {
    pub kind: FitKind,
    pub namespace: &'a SmolStr,
    pub name: &'a SmolStr,
    /// `None` if the object is gone.
    pub object: Option<&'a Raw>,
}

impl FitKind {
    pub const ALL: [Self; 8] = [
        Self::VolumeClaims,
        Self::Volumes,
        Self::StorageClasses,
        Self::CsiNodes,
        Self::DeviceClasses,
        Self::ResourceSlices,
        Self::ResourceClaims,
        Self::ResourceClaimTemplates,
    ];

    pub fn api_version(self) -> &'static str {
        match self {
            Self::VolumeClaims | Self::Volumes => "v1",
            Self::StorageClasses | Self::CsiNodes => "storage.k8s.io/v1",
            _ => "resource.k8s.io/v1",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::VolumeClaims => "persistentvolumeclaims",
            Self::Volumes => "persistentvolumes",
            Self::StorageClasses => "storageclasses",
            Self::CsiNodes => "csinodes",
            Self::DeviceClasses => "deviceclasses",
            Self::ResourceSlices => "resourceslices",
            Self::ResourceClaims => "resourceclaims",
            Self::ResourceClaimTemplates => "resourceclaimtemplates",
        }
    }
}

impl FitUpdate<'_> {
    /// An object that cannot be read counts as absent. The error goes to `error`.
    pub(crate) fn read<T>(
        &self,
        read: impl Fn(&Raw) -> Result<T, ReadError>,
        error: &mut Option<ReadError>,
    ) -> Option<T> {
        read(self.object?)
            .map_err(|cause| *error = Some(cause))
            .ok()
    }

    /// Returns whether the catalog has changed for any pod but the object's owner.
    /// `Dispatcher::set_fit_object` reports an object that cannot be read.
    pub fn apply_to(&self, catalog: &mut DeviceCatalog) -> bool {
        let (
            Self {
                namespace, name, ..
            },
            error,
        ) = (self, &mut None);
        match self.kind {
            FitKind::DeviceClasses => {
                catalog.set_class(name, self.read(Raw::read_without_nulls, error))
            }
            FitKind::ResourceClaimTemplates => catalog.set_template(
                namespace,
                name,
                self.read(Raw::read_without_nulls, error)
                    .map(ClaimTemplate::spec),
            ),
            FitKind::ResourceClaims => {
                let claim = self.read(Raw::read_without_nulls::<ResourceClaim>, error);
                catalog.set_claim_of_pod(
                    namespace,
                    name,
                    claim.as_ref().and_then(ResourceClaim::spec_for_one_pod),
                );
                catalog.set_shared_claim(
                    namespace,
                    name,
                    claim.and_then(|claim| claim.shared_spec()),
                )
            }
            _ => false,
        }
    }
}
