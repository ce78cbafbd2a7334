//! Where a ClusterQueue's pods go: the labels, tolerations and topology of its flavors.
//!
//! The flavors that the Queue offers keep their own labels and tolerations. Those of its other groups are merged so that
//! every pod can reach the nodes that Kueue could have sent it to. So the Queue's selector has only the labels that every
//! pod gets, and its tolerations are those of all such flavors.

use muster_api::{Labels, MAX_FLAVORS, TaintEffect, Toleration};

use super::notes::Notes;
use super::offers::Offer;
use super::read::KueueObjects;
use super::wire::{ClusterQueue, Fungibility, Preference, ResourceFlavor, ResourceGroup, Search};

#[derive(Default)]
pub struct Placement {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub topology_levels: Vec<String>,
    /// A flavor or a topology has no object, so Kueue admits nothing from the ClusterQueue.
    pub lacks_object: bool,
}

pub fn of_groups<'a>(
    groups: &'a [ResourceGroup],
    objects: &'a KueueObjects,
) -> impl Iterator<Item = (&'a String, &'a ResourceFlavor)> {
    let listed = groups.iter().flat_map(|group| &group.flavors);
    listed.filter_map(|listed| objects.flavors.get_key_value(&listed.name))
}

/// Every pod gets one flavor of these groups. Nearly every pod asks for CPU.
fn always_used(groups: &[ResourceGroup]) -> &[ResourceGroup] {
    let with_cpu = groups.iter().find(|group| group.covers("cpu"));
    with_cpu.map_or(groups, std::slice::from_ref)
}

fn common_labels(groups: &[ResourceGroup], objects: &KueueObjects) -> Labels {
    let labels = of_groups(groups, objects).map(|(_, flavor)| flavor.node_labels.clone());
    let common = labels.reduce(|mut common, other| {
        common.retain(|key, value| other.get(key) == Some(value));
        common
    });
    common.unwrap_or_default()
}

fn note_taints(name: &str, flavor: &ResourceFlavor, notes: &mut Notes) {
    let keeps_pods_out = flavor.node_taints.iter().any(|taint| {
        taint.effect != TaintEffect::PreferNoSchedule
            && !flavor.tolerations.iter().any(|one| one.tolerates(taint))
    });
    if keeps_pods_out {
        let message = "Muster heeds the taints that the nodes have. Work that does not tolerate these can use the flavor on nodes that lack them";
        notes.add(
            &format!("ResourceFlavor {name}"),
            "spec.nodeTaints",
            message,
        );
    }
}

/// Muster does as Kueue does by default.
fn note_fungibility(title: &str, own: &Fungibility, notes: &mut Notes) {
    let differences = [
        (
            own.when_can_borrow == Some(Search::TryNextFlavor),
            "whenCanBorrow",
            "work takes the first flavor that has room, even if it borrows there and would not in a later one",
        ),
        (
            own.when_can_preempt == Some(Search::MayStopSearch),
            "whenCanPreempt",
            "work evicts only if none of its flavors has room",
        ),
        (
            own.preference == Some(Preference::PreemptionOverBorrowing),
            "preference",
            "work borrows where it can, and evicts only where it cannot",
        ),
    ];
    for (_, field, message) in differences.into_iter().filter(|(differs, ..)| *differs) {
        notes.add(title, &format!("spec.flavorFungibility.{field}"), message);
    }
}

impl Placement {
    /// A Queue has one list of levels, which is that of its first flavor with a topology.
    fn add_topology(
        &mut self,
        title: &str,
        field: &str,
        name: &str,
        objects: &KueueObjects,
        notes: &mut Notes,
    ) {
        let Some(topology) = objects.topologies.get(name) else {
            self.lacks_object = true;
            let message = format!(
                "there is no Topology {name}, without which Kueue admits nothing, so the Queue is Held. Import the topology too"
            );
            return notes.add(title, field, message);
        };
        let levels = Vec::from_iter(topology.levels.iter().map(|level| level.node_label.clone()));
        if self.topology_levels.is_empty() {
            self.topology_levels = levels;
        } else if self.topology_levels != levels {
            let message = format!(
                "a Queue has one list of topologyLevels, so those of the Topology {name} are left out"
            );
            notes.add(title, field, message);
        }
        let message = "its levels are imported, but Muster does not read Kueue's topology annotations. Work must ask with a Wrapper's topology, or with the annotation muster.dev/topology-key";
        notes.add(&format!("Topology {name}"), "", message);
    }

