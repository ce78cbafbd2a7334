//! The cluster's volumes and claims, and what follows from them for one pod.

use std::collections::{BTreeMap, HashMap};

use muster_api::Labels;
use muster_workload::resources::{NodeTerms, PodVolume, VolumeClaimSpec};
use muster_workload::view::{CsiDriver, PersistentVolume, PodInfo, StorageClass, VolumeClaim};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use crate::model::ComingClaims;

#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// By namespace and name. Tenants choose the names, so the map uses the standard hasher.
    pub claims: HashMap<(SmolStr, SmolStr), VolumeClaim>,
    pub volumes: BTreeMap<SmolStr, PersistentVolume>,
    pub classes: BTreeMap<SmolStr, StorageClass>,
    /// By node name.
    pub drivers: FxHashMap<SmolStr, Vec<CsiDriver>>,
}

/// A claim that gets its volume once a pod has a node.
#[derive(Clone)]
pub struct UnboundClaim<'a> {
    /// `None` if each pod has a claim of its own.
    pub name: Option<&'a SmolStr>,
    pub class: &'a StorageClass,
    /// The existing volumes that it could be bound to, sorted by `host_of`.
    pub offers: Vec<&'a PersistentVolume>,
    pub selected_node: Option<&'a SmolStr>,
}

fn host_of(volume: &PersistentVolume) -> Option<&str> {
    volume.nodes.as_ref()?.only_host()
}

impl<'a> UnboundClaim<'a> {
    /// The offers without those that are local to other hosts. A cluster can have such a volume on every node.
    pub fn offers_near(&self, host: Option<&str>) -> impl Iterator<Item = &&'a PersistentVolume> {
        let up_to = |host| {
            self.offers
                .partition_point(|volume| host_of(volume) <= host)
        };
        let (anywhere, first) = (
            up_to(None),
            self.offers.partition_point(|volume| host_of(volume) < host),
        );
        self.offers[..anywhere]
            .iter()
            .chain(&self.offers[first.max(anywhere)..up_to(host)])
    }
}

/// What a pod's volumes ask of a node.
#[derive(Clone, Default)]
pub struct VolumeNeeds<'a> {
    /// Why no node can take the pod.
    pub obstacle: Option<String>,
    pub bound: Vec<&'a PersistentVolume>,
    pub unbound: Vec<UnboundClaim<'a>>,
    /// The claims that only one pod may use.
    pub exclusive: Vec<&'a SmolStr>,
    /// A claim that the gang creates, and whose volume is being made without regard to any pod.
    pub being_provisioned: Option<&'a SmolStr>,
}

impl Storage {
    fn claim(&self, pod: &PodInfo, name: &SmolStr) -> Option<&VolumeClaim> {
        self.claims.get(&(pod.namespace.clone(), name.clone()))
    }

    fn class_of(&self, spec: &VolumeClaimSpec) -> Option<(&SmolStr, &StorageClass)> {
        match &spec.storage_class_name {
            Some(name) => self.classes.get_key_value(name),
            None => {
                let defaults = self
                    .classes
                    .iter()
                    .filter(|(_, class)| class.default_since.is_some());
                defaults.max_by_key(|(_, class)| class.default_since)
            }
        }
    }

    pub fn driver(&self, node: &str, name: &str) -> Option<&CsiDriver> {
        self.drivers
            .get(node)?
            .iter()
            .find(|driver| driver.name == name)
    }

    /// The CSI driver that attaches a pod's volume. A claim that does not exist yet is looked up among `coming`.
    pub fn driver_name(
        &self,
        pod: &PodInfo,
        volume: &PodVolume,
        coming: Option<&ComingClaims>,
    ) -> Option<&SmolStr> {
        let spec = match volume {
            PodVolume::PerPod(spec) => &**spec,
            PodVolume::Claim(name) => self
                .claim(pod, name)
                .map(|claim| &claim.spec)
                .or_else(|| coming_spec(coming?, name))?,
        };
        match self.volumes.get(&spec.volume_name) {
            Some(bound) => bound.csi_driver.as_ref(),
            None => self.class_of(spec)?.1.provisioner.as_ref(),
        }
    }

