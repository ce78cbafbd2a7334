//! The one node selector and the tolerations that stand for all of a ClusterQueue's flavors.
//!
//! They must let every pod reach the nodes that Kueue could have sent it to. So the selector has only the labels that
//! every pod gets, and the tolerations are those of all flavors.

use std::collections::BTreeMap;

use muster_api::{Labels, TaintEffect, Toleration};

use super::notes::Notes;
use super::wire::{ClusterQueue, ResourceFlavor, ResourceGroup};

#[derive(Default)]
pub struct Placement {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    /// A flavor has no object, so Kueue admits nothing from the ClusterQueue.
    pub lacks_flavor: bool,
}

type Flavors = BTreeMap<String, ResourceFlavor>;

fn of_groups<'a>(
    groups: &'a [ResourceGroup],
    flavors: &'a Flavors,
) -> impl Iterator<Item = (&'a String, &'a ResourceFlavor)> + Clone {
    let listed = groups.iter().flat_map(|group| &group.flavors);
    listed.filter_map(|listed| flavors.get_key_value(&listed.name))
}

/// Nearly every pod asks for CPU, and so gets a flavor of the group that covers it.
fn common_labels(groups: &[ResourceGroup], flavors: &Flavors) -> Labels {
    let has_cpu = |group: &&ResourceGroup| group.covered_resources.iter().any(|name| name == "cpu");
    let always_used = groups
        .iter()
        .find(has_cpu)
        .map_or(groups, std::slice::from_ref);
    let labels = of_groups(always_used, flavors).map(|(_, flavor)| flavor.node_labels.clone());
    let common = labels.reduce(|mut common, other| {
        common.retain(|key, value| other.get(key) == Some(value));
        common
    });
    common.unwrap_or_default()
}

fn note_flavor(name: &str, flavor: &ResourceFlavor, notes: &mut Notes) {
    let title = format!("ResourceFlavor {name}");
    let keeps_pods_out = flavor.node_taints.iter().any(|taint| {
        taint.effect != TaintEffect::PreferNoSchedule
            && !flavor.tolerations.iter().any(|one| one.tolerates(taint))
    });
    if keeps_pods_out {
        let message = "Muster heeds the taints that the nodes have. Work that does not tolerate these can use the flavor's quota on other nodes";
        notes.add(&title, "spec.nodeTaints", message);
    }
    if flavor.topology_name.is_some() {
        let message = "a Queue has no topology, and Muster does not read Kueue's topology annotations, so pods are placed without them";
        notes.add(&title, "spec.topologyName", message);
    }
}

pub fn placement(
    title: &str,
    queue: &ClusterQueue,
    flavors: &Flavors,
    notes: &mut Notes,
) -> Placement {
    let groups = &queue.resource_groups;
    let mut placement = Placement {
        node_selector: common_labels(groups, flavors),
        ..Placement::default()
    };
    for (name, flavor) in of_groups(groups, flavors) {
        note_flavor(name, flavor, notes);
        for toleration in &flavor.tolerations {
            if !placement.tolerations.contains(toleration) {
                placement.tolerations.push(toleration.clone());
            }
        }
    }
    for (g, group) in groups.iter().enumerate() {
        if group.flavors.len() > 1 {
            let names = Vec::from_iter(group.flavors.iter().map(|flavor| flavor.name.as_str()));
            let message = format!(
                "a Queue has no flavors. The quotas of {} are added up, so work can use more of one flavor than its quota",
                names.join(", ")
            );
            notes.add(title, &format!("spec.resourceGroups[{g}].flavors"), message);
            if queue.flavor_fungibility.is_some() {
                notes.add(
                    title,
                    "spec.flavorFungibility",
                    "Muster tries the flavors in no order",
                );
            }
        }
        for (f, listed) in group.flavors.iter().enumerate() {
            let (field, name) = (
                format!("spec.resourceGroups[{g}].flavors[{f}]"),
                &listed.name,
            );
            let Some(flavor) = flavors.get(name) else {
                placement.lacks_flavor = true;
                let message = format!(
                    "there is no ResourceFlavor {name}, without which Kueue admits nothing, so the Queue is Held. Import the flavor too"
                );
                notes.add(title, &field, message);
                continue;
            };
            let mut lost = flavor.node_labels.clone();
            lost.retain(|key, value| placement.node_selector.get(key) != Some(value));
            if !lost.is_empty() {
                let lost = Vec::from_iter(lost.iter().map(|(key, value)| format!("{key}={value}")));
                let message = format!(
                    "a Queue has one nodeSelector for all its pods, so they do not get the nodeLabels {} of the flavor {name}",
                    lost.join(", ")
                );
                notes.add(title, &field, message);
            }
            let lacks_one = |(_, other): (_, &ResourceFlavor)| {
                flavor
                    .tolerations
                    .iter()
                    .any(|one| !other.tolerations.contains(one))
            };
            if of_groups(groups, flavors).any(lacks_one) {
                let message =
                    format!("every pod of the Queue gets the tolerations of the flavor {name}");
                notes.add(title, &field, message);
            }
        }
    }
    placement
}