    /// For a flavor that the Queue does not offer.
    fn merge(
        &mut self,
        (title, field): (&str, &str),
        (name, flavor): (&str, &ResourceFlavor),
        is_in_every_pod: impl Fn(&Toleration) -> bool,
        notes: &mut Notes,
    ) {
        let mut lost = flavor.node_labels.clone();
        lost.retain(|key, value| self.node_selector.get(key) != Some(value));
        if !lost.is_empty() {
            let lost = Vec::from_iter(lost.iter().map(|(key, value)| format!("{key}={value}")));
            let message = format!(
                "a Queue keeps the flavors of one resource group, so no pod gets the nodeLabels {} of the flavor {name}",
                lost.join(", ")
            );
            notes.add(title, field, message);
        }
        for toleration in &flavor.tolerations {
            if !self.tolerations.contains(toleration) {
                self.tolerations.push(toleration.clone());
            }
            if !is_in_every_pod(toleration) {
                let message =
                    format!("every pod of the Queue gets the tolerations of the flavor {name}");
                notes.add(title, field, message);
            }
        }
    }
}

pub fn placement(
    title: &str,
    queue: &ClusterQueue,
    offer: Option<Offer>,
    objects: &KueueObjects,
    notes: &mut Notes,
) -> Placement {
    let (always_used, mut placement) = (always_used(&queue.resource_groups), Placement::default());
    if offer.is_none_or(|offer| always_used != std::slice::from_ref(offer.group)) {
        placement.node_selector = common_labels(always_used, objects);
    }
    let is_in_every_pod = |toleration: &Toleration| {
        of_groups(always_used, objects).all(|(_, flavor)| flavor.tolerations.contains(toleration))
    };
    for (g, group) in queue.resource_groups.iter().enumerate() {
        let (field, count) = (
            format!("spec.resourceGroups[{g}].flavors"),
            group.flavors.len(),
        );
        let is_offered = offer.is_some_and(|offer| offer.index == g);
        if count > 1 && !is_offered {
            let names = Vec::from_iter(group.flavors.iter().map(|flavor| flavor.name.as_str()));
            let message = format!(
                "a Queue keeps the flavors of one resource group. The quotas of {} are added up, so work can use more of one flavor than its quota",
                names.join(", ")
            );
            notes.add(title, &field, message);
        } else if count > 1 {
            note_fungibility(title, &queue.flavor_fungibility, notes);
            let message = "Kueue chooses a flavor for each pod set, but all pods of a wrapper run in one flavor";
            notes.add("every ClusterQueue", "spec.resourceGroups", message);
            if count > MAX_FLAVORS {
                let message = format!(
                    "a Queue has at most {MAX_FLAVORS} flavors, so the later ones are left out"
                );
                notes.add(title, &field, message);
            }
        }
        for (f, listed) in group.flavors.iter().enumerate() {
            let (field, name) = (format!("{field}[{f}]"), &listed.name);
            let Some(flavor) = objects.flavors.get(name) else {
                placement.lacks_object = true;
                let message = format!(
                    "there is no ResourceFlavor {name}, without which Kueue admits nothing, so the Queue is Held. Import the flavor too"
                );
                notes.add(title, &field, message);
                continue;
            };
            note_taints(name, flavor, notes);
            if let Some(topology) = &flavor.topology_name {
                placement.add_topology(title, &field, topology, objects, notes);
            }
            if !is_offered {
                placement.merge((title, &field), (name, flavor), is_in_every_pod, notes);
            }
        }
    }
    placement
}