    /// A claim that the pod has and its `template` lacks is being created with the pod.
    pub fn needs<'a>(
        &'a self,
        pod: &'a PodInfo,
        template: &PodInfo,
        coming: Option<&'a ComingClaims>,
    ) -> VolumeNeeds<'a> {
        let mut needs = VolumeNeeds::default();
        for volume in &pod.volumes {
            let outcome = match volume {
                PodVolume::PerPod(spec) => {
                    self.add_new(&mut needs, None, spec);
                    Ok(())
                }
                PodVolume::Claim(name) => self
                    .add_named(
                        &mut needs,
                        pod,
                        name,
                        coming,
                        !template.volumes.contains(volume),
                    )
                    .map_err(|problem| format!("the PersistentVolumeClaim {name} {problem}")),
            };
            needs.obstacle = needs.obstacle.take().or(outcome.err());
        }
        needs
    }

    fn add_named<'a>(
        &'a self,
        needs: &mut VolumeNeeds<'a>,
        pod: &PodInfo,
        name: &'a SmolStr,
        coming: Option<&'a ComingClaims>,
        is_added: bool,
    ) -> Result<(), &'static str> {
        let (of_item, may_come) = (
            coming.and_then(|coming| coming_spec(coming, name)),
            is_added || coming.is_some_and(|coming| coming.may_be_any),
        );
        let Some(claim) = self.claim(pod, name).filter(|claim| !claim.is_deleting) else {
            of_item
                .into_iter()
                .for_each(|spec| self.add_new(needs, Some(name), spec));
            return match self.claim(pod, name) {
                _ if of_item.is_some() || may_come => Ok(()),
                Some(_) => Err("is being deleted"),
                None => Err("does not exist"),
            };
        };
        self.add_new(needs, Some(name), &claim.spec);
        let is_last = |last: &&mut UnboundClaim| last.name == Some(name);
        let class = self.class_of(&claim.spec).map(|(_, class)| class);
        match needs.unbound.last_mut().filter(is_last) {
            _ if self.volumes.contains_key(&claim.spec.volume_name) => {}
            Some(unbound) if unbound.class.waits_for_pod => {
                unbound.selected_node = claim.selected_node.as_ref()
            }
            _ if of_item.is_none() && !may_come => return Err("is not bound to a volume"),
            _ if class.is_some_and(|class| class.provisioner.is_some()) => {
                needs.being_provisioned = Some(name)
            }
            _ => {}
        }
        Ok(())
    }

    fn add_new<'a>(
        &'a self,
        needs: &mut VolumeNeeds<'a>,
        name: Option<&'a SmolStr>,
        spec: &VolumeClaimSpec,
    ) {
        needs
            .exclusive
            .extend(name.filter(|_| spec.is_for_one_pod()));
        if !spec.volume_name.is_empty() {
            return needs.bound.extend(self.volumes.get(&spec.volume_name));
        }
        let Some((class_name, class)) = self.class_of(spec) else {
            return;
        };
        let is_on_offer = |volume: &&PersistentVolume| {
            volume
                .offer
                .as_ref()
                .is_some_and(|offer| offer.class == *class_name && offer.suits(spec))
        };
        let mut offers = Vec::from_iter(self.volumes.values().filter(is_on_offer));
        offers.sort_by_key(|volume| host_of(volume));
        needs.unbound.push(UnboundClaim {
            name,
            class,
            offers,
            selected_node: None,
        });
    }
}

fn coming_spec<'a>(coming: &'a ComingClaims, name: &str) -> Option<&'a VolumeClaimSpec> {
    Some(&coming.volumes.iter().find(|(own, _)| own == name)?.1)
}

impl VolumeNeeds<'_> {
    /// Whether a new node with these labels could reach the volumes.
    pub fn may_suit(&self, labels: &Labels) -> bool {
        let may_match =
            |terms: &Option<NodeTerms>| terms.as_ref().is_none_or(|terms| terms.may_match(labels));
        let may_reach = |volume: &&PersistentVolume| {
            let mut zones = volume.zones.iter();
            may_match(&volume.nodes)
                && zones
                    .all(|(key, values)| labels.get(*key).is_none_or(|own| values.contains(own)))
        };
        self.obstacle.is_none()
            && self.bound.iter().all(may_reach)
            && self.unbound.iter().all(|claim| {
                (claim.class.provisioner.is_some() && may_match(&claim.class.nodes))
                    || claim.offers.iter().any(may_reach)
            })
    }
}
