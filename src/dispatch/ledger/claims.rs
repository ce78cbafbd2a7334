//! How the ledger follows volumes, devices and their claims.

use std::collections::BTreeSet;

use muster_api::{Labels, ReadError};
use muster_workload::devices::{Reach, ResourceClaim, ResourceSlice};
use muster_workload::view::{CsiDriver, PersistentVolume, Raw, StorageClass, VolumeClaim};
use smol_str::SmolStr;

use super::state::Ledger;
use crate::model::{ClusterEvent, FitKind, FitUpdate};

/// Inserts or removes an entry of a map in `Storage`, unless it is so already. It evaluates to whether it did.
macro_rules! store {
    ($ledger:expr, $map:ident, $key:expr, $value:expr) => {{
        let (key, value) = ($key, $value);
        let has_changed = $ledger.nodes().storage().$map.get(&key) != value.as_ref();
        match value {
            _ if !has_changed => {}
            Some(value) => _ = $ledger.nodes_mut().storage_mut().$map.insert(key, value),
            None => _ = $ledger.nodes_mut().storage_mut().$map.remove(&key),
        }
        has_changed
    }};
}

impl Ledger {
    /// An object that cannot be read counts as absent.
    pub fn set_fit_object(&mut self, update: FitUpdate) -> Result<(), ReadError> {
        let (
            FitUpdate {
                namespace, name, ..
            },
            mut error,
        ) = (update, None);
        let has_changed = match update.kind {
            FitKind::VolumeClaims => {
                store!(
                    self,
                    claims,
                    (namespace.clone(), name.clone()),
                    update.read(VolumeClaim::read, &mut error)
                )
            }
            FitKind::Volumes => store!(
                self,
                volumes,
                name.clone(),
                update.read(PersistentVolume::read, &mut error)
            ),
            FitKind::StorageClasses => store!(
                self,
                classes,
                name.clone(),
                update.read(StorageClass::read, &mut error)
            ),
            FitKind::CsiNodes => {
                let drivers = update.read(CsiDriver::read_all, &mut error);
                store!(
                    self,
                    drivers,
                    name.clone(),
                    drivers.filter(|all| !all.is_empty())
                )
            }
            FitKind::DeviceClasses => {
                let has_changed = self
                    .nodes_mut()
                    .devices_mut()
                    .set_class(name, update.read(Raw::read_without_nulls, &mut error));
                self.recount_devices(if has_changed { &[Reach::AllNodes] } else { &[] });
                has_changed
            }
            FitKind::ResourceSlices => {
                self.set_slice(name, update.read(Raw::read_without_nulls, &mut error));
                false
            }
            FitKind::ResourceClaims => self.set_claim(
                namespace,
                name,
                update.read(Raw::read_without_nulls, &mut error),
            ),
            // A gang has its templates' requests in it.
            FitKind::ResourceClaimTemplates => false,
        };
        if has_changed {
            self.nodes_mut()
                .revalidate_claims(Some(namespace).filter(|name| !name.is_empty()));
        }
        self.record_if(has_changed, ClusterEvent::NodeChanged);
        error.map_or(Ok(()), Err)
    }

    pub fn set_slice(&mut self, name: &SmolStr, slice: Option<ResourceSlice>) {
        let has_counters = slice
            .as_ref()
            .is_some_and(|slice| !slice.counters.is_empty());
        let reaches = self.nodes_mut().devices_mut().set_slice(name, slice);
        self.recount_devices(&reaches);
        self.record_if(has_counters, ClusterEvent::NodeChanged);
    }

    fn recount_devices(&mut self, reaches: &[Reach]) {
        let (nodes, mut affected) = (self.nodes(), BTreeSet::new());
        for reach in reaches {
            match reach {
                Reach::Node(name) => affected.extend(nodes.id(name)),
                _ => affected.extend(nodes.ids().filter(|id| {
                    let info = nodes.info(*id);
                    info.node
                        .as_ref()
                        .is_some_and(|node| reach.includes(&info.name, &node.labels))
                })),
            }
        }
        for id in affected {
            let (name, node) = (
                self.nodes().info(id).name.clone(),
                self.nodes().as_listed(id),
            );
            self.set_node(&name, node);
        }
    }

    /// Returns whether a claim that pods share has changed. The claim of one pod only tells which devices that pod has.
    fn set_claim(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        claim: Option<ResourceClaim>,
    ) -> bool {
        let (old, new) = (
            self.nodes().devices().allocation(namespace, name),
            claim.and_then(|claim| claim.allocation()),
        );
        if old == new.as_ref() {
            return false;
        }
        let is_shared = old
            .into_iter()
            .chain(&new)
            .any(|allocation| allocation.is_shared);
        self.nodes_mut()
            .devices_mut()
            .set_allocation(namespace, name, new);
        // The scheduler may have chosen other devices than Muster expected.
        self.record_if(true, ClusterEvent::NodeRoomFreed);
        is_shared
    }

    /// A term of pod affinity can select namespaces by these.
    pub fn set_namespace_labels(&mut self, name: &SmolStr, labels: Option<Labels>) {
        if self.nodes().namespace_labels(name) != labels.as_ref() {
            self.nodes_mut().set_namespace_labels(name, labels);
            self.record_if(true, ClusterEvent::NodeRoomFreed);
        }
    }
}
